//! Finds personal data by its shape, or by the words around it.

use std::net::Ipv6Addr;
use std::ops::Range;

use regex_automata::meta::Regex;

use super::known::Match;
use super::lesson::PHONE_ENDING;
use super::lexicon::{Form, Lexicon, Role};
use super::patterns::{Cue, LABELS, NumberShape, Patterns, within};
use super::text::{Script, Text};
use super::vocabulary::is_common;
use super::{Find, dates, people, placeholder};
use crate::Kind;
use crate::shapes::is_valid;

/// In bytes.
const LONGEST_LABEL: usize = 32;
const LONGEST_TOKEN: usize = 8192;

pub(super) struct Search<'a, 't> {
    pub patterns: &'t Patterns,
    pub lexicon: &'a Lexicon,
    pub text: &'t mut Text,
    pub finds: Vec<Find<'a>>,
    /// By their words.
    pub names: Vec<Range<usize>>,
    pub urls: Vec<Range<usize>>,
}

/// Where the characters that go on from `start` end.
fn end_of(text: &str, start: usize, goes_on: impl Fn(u8) -> bool) -> usize {
    start + text.as_bytes()[start..].iter().take(LONGEST_TOKEN).take_while(|it| goes_on(**it)).count()
}

/// Where a URL or a secret ends, without the punctuation of the sentence around it.
fn end_of_token(text: &str, start: usize, stops: &[u8]) -> usize {
    let end = end_of(text, start, |it| it.is_ascii_graphic() && !stops.contains(&it));
    start + text[start..end].trim_end_matches(['.', ',', ';', ':', ')', ']', '}', '\\']).len()
}

impl<'a> Search<'a, '_> {
    fn add(&mut self, span: Range<usize>, kind: Kind) {
        self.finds.push(Find { span, replacement: placeholder(Some(kind)), is_known: false });
    }

    pub fn follow_cues(&mut self) {
        let (patterns, mut at) = (self.patterns, 0);
        // A token or an address is searched once, however many cues it has.
        let (mut token_end, mut address_end) = (0, 0);
        loop {
            let text = self.text.as_str();
            let Some(found) = within(&patterns.cues, text, at..text.len()).next() else { return };
            let cue = found.range();
            at = cue.end;
            match patterns.meanings[found.pattern()] {
                Cue::NameFollows(introduction) => {
                    if &text[cue.clone()] == "Dr" && self.address(&patterns.street, &cue).is_some() {
                        continue;
                    }
                    let next = self.text.words_in(&cue).end;
                    self.names.extend(people::after(self.text, next, introduction));
                }
                // `様子` and `氏名` are words of their own.
                Cue::Honorific
                    if text[cue.clone()].ends_with(|c| "子式々相態主堂下名族".contains(c))
                        || &text[cue.clone()] == "さまざま" => {}
                meaning @ (Cue::Honorific | Cue::JobTitle) => {
                    let first = self.text.words_in(&cue).start;
                    self.names.extend(people::before(self.text, first, meaning == Cue::JobTitle));
                }
                Cue::InCharge => {
                    let next = self.text.words_in(&cue).end;
                    people::in_charge(self.text, next);
                }
                Cue::Street | Cue::Municipality if cue.start < address_end => {}
                Cue::Street => address_end = self.address(&patterns.street, &cue).unwrap_or(0),
                Cue::Municipality => address_end = self.address(&patterns.japanese_address, &cue).unwrap_or(0),
                Cue::AtSign => self.email(cue.start),
                Cue::Colons => self.ip_address(cue.start),
                Cue::Url if self.urls.last().is_some_and(|it| cue.start < it.end) => {}
                Cue::Url => {
                    // An escaped space or name inside it has become a plain one by now.
                    let (original, mut end) = (|at: usize| self.text.narrow.original(&(at..at + 1)).len(), cue.end);
                    loop {
                        end = end_of_token(text, end, b"<>\"'");
                        match text[end..].chars().next() {
                            Some(c) if original(end) == 3 * c.len_utf8() && (c == ' ' || !c.is_ascii()) => {
                                end += c.len_utf8()
                            }
                            _ => break self.urls.push(cue.start..end),
                        }
                    }
                }
                Cue::Secret | Cue::Token | Cue::PrivateKey if cue.start < token_end => {}
                Cue::Secret => token_end = self.secret(&cue).unwrap_or(0),
                Cue::Token => {
                    let part = cue.start..end_of(text, cue.start, |it| it.is_ascii_graphic());
                    token_end = part.end;
                    let found = Vec::from_iter(within(&patterns.token, text, part));
                    found.into_iter().for_each(|it| self.add(it.range(), Kind::Credential));
                }
                Cue::PrivateKey => {
                    let last = "PRIVATE KEY-----";
                    token_end = text[cue.end..].find(last).map_or(text.len(), |it| cue.end + it + last.len());
                    self.add(cue.start..token_end, Kind::Credential);
                }
            }
        }
    }

    /// Returns where it ends.
    fn address(&mut self, regex: &Regex, cue: &Range<usize>) -> Option<usize> {
        let (text, near) = (self.text.as_str(), self.text.widened(cue, [48, 48]));
        if !text[near.clone()].bytes().any(|it| it.is_ascii_digit()) && !text[near].contains('丁') {
            return None;
        }
        let found =
            within(regex, text, self.text.widened(cue, [64, 160])).find(|it| it.range().contains(&cue.start))?;
        self.add(found.range(), Kind::Address);
        Some(found.end())
    }

    fn email(&mut self, at: usize) {
        let (text, is_part) = (self.text.as_str(), |it: u8| it > b' ' && it != b'@' && it < 0xe0);
        let before = text.as_bytes()[..at].iter().rev().take(128).take_while(|it| is_part(**it)).count();
        let part = self.text.widened(&(at..at), [before, (end_of(text, at + 1, is_part) - at).min(256)]);
        // A connection string has a password before its `@`.
        if let Some((_, login)) =
            text[part.start..at].split_once("://").filter(|it| it.1.contains(':') && !it.1.contains('/'))
        {
            return self.add(at - login.len()..at, Kind::Credential);
        }
        let found = within(&self.patterns.email, text, part).find(|it| is_valid(Kind::Email, &text[it.range()]));
        if let Some(found) = found {
            let quotes = text[found.range()].bytes().take_while(|it| *it == b'\'').count();
            self.add(found.start() + quotes..found.end(), Kind::Email);
        }
    }

    fn ip_address(&mut self, at: usize) {
        let (bytes, is_part) = (self.text.as_str().as_bytes(), |it: &&u8| it.is_ascii_alphanumeric() || **it == b':');
        let start = at - bytes[..at].iter().rev().take(40).take_while(is_part).count();
        let end = at + bytes[at..].iter().take(40).take_while(is_part).count();
        let address = &self.text.as_str()[start..end];
        if address.len() >= 7 && address.contains(|c: char| c.is_ascii_digit()) && address.parse::<Ipv6Addr>().is_ok() {
            self.add(start..end, Kind::IpAddress);
        }
    }

    /// What follows `password:` or the like. Returns where it ends.
    fn secret(&mut self, label: &Range<usize>) -> Option<usize> {
        let text = self.text.as_str();
        let start = label.end + text[label.end..].find(|c| !" :\"'「".contains(c)).filter(|it| *it < 8)?;
        let stops: &[u8] = if text[label.clone()].ends_with('=') { b"\"'<&" } else { b"\"'<" };
        let quote = text[..start].bytes().next_back().filter(|it| b"\"'".contains(it));
        let closed = quote.map(|quote| end_of(text, start, |it| it != quote && it != b'\n'));
        let closed = closed.filter(|&end| text.as_bytes().get(end).copied() == quote);
        let secret = &text[start..closed.unwrap_or_else(|| end_of_token(text, start, stops))];
        // In `the password is wrong` it is none.
        let is_word = secret.bytes().all(|it| it.is_ascii_alphabetic());
        let is_prose =
            is_word && (text[label.clone()].ends_with(' ') && secret.len() < 16 || is_common(&secret.to_lowercase()));
        let span =
            Some(start..start + secret.len()).filter(|it| it.len() >= 3 && !is_prose && !secret.starts_with('['))?;
        self.add(span.clone(), Kind::Credential);
        Some(span.end)
    }

    pub fn follow_digits(&mut self, matches: &[Match]) {
        let mut at = 0;
        while let Some(start) = self.text.words[at..].iter().position(|it| it.script == Script::Digit).map(|it| at + it)
        {
            let text = &*self.text;
            let goes_on = |it: &usize| {
                let gap = text.gap(*it);
                text.words[*it].script == Script::Digit
                    && gap.len() <= 3
                    && gap.bytes().all(|it| b" -./()".contains(&it))
            };
            at = start + 1 + (start + 1..text.words.len()).take_while(goes_on).count();
            let known = matches[..matches.partition_point(|it| it.words.start <= start)].last();
            self.number(start..at, known.is_some_and(|it| it.words.end >= at && it.role <= Role::Number));
        }
    }

    /// The kind and the fewest digits of the last label before a place, if no other number stands between.
    fn label_before(&self, at: usize) -> Option<(Kind, usize)> {
        let (text, part) = (self.text.as_str(), self.text.widened(&(at..at), [LONGEST_LABEL, 0]));
        let label = within(&self.patterns.labels, text, part).last()?;
        let (kind, fewest, _) = LABELS[label.pattern()];
        (!text[label.end()..at].contains(|c: char| c.is_ascii_digit() || c == '。')).then_some((kind, fewest))
    }

    /// For groups of digits with little between them. `is_known` if one of the source's values covers them all.
    fn number(&mut self, words: Range<usize>, is_known: bool) {
        let (patterns, span) = (self.patterns, self.text.span(words.clone()));
        let (digits, first) = (self.text.letters(words.clone()).len(), words.start);
        let is_date = words.clone().filter(|&at| self.birthday(at)).count() > 0;
        let before = self.finds.len();
        let capitals = first
            .checked_sub(1)
            .map(|at| self.text.words[at])
            .filter(|it| it.is_capitalised() && it.end() - it.start() <= 2 && matches!(self.text.gap(first), "" | " "));
        if let Some(capitals) = capitals {
            self.shapes(&patterns.codes, self.text.widened(&(capitals.start()..span.end), [0, 42]), None);
        }
        if is_known {
            return;
        }
        if digits >= 7 || words.len() >= 4 {
            self.shapes(&patterns.numbers, self.text.widened(&span, [4, 0]), Some((digits, words.len())));
        }
        if digits >= 4 && !is_date && self.finds.len() == before {
            let start = capitals.filter(|it| it.end() == span.start).map_or(span.start, |it| it.start());
            let label = self.label_before(start).filter(|(kind, fewest)| *kind != Kind::BirthDate && digits >= *fewest);
            if let Some((kind, _)) = label {
                let sign = self.text.as_str()[..start].ends_with(['+', '(']);
                self.add_number(start - usize::from(sign)..span.end, kind);
            }
        }
    }

    /// `size` is how many digits and groups there are, if that is known.
    fn shapes(&mut self, shapes: &[NumberShape], part: Range<usize>, size: Option<(usize, usize)>) {
        let before = self.finds.len();
        for NumberShape { kind, fewest_digits, regex } in shapes {
            if size.is_some_and(|(digits, groups)| digits < *fewest_digits || (*kind == Kind::IpAddress && groups < 4))
            {
                continue;
            }
            let mut at = part.start;
            loop {
                let text = self.text.as_str();
                let Some(mut span) = within(regex, text, at..part.end).next().map(|it| it.range()) else { break };
                at = span.end;
                // An IBAN's shape takes in any capitals that follow it.
                while *kind == Kind::BankAccount && !is_valid(*kind, &text[span.clone()]) {
                    let Some(length) = text[span.clone()].rfind(' ').filter(|it| *it >= 15) else { break };
                    span.end = span.start + length;
                }
                let (head, tail) = (&text.as_bytes()[..span.start], &text.as_bytes()[span.end..]);
                let is_part = matches!(head, [.., b'0'..=b'9', b'.'])
                    || (*kind == Kind::IdNumber && size.is_some_and(|it| it == (16, 4)))
                    || (*kind == Kind::IpAddress && matches!(tail, [b'.', b'0'..=b'9', ..]))
                    || (*kind == Kind::PostalCode && (head.ends_with(b"-") || matches!(tail, [b'-', b'0'..=b'9', ..])));
                let is_covered = self.finds[before..]
                    .iter()
                    .rev()
                    .take(8)
                    .any(|it| it.span.start <= span.start && span.end <= it.span.end);
                if !is_part && !is_covered && is_valid(*kind, &text[span.clone()]) {
                    self.add_number(span, *kind);
                }
            }
        }
    }

    /// A phone is known with or without its country's code.
    fn add_number(&mut self, span: Range<usize>, kind: Kind) {
        let digits = self.text.letters(self.text.words_in(&span)).as_bytes();
        let ending = digits.len().checked_sub(PHONE_ENDING).filter(|_| kind == Kind::Phone);
        match ending.and_then(|start| self.lexicon.get(Form::PhoneEnding.digest(&digits[start..]))) {
            Some((_, replacement)) => self.finds.push(Find { span, replacement, is_known: false }),
            None => self.add(span, kind),
        }
    }

    /// Returns whether this word is the year of any date.
    fn birthday(&mut self, at: usize) -> bool {
        let Some(date) = dates::with_year_at(self.text, at) else { return false };
        let span = self.text.span(date.words.clone());
        let is_labelled = || {
            self.text.word(date.words.end) == "生"
                || self.label_before(span.start).is_some_and(|it| it.0 == Kind::BirthDate)
        };
        match date.digests().find_map(|it| self.lexicon.get(it)) {
            Some((_, replacement)) => self.finds.push(Find { span, replacement, is_known: true }),
            None if is_labelled() => self.add(span, Kind::BirthDate),
            None => {}
        }
        true
    }
}
