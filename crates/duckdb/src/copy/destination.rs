//! The file that a copy makes. It is written beside its place, so that it never held anything else.

use std::path::Path;

use bokashi_policy::Problem;

use crate::catalog::{Object, Relation};
use crate::connect::Session;
use crate::{DatabaseFile, ident, joined, literal};
use bokashi_connector::copy::{CopyMark, Replaced};
use bokashi_connector::structure::{Kind, tokens};
use bokashi_connector::{Provenance, Target};
use bokashi_files::Replacement;

/// The name under which a session has the new file.
pub(super) const COPY: &str = "bokashi_copy";

pub(super) struct Destination {
    pub replacement: Replacement,
    /// Its lock keeps writers from a file that is about to go.
    _earlier: Option<Session>,
    /// The scripts that run in it last, by their names.
    after: Vec<(String, String)>,
}

impl Destination {
    /// The copy will have these `tables` and `objects`.
    pub fn open(to: &DatabaseFile, target: Target, tables: &[String], objects: &[Object]) -> Result<Self, Problem> {
        let earlier = to.path.exists().then(|| Session::reading(&to.path)).transpose()?;
        let (mut replaced, mut gone) = (Vec::new(), Vec::new());
        if let Some(session) = &earlier {
            let relations = Relation::all(session)?;
            let marked = relations.iter().map(|it| (it.to_string(), it.copy_mark().is_some()));
            // These carry no mark, so only the source can vouch for them.
            let known = Vec::from_iter(objects.iter().map(Object::label));
            let own =
                Object::all(session)?.into_iter().filter(|it| it.kind != "schema" && !known.contains(&it.label()));
            let all = marked.chain(own.map(|it| (it.label(), false)));
            replaced.extend(all.map(|(name, is_copy)| Replaced { name, is_table: true, is_copy }));
            gone.extend(
                relations.iter().filter(|it| it.is_table()).map(Relation::to_string).filter(|it| !tables.contains(it)),
            );
        }
        Ok(Destination {
            replacement: Replacement::of(to, target.overwrite, &replaced, &gone)?,
            _earlier: earlier,
            after: target.after.into(),
        })
    }

    /// The library takes one statement at a time.
    fn run_scripts(&self, session: &Session) -> Result<(), Problem> {
        for (name, script) in &self.after {
            let code = Vec::from_iter(tokens(script).into_iter().filter(|it| it.kind != Kind::Comment));
            let spans = code.split(|it| it.is(";")).filter_map(|it| Some(it.first()?.span.start..it.last()?.span.end));
            session.execute(&format!("use {COPY}"))?;
            spans
                .into_iter()
                .try_for_each(|span| session.execute(&script[span]))
                .map_err(|failure| Problem::from(failure).within(name).help("correct that script"))?;
        }
        Ok(())
    }

    /// `fill` finds the new file as the current database, and is given a folder for masked rows.
    pub fn write<T>(
        &self,
        session: &Session,
        storage: Option<&str>,
        fill: impl FnOnce(&Path) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let staged = self.replacement.stage()?;
        let options = storage.map(|version| format!(", storage_version {}", literal(version))).unwrap_or_default();
        session.attach(&staged.file, COPY, &options)?;
        let filled = fill(staged.folder.path())
            .and_then(|done| self.run_scripts(session).map(|()| done))
            .and_then(|done| Ok(session.execute(&format!("checkpoint {COPY}")).map(|()| done)?));
        let closed = session.execute("use memory").and_then(|()| session.execute(&format!("detach {COPY}")));
        let done = filled?;
        closed?;
        self.replacement.publish(staged, &[".wal"]).map(|()| done)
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
