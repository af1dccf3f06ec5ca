//! Makes a place match the policy: wholly or not at all, where its engine can roll back.

use std::path::Path;
use std::time::Duration;

use bokashi_policy::access::{Change, Masking};
use bokashi_policy::{Problem, listed};

use super::plan::{Report, bypasses};
use super::{Governed, Site};
use crate::jobs::project::Project;
use crate::jobs::{Problems, Stopped};

/// Is shown the plan and its warnings, before anything is locked.
type Asker<'a> = &'a dyn Fn(&Report, &[Problem]) -> Result<(), Problem>;

pub enum Consent<'a> {
    Ask(Asker<'a>),
    Given { may_weaken: bool },
}

/// Returns what it did.
pub fn apply(
    project: &Project,
    (place, adopts): (&Path, bool),
    consent: Consent,
    lock_timeout: Duration,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let site = problems.require(Site::adopting(project, place, adopts))?;
    problems.require(site.key())?;
    let approved = match consent {
        Consent::Ask(ask) => Some(problems.quietly(|problems| approval(&site, ask, problems))?),
        Consent::Given { .. } => None,
    };

    problems.require(site.live.begin(lock_timeout))?;
    let governed = Governed::read(&site, problems)?;
    problems.extend(governed.obstacles());
    problems.stop_on_error()?;
    let report = problems.require(Report::of(&site, &governed))?;
    if approved.is_some_and(|sql| sql != report.sql) {
        let problem = Problem::error("the database changed while you read the plan; nothing was changed");
        return Err(problems.stop(problem.help("run `apply` again")));
    }
    if matches!(consent, Consent::Given { may_weaken: false }) {
        problems.require(refuse_weakening(&governed.changes, governed.model.inventory.dbt.is_some()))?;
    }

    let result = match governed.changes.is_empty() {
        true => governed,
        false => {
            let key = problems.require(site.key())?;
            if key.is_none() {
                problems.require(refuse_new_key(&governed))?;
            }
            problems.require(site.live.execute(&report.sql, key.as_ref()))?;
            problems.quietly(|problems| read_back(&site, problems))?
        }
    };
    problems.require(site.live.commit())?;
    problems.extend(bypasses(&result));
    Ok(report)
}

/// A key that went missing is not replaced in passing, since every keyed mask would give new values.
fn refuse_new_key(Governed { observed, wanted, .. }: &Governed) -> Result<(), Problem> {
    if wanted.has_key && !observed.state.has_key && observed.state.masks.values().any(Masking::is_keyed) {
        let problem = Problem::error(format!("keyed masks are in use, but `{}` does not hold their key", observed.key));
        return Err(problem.help("set BOKASHI_KEY to it, or run `bokashi key init` to have a new one"));
    }
    Ok(())
}

/// The statements that the user agreed to.
fn approval(site: &Site, ask: Asker, problems: &mut Problems) -> Result<Vec<String>, Stopped> {
    let governed = Governed::read(site, problems)?;
    problems.extend(governed.obstacles());
    problems.stop_on_error()?;
    let report = problems.require(Report::of(site, &governed))?;
    if !report.changes.is_empty() {
        let mut warnings = std::mem::take(problems).into_vec();
        warnings.extend(bypasses(&governed));
        problems.require(ask(&report, &warnings))?;
    }
    Ok(report.sql)
}

fn refuse_weakening(changes: &[Change], has_dbt: bool) -> Result<(), Problem> {
    let weakened = listed(changes.iter().flat_map(Change::weakened));
    let rebuild = format!(". It would also open a changed model's earlier rows, so {}", bokashi_dbt::REBUILD_FIRST);
    let rebuild = if has_dbt { &rebuild } else { "" };
    match weakened.is_empty() {
        true => Ok(()),
        false => {
            Err(Problem::error(format!("this would weaken or remove the masks of {weakened}; nothing was changed"))
                .help(format!("read `bokashi plan`, and add `--allow-widening` if that is meant{rebuild}")))
        }
    }
}

/// The server warns, and does not fail, when a grant or a revoke does nothing; only reading shows it.
fn read_back<'s>(site: &'s Site, problems: &mut Problems) -> Result<Governed<'s>, Stopped> {
    let mut governed = Governed::read(site, problems)?;
    // Default privileges come with each new object, and can be revoked only once it exists. And a
    // procedure copies the grants that its tables have by now. A role can be handed a table only once it is joined.
    let follows = |change: &Change| {
        (change.sign() == '-' || ["set_procedure", "set_owner"].contains(&change.action())) && !change.widens()
    };
    if !governed.changes.is_empty() && governed.changes.iter().all(follows) {
        problems.require(governed.statements().and_then(|statements| site.live.execute(&statements, None)))?;
        governed = Governed::read(site, problems)?;
    }
    if governed.changes.is_empty() {
        return Ok(governed);
    }
    let outcome =
        if site.setting.platform.is_atomic { "nothing was changed, because this would be" } else { "this is" };
    let problem = format!("{outcome} still left to do: {}", listed(&governed.changes));
    Err(problems
        .stop(Problem::error(problem).help("run `apply` again once no build is running, as the objects' owner")))
}
