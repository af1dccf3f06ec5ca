//! The roles, memberships and grants that a model comes to.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    GrantOptions, GrantScope, InPlace, Masking, Membership, Model, Object, Observed, PUBLIC, Path, Record, SELECT,
    State, USAGE,
};
use bokashi_policy::{Code, Problem, Tier};

type Needs<'p> = BTreeMap<(Object, &'p str), GrantScope>;

impl<'p> Model<'p> {
    /// `masks` holds the engine's view of each relation that `view_of` names.
    pub fn wanted(&self, masks: BTreeMap<Path, Masking>, key: &Path) -> State {
        let mut state =
            State { schemas: masks.keys().map(|view| view.schema.clone()).collect(), masks, ..State::default() };
        if self.roles.is_empty() {
            return state;
        }
        let names =
            |external| self.roles.iter().filter(move |it| it.rules.external == external).map(|it| it.name.clone());
        state.carriers = self.carriers();
        state.roles = names(false).chain(state.carriers.keys().cloned()).collect();
        state.record = Record {
            target: self.setting.target.clone(),
            externals: names(true).collect(),
            schemas: self.schemas.clone(),
            tiers: self.policy.tiers.clone(),
            unclaimed: self.unclaimed.clone(),
            has_scopes: true,
            dbt: self.hook_config(key),
            ..Record::default()
        };
        self.remember(&mut state.record);
        state.memberships = self.memberships().into_iter().map(|it| (it, GrantOptions::default())).collect();

        let mut grant = |grantee: &str, object: &Object, privilege: &str, reach: &GrantScope| {
            let acl = state.grants.entry(object.clone()).or_default();
            acl.insert((grantee.into(), privilege.into()), (reach.clone(), GrantOptions::default()));
        };
        let views: Vec<Option<Path>> = (0..self.classes.len()).map(|relation| self.view_of(relation)).collect();
        let needs: Vec<Needs> = (0..self.roles.len()).map(|role| self.needs(role, &views)).collect();
        for (role, own) in self.roles.iter().zip(&needs) {
            for (need, reach) in own {
                if !role.joins.iter().any(|&parent| needs[parent].get(need).is_some_and(|held| held.covers(reach))) {
                    grant(&role.name, &need.0, need.1, reach);
                }
            }
        }
        for (role, terms) in self.terms() {
            let lent = Vec::from_iter(self.lent_relations(role).filter_map(|it| views[it].as_ref()));
            let expected = self
                .expected_view_schemas(&self.rights[role])
                .into_iter()
                .filter(|_| !self.lent_patterns(role).is_empty());
            for schema in lent.iter().map(|view| view.schema.clone()).chain(expected) {
                grant(&terms.requesters, &Object::Schema(schema), USAGE, &GrantScope::WHOLE);
                grant(
                    &terms.requesters,
                    &Object::Database(self.inventory.database.clone()),
                    self.setting.platform.connect,
                    &GrantScope::WHOLE,
                );
            }
            lent.into_iter()
                .for_each(|view| grant(&terms.requesters, &Object::Relation(view.clone()), SELECT, &GrantScope::WHOLE));
        }
        let tiers = self.tiers();
        for (relation, view) in (0..views.len()).filter_map(|relation| Some((relation, self.masked_at(relation)?))) {
            let mut columns = 0..self.classes[relation].len();
            let is_keyed =
                columns.any(|column| tiers.iter().any(|&it| self.mask(relation, column, Some(it)).is_keyed()));
            state.has_key |= is_keyed;
            if let Some(builder) = self.builder_of(relation) {
                grant(&builder.name, &Object::Schema(view.schema.clone()), USAGE, &GrantScope::WHOLE);
                grant(&builder.name, &Object::Schema(view.schema.clone()), "CREATE", &GrantScope::WHOLE);
                // A view reads with its owner's rights.
                if is_keyed {
                    grant(&builder.name, &Object::Relation(key.clone()), SELECT, &GrantScope::WHOLE);
                }
            }
        }
        self.equip_builders(&mut state, key);
        state
    }

    pub(crate) fn memberships(&self) -> BTreeSet<Membership> {
        let mut memberships = BTreeSet::new();
        let mut add =
            |role: &str, member: &str| memberships.insert(Membership { role: role.into(), member: member.into() });
        // Snowflake may show a role's comment only to those who hold it, and dbt's hooks read that of this one.
        let has_hook_config =
            self.is_masked_copy() && self.inventory.dbt.is_some() && !self.setting.platform.views_bind_tables;
        for role in self.roles.iter().filter(|role| has_hook_config && !role.rules.create.is_empty()) {
            add(&self.tier_role(Tier::RAW), &role.name);
        }
        let own = Vec::from_iter((0..self.roles.len()).map(|role| self.own_carriers(role)));
        let carriers = |role: usize| self.roles[role].lineage.iter().flat_map(|&held| own[held].keys());
        for (index, role) in self.roles.iter().enumerate() {
            let inherited = BTreeSet::from_iter(role.joins.iter().flat_map(|&parent| carriers(parent)));
            for carrier in carriers(index).filter(|it| !inherited.contains(it)) {
                add(carrier, &role.name);
            }
            for &parent in &role.joins {
                add(&self.roles[parent].name, &role.name);
            }
            for member in &role.members {
                add(&role.name, member);
            }
        }
        memberships
    }

    /// Everything that the role must hold, by whatever way.
    fn needs(&self, role: usize, views: &[Option<Path>]) -> Needs<'p> {
        let (mut needs, rights) = (Needs::new(), &self.rights[role]);
        let mut used: BTreeSet<&String> = rights.creates.iter().collect();
        let mut need = |object, privilege, reach| drop(needs.insert((object, privilege), reach));
        for (&index, privileges) in &rights.relations {
            let (relation, names) = (&self.inventory.relations[index], &self.inventory.catalog.tables[index].columns);
            for &privilege in privileges {
                let row_ids = relation.row_ids.iter().filter(|_| views[index].is_some()).cloned();
                let reach = match if privilege == SELECT { self.in_place(role, index) } else { InPlace::Whole } {
                    InPlace::Nothing if row_ids.clone().next().is_none() => continue,
                    InPlace::Nothing => GrantScope { is_whole: false, columns: row_ids.collect() },
                    InPlace::Columns(open) => GrantScope {
                        is_whole: false,
                        columns: open.iter().map(|&it| names[it].to_string()).chain(row_ids).collect(),
                    },
                    InPlace::Whole => GrantScope::WHOLE,
                };
                need(Object::Relation(relation.path.clone()), privilege, reach);
                used.insert(&relation.path.schema);
            }
            for sequence in relation.sequences.iter().filter(|_| privileges.contains("INSERT")) {
                need(Object::Sequence(sequence.clone()), USAGE, GrantScope::WHOLE);
                need(Object::Sequence(sequence.clone()), SELECT, GrantScope::WHOLE);
            }
            if let Some(view) = views[index].as_ref().filter(|_| privileges.contains(SELECT)) {
                need(Object::Relation(view.clone()), SELECT, GrantScope::WHOLE);
                used.insert(&view.schema);
            }
        }
        for (schema, privileges) in &rights.future {
            let future = |kind: &str| Object::Future { schema: Some(schema.clone()), kind: kind.into() };
            for privilege in self.future_privileges(role, schema, privileges) {
                let kinds = if privilege == SELECT { &["tables", "views"][..] } else { &["tables"] };
                kinds.iter().for_each(|kind| need(future(kind), privilege, GrantScope::WHOLE));
                used.insert(schema);
            }
        }
        let (platform, view_schemas) = (self.setting.platform, self.expected_view_schemas(rights));
        used.extend(rights.expects.iter().chain(&view_schemas));
        for schema in &rights.creates {
            platform
                .create
                .iter()
                .for_each(|privilege| need(Object::Schema(schema.clone()), privilege, GrantScope::WHOLE));
        }
        self.warehouses_of(role).for_each(|warehouse| need(Object::Warehouse(warehouse), USAGE, GrantScope::WHOLE));
        used.iter().for_each(|&schema| need(Object::Schema(schema.clone()), USAGE, GrantScope::WHOLE));
        if !used.is_empty() {
            need(Object::Database(self.inventory.database.clone()), platform.connect, GrantScope::WHOLE);
        }
        needs
    }

    pub(crate) fn warehouses_of(&self, role: usize) -> impl Iterator<Item = String> {
        let warehouses = self.roles[role].lineage.iter().flat_map(|&held| &self.roles[held].rules.warehouses);
        warehouses.filter(|_| self.setting.platform.has_warehouses).map(|name| (self.setting.platform.spell)(name))
    }

    /// A URL would take away all that depends on the target's settings.
    pub fn lacks_target(&self, observed: &Observed) -> Option<Problem> {
        let target = observed.state.record.target.as_ref().filter(|_| self.setting.target.is_none())?;
        let problem = format!("this database was last applied as the target `{target}`, whose settings a URL lacks");
        Some(Code::RoleConflict.error(problem).help("name it by a target of the policy"))
    }

    /// Why the wanted roles cannot be had on this server.
    pub fn conflicts(&self, wanted: &State, observed: &Observed) -> Vec<Problem> {
        let (mut problems, database) = (Vec::new(), &self.inventory.database);
        for principal in wanted.roles.iter().filter_map(|name| observed.principals.get(name)) {
            let name = &principal.name;
            problems.extend(match &principal.home {
                Some(home) if home == database => None,
                Some(home) => Some(
                    Code::RoleConflict
                        .error(format!("the role `{name}` belongs to the database `{home}`, and roles are server-wide"))
                        .help("give this target a `role_prefix`; or, if that database is gone, drop the role"),
                ),
                None => Some(
                    Code::RoleConflict
                        .error(format!("the role `{name}` exists, and bokashi did not create it"))
                        .help("say `external: true` to govern it as it is, or choose another name"),
                ),
            });
        }
        for role in &self.roles {
            let help = "create it first; bokashi creates neither logins nor external roles";
            let existing = || observed.principals.values().filter(|it| !it.is_built_in).map(|it| it.name.as_str());
            let missing = |what: String, name: &str| match bokashi_policy::did_you_mean(name, existing()) {
                Some(nearest) => Code::RoleConflict
                    .error(format!("{what} does not exist"))
                    .help(format!("did you mean `{nearest}`?")),
                None => Code::RoleConflict.error(format!("{what} does not exist")).help(help),
            };
            match observed.principals.get(&role.name).map(|it| &it.home) {
                None if role.rules.external => {
                    problems.push(missing(format!("the external role `{}`", role.name), &role.name))
                }
                Some(Some(home)) if role.rules.external && home == database => problems.push(
                    Code::RoleConflict
                        .error(format!("bokashi created the role `{}`, so it is not external", role.name))
                        .help("remove `external`, or hand the role over by removing its comment"),
                ),
                _ => {}
            }
            let is_given = |it: &Membership| it.member == role.name;
            if observed.principals.get(&role.name).is_some_and(|it| it.is_noinherit)
                && wanted.memberships.keys().any(is_given)
            {
                let problem = format!(
                    "the role `{}` is NOINHERIT, so it would have neither its tier nor what it inherits",
                    role.name
                );
                problems.push(
                    Code::RoleConflict
                        .error(problem)
                        .help("alter it to INHERIT, or name it under another role's `members`"),
                );
            }
            let absent = role.members.iter().filter(|member| !observed.principals.contains_key(*member));
            problems.extend(absent.map(|member| missing(format!("`{member}`, a member of `{}`,", role.key), member)));
        }
        let (key, usage) = (&observed.key, |state: &State, grantee: &str| {
            let acl = state.grants.get(&Object::Schema(observed.key.schema.clone()));
            acl.is_some_and(|acl| acl.contains_key(&(grantee.into(), USAGE.into())))
        });
        let is_open =
            |state: &State| self.roles.iter().map(|it| it.name.as_str()).chain([PUBLIC]).any(|it| usage(state, it));
        // dbt's hooks write views that name the key's table, so its role is meant to reach it.
        let is_for_dbt = wanted.record.dbt.is_some() || observed.state.record.dbt.is_some();
        let has_readers = wanted.grants.contains_key(&Object::Relation(key.clone()));
        if has_readers && !is_for_dbt && (is_open(wanted) || is_open(&observed.state)) {
            let problem =
                format!("the owners of masked views could read the key in `{key}`, since its schema is open to them");
            problems.push(Code::InvalidPolicy.error(problem).help("give `key_table` a schema of its own"));
        }
        problems.extend(self.lacks_target(observed));
        let logins = self.logins(observed);
        let as_logins = logins.iter().flat_map(|it| it.sessions.iter().map(|roles| (it.name.as_str(), roles.clone())));
        let as_roles = self.roles.iter().enumerate().map(|(index, role)| (role.key, vec![index]));
        problems.extend(self.overreach(&Vec::from_iter(as_roles.chain(as_logins))));
        problems
    }
}
