//! The policy's masks as SQL with holes, for each dialect and type.

use std::collections::BTreeMap;

use bokashi_access::Strength;
use bokashi_mask::{Column, Dialect, Ident, Mask, SqlError, Type, render, render_calling};
use bokashi_policy::{Policy, Problem, Tier};
use serde_json::{Value as Json, json};

/// Starts the name of a hole. Every dialect escapes it inside a text, so no constant can hold one.
const HOLE: char = '\u{1}';
/// Stands for any declared width.
const WIDTH: u32 = 987_654_321;
const TYPES: [&str; 16] = [
    "text",
    "tinyint",
    "smallint",
    "integer",
    "bigint",
    "decimal",
    "decimal(38,0)",
    "real",
    "double",
    "boolean",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "uuid",
    "json",
];
const BY_TYPES: [&str; 6] = ["text", "char(1)", "bigint", "decimal(38,0)", "uuid", "date"];
/// Goes up when a mask's SQL or a hook is mended, so that `check` finds an older package stale.
const REVISION: u32 = 3;
/// Snowflake's masks call it, so that no role needs the key's table.
const KEY_FUNCTION: &str = "bokashi_key";

fn tiers(policy: &Policy) -> impl Iterator<Item = Tier> {
    [Tier::RAW].into_iter().chain(policy.masked_tiers())
}

/// What the macros need of the policy, whatever the dialect.
pub(super) fn settings(policy: &Policy) -> Result<Json, Problem> {
    let by_tier =
        |masks: &dyn Fn(Tier) -> Json| Json::from_iter(tiers(policy).map(|it| (policy.tier_name(it), masks(it))));
    let tags = policy.tags.iter().map(|tag| {
        (&tag.name, json!({ "type": tag.cell_type.as_ref().map(type_name), "masks": by_tier(&|tier| described(&tag.mask(tier).value)) }))
    });
    let key = |dialect: Dialect| Ok((dialect.name(), dialect.path(&key_of(policy, dialect)?.0).to_string()));
    Ok(json!({
        "meta_key": policy.dbt.clone()?.and_then(|it| it.meta_key).unwrap_or(crate::project::META_KEY.into()),
        "tiers": policy.tiers,
        "masked_schemas": Json::from_iter(policy.masked_schemas.iter().map(|(tables, views)| (&tables.value, views.clone()))),
        "revision": REVISION,
        "tags": Json::from_iter(tags),
        "keys": Dialect::OF_DBT.into_iter().map(key).collect::<Result<BTreeMap<_, _>, Problem>>()?,
    }))
}

fn described(mask: &Mask) -> Json {
    let digits = if let Mask::Hash { length, .. } | Mask::Digest { length, .. } = mask { *length } else { 0 };
    let constant = if let Mask::Constant(text) = mask { Some(text) } else { None };
    let mut json = json!({ "id": Strength::of(mask).name(), "name": mask.name(), "by": mask.by(), "digits": digits, "constant": constant });
    if let Mask::When { condition, branches } = mask {
        json["if"] = condition.text.clone().into();
        json["stricter"] = bokashi_policy::stricter_branch(branches).into();
        json["branches"] = branches.iter().map(described).collect();
    }
    json
}

/// Its name, and whether it is a function.
fn key_of(policy: &Policy, dialect: Dialect) -> Result<(Vec<Ident>, bool), Problem> {
    Ok(match policy.snowflake.clone()?.home.filter(|_| dialect == Dialect::Snowflake) {
        Some([database, schema]) => (vec![database, schema, Ident::typed(KEY_FUNCTION)], true),
        None => (policy.key_table.clone()?, false),
    })
}

fn type_name(ty: &Type) -> String {
    ty.to_string().replace(&WIDTH.to_string(), "n")
}

/// By mask, and then by type. A mask with `by` has that column's type after a space.
pub(super) fn masks(policy: &Policy, dialect: Dialect) -> Result<BTreeMap<String, BTreeMap<String, String>>, Problem> {
    let sized = [true, false].map(|padded| Type::Text { width: Some(WIDTH), padded });
    let declared = policy.tags.iter().filter_map(|tag| tag.cell_type.as_ref().map(|ty| ty.element().clone()));
    let declared = declared.filter(|ty| matches!(ty, Type::Decimal(_)));
    let scalars = TYPES.into_iter().filter_map(Type::parse).chain([Type::Binary]).chain(sized).chain(declared);
    let types = Vec::from_iter(scalars.flat_map(|ty| [Type::Array(ty.clone().into()), ty]));
    let (_, is_function) = key_of(policy, dialect)?;

    let mut all: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
    for mask in
        policy.tags.iter().flat_map(|tag| policy.masked_tiers().flat_map(|tier| tag.mask(tier).value.branches()))
    {
        let by_types =
            BY_TYPES.into_iter().take(if mask.by().is_some() { BY_TYPES.len() } else { 1 }).filter_map(Type::parse);
        let cases = by_types.flat_map(|by| types.iter().map(move |ty| (ty, by.clone())));
        let templates = cases.filter_map(|(ty, by)| {
            let name = mask.by().map_or(type_name(ty), |_| format!("{} {by}", type_name(ty)));
            Some((name, template(mask, ty, by, dialect, is_function).ok()?))
        });
        all.entry(Strength::of(mask).name().into()).or_insert_with(|| match mask {
            // The user's own SQL is the same for any type.
            Mask::Sql { .. } => templates.take(1).map(|(_, sql)| ("any".into(), sql)).collect(),
            _ => templates.collect(),
        });
    }
    Ok(all)
}

fn template(mask: &Mask, ty: &Type, by_type: Type, dialect: Dialect, is_function: bool) -> Result<String, SqlError> {
    let stand_in = |hole: &str| Ident::exact(&format!("bokashi hole {hole}"));
    let mask = mask.reading(stand_in("by").name());
    let (column, key) = (Column { name: stand_in("value"), ty: ty.clone(), by_type }, [stand_in("key")]);
    let sql =
        if is_function { render_calling(&mask, &column, &key, dialect) } else { render(&mask, &column, &key, dialect) };
    let open = |sql: String, hole: &str| {
        sql.replace(&dialect.identifier(&stand_in(hole)).to_string(), &format!("{HOLE}{hole}"))
    };
    let sql = ["value", "by", "key"].into_iter().fold(sql?.to_string(), open);
    Ok(match ty.element() {
        Type::Text { width: Some(_), .. } => sql.replace(&WIDTH.to_string(), &format!("{HOLE}width")),
        _ => sql,
    })
}
