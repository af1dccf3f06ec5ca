//! What a database holds.

mod column;
mod definition;
mod objects;
mod privileges;

use std::collections::HashMap;

use bokashi_connector::copy::CopyMark;
use bokashi_connector::{ForeignKey, UniqueKey};
use bokashi_policy::{Code, ColumnId, Link, LinkKind, Name, Origin, Problem, TableName};
pub(crate) use column::{Column, Kind};
pub(crate) use definition::{Definition, Entry, EntryKind};
pub(crate) use objects::{Object, ObjectKind, ObjectName};
pub(crate) use privileges::Privileges;

use crate::connect::{Failure, Session};
use crate::destination::incomplete::{INCOMPLETE, cut_short};
use crate::destination::marks::{self, MARK_TABLE, TAG};
use crate::load::HISTORY;
use crate::statement::{Quoting, code};
use crate::{ident, literal};

/// The engines whose rows a transaction covers.
pub(crate) const TRANSACTIONAL: [&str; 2] = ["InnoDB", "ROCKSDB"];
/// Starts the name of a table that is not yet whole.
pub(crate) const UNFINISHED: &str = "bokashi_new_";

pub(crate) struct Catalog {
    /// As the server spells it.
    pub database: String,
    /// In the order of their names, but for bokashi's own.
    pub tables: Vec<Table>,
    /// They have only names and columns.
    pub views: Vec<Table>,
    /// MariaDB's.
    pub sequences: Vec<String>,
    /// Whether a copy into it has yet to finish.
    is_incomplete: bool,
}

#[derive(Default)]
pub(crate) struct Table {
    pub name: String,
    pub engine: String,
    pub keeps_history: bool,
    pub estimated_rows: u64,
    pub columns: Vec<Column>,
    /// `None` if the login may see only some of its columns.
    pub definition: Option<Definition>,
    pub unique_keys: Vec<UniqueKey>,
    pub foreign_keys: Vec<ForeignKey>,
    pub mark: Option<CopyMark>,
}

impl Catalog {
    /// Of the session's database.
    pub fn read(session: &Session) -> Result<Catalog, Problem> {
        let database = session.value("select database()")?;
        let (mut columns, mut marks) = (columns(session, &database)?, marks::read(session, &database)?);
        let mut listed: Vec<[String; 5]> = session.rows(&format!(
            "select table_name, table_type, engine, table_rows, table_comment from information_schema.tables \
             where table_schema = {}",
            literal(&database)
        ))?;
        let is_incomplete = listed.iter().any(|[name, ..]| name == INCOMPLETE);
        listed.retain(|[name, ..]| {
            ![MARK_TABLE, HISTORY, INCOMPLETE].contains(&name.as_str()) && !name.starts_with(UNFINISHED)
        });
        listed.sort();
        let mut catalog =
            Catalog { database, tables: Vec::new(), views: Vec::new(), sequences: Vec::new(), is_incomplete };
        for [name, kind, engine, rows, comment] in listed {
            let mut table = Table {
                engine,
                keeps_history: kind == "SYSTEM VERSIONED",
                estimated_rows: rows.parse().unwrap_or(0),
                columns: columns.remove(&name).unwrap_or_default(),
                mark: marks.remove(&format!("table {name}")).filter(|_| comment.ends_with(TAG)),
                name,
                ..Table::default()
            };
            match &*kind {
                "VIEW" | "SYSTEM VIEW" => {
                    table.columns.iter_mut().for_each(|column| column.is_generated = false);
                    catalog.views.push(table);
                }
                "SEQUENCE" => catalog.sequences.push(table.name),
                _ => {
                    table.define(session).map_err(|problem| problem.within(&table.name))?;
                    catalog.tables.push(table);
                }
            }
        }
        catalog.link();
        Ok(catalog)
    }

    /// For a job that reads or writes its rows.
    pub fn read_whole(session: &Session) -> Result<Catalog, Problem> {
        let catalog = Catalog::read(session)?;
        if catalog.is_incomplete { Err(cut_short()) } else { Ok(catalog) }
    }

    /// For a table that is none of the user's, such as the key's.
    pub fn leave_out(&mut self, name: &str) {
        self.tables.retain(|table| table.name != name);
        self.link();
    }

    /// With `foreign_key_checks` off, a key may name what does not exist. Those are left out, as other databases' are.
    fn link(&mut self) {
        let positions = HashMap::<_, _>::from_iter(self.tables.iter().map(|it| it.name.clone()).zip(0..));
        for at in 0..self.tables.len() {
            let key = |entry: &Entry| {
                let [parent] = &entry.parent()[..] else { return None };
                let parent: usize = *positions.get(parent)?;
                let own = self.tables[at].positions(&entry.names_after("key"));
                let theirs = self.tables[parent].positions(&entry.names_after("references"));
                let is_whole = own.len() == theirs.len();
                is_whole.then(|| ForeignKey { parent, columns: own.into_iter().zip(theirs).collect(), is_exact: true })
            };
            let entries = self.tables[at].entries().filter(|it| it.kind == EntryKind::ForeignKey);
            self.tables[at].foreign_keys = entries.filter_map(key).collect();
        }
    }

    /// The views are numbered after the tables.
    pub fn relation(&self, at: usize) -> &Table {
        self.tables.get(at).unwrap_or_else(|| &self.views[at - self.tables.len()])
    }

    /// For classification. A database is its own only schema, which the rules may know by another name.
    pub fn described(&self, schema: &str, with_lineage: bool) -> bokashi_policy::Catalog {
        let mut catalog = bokashi_policy::Catalog::default();
        for (index, table) in self.tables.iter().chain(&self.views).enumerate() {
            let id = |column| ColumnId { table: index, column };
            let computed = Vec::from_iter((0..table.columns.len()).filter(|&at| table.columns[at].is_generated));
            let derivation = |&at: &usize| (id(at), Origin::computed_from(table.inputs(at).into_iter().map(id)));
            catalog.derivations.extend(computed.iter().filter(|_| with_lineage).map(derivation));
            for key in &table.foreign_keys {
                catalog.links.extend(key.columns.iter().map(|&(own, column)| Link {
                    parent: ColumnId { table: key.parent, column },
                    child: id(own),
                    kind: LinkKind::ForeignKey,
                }));
            }
            let name = TableName::in_schema(&self.database, schema, &table.name);
            catalog.tables.push(bokashi_policy::Table { name, columns: table.names(), computed, is_read: false });
        }
        catalog
    }
}

/// By table. Invisible ones are among them.
pub(crate) fn columns(session: &Session, database: &str) -> Result<HashMap<String, Vec<Column>>, Failure> {
    // MariaDB spells the lack of a default `NULL`.
    let query = format!(
        "select table_name, column_name, column_type, collation_name, is_nullable, column_default <> 'NULL', extra, \
         generation_expression from information_schema.columns where table_schema = {} order by ordinal_position",
        literal(database)
    );
    let mut all = HashMap::<_, Vec<_>>::new();
    for [table, name, declared, collation, nullable, has_default, extra, expression] in session.rows(&query)? {
        let has_counter = extra.contains("auto_increment");
        all.entry(table).or_default().push(Column {
            collation,
            is_required: nullable == "NO",
            has_default: has_default == "1" || has_counter,
            has_counter,
            is_generated: !expression.is_empty(),
            ..Column::new(&name, &declared)
        });
    }
    Ok(all)
}

impl Table {
    fn define(&mut self, session: &Session) -> Result<(), Problem> {
        let sql = match session.rows(&format!("show create table {}", ident(&self.name))) {
            Err(failure) if failure.is_denial() => return Ok(()),
            shown => shown?.pop().map(|[_, sql]| Quoting::default().standard(&sql)).unwrap_or_default(),
        };
        let unreadable = || Code::Internal.error("its CREATE TABLE has an unexpected form").help("please report it");
        let definition = Definition::parse(&sql).ok_or_else(unreadable)?;
        // MariaDB's JSON is text with this CHECK.
        for column in self.columns.iter_mut().filter(|it| it.kind == Kind::Text) {
            let check = definition.column(&column.name).and_then(|it| it.brackets_after("check"));
            if check.is_some_and(|it| it.starts_with("(json_valid(") && code(it).len() == 6) {
                column.kind = Kind::Json;
            }
        }
        let unique =
            definition.entries.iter().filter(|it| matches!(it.kind, EntryKind::PrimaryKey | EntryKind::UniqueKey));
        let key = |entry: &Entry| UniqueKey {
            name: entry.name.clone(),
            columns: self.positions(&entry.names_after("key")),
            is_primary: entry.kind == EntryKind::PrimaryKey,
            has_expression: entry.brackets_after("key").is_some_and(|it| it.starts_with("((") || it.contains(",(")),
            is_exclusion: code(&entry.sql).iter().any(|it| it.is("overlaps")),
            ..UniqueKey::default()
        };
        self.unique_keys = unique.map(key).collect();
        self.definition = Some(definition);
        Ok(())
    }

    pub fn is_transactional(&self) -> bool {
        TRANSACTIONAL.contains(&self.engine.as_str())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.definition.iter().flat_map(|it| &it.entries)
    }

    pub fn names(&self) -> Vec<Name> {
        self.columns.iter().map(|column| Name::new(&column.name)).collect()
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == column || it.name.to_lowercase() == column.to_lowercase())
    }

    /// Of those among the names that are its columns', each once.
    pub fn positions(&self, names: &[String]) -> Vec<usize> {
        let mut seen = std::collections::HashSet::new();
        names.iter().filter_map(|name| self.position(name)).filter(|at| seen.insert(*at)).collect()
    }

    /// With their positions.
    pub fn stored_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.is_generated)
    }

    /// The stored columns from which a generated one is computed.
    pub fn inputs(&self, column: usize) -> Vec<usize> {
        let (mut found, mut next) = (vec![column], 0);
        while let Some(column) = found.get(next).map(|&at| &self.columns[at]) {
            let entry = self.definition.as_ref().filter(|_| column.is_generated).and_then(|it| it.column(&column.name));
            let mut named = self.positions(&entry.map(|it| it.names_after("always")).unwrap_or_default());
            named.retain(|at| !found.contains(at));
            found.extend(named);
            next += 1;
        }
        found.into_iter().skip(1).filter(|&at| !self.columns[at].is_generated).collect()
    }

    pub fn primary_key(&self) -> &[usize] {
        self.unique_keys.iter().find(|key| key.is_primary).map_or(&[], |key| &key.columns)
    }

    /// Each CHECK's name, and its condition in brackets.
    pub fn checks(&self) -> impl Iterator<Item = (&str, &str)> {
        let enforced = self.entries().filter(|entry| !code(&entry.sql).iter().any(|it| it.is("enforced")));
        enforced.filter_map(|entry| Some((entry.name.as_str(), entry.brackets_after("check")?)))
    }
}
