//! What a copy keeps of the source's structure, some of which can hold raw values.

use std::collections::HashSet;

use bokashi_mask::Mask;
use bokashi_policy::{Problem, listed};

use super::Source;
use super::destination::COPY;
use crate::constraints::{Constrained, Slot};
use crate::duckdb::catalog::{Column, Constraint, Relation};
use crate::duckdb::tokens::{tokens, unquoted};
use crate::duckdb::types::without_enums;
use crate::duckdb::{ident, joined, qualified};
use crate::warehouse::{Rows, Selection};

pub(super) struct Structure<'a> {
    source: &'a Source,
    /// For each of the source's tables.
    pub selected: Vec<Option<&'a Selection>>,
    /// Those whose labels the policy has cleared. `None` if it hides nothing.
    clear_enums: Option<HashSet<String>>,
}

fn has_rows(selection: &Selection) -> bool {
    !matches!(selection.rows, Rows::None)
}

fn has_text(sql: &str) -> bool {
    tokens(sql).any(|token| unquoted(token, "'").is_some_and(|text| !text.is_empty()))
}

/// The masks that would break a constraint in the copy.
pub(super) fn broken_constraints(tables: &[Relation], selections: &[&Selection]) -> Vec<Problem> {
    let filled = |table: usize| {
        let (selection, table) = (selections.iter().find(|it| it.table == table && has_rows(it))?, &tables[table]);
        let slots = table.columns.iter().map(|it| Slot {
            name: &it.name,
            ty: it.ty(),
            is_required: it.is_required,
            ignores_case: it.ignores_case(),
        });
        let (name, rows) = (table.to_string(), table.rows as f64);
        Some(Constrained { name, rows, columns: slots.collect(), treatments: &selection.treatments })
    };
    let mut problems = Vec::new();
    for (table, child) in tables.iter().enumerate().filter_map(|(at, table)| Some((table, filled(at)?))) {
        let keys = table.parents(tables);
        let keys = keys.filter_map(|(key, at)| child.disagreement(&filled(at)?, &key.pairs(table, &tables[at])));
        problems.extend(child.misfits(&table.uniques()).into_iter().chain(keys).map(|(column, misfit)| {
            let place = format!("{table}: column `{}`", table.columns[column].name);
            Problem::error(misfit.reason).help(misfit.help).within(place)
        }));
    }
    problems
}

impl<'a> Structure<'a> {
    pub fn of(source: &'a Source, selections: &'a [(Selection, crate::Provenance)]) -> Structure<'a> {
        let mut selected = vec![None; source.tables.len()];
        selections.iter().for_each(|(selection, _)| selected[selection.table] = Some(selection));
        let (mut clear, mut hidden) = (HashSet::new(), HashSet::new());
        for (table, selection) in source.tables.iter().zip(&selected) {
            for (at, column) in table.stored_columns() {
                let is_clear = selection.is_some_and(|it| it.treatments[at].mask == Mask::Keep);
                without_enums(&column.declared, |it| {
                    if is_clear { &mut clear } else { &mut hidden }.insert(it.to_owned())
                });
            }
        }
        let hides = !hidden.is_empty() || selections.iter().any(|(_, provenance)| provenance.tier != "raw");
        Structure { source, selected, clear_enums: hides.then(|| &clear - &hidden) }
    }

    /// With text in place of each enum that may have raw labels.
    pub fn scrubbed(&self, sql: &str) -> String {
        without_enums(sql, |it| self.clear_enums.as_ref().is_none_or(|clear| clear.contains(it)))
    }

    /// Whether it is a masked column's, and spells out a value.
    fn hides_default(selection: &Selection, at: usize, column: &Column) -> bool {
        let is_value = |it: &String| has_text(it) || tokens(it).any(|it| it.starts_with(|c| matches!(c, '1'..='9')));
        let default = column.expression.as_ref().filter(|it| !it.starts_with("nextval("));
        selection.masks[at].is_some() && default.is_some_and(is_value)
    }

    /// Not a CHECK that compares a masked column with a text, nor a foreign key whose parent's rows are left out.
    pub fn keeps(&self, selection: &Selection, rule: &Constraint) -> bool {
        let table = &self.source.tables[selection.table];
        if rule.parent.is_some() {
            let parent = table.parents(&self.source.tables).find(|(key, _)| std::ptr::eq(*key, rule));
            return parent.and_then(|(_, at)| self.selected[at]).is_some_and(|it| has_rows(it) || !has_rows(selection));
        }
        let is_masked = |name: &String| table.position(name).is_some_and(|at| selection.masks[at].is_some());
        !(rule.expression.as_deref().is_some_and(has_text) && rule.columns.iter().any(is_masked))
    }

    pub fn create_table(&self, selection: &Selection) -> String {
        let table = &self.source.tables[selection.table];
        let column = |(at, column): (usize, &Column)| {
            let name = ident(&column.name);
            let expression = column.expression.as_ref().filter(|_| !Structure::hides_default(selection, at, column));
            if let Some(expression) = expression.filter(|_| column.is_generated) {
                return format!("{name} as ({expression})");
            }
            let collation = column.collation.as_ref().map(|it| format!(" collate {it}")).unwrap_or_default();
            let default = expression.map(|it| format!(" default ({it})")).unwrap_or_default();
            let default = default.replace(
                &format!("nextval('{}.{}.", self.source.database, table.schema),
                &format!("nextval('{}.", table.schema),
            );
            format!(
                "{name} {}{collation}{default}{}",
                column.declared,
                if column.is_required { " not null" } else { "" }
            )
        };
        // The catalog has no SQL for a key into its own table.
        let rule = |rule: &Constraint| match &rule.parent {
            None => rule.sql.clone(),
            Some(parent) => {
                let [own, theirs] =
                    [&rule.columns, &rule.parent_columns].map(|it| joined(it.iter().map(|it| ident(it))));
                format!("foreign key ({own}) references {} ({theirs})", qualified([&table.schema, parent]))
            }
        };
        let rules = table.constraints.iter().filter(|rule| self.keeps(selection, rule)).map(rule);
        let entries = joined(table.columns.iter().enumerate().map(column).chain(rules));
        self.scrubbed(&format!("create table {} ({entries})", table.path(COPY)))
    }

    pub fn warnings(&self) -> Vec<Problem> {
        let (mut retyped, mut defaults, mut checks, mut keys) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for selection in self.selected.iter().flatten() {
            let table = &self.source.tables[selection.table];
            for (at, column) in table.stored_columns() {
                let name = || format!("{table}.{}", column.name);
                retyped.extend((self.scrubbed(&column.declared) != column.declared).then(name));
                defaults.extend(Structure::hides_default(selection, at, column).then(name));
            }
            for rule in table.constraints.iter().filter(|rule| !self.keeps(selection, rule)) {
                if rule.parent.is_some() { &mut keys } else { &mut checks }
                    .push(format!("{table}({})", joined(&rule.columns)));
            }
        }
        let all = [
            ("copied as VARCHAR, since the labels of their enums may be raw values", retyped),
            ("copied without their defaults, which may be raw values", defaults),
            ("copied without the CHECKs that compare masked columns with texts", checks),
            ("copied without the foreign keys whose parents are left out or empty", keys),
        ];
        let found = all.into_iter().filter(|(_, names)| !names.is_empty());
        found.map(|(what, names)| Problem::warning(format!("{what}: {}", listed(names)))).collect()
    }
}
