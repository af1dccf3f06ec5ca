//! The query that gives a table's masked rows.

use bokashi_mask::{Dialect, Ident, Mask, Type, render};

use super::Source;
use crate::trino::catalog::{Column, Table};
use crate::trino::ident;
use crate::trino::key_table::KEY_QUERY;
use crate::warehouse::{Selection, misfit};
use crate::{Misfits, Treatment, joined, maskers};

/// One expression for each column that is not kept.
pub(super) fn masks(table: &Table, treatments: &[Treatment]) -> Result<Vec<Option<String>>, Misfits> {
    maskers(treatments, |at, Treatment { mask, by, .. }| {
        let (Column { name, declared, ty, .. }, by) = (&table.columns[at], by.map(|by| &table.columns[by]));
        let by_type = by.map_or(Type::TEXT, |by| by.ty.clone());
        let masked = match mask {
            Mask::Nullify => "null".into(),
            // Only an export can apply it.
            Mask::Json { .. } => mask.check(ty, &by_type).map(|()| "fail('the json mask has no SQL')".into())?,
            mask => {
                let column = bokashi_mask::Column { name: Ident::exact(name), ty: ty.clone(), by_type };
                let mask = mask.reading(by.map_or("", |by| &by.name));
                render(&mask, &column, &[Ident::exact(KEY_QUERY)], Dialect::Trino).map_err(misfit)?.to_string()
            }
        };
        // A cast to a width would cut a longer text short.
        let is_free_text = matches!((mask, ty), (Mask::Sql { .. }, Type::Text { .. }));
        Ok(format!("cast({masked} as {})", if is_free_text { "varchar" } else { declared }))
    })
}

/// The value of a column in the copy.
pub(super) fn masked(selection: &Selection, at: usize, column: &Column) -> String {
    selection.masks[at].clone().unwrap_or_else(|| ident(&column.name).to_string())
}

/// Without the spaces that only fill a CHAR.
pub(super) fn unpadded(value: &str) -> String {
    format!("rtrim(cast({value} as varchar), ' ')")
}

/// What the destination's tables can hold.
pub(super) struct Storage {
    pub connector: String,
    /// As `catalog::precisions` gives them.
    pub precisions: [Option<u8>; 2],
}

/// The value in a type that the connector can store, and that loses nothing of it.
/// A `lakehouse` catalog may make tables of any of the three formats.
pub(super) fn widened(value: String, (ty, column): (&Type, &Column), storage: &Storage) -> String {
    let [plain, zoned] = storage.precisions.map(|digits| digits.filter(|_| digits > column.precision()));
    match (ty, &*storage.connector) {
        (Type::Array(element), _) => match widened("element".into(), (element, column), storage) {
            same if same == "element" => value,
            wider => format!("transform({value}, element -> {wider})"),
        },
        (Type::Timestamp, _) if let Some(digits) = plain => format!("cast({value} as timestamp({digits}))"),
        (Type::TimestampTz, _) if let Some(digits) = zoned => {
            format!("cast({value} as timestamp({digits}) with time zone)")
        }
        (&Type::TINYINT | &Type::SMALLINT, "iceberg" | "lakehouse") => format!("cast({value} as integer)"),
        (Type::Text { padded: true, .. }, "iceberg" | "delta_lake" | "lakehouse") => unpadded(&value),
        (Type::Json, "iceberg" | "hive" | "delta_lake" | "lakehouse") => format!("json_format({value})"),
        (Type::Uuid | Type::Time, "hive" | "delta_lake" | "lakehouse") => format!("cast({value} as varchar)"),
        _ => value,
    }
}

impl Source {
    pub(super) fn query(&self, selection: &Selection, cells: impl IntoIterator<Item = String>) -> String {
        let key = self.fingerprint.get().map(|fingerprint| self.key_table.query(fingerprint)).unwrap_or_default();
        format!("{key}select {} from {}{}", joined(cells), self.tables[selection.table].sql(), selection.rows.filter())
    }
}
