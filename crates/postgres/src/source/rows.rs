//! Rows in COPY's text and binary formats.

use bokashi_mask::Cells;

use crate::escapes::{escape, unescape};

const BINARY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_TRAILER: &[u8] = &[0xff, 0xff];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wire {
    Text,
    /// Faster at both ends.
    Binary,
}

/// How a masked cell is written in the binary format.
#[derive(Debug, Clone, Copy)]
pub(super) enum Codec {
    Utf8,
    Integer { bytes: usize },
}

impl Wire {
    pub fn name(self) -> &'static str {
        match self {
            Wire::Text => "text",
            Wire::Binary => "binary",
        }
    }

    /// What stands before and after all the rows.
    pub fn frame(self) -> (&'static [u8], &'static [u8]) {
        match self {
            Wire::Text => (&[], &[]),
            Wire::Binary => (BINARY_HEADER, BINARY_TRAILER),
        }
    }
}

/// A chunk of whole rows. Any method gives `None` if the chunk is not what was asked for.
pub(super) struct Rows<'a> {
    wire: Wire,
    bytes: &'a [u8],
    width: usize,
    /// Where each field of each row starts, and where the row ends. A field has its length before
    /// it in the binary format, and a tab or line feed after it in text.
    bounds: Vec<usize>,
}

impl<'a> Rows<'a> {
    pub fn split(chunk: &'a [u8], wire: Wire, width: usize) -> Option<Rows<'a>> {
        let mut rows = Rows { wire, bytes: chunk, width, bounds: Vec::with_capacity(chunk.len() / 8) };
        match wire {
            Wire::Text => rows.split_text(),
            Wire::Binary => rows.split_binary(),
        }?;
        Some(rows)
    }

    fn split_text(&mut self) -> Option<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', self.bytes) {
            let before = self.bounds.len();
            self.bounds.push(start);
            self.bounds.extend(memchr::memchr_iter(b'\t', &self.bytes[start..end]).map(|tab| start + tab + 1));
            self.bounds.extend((self.width > 0).then_some(end + 1));
            (self.bounds.len() - before == self.width + 1).then_some(())?;
            start = end + 1;
        }
        (start == self.bytes.len()).then_some(())
    }

    fn split_binary(&mut self) -> Option<()> {
        // No row can start like the header or the trailer: neither is a possible number of fields.
        let mut at = if self.bytes.starts_with(BINARY_HEADER) { BINARY_HEADER.len() } else { 0 };
        while !matches!(self.bytes.get(at..)?, [] | BINARY_TRAILER) {
            (usize::from(u16::from_be_bytes(*self.bytes[at..].first_chunk()?)) == self.width).then_some(())?;
            at += 2;
            for _ in 0..self.width {
                self.bounds.push(at);
                at += 4 + i32::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?).max(0) as usize;
            }
            self.bounds.push(at);
        }
        Some(())
    }

    pub fn count(&self) -> usize {
        self.bounds.len() / (self.width + 1)
    }

    fn each_row(&self) -> impl Iterator<Item = &[usize]> {
        self.bounds.chunks_exact(self.width + 1)
    }

    /// One column's fields, undecoded.
    pub fn bytes(&self, field: usize) -> impl Iterator<Item = &[u8]> {
        let (before, after) = if self.wire == Wire::Binary { (4, 0) } else { (0, 1) };
        self.each_row().map(move |bounds| &self.bytes[bounds[field] + before..bounds[field + 1] - after])
    }

    /// One column's values as text. They are gathered in `buffer`, to be validated in one pass.
    pub fn column<'b>(&self, field: usize, codec: Codec, buffer: &'b mut Vec<u8>) -> Option<Vec<Option<&'b str>>> {
        buffer.clear();
        let mut spans = Vec::with_capacity(self.count());
        for bounds in self.each_row() {
            let start = buffer.len();
            let is_present = self.decode(&self.bytes[bounds[field]..bounds[field + 1]], codec, buffer);
            spans.push(is_present.then_some(start..buffer.len()));
        }
        let text = simdutf8::basic::from_utf8(buffer).ok()?;
        Some(spans.into_iter().map(|span| text.get(span?)).collect())
    }

    /// Returns whether the field is not NULL.
    #[inline]
    fn decode(&self, field: &[u8], codec: Codec, out: &mut Vec<u8>) -> bool {
        match (self.wire, codec, field) {
            (Wire::Text, _, [b'\\', b'N', _]) | (Wire::Binary, _, [0xff, 0xff, 0xff, 0xff]) => return false,
            (Wire::Text, _, [text @ .., _]) if text.contains(&b'\\') => unescape(text, out),
            (Wire::Text, _, [text @ .., _]) | (Wire::Binary, Codec::Utf8, [_, _, _, _, text @ ..]) => {
                out.extend_from_slice(text)
            }
            (Wire::Binary, Codec::Integer { .. }, [_, _, _, _, first, rest @ ..]) => {
                let number = rest.iter().fold(i64::from(*first as i8), |number, byte| number << 8 | i64::from(*byte));
                out.extend_from_slice(number.to_string().as_bytes());
            }
            _ => return false,
        }
        true
    }

    /// The first `kept` fields of each row, as they were but for the masked ones.
    pub fn splice(&self, kept: usize, masked: &[(usize, Codec, Cells)]) -> Option<Vec<u8>> {
        let mut out =
            Vec::with_capacity(self.bytes.len() + masked.iter().map(|(_, _, cells)| cells.text().len()).sum::<usize>());
        for (row, bounds) in self.each_row().enumerate() {
            if self.wire == Wire::Binary {
                out.extend_from_slice(&(kept as u16).to_be_bytes());
            }
            let mut copied_to = bounds[0];
            for (field, codec, cells) in masked {
                out.extend_from_slice(&self.bytes[copied_to..bounds[*field]]);
                self.encode(cells.get(row), *codec, &mut out)?;
                copied_to = bounds[field + 1];
            }
            out.extend_from_slice(&self.bytes[copied_to..bounds[kept]]);
            if self.wire == Wire::Text {
                out.truncate(out.len() - usize::from(kept > 0));
                out.push(b'\n');
            }
        }
        Some(out)
    }

    #[inline]
    fn encode(&self, cell: Option<&str>, codec: Codec, out: &mut Vec<u8>) -> Option<()> {
        let mut with_length = |bytes: &[u8]| {
            out.extend_from_slice(&i32::try_from(bytes.len()).ok()?.to_be_bytes());
            out.extend_from_slice(bytes);
            Some(())
        };
        match (self.wire, codec, cell) {
            (Wire::Binary, Codec::Utf8, Some(text)) => with_length(text.as_bytes())?,
            (Wire::Binary, Codec::Integer { bytes }, Some(text)) => {
                with_length(&text.parse::<i64>().ok()?.to_be_bytes()[8 - bytes..])?
            }
            (Wire::Binary, _, None) => out.extend_from_slice(&[0xff; 4]),
            (Wire::Text, _, None) => out.extend_from_slice(b"\\N\t"),
            (Wire::Text, _, Some(text)) => {
                escape(text.as_bytes(), out);
                out.push(b'\t');
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Table = Vec<[Option<String>; 3]>;

    fn tables() -> impl Strategy<Value = Table> {
        prop::collection::vec(prop::array::uniform3(prop::option::of("[a山N.\\\\\t\n\r\x08\x0b\x0c]{0,4}")), 0..5)
    }

    fn wires() -> impl Strategy<Value = Wire> {
        prop::sample::select(&[Wire::Text, Wire::Binary][..])
    }

    /// As the server's manual describes the formats.
    fn written(table: &Table, wire: Wire) -> Vec<u8> {
        let text = |cell: &Option<String>| {
            let escapes = [("\\", r"\\"), ("\t", r"\t"), ("\n", r"\n"), ("\r", r"\r")];
            let escapes = escapes.into_iter().chain([("\x08", r"\b"), ("\x0b", r"\v"), ("\x0c", r"\f")]);
            cell.clone().map_or(r"\N".into(), |text| escapes.fold(text, |text, (from, to)| text.replace(from, to)))
        };
        let binary = |cell: &Option<String>| {
            cell.as_ref().map_or(vec![0xff; 4], |it| [&(it.len() as u32).to_be_bytes(), it.as_bytes()].concat())
        };
        let row = |row: &[Option<String>; 3]| match wire {
            Wire::Text => (row.each_ref().map(text).join("\t") + "\n").into_bytes(),
            Wire::Binary => [vec![0, 3], row.each_ref().map(binary).concat()].concat(),
        };
        table.iter().flat_map(row).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_a_field_moves_into_another_and_the_rest_stay(mut table in tables(), wire in wires(), to in 0..3usize) {
            let (stream, mut buffer) = ([wire.frame().0, &written(&table, wire), wire.frame().1].concat(), Vec::new());
            let rows = Rows::split(&stream, wire, 3).unwrap();
            let cells = Cells::from_iter(rows.column(1, Codec::Utf8, &mut buffer).unwrap());
            table.iter_mut().for_each(|row| row[to] = row[1].clone());
            prop_assert_eq!(rows.splice(3, &[(to, Codec::Utf8, cells)]), Some(written(&table, wire)));
        }

        #[test]
        fn fuzz_a_damaged_stream_is_refused_or_stays_well_formed(
            table in tables(),
            wire in wires(),
            (at, cut) in (any::<prop::sample::Index>(), 0..6usize),
            noise in prop::collection::vec(prop::sample::select(&b"\0\x01\x03\t\n\\N\x7f\x80\xff"[..]), 0..6),
            codec in prop::sample::select(&[Codec::Utf8, Codec::Integer { bytes: 4 }][..]),
        ) {
            let (mut stream, mut buffer) = (written(&table, wire), Vec::new());
            let at = at.index(stream.len() + 1);
            stream.splice(at..stream.len().min(at + cut), noise);
            if let Some(rows) = Rows::split(&stream, wire, 3)
                && let Some(cells) = rows.column(1, codec, &mut buffer)
                && let Some(spliced) = rows.splice(2, &[(1, codec, Cells::from_iter(cells))])
            {
                prop_assert_eq!(Rows::split(&spliced, wire, 2).map(|it| it.count()), Some(rows.count()));
                prop_assert!(wire == Wire::Binary || rows.count() == memchr::memchr_iter(b'\n', &stream).count());
            }
        }
    }
}
