//! All of a source's rare values in a fixed amount of memory: a Bloom filter, whose matches must be confirmed.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::needles::{
    LONGEST, SHORTEST, Weight, addresses, beginning, digits, folded, is_boundary, is_inside_address, unspaced, weigh,
};
use crate::{Nature, harmless, values};

/// In bytes. At 100 million values, one look-up in 3,000 is a false match.
const LARGEST: u64 = 256 << 20;
const SMALLEST: u64 = 1 << 20;
/// A value's bits lie in one block of so many words, which is one line of the processor's cache.
const BLOCK: usize = 8;
const BEGINNINGS: usize = 1 << 20;
/// A made-up value equals one with so many bits of information by no chance.
const UNGUESSABLE: f64 = 60.0;

/// A part of a cell that is worth looking for anywhere.
pub struct RareValue {
    pub digest: u64,
    /// Whether it is an address, a number or a token, which no namesake has.
    pub is_unique: bool,
}

/// It tells equal values, and keeps none.
#[derive(Clone, Default)]
pub struct Digester(RandomState);

pub struct Sieve {
    pub digester: Digester,
    words: Vec<AtomicU64>,
    /// By a digest of their first bytes, a bit for each length.
    lengths: Vec<[AtomicU64; 2]>,
}

/// How many values of its shape there are, as a power of two.
pub fn information(value: &str) -> f64 {
    let bits = |c: char| match c {
        '0'..='9' => 3.3,
        'a'..='z' | 'A'..='Z' => 4.7,
        _ if c.is_alphabetic() => 6.0,
        _ => 0.0,
    };
    // A document's keys are the same in every row.
    if value.starts_with('{') {
        leaves(value).flat_map(str::chars).map(bits).sum()
    } else {
        value.chars().map(bits).sum()
    }
}

/// The texts and numbers in a JSON document or an array, without its keys.
fn leaves(document: &str) -> impl Iterator<Item = &str> {
    let pieces = Vec::from_iter(document.split('"'));
    let is_key = Vec::from_iter((0..pieces.len()).map(|at| pieces.get(at + 1).is_some_and(|it| it.starts_with(':'))));
    let values = pieces.into_iter().enumerate().filter(move |(at, _)| at % 2 == 0 || !is_key[*at]);
    values.flat_map(|(at, piece)| piece.split(move |c| at % 2 == 0 && "{}[],:".contains(c))).map(str::trim)
}

fn rare_parts(cell: &str, nature: Nature, take: &mut dyn FnMut(&str, bool)) {
    let text = folded(cell);
    if text.contains('@') {
        addresses(&text).for_each(|address| take(address, true));
    }
    if cell.starts_with(['{', '[']) {
        // A document also holds keys and settings, which other tables may well have.
        for leaf in
            leaves(cell).filter(|it| it.len() >= SHORTEST && !it.starts_with(['{', '[']) && !harmless::is_uuid(it))
        {
            let kind = values::kind_of(leaf);
            kind.inspect(|kind| rare_parts(leaf, Nature { holds_names: *kind == crate::Kind::Name, ..nature }, take));
        }
    } else if let Some((weight @ (Weight::Telling | Weight::FullName), _)) = weigh(&text, nature) {
        take(&text, weight == Weight::Telling);
        // A number is often stored without its separators.
        digits(&text).filter(|bare| *bare != text).inspect(|bare| take(bare, true));
        unspaced(&text).filter(|_| weight == Weight::FullName).inspect(|name| take(name, false));
    }
}

impl Digester {
    pub fn rare_values(&self, cell: &str, nature: Nature, mut take: impl FnMut(RareValue)) {
        rare_parts(cell, nature, &mut |text, is_unique| {
            beginning(text).inspect(|it| take(RareValue { digest: self.0.hash_one(it), is_unique }));
        });
    }
}

impl Sieve {
    /// For a source of about so many bytes, or of an unknown size if that is 0.
    pub fn new(source_bytes: u64) -> Sieve {
        let bytes = if source_bytes == 0 { LARGEST / 2 } else { source_bytes.clamp(SMALLEST, LARGEST) };
        let words = std::iter::repeat_with(AtomicU64::default).take(bytes as usize / 8 / BLOCK * BLOCK).collect();
        Sieve {
            digester: Digester::default(),
            words,
            lengths: std::iter::repeat_with(Default::default).take(BEGINNINGS).collect(),
        }
    }

    fn bits(&self, digest: u64) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let block = (((digest >> 32) * (self.words.len() / BLOCK) as u64) >> 32) as usize * BLOCK;
        let mixed = digest.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.words[block..block + BLOCK]
            .iter()
            .zip(0..)
            .map(move |(word, at)| (word, 1 << (mixed >> (16 + 6 * at) & 63)))
    }

    fn lengths_at(&self, text: &str) -> Option<&[AtomicU64; 2]> {
        let start = u32::from_le_bytes(*text.as_bytes().first_chunk()?);
        self.lengths.get(start.wrapping_mul(0x9e37_79b1) as usize >> 12)
    }

    pub fn add_digest(&self, digest: u64) {
        for (word, bit) in self.bits(digest) {
            word.fetch_or(bit, Relaxed);
        }
    }

    pub fn may_have(&self, digest: u64) -> bool {
        self.bits(digest).all(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    /// Returns whether the cell has anything to look for.
    pub fn add(&self, cell: &str, nature: Nature) -> bool {
        let mut is_rare = false;
        rare_parts(cell, nature, &mut |text, _| {
            let Some((text, lengths)) = beginning(text).zip(self.lengths_at(text)) else { return };
            lengths[text.len() / 64].fetch_or(1 << (text.len() % 64), Relaxed);
            self.add_digest(self.digester.0.hash_one(text));
            is_rare = true;
        });
        is_rare
    }

    /// Gives the digest of each part that may be one of the values, and whether that is all of the cell. Where a part of
    /// the folded cell `is_made_up` by a mask, only what no mask could hit on counts.
    pub fn search(
        &self,
        cell: &str,
        mut is_made_up: impl FnMut(&str, Range<usize>) -> bool,
        mut note: impl FnMut(u64, bool),
    ) {
        let text = folded(cell);
        for start in (0..text.len()).filter(|&start| is_boundary(&text, start)) {
            let Some([short, long]) = self.lengths_at(&text[start..]) else { break };
            let mut lengths = u128::from(short.load(Relaxed)) | u128::from(long.load(Relaxed)) << 64;
            while lengths != 0 {
                let end = start + lengths.trailing_zeros() as usize;
                lengths &= lengths - 1;
                if end > text.len().min(start + LONGEST) {
                    break;
                }
                let Some(part) = text.get(start..end).filter(|_| is_boundary(&text, end)) else { continue };
                let digest = self.digester.0.hash_one(part);
                let is_telling = || {
                    information(part) >= UNGUESSABLE
                        && matches!(weigh(part, Nature::default()), Some((Weight::Telling, _)))
                };
                if self.may_have(digest)
                    && !is_inside_address(&text, start, part)
                    && (!is_made_up(&text, start..end) || (is_telling() && (part.contains('@') || !part.contains(' '))))
                {
                    note(digest, part.len() == text.len());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Nature, Sieve};

    fn is_found(raw: &str, cell: &str, is_made_up: bool) -> bool {
        let (sieve, mut is_found) = (Sieve::new(1), false);
        sieve.add(raw, Nature { holds_names: true, is_faked: false });
        sieve.search(cell, |_, _| is_made_up, |_, _| is_found = true);
        is_found
    }

    #[test]
    fn rare_values_are_found_anywhere_and_namesakes_of_fakes_are_not() {
        for (raw, cell) in [
            ("Ann Okonkwo", "rang ANN OKONKWO today"),
            ("090-1234-5678", r#"{"tel": "09012345678"}"#),
            (r#"{"to": "ann@example.com", "theme": "dark"}"#, "ann@example.com"),
        ] {
            assert!(is_found(raw, cell, false), "{raw}");
        }
        assert!(!is_found("Brown", "Brown", false) && !is_found(r#"{"theme": "dark"}"#, r#"{"theme": "dark"}"#, false));
        assert!(
            !is_found("All products", "includes all products", false) && is_found("Will Young", "will young", false)
        );
        assert!(!is_found("Ann Okonkwo", "Ann Okonkwo", true) && !is_found("090-1234-5678", "090-1234-5678", true));
        assert!(is_found("ann.okonkwo@example.com", "ann.okonkwo@example.com", true));
    }
}
