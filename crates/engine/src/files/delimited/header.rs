//! Finds a text file's separator and header.
//!
//! Taking a row of data for the header would copy it unmasked, so a row is passed over only on
//! good evidence. Where the evidence is weak the first row stays the header, and the rows that do
//! not fit it stop the copy.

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
    /// Trimmed.
    pub cells: Vec<String>,
    /// The position and name of each column.
    pub columns: Vec<(usize, Name)>,
    /// Positions with neither a name nor values, as spreadsheets leave at the edges.
    pub unnamed: Vec<usize>,
}

struct Row {
    record: usize,
    span: std::ops::Range<usize>,
    cells: Vec<String>,
    filled: usize,
    /// How plainly the policy names its cells, summed.
    score: usize,
    has_exact_name: bool,
    has_data: bool,
}

/// The start of the file under one separator.
struct Reading {
    separator: u8,
    rows: Vec<Row>,
    header: usize,
    fault: Option<(usize, Cause)>,
}

impl Header {
    /// `separators` are the candidates, the likeliest first.
    pub fn find(
        sample: &[u8],
        separators: &[u8],
        is_transcoded: bool,
        mention: &dyn Fn(&Name) -> Mention,
    ) -> Result<Header, Fault> {
        let readings = separators.iter().rev().map(|&separator| Reading::new(sample, separator, mention));
        let reading = readings.max_by_key(Reading::merit).ok_or(Fault::At(0, Cause::NoHeader))?;
        let at = |offset, cause| Fault::At(Style::standard(false).count_lines(&sample[..offset]), cause);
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
        if row.score == 0 && row.has_data {
            return Err(at(row.span.start, Cause::NoHeader));
        }
        let (columns, unnamed) =
            name_columns(row, &reading.rows[reading.header + 1..]).map_err(|cause| at(row.span.start, cause))?;
        let line_break = ["\r\n", "\r"].into_iter().find(|end| text.ends_with(end)).unwrap_or("\n");
        let style = Style { separator: reading.separator, line_break, has_bom: false };
        Ok(Header {
            style,
            text: text.into(),
            records: row.record + 1,
            line: style.count_lines(&sample[..row.span.start]) + 1,
            titles: reading.header,
            cells: row.cells.clone(),
            columns,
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

impl Reading {
    fn new(sample: &[u8], separator: u8, mention: &dyn Fn(&Name) -> Mention) -> Reading {
        let (mut found, fault) = scan(sample, separator);
        if sample.len() == SAMPLE_BYTES && fault.is_none() {
            // The sample may have cut it short.
            found.records.pop();
        }
        let rows = found.records.iter().enumerate().map(|(index, record)| {
            let text = |position| String::from_utf8_lossy(&sample[found.cell(record, position)]);
            let cells = (0..record.cells as usize)
                .map(|position| unquote(text(position).trim()).unwrap_or_default().trim().to_owned());
            Row::new(index, record.span(), cells.collect(), mention)
        });
        let rows: Vec<Row> = rows.filter(|row| row.filled > 0).take(SAMPLE_ROWS).collect();
        let header = named_header(&rows).or_else(|| header_below_titles(&rows)).unwrap_or(0);
        Reading { separator, rows, header, fault }
    }

    /// The right separator yields the policy's names, and splits the header as it splits the next row.
    fn merit(&self) -> Option<(usize, bool, usize)> {
        let header = self.rows.get(self.header)?;
        Some((header.score, header.cells.len() > 1 && fits_next_row(&self.rows, self.header), header.filled))
    }
}

/// The row that the policy names best, if everything above it is plainly less.
fn named_header(rows: &[Row]) -> Option<usize> {
    let (index, header) =
        rows.iter().enumerate().rev().max_by_key(|(_, row)| row.score).filter(|(_, row)| row.score > 0)?;
    let is_title = |row: &Row| match header.has_exact_name {
        true => row.filled < header.filled.max(2),
        false => row.filled == 1 && header.filled > 1,
    };
    (rows[..index].iter().all(is_title) && (index == 0 || !header.has_data || header.has_exact_name)).then_some(index)
}

/// The first row of several names, below rows that have one cell each.
fn header_below_titles(rows: &[Row]) -> Option<usize> {
    let index = rows.iter().position(|row| row.filled > 1 || row.score > 0)?;
    (rows[index].filled > 1 && !rows[index].has_data && fits_next_row(rows, index)).then_some(index)
}

fn fits_next_row(rows: &[Row], index: usize) -> bool {
    rows.get(index + 1).is_none_or(|next| next.cells.len() == rows[index].cells.len())
}

impl Row {
    fn new(record: usize, span: std::ops::Range<usize>, cells: Vec<String>, mention: &dyn Fn(&Name) -> Mention) -> Row {
        let mut row =
            Row { record, span, cells: Vec::new(), filled: 0, score: 0, has_exact_name: false, has_data: false };
        for cell in cells.iter().filter(|cell| !cell.is_empty()) {
            row.filled += 1;
            match mention(&Name::new(cell)) {
                Mention::Exact => (row.score, row.has_exact_name) = (row.score + 2, true),
                _ if looks_like_data(cell) => row.has_data = true,
                Mention::Wildcard => row.score += 1,
                Mention::None => {}
            }
        }
        Row { cells, ..row }
    }
}

/// An email address, or a number, date or phone number.
fn looks_like_data(cell: &str) -> bool {
    let is_address = cell.split_once('@').is_some_and(|(mailbox, domain)| !mailbox.is_empty() && domain.contains('.'));
    is_address || (cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic))
}
