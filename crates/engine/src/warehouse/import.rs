//! Masked rows on their way into a warehouse.

use std::io::Write;

use bokashi_mask::Type;
use bokashi_policy::{Name, Problem, TableName};

use crate::Provenance;
use crate::files::Output;

/// A file, or another engine's table.
pub struct Arrival {
    pub name: TableName,
    pub columns: Vec<Name>,
    /// As its source has them, which a file may only be able to spell.
    pub types: Vec<Type>,
    pub provenance: Provenance,
}

/// Writes the masked rows of the table at this position, in the form that the engine asks for.
pub type WriteTable<'a> = &'a mut dyn FnMut(usize, &mut (dyn Write + Send), &Output) -> Result<(), Problem>;

/// An import that nothing forbids.
pub trait Import {
    fn run(&self, write: WriteTable, final_check: crate::FinalCheck) -> Result<(), Problem>;
    fn warnings(&self) -> Vec<Problem>;
}
