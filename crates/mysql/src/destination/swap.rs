//! Puts a staged copy in its place. One RENAME moves all the tables; whatever it cannot move is dropped and created.

use std::collections::HashMap;

use bokashi_connector::copy::{CopyMark, KeptTable, Replaced};
use bokashi_connector::joined;
use bokashi_policy::{Code, Problem, listed};

use super::incomplete::{self, INCOMPLETE};
use super::marks::{self, MARK_TABLE, TAG};
use super::{Blueprint, Destination};
use crate::catalog::{self, Object, ObjectKind, ObjectName};
use crate::connect::{Failure, Session};
use crate::statement::unqualified;
use crate::{ident, literal, qualified};

#[derive(Default)]
pub(super) struct Contents {
    pub tables: Vec<String>,
    pub objects: Vec<ObjectName>,
}

/// What a copy does to the destination's present contents.
pub(super) struct Replacement {
    removed: Contents,
    /// The tables among those that nothing replaces.
    pub gone: Vec<String>,
    /// The marks of what stays.
    staying: HashMap<String, CopyMark>,
    pub kept: Vec<KeptTable>,
    has_marks: bool,
    was_cut_short: bool,
}

pub(super) struct Halt {
    pub problem: Problem,
    /// Whether the replaced tables may be outside the destination, and so must not be dropped.
    pub keeps_old: bool,
}

impl<E: Into<Problem>> From<E> for Halt {
    fn from(cause: E) -> Halt {
        Halt { problem: cause.into(), keeps_old: false }
    }
}

/// Each with its comment.
fn tables_of(session: &Session, database: &str) -> Result<Vec<[String; 2]>, Failure> {
    session.rows(&format!(
        "select table_name, table_comment from information_schema.tables where table_type <> 'VIEW' and table_schema = {}",
        literal(database)
    ))
}

impl Replacement {
    pub fn of(destination: &Destination, new: &Contents, blueprint: &Blueprint) -> Result<Replacement, Problem> {
        let Destination { session, address, target, .. } = destination;
        let (mut marks, tables) = (marks::read(session, &address.database)?, tables_of(session, &address.database)?);
        let is_among = |name: &str, names: &[String]| names.iter().any(|it| destination.is_same_name(it, name));
        let views = new.objects.iter().filter(|it| it.kind == ObjectKind::View).map(|it| &it.name);
        let relations = Vec::from_iter(new.tables.iter().chain(views).cloned());
        let is_obsolete = |mark: &Option<CopyMark>| {
            target.is_whole
                && mark.as_ref().is_some_and(|it| blueprint.tables.iter().any(|own| own.mark.from == it.from))
        };
        let [has_marks, was_cut_short] = [MARK_TABLE, INCOMPLETE].map(|own| tables.iter().any(|[name, _]| name == own));
        if was_cut_short {
            incomplete::require_repair(session, &address.database, blueprint, *target)?;
        }
        let mut outcome = Replacement {
            removed: Contents::default(),
            gone: Vec::new(),
            staying: HashMap::new(),
            kept: Vec::new(),
            has_marks,
            was_cut_short,
        };
        let mut replaced = Vec::new();
        for [name, comment] in tables.into_iter().filter(|[name, _]| name != MARK_TABLE && name != INCOMPLETE) {
            let (label, is_in_the_way) = (format!("table {name}"), is_among(&name, &relations));
            let mark = marks.remove(&label).filter(|_| comment.ends_with(TAG));
            if is_in_the_way || is_obsolete(&mark) {
                replaced.push(Replaced { name: name.clone(), is_table: true, is_copy: mark.is_some() });
                outcome.gone.extend((!is_in_the_way).then(|| name.clone()));
                outcome.removed.tables.push(name);
            } else {
                outcome.staying.extend(mark.map(|mark| (label, mark)));
            }
        }
        for object in ObjectName::all(session, &address.database)? {
            let is_in_the_way = match object.kind {
                // It goes with its table.
                ObjectKind::Trigger if outcome.removed.tables.contains(&object.table) => {
                    outcome.removed.objects.push(object);
                    continue;
                }
                ObjectKind::View => is_among(&object.name, &relations),
                kind => new.objects.iter().any(|it| it.kind == kind && it.name.eq_ignore_ascii_case(&object.name)),
            };
            let mark = marks.remove(&object.label());
            if is_in_the_way || is_obsolete(&mark) {
                replaced.push(Replaced { name: object.label(), is_table: true, is_copy: mark.is_some() });
                outcome.removed.objects.push(object);
            } else {
                outcome.staying.extend(mark.map(|mark| (object.label(), mark)));
            }
        }
        target.overwrite.check(&replaced, false, &address.database)?;
        let beside = outcome.staying.iter().filter(|(label, _)| label.starts_with("table "));
        let mut beside = Vec::from_iter(beside.map(|(_, mark)| mark));
        beside.sort_by_key(|mark| &mark.table);
        let columns = if beside.is_empty() { HashMap::new() } else { catalog::columns(session, &address.database)? };
        outcome.kept = Vec::from_iter(beside.into_iter().map(|CopyMark { table, provenance, .. }| {
            let stored = columns.get(table).into_iter().flatten().filter(|it| !it.is_generated);
            KeptTable::named(table.clone(), table, stored.map(|it| &it.name), provenance.clone())
        }));
        target.check_beside(&outcome.kept)?;
        outcome.refuse_dependents(destination).map(|()| outcome)
    }

    /// A foreign key follows its parent when that is renamed, and so would come to reference a dropped table.
    fn refuse_dependents(&self, Destination { session, address, .. }: &Destination) -> Result<(), Problem> {
        if self.removed.tables.is_empty() {
            return Ok(());
        }
        let keys = session.rows(&format!(
            "select constraint_schema, table_name, referenced_table_name from information_schema.referential_constraints \
             where unique_constraint_schema = {}",
            literal(&address.database)
        ))?;
        let is_removed = |table: &String| self.removed.tables.contains(table);
        let staying = keys.iter().filter(|[schema, child, parent]| {
            is_removed(parent) && !(schema.eq_ignore_ascii_case(&address.database) && is_removed(child))
        });
        let names = listed(staying.map(|[schema, child, _]| format!("{schema}.{child}")));
        let problem =
            Code::UnsafeDestination.error(format!("foreign keys of {names} reference tables that the copy replaces"));
        if names.is_empty() { Ok(()) } else { Err(problem.help("drop those keys or tables, or use `--rows-only`")) }
    }
}

enum Step<'a> {
    Sql { doing: String, undoing: String },
    Drop(&'a Object),
    Create(&'a Object),
}

impl Step<'_> {
    /// Each move is from the first name to the second.
    fn rename(moves: &[[String; 2]]) -> Self {
        Step::Sql {
            doing: format!("rename table {}", joined(moves.iter().map(|[from, to]| format!("{from} to {to}")))),
            undoing: format!("rename table {}", joined(moves.iter().rev().map(|[from, to]| format!("{to} to {from}")))),
        }
    }

    fn run(&self, session: &Session, is_undone: bool) -> Result<(), Problem> {
        match (self, is_undone) {
            (Step::Sql { doing: sql, .. }, false) | (Step::Sql { undoing: sql, .. }, true) => Ok(session.execute(sql)?),
            (Step::Drop(object), false) | (Step::Create(object), true) => Ok(session.execute(&object.id.removal())?),
            (Step::Drop(object), true) | (Step::Create(object), false) => object.create(session),
        }
    }
}

/// The staged contents are read anew, since a script may have changed them. Returns the objects, which are to be created.
fn finish_staging(
    destination: &Destination,
    blueprint: &Blueprint,
) -> Result<(Vec<String>, Vec<Object>, Replacement), Problem> {
    let (session, staging) = (&destination.session, destination.beside("new"));
    let (mut tables, names) = (tables_of(session, &staging)?, ObjectName::all(session, &staging)?);
    tables.retain(|[name, _]| name != MARK_TABLE);
    let mut objects = Object::read_all(session, &names)?;
    let new = Contents { tables: tables.iter().map(|[name, _]| name.clone()).collect(), objects: names };
    let replacement = Replacement::of(destination, &new, blueprint)?;
    let own = marks::read(session, &staging)?;
    let mark = |label: &str, name: &str| {
        let new =
            blueprint.tables.first().filter(|_| !own.contains_key(label)).map(|it| marks::without_rows(name, &it.mark));
        new.map_or(Ok(()), |mark| session.execute(&marks::insert(label, &mark, "null")))
    };
    for [name, comment] in &tables {
        mark(&format!("table {name}"), name)?;
        if !comment.ends_with(TAG) {
            session.execute(&format!("alter table {} comment = {}", ident(name), literal(&marks::tagged(comment))))?;
        }
    }
    for object in &mut objects {
        object.sql = unqualified(&object.sql, &staging, &[]);
        match object.id.kind {
            // A table that has one cannot change its database.
            ObjectKind::Trigger => {
                session.execute(&object.id.removal())?;
                if let Some(definer) = &destination.definer {
                    object.sql = definer.adopt(&object.sql);
                }
            }
            _ => mark(&object.id.label(), &object.id.name)?,
        }
    }
    for (label, mark) in &replacement.staying {
        session.execute(&marks::insert(label, mark, &mark.checksum.as_deref().map_or("null".into(), literal)))?;
    }
    Ok((new.tables, objects, replacement))
}

/// After a failure, the steps that were done are undone.
pub(super) fn publish(destination: &Destination, blueprint: &Blueprint, collation: &str) -> Result<(), Halt> {
    let Destination { session, address, .. } = destination;
    let (database, [staging, aside]) = (&address.database, ["new", "old"].map(|it| destination.beside(it)));
    let (tables, objects, replacement) = finish_staging(destination, blueprint)?;
    incomplete::create(session, blueprint)?;
    let (mut steps, mut old) = (Vec::new(), Vec::new());
    if session.has_database(database)? {
        session.enter(database)?;
        old = Object::read_all(session, &replacement.removed.objects)?;
    } else {
        let doing = format!("create database {0} collate {collation}; use {0}", ident(database));
        steps.push(Step::Sql { doing, undoing: format!("drop database {}", ident(database)) });
    }
    if let Some(definer) = &destination.definer {
        // An earlier copy's triggers may have it too, so it stays.
        steps.push(Step::Sql { doing: definer.creation(session, database)?, undoing: "do 1".into() });
    }
    let exchange = |leaving: &[&str], arriving: &[&str]| {
        let leaving = leaving.iter().map(|name| [database, &aside].map(|it| qualified(it, name)));
        let arriving = arriving.iter().map(|name| [&staging, database].map(|it| qualified(it, name)));
        Step::rename(&Vec::from_iter(leaving.chain(arriving)))
    };
    // With tables alone, the one RENAME is all that happens.
    let needs_marker = replacement.was_cut_short || !old.is_empty() || !objects.is_empty();
    if needs_marker {
        steps.push(exchange(replacement.was_cut_short.then_some(INCOMPLETE).as_slice(), &[INCOMPLETE]));
    }
    let leaving =
        replacement.removed.tables.iter().map(String::as_str).chain(replacement.has_marks.then_some(MARK_TABLE));
    let arriving = tables.iter().map(String::as_str).chain([MARK_TABLE]);
    steps.extend(old.iter().rev().map(Step::Drop));
    steps.push(exchange(&Vec::from_iter(leaving), &Vec::from_iter(arriving)));
    steps.extend(objects.iter().map(Step::Create));
    steps.extend(needs_marker.then(|| Step::rename(&[[database, &staging].map(|it| qualified(it, INCOMPLETE))])));
    let Some((done, problem)) = steps.iter().enumerate().find_map(|(at, it)| Some((at, it.run(session, false).err()?)))
    else {
        return Ok(());
    };
    // Without the connection, nobody knows whether its last statement ran.
    let is_undone =
        session.execute("do 1").is_ok() && steps[..done].iter().rev().all(|it| it.run(session, true).is_ok());
    if is_undone {
        return Err(problem.into());
    }
    let state = "has all the earlier tables or all the new ones, and may lack views, routines or triggers";
    let help = format!("run the copy again with `--replace`; until then `{aside}` has any replaced tables");
    let problem = Code::UnknownOutcome.error(format!("{address} {state}: {}", problem.message));
    Err(Halt { problem: problem.help(help), keeps_old: true })
}
