//! Proves a finished copy, by hunting its source's tagged values in all that it holds.
//!
//! ```text
//! source's tagged columns --> sieve <-- every cell, name and definition of the copy
//!                                `--> candidates <-- the source again, which confirms them
//! ```

mod hunt;
mod pairs;
mod report;
mod whole_columns;

use std::path::Path;

use bokashi_connector::{ReadOptions, SourceOptions, Survey};
use bokashi_policy::{Code, Tier};
use pairs::Pairs;
pub use report::{ColumnReport, Find, NotHunted, Report, TableReport};

use crate::dbt::{Artifacts, Classifier, ClassifyScope};
use crate::place::Place;
use crate::project::Project;
use crate::{Problems, Stopped};

pub struct Request<'a> {
    pub copy: &'a Path,
    pub source: &'a Path,
    pub tier: Option<&'a str>,
}

pub fn verify(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let (policy, from) = (&project.policy, problems.require(Place::resolve(request.source, project))?);
    let to = problems.require(Place::resolve(request.copy, project))?;
    let classifier = problems.require(Classifier::open(project, &from.targets, &Artifacts::default()))?;
    let options = SourceOptions { read: ReadOptions::default(), with_classes: true, ..classifier.source_options() };
    let source = problems.require(from.connector.source(&options))?;
    let copy = problems.require(to.connector.source(&SourceOptions { with_lineage: false, ..options }))?;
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
    let tier = given.or(to.holds).or(recorded).unwrap_or(policy.last_tier());
    if tier == Tier::RAW {
        return Err(
            problems.stop(Code::TierMismatch.error("the tier `raw` hides nothing").help("name another with `--tier`"))
        );
    }
    let pairs = Pairs::of((&*source, &survey), (&*copy, catalog, infos), tier);
    let outcome = problems.require(hunt::run(&pairs))?;
    Ok(Report::of(&pairs, outcome, [to.connector.to_string(), from.connector.to_string()]))
}
