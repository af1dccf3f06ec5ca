//! Lengths of time, such as `8h`.

use std::time::Duration;

use crate::{Code, Problem};

const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
const LONGEST_DAYS: u64 = 3650;

pub fn parse_duration(written: &str) -> Result<Duration, Problem> {
    let part = |text: &str| {
        let (unit, seconds) = UNITS.into_iter().find(|(unit, _)| text.ends_with(*unit))?;
        Some(u64::from(text.trim_end_matches(unit).trim().parse::<u32>().ok()?) * seconds)
    };
    let seconds =
        written.trim().split_inclusive(char::is_alphabetic).try_fold(0u64, |sum, it| sum.checked_add(part(it)?));
    seconds.filter(|it| (1..=LONGEST_DAYS * 86_400).contains(it)).map(Duration::from_secs).ok_or_else(|| {
        let problem = Code::InvalidValue.error(format!("expected a length of time from 1s to {LONGEST_DAYS}d"));
        problem.help("write one such as `30m`, `8h`, `1h30m` or `7d`")
    })
}

pub fn spell_duration(duration: Duration) -> String {
    let (mut left, mut text) = (duration.as_secs(), String::new());
    for (unit, seconds) in UNITS {
        text.extend((left >= seconds).then(|| format!("{}{unit}", left / seconds)));
        left %= seconds;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{parse_duration, spell_duration};

    #[test]
    fn a_duration_has_units_and_bounds() {
        let read = |text| parse_duration(text).ok().map(spell_duration);
        assert_eq!(["90m", "1d 2h", "45s"].map(read), ["1h30m", "1d2h", "45s"].map(|it| Some(it.into())));
        assert!(["", "8", "0h", "-1h", "8 hours", "h", "9999d", "1時"].map(read).iter().all(Option::is_none));
    }
}
