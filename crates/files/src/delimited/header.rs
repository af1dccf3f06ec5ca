//! Finds a text file's separator and header.
//!
//! Taking a row of data for the header would copy it unmasked, and taking a title for it would
//! detach every rule. So a row is passed over only on good evidence, and doubt is an error.

use std::collections::HashSet;

use bokashi_policy::{Mention, Name};

use super::evidence::{Row, choose_header};
use super::fault::{Cause, Fault};
use super::scan::scan;
use super::{Style, input};

/// The header must end within this many bytes.
pub(super) const SAMPLE_BYTES: usize = 1 << 20;
/// It is one of the first so many rows that are not blank.
const SAMPLE_ROWS: usize = 30;

pub(super) struct Header {
    pub style: Style,
    /// The file up to the header's end.
    pub text: Vec<u8>,
    /// How many records that is.
    pub records: usize,
    /// The header's own line, from 1.
    pub line: usize,
    /// How many rows above it have text.
    pub titles: usize,
    /// Whether one of those has several cells, as a row of data would.
    pub has_wide_title: bool,
    /// Trimmed.
    pub cells: Vec<String>,
    /// Whether a space follows every separator, and is no part of the next cell.
    pub is_spaced: bool,
    /// The position and name of each column.
    pub columns: Vec<(usize, Name)>,
    /// Whether it is known to be no row of data.
    pub is_proven: bool,
    /// Positions with neither a name nor values, as spreadsheets leave at the edges.
    pub unnamed: Vec<usize>,
}

/// The start of a file, and what is known of it.
pub(super) struct Sample<'a> {
    pub bytes: &'a [u8],
    pub is_transcoded: bool,
    pub is_sheet: bool,
    pub header_row: Option<usize>,
    pub mention: &'a dyn Fn(&Name) -> Mention,
}

/// The sample under one separator.
struct Reading {
    separator: u8,
    rows: Vec<Row>,
    header: usize,
    /// How many lines were read.
    lines: usize,
    /// Whether the rows above the header could as well be the table's.
    is_doubtful: bool,
    fault: Option<(usize, Cause)>,
}

impl Header {
    /// `separators` are the candidates, the likeliest first.
    pub fn find(known: &Sample, separators: &[u8]) -> Result<Header, Fault> {
        let Sample { bytes: sample, is_transcoded, .. } = *known;
        let readings = separators.iter().rev().map(|&separator| Reading::new(known, separator));
        let reading = readings.max_by_key(Reading::merit).ok_or(Fault::At(0, Cause::Empty))?;
        let at = |offset, cause| Fault::At(line_breaks(&sample[..offset]), cause);
        let mut above = reading.rows.iter().take(reading.header + 1);
        if let Some(fence) = above.find(|row| row.filled == 1 && row.cells[0].starts_with("```")) {
            return Err(Fault::At(fence.line - 1, Cause::CodeFence));
        }
        let Some(row) = reading.rows.get(reading.header) else {
            let is_cut = sample.len() == SAMPLE_BYTES;
            let is_passed = known.header_row.is_some_and(|line| line <= reading.lines);
            return Err(match (reading.fault, known.header_row) {
                (_, Some(line)) if is_passed => Fault::At(line.saturating_sub(1), Cause::NothingThere),
                (None | Some((_, Cause::UnclosedQuote)), _) if is_cut => Fault::At(reading.lines, Cause::HeaderTooLong),
                (Some((offset, cause)), _) => at(offset, cause),
                (None, Some(line)) => Fault::At(line.saturating_sub(1), Cause::NothingThere),
                (None, None) => Fault::At(0, Cause::Empty),
            });
        };
        let text =
            input::validate(&sample[..row.span.end], is_transcoded).map_err(|offset| at(offset, Cause::Undecodable))?;
        // UTF-16 without its mark passes for UTF-8 with NULs.
        if let Some(offset) = text.find('\0') {
            return Err(at(offset, Cause::Undecodable));
        }
        if reading.is_doubtful {
            return Err(Fault::At(reading.rows[0].line - 1, Cause::DoubtfulHeader { rival: row.line }));
        }
        if row.has_data && known.header_row.is_none() {
            return Err(Fault::At(row.line - 1, Cause::NoHeader));
        }
        // A line break is common in a name, but not with as many separators as make a row.
        let separators = |cell: &String| cell.bytes().filter(|byte| *byte == reading.separator).count();
        let holds_rows = |cell: &String| cell.contains(['\n', '\r']) && separators(cell) >= row.cells.len().max(2) - 1;
        if !known.is_sheet && known.header_row.is_none() && row.cells.iter().any(holds_rows) {
            return Err(Fault::At(row.line - 1, Cause::RunawayQuote));
        }
        let below = &reading.rows[reading.header + 1..];
        let (columns, unnamed) = name_columns(row, below).map_err(|cause| Fault::At(row.line - 1, cause))?;
        let line_break = ["\r\n", "\r"].into_iter().find(|end| text.ends_with(end)).unwrap_or("\n");
        let style = Style { separator: reading.separator, line_break, has_bom: false };
        Ok(Header {
            style,
            text: text.into(),
            records: row.record + 1,
            line: row.line,
            is_spaced: row.is_spaced,
            titles: reading.header,
            has_wide_title: reading.rows[..reading.header].iter().any(|row| row.filled > 1),
            cells: row.cells.clone(),
            columns,
            is_proven: known.header_row.is_some() || row.is_proven_header(below),
            unnamed,
        })
    }
}

type Columns = (Vec<(usize, Name)>, Vec<usize>);

/// A column with values and no name, such as the index that pandas writes, is named by position.
fn name_columns(header: &Row, below: &[Row]) -> Result<Columns, Cause> {
    let (mut columns, mut unnamed, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for (position, cell) in header.cells.iter().enumerate() {
        let has_values = || below.iter().any(|row| row.cells.get(position).is_some_and(|cell| !cell.is_empty()));
        let name = match cell.as_str() {
            "" if has_values() => Name::new(format!("column{}", position + 1)),
            "" => {
                unnamed.push(position);
                continue;
            }
            name => Name::new(name),
        };
        if !seen.insert(name.folded().to_owned()) {
            return Err(Cause::DuplicateHeader(name));
        }
        columns.push((position, name));
    }
    Ok((columns, unnamed))
}

fn line_breaks(text: &[u8]) -> usize {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count()
}

impl Reading {
    fn new(sample: &Sample, separator: u8) -> Reading {
        let (mut found, fault) = scan(sample.bytes, separator);
        if sample.bytes.len() == SAMPLE_BYTES && fault.is_none() {
            // The sample may have cut it short.
            found.records.pop();
        }
        let mut next_line = 1;
        let rows = found.records.iter().enumerate().map(|(index, record)| {
            let line = next_line;
            next_line += if sample.is_sheet { 1 } else { line_breaks(&sample.bytes[record.span()]) };
            let texts = (0..record.cells as usize)
                .map(|position| String::from_utf8_lossy(&sample.bytes[found.cell(record, position)]));
            Row { record: index, line, span: record.span(), ..Row::of(&texts.collect::<Vec<_>>(), sample.mention) }
        });
        let wanted = sample.header_row.unwrap_or(0);
        let rows: Vec<Row> = rows.filter(|row| row.filled > 0).take(SAMPLE_ROWS.saturating_add(wanted)).collect();
        let (header, is_doubtful) = match sample.header_row {
            Some(line) => (rows.iter().position(|row| row.line == line).unwrap_or(rows.len()), false),
            None => choose_header(&rows),
        };
        Reading { separator, rows, header, lines: next_line - 1, is_doubtful, fault }
    }

    /// The right separator yields the policy's names, and splits the header as it splits the next row.
    fn merit(&self) -> Option<(usize, bool, usize)> {
        let header = self.rows.get(self.header)?;
        let fits_next = self.rows.get(self.header + 1).is_none_or(|next| next.cells.len() == header.cells.len());
        Some((header.score, header.cells.len() > 1 && fits_next, header.filled))
    }
}
