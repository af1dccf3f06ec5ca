//! Numbers with separators, currency signs and accountants' minus signs.

use super::{DecimalMark, Unreadable};
use crate::{Decimal, Type, Value};

const ORNAMENTS: [char; 6] = ['¥', '円', '$', '€', '£', ' '];

pub(super) fn parse(text: &str, ty: &Type, mark: DecimalMark) -> Result<Value, Unreadable> {
    let is_whole = matches!(ty, Type::Integer { .. });
    if is_whole && text.contains(['e', 'E']) {
        // A spreadsheet has rounded the key, so different keys would merge.
        return Err(Unreadable::Malformed);
    }
    let digits = undecorate(text, mark)?;
    let exact = || Decimal::parse(&digits).ok_or(Unreadable::Malformed);
    let is_numeral = digits.contains(|c: char| c.is_ascii_digit());
    match *ty {
        Type::Real if is_numeral && digits.parse().is_ok_and(f32::is_infinite) => Err(Unreadable::OutOfRange),
        Type::Double if is_numeral && digits.parse().is_ok_and(f64::is_infinite) => Err(Unreadable::OutOfRange),
        Type::Real => digits.parse().map(Value::Real).map_err(|_| Unreadable::Malformed),
        Type::Double => digits.parse().map(Value::Double).map_err(|_| Unreadable::Malformed),
        Type::Integer { min, max } => {
            let whole = exact()?.rescale(0).ok_or(Unreadable::Malformed)?.to_i64();
            whole.filter(|number| (min..=max).contains(number)).map(Value::Integer).ok_or(Unreadable::OutOfRange)
        }
        Type::Decimal(Some((precision, scale))) => {
            exact()?.fit(precision, scale).map(Value::Decimal).ok_or(Unreadable::OutOfRange)
        }
        _ => exact().map(Value::Decimal),
    }
}

/// The number in Rust's own spelling.
fn undecorate(text: &str, mark: DecimalMark) -> Result<String, Unreadable> {
    let text = text.trim_matches(ORNAMENTS);
    let negated = (text.strip_prefix(['-', '▲', '△']))
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.unwrap_or(text).trim_matches(ORNAMENTS);
    let (whole, fraction) = split_fraction(unsigned, mark)?;
    let mut groups = whole.split([',', '.', ' ', '\'', '’']);
    let mut digits = String::from(if negated.is_some() { "-" } else { "" });
    let leading = groups.next().unwrap_or_default();
    digits.push_str(leading);
    for group in groups {
        if group.len() != 3 || leading.len() > 3 {
            return Err(Unreadable::Malformed);
        }
        digits.push_str(group);
    }
    Ok(if fraction.is_empty() { digits } else { format!("{digits}.{fraction}") })
}

fn split_fraction(number: &str, mark: DecimalMark) -> Result<(&str, &str), Unreadable> {
    let Some(at) = number.rfind([',', '.']) else { return Ok((number, "")) };
    let (before, last_mark, after) = (&number[..at], &number[at..=at], &number[at + 1..]);
    let could_be_a_group = after.len() == 3
        && number.bytes().filter(|byte| !byte.is_ascii_digit()).count() == 1
        && (1..=3).contains(&before.len())
        && !before.starts_with('0');
    let is_fraction = match mark {
        _ if before.contains(last_mark) => false,
        _ if !could_be_a_group => true,
        DecimalMark::Point => last_mark == ".",
        DecimalMark::Comma => last_mark == ",",
        DecimalMark::Unknown => return Err(Unreadable::AmbiguousNumber),
    };
    Ok(if is_fraction { (before, after) } else { (number, "") })
}
