//! Runs a copy within Snowflake: every table is built aside, and only then is any swapped in.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Key;
use bokashi_policy::Problem;

use super::plan::{ANY_CHECKSUM, ANY_RUN, STAGE};
use super::{Route, Source, TablePlan};
use crate::snowflake::catalog::{self, Grant, Table};
use crate::snowflake::connect::Failure;
use crate::snowflake::{Address, ident, qualified};
use crate::warehouse::{CopyMark, Order, Replaced, Transfer, dropped};
use crate::{Overwrite, Progress};

pub(super) struct Run<'a> {
    source: &'a Source,
    route: Route,
    plans: Vec<TablePlan>,
    has_database: bool,
    /// What each of the destination's schemas holds; `None` if it is missing.
    existing: BTreeMap<String, Option<Vec<Table>>>,
    /// Tables that an earlier copy wrote, and that the source no longer has.
    obsolete: Vec<Table>,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, to: &Address, order: &Order) -> Result<Run<'a>, Problem> {
        let &Order { selections, policy, tier, overwrite, is_whole } = order;
        let (session, route, planner) =
            (&source.session, Route::new(source.address.clone(), to.clone())?, source.planner());
        let audience = planner.audience(&source.address.database, policy, tier)?;
        let plans = session.each(selections, |(selection, provenance)| {
            let table = &source.catalog.tables[selection.table];
            let grants = Grant::on(session, &format!("table {}", table.sql()));
            grants
                .and_then(|it| planner.plan(selection, &route, provenance, (&it, &audience)))
                .map_err(|it| Problem::from(it).within(table))
        })?;
        let schemas = catalog::schemas(session, &to.database)
            .map(Some)
            .or_else(|it| if it.is_denied() { Ok(None) } else { Err(it) })?;
        let mut existing = BTreeMap::new();
        for schema in plans.iter().map(|plan| &plan.schema) {
            if source.home.is(&to.database, schema) {
                return Err(Problem::error("the destination is bokashi's home schema").help("choose another"));
            }
            if !existing.contains_key(schema) {
                let is_there = schemas.iter().flatten().any(|it| it.name == *schema);
                existing
                    .insert(schema.clone(), is_there.then(|| Table::list(session, &to.database, schema)).transpose()?);
            }
        }
        let mut run = Run { source, route, plans, has_database: schemas.is_some(), existing, obsolete: Vec::new() };
        run.check_overwrite(overwrite).map_err(|problem| problem.within(to))?;
        if is_whole && overwrite != Overwrite::Nothing {
            run.obsolete = run.present().filter(|table| run.is_obsolete(table)).cloned().collect();
        }
        let replaced = run.plans.iter().filter_map(|plan| run.replaced(plan));
        let leaving = BTreeSet::from_iter(replaced.chain(&run.obsolete).map(Table::sql));
        let staying = run.present().filter(|table| !leaving.contains(&table.sql()));
        let checked = order.check_beside(staying.filter_map(|it| Some((it.to_string(), it.copy_mark()?))));
        checked.map_err(|problem| problem.within(to))?;
        Ok(run)
    }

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
        let replaced = self.plans.iter().filter_map(|plan| self.replaced(plan)).map(|table| Replaced {
            name: table.to_string(),
            is_table: table.kind == "table",
            is_copy: table.copy_mark().is_some(),
        });
        let was_interrupted = self.present().any(|table| table.name.starts_with(STAGE));
        overwrite.check(&Vec::from_iter(replaced), was_interrupted, &self.route.to.database)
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
        let checksum = plan.checksum.as_ref().map_or(Ok(None), |query| session.value(&own(query)))?.unwrap_or_default();
        plan.finish
            .iter()
            .try_for_each(|statement| session.execute(&own(statement).replace(ANY_CHECKSUM, &checksum)))?;
        progress(source.bytes);
        Ok(session
            .value(&format!("select count(*) from {stage}"))?
            .and_then(|rows| rows.parse().ok())
            .unwrap_or_default())
    }
}

impl Transfer for Run<'_> {
    fn warnings(&self) -> Vec<Problem> {
        self.plans.iter().flat_map(|plan| plan.warnings.clone()).chain(dropped(&self.obsolete)).collect()
    }

    fn destinations(&self) -> Vec<(String, bool)> {
        let name = |plan: &TablePlan| format!("{}.{}.{}", self.route.to.database, plan.schema, plan.table);
        self.plans.iter().map(|plan| (name(plan), plan.is_clone)).collect()
    }

    fn run(&self, progress: Progress, final_check: crate::FinalCheck) -> Result<Vec<u64>, Problem> {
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
            .and_then(|rows| final_check().map(|()| rows))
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
}
