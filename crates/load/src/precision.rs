//! Whether a column keeps all of a value.

use bokashi_mask::{Decimal, NANOS_PER_DAY, Type, Value};
use bokashi_policy::{Code, Problem, Reason};

/// Spreadsheets write a number of more digits than this with an exponent, and round it.
const DIGITS_IN_FULL: usize = 11;

pub(super) fn loss(ty: &Type) -> Problem {
    let (cause, reason) = match ty.element() {
        Type::Date => ("the date has a time of day, which the column would drop", Reason::LosesTime),
        _ => ("the value has more digits than the column keeps", Reason::LosesDigits),
    };
    Code::ValueTooLong.error(cause).because(reason).help("round it, or list the column under the load's `may_round`")
}

/// Half away from zero, as the engines do.
pub(super) fn rounded(number: Decimal, places: i32) -> Option<Decimal> {
    let Ok(dropped @ 1..) = u32::try_from(i32::from(number.scale) - places) else { return Some(number) };
    let step = 10i128.checked_pow(dropped)?;
    let units = number.units.checked_add(number.units.signum() * (step / 2))? / step * step;
    Decimal { units, ..number }.rescale(places.try_into().unwrap_or(0))
}

/// Of a date, or of a time with so many places.
pub(super) fn loses_time(value: &Value, ty: &Type, places: Option<i32>) -> bool {
    let step = match ty {
        Type::Date => NANOS_PER_DAY,
        _ => 10i128.pow(9 - places.unwrap_or(9).clamp(0, 9).unsigned_abs()),
    };
    match *value {
        Value::Timestamp { nanos } | Value::TimestampTz { nanos } => nanos % step != 0,
        Value::Time { nanos } => i128::from(nanos) % step != 0,
        _ => false,
    }
}

/// Whether the float gives back the digits that were written. A double's fraction is as exact as any program's.
pub(super) fn loses_digits(value: &Value, written: impl FnOnce() -> Option<Decimal>) -> bool {
    let (stored, shortest) = match *value {
        Value::Real(number) => (f64::from(number), format!("{number:e}")),
        Value::Double(number) if number.abs() >= 2f64.powi(53) => (number, format!("{number:e}")),
        _ => return false,
    };
    let Some(written) = written().filter(|it| it.units != 0).map(|it| it.units.unsigned_abs().to_string()) else {
        return false;
    };
    let digits = written.trim_end_matches('0');
    let has_them =
        |spelt: &str| spelt.chars().take_while(|c| *c != 'e').filter(char::is_ascii_digit).eq(digits.chars());
    !has_them(&shortest) && !has_them(&format!("{stored:.*e}", digits.len() - 1))
}

/// For the types that only the engine reads, such as arrays and intervals.
pub(super) fn text_loses_digits(text: &str, ty: &Type, places: Option<i32>) -> bool {
    let is_significant = |byte: u8| (b'1'..=b'9').contains(&byte);
    match (ty.element(), places) {
        (Type::Date, _) => text.match_indices(':').any(|(at, _)| {
            let near = text.as_bytes().iter().take(at + 3).skip(at.saturating_sub(2));
            near.copied().any(is_significant)
        }),
        (_, Some(places)) => text.split('.').skip(1).any(|fraction| {
            fraction.bytes().take_while(u8::is_ascii_digit).skip(places.try_into().unwrap_or(0)).any(is_significant)
        }),
        _ => false,
    }
}

/// Whether a spreadsheet may have cut digits from a number such as `1.23457E+11`.
pub(super) fn is_shortened(text: &str, ty: &Type) -> bool {
    let is_plausible = text.len() < 24 && text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let Some((mantissa, exponent)) = is_plausible.then(|| text.split_once(['E', 'e'])).flatten() else { return false };
    let digits = match mantissa.strip_prefix('-').unwrap_or(mantissa).as_bytes() {
        [b'1'..=b'9'] => 0,
        [b'1'..=b'9', b'.' | b',', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => digits.len(),
        _ => return false,
    };
    // Text such as `1e11` is more likely a code.
    let is_spreadsheet_s = exponent.len() == 3 && text.contains("E+");
    let Ok(exponent) = exponent.parse::<usize>() else { return false };
    let lacks_digits = digits < exponent;
    match ty {
        Type::Real | Type::Double => false,
        Type::Integer { .. } => lacks_digits,
        Type::Decimal(_) => lacks_digits && exponent >= DIGITS_IN_FULL,
        _ => is_spreadsheet_s && ((1..=5).contains(&digits) || (lacks_digits && exponent >= DIGITS_IN_FULL)),
    }
}

#[cfg(test)]
mod tests {
    use bokashi_mask::{Decimal, Value};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{loses_digits, rounded};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_float_as_a_program_prints_it_loses_nothing(number in -1e30f32..1e30) {
            for text in [format!("{number:e}"), format!("{number:.8e}"), format!("{:e}", f64::from(number))] {
                prop_assert!(!loses_digits(&Value::Real(number), || Decimal::parse(&text)), "{}", text);
            }
        }

        #[test]
        fn a_whole_number_is_kept_only_if_the_float_gives_it_back(number in 1i64 << 24..1 << 26) {
            let is_kept = !loses_digits(&Value::Real(number as f32), || Some(Decimal::whole(number)));
            prop_assert!(is_kept == (number as f32 as i64 == number) || number % 10 == 0);
        }

        #[test]
        fn rounding_goes_to_the_nearest(units in -100_000i128..100_000, places in -2i32..4) {
            let result = rounded(Decimal { units, scale: 3 }, places).and_then(|it| it.rescale(3)).map(|it| it.units);
            let step = 10f64.powi(3 - places);
            prop_assert_eq!(result, Some(((units as f64 / step).round() * step) as i128));
        }
    }
}
