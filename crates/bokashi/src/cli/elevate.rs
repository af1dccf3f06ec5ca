//! `bokashi elevate`.

use std::path::PathBuf;
use std::time::Duration;

use bokashi_jobs::Stopped;
use bokashi_jobs::live::elevate::{ElevationRecord, ElevationRequest, elevate};
use bokashi_policy::{parse_duration, printable, spell_duration};
use serde_json::json;

use super::Context;
use super::output::{Outcome, table};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true).args(["role", "approve", "end", "list"]))]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL with your own login, or a target's name
    place: PathBuf,
    /// The role to ask for
    #[arg(requires_all = ["duration", "reason"])]
    role: Option<String>,
    /// How long you need the role, such as 30m or 2h
    #[arg(long = "for", value_name = "DURATION", requires = "role")]
    duration: Option<String>,
    /// Why you need it, for the approver and the record
    #[arg(long, value_name = "TEXT", requires = "role")]
    reason: Option<String>,
    /// Approve someone else's request
    #[arg(long, value_name = "ID")]
    approve: Option<u64>,
    /// End an elevation now, or turn a request down
    #[arg(long, value_name = "ID")]
    end: Option<u64>,
    /// List your requests, and those that you may approve
    #[arg(long)]
    pub list: bool,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project_if_any()?;
    let duration = arguments.duration.as_deref().map(parse_duration).transpose();
    let duration = context.problems.require(duration.map_err(|problem| problem.within("`--for`")))?;
    let request = match (
        arguments.role.as_deref().zip(duration).zip(arguments.reason.as_deref()),
        arguments.approve,
        arguments.end,
    ) {
        (Some(((role, duration), reason)), ..) => ElevationRequest::Ask { role, duration, reason },
        (_, Some(id), _) => ElevationRequest::Approve(id),
        (_, _, Some(id)) => ElevationRequest::End(id),
        _ => ElevationRequest::List,
    };
    let records = context.problems.require(elevate(&project, &arguments.place, request))?;
    let text = match &records[..] {
        [] => "There are no requests.".into(),
        [only] if !arguments.list => printable(&outcome(only)),
        _ => table(["ID", "LOGIN", "ROLE", "STATE", "FOR", "ENDS", "APPROVED BY", "REASON"], records.iter().map(row)),
    };
    Ok(Outcome::new(text, &json!({ "elevations": records })))
}

fn outcome(ElevationRecord { id, login, role, state, ends_at, .. }: &ElevationRecord) -> String {
    match (state.as_str(), ends_at) {
        ("pending", _) => format!("Request {id} waits for an approver, who runs: bokashi elevate PLACE --approve {id}"),
        ("active", Some(end)) => format!("Request {id}: {login} has {role} until {end}."),
        _ => format!("Request {id}, of {login} for {role}, has {state}."),
    }
}

fn row(it: &ElevationRecord) -> Vec<String> {
    let [ends_at, approver] = [&it.ends_at, &it.approved_by].map(|cell| cell.clone().unwrap_or("-".into()));
    let duration = spell_duration(Duration::from_secs(it.seconds));
    vec![
        it.id.to_string(),
        it.login.clone(),
        it.role.clone(),
        it.state.clone(),
        duration,
        ends_at,
        approver,
        it.reason.clone(),
    ]
}
