//! The places and the jobs between them: `targets`, `copy`, `copies`, `dbt` and `snowflake`.

use bokashi_mask::Ident;

use super::reader::{Fields, Reader};
use crate::pattern::split_parts;
use crate::yaml::{Content, Node};
use crate::{
    Code, CopySettings, DbtSettings, Deferred, NamedCopy, Pattern, Problem, SnowflakeSettings, Spanned, TablePattern,
    Target, Tier, share_of,
};

const SCHEMES: [&str; 7] = ["postgres", "postgresql", "mysql", "mariadb", "s3", "snowflake", "trino"];

const COPY_KEYS: [&str; 11] = [
    "from",
    "to",
    "tier",
    "only",
    "empty",
    "subset",
    "min_group",
    "quasi_identifiers",
    "own_key",
    "after",
    "operators",
];
const LARGEST_GROUP: u32 = 1_000_000;

pub(super) fn each<T>(
    reader: &mut Reader,
    node: Option<&Node>,
    read: impl Fn(&mut Reader, &Node) -> T,
) -> Vec<(String, Deferred<T>)> {
    let entries = reader.entries(node).into_iter();
    entries.map(|(name, body)| (name.value, reader.deferred(|reader| read(reader, body)))).collect()
}

fn tier(reader: &mut Reader, node: Option<&Node>, tiers: &[String]) -> Option<Tier> {
    reader.choice(node?, "tier", tiers).map(Tier)
}

fn required_name(reader: &mut Reader, fields: &Fields, key: &str) -> Option<String> {
    let node = reader.required(fields, key)?;
    reader.name(node).map(|name| name.value)
}

pub(super) fn targets(reader: &mut Reader, node: Option<&Node>, tiers: &[String]) -> Vec<(String, Deferred<Target>)> {
    each(reader, node, |reader, body| {
        if let Content::Scalar(_) = body.content {
            return Target { url: url(reader, body).unwrap_or_default(), ..Target::default() };
        }
        let fields = reader.fields(Some(body), &["url", "holds", "role_prefix", "manifest"]);
        Target {
            url: reader.required(&fields, "url").and_then(|node| url(reader, node)).unwrap_or_default(),
            holds: tier(reader, fields.get("holds"), tiers),
            role_prefix: fields.get("role_prefix").and_then(|node| reader.text(node)),
            manifest: fields.get("manifest").and_then(|node| reader.name(node)).map(|name| name.value),
        }
    })
}

fn url(reader: &mut Reader, node: &Node) -> Option<String> {
    let url = reader.name(node)?.value;
    match url.split_once("://") {
        Some((scheme, _)) if !SCHEMES.contains(&scheme) => {
            reader.check(&node.span, Err(Code::InvalidPolicy.error("unknown kind of URL").suggest(scheme, SCHEMES)))
        }
        _ => Some(url),
    }
}

pub(super) fn copy(reader: &mut Reader, node: Option<&Node>) -> CopySettings {
    let fields = reader.fields(node, &["empty", "subset", "min_group", "quasi_identifiers"]);
    copy_settings(reader, &fields)
}

fn condition(written: &str) -> Result<String, Problem> {
    match share_of(written) {
        Some((share, _)) if !(0.0..=1.0).contains(&share) => {
            Err(Code::InvalidPolicy.error("expected a share from 0% to 100%"))
        }
        _ if written.trim().is_empty() => {
            Err(Code::InvalidPolicy.error("expected a condition, or a share such as `5%`"))
        }
        _ => Ok(written.into()),
    }
}

fn copy_settings(reader: &mut Reader, fields: &Fields) -> CopySettings {
    let filters = reader.entries(fields.get("subset")).into_iter();
    let subset = filters.filter_map(|(table, filter)| {
        let (pattern, filter) =
            (reader.check(&table.span, TablePattern::parse(&table.value)), reader.parsed(filter, condition));
        Some((Spanned { value: pattern?, span: table.span }, filter?.value))
    });
    let subset = subset.collect();
    let named = reader.entries(fields.get("quasi_identifiers")).into_iter().filter_map(|(table, columns)| {
        let columns = reader.list(Some(columns), |reader, node| reader.parsed(node, Pattern::parse));
        Some((
            Spanned { value: reader.check(&table.span, TablePattern::parse(&table.value))?, span: table.span },
            columns,
        ))
    });
    CopySettings {
        subset,
        quasi_identifiers: named.collect(),
        empty: reader.tables(fields.get("empty")),
        min_group: fields.get("min_group").and_then(|node| reader.count(node, 2..=LARGEST_GROUP)),
    }
}

pub(super) fn copies(
    reader: &mut Reader,
    node: Option<&Node>,
    tiers: &[String],
    roles: &[String],
) -> Vec<(String, Deferred<NamedCopy>)> {
    each(reader, node, |reader, body| {
        let fields = reader.fields(Some(body), &COPY_KEYS);
        NamedCopy {
            from: required_name(reader, &fields, "from").unwrap_or_default(),
            to: required_name(reader, &fields, "to").unwrap_or_default(),
            tier: tier(reader, fields.get("tier"), tiers),
            only: reader.tables(fields.get("only")).into_iter().map(|it| it.value).collect(),
            settings: copy_settings(reader, &fields),
            has_own_key: reader.flag(fields.get("own_key")),
            after: reader.names(fields.get("after")),
            operators: reader.references(fields.get("operators"), "role", roles),
        }
    })
}

pub(super) fn dbt(reader: &mut Reader, node: &Node) -> Option<DbtSettings> {
    let fields = reader.fields(Some(node), &["project", "meta_key", "functions"]);
    let functions = reader.list(fields.get("functions"), |reader, node| reader.parsed(node, Pattern::parse));
    Some(DbtSettings {
        meta_key: fields.get("meta_key").and_then(|node| reader.name(node)).map(|name| name.value),
        functions: functions.into_iter().map(|pattern| pattern.value).collect(),
        project: required_name(reader, &fields, "project")?,
    })
}

pub fn parts(written: &str) -> Vec<Ident> {
    split_parts(written).into_iter().map(Ident::typed).collect()
}

pub(super) fn snowflake(reader: &mut Reader, node: Option<&Node>) -> SnowflakeSettings {
    let fields = reader.fields(node, &["home", "edition", "unguarded", "waived_probes"]);
    let schema = |written: &str| {
        let both =
            <[Ident; 2]>::try_from(parts(written)).ok().filter(|it| it.iter().all(|part| !part.name().is_empty()));
        both.ok_or_else(|| Code::InvalidPolicy.error("`home` is not a schema's name").help("write `DATABASE.SCHEMA`"))
    };
    SnowflakeSettings {
        waived_probes: reader.names(fields.get("waived_probes")),
        unguarded: reader.names(fields.get("unguarded")).iter().map(|it| Ident::typed(it)).collect(),
        home: fields.get("home").and_then(|node| reader.parsed(node, schema)).map(|it| it.value),
        is_standard: fields.get("edition").and_then(|node| reader.choice(node, "edition", &["standard", "enterprise"]))
            == Some(0),
    }
}
