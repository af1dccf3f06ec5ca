//! Takes bokashi's roles, views and functions out of a database, and gives back the grants that it found there.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use bokashi_access::{Change, FormerGrant, Object, Plan};
use bokashi_connector::trail::Deed;
use bokashi_policy::{Code, Problem, Severity, listed};

use super::apply::changed_meanwhile;
use super::plan::Report;
use super::{AccessPlan, Site};
use crate::dbt::Classifier;
use crate::project::Project;
use crate::{Problems, Stopped};

const REMOVE: &str = "remove";

pub struct Request<'a> {
    pub place: &'a Path,
    pub lock_timeout: Duration,
}

/// Is shown the plan and its warnings, and refuses if the user does.
type Ask<'a> = &'a dyn Fn(&Report, &[Problem]) -> Result<(), Problem>;

/// Returns what it did. `ask` is shown that first, before anything is locked.
pub fn remove(project: &Project, request: &Request, ask: Ask, problems: &mut Problems) -> Result<Report, Stopped> {
    let nothing = &bokashi_policy::read("version: 1", &|_| None).0.ok_or(Stopped)?;
    let site = problems.require(Site::connect(project, request.place, false))?;
    let mut site = Site { policy: nothing, classifier: Classifier { policy: nothing, dbt: None }, ..site };
    // With no role left, a target's settings decide nothing.
    site.setting.target.get_or_insert_default();
    site.setting.holds = None;

    let mut found = Problems::default();
    let approved = report(&site, &mut found);
    let found = found.into_vec();
    let approved = approved.inspect_err(|_| problems.extend(found.clone()))?;
    if approved.changes.is_empty() {
        return Ok(approved);
    }
    problems.require(ask(&approved, &found))?;
    problems.require(site.live.begin(request.lock_timeout))?;
    let report = report(&site, problems)?;
    if report.sql != approved.sql {
        return Err(problems.stop(changed_meanwhile()));
    }
    problems.require(site.live.execute(&report.sql, None))?;
    site.record(&Deed { kind: REMOVE.into(), ..report.deed(None) }, problems);
    problems.require(site.live.commit())?;
    Ok(report)
}

fn report(site: &Site, problems: &mut Problems) -> Result<Report, Stopped> {
    let trail =
        problems.require(site.live.trail().map_err(|problem| problem.within("`remove` needs the audit trail")))?;
    let since = trail.events.rsplit(|it| it.kind == REMOVE).next().unwrap_or_default();
    let noted = since.iter().filter(|it| it.kind == "apply").map(|it| it.detail["former_grants"].clone());
    let former = Vec::from_iter(noted.filter_map(|it| serde_json::from_value::<Vec<FormerGrant>>(it).ok()).flatten());

    let mut found = Problems::default();
    let mut plan = AccessPlan::draft(site, false, &mut found).inspect_err(|_| problems.extend(found.into_vec()))?;
    let former = Vec::from_iter(former.into_iter().map(|it| it.after_renames(&plan.model, &plan.observed)));
    let in_the_way = plan.observed.state.masks.values().any(|it| it.is_built_on);
    let leftovers = std::mem::take(&mut plan.leftovers).into_iter();
    problems.extend(
        leftovers.map(|it| {
            if in_the_way && it.code == Code::InUse { Problem { severity: Severity::Error, ..it } } else { it }
        }),
    );
    let has_externals = !plan.observed.state.record.externals.is_empty();
    problems.extend((has_externals && former.is_empty()).then(|| {
        Code::AccessGap
            .warning("the trail has no earlier grants of the external roles, so they are left with none here")
    }));
    let is_gone = |it: &&FormerGrant| {
        matches!(it.object, Object::Relation(_) | Object::Schema(_))
            && !it.reach.is_empty()
            && !plan.observed.owners.contains_key(&it.object)
    };
    let gone =
        listed(BTreeSet::from_iter(former.iter().filter(is_gone).map(|it| format!("{} to {}", it.object, it.grantee))));
    problems.extend((!gone.is_empty()).then(|| {
        Code::AccessGap
            .warning(format!("these grants are not given back, since nothing has that name now: {gone}"))
            .help("if it is there under another name, grant it by hand")
    }));
    let mut changes = std::mem::take(&mut plan.changes);
    // The connected role may need a role that it is to lose.
    let is_last = |it: &Change| {
        matches!(it, Change::DropRole(_))
            || matches!(it, Change::RemoveMember { membership, .. } if membership.member == plan.observed.operator)
    };
    let end = changes.iter().rposition(|it| !is_last(it)).map_or(0, |at| at + 1);
    changes.splice(end..end, Plan::restitution(&plan.model, &plan.observed, former));
    let plan = plan.limited_to(changes);
    problems.extend(plan.obstacles());
    problems.stop_on_error()?;
    problems.require(Report::of(site, &plan))
}
