//! Masks on cells that are only text, as in a CSV file.

use super::json::JsonMasker;
use super::{Cells, Masker};
use crate::spelling::parse_moment;
use crate::{Conventions, Key, Mask, MaskMismatch, Scrub, Type, Unreadable, Value, parse_as};

/// Reads each cell as the type that the mask needs, masks it, and writes its canonical text.
pub struct CellMasker {
    reading: Reading,
    conventions: Conventions,
}

enum Reading {
    Text(Masker),
    /// With the value for a cell that is not of the type, if the mask gives the same for all.
    Typed(Type, Masker, Option<Value>),
    Json(JsonMasker),
    /// With the width of its column.
    Scrub(Scrub, Option<u32>),
    When(Box<[CellMasker; 2]>),
    /// Each cell is whichever of these it looks like.
    Moment {
        date: Box<Masker>,
        timestamp: Box<Masker>,
        zoned: Box<Masker>,
    },
}

/// A cell that is not what its mask needs. It never holds the cell's value.
#[derive(Debug, PartialEq, Eq)]
pub struct BadCell {
    /// Its position in the batch.
    pub row: usize,
    pub expected: String,
    pub cause: Unreadable,
}

impl CellMasker {
    /// `declared` is the tag's `type`, if it has one.
    pub fn new(
        mask: &Mask,
        declared: Option<&Type>,
        key: &Key,
        conventions: Conventions,
    ) -> Result<CellMasker, MaskMismatch> {
        let masker = |ty: &Type| Masker::new(mask, ty, &Type::TEXT, key);
        let typed = |ty: Type| {
            let fixed = mask.fixed_value(&ty).ok().flatten();
            masker(&ty).map(|masker| Reading::Typed(ty, masker, fixed))
        };
        let reading = match (mask, declared) {
            (Mask::Keep | Mask::Nullify, _) => Reading::Text(masker(&Type::TEXT)?),
            (Mask::When { branches, .. }, _) => {
                let [then, otherwise] = branches.each_ref().map(|it| CellMasker::new(it, declared, key, conventions));
                Reading::When([then?, otherwise?].into())
            }
            (Mask::Json { paths, keep_rest }, _) => {
                mask.check(declared.unwrap_or(&Type::Json), &Type::TEXT)?;
                Reading::Json(JsonMasker::new(paths, *keep_rest, key, conventions)?)
            }
            (Mask::Scrub(scrub), _) => {
                mask.check(declared.unwrap_or(&Type::TEXT), &Type::TEXT)?;
                Reading::Scrub(scrub.clone(), if let Some(Type::Text { width, .. }) = declared { *width } else { None })
            }
            (_, Some(text @ Type::Text { .. })) => Reading::Text(masker(text)?),
            (_, Some(ty)) => typed(ty.clone())?,
            (Mask::Permute, None) => typed(Type::BIGINT)?,
            (Mask::Bucket(_), None) => typed(Type::Decimal(None))?,
            (Mask::Fake { .. }, None) if masker(&Type::Date).is_err() => Reading::Text(masker(&Type::TEXT)?),
            (Mask::Truncate(_) | Mask::Shift { .. } | Mask::Fake { .. }, None) => Reading::Moment {
                date: masker(&Type::Date)?.into(),
                timestamp: masker(&Type::Timestamp)?.into(),
                zoned: masker(&Type::TimestampTz)?.into(),
            },
            (_, None) => Reading::Text(masker(&Type::TEXT)?),
        };
        Ok(CellMasker { reading, conventions })
    }

    /// `by` holds each row's `by` cell, and is empty for a mask that has no `by`.
    pub fn mask(&self, cells: &[Option<&str>], by: &[Option<&str>]) -> Result<Cells, BadCell> {
        let values = match &self.reading {
            Reading::Text(masker) => return Ok(masker.mask_text(cells, by)),
            Reading::Json(masker) => return masker.mask(cells),
            Reading::Scrub(scrub, width) => return super::scrub::apply(scrub, *width, cells),
            Reading::When(branches) => return super::by_branch(cells, by, |at, cells| branches[at].mask(cells, &[])),
            Reading::Typed(ty, masker, fixed) => {
                let parse = |text: &str| parse_as(text, ty, self.conventions).or_else(|it| fixed.clone().ok_or(it));
                let mut values = read(cells, ty, parse)?;
                masker.mask_values(&mut values, by);
                values
            }
            Reading::Moment { date, timestamp, zoned } => {
                let values = read(cells, &Type::Date, |text| parse_moment(text, self.conventions))?;
                let masked = values.iter().enumerate().map(|(row, value)| {
                    let masker = match value {
                        Value::Timestamp { .. } => timestamp,
                        Value::TimestampTz { .. } => zoned,
                        _ => date,
                    };
                    masker.evaluate(value, by.get(row).copied().flatten())
                });
                masked.collect()
            }
        };
        let keep_blank = |(value, cell): (Value, &Option<&str>)| match cell {
            Some(text) if text.trim().is_empty() => Value::Text(String::new()),
            _ => value,
        };
        Ok(values.into_iter().zip(cells).map(keep_blank).collect())
    }
}

fn read(
    cells: &[Option<&str>],
    ty: &Type,
    parse: impl Fn(&str) -> Result<Value, Unreadable>,
) -> Result<Vec<Value>, BadCell> {
    let read_one = |(row, cell): (usize, &Option<&str>)| match cell {
        Some(text) if !text.trim().is_empty() => {
            parse(text).map_err(|cause| BadCell { row, expected: ty.to_string(), cause })
        }
        _ => Ok(Value::Null),
    };
    cells.iter().enumerate().map(read_one).collect()
}
