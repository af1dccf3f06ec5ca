//! Parquet. Between two Parquet files only the masked columns are decoded.

mod columns;
mod input;
mod rewrite;
mod schema;
mod to_text;
mod values;
mod writer;

use std::path::Path;

use bokashi_mask::{Cells, Key, Misfit, Type};
use bokashi_policy::{Name, Problem};
use parquet::schema::types::TypePtr;
pub(super) use writer::{RowGroup, TextEncoder, Writer};

use super::sink::{self, Append, Encode, Stream};
use super::{Format, Rows, changed_meanwhile, rows, unreadable};
use crate::{Progress, Treatment, maskers, parallel};
use columns::ColumnMasker;
use input::Input;

pub(super) struct Table {
    schema: TypePtr,
    pub types: Vec<Type>,
}

pub(super) struct Masked<'a> {
    table: &'a Table,
    maskers: Vec<Option<ColumnMasker>>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Table, Problem> {
        let input = Input::open(path)?;
        Ok(Table { schema: input.descriptor().root_schema_ptr(), types: schema::column_types(&input) })
    }

    pub fn columns(&self) -> Vec<Name> {
        self.schema.get_fields().iter().map(|field| Name::new(field.name())).collect()
    }

    /// A row's line is its number.
    pub fn read<T: Send>(&self, path: &Path, work: rows::Work<T>, consume: rows::Consume<T>) -> Result<(), Problem> {
        let input = self.reopen(path)?;
        let work = |(number, batch): (usize, Result<arrow_array::RecordBatch, _>)| {
            let batch = batch.map_err(unreadable)?;
            let columns = batch.columns().iter().zip(&self.types).map(|(array, ty)| to_text::cells(array, ty));
            let (columns, line_count) = (columns.collect::<Result<_, _>>()?, batch.num_rows());
            let lines = (0..line_count).collect();
            Ok(Rows { columns, lines, faults: Vec::new(), is_cut_short: false, line_count }.worked(number, work))
        };
        let batches = input.read_all(input.metadata().num_row_groups())?;
        parallel::ordered(batches.enumerate(), work, |results| rows::deliver(results, 1, consume))
    }

    fn reopen(&self, path: &Path) -> Result<Input, Problem> {
        let input = Input::open(path)?;
        if input.descriptor().root_schema_ptr() == self.schema { Ok(input) } else { Err(changed_meanwhile()) }
    }

    pub fn mask(&self, treatments: &[Treatment], key: &Key) -> Result<Masked<'_>, Vec<(usize, Misfit)>> {
        let maskers = maskers(treatments, |column, treatment| ColumnMasker::new(treatment, column, &self.types, key))?;
        Ok(Masked { table: self, maskers })
    }
}

impl Masked<'_> {
    pub fn write(
        &self,
        path: &Path,
        to: Stream,
        format: Format,
        with_rows: bool,
        progress: Progress,
    ) -> Result<u64, Problem> {
        if format == Format::Parquet {
            let input = self.table.reopen(path)?;
            let groups = if with_rows { input.metadata().num_row_groups() } else { 0 };
            return rewrite::rewrite(&input, groups, &self.maskers, to, progress);
        }
        let columns = self.table.columns();
        let header: Vec<&str> = columns.iter().map(Name::as_str).collect();
        let (mut sink, encoder) = sink::open(to, format, &columns, &self.table.types, &header, None)?;
        let write_rows = || self.batches(path, &|cells| encoder.encode(cells), &mut |it| sink.append(it), progress);
        let rows = with_rows.then(write_rows).transpose()?;
        sink.finish().map(|()| rows.unwrap_or(0))
    }

    pub fn batches(&self, path: &Path, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let input = self.table.reopen(path)?;
        let work = |batch: Result<arrow_array::RecordBatch, _>| {
            let batch = batch.map_err(unreadable)?;
            let cells = |column: usize| -> Result<Cells, Problem> {
                let (array, ty) = (batch.column(column), &self.table.types[column]);
                match &self.maskers[column] {
                    Some(masker) => {
                        to_text::cells(&masker.mask(array, masker.by().map(|by| batch.column(by)), &mut None)?, ty)
                    }
                    None => to_text::cells(array, ty),
                }
            };
            Ok::<_, Problem>((
                encode((0..self.maskers.len()).map(cells).collect::<Result<_, _>>()?)?,
                batch.num_rows() as u64,
            ))
        };
        let (all_rows, bytes) = (input.metadata().file_metadata().num_rows().max(1) as u64, input.length());
        parallel::ordered(input.read_all(input.metadata().num_row_groups())?, work, |results| {
            let mut written = 0;
            for result in results {
                let (piece, rows) = result?;
                append(piece)?;
                progress(bytes.saturating_mul(rows) / all_rows);
                written += rows;
            }
            Ok(written)
        })
    }
}
