//! `bokashi verify`.

use std::path::PathBuf;

use bokashi_policy::access::Finding;
use bokashi_policy::{Problem, printable};

use super::Context;
use super::output::{Outcome, above_the_masks, counted, section, table};
use bokashi_jobs::Stopped;
use bokashi_jobs::live::verify::{Report, Request, RoleReport, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL, or a target's name
    place: PathBuf,
    /// How many rows of each table to compare
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rows: u32,
    /// Exit with 1 also if something could not be checked
    #[arg(long)]
    strict: bool,
    /// A function, view or table, as schema.name, whose way round the masks is meant; may be repeated
    #[arg(long, value_name = "OBJECT")]
    accept: Vec<String>,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let request = Request { place: &arguments.place, rows: arguments.rows, accept: &arguments.accept };
    let report = verify(&project, &request, &mut context.problems)?;
    let (place, unchecked) = (&report.place, counted(report.not_checked.len(), "item"));
    let (verdict, is_failure) = match report.not_checked.is_empty() {
        _ if !report.findings.is_empty() => (format!("{} in {place}", counted(report.findings.len(), "finding")), true),
        _ if report.roles.iter().all(RoleReport::is_unchecked) => (format!("no role of {place} was checked"), true),
        false => (format!("nothing wrong was found in {place}, with {unchecked} not checked"), arguments.strict),
        true => (format!("every role of {place} sees what the policy says"), false),
    };
    context.problems.extend(is_failure.then(|| Problem::error(verdict.clone())));
    Ok(Outcome::new(format!("{}\n\nResult: {}.", describe(&report), printable(&verdict)), &report))
}

fn describe(report: &Report) -> String {
    let role = |it: &RoleReport| {
        let [columns, allowed, denied] = [it.columns, it.allowed, it.denied].map(|count| count.to_string());
        vec![it.role.clone(), it.tier.clone().unwrap_or("-".into()), columns, allowed, denied, it.result.into()]
    };
    let roles = table(["ROLE", "TIER", "COLUMNS EQUAL", "ALLOWED", "DENIED", "RESULT"], report.roles.iter().map(role));
    let unchecked = report.not_checked.iter().map(|it| format!("{}: not checked, since {}", it.subject, it.reason));
    let sections = [
        section("Accepted", report.accepted.iter().map(|it| it.message.clone())),
        section("Not checked", unchecked),
        above_the_masks(&report.privileged),
    ];
    [roles]
        .into_iter()
        .chain(findings(&report.findings))
        .chain(sections.into_iter().flatten())
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// A section for each run of findings of one kind.
pub fn findings(findings: &[Finding]) -> impl Iterator<Item = String> {
    findings.chunk_by(|one, next| one.kind == next.kind).filter_map(|run| {
        let kind = run.first()?.kind;
        Some(format!("{}\n  help: {}", section(kind.title(), run.iter().map(|it| it.message.clone()))?, kind.help()))
    })
}
