//! `bokashi plan`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bokashi_access::{ColumnChange, Shift};
use bokashi_policy::{Code, printable};

use super::Context;
use super::output::{Outcome, counted, section};
use bokashi_jobs::live::plan::{ChangeReport, Report, Request, Shifts, plan};
use bokashi_jobs::{Problems, Stopped};

pub const GAINS: &str = "  [gains]";

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name
    place: PathBuf,
    /// Exit with status 1 if anything would change
    #[arg(long)]
    check: bool,
    /// Print only the SQL, as a script
    #[arg(long)]
    sql: bool,
    /// Print who gains and loses what, as a comment for a pull request
    #[arg(long, conflicts_with = "sql")]
    markdown: bool,
    /// Show what `apply --adopt` would do
    #[arg(long)]
    adopt: bool,
    /// Show what `apply --release` would do
    #[arg(long, value_name = "COLUMN")]
    release: Vec<String>,
    /// Show what `apply --revoke-only` would do
    #[arg(long, conflicts_with_all = ["release", "adopt"])]
    revoke_only: bool,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let request = Request {
        place: &arguments.place,
        adopts: arguments.adopt,
        released: &arguments.release,
        revokes_only: arguments.revoke_only,
        is_script: arguments.sql,
    };
    let report = plan(&project, &request, &mut context.problems)?;
    let warnings = std::mem::take(&mut context.problems).into_vec();
    context.problems.extend(warnings.clone());
    if arguments.check && !report.changes.is_empty() {
        context.problems.add(Code::Drift.error("the database does not match the policy").help("run `bokashi apply`"));
    }
    if arguments.markdown {
        return Ok(Outcome::new(super::plan_comment::markdown(&report, &warnings), &report));
    }
    if report.changes.is_empty() {
        let comment = if arguments.sql { "-- " } else { "" };
        let text = no_changes(&report, arguments.revoke_only, &context.problems);
        return Ok(Outcome::new(format!("{comment}{text}"), &report));
    }
    let sql = report.sql.iter().map(|statement| format!("{statement};\n")).collect::<String>();
    if arguments.sql {
        let comments: String = diff(&report).lines().map(|line| format!("-- {line}\n")).collect();
        return Ok(Outcome::new(format!("{comments}\n{}", sql.trim_end()), &report));
    }
    let sql = sql.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    Ok(Outcome::new(format!("{}\n\nSQL:\n{sql}\nPlan: {}.", diff(&report), summary(&report)), &report))
}

pub fn no_changes(report: &Report, revokes_only: bool, problems: &Problems) -> String {
    let state = match (revokes_only, problems.has(Code::Bypass)) {
        (true, _) => "has nothing to be taken away",
        (false, true) => "has the policy's masks and grants, but there are ways round them",
        (false, false) => "matches the policy",
    };
    printable(&format!("No changes: {} {state}.", report.place))
}

pub fn diff(report: &Report) -> String {
    let changes = report.changes.iter().flat_map(lines).map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
    let breaks = section("What will stop working", breakage_lines(report));
    Vec::from_iter([changes].into_iter().chain(who_gains(&report.shifts)).chain(breaks)).join("\n\n")
}

pub fn breakage_lines(report: &Report) -> impl Iterator<Item = String> {
    report.breaks.iter().map(|it| format!("for {}: {}", some_of(&Vec::from_iter(&it.who)), it.message))
}

pub fn who_gains(shifts: &Shifts) -> impl Iterator<Item = String> {
    let all = [("What logins will see", &shifts.logins), ("What roles will see", &shifts.roles)];
    all.into_iter().filter_map(|(title, holders)| section(title, shift_lines(holders).into_iter()))
}

/// Those who fare alike share their lines.
pub fn shift_lines(holders: &BTreeMap<String, Vec<Shift>>) -> Vec<String> {
    let mut alike: Vec<(Vec<&str>, Vec<String>)> = Vec::new();
    for (name, shifts) in holders {
        let lines = Vec::from_iter(shifts.iter().map(shift));
        match alike.iter_mut().find(|(_, others)| *others == lines) {
            Some((names, _)) => names.push(name),
            None => alike.push((vec![name], lines)),
        }
    }
    alike.iter().flat_map(|(names, lines)| lines.iter().map(|line| format!("{}: {line}", some_of(names)))).collect()
}

fn shift(Shift { tables, from, to, widens, columns }: &Shift) -> String {
    let or_none = |sees: &Option<String>| sees.clone().unwrap_or("no access".into());
    let change = match columns.is_empty() {
        true => format!("{} -> {}", or_none(from), or_none(to)),
        false => Vec::from_iter(columns.iter().map(|it| format!("{} {} -> {}", it.column, or_none(&it.from), it.to)))
            .join(", "),
    };
    format!("{change} in {}{}", some_of(tables), if *widens { GAINS } else { "" })
}

fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(AsRef::as_ref)).join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

pub fn summary(report: &Report) -> String {
    let count = |is_counted: fn(&ChangeReport) -> bool| report.changes.iter().filter(|step| is_counted(step)).count();
    let mut summary = format!("{} to {}", counted(report.changes.len(), "change"), report.place);
    for (count, what) in [(count(|it| it.widens), "widening access"), (count(|it| it.weakens), "weakening masks")] {
        summary.extend((count > 0).then(|| format!("; {count} {what}")));
    }
    printable(&summary)
}

fn lines(step: &ChangeReport) -> impl Iterator<Item = String> {
    let mark = match step {
        ChangeReport { weakens: true, .. } => "  [widens access: weakens a mask]",
        ChangeReport { widens: true, .. } => "  [widens access]",
        _ => "",
    };
    let column = |ColumnChange { column, tier, from, to, is_weaker }: &ColumnChange| {
        let tier = tier.as_ref().map(|tier| format!(" at {tier}")).unwrap_or_default();
        let from = from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
        format!("      {column}{tier}: {from}{to}{}", if *is_weaker { "  [weaker]" } else { "" })
    };
    [format!("{} {}{mark}", step.sign, step.description)].into_iter().chain(step.columns.iter().map(column))
}
