//! Finds the cells of delimited text, 64 bytes at a time.
//!
//! Unlike the usual readers it tells `""` from nothing, keeps each cell's place so that unmasked
//! bytes can be copied as they are, and refuses broken quoting instead of guessing.

use std::borrow::Cow;
use std::ops::Range;

use wide::u8x16;

use super::fault::Cause;
use crate::processor::with_best_instructions;

#[derive(Debug, Default)]
pub(super) struct Records {
    pub records: Vec<Record>,
    /// Where each cell of each record ends.
    cell_ends: Vec<u32>,
    /// The record and position of each cell that has a line break.
    pub multiline: Vec<(usize, usize)>,
    pub has_quotes: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Record {
    start: u32,
    /// After its line break.
    end: u32,
    first_cell: u32,
    pub cells: u32,
}

impl Record {
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Records {
    /// With its quotes.
    #[inline(always)]
    pub fn cell(&self, record: &Record, position: usize) -> Range<usize> {
        let index = record.first_cell as usize + position;
        let start = if position == 0 { record.start } else { self.cell_ends[index - 1] + 1 };
        start as usize..self.cell_ends[index] as usize
    }

    /// The cell at this position in each record, if all have `width` cells. A record's first does not follow a separator.
    pub fn column(&self, position: usize, width: usize) -> Option<impl Iterator<Item = Range<usize>> + Clone> {
        let before = position.checked_sub(1).filter(|_| position < width)?;
        Some(self.ends_by_record(width)?.map(move |ends| ends[before] as usize + 1..ends[position] as usize))
    }

    /// Where each record's cells end, if all have `width` cells.
    #[inline]
    pub fn ends_by_record(&self, width: usize) -> Option<std::slice::ChunksExact<'_, u32>> {
        Some(self.cell_ends.get(..self.records.len() * width)?.chunks_exact(width))
    }

    #[cold]
    fn note_line_break(&mut self) {
        let first_cell = self.records.last().map_or(0, |last| last.first_cell + last.cells);
        let cell = (self.records.len(), self.cell_ends.len() - first_cell as usize);
        if self.multiline.last() != Some(&cell) {
            self.multiline.push(cell);
        }
    }

    /// Eight at a time, since a loop that ends with the separators would be mispredicted in every block.
    #[inline(always)]
    fn end_cells(&mut self, start: usize, mut separators: u64) {
        let count = self.cell_ends.len() + separators.count_ones() as usize;
        while separators != 0 {
            self.cell_ends.extend_from_slice(&std::array::from_fn::<_, 8, _>(|_| {
                let at = start as u32 + separators.trailing_zeros();
                separators &= separators.wrapping_sub(1);
                at
            }));
        }
        self.cell_ends.truncate(count);
    }

    /// Returns where the next record starts.
    #[inline(always)]
    fn end_record(&mut self, last_cell_end: usize, end: usize) -> usize {
        self.cell_ends.push(last_cell_end as u32);
        let (start, first_cell) = self.records.last().map_or((0, 0), |last| (last.end, last.first_cell + last.cells));
        self.records.push(Record {
            start,
            end: end as u32,
            first_cell,
            cells: self.cell_ends.len() as u32 - first_cell,
        });
        end
    }
}

/// A cell's value. Nothing is NULL, and `""` is the empty text.
#[inline]
pub(super) fn unquote(cell: &str) -> Option<Cow<'_, str>> {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('"') => Some(inner.replace("\"\"", "\"").into()),
        Some(inner) => Some(inner.into()),
        None => (!cell.is_empty()).then_some(cell.into()),
    }
}

/// The records before the first fault, and that fault with its offset.
///
/// A quote counts only at the start of a cell. LF, CRLF and CR each end a record.
pub(super) fn scan(text: &[u8], separator: u8) -> (Records, Option<(usize, Cause)>) {
    with_best_instructions(
        #[inline(always)]
        || scan_blocks(text, separator),
    )
}

#[inline(always)]
fn scan_blocks(text: &[u8], separator: u8) -> (Records, Option<(usize, Cause)>) {
    let mut found = Records { cell_ends: Vec::with_capacity(text.len() / 8), ..Records::default() };
    let (mut cell_start, mut resume_at, mut quoted) = (0, 0, false);
    let (blocks, rest) = text.as_chunks::<64>();
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    for (index, block) in blocks.iter().chain([&padded]).enumerate() {
        let (mut separators, mut others) = marks(block, separator);
        loop {
            // Those before the next quote or line break, or else all that are left.
            let before = separators & others.wrapping_sub(1) & !others;
            separators ^= before;
            if !quoted && before != 0 {
                found.end_cells(index * 64, before);
                cell_start = index * 64 + 64 - before.leading_zeros() as usize;
            }
            if others == 0 {
                break;
            }
            let at = index * 64 + others.trailing_zeros() as usize;
            others &= others - 1;
            match (quoted, text[at], text.get(at + 1)) {
                _ if at < resume_at => {}
                (true, b'"', Some(b'"')) => resume_at = at + 2,
                (true, b'"', None | Some(b'\n' | b'\r')) => quoted = false,
                (true, b'"', Some(&next)) if next == separator => quoted = false,
                (true, b'"', Some(_)) => return (found, Some((cell_start, Cause::TextAfterQuote))),
                (true, _, _) => found.note_line_break(),
                (false, b'"', _) => (quoted, found.has_quotes) = (at == cell_start, true),
                (false, byte, next) => {
                    cell_start = found.end_record(at, at + if (byte, next) == (b'\r', Some(&b'\n')) { 2 } else { 1 });
                    resume_at = cell_start;
                }
            }
        }
    }
    if quoted {
        return (found, Some((cell_start, Cause::UnclosedQuote)));
    }
    if found.records.last().map_or(0, |last| last.span().end) < text.len() {
        found.end_record(text.len(), text.len());
    }
    (found, None)
}

/// A bit for each separator, and one for each quote or line break.
#[inline(always)]
fn marks(block: &[u8; 64], separator: u8) -> (u64, u64) {
    let (mut separators, mut others) = (0, 0);
    for (index, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
        let is = |byte| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte));
        separators |= u64::from(is(separator).to_bitmask()) << (16 * index);
        others |= u64::from((is(b'"') | is(b'\n') | is(b'\r')).to_bitmask()) << (16 * index);
    }
    (separators, others)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::chunks::Chunks;
    use super::*;

    fn rows(text: &str) -> Option<Vec<Vec<String>>> {
        let (found, None) = scan(text.as_bytes(), b',') else { return None };
        let filled = found.records.iter().filter(|record| record.cells > 1 || !found.cell(record, 0).is_empty());
        let value = |record, position| unquote(&text[found.cell(record, position)]).unwrap_or_default().into_owned();
        Some(
            filled.map(|record| (0..record.cells as usize).map(|position| value(record, position)).collect()).collect(),
        )
    }

    const ANY_TEXT: &str = r#"(a|山|,|,|"|\n|\r\n|\r|,"a,\n""",|bbbbbbbbbbbbbbbbbbbbbbb){0,40}"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_whatever_is_accepted_reads_as_in_the_csv_crate(text in ANY_TEXT) {
            if let Some(rows) = rows(&text) {
                let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
                let expected: Vec<Vec<String>> = reader.into_deserialize().map(Result::unwrap).collect();
                prop_assert_eq!(rows, expected);
            }
        }

        #[test]
        fn fuzz_chunks_of_any_size_hold_the_same_records(text in ANY_TEXT, size in 1usize..50) {
            let chunks: Vec<String> = Chunks::new(text.as_bytes(), b',', size).map(|chunk| String::from_utf8(chunk.unwrap()).unwrap()).collect();
            prop_assert_eq!(&chunks.concat(), &text);
            let pieces: Option<Vec<_>> = chunks.iter().map(|chunk| rows(chunk)).collect();
            prop_assert_eq!(pieces.map(|pieces| pieces.concat()), rows(&text));
            let count = |text: &String| scan(text.as_bytes(), b',').0.records.len();
            prop_assert!(rows(&text).is_none() || chunks.iter().map(count).sum::<usize>() == count(&text));
        }
    }
}
