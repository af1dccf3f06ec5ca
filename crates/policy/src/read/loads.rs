//! `loads`.

use bokashi_mask::DecimalMark;

use super::jobs::each;
use super::reader::{Fields, Reader};
use crate::yaml::{Content, Node};
use crate::{Code, DateFormat, Deferred, Load, Name, Problem, TablePattern};

const KEYS: [&str; 16] = [
    "table",
    "files",
    "key",
    "purge",
    "operators",
    "create",
    "columns",
    "encoding",
    "date_format",
    "decimal_mark",
    "timezone",
    "may_look_masked",
    "may_round",
    "totals",
    "as",
    "secondary_role",
];

pub(super) fn loads(reader: &mut Reader, node: Option<&Node>, roles: &[String]) -> Vec<(String, Deferred<Load>)> {
    let one_table = |name: &str| match TablePattern::parse(name)? {
        table if table.is_exact() => Ok(table),
        _ => Err(Code::InvalidPolicy.error("a load fills one table, so its name cannot have a wildcard")),
    };
    each(reader, node, |reader, body| {
        let fields = reader.fields(Some(body), &KEYS);
        let mark = fields.get("decimal_mark").and_then(|node| reader.choice(node, "mark", &["point", "comma"]));
        let totals = fields.get("totals").and_then(|node| reader.choice(node, "choice", &["skip", "load"]));
        let (as_caller, secondary_role) = rights(reader, &fields, roles);
        Load {
            table: reader.required(&fields, "table").and_then(|node| reader.parsed(node, one_table)).map(|it| it.value),
            files: fields.get("files").and_then(|node| reader.text(node)),
            key: reader.names(fields.get("key")),
            purge: reader.flag(fields.get("purge")),
            operators: reader.references(fields.get("operators"), "role", roles),
            create: reader.flag(fields.get("create")),
            columns: columns(reader, fields.get("columns")),
            encoding: fields.get("encoding").and_then(|node| reader.name(node)).map(|it| it.value),
            date_format: fields
                .get("date_format")
                .and_then(|it| reader.parsed(it, DateFormat::parse))
                .map(|it| it.value),
            decimal_mark: mark.map(|index| [DecimalMark::Point, DecimalMark::Comma][index]),
            timezone: fields.get("timezone").and_then(|it| reader.parsed(it, zone_name)).map(|it| it.value),
            may_look_masked: reader.names(fields.get("may_look_masked")).into_iter().map(Name::new).collect(),
            may_round: reader.names(fields.get("may_round")).into_iter().map(Name::new).collect(),
            loads_totals: totals.map(|index| index == 1),
            as_caller,
            secondary_role,
        }
    })
}

/// Only the engine knows which names there are. An offset is refused, since engines read its sign differently.
fn zone_name(written: &str) -> Result<String, Problem> {
    let is_name = written.contains('/') && written.chars().all(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
    (is_name || written == "UTC").then(|| written.into()).ok_or_else(|| {
        Code::InvalidPolicy
            .error("`timezone` is not the name of a time zone")
            .help("write one such as `Asia/Tokyo`, or `UTC`")
    })
}

fn columns(reader: &mut Reader, node: Option<&Node>) -> Vec<(Name, Option<Name>)> {
    let entries = reader.entries(node).into_iter().filter_map(|(header, column)| {
        let column = if matches!(column.content, Content::Null) { None } else { Some(reader.name(column)?.value) };
        Some((Name::new(header.value), column.map(Name::new)))
    });
    entries.collect()
}

fn rights(reader: &mut Reader, fields: &Fields, roles: &[String]) -> (bool, Option<String>) {
    let as_caller = fields.get("as").and_then(|node| reader.choice(node, "choice", &["owner", "caller"])) == Some(1);
    let role = fields.get("secondary_role");
    if let Some(node) = role.filter(|_| !as_caller) {
        let problem = Code::InvalidPolicy
            .error("`secondary_role` is for a load that runs as its caller")
            .help("add `as: caller`");
        reader.report(problem.at(&node.span));
    }
    (as_caller, role.and_then(|node| reader.choice(node, "role", roles)).map(|index| roles[index].clone()))
}
