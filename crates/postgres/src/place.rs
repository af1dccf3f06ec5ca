//! What the jobs can do with a PostgreSQL database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bokashi_connector::live::AccessControl;
use bokashi_connector::load::{LoadRequest, Loader, Portal};
use bokashi_connector::sql_file::{DumpFile, SqlFile};
use bokashi_connector::trail::Deed;
use bokashi_connector::{Checkup, Connector, Console, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_policy::{Code, Policy, Problem};

use crate::connect::{self, Conninfo};
use crate::dump_file::SYNTAX;
use crate::{destination, live, load, source};

pub(crate) struct Address {
    pub info: Conninfo,
    /// It may hold a password.
    url: String,
}

pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    let url = place.to_string_lossy();
    if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) {
        return Ok(SqlFile::named(place, folder).map(|file| Arc::new(DumpFile { file, syntax: &SYNTAX }) as _));
    }
    Ok(Some(Arc::new(Address { info: Conninfo::parse(&url)?, url: url.into() })))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "PostgreSQL"
    }

    fn database(&self) -> Option<&str> {
        Some(self.info.database())
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        self.info.is_same_database(&other.of_kind::<Address>()?.info).then_some(0)
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(source::Source::open(&self.info, options)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(match options.target.is_rows_only {
            true => Box::new(destination::RowsOnly::plan(&self.info, options)?),
            false => Box::new(destination::Import::plan(&self.info, options)?),
        })
    }

    fn record_copy(&self, _: &Policy, deed: &Deed) -> Result<(), Problem> {
        live::record_if_kept(&self.info, deed)
    }

    fn takes_rows_only(&self) -> bool {
        true
    }

    fn runs_scripts(&self) -> bool {
        true
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        destination::add_table(&self.info, table)
    }

    fn live<'p>(&self, policy: &'p Policy, adopts: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        if adopts {
            return Err(Code::InvalidArgument
                .error("`--adopt` is for Snowflake's masking policies")
                .help("leave it out"));
        }
        Ok(Box::new(live::Database::open(&self.info, &policy.key_table.clone()?)?))
    }

    fn loader<'a>(&'a self, request: &LoadRequest<'a>) -> Result<Box<dyn Loader + 'a>, Problem> {
        Ok(Box::new(load::Loads::open(&self.info)?.into_loader(request.name, request.rules, request.is_dry)))
    }

    fn portal(&self, _: &Policy, _: &str) -> Result<Arc<dyn Portal>, Problem> {
        Ok(Arc::new(Conninfo::without_credentials(&self.url)?))
    }

    fn checkups(&self, _: &Policy) -> Result<Vec<Checkup>, Problem> {
        let problem = source::check_pg_dump(connect::Session::open(&self.info)?.version).err();
        Ok(vec![Checkup::of(
            "pg_dump",
            "pg_dump is here, and as new as the server",
            "a copy to PostgreSQL or to a dump will stop",
            problem,
        )])
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        connect::console(&self.info)
    }
}
