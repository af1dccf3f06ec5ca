//! Masked rows on their way out of Snowflake.

use bokashi_connector::copy::TableQuery;
use bokashi_connector::rows::{Deliver, PagedRows, TableRows};
use bokashi_connector::{Export, TableSchema};
use bokashi_policy::{Name, Problem, TableName};

use super::Source;
use crate::connect::Row;

pub(super) struct Exported<'a> {
    pub source: &'a Source,
    pub queries: Vec<TableQuery>,
    pub needs_key: bool,
}

fn as_typed(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$'));
    if is_plain { name.to_ascii_lowercase() } else { name.into() }
}

impl Export for Exported<'_> {
    /// The names that Snowflake holds in upper case, for want of quotes, go in lower case.
    fn adapt(&self, table: usize, schema: &mut TableSchema) -> Result<(), Problem> {
        let table = &self.source.catalog.tables[self.queries[table].table];
        schema.name = TableName::in_schema(&table.database, &as_typed(&table.schema), &as_typed(&table.name));
        for column in schema.columns.iter_mut().filter(|it| table.column(&as_typed(it.name.as_str())).is_none()) {
            column.name = Name::new(as_typed(column.name.as_str()));
        }
        Ok(())
    }

    fn start(&mut self) -> Result<Vec<Problem>, Problem> {
        self.source.provide_key(self.needs_key).map(|()| Vec::new())
    }

    fn rows<'a>(&'a self, table: usize, schema: &'a TableSchema) -> Box<dyn TableRows + 'a> {
        let (source, query) = (self.source, &self.queries[table]);
        let read = move |deliver: Deliver| {
            let select = source.planner().query(query, |column, value| column.as_text(&value));
            source.session.chunks(&select)?.try_for_each(|rows| {
                let rows = rows?;
                let column = |at| rows.iter().map(|Row(row)| row.get(at).and_then(Option::as_deref)).collect();
                deliver((0..schema.columns.len()).map(column).collect())
            })
        };
        Box::new(PagedRows { schema, bytes: source.catalog.tables[query.table].bytes, read })
    }
}
