//! `bokashi verify COPY --source PLACE`, and its page for a privacy officer.

use std::path::Path;

use bokashi_jobs::Stopped;
use bokashi_jobs::project::Project;
use bokashi_jobs::verify_copy::{ColumnReport, Find, Groups, NotHunted, Report, Request, Risk, verify};
use bokashi_policy::{Code, printable};
use indicatif::HumanCount;
use maud::{Markup, html};

use super::Context;
use super::output::{Outcome, counted, section};
use super::page::{self, Page, with_code};

pub fn run(
    project: &Project,
    request: &Request,
    html: Option<&Path>,
    context: &mut Context,
) -> Result<Outcome, Stopped> {
    let report = verify(project, request, &mut context.problems)?;
    let (verdict, is_failure) = verdict(&report);
    context.problems.extend(is_failure.then(|| Code::VerifyFailed.error(verdict.clone())));
    let page = |path| {
        let (title, body) = (format!("Verification of {}", report.copy), body(&report));
        page::write(path, Page { title, body, program: None })
    };
    let wrote = context.problems.require(html.map(page).transpose())?;
    let unread = report.not_hunted.iter().filter(|it| it.fails).map(|it| format!("{}: {}", it.subject, it.reason));
    let help = "\n  help: copy again, with a tag that masks each such column";
    let sections = [
        section("Found", report.finds.iter().map(describe)).map(|it| it + help),
        section("These could not be searched for, so the run fails", unread),
        section("Who can be singled out", report.risks.iter().flat_map(describe_risk)),
        Some(printable(&summary(&report))),
        wrote,
        Some(printable(&format!("Result: {verdict}."))),
    ];
    Ok(Outcome::new(Vec::from_iter(sections.into_iter().flatten()).join("\n\n"), &report))
}

fn verdict(report: &Report) -> (String, bool) {
    match (report.finds.len(), report.not_hunted.iter().filter(|it| it.fails).count()) {
        (0, 0) if let Some(risk) = report.risks.iter().find(|it| it.fails) => {
            let (group, least) = (counted(risk.groups.smallest_group, "row"), risk.min_group.unwrap_or_default());
            (format!("{} has a group of {group}, and `min_group` is {least}", risk.table), true)
        }
        (0, 0) => (format!("no tagged value was found in {}", report.copy), false),
        (0, unread) => (format!("{} could not be searched for", counted(unread, "item")), true),
        (finds, _) => (format!("{} in {}", counted(finds, "find"), report.copy), true),
    }
}

fn describe(Find { place, source, values }: &Find) -> String {
    format!("{place} has {} of `{source}`, or more", counted(*values, "value"))
}

fn singled_out(groups: &Groups, rows: u64) -> String {
    format!("{} ({:.1}%)", HumanCount(groups.singled_out), 100.0 * groups.singled_out as f64 / rows as f64)
}

fn advice(risk: &Risk) -> Option<String> {
    let best = risk.coarsening.as_ref()?;
    let (left, smallest) = (singled_out(&best.groups, risk.rows), best.groups.smallest_group);
    Some(format!("`{}` on {} would leave {left}, and a smallest group of {smallest}", best.mask, best.column))
}

fn describe_risk(risk: &Risk) -> impl Iterator<Item = String> {
    let (alone, rows) = (singled_out(&risk.groups, risk.rows), counted(risk.rows, "row"));
    let (columns, smallest) = (risk.quasi_identifiers.join(", "), risk.groups.smallest_group);
    let figures = format!("{}: {alone} of {rows}, by {columns}. The smallest group has {smallest}.", risk.table);
    [figures].into_iter().chain(advice(risk).map(|it| format!("  {it}.")))
}

fn summary(report: &Report) -> String {
    let hunted = Vec::from_iter(report.tables.iter().flat_map(|it| &it.columns).filter_map(|it| it.hunted));
    let (values, columns) = (counted(hunted.iter().sum::<u64>(), "value"), counted(hunted.len(), "column"));
    let rows = counted(report.tables.iter().filter_map(|it| it.copy_rows).sum::<u64>(), "row");
    let mut text = format!(
        "The copy's {rows} and its structure were searched for {values} of the {columns} that the tier {} masks.",
        report.tier
    );
    let partly = report.not_hunted.iter().filter(|it| !it.fails).count();
    text.extend((partly > 0).then(|| {
        format!(
            " The search covered {} only in part or not at all; `--html` and `--json` list them.",
            counted(partly, "item")
        )
    }));
    text
}

fn body(report: &Report) -> Markup {
    let (verdict, is_failure) = verdict(report);
    let count = |rows: Option<u64>| rows.map_or("-".into(), |it| HumanCount(it).to_string());
    let is_masked = |it: &&ColumnReport| !["keep", "recomputed"].contains(&&*it.mask);
    html! {
        h1 { "Verification of a masked copy" }
        p.note { code { (report.copy) } " against its source " code { (report.source) } ". This page holds no value from either." }
        p.box.(if is_failure { "raw" } else { "clear" }) { b { "Result: " (with_code(&verdict)) "." } }
        p { (with_code(&summary(report))) }
        @if !report.finds.is_empty() {
            h2 { "Found" }
            ul { @for find in &report.finds { li { (with_code(&describe(find))) } } }
        }
        @if !report.risks.is_empty() {
            h2 { "Who can be singled out" }
            p.note { "Someone who knows these facts about a person can find that person's row, if no other row shares them. A group is the rows that share them all." }
            table.stacks {
                thead { tr { th { "Table" } th { "Facts left" } th.count { "Rows" } th.count { "Singled out" } th.count { "Smallest group" } th { "What would help most" } } }
                @for risk in &report.risks {
                    tr {
                        td { code { (risk.table) } }
                        td data-label="Facts left" { code { (risk.quasi_identifiers.join(", ")) } @if !risk.named { " (proposed)" } }
                        td.count data-label="Rows" { (count(Some(risk.rows))) }
                        td.count data-label="Singled out" { (singled_out(&risk.groups, risk.rows)) }
                        td.count data-label="Smallest group" {
                            span.pill[risk.fails].raw[risk.fails] { (risk.groups.smallest_group) }
                            @if let Some(least) = risk.min_group { " (" (least) " required)" }
                        }
                        td data-label="What would help most" { (with_code(&advice(risk).unwrap_or("-".into()))) }
                    }
                }
            }
        }
        h2 { "What the search covered only in part, or not at all" }
        p.note { "Columns that the policy calls clear were searched, but their own values were not looked for elsewhere." }
        ul { @for NotHunted { subject, reason, .. } in &report.not_hunted { li { code { (subject) } ": " (with_code(reason)) } } }
        h2 { "Tables" }
        @for table in &report.tables {
            h3 { code { (table.table) } }
            p.note { "Rows in the source: " (count(table.source_rows)) ". In the copy: " (count(table.copy_rows)) "." }
            @if table.columns.iter().any(|it| is_masked(&it)) {
                table.stacks {
                    thead { tr { th { "Masked column" } th { "Tag" } th { "Mask" } th.count { "Values searched for" } } }
                    @for it in table.columns.iter().filter(is_masked) {
                        tr {
                            td { code { (it.column) } }
                            td data-label="Tag" { (it.tag.as_deref().unwrap_or("-")) }
                            td data-label="Mask" { span.pill.masked { (it.mask) } }
                            td.count data-label="Values searched for" { (count(it.hunted)) }
                        }
                    }
                }
            }
            @let clear = Vec::from_iter(table.columns.iter().filter(|it| it.mask == "keep").map(|it| it.column.as_str()));
            @if !clear.is_empty() { p { "Copied as they are: " code { (clear.join(", ")) } } }
        }
    }
}
