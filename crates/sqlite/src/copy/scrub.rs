//! Keeps the raw values of masked columns out of a copy's CREATE statements.

use std::collections::{BTreeSet, HashSet};

use bokashi_connector::ColumnMask;
use bokashi_connector::copy::CopyPlan;
use bokashi_connector::structure::{
    self, Changes, Definition, Fate, Masking, RawValue, Schema, Scrubber, Search, edited, tokens,
};
use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::Source;
use super::rows::{masker, read};
use crate::catalog::{self, Column, ObjectKind, Table};
use crate::statement::{entries, with_standard_names, with_standard_texts};
use crate::types::{Stored, converts_text};
use crate::{SCHEMA, ident, idents};

/// The statements for the copy.
pub(super) struct Structure {
    /// For each of the catalog's tables, and for each of its other objects.
    pub tables: Vec<String>,
    pub objects: Vec<String>,
    pub changes: Changes,
}

/// One of the source's statements, as the scrubber can read it.
struct Statement<'a> {
    label: String,
    written: &'a str,
    standard: String,
    owners: Vec<usize>,
    is_filter: bool,
}

impl Statement<'_> {
    fn definition(&self) -> Definition<'_> {
        Definition { sql: &self.standard, owners: &self.owners, is_filter: self.is_filter, ..Definition::default() }
    }
}

impl Structure {
    pub fn of(source: &Source, plan: &CopyPlan) -> Result<Structure, Problem> {
        let (statements, (mut schema, first_columns)) = (statements(source), schema_of(source, plan));
        let (count, objects) = (source.catalog.tables.len(), &source.catalog.objects);
        let views = objects.iter().zip(&statements[count..]).filter(|(it, _)| it.kind == ObjectKind::View);
        schema.add_views(views.map(|(view, statement)| (SCHEMA, &*view.name, &*statement.standard)));
        let is_masking = schema.columns.iter().any(|column| column.masking().is_some());
        let mut scrubber = Scrubber::new(schema);
        statements.iter().for_each(|statement| scrubber.note(statement.definition()));
        if is_masking && !plan.is_dry {
            scrubber.search(|search| look_through(source, search, &first_columns))?;
        }
        let (mut changes, mut tables) = (Changes::default(), Vec::new());
        for statement in statements {
            let Some(rewritten) = scrubber.rewrite(statement.definition()).filter(|_| is_masking) else {
                tables.push(statement.written.into());
                continue;
            };
            if rewritten.has_lifted_check { &mut changes.lifted_checks } else { &mut changes.rewritten }
                .insert(statement.label);
            tables.push(rewritten.sql);
        }
        for ((sql, table), relation) in tables.iter_mut().zip(&source.catalog.tables).zip(&plan.relations) {
            hold_digests_as_text(sql, table, &relation.column_masks);
        }
        Ok(Structure { objects: tables.split_off(count), tables, changes })
    }
}

/// Declares as TEXT each column whose type would turn some of its digests into numbers.
fn hold_digests_as_text(sql: &mut String, table: &Table, column_masks: &[ColumnMask]) {
    let standard = with_standard_names(sql);
    let columns = entries(&standard).into_iter().zip(&table.columns).zip(column_masks);
    let edits = Vec::from_iter(columns.filter_map(|((entry, column), how)| {
        let is_at_risk = how.mask.is_digest() && column.ty() == Type::TEXT && converts_text(&column.declared);
        let length = tokens(&column.declared).len();
        (is_at_risk && !table.is_virtual)
            .then_some((entry.get(1)?.span.start..entry.get(length)?.span.end, "TEXT".into()))
    }));
    if !edits.is_empty() {
        *sql = edited(&standard, edits);
    }
}

/// Those of the tables, and then those of the other objects.
fn statements(source: &Source) -> Vec<Statement<'_>> {
    let catalog = &source.catalog;
    let mut names = HashSet::from(["rowid", "oid", "_rowid_", "docid", "rank"].map(String::from));
    for table in &catalog.tables {
        names.extend(table.columns.iter().map(|it| &it.name).chain([&table.name]).map(|name| name.to_lowercase()));
    }
    for object in &catalog.objects {
        // A view whose table has gone has no columns.
        let columns = catalog::columns(&source.session, &object.name).unwrap_or_default().into_iter().map(|it| it.name);
        names.extend(columns.chain([object.name.clone()]).map(|name| name.to_lowercase()));
    }
    let statement = |label, written, table: &str, is_filter| {
        let standard = with_standard_texts(&with_standard_names(written), &names);
        Statement { label, written, standard, owners: Vec::from_iter(catalog.position(table)), is_filter }
    };
    let tables = catalog.tables.iter().map(|it| statement(format!("table {}", it.name), &*it.sql, &it.name, false));
    tables
        .chain(
            catalog.objects.iter().map(|it| statement(it.label(), &*it.sql, &it.table, it.kind == ObjectKind::Index)),
        )
        .collect()
}

/// Also gives the number of each table's first column.
fn schema_of(source: &Source, plan: &CopyPlan) -> (Schema, Vec<usize>) {
    let (mut schema, mut first_columns) = (Schema::default(), Vec::new());
    for (index, table) in source.catalog.tables.iter().enumerate() {
        let column = |(at, column): (usize, &Column)| {
            let masking =
                |how: &ColumnMask| Masking::new(&how.mask, masker(column, how, &plan.key).ok(), column.ignores_case());
            let fate = if column.is_generated { Fate::Unknown } else { plan.fate(index, at, masking) };
            structure::Column { name: column.name.clone(), ty: column.ty(), fate }
        };
        first_columns.push(schema.add(SCHEMA, &table.name, table.columns.iter().enumerate().map(column)));
    }
    (schema, first_columns)
}

fn look_through(source: &Source, search: &Search, first_columns: &[usize]) -> Result<BTreeSet<RawValue>, Problem> {
    let mut found = BTreeSet::new();
    for (table, &first) in source.catalog.tables.iter().zip(first_columns) {
        let needed = Vec::from_iter(table.columns.iter().zip(first..).filter(|(_, number)| search.needs(*number)));
        if needed.is_empty() {
            continue;
        }
        let query = format!("select {} from {}", idents(needed.iter().map(|(it, _)| &*it.name)), ident(&table.name));
        read(&source.session, (&query, 1), |values| {
            for (values, (_, number)) in values.iter().zip(&needed) {
                values.iter().filter_map(Stored::text).for_each(|cell| search.look_for(*number, &cell, &mut found));
            }
            Ok(())
        })?;
    }
    Ok(found)
}
