//! The database that takes a copy: every table is built aside, and only then is any swapped in.

use std::collections::BTreeMap;

use bokashi_connector::copy::{CopyMark, KeptTable, Replaced, dropped};
use bokashi_connector::{Monitor, Overwrite, Target, Written, digest, key};
use bokashi_policy::{Code, Name, Problem};
use serde::Serialize;

use super::plan::{ANY_RUN, STAGE};
use crate::admin_schema::AdminSchema;
use crate::catalog::{self, Table};
use crate::connect::{Failure, Session};
use crate::{Address, ident, qualified};

/// Where one table is built, and where it then goes.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Placement {
    pub schema: String,
    schema_sql: String,
    pub table: String,
    /// With `ANY_RUN` in it.
    pub stage: String,
    pub target: String,
    /// Puts the stage in place of the table that is there; `rename` does if none is.
    swap: String,
    rename: String,
}

pub(super) struct Destination {
    to: Address,
    placements: Vec<Placement>,
    has_database: bool,
    /// What each of its schemas holds; `None` if it is missing.
    existing: BTreeMap<String, Option<Vec<Table>>>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<Table>,
    pub kept: Vec<KeptTable>,
    /// Takes the place of `ANY_RUN`.
    run: String,
}

impl Placement {
    pub fn new(database: &str, schema: &str, table: &str) -> Placement {
        let (stage, target) = (
            qualified([database, schema, &format!("{ANY_RUN}{}", digest(table))]),
            qualified([database, schema, table]),
        );
        Placement {
            schema: schema.into(),
            schema_sql: qualified([database, schema]),
            table: table.into(),
            swap: format!("alter table {stage} swap with {target}"),
            rename: format!("alter table {stage} rename to {target}"),
            stage,
            target,
        }
    }
}

impl Destination {
    /// Refuses what these tables would harm. `origins` are what the marks of this copy's tables say that they are `from`.
    pub fn open(
        (session, home): (&Session, &AdminSchema),
        (to, target): (&Address, Target),
        placements: Vec<Placement>,
        origins: &[String],
    ) -> Result<Destination, Problem> {
        let schemas = catalog::schemas(session, &to.database)
            .map(Some)
            .or_else(|it| if it.is_denied() { Ok(None) } else { Err(it) })?;
        let mut existing = BTreeMap::new();
        for schema in placements.iter().map(|it| &it.schema) {
            if home.has(&to.database, schema) {
                return Err(Code::UnsafeDestination
                    .error("the destination is a schema of bokashi's own")
                    .help("choose another"));
            }
            if !existing.contains_key(schema) {
                let is_there = schemas.iter().flatten().any(|it| it.name == *schema);
                existing
                    .insert(schema.clone(), is_there.then(|| Table::list(session, &to.database, schema)).transpose()?);
            }
        }
        let run = format!("{STAGE}{}_", &key::drawn()?.fingerprint()[..8]);
        let mut opened = Destination {
            to: to.clone(),
            placements,
            has_database: schemas.is_some(),
            existing,
            obsolete: Vec::new(),
            kept: Vec::new(),
            run,
        };
        (opened.obsolete, opened.kept) =
            opened.check(session, target, origins).map_err(|problem| problem.within(to))?;
        Ok(opened)
    }

    /// Returns the obsolete tables, and the other copies, which stay.
    fn check(
        &self,
        session: &Session,
        target: Target,
        origins: &[String],
    ) -> Result<(Vec<Table>, Vec<KeptTable>), Problem> {
        let is_replaced =
            |table: &&Table| self.placements.iter().any(|it| it.schema == table.schema && it.table == table.name);
        let (replaced, others): (Vec<_>, Vec<_>) = self.present().partition(is_replaced);
        let replaced = replaced.into_iter().map(|table| Replaced {
            name: table.to_string(),
            is_table: table.kind == "table",
            is_copy: table.copy_mark().is_some(),
        });
        let was_interrupted = self.present().any(|table| table.name.starts_with(STAGE));
        target.overwrite.check(&Vec::from_iter(replaced), was_interrupted, &self.to.database)?;
        let drops = target.is_whole && target.overwrite != Overwrite::Nothing;
        let copies = others.into_iter().filter_map(|table| Some((table, table.copy_mark()?)));
        let (obsolete, staying): (Vec<_>, Vec<(_, CopyMark)>) =
            copies.partition(|(_, mark)| drops && origins.contains(&mark.from));
        let known = catalog::overview::columns(session, &Vec::from_iter(staying.iter().map(|(table, _)| *table)))?;
        let kept = session.each(&staying, |(table, mark)| -> Result<_, Failure> {
            let known = known.get(&[table.schema.clone(), table.name.clone()]).cloned();
            let columns = known.map_or_else(|| Table::columns_of(session, "table", &table.sql()), Ok);
            // The tables that this role may not read are another's to answer for.
            let columns = columns.or_else(Failure::or_none)?;
            let names = columns.iter().filter(|it| !it.is_virtual).map(|it| &it.name);
            let mut kept = KeptTable::named(table.to_string(), &table.name, names, mark.provenance.clone());
            kept.name.schema = Some(Name::new(&table.schema));
            Ok(kept)
        })?;
        target.check_beside(&kept)?;
        Ok((obsolete.into_iter().map(|(table, _)| table.clone()).collect(), kept))
    }

    fn present(&self) -> impl Iterator<Item = &Table> {
        self.existing.values().flatten().flatten()
    }

    pub fn replaced(&self, placement: &Placement) -> Option<&Table> {
        self.existing.get(&placement.schema)?.as_ref()?.iter().find(|table| table.name == placement.table)
    }

    pub fn places(&self) -> Vec<String> {
        self.placements.iter().map(|it| format!("{}.{}.{}", self.to.database, it.schema, it.table)).collect()
    }

    pub fn warning(&self) -> Option<Problem> {
        dropped(&self.obsolete)
    }

    /// A planned statement, for this run.
    pub fn own(&self, sql: &str) -> String {
        sql.replace(ANY_RUN, &self.run)
    }

    fn prepare(&self, session: &Session) -> Result<(), Failure> {
        let database = &self.to.database;
        if !self.has_database {
            session.execute(&format!("create database if not exists {}", ident(database)))?;
        }
        let mut missing = self.existing.iter().filter(|(_, tables)| tables.is_none());
        missing.try_for_each(|(schema, _)| {
            session.execute(&format!("create schema if not exists {}", qualified([&**database, schema])))
        })
    }

    /// `build` creates and fills each stage, and returns their numbers of rows.
    pub fn write(
        &self,
        session: &Session,
        monitor: Monitor,
        build: impl FnOnce() -> Result<Vec<u64>, Problem>,
    ) -> Result<Written, Problem> {
        let discard = |table: &str| session.execute(&format!("drop table if exists {table}"));
        self.prepare(session).map_err(|failure| {
            let problem = Problem::from(failure).within(format!("cannot create {}", self.to));
            problem.help(format!("create it, and give `{}` USAGE on it and CREATE TABLE in its schemas", session.role))
        })?;

        // They hold only masked rows, and the next copy drops any that stay.
        let rows = build().and_then(|rows| (monitor.final_check)().map(|()| rows)).map_err(|problem| {
            drop(session.each(&self.placements, |it| Ok::<_, ()>(discard(&self.own(&it.stage)).is_ok())));
            problem.within("nothing was replaced")
        })?;

        // Until the last table is in place, some stage is left, by which a second run knows to go on.
        let leftovers =
            Vec::from_iter(self.present().filter(|table| table.name.starts_with(STAGE)).chain(&self.obsolete));
        session
            .each(&leftovers, |table| discard(&table.sql()).map_err(|failure| Problem::from(failure).within(table)))?;
        session.each(&self.placements, |it| {
            let swap = session.execute_once(&self.own(if self.replaced(it).is_some() { &it.swap } else { &it.rename }));
            swap.and_then(|()| discard(&self.own(&it.stage))).map_err(|failure| {
                Problem::from(failure)
                    .within(format!("cannot swap in {}.{}", it.schema, it.table))
                    .help("each table is either old or new; run the copy again")
            })
        })?;
        Ok(Written::of(rows, Vec::new()))
    }
}
