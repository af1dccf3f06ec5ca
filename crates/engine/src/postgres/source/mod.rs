//! A database as the source of a copy: one read-only snapshot.

mod array;
mod catalog;
mod copy;
mod dump;
mod export;
mod refusals;
mod rows;
mod script;
mod sequences;
mod subset;
mod table;

use bokashi_mask::{Dialect, Ident, Key};
use bokashi_policy::{ColumnId, Link, LinkKind, Name, Problem, Table, TableName, listed};
use catalog::Catalog;
pub use catalog::{Column, Relation};
pub use copy::Copy;
pub use subset::Selection;
pub use table::MaskedTable;

use super::connect::{Failure, Session};
use super::destination::Marker;
use super::{Conninfo, USER_SCHEMA, joined, literal};

/// The schema of bokashi's own objects, which no copy holds.
const OWN_SCHEMA: &str = "bokashi";
const BEGIN_SNAPSHOT: &str = "begin isolation level repeatable read, read only";

pub struct Source {
    session: Session,
    snapshot: String,
    catalog: Catalog,
    marker: Option<Marker>,
    key_table: Option<KeyTable>,
}

#[derive(serde::Deserialize)]
struct KeyTable {
    schema: String,
    name: String,
    is_readable: bool,
}

impl Source {
    pub fn open(info: &Conninfo, key_table: &[Ident]) -> Result<Source, Problem> {
        let session = Session::open(info)?;
        let read = || -> Result<_, Failure> {
            session.execute(BEGIN_SNAPSHOT)?;
            let snapshot = session.value("pg_export_snapshot()")?;
            let key_table = find_key_table(&session, key_table)?;
            let is_key = |it: &Relation| {
                key_table.as_ref().is_some_and(|key| (&key.schema, &key.name) == (&it.schema, &it.name))
            };
            let catalog = Catalog::read(&session, |it| it.schema != OWN_SCHEMA && !is_key(it))?;
            Ok((snapshot, catalog, Marker::read(&session)?, key_table))
        };
        let (snapshot, catalog, marker, key_table) = read().map_err(|failure| Problem::from(failure).within(info))?;
        Ok(Source { session, snapshot, catalog, marker, key_table })
    }

    pub fn server(&self) -> &Conninfo {
        &self.session.server
    }

    pub fn relations(&self) -> &[Relation] {
        &self.catalog.relations
    }

    /// The tier at which an earlier copy wrote this database, and whether it wrote the relation.
    pub fn holds(&self) -> Option<(&str, impl Fn(&Relation) -> bool)> {
        self.marker
            .as_ref()
            .map(|marker| (marker.tier.as_str(), |relation: &Relation| marker.covers(&relation.schema, relation.oid)))
    }

    /// Refuses a masked copy whose tables may no longer be masked throughout.
    pub fn check_unchanged(&self) -> Result<(), Problem> {
        match self.marker.as_ref().filter(|marker| marker.tier != "raw") {
            Some(marker) if !marker.has_same_columns(&self.session)? => {
                Err(Problem::error("the source is a masked copy, but has since gained columns or lost tables")
                    .help("copy from the raw data; or remove the `bokashi copy` line from its comment, to have it all masked again"))
            }
            _ => Ok(()),
        }
    }

    pub fn name_of(&self, relation: &Relation) -> TableName {
        TableName::in_schema(self.server().database(), &relation.schema, &relation.name)
    }

    /// The relation, and all its partitions or children.
    pub fn family(&self, relation: usize) -> Vec<usize> {
        self.catalog.family(relation)
    }

    /// The table that a partition is part of, or else the relation itself.
    pub fn whole(&self, relation: usize) -> usize {
        self.catalog.whole(relation)
    }

    /// The relations in the same order, for classification. `is_read` says whose rows are copied.
    pub fn describe(&self, is_read: &[bool]) -> bokashi_policy::Catalog {
        let relations = self.relations();
        let tables = relations.iter().enumerate().map(|(index, relation)| Table {
            name: self.name_of(relation),
            columns: relation.columns.iter().map(|column| Name::new(&column.name)).collect(),
            computed: (0..relation.columns.len()).filter(|&column| relation.columns[column].is_generated).collect(),
            // A partition has exactly its table's columns, so one message there says it all.
            is_read: !relation.is_partition
                && self.family(index).into_iter().any(|member| is_read[member] && self.whole(member) == index),
        });
        let id = |table: usize, name: &str| Some(ColumnId { table, column: relations[table].column(name)? });
        let link = |kind, parent: Option<ColumnId>, child: Option<ColumnId>| {
            Some(Link { parent: parent?, child: child?, kind })
        };
        let mut links = Vec::new();
        for (child, relation) in relations.iter().enumerate() {
            for (&parent, column) in
                relation.parents.iter().flat_map(|parent| relation.columns.iter().map(move |it| (parent, it)))
            {
                links.extend(link(LinkKind::Inheritance, id(parent, &column.name), id(child, &column.name)));
            }
        }
        for key in &self.catalog.foreign_keys {
            let (parent, child) = (self.catalog.position(key.parent), self.catalog.position(key.child));
            let pairs = key.parent_columns.iter().zip(&key.child_columns);
            links.extend(
                pairs.filter_map(|(above, below)| link(LinkKind::ForeignKey, id(parent, above), id(child, below))),
            );
        }
        bokashi_policy::Catalog { tables: tables.collect(), links }
    }

    /// K as the database stores it: `None` if it has none, and an error if this role may not see it.
    pub fn stored_key(&self) -> Result<Option<Key>, Problem> {
        let Some(table) = &self.key_table else { return Ok(None) };
        let problem = |cause: &str| Problem::error(format!("the key table {}.{} {cause}", table.schema, table.name));
        if !table.is_readable {
            return Err(
                problem("cannot be read by this role").help("set BOKASHI_PEPPER or BOKASHI_KEY to the same key")
            );
        }
        let stored: Option<Vec<String>> =
            self.session.value(&format!("array_agg(k) from {}", super::qualified(&table.schema, &table.name)))?;
        match stored.as_deref() {
            None => Ok(None),
            Some([key]) => Key::from_hex(key)
                .map(Some)
                .map_err(|_| problem("does not hold 64 hex digits").help("store K in it again")),
            Some(_) => Err(problem("has several rows").help("keep one")),
        }
    }

    pub fn may_read_key(&self) -> bool {
        self.key_table.as_ref().is_none_or(|table| table.is_readable)
    }

    /// Names what the database has and no copy holds.
    pub fn omissions(&self) -> Result<Vec<Problem>, Problem> {
        let foreign =
            self.relations().iter().filter(|it| it.kind == 'f').map(|it| format!("the rows of the foreign table {it}"));
        let views = self.relations().iter().filter(|it| it.kind == 'm' && it.reads_foreign_rows);
        let mut omitted: Vec<String> = foreign
            .chain(views.map(|it| format!("the rows of {it}, which may read from outside the database")))
            .collect();
        omitted.extend(self.session.value::<Vec<String>>(&format!("array({})", include_str!("sql/omissions.sql")))?);
        omitted.extend(self.key_table.iter().map(|table| format!("the key table {}.{}", table.schema, table.name)));
        Ok(omitted.into_iter().map(|what| Problem::warning(format!("not copied: {what}"))).collect())
    }

    fn schemas(&self) -> Result<Vec<String>, Failure> {
        self.session.value(&format!(
            "array(select nspname from pg_namespace n where {USER_SCHEMA} and nspname <> '{OWN_SCHEMA}')"
        ))
    }

    /// Holds off DDL until the copy ends, and makes sure that none slipped in since the snapshot: a
    /// rebuilt or truncated table would look empty from it.
    fn lock(&self) -> Result<(), Problem> {
        let tables: Vec<&Relation> = self.relations().iter().filter(|it| it.stores_rows() && it.is_readable).collect();
        if tables.is_empty() {
            return Ok(());
        }
        self.session.execute(&format!(
            "lock table {} in access share mode",
            joined(tables.iter().map(|it| format!("only {}", it.sql())))
        ))?;
        let expected = joined(tables.iter().map(|it| format!("({}, {})", literal(&it.sql()), it.file.unwrap_or(0))));
        let changed: Vec<String> = self.session.value(&format!(
            "array(select name from (values {expected}) as t(name, file) where pg_relation_filenode(name::regclass) <> file::oid)"
        ))?;
        match changed.is_empty() {
            true => Ok(()),
            false => Err(Problem::error(format!("{} changed as the copy began", listed(changed))).help("run it again")),
        }
    }

    /// Another session that sees the same rows.
    fn another_session(&self) -> Result<Session, Problem> {
        let session = Session::open(self.server())?;
        session.execute(&format!("{BEGIN_SNAPSHOT}; set transaction snapshot {}", literal(&self.snapshot)))?;
        Ok(session)
    }

    /// Takes a lock that nobody else would, and returns its number. Whoever sees that lock in a
    /// database has found this one, by whatever address.
    pub(super) fn plant_flag(&self) -> Result<i32, Failure> {
        self.session.value("flag from (select (random() * 2e9)::integer as flag offset 0) as drawn, pg_advisory_xact_lock_shared(flag, flag)")
    }
}

/// Looks in the catalog, because naming a table in a closed schema is an error.
fn find_key_table(session: &Session, name: &[Ident]) -> Result<Option<KeyTable>, Failure> {
    let mut parts = name
        .iter()
        .rev()
        .map(|part| format!("(parse_ident({}))[1]", literal(&Dialect::Postgres.identifier(part).to_string())));
    let table = parts.next().unwrap_or("null".into());
    let in_schema = parts.next().map_or("true".into(), |schema| format!("n.nspname = {schema}"));
    let found = session.rows(&format!(
        "select n.nspname as schema, c.relname as name,
            has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') and not row_security_active(c.oid) as is_readable
        from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where c.relkind = 'r' and c.relname = {table} and {in_schema} order by pg_table_is_visible(c.oid)"
    ));
    found.map(|mut tables| tables.pop())
}
