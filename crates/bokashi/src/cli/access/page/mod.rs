//! The report as a page that answers two questions: who sees a column, and what a person sees.

mod data;
mod subjects;

use std::time::SystemTime;

use bokashi_jobs::live::access::Report;
use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::{caveats, or_dash, row_filters, shift_lines, terms, tier_of_role};
use crate::cli::output::counted;
use crate::cli::page::{Page, Program, explorer, with_code};

const SCRIPTS: &[&str] = &[
    include_str!("model.js"),
    include_str!("reasons.js"),
    include_str!("roles.js"),
    include_str!("answers.js"),
    include_str!("main.js"),
];
const FILTERS: &[(&str, &str)] = &[("", "All columns"), ("personal", "Personal data"), ("raw", "Seen raw")];

/// `is_partial` if the command line chose only some roles or columns.
pub fn render(report: &Report, is_partial: bool) -> Page {
    let subject = report.place.as_deref().unwrap_or("the policy");
    let body = html! {
        header {
            h1 { a href="#" { "Who sees what" } }
            p .note {
                "In " code { (subject) } " · " (DateTime::<Utc>::from(SystemTime::now()).format("%Y-%m-%d %H:%M UTC"))
                " · bokashi " (env!("CARGO_PKG_VERSION"))
            }
        }
        (explorer("Column, tag, person or role", FILTERS, notice(report, is_partial)))
        (roles(report))
        (filtered_rows(report))
        section #appendix {}
    };
    let program = Program { data: data::of(report), scripts: SCRIPTS };
    Page { title: format!("Access report: {subject}"), body, program: Some(program) }
}

/// One line says how far the answers can be trusted, and opens on the reasons.
fn notice(report: &Report, is_partial: bool) -> Markup {
    let (findings, pending) = (&report.findings, report.pending_changes);
    let warnings = [
        (!findings.is_empty()).then(|| format!("The database shows {}.", counted(findings.len(), "exception"))),
        (pending > 0).then(|| format!("The policy is not fully applied: {} to go.", counted(pending, "change"))),
        (!report.sessions.is_empty()).then(|| "Open sessions may still have roles that their logins lost.".into()),
        report.place.is_none().then(|| "This shows the policy's rules, and no database was read.".into()),
        report.holds.as_ref().map(|tier| format!("This is a masked copy of tier {tier}.")),
        (!report.unknown.is_empty()).then(|| "Some answers are unknown.".into()),
        is_partial.then(|| "Only the roles and columns that were asked for are shown.".into()),
    ];
    let warnings = Vec::from_iter(warnings.into_iter().flatten());
    let shade = match (findings.is_empty(), warnings.is_empty()) {
        (false, _) => "raw",
        (true, false) => "unknown",
        (true, true) => "clear",
    };
    html! {
        details #notice .box.(shade) {
            summary {
                @if warnings.is_empty() { "The database matches the policy, and its catalog shows no way round the masks." }
                (warnings.join(" "))
            }
            ul {
                @for it in findings { li .finding { b { (it.kind.title()) ": " } (with_code(&it.message)) } }
                @for caveat in caveats(report) { li { (with_code(&caveat)) } }
                @if !report.pending.logins.is_empty() {
                    li {
                        "Until the policy is applied, these logins see what stands before the arrow:"
                        ul { @for line in shift_lines(&report.pending.logins) { li { (line) } } }
                    }
                }
                @for it in &report.privileged { li { "The account " code { (it.role) } " " (with_code(&it.reason)) "." } }
                li { "This report reads no rows. " code { "bokashi verify" } " queries as each role, and looks for copies of raw values." }
            }
        }
    }
}

fn roles(report: &Report) -> Markup {
    let rows = report.roles.iter().map(|role| {
        let lent = role.on_request.as_ref().map(|it| format!("{}, {}", it.from.join(", "), terms(it).replace('`', "")));
        let name = format!("{}{}", role.role, if role.external { " (external)" } else { "" });
        let [inherits, members] = [&role.inherits, &role.members].map(|names| names.join(", "));
        [name, tier_of_role(role), inherits, members, lent.unwrap_or_default()]
    });
    listing("All roles", ["Role", "Tier", "Inherits", "Members", "On request for"], rows.collect())
}

fn filtered_rows(report: &Report) -> Markup {
    // With a place, each answer names its own rows.
    let rows = if report.place.is_none() { row_filters(report) } else { Vec::new() };
    listing("Row filters", ["Table", "Role", "Rows"], rows)
}

fn listing<const N: usize>(title: &str, headers: [&str; N], rows: Vec<[String; N]>) -> Markup {
    html! {
        @if !rows.is_empty() {
            details .listing {
                summary { (title) " (" (rows.len()) ")" }
                table .stacks {
                    thead { tr { @for header in headers { th { (header) } } } }
                    tbody {
                        @for row in rows {
                            tr { @for (header, cell) in headers.iter().zip(row) { td data-label=(header) { (or_dash(cell)) } } }
                        }
                    }
                }
            }
        }
    }
}
