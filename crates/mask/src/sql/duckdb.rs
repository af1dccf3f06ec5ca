//! DuckDB 1.3 and later.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::types::integer_name;
use crate::{Type, Value, domain};

pub(super) struct Duckdb;

impl SqlDialect for Duckdb {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('"', name)
    }

    fn text(&self, text: &str) -> String {
        quote::with_chr(text, |_| false)
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { .. } => "varchar".into(),
            Type::Integer { max: ..=127, .. } => "tinyint".into(),
            Type::Integer { max, .. } => integer_name(*max).into(),
            Type::Decimal(None) => "decimal".into(),
            Type::Decimal(Some((precision, scale))) => format!("decimal({precision}, {scale})"),
            Type::Real => "real".into(),
            Type::Double => "double".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "timestamp".into(),
            Type::TimestampTz => "timestamptz".into(),
            Type::Uuid => "uuid".into(),
            Type::Json => "json".into(),
            Type::Binary => "blob".into(),
            Type::Array(element) => format!("{}[]", self.type_name(element)?),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => {
                // A bare literal of 38 digits would be read as a double.
                format!("cast('{number}' as decimal({}, {}))", number.precision(), number.scale)
            }
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("time '{value}'"),
            Value::Timestamp { .. } => format!("timestamp '{value}'"),
            Value::TimestampTz { .. } => format!("timestamptz '{value}'"),
            Value::Binary(bytes) => format!("unhex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("sha256({x})"),
            Unary::Sha1Hex => format!("sha1({x})"),
            Unary::Hex60 => format!("cast('0x' || {x} as bigint)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("strpos({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => format!("regexp_extract({x}, {})", self.text(&domain::PATTERN)),
            Unary::Trim(set) => format!("trim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim({x}, ' ')"),
            Unary::ToText(_) => format!("cast({x} as varchar)"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("(cast({x} as date) - date '1970-01-01')"),
            Unary::Truncate(unit, Clock::Date) => format!("cast(date_trunc('{}', {x}) as date)", unit.name()),
            Unary::Truncate(unit, Clock::Timestamp) => format!("cast(date_trunc('{}', {x}) as timestamp)", unit.name()),
            Unary::ToUtc | Unary::FromUtc => format!("timezone('UTC', {x})"),
        })
    }

    fn binary(&self, op: Binary, a: &str, b: &str) -> String {
        match op {
            Binary::Concat => format!("({a} || {b})"),
            Binary::Equal => format!("({a} = {b})"),
            Binary::Less => format!("({a} < {b})"),
            Binary::Add => format!("({a} + {b})"),
            Binary::Subtract => format!("({a} - {b})"),
            Binary::Multiply => format!("({a} * {b})"),
            Binary::Quotient => format!("({a} // {b})"),
            Binary::Divide => format!("({a} / {b})"),
            Binary::Remainder => format!("({a} % {b})"),
            Binary::AddDays(Clock::Date) => format!("({a} + cast({b} as integer))"),
            Binary::AddDays(Clock::Timestamp) => format!("({a} + to_days(cast({b} as integer)))"),
        }
    }

    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled {
        Ok(format!("list_transform({array}, lambda {variable}: {body})"))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Lambda(|name, value, body| format!("list_transform([{value}], lambda {name}: {body})[1]"))
    }
}
