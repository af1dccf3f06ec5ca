//! What the jobs can do with a DuckDB file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bokashi_connector::load::{LoadRequest, Loader};
use bokashi_connector::{Connector, Console, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_files::DatabaseFile;
use bokashi_policy::Problem;

use super::connect::Session;
use super::{add_table, copy, load};

pub(crate) struct Address(pub DatabaseFile);

pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    Ok(DatabaseFile::named(place, folder, &["duckdb"]).map(|file| Arc::new(Address(file)) as _))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "DuckDB"
    }

    fn database(&self) -> Option<&str> {
        Some(&self.0.database)
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        (self.0.path == other.of_kind::<Address>()?.0.path).then_some(0)
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(&self.0, options)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(Box::new(copy::Import::plan(&self.0, options)?))
    }

    fn runs_scripts(&self) -> bool {
        true
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        add_table::add_table(&self.0, table)
    }

    fn loader<'a>(&'a self, request: &LoadRequest<'a>) -> Result<Box<dyn Loader + 'a>, Problem> {
        Ok(Box::new(load::Loader::open(&self.0, request.name, request.rules, request.is_dry)?))
    }

    /// It needs nothing of the file, which may be missing or in use.
    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open()?))
    }
}
