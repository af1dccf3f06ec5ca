//! Runs a query that reads no table.

use bokashi_mask::{Dialect, Sql};
use bokashi_policy::Problem;
use serde_json::{Map, Value};

use super::{Conninfo, Session};
use bokashi_connector::Console;

pub fn console(info: &Conninfo) -> Result<Box<dyn Console>, Problem> {
    Ok(Box::new(Session::open(info)?))
}

impl Console for Session {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem> {
        let rows: Vec<Map<String, Value>> = Session::rows(self, &sql.to_string())?;
        Ok(rows.iter().map(|row| row.values().map(|cell| cell.as_str().map(String::from)).collect()).collect())
    }
}
