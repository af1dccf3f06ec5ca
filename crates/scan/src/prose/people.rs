//! Names: those that a title or a greeting gives away, and the several mentions of one person in a text.

use std::ops::Range;

use super::known::{Match, acts_as_a_person, opens_sentence};
use super::lesson::halves;
use super::lexicon::{Form, Lexicon, Role};
use super::text::{Case, Script, Text, Word};
use super::vocabulary::{Commonness, commonness, is_common, is_month, is_particle, is_phrase, is_salutation};
use super::{Find, placeholder};
use crate::Kind;

/// So many of a text's people are remembered, to know them again by half of their name.
const REMEMBERED: usize = 64;
const MOST_WORDS: usize = 4;
const MOST_KANJI: usize = 6;
const MOST_KANA: usize = 16;

/// How much the words before a name prove.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Introduction {
    /// Such as `Mr` or `my name is`.
    Title,
    /// Such as `Dear`.
    Greeting,
    /// Such as `this is`, which any noun may follow.
    Hint,
}

fn is_initial(text: &Text, at: usize) -> bool {
    text.words[at].case == Case::Title && text.word(at).len() == 1
}

/// Whether a single letter is a word, and no initial.
fn is_word(text: &Text, at: usize) -> bool {
    matches!(text.word(at), "i" | "a") && !text.gap(at + 1).starts_with('.')
}

/// Whether a word and the one before it could be of one name.
fn is_joined(text: &Text, at: usize) -> bool {
    let is_latin = |at: usize| text.words.get(at).is_some_and(|it| it.script == Script::Latin);
    let follows =
        || matches!(text.gap(at), " " | "-" | "'") || (matches!(text.gap(at), ". " | ".") && is_initial(text, at - 1));
    at > 0 && is_latin(at) && is_latin(at - 1) && follows()
}

fn looks_like_a_name(text: &Text, at: usize) -> bool {
    let word = text.word(at);
    let is_a_noun = || ["tion", "tions", "ment", "ity", "ics", "ology"].iter().any(|it| word.ends_with(it));
    text.words[at].case == Case::Title
        && word.len() > 1
        && commonness(word) != Commonness::Everyday
        && !is_particle(word)
        && !is_a_noun()
}

/// Where a name that has come so far ends.
fn end_of_name(text: &Text, end: usize) -> usize {
    let goes_on = |at: &usize| {
        is_joined(text, *at) && (looks_like_a_name(text, *at) || is_initial(text, *at) || is_particle(text.word(*at)))
    };
    (end..)
        .take(MOST_WORDS)
        .take_while(goes_on)
        .filter(|&at| looks_like_a_name(text, at))
        .last()
        .map_or(end, |at| at + 1)
}

/// The name that starts at this word, after a title or a greeting.
pub(super) fn after(text: &mut Text, start: usize, introduction: Introduction) -> Option<Range<usize>> {
    let word = *text.words.get(start).filter(|it| it.script == Script::Latin && text.gap(start).len() <= 4)?;
    let (rank, end) = (commonness(text.word(start)), end_of_name(text, start + 1));
    if is_particle(text.word(start)) && end == start + 1
        || introduction != Introduction::Title && rank == Commonness::Everyday
    {
        return None;
    }
    text.words[start].is_addressed |= introduction != Introduction::Hint;
    let is_name = match introduction {
        Introduction::Title if is_initial(text, start) => true,
        Introduction::Title => rank == Commonness::Rare || (word.case == Case::Title && rank == Commonness::AlsoName),
        Introduction::Greeting => looks_like_a_name(text, start),
        Introduction::Hint => looks_like_a_name(text, start) && end > start + 1,
    };
    let is_second =
        |it: &usize| is_joined(text, *it) && text.words[*it].case == word.case && !is_common(text.word(*it));
    is_name.then(|| start..Some(start + 1).filter(is_second).map_or(end, |it| end.max(it + 1)))
}

/// The name that ends before this word, which is a Japanese honorific. A job title shows less, and gives none.
pub(super) fn before(text: &mut Text, end: usize, is_job_title: bool) -> Option<Range<usize>> {
    let last = end.checked_sub(1).filter(|_| matches!(text.gap(end), "" | " "))?;
    let script = text.words[last].script;
    text.words[last].is_addressed = true;
    let run = |last: usize, most: usize| {
        let start = last - text.run_around(&(last..last + 1), most - 1)[0];
        (start..last).rfind(|&at| text.word(at) == "様").map_or(start, |at| at + 1)..last + 1
    };
    let mut name = match script {
        _ if is_job_title => return None,
        Script::Kanji => run(last, MOST_KANJI + 2),
        Script::Katakana => run(last, MOST_KANA),
        Script::Latin => last..end,
        Script::Digit | Script::Hiragana => return None,
    };
    // `お客様` and `担当者様` name nobody. `花子様` does, although `お子様` does not.
    let is_role = script == Script::Kanji && "客者社店員屋皆各仕同".contains(text.word(last));
    if is_role || is_common(text.letters(name.clone())) || (name.len() > 2 && is_common(text.letters(end - 2..end))) {
        return None;
    }
    if script == Script::Kanji && name.len() > 2 && is_common(text.letters(name.start..name.start + 2)) {
        name.start += 2;
    } else if script == Script::Kanji && name.len() > MOST_KANJI {
        name.start = end - MOST_KANJI;
    } else if name.start > 0
        && !"様殿氏君".contains(text.word(name.start - 1))
        && matches!(text.gap(name.start), " " | "・")
        && text.words[name.start - 1].script == script
    {
        let other = if script == Script::Latin { name.start - 1..name.start } else { run(name.start - 1, MOST_KANA) };
        let is_half =
            (script != Script::Kanji || other.len().max(name.len()) <= 3) && !is_common(text.letters(other.clone()));
        name.start = if is_half { other.start } else { name.start };
    }
    Some(name)
}

/// The words of the names that a model has found, by their bytes in the original text.
pub(super) fn recognized(text: &mut Text, names: &[Range<usize>]) -> Vec<Range<usize>> {
    let original = |word: &Word| text.narrow.original(&(word.start()..word.end()));
    let words = |name: &Range<usize>| {
        text.words.partition_point(|it| original(it).end <= name.start)
            ..text.words.partition_point(|it| original(it).start < name.end)
    };
    let names = Vec::from_iter(names.iter().map(words).filter(|it| !it.is_empty()));
    // A model doubts many a word for its capital at the start of a sentence, or for the name beside it.
    let is_plain = |at: usize| {
        let (words, word) = (&names[at], text.letters(names[at].clone()));
        let is_alone = || {
            names.get(at + 1).is_none_or(|it| it.start != words.end)
                && names[..at].last().is_none_or(|it| it.end != words.start)
        };
        let is_unmarked = || !text.words[words.start].is_capitalised() || opens_sentence(text, words.start);
        is_salutation(word)
            || (word == "s" && text.gap(words.start).ends_with('\''))
            || (commonness(word) == Commonness::Everyday
                && !is_month(word)
                && is_alone()
                && is_unmarked()
                && !acts_as_a_person(text, words))
    };
    let names = Vec::from_iter((0..names.len()).filter(|&at| !is_plain(at)).map(|at| names[at].clone()));
    names.iter().for_each(|name| text.words[name.end - 1].is_addressed = true);
    names
}

/// Marks the kanji from this word on, which follow `担当`, as a likely name.
pub(super) fn in_charge(text: &mut Text, start: usize) {
    if text.words.get(start).is_some_and(|it| it.script == Script::Kanji) {
        let last = start + text.run_around(&(start..start + 1), MOST_KANJI)[1];
        text.words[last].is_addressed = true;
    }
}

/// Someone whom the text names in full.
struct Person<'a> {
    words: Range<usize>,
    /// What stands for the start of the name, and for its end.
    ends: [&'a str; 2],
}

/// Finds full names that are written in another order than the source's, or with another middle.
fn pair_up<'a>(lexicon: &'a Lexicon, text: &Text, matches: &mut [Match<'a>], people: &mut Vec<Person<'a>>) {
    for at in 1..matches.len() {
        let (one, other) = (matches[at - 1].words.clone(), matches[at].words.clone());
        let is_next = other.start == one.end && matches!(text.gap(one.end), " " | ", " | ",");
        let is_near = other.start == one.end + 1 && is_joined(text, one.end) && is_joined(text, other.start);
        let are_parts = matches[at - 1].is_name_part() && matches[at].is_name_part();
        let is_plain = || {
            !text.words[one.start].is_capitalised()
                && !matches[at - 1].is_sure
                && !matches[at].is_sure
                && (!text.gap(one.end).starts_with(',') || is_phrase((one.start..other.end).map(|at| text.word(at))))
        };
        if !are_parts || !(is_next || (is_near && text.words[one.end].is_capitalised())) || is_plain() {
            continue;
        }
        let full = |first: &Range<usize>, last: &Range<usize>| {
            let letters = [text.letters(first.clone()), text.letters(last.clone())].concat();
            let found = lexicon.get(Form::Letters.digest(letters.as_bytes()));
            found.filter(|(entry, _)| entry.role == Role::FullName).map(|(_, it)| ends(text, first, it))
        };
        if let Some(ends) = full(&one, &other).or_else(|| full(&other, &one).map(|[first, last]| [last, first])) {
            (matches[at - 1].is_sure, matches[at].is_sure) = (true, true);
            people.push(Person { words: one.start..other.end, ends });
        }
    }
}

fn ends<'a>(text: &Text, name: &Range<usize>, replacement: &'a str) -> [&'a str; 2] {
    let [given, family] = halves(replacement);
    let is_family_first =
        text.words[name.start].is_japanese() || (name.start + 1..name.end).any(|at| text.gap(at).contains(','));
    if is_family_first { [family, given] } else { [given, family] }
}

/// Makes each half of a name that of the person whom the text names in full, since many people share a family name.
pub(super) fn resolve<'a>(lexicon: &'a Lexicon, text: &Text, matches: &mut Vec<Match<'a>>) {
    let full = matches.iter().filter(|it| it.is_sure && it.role == Role::FullName);
    let mut people =
        Vec::from_iter(full.map(|it| Person { words: it.words.clone(), ends: ends(text, &it.words, it.replacement) }));
    pair_up(lexicon, text, matches, &mut people);
    people.sort_by_key(|it| it.words.start);
    for part in matches.iter_mut().filter(|it| it.is_name_part() && !people.is_empty()) {
        let (letters, word) = (text.letters(part.words.clone()), text.words[part.words.start]);
        let own = |person: &Person<'a>| match text.letters(person.words.clone()) {
            name if name.starts_with(letters)
                && (word.is_japanese() || text.word(person.words.start) == text.word(part.words.start)) =>
            {
                Some(person.ends[0])
            }
            name if name.ends_with(letters)
                && (word.is_japanese() || text.word(person.words.end - 1) == text.word(part.words.end - 1)) =>
            {
                Some(person.ends[1])
            }
            _ => None,
        };
        // The nearest earlier one is the likeliest.
        let (earlier, later) = people.split_at(people.partition_point(|it| it.words.start <= part.words.start));
        if let Some(replacement) = earlier.iter().rev().chain(later).take(REMEMBERED).find_map(own) {
            part.replacement = replacement;
            part.is_sure |= word.case == Case::Title || word.script == Script::Kanji;
        }
    }
    // `Mark Okonkwo` is a name even at the start of a sentence.
    for part in matches.iter_mut().filter(|it| it.is_name_part() && !it.is_sure) {
        let next = part.words.end;
        part.is_sure = looks_like_a_name(text, part.words.start)
            && is_joined(text, next)
            && looks_like_a_name(text, next)
            && !is_common(text.word(next));
    }
    let mut end = 0;
    matches.retain(|it| {
        it.is_sure && it.words.start >= end && {
            end = it.words.end;
            true
        }
    });
}

/// Replaces what no match covers of these `names`, of the names beside a match, and of their later mentions.
pub(super) fn strangers(text: &Text, mut names: Vec<Range<usize>>, matches: &[Match], finds: &mut Vec<Find>) {
    for Match { words, .. } in
        matches.iter().filter(|it| it.is_name_part() && text.words[it.words.start].case == Case::Title)
    {
        let has_given = is_joined(text, words.start)
            && looks_like_a_name(text, words.start - 1)
            && !is_common(text.word(words.start - 1));
        let name = words.start - usize::from(has_given)..end_of_name(text, words.end);
        names.extend((name != *words).then_some(name));
    }
    if names.is_empty() {
        return;
    }
    let mut is_stranger = vec![false; text.words.len()];
    for name in &names {
        // Japanese that runs on before a known family name is most likely a firm's or a department's.
        let first = matches.get(matches.partition_point(|it| it.words.start < name.start));
        let known = first.filter(|it| text.words[name.start].is_japanese() && it.role != Role::Given);
        is_stranger[known.map_or(name.start, |it| if it.words.start < name.end { it.words.start } else { name.start })
            ..name.end]
            .fill(true);
    }
    let is_telling =
        |at: &usize| is_stranger[*at] && text.words[*at].script == Script::Latin && looks_like_a_name(text, *at);
    let seen = Vec::from_iter(text.all().filter(is_telling).take(REMEMBERED).map(|at| text.word(at)));
    for at in text.all().filter(|&at| text.words[at].case == Case::Title && seen.contains(&text.word(at))) {
        is_stranger[at] = true;
    }
    for name in &names {
        let is_own = |at: &usize| is_initial(text, *at) && is_joined(text, at + 1) && !is_word(text, *at);
        (0..name.start).rev().take(MOST_WORDS).take_while(is_own).for_each(|at| is_stranger[at] = true);
    }
    matches.iter().for_each(|it| is_stranger[it.words.clone()].fill(false));
    let mut at = 0;
    while let Some(start) = is_stranger[at..].iter().position(|it| *it).map(|it| at + it) {
        let goes_on =
            |it: &usize| is_stranger[*it] && (is_joined(text, *it) || matches!(text.gap(*it), "" | " " | "・"));
        at = start + 1 + (start + 1..text.words.len()).take_while(goes_on).count();
        // An initial tells nothing alone, or beside a fake.
        let replacement = placeholder(Some(Kind::Name));
        let next = matches.partition_point(|it| it.words.start < at);
        let near = matches[next.saturating_sub(1)..].iter().take(2);
        let mut beside = near.filter(|it| it.words.end == start || it.words.start == at).peekable();
        if at > start + 1
            || !is_initial(text, start)
            || (beside.peek().is_some() && beside.all(|it| it.replacement == replacement))
        {
            finds.push(Find { span: text.span(start..at), replacement, is_known: false });
        }
    }
}
