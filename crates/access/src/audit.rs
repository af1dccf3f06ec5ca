//! Finds the ways round the masks that a place's catalog shows, for any role.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Finding, FindingKind, GrantScope, Kind, Membership, Model, Object, Observed, PUBLIC, Principal, Privileged,
    Relation, RoleGraph, RoutineScope, SELECT, State, USAGE, shown,
};
use bokashi_policy::{Class, ColumnId, LinkKind, Tier, listed, scalar};

#[derive(Debug, Default)]
pub struct Audit {
    pub findings: Vec<Finding>,
    pub privileged: Vec<Privileged>,
}

/// Who holds which role.
struct Graph<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> Graph<'a> {
    fn of(memberships: impl Iterator<Item = &'a Membership>) -> Graph<'a> {
        let mut members: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        memberships.for_each(|it| members.entry(&it.role).or_default().push(&it.member));
        Graph(members)
    }

    /// The roles, and everyone who has or can take their rights.
    fn holders(&self, roles: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(roles));
        while let Some(role) = pending.pop() {
            if found.insert(role) {
                pending.extend(self.0.get(role).into_iter().flatten());
            }
        }
        found
    }
}

struct Auditor<'a> {
    model: &'a Model<'a>,
    wanted: &'a State,
    observed: &'a Observed,
    actual: Graph<'a>,
    /// Those who may see some raw values: by the policy, as superusers, or as the database's owner.
    entitled: BTreeSet<&'a str>,
    /// Those among them who may only by the policy, and so perhaps not everywhere, with the positions of their roles.
    scoped: BTreeMap<&'a str, Vec<usize>>,
    /// For each relation, those from which it has its personal data.
    parents: BTreeMap<usize, BTreeSet<usize>>,
    /// The views with a personal column of unknown origin.
    unfollowed: BTreeSet<usize>,
    personal_tables: BTreeSet<usize>,
    audit: Audit,
}

impl Audit {
    pub fn of(model: &Model, wanted: &State, observed: &Observed) -> Audit {
        let memberships = || observed.state.memberships.keys();
        let others = memberships().filter(|it| !observed.state.roles.contains(&it.role));
        let mut entitled = Graph::of(wanted.memberships.keys().chain(others)).holders(raw_roles(model));
        let superusers = observed.principals.values().filter(|it| it.is_superuser).map(|it| it.name.as_str());
        let owner = observed.owners.get(&Object::Database(model.inventory.database.clone())).map(String::as_str);
        let (keepers, holdings) =
            (BTreeSet::from_iter(superusers.chain(owner)), RoleGraph::applied(wanted.memberships.keys(), observed));
        let roles_of = |name| {
            let held = holdings.all(name);
            (name, (0..model.roles.len()).filter(|&role| held.contains(model.roles[role].name.as_str())).collect())
        };
        let scoped = entitled.difference(&keepers).copied().map(roles_of).collect();
        entitled.extend(keepers);
        let personal: Vec<usize> = (0..model.classes.len()).filter(|&it| model.has_personal_data(it)).collect();
        let is_table = |relation: &usize| model.inventory.relations[*relation].kind != Kind::View;
        let mut auditor = Auditor {
            model,
            wanted,
            observed,
            actual: Graph::of(memberships()),
            entitled,
            scoped,
            parents: parents(model),
            unfollowed: unfollowed(model).filter(|it| !is_table(it)).collect(),
            personal_tables: personal.iter().copied().filter(is_table).collect(),
            audit: Audit::default(),
        };
        auditor.members();
        if !model.is_masked_copy() {
            auditor.unlisted_raw_readers();
        }
        if !personal.is_empty() {
            auditor.privileged(&personal);
            auditor.grants();
            auditor.default_privileges(&personal);
            auditor.built_in_readers(&personal);
            auditor.query_history();
        }
        if !model.filtered.is_empty() {
            auditor.audit.findings.extend(model.ways_round_rows(wanted, observed));
        }
        let guarded = Vec::from_iter(BTreeSet::from_iter(personal.iter().chain(&model.filtered).copied()));
        if !guarded.is_empty() {
            auditor.routines(&guarded);
        }
        auditor.unmaskable();
        auditor.key();
        auditor.audit.findings.extend(observed.findings.iter().cloned());
        auditor.audit.privileged.extend(observed.elevated.iter().cloned());
        auditor.audit
    }
}

/// Those that have tier `raw` on anything.
fn raw_roles<'a>(model: &'a Model) -> impl Iterator<Item = &'a str> {
    model.roles.iter().filter(|role| role.is_raw()).map(|role| role.name.as_str())
}

fn is_personal(model: &Model, id: ColumnId) -> bool {
    model.classes.get(id.table).is_some_and(|it| it[id.column].is_personal())
}

fn unfollowed<'a>(model: &'a Model) -> impl Iterator<Item = usize> + 'a {
    let derivations = model.inventory.catalog.derivations.iter();
    derivations.filter(|(id, origin)| origin.unknown.is_some() && is_personal(model, *id)).map(|(id, _)| id.table)
}

fn parents(model: &Model) -> BTreeMap<usize, BTreeSet<usize>> {
    let (catalog, mut parents) = (&model.inventory.catalog, BTreeMap::<_, BTreeSet<_>>::new());
    let made = catalog.derivations.iter().flat_map(|(id, it)| it.sources.iter().map(move |(source, _)| (*id, *source)));
    let inherited = catalog.links.iter().filter(|it| it.kind == LinkKind::Inheritance).map(|it| (it.child, it.parent));
    let is_personal = |id| is_personal(model, id);
    for (id, source) in
        made.chain(inherited).filter(|&(id, source)| id.table != source.table && is_personal(id) && is_personal(source))
    {
        parents.entry(id.table).or_default().insert(source.table);
    }
    parents
}

impl<'a> Auditor<'a> {
    /// Whether the policy lets it see the relation raw, or all that the relation is made of.
    fn may_see(&self, name: &str, relation: usize) -> bool {
        let Some(roles) = self.scoped.get(name) else { return self.entitled.contains(name) };
        let (mut seen, mut pending) = (BTreeSet::from([relation]), vec![relation]);
        while let Some(next) = pending.pop() {
            if self.model.tier_on(roles, next).is_some_and(|(tier, _)| tier == Tier::RAW)
                && self.model.rows_of(roles, next).is_none()
            {
                continue;
            }
            let parents = self.parents.get(&next);
            if parents.is_none() && self.stores(&[next]).next().is_some() {
                return false;
            }
            // A view that cannot be followed may be made of any table.
            let any = (parents.is_none() || self.unfollowed.contains(&next)).then_some(&self.personal_tables);
            pending.extend(parents.into_iter().chain(any).flatten().filter(|&&parent| seen.insert(parent)));
        }
        true
    }

    fn add(&mut self, kind: FindingKind, role: &str, object: impl ToString, message: String) {
        self.audit.findings.push(Finding { kind, role: shown(role).into(), object: object.to_string(), message });
    }

    /// Who holds the privilege on the object.
    fn holding(
        &self,
        object: &Object,
        privilege: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a GrantScope)> + use<'a> {
        let acl = self.observed.state.grants.get(object).into_iter().flatten();
        acl.filter(move |((_, held), _)| held == privilege).map(|((grantee, _), (reach, _))| (grantee.as_str(), reach))
    }

    /// Leaves out views of which it is only not known what they hold: their owner may be anyone.
    fn stores(&self, personal: &[usize]) -> impl Iterator<Item = &'a Relation> {
        let model = self.model;
        let is_tagged =
            move |relation: usize| model.classes[relation].iter().any(|class| matches!(class, Class::Tagged(_)));
        let stores =
            personal.iter().filter(move |&&it| model.inventory.relations[it].kind != Kind::View || is_tagged(it));
        stores.map(|&it| &model.inventory.relations[it])
    }

    fn members(&mut self) {
        let actual = &self.observed.state;
        for it @ Membership { role, member } in actual.memberships.keys() {
            if actual.roles.contains(role) && !self.wanted.memberships.contains_key(it) {
                self.add(
                    FindingKind::Member,
                    member,
                    role,
                    format!("`{member}` holds the role `{role}`, which the policy does not give it"),
                );
            }
        }
    }

    /// Whether it is one of those who run the place, and who may well hold any role.
    fn is_keeper(&self, role: &str) -> bool {
        let owner = self.observed.owners.get(&Object::Database(self.model.inventory.database.clone()));
        role == self.observed.operator
            || owner.is_some_and(|owner| owner == role)
            || self.observed.principals.get(role).is_some_and(|it| it.is_superuser)
    }

    /// Those who have tier `raw` through a role whose members the policy does not decide.
    fn unlisted_raw_readers(&mut self) {
        let wanted = Graph::of(self.wanted.memberships.keys());
        let listed = wanted.holders(raw_roles(self.model));
        let bound = wanted.holders(self.model.roles.iter().map(|it| it.name.as_str()));
        for &source in listed.iter().filter(|role| !self.observed.state.roles.contains(**role)) {
            for holder in self.actual.holders([source]).into_iter().filter(|holder| !listed.contains(holder)) {
                let reason = format!("holds `{source}`, which has tier `raw`");
                if bound.contains(holder) && !self.is_keeper(holder) {
                    self.add(
                        FindingKind::Privileged,
                        holder,
                        source,
                        format!("`{holder}` is below tier `raw`, yet {reason}"),
                    );
                } else {
                    self.audit.privileged.push(Privileged { role: holder.into(), reason });
                }
            }
        }
    }

    fn privileged(&mut self, personal: &[usize]) {
        let observed = self.observed;
        let mut owned: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        // A mask in place binds its table's owner too.
        let unbound = self.stores(personal).filter(|_| !self.model.setting.platform.masks_in_place);
        unbound.for_each(|it| owned.entry(&it.owner).or_default().push(it.path.to_string()));
        if let Some(owner) = observed.owners.get(&Object::Relation(observed.key.clone())) {
            owned.entry(owner).or_default().push(observed.key.to_string());
        }
        let mut reasons: Vec<(&str, &str, String)> = Vec::new();
        for Principal { name, is_superuser, power, .. } in observed.principals.values() {
            let reason = match (owned.get(name.as_str()), power) {
                _ if *is_superuser => "is a superuser".into(),
                (Some(paths), _) if paths.len() > 3 => {
                    format!("owns {} and {} more", listed(&paths[..3]), paths.len() - 3)
                }
                (Some(paths), _) => format!("owns {}", listed(paths)),
                (None, Some(power)) => power.clone(),
                (None, None) => continue,
            };
            let holders = self.actual.holders([name.as_str()]).into_iter().filter(|holder| holder != name);
            reasons.extend(holders.map(|holder| (holder, name.as_str(), format!("holds `{name}`, which {reason}"))));
            reasons.push((name, name, reason));
        }
        // Whom the policy puts below `raw` must not be above the masks by another way.
        let bound =
            Graph::of(self.wanted.memberships.keys()).holders(self.model.roles.iter().map(|it| it.name.as_str()));
        let is_role = |name: &str| self.model.roles.iter().any(|role| role.name == name);
        for (role, source, reason) in reasons {
            let is_bound =
                is_role(role) || (bound.contains(role) && !self.entitled.contains(role) && !self.is_keeper(role));
            if is_bound && !self.model.roles.iter().any(|it| it.name == role && it.is_raw()) {
                self.add(FindingKind::Privileged, role, source, format!("`{role}` is below tier `raw`, yet {reason}"));
            } else {
                self.audit.privileged.push(Privileged { role: role.into(), reason });
            }
        }
    }

    fn grants(&mut self) {
        let model = self.model;
        for (index, relation) in model.inventory.relations.iter().enumerate() {
            let is_exposed = |column: &usize| match model.inventory.catalog.tables[index].is_read {
                true => model.is_secret(index, *column),
                false => model.classes[index][*column].is_personal(),
            };
            let names = &model.inventory.catalog.tables[index].columns;
            let is_bare =
                |name: &&str| self.observed.covered.get(&relation.path).is_none_or(|it| !it.contains_key(*name));
            let secret =
                Vec::from_iter((0..names.len()).filter(is_exposed).map(|it| names[it].as_str()).filter(is_bare));
            if secret.is_empty() || self.observed.powerless_views.contains(&relation.path) {
                continue;
            }
            let (path, object) = (&relation.path, Object::Relation(relation.path.clone()));
            let (kind, noun) = match relation.kind {
                Kind::Table => (FindingKind::Grant, "table"),
                Kind::Partition => (FindingKind::Partition, "partition"),
                Kind::View => (FindingKind::View, "view"),
            };
            for (privilege, verb) in [(SELECT, "read"), ("TRIGGER", "copy, by a trigger,")] {
                for (grantee, reach) in self.holding(&object, privilege) {
                    let open = listed(secret.iter().filter(|name| reach.is_whole || reach.columns.contains(**name)));
                    let is_triggerless =
                        privilege != SELECT && self.holding(&object, SELECT).any(|(it, _)| it == grantee);
                    if !open.is_empty() && !is_triggerless && !self.may_see(grantee, index) {
                        let how = if reach.is_whole { "a grant on" } else { "a column grant on" };
                        let is_tagged = model.classes[index].iter().any(|class| matches!(class, Class::Tagged(_)));
                        let doubt = if is_tagged { "" } else { ", which may hold personal data" };
                        let message = format!(
                            "`{}` can {verb} {open} unmasked, through {how} the {noun} `{path}`{doubt}",
                            shown(grantee)
                        );
                        self.add(kind, grantee, path, message);
                    }
                }
            }
        }
    }

    fn default_privileges(&mut self, personal: &[usize]) {
        let holds_personal =
            |schema: &String| personal.iter().any(|&it| self.model.inventory.relations[it].path.schema == *schema);
        let objects = self.observed.state.grants.keys();
        let future = objects.filter(|it| matches!(it, Object::FutureTables { .. } | Object::Future { .. }));
        let is_at_risk = |object: &&Object| {
            // No guard reaches these.
            let is_bare =
                matches!(object, Object::Future { kind, .. } if ["external tables", "event tables"].contains(&&**kind));
            let is_open = |schema: &String| {
                (self.model.schemas.contains(schema) || holds_personal(schema))
                    && (is_bare || !self.observed.state.guarded().any(|it| it == schema))
            };
            object.schema().map_or_else(|| self.model.inventory.schemas.iter().any(is_open), is_open)
        };
        let at_risk: Vec<&Object> = future.filter(is_at_risk).collect();
        for object in at_risk {
            for (grantee, _) in self.holding(object, SELECT) {
                let is_there = |it: &&usize| {
                    object.schema().is_none_or(|schema| self.model.inventory.relations[**it].path.schema == *schema)
                };
                if !self.entitled.contains(grantee)
                    || !personal.iter().filter(is_there).all(|&it| self.may_see(grantee, it))
                {
                    let message =
                        format!("default privileges let `{}` read {object} unmasked, rebuilt ones too", shown(grantee));
                    self.add(FindingKind::DefaultPrivilege, grantee, object, message);
                }
            }
        }
    }

    fn built_in_readers(&mut self, personal: &[usize]) {
        for Principal { name, .. } in self.observed.principals.values().filter(|it| it.reads_everything) {
            for holder in self.actual.holders([name.as_str()]).into_iter().filter(|holder| holder != name) {
                if self.entitled.contains(holder) && personal.iter().all(|&it| self.may_see(holder, it)) {
                    self.audit.privileged.push(Privileged { role: holder.into(), reason: format!("holds `{name}`") });
                    continue;
                }
                let mut message = format!("`{holder}` can read every table unmasked, through `{name}`");
                if self.model.roles.iter().all(|role| role.name != holder) {
                    let entry = format!("{}: {{external: true, tier: raw}}", scalar(holder));
                    message.push_str(&format!("; if that is meant, add `{entry}` under `roles`, and apply"));
                }
                self.add(FindingKind::ReadsEverything, holder, name, message);
            }
        }
    }

    fn routines(&mut self, personal: &[usize]) {
        let observed = self.observed;
        let all_readers = observed.principals.values().filter(|it| it.reads_everything).map(|it| it.name.as_str());
        let owners =
            self.stores(personal).filter(|_| !self.model.setting.platform.masks_in_place).map(|it| it.owner.as_str());
        let readers = self.actual.holders(self.entitled.iter().copied().chain(all_readers).chain(owners));
        for routine in observed.routines.iter().filter(|it| readers.contains(it.owner.as_str())) {
            // Of a schema in another database, it is not known who may use it.
            let schema = Object::Schema(routine.path.schema.clone());
            let users = self
                .holding(&schema, USAGE)
                .map(|(grantee, _)| grantee)
                .chain([observed.owners.get(&schema).map_or(PUBLIC, String::as_str)]);
            let (users, runners) =
                (self.actual.holders(users), self.actual.holders(routine.runners.iter().map(String::as_str)));
            let both: Vec<&str> = match (users.contains(PUBLIC), runners.contains(PUBLIC)) {
                (true, true) => vec![PUBLIC],
                (true, false) => runners.into_iter().collect(),
                (false, true) => users.into_iter().collect(),
                (false, false) => users.intersection(&runners).copied().collect(),
            };
            let is_built_in = |role: &str| observed.principals.get(role).is_some_and(|it| it.is_built_in);
            let operators = self.wanted.grants.get(&Object::Procedure(routine.path.clone())).into_iter().flatten();
            let operators = self.actual.holders(operators.map(|((grantee, _), _)| grantee.as_str()));
            // An owner that has no tier reads as the owner of tables, which may be any.
            let is_read =
                |it: &&usize| !self.scoped.contains_key(routine.owner.as_str()) || self.may_see(&routine.owner, **it);
            let sees_all = |role: &str| {
                !self.scoped.contains_key(role) || personal.iter().filter(is_read).all(|&it| self.may_see(role, it))
            };
            let is_meant = |role: &str| {
                (readers.contains(role) && sees_all(role)) || operators.contains(role) || is_built_in(role)
            };
            for role in Vec::from_iter(both.into_iter().filter(|role| !is_meant(role))) {
                let (path, owner) = (&routine.path, &routine.owner);
                let message = format!(
                    "`{}` may run the {} `{path}`, which reads as `{owner}`",
                    shown(role),
                    routine.kind.as_deref().unwrap_or("SECURITY DEFINER function")
                );
                self.add(FindingKind::Function, role, path, message);
            }
        }
    }

    /// A warehouse's history shows how many rows a load inserted, which confirms a guess at a masked value.
    fn query_history(&mut self) {
        let (wanted, observed) = (self.wanted, self.observed);
        let loads = wanted
            .routines
            .iter()
            .filter(|(_, it)| matches!(it.scope, RoutineScope::Load { has_owner_s_rights: true, .. }));
        let acls = loads.filter_map(|(path, _)| wanted.grants.get(&Object::Procedure(path.clone())));
        let operators = self.actual.holders(acls.flat_map(|acl| acl.keys().map(|(grantee, _)| grantee.as_str())));
        let all = observed.state.grants.keys().chain(observed.owners.keys());
        for warehouse in BTreeSet::from_iter(all.filter(|it| matches!(it, Object::Warehouse(_)))) {
            let granted =
                ["MONITOR", "OPERATE"].into_iter().flat_map(|it| self.holding(warehouse, it)).map(|(it, _)| it);
            let watchers = self.actual.holders(granted.chain(observed.owners.get(warehouse).map(String::as_str)));
            let watching = operators.iter().filter(|it| watchers.contains(*it) || watchers.contains(PUBLIC));
            for role in
                Vec::from_iter(watching.copied().filter(|it| !self.entitled.contains(it) && !self.is_keeper(it)))
            {
                let message = format!(
                    "`{role}` runs loads, and may monitor the {warehouse}, whose history says how many rows each inserted"
                );
                self.add(FindingKind::QueryHistory, role, warehouse, message);
            }
        }
    }

    fn unmaskable(&mut self) {
        let model = self.model;
        for (index, Relation { path, .. }) in model.inventory.relations.iter().enumerate() {
            for (column, reason) in model.unmaskable(index) {
                let column = &model.inventory.catalog.tables[index].columns[column];
                let message =
                    format!("`{path}.{column}` {reason}, so the policy's roles below `raw` get no grant on `{path}`");
                self.add(FindingKind::Unmaskable, "", path, message);
            }
        }
    }

    fn key(&mut self) {
        let (path, object) = (&self.observed.key, Object::Relation(self.observed.key.clone()));
        let wanted = self.wanted.grants.get(&object);
        for (grantee, _) in self.holding(&object, SELECT).chain(self.holding(&object, USAGE)) {
            match wanted.is_some_and(|acl| acl.keys().any(|(holder, _)| holder == grantee)) {
                true => self.audit.privileged.push(Privileged {
                    role: grantee.into(),
                    reason: "builds masked views or models, and so may read the key".into(),
                }),
                false => self.add(
                    FindingKind::Key,
                    grantee,
                    path,
                    format!("`{}` can read the key in `{path}`", shown(grantee)),
                ),
            }
        }
    }
}
