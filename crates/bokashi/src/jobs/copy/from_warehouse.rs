//! A copy of a warehouse's tables: within its engine, or to any other place.

use std::collections::BTreeSet;
use std::path::Path;

use bokashi_engine::Provenance;
use bokashi_engine::files::{self, Staging};
use bokashi_engine::postgres::{self, Conninfo, Imported};
use bokashi_engine::warehouse::{Order, Rows, Selection, Source, Warehouse};
use bokashi_policy::{Extent, Problem, TableName, Tier};

use super::proof::SourceTable;
use super::{Job, Report, TableReport, glance};
use crate::jobs::dbt::{Classified, Reach};
use crate::jobs::place::Location;
use crate::jobs::survey::matching;
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped, key};

/// A copy that nothing in the source forbids.
struct Prepared<'a> {
    job: &'a Job<'a>,
    source: Box<dyn Source>,
    /// For each of the report's tables.
    selections: Vec<(Selection, Provenance)>,
    needs_key: bool,
}

pub(super) fn copy(job: &Job, from: &dyn Warehouse, problems: &mut Problems) -> Result<Report, Stopped> {
    let (prepared, mut report) = prepare(job, from, problems)?;
    let warnings = problems.require(match &job.to {
        Location::Warehouse(place) if is_within(job, from) => prepared.write_tables(&**place, &mut report),
        Location::Warehouse(place) => prepared.write_other_engine(&**place, &mut report),
        Location::Files(path) => prepared.write_files(path, &mut report).map(|()| Vec::new()),
        Location::Postgres(info) => prepared.write_postgres(info, &mut report),
    })?;
    problems.extend(warnings);
    Ok(report)
}

fn is_within(job: &Job, from: &dyn Warehouse) -> bool {
    matches!(&job.to, Location::Warehouse(to) if to.engine() == from.engine())
}

/// The tables that `--only` leaves.
fn chosen(job: &Job, names: &[TableName], problems: &mut Problems) -> Vec<usize> {
    let only: Vec<usize> =
        job.only.iter().flat_map(|it| problems.require(matching("--only", it, names))).flatten().collect();
    (0..names.len()).filter(|table| job.only.is_empty() || only.contains(table)).collect()
}

fn prepare<'a>(job: &'a Job, from: &dyn Warehouse, problems: &mut Problems) -> Result<(Prepared<'a>, Report), Stopped> {
    let mut source = problems.require(from.source(job.policy))?;
    let mut catalog = source.describe(true);
    let names: Vec<TableName> = catalog.tables.iter().map(|table| table.name.clone()).collect();
    let extent = Extent::Database { name: from.database(), other_schemas: source.other_schemas() };
    problems.extend(job.settings.unmatched(&names, extent));
    let chosen = chosen(job, &names, problems);
    chosen.iter().for_each(|&table| catalog.tables[table].is_read = !job.settings.empties(&names[table]));
    let Classified { catalog, classification, .. } =
        job.classifier.classify(catalog, Some(from.database()), Reach::Stored, problems);
    let masked = || chosen.iter().copied().filter(|_| job.tier != Tier::RAW);
    problems
        .extend(masked().filter_map(|it| glance::address_in_names(job.policy, &catalog.tables[it], [].into_iter())));
    problems.stop_on_error()?;
    let tables = chosen
        .iter()
        .map(|&it| SourceTable::of(&catalog.tables[it], &classification.classes[it], source.provenance(it)));
    let maskings = job.plan_masking(&Vec::from_iter(tables), &|at, _| source.is_unchanged(chosen[at]), problems)?;

    let read = Vec::from_iter(masked().filter(|&table| catalog.tables[table].is_read));
    // Rows leave a warehouse for a look only where a wildcard clears some of their columns.
    let has_wildcard = BTreeSet::from_iter(classification.cleared_by_wildcard.iter().map(|id| id.table));
    let (with_rows, by_name): (Vec<usize>, Vec<usize>) =
        read.iter().partition(|it| source.is_local() || has_wildcard.contains(it));
    let mut samples = Vec::new();
    for (tables, rows) in [(with_rows, glance::ROWS), (by_name, 0)] {
        samples.extend(tables.iter().copied().zip(problems.require(source.sample(&tables, rows))?));
    }
    problems.extend(glance::doubts(&catalog.tables, &classification, samples));

    let tier = job.overall_tier(maskings.iter()).into();
    let mut report = Report { tier, dry_run: job.request.dry_run, tables: Vec::new(), skipped: Vec::new() };
    let (mut selections, mut needs_key) = (Vec::new(), false);
    for (&table, masking) in chosen.iter().zip(maskings) {
        let (name, described, classes) =
            (names[table].to_string(), &catalog.tables[table], &classification.classes[table]);
        let is_linked = catalog.links.iter().any(|link| [link.parent.table, link.child.table].contains(&table));
        let rows = problems.require(Rows::of(&names[table], is_linked, !described.is_read, &masking.conditions))?;
        let columns = Columns {
            policy: job.policy,
            is_file: false,
            place: name.clone(),
            names: &described.columns,
            classes,
            tier: masking.applied,
        };
        let mut entry = TableReport::new(name.clone(), name, &columns, !described.is_read);
        for &column in &described.computed {
            entry.note_generated(column, is_within(job, from) && !source.recomputed_from(table, column).is_empty());
        }
        report.tables.push(TableReport { partial: matches!(rows, Rows::Where(_)), ..entry });
        if described.is_read && is_within(job, from) {
            problems.extend(columns.recomputed_raw(|column| source.recomputed_from(table, column)));
        }
        needs_key |= described.is_read && columns.needs_key();
        let selection = columns.treat(problems, |treatments| source.select(table, &treatments, rows));
        selections.extend(selection.map(|selection| (selection, masking.provenance)));
    }
    problems.stop_on_error()?;
    let all = Vec::from_iter(selections.iter().map(|(selection, _)| selection));
    let warnings = problems.require(source.review(&all, &job.to))?;
    problems.extend(warnings);
    problems.stop_on_error()?;
    if needs_key {
        let drawn = problems.require(key::given().and_then(|given| source.settle_key(given, &job.to)))?;
        problems.extend(drawn);
    }
    job.watcher.begin(all.iter().map(|selection| source.bytes(selection.table)).sum());
    Ok((Prepared { job, source, selections, needs_key }, report))
}

fn count(report: &mut Report, rows: Vec<u64>) {
    report.tables.iter_mut().zip(rows).for_each(|(table, rows)| table.rows = Some(rows));
}

impl Prepared<'_> {
    /// Whether to go on and write. The masks get their key only once nothing is left to refuse.
    fn starts(&self) -> Result<bool, Problem> {
        if self.needs_key && !self.job.request.dry_run {
            self.source.provide_key()?;
        }
        Ok(!self.job.request.dry_run)
    }

    /// Returns its warnings.
    fn write_tables(&self, to: &dyn Warehouse, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let &Job { policy, tier, overwrite, .. } = self.job;
        let order = Order { selections: &self.selections, policy, tier, overwrite, is_whole: self.job.only.is_empty() };
        let transfer = self.source.transfer(to, &order)?;
        for (table, destination) in report.tables.iter_mut().zip(transfer.destinations()) {
            (table.destination, table.cloned) = destination;
        }
        if self.starts()? {
            count(report, transfer.run(&self.job.advance(), &|| self.job.final_check())?);
        }
        Ok(transfer.warnings())
    }

    fn write_other_engine(&self, to: &dyn Warehouse, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let tables = exports.iter().zip(&self.selections).map(|(export, (_, provenance))| export.arrival(provenance));
        let import = to.import(tables.collect(), self.job.overwrite)?;
        report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if self.starts()? {
            import.run(
                &mut |index, file, output| {
                    let written = exports[index].write(file, output.format, &self.job.advance());
                    report.tables[index].rows = Some(written.map_err(|problem| problem.within(&exports[index].name))?);
                    Ok(())
                },
                &|| self.job.final_check(),
            )?;
        }
        Ok(import.warnings())
    }

    fn write_files(&self, to: &Path, report: &mut Report) -> Result<(), Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let names = Vec::from_iter(exports.iter().map(|it| it.name.to_string()));
        let destination = files::Destination::for_tables(&names, to, self.job.write_options(report))?;
        report.place_in(&destination);
        if !self.starts()? {
            return Ok(());
        }
        let (mut staging, mut rows) = (Staging::begin(&destination)?, Vec::new());
        for ((export, output), (_, provenance)) in exports.iter().zip(&destination.outputs).zip(&self.selections) {
            let types = Vec::from_iter(export.types.iter().map(postgres::column_type));
            let written = staging
                .write(output, (provenance, &types), |file| export.write(file, output.format, &self.job.advance()));
            rows.push(written.map_err(|problem| problem.within(&export.name))?);
        }
        count(report, rows);
        self.job.final_check()?;
        staging.commit()
    }

    fn write_postgres(&self, to: &Conninfo, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let tables = Vec::from_iter(exports.iter().zip(&self.selections).map(|(export, (_, provenance))| Imported {
            name: &export.name,
            columns: &export.columns,
            types: export.types.clone(),
            recorded_types: &[],
            provenance,
            rows: export,
            with_rows: true,
        }));
        let destination = postgres::Destination::open(to, Imported::contents(&tables)?, self.job.overwrite)?;
        report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if !self.starts()? {
            return Ok(Vec::new());
        }
        let written = destination.import(&tables, &report.tier, &self.job.advance(), &|| self.job.final_check())?;
        count(report, written.rows);
        Ok(written.warnings)
    }
}
