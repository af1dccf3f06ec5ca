//! Checks a policy against a place, at every tier, without reading rows.

use std::path::Path;

use bokashi_engine::files::ReadOptions;

use super::place::Place;
use super::project::Project;
use super::survey::Survey;
use super::{Problems, Stopped, key};

/// Returns how many tables and columns it checked. What it finds goes to `problems`.
pub fn check_place(
    project: &Project,
    place: &Path,
    options: ReadOptions,
    problems: &mut Problems,
) -> Result<(usize, usize), Stopped> {
    let policy = &project.policy;
    let place = problems.require(Place::resolve(place, project))?;
    let survey = Survey::of(policy, &place.path, &[], options, problems)?;
    let key = problems.require(key::drawn())?;
    for table in &survey.tables {
        for tier in policy.masked_tiers() {
            table.mask(policy, tier, &key, problems);
        }
    }
    Ok((survey.tables.len(), survey.tables.iter().map(|table| table.classes.len()).sum()))
}
