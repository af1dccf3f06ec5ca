//! The plain evaluator. It defines the IR: kernels and engines are tested against it.
//!
//! Operands of the wrong type give NULL, so that a fault here hides data rather than showing it.

use std::cmp::Ordering;

use chrono::Datelike;
use sha2::Digest;

use crate::ir::{Binary, Expr, Unary, Variable};
use crate::value::{date_of, day_of_nanos, days_of};
use crate::{Decimal, Key, NANOS_PER_DAY, Type, Unit, Value, domain};

pub(crate) fn evaluate(expr: &Expr, input: &Value, by: Option<&str>, key: &Key) -> Value {
    Evaluator { input, by, key, variables: Vec::new() }.eval(expr)
}

struct Evaluator<'a> {
    input: &'a Value,
    by: Option<&'a str>,
    key: &'a Key,
    variables: Vec<(Variable, Value)>,
}

impl Evaluator<'_> {
    fn eval(&mut self, expr: &Expr) -> Value {
        match expr {
            Expr::Input => self.input.clone(),
            Expr::By => self.by.map_or(Value::Null, |text| Value::Text(text.into())),
            Expr::Key => Value::Text(self.key.expose().into()),
            Expr::Variable(wanted) => {
                let bound = self.variables.iter().rfind(|(variable, _)| variable == wanted);
                bound.map_or(Value::Null, |(_, value)| value.clone())
            }
            Expr::Literal(value) => value.clone(),
            Expr::Null(_) => Value::Null,
            Expr::Let(variable, value, body) => {
                let value = self.eval(value);
                self.eval_with(*variable, value, body)
            }
            Expr::EachElement(variable, array, body) => match self.eval(array) {
                Value::Array(elements) => {
                    Value::Array(elements.into_iter().map(|element| self.eval_with(*variable, element, body)).collect())
                }
                _ => Value::Null,
            },
            Expr::Case(branches, otherwise) => {
                let taken = branches.iter().find(|(when, _)| self.eval(when) == Value::Boolean(true));
                self.eval(taken.map_or(otherwise, |(_, then)| then))
            }
            Expr::UnlessBlank(text, masked) => match self.eval(text) {
                Value::Text(text) if text.is_empty() => Value::Text(text),
                Value::Text(_) => self.eval(masked),
                _ => Value::Null,
            },
            Expr::Substr(text, start, count) => match (self.eval(text), self.eval(start)) {
                (Value::Text(text), Value::Integer(start @ 1..)) => {
                    let count = count.map_or(usize::MAX, |count| count as usize);
                    Value::Text(text.chars().skip(start as usize - 1).take(count).collect())
                }
                _ => Value::Null,
            },
            Expr::Unary(op, operand) => unary(op, self.eval(operand)).unwrap_or(Value::Null),
            Expr::Binary(op, left, right) => binary(*op, self.eval(left), self.eval(right)).unwrap_or(Value::Null),
        }
    }

    fn eval_with(&mut self, variable: Variable, value: Value, body: &Expr) -> Value {
        self.variables.push((variable, value));
        let result = self.eval(body);
        self.variables.pop();
        result
    }
}

fn unary(op: &Unary, operand: Value) -> Option<Value> {
    Some(match (op, operand) {
        (Unary::IsNull, value) => Value::Boolean(value == Value::Null),
        (_, Value::Null) => return None,
        (Unary::Sha256Hex, Value::Text(text)) => Value::Text(const_hex::encode(sha2::Sha256::digest(text))),
        (Unary::Sha1Hex, Value::Text(text)) => Value::Text(const_hex::encode(sha1::Sha1::digest(text))),
        (Unary::Hex60, Value::Text(digits)) => Value::Integer(i64::from_str_radix(&digits, 16).ok()?),
        (Unary::Length, Value::Text(text)) => Value::Integer(text.chars().count() as i64),
        (Unary::Position(needle), Value::Text(text)) => {
            Value::Integer(text.chars().position(|c| c == *needle).map_or(0, |index| index as i64 + 1))
        }
        (Unary::Remove(needle), Value::Text(text)) => Value::Text(text.replace(*needle, "")),
        (Unary::MatchDomain, Value::Text(text)) => Value::Text(domain::first_match(&text).into()),
        (Unary::Trim(set), Value::Text(text)) => Value::Text(text.trim_matches(|c| set.contains(c)).into()),
        (Unary::Translate { from, to }, Value::Text(text)) => {
            let translate = |c| from.chars().zip(to.chars()).find(|pair| pair.0 == c).map_or(c, |pair| pair.1);
            Value::Text(text.chars().map(translate).collect())
        }
        (Unary::ToText(Type::Text { padded: true, .. }), Value::Text(text)) => {
            Value::Text(text.trim_end_matches(' ').into())
        }
        (Unary::ToText(_), value) => Value::Text(value.to_string()),
        (Unary::Cast(to), value) => cast(value, to)?,
        (Unary::Floor, Value::Double(number)) => Value::Double(number.floor()),
        (Unary::EpochDay, Value::Date { days }) => Value::Integer(days.into()),
        (Unary::EpochDay, Value::Timestamp { nanos }) => Value::Integer(day_of_nanos(nanos).into()),
        (Unary::Truncate(unit, _), Value::Date { days }) => Value::Date { days: truncate(days, *unit)? },
        (Unary::Truncate(unit, _), Value::Timestamp { nanos }) => {
            Value::Timestamp { nanos: i128::from(truncate(day_of_nanos(nanos), *unit)?) * NANOS_PER_DAY }
        }
        (Unary::ToUtc, Value::TimestampTz { nanos }) => Value::Timestamp { nanos },
        (Unary::FromUtc, Value::Timestamp { nanos }) => Value::TimestampTz { nanos },
        _ => return None,
    })
}

fn cast(value: Value, to: &Type) -> Option<Value> {
    Some(match (value, to) {
        (Value::Text(text), Type::Uuid) => Value::Uuid(u128::from_str_radix(&text.replace('-', ""), 16).ok()?),
        (Value::Integer(number), Type::Decimal(_)) => cast(Value::Decimal(Decimal::whole(number)), to)?,
        (Value::Decimal(number), Type::Decimal(Some((precision, scale)))) => {
            Value::Decimal(number.fit(*precision, *scale)?)
        }
        (Value::Decimal(number), Type::Integer { .. }) => Value::Integer(number.to_i64()?),
        (Value::Real(number), Type::Double) => Value::Double(number.into()),
        (Value::Double(number), Type::Real) => Value::Real(number as f32),
        (Value::Timestamp { nanos }, Type::Date) => Value::Date { days: day_of_nanos(nanos) },
        (value, _) => value,
    })
}

fn truncate(days: i32, unit: Unit) -> Option<i32> {
    let date = date_of(days)?;
    Some(days_of(match unit {
        Unit::Year => date.with_ordinal(1)?,
        Unit::Month => date.with_day(1)?,
        Unit::Day => date,
    }))
}

fn binary(op: Binary, left: Value, right: Value) -> Option<Value> {
    Some(match (op, left, right) {
        (Binary::Concat, Value::Text(left), Value::Text(right)) => Value::Text(left + &right),
        (Binary::Equal, left, right) => Value::Boolean(compare(&left, &right)?.is_eq()),
        (Binary::Less, left, right) => Value::Boolean(compare(&left, &right)?.is_lt()),
        (Binary::AddDays(_), Value::Date { days }, Value::Integer(more)) => {
            Value::Date { days: days.checked_add(more.try_into().ok()?)? }
        }
        (Binary::AddDays(_), Value::Timestamp { nanos }, Value::Integer(more)) => {
            Value::Timestamp { nanos: nanos.checked_add(i128::from(more) * NANOS_PER_DAY)? }
        }
        (Binary::Multiply, Value::Double(left), Value::Double(right)) => Value::Double(left * right),
        (Binary::Divide, Value::Double(left), Value::Double(right)) => Value::Double(left / right),
        (_, Value::Integer(left), Value::Integer(right)) => {
            Value::Integer(arithmetic(op, left.into(), right.into())?.try_into().ok()?)
        }
        (Binary::Add | Binary::Subtract | Binary::Remainder, Value::Decimal(left), Value::Decimal(right)) => {
            let (left, right, scale) = align(left, right)?;
            Value::Decimal(Decimal { units: arithmetic(op, left, right)?, scale })
        }
        _ => return None,
    })
}

fn arithmetic(op: Binary, left: i128, right: i128) -> Option<i128> {
    match op {
        Binary::Add => left.checked_add(right),
        Binary::Subtract => left.checked_sub(right),
        Binary::Multiply => left.checked_mul(right),
        Binary::Quotient => left.checked_div(right),
        Binary::Remainder => left.checked_rem(right),
        _ => None,
    }
}

fn align(left: Decimal, right: Decimal) -> Option<(i128, i128, u8)> {
    let scale = left.scale.max(right.scale);
    Some((left.rescale(scale)?.units, right.rescale(scale)?.units, scale))
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::Double(left), Value::Double(right)) => left.partial_cmp(right),
        (Value::Decimal(left), Value::Decimal(right)) => align(*left, *right).map(|(left, right, _)| left.cmp(&right)),
        (Value::Date { days: left }, Value::Date { days: right }) => Some(left.cmp(right)),
        (Value::Timestamp { nanos: left }, Value::Timestamp { nanos: right }) => Some(left.cmp(right)),
        _ => None,
    }
}
