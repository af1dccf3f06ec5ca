//! The report as one page that loads nothing, and that reads whole without its script.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::{alike, caveats, columns, graph, names, or_dash, shift_lines, tier_of_login, tier_of_role, way_of_login};
use crate::cli::page::Page;
use bokashi_jobs::live::access::{
    CLEAR, ColumnAccess, INHERITED, LoginAccess, NULL, RAW, Reader, Report, TableAccess, UNKNOWN, UP_TO,
};

/// `is_partial` if the command line chose only some roles or columns.
pub fn render(report: &Report, is_partial: bool) -> Page {
    let subject = report.place.as_deref().unwrap_or("the policy");
    let personal = columns(report).filter(|(_, column)| is_personal(column.tag.as_deref())).count();
    let unknown = columns(report).filter(|(_, column)| is_unknown(column)).count();
    let roles_raw =
        report.roles.iter().filter(|it| columns(report).any(|(_, column)| may_be_raw(column.sees.get(&it.role))));
    let logins_raw = report
        .logins
        .iter()
        .filter(|it| columns(report).any(|(table, column)| may_be_raw(table.seen_by(&it.login, column))));
    let at_least = if unknown > 0 { "at least " } else { "" };
    let figures = [
        (report.roles.len().to_string(), "roles"),
        (report.logins.len().to_string(), "logins"),
        (format!("{at_least}{}", roles_raw.count()), "roles see raw values"),
        (format!("{at_least}{}", logins_raw.count()), "logins see raw values"),
        (report.tables.len().to_string(), "tables"),
        (columns(report).count().to_string(), "columns"),
        (format!("{at_least}{personal}"), "are personal"),
        (unknown.to_string(), "are unknown"),
    ];
    let body = html! {
        h1 { "Access report" }
        p .note {
            code { (subject) } " · " (DateTime::<Utc>::from(SystemTime::now()).format("%Y-%m-%d %H:%M UTC"))
            " · bokashi " (env!("CARGO_PKG_VERSION"))
        }
        ul .figures { @for (figure, label) in figures { li { b { (figure) } " " (label) } } }
        @for caveat in caveats(report) { p .caveat { (with_code(&caveat)) } }
        @if !report.pending.logins.is_empty() {
            div .caveat {
                "Until it is applied, these logins see what stands before the arrow:"
                ul { @for line in shift_lines(&report.pending.logins) { li { (line) } } }
            }
        }
        @if is_partial { p .caveat { "Only the roles and columns that were asked for are shown." } }
        @if report.place.is_some() { (exceptions(report)) }
        (roles(report))
        @let filters = super::row_filters(report);
        @if !filters.is_empty() {
            h2 { "Who reads only some rows" }
            table {
                thead { tr { th { "Table" } th { "Reader" } th { "Rows" } } }
                tbody { @for cells in filters { tr { @for cell in cells { td { code { (cell) } } } } } }
            }
        }
        (matrix(report))
    };
    Page {
        title: format!("Access report: {subject}"),
        style: include_str!("page.css"),
        script: include_str!("page.js"),
        body,
    }
}

fn is_personal(tag: Option<&str>) -> bool {
    tag.is_some_and(|tag| tag != CLEAR)
}

fn is_unknown(column: &ColumnAccess) -> bool {
    column.sees.values().any(|sees| [UNKNOWN, INHERITED].contains(&sees.as_str()))
}

fn may_be_raw(sees: Option<&String>) -> bool {
    sees.is_some_and(|sees| {
        let sees = sees.trim_start_matches(UP_TO);
        sees == RAW || (sees.starts_with("when(") && (sees.contains(": keep, else ") || sees.ends_with("else keep)")))
    })
}

fn exceptions(report: &Report) -> Markup {
    html! {
        h2 { "Exceptions" }
        @if report.findings.is_empty() && !(report.unknown.is_empty() && report.sessions.is_empty()) {
            p .caveat { "The catalog shows no way round the masks, but see above for what is not known." }
        } @else if report.findings.is_empty() {
            p .fine {
                "The catalog shows no way round the masks."
                @if report.pending_changes == 0 { " Roles, grants and masks match the policy." }
            }
        }
        ul .findings {
            @for finding in &report.findings { li { b { (finding.kind.title()) ": " } (with_code(&finding.message)) } }
        }
        @if !report.privileged.is_empty() {
            p { "No mask binds these accounts:" }
            ul { @for it in &report.privileged { li { code { (it.role) } " " (with_code(&it.reason)) } } }
        }
    }
}

fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn roles(report: &Report) -> Markup {
    html! {
        h2 { "Roles" }
        p .note { "An arrow leads to a role that is held. A tier holds on what its role reads. If that role reads nothing, it holds on all that its holder reads." }
        div .graph { (graph::render(&report.roles)) }
        table {
            thead { tr { th { "Role" } th { "Tier" } th { "Inherits" } th { "Members" } } }
            tbody {
                @for role in &report.roles {
                    tr {
                        th { (role.role) @if role.external { small { " external" } } }
                        td { (tier_of_role(role)) } td { (or_dash(role.inherits.join(", "))) } td { (or_dash(role.members.join(", "))) }
                    }
                }
            }
        }
    }
}

fn matrix(report: &Report) -> Markup {
    let logins = alike(report);
    html! {
        h2 { "Who sees what" }
        p .legend {
            span .raw { "raw" } " personal data as it is " span .masked { "mask" } " masked "
            span .null { "NULL" } " withheld " span .clear { "clear" } " not personal "
            span .unknown { "unknown" } " may be personal data as it is " span .none { "-" } " no access"
        }
        form #filters {
            input #search type="search" placeholder="Table, column or tag" aria-label="Table, column or tag";
            select #role aria-label="Role or login" {
                option value="" { "All roles and logins" }
                @for (index, role) in report.roles.iter().enumerate() { option value=(index) { (role.role) } }
                @for (index, group) in logins.iter().enumerate() {
                    @for it in group { option value=(report.roles.len() + index) { (it.login) " (login)" } }
                }
            }
            label { input #personal type="checkbox"; " Personal only" }
            label { input #raw type="checkbox"; " Seen raw only" }
            output #count {}
        }
        div .matrix {
            table #matrix {
                thead {
                    tr {
                        th { "Column" } th { "Tag" }
                        @for role in &report.roles { th { (role.role) } }
                        @for group in &logins { th .login { small { "login " } (names(group)) } }
                    }
                }
                @for table in &report.tables { (rows(report, &logins, table)) }
            }
        }
    }
}

fn rows(report: &Report, logins: &[Vec<&LoginAccess>], table: &TableAccess) -> Markup {
    let how = |reader: &Reader| {
        let inherited = reader.through.get(1..).unwrap_or_default();
        let through = if inherited.is_empty() { String::new() } else { format!(" via {}", inherited.join(" → ")) };
        let source = reader.tier.as_ref().zip(reader.tier_through.get(1..).and_then(<[_]>::last));
        let tier = source.map(|(tier, role)| format!("; {tier} from {role}")).unwrap_or_default();
        format!("{}{through}{tier}", reader.privileges.join(", ").to_lowercase())
    };
    let class = |sees: Option<&String>| match sees.map(|it| it.trim_start_matches(UP_TO)) {
        None => "none",
        Some(RAW) => "raw",
        Some(CLEAR) => "clear",
        Some(NULL) => "null",
        Some(UNKNOWN | INHERITED) => "unknown",
        Some(_) => "masked",
    };
    html! {
        tbody data-table=(table.table) {
            tr .table {
                th { (table.table) } td { @if let Some(view) = &table.masked_view { (view) } }
                @for role in &report.roles { td { @if let Some(reader) = table.readers.get(&role.role) { (how(reader)) } } }
                @for group in logins {
                    td { @if let Some(it) = table.logins.get(&group[0].login) { "via " (way_of_login(it)) "; tier " (tier_of_login(it)) } }
                }
            }
            @for column in &table.columns {
                @let of_roles = report.roles.iter().map(|role| column.sees.get(&role.role));
                tr .personal[is_personal(column.tag.as_deref()) || is_unknown(column)] {
                    th { (column.column) } td { (column.tag.as_deref().unwrap_or(if is_unknown(column) { UNKNOWN } else { "-" })) }
                    @for sees in of_roles.chain(logins.iter().map(|group| table.seen_by(&group[0].login, column))) {
                        td class=(class(sees)) { (sees.map_or("-", String::as_str)) }
                    }
                }
            }
        }
    }
}
