//! The cells of a database's copy, in the spelling of the types that its record names.

use bokashi_mask::{Cells, Type};
use serde_json::value::RawValue;

use super::Table;
use super::batch::Batch;

impl Table {
    /// JSON has its own spelling for arrays, and cannot tell a document that is a string from a text.
    pub(super) fn as_recorded(&self, batch: &Batch, column: usize, cells: Cells) -> Cells {
        let Some(ty @ (Type::Array(_) | Type::Json)) = self.recorded_type(column) else { return cells };
        let mut respelt = Cells::default();
        for (cell, row) in cells.iter().zip(&batch.rows) {
            let is_string = batch.value(row, column).is_some_and(|raw| raw.starts_with('"'));
            let own = cell.and_then(|text| match ty {
                Type::Json => is_string.then(|| serde_json::Value::from(text).to_string()),
                _ => as_array(text, *ty.element() == Type::Json),
            });
            respelt.push(own.as_deref().or(cell));
        }
        respelt
    }

    pub(super) fn recorded_type(&self, column: usize) -> Option<&Type> {
        self.recorded_types.get(column)?.as_ref()
    }
}

/// As PostgreSQL spells it. `None` if it is no array.
fn as_array(json: &str, holds_documents: bool) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let element = |raw: &RawValue| match raw.get() {
        "null" => Some("NULL".into()),
        document if holds_documents => Some(quoted(document)),
        inner if inner.starts_with('[') => as_array(inner, false),
        string if string.starts_with('"') => Some(quoted(&serde_json::from_str::<String>(string).ok()?)),
        object if object.starts_with('{') => Some(quoted(object)),
        bare => Some(bare.into()),
    };
    // Raw values may nest without limit, and this bounds the recursion.
    serde_json::from_str::<serde_json::Value>(json).ok()?;
    let elements = serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(element);
    Some(format!("{{{}}}", elements.collect::<Option<Vec<_>>>()?.join(",")))
}
