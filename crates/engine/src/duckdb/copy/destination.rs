//! The file that a copy makes. It is written beside its place, so that it never held anything else.

use std::fs;
use std::path::{Path, PathBuf};

use bokashi_policy::{Problem, listed};

use crate::duckdb::catalog::{Object, Relation};
use crate::duckdb::connect::Session;
use crate::duckdb::{Address, ident, joined, literal};
use crate::files::{Aside, sync_folder, unwritable};
use crate::warehouse::{CopyMark, Replaced};
use crate::{Overwrite, Provenance};

/// The name under which a session has the new file.
pub(super) const COPY: &str = "bokashi_copy";

pub(super) struct Destination {
    pub shown: String,
    path: PathBuf,
    was_there: bool,
    /// Its lock keeps writers from a file that is about to go.
    _earlier: Option<Session>,
    pub warnings: Vec<Problem>,
}

impl Destination {
    /// The copy will have these `tables` and `objects`.
    pub fn open(to: &Address, overwrite: Overwrite, tables: &[String], objects: &[Object]) -> Result<Self, Problem> {
        let was_there = to.path.exists();
        let earlier = was_there.then(|| Session::reading(&to.path)).transpose()?;
        let mut warnings = Vec::new();
        if let Some(session) = &earlier {
            let relations = Relation::all(session)?;
            let marked = relations.iter().map(|it| (it.to_string(), it.copy_mark().is_some()));
            // These carry no mark, so only the source can vouch for them.
            let known = Vec::from_iter(objects.iter().map(Object::label));
            let own =
                Object::all(session)?.into_iter().filter(|it| it.kind != "schema" && !known.contains(&it.label()));
            let all = marked.chain(own.map(|it| (it.label(), false)));
            let replaced = Vec::from_iter(all.map(|(name, is_copy)| Replaced { name, is_table: true, is_copy }));
            overwrite.check(&replaced, false, &to.database).map_err(|problem| problem.within(to))?;
            let gone = listed(relations.iter().filter(|it| it.is_table() && !tables.contains(&it.to_string())));
            let warning = Problem::warning(format!("{to} is replaced whole, and so loses {gone}"));
            warnings.extend((!gone.is_empty()).then_some(warning));
        }
        Ok(Destination { shown: to.to_string(), path: to.path.clone(), was_there, _earlier: earlier, warnings })
    }

    /// `fill` finds the new file as the current database, and is given a folder for masked rows.
    pub fn write<T>(
        &self,
        session: &Session,
        storage: Option<&str>,
        fill: impl FnOnce(&Path) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let aside = Aside::near(folder)?;
        let (new, old_log) = (aside.path().join("copy"), aside.path().join("log"));
        let options = storage.map(|version| format!(", storage_version {}", literal(version))).unwrap_or_default();
        session.attach(&new, COPY, &options)?;
        let filled =
            fill(aside.path()).and_then(|done| Ok(session.execute(&format!("checkpoint {COPY}")).map(|()| done)?));
        let closed = session.execute("use memory").and_then(|()| session.execute(&format!("detach {COPY}")));
        let done = filled?;
        closed?;
        if !self.was_there && self.path.exists() {
            return Err(Problem::error(format!("{} appeared meanwhile", self.shown)).help("run the copy again"));
        }
        let publish = || {
            fs::create_dir_all(folder)?;
            self.path.metadata().map_or(Ok(()), |old| fs::set_permissions(&new, old.permissions()))?;
            // DuckDB would replay the old file's log into the new one.
            let log = self.path.with_added_extension("wal");
            if log.exists() {
                fs::rename(&log, &old_log)?;
            }
            fs::rename(&new, &self.path).inspect_err(|_| drop(fs::rename(&old_log, &log)))
        };
        publish()
            .inspect(|()| sync_folder(folder))
            .map(|()| done)
            .map_err(|cause| unwritable(cause).within(&self.shown))
    }
}

/// Records in its comment that a copy wrote it, once it has all its rows.
pub(super) fn mark(
    session: &Session,
    relation: &Relation,
    comment: Option<&str>,
    provenance: &Provenance,
) -> Result<(), Problem> {
    let (from, table, path) = (relation.schema.clone(), relation.to_string(), relation.path(COPY));
    let (columns, checksum) = (relation.columns_digest(), checksum(session, &path, provenance)?);
    let mark = CopyMark { provenance: provenance.clone(), from, table, columns, checksum };
    let comment = literal(&mark.added_to(comment));
    Ok(session.execute(&format!("comment on {} {path} is {comment}", relation.kind))?)
}

/// Of the masked columns, in any order of rows. If another release of DuckDB hashes otherwise, they are masked again.
pub(super) fn checksum(session: &Session, table: &str, provenance: &Provenance) -> Result<Option<String>, Problem> {
    let columns = joined(provenance.masked_columns().map(ident));
    let sum = format!("concat(count(*), ':', sum(hash({columns})))");
    Ok((!columns.is_empty()).then(|| session.value(&sum, &format!("from {table}"))).transpose()?)
}
