//! Row filters that sit on the tables themselves, as policies that tables share.

use std::collections::BTreeMap;

use crate::diff::Diff;
use crate::{Change, LiveRole, MaskPolicy, Model, Path, PolicyChange, ReaderChecks, RowChange, State};

#[derive(Debug, Clone, Default)]
pub struct RowPolicies {
    /// By name. A name stands for one body.
    pub policies: BTreeMap<String, MaskPolicy>,
    pub tables: BTreeMap<Path, RowFilter>,
}

/// A policy on one table.
#[derive(Debug, Clone, PartialEq)]
pub struct RowFilter {
    pub policy: String,
    pub columns: Vec<String>,
    pub checks: ReaderChecks,
}

impl State {
    /// What is asked of the table's readers, by its own filter or by its masked view.
    pub(crate) fn checks_on(&self, model: &Model, table: &Path) -> Option<&ReaderChecks> {
        let own = self.filter_on(table).map(|it| &it.checks);
        own.or_else(|| Some(&self.masks.get(&model.view_path(table))?.checks))
    }

    pub(crate) fn filter_on(&self, table: &Path) -> Option<&RowFilter> {
        self.row_policies.as_ref()?.tables.get(table)
    }
}

impl Diff<'_> {
    /// Those that come before any mask changes, and those that take a filter away, which come after.
    pub fn row_policies(&self) -> [Vec<Change>; 2] {
        let (Some(wanted), Some(actual)) = (&self.wanted.row_policies, &self.actual.row_policies) else {
            return Default::default();
        };
        let set =
            wanted.policies.iter().filter_map(|(name, new)| PolicyChange::of(name, actual.policies.get(name), new));
        let (mut first, mut last) = (Vec::from_iter(set.map(Change::SetRowPolicy)), Vec::new());
        let mut leaving = BTreeMap::<&String, usize>::new();
        for (relation, table) in self.model.inventory.relations.iter().map(|it| &it.path).enumerate() {
            let (old, new) = (actual.tables.get(table), wanted.tables.get(table));
            // A table elsewhere, such as someone's clone, keeps whatever protects it.
            let is_governed = self.governed.iter().any(|record| record.schemas.contains(&table.schema));
            if !is_governed || old.map(|it| (&it.policy, &it.columns)) == new.map(|it| (&it.policy, &it.columns)) {
                continue;
            }
            let gains_rows = |(role, LiveRole { name, .. }): (usize, &LiveRole)| {
                self.model.can_read(role, relation)
                    && old.is_some_and(|it| it.checks.rows_of(&self.holdings.all(name)).is_some())
            };
            let is_lifted = new.is_none() && self.model.roles.iter().enumerate().any(gains_rows);
            old.iter().for_each(|it| *leaving.entry(&it.policy).or_default() += 1);
            first.extend(new.and_then(|_| self.hide_before_filter(table)));
            if new.is_some() { &mut first } else { &mut last }.push(Change::SetRowFilter {
                table: table.clone(),
                old: old.map(|it| it.policy.clone()),
                new: new.cloned(),
                rows: if is_lifted { RowChange::Lifted } else { RowChange::Changed },
            });
        }
        let unused = actual.policies.iter().filter(|(name, it)| {
            !wanted.policies.contains_key(*name) && leaving.get(name).copied().unwrap_or_default() >= it.uses
        });
        last.extend(unused.map(|(name, _)| Change::DropRowPolicy(name.clone())));
        [first, last]
    }
}
