//! The `sql` mask: the user's own expression over `val`.

use regex::{Captures, Regex};

use super::Dialect;

/// Replaces each `val` outside quotes and comments.
pub(super) fn substitute(text: &str, column: &str, dialect: Dialect) -> String {
    let string = match dialect {
        Dialect::Postgres | Dialect::Duckdb | Dialect::Trino | Dialect::Athena => r"\be'(?:[^'\\]|\\.)*'|'[^']*'",
        Dialect::Snowflake | Dialect::Bigquery | Dialect::Redshift | Dialect::Databricks | Dialect::Mysql => {
            r"'(?:[^'\\]|\\.)*'"
        }
    };
    let tokens = Regex::new(&format!(r#"(?is){string}|"[^"]*"|`[^`]*`|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|[.:]?[\w$]+"#));
    let replaced = tokens.map(|tokens| {
        tokens.replace_all(text.trim(), |token: &Captures| match &token[0] {
            word if word.eq_ignore_ascii_case("val") => column.to_owned(),
            // A line comment would swallow whatever follows the expression.
            comment if comment.starts_with("--") => String::new(),
            other => other.to_owned(),
        })
    });
    format!("({})", replaced.as_deref().unwrap_or("null"))
}
