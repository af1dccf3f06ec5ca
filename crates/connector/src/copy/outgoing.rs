//! What carries over to another engine: the stored columns, and the constraints that the masked rows still meet.

use std::collections::HashMap;

use bokashi_mask::{Mask, Type};
use bokashi_policy::{Code, Problem, listed};

use super::CopyPlan;
use super::constraints::Constrained;
use crate::{ColumnSchema, ForeignKey, Source, TableSchema, UniqueKey};

/// One of the plan's tables, in the source's terms.
struct Outgoing<'a> {
    table: Constrained<'a>,
    has_rows: bool,
    /// Each column's position among the stored ones.
    positions: Vec<Option<usize>>,
}

/// For each of the plan's tables. It warns of the keys that are left behind.
pub(super) fn schemas(plan: &CopyPlan, source: &dyn Source) -> (Vec<TableSchema>, Vec<Problem>) {
    let outgoing = |&table: &usize| {
        let (described, mut stored) = (&plan.survey.catalog.tables[table], 0..);
        let positions =
            (0..described.columns.len()).map(|at| (!described.computed.contains(&at)).then(|| stored.next())?);
        let constrained =
            Constrained { schema: source.schema(table), column_masks: &plan.relations[table].column_masks };
        Outgoing { table: constrained, has_rows: plan.has_rows(table), positions: positions.collect() }
    };
    let all = Vec::from_iter(plan.tables.iter().map(outgoing));
    let places = HashMap::<usize, usize>::from_iter(plan.tables.iter().copied().zip(0..));
    let mut lost = Vec::new();
    let mut schemas = Vec::from_iter(all.iter().map(|table| table.with_unique_keys(&mut lost)));
    for (at, child) in all.iter().enumerate() {
        for key in &child.table.schema.foreign_keys {
            match places
                .get(&key.parent)
                .and_then(|&parent| child.reference(key, parent, &all, &schemas))
                .filter(|_| !child.has_rows || source.has_all_parents(plan.tables[at], key))
            {
                Some(carried) => schemas[at].foreign_keys.push(carried),
                None => lost.push(child.table.schema.describe_key(key.columns.iter().map(|(own, _)| *own))),
            }
        }
    }
    let message = format!(
        "copied without the keys that the masked rows may break, or that only their engine has: {}",
        listed(&lost)
    );
    (schemas, Vec::from_iter((!lost.is_empty()).then(|| Code::NotCopied.warning(message))))
}

impl Outgoing<'_> {
    /// What a `sql` mask gives is not known.
    fn is_opaque(&self, column: usize) -> bool {
        self.has_rows && matches!(self.table.column_masks[column].mask, Mask::Sql { .. })
    }

    fn column(&self, at: usize) -> ColumnSchema {
        let column = &self.table.schema.columns[at];
        // A number beyond 64 bits has no image.
        let may_overflow = self.table.column_masks[at].mask == Mask::Permute && matches!(column.ty, Type::Decimal(_));
        let may_be_null = self.has_rows && (self.table.may_nullify(at) || self.is_opaque(at) || may_overflow);
        ColumnSchema { is_required: column.is_required && !may_be_null, generated_from: Vec::new(), ..column.clone() }
    }

    fn with_unique_keys(&self, lost: &mut Vec<String>) -> TableSchema {
        let source = &self.table.schema;
        let stored = (0..source.columns.len()).filter(|&at| self.positions[at].is_some());
        let mut schema = TableSchema::new(source.name.clone(), stored.map(|at| self.column(at)));
        for key in &source.unique_keys {
            let holds =
                !self.has_rows || self.table.keeps_unique(key) && !key.columns.iter().any(|&at| self.is_opaque(at));
            let columns = key.columns.iter().map(|&at| self.positions[at]).collect::<Option<Vec<_>>>();
            match columns.filter(|columns| {
                holds && !(key.has_expression || key.is_exclusion || key.is_partial) && !columns.is_empty()
            }) {
                Some(columns) => {
                    let is_primary = key.is_primary && columns.iter().all(|&at| schema.columns[at].is_required);
                    schema.unique_keys.push(UniqueKey { columns, is_primary, ..key.clone() });
                }
                None => lost.push(source.describe_key(key.columns.iter().copied())),
            }
        }
        schema
    }

    /// `parent` is a position in `all`, whose unique keys are in `schemas` by now.
    fn reference(
        &self,
        key: &ForeignKey,
        parent: usize,
        all: &[Outgoing],
        schemas: &[TableSchema],
    ) -> Option<ForeignKey> {
        let theirs = &all[parent];
        let holds = theirs.has_rows
            && key.is_exact
            && self.table.disagreement(&theirs.table, &key.columns).is_none()
            && !key.columns.iter().any(|&(own, _)| self.is_opaque(own));
        let stored = |&(own, other): &(usize, usize)| self.positions[own].zip(theirs.positions[other]);
        let columns = key.columns.iter().map(stored).collect::<Option<Vec<_>>>()?;
        let is_referenced = |unique: &UniqueKey| {
            unique.columns.len() == columns.len() && columns.iter().all(|(_, other)| unique.columns.contains(other))
        };
        let is_carried = (holds || !self.has_rows) && schemas[parent].unique_keys.iter().any(is_referenced);
        is_carried.then_some(ForeignKey { parent, columns, is_exact: true })
    }
}
