//! What `scan` is shown of a table. Raw values leave an engine only here and in `verify`, and stay in memory.

use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type, parse_as};
use bokashi_policy::{Name, Problem};

use crate::files::{FileTable, Rows};

/// So many distinct values of a column are kept, each cut to so many characters.
pub(crate) const VALUES: usize = 200;
pub(crate) const LENGTH: usize = 2000;

#[derive(Debug, Clone)]
pub struct SampledColumn {
    pub name: Name,
    pub ty: Type,
    pub is_required: bool,
    /// Whether it is in a unique index.
    pub is_unique: bool,
    pub is_enum: bool,
    /// Whether a copy computes it afresh.
    pub is_generated: bool,
    /// None is NULL or blank.
    pub values: Vec<String>,
    /// The names of the engine's own tags or masking policies on it, and whether each masks it.
    pub labels: Vec<(String, bool)>,
}

impl SampledColumn {
    pub(crate) fn new(name: &str, ty: Type) -> SampledColumn {
        let (is_required, is_unique, is_enum, is_generated, values, labels) = Default::default();
        SampledColumn { name: Name::new(name), ty, is_required, is_unique, is_enum, is_generated, values, labels }
    }

    /// False if some value shows that this mask was not applied. Not every mask leaves such a sign.
    pub fn could_come_from(&self, mask: &Mask) -> bool {
        let values = Vec::from_iter(self.values.iter().map(|value| Some(value.as_str())));
        let is_digest = |text: &str, length: u32| {
            text.replace('-', "").bytes().all(|it| it.is_ascii_hexdigit())
                && [length as usize, 36].contains(&text.len())
        };
        match mask {
            _ if matches!(self.ty, Type::Array(_)) && *mask != Mask::Nullify => true,
            Mask::Hash { length, .. } | Mask::Digest { length, .. } => {
                self.values.iter().all(|it| is_digest(it, *length))
            }
            Mask::Permute | Mask::Shift { .. } | Mask::Fake { .. } | Mask::Json { .. } | Mask::Sql { .. } => true,
            // The others leave their own results as they are, and use no key.
            _ => {
                let ty = Some(&self.ty).filter(|ty| **ty != Type::TEXT);
                let masker =
                    Key::random().ok().and_then(|key| CellMasker::new(mask, ty, &key, Conventions::default()).ok());
                masker.and_then(|it| it.mask(&values, &[]).ok()).is_some_and(|masked| masked.iter().eq(values))
            }
        }
    }

    pub(crate) fn is_worth_reading(&self) -> bool {
        !matches!(self.ty.element(), Type::Boolean | Type::Binary | Type::Time | Type::Uuid | Type::Real | Type::Double)
    }

    pub(crate) fn keep<'v>(&mut self, values: impl Iterator<Item = &'v str>) {
        for value in values.filter(|it| !it.trim().is_empty()) {
            if self.values.len() == VALUES {
                break;
            }
            let value = value.char_indices().nth(LENGTH).map_or(value, |(end, _)| &value[..end]);
            if !self.values.iter().any(|known| known == value) {
                self.values.push(value.into());
            }
        }
    }
}

impl FileTable {
    /// From about the first `depth` rows.
    pub fn sample(&self, depth: usize) -> Result<Vec<SampledColumn>, Problem> {
        let typed = self.columns.iter().zip(self.types());
        let mut columns = Vec::from_iter(typed.map(|(name, ty)| SampledColumn::new(name.as_str(), ty)));
        let (mut seen, mut faults, mut first_fault, mut is_cut_short) = (0, 0, None, false);
        self.read(&|_, rows| rows, &mut |line, rows: Rows| {
            columns.iter_mut().zip(&rows.columns).for_each(|(column, cells)| column.keep(cells.iter().flatten()));
            (seen, faults, is_cut_short) = (seen + rows.lines.len(), faults + rows.faults.len(), rows.is_cut_short);
            if first_fault.is_none() {
                first_fault = rows.faults.into_iter().next().map(|(at, problem)| (line + at, problem));
            }
            Ok(seen < depth && columns.iter().any(|column| column.values.len() < VALUES))
        })?;
        // Columns would pass for harmless if their values went unread.
        if let Some((line, problem)) = first_fault.filter(|_| is_cut_short || faults >= seen) {
            return Err(problem.within(format!("{}, line {line}", self.file)));
        }
        // The date masks read a text file's cells as dates.
        let is_date = |value: &String| {
            parse_as(value, &Type::Date, Conventions::default()).is_ok()
                && value.contains(|c: char| !c.is_ascii_digit())
        };
        for column in
            columns.iter_mut().filter(|it| self.is_text() && !it.values.is_empty() && it.values.iter().all(is_date))
        {
            column.ty = Type::Date;
        }
        Ok(columns)
    }
}
