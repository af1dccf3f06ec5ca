//! `bokashi conform`.

use std::path::PathBuf;

use bokashi_mask::{Dialect, Type};
use bokashi_policy::Code;

use super::Context;
use super::output::{Outcome, counted, section};
use super::sql::{dialects, sql_type};
use bokashi_jobs::Stopped;
use bokashi_jobs::conform::{Difference, Remark, Report, Script, conform, script};

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL, a .duckdb file, or a target's name
    #[arg(required_unless_present_any = ["sql", "dialect"], conflicts_with_all = ["sql", "dialect"])]
    place: Option<PathBuf>,
    /// Print one query that checks itself, to paste into the engine's console
    #[arg(long, requires = "dialect")]
    sql: bool,
    /// The dialect of that query
    #[arg(long, requires = "sql", ignore_case = true, value_parser = dialects())]
    dialect: Option<Dialect>,
    /// Check only the masks of this type; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_parser = sql_type)]
    types: Vec<Type>,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    if let Some(dialect) = arguments.dialect {
        let script = context.problems.require(script(dialect, &arguments.types))?;
        return Ok(Outcome::new(commented(&script), &script));
    }
    let project = context.project_if_any()?;
    let report = context.problems.require(conform(&project, &arguments.place.unwrap_or_default(), &arguments.types))?;
    let (engine, results) = (report.dialect, counted(report.results, "result"));
    let verdict = match (report.differences.len(), report.errors.len()) {
        (0, 0) => format!("all {results} on {engine} are the same as bokashi's own"),
        (differing, 0) => format!("{} in {results} on {engine}", counted(differing, "difference")),
        (differing, failing) => {
            format!(
                "{} in {results} on {engine}, and {} failed",
                counted(differing, "difference"),
                counted(failing, "mask")
            )
        }
    };
    if !report.differences.is_empty() || !report.errors.is_empty() {
        let help = "do not rely on these masks there, and please report this output with the engine's version";
        context.problems.add(Code::NotConformant.error(verdict.clone()).help(help));
    }
    Ok(Outcome::new(format!("{}Result: {verdict}.", describe(&report)), &report))
}

fn describe(report: &Report) -> String {
    let difference = |Difference { r#type, mask, input, by, expected, actual }: &Difference| {
        let by = if by.is_null() { String::new() } else { format!(" by {by}") };
        format!("{mask} on {type}: {input}{by} gives {actual}, not {expected}")
    };
    let error = |Remark { r#type, mask, reason }: &Remark| format!("{mask} on {type}: {reason}");
    let sections = [
        section("Differences", report.differences.iter().map(difference)),
        section("Errors", report.errors.iter().map(error)),
        section("Not checked", not_checked(&report.not_checked)),
    ];
    sections.into_iter().flatten().map(|section| section + "\n\n").collect()
}

/// A line for each run of masks that share a type and a reason.
fn not_checked(remarks: &[Remark]) -> impl Iterator<Item = String> {
    remarks.chunk_by(|one, next| one.r#type == next.r#type && one.reason == next.reason).filter_map(|run| {
        let Remark { r#type, reason, .. } = run.first()?;
        Some(format!("{} on {type}: {reason}", counted(run.len(), "mask")))
    })
}

fn commented(script: &Script) -> String {
    let title = format!(
        "-- bokashi {}: compares {} on {} with its own, under a public test key.\n\
         -- It reads no table. The first row is the verdict, and any other is a result that differs.\n",
        env!("CARGO_PKG_VERSION"),
        counted(script.results, "masked value"),
        script.dialect,
    );
    let notes = not_checked(&script.not_checked).map(|line| format!("-- Not checked: {line}.\n"));
    format!("{title}{}{}", String::from_iter(notes), script.sql)
}
