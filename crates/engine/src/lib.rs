//! The places that hold rows. Internal to bokashi: not a stable interface.
#![doc(hidden)]

pub mod files;
mod parallel;

use bokashi_mask::{Mask, Type};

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
