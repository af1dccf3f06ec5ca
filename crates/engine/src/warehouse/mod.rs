//! What the jobs know of an engine that masks rows by its own SQL.

mod export;
mod import;
mod replace;
mod selection;

use std::any::Any;
use std::fmt::Display;

use bokashi_mask::Key;
use bokashi_policy::access::Occupant;
use bokashi_policy::{Catalog, Load, Policy, Problem, Tier};
pub(crate) use export::Deliver;
pub use export::Export;
pub use import::{Arrival, Import, WriteTable};
pub(crate) use replace::{CopyMark, Replaced, dropped};
pub(crate) use selection::misfit;
pub use selection::{Rows, Selection};

use crate::generated::Generated;
use crate::live::Live;
use crate::load::Loader;
use crate::sample::SampledColumn;
use crate::{Console, FinalCheck, Location, Misfits, Overwrite, Progress, Provenance, Treatment};

/// A place in such an engine, not yet opened. It prints without secrets.
pub trait Warehouse: Any + Display + Send + Sync {
    /// The engine's name, for messages.
    fn engine(&self) -> &'static str;
    /// What a table pattern's first part, and `--destroy`, name.
    fn database(&self) -> &str;
    /// If it is or holds the other, a number that is greater the closer it fits.
    fn encloses(&self, other: &dyn Warehouse) -> Option<usize>;
    fn console(&self) -> Result<Box<dyn Console>, Problem>;
    fn source(&self, policy: &Policy) -> Result<Box<dyn Source>, Problem>;
    /// If it `adopts`, others' masking policies give way to the policy's.
    fn live<'p>(&self, policy: &'p Policy, adopts: bool) -> Result<Box<dyn Live + 'p>, Problem>;
    fn write_fakes(&self, schema: Option<&str>, table: &str, generated: &Generated) -> Result<(), Problem>;
    /// For a load of local files, if the engine needs nothing but a `Loader` for that.
    fn loader<'a>(
        &'a self,
        _name: &'a str,
        _: &'a Load,
        _is_dry: bool,
    ) -> Result<Option<Box<dyn Loader + 'a>>, Problem> {
        Ok(None)
    }
    /// Plans a copy of another engine's tables, or of files. It changes nothing.
    fn import(&self, _: Vec<Arrival>, _: Overwrite) -> Result<Box<dyn Import>, Problem> {
        Err(refused_import(self.engine()))
    }
}

impl dyn Warehouse {
    /// The place in its engine's own terms, if it is in that engine.
    pub fn of_kind<T: Warehouse>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn refuses_import(&self) -> Problem {
        refused_import(self.engine())
    }
}

fn refused_import(engine: &str) -> Problem {
    Problem::error(format!("only {engine}'s own tables can be copied into it"))
        .help("copy to Parquet files, and load those")
}

/// The tables of an open place. They go by their positions in `describe`.
pub trait Source {
    /// For classification, with no table marked as read. `with_classes`, those that were last applied count as tags.
    fn describe(&self, with_classes: bool) -> Catalog;
    /// The relations with these schemas and names.
    fn occupants(&self, names: &[[&str; 2]]) -> Result<Vec<Occupant>, Problem>;
    /// What an earlier copy recorded of the table.
    fn provenance(&self, table: usize) -> Option<Provenance>;
    /// Whether its masked columns still hold exactly what that copy wrote. It reads them.
    fn is_unchanged(&self, table: usize) -> Result<bool, Problem>;
    /// The database's schemas that this place does not cover.
    fn other_schemas(&self) -> &[String] {
        &[]
    }
    /// Its share of a copy's progress.
    fn bytes(&self, table: usize) -> u64;
    /// The columns of each of these tables, with values from `depth` of its rows. With none, no row is read.
    fn sample(&self, tables: &[usize], depth: usize) -> Result<Vec<Vec<SampledColumn>>, Problem>;
    /// Whether its rows are on this machine anyway, so that a copy may glance at some.
    fn is_local(&self) -> bool {
        false
    }
    /// Takes one treatment for each column, and refuses those that do not fit, by position.
    fn select(&self, table: usize, treatments: &[Treatment], rows: Rows) -> Result<Selection, Misfits>;
    /// The columns from which a copy within the engine computes this one afresh, if it does.
    fn recomputed_from(&self, _table: usize, _column: usize) -> Vec<usize> {
        Vec::new()
    }
    /// Refuses a copy that would come out wrong, and warns of what it leaves out.
    fn review(&self, selections: &[&Selection], to: &Location) -> Result<Vec<Problem>, Problem>;
    /// Chooses the masks' key, if one needs it, and warns if that is drawn. It changes nothing in the place.
    fn settle_key(&mut self, given: Option<Key>, to: &Location) -> Result<Option<Problem>, Problem>;
    /// Puts that key where the masks read it, once nothing is left to refuse.
    fn provide_key(&self) -> Result<(), Problem>;
    fn export<'a>(&'a self, selection: &'a Selection) -> Export<'a>;
    /// Plans a copy within the engine. It changes nothing.
    fn transfer<'a>(&'a self, to: &dyn Warehouse, order: &Order<'a>) -> Result<Box<dyn Transfer + 'a>, Problem>;
}

pub struct Order<'a> {
    pub selections: &'a [(Selection, Provenance)],
    pub policy: &'a Policy,
    pub tier: Tier,
    pub overwrite: Overwrite,
    /// Whether no table was left out, so that those which the source no longer has are to go.
    pub is_whole: bool,
}

/// A copy that nothing forbids.
pub trait Transfer {
    /// Each table's name there, and whether it will share its storage with its source.
    fn destinations(&self) -> Vec<(String, bool)>;
    /// Returns the rows of each table.
    fn run(&self, progress: Progress, final_check: FinalCheck) -> Result<Vec<u64>, Problem>;
    fn warnings(&self) -> Vec<Problem>;
}
