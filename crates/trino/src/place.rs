//! What the jobs can do with a Trino place.

use std::path::Path;
use std::sync::Arc;

use bokashi_connector::live::AccessControl;
use bokashi_connector::{Connector, Console, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Policy, Problem};

use super::connect::{Row, Session};
use super::{Address, copy, import, live};

pub fn open(place: &Path, folder: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    let url = place.to_string_lossy();
    url.starts_with("trino://").then(|| Ok(Arc::new(Address::parse(&url)?.seen_from(folder)) as _)).transpose()
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "Trino"
    }

    fn database(&self) -> Option<&str> {
        Some(&self.catalog)
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        let other: &Address = other.of_kind()?;
        let named = [(&self.catalog, &other.catalog), (&self.schema, &other.schema)].into_iter();
        let named = named.filter(|(own, _)| !own.is_empty());
        (self.is_same_cluster(other) && named.clone().all(|(own, other)| own == other)).then(|| named.count())
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open(self)?))
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(self, options.policy)?))
    }

    fn live<'p>(&self, policy: &'p Policy, _: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        Ok(Box::new(live::Cluster::open(self, policy)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(Box::new(import::Import::plan(self, options)?))
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        import::add_table(self, table)
    }
}

impl Console for Session {
    fn dialect(&self) -> Dialect {
        Dialect::Trino
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Row>, Problem> {
        Session::rows(self, &sql.to_string())
    }
}
