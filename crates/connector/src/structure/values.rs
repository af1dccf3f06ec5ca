//! Finds the raw values of masked columns in the texts of a database's structure.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Words that tell of nobody, in whatever column they stand.
const COMMONPLACES: &str = "male female other unknown none null n/a yes true false 男性 女性 その他 不明 未設定";
/// A number of so many digits is no ordinary key or amount.
const LONG_NUMBER: usize = 12;

static ADDRESS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"[[:alnum:]._+-]*[[:alnum:]]@[[:alnum:]-]+(\\*\.[[:alnum:]-]+)+").ok());
static PHONE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[0-9]{2,4}[ -][0-9]{3,4}[ -][0-9]{4}").ok());

/// How unlikely it is that a text equals the value by chance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rarity {
    Commonplace,
    /// A number or a date.
    Figure,
    /// Such as `active` or `Okonkwo`.
    Word,
    /// Such as `Ann Smith` or `山田太郎`.
    Name,
    /// An address, a phone number or a token.
    Unique,
}

impl Rarity {
    /// `is_figure` if its column holds numbers or dates.
    pub fn of(value: &str, is_figure: bool) -> Rarity {
        let count = |is_it: fn(&char) -> bool| value.chars().filter(is_it).count();
        let (digits, letters) = (count(char::is_ascii_digit), count(|c| c.is_alphabetic()));
        let wide = count(|c| c.is_alphabetic() && *c >= '\u{2e80}');
        let is_varied = BTreeSet::from_iter(value.bytes().filter(u8::is_ascii_digit)).len() > 2;
        let is_date = matches!(value.as_bytes(), [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..]);
        let words = value.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).count();
        match () {
            _ if digits + letters + wide < 3 || "01234567890".contains(value) => Rarity::Commonplace,
            _ if COMMONPLACES.split(' ').any(|it| it.eq_ignore_ascii_case(value)) => Rarity::Commonplace,
            _ if is_date || (is_figure && (digits < LONG_NUMBER || value.contains('.'))) => Rarity::Figure,
            _ if (digits >= 7 && is_varied) || (value.contains('@') && words > 1) => Rarity::Unique,
            _ if letters == 0 => Rarity::Figure,
            _ if wide > 2 || (words > 1 && value.contains(|c: char| c.is_uppercase() || !c.is_ascii())) => Rarity::Name,
            _ if digits > 0 && value.len() >= 8 && !value.contains(' ') => Rarity::Name,
            _ => Rarity::Word,
        }
    }
}

pub fn is_commonplace(value: &str) -> bool {
    Rarity::of(value, false) == Rarity::Commonplace
}

/// Where the text has what looks like an email address, or `with_phones` like a phone number.
pub(super) fn lookalikes(text: &str, with_phones: bool) -> Vec<Range<usize>> {
    let addresses = text.contains('@').then(|| ADDRESS.iter());
    let patterns = addresses.into_iter().chain(with_phones.then(|| PHONE.iter())).flatten();
    patterns.flat_map(|pattern| pattern.find_iter(text).map(|it| it.range())).collect()
}

/// Whether a word can start or end there. Japanese has no spaces, so it can anywhere.
fn is_boundary(text: &str, at: usize) -> bool {
    let inside = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    text.is_char_boundary(at) && !(at > 0 && inside(at - 1) && inside(at))
}

/// Tells quickly whether a value stands in any of some texts.
pub struct Haystack<'a> {
    /// From each word's start, in order.
    suffixes: Vec<&'a [u8]>,
    pub longest: usize,
    pub has_digits: bool,
}

impl<'a> Haystack<'a> {
    /// The texts are in ASCII lower case.
    pub(super) fn of(texts: &'a BTreeSet<String>) -> Haystack<'a> {
        let starts =
            |text: &'a String| (0..text.len()).filter(|&at| is_boundary(text, at)).map(|at| &text.as_bytes()[at..]);
        let mut suffixes = Vec::from_iter(texts.iter().flat_map(starts));
        suffixes.sort_unstable();
        Haystack {
            suffixes,
            longest: texts.iter().map(String::len).max().unwrap_or(0),
            has_digits: texts.iter().any(|text| text.bytes().filter(u8::is_ascii_digit).count() > 2),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.suffixes.is_empty()
    }

    pub(super) fn holds(&self, value: &str) -> bool {
        if !(3..=self.longest).contains(&value.len()) {
            return false;
        }
        let lower = || value.bytes().map(|byte| byte.to_ascii_lowercase());
        let first = self.suffixes.partition_point(|suffix| suffix.iter().copied().lt(lower()));
        let start = self.suffixes.get(first).and_then(|suffix| suffix.get(..value.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(value.as_bytes()))
    }
}

/// A raw value of a masked column.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawValue {
    pub(super) text: String,
    pub(super) column: usize,
    pub(super) rarity: Rarity,
}

#[derive(Default)]
pub(super) struct RawValues {
    by_lower_case: BTreeMap<String, BTreeSet<RawValue>>,
    lengths: BTreeSet<usize>,
}

impl RawValues {
    pub fn add(&mut self, value: RawValue) {
        if value.rarity > Rarity::Commonplace {
            self.lengths.insert(value.text.len());
            self.by_lower_case.entry(value.text.to_ascii_lowercase()).or_default().insert(value);
        }
    }

    /// Where each stands in the text as whole words, in any letter case.
    pub fn within(&self, text: &str) -> Vec<(Range<usize>, &RawValue)> {
        let (lower, mut found) = (text.to_ascii_lowercase(), Vec::new());
        for start in (0..text.len()).filter(|&at| !self.lengths.is_empty() && is_boundary(text, at)) {
            for end in self.lengths.range(..=text.len() - start).map(|length| start + length) {
                let values = is_boundary(text, end).then(|| self.by_lower_case.get(&lower[start..end])).flatten();
                found.extend(values.into_iter().flatten().map(|value| (start..end, value)));
            }
        }
        found
    }
}
