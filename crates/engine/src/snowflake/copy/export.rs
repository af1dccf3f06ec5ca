//! Masked rows on their way out of Snowflake.

use std::fs::File;
use std::io::Write;

use bokashi_mask::{Cells, Conventions, Type, parse_as};
use bokashi_policy::{Name, Problem, TableName};

use super::{Selection, Source};
use crate::files::{Format, Output, sink};
use crate::snowflake::catalog::Table;
use crate::snowflake::connect::Row;
use crate::{CsvRows, Progress};

pub struct Export<'a> {
    source: &'a Source,
    selection: &'a Selection,
    /// With the names that Snowflake holds in upper case, for want of quotes, in lower case.
    pub name: TableName,
    pub columns: Vec<Name>,
    pub types: Vec<Type>,
}

fn as_typed(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$'));
    if is_plain { name.to_ascii_lowercase() } else { name.into() }
}

impl Source {
    pub fn export<'a>(&'a self, selection: &'a Selection) -> Export<'a> {
        let table = &self.catalog.tables[selection.table];
        let typed = |name: &str| match table.column(&as_typed(name)) {
            Some(_) => Name::new(name),
            None => Name::new(as_typed(name)),
        };
        Export {
            source: self,
            selection,
            name: TableName::in_schema(&table.database, &as_typed(&table.schema), &as_typed(&table.name)),
            columns: table.stored_columns().map(|column| typed(&column.name)).collect(),
            types: table.stored_columns().map(|column| column.ty()).collect(),
        }
    }
}

impl Export<'_> {
    fn table(&self) -> &Table {
        &self.source.catalog.tables[self.selection.table]
    }

    /// Returns the number of rows.
    pub fn write(&self, mut to: File, output: &Output, progress: Progress) -> Result<u64, Problem> {
        self.write_as(&mut to, output.format, progress)
    }

    fn write_as(&self, to: &mut (dyn Write + Send), format: Format, progress: Progress) -> Result<u64, Problem> {
        let header: Vec<&str> = self.columns.iter().map(Name::as_str).collect();
        let (mut sink, encoder) = sink::open(Box::new(to), format, &self.columns, &self.types, &header, None)?;
        let query = self.source.planner().query(self.selection, |column, value| column.as_text(&value));
        let mut count = 0;
        for rows in self.source.session.chunks(&query)? {
            let rows = rows?;
            if !rows.is_empty() {
                count += rows.len() as u64;
                sink.append(
                    encoder.encode(self.types.iter().enumerate().map(|(at, ty)| cells(&rows, at, ty)).collect())?,
                )?;
            }
        }
        progress(self.table().bytes);
        sink.finish().map(|()| count)
    }
}

/// Spelt as the other sources spell them.
fn cells(rows: &[Row], at: usize, ty: &Type) -> Cells {
    let (mut cells, is_padded) =
        (Cells::default(), matches!(ty, Type::Double | Type::Time | Type::Timestamp | Type::TimestampTz));
    for cell in rows.iter().map(|Row(row)| row.get(at).and_then(Option::as_deref)) {
        match cell.filter(|_| is_padded).and_then(|text| parse_as(text, ty, Conventions::default()).ok()) {
            Some(value) => cells.push_value(&value),
            None => cells.push(cell),
        }
    }
    cells
}

impl CsvRows for Export<'_> {
    /// Its selection says whether it has rows.
    fn write_csv(&self, to: &mut (dyn Write + Send), _: bool, progress: Progress) -> Result<u64, Problem> {
        self.write_as(to, Format::CSV, progress)
    }
}
