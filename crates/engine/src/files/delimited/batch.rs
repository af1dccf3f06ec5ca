//! A chunk whose rows have been checked against the header.

use std::borrow::Cow;
use std::ops::Range;

use bokashi_mask::{CellMasker, Cells};

use super::fault::{Cause, Fault};
use super::scan::{Record, Records, scan, unquote};
use super::spell::{needs_quotes, write_cell};
use super::{Table, input};
use crate::files::Rows;
use crate::load::MOST_FLAWS;

pub(super) struct Batch<'a> {
    table: &'a Table,
    text: &'a str,
    found: Records,
    /// The records that are not blank lines.
    rows: Vec<Record>,
}

impl<'a> Batch<'a> {
    pub fn read(chunk: &'a [u8], table: &'a Table) -> Result<Batch<'a>, Fault> {
        let (batch, faults) = Batch::read_on(chunk, table)?;
        faults.into_iter().next().map_or(Ok(batch), |(at, cause)| Err(Fault::At(at, cause)))
    }

    pub fn rows_of(chunk: &[u8], table: &Table) -> Result<Rows, Fault> {
        let (batch, faults) = Batch::read_on(chunk, table)?;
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
    fn read_on(chunk: &'a [u8], table: &'a Table) -> Result<(Batch<'a>, Vec<(usize, Cause)>), Fault> {
        let style = table.header.style;
        let text = input::validate(chunk, table.is_transcoded)
            .map_err(|at| Fault::At(style.count_lines(&chunk[..at]), Cause::Undecodable))?;
        let (found, fault) = scan(chunk, style.separator);
        let mut batch = Batch { table, text, rows: Vec::with_capacity(found.records.len()), found };
        let mut faults = Vec::new();
        for record in &batch.found.records {
            match batch.is_row(record) {
                Ok(true) => batch.rows.push(*record),
                Err(cause) if faults.len() <= MOST_FLAWS => {
                    faults.push((batch.lines_before(record.span().start), cause))
                }
                Ok(false) | Err(_) => {}
            }
        }
        faults.extend(fault.map(|(at, cause)| (batch.lines_before(at), cause)));
        Ok((batch, faults))
    }

    /// A blank line is no row, except under a single column, where it is a NULL.
    #[inline]
    fn is_row(&self, record: &Record) -> Result<bool, Cause> {
        let header = &self.table.header;
        let (cells, expected) = (record.cells as usize, header.cells.len());
        let is_blank =
            |position| unquote(&self.text[self.found.cell(record, position)]).is_none_or(|text| text.trim().is_empty());
        if cells != expected {
            return if (0..cells).all(is_blank) { Ok(false) } else { Err(Cause::Ragged { cells, expected }) };
        }
        if self.is_second_header(record) {
            return Err(Cause::SecondHeader);
        }
        match header.unnamed.iter().find(|&&position| !is_blank(position)) {
            Some(position) => Err(Cause::ValueWithoutHeader { position: position + 1 }),
            None => Ok(true),
        }
    }

    /// Below a second table's header, personal cells would stand in clear columns.
    #[inline]
    fn is_second_header(&self, record: &Record) -> bool {
        let header = &self.table.header;
        let moved_name = |position: usize| {
            let text = self.text[self.cell(record, position)].trim_matches('"');
            let named = header.columns.iter().find(|(_, name)| name.as_str().eq_ignore_ascii_case(text));
            named.map(|(usual, _)| *usual != position)
        };
        let names = || header.columns.iter().filter_map(|(position, _)| moved_name(*position));
        let starts_like_one = |position: usize| {
            let initial = self.text.as_bytes()[self.cell(record, position)].iter().find(|byte| **byte != b'"');
            initial.is_some_and(|byte| header.initials[usize::from(*byte)])
        };
        // The first two cells rule out nearly every row.
        header.columns.iter().take(2).any(|(position, _)| starts_like_one(*position) && moved_name(*position).is_some())
            && names().count() >= header.columns.len().div_ceil(2).max(2)
            && names().any(|is_moved| is_moved)
    }

    #[inline]
    fn cell(&self, record: &Record, position: usize) -> Range<usize> {
        let cell = self.found.cell(record, position);
        let is_padded = self.table.header.is_spaced && position > 0 && self.text[cell.clone()].starts_with(' ');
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

    fn fault(&self, offset: usize, cause: Cause) -> Fault {
        Fault::At(self.lines_before(offset), cause)
    }

    fn values(&self, column: usize) -> impl Iterator<Item = Option<Cow<'a, str>>> {
        let position = self.table.header.columns[column].0;
        self.rows.iter().map(move |row| unquote(&self.text[self.cell(row, position)]))
    }

    pub fn cells(&self, column: usize) -> Cells {
        let mut cells = Cells::with_capacity(self.rows.len(), 0);
        self.values(column).for_each(|value| cells.push(value.as_deref()));
        cells
    }

    pub fn mask(&self, column: usize, masker: &CellMasker, by: Option<usize>) -> Result<Cells, Fault> {
        let mut unescaped = Vec::new();
        let borrow = |(row, value)| match value? {
            Cow::Borrowed(text) => Some(text),
            Cow::Owned(text) => {
                unescaped.push((row, text));
                None
            }
        };
        let mut values = Vec::from_iter(self.values(column).enumerate().map(borrow));
        unescaped.iter().for_each(|(row, text): &(usize, String)| values[*row] = Some(text));
        let by = by.map(|by| self.cells(by)).unwrap_or_default();
        let masked = masker.mask(&values, &by.iter().collect::<Vec<_>>());
        masked.map_err(|bad| {
            let (position, name) = &self.table.header.columns[column];
            self.fault(self.found.cell(&self.rows[bad.row], *position).start, Cause::BadCell(name.clone(), bad))
        })
    }

    /// The rows as they were, byte for byte, but for the masked cells.
    pub fn splice(&self, masked: &[Option<Cells>]) -> Vec<u8> {
        let header = &self.table.header;
        let (text, separator) = (self.text.as_bytes(), header.style.separator);
        let replacements: Vec<(usize, &Cells, bool)> = (header.columns.iter().zip(masked))
            .filter_map(|((position, _), cells)| {
                cells.as_ref().map(|cells| (*position, cells, needs_quotes(cells.text(), separator)))
            })
            .collect();
        let mut out =
            Vec::with_capacity(text.len() + replacements.iter().map(|(_, cells, _)| cells.text().len()).sum::<usize>());
        for (index, row) in self.rows.iter().enumerate() {
            let mut copied_to = row.span().start;
            for &(position, cells, may_need_quotes) in &replacements {
                let raw = self.cell(row, position);
                out.extend_from_slice(&text[copied_to..raw.start]);
                match cells.get(index) {
                    Some(cell) if !may_need_quotes && cell.len() > 2 => out.extend_from_slice(cell.as_bytes()),
                    cell => write_cell(&mut out, cell, separator),
                }
                copied_to = raw.end;
            }
            out.extend_from_slice(&text[copied_to..row.span().end]);
        }
        // A last row that has become a lone NULL would vanish without a line break.
        if header.cells.len() == 1 && !replacements.is_empty() && !self.text.ends_with(['\n', '\r']) {
            out.extend_from_slice(header.style.line_break.as_bytes());
        }
        out
    }
}
