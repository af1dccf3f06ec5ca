//! A column's type, and its values as the text that all engines share.

use std::borrow::Cow;

use bokashi_connector::array::as_json;
use bokashi_connector::structure::Kind as TokenKind;
use bokashi_mask::{Cells, Conventions, Type, parse_as};
use mysql::Value;

use crate::connect::bytes_of;
use crate::ident;
use crate::statement::{Quoting, code};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    Integer,
    Year,
    Bit,
    Decimal,
    Float,
    Double,
    Date,
    Time,
    Datetime,
    Timestamp,
    #[default]
    Text,
    /// An ENUM or a SET.
    Labels,
    Json,
    Uuid,
    /// MariaDB's INET4 and INET6.
    Address,
    Bytes,
    /// A geometry, a vector, or whatever else has a binary form of the server's own.
    Opaque,
}

#[derive(Clone, Default)]
pub(crate) struct Column {
    pub name: String,
    /// As the catalog spells it, such as `int(10) unsigned`.
    pub declared: String,
    pub kind: Kind,
    /// Empty unless it holds text.
    pub collation: String,
    pub is_required: bool,
    pub has_default: bool,
    pub has_counter: bool,
    pub is_generated: bool,
}

impl Column {
    pub fn new(name: &str, declared: &str) -> Column {
        let column = Column { name: name.into(), declared: declared.into(), ..Column::default() };
        let kind = match column.type_name() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Kind::Integer,
            "year" => Kind::Year,
            "bit" => Kind::Bit,
            "decimal" => Kind::Decimal,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "date" => Kind::Date,
            "time" => Kind::Time,
            "datetime" => Kind::Datetime,
            "timestamp" => Kind::Timestamp,
            "enum" | "set" => Kind::Labels,
            "json" => Kind::Json,
            "uuid" => Kind::Uuid,
            "inet4" | "inet6" => Kind::Address,
            name if name.ends_with("char") || name.ends_with("text") => Kind::Text,
            name if name.ends_with("binary") || name.ends_with("blob") => Kind::Bytes,
            _ => Kind::Opaque,
        };
        Column { kind, ..column }
    }

    fn type_name(&self) -> &str {
        self.declared.split(['(', ' ']).next().unwrap_or_default()
    }

    /// One of the numbers in its type's brackets.
    pub fn size(&self, at: usize) -> Option<u32> {
        self.declared.split(['(', ')']).nth(1)?.split(',').nth(at)?.trim().parse().ok()
    }

    /// The least and the greatest value of a whole number's type.
    pub fn range(&self) -> (i128, i128) {
        let bits = match self.type_name() {
            "year" => return (0, 2155),
            "bit" => return (0, (1 << self.size(0).unwrap_or(1).min(64)) - 1),
            "tinyint" => 8,
            "smallint" => 16,
            "mediumint" => 24,
            "int" => 32,
            _ => 64,
        };
        if self.declared.contains("unsigned") {
            (0, (1 << bits) - 1)
        } else {
            (-1 << (bits - 1), (1 << (bits - 1)) - 1)
        }
    }

    /// The size of a TEXT in UTF-8, which is in bytes and not in characters.
    pub fn most_bytes(&self) -> Option<usize> {
        let sizes = [("tinytext", 0xff), ("text", 0xffff), ("mediumtext", 0xff_ffff)];
        let size = sizes.into_iter().find(|(name, _)| *name == self.type_name());
        size.filter(|_| self.character_set().starts_with("utf8")).map(|(_, bytes)| bytes)
    }

    pub fn is_whole_number(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Year | Kind::Bit)
    }

    pub fn is_date(&self) -> bool {
        matches!(self.kind, Kind::Date | Kind::Datetime | Kind::Timestamp)
    }

    pub fn is_binary(&self) -> bool {
        matches!(self.kind, Kind::Bytes | Kind::Opaque)
    }

    /// An unsigned BIGINT counts as a BIGINT, as most do until a value says otherwise.
    pub fn ty(&self) -> Type {
        match self.kind {
            Kind::Bit if self.range().1 == 1 => Type::Boolean,
            Kind::Integer | Kind::Year | Kind::Bit => {
                let (min, max) = self.range();
                Type::Integer { min: min as i64, max: max.try_into().unwrap_or(i64::MAX) }
            }
            Kind::Decimal => Type::Decimal(
                self.size(0)
                    .filter(|digits| *digits <= 38)
                    .map(|digits| (digits as u8, self.size(1).unwrap_or(0) as u8)),
            ),
            Kind::Float => Type::Real,
            Kind::Double => Type::Double,
            Kind::Date => Type::Date,
            Kind::Time => Type::Time,
            Kind::Datetime => Type::Timestamp,
            Kind::Timestamp => Type::TimestampTz,
            Kind::Text => {
                let width = self.size(0).filter(|width| *width > 0);
                Type::Text { width, padded: width.is_some() && self.type_name() == "char" }
            }
            Kind::Labels | Kind::Address => Type::TEXT,
            Kind::Json => Type::Json,
            Kind::Uuid => Type::Uuid,
            Kind::Bytes => Type::Binary,
            Kind::Opaque => Type::Other(self.type_name().into()),
        }
    }

    /// As `ty`, but a whole number has the narrowest signed type that other engines have for it.
    pub fn common_type(&self) -> Type {
        match self.ty() {
            Type::Integer { max: ..=0x7fff, .. } => Type::SMALLINT,
            Type::Integer { max: ..=0x7fff_ffff, .. } => Type::INTEGER,
            Type::Integer { .. } => Type::BIGINT,
            other => other,
        }
    }

    pub fn labels(&self) -> Vec<String> {
        let declared = Quoting::default().standard(&self.declared);
        code(&declared).iter().filter(|it| it.kind == TokenKind::Text).map(|it| it.value()).collect()
    }

    pub fn character_set(&self) -> &str {
        self.collation.split('_').next().unwrap_or_default()
    }

    /// Whether its text may not survive Unicode. In cp932 some characters have two codes, and some codes no character.
    pub fn has_legacy_text(&self) -> bool {
        let set = self.character_set();
        self.kind == Kind::Text && !(set.starts_with("utf") || ["", "ucs2", "latin1"].contains(&set))
    }

    pub fn selected(&self) -> String {
        self.selected_as(&ident(&self.name))
    }

    /// An expression of this type, in the form in which it is read. A FLOAT would print only six digits.
    pub fn selected_as(&self, value: &str) -> String {
        match self.kind {
            Kind::Float => format!("{value} + 0e0"),
            Kind::Year | Kind::Bit => format!("{value} + 0"),
            Kind::Integer | Kind::Decimal | Kind::Double if self.declared.contains("zerofill") => {
                format!("{value} + 0")
            }
            _ => value.into(),
        }
    }

    /// A value that was read so, in the spelling of all engines. A byte that is not UTF-8 becomes U+FFFD.
    pub fn cell<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        if self.is_binary() {
            return format!(r"\x{}", const_hex::encode(bytes)).into();
        }
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        let without_zeros =
            || if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
        match self.kind {
            Kind::Bit if self.range().1 == 1 => if text == "0" { "false" } else { "true" }.into(),
            Kind::Float if let Ok(number) = text.parse::<f64>() => (number as f32).to_string().into(),
            Kind::Double if let Ok(number) = text.parse::<f64>() => number.to_string().into(),
            Kind::Timestamp if !text.starts_with("0000") => format!("{}+00", without_zeros()).into(),
            Kind::Time | Kind::Datetime | Kind::Timestamp => without_zeros().to_owned().into(),
            _ => text,
        }
    }

    pub fn cells(&self, values: &[Value]) -> Cells {
        let mut cells = Cells::with_capacity(values.len(), 0);
        values.iter().for_each(|value| cells.push(bytes_of(value).map(|it| self.cell(it)).as_deref()));
        cells
    }

    /// A value that was read, as it must be sent. As text, a BIT would get its digits' bytes, and the year 0 be 2000.
    pub fn resent(&self, value: Value) -> Value {
        let number = || str::from_utf8(bytes_of(&value)?).ok()?.parse().ok();
        matches!(self.kind, Kind::Year | Kind::Bit).then(number).flatten().map_or(value, Value::UInt)
    }

    /// A cell of type `ty`, as it must be sent to this column. What cannot be read is left for the server to refuse.
    pub fn parameter(&self, cell: Option<&str>, ty: &Type) -> Value {
        let Some(cell) = cell else { return Value::NULL };
        let parsed = || parse_as(cell, ty, Conventions::default()).ok();
        let converted = match ty {
            _ if self.is_binary() => {
                cell.strip_prefix(r"\x").and_then(|it| const_hex::decode(it).ok()).map(Value::Bytes)
            }
            Type::Boolean if self.is_whole_number() => {
                parsed().map(|truth| Value::UInt((truth == bokashi_mask::Value::Boolean(true)).into()))
            }
            Type::Real if self.kind == Kind::Float => {
                cell.parse::<f32>().ok().filter(|it| it.is_finite()).map(|it| format!("{:e}", f64::from(it)).into())
            }
            Type::Double if self.kind == Kind::Double => {
                cell.parse::<f64>().ok().filter(|it| it.is_finite()).map(|it| format!("{it:e}").into())
            }
            Type::Array(_) => Some(as_json(cell, ty).as_ref().into()),
            // The session is in UTC.
            Type::TimestampTz | Type::Other(_) if self.is_date() => {
                let in_utc = parse_as(cell, &Type::TimestampTz, Conventions::default()).map(|it| it.to_string());
                in_utc.ok().filter(|_| cell.len() > "YYYY-MM-DD".len()).map(|it| it.replace("+00", "").into())
            }
            _ => None,
        };
        converted.unwrap_or_else(|| self.resent(cell.into()))
    }

    pub fn parameters(&self, cells: &Cells, ty: &Type) -> Vec<Value> {
        cells.iter().map(|cell| self.parameter(cell, ty)).collect()
    }

    /// The condition that its value is one that other engines have, as a zero date or 838 hours is not.
    pub fn is_ordinary(&self) -> Option<String> {
        let name = ident(&self.name);
        match self.kind {
            // Only the parts of a date can be read without a warning that quotes it.
            _ if self.is_date() => {
                let [year, month] = ["year", "month"].map(|part| format!("{part}({name})"));
                let is_leap = format!("(mod({year}, 4) = 0 and (mod({year}, 100) > 0 or mod({year}, 400) = 0))");
                let days = format!("if({month} = 2, 28 + {is_leap}, if({month} in (4, 6, 9, 11), 30, 31))");
                Some(format!("({year} > 0 and {month} > 0 and dayofmonth({name}) between 1 and {days})"))
            }
            Kind::Time => Some(format!("(time_to_sec({name}) >= 0 and time_to_sec({name}) < 86400)")),
            _ if self.is_whole_number() && self.range().1 > i64::MAX.into() => {
                Some(format!("({name} <= {})", i64::MAX))
            }
            _ => None,
        }
    }
}
