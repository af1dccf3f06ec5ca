//! Masks Arrow arrays.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, new_null_array};
use arrow_schema::{ArrowError, DataType};
use bokashi_mask::{BadCell, CellMasker, Conventions, Key, Mask, MaskMismatch, Masker, Type};
use bokashi_policy::{Code, Problem};

use super::schema::ColumnType;
use super::{to_text, values};
use bokashi_connector::ColumnMask;

pub(super) struct ColumnMasker {
    how: ColumnMask,
    kernel: Kernel,
    ty: Type,
    /// The other columns that it reads.
    inputs: Vec<(usize, ColumnType)>,
}

enum Kernel {
    Keep,
    Values(Masker),
    /// For `json` and `scrub`, which can meet a cell that they cannot read.
    Documents(CellMasker),
}

/// The last dictionary, raw and masked: every batch of a column chunk shares one.
pub(super) type DictionaryCache = Option<(ArrayRef, ArrayRef)>;

impl ColumnMasker {
    pub fn new(
        column_mask: &ColumnMask,
        column: usize,
        types: &[ColumnType],
        key: &Key,
    ) -> Result<ColumnMasker, MaskMismatch> {
        let inputs = column_mask.inputs().into_iter().map(|it| (it, types[it].clone())).collect();
        column_mask.mask.check(&types[column].ty, column_mask.by.map_or(&Type::TEXT, |by| &types[by].ty))?;
        // Lists are taken apart here, so that their elements get the fast paths.
        let (mask, ty) = (column_mask.mask.clone(), types[column].ty.element().clone());
        let kernel = match mask {
            _ if matches!(mask, Mask::Json { .. }) || mask.scrubs() => {
                Kernel::Documents(CellMasker::new(&mask, Some(&ty), key, Conventions::default())?)
            }
            _ => Kernel::Values(Masker::new(&mask, &ty, &Type::TEXT, key)?),
        };
        Ok(ColumnMasker { how: column_mask.clone(), kernel, ty, inputs })
    }

    /// For a column that is encoded afresh with its own values.
    pub fn keeping(column: &ColumnType) -> ColumnMasker {
        let how = ColumnMask::plain(Mask::Keep, false);
        ColumnMasker { how, kernel: Kernel::Keep, ty: column.ty.clone(), inputs: Vec::new() }
    }

    pub fn inputs(&self) -> impl Iterator<Item = usize> + Clone {
        self.inputs.iter().map(|(column, _)| *column)
    }

    pub fn nullifies(&self) -> bool {
        self.how.mask == Mask::Nullify
    }

    pub fn can_nullify(&self) -> bool {
        self.how.mask.can_nullify() || (self.how.mask == Mask::Permute && matches!(self.ty, Type::Decimal(_)))
    }

    /// Whether distinct values stay distinct.
    pub fn keeps_variety(&self) -> bool {
        self.how.mask.is_digest() || matches!(self.how.mask, Mask::Permute)
    }

    pub fn mask(
        &self,
        array: &ArrayRef,
        inputs: &[ArrayRef],
        cache: &mut DictionaryCache,
    ) -> Result<ArrayRef, Problem> {
        let inputs = inputs.iter().zip(&self.inputs).map(|(array, (_, ty))| to_text::cells(array, ty));
        let by = self.how.by_cells(inputs.collect::<Result<_, _>>()?, array.len());
        self.mask_array(array, &by.iter().collect::<Vec<_>>(), cache).map_err(|cause| {
            Code::MaskMismatch
                .error(format!("cannot apply `{}`: {cause}", self.how.mask))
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
            DataType::Dictionary(_, values) if self.how.mask == Mask::Nullify => {
                Ok(new_null_array(values, array.len()))
            }
            stored if self.how.mask == Mask::Nullify => Ok(new_null_array(stored, array.len())),
            _ if self.how.mask == Mask::Keep => Ok(array.clone()),
            DataType::Dictionary(_, values) if !by.is_empty() => {
                self.mask_array(&arrow_cast::cast(array, values)?, by, &mut None)
            }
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
            _ => self.mask_scalars(array, by),
        }
    }

    fn mask_scalars(&self, array: &ArrayRef, by: &[Option<&str>]) -> Result<ArrayRef, ArrowError> {
        let texts = || array.as_string::<i32>().iter().collect::<Vec<_>>();
        match &self.kernel {
            Kernel::Keep => Ok(array.clone()),
            Kernel::Documents(masker) => {
                let unreadable =
                    |bad: BadCell| ArrowError::ParseError(format!("a value is not a valid {}", bad.expected));
                values::strings(masker.mask(&texts(), by).map_err(unreadable)?)
            }
            Kernel::Values(masker) if self.ty == Type::TEXT => values::strings(masker.mask_text(&texts(), by)),
            Kernel::Values(masker) => {
                let mut cells = values::read(array, &self.ty)?;
                masker.mask_values(&mut cells, by);
                values::write(&cells, &self.ty, array.data_type())
            }
        }
    }
}
