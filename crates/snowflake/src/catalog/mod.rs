//! A database's tables and what protects them, as they are this second. ACCOUNT_USAGE lags, and is not read.

mod column;
mod grants;
pub(super) mod overview;
mod protection;
mod table;

use std::collections::HashMap;

use bokashi_connector::marks::add_recorded_sources;
use bokashi_connector::{ColumnSchema, TableSchema};
use bokashi_policy::{ColumnId, Link, LinkKind, Name, Problem, TableName};
pub(super) use column::{Column, FAMILIES, NEWER_FAMILIES};
pub(super) use grants::{APPLY_POLICIES, Grant, MANAGE_GRANTS, lacking};
pub(super) use protection::{Attachment, PolicyMark, RowMark, Unfiltered};
use serde::Deserialize;
pub(super) use table::{Table, checksum_query};

use super::admin_schema::{AdminSchema, Named};
use super::connect::{Failure, Session};
use super::{ident, literal};

pub(super) fn schemas(session: &Session, database: &str) -> Result<Vec<Named>, Failure> {
    let all = session.paged(&format!("show schemas in database {}", ident(database)), |it: &Named| &it.name)?;
    Ok(all.into_iter().filter(|schema| schema.name != "INFORMATION_SCHEMA").collect())
}

pub(super) struct Catalog {
    pub tables: Vec<Table>,
    /// The views that cannot be described, which are not among the tables.
    pub broken: Vec<String>,
    pub warnings: Vec<Problem>,
    links: Vec<Link>,
}

/// How much to find out about tables.
pub(super) struct Depth<'a> {
    pub has_policies: bool,
    /// Whether its columns' names and types will do, without their defaults, collations, comments and keys.
    pub is_brief: &'a dyn Fn(&Table) -> bool,
}

impl Depth<'_> {
    pub const WHOLE: Depth<'static> = Depth { has_policies: true, is_brief: &|_| false };
}

#[derive(Deserialize)]
struct Reference {
    referenced_database_name: String,
    referenced_schema_name: String,
    referenced_object_name: String,
}

#[derive(Deserialize)]
struct Stream {
    database_name: String,
    name: String,
}

/// Whether a statement in the database `from` may name that object. A namesake counts too.
pub(super) fn may_name((text, from): (&str, &str), database: &str, object: &str) -> bool {
    let text = text.to_uppercase();
    let names = |name: &str| {
        let (name, is_part) = (name.to_uppercase(), |c: char| c.is_alphanumeric() || c == '_');
        text.match_indices(&name)
            .any(|(at, _)| !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part))
    };
    (from == database || names(database)) && names(object)
}

/// For each view, the database, schema and name of what it reads. `None` where Snowflake does not say.
pub(super) fn references(session: &Session, views: &[&Table]) -> Result<Vec<Option<Vec<[String; 3]>>>, Failure> {
    let call = |view: &&Table| {
        let [database, schema, name] =
            [&view.database, &view.schema, &view.name].map(|it| literal(&ident(it).to_string()));
        format!("get_object_references(database_name => {database}, schema_name => {schema}, object_name => {name})")
    };
    let names = |it: Reference| [it.referenced_database_name, it.referenced_schema_name, it.referenced_object_name];
    let streams: Vec<Stream> =
        if views.is_empty() { Vec::new() } else { session.unpaged("show streams in account")? };
    let read = |(answer, view): (Result<Vec<Reference>, Failure>, &&Table)| match answer {
        // It passes over a stream without a word.
        Ok(_) if streams.iter().any(|it| may_name((&view.text, &view.database), &it.database_name, &it.name)) => {
            Ok(None)
        }
        Ok(references) => Ok(Some(references.into_iter().map(names).collect())),
        // It refuses a view that calls a function, among others.
        Err(failure) if failure.is_refusal() && !failure.lacks_warehouse() => Ok(None),
        Err(failure) => Err(failure),
    };
    session.rows_of_each(&Vec::from_iter(views.iter().map(call)))?.into_iter().zip(views).map(read).collect()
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
    pub fn read(session: &Session, tables: Vec<Table>, home: &AdminSchema, depth: &Depth) -> Result<Catalog, Problem> {
        let brief = Vec::from_iter(tables.iter().filter(|it| !it.is_view() && (depth.is_brief)(it)));
        let mut known = overview::columns(session, &brief)?;
        let known = HashMap::<_, _>::from_iter(
            brief.iter().filter_map(|it| known.remove_entry(&[it.schema.clone(), it.name.clone()])),
        );
        let columns = session.each(&tables, |table| {
            let known = known.get(&[table.schema.clone(), table.name.clone()]).cloned();
            match known.map_or_else(|| Table::columns_of(session, table.domain(), &table.sql()), Ok) {
                Err(failure) if table.is_view() && failure.is_invalid_view() => Ok(None),
                result => result.map(Some).map_err(|failure| Problem::from(failure).within(table)),
            }
        })?;
        let (mut described, mut broken) = (Vec::new(), Vec::new());
        for (table, columns) in tables.into_iter().zip(columns) {
            match columns {
                Some(columns) => described.push(Table { columns, ..table }),
                None => broken.push(table),
            }
        }
        broken.extend(protection::read(session, home, &mut described, depth.has_policies)?);
        let warnings = Vec::from_iter(protection::count_arguments(session, &mut described)?);
        let broken = broken.iter().map(Table::to_string).collect();
        let mut catalog = Catalog { tables: described, broken, warnings, links: Vec::new() };
        catalog.links = catalog.foreign_keys(session)?;
        Ok(catalog)
    }

    /// By database, schema and name.
    pub fn positions(&self) -> HashMap<[&str; 3], usize> {
        self.tables.iter().enumerate().map(|(index, it)| ([&*it.database, &it.schema, &it.name], index)).collect()
    }

    fn foreign_keys(&self, session: &Session) -> Result<Vec<Link>, Failure> {
        let Some(Table { database, .. }) = self.tables.iter().find(|it| !it.is_view()) else { return Ok(Vec::new()) };
        let mut schemas = Vec::from_iter(self.tables.iter().map(|it| it.schema.as_str()));
        schemas.dedup();
        let in_one = |show: &str| session.unpaged(show);
        let keys = session.in_schemas(
            ("show imported keys", database, &schemas),
            |it: &ForeignKey| &it.fk_schema_name,
            in_one,
        )?;
        let positions = self.positions();
        let find = |table: [&str; 3], column: &str| {
            let table = *positions.get(&table)?;
            Some(ColumnId { table, column: self.tables[table].column(column)? })
        };
        let link = |key: &ForeignKey| {
            let parent = find([&key.pk_database_name, &key.pk_schema_name, &key.pk_table_name], &key.pk_column_name)?;
            let child = find([database, &key.fk_schema_name, &key.fk_table_name], &key.fk_column_name)?;
            Some(Link { parent, child, kind: LinkKind::ForeignKey })
        };
        Ok(keys.iter().filter_map(link).collect())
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
