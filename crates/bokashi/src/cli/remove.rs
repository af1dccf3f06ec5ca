//! `bokashi remove`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use bokashi_jobs::Stopped;
use bokashi_jobs::live::plan::Report;
use bokashi_jobs::live::remove::{Request, remove};
use bokashi_policy::{Problem, printable};

use super::Context;
use super::output::{Outcome, print_problems};
use super::plan::{diff, summary};
use super::prompt::confirm;

const KEPT: &str = "The key, the loads' history and the audit trail stay, since they cannot be made again.";

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name
    place: PathBuf,
    /// Make the changes without asking first
    #[arg(long, short)]
    yes: bool,
    /// How long to wait for each lock
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    lock_timeout: u32,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project_if_any()?;
    let ask = |report: &Report, warnings: &[Problem]| {
        if arguments.yes {
            return Ok(());
        }
        let _ = writeln!(std::io::stderr(), "{}\n", diff(report));
        print_problems(warnings, &context.source);
        confirm(&format!("Take bokashi out, with {}?", summary(report)))
    };
    let request = Request { place: &arguments.place, lock_timeout: Duration::from_secs(arguments.lock_timeout.into()) };
    let report = remove(&project, &request, &ask, &mut context.problems)?;
    let text = match arguments.yes {
        _ if report.changes.is_empty() => {
            printable(&format!("No changes: bokashi governs nothing in {}.", report.place))
        }
        true => format!("{}\n\nApplied {}.\n{KEPT}", diff(&report), summary(&report)),
        false => format!("Applied {}.\n{KEPT}", summary(&report)),
    };
    Ok(Outcome::new(text, &report))
}
