//! SQLite has no type for dates, so each application spells its own. A masked one must be spelt as the raw one was.

use std::borrow::Cow;
use std::sync::LazyLock;

use bokashi_mask::{Conventions, NANOS_PER_DAY, Type, Value, parse_as};
use regex::Regex;

use crate::types::Stored;

const SECOND: i128 = 1_000_000_000;
/// The Julian day of 1970-01-01.
const EPOCH_DAY: f64 = 2_440_587.5;

static YEAR_FIRST: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^[0-9]{4}([-/.年]?)[0-9]{1,2}([-/.月]?)[0-9]{1,2}(日?)(T?)").ok());

/// How a number counts time: the nanoseconds in one of it, and the number that stands for 1970.
fn scale(raw: &Stored) -> Option<(i128, f64)> {
    let size = match *raw {
        Stored::Integer(19_000_101..=21_001_231) => return None,
        Stored::Integer(number) => number.unsigned_abs(),
        Stored::Real(1_721_060.0..=5_373_485.0) => return Some((NANOS_PER_DAY, EPOCH_DAY)),
        Stored::Real(number) if number.is_finite() => number.abs() as u64,
        _ => return None,
    };
    let mut units = [(11, SECOND), (14, 1_000_000), (17, 1_000)].into_iter();
    Some((units.find(|(digits, _)| size < 10u64.pow(*digits)).map_or(1, |(_, nanos)| nanos), 0.0))
}

/// The value as a mask can read it.
pub(crate) fn text(raw: &Stored) -> Option<Cow<'_, str>> {
    let nanos = match (raw, scale(raw)) {
        (Stored::Integer(count), Some((unit, _))) => i128::from(*count) * unit,
        (Stored::Real(count), Some((unit, epoch))) => ((count - epoch) * unit as f64 / 1e6).round() as i128 * 1_000_000,
        _ => return raw.text(),
    };
    Some(Value::Timestamp { nanos }.to_string().into())
}

/// Gives a masked date or time the kind and the spelling of the raw one.
pub(crate) fn spelt_like(raw: &Stored, masked: &str) -> Stored {
    if let Some((unit, epoch)) = scale(raw)
        && let Ok(Value::Timestamp { nanos }) = parse_as(masked, &Type::Timestamp, Conventions::default())
    {
        return match raw {
            Stored::Integer(_) => i64::try_from(nanos.div_euclid(unit)).map_or(Stored::Null, Stored::Integer),
            _ => Stored::Real(nanos as f64 / unit as f64 + epoch),
        };
    }
    let (pattern, mut text) = (raw.text().unwrap_or_default(), with_full_offset(masked));
    if pattern.ends_with('Z') {
        text = text.replace("+00:00", "Z");
    }
    if let Some(marks) = YEAR_FIRST.as_ref().and_then(|it| it.captures(&pattern))
        && let Some((day, time)) = text.split_at_checked(10)
        && let [year, month, day] = Vec::from_iter(day.split('-'))[..]
    {
        let time = if marks[4].is_empty() { time.into() } else { time.replacen(' ', "T", 1) };
        text = [year, &marks[1], month, &marks[2], day, &marks[3], &time].concat();
    }
    match (raw, text.parse()) {
        (Stored::Integer(_), Ok(number)) => Stored::Integer(number),
        _ => Stored::Text(text.into()),
    }
}

/// SQLite's date functions need the minutes of an offset.
pub(crate) fn with_full_offset(moment: &str) -> String {
    let is_short = moment.rsplit_once(['+', '-']).is_some_and(|(time, hours)| hours.len() == 2 && time.contains(':'));
    format!("{moment}{}", if is_short { ":00" } else { "" })
}
