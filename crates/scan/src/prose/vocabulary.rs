//! The words that may be someone's name, and mostly are not.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use bokashi_mask::known_names;
use foldhash::fast::FixedState;

use super::text::Text;

/// A `match` is quicker than a search of a list, and rustfmt would give each of its words a line.
macro_rules! listed {
    ($letters:expr, $($word:literal)+) => { matches!($letters, $($word)|+) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commonness {
    /// Such as `order`, `May` or `未来`. Alone, it is a name only beside a title.
    Everyday,
    /// Such as `mark` or `brown`. With a capital inside a sentence, it is a name.
    AlsoName,
    Rare,
}

/// As `Text` spells them.
fn letters_of(word: &str) -> String {
    if word.is_ascii() {
        word.to_ascii_lowercase()
    } else {
        String::from_utf8_lossy(Text::of(word).all_letters()).into()
    }
}

static WORDS: LazyLock<HashMap<String, Commonness, FixedState>> = LazyLock::new(|| {
    let lists = [
        (include_str!("words/everyday_en.txt"), Commonness::Everyday),
        (include_str!("words/everyday_ja.txt"), Commonness::Everyday),
        (include_str!("words/also_names.txt"), Commonness::AlsoName),
    ];
    lists.into_iter().flat_map(|(list, rank)| list.split_whitespace().map(move |it| (letters_of(it), rank))).collect()
});

pub(super) fn commonness(letters: &str) -> Commonness {
    // A plural or a verb's form is as common as its stem. `Williams` and `Harding` are not.
    let inflected = || {
        let stems = ["s", "ed", "d", "ing"].into_iter().filter_map(|ending| letters.strip_suffix(ending));
        let mut stems = stems.filter(|stem| stem.len() >= 4);
        stems.any(|stem| WORDS.get(stem) == Some(&Commonness::Everyday)).then_some(Commonness::AlsoName)
    };
    WORDS.get(letters).copied().or_else(inflected).unwrap_or(Commonness::Rare)
}

pub(super) fn is_common(letters: &str) -> bool {
    commonness(letters) != Commonness::Rare
}

/// Whether these words are more likely a phrase, as `will be` is, than the name that they spell.
pub(super) fn is_phrase<'a>(mut words: impl Iterator<Item = &'a str> + Clone) -> bool {
    words.clone().all(is_common) && words.any(|it| commonness(it) == Commonness::Everyday)
}

/// A title, a suffix or a link in a full name, which is nobody's name by itself.
pub(super) fn is_particle(letters: &str) -> bool {
    listed!(letters, "mr" "mrs" "ms" "miss" "dr" "prof" "sir" "jr" "sr" "ii" "iii" "iv" "md"
        "phd" "dds" "dvm" "esq" "van" "von" "de" "der" "den" "del" "della" "di" "da" "du" "la" "le"
        "bin" "al" "el")
}

/// It follows a person's name more often than a thing's.
pub(super) fn is_speech(letters: &str) -> bool {
    listed!(letters, "said" "says" "called" "wrote" "writes" "asked" "asks" "replied" "phoned" "rang"
        "emailed" "wants" "wanted" "told" "mentioned" "confirmed" "reported" "requested" "complained")
}

/// It shows that the word before it ends a phrase.
pub(super) fn is_link(letters: &str) -> bool {
    listed!(letters, "and" "about" "to" "on" "at" "that" "if" "who" "today" "yesterday")
}

/// It starts a place's name, which is often a person's after that.
pub(super) fn is_place(letters: &str) -> bool {
    listed!(letters, "san" "saint" "fort" "mount" "hurricane")
}

/// Of those that are also given names.
pub(super) fn is_month(letters: &str) -> bool {
    listed!(letters, "jan" "april" "may" "june" "august")
}

/// It stands beside a name so often that a model takes it for part of one.
pub(super) fn is_salutation(letters: &str) -> bool {
    listed!(letters, "hi" "hey" "hello" "dear" "regards" "sincerely" "thanks" "cheers" "please" "mr" "mrs" "ms" "dr" "drs"
        "doctor" "prof")
}

pub(super) fn is_determiner(letters: &str) -> bool {
    listed!(letters, "the" "a" "an" "this" "that" "my" "your" "his" "her" "our" "their" "its")
}

pub(super) fn is_family_name(letters: &str) -> bool {
    static FAMILIES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let [families, _] = known_names();
        families.iter().map(|it| letters_of(it)).collect()
    });
    FAMILIES.contains(letters)
}
