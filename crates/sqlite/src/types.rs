//! Declared types, and stored values as the text that all engines share. In SQLite any column can hold any value.

use std::borrow::Cow;

use bokashi_connector::ColumnSchema;
use bokashi_mask::{Conventions, Type, Value, parse_as};
use rusqlite::types::{Assign, ToSql, ValueRef};

use crate::moments::with_full_offset;

/// A double keeps so many decimal digits, and an integer so many.
const REAL_DIGITS: u8 = 15;
const INTEGER_DIGITS: u8 = 18;

/// A value as SQLite stores it. Its text need not be UTF-8.
#[derive(Clone)]
pub(crate) enum Stored {
    Null,
    Integer(i64),
    Real(f64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

/// What the author meant. SQLite enforces no width.
pub(crate) fn type_of(declared: &str) -> Type {
    let name = declared.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match Type::parse(&name) {
        _ if has(&["json"]) => Type::Json,
        Some(Type::Integer { .. }) => Type::BIGINT,
        Some(Type::Real) => Type::Double,
        Some(Type::Text { .. } | Type::Array(_)) => Type::TEXT,
        Some(ty) => ty,
        None if has(&["int"]) && !has(&["point", "interval"]) => Type::BIGINT,
        None if has(&["blob", "binary"]) => Type::Binary,
        None if has(&["real", "floa", "doub"]) => Type::Double,
        None => Type::TEXT,
    }
}

/// Whether a column of this type stores as a number any text that reads as one, such as the digest `12e45678`.
pub(crate) fn converts_text(declared: &str) -> bool {
    let name = declared.to_lowercase();
    name.contains("int") || !(name.is_empty() || ["char", "clob", "text", "blob"].iter().any(|it| name.contains(it)))
}

/// The condition that a value, which is not NULL, is one of the type. `None` if any is.
pub(crate) fn is_of_type(value: &str, ty: &Type) -> Option<String> {
    let is_number = format!("typeof({value}) in ('integer', 'real')");
    let is_day =
        format!("typeof({value}) = 'text' and date(substr({value}, 1, 10), '+0 days') is substr({value}, 1, 10)");
    // Other engines keep no finer time.
    let is_coarse = format!("{value} not glob '*.[0-9][0-9][0-9][0-9][0-9][0-9][0-9]*'");
    let is_moment =
        format!("{is_day} and {is_coarse} and {value} glob '??????????[ T]??:??:??*' and datetime({value}) not null");
    let has_zone = format!("substr({value}, 20) glob '*[Zz+-]*'");
    Some(match ty {
        Type::Integer { .. } => format!("typeof({value}) = 'integer'"),
        Type::Double | Type::Real | Type::Decimal(None) => is_number,
        Type::Decimal(Some((precision, scale))) => {
            format!(
                "{is_number} and (typeof({value}) = 'integer' or round({value}, {scale}) = {value}) and abs({value} * 1.0) < 1e{}",
                precision - scale
            )
        }
        Type::Boolean => format!("{value} in (0, 1) or lower({value}) in ('t', 'f', 'true', 'false')"),
        Type::Date => format!("{is_day} and length({value}) = 10"),
        Type::Time => format!(
            "{is_coarse} and time({value}) is substr({value}, 1, 8) and substr({value}, 9) not glob '*[^.0-9]*'"
        ),
        Type::Timestamp => format!("{is_moment} and not {has_zone}"),
        Type::TimestampTz => format!("{is_moment} and {has_zone}"),
        Type::Uuid => format!("{value} glob '{}'", "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx".replace('x', "[0-9a-f]")),
        Type::Json => format!("typeof({value}) <> 'blob' and json_valid({value})"),
        Type::Binary => format!("typeof({value}) = 'blob'"),
        Type::Text { .. } => format!("typeof({value}) <> 'blob'"),
        Type::Array(_) | Type::Other(_) => return None,
    })
}

/// For another engine's column. `None` if only text loses nothing of it.
pub(crate) fn declared(column: &ColumnSchema) -> Option<String> {
    Some(match column.ty {
        // Without the word TEXT, a document that is only a number would be respelt.
        _ if column.is_nested() => "JSON TEXT".into(),
        Type::Integer { .. } => "INTEGER".into(),
        Type::Real | Type::Double => "REAL".into(),
        Type::Decimal(Some((..=REAL_DIGITS, _) | (..=INTEGER_DIGITS, 0))) => column.ty.to_string().to_uppercase(),
        Type::Binary => "BLOB".into(),
        Type::Boolean | Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Uuid => {
            column.ty.to_string().to_uppercase()
        }
        _ => return None,
    })
}

impl Stored {
    /// Takes a cell of another engine. A column turns the text of a number into that number by itself.
    pub fn of_cell(cell: &str, ty: &Type) -> Stored {
        let typed = match ty {
            Type::Binary => {
                cell.strip_prefix(r"\x").and_then(|digits| const_hex::decode(digits).ok()).map(Stored::Blob)
            }
            // SQLite would store NULL for NaN, so that stays text.
            Type::Real | Type::Double => cell.parse().ok().filter(|it: &f64| !it.is_nan()).map(Stored::Real),
            Type::Boolean => match parse_as(cell, ty, Conventions::default()) {
                Ok(Value::Boolean(truth)) => Some(Stored::Integer(truth.into())),
                _ => None,
            },
            Type::TimestampTz => Some(Stored::Text(with_full_offset(cell).into())),
            _ => None,
        };
        typed.unwrap_or_else(|| Stored::Text(bokashi_connector::array::as_json(cell, ty).as_bytes().into()))
    }

    /// Gives a masked cell the kind of this raw value, so that its application can read it.
    pub fn masked_as(&self, cell: &str, ty: &Type) -> Stored {
        match self {
            Stored::Integer(_) if let Some(number) = cell.parse().ok().filter(|it: &i64| it.to_string() == cell) => {
                Stored::Integer(number)
            }
            // The application counts time since 1970.
            Stored::Integer(_) if *ty != Type::TEXT && cell.starts_with("1970-01-01") => Stored::Integer(0),
            Stored::Real(_)
                if let Some(number) = cell.parse().ok().filter(|it: &f64| it.is_finite() && *ty != Type::TEXT) =>
            {
                Stored::Real(number)
            }
            _ if matches!(ty, Type::Binary | Type::Boolean) => Stored::of_cell(cell, ty),
            _ => Stored::Text(cell.into()),
        }
    }

    /// A byte that is not UTF-8 becomes U+FFFD.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Stored::Null => return None,
            Stored::Integer(number) => number.to_string().into(),
            Stored::Real(number) if number.is_infinite() => if *number > 0.0 { "Infinity" } else { "-Infinity" }.into(),
            Stored::Real(number) => number.to_string().into(),
            Stored::Text(bytes) => String::from_utf8_lossy(bytes),
            Stored::Blob(bytes) => format!(r"\x{}", const_hex::encode(bytes)).into(),
        })
    }
}

impl From<ValueRef<'_>> for Stored {
    fn from(value: ValueRef) -> Stored {
        match value {
            ValueRef::Null => Stored::Null,
            ValueRef::Integer(number) => Stored::Integer(number),
            ValueRef::Real(number) => Stored::Real(number),
            ValueRef::Text(bytes) => Stored::Text(bytes.into()),
            ValueRef::Blob(bytes) => Stored::Blob(bytes.into()),
        }
    }
}

impl ToSql for Stored {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Stored::Null => ValueRef::Null,
            Stored::Integer(number) => ValueRef::Integer(*number),
            Stored::Real(number) => ValueRef::Real(*number),
            Stored::Text(bytes) => ValueRef::Text(bytes),
            Stored::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(parameter)
    }
}
