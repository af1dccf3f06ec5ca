//! The CHECKs of tables and domains, and whether masked rows meet them.

use bokashi_connector::rows::Batch;
use bokashi_connector::trial::{Check, CheckInput};
use bokashi_mask::Dialect;
use bokashi_policy::Problem;
use serde::Deserialize;

use super::Source;
use super::catalog::Oid;

#[derive(Deserialize)]
struct Constraint {
    relation: Oid,
    name: String,
    condition: String,
    columns: Vec<i16>,
    is_domain: bool,
}

impl Source {
    pub fn all_checks(&self) -> Result<Vec<Check>, Problem> {
        let check = |Constraint { relation, name, condition, columns, is_domain }| {
            let table = self.catalog.find(relation).filter(|&it| self.relations()[it].stores_rows())?;
            let input = |number: &i16| {
                let mut all = self.relations()[table].columns.iter().enumerate();
                // A generated column's raw value tells nothing of what the copy will compute.
                let (column, it) = all.find(|(_, it)| it.number == *number && !it.is_generated)?;
                let name = if is_domain { "value".into() } else { it.name.clone() };
                Some(CheckInput { column, name, declared: it.plain_type() })
            };
            Some(Check {
                is_lifted: false,
                table,
                name,
                condition,
                inputs: columns.iter().map(input).collect::<Option<_>>()?,
            })
        };
        Ok(self.session.rows::<Constraint>(include_str!("sql/checks.sql"))?.into_iter().filter_map(check).collect())
    }

    /// A cast or a function inside a CHECK may refuse a value by an error.
    pub fn is_breach(&self, check: &Check, rows: &Batch) -> bool {
        let query = format!("exists ({})", check.breach(Dialect::Postgres, rows));
        self.session.aside(|| self.session.value(&query)).unwrap_or_else(|failure| {
            failure.code.is_some_and(|it| ["22", "23", "P0"].iter().any(|class| it.code().starts_with(class)))
        })
    }
}
