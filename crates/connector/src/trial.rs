//! Tries masks on some rows against their table's CHECKs.

use bokashi_mask::{CellMasker, Cells, Conventions, Dialect, Ident, Mask, Type};
use bokashi_policy::Problem;
use regex::Regex;

use crate::array::mask_arrays;
use crate::rows::{Batch, row_count};
use crate::sample::{RowChoice, RowRequest};
use crate::{ColumnMask, Source, joined, key};

const ROWS: u64 = 200;

/// A table's CHECK, or that of a column's domain.
#[derive(Debug, Clone)]
pub struct Check {
    pub table: usize,
    pub name: String,
    pub condition: String,
    pub inputs: Vec<CheckInput>,
    /// Whether a copy leaves it out if the masked rows break it, and does not fail.
    pub is_lifted: bool,
}

#[derive(Debug, Clone)]
pub struct CheckInput {
    pub column: usize,
    /// What the condition calls it.
    pub name: String,
    /// As SQL.
    pub declared: String,
}

impl Check {
    /// A query that has a row if one of these breaks it.
    pub fn breach(&self, dialect: Dialect, rows: &Batch) -> String {
        let row = |row| {
            let cell = |(input, cells): (&CheckInput, &Cells)| {
                let value = cells.get(row).map_or("null".into(), |text| dialect.text(text).to_string());
                format!("cast({value} as {}) as {}", input.declared, dialect.identifier(&Ident::exact(&input.name)))
            };
            format!("select {}", joined(self.inputs.iter().zip(rows).map(cell)))
        };
        let rows = Vec::from_iter((0..row_count(rows).min(2 * ROWS as usize)).map(row)).join(" union all ");
        format!("select 1 from ({rows}) as masked where not ({}\n)", self.condition)
    }

    /// Whether it compares the input with listed values. A copy masks those too, or lifts the CHECK.
    fn lists_values_of(&self, input: &CheckInput) -> bool {
        let name = regex::escape(&input.name);
        let test = r#"["`\]]?(\)|::[a-z]+( varying)?)* ?(=|<>|!=|in|not in) ?(any|all)?[ (]*(array\[|'\w)"#;
        Regex::new(&format!("(?i){name}{test}")).is_ok_and(|it| it.is_match(&self.condition))
    }
}

/// A source's CHECKs, each with some raw rows.
pub struct CheckTrial<'a> {
    source: &'a dyn Source,
    /// The rows have all the columns of the table that any of its CHECKs reads.
    checks: Vec<(Check, Batch)>,
}

impl<'a> CheckTrial<'a> {
    /// Of those that read a column which `may_be_masked`, by its table and position.
    pub fn of(source: &'a dyn Source, may_be_masked: impl Fn(usize, usize) -> bool) -> Result<CheckTrial<'a>, Problem> {
        let mut checks = source.checks()?;
        checks.retain(|it| it.inputs.iter().any(|input| may_be_masked(it.table, input.column)));
        let request = |it: &Check| {
            RowRequest::new(it.table, it.inputs.iter().map(|it| it.column).collect(), RowChoice::Spread(ROWS))
        };
        let rows = source.gather(&Vec::from_iter(checks.iter().map(request)))?;
        Ok(CheckTrial {
            source,
            checks: checks.into_iter().zip(rows).filter(|(_, rows)| row_count(rows) > 0).collect(),
        })
    }

    /// The CHECKs that the masked rows break. `mask_of` is given a table and a column.
    pub fn broken(&self, mask_of: impl Fn(usize, usize) -> ColumnMask) -> Result<Vec<&Check>, Problem> {
        let (key, mut broken) = (key::drawn()?, Vec::new());
        for (check, rows) in &self.checks {
            let types = self.source.columns(check.table);
            let masked = check.inputs.iter().zip(rows).map(|(input, cells)| {
                let (how, ty) = (mask_of(check.table, input.column), &types[input.column].ty);
                // The rows go into a statement, which a server may log.
                if how.is_secret && how.mask.branches().contains(&Mask::Keep) {
                    return None;
                }
                let declared = if matches!(ty.element(), Type::Other(_)) { &Type::TEXT } else { ty.element() };
                let masker = CellMasker::new(&how.mask, Some(declared), &key, Conventions::default()).ok()?;
                // Any seed serves for a mask's `by`. With none, `when` takes its `else`.
                let (cells, by) = (
                    Vec::from_iter(cells.iter()),
                    how.by.map(|_| vec![Some("1"); row_count(rows)]).unwrap_or_default(),
                );
                match (ty, &how.mask) {
                    (_, Mask::Keep) => Some(cells.into_iter().collect()),
                    (Type::Array(_), mask) if *mask != Mask::Nullify => mask_arrays(&masker, &cells, &by).ok(),
                    _ => masker.mask(&cells, &by).ok(),
                }
            });
            let changed =
                Vec::from_iter(check.inputs.iter().filter(|it| mask_of(check.table, it.column).mask != Mask::Keep));
            let is_at_stake = !changed.is_empty() && !changed.iter().any(|it| check.lists_values_of(it));
            let masked = is_at_stake.then(|| masked.collect::<Option<Batch>>()).flatten();
            broken.extend(masked.is_some_and(|rows| self.source.breaks(check, &rows)).then_some(check));
        }
        Ok(broken)
    }
}
