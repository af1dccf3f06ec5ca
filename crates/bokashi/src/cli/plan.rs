//! `bokashi plan`.

use std::path::PathBuf;

use bokashi_policy::access::ColumnChange;
use bokashi_policy::{Problem, printable};

use super::Context;
use super::output::{Outcome, counted};
use crate::jobs::Stopped;
use crate::jobs::live::plan::{Report, Request, Step, plan};

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL, or a target's name
    place: PathBuf,
    /// Exit with 1 if anything would change
    #[arg(long)]
    check: bool,
    /// Print only the SQL, as a script
    #[arg(long)]
    sql: bool,
    /// Show what `apply --adopt` would do
    #[arg(long)]
    adopt: bool,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let request = Request { place: &arguments.place, adopts: arguments.adopt, is_script: arguments.sql };
    let report = plan(&project, &request, &mut context.problems)?;
    if report.changes.is_empty() {
        let comment = if arguments.sql { "-- " } else { "" };
        return Ok(Outcome::new(format!("{comment}{}", no_changes(&report)), &report));
    }
    if arguments.check {
        context.problems.add(Problem::error("the database does not match the policy").help("run `bokashi apply`"));
    }
    let sql = report.sql.iter().map(|statement| format!("{statement};\n")).collect::<String>();
    if arguments.sql {
        let comments: String = diff(&report).lines().map(|line| format!("-- {line}\n")).collect();
        return Ok(Outcome::new(format!("{comments}\n{}", sql.trim_end()), &report));
    }
    let sql = sql.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    Ok(Outcome::new(format!("{}\n\nSQL:\n{sql}\nPlan: {}.", diff(&report), summary(&report)), &report))
}

pub fn no_changes(report: &Report) -> String {
    printable(&format!("No changes: {} matches the policy.", report.place))
}

pub fn diff(report: &Report) -> String {
    report.changes.iter().flat_map(lines).map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

pub fn summary(report: &Report) -> String {
    let count = |is_counted: fn(&Step) -> bool| report.changes.iter().filter(|step| is_counted(step)).count();
    let mut summary = format!("{} to {}", counted(report.changes.len(), "change"), report.place);
    for (count, what) in [(count(|it| it.widens), "widening access"), (count(|it| it.weakens), "weakening masks")] {
        summary.extend((count > 0).then(|| format!("; {count} {what}")));
    }
    printable(&summary)
}

fn lines(step: &Step) -> impl Iterator<Item = String> {
    let mark = match step {
        Step { weakens: true, .. } => "  [widens access: weakens a mask]",
        Step { widens: true, .. } => "  [widens access]",
        _ => "",
    };
    let column = |ColumnChange { column, tier, from, to, is_weaker }: &ColumnChange| {
        let tier = tier.as_ref().map(|tier| format!(" at {tier}")).unwrap_or_default();
        let from = from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
        format!("      {column}{tier}: {from}{to}{}", if *is_weaker { "  [weaker]" } else { "" })
    };
    [format!("{} {}{mark}", step.sign, step.description)].into_iter().chain(step.columns.iter().map(column))
}
