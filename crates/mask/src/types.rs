//! Column types, as far as masks care about them.

use std::fmt;

/// The type of a column, whatever engine or file holds it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Type {
    /// `padded` is SQL's CHAR(n), whose trailing spaces are not part of the value.
    Text {
        width: Option<u32>,
        padded: bool,
    },
    Integer {
        min: i64,
        max: i64,
    },
    /// Precision and scale; `None` lets each value keep its own scale.
    Decimal(Option<(u8, u8)>),
    Real,
    Double,
    Boolean,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Uuid,
    Json,
    Binary,
    Array(Box<Type>),
    /// A type that only `keep` and `nullify` fit, under its engine's name for it.
    Other(String),
}

impl Type {
    pub const TEXT: Type = Type::Text { width: None, padded: false };
    pub const TINYINT: Type = Type::signed(8);
    pub const SMALLINT: Type = Type::signed(16);
    pub const INTEGER: Type = Type::signed(32);
    pub const BIGINT: Type = Type::signed(64);

    /// The names that messages offer; `parse` also knows their common synonyms.
    pub const NAMES: &[&str] = &[
        "text",
        "varchar(n)",
        "char(n)",
        "smallint",
        "integer",
        "bigint",
        "decimal(p,s)",
        "real",
        "double",
        "boolean",
        "date",
        "time",
        "timestamp",
        "timestamptz",
        "uuid",
        "json",
        "binary",
    ];

    const fn signed(bits: u32) -> Type {
        Type::Integer { min: i64::MIN >> (64 - bits), max: i64::MAX >> (64 - bits) }
    }

    /// Reads a SQL type name such as `varchar(20)` or `date[]`.
    pub fn parse(name: &str) -> Option<Type> {
        let name = name.trim().to_ascii_lowercase();
        if let Some(element) = name.strip_suffix("[]").filter(|rest| !rest.ends_with(']')) {
            return Some(Type::Array(Box::new(Type::parse(element)?)));
        }
        let (words, sizes) = match name.split_once('(') {
            Some((before, rest)) => {
                let (sizes, after) = rest.split_once(')')?;
                let sizes = sizes.split(',').map(|size| size.trim().parse().ok());
                (format!("{before} {after}"), sizes.collect::<Option<Vec<u32>>>()?)
            }
            None => (name, Vec::new()),
        };
        Type::from_parts(&words.split_whitespace().collect::<Vec<_>>().join(" "), &sizes)
    }

    fn from_parts(name: &str, sizes: &[u32]) -> Option<Type> {
        Some(match (name, sizes) {
            ("text" | "string" | "varchar" | "character varying", [] | [1..=u32::MAX]) => {
                Type::Text { width: sizes.first().copied(), padded: false }
            }
            ("char" | "character", &[width @ 1..=u32::MAX]) => Type::Text { width: Some(width), padded: true },
            ("tinyint", []) => Type::TINYINT,
            ("smallint" | "int2", []) => Type::SMALLINT,
            ("integer" | "int" | "int4", []) => Type::INTEGER,
            ("bigint" | "int8" | "int64", []) => Type::BIGINT,
            ("decimal" | "numeric" | "number", _) => Type::Decimal(match *sizes {
                [] => None,
                [precision @ 1..=38] => Some((precision as u8, 0)),
                [precision @ 1..=38, scale] if scale <= precision => Some((precision as u8, scale as u8)),
                _ => return None,
            }),
            ("real" | "float4", []) => Type::Real,
            ("double" | "double precision" | "float" | "float8" | "float64", []) => Type::Double,
            ("boolean" | "bool", []) => Type::Boolean,
            ("date", []) => Type::Date,
            ("time" | "time without time zone", [] | [_]) => Type::Time,
            ("timestamp" | "timestamp without time zone" | "timestamp_ntz" | "datetime", [] | [_]) => Type::Timestamp,
            ("timestamptz" | "timestamp with time zone" | "timestamp_tz", [] | [_]) => Type::TimestampTz,
            ("uuid", []) => Type::Uuid,
            ("json" | "jsonb", []) => Type::Json,
            ("binary" | "bytea" | "bytes" | "blob", []) => Type::Binary,
            _ => return None,
        })
    }

    /// The type that a mask works on: the innermost element of an array.
    pub fn element(&self) -> &Type {
        match self {
            Type::Array(element) => element.element(),
            scalar => scalar,
        }
    }
}

/// The narrowest signed SQL integer that holds values up to `max`.
pub(crate) fn integer_name(max: i64) -> &'static str {
    match max {
        ..=0x7fff => "smallint",
        0x8000..=0x7fff_ffff => "integer",
        _ => "bigint",
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Text { width: None, .. } => f.write_str("text"),
            Type::Text { width: Some(width), padded: true } => write!(f, "char({width})"),
            Type::Text { width: Some(width), padded: false } => write!(f, "varchar({width})"),
            Type::Integer { min: 0, .. } => f.write_str("unsigned integer"),
            Type::Integer { max: ..=127, .. } => f.write_str("tinyint"),
            Type::Integer { max, .. } => f.write_str(integer_name(*max)),
            Type::Decimal(None) => f.write_str("decimal"),
            Type::Decimal(Some((precision, scale))) => write!(f, "decimal({precision},{scale})"),
            Type::Real => f.write_str("real"),
            Type::Double => f.write_str("double"),
            Type::Boolean => f.write_str("boolean"),
            Type::Date => f.write_str("date"),
            Type::Time => f.write_str("time"),
            Type::Timestamp => f.write_str("timestamp"),
            Type::TimestampTz => f.write_str("timestamptz"),
            Type::Uuid => f.write_str("uuid"),
            Type::Json => f.write_str("json"),
            Type::Binary => f.write_str("binary"),
            Type::Array(element) => write!(f, "{element}[]"),
            Type::Other(name) => f.write_str(name),
        }
    }
}
