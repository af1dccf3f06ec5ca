//! Masked rows on their way out of Snowflake.

use bokashi_policy::{Name, TableName};

use super::Source;
use crate::snowflake::connect::Row;
use crate::warehouse::{Export, Selection};

fn as_typed(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$'));
    if is_plain { name.to_ascii_lowercase() } else { name.into() }
}

/// The names that Snowflake holds in upper case, for want of quotes, go in lower case.
pub(super) fn export<'a>(source: &'a Source, selection: &'a Selection) -> Export<'a> {
    let table = &source.catalog.tables[selection.table];
    let typed = |name: &str| match table.column(&as_typed(name)) {
        Some(_) => Name::new(name),
        None => Name::new(as_typed(name)),
    };
    Export {
        name: TableName::in_schema(&table.database, &as_typed(&table.schema), &as_typed(&table.name)),
        columns: table.stored_columns().map(|column| typed(&column.name)).collect(),
        types: table.stored_columns().map(|column| column.ty()).collect(),
        bytes: table.bytes,
        read: Box::new(move |deliver| {
            let query = source.planner().query(selection, |column, value| column.as_text(&value));
            source.session.chunks(&query)?.try_for_each(|rows| {
                let rows = rows?;
                let column = |at| rows.iter().map(|Row(row)| row.get(at).and_then(Option::as_deref)).collect();
                deliver((0..table.stored_columns().count()).map(column).collect())
            })
        }),
    }
}
