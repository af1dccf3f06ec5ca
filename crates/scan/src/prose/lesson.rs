//! Which forms of a tagged value are worth looking for in prose.

use std::collections::HashMap;
use std::ops::Range;

use bokashi_mask::known_names;
use serde_json::Value as Json;

use super::lexicon::{Entry, Form, Lesson, Role, STEP};
use super::text::{Script, Text};
use super::vocabulary::{is_common, is_family_name, is_particle};
use super::{dates, placeholder};
use crate::{Kind, NamePart, is_japanese, kind_keyed, values};

/// In bytes of letters. A longer value is prose itself.
pub(super) const LONGEST: usize = 240;
pub(super) const PHONE_ENDING: usize = 9;

/// What is known of the column that a value is from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub kind: Option<Kind>,
    pub part: Option<NamePart>,
    /// Whether it is masked only since no rule covers it, so that its plain words are most likely harmless.
    pub is_unclassified: bool,
}

/// A raw value, and what its mask gives. That is `None` for NULL, or if the mask cannot run here.
pub type Masked<'a> = (&'a str, Option<&'a str>);

/// Writes a lesson.
#[derive(Default)]
pub struct Teacher {
    pub lesson: Lesson,
    text: Text,
    /// Where the current replacement lies in the lesson.
    replacement: Range<usize>,
    kinds_by_key: HashMap<String, Option<Kind>>,
}

/// A name's given and family part. One that has no parts, such as a digest, stands for both.
pub(super) fn halves(name: &str) -> [&str; 2] {
    let mut words = name.split([' ', '　', ',']).filter(|it| !it.is_empty());
    match (words.next(), words.next_back()) {
        (Some(first), Some(last)) if is_japanese(name) || name.contains(',') => [last, first],
        (Some(first), Some(last)) => [first, last],
        _ => [name, name],
    }
}

pub(super) fn exact_digest(text: &Text, words: Range<usize>) -> u64 {
    Form::Exact.digest(text.as_str()[text.span(words)].to_lowercase().as_bytes())
}

impl Teacher {
    /// Those that `scan` knows and some more, for people who are in no table.
    pub(super) fn common_names() -> Lesson {
        let mut teacher = Teacher::default();
        teacher.replace_by(placeholder(Some(Kind::Name)));
        let [families, mut givens] = known_names();
        givens.extend(include_str!("words/given_names.txt").split_whitespace().map(String::from));
        for (names, role) in [(families, Role::Family), (givens, Role::Given)] {
            // Many a short name in kana is a word too, and `Price` is too often one.
            for name in names.iter().filter(|it| !it.starts_with(|c| matches!(c, 'ぁ'..='ヶ'))) {
                teacher.text.read(name);
                if role == Role::Given || !is_common(teacher.text.word(0)) || is_japanese(name) {
                    teacher.note(teacher.text.all(), role);
                }
            }
        }
        teacher.lesson
    }

    pub fn teach(&mut self, origin: Origin, (raw, masked): Masked) {
        if masked == Some(raw) {
            return;
        } else if raw.starts_with(['{', '['])
            && let Ok(document) = serde_json::from_str::<Json>(raw)
        {
            let masked = masked.and_then(|it| serde_json::from_str::<Json>(it).ok());
            let kind = origin.kind.filter(|it| *it != Kind::FreeText && document.is_array());
            return self.teach_leaves(Origin { kind, ..origin }, &document, masked.as_ref());
        } else if raw.len() > 4 * LONGEST {
            return;
        }
        self.text.read(raw);
        if self.text.words.is_empty() || self.text.all_letters().len() > LONGEST {
            return;
        }
        let usable = masked.map(str::trim).filter(|it| !it.is_empty() && it.len() <= u8::MAX.into());
        let replacement = usable.unwrap_or(placeholder(origin.kind));
        self.replace_by(replacement);
        let (text, all) = (&self.text, self.text.all());
        let digits = text.all_letters().iter().filter(|it| it.is_ascii_digit()).count();
        let (length, is_wide) = (text.letters(all.clone()).chars().count(), text.words[0].is_japanese());
        match origin.kind {
            Some(Kind::BirthDate) => {
                let digests = Vec::from_iter(dates::all(text).take(1).flat_map(|it| it.digests()));
                digests.into_iter().for_each(|digest| self.enter(digest, &all, Role::Number));
            }
            _ if digits == length => self.teach_number(origin.kind, digits),
            _ if text.as_str().contains('@') && all.len() > 1 && !text.as_str().trim().contains(' ') => {
                self.note_exactly(Role::Code)
            }
            Some(Kind::Name) if digits == 0 => self.teach_name(origin.part, replacement),
            Some(Kind::Username) if length >= 3 && !is_wide => {
                self.note_exactly(if all.len() > 1 { Role::Code } else { Role::Word })
            }
            _ if digits > 0 && length >= 6 && dates::all(text).all(|it| it.words.start > 0) => {
                self.note(all, Role::Code);
                self.teach_street(origin.kind, replacement);
            }
            _ if digits > 0 || (origin.is_unclassified && length < if is_wide { 12 } else { 16 }) => {}
            _ if all.len() > 1 && length >= 6 => self.note(all, Role::Phrase),
            Some(Kind::Username) if length >= 2 && is_wide => self.note(all, Role::Given),
            _ if length >= if is_wide { 3 } else { 4 } => self.note(all, Role::Word),
            _ => {}
        }
    }

    /// For a name that the source keeps in two columns.
    pub fn teach_pair(&mut self, given: Masked, family: Masked) {
        if [given, family].iter().any(|(raw, masked)| raw.trim().is_empty() || *masked == Some(raw)) {
            return;
        }
        let joined = |given: &str, family: &str| match is_japanese(family) {
            _ if given == family => given.into(),
            true => format!("{family} {given}"),
            false => format!("{given} {family}"),
        };
        let masked = given.1.zip(family.1).map(|(given, family)| joined(given, family));
        let raw = joined(given.0, family.0);
        self.teach(Origin { kind: Some(Kind::Name), ..Origin::default() }, (&raw, masked.as_deref()));
    }

    /// A document also holds settings, so a leaf counts only if its key or its shape shows it to be personal.
    fn teach_leaves(&mut self, origin: Origin, raw: &Json, masked: Option<&Json>) {
        let text = |leaf: &Json| leaf.as_str().map(String::from).or_else(|| leaf.as_number().map(|it| it.to_string()));
        match raw {
            Json::Array(all) => all
                .iter()
                .enumerate()
                .for_each(|(at, it)| self.teach_leaves(origin, it, masked.and_then(|it| it.get(at)))),
            Json::Object(members) => {
                // A key may be masked too, but it keeps its place.
                let mut others = masked.and_then(Json::as_object).into_iter().flat_map(|it| it.values());
                for (key, member) in members {
                    let kind = *self.kinds_by_key.entry(key.clone()).or_insert_with(|| kind_keyed(key));
                    self.teach_leaves(Origin { kind, part: NamePart::of(key), ..origin }, member, others.next());
                }
            }
            _ if masked == Some(raw) => {}
            leaf => {
                let Some(leaf) = text(leaf).filter(|it| it.len() <= 4 * LONGEST) else { return };
                if let Some(kind) = origin.kind.filter(|it| *it != Kind::FreeText).or_else(|| values::kind_of(&leaf)) {
                    self.teach(Origin { kind: Some(kind), ..origin }, (&leaf, masked.and_then(text).as_deref()));
                }
            }
        }
    }

    fn teach_number(&mut self, kind: Option<Kind>, digits: usize) {
        let (text, all) = (&self.text, self.text.all());
        let fewest = match kind {
            Some(Kind::PostalCode) => 5,
            Some(Kind::IdNumber | Kind::BankAccount | Kind::Credential | Kind::Username) => 6,
            Some(Kind::Phone) => 7,
            Some(Kind::IpAddress) => return self.note_exactly(Role::Number),
            Some(Kind::Income) => return,
            // Any other date is some event's too.
            _ if all.len() > 1 && dates::all(text).next().is_some() => return,
            _ => 9,
        };
        if digits < fewest || text.all_letters().iter().all(|it| *it == text.all_letters()[0]) {
            return;
        }
        if kind == Some(Kind::Phone) && digits >= PHONE_ENDING {
            self.enter(Form::PhoneEnding.digest(&text.all_letters()[digits - PHONE_ENDING..]), &all, Role::Number);
        }
        self.note(all, Role::Number);
    }

    /// People often write an address without its town.
    fn teach_street(&mut self, kind: Option<Kind>, replacement: &str) {
        let text = &self.text;
        let Some(end) = (2..text.words.len()).find(|&at| text.gap(at).contains([',', '\n'])) else { return };
        let has = |script| text.words[..end].iter().any(|it| it.script == script);
        if kind == Some(Kind::Address) && has(Script::Digit) && has(Script::Latin) && text.letters(0..end).len() >= 8 {
            self.replace_by(replacement.split([',', '\n']).next().unwrap_or(replacement));
            self.note(0..end, Role::Code);
        }
    }

    fn teach_name(&mut self, part: Option<NamePart>, replacement: &str) {
        let text = &self.text;
        let starts = (0..text.words.len()).filter(|&at| at == 0 || text.gap(at).contains([' ', ',', '・']));
        let starts = Vec::from_iter(starts.chain([text.words.len()]));
        let mut pieces = Vec::from_iter(starts.windows(2).map(|it| it[0]..it[1]));
        let (all, is_wide) = (text.all(), text.words[0].is_japanese());
        let is_family_first = is_wide && !text.as_str().contains('・') || text.as_str().contains(',');
        pieces.retain(|it| is_wide || text.letters(it.clone()).len() > 1 && !is_particle(text.letters(it.clone())));
        let own_role = if part == Some(NamePart::Given) { Role::Given } else { Role::Family };
        let is_kanji = text.words[0].script == Script::Kanji;
        let [given, family] = halves(replacement);
        match (part, &pieces[..]) {
            (None, [_]) if is_wide && all.len() >= if is_kanji { 3 } else { 5 } => {
                // Nothing shows where the family name ends. Most have two kanji, and in a long name some three.
                let known = (1..all.len()).rev().find(|&end| is_family_name(text.letters(0..end)));
                let guesses = [2, 3].into_iter().filter(|end| is_kanji && (*end == 2 || all.len() >= 5));
                self.note(all.clone(), Role::FullName);
                for end in known.map_or(Vec::from_iter(guesses), |it| vec![it]) {
                    self.note_parts([(0..end, Role::Family, family), (end..all.end, Role::Given, given)]);
                }
            }
            (_, [] | [_]) if starts.len() == 2 => self.note(all, own_role),
            (Some(_), _) => {
                self.note(all, Role::FullName);
                pieces.iter().for_each(|piece| self.note(piece.clone(), own_role));
            }
            (None, _) => {
                self.note(all, Role::FullName);
                let last = if is_family_first { 0 } else { pieces.len().saturating_sub(1) };
                let part = |(at, piece): (usize, &Range<usize>)| match at == last {
                    true => (piece.clone(), Role::Family, family),
                    false => (piece.clone(), Role::Given, given),
                };
                self.note_parts(pieces.iter().enumerate().map(part));
            }
        }
    }

    fn note_parts<'a>(&mut self, parts: impl IntoIterator<Item = (Range<usize>, Role, &'a str)>) {
        for (words, role, replacement) in parts {
            self.replace_by(replacement);
            self.note(words.clone(), role);
            // Either half of `Lloyd-Webber` may stand alone.
            if (words.start + 1..words.end).any(|at| self.text.gap(at) == "-") {
                words.for_each(|at| self.note(at..at + 1, role));
            }
        }
    }

    fn replace_by(&mut self, replacement: &str) {
        let all = &mut self.lesson.replacements;
        self.replacement = all.len()..all.len() + replacement.len();
        all.push_str(replacement);
    }

    fn enter(&mut self, digest: u64, words: &Range<usize>, role: Role) {
        let (at, length) = (self.replacement.start as u32, self.replacement.len() as u8);
        let is_hiragana = self.text.words[words.start].script == Script::Hiragana;
        let words = words.len().try_into().unwrap_or(u8::MAX);
        self.lesson.entries.push((digest, Entry { at, length, role, words, is_hiragana }));
    }

    /// Marks the letters and their beginnings in the filters, and returns their digest.
    fn mark(&mut self, words: Range<usize>) -> u64 {
        let letters = self.text.letters(words).as_bytes();
        let beginnings = (STEP..=letters.len()).step_by(STEP).map(|end| Form::Beginning.digest(&letters[..end]));
        let digest = Form::Letters.digest(letters);
        let mut marks = beginnings.chain([digest]);
        self.lesson.openings.extend(marks.next());
        self.lesson.marks.extend(marks);
        digest
    }

    fn note(&mut self, words: Range<usize>, role: Role) {
        if self.text.letters(words.clone()).len() > 1 {
            let digest = self.mark(words.clone());
            self.enter(digest, &words, role);
        }
    }

    fn note_exactly(&mut self, role: Role) {
        let all = self.text.all();
        self.mark(all.clone());
        self.lesson.marks.push(Form::ExactLetters.digest(self.text.all_letters()));
        self.enter(exact_digest(&self.text, all.clone()), &all, role);
    }
}
