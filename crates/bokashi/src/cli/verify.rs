//! `bokashi verify`.

use std::path::PathBuf;
use std::time::Duration;

use bokashi_access::Finding;
use bokashi_policy::{Code, printable};

use super::Context;
use super::output::{Outcome, above_the_masks, counted, section, table};
use super::reading::Reading;
use bokashi_jobs::live::verify::{Limits, LoginReport, Report, Request, RoleReport, SearchReport, Unchecked, verify};
use bokashi_jobs::{Stopped, verify_copy};

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres://, mysql://, snowflake:// or trino:// URL, or a target's name; with --source, the copy to search; or the name of one of the policy's `copies`
    place: PathBuf,
    /// The place that the copy was made from. Its personal values are looked for in the copy
    #[arg(long, value_name = "PLACE", conflicts_with_all = ["rows", "strict", "accept", "search_rows", "search_time", "lock_timeout"])]
    source: Option<PathBuf>,
    /// For a copy: the tier at which it should be masked [default: its `holds`, else its own record, else the last tier]
    #[arg(long)]
    tier: Option<String>,
    /// For a copy: also write a report for a privacy officer
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How many rows of each table to compare
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rows: u32,
    /// Exit with 1 also if something could be checked only in part
    #[arg(long)]
    strict: bool,
    /// Do not fail if this function, view or table (schema.name) goes round the masks or cannot be checked; may be repeated
    #[arg(long, value_name = "OBJECT")]
    accept: Vec<String>,
    /// How many rows of each table or view to search for raw values
    #[arg(long, value_name = "ROWS", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    search_rows: u32,
    /// How long the search may take. The run fails if it has not finished by then
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    search_time: u32,
    /// On PostgreSQL and MySQL: how long to wait for a lock
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    lock_timeout: u32,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let (source, tier, html) = (arguments.source.as_deref(), arguments.tier.as_deref(), arguments.html.as_deref());
    if source.is_some() || tier.is_some() || html.is_some() || verify_copy::is_named_copy(&arguments.place, &project) {
        let request = verify_copy::Request { copy: &arguments.place, source, tier, read: arguments.reading.options() };
        return super::verify_copy::run(&project, &request, html, context);
    }
    let request = Request {
        place: &arguments.place,
        rows: arguments.rows,
        accept: &arguments.accept,
        is_strict: arguments.strict,
        search: Limits { rows: arguments.search_rows, time: Duration::from_secs(arguments.search_time.into()) },
        lock_timeout: Duration::from_secs(arguments.lock_timeout.into()),
    };
    let report = verify(&project, &request, &mut context.problems)?;
    let (place, unchecked) = (&report.place, counted(report.not_checked.len(), "item"));
    let (verdict, is_failure) = match report.not_checked.iter().filter(|it| it.fails).count() {
        _ if !report.findings.is_empty() => (format!("{} in {place}", counted(report.findings.len(), "finding")), true),
        _ if report.roles.iter().all(RoleReport::is_unchecked) => (format!("no role of {place} was checked"), true),
        0 if report.not_checked.is_empty() => {
            (format!("every role and login of {place} sees what the policy says"), false)
        }
        0 => (format!("nothing wrong was found in {place}, with {unchecked} not checked"), false),
        failing => (format!("{} of {place} could not be checked", counted(failing, "item")), true),
    };
    context.problems.extend(is_failure.then(|| Code::VerifyFailed.error(verdict.clone())));
    Ok(Outcome::new(format!("{}\n\nResult: {}.", describe(&report), printable(&verdict)), &report))
}

fn describe(report: &Report) -> String {
    let role = |it: &RoleReport| {
        let [columns, allowed, denied] = [it.columns, it.allowed, it.denied].map(|count| count.to_string());
        vec![it.role.clone(), it.tier.clone().unwrap_or("-".into()), columns, allowed, denied, it.result.into()]
    };
    let roles = table(["ROLE", "TIER", "COLUMNS EQUAL", "ALLOWED", "DENIED", "RESULT"], report.roles.iter().map(role));
    let login = |it: &LoginReport| vec![it.login.clone(), it.roles.join(", "), it.result.into()];
    let logins = table(["LOGIN", "ROLES", "RESULT"], report.logins.iter().map(login));
    let unchecked = |fails: bool| {
        let chosen = report.not_checked.iter().filter(move |it| it.fails == fails);
        chosen.map(|Unchecked { subject, reason, .. }| format!("{subject}: not checked, since {reason}"))
    };
    let help = "\n  help: mend the cause, or name a table or a view with `--accept` to leave it unchecked";
    let sections = [
        section("These could not be checked, so the run fails", unchecked(true)).map(|text| text + help),
        section("Accepted", report.accepted.iter().map(|it| it.message.clone())),
        section("Not checked", unchecked(false)),
        above_the_masks(&report.privileged),
    ];
    [roles]
        .into_iter()
        .chain((!report.logins.is_empty()).then_some(logins))
        .chain(searched(&report.search))
        .chain(findings(&report.findings))
        .chain(sections.into_iter().flatten())
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn searched(
    SearchReport { tagged_columns, values, relations, sampled, limit_seconds }: &SearchReport,
) -> Option<String> {
    let [columns, values, relations] = [(tagged_columns, "tagged column"), (values, "value"), (relations, "relation")]
        .map(|(count, noun)| counted(*count, noun));
    let mut text = format!("Searched {relations} for {values} of {columns}, within a limit of {limit_seconds} s.");
    text.extend((!sampled.is_empty()).then(|| {
        format!(" Of {}, only a sample was read; `--search-rows` reads more.", counted(sampled.len(), "large relation"))
    }));
    (*tagged_columns > 0).then_some(text)
}

/// A section for each run of findings of one kind.
pub fn findings(findings: &[Finding]) -> impl Iterator<Item = String> {
    findings.chunk_by(|one, next| one.kind == next.kind).filter_map(|run| {
        let kind = run.first()?.kind;
        Some(format!("{}\n  help: {}", section(kind.title(), run.iter().map(|it| it.message.clone()))?, kind.help()))
    })
}
