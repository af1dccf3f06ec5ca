//! Reads typed values from text, as databases and spreadsheets write them.

mod date;
mod number;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::{Type, Value};

/// What a file's cells cannot say for themselves.
#[derive(Debug, Clone, Copy, Default)]
pub struct Conventions {
    /// Of dates that end with the year.
    pub date_order: Option<DateOrder>,
    pub decimal_mark: DecimalMark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DecimalMark {
    #[default]
    Point,
    Comma,
    /// `1,234` and `1.234` are refused.
    Unknown,
}

/// Why a text is not a value of the type. It never holds the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Malformed,
    OutOfRange,
    AmbiguousDate,
    AmbiguousNumber,
}

/// Reads `text` as a value of the type.
pub fn parse_as(text: &str, ty: &Type, conventions: Conventions) -> Result<Value, Unreadable> {
    let plain = plain(text);
    match ty {
        Type::Text { .. } => Ok(Value::Text(text.into())),
        Type::Json => serde_json::from_str::<serde_json::Value>(text)
            .map(|_| Value::Text(text.into()))
            .map_err(|_| Unreadable::Malformed),
        Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double => {
            number::parse(&plain, ty, conventions.decimal_mark)
        }
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            date::convert(date::parse(&plain, conventions.date_order)?, ty)
        }
        Type::Time => date::parse_time(&plain),
        Type::Boolean => match plain.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Ok(Value::Boolean(true)),
            "false" | "f" | "no" | "n" | "0" => Ok(Value::Boolean(false)),
            _ => Err(Unreadable::Malformed),
        },
        Type::Uuid => const_hex::decode_to_array(plain.trim_matches(['{', '}']).replace('-', ""))
            .map(|bytes| Value::Uuid(u128::from_be_bytes(bytes)))
            .map_err(|_| Unreadable::Malformed),
        Type::Binary => plain
            .strip_prefix("\\x")
            .and_then(|digits| const_hex::decode(digits).ok())
            .map(Value::Binary)
            .ok_or(Unreadable::Malformed),
        Type::Array(_) | Type::Other(_) => Err(Unreadable::Malformed),
    }
}

/// Reads a date, a timestamp or a zoned timestamp, whichever the text is.
pub(crate) fn parse_moment(text: &str, conventions: Conventions) -> Result<Value, Unreadable> {
    date::parse(&plain(text), conventions.date_order)
}

/// Without surrounding spaces, and with full-width digits and signs as ASCII.
fn plain(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    if text.is_ascii() {
        text.into()
    } else {
        text.nfkc().collect::<String>().replace(['−', '‐', '–', 'ー'], "-").into()
    }
}
