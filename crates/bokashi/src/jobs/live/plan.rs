//! Says what `apply` would change.

use std::path::Path;

use bokashi_policy::access::{Change, ColumnChange};
use bokashi_policy::{Problem, Severity};
use serde::Serialize;

use super::{Governed, Site};
use crate::jobs::project::Project;
use crate::jobs::{Problems, Stopped};

const BYPASSES_SHOWN: usize = 10;

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub changes: Vec<Step>,
    pub sql: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub action: &'static str,
    #[serde(skip)]
    pub sign: char,
    pub description: String,
    pub widens: bool,
    pub weakens: bool,
    pub columns: Vec<ColumnChange>,
}

pub fn plan(project: &Project, place: &Path, problems: &mut Problems) -> Result<Report, Stopped> {
    let site = problems.require(Site::open(project, place))?;
    let governed = site.observe(problems)?;
    problems.require(site.key())?;
    // A role that may only look can still plan.
    let as_warning =
        |obstacle: Problem| Problem { severity: Severity::Warning, ..obstacle.within("`apply` will refuse") };
    problems.extend(governed.obstacles().into_iter().map(as_warning));
    problems.extend(bypasses(&governed));
    problems.require(Report::of(&site, &governed))
}

impl Report {
    pub(super) fn of(site: &Site, governed: &Governed) -> Result<Report, Problem> {
        let step = |change: &Change| Step {
            action: change.action(),
            sign: change.sign(),
            description: change.to_string(),
            widens: change.widens(),
            weakens: change.weakens(),
            columns: if let Change::SetMasks { columns, .. } = change { columns.clone() } else { Vec::new() },
        };
        let changes = governed.changes.iter().map(step).collect();
        Ok(Report { place: site.name.clone(), changes, sql: governed.statements()? })
    }
}

/// The ways round the masks that the plan leaves open, because they are not bokashi's to close.
pub(super) fn bypasses(governed: &Governed) -> Vec<Problem> {
    let removals: Vec<&Change> = governed.changes.iter().filter(|change| change.sign() == '-').collect();
    let findings = governed.audit().findings.into_iter();
    let mut left = findings.filter(|finding| !removals.iter().any(|change| finding.is_mended_by(change)));
    let shown = left.by_ref().take(BYPASSES_SHOWN);
    let mut warnings: Vec<Problem> = shown.map(|it| Problem::warning(it.message).help(it.kind.help())).collect();
    let more = Problem::warning("there are more ways round the masks").help("`bokashi verify` lists them all");
    warnings.extend(left.next().map(|_| more));
    warnings
}
