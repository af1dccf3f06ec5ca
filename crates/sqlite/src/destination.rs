//! The file that a copy makes. It is a new one, since a used file keeps old values in its free pages.

use std::collections::HashMap;

use bokashi_connector::copy::{CopyMark, Replaced};
use bokashi_connector::marks::Mark;
use bokashi_connector::{Provenance, Target};
use bokashi_files::{DatabaseFile, Replacement};
use bokashi_policy::Problem;
use rusqlite::types::ValueRef;
use sha2::{Digest, Sha256};

use crate::catalog::{Catalog, ObjectKind};
use crate::connect::{Session, problem};
use crate::types::Stored;
use crate::{SCHEMA, ident, idents};

/// SQLite has no comments, so this table says which tables and views a copy wrote.
pub(crate) const MARK_TABLE: &str = "bokashi_copy";

/// With the scripts that run in it last, by their names.
pub(crate) struct Destination(pub Replacement, Vec<(String, String)>);

impl Destination {
    /// The copy will have these `tables`.
    pub fn open(to: &DatabaseFile, target: Target, tables: &[String]) -> Result<Destination, Problem> {
        let (mut replaced, mut gone) = (Vec::new(), Vec::new());
        if to.path.exists() {
            let session = Session::reading(to)?;
            let (Catalog { tables: old, objects, unreadable }, marks) = (Catalog::read(&session)?, marks(&session)?);
            gone.extend(old.iter().map(|it| it.name.clone()).filter(|name| !tables.contains(name)));
            let others = objects.into_iter().filter(|it| !matches!(it.kind, ObjectKind::Index | ObjectKind::Trigger));
            let names = old.into_iter().map(|it| it.name).chain(others.map(|it| it.name)).chain(unreadable);
            replaced.extend(names.map(|name| Replaced { is_table: true, is_copy: marks.contains_key(&name), name }));
        }
        Ok(Destination(Replacement::of(to, target.overwrite, &replaced, &gone)?, target.after.into()))
    }

    /// `settings` come before the file has a page. `fill` runs in its only transaction.
    pub fn write<T>(
        &self,
        settings: &str,
        has_log: bool,
        fill: impl FnOnce(&Session) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let staged = self.0.stage()?;
        let session = Session::writing(&staged.file)?;
        // Nobody can see the file yet, so a journal need only undo a failed statement. It is synced before it takes its name.
        session.execute(&format!(
            "{settings} pragma journal_mode = memory; pragma synchronous = off; pragma temp_store = file; pragma cache_size = -32768;
            begin; create table {MARK_TABLE} (name text primary key, mark text not null)"
        ))?;
        let done = fill(&session)?;
        session.execute("commit")?;
        for (name, script) in &self.1 {
            let unfinished = || if session.0.is_autocommit() { "" } else { "commit" };
            session.execute(script).and_then(|()| session.execute(unfinished())).map_err(|it| it.within(name))?;
        }
        session.execute(if has_log { "pragma journal_mode = wal" } else { "" })?;
        session.0.close().map_err(|(_, error)| problem(error))?;
        if self.0.file.path.exists() {
            // A program that has the old file open would go on writing to it, and lose those rows.
            let locked = Session::writing(&self.0.file.path)
                .and_then(|it| it.execute("pragma locking_mode = exclusive; begin exclusive"));
            locked.map_err(|problem| problem.within(&self.0.file))?;
        }
        self.0.publish(staged, &["-wal", "-shm", "-journal"]).map(|()| done)
    }
}

/// By the name of each table and view that a copy wrote.
pub(crate) fn marks(session: &Session) -> Result<HashMap<String, CopyMark>, Problem> {
    if !session.has_any(&format!("sqlite_schema where name = '{MARK_TABLE}'"))? {
        return Ok(HashMap::new());
    }
    let all: Vec<(String, String)> =
        session.rows(&format!("select name, mark from {MARK_TABLE}"), [], |row| row.try_into())?;
    Ok(all.into_iter().filter_map(|(name, mark)| Some((name, CopyMark::read(Some(&mark))?))).collect())
}

/// Records that a copy wrote it, once it has all its rows.
pub(crate) fn mark<'a>(
    session: &Session,
    name: &str,
    columns: impl Iterator<Item = &'a String>,
    provenance: &Provenance,
) -> Result<(), Problem> {
    let (columns, checksum) = (CopyMark::digest_of(columns), checksum(session, name, provenance)?);
    let mark = CopyMark { provenance: provenance.clone(), from: SCHEMA.into(), table: name.into(), columns, checksum };
    session
        .0
        .execute(&format!("insert into {MARK_TABLE} values (?, ?)"), [name, &mark.line()])
        .map(drop)
        .map_err(problem)
}

/// Of the masked columns, in any order of rows.
pub(crate) fn checksum(session: &Session, table: &str, provenance: &Provenance) -> Result<Option<String>, Problem> {
    let (columns, width) = (idents(provenance.masked_columns()), provenance.masked_columns().count());
    let sum = || -> rusqlite::Result<String> {
        let mut statement = session.0.prepare(&format!("select {columns} from {}", ident(table)))?;
        let (mut rows, mut sum) = (statement.query([])?, 0u128);
        while let Some(row) = rows.next()? {
            let mut digest = Sha256::new();
            for at in 0..width {
                let mut add = |kind: u8, bytes: &[u8]| {
                    [&[kind][..], &(bytes.len() as u64).to_le_bytes(), bytes]
                        .iter()
                        .for_each(|part| digest.update(part));
                };
                match row.get_ref(at)? {
                    ValueRef::Null => add(0, &[]),
                    ValueRef::Integer(number) => add(1, &number.to_le_bytes()),
                    ValueRef::Real(number) => add(2, &number.to_le_bytes()),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => add(3, bytes),
                }
            }
            sum = sum.wrapping_add(digest.finalize().first_chunk().copied().map_or(0, u128::from_le_bytes));
        }
        Ok(format!("{sum:032x}"))
    };
    (width > 0).then(sum).transpose().map_err(problem)
}

/// Takes the values of each of the columns. No ON CONFLICT clause of the table may drop a row.
pub(crate) fn insert(session: &Session, table: &str, columns: &[&str], values: &[Vec<Stored>]) -> Result<(), Problem> {
    let (names, places) = (idents(columns.iter().copied()), vec!["?"; columns.len()].join(", "));
    let mut statement = session
        .0
        .prepare_cached(&format!("insert or abort into {} ({names}) values ({places})", ident(table)))
        .map_err(problem)?;
    for row in 0..values.first().map_or(0, Vec::len) {
        statement.execute(rusqlite::params_from_iter(values.iter().map(|column| &column[row]))).map_err(problem)?;
    }
    Ok(())
}
