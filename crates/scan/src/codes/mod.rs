//! Tells a code from a rare name. Both are single words that many rows repeat, so it takes a vocabulary.

mod full_names;
mod identifiers;
mod strays;

use std::collections::HashSet;
use std::sync::LazyLock;

pub(crate) use identifiers::are_identifiers;
use random_word::Lang;
pub use strays::Strays;

use crate::{Subject, names};

/// Shorter words are mostly abbreviations, unless they are spelt as names are.
const FEWEST_LETTERS: usize = 4;
const DIGITS_OF_A_YEAR: usize = 4;
/// In bytes. A longer text is prose.
const LONGEST_LABEL: usize = 40;
const ENDINGS: [&str; 14] = ["s", "es", "d", "ed", "ing", "ly", "able", "ment", "ion", "中", "部", "済", "費", "料"];
/// No one's name ends so.
const SURE_ENDINGS: [&str; 15] =
    ["tion", "tions", "ized", "ical", "ated", "済み", "待ち", "払い", "県", "府", "都", "区", "店", "課", "室"];

static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lists = [
        include_str!("words.txt"),
        include_str!("../prose/words/everyday_en.txt"),
        include_str!("../prose/words/everyday_ja.txt"),
    ];
    lists.into_iter().flat_map(str::split_whitespace).collect()
});

fn is_familiar(lower: &str) -> bool {
    let is_listed = |it: &str| it.len() >= FEWEST_LETTERS && WORDS.contains(it);
    let is_inflected = |word: &str| {
        let mut stems = ENDINGS.iter().filter_map(|ending| word.strip_suffix(ending));
        is_listed(word) || stems.any(|stem| is_listed(stem) || is_listed(&format!("{stem}e")))
    };
    // Many an English surname is two words too.
    let mut halves = (0..lower.len()).filter(|_| !lower.is_ascii()).filter_map(|at| lower.split_at_checked(at));
    WORDS.contains(lower)
        || is_inflected(lower)
        || ["un", "non", "未", "非", "再"].iter().filter_map(|it| lower.strip_prefix(it)).any(is_inflected)
        || SURE_ENDINGS.iter().any(|it| lower.ends_with(it))
        || halves.any(|(first, second)| is_listed(first) && is_inflected(second))
}

/// The dictionary has next to no proper nouns, but it has `smith` and `baker`. So it cannot vouch for a lone word.
fn is_dictionary_word(lower: &str) -> bool {
    static ENGLISH: LazyLock<HashSet<&str>> = LazyLock::new(|| random_word::all(Lang::En).iter().copied().collect());
    ENGLISH.contains(lower) || is_familiar(lower)
}

/// A name in Japanese is all kanji or all katakana, but for a few given names.
fn is_in_one_script(word: &str) -> bool {
    let all = |range: std::ops::RangeInclusive<char>| word.chars().all(|c| range.contains(&c));
    !crate::is_japanese(word) || all('\u{4e00}'..='\u{9fff}') || all('ァ'..='ー')
}

/// Whether none of its words is known, and one is long enough for a name.
fn is_unknown_code(value: &str) -> bool {
    let could_be_name = |it: &str| is_in_one_script(it) && !is_dictionary_word(&it.to_lowercase());
    let mut words = value.split(|c: char| !c.is_alphabetic()).filter(|it| it.chars().count() > 1);
    unfamiliar_words(value).next().is_some() && words.all(could_be_name)
}

/// As `Okonkwo` and `纐纈` are, and `NewFollower`, `GB` and `en` are not.
fn is_spelt_as_name(word: &str) -> bool {
    let has_no_case = word.chars().all(|c| !c.is_lowercase() && !c.is_uppercase());
    let is_capitalised = word.starts_with(char::is_uppercase) && word.chars().skip(1).all(char::is_lowercase);
    (has_no_case || is_capitalised) && word.chars().count() >= if word.is_ascii() { 3 } else { 2 }
}

fn unfamiliar_words(value: &str) -> impl Iterator<Item = &str> {
    let words = value.split(|c: char| !c.is_alphabetic());
    let is_camel_case = |it: &str| it.contains(char::is_lowercase) && it.chars().skip(1).any(char::is_uppercase);
    let is_long = move |it: &str| it.chars().count() >= FEWEST_LETTERS && !is_camel_case(it);
    words.filter(move |it| (is_spelt_as_name(it) || is_long(it)) && !is_familiar(&it.to_lowercase()))
}

pub(crate) fn is_familiar_phrase(value: &str) -> bool {
    unfamiliar_words(value).next().is_none() && value.matches(char::is_numeric).count() <= DIGITS_OF_A_YEAR
}

/// Whether a text in lower case has only everyday words, as `all products` has and `will young` has not.
pub(crate) fn is_plain_phrase(lower: &str) -> bool {
    lower.split_whitespace().all(is_familiar) && !lower.split_whitespace().any(full_names::is_known_name)
}

/// Whether these are the labels of a look-up table, such as `Paid` and `bank-transfer`. A few names could be words too,
/// so most must have an everyday word.
pub(crate) fn are_plain_labels(values: &[String]) -> bool {
    let words = |value: &str| {
        let words = value.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty());
        Vec::from_iter(words.map(str::to_lowercase))
    };
    let is_plain = |word: &String| {
        let is_long_word = || word.len() >= FEWEST_LETTERS && is_dictionary_word(word);
        (is_familiar(word) && word.is_ascii())
            || ((is_familiar(word) || is_long_word()) && !full_names::is_known_name(word))
    };
    let is_label = |value: &String| {
        value.len() <= LONGEST_LABEL
            && value.matches(char::is_numeric).count() <= 2
            && words(value).iter().all(is_plain)
    };
    let is_everyday = |value: &&String| words(value).iter().any(|it| is_plain_phrase(it));
    values.iter().all(is_label) && values.iter().filter(is_everyday).count() * 2 > values.len()
}

/// Whether one of a column's few values could be someone's name, for all that its spelling shows.
pub(crate) fn may_hide_name(subject: &Subject, values: &[&str]) -> bool {
    let column = subject.column;
    if names::is_geographic(column) {
        return false;
    }
    // Where the column's name vouches for its codes, only one that breaks their habit stands out.
    if names::is_code(column) || names::is_of_things(subject) {
        let lower = values.iter().filter(|it| it.is_ascii() && !it.contains(char::is_uppercase)).count();
        let stands_out = |value: &&str| unfamiliar_words(value).any(|it| it == *value && is_spelt_as_name(it));
        return lower > 0 && values.iter().any(stands_out);
    }
    values.iter().any(|value| unfamiliar_words(value).any(|it| it == *value || is_spelt_as_name(it)))
}

/// In lower case, the words of a harmless text that are worth looking for among the source's own people.
pub fn possible_names(subject: &Subject) -> HashSet<String> {
    // Places, brands and films are named after people.
    let has_namesakes = names::is_geographic(subject.column) || names::is_catalogue(subject);
    let values = subject.values.iter().filter(|it| !has_namesakes && !crate::harmless::is_uuid(it));
    values.flat_map(|it| unfamiliar_words(it)).map(str::to_lowercase).collect()
}
