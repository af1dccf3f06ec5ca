//! Given and family names that stand alone, for the hunt in a finished copy. They go by `scrub`'s own rules, so that what
//! is hunted in a scrubbed text is what it should have replaced.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::LazyLock;

use super::known::{acts_as_a_person, is_sure};
use super::lexicon::{Entry, Form, Lexicon, Role};
use super::search::Search;
use super::text::{Script, Text};
use super::vocabulary::{is_common, is_particle};
use super::{LONGEST_TEXT, Origin, Prose, Teacher, WORKSPACE};

const MOST_KANJI: usize = 4;
const MOST_KANA: usize = 16;

/// A word that may be part of a name, and is neither a common word nor a common name.
pub struct Mention {
    /// In the original text.
    pub span: Range<usize>,
    pub digest: u64,
    /// Whether a title, a greeting or a verb shows that it names someone.
    pub is_person: bool,
}

/// Gives the digest of each part of a name.
pub fn name_parts(name: &str, origin: Origin, take: impl FnMut(u64)) {
    thread_local!(static TEACHER: RefCell<Teacher> = RefCell::default());
    TEACHER.with_borrow_mut(|teacher| {
        teacher.teach(origin, (name, None));
        let parts = teacher.lesson.entries.drain(..).filter(|(_, it)| matches!(it.role, Role::Family | Role::Given));
        parts.map(|(digest, _)| digest).for_each(take);
        teacher.lesson.openings.clear();
        teacher.lesson.marks.clear();
        teacher.lesson.replacements.clear();
    });
}

pub fn mentions(original: &str) -> Vec<Mention> {
    static COMMON: LazyLock<Option<Prose>> = LazyLock::new(|| Prose::new(Lexicon::default()).ok());
    WORKSPACE.with_borrow_mut(|(text, patterns)| {
        let (Some(patterns), Some(Prose { lexicon })) = (patterns, &*COMMON) else { return Vec::new() };
        text.read(&original[..original.floor_char_boundary(LONGEST_TEXT)]);
        let (finds, names, urls) = Default::default();
        Search { patterns, lexicon, text, finds, names, urls }.follow_cues();
        let digest = |words: &Range<usize>| Form::Letters.digest(text.letters(words.clone()).as_bytes());
        let mut found = Vec::new();
        for end in 1..=text.words.len() {
            let readings = match text.words[end - 1].script {
                Script::Latin => Vec::from_iter(latin(text, end)),
                Script::Kanji | Script::Katakana => japanese(text, end),
                Script::Digit | Script::Hiragana => continue,
            };
            if readings.iter().all(|(words, _)| lexicon.entry(digest(words)).is_none()) {
                let uncommon = readings.into_iter().filter(|(words, _)| !is_common(text.letters(words.clone())));
                found.extend(uncommon.map(|(words, is_person)| Mention {
                    span: text.narrow.original(&text.span(words.clone())),
                    digest: digest(&words),
                    is_person,
                }));
            }
        }
        found
    })
}

fn would_be_replaced(text: &Text, words: &Range<usize>) -> bool {
    let entry = Entry { at: 0, length: 0, role: Role::Given, words: words.len() as u8, is_hiragana: false };
    is_sure(text, words, &entry) == Some(true)
}

/// The name that ends before this word, and whether it acts as a person's.
fn latin(text: &Text, end: usize) -> Option<(Range<usize>, bool)> {
    let has_prefix = end > 1 && text.gap(end - 1) == "'" && text.word(end - 2).len() == 1;
    let words = end - 1 - usize::from(has_prefix)..end;
    let (first, letters) = (text.words[words.start], text.letters(words.clone()));
    if !(first.is_capitalised() || (first.is_addressed && !text.gap(words.start).ends_with('[')))
        || is_particle(letters)
    {
        return None;
    }
    // A digest's letters spell a short name now and then.
    let is_digit = |at: usize| text.words.get(at).is_some_and(|it| it.script == Script::Digit);
    let is_in_code = (text.gap(end).is_empty() && is_digit(end))
        || (text.gap(words.start).is_empty() && is_digit(words.start.wrapping_sub(1)));
    let is_person = acts_as_a_person(text, &words);
    (letters.len() + usize::from(is_person) >= 4 && !is_in_code && would_be_replaced(text, &words))
        .then_some((words, is_person))
}

/// Likewise. Nothing shows where a name starts in a run of kanji, so before an honorific each place counts.
fn japanese(text: &Text, end: usize) -> Vec<(Range<usize>, bool)> {
    let last = text.words[end - 1];
    let [before, after] = text.run_around(&(end - 1..end), MOST_KANA);
    let lengths = match (last.script, last.is_addressed) {
        (Script::Kanji, true) => 2..=MOST_KANJI.min(before + 1),
        // Beside a placeholder, it was part of a longer run when it was scrubbed.
        _ if after > 0 || text.gap(end - 1 - before).ends_with(']') || text.gap(end).starts_with('[') => {
            return Vec::new();
        }
        _ => (before + 1).max(3)..=before + 1,
    };
    let readings = lengths.map(|length| end - length..end).filter(|words| would_be_replaced(text, words));
    readings.map(|words| (words, last.is_addressed)).collect()
}
