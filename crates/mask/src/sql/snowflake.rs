//! Snowflake. UUIDs are text.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::{Type, Value, domain};

pub(super) struct Snowflake;

impl SqlDialect for Snowflake {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('"', name)
    }

    fn text(&self, text: &str) -> String {
        // The body of a masking policy or procedure may stand between `$$`.
        quote::escaped('\'', text, |c| c == '$')
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { width: None, .. } => "varchar".into(),
            Type::Text { width: Some(width), .. } => format!("varchar({width})"),
            Type::Integer { .. } => "number(38, 0)".into(),
            Type::Decimal(None) => "number".into(),
            Type::Decimal(Some((precision, scale))) => format!("number({precision}, {scale})"),
            Type::Real | Type::Double => "float".into(),
            Type::Boolean => "boolean".into(),
            Type::Date => "date".into(),
            Type::Time => "time".into(),
            Type::Timestamp => "timestamp_ntz".into(),
            Type::TimestampTz => "timestamp_tz".into(),
            Type::Uuid => "varchar".into(),
            Type::Json => "variant".into(),
            Type::Binary => "binary".into(),
            Type::Array(_) => "array".into(),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => number.to_string(),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("cast('{value}' as time)"),
            Value::Timestamp { .. } => format!("cast('{value}' as timestamp_ntz)"),
            Value::TimestampTz { .. } => format!("to_timestamp_tz('{value}:00')"),
            Value::Binary(bytes) => format!("to_binary('{}', 'HEX')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("sha2({x}, 256)"),
            Unary::Sha1Hex => format!("sha1({x})"),
            Unary::Hex60 => format!("to_number({x}, 'XXXXXXXXXXXXXXX')"),
            Unary::Length => format!("length({x})"),
            Unary::Position(c) => format!("charindex({}, {x})", self.text(&c.to_string())),
            Unary::Remove(c) => format!("replace({x}, {}, '')", self.text(&c.to_string())),
            // Its regular expressions refuse a text that has a collation.
            Unary::MatchDomain => {
                format!("coalesce(regexp_substr(collate({x}, ''), {}), '')", self.text(&domain::PATTERN))
            }
            Unary::Trim(set) => format!("trim({x}, {})", self.text(set)),
            Unary::Translate { from, to } => format!("translate({x}, {}, {})", self.text(from), self.text(to)),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim({x}, ' ')"),
            Unary::ToText(Type::Date) => format!("to_char({x}, 'YYYY-MM-DD')"),
            Unary::ToText(Type::Uuid) => format!("lower(cast({x} as varchar))"),
            Unary::ToText(_) => format!("cast({x} as varchar)"),
            Unary::Cast(Type::Json) => format!("parse_json({x})"),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("datediff(day, date '1970-01-01', cast({x} as date))"),
            Unary::Truncate(unit, _) => format!("date_trunc('{}', {x})", unit.name()),
            Unary::ToUtc => format!("cast(convert_timezone('UTC', {x}) as timestamp_ntz)"),
            // A cast would read the time in the session's zone.
            Unary::FromUtc => format!(
                "to_timestamp_tz(to_char({x}, 'YYYY-MM-DD HH24:MI:SS.FF9') || ' +00:00', 'YYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')"
            ),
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
            // Division rounds to six decimals, so `floor(a / b)` can be one too high.
            Binary::Quotient => format!("cast(({a} - mod({a}, {b})) / {b} as number(38, 0))"),
            Binary::Divide => format!("({a} / {b})"),
            Binary::Remainder => format!("mod({a}, {b})"),
            Binary::AddDays(Clock::Date | Clock::Timestamp) => format!("dateadd(day, {b}, {a})"),
        }
    }

    fn each_element(&self, _: &str, _: &str, _: &str) -> Spelled {
        Err(Lacks("masks on arrays, whose elements have no declared type there"))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Repeat
    }
}
