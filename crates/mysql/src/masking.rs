//! Masks on MySQL's types, for rows that pass through this process.

use bokashi_connector::{ColumnMask, MaskCells, MaskMismatches};
use bokashi_mask::{
    BadCell, CellMasker, Cells, Conventions, Dialect, Ident, Key, Mask, MaskMismatch, Type, parse_as, render,
};
use bokashi_policy::{Code, Problem};

use crate::catalog::{Column, Kind, Table};

/// Stands in for a date or a time that no mask can read.
const ANY_MOMENT: &str = "2001-02-03 04:05:06";

/// The type that the mask takes the column for. `permute` keeps a number's sign, so an unsigned key can have it.
pub(crate) fn masked_type(column: &Column, mask: &Mask) -> Type {
    match column.ty() {
        Type::Integer { max: i64::MAX, .. } => Type::BIGINT,
        Type::Integer { max: 0xffff_ffff, .. } if mask.branches().contains(&Mask::Permute) => Type::INTEGER,
        ty => ty,
    }
}

/// Refuses what the mask's own check lets pass, and the column could not hold.
pub(crate) fn check(table: &Table, column: &Column, how: &ColumnMask) -> Result<(), MaskMismatch> {
    if column.kind == Kind::Timestamp && how.mask.branches().contains(&Mask::Redact) {
        return Err(MaskMismatch {
            reason: "`redact` gives 1970-01-01 00:00:00, which a TIMESTAMP cannot hold".into(),
            help: "use `{constant: 2000-01-01}`, `truncate` or `nullify`".into(),
        });
    }
    how.mask.check(&masked_type(column, &how.mask), &how.by.map_or(Type::TEXT, |by| table.columns[by].ty()))
}

/// The user's own expression, if the mask is that.
pub(crate) fn user_sql(column: &Column, mask: &Mask) -> Result<Option<String>, MaskMismatch> {
    let target = bokashi_mask::Column { name: Ident::exact(&column.name), ty: column.ty(), by_type: Type::TEXT };
    let sql = matches!(mask, Mask::Sql { .. }).then(|| render(mask, &target, &[], Dialect::Mysql)).transpose();
    let mismatch = |reason| MaskMismatch { reason, help: "add one of them".into() };
    Ok(sql.map_err(|cause| mismatch(cause.to_string()))?.map(|it| it.to_string()))
}

pub(crate) fn masker(column: &Column, mask: &Mask, key: &Key) -> Result<CellMasker, MaskMismatch> {
    CellMasker::new(mask, Some(&masked_type(column, mask)), key, Conventions::default())
}

/// For each column that is masked here, as a generated one and one with a `sql` mask are not.
pub(crate) fn maskers(
    table: &Table,
    column_masks: &[ColumnMask],
    key: &Key,
) -> Result<Vec<Option<CellMasker>>, MaskMismatches> {
    let build = |at: usize, how: &ColumnMask| match &table.columns[at] {
        column if column.is_generated || user_sql(column, &how.mask)?.is_some() => Ok(None),
        column => check(table, column, how).and_then(|()| masker(column, &how.mask, key)).map(Some),
    };
    Ok(bokashi_connector::maskers(column_masks, build)?.into_iter().map(Option::flatten).collect())
}

/// What a date such as `1988-00-00` becomes, under a mask that would have to read it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unreadable {
    /// In a copy, whose column may be NOT NULL.
    ZeroDate,
    Null,
}

/// Gives what a copy will hold.
pub(crate) fn preview(column: &Column, mask: &Mask, key: &Key) -> Result<MaskCells, MaskMismatch> {
    let (masker, column, mask) = (masker(column, mask, key)?, column.clone(), mask.clone());
    Ok(Box::new(move |raw, by| masked((&column, &mask, &masker), raw, by, Unreadable::ZeroDate)))
}

pub(crate) fn mask_cells(
    (column, mask, masker): (&Column, &Mask, &CellMasker),
    cells: &Cells,
    by: &Cells,
    unreadable: Unreadable,
) -> Result<Cells, Problem> {
    let [raw, by] = [cells, by].map(|it| Vec::from_iter(it.iter()));
    masked((column, mask, masker), &raw, &by, unreadable).map_err(|bad| {
        Code::InvalidValue
            .error(format!("a value of `{}` is not a valid {}", column.name, bad.expected))
            .help("correct it, or choose another mask")
    })
}

fn masked(
    (column, mask, masker): (&Column, &Mask, &CellMasker),
    raw: &[Option<&str>],
    by: &[Option<&str>],
    unreadable: Unreadable,
) -> Result<Cells, BadCell> {
    let (apply, ty) = (|cells: &[Option<&str>]| masker.mask(cells, by), column.ty());
    // A placeholder can be longer than what it stands for.
    if let Some(most) = column.most_bytes().filter(|_| mask.branches().iter().any(|it| matches!(it, Mask::Scrub(_)))) {
        return Ok(apply(raw)?.iter().map(|cell| cell.map(|it| &it[..it.floor_char_boundary(most)])).collect());
    }
    if !column.is_date() && column.kind != Kind::Time {
        return apply(raw);
    }
    let is_odd = |cell: &str| cell.starts_with("0000") || parse_as(cell, &ty, Conventions::default()).is_err();
    let odd = Vec::from_iter(raw.iter().map(|cell| cell.is_some_and(is_odd)));
    if !odd.contains(&true) {
        return apply(raw);
    }
    let stand_in = if column.kind == Kind::Time { &ANY_MOMENT[11..] } else { &ANY_MOMENT[..10] };
    let masked =
        apply(&Vec::from_iter(raw.iter().zip(&odd).map(|(cell, odd)| if *odd { Some(stand_in) } else { *cell })))?;
    let zero = if column.kind == Kind::Date { "0000-00-00" } else { "0000-00-00 00:00:00" };
    let cell = |row: usize| {
        let branch = match mask {
            Mask::When { branches, .. } => &branches[usize::from(by.get(row).copied().flatten().is_none())],
            _ => mask,
        };
        match branch {
            Mask::Keep if odd[row] => raw[row],
            Mask::Nullify | Mask::Redact | Mask::Constant(_) => masked.get(row),
            _ if odd[row] => (unreadable == Unreadable::ZeroDate).then_some(zero),
            _ => masked.get(row),
        }
    };
    Ok((0..raw.len()).map(cell).collect())
}
