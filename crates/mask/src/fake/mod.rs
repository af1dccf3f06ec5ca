//! Made-up personal data. Each kind is a recipe over a person's draws, so kinds agree wherever they share one.
//!
//! ```text
//! kind --> Recipe --+-- compile::fake   IR, with draws from K and a seed: the mask
//!                   `-- Recipe::write   the same in Rust, with any draws: its kernel, and `People`
//! ```

mod people;
mod recipes;
mod template;
mod words;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;

pub use people::People;
pub use recipes::kinds;
pub use words::known_names;

use crate::compile::fake::TOKEN;
use crate::value::write_digits;
use crate::{Mask, Value};

/// 1945-01-01, and the days from there to the end of 2004.
pub(crate) const BIRTHS: (i32, u64) = (-9131, 21915);

/// Names one of a person's 60-bit numbers.
pub(crate) type Draw = &'static str;

pub(crate) struct Recipe {
    pub parts: Vec<Part>,
    /// Whether a narrow column may cut it short.
    pub is_prose: bool,
}

pub(crate) enum Part {
    Text(Cow<'static, str>),
    Word(Draw, Vec<String>),
    /// From the first number, one of so many.
    Number(Draw, u64, u64),
    /// So many of the draw's last digits.
    Digits(Draw, u32),
    CheckDigit(Draw, Check),
    /// The first so many characters, which must be ASCII.
    Cut(u32, Vec<Part>),
    Birthday(Draw),
    /// So many hex digits, which differ wherever the masked value does.
    Token(u32),
    /// These, if the masked value has at least so many characters.
    IfAsLong(u32, Vec<Part>),
}

/// The character of `table` at the weighted sum of a draw's last digits, modulo its length.
pub(crate) struct Check {
    /// From the last digit.
    pub weights: &'static [u64],
    /// Luhn adds the digits of a doubled digit.
    pub adds_carry: bool,
    /// What the fixed digits add.
    pub offset: u64,
    pub table: &'static str,
}

/// Where a made-up value's randomness comes from.
pub(crate) trait Person {
    fn draw(&self, name: Draw) -> u64;
    fn token(&self) -> u128;
    /// Of the masked value, in characters.
    fn length(&self) -> usize;
}

impl Mask {
    pub(crate) fn recipe(&self) -> Option<Recipe> {
        match self {
            Mask::Fake { kind, .. } => Recipe::of(kind),
            Mask::Template(text) => Recipe::of_template(text).ok(),
            _ => None,
        }
    }

    /// How many hex digits of a made-up value come from the value itself, and keep different values different.
    pub fn token_digits(&self) -> Option<u32> {
        let parts = self.recipe()?.parts;
        parts.iter().filter_map(|part| if let Part::Token(digits) = part { Some(*digits) } else { None }).max()
    }

    /// A regular expression for all that a `fake` or a `template` can give.
    pub fn made_up_pattern(&self) -> Option<String> {
        Some(self.recipe()?.parts.iter().map(Part::pattern).collect())
    }
}

impl Recipe {
    pub fn write(&self, person: &impl Person, out: &mut String) {
        self.parts.iter().for_each(|part| part.write(person, out));
    }

    pub fn longest(&self) -> u32 {
        self.parts.iter().map(Part::longest).sum()
    }

    /// Those that it takes whatever the masked value's length, each once.
    pub fn draws(&self) -> Vec<Draw> {
        BTreeSet::from_iter(self.parts.iter().flat_map(Part::draws)).into_iter().collect()
    }

    pub fn is_date(&self) -> bool {
        matches!(self.parts[..], [Part::Birthday(_)])
    }
}

pub(crate) fn birthday(draw: u64) -> i32 {
    BIRTHS.0 + (draw % BIRTHS.1) as i32
}

impl Part {
    fn write(&self, person: &impl Person, out: &mut String) {
        let _ = match self {
            Part::Text(text) => out.write_str(text),
            Part::Word(draw, words) => out.write_str(&words[(person.draw(draw) % words.len() as u64) as usize]),
            Part::Number(draw, first, count) => write_digits(out, first + person.draw(draw) % count, 1),
            Part::Digits(draw, count) => write_digits(out, person.draw(draw) % 10u64.pow(*count), *count as usize),
            Part::CheckDigit(draw, Check { weights, adds_carry, offset, table }) => {
                let digits = std::iter::successors(Some(person.draw(draw)), |rest| Some(rest / 10)).map(|it| it % 10);
                let term =
                    |(weight, digit): (&u64, u64)| weight * digit + u64::from(*adds_carry) * (weight * digit / 10);
                let at = ((offset + weights.iter().zip(digits).map(term).sum::<u64>()) % table.len() as u64) as usize;
                out.write_str(&table[at..=at])
            }
            Part::Cut(length, parts) => {
                let end = out.len() + *length as usize;
                parts.iter().for_each(|part| part.write(person, out));
                return out.truncate(end);
            }
            Part::Birthday(draw) => write!(out, "{}", Value::Date { days: birthday(person.draw(draw)) }),
            Part::Token(digits) => write!(out, "{:01$x}", person.token() >> (128 - 4 * digits), *digits as usize),
            Part::IfAsLong(length, _) if person.length() < *length as usize => Ok(()),
            Part::IfAsLong(_, parts) => return parts.iter().for_each(|part| part.write(person, out)),
        };
    }

    fn draws(&self) -> Vec<Draw> {
        match self {
            Part::Word(draw, _)
            | Part::Number(draw, ..)
            | Part::Digits(draw, _)
            | Part::CheckDigit(draw, _)
            | Part::Birthday(draw) => vec![draw],
            Part::Token(_) => vec![TOKEN],
            Part::Cut(_, parts) => parts.iter().flat_map(Part::draws).collect(),
            Part::Text(_) | Part::IfAsLong(..) => Vec::new(),
        }
    }

    fn pattern(&self) -> String {
        match self {
            Part::Text(text) => regex::escape(text),
            Part::Word(_, words) => {
                // The longest come first, so that a search inside other text takes all of a word.
                let mut words = Vec::from_iter(words.iter().map(|it| regex::escape(it)));
                words.sort_by_key(|it| std::cmp::Reverse(it.len()));
                format!("(?:{})", words.join("|"))
            }
            Part::Number(..) | Part::Digits(..) | Part::CheckDigit(..) => format!("[0-9]{{1,{}}}", self.longest()),
            Part::Cut(length, _) => format!(".{{1,{length}}}"),
            Part::Birthday(_) => "[0-9-]{10}".into(),
            Part::Token(digits) => format!("[0-9a-f]{{{digits}}}"),
            Part::IfAsLong(_, parts) => format!("(?:{})?", String::from_iter(parts.iter().map(Part::pattern))),
        }
    }

    /// In characters.
    pub fn longest(&self) -> u32 {
        match self {
            Part::Text(text) => text.chars().count() as u32,
            Part::Word(_, words) => words.iter().map(|word| word.chars().count() as u32).max().unwrap_or(0),
            Part::Number(_, first, count) => (first + count - 1).ilog10() + 1,
            Part::Digits(_, count) | Part::Cut(count, _) | Part::Token(count) => *count,
            Part::CheckDigit(..) => 1,
            Part::Birthday(_) => 10,
            Part::IfAsLong(_, parts) => parts.iter().map(Part::longest).sum(),
        }
    }
}
