//! A copy's plan as a procedure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::plan::{ANY_CHECKSUM, ANY_RUN, STAGE};
use super::{Route, TablePlan};
use crate::admin_schema::{AdminSchema, CLASS_TAG, GUARD_TAG, SCOPES_TAG};
use crate::catalog::Catalog;
use crate::javascript::Script;
use crate::qualified;
use crate::trail::TrailTable;
use bokashi_connector::copy::CopyMark;
use bokashi_connector::marks::Mark;

/// `built_as` gives the classes that a table's columns must still have, since dbt may rebuild it from other code.
pub(crate) fn procedure_script<'a>(
    route: &Route,
    home: &AdminSchema,
    catalog: &Catalog,
    plans: &[TablePlan],
    (tier, wider_tiers): (&str, &[String]),
    built_as: impl Fn(usize) -> BTreeMap<&'a str, &'a str>,
) -> Script {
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
            "sql": source.sql(),
            "listTags": format!("select * from table({})", source.tags_call()),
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
        "viewMark": super::views::ViewCopyMark::PREFIX,
        "recording": TrailTable { home, database: &route.from.database }.adding(),
        "route": [route.from.to_string(), route.to.to_string()],
        "tier": tier,
        "own": { "database": home.database, "schema": home.schema, "classTag": CLASS_TAG, "guardTag": GUARD_TAG, "scopesTag": SCOPES_TAG },
        "sources": Vec::from_iter(names.iter().map(schema)),
        "tables": Vec::from_iter(plans.iter().map(table)),
    });
    Script { plan, code: include_str!("runner.js").into(), has_owner_s_rights: true }
}
