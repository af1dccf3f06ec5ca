//! Databricks. A plain timestamp is TIMESTAMP_NTZ, a zoned one TIMESTAMP, and UUIDs are text.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::types::integer_name;
use crate::{Type, Value, domain};

pub(super) struct Databricks;

impl SqlDialect for Databricks {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('`', name)
    }

    fn text(&self, text: &str) -> String {
        // Spark substitutes `${name}` even inside a literal.
        quote::escaped('\'', text, |c| c == '$')
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { .. } => "string".into(),
            Type::Integer { max: ..=127, .. } => "tinyint".into(),
            Type::Integer { max, .. } => integer_name(*max).into(),
            Type::Decimal(None) => "decimal".into(),
            Type::Decimal(Some((precision, scale))) => format!("decimal({precision}, {scale})"),
            Type::Real => "float".into(),
            Type::Double => "double".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => return Err(Lacks("time type")),
            Type::Timestamp => "timestamp_ntz".into(),
            Type::TimestampTz => "timestamp".into(),
            Type::Uuid => "string".into(),
            Type::Json => "variant".into(),
            Type::Binary => "binary".into(),
            Type::Array(element) => format!("array<{}>", self.type_name(element)?),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => format!("cast('{number}' as decimal({}, {}))", number.precision(), number.scale),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => return Err(Lacks("time type")),
            Value::Timestamp { .. } => format!("cast('{value}' as timestamp_ntz)"),
            Value::TimestampTz { .. } => format!("cast('{value}:00' as timestamp)"),
            Value::Binary(bytes) => format!("unhex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("sha2({x}, 256)"),
            Unary::Sha1Hex => format!("sha1({x})"),
            Unary::Hex60 => format!("cast(conv({x}, 16, 10) as bigint)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("instr({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => format!("regexp_extract({x}, {}, 0)", self.text(&domain::PATTERN)),
            Unary::Trim(set) => format!("btrim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim({x})"),
            Unary::ToText(Type::Uuid) => format!("lower({x})"),
            Unary::ToText(_) => format!("cast({x} as string)"),
            Unary::Cast(Type::Json) => format!("parse_json({x})"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            // `floor` gives a BIGINT, which a large double would overflow.
            Unary::Floor => format!("({x} - pmod({x}, 1))"),
            Unary::EpochDay => format!("unix_date(cast({x} as date))"),
            Unary::Truncate(crate::Unit::Day, Clock::Date) => x.into(),
            Unary::Truncate(unit, Clock::Date) => format!("trunc({x}, '{}')", unit.name()),
            // `date_trunc` would pass through the session's zone.
            Unary::Truncate(unit, Clock::Timestamp) => {
                let day = self.unary(&Unary::Truncate(*unit, Clock::Date), &format!("cast({x} as date)"))?;
                format!("cast({day} as timestamp_ntz)")
            }
            Unary::ToUtc => format!(
                "(cast('1970-01-01' as timestamp_ntz) + make_dt_interval(0, 0, 0, unix_micros({x}) * 0.000001))"
            ),
            Unary::FromUtc => format!("cast(cast({x} as string) || 'Z' as timestamp)"),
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
            Binary::Quotient => format!("div({a}, {b})"),
            Binary::Divide => format!("({a} / {b})"),
            Binary::Remainder => format!("mod({a}, {b})"),
            Binary::AddDays(Clock::Date) => format!("date_add({a}, cast({b} as int))"),
            Binary::AddDays(Clock::Timestamp) => format!("({a} + make_dt_interval(cast({b} as int)))"),
        }
    }

    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled {
        if body.contains("(select ") {
            return Err(Lacks("way to read the key while it maps over an array"));
        }
        Ok(format!("transform({array}, {variable} -> {body})"))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Repeat
    }
}
