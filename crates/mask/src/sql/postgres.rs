//! PostgreSQL 11 and later, with no extension.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::types::integer_name;
use crate::{Type, Value, domain};

pub(super) struct Postgres;

impl SqlDialect for Postgres {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('"', name)
    }

    fn text(&self, text: &str) -> String {
        // An E string means the same whatever `standard_conforming_strings` says.
        if text.contains(|c: char| c == '\\' || c.is_ascii_control()) {
            format!("E{}", quote::escaped('\'', text, |_| false))
        } else {
            quote::doubled('\'', text)
        }
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { width: None, .. } => "text".into(),
            Type::Text { width: Some(width), padded: true } => format!("char({width})"),
            Type::Text { width: Some(width), padded: false } => format!("varchar({width})"),
            Type::Integer { max, .. } => integer_name(*max).into(),
            Type::Decimal(None) => "numeric".into(),
            Type::Decimal(Some((precision, scale))) => format!("numeric({precision}, {scale})"),
            Type::Real => "real".into(),
            Type::Double => "double precision".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "timestamp".into(),
            Type::TimestampTz => "timestamptz".into(),
            Type::Uuid => "uuid".into(),
            Type::Json => "jsonb".into(),
            Type::Binary => "bytea".into(),
            Type::Array(element) => format!("{}[]", self.type_name(element)?),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => number.to_string(),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("time '{value}'"),
            Value::Timestamp { .. } => format!("timestamp '{value}'"),
            Value::TimestampTz { .. } => format!("timestamptz '{value}'"),
            Value::Binary(bytes) => format!("decode('{}', 'hex')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            // Not `::bytea`, which reads backslashes as escapes.
            Unary::Sha256Hex => format!("encode(sha256(convert_to({x}, 'UTF8')), 'hex')"),
            Unary::Sha1Hex => return Err(Lacks("built-in SHA-1")),
            Unary::Hex60 => format!("cast(cast('x' || {x} as bit(60)) as bigint)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("strpos({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => {
                format!("coalesce(substring({x}, {}), '')", self.text(&in_ascii(&domain::without_captures())))
            }
            Unary::Trim(set) => format!("btrim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            // A cast would follow the session's DateStyle.
            Unary::ToText(Type::Date) => format!("to_char(cast({x} as timestamp), 'YYYY-MM-DD')"),
            Unary::ToText(_) => format!("cast({x} as text)"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("(cast({x} as date) - date '1970-01-01')"),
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
            Binary::AddDays(Clock::Date) => format!("({a} + cast({b} as integer))"),
            Binary::AddDays(Clock::Timestamp) => format!("({a} + make_interval(0, 0, 0, cast({b} as integer)))"),
        }
    }

    fn byte_length(&self, x: &str) -> Option<String> {
        Some(format!("octet_length({x})"))
    }

    fn cut_sha256(&self, x: &str, bytes: u32) -> Option<String> {
        Some(format!("encode(substr(sha256(convert_to({x}, 'UTF8')), 1, {bytes}), 'hex')"))
    }

    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled {
        let elements = format!("unnest({array}) with ordinality as {variable}_row({variable}, {variable}_at)");
        Ok(format!(
            "case when {array} is not null then array(select {body} from {elements} order by {variable}_at) end"
        ))
    }

    fn sharing(&self) -> Sharing {
        // OFFSET 0 keeps the planner from pasting the value back into each use.
        Sharing::Subquery(|name, value, body| {
            format!("(select {body} from (select {value} as {name} offset 0) as {name}_row)")
        })
    }
}

/// A regular expression that a database of any encoding can read.
fn in_ascii(pattern: &str) -> String {
    let escape = |c: char| match u32::from(c) {
        ..0x80 => c.to_string(),
        code @ ..0x10000 => format!(r"\u{code:04x}"),
        code => format!(r"\U{code:08x}"),
    };
    pattern.chars().map(escape).collect()
}
