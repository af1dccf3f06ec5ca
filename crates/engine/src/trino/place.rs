//! What the jobs can do with a Trino place.

use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Policy, Problem};

use super::connect::{Row, Session};
use super::{Address, copy, fake};
use crate::Console;
use crate::generated::Generated;
use crate::live::Live;
use crate::warehouse::{Source, Warehouse};

impl Warehouse for Address {
    fn engine(&self) -> &'static str {
        "Trino"
    }

    fn database(&self) -> &str {
        &self.catalog
    }

    fn encloses(&self, other: &dyn Warehouse) -> Option<usize> {
        let other: &Address = other.of_kind()?;
        let named = [(&self.catalog, &other.catalog), (&self.schema, &other.schema)].into_iter();
        let named = named.filter(|(own, _)| !own.is_empty());
        (self.is_same_cluster(other) && named.clone().all(|(own, other)| own == other)).then(|| named.count())
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open(self)?))
    }

    fn source(&self, policy: &Policy) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(self, policy)?))
    }

    fn live<'p>(&self, _: &'p Policy, _: bool) -> Result<Box<dyn Live + 'p>, Problem> {
        Err(Problem::error("bokashi sets no live masks, grants or keys on Trino")
            .help("give readers a masked copy: `bokashi copy trino://HOST/CATALOG/RAW trino://HOST/CATALOG/DEV`"))
    }

    fn write_fakes(&self, schema: Option<&str>, table: &str, generated: &Generated) -> Result<(), Problem> {
        let mut address = self.clone();
        address.schema = schema.map_or(address.schema, str::to_lowercase);
        fake::write_fakes(&address, table, generated)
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
