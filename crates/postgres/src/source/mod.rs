//! A database as the source of a copy: one read-only snapshot.

mod checks;
mod copy;
mod describe;
mod dump;
mod dump_writer;
mod export;
mod large_objects;
mod load_order;
mod refusals;
mod rehearsal;
mod restore;
mod rows;
mod sample;
mod script;
mod scrub;
mod sequences;
mod subset;
mod table;
mod transfer;

pub(crate) use dump::check_pg_dump;

use bokashi_access::LOAD_SCHEMA;
use bokashi_connector::SourceOptions;
use bokashi_mask::Key;
use bokashi_policy::{Code, Problem, TableName, listed};
use copy::Copy;
use table::MaskedTable;

use super::catalog::{self, Catalog, Column, Relation};
use super::connect::{Failure, Session};
use super::destination::{CARRIED_SETTINGS, Marker};
use super::key_table::KeyTable;
use super::live::Created;
use super::{Conninfo, OWN_SCHEMA, USER_SCHEMA, joined, literal};

const BEGIN_SNAPSHOT: &str = "begin isolation level repeatable read, read only";

pub struct Source {
    session: Session,
    snapshot: String,
    catalog: Catalog,
    marker: Option<Marker>,
    key_table: Option<KeyTable>,
    /// What `apply` made, with the schema of the key among its schemas. No copy holds it.
    own: Created,
    with_lineage: bool,
    /// For trying masks.
    any_key: Key,
}

/// If the failure is a wait for a lock, it says which sessions hold which tables.
fn with_blockers(session: &Session, failure: Failure) -> Problem {
    let problem = Problem::from(failure);
    let named = (problem.code == Code::Locked).then(|| session.locks_in_the_way()).flatten();
    named.map_or(problem, |it| it.help("let that transaction end, or end it with `pg_terminate_backend`"))
}

impl Source {
    pub fn open(info: &Conninfo, options: &SourceOptions) -> Result<Source, Problem> {
        let (key_table, any_key) = (&options.policy.key_table.clone()?, bokashi_connector::key::drawn()?);
        let session = Session::open(info)?;
        let read = || -> Result<_, Failure> {
            session.execute(BEGIN_SNAPSHOT)?;
            let snapshot = session.value("pg_export_snapshot()")?;
            let key_table = KeyTable::find(&session, key_table)?;
            let mut own = Created::read(&session)?;
            own.schemas.extend([OWN_SCHEMA, LOAD_SCHEMA, crate::ACCESS_SCHEMA, crate::AUDIT_SCHEMA].map(String::from));
            let mut relations = Catalog::relations(&session, true)?;
            relations.retain(|it| {
                let is_dependent = own.dependents.iter().any(|(schema, name)| (schema, name) == (&it.schema, &it.name));
                !(own.schemas.contains(&it.schema) || is_dependent || key_table.iter().any(|table| table.is(it)))
            });
            Ok((snapshot, Catalog::of(&session, relations)?, Marker::read(&session)?, key_table, own))
        };
        let (snapshot, catalog, marker, key_table, own) =
            read().map_err(|failure| with_blockers(&session, failure).within(info))?;
        Ok(Source { session, snapshot, catalog, marker, key_table, own, with_lineage: options.with_lineage, any_key })
    }

    pub fn server(&self) -> &Conninfo {
        &self.session.server
    }

    pub fn relations(&self) -> &[Relation] {
        &self.catalog.relations
    }

    pub fn name_of(&self, relation: &Relation) -> TableName {
        TableName::in_schema(self.server().database(), &relation.schema, &relation.name)
    }

    /// The relation, and all its partitions or children.
    pub fn family(&self, relation: usize) -> Vec<usize> {
        self.catalog.family(relation)
    }

    /// Where the table's own rows are: in itself, or in its partitions.
    pub fn parts(&self, table: usize) -> impl Iterator<Item = usize> {
        self.family(table)
            .into_iter()
            .filter(move |&part| self.relations()[part].stores_rows() && self.whole(part) == table)
    }

    /// The table that a partition is part of, or else the relation itself.
    pub fn whole(&self, relation: usize) -> usize {
        self.catalog.whole(relation)
    }

    /// Names what the database has and no copy holds.
    pub fn omissions(&self) -> Result<Vec<Problem>, Problem> {
        let foreign =
            self.relations().iter().filter(|it| it.kind == 'f').map(|it| format!("the rows of the foreign table {it}"));
        let views = self.relations().iter().filter(|it| it.kind == 'm' && it.reads_foreign_rows);
        let mut omitted: Vec<String> = foreign
            .chain(views.map(|it| format!("the rows of {it}, which may read from outside the database")))
            .collect();
        let unlogged = self.relations().iter().filter(|it| it.is_only_on_primary && it.stores_rows());
        omitted.extend(unlogged.map(|it| format!("the rows of the unlogged table {it}, which a standby lacks")));
        let others = include_str!("sql/omissions.sql").replace("CARRIED_SETTINGS", CARRIED_SETTINGS);
        omitted.extend(self.session.value::<Vec<String>>(&format!("array({others})"))?);
        let dependents = self.own.dependents.iter().filter(|(schema, _)| !self.own.schemas.contains(schema));
        omitted.extend(
            dependents.map(|(schema, name)| format!("{schema}.{name}, which is built on a masked view or the key")),
        );
        // In one line, since every copy of a governed database leaves these out.
        let key_table = self.key_table.iter().map(|table| format!("{}.{}", table.schema, table.name));
        let schemas: Vec<String> = self.session.value("array(select nspname from pg_namespace order by 1)")?;
        let own = [
            ("the key table", listed(key_table)),
            ("the schemas", listed(schemas.iter().filter(|it| self.own.schemas.contains(it)))),
            ("the grants to", listed(&self.own.roles)),
        ];
        let own = Vec::from_iter(
            own.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what} {names}")),
        );
        omitted.extend((!own.is_empty()).then(|| format!("bokashi's own objects: {}", own.join("; "))));
        Ok(omitted.into_iter().map(|what| Code::NotCopied.warning(format!("not copied: {what}"))).collect())
    }

    fn schemas(&self) -> Result<Vec<String>, Failure> {
        let all: Vec<String> =
            self.session.value(&format!("array(select nspname from pg_namespace n where {USER_SCHEMA})"))?;
        Ok(all.into_iter().filter(|schema| !self.own.schemas.contains(schema)).collect())
    }

    /// Holds off DDL until the copy ends, and makes sure that none slipped in since the snapshot: a
    /// rebuilt or truncated table would look empty from it.
    fn lock(&self) -> Result<(), Problem> {
        let tables: Vec<&Relation> = self.relations().iter().filter(|it| it.stores_rows() && it.is_readable).collect();
        if tables.is_empty() {
            return Ok(());
        }
        let names = joined(tables.iter().map(|it| format!("only {}", it.sql())));
        self.session
            .execute(&format!("lock table {names} in access share mode"))
            .map_err(|it| with_blockers(&self.session, it))?;
        let expected = joined(tables.iter().map(|it| format!("({}, {})", literal(&it.sql()), it.file.unwrap_or(0))));
        let changed: Vec<String> = self.session.value(&format!(
            "array(select name from (values {expected}) as t(name, file) where pg_relation_filenode(name::regclass) <> file::oid)"
        ))?;
        match changed.is_empty() {
            true => Ok(()),
            false => Err(Code::ChangedMeanwhile
                .error(format!("{} changed as the copy began", listed(changed)))
                .help("run it again")),
        }
    }

    /// Another session that sees the same rows, if the server has room.
    fn spare_session(&self) -> Option<Session> {
        let session = self.session.spare()?;
        session.execute(&format!("{BEGIN_SNAPSHOT}; set transaction snapshot {}", literal(&self.snapshot))).ok()?;
        Some(session)
    }

    /// Takes a lock that nobody else would, and returns its number. Whoever sees that lock in a
    /// database has found this one, by whatever address.
    pub(super) fn plant_flag(&self) -> Result<i32, Failure> {
        self.session.value("flag from (select (random() * 2e9)::integer as flag offset 0) as drawn, pg_advisory_xact_lock_shared(flag, flag)")
    }
}
