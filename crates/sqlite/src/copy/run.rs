//! A copy from one file to another: tables and their rows first, then indexes, views and triggers.

use bokashi_connector::copy::{CopyPlan, orphans};
use bokashi_connector::structure::{Changes, edited};
use bokashi_connector::{Monitor, Provenance, Source as _, Transfer, Written, joined};
use bokashi_files::DatabaseFile;
use bokashi_policy::{Code, Problem, listed};
use rusqlite::types::Value;

use super::Source;
use super::rows::MaskedTable;
use super::scrub::Structure;
use crate::catalog::ObjectKind;
use crate::connect::{Session, is_about_expression, problem};
use crate::destination::{Destination, insert, mark};
use crate::ident;
use crate::statement::{entries, expressions_after, with_standard_names};

/// The settings that a file stores. The first three must come before its first table.
const PRAGMAS: [&str; 5] = ["encoding", "page_size", "auto_vacuum", "user_version", "application_id"];

pub(super) struct Run<'a> {
    source: &'a Source,
    plan: &'a CopyPlan<'a>,
    tables: Vec<MaskedTable<'a>>,
    structure: Structure,
    destination: Destination,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, plan: &'a CopyPlan, to: &DatabaseFile) -> Result<Run<'a>, Problem> {
        to.refuse_as_source(&source.file)?;
        let names = Vec::from_iter(source.catalog.tables.iter().map(|table| table.name.clone()));
        let destination = Destination::open(to, plan.target, &names)?;
        let (tables, structure) = (source.masked(plan)?, Structure::of(source, plan)?);
        // A table may need a collation or a function that only its application has.
        let rehearsal = Session::writing(":memory:".as_ref())?;
        for masked in &tables {
            let help = "copy it to another engine, which takes only its rows";
            rehearsal.define(&structure.tables[masked.index]).map_err(|it| it.within(&masked.table.name).help(help))?;
        }
        Ok(Run { source, plan, tables, structure, destination })
    }

    fn pragma(&self, name: &str) -> Result<String, Problem> {
        Ok(match self.source.session.0.pragma_query_value(None, name, |row| row.get(0)).map_err(problem)? {
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text,
            _ => String::new(),
        })
    }

    /// Returns the number of rows.
    fn copy_table(
        &self,
        copy: &Session,
        masked: &MaskedTable,
        nulled: &[usize],
        changes: &mut Changes,
    ) -> Result<u64, Problem> {
        let (table, mut count) = (masked.table, 0);
        let columns = table.stored_columns().map(|(_, column)| &column.name).chain(&table.hidden);
        let columns = Vec::from_iter(columns.map(String::as_str));
        copy.execute("pragma ignore_check_constraints = on")?;
        masked.each(nulled, &table.hidden, |values| {
            count += values.first().map_or(0, Vec::len) as u64;
            insert(copy, &table.name, &columns, &values)
        })?;
        copy.execute("pragma ignore_check_constraints = off")?;
        if table.is_virtual {
            self.copy_search_settings(copy, &table.name)?;
        } else {
            self.lift_broken_checks(copy, masked, nulled, changes)?;
        }
        // A masked key's counter stands at the highest masked value already.
        if table.stored_columns().any(|(at, column)| column.has_counter && !masked.is_masked(at)) {
            let last =
                self.source.session.rows("select seq from sqlite_sequence where name = ?", [&table.name], |row| {
                    row.get::<_, i64>(0)
                })?;
            for last in last {
                copy.0.execute("delete from sqlite_sequence where name = ?", [&table.name]).map_err(problem)?;
                copy.0.execute("insert into sqlite_sequence values (?, ?)", (&table.name, last)).map_err(problem)?;
            }
        }
        let provenance = &self.plan.relations[masked.index].provenance;
        mark(copy, &table.name, table.columns.iter().map(|column| &column.name), provenance).map(|()| count)
    }

    /// Such as the weights by which FTS5 ranks its results.
    fn copy_search_settings(&self, copy: &Session, table: &str) -> Result<(), Problem> {
        let (session, settings) = (&self.source.session, format!("{table}_config"));
        if session.rows("select 1 from pragma_table_list(?) where type = 'shadow'", [&settings], |_| Ok(()))?.is_empty()
        {
            return Ok(());
        }
        let query = format!("select k, v from {} where k <> 'version'", ident(&settings));
        for setting in session.rows(&query, [], |row| <(String, Value)>::try_from(row))? {
            copy.0
                .execute(&format!("insert into {0} ({0}, rank) values (?, ?)", ident(table)), setting)
                .map_err(problem)?;
        }
        Ok(())
    }

    /// A CHECK may test for a form that only raw values have. Editing its text is SQLite's own way to remove one.
    fn lift_broken_checks(
        &self,
        copy: &Session,
        masked: &MaskedTable,
        nulled: &[usize],
        changes: &mut Changes,
    ) -> Result<(), Problem> {
        let (table, sql) = (masked.table, with_standard_names(&self.structure.tables[masked.index]));
        let is_changed = |at: &usize| masked.is_masked(*at) || nulled.contains(at) || table.columns[*at].is_generated;
        let mut edits = Vec::new();
        for span in entries(&sql).iter().flat_map(|entry| expressions_after("check", entry)) {
            let (expression, columns) = (&sql[span.clone()], table.named_in(&sql[span.clone()]));
            if columns.iter().any(is_changed)
                && !matches!(copy.has_any(&format!("{} where not {expression}", ident(&table.name))), Ok(false))
            {
                changes.lifted_checks.insert(format!(
                    "{}({})",
                    table.name,
                    joined(columns.iter().map(|&at| &table.columns[at].name))
                ));
                edits.push((span, "(true)".into()));
            }
        }
        if edits.is_empty() {
            return Ok(());
        }
        copy.execute("pragma writable_schema = on")?;
        let update = "update sqlite_schema set sql = ? where type = 'table' and name = ?";
        copy.0.execute(update, [&edited(&sql, edits), &table.name]).map_err(problem)?;
        copy.execute("pragma writable_schema = reset")
    }

    /// Returns the indexes that the masked rows cannot have.
    fn create_objects(&self, copy: &Session) -> Result<Vec<String>, Problem> {
        let all = self.source.catalog.objects.iter().zip(&self.structure.objects);
        let (late, early): (Vec<_>, Vec<_>) = all.partition(|(object, _)| object.kind == ObjectKind::Trigger);
        let (provenance, mut unfit) =
            (Provenance { tier: self.plan.target.tier_name().into(), ..Provenance::default() }, Vec::new());
        for (object, sql) in early.iter().chain(&late) {
            match (copy.0.execute(sql, []), &object.kind) {
                (Err(error), ObjectKind::Index) if is_about_expression(&error) => unfit.push(object.name.clone()),
                (Err(error), _) => return Err(problem(error).within(object.label())),
                (Ok(_), ObjectKind::Index | ObjectKind::Trigger) => {}
                (Ok(_), _) => mark(copy, &object.name, [].iter(), &provenance)?,
            }
        }
        // A full-text index is built afresh from the masked rows, and its raw words are never read.
        for (object, _) in
            early.iter().filter(|(it, _)| matches!(&it.kind, ObjectKind::TextIndex(content) if !content.is_empty()))
        {
            let name = ident(&object.name);
            self.copy_search_settings(copy, &object.name)
                .and_then(|()| copy.define(&format!("insert into {name} ({name}) values ('rebuild')")))
                .map_err(|it| it.within(object.label()))?;
        }
        Ok(unfit)
    }
}

impl Transfer for Run<'_> {
    fn places(&self) -> Vec<String> {
        vec![self.destination.0.file.to_string(); self.tables.len()]
    }

    fn warnings(&self) -> Vec<Problem> {
        let changes = self.structure.changes.warnings().into_iter().filter(|_| self.plan.is_dry);
        self.destination.0.warning.iter().cloned().chain(changes).collect()
    }

    fn run(mut self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let settings = PRAGMAS.iter().map(|name| Ok(format!("pragma {name} = '{}';", self.pragma(name)?)));
        let settings = settings.collect::<Result<String, Problem>>()?;
        let (mut changes, severed) =
            (std::mem::take(&mut self.structure.changes), orphans(self.plan, self.source, |_, _| false).severed);
        self.destination.write(&settings, self.pragma("journal_mode")? == "wal", |copy| {
            let mut counts = Vec::new();
            for masked in &self.tables {
                let copied = copy
                    .define(&self.structure.tables[masked.index])
                    .and_then(|()| self.copy_table(copy, masked, &severed[masked.index], &mut changes));
                counts.push(copied.map_err(|problem| problem.within(&masked.table.name))?);
                (monitor.progress)(if self.plan.has_rows(masked.index) {
                    self.source.info(masked.index).bytes
                } else {
                    0
                });
            }
            let unfit = self.create_objects(copy)?;
            // The planner's statistics hold samples of raw values, so they are gathered again.
            if self.source.session.has_any("sqlite_schema where name = 'sqlite_stat1'")? {
                let has_samples = self.source.session.has_any("sqlite_schema where name = 'sqlite_stat4'")?;
                copy.execute(if has_samples { "analyze" } else { "analyze; drop table sqlite_stat4" })?;
            }
            (monitor.final_check)()?;
            let message = format!(
                "indexes not copied, since they need raw values or an application's functions: {}",
                listed(&unfit)
            );
            let unfit = (!unfit.is_empty()).then(|| Code::NotCopied.warning(message));
            Ok(Written::of(counts, changes.warnings().into_iter().chain(unfit).collect()))
        })
    }
}
