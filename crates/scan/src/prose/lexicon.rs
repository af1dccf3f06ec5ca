//! A source's tagged values, as digests, each with what its own column's mask makes of it.
//!
//! A value costs about 30 bytes and its replacement. A filter of all values and their beginnings answers most
//! look-ups, so that the table is read only for a likely match.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::hash::BuildHasher;

use foldhash::{fast, quality};

/// A value's beginnings are marked at each multiple of so many bytes.
pub(super) const STEP: usize = 6;
/// The table grows a part at a time, so that it never needs twice its room.
const SHARDS: usize = 64;
const CHUNK: usize = 1 << 20;
const MOST_CHUNKS: usize = 4095;
/// In words of 64 bits.
const LARGEST_FILTER: usize = 1 << 22;
const FEW_MARKS: usize = 1 << 17;

/// What a value is, which says where a match counts. Of two with the same letters, the earlier wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// An address, or other text with digits. It counts wherever it stands.
    Code,
    Number,
    FullName,
    Phrase,
    Family,
    Given,
    /// A town, a login or the like.
    Word,
}

/// What a digest is taken of.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Letters,
    Beginning,
    /// With its punctuation. `ann.lee` is a login, and `Ann Lee` a name.
    Exact,
    /// The last digits, which are the same with and without a country's code.
    PhoneEnding,
    Birthday,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where its replacement lies.
    pub at: u32,
    pub length: u8,
    pub role: Role,
    /// How many words the value has.
    pub words: u8,
    pub is_hiragana: bool,
}

/// Some values, made ready on any core.
#[derive(Default)]
pub struct Lesson {
    pub(super) entries: Vec<(u64, Entry)>,
    pub(super) marks: Vec<u64>,
    pub(super) replacements: String,
}

pub struct Lexicon {
    shards: Vec<HashMap<u64, Entry, fast::FixedState>>,
    replacements: Vec<String>,
    /// Empty while the marks are few enough to wait in `marks`.
    filter: Vec<u64>,
    marks: Vec<u64>,
}

/// The replacements are past 4 GB.
#[derive(Debug)]
pub struct Full;

impl Form {
    #[inline]
    pub fn digest(self, bytes: &[u8]) -> u64 {
        quality::FixedState::with_seed(self as u64).hash_one(bytes)
    }
}

#[inline]
fn bits(digest: u64) -> u64 {
    1 << (digest >> 58) | 1 << (digest >> 52 & 63)
}

/// The smallest wins, whatever the order in which rows come. A stand-in is of more use than a blank.
fn rank(entry: &Entry, digest: u64, replacement: &str) -> impl Ord + use<> {
    let lot = quality::FixedState::with_seed(digest).hash_one(replacement);
    (entry.role, replacement.starts_with(['[', '*']), lot, entry.words, entry.is_hiragana)
}

fn replacement<'a>(chunks: &'a [String], entry: &Entry) -> &'a str {
    &chunks[entry.at as usize / CHUNK][entry.at as usize % CHUNK..][..entry.length.into()]
}

impl Default for Lexicon {
    fn default() -> Lexicon {
        let (replacements, filter, marks) = Default::default();
        Lexicon { shards: vec![HashMap::default(); SHARDS], replacements, filter, marks }
    }
}

impl Lexicon {
    pub fn learn(&mut self, lesson: &Lesson) -> Result<(), Full> {
        self.absorb(lesson, true)
    }

    pub(super) fn absorb(&mut self, lesson: &Lesson, may_replace: bool) -> Result<(), Full> {
        // The forms of one value share its replacement.
        let mut stored = None;
        for &(digest, entry) in &lesson.entries {
            let text = &lesson.replacements[entry.at as usize..][..entry.length.into()];
            let slot = self.shards[(digest >> 32) as usize % SHARDS].entry(digest);
            if let Slot::Occupied(known) = &slot
                && !(may_replace
                    && rank(&entry, digest, text)
                        < rank(known.get(), digest, replacement(&self.replacements, known.get())))
            {
                continue;
            }
            let at = match stored {
                Some((own, at)) if own == (entry.at, entry.length) => at,
                _ => store(&mut self.replacements, text)?,
            };
            stored = Some(((entry.at, entry.length), at));
            slot.insert_entry(Entry { at, ..entry });
        }
        self.marks.extend(&lesson.marks);
        if !self.filter.is_empty() || self.marks.len() > FEW_MARKS {
            self.mark(LARGEST_FILTER);
        }
        Ok(())
    }

    /// `words` is the size of the filter, if there is none yet.
    fn mark(&mut self, words: usize) {
        if self.filter.is_empty() {
            self.filter = vec![0; words];
        }
        let last = self.filter.len() - 1;
        self.marks.drain(..).for_each(|digest| self.filter[digest as usize & last] |= bits(digest));
    }

    /// Makes the filter as small as it can be, so that it stays in the processor's cache.
    pub(super) fn close(&mut self) {
        self.mark(self.marks.len().next_power_of_two());
        let ones: usize = self.filter.iter().map(|it| it.count_ones() as usize).sum();
        while self.filter.len() / 2 > ones / 6 {
            let upper = self.filter.split_off(self.filter.len() / 2);
            self.filter.iter_mut().zip(upper).for_each(|(word, other)| *word |= other);
        }
        self.filter.shrink_to_fit();
    }

    #[inline]
    pub(super) fn may_have(&self, digest: u64) -> bool {
        self.filter[digest as usize & (self.filter.len() - 1)] & bits(digest) == bits(digest)
    }

    pub(super) fn get(&self, digest: u64) -> Option<(Entry, &str)> {
        let entry = self.shards[(digest >> 32) as usize % SHARDS].get(&digest)?;
        Some((*entry, replacement(&self.replacements, entry)))
    }
}

fn store(chunks: &mut Vec<String>, text: &str) -> Result<u32, Full> {
    if chunks.last().is_none_or(|it| it.len() + text.len() >= CHUNK) {
        chunks.push(String::with_capacity(CHUNK));
    }
    let number = chunks.len() - 1;
    let at = number * CHUNK + chunks[number].len();
    chunks[number].push_str(text);
    if number < MOST_CHUNKS { Ok(at as u32) } else { Err(Full) }
}
