//! `bokashi doctor`.

use std::path::PathBuf;

use bokashi_connector::{Checkup, CheckupResult};
use bokashi_jobs::Stopped;
use bokashi_jobs::doctor::doctor;
use bokashi_policy::{Code, printable};

use super::Context;
use super::output::{Outcome, counted};

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL, a file, a folder or a target's name
    place: PathBuf,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project_if_any()?;
    let report = context.problems.require(doctor(&project, &arguments.place))?;
    let [passed, failed, untried] =
        [CheckupResult::Passed, CheckupResult::Failed, CheckupResult::NotChecked].map(|it| report.count(it));
    if failed > 0 {
        let help = "each says what follows, and the remedy; the output holds no data, and can go in a bug report";
        context.problems.add(Code::CheckupFailed.error(format!("{} failed", counted(failed, "check"))).help(help));
    }
    let lines = String::from_iter(report.checkups.iter().map(line));
    let text = format!(
        "bokashi {} on {}\n\n{lines}\nResult: {passed} passed, {failed} failed, {untried} not checked.",
        report.version, report.engine
    );
    Ok(Outcome::new(text, &report))
}

fn line(Checkup { name, claim, result, found, effect, remedy }: &Checkup) -> String {
    let (verdict, cause) = match result {
        CheckupResult::Passed => ("pass", ""),
        CheckupResult::Failed => ("FAIL", "found"),
        CheckupResult::NotChecked => ("skip", "why"),
    };
    let details = [(cause, found), ("so", effect), ("remedy", remedy)].into_iter();
    let details = details.filter_map(|(label, text)| Some(format!("        {label}: {}\n", printable(text.as_ref()?))));
    format!("{verdict}  {claim} ({name})\n{}", String::from_iter(details))
}
