//! What `scan` is shown of a table. Raw values leave an engine only here and in `verify`, and stay in memory.

use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type};
use bokashi_policy::Name;

/// A copy looks at so many of a table's first rows.
pub const GLANCE: usize = 200;
/// So many distinct values of a column are kept, each cut to so many characters.
pub const VALUES: usize = 200;
pub const LENGTH: usize = 2000;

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
    pub fn new(name: &str, ty: Type) -> SampledColumn {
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

    pub fn is_worth_reading(&self) -> bool {
        !matches!(self.ty.element(), Type::Boolean | Type::Binary | Type::Time | Type::Uuid | Type::Real | Type::Double)
    }

    pub fn keep<'v>(&mut self, values: impl Iterator<Item = &'v str>) {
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
