//! Reads the account's roles, and everyone's grants in this database.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{
    DefinerRoutine, GrantOptions, GrantScope, Inventory, Membership, Object, Observed, PUBLIC, Path, Principal, State,
};
use bokashi_policy::{Code, Problem, listed};

use super::{Snapshot, USER_PREFIX};
use crate::admin_schema::{CLASS_TAG, KEY_TABLE, Named, SCOPES_TAG};
use crate::catalog::{APPLY_POLICIES, Grant, MANAGE_GRANTS};
use crate::connect::Failure;
use crate::{ident, parts_of, qualified};
use bokashi_connector::live::AccessControl;
use bokashi_connector::marks::add_role;

const SYSTEM_ROLES: [&str; 6] = ["ACCOUNTADMIN", "ORGADMIN", "SECURITYADMIN", "USERADMIN", "SYSADMIN", "PUBLIC"];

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

fn note(observed: &mut Observed, object: &Object, grants: &[Grant]) {
    for grant in grants {
        if !grant.is_ownership() {
            let terms = GrantOptions { is_irregular: grant.can_be_passed_on(), ..GrantOptions::default() };
            let acl = observed.state.grants.entry(object.clone()).or_default();
            acl.insert((grantee(grant), grant.privilege.clone()), (GrantScope::WHOLE, terms));
        } else if !matches!(object, Object::Future { .. }) {
            observed.owners.insert(object.clone(), grantee(grant));
        }
    }
}

impl Snapshot<'_> {
    pub(super) fn read_rights(&mut self, inventory: &Inventory, observed: &mut Observed) -> Result<(), Failure> {
        self.read_principals(observed)?;
        self.read_grants(inventory, observed)?;
        let roles = self.read_memberships(observed)?;
        self.read_holdings(roles, observed)
    }

    fn read_principals(&self, observed: &mut Observed) -> Result<(), Failure> {
        let session = &self.live.session;
        for Named { name, comment } in session.paged("show roles", |it: &Named| &it.name)? {
            let has = |privilege| self.on_account.iter().any(|it| it.privilege == privilege && grantee(it) == name);
            let power = match () {
                () if has(MANAGE_GRANTS) => Some("has MANAGE GRANTS, and so can give itself any role".into()),
                () if has(APPLY_POLICIES[0]) => Some("has APPLY MASKING POLICY, and so can remove any mask".into()),
                () => None,
            };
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

    fn read_grants(&self, inventory: &Inventory, observed: &mut Observed) -> Result<(), Failure> {
        let (session, home, database) = (&self.live.session, &self.live.home, self.live.name());
        for (table, grants) in self.catalog.tables.iter().zip(&self.grants) {
            note(observed, &Object::Relation(table.path()), grants);
        }
        let warehouses = self.live.policy.roles.iter().flat_map(|(_, role)| role).flat_map(|role| &role.warehouses);
        let mut objects: BTreeSet<Object> = [database, &home.database].map(|it| Object::Database(it.into())).into();
        objects.extend(inventory.schemas.iter().chain(&observed.state.schemas).cloned().map(Object::Schema));
        objects.insert(Object::Schema(home.to_string()));
        objects.extend(self.views.iter().cloned().map(Object::Relation));
        objects.extend(observed.state.routines.keys().cloned().map(Object::Procedure));
        objects.extend(self.load_objects());
        objects.extend(warehouses.map(|name| Object::Warehouse((self.live.platform().spell)(name))));
        let mut asked: Vec<(Object, String)> =
            objects.into_iter().map(|it| (it.clone(), self.object_sql(&it))).collect();
        observed.state.has_key = home.has_key_function(session)?;
        let key = || Object::Relation(self.live.key_path());
        asked.extend(home.has_key_table(session)?.then(|| (key(), format!("table {}", home.object(KEY_TABLE)))));
        asked.extend(observed.state.has_key.then(|| (key(), format!("function {}", home.key_call()))));
        let answers = session.each(&asked, |(object, sql)| match Grant::on(session, sql) {
            // It is missed only if a role of this target names it.
            Err(failure) if failure.is_denied() && matches!(object, Object::Warehouse(_)) => Ok(Vec::new()),
            answer => answer,
        })?;
        asked.iter().zip(answers).for_each(|((object, _), grants)| note(observed, object, &grants));
        self.forget_others_on_stages(observed);

        let scopes = Vec::from_iter(inventory.schemas.iter().cloned().map(Some).chain([None]));
        let show = |schema: &Option<String>| {
            session.rows::<Grant>(&format!("show future grants in {}", self.scope_sql(schema)))
        };
        for (schema, grants) in scopes.iter().zip(session.each(&scopes, show)?) {
            for grant in grants.into_iter().filter(|it| ["TABLE", "VIEW"].contains(&&*it.granted_on)) {
                let kind = format!("{}s", grant.granted_on.to_lowercase());
                note(observed, &Object::Future { schema: schema.clone(), kind }, &[grant]);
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
        let mut seen = BTreeSet::new();
        loop {
            let is_role = |name: &String| observed.principals.contains_key(name) && !name.starts_with(USER_PREFIX);
            let roles = Vec::from_iter(
                std::mem::take(&mut next).into_iter().filter(is_role).filter(|it| seen.insert(it.clone())),
            );
            if roles.is_empty() {
                return Ok(seen);
            }
            let holders =
                session.each(&roles, |role| session.rows::<Grant>(&format!("show grants of role {}", ident(role))))?;
            for (role, holders) in roles.iter().zip(holders) {
                for member in holders.iter().map(grantee) {
                    next.insert(member.clone());
                    observed
                        .state
                        .memberships
                        .insert(Membership { role: role.clone(), member }, GrantOptions::default());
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
        let mut routines: BTreeMap<Path, (String, Vec<String>)> = BTreeMap::new();
        for (role, grant) in roles.iter().zip(&holdings).flat_map(|(role, all)| all.iter().map(move |it| (role, it))) {
            let parts = parts_of(&grant.name);
            let is_here = parts.first().is_some_and(|it| it == database || *it == home.database);
            match (grant.granted_on.as_str(), &parts[..]) {
                ("WAREHOUSE", [name]) => {
                    self.warehouses.entry(role.clone()).or_default().push(name.clone());
                    note(observed, &Object::Warehouse(name.clone()), std::slice::from_ref(grant));
                }
                (kind @ ("MASKING_POLICY" | "TAG"), [first, schema, name])
                    if home.is(first, schema)
                        && (name == CLASS_TAG
                            || name == SCOPES_TAG
                            || observed.state.mask_policies.iter().any(|it| it.policies.contains_key(name))) =>
                {
                    let object = Object::Protection { kind: kind.to_lowercase().replace('_', " "), name: name.clone() };
                    note(observed, &object, std::slice::from_ref(grant));
                }
                ("PROCEDURE", [first, schema, signature]) if !home.is(first, schema) => {
                    let schema = if first == database { schema.clone() } else { format!("{first}.{schema}") };
                    let name = signature.split('(').next().unwrap_or_default().trim_matches('"').into();
                    let (owner, runners) = routines.entry(Path { schema, name }).or_default();
                    if grant.is_ownership() { *owner = grantee(grant) } else { runners.push(grantee(grant)) }
                }
                _ => {}
            }
            let is_revoked = is_here || ["WAREHOUSE", "ROLE"].contains(&&*grant.granted_on);
            if let Some(principal) = observed.principals.get_mut(role) {
                principal.is_in_use |= grant.is_ownership() || !is_revoked;
            }
        }
        observed.routines =
            routines.into_iter().map(|(path, (owner, runners))| DefinerRoutine { path, owner, runners }).collect();
        Ok(())
    }

    /// A future grant on a schema, to anyone, cancels there all those on the database.
    pub(super) fn shadowed_future_grants(&self, observed: &Observed, wanted: &State) -> Vec<Problem> {
        let shadowed = |object: &Object| {
            let Object::Future { schema: Some(_), kind } = object else { return None };
            let acl = observed.state.grants.get(&Object::Future { schema: None, kind: kind.clone() })?;
            let grantees = listed(BTreeSet::from_iter(acl.keys().map(|(grantee, _)| grantee)));
            let warning = Code::AccessGap
                .warning(format!("{grantees} will get nothing on {object}, despite a future grant on the database"));
            Some(warning.help("Snowflake ignores those wherever a schema has its own; grant on the schema too"))
        };
        wanted.grants.keys().filter_map(shadowed).collect()
    }
}
