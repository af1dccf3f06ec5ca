//! What lies outside the policy, and is changed by its masks.

use bokashi_access::{Model, Object, Observed, State};
use bokashi_policy::{Code, Problem, listed};
use serde::Deserialize;

use super::{Database, Snapshot};
use crate::catalog::{Table, may_name};
use crate::connect::Failure;

/// A row of SHOW DYNAMIC TABLES.
#[derive(Deserialize)]
pub(super) struct DynamicTable {
    database_name: String,
    schema_name: String,
    name: String,
    #[serde(default)]
    owner: String,
    #[serde(default)]
    text: String,
}

impl Database<'_> {
    pub(super) fn dynamic_tables(&self) -> Result<Vec<DynamicTable>, Failure> {
        self.session
            .rows("show dynamic tables in account")
            .or_else(|it| if it.is_refusal() { Ok(Vec::new()) } else { Err(it) })
    }
}

impl DynamicTable {
    /// Only its text tells without a privilege on it.
    fn may_read(&self, database: &str, table: &str) -> bool {
        may_name((&self.text, &self.database_name), database, table)
    }
}

impl Snapshot<'_> {
    /// The relations from which a dynamic table may be made.
    pub(super) fn sources_of_dynamic(&self, table: &Table) -> Vec<usize> {
        let is_it = |it: &&DynamicTable| {
            (&it.database_name, &it.schema_name, &it.name) == (&table.database, &table.schema, &table.name)
        };
        let Some(dynamic) = self.dynamic_tables.iter().find(is_it) else { return Vec::new() };
        let others = self.catalog.tables.iter().enumerate().filter(|(_, it)| it.path() != table.path());
        let read = others.filter(|(_, it)| dynamic.may_read(&it.database, &it.name));
        read.map(|(at, _)| at).collect()
    }

    pub(super) fn dependents(&self, model: &Model, observed: &Observed, wanted: &State) -> Vec<Problem> {
        let relations = 0..self.catalog.tables.len();
        let protected =
            relations.filter(|&it| model.is_masked_in_place(it) && (model.has_secrets(it) || model.is_filtered(it)));
        let protected = Vec::from_iter(protected);
        let mut problems = Vec::from_iter(self.shared(observed, &protected));
        for dynamic @ DynamicTable { database_name, schema_name, name, owner, .. } in &self.dynamic_tables {
            let is_read = |&at: &usize| {
                let table = &self.catalog.tables[at];
                (&table.database, &table.schema, &table.name) != (database_name, schema_name, name)
                    && dynamic.may_read(&table.database, &table.name)
            };
            let read = Vec::from_iter(protected.iter().copied().filter(is_read));
            let held = Vec::from_iter((0..model.roles.len()).filter(|&it| {
                wanted.holds(owner, &model.roles[it].name) || observed.state.holds(owner, &model.roles[it].name)
            }));
            let is_masked =
                |&at: &usize| model.tier_on(&held, at).is_none_or(|(tier, _)| tier != bokashi_policy::Tier::RAW);
            let names = listed(read.iter().map(|&at| &self.catalog.tables[at]));
            let subject =
                format!("the dynamic table `{database_name}.{schema_name}.{name}` reads {names} as `{owner}`");
            if read.iter().any(is_masked) {
                let warning = Code::AccessGap
                    .warning(format!("{subject}, which lacks tier `raw` there, so it will store masked values"));
                problems.push(
                    warning.help(
                        "if that is not meant, name that role in the policy with `external: true` and `tier: raw`",
                    ),
                );
            } else if read.iter().any(|&at| self.gets_other_policies(at, observed, wanted)) {
                problems.push(
                    Code::SlowRoute.warning(format!("{subject}, and may be rebuilt in full once its masks change")),
                );
            }
        }
        problems
    }

    fn gets_other_policies(&self, relation: usize, observed: &Observed, wanted: &State) -> bool {
        let path = self.catalog.tables[relation].path();
        let bodies = |state: &State| {
            let all = state.mask_policies.as_ref()?;
            let policies = all.columns.get(&path)?.iter().filter_map(|it| all.policies.get(it.policy.as_ref()?));
            Some(Vec::from_iter(policies.flat_map(|it| it.body.split_whitespace().map(String::from))))
        };
        bodies(wanted) != bodies(&observed.state)
    }

    /// IS_ROLE_IN_SESSION is NULL in another account.
    fn shared(&self, observed: &Observed, protected: &[usize]) -> Option<Problem> {
        let is_shared = |at: &&usize| {
            let acl = observed.state.grants.get(&Object::Relation(self.catalog.tables[**at].path()));
            acl.is_some_and(|acl| acl.keys().any(|(grantee, _)| grantee.starts_with("share ")))
        };
        let names = listed(protected.iter().filter(is_shared).map(|&at| &self.catalog.tables[at]));
        let warning = Code::AccessGap
            .warning(format!("a share's consumers get NULL in the tagged columns of {names}, and no filtered rows"));
        (!names.is_empty()).then(|| warning.help("share a masked copy instead"))
    }
}
