//! Runs a copy within Snowflake: every table is built aside, and only then is any swapped in.

use std::collections::BTreeMap;

use bokashi_mask::Key;
use bokashi_policy::{Policy, Problem, Tier, listed};

use super::plan::{ANY_RUN, STAGE};
use super::{Route, Selection, Source, TablePlan};
use crate::snowflake::catalog::{self, CopyMark, Grant, Table};
use crate::snowflake::connect::Failure;
use crate::snowflake::{Address, ident, qualified};
use crate::{Overwrite, Progress};

/// A copy that nothing forbids.
pub struct Transfer<'a> {
    source: &'a Source,
    route: Route,
    pub plans: Vec<TablePlan>,
    has_database: bool,
    /// What each of the destination's schemas holds; `None` if it is missing.
    existing: BTreeMap<String, Option<Vec<Table>>>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<Table>,
}

impl Source {
    /// Each selection comes with the tier that its rows will have. Changes nothing.
    pub fn transfer(
        &self,
        to: &Address,
        selections: &[(Selection, &str)],
        (policy, tier): (&Policy, Tier),
        overwrite: Overwrite,
        is_whole: bool,
    ) -> Result<Transfer<'_>, Problem> {
        let (session, route, planner) = (&self.session, Route::new(self.address.clone(), to.clone())?, self.planner());
        let audience = planner.audience(&self.address.database, policy, tier)?;
        let plans = session.each(selections, |(selection, tier)| {
            let table = &self.catalog.tables[selection.table];
            let grants = Grant::on(session, &format!("table {}", table.sql()));
            grants
                .and_then(|it| planner.plan(selection, &route, tier, (&it, &audience)))
                .map_err(|it| Problem::from(it).within(table))
        })?;
        let schemas = catalog::schemas(session, &to.database)
            .map(Some)
            .or_else(|it| if it.is_denied() { Ok(None) } else { Err(it) })?;
        let mut existing = BTreeMap::new();
        for schema in plans.iter().map(|plan| &plan.schema) {
            if self.home.is(&to.database, schema) {
                return Err(Problem::error("the destination is bokashi's home schema").help("choose another"));
            }
            if !existing.contains_key(schema) {
                let is_there = schemas.iter().flatten().any(|it| it.name == *schema);
                existing
                    .insert(schema.clone(), is_there.then(|| Table::list(session, &to.database, schema)).transpose()?);
            }
        }
        let mut transfer =
            Transfer { source: self, route, plans, has_database: schemas.is_some(), existing, obsolete: Vec::new() };
        transfer.check_overwrite(overwrite).map_err(|problem| problem.within(to))?;
        if is_whole && overwrite != Overwrite::Nothing {
            transfer.obsolete = transfer.present().filter(|table| transfer.is_obsolete(table)).cloned().collect();
        }
        Ok(transfer)
    }
}

impl Transfer<'_> {
    fn present(&self) -> impl Iterator<Item = &Table> {
        self.existing.values().flatten().flatten()
    }

    fn replaced(&self, plan: &TablePlan) -> Option<&Table> {
        self.existing.get(&plan.schema)?.as_ref()?.iter().find(|table| table.name == plan.table)
    }

    fn is_obsolete(&self, table: &Table) -> bool {
        let sources = || self.source.catalog.tables.iter();
        let Some(CopyMark { from, .. }) = table.copy_mark() else { return false };
        let is_from = |source: &&Table| qualified([&*source.database, &source.schema]) == from;
        sources().any(|it| is_from(&it)) && !sources().filter(is_from).any(|it| it.name == table.name)
    }

    fn check_overwrite(&self, overwrite: Overwrite) -> Result<(), Problem> {
        let replaced = || self.plans.iter().filter_map(|plan| self.replaced(plan));
        let others = listed(replaced().filter(|table| table.kind != "table"));
        let unmarked = listed(replaced().filter(|table| table.copy_mark().is_none()));
        let was_interrupted = self.present().any(|table| table.name.starts_with(STAGE));
        let (problem, help) = match overwrite {
            _ if !others.is_empty() => (format!("{others} are not plain tables"), "drop or rename them".into()),
            Overwrite::Everything => return Ok(()),
            _ if !unmarked.is_empty() => (
                format!("the copy would erase what no copy wrote: {unmarked}"),
                format!("rename them, or pass `--replace --destroy {}` to replace them", self.route.to.database),
            ),
            Overwrite::Nothing if replaced().next().is_some() && !was_interrupted => {
                ("it holds an earlier copy".into(), "pass `--replace`, which replaces only what a copy wrote".into())
            }
            _ => return Ok(()),
        };
        Err(Problem::error(problem).help(help))
    }

    pub fn warnings(&self) -> Vec<Problem> {
        let gone = format!("dropped from the copy, since the source no longer has them: {}", listed(&self.obsolete));
        let gone = (!self.obsolete.is_empty()).then(|| Problem::warning(gone));
        self.plans.iter().flat_map(|plan| plan.warnings.clone()).chain(gone).collect()
    }

    pub fn destination(&self, plan: &TablePlan) -> String {
        format!("{}.{}.{}", self.route.to.database, plan.schema, plan.table)
    }

    /// Returns the rows of each table.
    pub fn run(&self, progress: Progress) -> Result<Vec<u64>, Problem> {
        let session = &self.source.session;
        let run = format!("{STAGE}{}_", &Key::random().map_err(Failure::other)?.fingerprint()[..8]);
        let own = |sql: &str| sql.replace(ANY_RUN, &run);
        let discard = |table: &str| session.execute(&format!("drop table if exists {table}"));
        self.prepare().map_err(|failure| {
            let problem = Problem::from(failure).within(format!("cannot create {}", self.route.to));
            problem.help(format!("create it, and give `{}` USAGE on it and CREATE TABLE in its schemas", session.role))
        })?;

        let built = session.each(&self.plans, |plan| {
            self.build(plan, &own, progress)
                .map_err(|problem| problem.within(format!("nothing was replaced: {}", plan.name)))
        });
        // They hold only masked rows, and the next copy drops any that stay.
        let rows = built
            .inspect_err(|_| drop(session.each(&self.plans, |plan| Ok::<_, ()>(discard(&own(&plan.stage)).is_ok()))))?;

        // Until the last table is in place, some stage is left, by which a second run knows to go on.
        let leftovers =
            Vec::from_iter(self.present().filter(|table| table.name.starts_with(STAGE)).chain(&self.obsolete));
        session
            .each(&leftovers, |table| discard(&table.sql()).map_err(|failure| Problem::from(failure).within(table)))?;
        session.each(&self.plans, |plan| {
            let swap =
                session.execute_once(&own(if self.replaced(plan).is_some() { &plan.swap } else { &plan.rename }));
            swap.and_then(|()| discard(&own(&plan.stage))).map_err(|failure| {
                Problem::from(failure)
                    .within(format!("cannot swap in {}", plan.name))
                    .help("each table is either old or new; run the copy again")
            })
        })?;
        Ok(rows)
    }

    fn prepare(&self) -> Result<(), Failure> {
        let (session, database) = (&self.source.session, &self.route.to.database);
        if !self.has_database {
            session.execute(&format!("create database if not exists {}", ident(database)))?;
        }
        let mut missing = self.existing.iter().filter(|(_, tables)| tables.is_none());
        missing.try_for_each(|(schema, _)| {
            session.execute(&format!("create schema if not exists {}", qualified([&**database, schema])))
        })
    }

    fn build(
        &self,
        plan: &TablePlan,
        own: &(impl Fn(&str) -> String + Sync),
        progress: Progress,
    ) -> Result<u64, Problem> {
        let (session, source, stage) =
            (&self.source.session, &self.source.catalog.tables[plan.source], own(&plan.stage));
        let Some((create, rest)) = plan.build.split_first() else { return Ok(0) };
        session.execute(&own(create))?;
        // A clone takes whatever columns its source has by then.
        let names = |columns: &[catalog::Column]| Vec::from_iter(columns.iter().map(|column| column.name.clone()));
        if plan.is_clone && names(&Table::columns_of(session, "table", &stage)?) != names(&source.columns) {
            return Err(Problem::error("its columns changed during the copy").help("run it again"));
        }
        rest.iter().try_for_each(|statement| session.execute(&own(statement)))?;
        progress(source.bytes);
        Ok(session
            .value(&format!("select count(*) from {stage}"))?
            .and_then(|rows| rows.parse().ok())
            .unwrap_or_default())
    }
}
