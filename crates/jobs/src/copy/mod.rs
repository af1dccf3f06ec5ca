//! A copy that holds what one tier may see.

mod report;

use std::path::PathBuf;

use bokashi_connector::copy::{CopyRequest, plan_copy};
use bokashi_connector::{Format, Monitor, Overwrite, ReadOptions, SourceOptions};
use bokashi_policy::{Code, Problem, TablePattern, Tier};
pub use report::{ColumnReport, Report, TableReport};

use super::dbt::{Artifacts, Classifier, ClassifyScope};
use super::place::Place;
use super::project::Project;
use super::{Problems, Stopped, key};

pub struct Request {
    pub from: PathBuf,
    pub to: PathBuf,
    pub tier: Option<String>,
    pub only: Vec<String>,
    pub format: Option<Format>,
    pub replace: bool,
    pub destroy: Option<String>,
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
    let from = problems.require(Place::resolve(&request.from, project))?;
    let to = problems.require(Place::resolve(&request.to, project))?;
    let only = request.only.iter().map(|pattern| TablePattern::parse(pattern)).collect::<Result<Vec<_>, _>>();
    let (policy, only) = (&project.policy, problems.require(only)?);
    let tier = problems.require(request.tier.as_deref().map(|name| policy.tier(name)).transpose())?;
    let wanted = CopyRequest {
        policy,
        from: &*from.connector,
        to: &*to.connector,
        tier: tier.or(to.holds).unwrap_or(policy.last_tier()),
        holds: to.holds,
        only: &only,
        is_said_to_be_masked: from.holds.is_some_and(|tier| tier != Tier::RAW),
        overwrite: problems.require(overwrite(request, &to))?,
        format: request.format,
        key: problems.require(key::given())?,
        is_dry: request.dry_run,
    };
    problems.require(policy.copy.as_ref().map_err(Problem::clone))?;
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
    let read = plan.survey.infos.iter().zip(&plan.relations).filter(|(_, relation)| relation.is_read);
    watcher.begin(read.map(|(info, _)| info.bytes).sum());
    let monitor = Monitor { progress: &|bytes| watcher.advance(bytes), final_check: &|| plan.final_check(&*source) };
    let written = problems.require(transfer.run(monitor))?;
    report.count(&written.tables);
    problems.extend(written.warnings.into_iter().chain(plan.final_warnings()));
    Ok(report)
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
