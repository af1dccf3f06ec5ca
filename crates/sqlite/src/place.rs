//! What the jobs can do with a SQLite file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bokashi_connector::{Connector, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_files::DatabaseFile;
use bokashi_policy::Problem;

use crate::{copy, import};

pub(crate) struct Address(pub DatabaseFile);

pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    Ok(DatabaseFile::named(place, folder, &["sqlite", "sqlite3", "db"]).map(|file| Arc::new(Address(file)) as _))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "SQLite"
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
        Ok(Box::new(import::Import::plan(&self.0, options)?))
    }

    fn runs_scripts(&self) -> bool {
        true
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        import::add_table(&self.0, table)
    }
}
