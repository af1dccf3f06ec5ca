//! Exact decimal numbers of up to 38 digits.

use std::fmt;

/// `units` divided by ten to the power of `scale`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub units: i128,
    pub scale: u8,
}

impl Decimal {
    const MAX_DIGITS: u8 = 38;

    pub fn whole(units: i64) -> Decimal {
        Decimal { units: units.into(), scale: 0 }
    }

    /// The largest value of a `decimal(precision, scale)` column.
    pub(crate) fn largest(precision: u8, scale: u8) -> Decimal {
        Decimal { units: 10i128.saturating_pow(precision.into()) - 1, scale }
    }

    /// Reads `-12.50` or `1.2e3`.
    pub fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i8>().ok()?),
            None => (text, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        let scale = i32::try_from(fraction.len()).ok()? - i32::from(exponent);
        let number = Decimal {
            units: digits.checked_mul(10i128.checked_pow(scale.min(0).unsigned_abs())?)?,
            scale: u8::try_from(scale.max(0)).ok().filter(|&scale| scale <= Self::MAX_DIGITS)?,
        };
        number.fit(Self::MAX_DIGITS, number.scale)
    }

    /// The same number at another scale, unless digits would be lost.
    pub fn rescale(self, scale: u8) -> Option<Decimal> {
        let factor = 10i128.checked_pow(self.scale.abs_diff(scale).into())?;
        let units = if scale >= self.scale {
            self.units.checked_mul(factor)?
        } else {
            (self.units % factor == 0).then(|| self.units / factor)?
        };
        Some(Decimal { units, scale })
    }

    /// The same number in a `decimal(precision, scale)` column, if it fits.
    pub(crate) fn fit(self, precision: u8, scale: u8) -> Option<Decimal> {
        let limit = Decimal::largest(precision, scale).units;
        self.rescale(scale).filter(|number| (-limit..=limit).contains(&number.units))
    }

    /// The fewest digits that a column of this scale needs for it.
    pub(crate) fn precision(self) -> u8 {
        let digits = self.units.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        self.scale.max(digits as u8)
    }

    pub fn to_i64(self) -> Option<i64> {
        self.rescale(0)?.units.try_into().ok()
    }

    /// The nearest double, as an engine reads the same digits.
    pub(crate) fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:0width$}", self.units.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.units < 0 { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
