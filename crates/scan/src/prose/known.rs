//! Finds the source's own values, and tells a name from the word that is spelt like it.

use std::ops::Range;

use super::eight;
use super::lesson::{LONGEST, exact_digest};
use super::lexicon::{Entry, Form, Lexicon, Role, STEP};
use super::text::{Case, Script, Text, Word};
use super::vocabulary::{
    Commonness, commonness, is_common, is_determiner, is_link, is_month, is_phrase, is_place, is_speech,
};

/// In bytes. Words that are further apart are not of one value.
const WIDEST_GAP: usize = 8;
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
    let (mut found, mut end) = (Vec::with_capacity(8), 0);
    for first in text.all().step_by(64) {
        // With no branch on each word, the processor waits for many parts of the filter at once.
        let block = first..text.words.len().min(first + 64);
        let mut starts = block.fold(0u64, |all, at| all | u64::from(may_start(lexicon, text, at)) << (at - first));
        while starts != 0 {
            let start = first + starts.trailing_zeros() as usize;
            starts &= starts - 1;
            if start >= end
                && let Some(longest) = longest_at(lexicon, text, start)
            {
                end = if longest.is_sure { longest.words.end } else { end };
                found.push(longest);
            }
        }
    }
    found
}

/// A value has a beginning in the filter, unless it is too short for one.
#[inline]
fn may_start(lexicon: &Lexicon, text: &Text, at: usize) -> bool {
    let word = text.words[at];
    let letters = text.eight_letters(word.from);
    let length = |more: usize| text.words.get(at + more).map_or(STEP, |it| (it.to - word.from) as usize);
    let is_beginning = lexicon.openings.may_have(Form::Beginning.short_digest(eight::cut(letters, STEP)));
    // For a longer one it reads the same word of the filter each time, which is in the cache.
    let is_short_value = |length: usize| {
        let letters = eight::cut(letters, length) * u64::from(length < STEP);
        (length < STEP) & lexicon.openings.may_have(Form::Letters.short_digest(letters))
    };
    match word.is_japanese() {
        true if word.is_addressed || length(1) < STEP => true,
        true => is_beginning | ((word.script == Script::Kanji) & is_short_value(length(0))),
        false => is_beginning | is_short_value(length(0)) | is_short_value(length(1)) | (length(2) < STEP),
    }
}

#[inline]
fn longest_at<'a>(lexicon: &'a Lexicon, text: &Text, start: usize) -> Option<Match<'a>> {
    let (from, words) = (text.words[start].from, &text.words[start..]);
    let (mut longest, mut checked, mut previous_end) = (None::<Match>, 0, words[0].start());
    for (word, end) in words.iter().zip(start + 1..) {
        let length = (word.to - words[0].from) as usize;
        if length > LONGEST || word.start() - previous_end > WIDEST_GAP {
            break;
        }
        previous_end = word.end();
        if length >= checked + STEP {
            checked = length / STEP * STEP;
            let filter = if checked == STEP { &lexicon.openings } else { &lexicon.marks };
            if !filter.may_have(text.digest(Form::Beginning, from, checked)) {
                break;
            }
        }
        let is_lone_kanji = || word.script == Script::Kanji && text.run_around(&(start..end), 1) == [0, 0];
        if end == start + 1 && word.is_japanese() && !word.is_addressed && !is_lone_kanji() {
            continue;
        }
        let digest = text.digest(Form::Letters, from, length);
        let filter = if length < STEP { &lexicon.openings } else { &lexicon.marks };
        if !is_inside_kana(text, start..end)
            && filter.may_have(digest)
            && let Some(found) = judged(lexicon, text, start..end, digest)
            && (found.is_sure || longest.as_ref().is_none_or(|it| !it.is_sure))
        {
            longest = Some(found);
        }
    }
    longest
}

/// Whether it is a few kana amid others. Much of Japanese spells some name in that way, and none of it counts.
#[inline]
fn is_inside_kana(text: &Text, words: Range<usize>) -> bool {
    let around = words.start.checked_sub(1).and_then(|before| text.words.get(before..=words.end));
    let Some([before, own @ .., after]) = around else { return false };
    let (first, last) = (own[0], own[own.len() - 1]);
    matches!(first.script, Script::Hiragana | Script::Katakana)
        && own.len() < 5
        && !last.is_addressed
        && (before.script == first.script || after.script == last.script)
        && after.start() - before.end() == 3 * own.len()
        && own.iter().all(Word::is_japanese)
}

#[inline(never)]
fn judged<'a>(lexicon: &'a Lexicon, text: &Text, words: Range<usize>, digest: u64) -> Option<Match<'a>> {
    let judge = |digest| {
        let entry = lexicon.entry(digest)?;
        let is_sure = is_sure(text, &words, &entry)?;
        Some(Match { is_sure, words: words.clone(), role: entry.role, replacement: lexicon.replacement(&entry) })
    };
    let (first, plain) = (text.words[words.start], judge(digest));
    let is_written_as_a_name = first.case == Case::Title || first.is_japanese();
    if plain.as_ref().is_some_and(|it| it.is_sure && is_written_as_a_name)
        || !lexicon.marks.may_have(text.digest(Form::ExactLetters, first.from, text.letters(words.clone()).len()))
    {
        return plain;
    }
    judge(exact_digest(text, words.clone())).filter(|it| it.is_sure).or(plain)
}

/// `None` if it is no mention at all.
pub(super) fn is_sure(text: &Text, words: &Range<usize>, entry: &Entry) -> Option<bool> {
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
    let previous = words.start.wrapping_sub(1);
    // A word in capitals stands out only from others that are not.
    let is_capitalised = || {
        let neighbours = [previous, words.end].map(|at| text.words.get(at).map(|it| it.case));
        word.case == Case::Title || (word.case == Case::Upper && !neighbours.contains(&Some(Case::Upper)))
    };
    let acts_as_a_name = || acts_as_a_person(text, words) || (is_capitalised() && !opens_sentence(text, words.start));
    Some(match commonness(letters) {
        _ if before.ends_with('@') && role == Role::Word => true,
        _ if role != Role::Word && follows_a_place(text, words.start) => false,
        Commonness::Rare => letters.len() > 2 || (role != Role::Word && acts_as_a_name()),
        _ if role == Role::Word => false,
        Commonness::AlsoName => acts_as_a_name(),
        Commonness::Everyday if word.is_addressed => {
            word.is_capitalised() || matches!(text.word(previous), "mr" | "mrs" | "ms")
        }
        // A month does not speak.
        Commonness::Everyday => is_month(letters) && text.gap(words.end) == " " && is_speech(text.word(words.end)),
    })
}

/// As in `San Francisco`.
fn follows_a_place(text: &Text, at: usize) -> bool {
    at > 0 && text.words[at - 1].case == Case::Title && is_place(text.word(at - 1)) && text.gap(at) == " "
}

pub(super) fn opens_sentence(text: &Text, at: usize) -> bool {
    at == 0 || text.gap(at).bytes().any(|it| b".!?:\n\"*>[-".contains(&it))
}

/// Whether a title, a greeting or a verb shows that these Latin words name someone.
pub(super) fn acts_as_a_person(text: &Text, words: &Range<usize>) -> bool {
    let (word, previous, next) =
        (text.words[words.start], text.word(words.start.wrapping_sub(1)), text.word(words.end));
    let is_followed = text.gap(words.end) == " ";
    let speaks = || is_speech(next) && (!is_determiner(previous) || opens_sentence(text, words.start));
    let is_subject = || matches!(next, "has" | "had" | "needs") && word.case == Case::Title;
    let is_spoken_to = || {
        (matches!(previous, "with" | "ask" | "asked" | "tell" | "told" | "cc")
            || (previous == "to" && text.word(words.start.wrapping_sub(2)) == "according"))
            && text.gap(words.start) == " "
            && (!is_followed || is_link(next))
    };
    word.is_addressed || (is_followed && (speaks() || is_subject())) || is_spoken_to()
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
