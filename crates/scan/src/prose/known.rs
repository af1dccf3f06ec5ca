//! Finds the source's own values, and tells a name from the word that is spelt like it.

use std::ops::Range;

use super::lesson::{LONGEST, exact_digest};
use super::lexicon::{Entry, Form, Lexicon, Role, STEP};
use super::text::{Case, Script, Text};
use super::vocabulary::{Commonness, commonness, is_common, is_phrase};

/// In bytes. Words that are further apart are not of one value.
const WIDEST_GAP: usize = 8;
/// What follows a person's name more often than a thing's, and what comes before it.
const SPEECH: &str = "said says called wrote writes asked asks replied phoned rang emailed wants wanted told mentioned \
    confirmed reported requested complained";
const AUXILIARIES: &str = "has had needs";
const TOWARDS: &str = "with ask asked tell told cc";
const LINKS: &str = "and about to on at that if who today yesterday";
const DETERMINERS: &str = "the a an this that my your his her our their its";
/// After one of these, a family name is a place's or a firm's.
const PLACES: &str = "都道府県市区町村郡駅線港湾城寺川山島店支工商電建銀大空産";

#[derive(Clone)]
pub(super) struct Match<'a> {
    pub words: Range<usize>,
    pub role: Role,
    pub replacement: &'a str,
    /// Otherwise it counts only if the text names that person elsewhere, or beside another name.
    pub is_sure: bool,
}

impl Match<'_> {
    pub fn is_name_part(&self) -> bool {
        matches!(self.role, Role::Family | Role::Given)
    }
}

/// In order, and at each place the longest. One that is sure overlaps no later one.
pub(super) fn matches<'a>(lexicon: &'a Lexicon, text: &Text) -> Vec<Match<'a>> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < text.words.len() {
        let longest = longest_at(lexicon, text, start);
        start = longest.as_ref().filter(|it| it.is_sure).map_or(start + 1, |it| it.words.end);
        found.extend(longest);
    }
    found
}

#[inline]
fn longest_at<'a>(lexicon: &'a Lexicon, text: &Text, start: usize) -> Option<Match<'a>> {
    let (letters, words) = (&text.all_letters()[text.words[start].from as usize..], &text.words[start..]);
    let (mut longest, mut checked, mut previous_end) = (None::<Match>, 0, words[0].start());
    for (word, end) in words.iter().zip(start + 1..) {
        let length = (word.to - words[0].from) as usize;
        if length > LONGEST || word.start() - previous_end > WIDEST_GAP {
            break;
        }
        previous_end = word.end();
        if length >= checked + STEP {
            checked = length / STEP * STEP;
            if !lexicon.may_have(Form::Beginning.digest(&letters[..checked])) {
                break;
            }
        }
        let is_lone_kanji = || word.script == Script::Kanji && text.run_around(&(start..end), 1) == [0, 0];
        if end == start + 1 && word.is_japanese() && !word.is_addressed && !is_lone_kanji() {
            continue;
        }
        let digest = Form::Letters.digest(&letters[..length]);
        if lexicon.may_have(digest)
            && let Some(found) = judged(lexicon, text, start..end, digest)
            && (found.is_sure || longest.as_ref().is_none_or(|it| !it.is_sure))
        {
            longest = Some(found);
        }
    }
    longest
}

#[inline(never)]
fn judged<'a>(lexicon: &'a Lexicon, text: &Text, words: Range<usize>, digest: u64) -> Option<Match<'a>> {
    let judge = |digest| {
        let (entry, replacement) = lexicon.get(digest)?;
        Some(Match { is_sure: is_sure(text, &words, &entry)?, words: words.clone(), role: entry.role, replacement })
    };
    let (first, plain) = (text.words[words.start], judge(digest));
    let is_written_as_a_name = first.case == Case::Title || first.is_japanese();
    if plain.as_ref().is_some_and(|it| it.is_sure && is_written_as_a_name) {
        return plain;
    }
    judge(exact_digest(text, words.clone())).filter(|it| it.is_sure).or(plain)
}

/// `None` if it is no mention at all.
fn is_sure(text: &Text, words: &Range<usize>, entry: &Entry) -> Option<bool> {
    let gaps = || (words.start + 1..words.end).map(|at| (at, text.gap(at)));
    let own = &text.words[words.clone()];
    match entry.role {
        Role::Code => Some(true),
        Role::Number => is_whole_number(text, words, entry).then_some(true),
        Role::Phrase if own[0].is_japanese() => Some(true),
        Role::FullName if own[0].is_japanese() => {
            let is_spaced = gaps().any(|(_, gap)| !gap.is_empty());
            let fewest = if own[0].script == Script::Kanji || is_spaced { 3 } else { 5 };
            let is_joined = gaps().all(|(_, gap)| gap.chars().all(|c| " ・=\n".contains(c)));
            is_joined.then(|| own.len() >= fewest || stands_alone(text, words, entry))
        }
        _ if own[0].is_japanese() => gaps().all(|(_, gap)| gap.is_empty()).then(|| stands_alone(text, words, entry)),
        Role::FullName | Role::Phrase if own.len() > 1 => {
            // A full stop ends a sentence, unless it follows an initial or a title.
            let is_parted = |(at, gap): (usize, &str)| {
                gap.contains(['!', '?', ';', ':']) || (gap.starts_with(". ") && text.word(at - 1).len() > 3)
            };
            let is_plain = own.len() > entry.words.into() || is_phrase(words.clone().map(|at| text.word(at)));
            let is_titled = own.iter().all(|it| it.case == Case::Title);
            (entry.role == Role::Phrase || !gaps().any(is_parted)).then_some(is_titled || !is_plain).filter(|it| *it)
        }
        _ if own.len() > entry.words.into() || gaps().any(|(_, gap)| gap.len() > 1) => None,
        _ => is_a_name(text, words, entry.role),
    }
}

/// A short number must be grouped as its value is, and be no amount.
fn is_whole_number(text: &Text, words: &Range<usize>, entry: &Entry) -> bool {
    let is_joined = |at: usize, other: usize| {
        matches!(text.gap(at), "." | "," | "-") && text.words.get(other).is_some_and(|it| it.script == Script::Digit)
    };
    let is_short = text.letters(words.clone()).len() < 9;
    let is_amount = text.gap(words.start).ends_with(['$', '¥', '€', '£', '#']) || text.word(words.end) == "円";
    let is_part = is_joined(words.start, words.start.wrapping_sub(1)) || is_joined(words.end, words.end);
    (words.start + 1..words.end).all(|at| text.gap(at).chars().all(|c| " -./()".contains(c)))
        && !(is_short && (words.len() > entry.words.max(2).into() || is_amount || is_part))
}

/// For one word with spaces around it.
fn is_a_name(text: &Text, words: &Range<usize>, role: Role) -> Option<bool> {
    let (word, letters, before) = (text.words[words.start], text.letters(words.clone()), text.gap(words.start));
    // The `don` of `don't`, and the `ve` of `I've`.
    if (text.gap(words.end) == "'" && text.word(words.end) == "t") || (before == "'" && letters.len() <= 2) {
        return None;
    }
    let opens_sentence = words.start == 0 || before.contains(['.', '!', '?', ':', '\n', '"', '*', '>', '[', '-']);
    let is_in = |list: &str, at: usize| list.contains(text.word(at)) && list.split(' ').any(|it| it == text.word(at));
    let previous = words.start.wrapping_sub(1);
    // A word in capitals stands out only from others that are not.
    let is_capitalised = || {
        let neighbours = [previous, words.end].map(|at| text.words.get(at).map(|it| it.case));
        word.case == Case::Title || (word.case == Case::Upper && !neighbours.contains(&Some(Case::Upper)))
    };
    let speaks = || {
        text.gap(words.end) == " "
            && (is_in(SPEECH, words.end) && (opens_sentence || !is_in(DETERMINERS, previous))
                || is_in(AUXILIARIES, words.end) && word.case == Case::Title)
    };
    let is_spoken_to =
        || before == " " && is_in(TOWARDS, previous) && (text.gap(words.end) != " " || is_in(LINKS, words.end));
    let acts_as_a_name = || word.is_addressed || (!opens_sentence && is_capitalised()) || speaks() || is_spoken_to();
    Some(match commonness(letters) {
        _ if before.ends_with('@') && role == Role::Word => true,
        Commonness::Rare => letters.len() > 2 || (role != Role::Word && acts_as_a_name()),
        _ if role == Role::Word => false,
        Commonness::AlsoName => acts_as_a_name(),
        Commonness::Everyday => word.is_addressed && word.is_capitalised(),
    })
}

/// Japanese has no spaces, so a short name counts only where the script or an honorific marks it off.
fn stands_alone(text: &Text, words: &Range<usize>, entry: &Entry) -> bool {
    let (last, [before, after]) = (text.words[words.end - 1], text.run_around(words, 2));
    let is_everyday = is_common(text.letters(words.clone()));
    match text.words[words.start].script {
        Script::Kanji if last.is_addressed => {
            let starts_a_word = before == 0 || (before == 2 && is_common(text.letters(words.start - 2..words.start)));
            before != 1 && (words.len() > 1 || (starts_a_word && !is_everyday))
        }
        _ if is_everyday || words.len() == 1 => false,
        Script::Kanji if words.len() >= 4 => true,
        // Most words have two kanji, so with one left over the name is two halves of other words.
        Script::Kanji if entry.role == Role::Family => {
            matches!([before, after], [0, 0] | [2, 0])
                || ([before, after] == [0, 2] && !PLACES.contains(text.word(words.end)))
        }
        Script::Hiragana if last.is_addressed => words.len() > 2 || before == 0,
        Script::Hiragana => entry.is_hiragana && (words.len() >= 5 || (words.len() >= 3 && [before, after] == [0, 0])),
        Script::Katakana if words.len() >= 5 => true,
        Script::Katakana => [before, after] == [0, 0] && (words.len() >= 3 || last.is_addressed),
        _ => [before, after] == [0, 0],
    }
}
