//! Proves a finished copy, by hunting its source's tagged values in all that it holds.
//!
//! ```text
//! source's tagged columns --> sieve <-- every cell, name and definition of the copy
//!                                `--> candidates <-- the source again, which confirms them
//! ```

mod hidden;
mod hunt;
mod lone_names;
mod made_up;
mod pairs;
mod report;
mod risk;
mod stand_ins;
mod whole_columns;

use std::path::Path;

use bokashi_connector::{ReadOptions, SourceOptions, Survey};
use bokashi_policy::{Code, Problem, Tier};
use pairs::Pairs;
pub use report::{ColumnReport, Find, NotHunted, Report, TableReport};
pub use risk::{Groups, Risk};

use crate::dbt::{Artifacts, Classifier, ClassifyScope};
use crate::place::Place;
use crate::project::Project;
use crate::{Problems, Stopped};

pub struct Request<'a> {
    /// A place, or the name of one of the policy's `copies`.
    pub copy: &'a Path,
    /// By default, that named copy's.
    pub source: Option<&'a Path>,
    pub tier: Option<&'a str>,
    /// How to read the source.
    pub read: ReadOptions,
}

pub fn verify(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let policy = &project.policy;
    if request.source.into_iter().chain([request.copy]).any(|it| it.as_os_str() == "-") {
        let problem = Code::InvalidPlace.error("standard input has no name, by which to find its rules or its copy");
        return Err(problems.stop(problem.help("name the file")));
    }
    let named = policy.named_copy(&request.copy.to_string_lossy());
    let from = request.source.map(|it| Place::resolve(it, project));
    let from = problems.require(from.unwrap_or_else(|| {
        named.clone().map_err(|_| no_source()).and_then(|it| Place::of_named_copy(it, &it.from, project))
    }))?;
    let named = named.ok().filter(|_| request.source.is_none() || !is_place(request.copy, project));
    let to = problems.require(
        named.map_or_else(|| Place::resolve(request.copy, project), |it| Place::of_named_copy(it, &it.to, project)),
    )?;
    let classifier = problems.require(Classifier::open(project, &from.targets, &Artifacts::default()))?;
    let options = SourceOptions { read: request.read, with_classes: true, ..classifier.source_options() };
    let source = problems.require(from.connector.source(&options))?;
    let read = ReadOptions { encoding: None, header_row: None, ..request.read };
    let copy = problems.require(to.connector.source(&SourceOptions { with_lineage: false, read, ..options }))?;
    problems.extend(source.problems().into_iter().chain(copy.problems()).filter(|it| it.is_error()));
    let classify = &mut |catalog, problems: &mut Problems| {
        let classified = classifier.classify(catalog, from.connector.database(), ClassifyScope::Stored, problems);
        (classified.catalog, classified.classification)
    };
    let described = problems.require(source.describe())?;
    let survey = problems.quietly(|problems| {
        Some(Survey::of(policy, described, classify, problems))
            .filter(|_| problems.stop_on_error().is_ok())
            .ok_or(Stopped)
    })?;
    problems.stop_on_error()?;
    let (catalog, infos) = problems.require(copy.describe())?;

    let recorded = infos
        .iter()
        .filter_map(|it| policy.tier(&it.provenance.as_ref()?.tier).ok())
        .filter(|it| *it != Tier::RAW)
        .max();
    let given = problems.require(request.tier.map(|name| policy.tier(name)).transpose())?;
    let tier = given.or(named.and_then(|it| it.tier)).or(to.holds).or(recorded).unwrap_or(policy.last_tier());
    if tier == Tier::RAW {
        return Err(
            problems.stop(Code::TierMismatch.error("the tier `raw` hides nothing").help("name another with `--tier`"))
        );
    }
    let pairs = Pairs::of((&*source, &survey), (&*copy, catalog, infos), tier);
    // It comes first, since after a hunt a warehouse gives only some of its rows.
    let risks = problems.require(policy.copy_settings(named).and_then(|it| risk::assess(&pairs, &it)))?;
    let outcome = problems.require(hunt::run(&pairs))?;
    Ok(Report::of(&pairs, (outcome, risks), [to.connector.to_string(), from.connector.to_string()]))
}

/// Whether the name means one of the policy's `copies`, and no place.
pub fn is_named_copy(name: &Path, project: &Project) -> bool {
    project.policy.named_copy(&name.to_string_lossy()).is_ok() && !is_place(name, project)
}

fn is_place(name: &Path, project: &Project) -> bool {
    project.policy.targets.iter().any(|(target, _)| Path::new(target) == name)
}

fn no_source() -> Problem {
    Code::InvalidArgument
        .error("the copy's source is not known")
        .help("add `--source PLACE`, or name one of the policy's `copies`")
}
