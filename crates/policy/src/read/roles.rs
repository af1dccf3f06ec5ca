//! `roles`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::reader::{Reader, table_pattern};
use crate::model::find;
use crate::pattern::split_parts;
use crate::predicate::parse_row_filter;
use crate::yaml::Node;
use crate::{Code, Deferred, OnRequest, Problem, Role, RowRule, Spanned, TablePattern, TagId, Tier, parse_duration};

type Patterns = Vec<Spanned<TablePattern>>;

const KEYS: [&str; 14] = [
    "tier",
    "sees",
    "inherits",
    "read",
    "write",
    "create",
    "privileges",
    "rows",
    "on_request",
    "members",
    "granted_to",
    "warehouses",
    "targets",
    "external",
];

pub(super) fn roles(
    reader: &mut Reader,
    node: Option<&Node>,
    masks: (&[String], &[String]),
    targets: &[String],
) -> Vec<(String, Deferred<Role>)> {
    let entries = reader.entries(node);
    let names: Vec<String> = entries.iter().map(|(name, _)| name.value.clone()).collect();
    let mut inherits = HashMap::new();
    let read = |(name, body): (Spanned<String>, &Node)| {
        let role = reader.deferred(|reader| {
            let role = role(reader, body, masks, &names, targets);
            inherits.insert(name.value.clone(), role.inherits.clone());
            role
        });
        (name.value, role)
    };
    let roles = entries.into_iter().map(read).collect();
    report_cycles(reader, &names, &inherits);
    roles
}

fn role(
    reader: &mut Reader,
    body: &Node,
    (tiers, tags): (&[String], &[String]),
    roles: &[String],
    targets: &[String],
) -> Role {
    let fields = reader.fields(Some(body), &KEYS);
    let external = reader.flag(fields.get("external"));
    for node in ["members", "granted_to"].into_iter().filter(|_| external).filter_map(|key| fields.get(key)) {
        let problem = Code::InvalidPolicy.error("bokashi never changes who holds an external role").at(&node.span);
        reader.report(problem.help("remove this, or grant through a role of the policy's own"));
    }
    let tier = fields.get("tier").and_then(|tier| reader.choice(tier, "tier", tiers)).map(Tier);
    let [(read, unread), (write, unwritten)] = ["read", "write"].map(|key| tables(reader, fields.get(key)));
    Role {
        tier,
        sees: sees(reader, fields.get("sees"), tier, (tiers, tags)),
        inherits: reader.list(fields.get("inherits"), |reader, item| {
            reader
                .choice(item, "role", roles)
                .map(|index| Spanned { value: roles[index].clone(), span: item.span.clone() })
        }),
        read,
        write,
        excluded: [unread, unwritten].concat(),
        create: reader.list(fields.get("create"), |reader, item| reader.parsed(item, tables_of_schema)),
        privileges: privileges(reader, fields.get("privileges")),
        rows: rows(reader, fields.get("rows")),
        on_request: fields.get("on_request").and_then(|node| on_request(reader, node, roles)),
        members: reader.names(fields.get("members")),
        granted_to: reader.names(fields.get("granted_to")),
        warehouses: reader.names(fields.get("warehouses")),
        targets: fields.get("targets").map(|node| reader.references(Some(node), "target", targets)),
        external,
    }
}

fn sees(
    reader: &mut Reader,
    node: Option<&Node>,
    own: Option<Tier>,
    (tiers, tags): (&[String], &[String]),
) -> Vec<(Spanned<TagId>, Tier)> {
    let entries = reader.entries(node).into_iter();
    let read = entries.filter_map(|(name, node)| {
        let tag = reader.check(&name.span, find("tag", &name.value, tags.iter().map(String::as_str)));
        let tier = Tier(reader.choice(node, "tier", tiers)?);
        if let Some(own) = own.filter(|own| *own < tier) {
            let (tag, own) = (&name.value, &tiers[own.0]);
            let problem = Code::InvalidPolicy.error(format!("`sees` cannot hide `{tag}` from a role of tier `{own}`"));
            reader.report(problem.at(&node.span).help("lower its `tier`, and list under `sees` what it sees more of"));
        }
        Some((Spanned { value: TagId(tag?), span: name.span }, tier))
    });
    read.collect()
}

/// The list's patterns, each without what those with a `!` match, and then these.
fn tables(reader: &mut Reader, node: Option<&Node>) -> (Patterns, Patterns) {
    let (mut named, mut excluded) = (Patterns::new(), Patterns::new());
    let parse = |written: &str| {
        Ok((written.starts_with('!'), TablePattern::parse(written.strip_prefix('!').unwrap_or(written))?))
    };
    for Spanned { value: (is_excluded, value), span } in reader.list(node, |reader, item| reader.parsed(item, parse)) {
        if is_excluded { &mut excluded } else { &mut named }.push(Spanned { value, span });
    }
    for Spanned { value, span } in
        excluded.iter().filter(|it| !named.iter().any(|own| own.value.may_overlap(&it.value)))
    {
        let problem =
            Code::InvalidPolicy.error(format!("`!{value}` takes nothing from the other patterns of its list"));
        reader.report(problem.at(span).help("put it beside the pattern that gives those tables"));
    }
    let narrowed = |it: Spanned<TablePattern>| Spanned {
        value: it.value.without(excluded.iter().map(|it| &it.value)),
        span: it.span,
    };
    (named.into_iter().map(narrowed).collect(), excluded)
}

fn rows(reader: &mut Reader, node: Option<&Node>) -> Vec<RowRule> {
    let entries = reader.entries(node).into_iter();
    let parse =
        |text: &str| if text.trim().eq_ignore_ascii_case("all") { Ok(None) } else { parse_row_filter(text).map(Some) };
    let mut rules = Vec::from_iter(entries.filter_map(|(pattern, node)| {
        let tables = reader.check(&pattern.span, table_pattern(&pattern.value));
        let Spanned { value, span } = reader.parsed(node, parse)?;
        let condition = value.map(|value| Spanned { value, span });
        Some(RowRule { tables: Spanned { value: tables?, span: pattern.span }, condition })
    }));
    rules.sort_by_key(|it| Reverse(it.tables.value.specificity()));
    for equals in rules.chunk_by(|one, next| one.tables.value.specificity() == next.tables.value.specificity()) {
        let mut pairs =
            equals.iter().enumerate().flat_map(|(at, one)| equals[at + 1..].iter().map(move |other| (one, other)));
        let differs = |one: &RowRule, other: &RowRule| {
            one.text() != other.text() && one.tables.value.may_overlap(&other.tables.value)
        };
        if let Some((RowRule { tables: one, .. }, RowRule { tables: other, .. })) =
            pairs.find(|(one, other)| differs(one, other))
        {
            let problem =
                format!("`{}` and `{}` may match one table, and neither is more specific", one.value, other.value);
            reader.report(
                Code::ConflictingRules.error(problem).at(&other.span).at(&one.span).help("spell out more of one"),
            );
        }
    }
    rules
}

fn on_request(reader: &mut Reader, node: &Node, roles: &[String]) -> Option<OnRequest> {
    let fields = reader.fields(Some(node), &["from", "max", "approvers"]);
    let (from, max) = (reader.required(&fields, "from"), reader.required(&fields, "max"));
    let [from, approvers] = [from, fields.get("approvers")].map(|node| {
        let (before, names) = (reader.problems.len() + reader.unset.len(), reader.references(node, "role", roles));
        if let Some(node) = node.filter(|_| names.is_empty() && reader.problems.len() + reader.unset.len() == before) {
            reader.report(
                Code::InvalidPolicy.error("this list is empty").at(&node.span).help("name a role of the policy"),
            );
        }
        names
    });
    let max = reader.parsed(max?, |it| parse_duration(it).map_err(|it| Problem { code: Code::InvalidPolicy, ..it }))?;
    Some(OnRequest { from, max, approvers, span: node.span.clone() })
}

fn tables_of_schema(schema: &str) -> Result<TablePattern, Problem> {
    if split_parts(schema).len() > 2 {
        return Err(Code::InvalidPolicy.error("`create` names schemas").help("write `schema` or `database.schema`"));
    }
    TablePattern::parse(&format!("{schema}.*"))
}

fn privileges(reader: &mut Reader, node: Option<&Node>) -> Vec<(Spanned<TablePattern>, Vec<String>)> {
    // A privilege is a keyword and cannot be quoted, so nothing else may pass.
    let keyword = |text: &str| match text.bytes().all(|byte| byte.is_ascii_alphabetic() || b" _".contains(&byte)) {
        true if !text.trim().is_empty() => Ok(text.to_ascii_uppercase()),
        _ => {
            Err(Code::InvalidPolicy.error("this is not a privilege's name").help("write a keyword such as `truncate`"))
        }
    };
    let entries = reader.entries(node).into_iter();
    let read = entries.filter_map(|(pattern, names)| {
        let names = reader.list(Some(names), |reader, item| reader.parsed(item, keyword).map(|name| name.value));
        let value = reader.check(&pattern.span, TablePattern::parse(&pattern.value))?;
        Some((Spanned { value, span: pattern.span }, names))
    });
    read.collect()
}

/// A depth-first walk without recursion, since a chain may be as long as the file.
fn report_cycles(reader: &mut Reader, names: &[String], inherits: &HashMap<String, Vec<Spanned<String>>>) {
    let parents_of = |role: &str| inherits.get(role).map(Vec::as_slice).unwrap_or_default().iter();
    let mut visited = HashSet::new();
    for start in names {
        let mut path = Vec::from_iter(visited.insert(start).then(|| (start, parents_of(start))));
        while let Some((_, parents)) = path.last_mut() {
            let Some(parent) = parents.next() else {
                path.pop();
                continue;
            };
            if visited.insert(&parent.value) {
                path.push((&parent.value, parents_of(&parent.value)));
            } else if let Some(at) = path.iter().position(|(role, _)| **role == parent.value) {
                let cycle: Vec<&str> =
                    path[at..].iter().map(|(role, _)| role.as_str()).chain([&*parent.value]).collect();
                let problem = Code::InvalidPolicy.error(format!("roles inherit in a circle: {}", cycle.join(" -> ")));
                reader.report(problem.at(&parent.span).help("remove one of these"));
            }
        }
    }
}
