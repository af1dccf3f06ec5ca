//! Makes a place match the policy: wholly or not at all, where its engine can roll back. But what takes access away is
//! done even if the rest is not.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use bokashi_access::{Change, Exposure, Masking, Strength};
use bokashi_connector::trail::Deed;
use bokashi_policy::{Code, Problem, listed};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::plan::{Report, bypasses};
use super::revoke::{revoke, settle_sessions, strengthen};
use super::{AccessPlan, Site};
use crate::project::Project;
use crate::{Problems, Stopped};

/// Is shown the plan and its warnings, before anything is locked.
type Asker<'a> = &'a dyn Fn(&Report, &[Problem]) -> Result<(), Problem>;

#[derive(Clone, Copy)]
pub enum Consent<'a> {
    Ask(Asker<'a>),
    Given { may_weaken: bool },
}

pub struct Request<'a> {
    pub place: &'a Path,
    pub adopts: bool,
    /// The held columns that are to get their present class.
    pub released: &'a [String],
    /// A file of SQL that runs first, in the same transaction.
    pub migration: Option<&'a Path>,
    pub revokes_only: bool,
    pub ends_sessions: bool,
    pub lock_timeout: Duration,
}

/// Returns what it did.
pub fn apply(
    project: &Project,
    request: &Request,
    consent: Consent,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let mut site = problems.require(Site::connect(project, request.place, request.adopts))?;
    site.setting.released = request.released.into();
    site.awaits_migration = request.migration.is_some();
    if request.revokes_only {
        return revoke(&site, request, (&consent, false), problems);
    }
    let answer = Cell::new(None);
    let noting = |report: &Report, warnings: &[Problem]| match consent {
        Consent::Ask(ask) => {
            ask(report, warnings).inspect(|()| answer.set(Some(true))).inspect_err(|_| answer.set(Some(false)))
        }
        Consent::Given { .. } => Ok(()),
    };
    let noted = if let Consent::Ask(_) = consent { Consent::Ask(&noting) } else { consent };
    let outcome = problems.require(site.open_dbt(project)).and_then(|()| whole(&site, request, noted, problems));
    if outcome.is_err() && answer.get() != Some(false) {
        let consent = if answer.get().is_some() { Consent::Given { may_weaken: false } } else { consent };
        narrow_anyway(&site, request, &consent, problems);
    }
    outcome
}

fn narrow_anyway(site: &Site, request: &Request, consent: &Consent, problems: &mut Problems) {
    if site.live.roll_back().is_err() {
        return;
    }
    // The policy describes the tables as the migration would have left them.
    let waits_for_rules = problems.errors().all(Problem::asks_for_rules) && request.migration.is_none();
    let mut done = Vec::from_iter(revoke(site, request, (consent, true), problems));
    if waits_for_rules && matches!(consent, Consent::Given { .. }) {
        done.extend(problems.quietly(|problems| strengthen(site, request, problems)));
    }
    let ended = done.iter().flat_map(|report| &report.ended_sessions);
    let ended = ended.map(|it| format!("end session {} of {}", it.pid, it.login));
    let done = listed(done.iter().flat_map(|report| &report.changes).map(|step| step.description.clone()).chain(ended));
    problems.extend(site.awaits_migration.then(|| {
        Code::Revoked
            .warning(
                "the policy's roles keep their tiers and grants, since it describes the tables after the migration",
            )
            .help("to take those away now, run `apply --revoke-only`")
    }));
    problems.extend((!done.is_empty()).then(|| {
        Code::Revoked
            .warning(format!("what takes access away was done all the same: {done}"))
            .help("the rest of the plan waits until the errors are mended")
    }));
}

pub(super) fn changed_meanwhile() -> Problem {
    Code::ChangedMeanwhile.error("the database changed while you read the plan").help("run `apply` again")
}

fn whole(site: &Site, request: &Request, consent: Consent, problems: &mut Problems) -> Result<Report, Stopped> {
    problems.require(site.key())?;
    let approved = match consent {
        Consent::Ask(ask) => Some(problems.quietly(|problems| approval(site, ask, problems))?),
        Consent::Given { .. } => None,
    };

    problems.require(site.live.begin(request.lock_timeout))?;
    let migration = problems.require(request.migration.map(|path| migrate(site, path)).transpose())?;
    let plan = AccessPlan::read(site, problems)?;
    problems.extend(plan.obstacles());
    problems.stop_on_error()?;
    let mut report = problems.require(Report::of(site, &plan))?;
    if approved.is_some_and(|sql| sql != report.sql) {
        return Err(problems.stop(changed_meanwhile()));
    }
    if matches!(consent, Consent::Given { may_weaken: false }) {
        problems.require(refuse_weakening(&plan))?;
    }

    migration.iter().for_each(|deed| site.record(deed, problems));
    let result = match plan.changes.is_empty() {
        true => None,
        false => {
            let key = problems.require(site.key())?;
            if key.is_none() {
                problems.require(refuse_new_key(&plan))?;
            }
            problems.extend(site.live.preflight(&plan.wanted));
            problems.stop_on_error()?;
            problems.require(site.live.execute(&report.sql, key.as_ref()))?;
            site.record(&report.deed(site.setting.target.as_ref()), problems);
            Some(problems.quietly(|problems| read_back(site, problems))?)
        }
    };
    problems.require(site.live.commit())?;
    let result = result.as_ref().unwrap_or(&plan);
    problems.extend(bypasses(result));
    (report.sessions, report.ended_sessions) = settle_sessions(site, request, &plan, &result.observed, problems);
    Ok(report)
}

/// The trail gets the script's digest, since its text may hold values.
fn migrate(site: &Site, path: &Path) -> Result<Deed, Problem> {
    let script = std::fs::read_to_string(path).map_err(|cause| {
        Code::CannotRead.error(format!("cannot read {}: {cause}", path.display())).help("save the migration as UTF-8")
    })?;
    site.live.migrate(script.trim_start_matches('\u{feff}'))?;
    let sha256 = const_hex::encode(Sha256::digest(&script));
    Ok(Deed::new("apply", format!("ran the migration {}", path.display()), json!({ "sha256": sha256 })))
}

/// A key that went missing is not replaced in passing, since every keyed mask would give new values.
pub(super) fn refuse_new_key(AccessPlan { observed, wanted, .. }: &AccessPlan) -> Result<(), Problem> {
    let mut columns = observed.state.mask_policies.iter().flat_map(|it| it.columns.values()).flatten();
    let is_in_use = observed.state.masks.values().any(Masking::is_keyed)
        || columns.any(|it| matches!(&it.exposure, Exposure::Masked(masks) if masks.values().any(Strength::is_keyed)));
    if wanted.has_key && !observed.state.has_key && is_in_use {
        let problem =
            Code::NoKey.error(format!("keyed masks are in use, but `{}` does not hold their key", observed.key));
        return Err(problem.help("set BOKASHI_KEY to it, or run `bokashi key init` to have a new one"));
    }
    Ok(())
}

/// The statements that the user agreed to.
fn approval(site: &Site, ask: Asker, problems: &mut Problems) -> Result<Vec<String>, Stopped> {
    let plan = AccessPlan::read(site, problems)?;
    problems.extend(plan.obstacles());
    problems.stop_on_error()?;
    let report = problems.require(Report::of(site, &plan))?;
    if !report.changes.is_empty() {
        let mut warnings = std::mem::take(problems).into_vec();
        warnings.extend(bypasses(&plan));
        problems.require(ask(&report, &warnings))?;
    }
    Ok(report.sql)
}

fn refuse_weakening(AccessPlan { changes, model, .. }: &AccessPlan) -> Result<(), Problem> {
    let (released, has_dbt) = (model.released_columns(), model.inventory.dbt.is_some());
    let weakened = changes.iter().flat_map(Change::weakened).filter(|column| !released.contains(column));
    let weakened = listed(std::collections::BTreeSet::from_iter(weakened));
    let rebuild = format!(". It would also open a changed model's earlier rows, so {}", bokashi_dbt::REBUILD_FIRST);
    let rebuild = if has_dbt { &rebuild } else { "" };
    match weakened.is_empty() {
        true => Ok(()),
        false => Err(Code::Widening
            .error(format!("this would weaken or remove the masks of {weakened}, so the plan was not applied"))
            .help(format!("read `bokashi plan`, and add `--allow-widening` if that is meant{rebuild}"))),
    }
}

/// The server warns, and does not fail, when a grant or a revoke does nothing; only reading shows it.
fn read_back<'s>(site: &'s Site, problems: &mut Problems) -> Result<AccessPlan<'s>, Stopped> {
    let mut plan = AccessPlan::read(site, problems)?;
    // Default privileges come with each new object, and can be revoked only once it exists. And a
    // procedure copies the grants that its tables have by now. A role can be handed a table only once it is joined.
    let follows = |change: &Change| {
        (change.sign() == '-' || ["set_procedure", "set_owner"].contains(&change.action())) && !change.widens()
    };
    if !plan.changes.is_empty() && plan.changes.iter().all(follows) {
        problems.require(plan.statements().and_then(|statements| site.live.execute(&statements, None)))?;
        plan = AccessPlan::read(site, problems)?;
    }
    if plan.changes.is_empty() {
        return Ok(plan);
    }
    let outcome =
        if site.setting.platform.is_atomic { "the plan was rolled back, because this would be" } else { "this is" };
    let problem = format!("{outcome} still left to do: {}", listed(&plan.changes));
    Err(problems
        .stop(Code::Drift.error(problem).help("run `apply` again once no build is running, as the objects' owner")))
}
