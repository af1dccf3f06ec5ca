//! A chunk whose rows have been checked against the header.

use std::borrow::Cow;
use std::ops::Range;

use bokashi_mask::{CellMasker, Cells};
use bokashi_policy::Problem;

use super::fault::{Cause, Fault};
use super::later_header::{LaterHeader, REACH};
use super::scan::{Record, Records, scan, unquote};
use super::spell::Spelt;
use super::{Chunk, Table, input, runaway, splice};
use crate::Rows;
use crate::processor::with_best_instructions;
use bokashi_connector::load::MOST_FLAWS;
use bokashi_connector::{ColumnMask, Watch};

pub(super) struct Batch<'a> {
    table: &'a Table,
    text: &'a str,
    found: Records,
    /// The records that are not blank lines.
    rows: Vec<Record>,
}

impl<'a> Batch<'a> {
    pub fn read(chunk: &'a Chunk, table: &'a Table) -> Result<Batch<'a>, Fault> {
        let (batch, faults) = Batch::read_on(chunk, table)?;
        faults.into_iter().next().map_or(Ok(batch), |(at, cause)| Err(Fault::At(at, cause)))
    }

    pub fn rows_of(chunk: &Chunk, table: &Table) -> Result<Rows, Fault> {
        let ((batch, faults), chunk) = (Batch::read_on(chunk, table)?, &chunk.bytes);
        let (mut counted_to, mut lines) = (0, 0);
        let line = |row: &Record| match table.is_sheet {
            true => batch.lines_before(row.span().start),
            false => {
                lines += table.header.style.count_lines(&chunk[counted_to..row.span().start]);
                counted_to = row.span().start;
                lines
            }
        };
        Ok(Rows {
            lines: batch.rows.iter().map(line).collect(),
            columns: (0..table.header.columns.len()).map(|column| batch.cells(column)).collect(),
            is_cut_short: faults.iter().any(|(_, cause)| cause.ends_reading()),
            faults: faults.into_iter().map(|(line, cause)| (line, cause.problem())).collect(),
            line_count: batch.lines_before(chunk.len()),
        })
    }

    /// Also gives the first records that are no rows, each after so many lines.
    fn read_on(chunk: &'a Chunk, table: &'a Table) -> Result<(Batch<'a>, Vec<(usize, Cause)>), Fault> {
        let (style, mut reach, chunk) =
            (table.header.style, if chunk.follows_gap { REACH } else { 0 }, &chunk.bytes[..]);
        let text = input::validate(chunk, table.is_transcoded)
            .map_err(|at| Fault::At(style.count_lines(&chunk[..at]), Cause::Undecodable))?;
        let (found, fault) = scan(chunk, style.separator);
        let mut batch = Batch { table, text, rows: Vec::with_capacity(found.records.len()), found };
        let mut faults = Vec::new();
        for record in &batch.found.records {
            let follows_gap = reach > 0;
            // Such a record has room only for its separators and its line break.
            let is_blank = record.span().len() <= record.cells as usize + 1;
            reach = if is_blank { REACH } else { reach.saturating_sub(1) };
            match batch.is_row(record, follows_gap) {
                Ok(true) => batch.rows.push(*record),
                Err(cause) if faults.len() <= MOST_FLAWS => {
                    faults.push((batch.lines_before(record.span().start), cause))
                }
                Ok(false) | Err(_) => {}
            }
        }
        faults.extend(fault.map(|(at, cause)| (batch.lines_before(at), cause)));
        if let Some(at) = batch.runaway_quote() {
            faults.push((batch.lines_before(at), Cause::RunawayQuote));
            faults.sort_by_key(|(line, _)| *line);
        }
        Ok((batch, faults))
    }

    /// A blank line is no row, except under a single column, where it is a NULL.
    #[inline]
    fn is_row(&self, record: &Record, follows_gap: bool) -> Result<bool, Cause> {
        let header = &self.table.header;
        let (cells, expected) = (record.cells as usize, header.cells.len());
        let is_blank =
            |position| unquote(&self.text[self.found.cell(record, position)]).is_none_or(|text| text.trim().is_empty());
        if cells != expected {
            return if (0..cells).all(is_blank) { Ok(false) } else { Err(Cause::Ragged { cells, expected }) };
        }
        match self.later_header(record, follows_gap) {
            Some(LaterHeader::Repeated) => return Ok(false),
            Some(LaterHeader::Other) => return Err(Cause::SecondHeader),
            None => {}
        }
        match header.unnamed.iter().find(|&&position| !is_blank(position)) {
            Some(position) => Err(Cause::ValueWithoutHeader { position: position + 1 }),
            None => Ok(true),
        }
    }

    #[inline]
    fn later_header(&self, record: &Record, follows_gap: bool) -> Option<LaterHeader> {
        let names = self.table.known_names.as_ref()?;
        let cell = |position| &self.text[self.found.cell(record, position)];
        // The first two cells rule out nearly every row.
        let is_suspect = follows_gap || self.table.header.columns.iter().take(2).any(|(at, _)| names.has(cell(*at)));
        is_suspect.then(|| names.judge((0..record.cells as usize).map(cell)))?
    }

    /// Where the first cell starts that has swallowed rows.
    fn runaway_quote(&self) -> Option<usize> {
        let Table { header, is_sheet, is_own_copy, .. } = self.table;
        if *is_sheet || *is_own_copy {
            return None;
        }
        self.found.multiline.chunk_by(|one, next| one.0 == next.0).find_map(|multiline| {
            let record = self.found.records.get(multiline[0].0).filter(|it| it.cells as usize == header.cells.len())?;
            let cells = Vec::from_iter((0..header.cells.len()).map(|at| &self.text[self.found.cell(record, at)]));
            let found =
                multiline.iter().find(|(_, at)| runaway::holds_rows(&cells, *at, header.style.separator.into()));
            found.map(|(_, at)| self.found.cell(record, *at).start)
        })
    }

    #[inline(always)]
    fn cell(&self, record: &Record, position: usize) -> Range<usize> {
        let cell = self.found.cell(record, position);
        let is_padded =
            self.table.header.is_spaced && position > 0 && self.text.as_bytes()[cell.clone()].starts_with(b" ");
        cell.start + usize::from(is_padded)..cell.end
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn lines_before(&self, offset: usize) -> usize {
        if self.table.is_sheet {
            self.found.records.partition_point(|record| record.span().end <= offset)
        } else {
            self.table.header.style.count_lines(&self.text.as_bytes()[..offset])
        }
    }

    pub fn lines_before_cell(&self, row: usize, column: usize) -> usize {
        self.lines_before(self.found.cell(&self.rows[row], self.table.header.columns[column].0).start)
    }

    fn values(&self, column: usize) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        let position = self.table.header.columns[column].0;
        self.rows.iter().map(move |row| unquote(&self.text[self.cell(row, position)]))
    }

    /// Where the column's cells lie, found more quickly than by `cell`, if every record is a row and no cell needs trimming.
    fn plain_cells(&self, column: usize) -> Option<impl Iterator<Item = Range<usize>> + Clone> {
        let header = &self.table.header;
        let is_plain = !self.found.has_quotes && !header.is_spaced && self.rows.len() == self.found.records.len();
        self.found.column(header.columns[column].0, header.cells.len()).filter(|_| is_plain)
    }

    /// Shows it the cells as the file spells them, without their outer quotes.
    pub fn show(&self, column: usize, watch: &Watch) -> Result<(), Problem> {
        let (text, position) = (self.text.as_bytes(), self.table.header.columns[column].0);
        if let Some(cells) = self.plain_cells(column) {
            return with_best_instructions(
                #[inline(always)]
                || watch.look_within(text, cells),
            );
        }
        let unquoted = |cell: Range<usize>| match text[cell.clone()] {
            [b'"', .., b'"'] => cell.start + 1..cell.end - 1,
            _ => cell,
        };
        watch.look_within(text, self.rows.iter().map(|row| unquoted(self.cell(row, position))))
    }

    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut is_kept = is_kept.iter();
        self.rows.retain(|_| is_kept.next() == Some(&true));
    }

    pub fn cells(&self, column: usize) -> Cells {
        let mut cells = Cells::with_capacity(self.rows.len(), 0);
        self.values(column).for_each(|value| cells.push(value.as_deref()));
        cells
    }

    /// The masked columns, with the others as they are.
    pub fn completed(&self, masked: Vec<Option<Cells>>) -> Vec<Cells> {
        masked.into_iter().enumerate().map(|(column, cells)| cells.unwrap_or_else(|| self.cells(column))).collect()
    }

    pub fn mask(&self, column: usize, masker: &CellMasker, how: &ColumnMask) -> Result<Cells, Fault> {
        let mut unescaped = Vec::new();
        let borrow = |(row, value)| match value? {
            Cow::Borrowed(text) => Some(text),
            Cow::Owned(text) => {
                unescaped.push((row, text));
                None
            }
        };
        let position = self.table.header.columns[column].0;
        let unquoted = |cell: Range<usize>| Some(&self.text[cell]).filter(|text| !text.is_empty());
        let mut values = match self.plain_cells(column) {
            Some(cells) => Vec::from_iter(cells.map(unquoted)),
            None if self.found.has_quotes => Vec::from_iter(self.values(column).enumerate().map(borrow)),
            None => Vec::from_iter(self.rows.iter().map(|row| unquoted(self.cell(row, position)))),
        };
        unescaped.iter().for_each(|(row, text): &(usize, String)| values[*row] = Some(text));
        let by = how.by_cells(how.inputs().into_iter().map(|it| self.cells(it)).collect(), self.rows());
        let masked = masker.mask(&values, &by.iter().collect::<Vec<_>>());
        let name = &self.table.header.columns[column].1;
        masked.map_err(|bad| Fault::At(self.lines_before_cell(bad.row, column), Cause::BadCell(name.clone(), bad)))
    }

    /// The rows as they were, byte for byte, but for the masked cells.
    pub fn splice(&self, masked: &[Option<Cells>]) -> Vec<u8> {
        let header = &self.table.header;
        let replacements = Vec::from_iter((header.columns.iter().zip(masked)).filter_map(|((position, _), cells)| {
            Some((*position, Spelt::of(cells.as_ref()?, header.style.separator)))
        }));
        let (text, found) = (self.text.as_bytes(), &self.found);
        let columns = Vec::from_iter(replacements.iter().map(|(position, it)| (*position, &*it.text, &it.bounds[..])));
        let is_plain = !header.is_spaced && self.rows.len() == found.records.len();
        let mut out = with_best_instructions(
            #[inline(always)]
            || match found.ends_by_record(header.cells.len()) {
                Some(records) if is_plain && columns.iter().all(|it| it.0 > 0) => splice::all(text, records, &columns),
                _ => splice::some(text, (found, &self.rows), &columns, header.is_spaced),
            },
        );
        // A last row that has become a lone NULL would vanish without a line break.
        if header.cells.len() == 1 && !replacements.is_empty() && !self.text.ends_with(['\n', '\r']) {
            out.extend_from_slice(header.style.line_break.as_bytes());
        }
        out
    }
}
