//! Dates and times in ISO, Japanese and Western spellings.

use std::sync::LazyLock;

use chrono::{Month, NaiveDate, NaiveTime, Timelike};
use regex::{Captures, Regex};

use super::{DateOrder, Unreadable};
use crate::value::{day_of_nanos, days_of};
use crate::{NANOS_PER_DAY, Type, Value};

const SECOND: i64 = 1_000_000_000;

/// Name, initial, and the year before the era's first.
const ERAS: [(&str, &str, i32); 5] =
    [("令和", "R", 2018), ("平成", "H", 1988), ("昭和", "S", 1925), ("大正", "T", 1911), ("明治", "M", 1867)];

/// `a` and `b` are day and month in an order that the text may not settle.
static DATES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let weekday = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?";
    let spellings = [
        r"(?<y>[0-9]{4}) ?[-/.年] ?(?<m>[0-9]{1,2}) ?[-/.月] ?(?<d>[0-9]{1,2})(?: ?日)?",
        r"(?<y>[0-9]{5,6})-(?<m>[0-9]{2})-(?<d>[0-9]{2})",
        r"(?<y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})",
        r"(?<era>令和|平成|昭和|大正|明治|[RHSTM]) ?(?<y>[0-9]{1,2}|元)[-/.年](?<m>[0-9]{1,2})[-/.月](?<d>[0-9]{1,2})日?",
        r"(?<d>[0-9]{1,2})\. ?(?<m>[0-9]{1,2})\. ?(?<y>[0-9]{4})",
        r"(?<a>[0-9]{1,2})[-/](?<b>[0-9]{1,2})[-/](?<y>[0-9]{4})",
        r"(?<d>[0-9]{1,2})(?:st|nd|rd|th)?[- ](?<m>[a-z]{3,9})\.?,?[- ](?<y>[0-9]{4})",
        r"(?<m>[a-z]{3,9})\.? (?<d>[0-9]{1,2})(?:st|nd|rd|th)?,? (?<y>[0-9]{4})",
    ];
    let whole = |date| format!(r"(?i)^{weekday}{date}(?: ?\([月火水木金土日]\))?(?:(?:T|,? +)(?<time>.+))?$");
    spellings.iter().filter_map(|date| Regex::new(&whole(date)).ok()).collect()
});

static TIME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let clock = r"(?<h>[0-9]{1,2})[:時](?<m>[0-9]{1,2})(?:[:分](?<s>[0-9]{1,2})(?:[.,](?<f>[0-9]{1,9}))?秒?|分)?";
    let zone = r"(?<zone>Z|UTC|GMT|JST|(?<sign>[-+])(?<zh>[01][0-9])(?::?(?<zm>[0-5][0-9]))?(?::(?<zs>[0-5][0-9]))?)";
    Regex::new(&format!(r"(?i)^{clock}(?: ?(?<half>[ap])m)?(?: ?{zone})?$")).ok()
});

pub(super) fn parse(text: &str, order: Option<DateOrder>) -> Result<Value, Unreadable> {
    if let Some(moment) = iso_moment(text) {
        return Ok(moment);
    }
    match text {
        "infinity" => return Ok(Value::Date { days: i32::MAX }),
        "-infinity" => return Ok(Value::Date { days: i32::MIN }),
        _ => {}
    }
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let parts = DATES.iter().find_map(|spelling| spelling.captures(text)).ok_or(Unreadable::Malformed)?;
    let (month, day) = month_and_day(&parts, order)?;
    let date = year(&parts).and_then(|year| NaiveDate::from_ymd_opt(if is_bc { 1 - year } else { year }, month, day));
    let days = days_of(date.ok_or(Unreadable::Malformed)?);
    let Some(time) = parts.name("time") else { return Ok(Value::Date { days }) };
    let (since_midnight, zone) = time_and_zone(time.as_str()).ok_or(Unreadable::Malformed)?;
    let nanos = i128::from(days) * NANOS_PER_DAY + i128::from(since_midnight);
    Ok(match zone {
        Some(zone) => Value::TimestampTz { nanos: nanos - i128::from(zone) },
        None => Value::Timestamp { nanos },
    })
}

/// The forms that databases print, read many times faster than by the patterns.
fn iso_moment(text: &str) -> Option<Value> {
    let (date, time) =
        text.split_at_checked(10).filter(|(date, _)| date.as_bytes()[4] == b'-' && date.as_bytes()[7] == b'-')?;
    let days = days_of(date.parse().ok()?);
    let Some(time) = time.strip_prefix(' ') else { return time.is_empty().then_some(Value::Date { days }) };
    let in_utc = time.strip_suffix("+00");
    let time: NaiveTime = in_utc.unwrap_or(time).parse().ok()?;
    let nanos = i128::from(days) * NANOS_PER_DAY
        + i128::from(i64::from(time.num_seconds_from_midnight()) * SECOND)
        + i128::from(time.nanosecond());
    Some(if in_utc.is_some() { Value::TimestampTz { nanos } } else { Value::Timestamp { nanos } })
}

/// A time without a zone counts as UTC. A zone that the type lacks is an error: dropping it
/// would change the moment.
pub(super) fn convert(moment: Value, ty: &Type) -> Result<Value, Unreadable> {
    let nanos = match moment {
        Value::Date { days } => i128::from(days) * NANOS_PER_DAY,
        Value::Timestamp { nanos } => nanos,
        Value::TimestampTz { nanos } if *ty == Type::TimestampTz => nanos,
        _ => return Err(Unreadable::Malformed),
    };
    Ok(match ty {
        Type::Date => Value::Date { days: day_of_nanos(nanos) },
        Type::TimestampTz => Value::TimestampTz { nanos },
        _ => Value::Timestamp { nanos },
    })
}

pub(super) fn parse_time(text: &str) -> Result<Value, Unreadable> {
    match time_and_zone(text) {
        None if text == "24:00:00" => Ok(Value::Time { nanos: NANOS_PER_DAY as i64 }),
        Some((nanos, None)) => Ok(Value::Time { nanos }),
        _ => Err(Unreadable::Malformed),
    }
}

fn number(parts: &Captures, name: &str) -> Option<u32> {
    parts.name(name)?.as_str().parse().ok()
}

fn year(parts: &Captures) -> Option<i32> {
    let year = number(parts, "y").map(|year| year as i32);
    let Some(era) = parts.name("era").map(|era| era.as_str()) else { return year };
    let (_, _, start) = ERAS.iter().find(|(name, initial, _)| *name == era || initial.eq_ignore_ascii_case(era))?;
    // The first year of an era is written 元年.
    Some(start + year.unwrap_or(1))
}

fn month_and_day(parts: &Captures, order: Option<DateOrder>) -> Result<(u32, u32), Unreadable> {
    if let Some((a, b)) = number(parts, "a").zip(number(parts, "b")) {
        return match order {
            Some(DateOrder::MonthFirst) => Ok((a, b)),
            Some(DateOrder::DayFirst) => Ok((b, a)),
            None if a == b || a.max(b) > 12 => Ok((a.min(b), a.max(b))),
            None => Err(Unreadable::AmbiguousDate),
        };
    }
    let named = || Some(parts.name("m")?.as_str().parse::<Month>().ok()?.number_from_month());
    number(parts, "m").or_else(named).zip(number(parts, "d")).ok_or(Unreadable::Malformed)
}

/// Nanoseconds since midnight, and the zone's offset in nanoseconds.
fn time_and_zone(text: &str) -> Option<(i64, Option<i64>)> {
    let parts = TIME.as_ref()?.captures(text)?;
    let part = |name| i64::from(number(&parts, name).unwrap_or(0));
    let hour = match parts.name("half").map(|half| half.as_str()) {
        Some(_) if part("h") > 12 => return None,
        Some("p" | "P") => part("h") % 12 + 12,
        Some(_) => part("h") % 12,
        None => part("h"),
    };
    if hour > 23 || part("m") > 59 || part("s") > 59 {
        return None;
    }
    let fraction = parts.name("f").map_or(0, |digits| part("f") * 10i64.pow(9 - digits.len() as u32));
    let zone = parts.name("zone").map(|zone| {
        let sign = if zone.as_str().starts_with('-') { -1 } else { 1 };
        let hours = if zone.as_str().eq_ignore_ascii_case("JST") { 9 } else { part("zh") };
        sign * (hours * 3600 + part("zm") * 60 + part("zs")) * SECOND
    });
    Some(((hour * 3600 + part("m") * 60 + part("s")) * SECOND + fraction, zone))
}
