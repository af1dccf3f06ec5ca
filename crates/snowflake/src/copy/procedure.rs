//! A copy's plan as the body of a procedure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::plan::{ANY_CHECKSUM, ANY_RUN, STAGE};
use super::{Route, TablePlan};
use crate::admin_schema::{AdminSchema, CLASS_TAG, GUARD_TAG, SCOPES_TAG};
use crate::catalog::Catalog;
use crate::qualified;
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;

/// `built_as` gives the classes that a table's columns must still have, since dbt may rebuild it from other code.
pub(crate) fn procedure_body<'a>(
    route: &Route,
    home: &AdminSchema,
    catalog: &Catalog,
    plans: &[TablePlan],
    wider_tiers: &[String],
    built_as: impl Fn(usize) -> BTreeMap<&'a str, &'a str>,
) -> String {
    let table = |plan: &TablePlan| {
        let source = &catalog.tables[plan.source];
        let tags = source
            .columns
            .iter()
            .flat_map(|column| column.tags.iter().map(|tag| json!([column.name, tag.name[2]]).to_string()));
        let mut entry = json!(plan);
        entry["source"] = json!({
            "describe": format!("describe table {}", source.sql()),
            "columns": Vec::from_iter(source.columns.iter().map(|column| [&column.name, &column.declared])),
            "kept": plan.kept,
            "builtAs": Vec::from_iter(built_as(plan.source)),
            "listTags": source.tags_query(),
            "tags": BTreeSet::from_iter(tags),
        });
        entry
    };
    let names =
        BTreeSet::from_iter(plans.iter().map(|plan| &catalog.tables[plan.source].schema).chain(&route.from.schema));
    let schema = |schema: &&String| {
        let known = catalog.tables.iter().filter(|table| table.schema == **schema).map(|table| &table.name);
        json!({ "sql": qualified([&*route.from.database, schema]), "tables": Vec::from_iter(known) })
    };
    let plan = json!({
        "stage": STAGE,
        "anyRun": ANY_RUN,
        "anyChecksum": ANY_CHECKSUM,
        "widerTiers": wider_tiers,
        "mark": CopyMark::PREFIX,
        "own": { "database": home.database, "schema": home.schema, "classTag": CLASS_TAG, "guardTag": GUARD_TAG, "scopesTag": SCOPES_TAG },
        "sources": Vec::from_iter(names.iter().map(schema)),
        "tables": Vec::from_iter(plans.iter().map(table)),
    });
    // The body stands between `$$`.
    format!("const plan = {};\n{}", plan.to_string().replace('$', "\\u0024"), include_str!("runner.js"))
}
