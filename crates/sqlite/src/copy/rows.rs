//! Reads a table's rows, and masks them in this process.

use std::borrow::Cow;

use bokashi_connector::copy::{CopyPlan, RowFilter};
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_connector::{ColumnMask, MaskMismatches, joined};
use bokashi_mask::{CellMasker, Cells, Conventions, Key, Mask, MaskMismatch, Type};
use bokashi_policy::{Code, Problem};

use super::Source;
use crate::catalog::{Column, Table};
use crate::connect::{Session, problem};
use crate::types::Stored;
use crate::{ident, moments};

/// A smaller one is no card's number, and no My Number.
const LONG_NUMBER: i64 = 100_000_000_000;

/// Some rows, by column.
pub(super) type Values = Vec<Vec<Stored>>;

pub(super) struct MaskedTable<'a> {
    pub source: &'a Source,
    /// Its position in the catalog.
    pub index: usize,
    pub table: &'a Table,
    pub column_masks: &'a [ColumnMask],
    /// For each column that is not kept. None, if the table gives no rows.
    maskers: Vec<Option<CellMasker>>,
    is_read: bool,
    filter: Option<&'a RowFilter>,
}

pub(super) fn as_cells(values: &[Stored]) -> Cells {
    let mut cells = Cells::default();
    values.iter().for_each(|value| cells.push(value.text().as_deref()));
    cells
}

/// Hands over one in every `stride` of the query's rows, some at a time.
pub(super) fn read(
    session: &Session,
    (query, stride): (&str, u64),
    mut take: impl FnMut(Values) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut statement = session.0.prepare(query).map_err(problem)?;
    let width = statement.column_count();
    let empty = || Values::from_iter((0..width).map(|_| Vec::new()));
    let (mut rows, mut values, mut bytes) = (statement.query([]).map_err(problem)?, empty(), 0);
    let mut turns = (0..stride).cycle();
    while let Some(row) = rows.next().map_err(problem)? {
        if turns.next() != Some(0) {
            continue;
        }
        for (at, column) in values.iter_mut().enumerate() {
            let value = row.get_ref(at).map_err(problem)?;
            bytes += size_of::<Stored>() + value.as_bytes().map_or(0, <[u8]>::len);
            column.push(value.into());
        }
        if bytes >= SMALL_BATCH_BYTES {
            bytes = 0;
            take(std::mem::replace(&mut values, empty()))?;
        }
    }
    take(values)
}

/// Whether the mask reads each cell as whichever of a date and a timestamp it looks like.
fn masks_moments(mask: &Mask, ty: &Type) -> bool {
    match ty {
        _ if let Mask::When { branches, .. } = mask => {
            branches.iter().any(|it| masks_moments(it, ty))
                && branches.iter().all(|it| masks_moments(it, ty) || *it == Mask::Nullify)
        }
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            matches!(mask, Mask::Truncate(_) | Mask::Shift { .. } | Mask::Fake { .. })
        }
        _ => matches!(mask, Mask::Truncate(_) | Mask::Shift { .. }) && *ty == Type::TEXT,
    }
}

/// Text is where SQLite keeps dates and much else, so it is read as a file's cell is.
pub(super) fn masker(
    column: &Column,
    ColumnMask { mask, cell_type, .. }: &ColumnMask,
    key: &Key,
) -> Result<CellMasker, MaskMismatch> {
    let ty = column.ty();
    if let Mask::Sql { .. } = mask {
        return Err(MaskMismatch {
            reason: "a `sql` mask cannot run on SQLite".into(),
            help: "choose another mask".into(),
        });
    }
    let declared = match ty {
        Type::Text { .. } => cell_type.as_ref(),
        _ if masks_moments(mask, &ty) => mask.check(&ty, &Type::TEXT).map(|()| None)?,
        _ => Some(&ty),
    };
    CellMasker::new(mask, declared, key, Conventions::default())
}

pub(super) fn maskers(
    table: &Table,
    column_masks: &[ColumnMask],
    key: &Key,
) -> Result<Vec<Option<CellMasker>>, MaskMismatches> {
    let of_stored = |at: usize, how: &ColumnMask| {
        (!table.columns[at].is_generated).then(|| masker(&table.columns[at], how, key)).transpose()
    };
    Ok(bokashi_connector::maskers(column_masks, of_stored)?.into_iter().map(Option::flatten).collect())
}

impl<'a> MaskedTable<'a> {
    pub fn of(source: &'a Source, plan: &'a CopyPlan, index: usize) -> Result<MaskedTable<'a>, Problem> {
        let (table, relation) = (&source.catalog.tables[index], &plan.relations[index]);
        let maskers = relation.is_read.then(|| plan.masked(index, |it| maskers(table, it, &plan.key))).transpose()?;
        let (column_masks, is_read, filter) = (&relation.column_masks, relation.is_read, relation.filter.as_ref());
        Ok(MaskedTable { source, index, table, column_masks, maskers: maskers.unwrap_or_default(), is_read, filter })
    }

    /// What follows FROM. A subset's rows are chosen later.
    pub fn rows(&self) -> String {
        format!("{}{}", ident(&self.table.name), if self.is_read { "" } else { " where false" })
    }

    pub fn is_masked(&self, column: usize) -> bool {
        self.column_masks[column].mask != Mask::Keep && !self.table.columns[column].is_generated
    }

    /// Hands over the masked values of its stored columns, with NULL in the `nulled` ones, and then the `hidden` ones.
    pub fn each(
        &self,
        nulled: &[usize],
        hidden: &[String],
        mut take: impl FnMut(Values) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (table, inputs) = (self.table, Vec::from_iter(self.column_masks.iter().flat_map(ColumnMask::inputs)));
        // A generated column may call a function that only its application has.
        let needed = Vec::from_iter(
            (0..table.columns.len()).filter(|at| !table.columns[*at].is_generated || inputs.contains(at)),
        );
        let name = |at: usize| ident(&table.columns[at].name);
        let tested = self.filter.map(|it| it.select_list(name));
        let cells = joined(needed.iter().map(|&at| name(at)).chain(hidden.iter().map(|it| ident(it))).chain(tested));
        read(&self.source.session, (&format!("select {cells} from {}", self.rows()), 1), |mut raw| {
            let tested = Vec::from_iter(raw.split_off(needed.len() + hidden.len()).iter().map(|it| as_cells(it)));
            for (column, mut is_kept) in self
                .filter
                .iter()
                .flat_map(|it| std::iter::repeat(it.keeps(&tested).into_iter()))
                .enumerate()
                .take(raw.len())
            {
                raw[column].retain(|_| is_kept.next() == Some(true));
            }
            let hidden = raw.split_off(needed.len());
            let values_of = |column: usize| needed.binary_search(&column).map_or(&[][..], |at| &raw[at]);
            // A clear column has a masker too, if `min_group` may blank it.
            for &at in needed.iter().filter(|at| !nulled.contains(at)) {
                let Some(watch) = &self.column_masks[at].watch else { continue };
                let is_telling = |it: &&Stored| matches!(it, Stored::Text(_) | Stored::Integer(LONG_NUMBER..));
                let texts = Vec::from_iter(values_of(at).iter().filter(is_telling).filter_map(Stored::text));
                watch.look(texts.iter().map(|it| it.as_bytes()))?;
            }
            let masked = needed.iter().map(|&at| match (self.maskers.get(at), &self.column_masks[at]) {
                _ if nulled.contains(&at) => Ok(Some(values_of(at).iter().map(|_| Stored::Null).collect())),
                (Some(Some(masker)), how) => {
                    let inputs = how.inputs().into_iter().map(|it| as_cells(values_of(it))).collect();
                    self.mask(at, masker, values_of(at), &how.by_cells(inputs, values_of(at).len())).map(Some)
                }
                _ => Ok(None),
            });
            let masked = masked.collect::<Result<Vec<_>, Problem>>()?;
            let stored =
                needed.iter().zip(masked.into_iter().zip(raw)).filter(|(at, _)| !table.columns[**at].is_generated);
            take(stored.map(|(_, (masked, raw))| masked.unwrap_or(raw)).chain(hidden).collect())
        })
    }

    fn mask(&self, at: usize, masker: &CellMasker, values: &[Stored], by: &Cells) -> Result<Vec<Stored>, Problem> {
        let (column, mask) = (&self.table.columns[at], &self.column_masks[at].mask);
        let (ty, is_moment) = (column.ty(), masks_moments(mask, &column.ty()));
        let mut texts = Vec::from_iter(values.iter().map(if is_moment { moments::text } else { Stored::text }));
        // Values that the collation holds equal must stay equal.
        if column.ignores_case() && mask.is_digest() {
            texts.iter_mut().flatten().for_each(|text| *text = Cow::Owned(text.to_ascii_lowercase()));
        }
        if column.ignores_padding && mask.is_digest() {
            texts.iter_mut().flatten().for_each(|text| *text = Cow::Owned(text.trim_end_matches(' ').into()));
        }
        let (texts, by) = (Vec::from_iter(texts.iter().map(Option::as_deref)), Vec::from_iter(by.iter()));
        let masked = masker.mask(&texts, &by).map_err(|bad| {
            Code::InvalidValue
                .error(format!("a value of `{}` is not a valid {}", column.name, bad.expected))
                .help("correct it, or choose another mask")
        })?;
        let stored = |cell: &str, raw: &Stored| {
            if is_moment { moments::spelt_like(raw, cell) } else { raw.masked_as(cell, &ty) }
        };
        // What a `when` keeps stays as it was stored.
        let is_kept = |row: usize| match mask {
            Mask::When { branches, .. } => branches[usize::from(by[row].is_none())] == Mask::Keep,
            _ => false,
        };
        let result = |(row, (cell, raw)): (usize, (Option<&str>, &Stored))| match is_kept(row) {
            true => raw.clone(),
            false => cell.map_or(Stored::Null, |it| stored(it, raw)),
        };
        Ok(masked.iter().zip(values).enumerate().map(result).collect())
    }
}
