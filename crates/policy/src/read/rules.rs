//! `tags`, `columns` and `clear`.

use std::collections::HashMap;

use bokashi_mask::{Mask, Type};

use super::masks;
use super::reader::Reader;
use crate::problem::SUGGESTIONS;
use crate::yaml::{Content, Node};
use crate::{
    Code, ColumnPattern, ColumnRule, Pattern, Problem, Reference, Spanned, TablePattern, TableRules, Tag, TagId,
    did_you_mean, parse_predicate,
};

const CLEAR: &str = "clear";

pub(super) fn tags(reader: &mut Reader, node: Option<&Node>, tiers: &[String]) -> Vec<Tag> {
    let mut tags = Vec::new();
    for (name, body) in reader.entries(node) {
        if name.value == CLEAR {
            let problem = Code::InvalidPolicy.error("`clear` is built in and cannot be defined").at(&name.span);
            reader.report(problem.help("choose another name for this tag"));
        } else {
            tags.push(tag(reader, name, body, tiers));
        }
    }
    tags
}

fn tag(reader: &mut Reader, name: Spanned<String>, body: &Node, tiers: &[String]) -> Tag {
    let keys: Vec<&str> = tiers[1..].iter().map(String::as_str).chain(["default", "type"]).collect();
    let before = reader.problems.len();
    let is_one_mask = matches!(body.content, Content::Scalar(_));
    let fields = reader.fields((!is_one_mask).then_some(body), &keys);
    explain_misplaced_keys(&mut reader.problems[before..], body);

    let implied = |value| Spanned { value, span: name.span.clone() };
    let mut read = |node: Option<&Node>| masks::mask(reader, node?);
    let default = read(is_one_mask.then_some(body).or(fields.get("default"))).unwrap_or_else(|| implied(Mask::Nullify));
    let own = tiers[1..].iter().map(|tier| read(fields.get(tier)).unwrap_or_else(|| default.clone()));
    let masks = [implied(Mask::Keep)].into_iter().chain(own).collect();
    let cell_type = fields.get("type").and_then(|node| reader.parsed(node, cell_type)).map(|ty| ty.value);
    let tag = Tag { name: name.value, cell_type, masks };
    check_masks(reader, &tag, tiers);
    tag
}

/// A mask or `raw` where a tier belongs is no misspelling, and needs other advice.
fn explain_misplaced_keys(problems: &mut [Problem], body: &Node) {
    let Content::Map(pairs) = &body.content else { return };
    for (key, _) in pairs.iter() {
        let help = match &key.content {
            Content::Scalar(key) if &**key == "raw" => "the tier `raw` always sees the value; remove this".into(),
            Content::Scalar(key) if masks::NAMES.contains(&&**key) => {
                format!("a mask goes under a tier or `default`: write `{{default: {{{key}: ...}}}}`")
            }
            _ => continue,
        };
        if let Some(problem) = problems.iter_mut().find(|problem| problem.spans.first() == Some(&key.span)) {
            problem.help = Some(help);
        }
    }
}

fn cell_type(name: &str) -> Result<Type, Problem> {
    match Type::parse(name) {
        Some(Type::Array(_) | Type::Binary) => {
            Err(Code::InvalidPolicy.error(format!("a text cell cannot be read as {name}")).help("remove `type`"))
        }
        Some(ty) => Ok(ty),
        None => {
            Err(Code::InvalidPolicy.error(format!("unknown type `{name}`")).suggest(name, Type::NAMES.iter().copied()))
        }
    }
}

fn check_masks(reader: &mut Reader, tag: &Tag, tiers: &[String]) {
    for (index, mask) in tag.masks.iter().enumerate().skip(1) {
        let needs_no_engine = !matches!(mask.value, Mask::Sql { .. } | Mask::Fake { .. });
        if let Some(Err(mismatch)) =
            tag.cell_type.as_ref().filter(|_| needs_no_engine).map(|ty| mask.value.check(ty, &Type::TEXT))
        {
            reader.report(Code::MaskMismatch.error(mismatch.reason).at(&mask.span).help(mismatch.help));
        }
        if mask.value == Mask::Keep && tag.masks[index - 1].value != Mask::Keep {
            let message = format!(
                "the tier `{}` sees `{}` raw, but `{}` above it does not",
                tiers[index],
                tag.name,
                tiers[index - 1]
            );
            reader.report(
                Code::WeakMask.warning(message).at(&mask.span).help("list `tiers` with the most revealing first"),
            );
        }
    }
}

pub(super) fn rules(
    reader: &mut Reader,
    columns: Option<&Node>,
    clear: Option<&Node>,
    tags: &[Tag],
) -> Vec<TableRules> {
    let named = tags.iter().enumerate().map(|(at, tag)| (tag.name.as_str(), Some(TagId(at))));
    let known = HashMap::from_iter(named.chain([(CLEAR, None)]));
    let mut rules = by_table(reader, columns, |reader, body| {
        let entries = reader.entries(Some(body));
        entries.into_iter().filter_map(|(column, tag)| column_rule(reader, column, tag, (tags, &known))).collect()
    });
    rules.extend(by_table(reader, clear, |reader, body| {
        reader.list(Some(body), |reader, item| {
            Some(ColumnRule { column: reader.parsed(item, Pattern::parse)?, tag: None, is_listed: true })
        })
    }));
    rules
}

fn by_table(
    reader: &mut Reader,
    node: Option<&Node>,
    read: impl Fn(&mut Reader, &Node) -> Vec<ColumnRule>,
) -> Vec<TableRules> {
    let entries = reader.entries(node).into_iter();
    let rules = entries.filter_map(|(table, body)| {
        let (pattern, columns) = (reader.check(&table.span, TablePattern::parse(&table.value)), read(reader, body));
        Some(TableRules { table: Spanned { value: pattern?, span: table.span }, columns })
    });
    rules.collect()
}

fn column_rule(
    reader: &mut Reader,
    column: Spanned<String>,
    tag: &Node,
    (tags, known): (&[Tag], &HashMap<&str, Option<TagId>>),
) -> Option<ColumnRule> {
    let pattern = reader.check(&column.span, Pattern::parse(&column.value));
    let may_suggest = reader.unknown_names < SUGGESTIONS;
    let tag = reader.parsed(tag, |name| known.get(name).copied().ok_or_else(|| unknown_tag(name, tags, may_suggest)));
    reader.unknown_names += usize::from(tag.is_none());
    Some(ColumnRule { tag: tag?.value, column: Spanned { value: pattern?, span: column.span }, is_listed: false })
}

fn unknown_tag(name: &str, tags: &[Tag], may_suggest: bool) -> Problem {
    let problem = Code::UnknownName.error(format!("unknown tag `{name}`"));
    let known = || tags.iter().map(|tag| tag.name.as_str()).chain([CLEAR]);
    if !may_suggest {
        problem
    } else if masks::NAMES.contains(&name) && did_you_mean(name, known()).is_none() {
        problem.help(format!("`{name}` is a mask: give it to a tag under `tags`, and name that tag here"))
    } else {
        problem.suggest(name, known())
    }
}

/// Each column has one target, or a list of them.
pub(super) fn references(reader: &mut Reader, node: Option<&Node>) -> Vec<Reference> {
    let column = |written: &str| match ColumnPattern::parse(written)? {
        pattern if pattern.table().is_exact() && pattern.column().is_exact() => Ok(pattern),
        _ => Err(Code::InvalidPolicy.error("a reference leads to one column").help("write `table.column`")),
    };
    let mut references = Vec::new();
    for (name, body) in reader.entries(node) {
        let from =
            reader.check(&name.span, ColumnPattern::parse(&name.value)).map(|value| Spanned { value, span: name.span });
        let targets = if let Content::List(items) = &body.content { &items[..] } else { std::slice::from_ref(body) };
        for target in targets {
            let (to, when) = match target.content {
                Content::Map(_) => {
                    let fields = reader.fields(Some(target), &["to", "when"]);
                    (reader.required(&fields, "to"), fields.get("when"))
                }
                _ => (Some(target), None),
            };
            let when = when.and_then(|node| reader.parsed(node, parse_predicate)).map(|it| it.value);
            let to = to.and_then(|node| reader.parsed(node, column));
            references.extend(from.clone().zip(to).map(|(from, to)| Reference { from, to, when }));
        }
    }
    references
}
