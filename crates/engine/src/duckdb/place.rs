//! What the jobs can do with a DuckDB file.

use std::fmt;
use std::path::PathBuf;

use bokashi_policy::{Load, Policy, Problem};

use super::connect::Session;
use super::{copy, fake, load};
use crate::files::real_path;
use crate::generated::Generated;
use crate::live::Live;
use crate::load::Loader;
use crate::warehouse::{Arrival, Import, Source, Warehouse};
use crate::{Console, Overwrite};

pub struct Address {
    shown: PathBuf,
    /// Absolute, so that DuckDB takes no prefix of it for a service's name.
    pub(super) path: PathBuf,
    pub(super) database: String,
}

impl Address {
    pub fn of(path: PathBuf) -> Address {
        // As DuckDB names it.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let database = name.split('.').find(|part| !part.is_empty()).unwrap_or_default().into();
        Address { path: real_path(&path), database, shown: path }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.display().fmt(f)
    }
}

impl Warehouse for Address {
    fn engine(&self) -> &'static str {
        "DuckDB"
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn encloses(&self, other: &dyn Warehouse) -> Option<usize> {
        (self.path == other.of_kind::<Address>()?.path).then_some(0)
    }

    /// It needs nothing of the file, which may be missing or in use.
    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open()?))
    }

    fn source(&self, policy: &Policy) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(self, policy)?))
    }

    fn live<'p>(&self, _: &'p Policy, _: bool) -> Result<Box<dyn Live + 'p>, Problem> {
        Err(Problem::error(format!("DuckDB has no roles: whoever can open {self} reads all of it"))
            .help("give each tier a file of its own, with `bokashi copy`"))
    }

    fn write_fakes(&self, schema: Option<&str>, table: &str, generated: &Generated) -> Result<(), Problem> {
        fake::write_fakes(self, schema.unwrap_or("main"), table, generated)
    }

    fn loader<'a>(
        &'a self,
        name: &'a str,
        rules: &'a Load,
        is_dry: bool,
    ) -> Result<Option<Box<dyn Loader + 'a>>, Problem> {
        Ok(Some(Box::new(load::Loader::open(self, name, rules, is_dry)?)))
    }

    fn import(&self, tables: Vec<Arrival>, overwrite: Overwrite) -> Result<Box<dyn Import>, Problem> {
        Ok(Box::new(copy::Import::plan(self, tables, overwrite)?))
    }
}
