//! Tries on the user's account what no documentation settles.

mod scratch;
mod script;

use std::collections::BTreeSet;

use bokashi_connector::marks::Mark;
use bokashi_connector::{Checkup, CheckupResult};
use bokashi_policy::{Code, Problem};
use scratch::{Scratch, Shortfall};
use script::{Group, Probe};
use serde::{Deserialize, Serialize};

use crate::admin_schema::AdminSchema;
use crate::catalog::{self, APPLY_POLICIES, Grant, MANAGE_GRANTS};
use crate::connect::Session;
use crate::trail::ACCESS_HISTORY;
use crate::{ident, literal};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Feature {
    Masks,
    Conditions,
    SqlMasks,
    Key,
    Rows,
    Elevation,
    Loads,
}

/// On the private schema, so that each probe runs once for an account.
#[derive(Default, Serialize, Deserialize)]
struct PassedMark(BTreeSet<String>);

impl Mark for PassedMark {
    const PREFIX: &str = "bokashi probes passed: ";
}

fn checkup([name, claim, effect, remedy]: [&str; 4], outcome: Result<(), Shortfall>) -> Checkup {
    match outcome {
        Ok(()) => Checkup::passed(name, claim),
        Err(Shortfall::Untried(reason)) => Checkup::not_checked(name, claim, reason),
        Err(Shortfall::Failed(found)) => {
            Checkup::of(name, claim, effect, Some(Code::EngineError.error(found).help(remedy)))
        }
    }
}

fn probed(scratch: &mut Scratch, groups: &[Group]) -> Vec<Checkup> {
    let mut checkups = Vec::new();
    for group in groups.iter().filter(|it| !it.probes.is_empty()) {
        let setup = match group.feature {
            _ if group.needs_enterprise && scratch.home.is_standard => continue,
            Some(Feature::Key) => scratch.add_keyed_column(),
            _ => scratch.run(&group.setup, &[]),
        };
        for Probe { name, claim, effect, remedy, steps, finally, .. } in &group.probes {
            checkups
                .push(checkup([name, claim, effect, remedy], setup.clone().and_then(|()| scratch.run(steps, finally))));
        }
    }
    checkups
}

fn leftovers(scratch: &mut Scratch) -> Option<Problem> {
    let failed = scratch.close();
    (!failed.is_empty()).then(|| Code::NotCleanedUp.warning("some scratch objects are left").help(failed.join("; ")))
}

/// Runs the vital probes of these features that have neither passed before nor been waived. Gives what must stop `apply`.
pub(super) fn preflight(
    session: &Session,
    home: &AdminSchema,
    features: &[Feature],
    waived: &[String],
) -> Result<Vec<Problem>, Problem> {
    let mut groups = script::groups()?;
    let names = Vec::from_iter(groups.iter().flat_map(|it| &it.probes).map(|it| it.name.as_str()));
    if let Some(unknown) = waived.iter().find(|it| !names.contains(&it.as_str())) {
        return Err(Code::UnknownName
            .error(format!("`waived_probes` has `{unknown}`, which is no probe"))
            .suggest(unknown, names));
    }
    let comment = home.private_schema(session)?.and_then(|it| it.comment);
    let mut passed = PassedMark::read(comment.as_deref()).unwrap_or_default();
    groups.retain(|group| {
        group.feature.is_some_and(|it| features.contains(&it)) && !(group.needs_enterprise && home.is_standard)
    });
    for group in &mut groups {
        group.probes.retain(|it| it.is_vital && !passed.0.contains(&it.name) && !waived.contains(&it.name));
    }
    if groups.iter().all(|it| it.probes.is_empty()) {
        return Ok(Vec::new());
    }
    let mut scratch = Scratch::open(session, home)?;
    let (good, bad): (Vec<_>, Vec<_>) =
        probed(&mut scratch, &groups).into_iter().partition(|it| it.result == CheckupResult::Passed);
    passed.0.extend(good.into_iter().map(|it| it.name));
    session.execute(&format!(
        "comment on schema {} is {}",
        home.private_sql(),
        literal(&passed.among(comment.as_deref()))
    ))?;
    let problem = |Checkup { name, claim, found, effect, remedy, .. }: Checkup| {
        let (found, waiver) =
            (found.unwrap_or_default(), "to accept the risk, list it under `snowflake.waived_probes`");
        match effect.zip(remedy) {
            Some((effect, remedy)) => Code::CheckupFailed
                .error(format!("the probe `{name}` failed, so {effect}: {found}"))
                .help(format!("{remedy}; {waiver}")),
            None => Code::CheckupFailed
                .error(format!("the probe `{name}` (“{claim}”) could not be tried: {found}"))
                .help(format!("give this role what it lacks; {waiver}")),
        }
    };
    Ok(bad.into_iter().map(problem).chain(leftovers(&mut scratch)).collect())
}

fn privileges(session: &Session, home: &AdminSchema) -> Result<Vec<Checkup>, Problem> {
    let needed =
        [MANAGE_GRANTS, "CREATE ROLE"].into_iter().chain(APPLY_POLICIES.into_iter().filter(|_| !home.is_standard));
    let lacking =
        catalog::lacking(session, &Grant::on(session, "account")?, &Vec::from_iter(needed), "govern a database")?;
    let no_warehouse = Code::InvalidPlace
        .error("the session has none")
        .help("give the connection a `warehouse` that its role may use");
    let mut checkups = vec![
        Checkup::of(
            "warehouse",
            "The connection has a warehouse",
            "nothing that reads a table can run",
            session.warehouse.is_none().then_some(no_warehouse),
        ),
        Checkup::of(
            "account_privileges",
            "The role has the account's privileges that `apply` needs",
            "`apply` will refuse",
            lacking,
        ),
    ];
    let claim = "The home schema is this role's to use, and no standing grant opens it";
    checkups.push(match home.schema.is_empty() {
        true => Checkup::not_checked("home", claim, "the policy has no `snowflake.home`"),
        false => {
            let problem = home.require(session).and_then(|()| home.exposure(session)?.map_or(Ok(()), Err));
            Checkup::of("home", claim, "`apply` and `key init` will refuse", problem.err())
        }
    });
    let claim = "`audit` can show reads, from ACCESS_HISTORY";
    checkups.extend((!home.is_standard).then(|| {
        match session.execute(&format!("select 1 from {ACCESS_HISTORY} where false")) {
            Ok(()) => Checkup::passed("access_history", claim),
            Err(_) => {
                let grant = format!("grant database role snowflake.governance_viewer to role {}", ident(&session.role));
                Checkup::not_checked(
                    "access_history",
                    claim,
                    format!("this role may not read it; if you want that: {grant}"),
                )
            }
        }
    }));
    Ok(checkups)
}

pub(super) fn checkups(session: &Session, home: &AdminSchema) -> Result<Vec<Checkup>, Problem> {
    let (claim, effect) = (
        "A scratch database and a scratch role can be made and dropped",
        "the first `apply` cannot run its probes, and will refuse",
    );
    let mut scratch = match Scratch::open(session, home) {
        Ok(scratch) => scratch,
        Err(problem) => {
            return Ok(privileges(session, home)?
                .into_iter()
                .chain([Checkup::of("scratch", claim, effect, Some(problem))])
                .collect());
        }
    };
    let is_mistaken = !home.is_standard && !scratch.has_policies()?;
    let standard = Code::Unsupported.error("it has no masking policies").help("write `snowflake: {edition: standard}`");
    let mut checkups = vec![Checkup::of(
        "edition",
        "The account has the edition that the policy says",
        "`apply` will fail",
        is_mistaken.then_some(standard),
    )];
    scratch.home.is_standard |= is_mistaken;
    checkups.extend(privileges(session, &AdminSchema { is_standard: scratch.home.is_standard, ..home.clone() })?);
    checkups.extend(probed(&mut scratch, &script::groups()?));
    let words = [
        "files_go_up",
        "A file goes up to a temporary stage, and COPY reads it",
        "local files cannot be loaded, but for small ones as bound values",
        "let the network reach what SYSTEM$ALLOWLIST() lists, or upload the files to a stage",
    ];
    checkups.push(checkup(words, scratch.upload()));
    checkups.push(Checkup::of("scratch", claim, "they stay, with made-up values only", leftovers(&mut scratch)));
    Ok(checkups)
}
