//! What the jobs can do with a database.

use std::path::Path;
use std::sync::Arc;

use bokashi_connector::live::AccessControl;
use bokashi_connector::load::{LoadRequest, Loader};
use bokashi_connector::sql_file::{DumpFile, SqlFile};
use bokashi_connector::trail::Deed;
use bokashi_connector::{Checkup, Connector, Console, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_policy::{Code, Policy, Problem};

use crate::connect::{Address, Session};
use crate::dump::{HEADER, SYNTAX};
use crate::{ENGINE, catalog, destination, live, load, source};

/// A `.sql` file is this engine's only if a copy from it wrote the file.
pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    let url = place.to_string_lossy();
    if matches!(url.split_once("://"), Some(("mysql" | "mariadb", _))) {
        return Ok(Some(Arc::new(Address::parse(&url)?)));
    }
    Ok(SqlFile::named(place, folder).filter(|file| file.starts_with(HEADER)).map(dump))
}

fn dump(file: SqlFile) -> Arc<dyn Connector> {
    Arc::new(DumpFile { file, syntax: &SYNTAX })
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        ENGINE
    }

    fn database(&self) -> Option<&str> {
        Some(&self.database)
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        self.is_same_database(other.of_kind()?).then_some(0)
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(source::Source::open(self, options)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(match options.target.is_rows_only {
            true => Box::new(destination::RowsOnly::plan(self, options)?),
            false => Box::new(destination::Import::plan(self, options)?),
        })
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        destination::add_table(self, table)
    }

    fn runs_scripts(&self) -> bool {
        true
    }

    fn dump_in(&self, file: &SqlFile) -> Option<Arc<dyn Connector>> {
        Some(dump(file.clone()))
    }

    fn record_copy(&self, _: &Policy, deed: &Deed) -> Result<(), Problem> {
        live::record_if_kept(self, deed)
    }

    fn takes_rows_only(&self) -> bool {
        true
    }

    fn live<'p>(&self, policy: &'p Policy, adopts: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        if adopts {
            let problem = Code::InvalidArgument.error("`--adopt` is for Snowflake's masking policies");
            return Err(problem.help("leave it out"));
        }
        Ok(Box::new(live::Database::open(self, policy)?))
    }

    fn loader<'a>(&'a self, request: &LoadRequest<'a>) -> Result<Box<dyn Loader + 'a>, Problem> {
        Ok(Box::new(load::Loader::open(self, request)?))
    }

    fn checkups(&self, _: &Policy) -> Result<Vec<Checkup>, Problem> {
        Ok(vec![Checkup::of(
            "triggers",
            "The login may list the triggers",
            "a copy will lack them",
            catalog::Privileges::of(&Session::open(self)?)?.hidden_triggers(),
        )])
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open(self)?))
    }
}
