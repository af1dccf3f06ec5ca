//! Tells a key that names a field from one that is somebody's data. It decides masks' results, so it is frozen.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::known_names;

const LONGEST_FIELD_NAME: usize = 64;
/// Enough for a year, and too few for most IDs.
const MOST_DIGITS: usize = 4;
/// An address anywhere, though not `icon@2x.png`; or a phone, card or personal number and nothing else.
const PERSONAL: &str = r"(?x) [^\s@](@|＠|%40)([^\s@.0-9]|[0-9][^\s@.x])[^\s@]*\.\p{L}{2}
    | ^(tel:)?( \+[0-9][0-9\ ().-]{8,18} | 0[5789]0[0-9]{8} | [3-6][0-9]{14,15} | [0-9]{4}([\ -][0-9]{4}){2,3}
        | \(?([0-9]{3,4}[\ ).-]+[0-9]{2,4}|[0-9]{2}[\ ).-]+[0-9]{3,4})[\ .-][0-9]{4} )$";
/// Those that the lists of `fake` lack.
const MORE_GIVEN_NAMES: &str = "alex ann anne ben bob chris dan dave hanako hiroshi ichiro jane jim joe kate ken kenji \
    mike sam sakura takashi taro tom yuki";

struct Lexicon {
    personal: Option<Regex>,
    field_words: HashSet<&'static str>,
    families: HashSet<String>,
    givens: HashSet<String>,
}

static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let [families, mut givens] = known_names().map(|all| HashSet::from_iter(all.iter().map(|it| it.to_lowercase())));
    givens.extend(MORE_GIVEN_NAMES.split(' ').map(String::from));
    let field_words = include_str!("field_words.txt").split_whitespace().collect();
    Lexicon { personal: Regex::new(PERSONAL).ok(), field_words, families, givens }
});

/// In lower case. A capital after a small letter starts a word too.
pub(super) fn words(text: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for c in text.chars() {
        let starts = !previous.is_alphabetic() || (previous.is_lowercase() && c.is_uppercase());
        words.extend((c.is_alphabetic() && starts).then(String::new));
        words.last_mut().filter(|_| c.is_alphabetic()).into_iter().for_each(|word| word.extend(c.to_lowercase()));
        previous = c;
    }
    words
}

/// Each way to cut it in two.
fn cuts(word: &str) -> impl Iterator<Item = (&str, &str)> {
    word.char_indices().map(|(at, _)| word.split_at(at)).chain([(word, "")])
}

/// Whether it is surely about a person.
pub(super) fn is_personal(text: &str) -> bool {
    let Lexicon { personal, families, givens, .. } = &*LEXICON;
    let is_pair = |(family, given): (&str, &str)| families.contains(family) && givens.contains(given);
    let is_full_name = || match &words(text)[..] {
        [joined] => !joined.is_ascii() && cuts(joined).any(is_pair),
        [first, last] | [first, _, last] => is_pair((first, last)) || is_pair((last, first)),
        _ => false,
    };
    let is_one_word = || text.bytes().all(|byte| byte.is_ascii_lowercase());
    personal.as_ref().is_none_or(|regex| regex.is_match(text))
        || (text.len() <= LONGEST_FIELD_NAME && !is_one_word() && is_full_name())
}

/// Whether it reads as a programmer's name for a field. What cannot be told is not one.
pub(super) fn is_field_name(text: &str) -> bool {
    let Lexicon { field_words, families, givens, .. } = &*LEXICON;
    let digits = text.chars().filter(|c| c.is_numeric()).count();
    if text.chars().count() > LONGEST_FIELD_NAME || digits > MOST_DIGITS || is_personal(text) {
        return false;
    }
    let is_latin = |c: char| c.is_alphanumeric() && c < '\u{250}';
    // Japanese has no spaces, and a compound's last part says what it is.
    let is_compound = |word: &str| {
        let is_head = |(start, end): (&str, &str)| field_words.contains(end) && (end.len() > 3 || start.len() > 3);
        let is_family = |(start, _): (&str, &str)| start.len() > 3 && families.contains(start);
        !word.chars().all(is_latin) && cuts(word).any(is_head) && !cuts(word).any(is_family)
    };
    let is_common = |word: &String| word.len() == 1 || field_words.contains(&**word) || is_compound(word);
    let words = words(text);
    if words.iter().any(|word| !is_common(word) && (families.contains(word) || givens.contains(word))) {
        return false;
    }
    let is_small = text.is_ascii() && !text.contains(|c: char| c.is_ascii_uppercase());
    text.chars().all(|c| is_latin(c) || "_-$".contains(c))
        || (!text.chars().skip(1).any(|c| c == '@') && words.iter().all(is_common))
        || (is_small && !text.contains('@') && words.iter().any(|word| word.len() > 2 && is_common(word)))
}

/// How a key resembles the one that a path ends with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    /// It is that key, holds it as a word, or is a word that looks like it, as `cart` does like `card`.
    Namesake,
    Misspelling,
}

pub(super) fn likeness(written: &str, key: &str) -> Option<Likeness> {
    let (own, others) = (words(written), words(key));
    let [one, other] = [&own, &others].map(|words| words.concat());
    let mut letters = [&one, &other].map(|it| Vec::from_iter(it.chars()));
    let (length, is_as_long) = (letters[0].len().min(letters[1].len()), letters[0].len() == letters[1].len());
    letters.iter_mut().for_each(|letters| letters.sort_unstable());
    let is_within = |part: &[String], whole: &[String]| whole.windows(part.len()).any(|it| it == part);
    match strsim::osa_distance(&one, &other) {
        _ if length == 0 => None,
        0 if written == key.to_lowercase() || key.contains(char::is_numeric) => Some(Likeness::Namesake),
        0 => Some(Likeness::Misspelling),
        1 if length >= 6 || (length >= 4 && !is_as_long) || letters[0] == letters[1] => Some(Likeness::Misspelling),
        distance if distance <= length / 3 && length >= 4 => Some(Likeness::Namesake),
        _ => (is_within(&own, &others) || is_within(&others, &own)).then_some(Likeness::Namesake),
    }
}
