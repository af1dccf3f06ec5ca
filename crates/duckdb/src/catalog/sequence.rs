//! Sequences, and the columns that draw from them.

use serde::Deserialize;

use super::{Column, Relation};
use crate::connect::{Failure, PLACE, Session};
use crate::tokens::{names, tokens, unquoted};

#[derive(Deserialize)]
pub(crate) struct Sequence {
    pub schema: String,
    pub name: String,
    pub step: i64,
    pub min: i64,
    pub max: i64,
    pub cycles: bool,
    /// Only this tells the value that it gives next.
    sql: String,
}

impl Sequence {
    pub fn all(session: &Session) -> Result<Vec<Sequence>, Failure> {
        session.values(
            "{schema: schema_name, name: sequence_name, step: increment_by, min: min_value, max: max_value, cycles: cycle, sql: sql}",
            &format!("from duckdb_sequences() where database_name = '{PLACE}'"),
        )
    }

    pub fn next(&self) -> Result<i64, Failure> {
        let next = self.sql.rsplit_once(" START ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        next.ok_or(Failure::Unexpected)
    }

    pub fn feeds(&self, table: &Relation, column: &Column) -> bool {
        let default = column.expression.as_deref().filter(|it| it.starts_with("nextval("));
        let path = default.and_then(|it| tokens(it).find_map(|token| unquoted(token, "'"))).unwrap_or_default();
        match Vec::from_iter(tokens(&path).filter(|token| *token != "."))[..] {
            [name] => names(name, &self.name) && [table.schema.as_str(), "main"].contains(&&*self.schema),
            [.., schema, name] => names(name, &self.name) && (names(schema, &self.schema) || self.schema == "main"),
            [] => false,
        }
    }
}
