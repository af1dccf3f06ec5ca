//! Which of a copy's columns came from which of its source's.

use std::collections::HashMap;

use bokashi_connector::{Source, Survey, TableInfo, TableKind};
use bokashi_mask::Mask;
use bokashi_policy::{Catalog, ColumnId, Name, TableName, Tier, mask_among, positions_of};

use super::hidden::Keeping;

pub struct Pairs<'a> {
    pub source: &'a dyn Source,
    pub survey: &'a Survey<'a>,
    pub copy: &'a dyn Source,
    /// The copy's.
    pub catalog: Catalog,
    pub infos: Vec<TableInfo>,
    pub tier: Tier,
    /// For each of the copy's tables.
    pub origins: Vec<Option<usize>>,
}

impl<'a> Pairs<'a> {
    pub fn of(
        (source, survey): (&'a dyn Source, &'a Survey<'a>),
        (copy, catalog, infos): (&'a dyn Source, Catalog, Vec<TableInfo>),
        tier: Tier,
    ) -> Pairs<'a> {
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for (at, table) in
            survey.catalog.tables.iter().enumerate().filter(|(at, _)| survey.infos[*at].kind != TableKind::Other)
        {
            // In SQLite the schema becomes a prefix.
            let prefixed = table.name.schema.iter().map(|it| format!("{}_{}", it.folded(), table.name.table.folded()));
            prefixed
                .chain([table.name.table.folded().into()])
                .for_each(|name| by_name.entry(name).or_default().push(at));
        }
        let is_lone = survey.catalog.tables.len() == 1 && catalog.tables.len() == 1;
        let schema = |name: &TableName| name.schema.as_ref().map(|it| it.folded().to_owned());
        let origin = |table: &bokashi_policy::Table| {
            let alike = by_name.get(table.name.table.folded()).into_iter().flatten().copied();
            let fit = |&at: &usize| {
                let other = &survey.catalog.tables[at];
                (
                    schema(&other.name) == schema(&table.name),
                    other.columns.iter().filter(|it| table.columns.contains(it)).count(),
                )
            };
            alike.max_by_key(fit).or(is_lone.then_some(0))
        };
        Pairs { origins: catalog.tables.iter().map(origin).collect(), source, survey, copy, catalog, infos, tier }
    }

    /// A partition's column goes by its whole table's.
    pub fn origin(&self, id: ColumnId) -> Option<ColumnId> {
        let (table, name) =
            (self.survey.whole(self.origins[id.table]?), &self.catalog.tables[id.table].columns[id.column]);
        let columns = &self.survey.catalog.tables[table].columns;
        let alike = || columns.iter().position(|it: &Name| it.folded() == name.folded());
        Some(ColumnId { table, column: columns.iter().position(|it| it == name).or_else(alike)? })
    }

    /// Of a column of the source. `None` for one that a copy computes afresh.
    pub fn mask(&self, id: ColumnId) -> Option<&'a Mask> {
        let table = &self.survey.catalog.tables[id.table];
        let mask =
            mask_among(self.survey.policy.mask_for(self.survey.classification.of(id), self.tier), &table.columns);
        (!table.computed.contains(&id.column)).then_some(mask)
    }

    /// Whether the policy lets none of that column's values through, or only those of the rows that `keeping` tells.
    pub fn is_hidden(&self, id: ColumnId) -> bool {
        let hides = |mask: &Mask| match mask {
            _ if mask.scrubs() => false,
            Mask::Json { paths, keep_rest } => !keep_rest && paths.iter().all(|(_, mask)| *mask != Mask::Keep),
            mask => *mask != Mask::Keep,
        };
        self.mask(id).is_some_and(|mask| match self.keeping(id) {
            Some(keeping) => hides(&mask.branches()[usize::from(keeping.result)]),
            None => mask.branches().iter().all(hides),
        })
    }

    /// For a `when` that keeps some rows, or scrubs them.
    pub fn keeping(&self, id: ColumnId) -> Option<Keeping<'a>> {
        let Mask::When { condition, branches } = self.mask(id)? else { return None };
        let columns = positions_of(condition, &self.survey.catalog.tables[id.table].columns).ok()?;
        Some(Keeping {
            condition,
            columns,
            result: branches.iter().position(|it| *it == Mask::Keep || it.scrubs())? == 0,
        })
    }

    /// Those of the source.
    pub fn source_tables(&self) -> impl Iterator<Item = usize> {
        (0..self.survey.infos.len()).filter(|&at| self.survey.infos[at].kind == TableKind::Table)
    }

    /// Those of the copy that hold rows.
    pub fn copy_tables(&self) -> impl Iterator<Item = usize> {
        (0..self.infos.len()).filter(|&at| self.infos[at].kind == TableKind::Table || self.infos[at].is_materialized)
    }
}
