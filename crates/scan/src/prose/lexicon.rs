//! A source's tagged values, as digests, each with what its own column's mask makes of it.
//!
//! A value costs about 15 bytes for each of its forms, and its replacement. Filters of all values and their
//! beginnings answer most look-ups, so that the table is read only for a likely match.

use std::hash::BuildHasher;

use foldhash::{fast, quality};

use super::eight;
use super::filter::Filter;
use super::table::{MOST_WORDS, Table};

/// A value's beginnings are marked at each multiple of so many bytes.
pub(super) const STEP: usize = 6;
/// So many replacements are remembered, since fakes and placeholders come again and again.
const RECENT: usize = 1 << 16;
const CHUNK: usize = 1 << 20;
const MOST_CHUNKS: usize = 4095;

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
    /// The letters of a value that has an exact form.
    ExactLetters,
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
    pub(super) openings: Vec<u64>,
    pub(super) marks: Vec<u64>,
    pub(super) replacements: String,
}

pub struct Lexicon {
    table: Table,
    replacements: Vec<String>,
    /// Where some replacements lie, by their hash.
    recent: Vec<u32>,
    /// The first beginning of each value, or all of a shorter one. Every word is looked up here, so it is kept apart.
    pub(super) openings: Filter,
    /// The longer beginnings and values.
    pub(super) marks: Filter,
}

/// The replacements are past 4 GB.
#[derive(Debug)]
pub struct Full;

impl Form {
    #[inline]
    pub fn digest(self, bytes: &[u8]) -> u64 {
        match bytes.len() {
            ..=8 => self.short_digest(eight::first(bytes)),
            _ => quality::FixedState::with_seed(self as u64).hash_one(bytes),
        }
    }

    /// The same, for up to eight bytes.
    #[inline]
    pub fn short_digest(self, eight: u64) -> u64 {
        quality::FixedState::with_seed(self as u64).hash_one(eight)
    }
}

/// The smallest wins, whatever the order in which rows come. A stand-in is of more use than a blank.
fn rank(entry: &Entry, digest: u64, replacement: &str) -> impl Ord + use<> {
    let lot = quality::FixedState::with_seed(digest).hash_one(replacement);
    (entry.role, replacement.starts_with(['[', '*']), lot, entry.words.min(MOST_WORDS), entry.is_hiragana)
}

impl Default for Lexicon {
    fn default() -> Lexicon {
        let (table, replacements, openings, marks) = Default::default();
        Lexicon { table, replacements, recent: vec![0; RECENT], openings, marks }
    }
}

impl Lexicon {
    pub fn learn(&mut self, lesson: &Lesson) -> Result<(), Full> {
        self.absorb(lesson, true)
    }

    pub(super) fn absorb(&mut self, lesson: &Lesson, may_replace: bool) -> Result<(), Full> {
        let mut last = 0;
        for &(digest, entry) in &lesson.entries {
            let text = &lesson.replacements[entry.at as usize..][..entry.length.into()];
            let is_better = |known: Entry| {
                may_replace && rank(&entry, digest, text) < rank(&known, digest, self.replacement(&known))
            };
            if self.table.get(digest).is_none_or(is_better) {
                // The forms of one value share its replacement, or the start of that.
                last = if self.has_at(last, text) { last } else { self.store(text)? };
                self.table.set(digest, &Entry { at: last, ..entry });
            }
        }
        self.openings.add(&lesson.openings);
        self.marks.add(&lesson.marks);
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.openings.close();
        self.marks.close();
    }

    #[inline]
    pub(super) fn entry(&self, digest: u64) -> Option<Entry> {
        self.table.get(digest)
    }

    pub(super) fn replacement(&self, entry: &Entry) -> &str {
        &self.replacements[entry.at as usize / CHUNK][entry.at as usize % CHUNK..][..entry.length.into()]
    }

    pub(super) fn get(&self, digest: u64) -> Option<(Entry, &str)> {
        self.entry(digest).map(|entry| (entry, self.replacement(&entry)))
    }

    fn has_at(&self, at: u32, text: &str) -> bool {
        self.replacements.get(at as usize / CHUNK).is_some_and(|it| it[at as usize % CHUNK..].starts_with(text))
    }

    /// Returns where it lies.
    fn store(&mut self, text: &str) -> Result<u32, Full> {
        let slot = fast::FixedState::default().hash_one(text) as usize % RECENT;
        if !self.has_at(self.recent[slot], text) {
            let chunks = &mut self.replacements;
            if chunks.last().is_none_or(|it| it.len() + text.len() >= CHUNK) {
                chunks.push(String::with_capacity(CHUNK));
            }
            let number = Some(chunks.len() - 1).filter(|it| *it < MOST_CHUNKS).ok_or(Full)?;
            self.recent[slot] = (number * CHUNK + chunks[number].len()) as u32;
            chunks[number].push_str(text);
        }
        Ok(self.recent[slot])
    }
}
