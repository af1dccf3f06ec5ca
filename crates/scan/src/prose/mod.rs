//! Replaces the personal data in prose, and keeps the rest.
//!
//! ```text
//! text --narrow--> words --+-- search   shapes, labels and titles --+--> finds --> the text, with each replaced
//!                          `-- known    the source's own values  ---'
//! tagged values --Teacher--> Lesson --> Lexicon
//! ```

mod dates;
mod eight;
mod filter;
mod known;
mod lesson;
mod lexicon;
mod narrow;
mod parts;
mod patterns;
mod people;
mod search;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod vocabulary;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ops::Range;

use bokashi_mask::Redactor;
pub use lesson::{Masked, Origin, Teacher};
pub use lexicon::{Full, Lexicon};
pub use parts::{Mention, mentions, name_parts};
use patterns::{PATTERNS, Patterns};
use search::Search;
use text::{Script, Text};

use crate::Kind;

/// In bytes. A text needs about ten times its own size while it is read.
const LONGEST_TEXT: usize = 16 << 20;

pub struct Prose {
    lexicon: Lexicon,
}

/// A part of the narrowed text, and what is to stand there.
struct Find<'a> {
    span: Range<usize>,
    replacement: &'a str,
    /// Whether it is one of the source's values.
    is_known: bool,
}

thread_local! {
    static WORKSPACE: RefCell<(Text, Option<Patterns>)> = RefCell::new((Text::default(), PATTERNS.clone()));
}

/// What stands for a value that no column's mask replaces.
fn placeholder(kind: Option<Kind>) -> &'static str {
    match kind {
        Some(Kind::Name) => "[name]",
        Some(Kind::Email) => "[email]",
        Some(Kind::Phone) => "[phone]",
        Some(Kind::PostalCode) => "[postal_code]",
        Some(Kind::Address) => "[address]",
        Some(Kind::BirthDate) => "[birth_date]",
        Some(Kind::IdNumber) => "[id_number]",
        Some(Kind::CardNumber) => "[card_number]",
        Some(Kind::BankAccount) => "[bank_account]",
        Some(Kind::IpAddress) => "[ip_address]",
        Some(Kind::Credential) => "[credential]",
        Some(Kind::Username) => "[username]",
        _ => "[masked]",
    }
}

/// Whether `scrub` leaves such a value on purpose, since it cannot be told from other prose.
pub fn is_left_alone(value: &str) -> bool {
    let text = Text::of(value);
    let is_all = |scripts: &[Script]| text.words.iter().all(|it| scripts.contains(&it.script));
    (is_all(&[Script::Latin]) && vocabulary::is_phrase(text.all().map(|at| text.word(at))))
        || (is_all(&[Script::Hiragana, Script::Katakana]) && text.words.len() < 5 && !value.contains(' '))
}

/// What a text should have been, if personal data could hide in it.
fn fault(text: &str) -> Option<&'static str> {
    let is_binary =
        text.strip_prefix(r"\x").is_some_and(|it| it.len() >= 2 && it.bytes().all(|it| it.is_ascii_hexdigit()));
    let garbled = memchr::memchr_iter(0xef, text.as_bytes()).filter(|&at| text[at..].starts_with('\u{fffd}')).count();
    match () {
        () if text.len() > LONGEST_TEXT => Some("text for `scrub`, which takes at most 16 MiB in a cell"),
        () if is_binary => Some("text for `scrub`, since it is binary"),
        () if garbled >= 4 && garbled * 10 > text.chars().count() => {
            Some("text for `scrub`, since much of it was in another encoding")
        }
        () => None,
    }
}

impl Prose {
    pub fn new(mut lexicon: Lexicon) -> Result<Prose, Full> {
        lexicon.absorb(&Teacher::common_names(), false)?;
        lexicon.close();
        Ok(Prose { lexicon })
    }

    /// In order, and none overlaps another.
    fn finds(&self, text: &mut Text, patterns: &Patterns, recognized: &[Range<usize>]) -> Vec<Find<'_>> {
        let (lexicon, names) = (&self.lexicon, people::recognized(text, recognized));
        let (finds, urls) = (Vec::with_capacity(16), Vec::new());
        let mut search = Search { patterns, lexicon, text, finds, names, urls };
        search.follow_cues();
        let mut matches = known::matches(lexicon, search.text);
        people::resolve(lexicon, search.text, &mut matches);
        search.follow_digits(&matches);
        let Search { mut finds, names, urls, .. } = search;
        people::strangers(text, names, &matches, &mut finds);
        finds.extend(matches.iter().map(|it| Find {
            span: with_signs(text.as_str(), text.span(it.words.clone()), it.replacement),
            replacement: it.replacement,
            is_known: true,
        }));
        let mut finds = merged(text.as_str(), finds);
        // What else such a URL holds most likely leads to the same person.
        let carries = |url: &Range<usize>| {
            finds.get(finds.partition_point(|it| it.span.end <= url.start)).is_some_and(|it| it.span.start < url.end)
        };
        let carriers = Vec::from_iter(urls.into_iter().filter(carries));
        if carriers.is_empty() {
            return finds;
        }
        finds.extend(carriers.into_iter().map(|span| Find { span, replacement: "[url]", is_known: false }));
        merged(text.as_str(), finds)
    }
}

/// A value is found by its letters, so this takes in the signs at its ends, such as the `+` of a phone or the `@` of a handle.
fn with_signs(text: &str, span: Range<usize>, replacement: &str) -> Range<usize> {
    let (before, own) = (&text[..span.start], &text[span.clone()]);
    let is_number = own.starts_with(|c: char| c.is_ascii_digit());
    let has_sign = (before.ends_with('@') && replacement.starts_with('@'))
        || (is_number && (before.ends_with('+') || (before.ends_with('(') && own.contains(')'))));
    span.start - usize::from(has_sign)..span.end
}

/// Finds that overlap become one, as do the words of a stranger's name. It gets the longest one's replacement, unless a known value is most of it.
fn merged<'a>(text: &str, mut finds: Vec<Find<'a>>) -> Vec<Find<'a>> {
    finds.sort_unstable_by_key(|it| (it.span.start, Reverse(it.span.end), !it.is_known, it.replacement));
    let mut all = Vec::<(Range<usize>, Find)>::with_capacity(finds.len());
    for find in finds {
        let is_same_name = |(whole, best): &(Range<usize>, Find)| {
            [best.replacement, find.replacement] == ["[name]"; 2]
                && matches!(&text[whole.end..find.span.start], "" | " ")
        };
        match all.last_mut().filter(|last| find.span.start < last.0.end || is_same_name(last)) {
            Some((whole, best)) => {
                whole.end = whole.end.max(find.span.end);
                // Part of an email address or a URL is another value than all of it.
                let is_exact = ["[email]", "[url]"].contains(&best.replacement);
                let weight = |it: &Find| it.span.len() * if it.is_known && !is_exact { 2 } else { 1 };
                if weight(&find) > weight(best) {
                    *best = find;
                }
            }
            None => all.push((find.span.clone(), find)),
        }
    }
    all.into_iter().map(|(span, best)| Find { span, ..best }).collect()
}

impl Redactor for Prose {
    fn redact(&self, original: &str, names: &[Range<usize>], out: &mut String) -> Result<(), String> {
        fault(original).map_or(Ok(()), Err)?;
        WORKSPACE.with_borrow_mut(|(text, patterns)| {
            let patterns = patterns.as_ref().ok_or("text for `scrub`, whose patterns did not compile")?;
            text.read(original);
            let mut copied_to = 0;
            for Find { span, replacement, .. } in self.finds(text, patterns, names) {
                let span = text.narrow.original(&span);
                out.extend([&original[copied_to..span.start.max(copied_to)], replacement]);
                copied_to = span.end.max(copied_to);
            }
            out.push_str(&original[copied_to..]);
            Ok(())
        })
    }
}
