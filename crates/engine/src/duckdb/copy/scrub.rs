//! Looks for the raw values of masked columns in the source's structure.

use std::collections::BTreeSet;

use bokashi_mask::{CellMasker, Conventions};

use super::macros::Macro;
use super::{Source, objects};
use crate::duckdb::catalog::{Column, Object};
use crate::duckdb::connect::{Failure, PLACE};
use crate::duckdb::tokens::{tokens, unquoted};
use crate::duckdb::types::to_text;
use crate::duckdb::{ident, joined};
use crate::structure::{self, Definition, Fate, Masking, RawValue, Relabelled, Schema, Scrubber, Search};
use crate::warehouse::Selection;

fn labels(declared: &str) -> impl Iterator<Item = String> {
    tokens(declared).filter_map(|token| unquoted(token, "'"))
}

/// Its relations are the source's tables, and then its views. Also gives the number of each table's first column.
pub(super) fn scrubber(
    source: &Source,
    selected: &[Option<&Selection>],
    (objects, macros): (&[Object], &[Macro]),
) -> Result<(Scrubber, Vec<usize>), Failure> {
    let (schema, first_columns) = schema_of(source, selected);
    let mut scrubber = Scrubber::new(schema);
    let relations = || source.tables.iter().chain(&source.views);
    let indexes = || source.tables.iter().flat_map(|table| &table.indexes);
    let statements =
        relations().map(|it| &it.sql).chain(indexes().map(|it| &it.sql)).chain(macros.iter().map(|it| &it.sql));
    statements.for_each(|sql| scrubber.note(Definition { sql, ..Default::default() }));
    let comments = relations().flat_map(|it| it.columns.iter().map(|it| &it.comment).chain([&it.comment]));
    let comments = comments.chain(indexes().map(|it| &it.comment)).chain(objects.iter().map(|it| &it.comment));
    comments.flatten().for_each(|comment| scrubber.note_text(comment));

    let numbered =
        source.tables.iter().zip(&first_columns).flat_map(|(table, &first)| table.columns.iter().zip(first..));
    let enums = Vec::from_iter(numbered.filter(|(column, _)| column.declared.contains("ENUM(")));
    for &(column, number) in &enums {
        if scrubber.schema.columns[number].masking().is_some() {
            labels(&column.declared).for_each(|label| scrubber.add_value(number, &label));
        }
    }
    // Such a type becomes text, but a label may still be cast to its name.
    for ty in objects.iter().filter(|it| it.kind == "type") {
        let definition = objects::definition_of(&source.session, ty)?;
        let users = enums.iter().filter(|(column, _)| column.declared.contains(&definition));
        let maskings = Option::<Vec<_>>::from_iter(users.map(|(_, number)| scrubber.schema.columns[*number].masking()));
        let Some(masking) = maskings.and_then(|mut all| all.pop()).filter(|_| definition.starts_with("ENUM(")) else {
            continue;
        };
        let stand_in = |label: &String| {
            masking
                .image(label)
                .flatten()
                .filter(|_| masking.is_one_to_one())
                .unwrap_or_else(|| scrubber.placeholder(label))
        };
        let labels = labels(&definition).map(|label| (label.clone(), stand_in(&label))).collect();
        scrubber.enums.push(Relabelled { schema: ty.schema.clone(), name: ty.name.clone(), labels, users: Vec::new() });
    }
    scrubber.search(|search| look_through(source, search, &first_columns))?;
    Ok((scrubber, first_columns))
}

fn schema_of(source: &Source, selected: &[Option<&Selection>]) -> (Schema, Vec<usize>) {
    let (mut schema, mut first_columns) = (Schema::default(), Vec::new());
    for (table, selection) in source.tables.iter().zip(selected) {
        let column = |(at, column): (usize, &Column)| {
            let fate = match selection.filter(|_| !column.is_generated) {
                None => Fate::Unknown,
                Some(it) if it.masks[at].is_none() => Fate::Clear,
                Some(it) => {
                    let mask = it.treatments[at].mask.clone();
                    let masker =
                        CellMasker::new(&mask, Some(column.ty().element()), &source.key, Conventions::default()).ok();
                    Fate::Masked(Masking { masker, is_folded: column.ignores_case() && mask.is_digest(), mask }.into())
                }
            };
            structure::Column { name: column.name.clone(), ty: column.ty(), fate }
        };
        first_columns.push(schema.add(&table.schema, &table.name, table.columns.iter().enumerate().map(column)));
    }
    for view in &source.views {
        schema.add(&view.schema, &view.name, []);
    }
    // The catalog does not say which view reads which, so each round reaches one level more.
    for _ in &source.views {
        let traced = source.views.iter().zip(source.tables.len()..).filter(|(view, at)| schema.trace(*at, &view.sql));
        if traced.count() == 0 {
            break;
        }
    }
    (schema, first_columns)
}

fn look_through(source: &Source, search: &Search, first_columns: &[usize]) -> Result<BTreeSet<RawValue>, Failure> {
    let mut found = BTreeSet::new();
    for (table, &first) in source.tables.iter().zip(first_columns) {
        let needed = Vec::from_iter(table.columns.iter().zip(first..).filter(|(_, number)| search.needs(*number)));
        if needed.is_empty() {
            continue;
        }
        let cells = joined(needed.iter().map(|(column, _)| to_text(&ident(&column.name).to_string(), &column.ty())));
        for chunk in source.session.chunks(&format!("select {cells} from {}", table.path(PLACE)))? {
            for (cells, (_, number)) in chunk?.iter().zip(&needed) {
                cells.iter().flatten().for_each(|cell| search.look_for(*number, cell, &mut found));
            }
        }
    }
    Ok(found)
}
