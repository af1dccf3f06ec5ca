//! What the jobs can do with a Snowflake place.

use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Policy, Problem};

use super::connect::Session;
use super::{Address, copy, fake, live};
use crate::Console;
use crate::generated::Generated;
use crate::live::Live;
use crate::warehouse::{Source, Warehouse};

impl Warehouse for Address {
    fn engine(&self) -> &'static str {
        "Snowflake"
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn encloses(&self, other: &dyn Warehouse) -> Option<usize> {
        let other: &Address = other.of_kind()?;
        let is_same_database = (&self.connection, &self.database) == (&other.connection, &other.database);
        (is_same_database && (self.schema.is_none() || self.schema == other.schema)).then_some(self.schema.iter().len())
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Ok(Box::new(Session::open(self)?))
    }

    fn source(&self, policy: &Policy) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(copy::Source::open(self, policy)?))
    }

    fn live<'p>(&self, policy: &'p Policy, adopts: bool) -> Result<Box<dyn Live + 'p>, Problem> {
        if self.schema.is_some() {
            return Err(Problem::error(format!("{self} is a schema, but roles and masks span its database"))
                .help("leave the schema out; the policy says which schemas are governed"));
        }
        Ok(Box::new(live::Database::open(self, policy, adopts)?))
    }

    fn write_fakes(&self, schema: Option<&str>, table: &str, generated: &Generated) -> Result<(), Problem> {
        fake::write_fakes(self, schema, table, generated)
    }
}

impl Console for Session {
    fn dialect(&self) -> Dialect {
        Dialect::Snowflake
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem> {
        Ok(self.cells(&sql.to_string())?.into_iter().map(|row| row.0).collect())
    }
}
