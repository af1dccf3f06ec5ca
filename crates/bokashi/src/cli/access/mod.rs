//! `bokashi access`.

mod page;
mod sight;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use bokashi_policy::{listed, printable};

use super::Context;
use super::output::{Outcome, above_the_masks, counted, section, table};
use super::plan::shift_lines;
use bokashi_jobs::Stopped;
use bokashi_jobs::live::access::{
    ColumnAccess, LoginAccess, LoginReader, Report, Request, RequestTerms, RoleAccess, TableAccess, TagTier, access,
};
use sight::in_words;

#[derive(clap::Args)]
pub struct Arguments {
    /// A database's URL or a target's name [default: read no database, and show the policy's rules]
    place: Option<PathBuf>,
    /// Say who can see the columns that match, such as raw.users.email, and through which roles; may be repeated
    #[arg(long, value_name = "PATTERN")]
    column: Vec<String>,
    /// Show only this role and its logins, or this login and its roles; may be repeated
    #[arg(long, value_name = "NAME")]
    role: Vec<String>,
    /// Write the report as one web page, which can be searched and needs no server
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
        // The JSON of a large report takes far longer than its page.
        return Ok(if context.is_json { Outcome::new(text, &report) } else { Outcome::document(&text) });
    }
    let mut parts: Vec<String> = match arguments.column.is_empty() {
        true => [roles(&report), matrix(&report)].into_iter().chain(logins(&report)).collect(),
        false => columns(&report).map(|(table, column)| readers(&report, table, column)).collect(),
    };
    let filters = row_filters(&report);
    parts.extend((!filters.is_empty()).then(|| {
        format!("Who reads only some rows:\n{}", table(["TABLE", "READER", "ROWS"], filters.into_iter().map(Vec::from)))
    }));
    parts.extend(super::verify::findings(&report.findings));
    parts.extend(above_the_masks(&report.privileged));
    parts.extend(caveats(&report).iter().map(|caveat| printable(caveat)));
    parts.extend(section(
        "Until the policy is applied, these logins see what stands before the arrow",
        shift_lines(&report.pending.logins).into_iter(),
    ));
    Ok(Outcome::new(parts.join("\n\n"), &report))
}

fn columns(report: &Report) -> impl Iterator<Item = (&TableAccess, &ColumnAccess)> {
    report.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column)))
}

/// Without a place, each is an entry of a role's `rows`.
fn row_filters(report: &Report) -> Vec<[String; 3]> {
    if report.place.is_none() {
        let entries = report.roles.iter().flat_map(|role| role.rows.iter().map(move |it| (role, it)));
        return entries.map(|(role, (tables, rows))| [tables, &role.role, rows].map(String::clone)).collect();
    }
    let of_table = |it: &TableAccess| {
        let roles = it.readers.iter().map(|(name, reader)| (name, &reader.rows));
        let all = roles.chain(it.logins.iter().map(|(name, reader)| (name, &reader.rows)));
        Vec::from_iter(
            all.filter_map(|(name, rows)| Some([it.table.clone(), name.clone(), rows.as_ref()?.join(" or ")])),
        )
    };
    report.tables.iter().flat_map(of_table).collect()
}

/// What a reader of the report must know to trust it.
fn caveats(report: &Report) -> Vec<String> {
    let pending = counted(report.pending_changes, "change");
    let caveats = [
        report
            .place
            .is_none()
            .then(|| "Each column here is a rule of the policy. Name a database to see its real columns.".into()),
        report.holds.as_ref().map(|tier| {
            format!("This target is to hold a masked copy: wherever it says copy, every reader sees tier {tier}.")
        }),
        (report.pending_changes > 0).then(|| {
            format!("This is what the policy says. The database differs from it by {pending}: run bokashi plan.")
        }),
    ];
    let sessions = report.sessions.iter().map(|it| {
        format!("Session {} of {} may still have {}, which that login has lost.", it.pid, it.login, listed(&it.roles))
    });
    let unknown = report.unknown.iter().map(|sentence| format!("Unknown: {sentence}"));
    let lent = report.roles.iter().filter_map(|role| {
        let it = role.on_request.as_ref()?;
        Some(format!("Whoever holds {} may also have `{}` {}.", listed(&it.from), role.role, terms(it)))
    });
    caveats.into_iter().flatten().chain(lent).chain(sessions).chain(unknown).collect()
}

fn terms(RequestTerms { max, approvers, .. }: &RequestTerms) -> String {
    match approvers.is_empty() {
        true => format!("for up to {max}, without approval"),
        false => format!("for up to {max}, if {} approves", listed(approvers)),
    }
}

/// The logins that hold the same roles and see the same.
fn alike(report: &Report) -> Vec<Vec<&LoginAccess>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for login in &report.logins {
        let sees =
            Vec::from_iter(report.tables.iter().map(|it| it.logins.get(&login.login).map(|it| (&it.sees, &it.bypass))));
        let position = *positions.entry((&login.roles, sees)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(login);
    }
    groups
}

fn names(logins: &[&LoginAccess]) -> String {
    Vec::from_iter(logins.iter().map(|it| it.login.as_str())).join(", ")
}

fn or_dash(text: impl Into<String>) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or("-".into())
}

/// With the role that gives it, if that is another.
fn tier(tier: Option<&String>, through: &[String]) -> String {
    match (tier, through) {
        (Some(tier), [_, .., source]) => format!("{tier} (from {source})"),
        (Some(tier), _) => tier.clone(),
        (None, _) => "none".into(),
    }
}

fn tier_of_role(role: &RoleAccess) -> String {
    let reach = if role.lifts { ", on all that its holder reads" } else { "" };
    let targets = role.targets.as_ref().map(|targets| format!(", only in {}", targets.join(", "))).unwrap_or_default();
    let sees = String::from_iter(role.sees.iter().map(|(tag, tier)| format!(", {tag}: {tier}")));
    format!("{}{sees}{reach}{targets}", tier(role.tier.as_ref(), &role.tier_through))
}

fn tier_of_login(reader: &LoginReader) -> String {
    let source = reader.tier_from.as_ref().map(|role| format!(" (from {role})")).unwrap_or_default();
    format!("{}{source}", reader.tier.as_deref().unwrap_or("none"))
}

/// The tier at which a role `sees` the column's tag, if any does.
fn tier_of_tag(tags: &BTreeMap<String, TagTier>, column: &ColumnAccess) -> Option<String> {
    let tag = column.tag.as_ref()?;
    tags.get(tag).map(|TagTier { tier, from }| format!("{tier} ({from} sees {tag})"))
}

fn way_of_login(reader: &LoginReader) -> String {
    Vec::from_iter(reader.through.iter().chain(&reader.bypass).cloned()).join(", and ")
}

fn roles(report: &Report) -> String {
    let row = |it: &RoleAccess| {
        vec![it.role.clone(), tier_of_role(it), or_dash(it.inherits.join(", ")), or_dash(it.members.join(", "))]
    };
    table(["ROLE", "TIER", "INHERITS", "MEMBERS"], report.roles.iter().map(row))
}

/// `sees` gives a column's cells.
fn grid<'a>(
    report: &'a Report,
    headers: &[String],
    sees: impl Fn(&'a TableAccess, &'a ColumnAccess) -> Vec<Option<&'a String>>,
) -> String {
    let row = |(table, column): (&'a TableAccess, &'a ColumnAccess)| {
        let cells = sees(table, column).into_iter().map(|cell| cell.map_or("-".into(), |it| in_words(it)));
        let start = [format!("{}.{}", table.table, column.column), or_dash(column.tag.clone().unwrap_or_default())];
        start.into_iter().chain(cells).collect()
    };
    table(["COLUMN", "TAG"].into_iter().chain(headers.iter().map(String::as_str)), columns(report).map(row))
}

fn matrix(report: &Report) -> String {
    let roles = Vec::from_iter(report.roles.iter().map(|it| it.role.clone()));
    format!(
        "What each role sees by itself:\n{}",
        grid(report, &roles, |_, column| roles.iter().map(|it| column.sees.get(it)).collect())
    )
}

fn logins(report: &Report) -> Option<String> {
    let groups = Some(alike(report)).filter(|groups| !groups.is_empty())?;
    let headers = Vec::from_iter(groups.iter().map(|group| names(group)));
    let grid =
        grid(report, &headers, |table, column| groups.iter().map(|it| table.seen_by(&it[0].login, column)).collect());
    Some(format!("What each login sees with all its roles:\n{grid}"))
}

fn readers(report: &Report, source: &TableAccess, column: &ColumnAccess) -> String {
    let tag = column.tag.as_ref().map(|tag| format!(" ({tag})")).unwrap_or_default();
    let title = printable(&format!("{}.{}{tag}", source.table, column.column));
    let of_role = |it: &RoleAccess| {
        let (sees, reader) = (column.sees.get(&it.role)?, source.readers.get(&it.role)?);
        // A member's other roles may show it more than this one does.
        let member = |name: &String| match source.seen_by(name, column).filter(|own| *own != sees) {
            Some(own) => format!("{name} (sees {})", in_words(own)),
            None => name.clone(),
        };
        let members = or_dash(Vec::from_iter(it.members.iter().map(member)).join(", "));
        Some(vec![
            it.role.clone(),
            in_words(sees),
            reader.through.join(" -> "),
            tier_of_tag(&reader.tags, column).unwrap_or(tier(reader.tier.as_ref(), &reader.tier_through)),
            members,
        ])
    };
    let logins = Vec::from_iter(source.logins.iter().filter_map(|(login, reader)| {
        let sees = reader.sees.get(&column.column)?;
        let tier = tier_of_tag(&reader.tags, column).unwrap_or(tier_of_login(reader));
        Some(vec![login.clone(), in_words(sees), or_dash(way_of_login(reader)), tier])
    }));
    let roles = match column.sees.is_empty() {
        true => "  No role can read it.".into(),
        false => table(["ROLE", "SEES", "READS THROUGH", "TIER", "MEMBERS"], report.roles.iter().filter_map(of_role)),
    };
    let logins = (!logins.is_empty()).then(|| table(["LOGIN", "SEES", "READS THROUGH", "TIER"], logins.into_iter()));
    Vec::from_iter([title, roles].into_iter().chain(logins)).join("\n")
}
