//! Weighs the first rows of a text file: which is the header, and whether those above it are only titles.

use std::borrow::Cow;

use bokashi_policy::{Mention, Name};

use super::scan::unquote;
use crate::labels::{self, Shape};

/// A title block has at most so many rows of several cells.
const MOST_WIDE_TITLES: usize = 8;

#[derive(Default)]
pub(super) struct Row {
    pub record: usize,
    pub line: usize,
    pub is_spaced: bool,
    pub span: std::ops::Range<usize>,
    pub cells: Vec<String>,
    pub filled: usize,
    /// The positions of the cells that the policy names exactly.
    pub named: Vec<usize>,
    /// Those of the cells that fit a wildcard.
    pub fitting: Vec<usize>,
    /// How plainly the policy names its cells, summed.
    pub score: usize,
    /// Whether a cell that the policy does not name looks like a value.
    pub has_data: bool,
}

impl Row {
    pub fn of(texts: &[Cow<str>], mention: &dyn Fn(&Name) -> Mention) -> Row {
        let cells: Vec<String> =
            texts.iter().map(|text| unquote(text.trim()).unwrap_or_default().trim().into()).collect();
        let mut row = Row::default();
        for (position, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            row.filled += 1;
            match mention(&Name::new(cell)) {
                Mention::Exact => {
                    row.score += 2;
                    row.named.push(position);
                }
                _ if labels::has_email_address(cell) => row.has_data = true,
                Mention::Wildcard => {
                    row.score += 1;
                    row.fitting.push(position);
                }
                Mention::None => row.has_data |= Shape::of(cell) == Shape::Number,
            }
        }
        let is_spaced =
            texts.len() > 1 && !texts[0].starts_with(' ') && texts[1..].iter().all(|text| text.starts_with(' '));
        Row { cells, is_spaced, ..row }
    }

    fn filled_cells(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    /// The rows below it, without those that repeat it.
    fn body<'a>(&self, below: &'a [Row]) -> Vec<&'a Row> {
        below.iter().filter(|row| row.cells != self.cells).collect()
    }

    /// Whether it labels groups of columns: a cell that spans several leaves the others empty.
    fn is_grouping(&self) -> bool {
        !self.has_data && self.cells.windows(2).any(|pair| !pair[0].is_empty() && pair[1].is_empty())
    }

    /// Whether something shows that its cells are names, and nothing that they are values.
    ///
    /// A wildcard alone shows nothing: `a*` fits `Ann Smith`.
    pub fn is_proven_header(&self, below: &[Row]) -> bool {
        let body = self.body(below);
        let column = |position| values(&body, position);
        let recurs = |position: usize| column(position).any(|cell| cell == self.cells[position]);
        let named = self.named.iter().filter(|&&position| !recurs(position)).count();
        if named >= 2 || self.named.len() == self.filled {
            return true;
        }
        let first = |position| column(position).next().unwrap_or_default();
        let unnamed = || self.filled_cells().filter(|(position, _)| self.named.binary_search(position).is_err());
        if unnamed().any(|(position, cell)| labels::is_personal_value(cell, first(position))) {
            return false;
        }
        if named == 1 {
            return true;
        }
        let is_above = |position, is_such: &dyn Fn(&str) -> bool| {
            column(position).any(is_such) && column(position).all(|cell| is_such(cell) || labels::is_placeholder(cell))
        };
        let words = || self.filled_cells().filter(|&(at, cell)| !recurs(at) && !labels::is_placeholder(cell));
        let is_code = self.filled_cells().all(|(_, cell)| labels::is_identifier(cell));
        let needed = if is_code { 1 } else { self.filled.min(2) };
        let is_data = |cell: &str| Shape::of(cell).is_data() || cell.starts_with(['{', '[']);
        let is_proven = words().any(|(position, cell)| !is_data(cell) && is_above(position, &is_data))
            || (is_code && words().any(|(position, _)| is_above(position, &|cell| !labels::is_identifier(cell))))
            || words()
                .any(|(position, cell)| self.fitting.binary_search(&position).is_ok() && labels::is_usual_name(cell))
            || words().filter(|(_, cell)| labels::is_positional_name(cell)).count() == self.filled
            || words().filter(|(_, cell)| labels::is_usual_name(cell)).take(needed).count() == needed;
        // The cells of a title can be usual names too, but then the real names stand below them.
        is_proven
            && !bokashi_scan::is_no_header(&Vec::from_iter(self.filled_cells().map(|(at, cell)| (cell, first(at)))))
    }
}

fn values<'a>(rows: &[&'a Row], position: usize) -> impl Iterator<Item = &'a str> {
    rows.iter().filter_map(move |row| row.cells.get(position)).map(String::as_str).filter(|cell| !cell.is_empty())
}

/// The header's position, and whether anything above it may be more than a title.
pub(super) fn choose_header(rows: &[Row]) -> (usize, bool) {
    let index = named_header(rows).or_else(|| header_below_titles(rows)).unwrap_or(0);
    (index, index > 0 && !are_titles(&rows[..index], &rows[index], &rows[index + 1..]))
}

/// The row that the policy names best.
fn named_header(rows: &[Row]) -> Option<usize> {
    // A score of 1 is one cell that fits a wildcard, which a cell of data easily does.
    let candidates = rows.iter().enumerate().filter(|(index, row)| row.score > usize::from(*index > 0 && row.has_data));
    candidates.rev().max_by_key(|(_, row)| row.score).map(|(index, _)| index)
}

/// With no name to go by: a few rows of one cell, and perhaps one of groups, above a table whose first row is its fullest.
fn header_below_titles(rows: &[Row]) -> Option<usize> {
    let index = rows.iter().position(|row| row.filled > 1)?;
    let (first, below) = (&rows[index], &rows[index + 1..]);
    if let Some((second, below)) = below.split_first()
        && first.is_grouping()
        && second.filled > first.filled
        && second.filled == second.cells.len()
        && !second.has_data
        && second.is_proven_header(below)
    {
        return Some(index + 1);
    }
    let is_its_row = |row: &Row| row.cells.len() == first.cells.len() && (2..=first.filled).contains(&row.filled);
    (!first.has_data && index <= below.len().min(3) && below.iter().all(is_its_row)).then_some(index)
}

/// What is above the header is left out, so it must be neither rows of its table nor another table.
fn are_titles(above: &[Row], header: &Row, below: &[Row]) -> bool {
    let is_narrow = |row: &Row| match header.score {
        1 => row.filled == 1 && header.filled > 1,
        _ => row.filled < header.filled.max(2),
    };
    let body = header.body(below);
    let is_like_its_column = |(at, cell): (usize, &str)| values(&body, at).any(|it| Shape::of(it) == Shape::of(cell));
    let is_row = |(index, row): (usize, &Row)| {
        let is_telling = || row.has_data || !(row.filled == 1 || (row.is_grouping() && index + 1 == above.len()));
        row.cells.len() == header.cells.len()
            && (row.filled > 1 || header.filled == 1)
            && row.filled_cells().all(is_like_its_column)
            && is_telling()
    };
    // A block of titles has a label and a value in each row.
    let rows_of = |cells: usize| above.iter().filter(|row| row.filled >= cells).count();
    let is_table = rows_of(3) > 2
        || rows_of(2) > MOST_WIDE_TITLES
        || (header.filled == 1 && above.len() > 3)
        || above[..above.len() - 1].iter().any(|row| row.named.len() > 1);
    above.iter().all(is_narrow) && !is_table && !above.iter().enumerate().any(is_row)
}
