//! The schema that takes a copy: every table is built aside, and only then is any renamed in.

use bokashi_connector::copy::{CopyMark, KeptTable, Replaced, dropped};
use bokashi_connector::{Monitor, Overwrite, Provenance, Target, Written, digest, key};
use bokashi_policy::{Code, Problem, listed};

use crate::catalog::{self, Column, Table};
use crate::connect::Session;
use crate::storage::Storage;
use crate::{Address, qualified};

/// These start the names of a table that is being built, and of one that is on its way out.
const NEW: &str = "bokashi_new_";
const OLD: &str = "bokashi_old_";

pub(crate) fn is_aside(table: &Table) -> bool {
    table.name.starts_with(NEW) || table.name.starts_with(OLD)
}

pub(crate) struct Destination {
    to: Address,
    pub storage: Storage,
    /// The source, by which a later copy knows its own tables.
    origin: String,
    names: Vec<String>,
    /// Tells this run's tables from another's.
    run: String,
    has_schema: bool,
    present: Vec<Table>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<String>,
    pub kept: Vec<KeptTable>,
}

/// A table that has been built aside.
pub(crate) struct Incoming {
    pub rows: u64,
    pub columns: Vec<Column>,
    pub comment: Option<String>,
    pub provenance: Provenance,
}

/// What the destination's connector, its metastore and this user's rights allow.
#[derive(Clone, Copy)]
struct Abilities {
    comments: bool,
    renames: bool,
}

impl Destination {
    /// Refuses what tables of these names would harm.
    pub fn open(
        session: &Session,
        to: &Address,
        target: Target,
        (origin, names): (String, Vec<String>),
    ) -> Result<Destination, Problem> {
        let storage = Storage::of(session, &to.catalog)?;
        let has_schema = catalog::schemas(session, &to.catalog)?.contains(&to.schema);
        let present = if has_schema { Table::list(session, &to.catalog, &to.schema)? } else { Vec::new() };
        let (replaced, others): (Vec<_>, Vec<_>) = present.iter().partition(|table| names.contains(&table.name));
        let replaced = replaced.into_iter().map(|table| Replaced {
            name: table.to_string(),
            is_table: !table.is_view,
            is_copy: table.copy_mark().is_some(),
        });
        let checked = target.overwrite.check(&Vec::from_iter(replaced), present.iter().any(is_aside), &to.catalog);
        checked.map_err(|problem| problem.within(to))?;
        let drops = target.is_whole && target.overwrite != Overwrite::Nothing;
        let copies = others.into_iter().filter_map(|table| Some((table, table.copy_mark()?)));
        let (obsolete, staying): (Vec<_>, Vec<_>) = copies.partition(|(_, mark)| drops && mark.from == origin);
        let kept = Vec::from_iter(staying.into_iter().map(|(table, mark)| {
            KeptTable::named(table.to_string(), &table.name, table.columns.iter().map(|it| &it.name), mark.provenance)
        }));
        target.check_beside(&kept).map_err(|problem| problem.within(to))?;
        let (obsolete, run) =
            (obsolete.into_iter().map(|(table, _)| table.name.clone()).collect(), key::drawn()?.fingerprint());
        Ok(Destination { to: to.clone(), storage, origin, names, run, has_schema, present, obsolete, kept })
    }

    pub fn places(&self) -> Vec<String> {
        self.names.iter().map(|name| format!("{}.{}.{name}", self.to.catalog, self.to.schema)).collect()
    }

    pub fn warnings(&self) -> Vec<Problem> {
        let has_grants = !["iceberg", "memory"].contains(&&*self.storage.connector);
        let replaced = listed(self.present.iter().filter(|table| has_grants && self.names.contains(&table.name)));
        let ungranted = (!replaced.is_empty()).then(|| {
            Code::Dropped
                .warning(format!("these are new tables, without any grants that the old ones had: {replaced}"))
                .help("give access to the whole schema, by Trino's rules or by default privileges")
        });
        ungranted.into_iter().chain(dropped(&self.obsolete)).collect()
    }

    /// `build` creates and fills a table under each of the names that it is given.
    pub fn write(
        &self,
        session: &Session,
        monitor: Monitor,
        build: impl FnOnce(&[String]) -> Result<Vec<Incoming>, Problem>,
    ) -> Result<Written, Problem> {
        if !self.has_schema {
            session
                .rows(&format!("create schema if not exists {}", qualified([&*self.to.catalog, &self.to.schema])))?;
        }
        let abilities =
            self.probe(session).map_err(|problem| problem.within(format!("cannot write to {}", self.to)))?;
        let stages = Vec::from_iter(self.names.iter().map(|name| self.aside(NEW, name)));
        let mark = |written: &str, name: &str, table: &Incoming| match abilities.comments {
            true => self.mark(session, written, name, table).map_err(|problem| problem.within(name)),
            false => Ok(()),
        };
        let built = build(&stages).and_then(|tables| {
            session.each(&Vec::from_iter(0..tables.len()), |&at| mark(&stages[at], &self.names[at], &tables[at]))?;
            (monitor.final_check)().map(|()| tables)
        });
        let tables = built.map_err(|problem| {
            // They hold only masked rows, and the next copy drops any that stay.
            drop(stages.iter().try_for_each(|stage| discard(session, stage)));
            problem.within("nothing was replaced")
        })?;
        // Until the last table is in place, one is left aside, by which a second run knows to go on.
        for name in self.present.iter().filter(|it| is_aside(it)).map(|it| &it.name).chain(&self.obsolete) {
            discard(session, &self.there(name)).map_err(|problem| problem.within(format!("cannot drop {name}")))?;
        }
        for (name, table) in self.names.iter().zip(&tables) {
            let placed = match abilities.renames {
                true => self.rename_in(session, name),
                false => self.copy_in(session, name, |written| mark(written, name, table)),
            };
            placed.map_err(|problem| {
                problem
                    .within(format!("cannot put {name} in place; the others are old or new, and a second run goes on"))
            })?;
        }
        let unmarked = (!abilities.comments).then(|| {
            Code::UnprovenCopy
                .warning(format!("{} takes no comments, so nothing marks these tables as a copy", self.to))
                .help(format!("to refresh them, pass `--replace --destroy {}`", self.to.catalog))
        });
        Ok(Written::of(tables.iter().map(|table| table.rows), Vec::from_iter(unmarked)))
    }

    fn there(&self, name: &str) -> String {
        qualified([&*self.to.catalog, &self.to.schema, name])
    }

    /// Short enough for PostgreSQL, whatever the table's name is.
    fn aside(&self, prefix: &str, name: &str) -> String {
        self.there(&format!("{prefix}{}", digest(&format!("{}.{name}", self.run))))
    }

    /// Tries each step on an empty table, so that none fails after the rows have moved.
    fn probe(&self, session: &Session) -> Result<Abilities, Problem> {
        let [table, renamed] = [NEW, OLD].map(|prefix| self.aside(prefix, ""));
        session.finish(&format!("create table {table} as select 1 as probe with no data"))?;
        let comments = session.finish(&format!("comment on table {table} is 'probe'")).is_ok();
        let renames = session.finish(&format!("alter table {table} rename to {renamed}")).is_ok();
        discard(session, if renames { &renamed } else { &table })?;
        Ok(Abilities { comments, renames })
    }

    /// Records on the table that was `written` that it is the copy of this name.
    fn mark(&self, session: &Session, written: &str, name: &str, table: &Incoming) -> Result<(), Problem> {
        let mark = CopyMark {
            provenance: table.provenance.clone(),
            from: self.origin.clone(),
            table: self.there(name),
            columns: CopyMark::digest_of(table.columns.iter().map(|column| &column.name)),
            checksum: catalog::checksum(session, (written, &table.columns), &table.provenance)?,
        };
        // COMMENT takes a plain literal, and no expression.
        let comment = mark.added_to(table.comment.as_deref()).replace('\'', "''");
        session.finish(&format!("comment on table {written} is '{comment}'"))
    }

    /// No connector swaps two tables at once, so the name is missing for a moment.
    fn rename_in(&self, session: &Session, name: &str) -> Result<(), Problem> {
        let (new, old, target) = (self.aside(NEW, name), self.aside(OLD, name), self.there(name));
        let rename = |from: &str, to: &str| session.finish(&format!("alter table {from} rename to {to}"));
        if !self.present.iter().any(|table| table.name == name) {
            return rename(&new, &target);
        }
        rename(&target, &old)?;
        rename(&new, &target).inspect_err(|_| drop(rename(&old, &target)))?;
        discard(session, &old)
    }

    /// Not by CREATE OR REPLACE, after which the table's history would still show the rows that it had.
    fn copy_in(
        &self,
        session: &Session,
        name: &str,
        mark: impl Fn(&str) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (new, target) = (self.aside(NEW, name), self.there(name));
        discard(session, &target)?;
        session.finish(&format!("create table {target} as select * from {new}"))?;
        mark(&target)?;
        discard(session, &new)
    }
}

pub(crate) fn discard(session: &Session, table: &str) -> Result<(), Problem> {
    session.finish(&format!("drop table if exists {table}"))
}
