//! The DDL of the table from which keyed masks read K.

use super::{Dialect, Ident, Sql};

impl Dialect {
    /// It leaves the table empty, since K must not stand in SQL text.
    pub fn key_table(self, name: &[Ident]) -> Sql {
        let (schema, table) = (self.path(&name[..name.len().saturating_sub(1)]).0, self.path(name).0);
        let mut lines = Vec::new();
        match self {
            _ if schema.is_empty() => {}
            // Its DDL quotes names in another way than its queries.
            Dialect::Athena => lines.push("-- Create the table's schema first.".into()),
            _ => lines.push(format!("create schema if not exists {schema};")),
        }
        lines.push(match self {
            Dialect::Trino | Dialect::Athena => {
                format!("create table {table} as select cast(null as varchar(64)) as k with no data;")
            }
            Dialect::Bigquery | Dialect::Databricks => format!("create table {table} (k string not null);"),
            Dialect::Snowflake | Dialect::Postgres | Dialect::Duckdb | Dialect::Redshift | Dialect::Mysql => {
                format!("create table {table} (k varchar(64) not null);")
            }
        });
        lines.push(
            "-- Load K into it from a file, as its only row: an INSERT would leave K in the query history.".into(),
        );
        lines.push("-- Let only the owner of the masks read it.".into());
        Sql(lines.join("\n"))
    }
}
