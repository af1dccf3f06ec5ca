//! Redshift. UUIDs are text.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::types::integer_name;
use crate::{Type, Value, domain};

pub(super) struct Redshift;

impl SqlDialect for Redshift {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('"', name)
    }

    fn text(&self, text: &str) -> String {
        // A backslash in a literal is an escape here.
        quote::with_chr(text, |c| c == '\\')
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { width: None, .. } => "varchar(65535)".into(),
            Type::Text { width: Some(width), padded: true } => format!("char({width})"),
            Type::Text { width: Some(width), padded: false } => format!("varchar({width})"),
            Type::Integer { max, .. } => integer_name(*max).into(),
            Type::Decimal(None) => "decimal".into(),
            Type::Decimal(Some((precision, scale))) => format!("decimal({precision}, {scale})"),
            Type::Real => "real".into(),
            Type::Double => "double precision".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "timestamp".into(),
            Type::TimestampTz => "timestamptz".into(),
            Type::Uuid => "varchar(36)".into(),
            Type::Json => "super".into(),
            Type::Binary => "varbyte".into(),
            Type::Array(_) => "super".into(),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => number.to_string(),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("cast('{value}' as time)"),
            Value::Timestamp { .. } => format!("timestamp '{value}'"),
            Value::TimestampTz { .. } => format!("cast('{value}' as timestamptz)"),
            Value::Binary(bytes) => format!("from_hex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    /// SUBSTR runs only on the leader node, so not on a table's rows.
    fn substr(&self) -> &'static str {
        "substring"
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("sha2({x}, 256)"),
            Unary::Sha1Hex => format!("sha1({x})"),
            Unary::Hex60 => format!("strtol({x}, 16)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("strpos({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => format!("regexp_substr({x}, {})", self.text(&domain::PATTERN)),
            Unary::Trim(set) => format!("btrim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Date) => format!("to_char({x}, 'YYYY-MM-DD')"),
            Unary::ToText(Type::Uuid) => format!("lower({x})"),
            Unary::ToText(_) => format!("cast({x} as varchar(65535))"),
            Unary::Cast(Type::Json) => format!("json_parse({x})"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("datediff(day, date '1970-01-01', cast({x} as date))"),
            Unary::Truncate(unit, Clock::Date) => {
                format!("cast(date_trunc('{}', cast({x} as timestamp)) as date)", unit.name())
            }
            Unary::Truncate(unit, Clock::Timestamp) => format!("date_trunc('{}', {x})", unit.name()),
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
            Binary::Quotient | Binary::Divide => format!("({a} / {b})"),
            Binary::Remainder => format!("mod({a}, {b})"),
            Binary::AddDays(Clock::Date) => format!("cast(dateadd(day, cast({b} as integer), {a}) as date)"),
            Binary::AddDays(Clock::Timestamp) => format!("dateadd(day, cast({b} as integer), {a})"),
        }
    }

    fn each_element(&self, _: &str, _: &str, _: &str) -> Spelled {
        Err(Lacks("way to map over an array in an expression"))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Repeat
    }
}
