//! A copy that holds what one tier may see.

use std::path::PathBuf;

use bokashi_engine::files::{Destination, Format, MaskedTable, Output, ReadOptions, Staging};
use bokashi_policy::{Class, CopySettings, Policy, Problem, TableName, TablePattern, Tier};
use serde::Serialize;

use super::place::Place;
use super::project::Project;
use super::survey::{Classified, Survey};
use super::{Problems, Stopped, key};

pub struct Request {
    pub from: PathBuf,
    pub to: PathBuf,
    pub tier: Option<String>,
    pub only: Vec<String>,
    pub format: Option<Format>,
    pub replace: bool,
    pub dry_run: bool,
    pub read: ReadOptions,
}

/// Is told how far a copy has come, in bytes of the source.
pub trait Watcher: Sync {
    fn begin(&self, bytes: u64);
    fn table(&self, name: &TableName);
    fn advance(&self, bytes: u64);
}

#[derive(Serialize)]
pub struct Report {
    pub tier: String,
    pub dry_run: bool,
    pub tables: Vec<TableReport>,
    /// What is in the source folder and is no table.
    pub skipped: Vec<String>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: String,
    pub source: String,
    pub destination: String,
    /// Unknown in a dry run.
    pub rows: Option<u64>,
    /// Whether `copy.empty` leaves its rows out.
    pub emptied: bool,
    pub columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
pub struct ColumnReport {
    pub column: String,
    /// `clear`, a tag's name, or nothing if no rule covers it.
    pub tag: Option<String>,
    pub mask: String,
}

pub fn copy(
    project: &Project,
    request: &Request,
    watcher: &dyn Watcher,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let policy = &project.policy;
    let from = problems.require(Place::resolve(&request.from, project))?;
    let to = problems.require(Place::resolve(&request.to, project))?;
    let (held, applied) = problems.require(tiers(policy, request.tier.as_deref(), &from, &to))?;
    let only = problems
        .require(request.only.iter().map(|pattern| TablePattern::parse(pattern)).collect::<Result<Vec<_>, _>>())?;
    let settings = problems.require(policy.copy.clone())?;
    let given_key = problems.require(key::given())?;
    let key = problems.require(given_key.clone().map_or_else(key::drawn, Ok))?;

    let survey = Survey::of(policy, &from.path, &only, request.read, problems)?;
    let masked: Vec<MaskedTable> =
        survey.tables.iter().filter_map(|table| table.mask(policy, applied, &key, problems)).collect();
    let names = || survey.tables.iter().map(|table| &table.table.file.name);
    if from.holds.is_none() {
        problems.extend(names().filter_map(|name| unfilterable(&settings, name)));
    }
    let unused =
        settings.empty.iter().filter(|it| !survey.listing.tables.iter().any(|file| empties(&it.value, &file.name)));
    problems.extend(
        unused.map(|it| {
            Problem::warning(format!("`copy.empty` names `{}`, which is no file here", it.value)).at(&it.span)
        }),
    );
    problems.stop_on_error()?;
    let files: Vec<_> = survey.tables.iter().map(|table| &table.table.file).collect();
    let destination =
        problems.require(Destination::plan(&survey.listing, &files, &to.path, request.format, request.replace))?;
    let mut classes = survey.tables.iter().flat_map(|table| &table.classes);
    if given_key.is_none() && classes.any(|&class| policy.mask_for(class, applied).is_keyed()) {
        problems.add(key::drawn_warning());
    }

    let reports = survey
        .tables
        .iter()
        .zip(&destination.outputs)
        .map(|(table, output)| describe(policy, &settings, applied, table, output));
    let mut tables: Vec<TableReport> = reports.collect();
    if !request.dry_run {
        watcher.begin(files.iter().map(|file| file.bytes).sum());
        let staging = problems.require(Staging::begin(&destination))?;
        for (index, report) in tables.iter_mut().enumerate() {
            watcher.table(&files[index].name);
            let write = |file| {
                masked[index].write(file, &destination.outputs[index], !report.emptied, &|bytes| watcher.advance(bytes))
            };
            report.rows = Some(problems.require(staging.create(index).and_then(write))?);
        }
        problems.require(staging.commit())?;
    }
    let skipped = survey.listing.skipped.iter().map(|path| path.display().to_string()).collect();
    Ok(Report { tier: policy.tier_name(held).into(), dry_run: request.dry_run, tables, skipped })
}

/// The tier that the copy will hold, and the one whose masks it applies: `raw`, which is none, if
/// the source is masked already.
fn tiers(policy: &Policy, asked: Option<&str>, from: &Place, to: &Place) -> Result<(Tier, Tier), Problem> {
    let tier = asked.map_or(Ok(to.holds.unwrap_or(policy.last_tier())), |name| policy.tier(name))?;
    let name = |tier| policy.tier_name(tier);
    match (from.holds.filter(|&held| held != Tier::RAW), to.holds) {
        (_, Some(allowed)) if tier < allowed => {
            Err(Problem::error(format!("the destination holds `{}`, and `{}` shows more", name(allowed), name(tier)))
                .help("leave out `--tier`"))
        }
        (Some(held), _) if held < tier => {
            let message = format!(
                "the source is a `{}` copy and is never masked again, so it cannot give `{}`",
                name(held),
                name(tier)
            );
            Err(Problem::error(message).help(format!("copy from the raw data, or pass `--tier {}`", name(held))))
        }
        (Some(held), _) => Ok((held, Tier::RAW)),
        (None, _) => Ok((tier, tier)),
    }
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

fn describe(policy: &Policy, settings: &CopySettings, tier: Tier, source: &Classified, output: &Output) -> TableReport {
    let file = &source.table.file;
    let columns = source.table.columns.iter().zip(&source.classes).map(|(name, &class)| ColumnReport {
        column: name.to_string(),
        tag: match class {
            Class::Tagged(tag) => Some(policy.tag(tag).name.clone()),
            Class::Clear => Some("clear".into()),
            Class::Unclassified => None,
        },
        mask: policy.mask_for(class, tier).to_string(),
    });
    TableReport {
        table: file.name.to_string(),
        source: file.path.display().to_string(),
        destination: output.path.display().to_string(),
        rows: None,
        emptied: settings.empty.iter().any(|it| empties(&it.value, &file.name)),
        columns: columns.collect(),
    }
}
