//! Masks on numbers.

use super::{MaskMismatch, keyed_number};
use crate::ir::{Binary, Expr, Scope, Unary};
use crate::{Decimal, Type, Value};

/// A range of integers, seen as pairs: `base + high * lows + low`.
///
/// Each range factors exactly, so a Feistel network over the two factors covers it with no cycle
/// walking, which SQL could not express.
#[derive(Clone, Copy)]
pub(crate) struct Band {
    pub base: i64,
    pub highs: i64,
    pub lows: i64,
}

pub(crate) const BANDS: [Band; 3] = [
    Band { base: 0, highs: 1 << 7, lows: 1 << 8 },
    Band { base: 1 << 15, highs: 1 << 15, lows: (1 << 16) - 1 },
    Band { base: 1 << 31, highs: 1 << 31, lows: (1 << 32) - 1 },
];

/// Even, so that the halves end where they began. Dialects without shared subexpressions repeat
/// earlier rounds, so the SQL grows about 2.6 times with each further pair.
pub(crate) const ROUNDS: u8 = 6;

/// Doubles beyond this size saturate, so that no engine overflows.
const DOUBLE_LIMIT: f64 = 1e15;

/// Only types that end where a band ends can hold every result.
pub(super) fn can_permute(ty: &Type) -> bool {
    [Type::SMALLINT, Type::INTEGER, Type::BIGINT].contains(ty) || matches!(ty, Type::Decimal(Some((19.., 0))))
}

pub(super) fn permute(scope: &Scope, value: &Expr, ty: &Type) -> Expr {
    let permuted = |wide: Expr, max: i64| {
        let is_negative = wide.less(Expr::integer(0));
        // -1 - n rather than -n: the smallest integer has no negation, and 0 is its own.
        let mirror = |n: Expr| Expr::case([(is_negative.clone(), Expr::integer(-1).minus(n.clone()))], n);
        let sign = Expr::case([(is_negative.clone(), Expr::integer(-1))], Expr::integer(1));
        let carry = Expr::case([(is_negative.clone(), Expr::integer(1))], Expr::integer(0));
        let magnitude = scope.share(mirror(wide.clone()), |n| permute_in_its_band(scope, &n, max));
        // The same mirror, in a form that names the network only once.
        magnitude.with(Binary::Multiply, sign).minus(carry).cast(ty)
    };
    match ty {
        Type::Integer { max, .. } => permuted(value.cast(&Type::BIGINT), *max),
        _ => {
            let bound = |n| Value::Decimal(Decimal::whole(n));
            let fitted = value.clamp(bound(i64::MIN), bound(i64::MAX));
            let fits = fitted.with(Binary::Equal, value.clone());
            Expr::case([(fits, permuted(fitted.cast(&Type::BIGINT), i64::MAX))], Expr::Null(ty.clone()))
        }
    }
}

fn permute_in_its_band(scope: &Scope, n: &Expr, max: i64) -> Expr {
    let reachable = BANDS.iter().rev().filter(|band| band.base <= max);
    let branches = reachable.map(|band| {
        let offset = n.minus(Expr::integer(band.base));
        let high = offset.with(Binary::Quotient, Expr::integer(band.lows));
        let low = offset.with(Binary::Remainder, Expr::integer(band.lows));
        (Expr::integer(band.base - 1).less(n.clone()), feistel(scope, *band, 0, high, low))
    });
    Expr::case(branches.collect::<Vec<_>>(), Expr::Null(Type::BIGINT))
}

/// Adds a keyed function of `other` to `target`, then swaps them for the next round.
fn feistel(scope: &Scope, band: Band, round: u8, target: Expr, other: Expr) -> Expr {
    if round == ROUNDS {
        return target.with(Binary::Multiply, Expr::integer(band.lows)).plus(other).plus(Expr::integer(band.base));
    }
    let message = Expr::text(round_prefix(band, round)).concat(other.apply(Unary::ToText(Type::BIGINT)));
    let mixed = target.plus(keyed_number(message)).with(Binary::Remainder, Expr::integer(round_modulus(band, round)));
    scope.share(mixed, |mixed| feistel(scope, band, round + 1, other, mixed))
}

pub(crate) fn round_prefix(band: Band, round: u8) -> String {
    format!("{}:{round}:", band.base)
}

pub(crate) fn round_modulus(band: Band, round: u8) -> i64 {
    if round.is_multiple_of(2) { band.highs } else { band.lows }
}

pub(super) fn bucket(value: &Expr, size: Decimal, ty: &Type) -> Result<Expr, MaskMismatch> {
    let mismatch = || {
        MaskMismatch::new(
            format!("a bucket of {size} does not fit the type {ty}"),
            "use a size that the column could hold",
        )
    };
    let rounded = match *ty {
        Type::Integer { min, max } => {
            let size = size.to_i64().filter(|size| *size <= max).ok_or_else(mismatch)?;
            let floor = (Value::Integer(min), Value::Integer(min + size));
            round_down(&value.cast(&Type::BIGINT), Value::Integer(size), Value::Integer(0), Some(floor))
        }
        Type::Decimal(Some((precision, scale))) => {
            let size = size.fit(precision, scale).ok_or_else(mismatch)?;
            let min = -Decimal::largest(precision, scale).units;
            let at = |units| Value::Decimal(Decimal { units, scale });
            round_down(value, Value::Decimal(size), at(0), Some((at(min), at(min + size.units))))
        }
        Type::Decimal(None) => {
            return Ok(round_down(value, Value::Decimal(size), Value::Decimal(Decimal::whole(0)), None));
        }
        _ => round_double_down(&value.cast(&Type::Double), size.to_f64()),
    };
    Ok(rounded.cast(ty))
}

/// `floor` is the type's smallest value, and the smallest from which `size` can be subtracted.
fn round_down(number: &Expr, size: Value, zero: Value, floor: Option<(Value, Value)>) -> Expr {
    let size = Expr::Literal(size);
    let remainder = number.with(Binary::Remainder, size.clone());
    let towards_zero = number.minus(remainder.clone());
    let mut below = towards_zero.minus(size);
    if let Some((min, last_safe)) = floor {
        below = Expr::case([(towards_zero.less(Expr::Literal(last_safe)), Expr::Literal(min))], below);
    }
    Expr::case([(remainder.less(Expr::Literal(zero)), below)], towards_zero)
}

/// Tests only `number < x`, which NaN fails on every engine, and divides nothing tiny or huge,
/// for which PostgreSQL raises an error.
fn round_double_down(number: &Expr, size: f64) -> Expr {
    let double = |x| Expr::Literal(Value::Double(x));
    let below = |x| number.less(double(x));
    let rounded = number.with(Binary::Divide, double(size)).apply(Unary::Floor).with(Binary::Multiply, double(size));
    let branches = [
        (number.apply(Unary::IsNull), Expr::Null(Type::Double)),
        (below(-DOUBLE_LIMIT), double(-DOUBLE_LIMIT)),
        (below(-size), rounded.clone()),
        (below(0.0), double(-size)),
        (below(size), double(0.0)),
        (below(DOUBLE_LIMIT), rounded),
    ];
    Expr::case(branches, double(DOUBLE_LIMIT))
}
