//! A copy that holds what one tier may see.

mod report;

use std::path::{Path, PathBuf};

use bokashi_connector::copy::{CopyRequest, plan_copy};
use bokashi_connector::{Format, Monitor, Overwrite, ReadOptions, SourceOptions};
use bokashi_policy::{Code, NamedCopy, Policy, Problem, TablePattern, Tier};
pub use report::{ColumnReport, Report, TableReport};

use super::dbt::{Artifacts, Classifier, ClassifyScope};
use super::place::Place;
use super::project::Project;
use super::{Problems, Stopped, key};

pub struct Request {
    /// Without `to`, the name of one of the policy's `copies`.
    pub from: PathBuf,
    pub to: Option<PathBuf>,
    pub tier: Option<String>,
    pub only: Vec<String>,
    pub format: Option<Format>,
    pub replace: bool,
    pub destroy: Option<String>,
    pub rows_only: bool,
    pub dry_run: bool,
    pub read: ReadOptions,
}

/// Is told how far a copy has come, in bytes of the source.
pub trait Watcher: Sync {
    fn begin(&self, bytes: u64);
    fn advance(&self, bytes: u64);
}

pub fn copy(
    project: &Project,
    request: &Request,
    watcher: &dyn Watcher,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    drop(std::thread::Builder::new().spawn(bokashi_scan::prepare_rules));
    let (policy, name) = (&project.policy, request.from.to_string_lossy());
    let named = problems.require(request.to.is_none().then(|| named_copy(policy, &name)).transpose())?;
    let places = match (named, &request.to) {
        (Some(it), _) => [&it.from, &it.to].map(|place| Place::of_named_copy(it, place, project)),
        (None, to) => {
            [Some(&request.from), to.as_ref()].map(|place| Place::resolve(place.unwrap_or(&request.from), project))
        }
    };
    let [from, to] = places;
    let (from, mut to) = (problems.require(from)?, problems.require(to)?);
    if let Some(dump) = to.connector.as_sql_file().and_then(|file| from.connector.dump_in(file)) {
        to.connector = dump;
    }
    let only = request.only.iter().map(|pattern| TablePattern::parse(pattern)).collect::<Result<Vec<_>, _>>();
    let only = problems.require(only)?;
    problems.require(named.map_or(Ok(()), |_| refuse_widening(request)))?;
    let only = named.map_or(only, |it| it.only.clone());
    let tier = problems.require(request.tier.as_deref().map(|name| policy.tier(name)).transpose())?;
    let settings = problems.require(policy.copy_settings(named))?;
    let after = named.iter().flat_map(|it| &it.after).map(|file| script(&project.folder, file));
    let after = problems.require(after.collect::<Result<Vec<_>, _>>())?;
    let wanted = CopyRequest {
        policy,
        from: &*from.connector,
        to: &*to.connector,
        tier: tier.or(named.and_then(|it| it.tier)).or(to.holds).unwrap_or(policy.last_tier()),
        holds: to.holds,
        only: &only,
        settings: &settings,
        is_only_exact: named.is_some(),
        name: named.map(|_| &*name),
        own_key: named.filter(|it| it.has_own_key).map(|_| &*name),
        is_rows_only: request.rows_only,
        after: &after,
        is_said_to_be_masked: from.holds.is_some_and(|tier| tier != Tier::RAW),
        overwrite: problems.require(overwrite(request, &to))?,
        format: request.format,
        key: problems.require(key::given())?,
        open_model: &|name| bokashi_model::open(name, &project.folder),
        is_dry: request.dry_run,
    };
    let classifier = problems.require(Classifier::open(project, &from.targets, &Artifacts::default()))?;
    let options = SourceOptions { only: &only, read: request.read, with_classes: true, ..classifier.source_options() };
    let mut source = problems.require(from.connector.source(&options))?;
    let classify = &mut |catalog, problems: &mut Problems| {
        let classified = classifier.classify(catalog, from.connector.database(), ClassifyScope::Stored, problems);
        (classified.catalog, classified.classification)
    };
    let plan = plan_copy(&wanted, &mut *source, classify, problems)?;
    let transfer = problems.require(plan.transfer(&*source, [wanted.from, wanted.to]))?;
    problems.extend(transfer.warnings());
    let mut report = Report::of(&plan, &*source, &*transfer);
    if request.dry_run {
        return Ok(report);
    }
    let read = (0..plan.relations.len()).filter(|&it| plan.relations[it].is_read && plan.unchanged(it).is_none());
    watcher.begin(read.map(|table| plan.survey.infos[table].bytes).sum());
    let monitor = Monitor { progress: &|bytes| watcher.advance(bytes), final_check: &|| plan.final_check(&*source) };
    let written = problems.require(transfer.run(monitor))?;
    report.count(&written.tables);
    problems.extend(written.warnings.into_iter().chain(plan.final_warnings()));
    let deed = report.deed(named.map(|_| &*name), [&from, &to].map(|it| it.connector.to_string()));
    problems.extend(
        [from, to]
            .iter()
            .filter_map(|it| crate::live::audit::unrecorded(it.connector.record_copy(&project.policy, &deed))),
    );
    Ok(report)
}

fn named_copy<'p>(policy: &'p Policy, name: &str) -> Result<&'p NamedCopy, Problem> {
    // It may be a URL with a password.
    if policy.copies.is_empty() || name.contains([':', '/', '=']) {
        let problem = Code::InvalidArgument.error("the copy has no destination");
        return Err(problem.help("write `copy FROM TO`, or name one of the policy's `copies`"));
    }
    policy.named_copy(name)
}

/// What such a copy holds has been reviewed with the policy.
fn refuse_widening(request: &Request) -> Result<(), Problem> {
    let problem = Code::InvalidArgument.error("a named copy takes its `tier` and `only` from the policy");
    if request.tier.is_none() && request.only.is_empty() { Ok(()) } else { Err(problem.help("edit them there")) }
}

/// With its name.
fn script(folder: &Path, file: &str) -> Result<(String, String), Problem> {
    let text = std::fs::read_to_string(folder.join(file)).map_err(|cause| {
        Code::CannotRead
            .error(format!("cannot read `{file}` of `after`: {cause}"))
            .help("give its path from the policy, and save it as UTF-8")
    })?;
    Ok((file.into(), text.trim_start_matches('\u{feff}').into()))
}

fn overwrite(request: &Request, to: &Place) -> Result<Overwrite, Problem> {
    match (to.connector.database(), &request.destroy) {
        (Some(_), _) if request.format.is_some() => {
            Err(Code::InvalidArgument.error("`--format` is for files").help("leave it out"))
        }
        (Some(database), Some(name)) if name.eq_ignore_ascii_case(database) => Ok(Overwrite::Everything),
        (_, Some(name)) => Err(Code::InvalidArgument
            .error(format!("`--destroy {name}` does not name the destination's database"))
            .help("check FROM and TO")),
        (_, None) if request.replace => Ok(Overwrite::EarlierCopy),
        (_, None) => Ok(Overwrite::Nothing),
    }
}
