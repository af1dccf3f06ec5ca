//! The way that a plan's rows take, and the last checks before they can be seen.

use std::sync::Arc;

use bokashi_policy::{Code, Policy, Problem, Tier};

use super::KeptTable;
use super::{CopyPlan, outgoing};
use crate::watch::WatchedRows;
use crate::{Connector, Export, Monitor, Sink, SinkOptions, Source, TableSchema, Transfer, Watch, Written};

/// A copy between two engines. Its rows are masked before they leave the source's side.
struct Relay<'a> {
    export: Box<dyn Export + 'a>,
    sink: Box<dyn Sink + 'a>,
    schemas: Vec<TableSchema>,
    /// For each table, those of its columns.
    watches: Vec<Vec<Option<Arc<Watch>>>>,
    warnings: Vec<Problem>,
}

impl CopyPlan<'_> {
    /// Refuses a destination that the copy would harm. It changes nothing.
    pub fn transfer<'a>(
        &'a self,
        source: &'a dyn Source,
        [from, to]: [&dyn Connector; 2],
    ) -> Result<Box<dyn Transfer + 'a>, Problem> {
        let transfer = if self.is_within_engine { source.transfer(self, to)? } else { self.relay(source, [from, to])? };
        self.check_kept(&transfer.kept_tables()?).map(|()| transfer)
    }

    fn relay<'a>(
        &'a self,
        source: &'a dyn Source,
        [from, to]: [&dyn Connector; 2],
    ) -> Result<Box<dyn Transfer + 'a>, Problem> {
        let (export, (schemas, warnings)) = (source.export(self)?, outgoing::schemas(self, source));
        let mut tables = Vec::new();
        for (at, (mut schema, &table)) in schemas.into_iter().zip(&self.tables).enumerate() {
            let before = schema.names();
            export.adapt(at, &mut schema)?;
            let renamed = |name: &str| {
                let column = before.iter().zip(&schema.columns).find(|(old, _)| old.as_str() == name);
                column.map_or(name, |(_, it)| it.name.as_str()).to_owned()
            };
            let provenance = self.relations[table].provenance.renamed(renamed);
            tables.push((schema, provenance));
        }
        let has_secrets =
            self.relations.iter().filter(|it| it.is_read).flat_map(|it| &it.column_masks).any(|it| it.is_secret);
        let has_raw_values = has_secrets && self.target.tier == Tier::RAW;
        let schemas = tables.iter().map(|(schema, _)| schema.clone()).collect();
        let sink = to.sink(SinkOptions { target: self.target, tables, origin: from.to_string(), has_raw_values })?;
        // Files have no keys to lose.
        let warnings = if to.database().is_some() { warnings } else { Vec::new() };
        // Some sources show their rows to the watches themselves.
        let watches = |&table: &usize| {
            let (columns, is_watched) = (source.columns(table), self.survey.infos[table].is_watched);
            let stored = self.relations[table].column_masks.iter().zip(columns).filter(|(_, it)| !it.is_generated);
            stored.map(|(how, it)| how.watch.clone().filter(|_| !is_watched && Watch::suits(&it.ty))).collect()
        };
        Ok(Box::new(Relay { export, sink, schemas, watches: self.tables.iter().map(watches).collect(), warnings }))
    }

    /// What only the last row can show.
    pub fn final_check(&self, source: &dyn Source) -> Result<(), Problem> {
        let errors = missed_paths(self.target.policy).into_iter().filter(Problem::is_error);
        let errors = errors.chain(self.sightings().filter(Problem::is_error));
        errors.chain(self.unexamined.clone()).try_for_each(Err)?;
        self.grouped.iter().try_for_each(|it| it.final_check(self))?;
        for &table in self.proven.iter().filter(|_| !source.capabilities().has_snapshot) {
            if !source.is_unchanged(table, &[])? {
                let name = &self.survey.catalog.tables[table].name;
                return Err(Code::ChangedMeanwhile
                    .error(format!("`{name}` changed during the copy"))
                    .help("run it again"));
            }
        }
        Ok(())
    }

    /// The warnings that only a finished copy can give.
    pub fn final_warnings(&self) -> Vec<Problem> {
        missed_paths(self.target.policy).into_iter().chain(self.sightings()).collect()
    }

    fn sightings(&self) -> impl Iterator<Item = Problem> {
        self.relations.iter().flat_map(|it| &it.column_masks).filter_map(|it| it.watch.as_ref()?.outcome())
    }
}

/// The JSON paths that matched nothing in all the rows masked so far.
pub(super) fn missed_paths(policy: &Policy) -> Vec<Problem> {
    let masks = policy.tags.iter().flat_map(|tag| policy.masked_tiers().map(move |tier| (tag, tag.mask(tier))));
    let problems = masks.flat_map(|(tag, mask)| {
        mask.value.missed_paths().into_iter().map(move |miss| {
            let problem = if miss.may_leak() {
                Code::JsonPathMissed.error(miss.reason())
            } else {
                Code::JsonPathMissed.warning(miss.reason())
            };
            problem.within(format!("the tag `{}`", tag.name)).at(&mask.span).help(miss.help())
        })
    });
    problems.collect()
}

impl Transfer for Relay<'_> {
    fn places(&self) -> Vec<String> {
        self.sink.places()
    }

    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        self.sink.kept_tables()
    }

    fn warnings(&self) -> Vec<Problem> {
        [self.warnings.clone(), self.sink.warnings()].concat()
    }

    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem> {
        let Relay { mut export, sink, schemas, watches, .. } = *self;
        let warnings = export.start()?;
        let mut written = sink.write(
            &Vec::from_iter(
                schemas
                    .iter()
                    .enumerate()
                    .map(|(table, schema)| Box::new(WatchedRows(export.rows(table, schema), &watches[table])) as _),
            ),
            monitor,
        )?;
        written.tables.iter_mut().enumerate().for_each(|(at, table)| table.is_partial = export.is_partial(at));
        written.warnings.extend(warnings);
        Ok(written)
    }
}
