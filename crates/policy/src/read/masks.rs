//! A mask: its name alone, or `{name: options}`.

use bokashi_mask::{Algorithm, Decimal, Dialect, JsonPath, Mask, Scrub, Type, Unit};

use super::reader::Reader;
use crate::model::find;
use crate::yaml::{Content, Node};
use crate::{Code, Problem, Span, Spanned, parse_predicate};

pub(super) const NAMES: [&str; 20] = [
    "keep", "nullify", "redact", "constant", "partial", "email", "hash", "permute", "sha256", "sha1", "truncate",
    "bucket", "shift", "fake", "template", "scramble", "scrub", "when", "json", "sql",
];
const MAX_SHOWN: u32 = 10_000;
const MAX_SHIFT_DAYS: u32 = 36_500;

pub(super) fn mask(reader: &mut Reader, node: &Node) -> Option<Spanned<Mask>> {
    let (name, options) = match &node.content {
        Content::Scalar(_) => (reader.name(node)?, None),
        Content::Map(pairs) if pairs.len() == 1 => (reader.name(&pairs[0].0)?, Some(&pairs[0].1)),
        other => {
            let help = match other {
                Content::Null => "write `nullify` for NULL",
                _ => "write a name such as `hash`, or one name with options: `{partial: {first: 3}}`",
            };
            return reader.check(&node.span, Err(Code::InvalidPolicy.error("expected one mask").help(help)));
        }
    };
    reader.check(&name.span, find("mask", &name.value, NAMES.into_iter()))?;
    let options = options.filter(|options| !matches!(options.content, Content::Null));
    Some(Spanned { value: with_options(reader, &name, options)?, span: node.span.clone() })
}

fn with_options(reader: &mut Reader, name: &Spanned<String>, options: Option<&Node>) -> Option<Mask> {
    match (name.value.as_str(), options) {
        ("keep", None) => Some(Mask::Keep),
        ("nullify", None) => Some(Mask::Nullify),
        ("redact", None) => Some(Mask::Redact),
        ("email", None) => Some(Mask::Email),
        ("permute", None) => Some(Mask::Permute),
        ("partial", _) => partial(reader, options),
        ("hash", _) => hash(reader, options),
        ("sha256", _) => digest(reader, Algorithm::Sha256, &name.span, options),
        ("sha1", _) => digest(reader, Algorithm::Sha1, &name.span, options),
        ("constant", Some(value)) => reader.text(value).map(Mask::Constant),
        ("truncate", Some(unit)) => {
            reader.choice(unit, "unit", &Unit::ALL.map(Unit::name)).map(|at| Mask::Truncate(Unit::ALL[at]))
        }
        ("bucket", Some(size)) => reader.parsed(size, bucket_size).map(|size| Mask::Bucket(size.value)),
        ("shift", Some(options)) => shift(reader, options),
        ("fake", Some(options)) => fake(reader, options),
        ("template", Some(text)) => reader.parsed(text, template).map(|it| it.value),
        ("scramble", _) => scramble(reader, options),
        ("scrub", _) => scrub(reader, options),
        ("when", Some(options)) => when(reader, options),
        ("json", Some(options)) => json(reader, options),
        ("sql", Some(options)) => sql(reader, options),
        (mask, Some(options)) => reader.check(
            &options.span,
            Err(Code::InvalidPolicy.error(format!("`{mask}` takes no options")).help(format!("write just `{mask}`"))),
        ),
        (mask, None) => {
            let problem = Code::InvalidPolicy
                .error(format!("`{mask}` needs a value"))
                .help(format!("for example `{{{mask}: {}}}`", example(mask)));
            reader.check(&name.span, Err(problem))
        }
    }
}

fn example(mask: &str) -> &'static str {
    match mask {
        "truncate" => "year",
        "bucket" => "10",
        "shift" => "{days: 30, by: customer_id}",
        "fake" => "ja.name",
        "template" => r#""user_{hash:12}""#,
        "when" => "{if: is_staff, then: keep, else: hash}",
        "json" => r#"{paths: {"$.email": hash}}"#,
        "sql" => r#"{default: "left(val, 8)"}"#,
        _ => "unknown",
    }
}

fn partial(reader: &mut Reader, options: Option<&Node>) -> Option<Mask> {
    let fields = reader.fields(options, &["first", "last", "with"]);
    let [first, last] =
        ["first", "last"].map(|key| fields.get(key).map_or(Some(0), |node| reader.count(node, 0..=MAX_SHOWN)));
    let with = fields.get("with").map_or(Some(Mask::PARTIAL_FILLER.into()), |node| reader.text(node));
    Some(Mask::Partial { first: first?, last: last?, with: with? })
}

fn scramble(reader: &mut Reader, options: Option<&Node>) -> Option<Mask> {
    let fields = reader.fields(options, &["first", "last", "ending"]);
    let [first, last] =
        ["first", "last"].map(|key| fields.get(key).map_or(Some(0), |node| reader.count(node, 0..=MAX_SHOWN)));
    let ending = fields.get("ending").map_or(Some(String::new()), |node| reader.text(node));
    Some(Mask::Scramble { first: first?, last: last?, ending: ending? })
}

fn scrub(reader: &mut Reader, options: Option<&Node>) -> Option<Mask> {
    let model = reader.fields(options, &["model"]).get("model");
    let model = model.map_or(Some(None), |node| reader.name(node).map(|it| Some(it.value)));
    Some(Mask::Scrub(Scrub::new(model?)))
}

fn template(text: &str) -> Result<Mask, Problem> {
    let mask = Mask::Template(text.into());
    mask.check(&Type::TEXT, &Type::TEXT).map_err(|it| Code::InvalidPolicy.error(it.reason).help(it.help))?;
    Ok(mask)
}

fn when(reader: &mut Reader, options: &Node) -> Option<Mask> {
    let fields = reader.fields(Some(options), &["if", "then", "else"]);
    let condition = reader.required(&fields, "if").and_then(|node| reader.parsed(node, parse_predicate));
    let [then, otherwise] = ["then", "else"].map(|key| {
        let node = reader.required(&fields, key)?;
        plain_mask(reader, node, "in a branch of `when`")
    });
    Some(Mask::When { condition: condition?.value, branches: [then?, otherwise?].into() })
}

/// One that needs nothing but the value.
fn plain_mask(reader: &mut Reader, node: &Node, place: &str) -> Option<Mask> {
    let Spanned { value: inner, span } = mask(reader, node)?;
    if matches!(inner, Mask::Json { .. } | Mask::Sql { .. } | Mask::When { .. }) || inner.by().is_some() {
        let problem =
            Code::InvalidPolicy.error(format!("`json`, `sql`, `when` and masks with `by` cannot stand {place}"));
        return reader.check(&span, Err(problem.help("use a mask that needs only the value")));
    }
    Some(inner)
}

fn length(reader: &mut Reader, node: Option<&Node>, longest: u32) -> Option<u32> {
    node.map_or(Some(longest), |node| reader.count(node, 1..=longest))
}

fn hash(reader: &mut Reader, options: Option<&Node>) -> Option<Mask> {
    let fields = reader.fields(options, &["length", "fold"]);
    let fold = reader.flag(fields.get("fold"));
    Some(Mask::Hash { length: length(reader, fields.get("length"), Mask::HASH_DIGITS)?, fold })
}

fn digest(reader: &mut Reader, algorithm: Algorithm, name: &Span, options: Option<&Node>) -> Option<Mask> {
    let fields = reader.fields(options, &["length"]);
    let mask = Mask::Digest { algorithm, length: length(reader, fields.get("length"), algorithm.digits())? };
    let warning = Code::WeakMask
        .warning(format!("`{}` has no key, so its values can be guessed by hashing candidates", mask.name()));
    reader.report(warning.at(name).help("use `hash`, unless the result must match existing data"));
    Some(mask)
}

fn bucket_size(written: &str) -> Result<Decimal, Problem> {
    let is_moderate = |size: &Decimal| size.rescale(9).is_some_and(|size| (1..=10i128.pow(24)).contains(&size.units));
    Decimal::parse(written)
        .filter(is_moderate)
        .ok_or_else(|| Code::InvalidPolicy.error("expected a number from 0.000000001 to 1e15"))
}

fn by(reader: &mut Reader, node: Option<&Node>) -> Option<Option<String>> {
    let column = |name: &str| match crate::Pattern::parse(name)? {
        pattern if pattern.is_exact() => Ok(name.trim().to_owned()),
        _ => Err(Code::InvalidPolicy.error("`by` names one column, and cannot have a wildcard")),
    };
    node.map_or(Some(None), |node| reader.parsed(node, column).map(|name| Some(name.value)))
}

fn shift(reader: &mut Reader, options: &Node) -> Option<Mask> {
    let fields = reader.fields(Some(options), &["days", "by"]);
    let days = reader.required(&fields, "days").and_then(|days| reader.count(days, 1..=MAX_SHIFT_DAYS));
    Some(Mask::Shift { by: by(reader, fields.get("by"))?, days: days? })
}

fn fake(reader: &mut Reader, options: &Node) -> Option<Mask> {
    if let Content::Scalar(_) = options.content {
        return Some(Mask::Fake { kind: fake_kind(reader, options)?, by: None });
    }
    let fields = reader.fields(Some(options), &["kind", "by"]);
    let kind = reader.required(&fields, "kind").and_then(|kind| fake_kind(reader, kind));
    Some(Mask::Fake { by: by(reader, fields.get("by"))?, kind: kind? })
}

/// A policy with an unknown one still opens, as it always has. A job that needs the mask stops.
fn fake_kind(reader: &mut Reader, node: &Node) -> Option<String> {
    let (kind, known) = (reader.name(node)?.value, bokashi_mask::fake_kinds());
    if !known.contains(&kind) {
        let warning = Code::UnknownName.warning(format!("`{kind}` is no kind of `fake`")).at(&node.span);
        reader.report(warning.suggest(&kind, known.iter().map(String::as_str)));
    }
    Some(kind)
}

fn path_rule(reader: &mut Reader, path: Spanned<String>, node: &Node) -> Option<(JsonPath, Mask)> {
    let malformed = || {
        Code::InvalidPolicy
            .error("this is not a JSON path")
            .help("write one such as `$.contacts[*].email`, `$..phone` or `$['a b']`")
    };
    let path = reader.check(&path.span, JsonPath::parse(&path.value).ok_or_else(malformed));
    let inner = plain_mask(reader, node, "at a path")?;
    Some((path?, inner))
}

fn json(reader: &mut Reader, options: &Node) -> Option<Mask> {
    let fields = reader.fields(Some(options), &["paths", "rest"]);
    let paths = reader.required(&fields, "paths");
    let entries = reader.entries(paths).into_iter();
    let count = entries.len();
    let paths = Vec::from_iter(entries.filter_map(|(path, node)| path_rule(reader, path, node)));
    let keep_rest = fields.get("rest").and_then(|rest| reader.choice(rest, "setting", &["nullify", "keep"])) == Some(1);
    if keep_rest && paths.len() == count && paths.iter().all(|(_, mask)| *mask == Mask::Keep) {
        let problem = Code::InvalidPolicy.error("this `json` mask keeps every value").at(&options.span);
        reader.report(problem.help("give a path a mask, or write `keep` in place of `json`"));
    }
    Some(Mask::Json { paths, keep_rest })
}

fn sql(reader: &mut Reader, options: &Node) -> Option<Mask> {
    if let Content::Scalar(_) = options.content {
        return Some(Mask::Sql { default: Some(reader.name(options)?.value), dialects: Vec::new() });
    }
    let keys: Vec<&str> = Dialect::ALL.map(Dialect::name).into_iter().chain(["default"]).collect();
    let fields = reader.fields(Some(options), &keys);
    if !keys.iter().any(|key| fields.get(key).is_some()) {
        reader.required(&fields, "default");
    }
    let mut text = |key| Some(reader.name(fields.get(key)?)?.value);
    let dialects = Dialect::ALL.into_iter().filter_map(|dialect| Some((dialect, text(dialect.name())?))).collect();
    Some(Mask::Sql { default: text("default"), dialects })
}
