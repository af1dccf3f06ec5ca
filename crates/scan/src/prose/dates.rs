//! Dates in prose, in the usual English and Japanese spellings.

use std::ops::Range;

use super::lexicon::Form;
use super::text::{Script, Text};

const MONTHS: &str = "january february march april may june july august september october november december";
/// Each with the year before its first.
const ERAS: [(&str, u32); 4] = [("大正", 1911), ("昭和", 1925), ("平成", 1988), ("令和", 2018)];

pub(super) struct Date {
    pub words: Range<usize>,
    year: u32,
    /// A month and a day. `04/12/1988` has two readings.
    readings: [Option<(u32, u32)>; 2],
}

impl Date {
    pub fn digests(&self) -> impl Iterator<Item = u64> + use<> {
        let year = self.year;
        let number = move |(month, day)| year * 10_000 + month * 100 + day;
        self.readings.into_iter().flatten().map(move |it| Form::Birthday.digest(&u32::to_le_bytes(number(it))))
    }
}

fn small_number(text: &Text, at: usize) -> Option<u32> {
    Some(text.word(at)).filter(|it| it.len() <= 2)?.parse().ok()
}

fn month_named(word: &str) -> Option<u32> {
    let months = Some(MONTHS).filter(|it| word.len() >= 3 && it.contains(word))?;
    months.split(' ').zip(1..).find(|(name, _)| name.starts_with(word)).map(|(_, number)| number)
}

fn date(words: Range<usize>, year: u32, readings: [Option<(u32, u32)>; 2]) -> Option<Date> {
    let readings = readings.map(|it| it.filter(|(month, day)| (1..=12).contains(month) && (1..=31).contains(day)));
    readings.iter().any(Option::is_some).then_some(Date { words, year, readings })
}

fn is_separator(gap: &str) -> bool {
    matches!(gap, "-" | "/" | ".")
}

fn year_first(text: &Text, start: usize, at: usize, year: u32) -> Option<Date> {
    if text.word(at + 1) == "年" && text.word(at + 3) == "月" {
        let end = at + 5 + usize::from(text.word(at + 5) == "日");
        return date(start..end, year, [small_number(text, at + 2).zip(small_number(text, at + 4)), None]);
    }
    let reading = small_number(text, at + 1).zip(small_number(text, at + 2))?;
    date(start..at + 3, year, [Some(reading).filter(|_| (1..=2).all(|it| is_separator(text.gap(at + it)))), None])
}

fn year_last(text: &Text, at: usize, year: u32) -> Option<Date> {
    let mut earlier = (0..at).rev().take(4).filter(|&it| !["st", "nd", "rd", "th", "of"].contains(&text.word(it)));
    let (second, first) = (earlier.next()?, earlier.next()?);
    let readings = match [first, second].map(|it| small_number(text, it)) {
        [Some(one), Some(other)] if is_separator(text.gap(at)) && is_separator(text.gap(second)) => {
            [Some((one, other)), Some((other, one))]
        }
        [one, other] => [month_named(text.word(first)).zip(other), month_named(text.word(second)).zip(one)],
    };
    date(first..at + 1, year, readings)
}

/// The one whose year is this word, which must be a number.
pub(super) fn with_year_at(text: &Text, at: usize) -> Option<Date> {
    let digits = text.word(at);
    let is_year = digits.starts_with("19") || digits.starts_with("20");
    match digits.len() {
        ..=2 if at >= 2 && text.words[at - 1].script == Script::Kanji => {
            let (_, before) = ERAS.iter().find(|(name, _)| *name == text.letters(at - 2..at))?;
            year_first(text, at - 2, at, before + small_number(text, at)?)
        }
        4 if is_year => {
            let year = digits.parse().ok()?;
            year_first(text, at, at, year).or_else(|| year_last(text, at, year))
        }
        8 if is_year => {
            let number: u32 = digits.parse().ok()?;
            date(at..at + 1, number / 10_000, [Some((number / 100 % 100, number % 100)), None])
        }
        _ => None,
    }
}

pub(super) fn all(text: &Text) -> impl Iterator<Item = Date> {
    text.all().filter(|&at| text.words[at].script == Script::Digit).filter_map(|at| with_year_at(text, at))
}
