//! A batch of text cells in one buffer.

use std::fmt::Write;

use crate::Value;

/// Texts and NULLs, end to end.
#[derive(Debug, Default)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
    present: Vec<bool>,
}

impl Cells {
    pub fn with_capacity(cells: usize, bytes: usize) -> Cells {
        Cells {
            text: String::with_capacity(bytes),
            ends: Vec::with_capacity(cells),
            present: Vec::with_capacity(cells),
        }
    }

    /// `text` has `length` bytes for each of the `raw` cells that is neither NULL nor empty. The others stay as they are.
    pub(super) fn in_place_of(raw: &[Option<&str>], text: String, length: usize) -> Cells {
        let mut end = 0;
        let ends = raw.iter().map(|cell| {
            end += if cell.is_some_and(|it| !it.is_empty()) { length } else { 0 };
            end
        });
        Cells::with_ends(raw, text, ends.collect())
    }

    /// It has NULL where `raw` has.
    pub(super) fn with_ends(raw: &[Option<&str>], text: String, ends: Vec<usize>) -> Cells {
        Cells { text, ends, present: raw.iter().map(Option::is_some).collect() }
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&str>) {
        self.text.push_str(cell.unwrap_or_default());
        self.end_cell(cell.is_some());
    }

    /// Adds a cell whose text `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut String)) {
        write(&mut self.text);
        self.end_cell(true);
    }

    pub fn push_value(&mut self, value: &Value) {
        // Writing to a String cannot fail.
        let _ = write!(self.text, "{value}");
        self.end_cell(*value != Value::Null);
    }

    #[inline]
    fn end_cell(&mut self, present: bool) {
        self.ends.push(self.text.len());
        self.present.push(present);
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&str> {
        self.present[row].then(|| &self.text[self.span(row)])
    }

    /// Where the cell lies in `text`. A NULL's is empty.
    #[inline]
    pub fn span(&self, row: usize) -> std::ops::Range<usize> {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[row]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        (0..self.ends.len()).map(|row| self.get(row))
    }

    /// Where each cell ends in `text`.
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    /// All the cells' text, with nothing between them.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text, where each cell ends in it, and which cells are not NULL.
    pub fn into_parts(self) -> (String, Vec<usize>, Vec<bool>) {
        (self.text, self.ends, self.present)
    }
}

impl FromIterator<Value> for Cells {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Cells {
        let mut cells = Cells::default();
        values.into_iter().for_each(|value| cells.push_value(&value));
        cells
    }
}

impl<'a> FromIterator<Option<&'a str>> for Cells {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(texts: I) -> Cells {
        let mut cells = Cells::default();
        texts.into_iter().for_each(|text| cells.push(text));
        cells
    }
}
