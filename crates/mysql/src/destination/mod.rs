//! The database that a copy goes to. DDL does not roll back, so the copy is built in another, and then moved in.

mod definer;
mod import;
pub(crate) mod incomplete;
pub(crate) mod marks;
mod rows_only;
mod script;
mod swap;
mod writers;

use std::time::Duration;

use bokashi_connector::copy::{CopyMark, KeptTable, dropped};
use bokashi_connector::sequences::scant_room;
use bokashi_connector::{Monitor, Target, digest};
use bokashi_policy::{Code, Problem};
use definer::Definer;
pub(crate) use import::{Import, add_table, declared, exact_collation};
pub(crate) use rows_only::RowsOnly;
use swap::{Contents, Replacement};
pub(crate) use writers::{BATCH_BYTES, Dispatch, Insert, Writers};

use crate::catalog::{Column, Object, ObjectKind};
use crate::connect::{Address, Session};
use crate::source::is_being_read;
use crate::{ident, literal};

const RESERVED: [&str; 5] = ["mysql", "sys", "information_schema", "performance_schema", crate::live::OWN_DATABASE];
/// With fewer values left, a counter is worth a warning.
const AMPLE_ROOM: i128 = 1 << 20;

/// What a copy creates.
pub(crate) struct Blueprint {
    pub tables: Vec<TablePlan>,
    /// Each after those that it needs.
    pub objects: Vec<Object>,
    /// For a database that does not exist yet.
    pub collation: String,
}

pub(crate) struct TablePlan {
    pub create: String,
    /// The statement that follows its own rows.
    pub indexes: Option<String>,
    /// The one that follows all the tables' indexes.
    pub references: Option<String>,
    pub masked_counter: Option<Column>,
    pub mark: CopyMark,
}

pub(crate) struct Destination<'a> {
    pub address: Address,
    session: Session,
    target: Target<'a>,
    folds_names: bool,
    /// Without one, triggers run as the login.
    definer: Option<Definer>,
    pub warning: Option<Problem>,
    pub kept: Vec<KeptTable>,
}

fn refuse_source(session: &Session, to: &Address) -> Result<(), Problem> {
    let problem = Code::UnsafeDestination.error(format!("{to} is the source itself")).help("choose another database");
    if is_being_read(session, &to.database)? { Err(problem) } else { Ok(()) }
}

impl<'a> Destination<'a> {
    pub fn open(address: &Address, target: Target<'a>) -> Result<Destination<'a>, Problem> {
        if RESERVED.iter().any(|it| it.eq_ignore_ascii_case(&address.database)) {
            let problem =
                Code::UnsafeDestination.error(format!("the database `{}` is not for copies", address.database));
            return Err(problem.help("choose another"));
        }
        let session = Session::on_server(address)?;
        refuse_source(&session, address)?;
        let folds_names = session.folds_names()?;
        let own = Destination {
            address: address.clone(),
            session,
            target,
            folds_names,
            definer: None,
            warning: None,
            kept: Vec::new(),
        };
        for name in ["new", "old"].map(|it| own.beside(it)) {
            if is_being_read(&own.session, &name)? {
                let problem =
                    Code::UnsafeDestination.error(format!("a copy to {address} drops `{name}`, which is the source"));
                return Err(problem.help("choose another database"));
            }
        }
        Ok(own)
    }

    /// Gives the triggers an account of their own, if the login can reach the database that is copied.
    pub fn apart_from(self, source: &str, blueprint: &Blueprint) -> Result<Destination<'a>, Problem> {
        let is_needed = blueprint.objects.iter().any(|it| it.id.kind == ObjectKind::Trigger)
            && is_being_read(&self.session, source)?
            && !Session::on_server(&self.address)?.enter(source).is_err_and(|failure| failure.is_denial());
        Ok(Destination { definer: is_needed.then(|| Definer::of(&self.address.database)), ..self })
    }

    /// Of two tables or views.
    fn is_same_name(&self, one: &str, other: &str) -> bool {
        one == other || (self.folds_names && one.to_lowercase() == other.to_lowercase())
    }

    /// Refuses what this copy would harm. It changes nothing.
    pub fn checked(self, blueprint: &Blueprint) -> Result<Destination<'a>, Problem> {
        let tables = blueprint.tables.iter().map(|it| it.mark.table.clone()).collect();
        let new = Contents { tables, objects: blueprint.objects.iter().map(|it| it.id.clone()).collect() };
        let replacement = Replacement::of(&self, &new, blueprint).map_err(|it| it.within(&self.address))?;
        self.scripts(blueprint)?;
        Ok(Destination { warning: dropped(&replacement.gone), kept: replacement.kept, ..self })
    }

    /// A database of the copy's own, such as `bokashi_new_dev`.
    fn beside(&self, role: &str) -> String {
        let name = &self.address.database;
        format!("bokashi_{role}_{}", if name.chars().count() > 48 { digest(name) } else { name.clone() })
    }

    /// Each with its name.
    fn scripts(&self, blueprint: &Blueprint) -> Result<Vec<(&str, Vec<String>)>, Problem> {
        let names = Vec::from_iter(blueprint.tables.iter().map(|it| it.mark.table.clone()));
        let each = self.target.after.iter().map(|(name, text)| {
            Ok((name.as_str(), script::statements(text, &self.address.database, &names).map_err(|it| it.within(name))?))
        });
        each.collect()
    }

    /// `fill` sends the rows of the blueprint's tables. Returns the warnings.
    pub fn write<'j>(
        &self,
        blueprint: &Blueprint,
        monitor: Monitor,
        fill: impl FnOnce(Dispatch<'_, 'j>) -> Result<(), Problem>,
    ) -> Result<Vec<Problem>, Problem> {
        let (session, database, staging) = (&self.session, &self.address.database, self.beside("new"));
        if !session.lock(&format!("copy {}", database.to_lowercase()), Duration::from_secs(2))? {
            return Err(Code::Locked.error(format!("another copy to {} is at work", self.address)).help("wait for it"));
        }
        let own = session.value(&format!(
            "select default_collation_name from information_schema.schemata where schema_name = {}",
            literal(database)
        ))?;
        let collation = literal(if own.is_empty() { &blueprint.collation } else { &own });
        // A copy that was killed has left these.
        for name in [&staging, &self.beside("old")] {
            let created = session
                .execute(&format!("drop database if exists {0}; create database {0} collate {collation}", ident(name)));
            created
                .map_err(|failure| match failure.is_denial() {
                    true => failure.problem.help(format!(
                        "a copy is built beside its place, so grant ALL on `{staging}`.* and `{}`.* too",
                        self.beside("old")
                    )),
                    false => failure.problem,
                })
                .inspect_err(|_| drop(self.clean_up(false)))?;
        }
        let built = self.build(blueprint, fill).and_then(|warning| (monitor.final_check)().map(|()| warning));
        let warning = built.inspect_err(|_| drop(self.clean_up(false)))?;
        match swap::publish(self, blueprint, &collation) {
            Ok(()) => Ok(warning.into_iter().chain(self.clean_up(false)).collect()),
            Err(swap::Halt { problem, keeps_old }) => {
                self.clean_up(keeps_old);
                Err(problem)
            }
        }
    }

    fn build<'j>(
        &self,
        blueprint: &Blueprint,
        fill: impl FnOnce(Dispatch<'_, 'j>) -> Result<(), Problem>,
    ) -> Result<Option<Problem>, Problem> {
        let (session, staging, tables) = (&self.session, self.beside("new"), &blueprint.tables);
        session.execute(&format!("use {}; set foreign_key_checks = 0; {}", ident(&staging), marks::CREATE))?;
        self.definer.iter().try_for_each(|_| self.try_definer())?;
        let mut writers = Writers::open(&self.address, &staging)?;
        let for_each_table = |writers: &mut Writers, statement: fn(&TablePlan) -> Option<String>| {
            writers.run(|send| {
                tables.iter().filter_map(|table| Some((statement(table)?, &table.mark.table))).try_for_each(
                    |(sql, name)| {
                        send(Box::new(move |session| session.execute(&sql).map_err(|failure| failure.within(name))))
                    },
                )
            })
        };
        for_each_table(&mut writers, |table| Some(table.create.clone()))?;
        writers.run(fill)?;
        for_each_table(&mut writers, |table| {
            Some(Vec::from_iter(table.indexes.clone().into_iter().chain([marks::marking(&table.mark)])).join(";"))
        })?;
        drop(writers);
        let mut cramped = Vec::new();
        for TablePlan { references, masked_counter, mark, .. } in tables {
            references
                .iter()
                .try_for_each(|sql| session.execute(sql))
                .map_err(|failure| failure.within(&mark.table))?;
            if let Some(column) = masked_counter {
                let last =
                    session.value(&format!("select max({}) from {}", ident(&column.name), ident(&mark.table)))?;
                let room = last.parse().ok().map(|last: i128| column.range().1 - last).filter(|it| *it < AMPLE_ROOM);
                cramped.extend(room.map(|room| (format!("{}.{}", mark.table, column.name), room)));
            }
        }
        blueprint.objects.iter().try_for_each(|object| object.create(session))?;
        for (name, statements) in self.scripts(blueprint)? {
            let own = Session::on_server(&self.address)?;
            own.execute(&format!("use {}; set sql_mode = default, time_zone = default", ident(&staging)))?;
            statements
                .iter()
                .try_for_each(|sql| own.execute(sql))
                .and_then(|()| own.execute("commit"))
                .map_err(|it| it.within(name))?;
        }
        Ok(scant_room(&cramped))
    }

    /// On a new connection, if the old one is lost.
    fn clean_up(&self, keeps_old: bool) -> Option<Problem> {
        let names = Vec::from_iter(
            [Some("new"), (!keeps_old).then_some("old")].into_iter().flatten().map(|it| self.beside(it)),
        );
        let drops = String::from_iter(names.iter().map(|it| format!("; drop database if exists {}", ident(it))));
        let sql = format!("set foreign_key_checks = 0{drops}");
        let outcome = self.session.execute(&sql).or_else(|_| Session::on_server(&self.address)?.execute(&sql));
        outcome.err().map(|failure| {
            let problem =
                Code::NotCleanedUp.warning(format!("{} may remain: {}", names.join(" and "), failure.problem.message));
            problem.help("drop them, or leave that to the next copy")
        })
    }
}
