//! A database's tables and what protects them, as they are this second. ACCOUNT_USAGE lags, and is never read.

mod column;
mod grants;
mod protection;
mod table;

use std::collections::HashMap;

use bokashi_connector::marks::add_recorded_sources;
use bokashi_connector::{ColumnSchema, TableSchema};
use bokashi_policy::{ColumnId, Link, LinkKind, Name, Problem, TableName};
pub(super) use column::{Column, FAMILIES};
pub(super) use grants::{APPLY_POLICIES, Grant, MANAGE_GRANTS, lacking};
pub(super) use protection::{Attachment, PolicyMark};
use serde::Deserialize;
pub(super) use table::{Table, checksum_query};

use super::admin_schema::{AdminSchema, Named};
use super::connect::{Failure, Session};
use super::{ident, qualified};

pub(super) fn schemas(session: &Session, database: &str) -> Result<Vec<Named>, Failure> {
    let all = session.paged(&format!("show schemas in database {}", ident(database)), |it: &Named| &it.name)?;
    Ok(all.into_iter().filter(|schema| schema.name != "INFORMATION_SCHEMA").collect())
}

pub(super) struct Catalog {
    pub tables: Vec<Table>,
    /// The views that cannot be described, which are not among the tables.
    pub broken: Vec<String>,
    links: Vec<Link>,
}

#[derive(Deserialize)]
struct ForeignKey {
    pk_database_name: String,
    pk_schema_name: String,
    pk_table_name: String,
    pk_column_name: String,
    fk_schema_name: String,
    fk_table_name: String,
    fk_column_name: String,
}

impl Catalog {
    /// `tables` are only listed as yet.
    pub fn read(session: &Session, tables: Vec<Table>, home: &AdminSchema) -> Result<Catalog, Problem> {
        let policies = home.policies(session)?;
        let described = session.each(&tables, |table| match table.described(session, home, &policies) {
            Err(failure) if table.is_view() && failure.is_invalid_view() => Ok(None),
            result => result.map(Some).map_err(|failure| Problem::from(failure).within(table)),
        })?;
        let broken =
            tables.iter().zip(&described).filter(|(_, it)| it.is_none()).map(|(view, _)| view.to_string()).collect();
        let mut tables: Vec<Table> = described.into_iter().flatten().collect();
        protection::count_arguments(session, &mut tables)?;
        let mut catalog = Catalog { tables, broken, links: Vec::new() };
        catalog.links = catalog.foreign_keys(session)?;
        Ok(catalog)
    }

    /// By database, schema and name.
    pub fn positions(&self) -> HashMap<[&str; 3], usize> {
        self.tables.iter().enumerate().map(|(index, it)| ([&*it.database, &it.schema, &it.name], index)).collect()
    }

    fn foreign_keys(&self, session: &Session) -> Result<Vec<Link>, Failure> {
        let mut schemas: Vec<[&str; 2]> = self.tables.iter().map(|it| [&*it.database, &it.schema]).collect();
        schemas.dedup();
        let show = |schema: &[&str; 2]| session.rows(&format!("show imported keys in schema {}", qualified(*schema)));
        let (keys, positions): (Vec<Vec<ForeignKey>>, _) = (session.each(&schemas, show)?, self.positions());
        let find = |table: [&str; 3], column: &str| {
            let table = *positions.get(&table)?;
            Some(ColumnId { table, column: self.tables[table].column(column)? })
        };
        let link = |database, key: &ForeignKey| {
            let parent = find([&key.pk_database_name, &key.pk_schema_name, &key.pk_table_name], &key.pk_column_name)?;
            let child = find([database, &key.fk_schema_name, &key.fk_table_name], &key.fk_column_name)?;
            Some(Link { parent, child, kind: LinkKind::ForeignKey })
        };
        let of_schemas = schemas.iter().zip(&keys);
        Ok(of_schemas.flat_map(|([database, _], keys)| keys.iter().filter_map(|key| link(database, key))).collect())
    }

    /// Snowflake only records its keys, so its rows may break them.
    pub fn schema(&self, table: usize) -> TableSchema {
        let table = &self.tables[table];
        let column = |it: &Column| ColumnSchema { is_required: it.is_required, ..ColumnSchema::new(&it.name, it.ty()) };
        TableSchema::new(table.table_name(), table.columns.iter().map(column))
    }

    /// For classification. A column's class is a label only `with_classes`, since `apply` writes it.
    pub fn describe(&self, is_read: impl Fn(usize) -> bool, with_classes: bool) -> bokashi_policy::Catalog {
        let mut described = bokashi_policy::Catalog { links: self.links.clone(), ..Default::default() };
        for (index, table) in self.tables.iter().enumerate() {
            described.tables.push(bokashi_policy::Table {
                name: TableName::in_schema(&table.database, &table.schema, &table.name),
                columns: table.columns.iter().map(|column| Name::new(&column.name)).collect(),
                computed: (0..table.columns.len()).filter(|&column| table.columns[column].is_virtual).collect(),
                is_read: is_read(index),
            });
            add_recorded_sources(&mut described, index, table.comment.as_deref());
            for (column, it) in table.columns.iter().enumerate() {
                let labels = it.tags.iter().map(|tag| &tag.name[2]).chain(it.class.iter().filter(|_| with_classes));
                described.labels.extend(labels.map(|label| (ColumnId { table: index, column }, Name::new(label))));
            }
        }
        described
    }
}
