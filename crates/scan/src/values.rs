//! What a column's values look like.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::sync::LazyLock;

use bokashi_mask::{Conventions, DateOrder, Type, Value, known_names, parse_as};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::Kind::{self, *};
use crate::shapes::{SHAPES, ascii_classes, is_valid};
use crate::{Finding, Subject};

const POSTAL_CODE: &str = r"^(\d{3}-\d{4}|\d{5}-\d{4}|[A-Z]{1,2}\d[A-Z0-9]? \d[A-Z]{2})$";
const HONOURED: &str = r"(\p{Han}{1,4}) ?(\p{Han}{1,3})? ?(様|さん|さま|殿)";
const JSON_KEY: &str = r#""([^"\\]{1,40})" ?: ?"[^"]"#;
const JSON_ESCAPES: &str = r"(\\u[0-9a-fA-F]{4})+";
const COMPANY: &str = "株式会社|有限会社|合同会社|[(]株[)]|[店社院所局駅校館市町区県業]$|商事|物産|(?i:\\b(inc|ltd|llc|co|corp|group)\\b)";

struct Patterns {
    shapes: Vec<(Kind, Regex)>,
    postal_code: Regex,
    honoured: Regex,
    json_key: Regex,
    json_escapes: Regex,
    company: Regex,
    families: HashSet<String>,
    givens: HashSet<String>,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    let regex = |pattern: &str| Regex::new(&ascii_classes(pattern));
    let [families, givens] = known_names().map(|names| names.iter().map(|name| name.to_lowercase()).collect());
    Ok(Patterns {
        shapes: SHAPES.into_iter().map(|(kind, shape)| Ok((kind, regex(shape)?))).collect::<Result<_, _>>()?,
        postal_code: regex(POSTAL_CODE)?,
        honoured: regex(HONOURED)?,
        json_key: regex(JSON_KEY)?,
        json_escapes: regex(JSON_ESCAPES)?,
        company: regex(COMPANY)?,
        families,
        givens,
    })
});

/// With full-width forms as ASCII, and every dash between digits as a hyphen.
pub(crate) fn narrow(value: &str) -> String {
    if crate::needles::is_normal(value) && !value.contains('ー') {
        return value.trim().into();
    }
    let mut after_digit = false;
    let hyphenated = value.trim().nfkc().map(|c| {
        let c = if after_digit && "ー−‐–―".contains(c) { '-' } else { c };
        after_digit = c.is_ascii_digit();
        c
    });
    hyphenated.collect()
}

/// The digits of a long number that a spreadsheet or a data frame has respelt, as `3.53011133330000E+15` or `….0`.
fn plain_number(value: &str) -> Option<String> {
    if value.len() < 12 && !value.contains(['e', 'E']) {
        return None;
    }
    let Ok(Value::Decimal(number)) = parse_as(value, &Type::Decimal(Some((16, 0))), Conventions::default()) else {
        return None;
    };
    Some(number.to_string()).filter(|digits| digits.len() >= 12 && value.parse::<IpAddr>().is_err())
}

impl Patterns {
    /// What the value is, or else what it holds among other text.
    fn kind_of(&self, value: &str) -> Option<(Kind, bool)> {
        if crate::harmless::is_uuid(value) {
            return None;
        }
        let found = self.shapes.iter().filter_map(|(kind, shape)| {
            let is_fraction = |start: usize| {
                [CardNumber, IdNumber].contains(kind) && matches!(value.as_bytes()[..start], [.., b'0'..=b'9', b'.'])
            };
            let found = shape.find_iter(value).find(|it| is_valid(*kind, it.as_str()) && !is_fraction(it.start()))?;
            Some((*kind, found.len() == value.len() || (*kind == Address && found.len() * 3 >= value.len() * 2)))
        });
        let found = Vec::from_iter(found);
        let whole = found.iter().find(|(_, is_whole)| *is_whole).map(|(kind, _)| *kind);
        let whole =
            whole.or(self.postal_code.is_match(value).then_some(PostalCode)).or(self.is_name(value).then_some(Name));
        let is_honoured = |found: regex::Captures| self.starts_with_family(&found[1]).is_some();
        let keyed = || self.json_key.captures_iter(value).find_map(|key| crate::kind_keyed(&key[1]));
        let held = || {
            let named = || self.honoured.captures_iter(value).any(is_honoured).then_some(Name);
            found.first().map(|(kind, _)| *kind).or_else(named).or_else(keyed)
        };
        let nested = || self.has_name_inside(value).then_some((Name, true));
        whole.map(|kind| (kind, true)).or_else(|| Some((held()?, false))).or_else(nested)
    }

    /// As an element of JSON, an array or a struct, in any engine's spelling. A lone Latin word is more often a key.
    fn has_name_inside(&self, value: &str) -> bool {
        let mut elements = value.split(|c| "{}[](),:=\"'\\".contains(c)).map(str::trim);
        value.starts_with(['{', '[', '('])
            && elements.any(|it| (!it.is_ascii() || it.contains(' ')) && self.is_name(it))
    }

    /// Many programs write every Japanese character in JSON as `\uXXXX`. The value may be cut short, so it is not parsed.
    fn unescaped<'v>(&self, value: &'v str) -> Cow<'v, str> {
        self.json_escapes.replace_all(value, |found: &regex::Captures| {
            let units = found[0].split(r"\u").filter_map(|hex| u16::from_str_radix(hex, 16).ok());
            String::from_utf16_lossy(&Vec::from_iter(units))
        })
    }

    /// What follows it.
    fn starts_with_family<'t>(&self, text: &'t str) -> Option<&'t str> {
        let ends = text.char_indices().map(|(at, c)| at + c.len_utf8()).take(6);
        ends.filter(|&end| self.families.contains(&text[..end])).last().map(|end| &text[end..])
    }

    fn is_name(&self, value: &str) -> bool {
        let lower = value.to_lowercase();
        let words = Vec::from_iter(lower.split([' ', ',', '・']).filter(|word| !word.is_empty()));
        let is_known = |word: &&str| self.families.contains(*word) || self.givens.contains(*word);
        let is_shaped = value.chars().count() <= 40
            && words.iter().all(|word| word.chars().all(|c| c.is_alphabetic() || ".'-".contains(c)))
            && !self.company.is_match(value);
        is_shaped
            && match words[..] {
                [word] if !word.is_ascii() => {
                    is_known(&word) || self.starts_with_family(word).is_some_and(|rest| rest.chars().count() <= 4)
                }
                [_] | [_, _] | [_, _, _] => words.iter().any(is_known),
                _ => false,
            }
    }
}

/// Whether the type and the values leave room for what the name suggests.
pub(crate) fn could_be(kind: Kind, Subject { ty, values, .. }: &Subject) -> bool {
    let is_flag =
        |value: &String| ["0", "1", "true", "false", "yes", "no", "y", "n", "t", "f"].contains(&&*value.to_lowercase());
    match ty.element() {
        Type::Date | Type::Timestamp | Type::TimestampTz | Type::Time => kind == BirthDate,
        Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double
            if [Name, Email, FreeText].contains(&kind) =>
        {
            false
        }
        _ => kind == Sensitive || values.len() < 2 || !values.iter().all(is_flag),
    }
}

/// What the whole of the text is.
pub(crate) fn kind_of(text: &str) -> Option<Kind> {
    PATTERNS.as_ref().ok()?.kind_of(&narrow(text)).filter(|(_, is_whole)| *is_whole).map(|(kind, _)| kind)
}

/// Whether one of its words is a common family or given name.
pub(crate) fn has_known_name(text: &str) -> bool {
    let is_known = |word: &str| PATTERNS.iter().any(|it| it.families.contains(word) || it.givens.contains(word));
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(is_known)
}

pub(crate) fn holds(kind: Kind, text: &str) -> bool {
    let mut shapes = PATTERNS.iter().flat_map(|patterns| &patterns.shapes);
    shapes.any(|(own, shape)| *own == kind && shape.find_iter(&narrow(text)).any(|it| is_valid(kind, it.as_str())))
}

pub(crate) fn assess(Subject { ty, values, .. }: &Subject) -> Option<Finding> {
    let patterns = PATTERNS.as_ref().ok()?;
    let distinct = HashSet::<String>::from_iter(values.iter().map(|value| narrow(&patterns.unescaped(value))));
    let mut counts: BTreeMap<(Kind, bool), usize> = BTreeMap::new();
    distinct
        .iter()
        .filter_map(|value| {
            let is_checked = |found: &(Kind, bool)| [CardNumber, IdNumber].contains(&found.0);
            let found = patterns.kind_of(value);
            let respelt = || patterns.kind_of(&plain_number(value)?).filter(is_checked);
            found.filter(|(_, is_whole)| *is_whole).or_else(respelt).or(found)
        })
        .for_each(|found| *counts.entry(found).or_default() += 1);
    let total = distinct.len();
    let long_numbers = distinct.iter().filter(|it| it.matches(|c: char| c.is_ascii_digit()).count() >= 9).count();
    let finding = |((kind, is_whole), count): ((Kind, bool), usize)| {
        let share = 100 * count / total;
        // One number in ten has a right check digit by chance, and many a word is someone's name.
        let is_by_chance = [IdNumber, CardNumber, Name, PostalCode, IpAddress].contains(&kind);
        let confidence = match (is_whole, is_by_chance) {
            (true, true) if kind == Name && count >= 3 && share >= 20 => 60 + 25 * u8::from(share >= 50 && count >= 5),
            (true, true) if share >= 80 => 60 + 25 * u8::from(count >= 3 && kind != PostalCode),
            (true, true) if [IdNumber, CardNumber].contains(&kind) && count >= 3 && count * 3 > long_numbers => 60,
            (true, true) => return None,
            (true, false) if share >= 50 => 95,
            (false, true)
                if kind != Name && share < 30 && (kind == IpAddress || **ty != Type::Json && is_code(&distinct)) =>
            {
                return None;
            }
            // A version can look like one.
            (false, _) if kind == IpAddress => 60,
            _ if count >= 3 || kind == Email => 80,
            _ => 60,
        };
        // Where most values are something else, the column is not of this kind.
        let own = if is_whole && (is_by_chance || share >= 50) { kind } else { FreeText };
        let verb = if is_whole { "are" } else { "hold" };
        let reason = format!("{count} of {total} distinct values {verb} {}", kind.words().1);
        Some(Finding { kind: own, confidence, reason })
    };
    counts.into_iter().filter_map(finding).max_by_key(|it| it.confidence).or_else(|| birth_dates(&distinct))
}

/// Such as IDs and file names, whose digits may pass a check by chance.
fn is_code(values: &HashSet<String>) -> bool {
    values.iter().all(|value| value.is_ascii() && !value.contains([' ', '{']))
}

/// Dates that spread over decades, and end before a child's age.
fn birth_dates(values: &HashSet<String>) -> Option<Finding> {
    const YEAR: i32 = 365;
    // Only the years matter, so either order of day and month will do.
    let read =
        |value, order| parse_as(value, &Type::Date, Conventions { date_order: Some(order), ..Conventions::default() });
    let day = |value| match read(value, DateOrder::DayFirst).or_else(|_| read(value, DateOrder::MonthFirst)) {
        Ok(Value::Date { days }) if !value.contains(':') => Some(days),
        _ => None,
    };
    let mut days =
        values.iter().map(String::as_str).map(day).collect::<Option<Vec<_>>>().filter(|days| days.len() >= 10)?;
    days.sort_unstable();
    let [first, middle, last] = [0, days.len() / 2, days.len() - 1].map(|at| days[at]);
    let is_likely = first > -70 * YEAR && middle < 28 * YEAR && last - first > 20 * YEAR && last < 48 * YEAR;
    is_likely.then(|| Finding { kind: BirthDate, confidence: 60, reason: "its dates spread as birth dates do".into() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_patterns_compile() {
        assert!(super::PATTERNS.is_ok());
    }
}
