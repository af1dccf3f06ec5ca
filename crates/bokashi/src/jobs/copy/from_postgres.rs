//! A copy of a PostgreSQL database, to another or to files.

use std::path::Path;

use bokashi_engine::files::{self, Staging};
use bokashi_engine::postgres::{Column, Conninfo, Copy, Destination, MaskedTable, Relation, Selection, Source};
use bokashi_engine::warehouse::{Arrival, Warehouse};
use bokashi_policy::{Name, Problem, TableName, Tier, listed};

use super::{Job, Report, TableReport};
use crate::jobs::dbt::{Classified, Reach};
use crate::jobs::place::Location;
use crate::jobs::scan::{GLANCE, doubts};
use crate::jobs::survey::{DatabaseSurvey, matching};
use crate::jobs::{Problems, Stopped, key};

/// A copy that nothing in the source forbids.
struct Prepared<'a> {
    job: &'a Job<'a>,
    source: &'a Source,
    selection: Selection,
    masked: Vec<MaskedTable<'a>>,
    /// The relation that each of the report's tables is.
    tables: Vec<usize>,
    report: Report,
}

pub(super) fn copy(job: &Job, from: &Conninfo, problems: &mut Problems) -> Result<Report, Stopped> {
    let source = problems.require(job.policy.key_table.clone().and_then(|key_table| Source::open(from, &key_table)))?;
    let mut prepared = prepare(job, &source, problems)?;
    problems.extend(source.omissions().unwrap_or_else(|problem| vec![problem]));
    problems.stop_on_error()?;
    let warnings = problems.require(match &job.to {
        Location::Files(path) => prepared.write_files(path),
        Location::Postgres(info) => prepared.write_database(info),
        Location::Warehouse(place) => prepared.write_warehouse(&**place),
    })?;
    problems.extend(warnings);
    Ok(prepared.report)
}

fn prepare<'a>(job: &'a Job, source: &'a Source, problems: &mut Problems) -> Result<Prepared<'a>, Stopped> {
    let (relations, is_to_database) = (source.relations(), matches!(job.to, Location::Postgres(_)));
    let held = problems.require(masked_to(job, source))?;
    let selection = select(job, source, &held, problems);
    problems.stop_on_error()?;
    let is_read = source.may_read(&selection);
    let unrecorded = relations.iter().zip(&is_read).filter(|(_, is_read)| **is_read && source.holds().is_none());
    problems.extend(job.taken_on_trust(unrecorded.map(|(relation, _)| relation)));
    problems.extend(source.access_problems(&is_read, is_to_database));
    let survey = DatabaseSurvey::of(&job.classifier, source, (&is_read, Reach::Stored), problems)?;
    let columns = |relation: usize| survey.columns(relation, job.applied(held[relation]));
    let read = || (0..relations.len()).filter(|&relation| is_read[relation]);
    let key = key::for_copy(Some(source), read().any(|table| columns(table).needs_key()), problems)?;
    let masked: Vec<MaskedTable> =
        read().filter_map(|table| columns(table).treat(problems, |it| source.mask(table, it, &key))).collect();
    // An unclassified column counts as NULL, which would only add misleading refusals.
    problems.stop_on_error()?;
    if is_to_database {
        for (table, relation) in read().map(|table| (table, &relations[table])) {
            let inputs = |at: usize| relation.columns[at].inputs.iter().map(|name| relation.column(name)).collect();
            problems.extend(columns(table).recomputed_raw(|at| Option::unwrap_or_default(inputs(at))));
        }
        problems.extend(
            source
                .constraint_problems(&masked)
                .into_iter()
                .map(|(id, misfit)| columns(id.table).explain(id.column, misfit)),
        );
    }

    let has_rows = |table: usize| source.parts(table).any(|part| is_read[part]);
    let is_wanted = |table: usize| {
        is_to_database || has_rows(table) || selection.only.as_ref().is_none_or(|only| only.contains(&table))
    };
    let tables: Vec<usize> =
        (0..relations.len()).filter(|&table| relations[table].is_whole_table() && is_wanted(table)).collect();
    let raw = Vec::from_iter(tables.iter().copied().filter(|&table| has_rows(table) && job.is_masking(held[table])));
    let Classified { catalog, classification, .. } = &survey.classified;
    // What cannot be read fails the copy itself.
    let sampled = raw.iter().zip(source.sample(&raw, GLANCE).unwrap_or_default());
    problems.extend(doubts(
        sampled.map(|(&it, columns)| (&catalog.tables[it].name, &classification.classes[it][..], columns)),
    ));
    let describe = |&table: &usize| {
        let name = relations[table].to_string();
        let mut entry = TableReport::new(name.clone(), name, &columns(table), !has_rows(table));
        for (at, _) in relations[table].columns.iter().enumerate().filter(|(_, column)| column.is_generated) {
            entry.note_generated(at, is_to_database);
        }
        entry
    };
    let tier: String = job.resulting_tier(read().map(|table| held[table])).into();
    if tier != "raw" || !is_to_database {
        problems.extend(source.large_object_problems(&masked, is_to_database).unwrap_or_else(|problem| vec![problem]));
    }
    let report = Report {
        tier,
        dry_run: job.request.dry_run,
        tables: tables.iter().map(describe).collect(),
        skipped: Vec::new(),
    };
    job.watcher.begin(read().map(|table| relations[table].bytes).sum());
    Ok(Prepared { job, source, selection, masked, tables, report })
}

/// For each relation. Tables that people added to a copy may hold anything, so count as raw.
fn masked_to(job: &Job, source: &Source) -> Result<Vec<Option<Tier>>, Problem> {
    let Some((tier, wrote)) = source.holds() else { return Ok(vec![job.masked_to(None)?; source.relations().len()]) };
    source.check_unchanged()?;
    let held = job.masked_to(Some(tier))?;
    Ok(source.relations().iter().map(|relation| held.filter(|_| wrote(relation))).collect())
}

fn select(job: &Job, source: &Source, held: &[Option<Tier>], problems: &mut Problems) -> Selection {
    let relations = source.relations();
    let tables: Vec<usize> =
        (0..relations.len()).filter(|&it| relations[it].is_whole_table() || relations[it].stores_rows()).collect();
    let names: Vec<TableName> = tables.iter().map(|&table| source.name_of(&relations[table])).collect();
    let mut find = |setting, pattern, span: Option<&_>| -> Vec<usize> {
        let found = matching(setting, pattern, &names).map_err(|problem| span.into_iter().fold(problem, Problem::at));
        problems.require(found).unwrap_or_default().into_iter().map(|index| tables[index]).collect()
    };
    let mut selection = Selection {
        only: (!job.only.is_empty())
            .then(|| job.only.iter().flat_map(|pattern| find("--only", pattern, None)).collect()),
        empty: job.settings.empty.iter().flat_map(|it| find("copy.empty", &it.value, Some(&it.span))).collect(),
        filters: Vec::new(),
    };
    let mut skipped = Vec::new();
    for (pattern, filter) in &job.settings.subset {
        let (raw, masked): (Vec<usize>, _) = find("copy.subset", &pattern.value, Some(&pattern.span))
            .into_iter()
            .partition(|&table| held[table].is_none());
        selection.filters.extend(raw.into_iter().map(|table| (table, filter.clone())));
        let warning = Problem::warning("the source is a masked copy, so this condition on raw values is not applied");
        skipped.extend((!masked.is_empty()).then(|| warning.at(&pattern.span)));
    }
    problems.extend(skipped);
    selection
}

impl Prepared<'_> {
    /// Returns its warnings.
    fn write_database(&mut self, to: &Conninfo) -> Result<Vec<Problem>, Problem> {
        let destination = Destination::open(to, self.source.contents()?, self.job.overwrite)?;
        let structure = self.source.structure()?;
        let mut warnings = structure.warnings.clone();
        self.report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            let written = copy.restore(&structure, destination, &self.report.tier, &self.job.advance())?;
            for (entry, &table) in self.report.tables.iter_mut().zip(&self.tables) {
                count(entry, &copy, self.source.parts(table).map(|part| (part, written.rows[part])));
            }
            warnings.extend(copy.warning.into_iter().chain(written.warnings));
        }
        Ok(warnings)
    }

    fn write_files(&mut self, to: &Path) -> Result<Vec<Problem>, Problem> {
        let (relations, request) = (self.source.relations(), self.job.request);
        let names: Vec<String> = self.report.tables.iter().map(|table| table.table.clone()).collect();
        let destination = files::Destination::for_tables(&names, to, request.format, request.replace)?;
        for (table, output) in self.report.tables.iter_mut().zip(&destination.outputs) {
            table.destination = output.path.display().to_string();
        }
        let mut warnings = Vec::from_iter(self.underived());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            let mut staging = Staging::begin(&destination)?;
            for (index, (entry, &table)) in self.report.tables.iter_mut().zip(&self.tables).enumerate() {
                count(
                    entry,
                    &copy,
                    copy.export(table, staging.create(index)?, &destination.outputs[index], &self.job.advance())?,
                );
                staging.record(
                    index,
                    &self.report.tier,
                    relations[table].stored_columns().map(Column::standard_type).collect(),
                )?;
            }
            staging.commit()?;
            warnings.extend(copy.warning);
        }
        Ok(warnings)
    }

    fn write_warehouse(&mut self, to: &dyn Warehouse) -> Result<Vec<Problem>, Problem> {
        let arrival = |table: &Relation| Arrival {
            name: self.source.name_of(table),
            columns: table.stored_columns().map(|column| Name::new(&column.name)).collect(),
            types: table.stored_columns().map(Column::full_type).collect(),
            tier: self.report.tier.clone(),
        };
        let tables = self.tables.iter().map(|&table| arrival(&self.source.relations()[table]));
        let import = to.import(tables.collect(), self.job.overwrite)?;
        self.report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        let mut warnings = Vec::from_iter(self.underived());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            warnings.extend(copy.warning.clone());
            import.run(&mut |index, file, output| {
                let parts = copy.export(self.tables[index], file, output, &self.job.advance());
                parts.map(|parts| count(&mut self.report.tables[index], &copy, parts))
            })?;
        }
        Ok(import.warnings().into_iter().chain(warnings).collect())
    }

    /// Names what only PostgreSQL could compute afresh.
    fn underived(&self) -> Option<Problem> {
        let relations = self.source.relations();
        let generated = |table: &Relation| -> Vec<String> {
            table
                .columns
                .iter()
                .filter(|column| column.is_generated)
                .map(|column| format!("{table}.{}", column.name))
                .collect()
        };
        let views = relations.iter().filter(|it| it.is_view()).map(Relation::to_string);
        let derived = listed(self.tables.iter().flat_map(|&table| generated(&relations[table])).chain(views));
        (!derived.is_empty()).then(|| Problem::warning(format!("not copied: views and generated columns: {derived}")))
    }
}

fn count(entry: &mut TableReport, copy: &Copy, parts: impl IntoIterator<Item = (usize, u64)>) {
    let parts: Vec<(usize, u64)> = parts.into_iter().collect();
    entry.rows = Some(parts.iter().map(|(_, rows)| rows).sum());
    entry.partial = !entry.emptied && parts.iter().any(|(part, _)| copy.is_partial(*part));
}
