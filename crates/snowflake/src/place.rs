//! What the jobs can do with a Snowflake place.

use std::path::Path;
use std::sync::Arc;

use bokashi_connector::live::AccessControl;
use bokashi_connector::load::{LoadRequest, Loader, Portal};
use bokashi_connector::trail::Deed;
use bokashi_connector::{Checkup, Connector, Console, NewTable, Sink, SinkOptions, Source, SourceOptions};
use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Code, Policy, Problem};

use super::admin_schema::AdminSchema;
use super::connect::Session;
use super::trail::TrailTable;
use super::{Address, copy, doctor, live, load};

pub fn open(place: &Path, _: &Path) -> Result<Option<Arc<dyn Connector>>, Problem> {
    let url = place.to_string_lossy();
    url.starts_with("snowflake://").then(|| Ok(Arc::new(Address::parse(&url)?) as _)).transpose()
}

impl Connector for Address {
    fn engine(&self) -> &'static str {
        "Snowflake"
    }

    fn database(&self) -> Option<&str> {
        Some(&self.database)
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        let other: &Address = other.of_kind()?;
        let is_same_database = (&self.connection, &self.database) == (&other.connection, &other.database);
        (is_same_database && (self.schema.is_none() || self.schema == other.schema)).then_some(self.schema.iter().len())
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(SessionConsole(Session::open(self)?)))
    }

    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(self, options)?))
    }

    fn live<'p>(&self, policy: &'p Policy, adopts: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        if self.schema.is_some() {
            return Err(Code::InvalidPlace
                .error(format!("{self} is a schema, but roles and masks span its database"))
                .help("leave the schema out; the policy says which schemas are governed"));
        }
        Ok(Box::new(live::Database::open(self, policy, adopts)?))
    }

    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Ok(Box::new(copy::Import::plan(self, options)?))
    }

    fn record_copy(&self, policy: &Policy, deed: &Deed) -> Result<(), Problem> {
        let (home, session) = (AdminSchema::of(&policy.snowflake.clone()?), Session::open(self)?);
        let trail = TrailTable { home: &home, database: &self.database };
        Ok(if trail.exists(&session)? { trail.record(&session, deed) } else { Ok(()) }?)
    }

    fn portal(&self, policy: &Policy, role_prefix: &str) -> Result<Arc<dyn Portal>, Problem> {
        Ok(Arc::new(load::Portal::new(self, policy, role_prefix)?))
    }

    fn checkups(&self, policy: &Policy) -> Result<Vec<Checkup>, Problem> {
        doctor::checkups(&*Session::open(self)?, &AdminSchema::of(&policy.snowflake.clone()?))
    }

    fn add_table(&self, table: &NewTable) -> Result<(), Problem> {
        copy::add_table(self, table)
    }

    fn loader<'a>(&'a self, request: &LoadRequest<'a>) -> Result<Box<dyn Loader + 'a>, Problem> {
        Ok(Box::new(load::Loader::open(self, request)?))
    }
}

struct SessionConsole(Arc<Session>);

impl Console for SessionConsole {
    fn dialect(&self) -> Dialect {
        Dialect::Snowflake
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem> {
        Ok(self.0.cells(&sql.to_string())?.into_iter().map(|row| row.0).collect())
    }
}
