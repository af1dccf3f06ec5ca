//! Masks Arrow arrays.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, new_null_array};
use arrow_schema::{ArrowError, DataType};
use bokashi_mask::{Key, Mask, Masker, Misfit, Type};
use bokashi_policy::Problem;

use super::{to_text, values};
use crate::Treatment;

pub(super) struct ColumnMasker {
    mask: Mask,
    masker: Masker,
    ty: Type,
    by: Option<(usize, Type)>,
}

/// The last dictionary, raw and masked: every batch of a column chunk shares one.
pub(super) type DictionaryCache = Option<(ArrayRef, ArrayRef)>;

impl ColumnMasker {
    pub fn new(treatment: &Treatment, column: usize, types: &[Type], key: &Key) -> Result<ColumnMasker, Misfit> {
        let by = treatment.by.map(|by| (by, types[by].clone()));
        let masker = Masker::new(&treatment.mask, &types[column], by.as_ref().map_or(&Type::TEXT, |(_, ty)| ty), key)?;
        let masker = match &types[column] {
            // Lists are taken apart here, so that their elements get the fast paths.
            Type::Array(element) => Masker::new(&treatment.mask, element.element(), &Type::TEXT, key)?,
            _ => masker,
        };
        Ok(ColumnMasker { mask: treatment.mask.clone(), masker, ty: types[column].element().clone(), by })
    }

    pub fn by(&self) -> Option<usize> {
        self.by.as_ref().map(|(column, _)| *column)
    }

    pub fn can_nullify(&self) -> bool {
        self.mask.can_nullify() || (self.mask == Mask::Permute && matches!(self.ty, Type::Decimal(_)))
    }

    /// Whether distinct values stay distinct.
    pub fn keeps_variety(&self) -> bool {
        matches!(self.mask, Mask::Hash { .. } | Mask::Digest { .. } | Mask::Permute)
    }

    pub fn mask(
        &self,
        array: &ArrayRef,
        by: Option<&ArrayRef>,
        cache: &mut DictionaryCache,
    ) -> Result<ArrayRef, Problem> {
        let by =
            by.zip(self.by.as_ref()).map(|(array, (_, ty))| to_text::cells(array, ty)).transpose()?.unwrap_or_default();
        self.mask_array(array, &by.iter().collect::<Vec<_>>(), cache).map_err(|cause| {
            Problem::error(format!("cannot store the result of `{}`: {cause}", self.mask))
                .help("use `redact` or `nullify`")
        })
    }

    fn mask_array(
        &self,
        array: &ArrayRef,
        by: &[Option<&str>],
        cache: &mut DictionaryCache,
    ) -> Result<ArrayRef, ArrowError> {
        match array.data_type() {
            DataType::Dictionary(_, values) if self.mask == Mask::Nullify => Ok(new_null_array(values, array.len())),
            stored if self.mask == Mask::Nullify => Ok(new_null_array(stored, array.len())),
            // The writer builds a new dictionary from this one. Keeping the old indexes would
            // show which rows had equal raw values.
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let masked = match cache.take() {
                    Some((raw, masked)) if raw.to_data().ptr_eq(&dictionary.values().to_data()) => masked,
                    _ => self.mask_array(dictionary.values(), &[], &mut None)?,
                };
                *cache = Some((dictionary.values().clone(), masked.clone()));
                Ok(dictionary.with_values(masked))
            }
            DataType::List(field) => {
                let lists = array.as_list::<i32>();
                let by_element: Vec<_> =
                    by.iter().zip(lists.offsets().lengths()).flat_map(|(by, n)| vec![*by; n]).collect();
                let elements = self.mask_array(lists.values(), &by_element, &mut None)?;
                Ok(Arc::new(ListArray::try_new(
                    field.clone(),
                    lists.offsets().clone(),
                    elements,
                    lists.nulls().cloned(),
                )?))
            }
            DataType::Utf8 if self.ty == Type::TEXT => {
                values::strings(self.masker.mask_text(&array.as_string::<i32>().iter().collect::<Vec<_>>()))
            }
            stored => {
                let mut cells = values::read(array, &self.ty)?;
                self.masker.mask_values(&mut cells, by);
                values::write(&cells, &self.ty, stored)
            }
        }
    }
}
