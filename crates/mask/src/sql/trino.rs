//! Trino, and Athena, which runs it.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::types::integer_name;
use crate::{Type, Value, domain};

pub(super) struct Trino {
    /// Athena's tables hold UUIDs as text.
    pub is_athena: bool,
}

impl SqlDialect for Trino {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('"', name)
    }

    fn text(&self, text: &str) -> String {
        // A backslash is plain here, but not to every tool that splits or lints SQL.
        quote::with_chr(text, |c| c == '\\')
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { width: None, .. } => "varchar".into(),
            Type::Text { width: Some(width), padded: true } => format!("char({width})"),
            Type::Text { width: Some(width), padded: false } => format!("varchar({width})"),
            Type::Integer { max: ..=127, .. } => "tinyint".into(),
            Type::Integer { max, .. } => integer_name(*max).into(),
            Type::Decimal(None) => "decimal".into(),
            Type::Decimal(Some((precision, scale))) => format!("decimal({precision}, {scale})"),
            Type::Real => "real".into(),
            Type::Double => "double".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "timestamp(6)".into(),
            Type::TimestampTz => "timestamp(6) with time zone".into(),
            Type::Uuid if self.is_athena => "varchar".into(),
            Type::Uuid => "uuid".into(),
            Type::Json => "json".into(),
            Type::Binary => "varbinary".into(),
            Type::Array(element) => format!("array({})", self.type_name(element)?),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => format!("decimal '{number}'"),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("time '{value}'"),
            Value::Timestamp { .. } => format!("timestamp '{value}'"),
            Value::TimestampTz { .. } => format!("timestamp '{value}:00'"),
            Value::Binary(bytes) => format!("from_hex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("lower(to_hex(sha256(to_utf8({x}))))"),
            Unary::Sha1Hex => format!("lower(to_hex(sha1(to_utf8({x}))))"),
            Unary::Hex60 => format!("from_base({x}, 16)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("strpos({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => format!("coalesce(regexp_extract({x}, {}), '')", self.text(&domain::PATTERN)),
            Unary::Trim(set) => format!("trim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim(cast({x} as varchar), ' ')"),
            Unary::ToText(Type::Uuid) => format!("lower(cast({x} as varchar))"),
            Unary::ToText(_) => format!("cast({x} as varchar)"),
            Unary::Cast(Type::Json) => format!("json_parse({x})"),
            Unary::Cast(Type::Timestamp) => x.into(),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("date_diff('day', date '1970-01-01', cast({x} as date))"),
            Unary::Truncate(unit, _) => format!("date_trunc('{}', {x})", unit.name()),
            Unary::ToUtc => format!("cast(at_timezone({x}, 'UTC') as timestamp(6))"),
            Unary::FromUtc => format!("with_timezone({x}, 'UTC')"),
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
            Binary::AddDays(Clock::Date | Clock::Timestamp) => format!("date_add('day', {b}, {a})"),
        }
    }

    fn byte_length(&self, x: &str) -> Option<String> {
        Some(format!("length(to_utf8({x}))"))
    }

    fn cut_sha256(&self, x: &str, bytes: u32) -> Option<String> {
        Some(format!("lower(to_hex(substr(sha256(to_utf8({x})), 1, {bytes})))"))
    }

    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled {
        Ok(format!("transform({array}, {variable} -> {body})"))
    }

    /// Hive's are milliseconds, and Iceberg's microseconds.
    fn fixes_precision(&self) -> bool {
        true
    }

    fn sharing(&self) -> Sharing {
        Sharing::FlatLambda(|name, value, body| format!("element_at(transform(array[{value}], {name} -> {body}), 1)"))
    }
}
