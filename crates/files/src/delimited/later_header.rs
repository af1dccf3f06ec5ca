//! Finds a header among the rows, as where exports were joined or a sheet holds two tables.
//!
//! Below another table's header, personal cells would stand in clear columns.

use std::collections::HashMap;

use crate::labels::{self, Shape};

/// Another table's header is looked for in so many records after a blank one, since it may have a title.
pub(super) const REACH: usize = 3;

pub(super) enum LaterHeader {
    Repeated,
    Other,
}

/// The names of the first header.
pub(super) struct KnownNames {
    /// By their spelling in lower case.
    positions: HashMap<String, usize>,
    /// For each first byte, a bit for each length.
    lengths: Box<[u64; 256]>,
}

impl KnownNames {
    pub fn of(cells: &[String]) -> KnownNames {
        let mut known = KnownNames { positions: HashMap::new(), lengths: Box::new([0; 256]) };
        for (position, cell) in cells.iter().enumerate() {
            let Some(initial) = cell.bytes().next() else { continue };
            for initial in [initial.to_ascii_lowercase(), initial.to_ascii_uppercase()] {
                known.lengths[usize::from(initial)] |= 1 << (cell.len() % 64);
            }
            known.positions.insert(cell.to_ascii_lowercase(), position);
        }
        known
    }

    /// Takes a cell as it is in the file, and rules out nearly all without a look-up.
    #[inline]
    pub fn has(&self, cell: &str) -> bool {
        let mut bytes = cell.as_bytes();
        while let [b'"' | b' ', rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] | [rest @ .., b'"' | b' '] = bytes {
            bytes = rest;
        }
        bytes.first().is_some_and(|initial| self.lengths[usize::from(*initial)] >> (bytes.len() % 64) & 1 == 1)
            && self.position(cell).is_some()
    }

    fn position(&self, cell: &str) -> Option<usize> {
        self.positions.get(&bare(cell).to_ascii_lowercase()).copied()
    }

    /// `cells` are a record's, as they are in the file. Under a single column a name is just a value.
    #[cold]
    pub fn judge<'a>(&self, cells: impl Iterator<Item = &'a str> + Clone) -> Option<LaterHeader> {
        let filled = cells.map(bare).enumerate().filter(|(_, cell)| !cell.is_empty());
        let (count, enough) = (filled.clone().count(), |count: usize| count.div_ceil(2).max(2));
        let known = filled.clone().filter_map(|(at, cell)| Some((at, self.position(cell)?)));
        if count > 1
            && count == self.positions.len()
            && known.clone().filter(|(at, usual)| at == usual).count() == count
        {
            return Some(LaterHeader::Repeated);
        }
        let has_moved =
            known.clone().count() >= enough(self.positions.len()) && known.clone().any(|(at, usual)| at != usual);
        let is_name = |(_, cell): &(usize, &str)| self.position(cell).is_some() || labels::is_usual_name(cell);
        let has_new_names = || {
            !filled.clone().any(|(_, cell)| Shape::of(cell).is_data())
                && filled.clone().filter(is_name).count() >= enough(count + 1)
        };
        (has_moved || has_new_names()).then_some(LaterHeader::Other)
    }
}

fn bare(cell: &str) -> &str {
    cell.trim_matches(['"', ' ', '\u{feff}'])
}

/// Whether the chunk's last lines hold one without text, so that the next chunk may start with a header.
pub(super) fn ends_in_gap(chunk: &[u8], separator: u8) -> bool {
    let lines = chunk.strip_suffix(b"\n").unwrap_or(chunk).rsplit(|byte| *byte == b'\n');
    lines.take(REACH).any(|line| line.iter().all(|byte| [separator, b'\r'].contains(byte)))
}
