//! Keeps the raw values of masked columns out of a copy's statements.

use std::collections::BTreeSet;
use std::ops::Range;

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_connector::structure::{
    self, Changes, Definition, Fate, Kind, Masking, RawValue, Schema, Scrubber, Search, Subject, edited, quoted,
};
use bokashi_connector::{ColumnMask, joined};
use bokashi_policy::Problem;

use super::Source;
use crate::catalog::Column;
use crate::connect::bytes_of;
use crate::statement::code;
use crate::{ident, masking};

/// In standard quoting.
pub(super) struct Statement<'a> {
    pub label: String,
    pub sql: &'a mut String,
    /// The table that it creates, or that it is a trigger of.
    pub owner: Option<usize>,
    /// A view's name.
    pub view: Option<String>,
}

/// The text of a COMMENT clause.
struct Remark {
    span: Range<usize>,
    text: String,
    /// The name that starts its line, which is a column's in a CREATE TABLE.
    subject: String,
}

fn remarks(sql: &str) -> Vec<Remark> {
    let code = code(sql);
    let remark = |at: usize| {
        let text = code[at + 1..].iter().find(|it| !it.is("=")).filter(|it| it.kind == Kind::Text)?;
        let first = (1..at).rev().find(|&it| sql[code[it - 1].span.end..code[it].span.start].contains('\n'));
        let subject = first.map(|it| code[it].value()).unwrap_or_default();
        Some(Remark { span: text.span.clone(), text: text.value(), subject })
    };
    (0..code.len()).filter(|&at| code[at].is("comment")).filter_map(remark).collect()
}

impl Source {
    pub(super) fn scrub(&self, plan: &CopyPlan, statements: Vec<Statement>) -> Result<Changes, Problem> {
        let ((mut schema, first_columns), mut changes) = (self.schema_of(plan), Changes::default());
        if schema.columns.iter().all(|column| column.masking().is_none()) {
            return Ok(changes);
        }
        schema.add_views(statements.iter().filter_map(|it| Some(("", it.view.as_deref()?, it.sql.as_str()))));
        let mut scrubber = Scrubber::new(schema);
        for Statement { sql, owner, .. } in &statements {
            scrubber.note(Definition { sql, owners: owner.as_slice(), ..Definition::default() });
            remarks(sql).iter().for_each(|remark| scrubber.note_text(&remark.text));
        }
        if !plan.is_dry {
            scrubber.search(|search| self.look_through(search, &first_columns))?;
        }
        for Statement { label, sql, owner, .. } in statements {
            let blanked = |Remark { span, text, subject }: Remark| {
                let column = owner.and_then(|at| Some(first_columns[at] + self.catalog.tables[at].position(&subject)?));
                let subject = Subject { relations: Vec::from_iter(owner), columns: Vec::from_iter(column) };
                (span, quoted(&scrubber.comment(&text, &subject)))
            };
            let commented = edited(sql, remarks(sql).into_iter().map(blanked).collect());
            let rewritten =
                scrubber.rewrite(Definition { sql: &commented, owners: owner.as_slice(), ..Definition::default() });
            let has_lifted_check = rewritten.as_ref().is_some_and(|it| it.has_lifted_check);
            let scrubbed = rewritten.map_or(commented, |it| it.sql);
            if scrubbed != *sql {
                if has_lifted_check { &mut changes.lifted_checks } else { &mut changes.rewritten }.insert(label);
                *sql = scrubbed;
            }
        }
        Ok(changes)
    }

    /// Also gives the number of each table's first column.
    fn schema_of(&self, plan: &CopyPlan) -> (Schema, Vec<usize>) {
        let (mut schema, mut first_columns) = (Schema::default(), Vec::new());
        for (index, table) in self.catalog.tables.iter().enumerate() {
            let column = |(at, column): (usize, &Column)| {
                let masking = |how: &ColumnMask| {
                    Masking::new(&how.mask, masking::masker(column, &how.mask, &plan.key).ok(), false)
                };
                let fate = if column.is_generated { Fate::Unknown } else { plan.fate(index, at, masking) };
                structure::Column { name: column.name.clone(), ty: column.ty(), fate }
            };
            first_columns.push(schema.add("", &table.name, table.columns.iter().enumerate().map(column)));
        }
        (schema, first_columns)
    }

    fn look_through(&self, search: &Search, first_columns: &[usize]) -> Result<BTreeSet<RawValue>, Problem> {
        let mut found = BTreeSet::new();
        for (index, (table, &first)) in self.catalog.tables.iter().zip(first_columns).enumerate() {
            let columns = table.columns.iter().zip(first..);
            let needed =
                Vec::from_iter(columns.filter(|(column, number)| search.needs(*number) && !column.is_binary()));
            if needed.is_empty() {
                continue;
            }
            let query =
                format!("select {} from {}", joined(needed.iter().map(|(it, _)| it.selected())), ident(&table.name));
            let looked = self.session_of(index).stream(&query, SMALL_BATCH_BYTES, |values| {
                for (values, (column, number)) in values.iter().zip(&needed) {
                    values
                        .iter()
                        .filter_map(bytes_of)
                        .for_each(|it| search.look_for(*number, &column.cell(it), &mut found));
                }
                Ok(())
            });
            looked.map_err(|failure| failure.within(&table.name))?;
        }
        Ok(found)
    }
}
