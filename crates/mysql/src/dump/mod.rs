//! A `.sql` or `.sql.gz` file, which the `mysql` client restores.

mod reader;
mod trial;
mod writer;

use std::fmt;

use bokashi_connector::sql_file::{SqlFile, only_within_engine};
use bokashi_connector::{Connector, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_policy::Problem;
pub(crate) use writer::Dump;

/// The first line, by which a later copy knows that it may replace the file.
pub(crate) const HEADER: &str = "-- A copy by bokashi. Restore it into an empty database with mysql.";
/// Starts a line that ends with `VALUES`. Each row follows on a line of its own.
const INSERT: &str = "INSERT INTO ";

#[derive(Clone)]
pub(crate) struct DumpFile(pub SqlFile);

impl fmt::Display for DumpFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Connector for DumpFile {
    fn engine(&self) -> &'static str {
        crate::ENGINE
    }

    fn database(&self) -> Option<&str> {
        None
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        self.0.is_same(other.as_sql_file()?).then_some(0)
    }

    fn source(&self, _: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(reader::Contents::of(self)?))
    }

    fn sink<'a>(&self, _: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Err(only_within_engine())
    }

    fn add_table(&self, _: &NewTable) -> Result<(), Problem> {
        Err(only_within_engine())
    }

    fn as_sql_file(&self) -> Option<&SqlFile> {
        Some(&self.0)
    }

    fn runs_scripts(&self) -> bool {
        true
    }
}
