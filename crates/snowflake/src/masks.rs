//! A mask as SQL on a column, the same for copies, policies and views.

use bokashi_mask::{Dialect, Ident, Mask, MaskMismatch, Named, Type, render_calling};

use super::admin_schema::AdminSchema;
use super::catalog::{Column, Table};
use super::{conditions, ident};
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
        expression(home, &column_mask.mask, named(column), &Vec::from_iter(column_mask.inputs().into_iter().map(named)))
    })
}

/// Each column comes with the name that it has where the expression stands. `inputs` are the mask's `by`, or the columns
/// of its condition.
pub(super) fn expression(
    home: &AdminSchema,
    mask: &Mask,
    (column, name): (&Column, &str),
    inputs: &[(&Column, &str)],
) -> Result<String, MaskMismatch> {
    let by = inputs.first().copied();
    let mask = match mask {
        Mask::Keep => return Ok(ident(name).to_string()),
        Mask::When { condition, branches } => {
            conditions::check(condition, &Vec::from_iter(inputs.iter().map(|(it, _)| it.ty())), &|_, _| None)?;
            let spell = |named| match named {
                Named::Column(at) if let Some((_, name)) = inputs.get(at) => Ok(ident(name).to_string()),
                _ => Err(MaskMismatch {
                    reason: "its condition reads more than the row".into(),
                    help: "use `rows`".into(),
                }),
            };
            let (test, branch) = (condition.to_sql(Dialect::Snowflake, &spell)?, |at| {
                expression(home, &branches[at], (column, name), &[])
            });
            return Ok(format!("case when {test} then {} else {} end", branch(0)?, branch(1)?));
        }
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
