//! A mask as SQL on a column. Masks of text, and keyed ones, call back into bokashi, so DuckDB never has K.

use bokashi_mask::{CellMasker, Cells, Conventions, Dialect, Ident, Key, Mask, MaskMismatch, Type, render};
use bokashi_policy::{Code, Problem};

use super::catalog::{Column, Relation};
use super::connect::Session;
use super::types::{from_text, to_text, without_enums};
use super::{ident, literal};
use bokashi_connector::ColumnMask;
use bokashi_connector::copy::mismatch;

fn is_native(mask: &Mask, column: &Column) -> bool {
    match mask {
        Mask::Keep | Mask::Nullify | Mask::Sql { .. } => false,
        _ if !mask.has_sql() => true,
        // The SQL of a mask names years that nanoseconds cannot reach.
        _ if column.declared.starts_with("TIMESTAMP_NS") => true,
        _ => mask.is_keyed() || matches!(column.ty().element(), Type::Text { .. }),
    }
}

fn function(table: usize, column: usize) -> String {
    format!("bokashi_mask_{table}_{column}")
}

/// The table comes with its position. An enum's column becomes text.
pub(super) fn expression(
    (index, table): (usize, &Relation),
    at: usize,
    how: &ColumnMask,
) -> Result<String, MaskMismatch> {
    let column = &table.columns[at];
    let (name, ty, by) = (ident(&column.name).to_string(), column.ty(), how.by.map(|by| &table.columns[by]));
    let masked = match (&how.mask, &ty) {
        (Mask::Nullify, _) => "null".into(),
        (Mask::Constant(text), Type::Other(_)) => format!("case when {name} is not null then {} end", literal(text)),
        (mask, _) if is_native(mask, column) => {
            mask.check(&ty, &by.map_or(Type::TEXT, |by| by.ty()))?;
            let by = String::from_iter(how.inputs().into_iter().map(|it| format!(", {}", table.columns[it].as_text())));
            let call =
                |value: &str, ty: &Type| from_text(&format!("{}({}{by})", function(index, at), to_text(value, ty)), ty);
            // Values that the collation holds equal must stay equal.
            let is_folded = column.ignores_case() && mask.is_digest();
            each_element(&if is_folded { format!("lower({name})") } else { name }, &ty, 0, &call)
        }
        (mask, _) => {
            let target = bokashi_mask::Column { name: Ident::exact(&column.name), ty, by_type: Type::TEXT };
            render(mask, &target, &[], Dialect::Duckdb).map_err(mismatch)?.to_string()
        }
    };
    Ok(format!("cast({masked} as {})", without_enums(&column.declared, |_| false)))
}

fn each_element(value: &str, ty: &Type, depth: usize, mask: &dyn Fn(&str, &Type) -> String) -> String {
    let Type::Array(element) = ty else { return mask(value, ty) };
    let each = format!("bokashi_{depth}");
    format!("list_transform({value}, lambda {each}: {})", each_element(&each, element, depth + 1, mask))
}

/// Gives the session the functions that the table's masks call. The table comes with its position.
pub(super) fn provide(
    session: &Session,
    (index, table): (usize, &Relation),
    column_masks: &[ColumnMask],
    key: &Key,
) -> Result<(), Problem> {
    for (at, column) in table.stored_columns() {
        let (how, ty, name) = (column_masks[at].clone(), column.ty(), column.name.clone());
        if !is_native(&how.mask, column) {
            continue;
        }
        let masker = CellMasker::new(&how.mask, Some(ty.element()), key, Conventions::default())
            .map_err(|mismatch| Code::MaskMismatch.error(mismatch.reason).help(mismatch.help))?;
        session.define(&function(index, at), 1 + how.inputs().len(), move |arguments| {
            let cells = Vec::from_iter(arguments.iter().take(1).flat_map(Cells::iter));
            let by = how.by_cells(arguments.iter().skip(1).map(|it| it.iter().collect()).collect(), cells.len());
            let by = Vec::from_iter(by.iter());
            masker.mask(&cells, &by).map_err(|bad| format!("a value of `{name}` is not a valid {}", bad.expected))
        })?;
    }
    Ok(())
}
