//! The places that hold rows. Internal to bokashi: not a stable interface.
#![doc(hidden)]

pub mod files;
mod parallel;
pub mod postgres;
pub mod witness;

use bokashi_mask::{Mask, Misfit, Type};

/// What a copy does to one column.
#[derive(Debug, Clone)]
pub struct Treatment {
    pub mask: Mask,
    /// The tag's `type`, for sources whose cells are only text.
    pub cell_type: Option<Type>,
    /// The position of the mask's `by` column.
    pub by: Option<usize>,
}

/// Is told of each further number of source bytes that a copy has read.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Builds what masks each column that is not kept, or says why some cannot be built.
fn maskers<T>(
    treatments: &[Treatment],
    build: impl Fn(usize, &Treatment) -> Result<T, Misfit>,
) -> Result<Vec<Option<T>>, Vec<(usize, Misfit)>> {
    let (mut maskers, mut misfits) = (Vec::new(), Vec::new());
    for (column, treatment) in treatments.iter().enumerate() {
        match (treatment.mask != Mask::Keep).then(|| build(column, treatment)).transpose() {
            Ok(masker) => maskers.push(masker),
            Err(misfit) => misfits.push((column, misfit)),
        }
    }
    if misfits.is_empty() { Ok(maskers) } else { Err(misfits) }
}
