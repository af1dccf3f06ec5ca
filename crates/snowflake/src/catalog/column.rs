//! A column, and its type as masks see it.

use std::sync::LazyLock;

use bokashi_mask::Type;
use regex::Regex;
use serde::Deserialize;

use super::protection::{Attachment, Tag};

/// The types for which a masking policy can be written once, whatever their sizes.
pub(crate) const FAMILIES: [&str; 15] = [
    "VARCHAR",
    "NUMBER",
    "FLOAT",
    "BOOLEAN",
    "DATE",
    "TIME",
    "TIMESTAMP_NTZ",
    "TIMESTAMP_LTZ",
    "TIMESTAMP_TZ",
    "BINARY",
    "VARIANT",
    "OBJECT",
    "ARRAY",
    "GEOGRAPHY",
    "GEOMETRY",
];
/// Those that an account may lack, or for which it may take no policy. The vectors are those of common embeddings.
pub(crate) const NEWER_FAMILIES: [&str; 12] = [
    "UUID",
    "IPADDRESS",
    "DECFLOAT",
    "FILE",
    "PERIOD(DATE)",
    "PERIOD(TIME)",
    "PERIOD(TIMESTAMP_NTZ)",
    "PERIOD(TIMESTAMP_LTZ)",
    "PERIOD(TIMESTAMP_TZ)",
    "VECTOR(FLOAT, 768)",
    "VECTOR(FLOAT, 1024)",
    "VECTOR(FLOAT, 1536)",
];
static SIZES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\([0-9, ]+\)").ok());
/// What VARCHAR without a width is declared as.
const UNLIMITED: u32 = 16_777_216;

/// A row of DESCRIBE TABLE.
#[derive(Deserialize)]
pub(super) struct Description {
    name: String,
    #[serde(rename = "type")]
    declared: String,
    kind: String,
    #[serde(rename = "null?")]
    nullable: String,
    default: Option<String>,
    #[serde(rename = "primary key")]
    primary_key: Option<String>,
    expression: Option<String>,
    comment: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Column {
    pub name: String,
    /// With its collation.
    pub declared: String,
    pub is_virtual: bool,
    pub is_required: bool,
    pub is_primary_key: bool,
    pub default: Option<String>,
    pub expression: Option<String>,
    pub comment: Option<String>,
    /// The masking policy that is set on it, and else those of its tags.
    pub policies: Vec<Attachment>,
    /// Other than bokashi's own.
    pub tags: Vec<Tag>,
    /// The value of bokashi's tag.
    pub class: Option<String>,
}

impl From<Description> for Column {
    fn from(it: Description) -> Column {
        Column {
            name: it.name,
            declared: it.declared,
            is_virtual: it.kind != "COLUMN",
            is_required: it.nullable == "N",
            is_primary_key: it.primary_key.as_deref() == Some("Y"),
            default: it.default,
            expression: it.expression,
            comment: it.comment,
            policies: Vec::new(),
            tags: Vec::new(),
            class: None,
        }
    }
}

impl Column {
    /// A stand-in for a column that is yet to come.
    pub fn text() -> Column {
        Column { declared: "VARCHAR".into(), ..Column::default() }.widened()
    }

    /// Without a limit to its text.
    pub fn widened(&self) -> Column {
        let is_text = self.family() == Some("VARCHAR");
        Column {
            declared: if is_text { format!("VARCHAR({UNLIMITED})") } else { self.declared.clone() },
            ..self.clone()
        }
    }

    /// Without its collation.
    pub fn sql_type(&self) -> &str {
        self.declared.split(" COLLATE ").next().unwrap_or_default()
    }

    /// `None` for a structured type, most vectors and the like.
    pub fn family(&self) -> Option<&'static str> {
        let name = SIZES.as_ref()?.replace_all(self.sql_type(), "");
        FAMILIES.into_iter().chain(NEWER_FAMILIES).find(|family| *family == name)
    }

    pub fn ty(&self) -> Type {
        match (self.family(), Type::parse(self.sql_type())) {
            (Some("VARCHAR"), Some(Type::Text { width: Some(UNLIMITED..), .. })) => Type::TEXT,
            (Some("TIMESTAMP_LTZ"), _) => Type::TimestampTz,
            (Some("BINARY"), _) => Type::Binary,
            (Some("VARIANT" | "OBJECT"), _) => Type::Json,
            (Some(family), Some(ty)) if FAMILIES.contains(&family) || ty == Type::Uuid => ty,
            _ => Type::Other(self.sql_type().to_lowercase()),
        }
    }

    /// A value of this column's type as text, whatever the session's formats are.
    pub fn as_text(&self, value: &str) -> String {
        const MOMENT: &str = "'YYYY-MM-DD HH24:MI:SS.FF9'";
        match self.ty() {
            Type::Text { .. } => value.into(),
            Type::Date => format!("to_varchar({value}, 'YYYY-MM-DD')"),
            Type::Time => format!("to_varchar({value}, 'HH24:MI:SS.FF9')"),
            Type::Timestamp => format!("to_varchar({value}, {MOMENT})"),
            Type::TimestampTz => format!("to_varchar(convert_timezone('UTC', {value}), {MOMENT}) || '+00'"),
            Type::Binary => format!("'\\\\x' || lower(to_varchar({value}, 'HEX'))"),
            // The default format drops digits, and this one has no way to write NaN and infinity.
            Type::Double => format!(
                "case when lower(to_varchar({value})) in ('nan', 'inf', '-inf') then to_varchar({value}) \
                else to_varchar({value}, 'FMS0.0000000000000000EE') end"
            ),
            Type::Json => format!("to_json({value})"),
            Type::Other(name) if name == "file" => format!("fl_get_relative_path({value})"),
            Type::Other(name) if name.starts_with("geo") => format!("st_aswkt({value})"),
            Type::Other(name) if name.starts_with("vector") => format!("to_json(cast({value} as array))"),
            Type::Other(name) if name.starts_with(['a', 'o', 'm']) => format!("to_json(cast({value} as variant))"),
            _ => format!("to_varchar({value})"),
        }
    }

    /// The masking policies that others attached, or that bokashi did for another database.
    pub fn foreign_policies(&self, database: &str) -> impl Iterator<Item = &Attachment> {
        self.policies.iter().filter(move |it| it.mark.as_ref().is_none_or(|mark| mark.database != database))
    }
}
