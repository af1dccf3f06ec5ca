//! `bokashi apply`.

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use bokashi_policy::{Problem, printable};

use super::Context;
use super::output::{Outcome, print_problems};
use super::plan::{diff, no_changes, summary};
use super::prompt::confirm;
use bokashi_jobs::Stopped;
use bokashi_jobs::live::apply::{Consent, Request, apply};
use bokashi_jobs::live::plan::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name
    place: PathBuf,
    /// Apply the changes without asking first
    #[arg(long, short)]
    yes: bool,
    /// With --yes: also allow changes that weaken or remove a mask
    #[arg(long)]
    allow_widening: bool,
    /// Let a dbt model's column, such as mart.visits.note, have a weaker mask although the model keeps older rows; may be repeated
    #[arg(long, value_name = "COLUMN")]
    release: Vec<String>,
    /// Only revoke the access that the policy no longer gives. This works even if columns lack rules or dbt is out of date
    #[arg(long, conflicts_with_all = ["allow_widening", "release", "adopt"])]
    revoke_only: bool,
    /// On PostgreSQL, with --yes: first run this SQL in the same transaction, while no masked view blocks its changes
    #[arg(long, value_name = "FILE", requires = "yes", conflicts_with = "revoke_only")]
    migrate: Option<PathBuf>,
    /// On PostgreSQL and MySQL: end the sessions that were open when their login lost a role
    #[arg(long)]
    end_sessions: bool,
    /// On Snowflake: replace the masking policies that others set on tagged columns
    #[arg(long)]
    adopt: bool,
    /// On PostgreSQL and MySQL: how long to wait for each lock
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    lock_timeout: u32,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let shown = RefCell::new(Vec::new());
    let ask = |report: &Report, warnings: &[Problem]| {
        let _ = writeln!(std::io::stderr(), "{}\n", diff(report));
        print_problems(warnings, &context.source);
        shown.borrow_mut().extend(warnings.iter().map(|it| it.message.clone()));
        confirm(&format!("Apply {}?", summary(report)))
    };
    let consent =
        if arguments.yes { Consent::Given { may_weaken: arguments.allow_widening } } else { Consent::Ask(&ask) };
    let request = Request {
        place: &arguments.place,
        adopts: arguments.adopt,
        released: &arguments.release,
        migration: arguments.migrate.as_deref(),
        revokes_only: arguments.revoke_only,
        ends_sessions: arguments.end_sessions,
        lock_timeout: Duration::from_secs(arguments.lock_timeout.into()),
    };
    let report = apply(&project, &request, consent, &mut context.problems)?;
    // The warnings that stood above the question are still on the screen.
    let all = std::mem::take(&mut context.problems).into_vec();
    context.problems.extend(all.into_iter().filter(|it| context.is_json || !shown.borrow().contains(&it.message)));
    let outcome = match arguments.yes {
        _ if report.changes.is_empty() => no_changes(&report, arguments.revoke_only, &context.problems),
        true => format!("{}\n\nApplied {}.", diff(&report), summary(&report)),
        false => format!("Applied {}.", summary(&report)),
    };
    let migrated = arguments.migrate.iter().map(|path| printable(&format!("Ran {}.", path.display())));
    let ended = report.ended_sessions.iter().map(|it| printable(&format!("Ended session {} of {}.", it.pid, it.login)));
    Ok(Outcome::new(Vec::from_iter(migrated.chain([outcome]).chain(ended)).join("\n"), &report))
}
