//! A mask as SQL on a column, the same for copies, policies and views.

use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Type, render_calling};

use super::admin_schema::AdminSchema;
use super::catalog::{Column, Table};
use bokashi_connector::copy::mismatch;
use bokashi_connector::{ColumnMask, MaskMismatches, maskers};

/// One expression for each column that is not kept.
pub(super) fn expressions(
    home: &AdminSchema,
    table: &Table,
    column_masks: &[ColumnMask],
) -> Result<Vec<Option<String>>, MaskMismatches> {
    maskers(column_masks, |column, column_mask| {
        let named = |at: usize| (&table.columns[at], &*table.columns[at].name);
        expression(home, &column_mask.mask, named(column), column_mask.by.map(named))
    })
}

/// Each column comes with the name that it has where the expression stands.
pub(super) fn expression(
    home: &AdminSchema,
    mask: &Mask,
    (column, name): (&Column, &str),
    by: Option<(&Column, &str)>,
) -> Result<String, MaskMismatch> {
    let mask = match mask {
        Mask::Nullify => return Ok(format!("cast(null as {})", column.sql_type())),
        _ if !mask.has_sql() => {
            let help = "use `redact`, `nullify` or `sql`".into();
            return Err(MaskMismatch {
                reason: format!("the `{}` mask cannot run inside Snowflake", mask.name()),
                help,
            });
        }
        mask => &mask.reading(by.map_or("", |(_, name)| name)),
    };
    let target = bokashi_mask::Column {
        name: Ident::exact(name),
        ty: column.ty(),
        by_type: by.map_or(Type::TEXT, |it| it.0.ty()),
    };
    let masked = render_calling(mask, &target, &home.key_function(), Dialect::Snowflake).map_err(mismatch)?;
    // A cast to a width would fail, and quote the value, where a `sql` mask gives a longer one.
    let is_text = matches!(target.ty, Type::Text { .. });
    Ok(if is_text { masked.to_string() } else { format!("cast({masked} as {})", column.sql_type()) })
}
