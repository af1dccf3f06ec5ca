//! A copy of a PostgreSQL database, to another or to files.

use std::path::Path;

use bokashi_engine::Provenance;
use bokashi_engine::files::{self, Staging};
use bokashi_engine::postgres::{
    Column, Conninfo, Copy, CopyRecord, Destination, MaskedTable, Relation, Secrets, Selection, Source,
};
use bokashi_engine::warehouse::{Arrival, Warehouse};
use bokashi_mask::{Key, Mask};
use bokashi_policy::{Extent, Name, Problem, TableName, Tier, listed};

use super::proof::{SourceTable, TableMasking};
use super::{Job, Report, TableReport, glance};
use crate::jobs::dbt::{Classified, Reach};
use crate::jobs::place::Location;
use crate::jobs::survey::{DatabaseSurvey, matching};
use crate::jobs::{Problems, Stopped, key};

/// A copy that nothing in the source forbids.
struct Prepared<'a> {
    job: &'a Job<'a>,
    source: &'a Source,
    selection: Selection,
    masked: Vec<MaskedTable<'a>>,
    /// For each column of each relation, whether or not it gives rows.
    masks: Vec<Vec<Option<Mask>>>,
    key: Key,
    /// The relation that each of the report's tables is.
    tables: Vec<usize>,
    /// What to record of each of those.
    provenances: Vec<Provenance>,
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
    let mut selection = select(job, source, problems);
    problems.stop_on_error()?;
    let is_read = source.may_read(&selection);
    problems.extend(source.access_problems(&is_read, is_to_database));
    let survey = DatabaseSurvey::of(&job.classifier, source, (&is_read, Reach::Stored), problems)?;
    let Classified { catalog, classification, .. } = &survey.classified;
    let has_rows = |table: usize| source.parts(table).any(|part| is_read[part]);
    let is_wanted = |table: usize| {
        is_to_database || has_rows(table) || selection.only.as_ref().is_none_or(|only| only.contains(&table))
    };
    let (tables, blank): (Vec<usize>, Vec<usize>) = (0..relations.len())
        .filter(|&table| relations[table].is_whole_table() && is_wanted(table))
        .partition(|&table| is_to_database || relations[table].stored_columns().next().is_some());
    let blank = Some(listed(blank.iter().map(|&table| &relations[table]))).filter(|names| !names.is_empty());
    problems.extend(blank.map(|names| Problem::warning(format!("not copied, since they store no column: {names}"))));
    let described = tables.iter().map(|&table| SourceTable {
        partitions: source.parts(table).filter(|part| *part != table).map(|part| &catalog.tables[part].name).collect(),
        ..SourceTable::of(&catalog.tables[table], &classification.classes[table], source.provenance(table))
    });
    let maskings = job.plan_masking(&Vec::from_iter(described), &|at, _| source.is_unchanged(tables[at]), problems)?;
    let masking = |relation: usize| tables.binary_search(&source.whole(relation)).ok().map(|at| &maskings[at]);
    selection.filters.retain(|(table, sql)| {
        let is_due = |it: &TableMasking| it.conditions.iter().any(|(_, due)| due == sql);
        masking(*table).is_none_or(is_due)
    });
    let columns = |relation: usize| survey.columns(relation, masking(relation).map_or(job.tier, |it| it.applied));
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

    let shown = || tables.iter().copied().filter(|_| job.tier != Tier::RAW);
    problems.extend(shown().filter_map(|it| glance::address_in_names(job.policy, &catalog.tables[it], [].into_iter())));
    let sampled = Vec::from_iter(shown().filter(|&table| has_rows(table)));
    // What cannot be read fails the copy itself.
    let samples = sampled.iter().copied().zip(source.sample(&sampled, glance::ROWS).unwrap_or_default());
    problems.extend(glance::doubts(&catalog.tables, classification, samples.collect()));
    let describe = |&table: &usize| {
        let name = relations[table].to_string();
        let mut entry = TableReport::new(name.clone(), name, &columns(table), !has_rows(table));
        for (at, _) in relations[table].columns.iter().enumerate().filter(|(_, column)| column.is_generated) {
            entry.note_generated(at, is_to_database);
        }
        entry
    };
    let tier: String = job.overall_tier(maskings.iter()).into();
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
    let provenances = maskings.iter().map(|it| it.provenance.clone()).collect();
    let masks = (0..relations.len()).map(|it| survey.masks(it, columns(it).tier, &is_read)).collect();
    Ok(Prepared { job, source, selection, masked, masks, key, tables, provenances, report })
}

fn select(job: &Job, source: &Source, problems: &mut Problems) -> Selection {
    let relations = source.relations();
    let tables: Vec<usize> =
        (0..relations.len()).filter(|&it| relations[it].is_whole_table() || relations[it].stores_rows()).collect();
    let names: Vec<TableName> = tables.iter().map(|&table| source.name_of(&relations[table])).collect();
    problems.extend(
        job.settings.unmatched(&names, Extent::Database { name: source.server().database(), other_schemas: &[] }),
    );
    let only = job.only.iter().flat_map(|pattern| problems.require(matching("--only", pattern, &names))).flatten();
    let named = || tables.iter().copied().zip(&names);
    let filters =
        |(table, name)| job.settings.conditions_for(name).into_iter().map(move |(_, sql)| (table, sql.into()));
    Selection {
        only: Some(only.map(|at| tables[at]).collect()).filter(|_| !job.only.is_empty()),
        empty: named().filter(|(_, name)| job.settings.empties(name)).map(|(table, _)| table).collect(),
        filters: named().flat_map(filters).collect(),
    }
}

impl Prepared<'_> {
    /// Returns its warnings.
    fn write_database(&mut self, to: &Conninfo) -> Result<Vec<Problem>, Problem> {
        let destination = Destination::open(to, self.source.contents()?, self.job.overwrite)?;
        let (masks, reads_rows) = (std::mem::take(&mut self.masks), !self.report.dry_run);
        let structure = self.source.structure(&Secrets { masks, key: &self.key, tables: &self.masked, reads_rows })?;
        let mut warnings = structure.warnings.clone();
        self.report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            let names = self.report.tables.iter().map(|table| table.table.clone());
            let record =
                CopyRecord { tier: self.report.tier.clone(), tables: names.zip(self.provenances.clone()).collect() };
            let written =
                copy.restore(&structure, destination, &record, &self.job.advance(), &|| self.job.final_check())?;
            for (entry, &table) in self.report.tables.iter_mut().zip(&self.tables) {
                count(entry, &copy, self.source.parts(table).map(|part| (part, written.rows[part])));
            }
            warnings.extend(copy.warning.into_iter().chain(written.warnings));
        }
        Ok(warnings)
    }

    fn write_files(&mut self, to: &Path) -> Result<Vec<Problem>, Problem> {
        let names: Vec<String> = self.report.tables.iter().map(|table| table.table.clone()).collect();
        let destination = files::Destination::for_tables(&names, to, self.job.write_options(&self.report))?;
        self.report.place_in(&destination);
        let mut warnings = Vec::from_iter(self.underived());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            let mut staging = Staging::begin(&destination)?;
            for (output, entry) in destination.outputs.iter().zip(&mut self.report.tables) {
                let (table, provenance) = (self.tables[output.table], &self.provenances[output.table]);
                let types = Vec::from_iter(self.source.relations()[table].stored_columns().map(Column::standard_type));
                let parts = staging.write(output, (provenance, &types), |file| {
                    copy.export(table, file, output, &self.job.advance())
                })?;
                count(entry, &copy, parts);
            }
            self.job.final_check()?;
            staging.commit()?;
            warnings.extend(copy.warning);
        }
        Ok(warnings)
    }

    fn write_warehouse(&mut self, to: &dyn Warehouse) -> Result<Vec<Problem>, Problem> {
        let arrival = |(table, provenance): (&Relation, &Provenance)| Arrival {
            name: self.source.name_of(table),
            columns: table.stored_columns().map(|column| Name::new(&column.name)).collect(),
            types: table.stored_columns().map(Column::full_type).collect(),
            provenance: provenance.clone(),
        };
        let tables =
            self.tables.iter().map(|&table| &self.source.relations()[table]).zip(&self.provenances).map(arrival);
        let import = to.import(tables.collect(), self.job.overwrite)?;
        self.report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        let mut warnings = Vec::from_iter(self.underived());
        if !self.report.dry_run {
            let copy = self.source.copy(&self.masked, &self.selection)?;
            warnings.extend(copy.warning.clone());
            import.run(
                &mut |index, file, output| {
                    let parts = copy.export(self.tables[index], file, output, &self.job.advance());
                    parts.map(|parts| count(&mut self.report.tables[index], &copy, parts))
                },
                &|| self.job.final_check(),
            )?;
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
