//! Reads a policy's text, finding every problem in one pass.

mod jobs;
mod loads;
mod masks;
mod reader;
mod roles;
mod rules;

use std::collections::HashMap;

use bokashi_mask::Ident;

use crate::catalog::fold;
use crate::index::RuleIndex;
use crate::pattern::split_parts;
use crate::yaml::{self, Node};
use crate::{Code, Policy, Problem, Spanned, TagId, Unclassified};
pub use jobs::parts as name_parts;
use reader::Reader;

const KEYS: [&str; 17] = [
    "version",
    "targets",
    "tiers",
    "tags",
    "columns",
    "clear",
    "references",
    "unclassified",
    "roles",
    "range_scans",
    "masked_schemas",
    "copy",
    "copies",
    "loads",
    "dbt",
    "key_table",
    "snowflake",
];
const DEFAULT_TIERS: [&str; 2] = ["weak", "strong"];
/// These have another meaning among a tag's keys.
const RESERVED_TIERS: [&str; 3] = ["raw", "default", "type"];

/// The policy, unless it has errors, and its errors and warnings in the order of the file.
pub fn read(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> (Option<Policy>, Vec<Problem>) {
    let root = match yaml::parse(text) {
        Ok(root) => root,
        Err(problem) => return (None, vec![problem]),
    };
    let mut reader = Reader { problems: Vec::new(), unset: Vec::new(), unknown_names: 0, variable };
    let policy = policy(&mut reader, &root);
    let mut problems = [reader.problems, reader.unset].concat();
    problems.sort_by_key(|problem| problem.spans.first().map(|span| span.start));
    problems.dedup();
    ((!problems.iter().any(Problem::is_error)).then_some(policy), problems)
}

fn policy(reader: &mut Reader, root: &Node) -> Policy {
    let fields = reader.fields(Some(root), &KEYS);
    version(reader, fields.get("version"));
    let tiers = tiers(reader, fields.get("tiers"));
    let targets = jobs::targets(reader, fields.get("targets"), &tiers);
    let tags = rules::tags(reader, fields.get("tags"), &tiers);
    let tag_names = Vec::from_iter(tags.iter().map(|tag| tag.name.clone()));
    let roles = roles::roles(reader, fields.get("roles"), (&tiers, &tag_names), &names_of(&targets));
    let rules = rules::rules(reader, fields.get("columns"), fields.get("clear"), &tags);
    let mut tags_by_name = HashMap::<_, Vec<_>>::new();
    tags.iter().enumerate().for_each(|(at, tag)| tags_by_name.entry(fold(&tag.name)).or_default().push(TagId(at)));
    Policy {
        index: RuleIndex::of(&rules),
        references: rules::references(reader, fields.get("references")),
        unclassified: unclassified(reader, fields.get("unclassified")).unwrap_or_default(),
        range_scans: reader.tables(fields.get("range_scans")),
        masked_schemas: masked_schemas(reader, fields.get("masked_schemas")),
        copy: reader.deferred(|reader| jobs::copy(reader, fields.get("copy"))),
        copies: jobs::copies(reader, fields.get("copies"), &tiers, &names_of(&roles)),
        loads: loads::loads(reader, fields.get("loads"), &names_of(&roles)),
        masked_labels: tiers.iter().map(|tier| format!("masked:{tier}")).collect(),
        dbt: reader.deferred(|reader| jobs::dbt(reader, fields.get("dbt")?)),
        key_table: reader.deferred(|reader| key_table(reader, fields.get("key_table"))),
        snowflake: reader.deferred(|reader| jobs::snowflake(reader, fields.get("snowflake"))),
        targets,
        tiers,
        tags,
        tags_by_name,
        rules,
        roles,
    }
}

fn names_of<T>(entries: &[(String, T)]) -> Vec<String> {
    entries.iter().map(|(name, _)| name.clone()).collect()
}

fn version(reader: &mut Reader, node: Option<&Node>) {
    let Some(node) = node else {
        return reader.report(
            Code::InvalidPolicy.error("the policy has no `version`").at(&(0..0)).help("start it with `version: 1`"),
        );
    };
    reader.parsed(node, |version| match version {
        "1" => Ok(()),
        _ => Err(Code::InvalidPolicy
            .error("this release reads only version 1")
            .help("write `version: 1`, or upgrade bokashi")),
    });
}

fn tiers(reader: &mut Reader, node: Option<&Node>) -> Vec<String> {
    let mut tiers = vec!["raw".to_owned()];
    let Some(node) = node else { return [tiers, DEFAULT_TIERS.map(String::from).into()].concat() };
    let before = reader.problems.len();
    for name in reader.list(Some(node), Reader::name) {
        if RESERVED_TIERS.contains(&name.value.as_str()) {
            let problem =
                Code::InvalidPolicy.error(format!("`{}` is built in and cannot be listed as a tier", name.value));
            reader.report(problem.at(&name.span).help("remove it, or choose another name"));
        } else if tiers.contains(&name.value) {
            reader.report(Code::InvalidPolicy.error(format!("the tier `{}` appears twice", name.value)).at(&name.span));
        } else {
            tiers.push(name.value);
        }
    }
    if tiers.len() == 1 && reader.problems.len() == before {
        // The last tier is the default for a copy, and it must never be `raw`.
        reader.report(
            Code::InvalidPolicy.error("`tiers` is empty").at(&node.span).help("list at least one, such as `[masked]`"),
        );
    }
    tiers
}

fn unclassified(reader: &mut Reader, node: Option<&Node>) -> Option<Unclassified> {
    let choice = reader.choice(node?, "setting", &["error", "nullify", "keep"])?;
    Some([Unclassified::Error, Unclassified::Nullify, Unclassified::Keep][choice])
}

fn masked_schemas(reader: &mut Reader, node: Option<&Node>) -> Vec<(Spanned<String>, String)> {
    let (entries, mut read) = (reader.entries(node), Vec::<(Spanned<String>, String)>::new());
    for (tables, node) in &entries {
        let Some(views) = reader.name(node) else { continue };
        if entries.iter().any(|(it, _)| it.value == views.value) || read.iter().any(|(_, it)| *it == views.value) {
            let problem = Code::InvalidPolicy.error(format!("the schema `{}` is named twice here", views.value));
            reader.report(problem.at(&views.span).help("give each schema's masked views a schema of their own"));
        }
        read.push((tables.clone(), views.value));
    }
    read
}

fn key_table(reader: &mut Reader, node: Option<&Node>) -> Vec<Ident> {
    let parse = |written: &str| match split_parts(written) {
        parts if parts.len() > 3 || parts.iter().any(|part| part.is_empty() || part.contains('*')) => {
            Err(Code::InvalidPolicy
                .error("`key_table` is not a table's name")
                .help("write `schema.table` or `database.schema.table`"))
        }
        parts => Ok(parts.into_iter().map(Ident::typed).collect()),
    };
    let named = node.and_then(|node| reader.parsed(node, parse));
    named.map_or_else(|| vec![Ident::typed("bokashi"), Ident::typed("key")], |parts| parts.value)
}
