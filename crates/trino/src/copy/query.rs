//! The query that gives a table's masked rows.

use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Type, render};

use super::Source;
use crate::catalog::{Column, Table};
use crate::ident;
use crate::key_table::KEY_QUERY;
use bokashi_connector::copy::{TableQuery, mismatch};
use bokashi_connector::{ColumnMask, MaskMismatches, joined, maskers};

/// One expression for each column that is not kept.
pub(super) fn masks(table: &Table, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
    maskers(column_masks, |at, ColumnMask { mask, by, .. }| {
        let Column { declared, ty, .. } = &table.columns[at];
        let masked = match mask {
            // Only an export can apply it.
            _ if !mask.has_sql() => {
                mask.check(ty, &by_type(table, *by)).map(|()| "fail('the mask has no SQL')".into())?
            }
            mask => expression(table, (at, *by), mask, &[Ident::exact(KEY_QUERY)])?,
        };
        // A cast to a width would cut a longer text short.
        let is_free_text = matches!((mask, ty), (Mask::Sql { .. }, Type::Text { .. }));
        Ok(format!("cast({masked} as {})", if is_free_text { "varchar" } else { declared }))
    })
}

fn by_type(table: &Table, by: Option<usize>) -> Type {
    by.map_or(Type::TEXT, |by| table.columns[by].ty.clone())
}

/// Of a column and the `by` column of its mask. It is yet to be cast.
pub(crate) fn expression(
    table: &Table,
    (at, by): (usize, Option<usize>),
    mask: &Mask,
    key_table: &[Ident],
) -> Result<String, MaskMismatch> {
    if *mask == Mask::Nullify {
        return Ok("null".into());
    }
    let Column { name, ty, .. } = &table.columns[at];
    let column = bokashi_mask::Column { name: Ident::exact(name), ty: ty.clone(), by_type: by_type(table, by) };
    let mask = mask.reading(by.map_or("", |by| &table.columns[by].name));
    Ok(render(&mask, &column, key_table, Dialect::Trino).map_err(mismatch)?.to_string())
}

/// The value of a column in the copy.
pub(super) fn masked(query: &TableQuery, at: usize, column: &Column) -> String {
    query.masks[at].clone().unwrap_or_else(|| ident(&column.name).to_string())
}

impl Source {
    pub(super) fn query(&self, query: &TableQuery, cells: impl IntoIterator<Item = String>) -> String {
        let key = self.fingerprint.get().map(|fingerprint| self.key_table.query(fingerprint)).unwrap_or_default();
        format!("{key}select {} from {}{}", joined(cells), self.tables[query.table].sql(), query.rows.filter())
    }
}
