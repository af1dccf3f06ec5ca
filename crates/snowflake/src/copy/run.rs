//! Runs a copy within Snowflake.

use bokashi_connector::copy::{CopyPlan, KeptTable};
use bokashi_connector::{Monitor, Progress, Transfer, Written};
use bokashi_policy::{Code, Problem};

use super::destination::Destination;
use super::plan::ANY_CHECKSUM;
use super::views::Views;
use super::{Route, Source, TablePlan};
use crate::catalog::{self, Grant, Table};
use crate::{Address, qualified};

pub(super) struct Run<'a> {
    source: &'a Source,
    plans: Vec<TablePlan>,
    destination: Destination,
    views: Views,
    needs_key: bool,
}

impl<'a> Run<'a> {
    pub fn plan(source: &'a Source, plan: &CopyPlan, to: &Address) -> Result<Run<'a>, Problem> {
        let (session, route, planner) =
            (&source.session, Route::new(source.address.clone(), to.clone())?, source.planner());
        let audience = planner.audience(&source.address.database, plan.target.policy, plan.target.tier)?;
        let queries = source.queries(plan)?;
        let plans = session.each(&queries, |query| {
            let table = &source.catalog.tables[query.table];
            let grants = Grant::on(session, &format!("table {}", table.sql()));
            grants
                .and_then(|it| planner.plan(query, &route, (&it, &audience)))
                .map_err(|it| Problem::from(it).within(table))
        })?;
        let placements = plans.iter().map(|plan| plan.placement.clone()).collect();
        let origins = Vec::from_iter(source.catalog.tables.iter().map(|it| qualified([&*it.database, &it.schema])));
        let destination = Destination::open((session, &source.home), (&route.to, plan.target), placements, &origins)?;
        let views = Views::plan(source, (&route, plan.target), &queries, &audience)?;
        Ok(Run { source, plans, destination, views, needs_key: plan.needs_key })
    }

    /// Returns the number of rows.
    fn build(&self, plan: &TablePlan, progress: Progress) -> Result<u64, Problem> {
        let own = |sql: &str| self.destination.own(sql);
        let (session, source, stage) =
            (&self.source.session, &self.source.catalog.tables[plan.source], own(&plan.placement.stage));
        let Some((create, rest)) = plan.build.split_first() else { return Ok(0) };
        session.execute(&own(create))?;
        // A clone takes whatever columns its source has by then.
        let names = |columns: &[catalog::Column]| Vec::from_iter(columns.iter().map(|column| column.name.clone()));
        if plan.is_clone && names(&Table::columns_of(session, "table", &stage)?) != names(&source.columns) {
            return Err(Code::ChangedMeanwhile.error("its columns changed during the copy").help("run it again"));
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
    fn places(&self) -> Vec<String> {
        self.destination.places()
    }

    fn is_clone(&self, table: usize) -> bool {
        self.plans[table].is_clone
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(self.destination.kept.clone())
    }

    fn warnings(&self) -> Vec<Problem> {
        self.plans
            .iter()
            .flat_map(|plan| plan.warnings.clone())
            .chain(self.destination.warning())
            .chain(self.views.warnings())
            .collect()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let (session, progress) = (&self.source.session, monitor.progress);
        self.source.provide_key(self.needs_key)?;
        let build = |plan: &TablePlan| self.build(plan, progress).map_err(|problem| problem.within(&plan.name));
        let mut written = self.destination.write(session, monitor, || {
            let built = session.each(&self.plans, build)?;
            self.views.drop_earlier(session)?;
            Ok(built)
        })?;
        written.warnings.extend(self.views.create(session)?);
        Ok(written)
    }
}
