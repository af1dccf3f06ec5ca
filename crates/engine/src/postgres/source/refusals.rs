//! What would break a copy, found from the catalog before a row moves.

use std::collections::HashMap;

use bokashi_mask::Misfit;
use bokashi_policy::{ColumnId, Problem, listed};

use super::{MaskedTable, Relation, Source};
use crate::constraints::{Constrained, Slot, Unique};
use crate::postgres::connect::{Charset, UTF8};

impl Source {
    /// `is_read` says whose rows are copied. pg_dump locks every table, so needs SELECT on them all.
    pub fn access_problems(&self, is_read: &[bool], with_structure: bool) -> Vec<Problem> {
        let tables = || self.relations().iter().zip(is_read).filter(|(it, _)| matches!(it.kind, 'r' | 'p'));
        let closed =
            listed(tables().filter(|(it, is_read)| !it.is_readable && (**is_read || with_structure)).map(|(it, _)| it));
        // Partitions are read one by one, so only their own row security counts.
        let guarded = listed(tables().filter(|(it, is_read)| it.hides_rows && **is_read).map(|(it, _)| it));
        let is_garbled = |it: &Relation| {
            let mut names = [&it.schema, &it.name].into_iter().chain(it.columns.iter().map(|column| &column.name));
            self.session.encoding != UTF8 && names.any(|name| Charset::is_untranslatable(name))
        };
        let garbled = listed(tables().filter(|(it, _)| is_garbled(it)).map(|(it, _)| it));
        let problems = [
            (!garbled.is_empty()).then(|| {
                Problem::error(format!("the names of {garbled}, or of their columns, have no spelling in UTF-8"))
                    .help("rename them, so that a policy can name them")
            }),
            (!closed.is_empty()).then(|| {
                Problem::error(format!("this role may not read {closed}"))
                    .help("grant it SELECT on them and USAGE on their schemas, or pg_read_all_data")
            }),
            (!guarded.is_empty()).then(|| {
                Problem::error(format!("row security could hide rows of {guarded} from this role"))
                    .help("connect as their owner or a role with BYPASSRLS, or list them under `copy.empty`")
            }),
        ];
        problems.into_iter().flatten().collect()
    }

    /// The masks that would break a constraint in a database of the same structure.
    pub fn constraint_problems(&self, tables: &[MaskedTable]) -> Vec<(ColumnId, Misfit)> {
        let by_position: HashMap<usize, &MaskedTable> = tables.iter().map(|table| (table.index, table)).collect();
        let mut indexes: HashMap<usize, Vec<Unique>> = HashMap::new();
        for index in &self.catalog.unique_indexes {
            let table = self.catalog.position(index.relation);
            indexes.entry(table).or_default().push(Unique {
                name: index.name.clone(),
                columns: index.columns.iter().filter_map(|name| self.relations()[table].column(name)).collect(),
                has_expression: index.has_expression,
                is_partial: index.is_partial,
                nulls_collide: index.nulls_collide,
            });
        }
        let mut problems = Vec::new();
        for table in tables {
            let found = constrained(table).misfits(indexes.get(&table.index).map_or(&[], Vec::as_slice));
            problems
                .extend(found.into_iter().map(|(column, misfit)| (ColumnId { table: table.index, column }, misfit)));
        }
        for key in &self.catalog.foreign_keys {
            let any_part = |oid| {
                self.family(self.catalog.position(oid)).into_iter().find_map(|member| by_position.get(&member).copied())
            };
            let Some((child, parent)) = any_part(key.child).zip(any_part(key.parent)) else { continue };
            let pairs = key.child_columns.iter().zip(&key.parent_columns);
            let pairs =
                pairs.filter_map(|(below, above)| child.relation.column(below).zip(parent.relation.column(above)));
            let found = constrained(child).disagreement(&constrained(parent), &Vec::from_iter(pairs));
            problems.extend(found.map(|(column, misfit)| (ColumnId { table: child.index, column }, misfit)));
        }
        problems
    }
}

fn constrained<'a>(MaskedTable { relation, treatments, .. }: &'a MaskedTable) -> Constrained<'a> {
    let slots = relation.columns.iter().map(|it| Slot {
        name: &it.name,
        ty: it.element_type(),
        is_required: it.is_required,
        ignores_case: it.ignores_case(),
    });
    Constrained { name: relation.to_string(), rows: relation.estimated_rows, columns: slots.collect(), treatments }
}
