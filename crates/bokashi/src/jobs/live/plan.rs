//! Says what `apply` would change.

use std::path::Path;

use bokashi_engine::live::key_in_script;
use bokashi_policy::access::{Change, ColumnChange};
use bokashi_policy::{Problem, Severity};
use serde::Serialize;

use super::{Governed, Site};
use crate::jobs::project::Project;
use crate::jobs::{Problems, Stopped, key};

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

pub struct Request<'a> {
    pub place: &'a Path,
    pub adopts: bool,
    /// Whether someone else is to run its SQL.
    pub is_script: bool,
}

pub fn plan(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let site = problems.require(Site::adopting(project, request.place, request.adopts))?;
    let governed = Governed::read(&site, problems)?;
    problems.require(site.key())?;
    // A role that may only look can still plan.
    let as_warning =
        |obstacle: Problem| Problem { severity: Severity::Warning, ..obstacle.within("`apply` will refuse") };
    problems.extend(governed.obstacles().into_iter().map(as_warning));
    problems.extend(bypasses(&governed));
    let mut report = problems.require(Report::of(&site, &governed))?;
    if request.is_script && !report.sql.is_empty() {
        if governed.changes.iter().any(|it| matches!(it, Change::CreateKey(_)))
            && problems.require(key::given())?.is_some()
        {
            return Err(problems.stop(key_in_script()));
        }
        report.sql = problems.require(site.live.script(&report.sql))?;
    }
    Ok(report)
}

impl Report {
    pub(super) fn of(site: &Site, governed: &Governed) -> Result<Report, Problem> {
        let step = |change: &Change| Step {
            action: change.action(),
            sign: change.sign(),
            description: change.to_string(),
            widens: change.widens(),
            weakens: change.weakens(),
            columns: change.columns().into(),
        };
        let changes = governed.changes.iter().map(step).collect();
        Ok(Report { place: site.name.clone(), changes, sql: governed.statements()? })
    }
}

/// The ways round the masks that the plan leaves open, because they are not bokashi's to close.
pub(super) fn bypasses(governed: &Governed) -> Vec<Problem> {
    let removals: Vec<&Change> =
        governed.changes.iter().filter(|change| change.sign() == '-' || matches!(change, Change::Step(_))).collect();
    let findings = governed.audit().findings.into_iter();
    let mut left = findings.filter(|finding| !removals.iter().any(|change| finding.is_mended_by(change)));
    let shown = left.by_ref().take(BYPASSES_SHOWN);
    let mut warnings: Vec<Problem> = shown.map(|it| Problem::warning(it.message).help(it.kind.help())).collect();
    let more = Problem::warning("there are more ways round the masks").help("`bokashi verify` lists them all");
    warnings.extend(left.next().map(|_| more));
    warnings
}
