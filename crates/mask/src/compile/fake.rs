//! The `fake` and `template` masks.

use super::text::unless_blank;
use super::time::in_utc;
use super::{MaskMismatch, keyed_number};
use crate::fake::{BIRTHS, Check, Draw, Part, Recipe, kinds};
use crate::ir::{Binary, Clock, Expr, Scope, Unary};
use crate::{Mask, NANOS_PER_DAY, Type, Value};

/// Pads a list's words to one width, so that `substr` finds each.
const PAD: &str = "_";
pub(crate) const TOKEN: Draw = "token";

struct Maker<'a> {
    scope: &'a Scope,
    /// The text of the value that is masked.
    own: Expr,
    /// That of the `by` column, or else the same.
    seed: Expr,
}

pub(super) fn fake(
    scope: &Scope,
    mask: &Mask,
    value: &Expr,
    group: Option<Expr>,
    ty: &Type,
) -> Result<Expr, MaskMismatch> {
    let (kind, recipe) = match mask {
        Mask::Fake { kind, .. } => {
            let help = || format!("use one of {}", kinds().join(", "));
            (
                &**kind,
                Recipe::of(kind).ok_or_else(|| MaskMismatch::new(format!("`{kind}` is no kind of `fake`"), help()))?,
            )
        }
        Mask::Template(text) => {
            let help = "write fields such as `{hash:12}`, `{digits:4}` or `{fake:en.name}`, and a brace itself twice";
            (
                mask.name(),
                Recipe::of_template(text)
                    .map_err(|cause| MaskMismatch::new(format!("in the template, {cause}"), help))?,
            )
        }
        _ => return Err(MaskMismatch::wrong_type(mask, ty)),
    };
    let maker = |own: Expr| Maker { scope, seed: group.clone().unwrap_or(own.clone()), own };
    match (ty, &recipe.parts[..]) {
        (Type::Text { width: Some(width), .. }, _) if !recipe.is_prose && *width < recipe.longest() => {
            Err(MaskMismatch::new(
                format!("`{kind}` gives up to {} characters, which do not fit the type {ty}", recipe.longest()),
                "use `hash` with a `length`, or `redact`",
            ))
        }
        (Type::Text { width, .. }, parts) => {
            let own = value.apply(Unary::ToText(ty.clone()));
            let made = maker(own.clone()).text(parts);
            Ok(match width {
                Some(width) => unless_blank(&own, made.prefix(*width)).cast(ty),
                None => unless_blank(&own, made),
            })
        }
        (Type::Date | Type::Timestamp | Type::TimestampTz, [Part::Birthday(draw)]) => {
            Ok(in_utc(value, ty, |time, clock| {
                let born = maker(time.cast(&Type::Date).apply(Unary::ToText(Type::Date))).birthday(draw, clock);
                Expr::case([(time.apply(Unary::EpochDay).less(Expr::integer(i32::MAX)), born)], time)
            }))
        }
        _ => Err(MaskMismatch::new(format!("`{kind}` does not fit the type {ty}"), "use `redact` or `nullify`")),
    }
}

fn integer(number: u64) -> Expr {
    Expr::integer(number as i64)
}

/// The `width` characters of the text at a position that counts from 0, in steps of that width.
fn piece(text: String, at: Expr, width: u32) -> Expr {
    let start = at.with(Binary::Multiply, Expr::integer(width)).plus(Expr::integer(1));
    Expr::text(text).substr(start.cast(&Type::INTEGER), Some(width))
}

impl Maker<'_> {
    fn below(&self, draw: Draw, limit: u64) -> Expr {
        keyed_number(Expr::text(format!("{draw}:")).concat(self.seed.clone())).with(Binary::Remainder, integer(limit))
    }

    fn text(&self, parts: &[Part]) -> Expr {
        parts.iter().map(|part| self.part(part)).reduce(|all, next| all.concat(next)).unwrap_or(Expr::text(""))
    }

    fn part(&self, part: &Part) -> Expr {
        let spelt = |number: Expr| number.apply(Unary::ToText(Type::BIGINT));
        match part {
            Part::Text(text) => Expr::text(&**text),
            Part::Word(draw, words) => {
                let width = part.longest();
                let padded =
                    words.iter().map(|word| format!("{word}{}", PAD.repeat(width as usize - word.chars().count())));
                piece(padded.collect(), self.below(draw, words.len() as u64), width).apply(Unary::Trim(PAD))
            }
            Part::Number(draw, first, count) => spelt(self.below(draw, *count).plus(integer(*first))),
            Part::Digits(draw, count) => {
                let limit = 10u64.pow(*count);
                spelt(self.below(draw, limit).plus(integer(limit))).substr(Expr::integer(2), Some(*count))
            }
            Part::CheckDigit(draw, check) => {
                self.scope.share(self.below(draw, 10u64.pow(check.weights.len() as u32)), |it| check_digit(&it, check))
            }
            Part::Cut(length, parts) => self.text(parts).prefix(*length),
            Part::Birthday(draw) => self.birthday(draw, Clock::Date).apply(Unary::ToText(Type::Date)),
            Part::IfAsLong(length, parts) => {
                let is_shorter = self.own.apply(Unary::Length).less(Expr::integer(*length));
                Expr::case([(is_shorter, Expr::text(""))], self.text(parts))
            }
            Part::Token(digits) => {
                let message = Expr::Key.concat(Expr::text(format!("{TOKEN}:")).concat(self.own.clone()));
                message.apply(Unary::Sha256Hex).prefix(*digits)
            }
        }
    }

    fn birthday(&self, draw: Draw, clock: Clock) -> Expr {
        let first = match clock {
            Clock::Date => Value::Date { days: BIRTHS.0 },
            Clock::Timestamp => Value::Timestamp { nanos: i128::from(BIRTHS.0) * NANOS_PER_DAY },
        };
        Expr::Literal(first).with(Binary::AddDays(clock), self.below(draw, BIRTHS.1))
    }
}

fn check_digit(number: &Expr, Check { weights, adds_carry, offset, table }: &Check) -> Expr {
    let term = |(place, &weight): (u32, &u64)| {
        let digit = number.with(Binary::Quotient, integer(10u64.pow(place))).with(Binary::Remainder, integer(10));
        let product = digit.with(Binary::Multiply, integer(weight));
        if *adds_carry && weight > 1 { product.plus(product.with(Binary::Quotient, integer(10))) } else { product }
    };
    let sum = (0..).zip(*weights).map(term).fold(integer(*offset), |sum, term| sum.plus(term));
    piece(table.to_string(), sum.with(Binary::Remainder, integer(table.len() as u64)), 1)
}
