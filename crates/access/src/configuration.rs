//! Access that an engine reads from its own configuration, which names each table and what each reader gets of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::diff::Diff;
use crate::{Change, ColumnChange, MaskReason, Masking, Path};

#[derive(Debug, Clone, Default)]
pub struct Configuration {
    /// By the table's own path.
    pub tables: BTreeMap<Path, Masking>,
    /// Of all that the rest of the state does not say. `None` if it is no longer as `apply` left it, or not in force.
    pub fingerprint: Option<String>,
    /// In words, what it keeps from those who have no role.
    pub closed: BTreeSet<String>,
    /// Likewise, who and what it leaves above the masks.
    pub exempt: BTreeSet<String>,
}

impl Diff<'_> {
    pub fn configuration(&self) -> Vec<Change> {
        let actual = self.actual.configuration.as_ref();
        let Some(wanted) = &self.wanted.configuration else {
            let opened = |old: &Configuration| Vec::from_iter(old.closed.iter().cloned());
            return Vec::from_iter(actual.map(|old| Change::DropConfiguration { opened: opened(old) }));
        };
        let reason = match actual.map(|old| &old.fingerprint) {
            None => Some(MaskReason::Missing),
            Some(None) => Some(MaskReason::Altered),
            Some(fingerprint) => (*fingerprint != wanted.fingerprint).then_some(MaskReason::Outdated),
        };
        let opened = actual
            .into_iter()
            .flat_map(|old| old.closed.difference(&wanted.closed).chain(wanted.exempt.difference(&old.exempt)));
        let whole = reason.map(|reason| Change::SetConfiguration { reason, opened: opened.cloned().collect() });
        let tables = self.model.inventory.relations.iter().enumerate().filter_map(|(relation, described)| {
            let (table, missing) = (&described.path, Masking::default());
            let (new, known) = (wanted.tables.get(table)?, actual.and_then(|it| it.tables.get(table)));
            let old = Some(known.unwrap_or(&missing)).filter(|old| old.fingerprint != new.fingerprint)?;
            let mut columns = new.changes_from(old, self.model.policy);
            self.model.recall(relation, &self.actual.record, (old, new), &mut columns);
            columns.extend(self.opened_to_teams(old, new));
            // Rules name their columns. Lineage and dbt's hooks know what a model's hold, wherever they stand.
            let moved = new.moved_since(old).into_iter().filter(|_| !self.model.is_built(relation));
            columns.extend(moved.map(|column| ColumnChange {
                column: column.clone(),
                tier: None,
                from: Some("its own place".into()),
                to: "the place of a masked column, whose values it may hold".into(),
                is_weaker: true,
            }));
            Some(Change::SetColumnMasks { table: table.clone(), is_new: known.is_none(), moves: Vec::new(), columns })
        });
        whole.into_iter().chain(tables).collect()
    }
}
