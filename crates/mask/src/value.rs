//! One cell, and its canonical text.

use std::fmt;

use chrono::{Datelike, NaiveDate};

use crate::Decimal;

pub const NANOS_PER_DAY: i128 = 86_400_000_000_000;
/// 0001-01-01 and 9999-12-31: the dates that every engine can hold.
pub(crate) const FIRST_DAY: i32 = -719_162;
pub(crate) const LAST_DAY: i32 = 2_932_896;
const EPOCH_FROM_YEAR_ONE: i32 = 1 - FIRST_DAY;

/// A cell. Times count from 1970-01-01 (in UTC, if zoned), or from midnight.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    /// Text, or the text of a JSON document.
    Text(String),
    Integer(i64),
    Decimal(Decimal),
    Real(f32),
    Double(f64),
    Boolean(bool),
    Date {
        days: i32,
    },
    Time {
        nanos: i64,
    },
    Timestamp {
        nanos: i128,
    },
    TimestampTz {
        nanos: i128,
    },
    Uuid(u128),
    Binary(Vec<u8>),
    Array(Vec<Value>),
}

pub(crate) fn date_of(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(days.checked_add(EPOCH_FROM_YEAR_ONE)?)
}

pub(crate) fn days_of(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - EPOCH_FROM_YEAR_ONE
}

pub(crate) fn day_of_nanos(nanos: i128) -> i32 {
    nanos.div_euclid(NANOS_PER_DAY).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// The text that files hold and that engines read back. NULL has none, and prints as nothing.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => Ok(()),
            Value::Text(text) => f.write_str(text),
            Value::Integer(number) => number.fmt(f),
            Value::Decimal(number) => number.fmt(f),
            Value::Real(number) => number.fmt(f),
            Value::Double(number) => number.fmt(f),
            Value::Boolean(flag) => flag.fmt(f),
            Value::Date { days } => write_date(f, *days, |_| Ok(())),
            Value::Time { nanos } => write_time(f, *nanos),
            Value::Timestamp { nanos } => write_timestamp(f, *nanos, ""),
            Value::TimestampTz { nanos } => write_timestamp(f, *nanos, "+00"),
            Value::Uuid(bits) => {
                let hex = format!("{bits:032x}");
                f.write_str(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
            }
            Value::Binary(bytes) => write!(f, "\\x{}", const_hex::encode(bytes)),
            Value::Array(elements) => {
                let elements: Vec<String> = elements.iter().map(Value::to_string).collect();
                write!(f, "[{}]", elements.join(", "))
            }
        }
    }
}

/// `time` writes what follows the day. Engines store infinity as the extreme of the type, far
/// beyond any calendar.
fn write_date(
    f: &mut fmt::Formatter<'_>,
    days: i32,
    time: impl FnOnce(&mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let Some(date) = date_of(days) else { return f.write_str(if days < 0 { "-infinity" } else { "infinity" }) };
    let (is_ce, year) = date.year_ce();
    write_digits(f, year.into(), 4)?;
    for part in [date.month(), date.day()] {
        f.write_str("-").and_then(|()| write_digits(f, part.into(), 2))?;
    }
    time(f)?;
    f.write_str(if is_ce { "" } else { " BC" })
}

/// With zeros in front up to `width`, several times as fast as `write!`.
pub(crate) fn write_digits(out: &mut impl fmt::Write, number: u64, width: usize) -> fmt::Result {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    (digits.len()..width).try_for_each(|_| out.write_char('0'))?;
    out.write_str(digits)
}

fn write_time(f: &mut fmt::Formatter<'_>, nanos: i64) -> fmt::Result {
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    match fraction {
        0 => Ok(()),
        _ => f.write_str(format!(".{fraction:09}").trim_end_matches('0')),
    }
}

fn write_timestamp(f: &mut fmt::Formatter<'_>, nanos: i128, zone: &str) -> fmt::Result {
    write_date(f, day_of_nanos(nanos), |f| {
        f.write_str(" ")?;
        write_time(f, nanos.rem_euclid(NANOS_PER_DAY) as i64)?;
        f.write_str(zone)
    })
}
