//! Asks for a role for a while, as the connected login.

use std::path::Path;

pub use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::load::Operator;
use bokashi_policy::{Code, Policy, Problem, spell_duration};

use super::Site;
use crate::Place;
use crate::project::Project;

/// The database decides. A policy is needed only for a target's name.
pub fn elevate(project: &Project, place: &Path, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
    let site = Site::for_key(project, place)?;
    site.live.elevate(request).map_err(|problem| at_its_line(problem, site.policy, request))
}

/// The same, for someone who has signed in to the page.
pub fn elevate_as(
    served: (&Project, &Place),
    operator: &dyn Operator,
    request: ElevationRequest,
) -> Result<Vec<ElevationRecord>, Problem> {
    Site::as_operator(served, operator, |site| site.live.elevate(request))?
}

fn at_its_line(problem: Problem, policy: &Policy, request: ElevationRequest) -> Problem {
    let ElevationRequest::Ask { role, duration, .. } = request else { return problem };
    let rules =
        policy.roles.iter().find(|(key, _)| key == role).and_then(|(_, it)| it.as_ref().ok()?.on_request.as_ref());
    match rules.map(|it| &it.max).filter(|max| problem.code == Code::InvalidArgument && duration > max.value) {
        Some(max) => problem.at(&max.span).help(format!("ask for `--for {}` or less", spell_duration(max.value))),
        None => problem,
    }
}
