//! Writes cells as delimited text.

use std::borrow::Cow;

use bokashi_mask::Cells;

/// How a text file is spelt.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Style {
    pub separator: u8,
    pub line_break: &'static str,
    pub has_bom: bool,
}

impl Style {
    pub fn standard(tabs: bool) -> Style {
        Style { separator: if tabs { b'\t' } else { b',' }, line_break: "\n", has_bom: false }
    }

    pub fn header(self, names: &[&str]) -> Vec<u8> {
        let mut line = Vec::from(if self.has_bom { "\u{feff}" } else { "" });
        self.write_row(&mut line, names.iter().map(|name| Some(*name).filter(|name| !name.is_empty())));
        line
    }

    fn write_row<'a>(self, out: &mut Vec<u8>, cells: impl Iterator<Item = Option<&'a str>>) {
        for (position, cell) in cells.enumerate() {
            if position > 0 {
                out.push(self.separator);
            }
            write_cell(out, cell, self.separator);
        }
        out.extend_from_slice(self.line_break.as_bytes());
    }

    pub(super) fn count_lines(self, text: &[u8]) -> usize {
        memchr::memchr_iter(if self.line_break == "\r" { b'\r' } else { b'\n' }, text).count()
    }
}

/// A column's cells as a file spells them, end to end.
pub(super) struct Spelt<'a> {
    pub text: Cow<'a, [u8]>,
    /// Where each cell starts, and where the last ends.
    pub bounds: Vec<usize>,
}

impl Spelt<'_> {
    pub fn of(cells: &Cells, separator: u8) -> Spelt<'_> {
        let (mut bounds, rows) = (vec![0], cells.iter().len());
        bounds.extend_from_slice(cells.ends());
        let is_short = |row: usize| bounds[row + 1] - bounds[row] <= 2;
        let is_marker = |row| matches!(cells.get(row), Some("" | "\\."));
        if !needs_quotes(cells.text(), separator) && !(0..rows).any(|row| is_short(row) && is_marker(row)) {
            return Spelt { text: cells.text().as_bytes().into(), bounds };
        }
        let mut text = Vec::with_capacity(cells.text().len() + 2 * rows);
        for (cell, end) in cells.iter().zip(&mut bounds[1..]) {
            write_cell(&mut text, cell, separator);
            *end = text.len();
        }
        Spelt { text: text.into(), bounds }
    }
}

fn needs_quotes(text: &str, separator: u8) -> bool {
    memchr::memchr3(separator, b'"', b'\n', text.as_bytes())
        .or_else(|| memchr::memchr(b'\r', text.as_bytes()))
        .is_some()
}

/// NULL is nothing, and the empty text is `""`.
pub(crate) fn write_cell(out: &mut Vec<u8>, cell: Option<&str>, separator: u8) {
    match cell {
        None => {}
        // PostgreSQL's COPY takes a bare `\.` for the end of the data.
        Some(text) if text.is_empty() || text == "\\." || needs_quotes(text, separator) => {
            out.push(b'"');
            out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
            out.push(b'"');
        }
        Some(text) => out.extend_from_slice(text.as_bytes()),
    }
}

pub(crate) fn write_rows(columns: &[Cells], style: Style) -> Vec<u8> {
    let rows = columns.first().map_or(0, |column| column.iter().len());
    let mut out = Vec::with_capacity(columns.iter().map(|column| column.text().len() + rows).sum());
    for row in 0..rows {
        style.write_row(&mut out, columns.iter().map(|column| column.get(row)));
    }
    out
}
