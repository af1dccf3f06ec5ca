//! `bokashi apply`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use bokashi_policy::Problem;

use super::Context;
use super::output::{Outcome, print_problems};
use super::plan::{diff, no_changes, summary};
use super::prompt::confirm;
use crate::jobs::Stopped;
use crate::jobs::live::apply::{Consent, apply};
use crate::jobs::live::plan::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL, or a target's name
    place: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// With --yes: weaken or remove masks that exist
    #[arg(long)]
    allow_widening: bool,
    /// On Snowflake: replace the masking policies that others set on tagged columns
    #[arg(long)]
    adopt: bool,
    /// On PostgreSQL: how long to wait for each lock
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    lock_timeout: u32,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let ask = |report: &Report, warnings: &[Problem]| {
        let _ = writeln!(std::io::stderr(), "{}\n", diff(report));
        print_problems(warnings, &context.source);
        confirm(&format!("Apply {}?", summary(report)))
    };
    let consent =
        if arguments.yes { Consent::Given { may_weaken: arguments.allow_widening } } else { Consent::Ask(&ask) };
    let lock_timeout = Duration::from_secs(arguments.lock_timeout.into());
    let report = apply(&project, (&arguments.place, arguments.adopt), consent, lock_timeout, &mut context.problems)?;
    let text = match arguments.yes {
        _ if report.changes.is_empty() => no_changes(&report),
        true => format!("{}\n\nApplied {}.", diff(&report), summary(&report)),
        false => format!("Applied {}.", summary(&report)),
    };
    Ok(Outcome::new(text, &report))
}
