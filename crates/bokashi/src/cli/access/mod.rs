//! `bokashi access`.

mod graph;
mod page;

use std::path::PathBuf;

use bokashi_policy::printable;

use super::Context;
use super::output::{Outcome, above_the_masks, counted, table};
use crate::jobs::Stopped;
use crate::jobs::live::access::{ColumnAccess, Report, Request, RoleAccess, TableAccess, access};

#[derive(clap::Args)]
pub struct Arguments {
    /// A postgres:// or snowflake:// URL, or a target's name [default: only the policy's rules]
    place: Option<PathBuf>,
    /// Say who can see the columns that match, such as raw.users.email, and through which roles; may be repeated
    #[arg(long, value_name = "PATTERN")]
    column: Vec<String>,
    /// Only this role, or the roles of this member; may be repeated
    #[arg(long, value_name = "NAME")]
    role: Vec<String>,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    let request = Request { place: arguments.place.as_deref(), columns: &arguments.column, roles: &arguments.role };
    let report = access(&project, &request, &mut context.problems)?;
    let is_partial = !(arguments.column.is_empty() && arguments.role.is_empty());
    if let Some(path) = arguments.html {
        let text = context.problems.require(super::page::write(&path, page::render(&report, is_partial)))?;
        return Ok(Outcome::new(text, &report));
    }
    let mut parts = match arguments.column.is_empty() {
        true => vec![roles(&report), matrix(&report)],
        false => columns(&report).map(|(table, column)| readers(&report, table, column)).collect(),
    };
    parts.extend(super::verify::findings(&report.findings));
    parts.extend(above_the_masks(&report.privileged));
    parts.extend(caveats(&report).iter().map(|caveat| printable(caveat)));
    Ok(Outcome::new(parts.join("\n\n"), &report))
}

fn columns(report: &Report) -> impl Iterator<Item = (&TableAccess, &ColumnAccess)> {
    report.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)))
}

/// What a reader of the report must know to trust it.
fn caveats(report: &Report) -> Vec<String> {
    let pending = counted(report.pending_changes, "change");
    let caveats = [
        report
            .place
            .is_none()
            .then(|| "Each row is a rule of the policy. Name a place to see its real columns.".into()),
        report
            .holds
            .as_ref()
            .map(|tier| format!("This is a masked copy: every reader sees the values of tier {tier}.")),
        (report.pending_changes > 0).then(|| {
            format!("This is what the policy says. The database differs from it by {pending}: run bokashi plan.")
        }),
    ];
    caveats.into_iter().flatten().collect()
}

fn or_dash(text: impl Into<String>) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or("-".into())
}

/// With the role that gives it, if that is another.
fn tier(role: &RoleAccess) -> String {
    match (&role.tier, role.tier_through.as_slice()) {
        (Some(tier), [_, .., source]) => format!("{tier} (from {source})"),
        (Some(tier), _) => tier.clone(),
        (None, _) => "none".into(),
    }
}

fn roles(report: &Report) -> String {
    let row = |it: &RoleAccess| {
        vec![it.role.clone(), tier(it), or_dash(it.inherits.join(", ")), or_dash(it.members.join(", "))]
    };
    table(["ROLE", "TIER", "INHERITS", "MEMBERS"], report.roles.iter().map(row))
}

fn matrix(report: &Report) -> String {
    let roles = || report.roles.iter().map(|it| it.role.as_str());
    let row = |(table, column): (&TableAccess, &ColumnAccess)| {
        let cells = roles().map(|role| or_dash(column.sees.get(role).cloned().unwrap_or_default()));
        let start = [format!("{}.{}", table.table, column.column), or_dash(column.tag.clone().unwrap_or_default())];
        start.into_iter().chain(cells).collect()
    };
    table(["COLUMN", "TAG"].into_iter().chain(roles()), columns(report).map(row))
}

fn readers(report: &Report, source: &TableAccess, column: &ColumnAccess) -> String {
    let tag = column.tag.as_ref().map(|tag| format!(" ({tag})")).unwrap_or_default();
    let title = printable(&format!("{}.{}{tag}", source.table, column.column));
    let row = |it: &RoleAccess| {
        let (sees, reader) = (column.sees.get(&it.role)?, source.readers.get(&it.role)?);
        Some(vec![it.role.clone(), sees.clone(), reader.through.join(" -> "), tier(it), or_dash(it.members.join(", "))])
    };
    match column.sees.is_empty() {
        true => format!("{title}\n  No role can read it."),
        false => format!(
            "{title}\n{}",
            table(["ROLE", "SEES", "READS THROUGH", "TIER", "MEMBERS"], report.roles.iter().filter_map(row))
        ),
    }
}
