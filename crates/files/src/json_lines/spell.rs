//! Writes cells as JSON objects.

use bokashi_connector::ColumnSchema;
use bokashi_connector::array::as_json;
use bokashi_connector::rows::row_count;
use bokashi_mask::{Cells, Type};
use serde::de::IgnoredAny;

pub(crate) struct Speller {
    /// Each with its key, and the punctuation around that.
    columns: Vec<(Vec<u8>, ColumnSchema)>,
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

pub(super) fn write_string(out: &mut Vec<u8>, text: &str) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

impl Speller {
    pub fn new(columns: &[ColumnSchema]) -> Speller {
        let column = |(at, column): (usize, &ColumnSchema)| {
            let mut key = Vec::from(if at == 0 { "{" } else { "," });
            write_string(&mut key, column.name.as_str());
            key.push(b':');
            (key, column.clone())
        };
        Speller { columns: columns.iter().enumerate().map(column).collect() }
    }

    pub fn rows(&self, batch: &Vec<Cells>) -> Vec<u8> {
        let mut out = Vec::with_capacity(batch.iter().map(|cells| cells.text().len() * 2).sum());
        for row in 0..row_count(batch) {
            for ((key, column), cells) in self.columns.iter().zip(batch) {
                out.extend_from_slice(key);
                write_value(&mut out, cells.get(row), column);
            }
            out.extend_from_slice(b"}\n");
        }
        out
    }
}

/// What JSON has no word for, such as NaN, is a string.
fn write_value(out: &mut Vec<u8>, cell: Option<&str>, column: &ColumnSchema) {
    let Some(text) = cell else { return out.extend_from_slice(b"null") };
    let is_number = matches!(column.ty, Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double);
    match (text, &column.ty) {
        ("t" | "true", Type::Boolean) => out.extend_from_slice(b"true"),
        ("f" | "false", Type::Boolean) => out.extend_from_slice(b"false"),
        _ if is_number && text.ends_with(|c: char| c.is_ascii_digit()) && is_json(text) => {
            out.extend_from_slice(text.as_bytes())
        }
        _ => match column.is_nested().then(|| as_json(text, &column.ty)).filter(|it| is_json(it)) {
            // A document has line breaks only between its tokens.
            Some(document) => out.extend(document.bytes().filter(|byte| !b"\r\n".contains(byte))),
            None => write_string(out, text),
        },
    }
}
