//! Finds a text file's separator and header.
//!
//! Taking a row of data for the header would copy it unmasked, and taking a title for it would
//! detach every rule. So a row is passed over only on good evidence, and doubt is an error.

use std::borrow::Cow;
use std::collections::HashSet;

use bokashi_policy::{Mention, Name};

use super::fault::{Cause, Fault};
use super::scan::{scan, unquote};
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
    /// Whether one of those names starts with this byte, in either case.
    pub initials: Box<[bool; 256]>,
    /// Positions with neither a name nor values, as spreadsheets leave at the edges.
    pub unnamed: Vec<usize>,
}

#[derive(Default)]
struct Row {
    record: usize,
    line: usize,
    is_spaced: bool,
    span: std::ops::Range<usize>,
    cells: Vec<String>,
    filled: usize,
    /// How plainly the policy names its cells, summed.
    score: usize,
    /// Whether a cell that the policy does not name looks like a value.
    has_data: bool,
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
    /// Whether the rows above the header could as well be the table's.
    is_doubtful: bool,
    fault: Option<(usize, Cause)>,
}

impl Header {
    /// `separators` are the candidates, the likeliest first.
    pub fn find(known: &Sample, separators: &[u8]) -> Result<Header, Fault> {
        let Sample { bytes: sample, is_transcoded, .. } = *known;
        let readings = separators.iter().rev().map(|&separator| Reading::new(known, separator));
        let reading = readings.max_by_key(Reading::merit).ok_or(Fault::At(0, Cause::NoHeader))?;
        let at = |offset, cause| Fault::At(line_breaks(&sample[..offset]), cause);
        let Some(row) = reading.rows.get(reading.header) else {
            let (offset, cause) = reading.fault.unwrap_or((0, Cause::NoHeader));
            return Err(at(offset, cause));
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
        let (columns, unnamed) =
            name_columns(row, &reading.rows[reading.header + 1..]).map_err(|cause| Fault::At(row.line - 1, cause))?;
        let line_break = ["\r\n", "\r"].into_iter().find(|end| text.ends_with(end)).unwrap_or("\n");
        let style = Style { separator: reading.separator, line_break, has_bom: false };
        let mut initials = Box::new([false; 256]);
        for initial in columns.iter().filter_map(|(_, name)| name.as_str().bytes().next()) {
            initials[usize::from(initial.to_ascii_lowercase())] = true;
            initials[usize::from(initial.to_ascii_uppercase())] = true;
        }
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
            initials,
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
            None => named_header(&rows).unwrap_or_else(|| (header_below_titles(&rows).unwrap_or(0), false)),
        };
        Reading { separator, rows, header, is_doubtful, fault }
    }

    /// The right separator yields the policy's names, and splits the header as it splits the next row.
    fn merit(&self) -> Option<(usize, bool, usize)> {
        let header = self.rows.get(self.header)?;
        let fits_next = self.rows.get(self.header + 1).is_none_or(|next| next.cells.len() == header.cells.len());
        Some((header.score, header.cells.len() > 1 && fits_next, header.filled))
    }
}

/// The row that the policy names best, and whether anything above it is more than a title.
fn named_header(rows: &[Row]) -> Option<(usize, bool)> {
    // A score of 1 is one cell that fits a wildcard, which a cell of data easily does.
    let candidates = rows.iter().enumerate().filter(|(index, row)| row.score > usize::from(*index > 0 && row.has_data));
    let (index, header) = candidates.rev().max_by_key(|(_, row)| row.score)?;
    let is_title = |row: &Row| match header.score {
        1 => row.filled == 1 && header.filled > 1,
        _ => row.filled < header.filled.max(2),
    };
    Some((index, !rows[..index].iter().all(is_title)))
}

/// With no name to go by: a few rows of one cell, above a table whose first row is its fullest.
fn header_below_titles(rows: &[Row]) -> Option<usize> {
    let index = rows.iter().position(|row| row.filled > 1)?;
    let (header, below) = (&rows[index], &rows[index + 1..]);
    let is_its_row = |row: &Row| row.cells.len() == header.cells.len() && (2..=header.filled).contains(&row.filled);
    (!header.has_data && index <= below.len().min(3) && below.iter().all(is_its_row)).then_some(index)
}

impl Row {
    fn of(texts: &[Cow<str>], mention: &dyn Fn(&Name) -> Mention) -> Row {
        let cells: Vec<String> =
            texts.iter().map(|text| unquote(text.trim()).unwrap_or_default().trim().into()).collect();
        let mut row = Row::default();
        for cell in cells.iter().filter(|cell| !cell.is_empty()) {
            row.filled += 1;
            match mention(&Name::new(cell)) {
                Mention::Exact => row.score += 2,
                _ if is_email_address(cell) => row.has_data = true,
                Mention::Wildcard => row.score += 1,
                Mention::None => row.has_data |= is_numeric(cell),
            }
        }
        let is_spaced =
            texts.len() > 1 && !texts[0].starts_with(' ') && texts[1..].iter().all(|text| text.starts_with(' '));
        Row { cells, is_spaced, ..row }
    }
}

fn is_email_address(cell: &str) -> bool {
    cell.split_once('@').is_some_and(|(mailbox, domain)| !mailbox.is_empty() && domain.contains('.'))
}

/// A number, a phone number or a date.
fn is_numeric(cell: &str) -> bool {
    let is_japanese_date = ['年', '月', '日'].iter().all(|unit| cell.contains(*unit));
    cell.contains(char::is_numeric) && (is_japanese_date || !cell.contains(char::is_alphabetic))
}
