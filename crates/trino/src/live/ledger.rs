//! What `apply` has set in one catalog. It stands in the rules file, and later releases must go on reading it.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{
    Carrier, Change, Configuration, GrantOptions, GrantScope, Masking, Membership, Object, Path, ReaderChecks, Record,
    RowFilter, RowPolicies, State, Strength,
};
use bokashi_connector::digest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::bounds::Bounds;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// It is new with each write, so that the cluster can be asked whether it has this one.
    pub stamp: String,
    pub bounds: Bounds,
    pub record: Record,
    pub roles: BTreeSet<String>,
    pub carriers: BTreeMap<String, Carrier>,
    /// By member, the roles that it holds directly.
    pub memberships: BTreeMap<String, BTreeSet<String>>,
    /// By grantee.
    pub grants: BTreeMap<String, BTreeSet<(Object, String)>>,
    #[serde(with = "pairs")]
    pub tables: BTreeMap<Path, TableMasks>,
    #[serde(with = "pairs")]
    pub filters: BTreeMap<Path, TableFilter>,
}

/// An expression for those who hold one of the carriers. `None` keeps the column, or all rows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Branch {
    pub carriers: BTreeSet<String>,
    pub sql: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TableMasks {
    pub columns: Vec<ColumnMasks>,
    /// The carriers of tier `raw` on all its columns, later ones included.
    pub raw: BTreeSet<String>,
    pub strengths: BTreeMap<String, BTreeMap<String, Strength>>,
    pub checks: ReaderChecks,
    /// Whether dbt builds it, whose hooks stop a build that would put other data under a name.
    #[serde(default)]
    pub is_built: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ColumnMasks {
    /// In the letter case by which Trino looks for its mask.
    pub name: String,
    pub declared: String,
    /// The most revealing first. A column that is not secret has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Branch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TableFilter {
    pub conditions: Vec<Branch>,
    /// The columns by whose own values it is partitioned, in lower case.
    pub partition_keys: BTreeSet<String>,
    pub checks: ReaderChecks,
}

/// The parts of a wanted ledger that a `Change` names, and does not carry.
#[derive(Default)]
pub(super) struct Planned {
    pub bounds: Bounds,
    pub tables: BTreeMap<Path, TableMasks>,
    pub filters: BTreeMap<Path, TableFilter>,
}

pub(super) fn tier_prefix(catalog: &str) -> String {
    format!("bokashi_{catalog}_")
}

/// The user as which `verify` asks for a role, or for a user whose own name no header can carry. No password
/// can be sent for a name with a colon.
pub(super) fn stand_in(catalog: &str, role: &str) -> String {
    let [catalog, role] = [catalog, role].map(|it| utf8_percent_encode(it, ESCAPED));
    format!("bokashi:{catalog}:{role}")
}

pub(super) fn configuration(bounds: &Bounds, tables: &BTreeMap<Path, TableMasks>) -> Configuration {
    let masking = |it: &TableMasks| Masking {
        columns: it.columns.iter().map(|it| (it.name.to_lowercase(), it.declared.clone())).collect(),
        masks: it.strengths.clone(),
        checks: it.checks.clone(),
        fingerprint: Some(digest(&json!(it).to_string())),
        ..Masking::default()
    };
    Configuration {
        tables: tables.iter().map(|(path, it)| (path.clone(), masking(it))).collect(),
        fingerprint: Some(digest(&json!([bounds, Vec::from_iter(tables.keys())]).to_string())),
        closed: bounds.closed(),
        exempt: bounds.exempt(),
    }
}

pub(super) fn row_policies(filters: &BTreeMap<Path, TableFilter>) -> RowPolicies {
    let filter = |it: &TableFilter| RowFilter {
        policy: digest(&json!(it).to_string()),
        columns: Vec::new(),
        checks: it.checks.clone(),
    };
    let tables = filters.iter().map(|(path, it)| (path.clone(), filter(it))).collect();
    RowPolicies { tables, ..RowPolicies::default() }
}

impl Ledger {
    pub fn state(&self) -> State {
        let mut state = State {
            roles: self.roles.clone(),
            carriers: self.carriers.clone(),
            record: self.record.clone(),
            configuration: Some(configuration(&self.bounds, &self.tables)),
            row_policies: Some(row_policies(&self.filters)),
            ..State::default()
        };
        for (member, roles) in &self.memberships {
            let membership = |role: &String| Membership { role: role.clone(), member: member.clone() };
            state.memberships.extend(roles.iter().map(|role| (membership(role), GrantOptions::default())));
        }
        for (grantee, grants) in &self.grants {
            for (object, privilege) in grants {
                let acl = state.grants.entry(object.clone()).or_default();
                acl.insert((grantee.clone(), privilege.clone()), (GrantScope::WHOLE, GrantOptions::default()));
            }
        }
        state
    }

    /// `None` if no rule of bokashi's is left.
    pub fn after(old: Option<Ledger>, changes: &[Change], planned: &Planned) -> Option<Ledger> {
        let mut ledger = Ledger { stamp: String::new(), ..old.unwrap_or_default() };
        changes.iter().for_each(|change| ledger.make(change, planned));
        ledger.memberships.retain(|_, roles| !roles.is_empty());
        ledger.grants.retain(|_, grants| !grants.is_empty());
        changes.iter().all(|it| !matches!(it, Change::DropConfiguration { .. })).then_some(ledger)
    }

    fn make(&mut self, change: &Change, planned: &Planned) {
        match change {
            Change::CreateRole(name) => drop(self.roles.insert(name.clone())),
            Change::CreateCarrier(name, carrier) => {
                self.roles.insert(name.clone());
                self.carriers.insert(name.clone(), carrier.clone());
            }
            Change::DropRole(name) => {
                self.roles.remove(name);
                self.carriers.remove(name);
            }
            Change::AddMember { membership: Membership { role, member }, .. } => {
                self.memberships.entry(member.clone()).or_default().insert(role.clone());
            }
            Change::RemoveMember { membership: Membership { role, member }, .. } => {
                self.memberships.entry(member.clone()).or_default().remove(role);
            }
            Change::Grant { object, privileges, grantees, .. } => {
                for grantee in grantees {
                    let given = privileges.iter().map(|it| (object.clone(), it.clone()));
                    self.grants.entry(grantee.clone()).or_default().extend(given);
                }
            }
            Change::Revoke { object, privileges, grantees, .. } => {
                for (grantee, privilege) in grantees.iter().flat_map(|it| privileges.iter().map(move |p| (it, p))) {
                    self.grants.entry(grantee.clone()).or_default().remove(&(object.clone(), privilege.clone()));
                }
            }
            Change::Record { record, .. } => self.record = (**record).clone(),
            Change::SetConfiguration { .. } => {
                self.bounds = planned.bounds.clone();
                self.tables.retain(|path, _| planned.tables.contains_key(path));
                self.filters.retain(|path, _| planned.tables.contains_key(path));
            }
            Change::SetColumnMasks { table, .. } => {
                self.tables.extend(planned.tables.get(table).map(|it| (table.clone(), it.clone())));
            }
            Change::SetRowFilter { table, .. } => {
                self.filters.remove(table);
                self.filters.extend(planned.filters.get(table).map(|it| (table.clone(), it.clone())));
            }
            // The others are SQL, or are for what Trino lacks.
            _ => {}
        }
    }

    /// Each user that the policy governs, with the roles that it holds by any way. An external role is a user itself.
    pub fn users(&self, catalog: &str) -> BTreeMap<String, BTreeSet<&str>> {
        let own = self.roles.iter().filter(|it| !it.starts_with(&tier_prefix(catalog)));
        let own = own.map(|role| (stand_in(catalog, role), self.held_through([role])));
        let externals = self.record.externals.iter().map(|role| (role.clone(), self.held_through([role])));
        let members = self.memberships.iter().filter(|(member, _)| !self.roles.contains(*member));
        let members = members.map(|(member, roles)| (member.clone(), self.held_through(roles)));
        let named = Vec::from_iter(members.chain(externals));
        let unsendable = named.iter().filter(|(user, _)| !user.is_ascii());
        let doubles = Vec::from_iter(unsendable.map(|(user, held)| (stand_in(catalog, user), held.clone())));
        own.chain(doubles).chain(named).collect()
    }

    fn held_through<'a>(&'a self, roles: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a str> {
        let (mut held, mut pending) = (BTreeSet::new(), Vec::from_iter(roles));
        while let Some(role) = pending.pop() {
            if held.insert(role.as_str()) {
                pending.extend(self.memberships.get(role).into_iter().flatten());
            }
        }
        held
    }
}

/// A path cannot be the key of a JSON object.
mod pairs {
    use super::{BTreeMap, Deserialize, Path, Serialize};

    pub fn serialize<T: Serialize, S: serde::Serializer>(map: &BTreeMap<Path, T>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'a, T: Deserialize<'a>, D: serde::Deserializer<'a>>(
        from: D,
    ) -> Result<BTreeMap<Path, T>, D::Error> {
        Vec::<(Path, T)>::deserialize(from).map(BTreeMap::from_iter)
    }
}
