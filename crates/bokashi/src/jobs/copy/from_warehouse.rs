//! A copy of a warehouse's tables: within its engine, or to any other place.

use std::path::Path;

use bokashi_engine::files::{self, Staging};
use bokashi_engine::postgres::{self, Conninfo, Imported};
use bokashi_engine::warehouse::{Order, Rows, Selection, Source, Warehouse};
use bokashi_policy::{Problem, Severity, TableName};

use super::{Job, Report, TableReport};
use crate::jobs::dbt::{Classified, Reach};
use crate::jobs::place::Location;
use crate::jobs::scan::{GLANCE, doubts};
use crate::jobs::survey::matching;
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped, key};

/// A copy that nothing in the source forbids.
struct Prepared<'a> {
    job: &'a Job<'a>,
    source: Box<dyn Source>,
    /// With the tier that its rows will have, for each of the report's tables.
    selections: Vec<(Selection, &'a str)>,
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
fn chosen(job: &Job, from: &dyn Warehouse, names: &[TableName], problems: &mut Problems) -> Vec<usize> {
    let subset = job.settings.subset.iter().map(|(pattern, _)| ("copy.subset", pattern));
    for (setting, pattern) in job.settings.empty.iter().map(|pattern| ("copy.empty", pattern)).chain(subset) {
        let (wanted, span) = (&pattern.value, &pattern.span);
        let Err(problem) = matching(setting, wanted, names).map_err(|problem| problem.at(span)) else { continue };
        // The setting may be for a schema that this copy does not cover, or may misspell one that it does.
        if names.iter().any(|name| wanted.allows_schema_of(name)) {
            problems.add(problem);
        } else if let Some(namesake) = names.iter().find(|name| wanted.names_same_table_as(name)) {
            let is_covered = from.is_whole_database() && wanted.allows_database(from.database());
            let severity = if is_covered { Severity::Error } else { Severity::Warning };
            problems.add(Problem { severity, ..problem }.help(format!("did you mean `{namesake}`?")));
        }
    }
    let only: Vec<usize> =
        job.only.iter().flat_map(|it| problems.require(matching("--only", it, names))).flatten().collect();
    (0..names.len()).filter(|table| job.only.is_empty() || only.contains(table)).collect()
}

fn prepare<'a>(job: &'a Job, from: &dyn Warehouse, problems: &mut Problems) -> Result<(Prepared<'a>, Report), Stopped> {
    let mut source = problems.require(from.source(job.policy))?;
    let mut catalog = source.describe(true);
    let names: Vec<TableName> = catalog.tables.iter().map(|table| table.name.clone()).collect();
    let mut tables = Vec::new();
    for table in chosen(job, from, &names, problems) {
        let held = problems.require(job.masked_to(source.copied_at(table).as_deref()))?;
        let is_linked = catalog.links.iter().any(|link| [link.parent.table, link.child.table].contains(&table));
        let rows = match problems.require(Rows::of(&names[table], is_linked, &job.settings))? {
            Rows::Where(_) if held.is_some() => Rows::All,
            rows => rows,
        };
        catalog.tables[table].is_read = !matches!(rows, Rows::None);
        tables.push((table, held, rows));
    }
    let unrecorded = tables.iter().filter(|(table, ..)| source.copied_at(*table).is_none());
    problems.extend(job.taken_on_trust(unrecorded.map(|(table, ..)| &names[*table])));
    let Classified { catalog, classification, .. } =
        job.classifier.classify(catalog, Some(from.database()), Reach::Stored, problems);
    problems.stop_on_error()?;

    let raw = tables.iter().filter(|(table, held, _)| catalog.tables[*table].is_read && job.is_masking(*held));
    let raw = Vec::from_iter(raw.map(|(table, ..)| *table));
    // In a copy, no raw row leaves a warehouse, so there it goes by names alone.
    let sampled = raw.iter().zip(problems.require(source.sample(&raw, if source.is_local() { GLANCE } else { 0 }))?);
    problems.extend(doubts(sampled.map(|(&it, columns)| (&names[it], &classification.classes[it][..], columns))));

    let tier = job.resulting_tier(tables.iter().map(|(_, held, _)| *held)).into();
    let mut report = Report { tier, dry_run: job.request.dry_run, tables: Vec::new(), skipped: Vec::new() };
    let (mut selections, mut needs_key) = (Vec::new(), false);
    for (table, held, rows) in tables {
        let (name, described, classes) =
            (names[table].to_string(), &catalog.tables[table], &classification.classes[table]);
        let columns = Columns {
            policy: job.policy,
            place: name.clone(),
            names: &described.columns,
            classes,
            tier: job.applied(held),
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
        selections.extend(selection.map(|selection| (selection, job.resulting_tier([held]))));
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
            count(report, transfer.run(&self.job.advance())?);
        }
        Ok(transfer.warnings())
    }

    fn write_other_engine(&self, to: &dyn Warehouse, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let tables = exports.iter().zip(&self.selections).map(|(export, (_, tier))| export.arrival(tier));
        let import = to.import(tables.collect(), self.job.overwrite)?;
        report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if self.starts()? {
            import.run(&mut |index, mut file, output| {
                let written = exports[index].write(&mut file, output.format, &self.job.advance());
                report.tables[index].rows = Some(written.map_err(|problem| problem.within(&exports[index].name))?);
                Ok(())
            })?;
        }
        Ok(import.warnings())
    }

    fn write_files(&self, to: &Path, report: &mut Report) -> Result<(), Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let (names, request) = (Vec::from_iter(exports.iter().map(|it| it.name.to_string())), self.job.request);
        let destination = files::Destination::for_tables(&names, to, request.format, request.replace)?;
        for (table, output) in report.tables.iter_mut().zip(&destination.outputs) {
            table.destination = output.path.display().to_string();
        }
        if !self.starts()? {
            return Ok(());
        }
        let (mut staging, mut rows) = (Staging::begin(&destination)?, Vec::new());
        for (index, (export, output)) in exports.iter().zip(&destination.outputs).enumerate() {
            let written = export.write(&mut staging.create(index)?, output.format, &self.job.advance());
            rows.push(written.map_err(|problem| problem.within(&export.name))?);
            staging.record(
                index,
                self.selections[index].1,
                export.types.iter().map(postgres::column_type).collect(),
            )?;
        }
        count(report, rows);
        staging.commit()
    }

    fn write_postgres(&self, to: &Conninfo, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let exports = Vec::from_iter(self.selections.iter().map(|(selection, _)| self.source.export(selection)));
        let tables = Vec::from_iter(exports.iter().map(|export| Imported {
            name: &export.name,
            columns: &export.columns,
            types: export.types.clone(),
            recorded_types: None,
            rows: export,
            with_rows: true,
        }));
        let destination = postgres::Destination::open(to, Imported::contents(&tables)?, self.job.overwrite)?;
        report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if !self.starts()? {
            return Ok(Vec::new());
        }
        let written = destination.import(&tables, &report.tier, &self.job.advance())?;
        count(report, written.rows);
        Ok(written.warnings)
    }
}
