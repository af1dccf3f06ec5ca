//! Parquet. Between two Parquet files only the masked columns are decoded.

mod columns;
mod decoding;
mod input;
mod legacy;
mod rewrite;
mod schema;
mod selection;
mod shared_file;
mod soundness;
mod to_text;
mod values;
mod writer;

use arrow_array::ArrayRef;
use bokashi_mask::{Cells, Key, Type};
use bokashi_policy::{Name, Problem};
use parquet::file::reader::Length;
use parquet::schema::types::TypePtr;
pub(super) use writer::{RowGroup, TextEncoder, Writer};

use super::{Rows, SourceFile, changed_meanwhile, rows};
use crate::filter::FileFilter;
use crate::sample::Take;
use crate::writer::Stream;
use bokashi_connector::rows::{Append, Encode, first_refused_row};
use bokashi_connector::sample::RowChoice;
use bokashi_connector::{ColumnMask, MaskMismatches, Progress, maskers, parallel};
use columns::ColumnMasker;
use decoding::PendingBatch;
use input::Input;
use schema::ColumnType;

pub(super) struct Table {
    schema: TypePtr,
    columns: Vec<ColumnType>,
}

pub(super) struct Masked<'a> {
    table: &'a Table,
    maskers: Vec<Option<ColumnMasker>>,
    filter: Option<FileFilter>,
}

impl Table {
    pub fn open(file: &SourceFile) -> Result<Table, Problem> {
        let input = Input::open(file)?;
        Ok(Table { schema: input.descriptor().root_schema_ptr(), columns: schema::column_types(&input) })
    }

    pub fn columns(&self) -> Vec<Name> {
        self.columns.iter().map(|column| Name::new(&column.name)).collect()
    }

    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|column| column.ty.clone()).collect()
    }

    pub fn is_required(&self, column: usize) -> bool {
        let info = self.schema.get_fields()[column].get_basic_info();
        info.has_repetition() && info.repetition() == parquet::basic::Repetition::REQUIRED
    }

    /// A row's line is its number.
    pub fn read<T: Send>(
        &self,
        file: &SourceFile,
        work: rows::Work<T>,
        consume: rows::Consume<T>,
    ) -> Result<(), Problem> {
        let input = self.reopen(file)?;
        let work = |(number, batch): (usize, Result<PendingBatch, Problem>)| {
            let (line_count, arrays) = batch?.decode()?;
            let columns = arrays.iter().zip(&self.columns).map(|(array, ty)| to_text::cells(array, ty));
            let columns = columns.collect::<Result<_, _>>()?;
            let lines = (0..line_count).collect();
            Ok(Rows { columns, lines, faults: Vec::new(), is_cut_short: false, line_count }.worked(number, work))
        };
        parallel::ordered(input.pending_batches().enumerate(), work, |results| rows::deliver(results, 1, consume))
    }

    pub fn read_columns(
        &self,
        file: &SourceFile,
        columns: &[usize],
        choice: RowChoice,
        take: Take,
    ) -> Result<(), Problem> {
        let mut input = self.reopen(file)?;
        input.choose(choice);
        let work = |arrays: Result<Vec<ArrayRef>, Problem>| {
            let arrays = arrays?;
            let cells = arrays.iter().zip(columns).map(|(array, &column)| to_text::cells(array, &self.columns[column]));
            take(cells.collect::<Result<_, _>>()?)
        };
        let read = |group| {
            input.read_columns(group, columns, input.batch_rows(group, columns.iter().copied())?)?.try_for_each(work)
        };
        parallel::ordered(input.groups.iter(), read, |results| results.collect())
    }

    fn reopen(&self, file: &SourceFile) -> Result<Input, Problem> {
        let input = Input::open(file)?;
        if input.descriptor().root_schema_ptr() == self.schema { Ok(input) } else { Err(changed_meanwhile()) }
    }

    pub fn mask(
        &self,
        column_masks: &[ColumnMask],
        key: &Key,
        filter: Option<FileFilter>,
    ) -> Result<Masked<'_>, MaskMismatches> {
        let mut maskers = maskers(column_masks, |column, how| ColumnMasker::new(how, column, &self.columns, key))?;
        // No chunk can be moved as it is, if it loses rows.
        for (masker, column) in maskers.iter_mut().zip(&self.columns).filter(|_| filter.is_some()) {
            masker.get_or_insert_with(|| ColumnMasker::keeping(column));
        }
        Ok(Masked { table: self, maskers, filter })
    }
}

impl Masked<'_> {
    fn open(&self, file: &SourceFile) -> Result<Input, Problem> {
        let mut input = self.table.reopen(file)?;
        self.filter.iter().try_for_each(|filter| input.filter(filter, &self.table.columns)).map(|()| input)
    }

    /// Writes it as Parquet again, and returns the number of rows.
    pub fn rewrite(&self, file: &SourceFile, to: Stream, with_rows: bool, progress: Progress) -> Result<u64, Problem> {
        let mut input = self.open(file)?;
        input.groups.retain(|_| with_rows);
        rewrite::rewrite(&input, &self.maskers, to, progress)
    }

    pub fn batches(
        &self,
        file: &SourceFile,
        encode: Encode,
        append: Append,
        progress: Progress,
    ) -> Result<u64, Problem> {
        let input = self.open(file)?;
        let work = |(rows_before, batch): (usize, Result<PendingBatch, Problem>)| {
            let (rows, batch) = batch?.decode()?;
            let cells =
                || (0..self.maskers.len()).map(|column| self.cells(&batch, column)).collect::<Result<Vec<_>, _>>();
            let piece = encode(cells()?).map_err(|problem| {
                let culprit = cells().ok().and_then(|cells| first_refused_row(&cells, encode));
                culprit.map_or(problem, |(row, problem)| problem.within(format!("row {}", rows_before + row + 1)))
            })?;
            Ok::<_, Problem>((piece, rows as u64))
        };
        let batches = input.pending_batches().scan(0, |rows, batch| {
            let after = *rows + batch.as_ref().map_or(0, |it| it.rows);
            Some((std::mem::replace(rows, after), batch))
        });
        let all_rows = input.groups.iter().fold(0u64, |sum, group| sum.saturating_add(group.selected_rows()));
        parallel::ordered(batches, work, |results| {
            let mut written = 0;
            for result in results {
                let (piece, rows) = result?;
                append(piece)?;
                progress(input.file.len().saturating_mul(rows) / all_rows.max(1));
                written += rows;
            }
            Ok(written)
        })
    }

    fn cells(&self, batch: &[ArrayRef], column: usize) -> Result<Cells, Problem> {
        let (array, ty) = (&batch[column], &self.table.columns[column]);
        let Some(masker) = &self.maskers[column] else { return to_text::cells(array, ty) };
        let masked = masker.mask(array, &Vec::from_iter(masker.inputs().map(|it| batch[it].clone())), &mut None);
        to_text::cells(&masked.map_err(|problem| problem.within(format!("column `{}`", ty.name)))?, ty)
    }
}
