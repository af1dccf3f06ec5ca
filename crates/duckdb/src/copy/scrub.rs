//! Looks for the raw values of masked columns in the source's structure.

use std::collections::BTreeSet;

use bokashi_connector::ColumnMask;
use bokashi_mask::{CellMasker, Conventions};

use super::macros::Macro;
use super::{Source, objects};
use crate::catalog::{Column, Object};
use crate::connect::{Failure, PLACE};
use crate::tokens::{tokens, unquoted};
use crate::types::to_text;
use crate::{ident, joined};
use bokashi_connector::copy::CopyPlan;
use bokashi_connector::structure::{self, Definition, Fate, Masking, RawValue, Relabelled, Schema, Scrubber, Search};

fn labels(declared: &str) -> impl Iterator<Item = String> {
    tokens(declared).filter_map(|token| unquoted(token, "'"))
}

/// Its relations are the source's tables, and then its views. Also gives the number of each table's first column.
pub(super) fn scrubber(
    source: &Source,
    plan: &CopyPlan,
    (objects, macros): (&[Object], &[Macro]),
) -> Result<(Scrubber, Vec<usize>), Failure> {
    let (schema, first_columns) = schema_of(source, plan);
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

fn schema_of(source: &Source, plan: &CopyPlan) -> (Schema, Vec<usize>) {
    let (mut schema, mut first_columns) = (Schema::default(), Vec::new());
    for (index, table) in source.tables.iter().enumerate() {
        let column = |(at, column): (usize, &Column)| {
            let masking = |how: &ColumnMask| {
                let masker =
                    CellMasker::new(&how.mask, Some(column.ty().element()), &source.key, Conventions::default());
                Masking::new(&how.mask, masker.ok(), column.ignores_case())
            };
            let fate = if column.is_generated { Fate::Unknown } else { plan.fate(index, at, masking) };
            structure::Column { name: column.name.clone(), ty: column.ty(), fate }
        };
        first_columns.push(schema.add(&table.schema, &table.name, table.columns.iter().enumerate().map(column)));
    }
    schema.add_views(source.views.iter().map(|view| (&*view.schema, &*view.name, &*view.sql)));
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
