//! Takes access away whatever else stops `apply`, and finds the sessions that may keep it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bokashi_access::{Change, Observed, Plan, Principal, RoleGraph, StaleSession};
use bokashi_policy::{Code, Problem, Tier, listed};

use super::apply::{Consent, Request, refuse_new_key};
use super::plan::Report;
use super::{AccessPlan, Site};
use crate::{Problems, Stopped};

const PATIENCE: Duration = Duration::from_secs(2);

/// Changes no mask, and so waits for no reader. It `spares_misspelt` roles unless it was asked for by name.
pub(super) fn revoke(
    site: &Site,
    request: &Request,
    (consent, spares_misspelt): (&Consent, bool),
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let approved = match consent {
        Consent::Ask(ask) => {
            let report = Report::of(site, &AccessPlan::revoking(site, spares_misspelt, problems)?);
            let report = problems.require(report)?;
            if !report.changes.is_empty() {
                problems.require(ask(&report, &[]))?;
            }
            Some(report.sql)
        }
        Consent::Given { .. } => None,
    };
    // Another run may be waiting for a reader. It reads the state back, and so cannot commit over this.
    if site.live.begin(request.lock_timeout.min(PATIENCE)).is_err() {
        problems.require(site.live.roll_back().and_then(|()| site.live.begin_anyway(request.lock_timeout)))?;
    }
    let before = AccessPlan::revoking(site, spares_misspelt, problems)?;
    let mut report = problems.require(Report::of(site, &before))?;
    if approved.is_some_and(|sql| sql != report.sql) {
        return Err(problems.stop(super::apply::changed_meanwhile()));
    }
    problems.require(site.live.execute(&report.sql, None))?;
    if !report.sql.is_empty() {
        site.record(&report.deed(site.setting.target.as_ref()), problems);
    }
    problems.require(site.live.commit())?;
    let after = if report.sql.is_empty() { None } else { Some(AccessPlan::revoking(site, spares_misspelt, problems)?) };
    // The server warns, and does not fail, when a revoke does nothing.
    let left = listed(after.iter().flat_map(|it| &it.changes));
    problems.extend((!left.is_empty()).then(|| {
        Code::Drift.error(format!("this is still left to do: {left}")).help("run `apply` again, as the objects' owner")
    }));
    (report.sessions, report.ended_sessions) =
        settle_sessions(site, request, &before, &after.as_ref().unwrap_or(&before).observed, problems);
    Ok(report)
}

/// Sets the masks that have become stronger, if all that stops the rest is columns that wait for a rule.
pub(super) fn strengthen(site: &Site, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let key = problems.require(site.key())?;
    problems.require(site.live.begin(request.lock_timeout))?;
    let mut found = Problems::default();
    let whole = AccessPlan::draft(site, true, &mut found)?;
    problems.extend(found.into_vec().into_iter().filter(|it| !it.asks_for_rules()));
    let changes = Plan::strengthening(&whole.model, &whole.changes);
    let plan = whole.limited_to(changes);
    problems.extend(plan.obstacles().into_iter().chain(key.is_none().then(|| refuse_new_key(&plan).err()).flatten()));
    problems.stop_on_error()?;
    let report = problems.require(Report::of(site, &plan))?;
    problems.require(site.live.execute(&report.sql, key.as_ref()))?;
    if !report.sql.is_empty() {
        site.record(&report.deed(site.setting.target.as_ref()), problems);
    }
    problems.require(site.live.commit())?;
    Ok(report)
}

impl<'s> AccessPlan<'s> {
    /// With only the changes that take access away. Those that the connected role cannot make are errors.
    pub(super) fn revoking(
        site: &'s Site,
        spares_misspelt: bool,
        problems: &mut Problems,
    ) -> Result<AccessPlan<'s>, Stopped> {
        let mut found = Problems::default();
        let plan = AccessPlan::draft(site, false, &mut found).inspect_err(|_| problems.extend(found.into_vec()))?;
        let AccessPlan { model, observed, wanted, .. } = &plan;
        if let Some(problem) = model.lacks_target(observed).or(plan.mistaken_for_copy()) {
            return Err(problems.stop(problem));
        }
        let recorded = observed.state.record.target.as_ref();
        let is_same_target = recorded.is_none_or(|target| Some(target) == site.setting.target.as_ref());
        let changes = Plan::revocations(model, wanted, observed, plan.trust(site, spares_misspelt));
        let is_possible = |change: &Change| {
            let obstacles = plan.obstacles_to(std::slice::from_ref(change));
            let is_possible = obstacles.is_empty();
            problems.extend(obstacles);
            is_possible
        };
        // Another target's roles would be taken for ones that have left the policy.
        let changes = changes.into_iter().filter(|_| is_same_target || !spares_misspelt).filter(is_possible).collect();
        Ok(plan.limited_to(changes))
    }
}

/// Returns the sessions that may still have a role which their login has lost, and then those that it has ended.
pub(super) fn settle_sessions(
    site: &Site,
    request: &Request,
    before: &AccessPlan,
    after: &Observed,
    problems: &mut Problems,
) -> (Vec<StaleSession>, Vec<StaleSession>) {
    let (lost, keeper) =
        (lost_roles(&before.observed, after, &site.setting.tier_prefix), before.model.tier_role(Tier::RAW));
    let mut sessions = after.lingering.clone();
    if !lost.is_empty() && after.state.roles.contains(&keeper) {
        match site.live.note_sessions(&keeper, &sessions, &lost) {
            Ok(all) => sessions = all,
            Err(problem) => problems.add(problem.within("the open sessions cannot be listed")),
        }
    }
    let (ended, open): (Vec<_>, Vec<_>) = sessions.into_iter().partition(|session| {
        request.ends_sessions && site.live.end_session(session).map_err(|problem| problems.add(problem)).is_ok()
    });
    problems.extend(lingering(&open));
    (open, ended)
}

pub(super) fn lingering(sessions: &[StaleSession]) -> Option<Problem> {
    let describe = |StaleSession { pid, login, application, roles }: &StaleSession| {
        let application = if application.is_empty() { String::new() } else { format!(" ({application})") };
        format!("session {pid} of `{login}`{application} keeps {}", listed(roles))
    };
    let sessions = Vec::from_iter(sessions.iter().map(describe)).join("; ");
    let problem = Code::StaleSession
        .warning(format!("a role stays with a session that had set it before it was taken away: {sessions}"));
    (!sessions.is_empty()).then(|| problem.help("end them with `bokashi apply --revoke-only --end-sessions`"))
}

/// By login, the policy's roles that it could set, and can no longer.
fn lost_roles(before: &Observed, after: &Observed, tier_prefix: &str) -> BTreeMap<String, BTreeSet<String>> {
    let (had, has) = (RoleGraph::observed(before), RoleGraph::observed(after));
    let is_bound = |it: &&Principal| it.can_log_in && !it.is_superuser;
    let lost = |login: &str| {
        let (had, has) = (had.all(login), has.all(login));
        let lost = had.difference(&has).filter(|role| after.state.roles.contains(**role));
        BTreeSet::from_iter(lost.filter(|role| !role.starts_with(tier_prefix)).map(|role| (*role).to_owned()))
    };
    let logins = before.principals.values().filter(is_bound);
    logins.map(|it| (it.name.clone(), lost(&it.name))).filter(|(_, roles)| !roles.is_empty()).collect()
}
