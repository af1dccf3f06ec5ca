//! A copy of files, to files or to a database.

use std::path::Path;

use bokashi_engine::files::{Destination, FileTable, MaskedTable, Staging};
use bokashi_engine::postgres::{self, Conninfo, Imported};
use bokashi_engine::warehouse::{Arrival, Warehouse};
use bokashi_mask::{Mask, Type};
use bokashi_policy::{Class, Extent, Problem, TableName, Tier};

use super::proof::{SourceTable, TableMasking};
use super::{Job, Report, TableReport, glance};
use crate::jobs::place::Location;
use crate::jobs::survey::{FileSurvey, SurveyedFile};
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped, key};

/// A copy that nothing in the source forbids.
struct Prepared<'a> {
    job: &'a Job<'a>,
    survey: &'a FileSurvey,
    maskings: &'a [TableMasking<'a>],
    masked: Vec<MaskedTable<'a>>,
}

pub(super) fn copy(job: &Job, from: &Path, problems: &mut Problems) -> Result<Report, Stopped> {
    let survey = FileSurvey::of(&job.classifier, from, &job.only, job.request.read, problems)?;
    let names = Vec::from_iter(survey.listing.tables.iter().map(|file| file.name.clone()));
    problems
        .extend(job.settings.unmatched(&names, if survey.listing.is_folder() { Extent::Folder } else { Extent::File }));
    let (catalog, classification) = (&survey.catalog, &survey.classification);
    let tables = Vec::from_iter(survey.files.iter().map(|SurveyedFile { position, table, classes }| SourceTable {
        is_read: !job.settings.empties(&table.file.name),
        ..SourceTable::of(&catalog.tables[*position], classes, table.provenance.clone())
    }));
    let maskings = job.plan_masking(&tables, &|at, masks| has_masks(&survey.files[at].table, masks), problems)?;
    let files = || survey.files.iter().zip(&maskings);
    let columns: Vec<Columns> = files().map(|(file, masking)| file.columns(job.policy, masking.applied)).collect();
    let key = key::for_copy(None, columns.iter().any(Columns::needs_key), problems)?;
    let masked = survey.files.iter().zip(&columns);
    let masked = masked.filter_map(|(file, columns)| columns.treat(problems, |it| file.table.mask(&it, &key)));
    let masked: Vec<MaskedTable> = masked.collect();
    let read = || files().zip(&tables).filter(|(_, table)| table.is_read).map(|(file, _)| file);
    problems.extend(read().filter_map(|(file, masking)| unfilterable(&file.table.file.name, masking)));
    problems.extend(survey.files.iter().filter(|_| job.tier != Tier::RAW).filter_map(|file| {
        glance::address_in_names(job.policy, &catalog.tables[file.position], file.table.file.names_in_path())
    }));
    problems.stop_on_error()?;

    let with_clear = read().filter(|(file, _)| job.tier != Tier::RAW && file.classes.contains(&Class::Clear));
    // A file that cannot be read fails the copy itself.
    let samples = with_clear.filter_map(|(file, _)| Some((file.position, file.table.sample(glance::ROWS).ok()?)));
    problems.extend(glance::doubts(&catalog.tables, classification, samples.collect()));
    problems.stop_on_error()?;

    let describe = |((file, columns), table): ((&SurveyedFile, &Columns), &SourceTable)| {
        TableReport::new(table.name.to_string(), file.table.file.path.display().to_string(), columns, !table.is_read)
    };
    let mut report = Report {
        tier: job.overall_tier(read().map(|(_, masking)| masking)).into(),
        dry_run: job.request.dry_run,
        tables: survey.files.iter().zip(&columns).zip(&tables).map(describe).collect(),
        skipped: survey.listing.skipped().collect(),
    };
    job.watcher.begin(survey.files.iter().map(|file| file.table.file.bytes).sum());
    let prepared = Prepared { job, survey: &survey, maskings: &maskings, masked };
    let warnings = problems.require(match &job.to {
        Location::Files(path) => prepared.write_files(path, &mut report).map(|()| Vec::new()),
        Location::Postgres(info) => prepared.write_postgres(info, &mut report),
        Location::Warehouse(place) => prepared.write_warehouse(&**place, &mut report),
    })?;
    problems.extend(warnings);
    Ok(report)
}

/// A file's checksum was tested as it was opened. Format 1 recorded no masks, so there its values must show them.
fn has_masks(file: &FileTable, masks: &[(usize, &Mask)]) -> Result<bool, Problem> {
    if file.provenance.as_ref().is_some_and(|it| it.masks.is_some()) {
        return Ok(true);
    }
    let columns = file.sample(glance::ROWS)?;
    Ok(masks.iter().all(|(at, mask)| columns[*at].could_come_from(mask)))
}

impl Prepared<'_> {
    fn write_files(&self, to: &Path, report: &mut Report) -> Result<(), Problem> {
        let tables = Vec::from_iter(self.masked.iter().zip(report.tables.iter().map(|table| table.emptied)));
        let destination = Destination::for_files(&self.survey.listing, &tables, to, self.job.write_options(report))?;
        report.place_in(&destination);
        if report.dry_run {
            return Ok(());
        }
        let mut staging = Staging::begin(&destination)?;
        for output in &destination.outputs {
            let (table, masked) = (&mut report.tables[output.table], &self.masked[output.table]);
            let recorded =
                (&self.maskings[output.table].provenance, &self.survey.files[output.table].table.recorded_types[..]);
            let rows = staging
                .write(output, recorded, |file| masked.write(file, output, !table.emptied, &self.job.advance()))?;
            *table.rows.get_or_insert(0) += rows;
        }
        self.job.final_check()?;
        staging.commit()
    }

    /// Returns its warnings.
    fn write_postgres(&self, to: &Conninfo, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let mut files = Vec::new();
        for (at, (SurveyedFile { table, .. }, entry)) in self.survey.files.iter().zip(&mut report.tables).enumerate() {
            files.push(Imported {
                name: &table.file.name,
                columns: &table.columns,
                types: table.types(),
                recorded_types: &table.recorded_types,
                provenance: &self.maskings[at].provenance,
                rows: &self.masked[at],
                with_rows: !entry.emptied,
            });
            entry.destination = to.to_string();
        }
        let destination = postgres::Destination::open(to, Imported::contents(&files)?, self.job.overwrite)?;
        if report.dry_run {
            return Ok(Vec::new());
        }
        let written = destination.import(&files, &report.tier, &self.job.advance(), &|| self.job.final_check())?;
        report.tables.iter_mut().zip(written.rows).for_each(|(table, rows)| table.rows = Some(rows));
        Ok(written.warnings)
    }

    /// Returns its warnings.
    fn write_warehouse(&self, to: &dyn Warehouse, report: &mut Report) -> Result<Vec<Problem>, Problem> {
        let arrival = |(SurveyedFile { table, .. }, masking): (&SurveyedFile, &TableMasking)| {
            let mut types = table.types();
            for (ty, recorded) in types.iter_mut().zip(&table.recorded_types) {
                *ty = Type::parse(recorded).unwrap_or(Type::TEXT);
            }
            let provenance = masking.provenance.clone();
            Arrival { name: table.file.name.clone(), columns: table.columns.clone(), types, provenance }
        };
        let import =
            to.import(self.survey.files.iter().zip(self.maskings).map(arrival).collect(), self.job.overwrite)?;
        report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
        if !report.dry_run {
            import.run(
                &mut |index, file, output| {
                    let table = &mut report.tables[index];
                    let written = self.masked[index].write(file, output, !table.emptied, &self.job.advance());
                    written.map(|rows| table.rows = Some(rows))
                },
                &|| self.job.final_check(),
            )?;
        }
        Ok(import.warnings())
    }
}

/// Copying every row of a table that the policy narrows would expose more than was asked.
fn unfilterable(table: &TableName, masking: &TableMasking) -> Option<Problem> {
    let (pattern, _) = masking.conditions.first()?;
    let problem = Problem::error(format!("`copy.subset` filters `{table}` with SQL, which cannot run on a file"));
    Some(
        problem
            .at(&pattern.span)
            .help("filter the file first and use a policy without this entry, or leave the table out with `--only`"),
    )
}
