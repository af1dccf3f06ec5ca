//! A load's settings as a procedure.

use bokashi_access::{LoadMasks, Model, ResolvedLoad, Scope};
use bokashi_mask::DecimalMark;
use bokashi_policy::{Class, DateFormat, Load, MaskedValuePatterns, Name, Problem, Tier};
use serde_json::{Value as Json, json};

use super::{Stage, history_name};
use crate::admin_schema::{AdminSchema, SCOPES_TAG};
use crate::catalog::{Column, Table};
use crate::copy::{Check, sight_checks};
use crate::javascript::Script;
use crate::{holds_role, ident, literal, qualified};
use bokashi_connector::digest;
use bokashi_connector::load::masks::{BLANK, twins};
use bokashi_connector::load::{MOST_FLAWS, totals};

/// A procedure of a lower version lacks checks, and `load` does not call it.
const VERSION: u32 = 3;

const CODE: [&str; 10] = [
    include_str!("procedure/sql.js"),
    include_str!("procedure/cells.js"),
    include_str!("procedure/header.js"),
    include_str!("procedure/stage.js"),
    include_str!("procedure/sent.js"),
    include_str!("procedure/checks.js"),
    include_str!("procedure/table.js"),
    include_str!("procedure/masked.js"),
    include_str!("procedure/create.js"),
    include_str!("procedure/runner.js"),
];

pub(crate) struct Procedure<'a> {
    pub model: &'a Model<'a>,
    pub resolved: &'a ResolvedLoad<'a>,
    pub home: &'a AdminSchema,
    /// `None` until the load has created it.
    pub table: Option<&'a Table>,
    pub stage: Option<&'a Stage>,
    pub secondary_role: Option<&'a str>,
    /// The name of the procedure that uses the key for it.
    pub checker: Option<&'a str>,
}

pub(crate) fn history_statement(home: &AdminSchema, database: &str) -> String {
    format!(
        "create table if not exists {} (loaded_at timestamp_ltz, loaded_by varchar, load_name varchar, files varchar, \
        digests varchar, outcome varchar, rows_read number, inserted number, updated number, unchanged number)",
        home.object(&history_name(database))
    )
}

/// Those of a load's settings that its procedure takes as they are.
fn settings(rules: &Load) -> Json {
    let header = |(header, column): &(Name, Option<Name>)| json!([header.as_str(), column.as_ref().map(Name::as_str)]);
    json!({
        "key": rules.key,
        "create": rules.create,
        "purge": rules.purge,
        "asCaller": rules.as_caller,
        "headers": Vec::from_iter(rules.columns.iter().map(header)),
        "dateFormat": rules.date_format.as_ref().map(DateFormat::as_str),
        "decimalMark": rules.decimal_mark.map(|mark| if mark == DecimalMark::Comma { "comma" } else { "point" }),
        "mayRound": Vec::from_iter(rules.may_round.iter().map(Name::as_str)),
        "loadsTotals": rules.loads_totals,
        "timezone": rules.timezone,
    })
}

/// By this, `bokashi load` tells that a procedure is behind the policy.
pub(super) fn terms(rules: &Load, database: &str) -> String {
    let stage = rules.files.as_ref().filter(|it| it.starts_with('@')).map(|files| (files, &rules.encoding));
    digest(
        &json!([VERSION, database, settings(rules), rules.table.as_ref().map(ToString::to_string), stage]).to_string(),
    )
}

impl Procedure<'_> {
    /// That of its checker, if `is_checker`.
    pub fn script(&self, is_checker: bool) -> Result<Script, Problem> {
        let (ResolvedLoad { name, rules, table, .. }, home) = (self.resolved, self.home);
        let (database, mut plan) = (self.model.inventory.database.as_str(), settings(rules));
        let history = history_name(database);
        let (checker, secondary_role) = if is_checker { (None, None) } else { (self.checker, self.secondary_role) };
        let masks = self.model.load_masks.get(*name).filter(|_| checker.is_none()).cloned().unwrap_or_default();
        let described = self.resolved.relation.map(|relation| &self.model.inventory.catalog.tables[relation]);
        let others = [
            ("isChecker", json!(is_checker)),
            ("checker", json!(checker.map(|name| home.object(name)))),
            ("tiers", json!(masks)),
            (
                "applied",
                json!(described.map(|it| LoadMasks::by_rules(self.model.policy, rules, &it.name, &it.columns))),
            ),
            ("blank", json!(BLANK)),
            ("twins", json!(twins("ROW", "STRAYS", "PAIRS", "STORED"))),
            ("totals", json!({ "labelled": totals::labelled_pattern(), "unlabelled": totals::unlabelled_pattern() })),
            ("load", json!(name)),
            ("terms", json!(terms(rules, database))),
            ("home", json!(home.sql())),
            ("history", json!({ "sql": home.object(&history), "schema": home.sql(), "name": history })),
            (
                "table",
                json!({
                    "sql": qualified([database, &table.schema, &table.name]),
                    "schema": qualified([database, &table.schema]),
                    "schemaName": table.schema,
                    "name": table.name,
                }),
            ),
            ("columns", json!(self.table.map(|table| Vec::from_iter(table.columns.iter().map(|it| self.column(it)))))),
            ("stage", json!(self.stage.map(|stage| stage.plan(rules)).transpose()?)),
            ("checks", json!(self.checks(database))),
            (
                "rawRoles",
                json!(Vec::from_iter(self.model.carriers_on(table, Tier::RAW).iter().map(|it| ident(it).to_string()))),
            ),
            ("secondaryRole", json!(secondary_role.map(|role| ident(role).to_string()))),
            ("loadedAt", json!(crate::in_utc("loaded_at"))),
            ("cap", json!(MOST_FLAWS)),
        ];
        for (key, value) in others {
            plan[key] = value;
        }
        Ok(Script { plan, code: CODE.join("\n"), has_owner_s_rights: is_checker || !rules.as_caller })
    }

    fn column(&self, column: &Column) -> Json {
        let signs = match self.resolved.rules.lets_look_masked(&Name::new(&column.name)) {
            true => MaskedValuePatterns::default(),
            false => self
                .resolved
                .signs
                .get(&column.name)
                .cloned()
                .unwrap_or(MaskedValuePatterns::of(self.model.policy, Class::Clear)),
        };
        let policies = Vec::from_iter(column.policies.iter().filter(|it| !it.is_by_tag).map(|it| &it.policy[2]));
        json!({ "name": column.name, "signs": signs, "policies": policies })
    }

    fn checks(&self, database: &str) -> Vec<Check> {
        let role = "the role that runs this load";
        // A caller is told the counts, so must have tier `raw` even where no mask is in the way.
        let needs_raw = !self.home.is_standard || self.resolved.rules.as_caller;
        let others = self.table.map(|table| sight_checks(table, role, true, Some(database)));
        needs_raw
            .then(|| Check::of_tier(&self.is_raw(), role))
            .into_iter()
            .chain(others.into_iter().flatten())
            .collect()
    }

    fn is_raw(&self) -> String {
        let (model, path) = (self.model, &self.resolved.table);
        let holds = |scope: &Scope| {
            let holds = holds_role(&model.carrier(Tier::RAW, scope));
            // A table that has been rebuilt is only in its schema's scopes, and reads as NULL to the others.
            let is_own = model.masks_in_place() && !model.scopes_over(&path.schema).any(|it| it.id == scope.id);
            match self.table.filter(|_| is_own) {
                Some(table) => format!(
                    "({holds} and coalesce(contains(system$get_tag({}, {}, 'table'), '{}'), false))",
                    literal(&self.home.object(SCOPES_TAG)),
                    literal(&table.sql()),
                    scope.id
                ),
                None => holds,
            }
        };
        let scoped = model.scopes_on(path).filter(|scope| scope.tiers.contains(&Tier::RAW)).map(holds);
        Vec::from_iter([holds_role(&model.tier_role(Tier::RAW))].into_iter().chain(scoped)).join(" or ")
    }
}
