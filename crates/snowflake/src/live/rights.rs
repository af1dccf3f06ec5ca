//! Reads the account's roles, and everyone's grants in this database.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

use bokashi_access::{
    DefinerRoutine, GrantOptions, GrantScope, Inventory, Membership, Object, Observed, PUBLIC, Path, Principal, State,
};
use bokashi_policy::{Code, Problem, listed};

use super::{Snapshot, USER_PREFIX};
use crate::admin_schema::{CLASS_TAG, Named, SCOPES_TAG};
use crate::catalog::{APPLY_POLICIES, Grant, MANAGE_GRANTS, Table, overview};
use crate::connect::Failure;
use crate::{ident, parts_of, qualified};
use bokashi_connector::live::AccessControl;
use bokashi_connector::marks::add_role;

const SYSTEM_ROLES: [&str; 6] = ["ACCOUNTADMIN", "ORGADMIN", "SECURITYADMIN", "USERADMIN", "SYSADMIN", "PUBLIC"];

/// The privileges on the account that are above the masks, and why.
const POWERS: [(&str, &str); 4] = [
    (MANAGE_GRANTS, "give itself any role"),
    (APPLY_POLICIES[0], "remove any mask"),
    (APPLY_POLICIES[1], "remove any row filter"),
    ("APPLY TAG", "mark a new column as clear"),
];
const RELATIONS: [&str; 7] =
    ["TABLE", "VIEW", "MATERIALIZED_VIEW", "DYNAMIC_TABLE", "ICEBERG_TABLE", "EXTERNAL_TABLE", "EVENT_TABLE"];
/// Masks see their owner, and not whoever uses them.
const OWNER_RUN: [&str; 6] = ["PROCEDURE", "STREAMLIT", "TASK", "ALERT", "SERVICE", "CORTEX_SEARCH_SERVICE"];

/// A role goes by its name, and any other grantee by its kind and its name.
fn grantee(grant: &Grant) -> String {
    match grant.grantee() {
        name if grant.is_to_role() && name == "PUBLIC" => PUBLIC.into(),
        name if grant.is_to_role() => name,
        name => format!("{} {name}", grant.granted_to.to_lowercase().replace('_', " ")),
    }
}

/// The inverse of `grantee`.
pub(super) fn grantee_sql(grantee: &str) -> String {
    let mut kinds = ["database role ", "application role ", "application ", "share "].into_iter();
    match (kinds.find_map(|kind| Some((kind, grantee.strip_prefix(kind)?))), grantee.strip_prefix(USER_PREFIX)) {
        (Some((kind, name)), _) => format!("{kind}{}", qualified(parts_of(name).iter().map(String::as_str))),
        (_, Some(user)) => format!("user {}", ident(user)),
        _ => format!("role {}", ident(if grantee == PUBLIC { "PUBLIC" } else { grantee })),
    }
}

impl Snapshot<'_> {
    fn note(&mut self, observed: &mut Observed, object: &Object, grants: &[Grant]) {
        let owner = grants.iter().find(|it| it.is_ownership() && !matches!(object, Object::Future { .. })).map(grantee);
        observed.owners.extend(owner.map(|it| (object.clone(), it)));
        // The owner of a managed access schema is listed with MANAGE GRANTS, which nobody gave it.
        for grant in grants.iter().filter(|it| !it.is_ownership() && observed.owners.get(object) != Some(&grantee(it)))
        {
            let (grantee, privilege, revoking) = (grantee(grant), grant.privilege.clone(), grant.revoking_inherited());
            if let Some(principal) = observed.principals.get_mut(&grantee).filter(|_| privilege == MANAGE_GRANTS) {
                principal
                    .power
                    .get_or_insert(format!("has MANAGE GRANTS on the {object}, and so can grant what is there"));
            }
            // A plan revokes alike what has the same terms.
            let terms =
                GrantOptions { is_irregular: grant.can_be_passed_on(), grantors: revoking.iter().cloned().collect() };
            self.inherited.extend(revoking.map(|it| ((object.clone(), grantee.clone(), privilege.clone()), it)));
            observed
                .state
                .grants
                .entry(object.clone())
                .or_default()
                .insert((grantee, privilege), (GrantScope::WHOLE, terms));
        }
    }

    pub(super) fn read_rights(&mut self, inventory: &Inventory, observed: &mut Observed) -> Result<(), Failure> {
        self.read_principals(observed)?;
        let inherited = Grant::inherited_in(&self.live.session, self.live.name())?;
        self.read_table_grants(!inherited.is_empty(), observed)?;
        self.read_grants(inventory, observed)?;
        self.read_future_grants(inventory, &inherited, observed)?;
        let roles = self.read_memberships(observed)?;
        let Observed { principals, state, operator, .. } = observed;
        for (name, principal) in principals.iter_mut().filter(|(name, _)| roles.contains(*name)) {
            principal.is_within_reach = state.holds(operator, name);
        }
        self.read_holdings(roles, observed)
    }

    fn read_principals(&self, observed: &mut Observed) -> Result<(), Failure> {
        let session = &self.live.session;
        for Named { name, comment } in session.paged("show roles", |it: &Named| &it.name)? {
            let has = |privilege| self.on_account.iter().any(|it| it.privilege == privilege && grantee(it) == name);
            let power = POWERS.iter().find(|(it, _)| has(*it)).map(|(it, can)| format!("has {it}, and so can {can}"));
            let principal =
                Principal { is_built_in: SYSTEM_ROLES.contains(&&*name), name, power, ..Principal::default() };
            add_role(observed, self.live.name(), principal, comment.as_deref());
        }
        for user in session.paged("show users", |it: &Named| &it.name)? {
            let name = format!("{USER_PREFIX}{}", user.name);
            observed.principals.insert(name.clone(), Principal { name, can_log_in: true, ..Principal::default() });
        }
        Ok(())
    }

    /// What the overview may miss of the policy's own roles comes with their holdings.
    fn read_table_grants(&mut self, has_inherited: bool, observed: &mut Observed) -> Result<(), Failure> {
        let (live, tables) = (self.live, &self.catalog.tables);
        let is_brief = tables.len() > overview::FEW_TABLES && !has_inherited && !live.is_thorough.load(Relaxed);
        let known = if is_brief { overview::grants(&live.session, live.name())? } else { HashMap::new() };
        let read = |table: &Table| match known.get(&[table.schema.clone(), table.name.clone()]) {
            Some(grants) if grants.iter().any(Grant::is_ownership) => Ok(grants.clone()),
            _ => Grant::on(&live.session, &format!("{} {}", table.domain(), table.sql())),
        };
        let (all, paths) = (live.session.each(tables, read)?, Vec::from_iter(tables.iter().map(Table::path)));
        paths.into_iter().zip(&all).for_each(|(path, grants)| self.note(observed, &Object::Relation(path), grants));
        self.grants = all;
        Ok(())
    }

    fn read_grants(&mut self, inventory: &Inventory, observed: &mut Observed) -> Result<(), Failure> {
        let (session, home, database) = (&self.live.session, &self.live.home, self.live.name());
        let warehouses = self.live.policy.roles.iter().flat_map(|(_, role)| role).flat_map(|role| &role.warehouses);
        let mut objects: BTreeSet<Object> = [database, &home.database].map(|it| Object::Database(it.into())).into();
        objects.extend(inventory.schemas.iter().chain(&observed.state.schemas).cloned().map(Object::Schema));
        objects.insert(Object::Schema(home.to_string()));
        observed.private_schema = (!self.private_tables.is_empty()).then(|| home.private_name());
        objects.extend(observed.private_schema.clone().map(Object::Schema));
        objects.extend(self.views.iter().cloned().map(Object::Relation));
        objects.extend(observed.state.routines.keys().cloned().map(Object::Procedure));
        objects.extend(self.load_objects());
        objects.extend(warehouses.map(|name| Object::Warehouse((self.live.platform().spell)(name))));
        let mut asked: Vec<(Object, String)> =
            objects.into_iter().map(|it| (it.clone(), self.object_sql(&it))).collect();
        observed.state.has_key = self.key.are_whole() && !home.has_lost_key(session, &self.key)?;
        let key = || Object::Relation(self.live.key_path());
        asked.extend(self.key.tables(home).pop().map(|table| (key(), format!("table {table}"))));
        asked.extend(self.key.has_function.then(|| (key(), format!("function {}", home.key_call()))));
        let answers = session.each(&asked, |(object, sql)| match Grant::on(session, sql) {
            // It is missed only if a role of this target names it.
            Err(failure) if failure.is_denied() && matches!(object, Object::Warehouse(_)) => Ok(Vec::new()),
            answer => answer,
        })?;
        asked.iter().zip(answers).for_each(|((object, _), grants)| self.note(observed, object, &grants));
        self.forget_others_on_stages(observed);
        Ok(())
    }

    /// An inherited grant reaches what is yet to come too.
    fn read_future_grants(
        &mut self,
        inventory: &Inventory,
        inherited: &[Grant],
        observed: &mut Observed,
    ) -> Result<(), Failure> {
        let session = &self.live.session;
        let scopes = Vec::from_iter(inventory.schemas.iter().cloned().map(Some).chain([None]));
        let show = |schema: &Option<String>| {
            session.rows::<Grant>(&format!("show future grants in {}", self.scope_sql(schema)))
        };
        for (schema, grants) in scopes.iter().zip(session.each(&scopes, show)?) {
            let all = grants.iter().chain(inherited.iter().filter(|it| it.inherited_schema() == *schema));
            for grant in all.filter(|it| RELATIONS.contains(&&*it.granted_on)) {
                self.note(
                    observed,
                    &Object::Future { schema: schema.clone(), kind: grant.plural() },
                    std::slice::from_ref(grant),
                );
            }
        }
        Ok(())
    }

    /// Who holds each role that matters here, and who holds those. Returns those roles.
    fn read_memberships(&self, observed: &mut Observed) -> Result<BTreeSet<String>, Failure> {
        let (session, spell) = (&self.live.session, self.live.platform().spell);
        let externals = self.live.policy.roles.iter().map(|(key, _)| spell(key));
        let powerful = observed.principals.values().filter(|it| it.power.is_some()).map(|it| it.name.clone());
        let mut next: BTreeSet<String> = observed
            .state
            .roles
            .iter()
            .chain(observed.owners.values())
            .chain(observed.state.grants.values().flat_map(|acl| acl.keys().map(|(grantee, _)| grantee)))
            .cloned()
            .chain(externals)
            .chain(powerful)
            .collect();
        let (mut seen, mut timed) = (BTreeSet::new(), Vec::new());
        loop {
            let is_role = |name: &String| observed.principals.contains_key(name) && !name.starts_with(USER_PREFIX);
            let roles = Vec::from_iter(
                std::mem::take(&mut next).into_iter().filter(is_role).filter(|it| seen.insert(it.clone())),
            );
            if roles.is_empty() {
                return self.sort_timed_grants(timed, observed).map(|()| seen);
            }
            let holders =
                session.each(&roles, |role| session.rows::<Grant>(&format!("show grants of role {}", ident(role))))?;
            for (role, holders) in roles.iter().zip(holders) {
                for grant in holders {
                    let membership = Membership { role: role.clone(), member: grantee(&grant) };
                    next.insert(membership.member.clone());
                    match grant.expires_on.filter(|it| !it.is_empty()) {
                        Some(end) => timed.push((membership, end)),
                        None => drop(observed.state.memberships.insert(membership, GrantOptions::default())),
                    }
                }
            }
        }
    }

    /// What those roles have beyond the database's tables: warehouses, procedures, and things elsewhere.
    fn read_holdings(&mut self, mut roles: BTreeSet<String>, observed: &mut Observed) -> Result<(), Failure> {
        let (session, home, database) = (&self.live.session, &self.live.home, self.live.name());
        roles.insert("PUBLIC".into());
        let roles = Vec::from_iter(roles);
        let holdings =
            session.each(&roles, |role| session.rows::<Grant>(&format!("show grants to role {}", ident(role))))?;
        let tables = BTreeSet::from_iter(self.catalog.tables.iter().map(Table::path));
        for (role, grant) in roles.iter().zip(&holdings).flat_map(|(role, all)| all.iter().map(move |it| (role, it))) {
            let parts = parts_of(&grant.name);
            let is_here = parts.first().is_some_and(|it| it == database || *it == home.database);
            match (grant.granted_on.as_str(), &parts[..]) {
                ("WAREHOUSE", [name]) => {
                    self.warehouses.entry(role.clone()).or_default().push(name.clone());
                    self.note(observed, &Object::Warehouse(name.clone()), std::slice::from_ref(grant));
                }
                (kind @ ("MASKING_POLICY" | "ROW_ACCESS_POLICY" | "TAG"), [first, schema, name])
                    if home.is(first, schema)
                        && (name == CLASS_TAG
                            || name == SCOPES_TAG
                            || observed.state.row_policies.iter().any(|it| it.policies.contains_key(name))
                            || observed.state.mask_policies.iter().any(|it| it.policies.contains_key(name))) =>
                {
                    let object = Object::Protection { kind: kind.to_lowercase().replace('_', " "), name: name.clone() };
                    self.note(observed, &object, std::slice::from_ref(grant));
                }
                (kind, [first, schema, name])
                    if first == database && RELATIONS.contains(&kind) && !grant.is_inherited() =>
                {
                    let path = Path { schema: schema.clone(), name: name.clone() };
                    if tables.contains(&path) {
                        self.note(observed, &Object::Relation(path), std::slice::from_ref(grant));
                    }
                }
                _ => {}
            }
            let is_revoked = is_here || ["WAREHOUSE", "ROLE"].contains(&&*grant.granted_on);
            if let Some(principal) = observed.principals.get_mut(role) {
                principal.is_in_use |= grant.is_ownership() || !is_revoked;
            }
        }
        observed.routines = self.run_by_owners(&Vec::from_iter(holdings.iter().flatten()));
        Ok(())
    }

    /// The procedures, apps and the like that these roles own, with those among them who may use each.
    fn run_by_owners(&self, holdings: &[&Grant]) -> Vec<DefinerRoutine> {
        // Masks on a table see a function's caller. A table without them is read with its owner's rights.
        let counts = |it: &&&Grant| {
            OWNER_RUN.contains(&&*it.granted_on) || (it.granted_on == "FUNCTION" && self.live.home.is_standard)
        };
        let (owned, usable): (Vec<&Grant>, Vec<_>) = holdings.iter().filter(counts).partition(|it| it.is_ownership());
        let routine = |owning: &Grant| {
            let [database, schema, signature] = <[String; 3]>::try_from(parts_of(&owning.name)).ok()?;
            let gives = |it: &&&Grant| {
                it.granted_on == owning.granted_on && (it.name == owning.name || it.is_inherited_in(&database, &schema))
            };
            let runners = usable.iter().filter(gives).map(|it| grantee(it)).collect();
            let name = signature.split('(').next().unwrap_or_default().trim_matches('"').into();
            let schema = match () {
                () if self.live.home.has(&database, &schema) => return None,
                () if database == self.live.name() => schema,
                () => format!("{database}.{schema}"),
            };
            let kind = Some(owning.granted_on.to_lowercase().replace('_', " "));
            Some(DefinerRoutine { path: Path { schema, name }, owner: grantee(owning), runners, kind })
        };
        owned.into_iter().filter_map(routine).collect()
    }

    /// A future grant on a schema, to anyone, cancels there all those on the database.
    pub(super) fn shadowed_future_grants(&self, observed: &Observed, wanted: &State) -> Vec<Problem> {
        let shadowed = |object: &Object| {
            let Object::Future { schema: Some(_), kind } = object else { return None };
            let acl = observed.state.grants.get(&Object::Future { schema: None, kind: kind.clone() })?;
            let future = acl.iter().filter(|(_, (_, terms))| terms.grantors.is_empty());
            let grantees = Some(listed(BTreeSet::from_iter(future.map(|((grantee, _), _)| grantee))))
                .filter(|it| !it.is_empty())?;
            let warning = Code::AccessGap
                .warning(format!("{grantees} will get nothing on {object}, despite a future grant on the database"));
            Some(warning.help("Snowflake ignores those wherever a schema has its own; grant on the schema too"))
        };
        wanted.grants.keys().filter_map(shadowed).collect()
    }
}
