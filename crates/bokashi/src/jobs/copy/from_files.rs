//! A copy of files, to files or to a database.

use std::path::Path;

use bokashi_engine::files::{Destination, MaskedTable, Staging};
use bokashi_engine::postgres::{self, Conninfo, Imported};
use bokashi_engine::warehouse::{Arrival, Warehouse};
use bokashi_mask::Type;
use bokashi_policy::{Class, CopySettings, Problem, TableName, TablePattern};

use super::{Job, Report, TableReport};
use crate::jobs::place::Location;
use crate::jobs::scan::{GLANCE, doubts};
use crate::jobs::survey::{FileSurvey, SurveyedFile};
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped, key};

pub(super) fn copy(job: &Job, from: &Path, problems: &mut Problems) -> Result<Report, Stopped> {
    let survey = FileSurvey::of(&job.classifier, from, &job.only, job.request.read, problems)?;
    let held = survey.files.iter().map(|file| job.masked_to(file.table.provenance.as_ref().map(|it| it.tier.as_str())));
    let held = problems.require(held.collect::<Result<Vec<_>, _>>())?;
    let unrecorded = survey.files.iter().filter(|file| file.table.provenance.is_none());
    problems.extend(job.taken_on_trust(unrecorded.map(|file| file.table.file.path.display())));
    let files = || survey.files.iter().zip(&held);
    let columns: Vec<Columns> = files().map(|(file, &held)| file.columns(job.policy, job.applied(held))).collect();
    let key = key::for_copy(None, columns.iter().any(Columns::needs_key), problems)?;
    let masked = survey
        .files
        .iter()
        .zip(&columns)
        .filter_map(|(file, columns)| columns.treat(problems, |it| file.table.mask(&it, &key)));
    let masked: Vec<MaskedTable> = masked.collect();
    problems.extend(
        files()
            .filter(|(_, held)| held.is_none())
            .filter_map(|(file, _)| unfilterable(&job.settings, &file.table.file.name)),
    );
    let unused =
        job.settings.empty.iter().filter(|it| !survey.listing.tables.iter().any(|file| empties(&it.value, &file.name)));
    problems.extend(
        unused.map(|it| {
            Problem::warning(format!("`copy.empty` names `{}`, which is no file here", it.value)).at(&it.span)
        }),
    );
    problems.stop_on_error()?;

    let raw = files().filter(|(file, held)| job.is_masking(**held) && file.classes.contains(&Class::Clear));
    // A file that cannot be read fails the copy itself.
    let sampled = raw.filter_map(|(it, _)| Some((&it.table.file.name, &it.classes[..], it.table.sample(GLANCE).ok()?)));
    problems.extend(doubts(sampled));

    let describe = |(SurveyedFile { table, .. }, columns): (&SurveyedFile, &Columns)| {
        let is_emptied = job.settings.empty.iter().any(|it| empties(&it.value, &table.file.name));
        TableReport::new(table.file.name.to_string(), table.file.path.display().to_string(), columns, is_emptied)
    };
    let mut report = Report {
        tier: job.resulting_tier(held.iter().copied()).into(),
        dry_run: job.request.dry_run,
        tables: survey.files.iter().zip(&columns).map(describe).collect(),
        skipped: survey.listing.skipped.iter().map(|path| path.display().to_string()).collect(),
    };
    job.watcher.begin(survey.files.iter().map(|file| file.table.file.bytes).sum());
    let warnings = problems.require(match &job.to {
        Location::Files(path) => to_files(job, &survey, &masked, path, &mut report).map(|()| Vec::new()),
        Location::Postgres(info) => to_postgres(job, &survey, &masked, info, &mut report),
        Location::Warehouse(place) => to_warehouse(job, &survey, &masked, &**place, &mut report),
    })?;
    problems.extend(warnings);
    Ok(report)
}

fn to_files(
    job: &Job,
    survey: &FileSurvey,
    masked: &[MaskedTable],
    to: &Path,
    report: &mut Report,
) -> Result<(), Problem> {
    let files: Vec<_> = survey.files.iter().map(|file| &file.table.file).collect();
    let destination = Destination::for_files(&survey.listing, &files, to, job.request.format, job.request.replace)?;
    for (table, output) in report.tables.iter_mut().zip(&destination.outputs) {
        table.destination = output.path.display().to_string();
    }
    if report.dry_run {
        return Ok(());
    }
    let mut staging = Staging::begin(&destination)?;
    for (index, table) in report.tables.iter_mut().enumerate() {
        table.rows = Some(masked[index].write(
            staging.create(index)?,
            &destination.outputs[index],
            !table.emptied,
            &job.advance(),
        )?);
        if let Some(provenance) = &survey.files[index].table.provenance {
            staging.record(index, &report.tier, provenance.types.clone())?;
        }
    }
    staging.commit()
}

/// Returns its warnings.
fn to_postgres(
    job: &Job,
    survey: &FileSurvey,
    masked: &[MaskedTable],
    to: &Conninfo,
    report: &mut Report,
) -> Result<Vec<Problem>, Problem> {
    let mut files = Vec::new();
    for ((SurveyedFile { table, .. }, rows), entry) in survey.files.iter().zip(masked).zip(&mut report.tables) {
        let recorded_types = table.provenance.as_ref().map(|it| it.types.as_slice());
        files.push(Imported {
            name: &table.file.name,
            columns: &table.columns,
            types: table.types(),
            recorded_types,
            rows,
            with_rows: !entry.emptied,
        });
        entry.destination = to.to_string();
    }
    let destination = postgres::Destination::open(to, Imported::contents(&files)?, job.overwrite)?;
    if report.dry_run {
        return Ok(Vec::new());
    }
    let written = destination.import(&files, &report.tier, &job.advance())?;
    report.tables.iter_mut().zip(written.rows).for_each(|(table, rows)| table.rows = Some(rows));
    Ok(written.warnings)
}

/// Returns its warnings.
fn to_warehouse(
    job: &Job,
    survey: &FileSurvey,
    masked: &[MaskedTable],
    to: &dyn Warehouse,
    report: &mut Report,
) -> Result<Vec<Problem>, Problem> {
    let arrival = |SurveyedFile { table, .. }: &SurveyedFile| {
        let mut types = table.types();
        for (ty, recorded) in types.iter_mut().zip(table.provenance.iter().flat_map(|it| &it.types)) {
            *ty = Type::parse(recorded).unwrap_or(Type::TEXT);
        }
        Arrival { name: table.file.name.clone(), columns: table.columns.clone(), types, tier: report.tier.clone() }
    };
    let import = to.import(survey.files.iter().map(arrival).collect(), job.overwrite)?;
    report.tables.iter_mut().for_each(|table| table.destination = to.to_string());
    if !report.dry_run {
        import.run(&mut |index, file, output| {
            let table = &mut report.tables[index];
            masked[index].write(file, output, !table.emptied, &job.advance()).map(|rows| table.rows = Some(rows))
        })?;
    }
    Ok(import.warnings())
}

/// Copying every row of a table that the policy narrows would expose more than was asked.
fn unfilterable(settings: &CopySettings, table: &TableName) -> Option<Problem> {
    let (pattern, _) = settings.subset.iter().find(|(pattern, _)| pattern.value.matches(table))?;
    let problem = Problem::error(format!("`copy.subset` filters `{table}` with SQL, which cannot run on a file"));
    Some(
        problem
            .at(&pattern.span)
            .help("filter the file first and use a policy without this entry, or leave the table out with `--only`"),
    )
}

/// `audit.*` fits every file, since a file belongs to any schema, but must not empty them all.
fn empties(pattern: &TablePattern, table: &TableName) -> bool {
    pattern.matches(table) && !pattern.is_guess_for(table)
}
