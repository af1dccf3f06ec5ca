//! MySQL 8.0.17 and MariaDB 10.4.5, or later, in what they share. A zoned time is a TIMESTAMP, and UUIDs are text.

use super::{Lacks, Sharing, Spelled, SqlDialect, quote};
use crate::ir::{Binary, Clock, Unary};
use crate::{Type, Unit, Value, domain};

pub(super) struct Mysql;

const EPOCH: &str = "timestamp '1970-01-01 00:00:00'";

/// In UTF-8 whatever the column's character set, and with a collation that holds no two letters equal.
pub(super) fn exact_text(value: &str) -> String {
    format!("(convert({value} using utf8mb4) collate utf8mb4_bin)")
}

impl SqlDialect for Mysql {
    fn identifier(&self, name: &str) -> String {
        quote::doubled('`', name)
    }

    fn text(&self, text: &str) -> String {
        // What a backslash means depends on `sql_mode`, and a view's definition has no characters of four bytes.
        if text.contains(|c: char| c == '\\' || c.is_ascii_control() || c.len_utf8() > 3) {
            exact_text(&format!("x'{}'", const_hex::encode(text)))
        } else {
            quote::doubled('\'', text)
        }
    }

    fn type_name(&self, ty: &Type) -> Spelled {
        Ok(match ty {
            Type::Text { .. } | Type::Uuid | Type::Json => "char".into(),
            Type::Integer { .. } | Type::Boolean => "signed".into(),
            Type::Decimal(None) => "decimal(65, 30)".into(),
            Type::Decimal(Some((precision, scale))) => format!("decimal({precision}, {scale})"),
            Type::Real => "float".into(),
            Type::Double => "double".into(),
            Type::Date => "date".into(),
            Type::Time => "time(6)".into(),
            Type::Timestamp | Type::TimestampTz => "datetime(6)".into(),
            Type::Binary => "binary".into(),
            Type::Array(_) => return Err(Lacks("arrays")),
            Type::Other(_) => return Err(Lacks("name for this type")),
        })
    }

    fn literal(&self, value: &Value) -> Spelled {
        Ok(match value {
            Value::Decimal(number) => number.to_string(),
            Value::Date { .. } => format!("date '{value}'"),
            Value::Time { .. } => format!("time '{value}'"),
            Value::Timestamp { .. } => format!("timestamp '{value}'"),
            Value::TimestampTz { nanos } => {
                self.unary(&Unary::FromUtc, &self.literal(&Value::Timestamp { nanos: *nanos })?)?
            }
            Value::Binary(bytes) => format!("unhex('{}')", const_hex::encode(bytes)),
            _ => self.text(&value.to_string()),
        })
    }

    fn unary(&self, op: &Unary, x: &str) -> Spelled {
        let text = |c: char| self.text(&c.to_string());
        Ok(match op {
            Unary::IsNull => format!("({x} is null)"),
            Unary::Sha256Hex => format!("sha2({x}, 256)"),
            Unary::Sha1Hex => return Err(Lacks("SHA-1 that every version includes")),
            Unary::Hex60 => format!("cast(conv({x}, 16, 10) as signed)"),
            Unary::Length => format!("char_length({x})"),
            Unary::Position(c) => format!("locate({}, {x})", text(*c)),
            Unary::Remove(c) => format!("replace({x}, {}, '')", text(*c)),
            Unary::MatchDomain => format!("coalesce(regexp_substr({x}, {}), '')", self.text(&domain::PATTERN)),
            Unary::Trim(one) if one.chars().count() == 1 => format!("trim(both {} from {x})", self.text(one)),
            Unary::Trim(set) => format!("regexp_replace({x}, {}, '')", self.text(&format!(r"\A[{set}]+|[{set}]+\z"))),
            // There is no `translate`. One after another is the same, since no mask maps a character to one that it maps on.
            Unary::Translate { from, to } => from
                .chars()
                .zip(to.chars())
                .fold(x.into(), |inner, (from, to)| format!("replace({inner}, {}, {})", text(from), text(to))),
            Unary::ToText(Type::Text { padded: true, .. }) => format!("rtrim({})", exact_text(x)),
            Unary::ToText(Type::Uuid) => format!("lower({})", exact_text(x)),
            Unary::ToText(_) => exact_text(x),
            Unary::Cast(Type::Text { .. } | Type::Uuid | Type::Json) => x.into(),
            Unary::Cast(ty) => format!("cast({x} as {})", self.type_name(ty)?),
            Unary::Floor => format!("floor({x})"),
            Unary::EpochDay => format!("datediff({x}, date '1970-01-01')"),
            Unary::Truncate(unit, Clock::Date) => match unit {
                Unit::Year => format!("date_sub(cast({x} as date), interval (dayofyear({x}) - 1) day)"),
                Unit::Month => format!("date_sub(cast({x} as date), interval (dayofmonth({x}) - 1) day)"),
                Unit::Day => format!("cast({x} as date)"),
            },
            Unary::Truncate(unit, Clock::Timestamp) => {
                format!("cast({} as datetime(6))", self.unary(&Unary::Truncate(*unit, Clock::Date), x)?)
            }
            // A view cannot name the session's zone, as `convert_tz` would need.
            Unary::ToUtc => format!("timestampadd(microsecond, unix_timestamp({x}) * 1000000, {EPOCH})"),
            // Beyond the years of a TIMESTAMP the time stays in UTC.
            Unary::FromUtc => {
                format!("coalesce(from_unixtime(timestampdiff(microsecond, {EPOCH}, {x}) * 0.000001), {x})")
            }
        })
    }

    fn binary(&self, op: Binary, a: &str, b: &str) -> String {
        match op {
            Binary::Concat => self.joined(a, b),
            Binary::Equal => format!("({a} = {b})"),
            Binary::Less => format!("({a} < {b})"),
            Binary::Add => format!("({a} + {b})"),
            Binary::Subtract => format!("({a} - {b})"),
            Binary::Multiply => format!("({a} * {b})"),
            Binary::Quotient => format!("({a} div {b})"),
            Binary::Divide => format!("({a} / {b})"),
            // MariaDB's remainder can be a zero that is less than zero.
            Binary::Remainder => format!("(mod({a}, {b}) + 0)"),
            Binary::AddDays(Clock::Date | Clock::Timestamp) => format!("date_add({a}, interval ({b}) day)"),
        }
    }

    /// Here `||` means OR.
    fn joined(&self, a: &str, b: &str) -> String {
        format!("concat({a}, {b})")
    }

    fn each_element(&self, _: &str, _: &str, _: &str) -> Spelled {
        Err(Lacks("arrays"))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Repeat
    }
}
