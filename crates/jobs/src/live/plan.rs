//! Says what `apply` would change.

use std::collections::BTreeMap;
use std::path::Path;

use bokashi_access::{
    Breakage, Carried, Change, ColumnChange, EffectiveAccess, FormerGrant, Membership, Plan, Shift, StaleSession,
};
use bokashi_connector::live::key_in_script;
use bokashi_connector::trail::Deed;
use bokashi_policy::{Code, Problem, Severity};
use serde::Serialize;
use serde_json::json;

use super::revoke::lingering;
use super::{AccessPlan, Site};
use crate::project::Project;
use crate::{Problems, Stopped, key};

const BYPASSES_SHOWN: usize = 10;

#[derive(Debug, Serialize)]
pub struct Report {
    pub place: String,
    pub changes: Vec<ChangeReport>,
    #[serde(flatten)]
    pub shifts: Shifts,
    /// What was granted without bokashi, and will stop working.
    pub breaks: Vec<Breakage>,
    #[serde(skip)]
    former_grants: Vec<FormerGrant>,
    pub sql: Vec<String>,
    /// Those that may still have a role which their login has lost.
    pub sessions: Vec<StaleSession>,
    pub ended_sessions: Vec<StaleSession>,
}

/// Who gains and loses what.
#[derive(Debug, Default, Serialize)]
pub struct Shifts {
    pub logins: BTreeMap<String, Vec<Shift>>,
    pub roles: BTreeMap<String, Vec<Shift>>,
}

#[derive(Debug, Serialize)]
pub struct ChangeReport {
    pub action: &'static str,
    #[serde(skip)]
    pub sign: char,
    pub description: String,
    pub widens: bool,
    pub weakens: bool,
    /// Whether it lets a role or a login ask for a role, or approve that.
    #[serde(skip)]
    pub lets_elevate: bool,
    pub columns: Vec<ColumnChange>,
}

pub struct Request<'a> {
    pub place: &'a Path,
    pub adopts: bool,
    pub released: &'a [String],
    pub revokes_only: bool,
    /// Whether someone else is to run its SQL.
    pub is_script: bool,
}

pub fn plan(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let mut site = problems.require(Site::connect(project, request.place, request.adopts))?;
    site.setting.released = request.released.into();
    let mut report = match request.revokes_only {
        true => Report::of(&site, &AccessPlan::revoking(&site, false, problems)?).map_err(|it| problems.stop(it))?,
        false => {
            problems.require(site.open_dbt(project))?;
            whole(&site, request, problems)?
        }
    };
    problems.extend(lingering(&report.sessions));
    if request.is_script && !report.sql.is_empty() {
        report.sql.extend(problems.require(site.live.recording(&report.deed(site.setting.target.as_ref())))?);
        report.sql = problems.require(site.live.script(&report.sql))?;
    }
    Ok(report)
}

fn whole(site: &Site, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let plan = AccessPlan::read(site, problems)?;
    problems.require(site.key())?;
    if request.is_script {
        problems.require(plan.model.unproved_copy().map_or(Ok(()), Err))?;
        let creates_key = plan.changes.iter().any(|it| matches!(it, Change::CreateKey(_)));
        if creates_key && problems.require(key::given())?.is_some() {
            return Err(problems.stop(key_in_script()));
        }
    }
    // A role that may only look can still plan.
    let as_warning =
        |obstacle: Problem| Problem { severity: Severity::Warning, ..obstacle.within("`apply` will refuse") };
    problems.extend(plan.obstacles().into_iter().map(as_warning));
    problems.extend(bypasses(&plan));
    problems.require(Report::of(site, &plan))
}

impl Report {
    pub(super) fn of(site: &Site, plan: &AccessPlan) -> Result<Report, Problem> {
        let carriers = plan.wanted.carriers.iter();
        let carriers =
            carriers.filter(|(_, it)| matches!(it.gives, Carried::Request { .. } | Carried::Approval { .. }));
        let may_elevate = |role: &str| carriers.clone().any(|(carrier, _)| plan.wanted.holds(role, carrier));
        let step = |change: &Change| ChangeReport {
            action: change.action(),
            sign: change.sign(),
            description: describe(change, plan),
            widens: change.widens(),
            weakens: change.weakens(),
            lets_elevate: matches!(change, Change::AddMember { membership, .. } if may_elevate(&membership.role)),
            columns: change.columns().into(),
        };
        Ok(Report {
            place: site.name.clone(),
            changes: plan.changes.iter().filter(|it| it.is_shown()).map(step).collect(),
            shifts: if plan.is_whole { Shifts::of(plan) } else { Shifts::default() },
            breaks: match plan.is_whole {
                true => Plan::breakages(&plan.model, &plan.wanted, &plan.observed, &plan.changes),
                false => Vec::new(),
            },
            former_grants: match plan.is_whole {
                true => Plan::former_grants(&plan.model, &plan.wanted, &plan.observed),
                false => Vec::new(),
            },
            sql: plan.statements()?,
            sessions: plan.observed.lingering.clone(),
            ended_sessions: Vec::new(),
        })
    }

    pub(super) fn deed(&self, target: Option<&String>) -> Deed {
        let (count, widening) = (self.changes.len(), self.changes.iter().filter(|it| it.widens).count());
        let summary = format!("{count} {}, {widening} widening access", if count == 1 { "change" } else { "changes" });
        let detail = json!({ "target": target, "version": env!("CARGO_PKG_VERSION"), "changes": self.changes, "logins": self.shifts.logins, "former_grants": self.former_grants });
        Deed::new("apply", summary, detail)
    }
}

impl Shifts {
    pub(super) fn of(AccessPlan { model, wanted, observed, changes, .. }: &AccessPlan) -> Shifts {
        if changes.is_empty() {
            return Shifts::default();
        }
        let standings = EffectiveAccess::new(model, wanted, observed);
        let roles = [wanted, &observed.state].into_iter().flat_map(|it| it.roles.iter().chain(&it.record.externals));
        let roles = roles.map(String::as_str).filter(|role| !role.starts_with(&model.setting.tier_prefix));
        Shifts {
            logins: standings.shifts(standings.logins().into_iter(), changes),
            roles: standings.shifts(roles, changes),
        }
    }
}

/// The name of a carrier for a pattern does not say which.
fn describe(change: &Change, AccessPlan { wanted, observed, .. }: &AccessPlan) -> String {
    let role = match change {
        Change::AddMember { membership: Membership { role, .. }, .. }
        | Change::RemoveMember { membership: Membership { role, .. }, .. }
        | Change::CreateCarrier(role, _)
        | Change::DropRole(role) => Some(role),
        _ => None,
    };
    let carrier = role.and_then(|role| wanted.carriers.get(role).or(observed.state.carriers.get(role)));
    carrier.filter(|it| !it.is_plain()).map_or(change.to_string(), |carrier| format!("{change} ({carrier})"))
}

/// The ways round the masks that the plan leaves open, because they are not bokashi's to close.
pub(super) fn bypasses(plan: &AccessPlan) -> Vec<Problem> {
    let removals = Vec::from_iter(plan.changes.iter().filter(|change| change.may_mend()));
    let findings = plan.audit().findings.into_iter();
    let mut left = findings.filter(|finding| !removals.iter().any(|change| finding.is_mended_by(change)));
    let shown = left.by_ref().take(BYPASSES_SHOWN);
    let mut warnings: Vec<Problem> = shown.map(|it| Code::Bypass.warning(it.message).help(it.kind.help())).collect();
    let more =
        Code::MoreProblems.warning("there are more ways round the masks").help("`bokashi verify` lists them all");
    warnings.extend(left.next().map(|_| more));
    warnings
}
