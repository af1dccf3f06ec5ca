//! BigQuery. A plain timestamp is DATETIME, a zoned one TIMESTAMP, and UUIDs are text.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::{Type, Value, domain};

pub(super) struct Bigquery;

impl SqlDialect for Bigquery {
    fn identifier(&self, name: &str) -> String {
        quote::escaped('`', name, |_| false)
    }

    fn text(&self, text: &str) -> String {
        quote::escaped('\'', text, |_| false)
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { .. } => "string".into(),
            Type::Integer { .. } => "int64".into(),
            Type::Decimal(None) => "numeric".into(),
            Type::Decimal(Some((precision, scale))) if *scale <= 9 && precision - scale <= 29 => "numeric".into(),
            Type::Decimal(Some(_)) => "bignumeric".into(),
            Type::Real | Type::Double => "float64".into(),
            Type::Boolean => "bool".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "datetime".into(),
            Type::TimestampTz => "timestamp".into(),
            Type::Uuid => "string".into(),
            Type::Json => "json".into(),
            Type::Binary => "bytes".into(),
            Type::Array(element) => format!("array<{}>", self.type_name(element)?),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) if number.scale <= 9 && number.precision() - number.scale <= 29 => {
                format!("numeric '{number}'")
            }
            Value::Decimal(number) => format!("bignumeric '{number}'"),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("time '{value}'"),
            Value::Timestamp { .. } => format!("datetime '{value}'"),
            Value::TimestampTz { .. } => format!("timestamp '{value}'"),
            Value::Binary(bytes) => format!("from_hex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("to_hex(sha256({x}))"),
            Unary::Sha1Hex => format!("to_hex(sha1({x}))"),
            Unary::Hex60 => format!("cast('0x' || {x} as int64)"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("strpos({x}, {})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            Unary::MatchDomain => {
                format!("coalesce(regexp_extract({x}, {}), '')", self.text(&domain::without_captures()))
            }
            Unary::Trim(set) => format!("trim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim({x}, ' ')"),
            Unary::ToText(Type::Uuid) => format!("lower({x})"),
            Unary::ToText(_) => format!("cast({x} as string)"),
            Unary::Cast(Type::Json) => format!("parse_json({x})"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("unix_date(cast({x} as date))"),
            Unary::Truncate(unit, Clock::Date) => format!("date_trunc({x}, {})", unit.name()),
            Unary::Truncate(unit, Clock::Timestamp) => format!("datetime_trunc({x}, {})", unit.name()),
            Unary::ToUtc => format!("datetime({x}, 'UTC')"),
            Unary::FromUtc => format!("timestamp({x}, 'UTC')"),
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
            Binary::AddDays(Clock::Date) => format!("date_add({a}, interval {b} day)"),
            Binary::AddDays(Clock::Timestamp) => format!("datetime_add({a}, interval {b} day)"),
        }
    }

    fn each_element(&self, variable: &str, array: &str, body: &str) -> Spelled {
        let elements = format!("unnest({array}) as {variable} with offset as {variable}_at");
        Ok(format!(
            "case when {array} is not null then array(select {body} from {elements} order by {variable}_at) end"
        ))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Variable(|name, value, body| format!("with({name} as {value}, {body})"))
    }
}
