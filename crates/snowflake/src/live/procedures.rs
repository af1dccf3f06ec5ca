//! The procedures through which operators refresh the policy's `copies`.

use std::collections::BTreeMap;

use bokashi_mask::{Ident, Mask};
use bokashi_policy::access::{Masking, Model, Object, GrantScope, State, Step, Strength, GrantOptions, USAGE};
use bokashi_policy::{Extent, NamedCopy, Problem, Tier};
use serde::{Deserialize, Serialize};

use super::{Database, Snapshot};
use crate::catalog::Table;
use crate::connect::Failure;
use crate::copy::{self, Planner, Route};
use crate::{Address, literal};
use bokashi_connector::Connector;
use bokashi_connector::copy::{Rows, TableQuery, unfilterable};
use bokashi_connector::live::ResolveMasks;
use bokashi_connector::marks::Mark;
use bokashi_connector::{Capabilities, Provenance, digest};

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct ProcedureMark {
    database: String,
    tier: String,
    to: String,
    fingerprint: String,
    /// By column and tier, for those that are not clear.
    masks: BTreeMap<String, BTreeMap<String, Strength>>,
}

impl Mark for ProcedureMark {
    const PREFIX: &str = "bokashi procedure: ";
}

pub(super) struct SelfService<'p> {
    key: &'p str,
    rules: &'p NamedCopy,
    route: Route,
}

impl SelfService<'_> {
    pub fn takes(&self, table: &Table) -> bool {
        self.route.takes(table)
    }
}

impl Database<'_> {
    pub(super) fn installed_procedures(&self) -> Result<BTreeMap<String, ProcedureMark>, Failure> {
        let listed = self.home.list(&self.session, "user procedures")?.into_iter();
        let marked = listed.filter_map(|it| Some((it.name, ProcedureMark::read(it.comment.as_deref())?)));
        Ok(marked.filter(|(_, mark)| mark.database == self.name()).collect())
    }

    /// Those that copy from this database.
    pub(super) fn named_copies(&self) -> Result<Vec<SelfService<'_>>, Problem> {
        let mut copies = Vec::new();
        for (key, rules) in &self.policy.copies {
            let rules = rules.as_ref().map_err(Problem::clone)?;
            let address = |names: &[Ident]| {
                let problem = Problem::error("`from` and `to` name no place").help("write DATABASE or DATABASE.SCHEMA");
                Address::of(&self.address.connection, names).ok_or(problem)
            };
            let route = address(&rules.from).and_then(|from| Route::new(from, address(&rules.to)?));
            let route = route.map_err(|problem| problem.within(format!("the copy `{key}`")))?;
            copies.extend((route.from.database == self.name()).then_some(SelfService { key, rules, route }));
        }
        Ok(copies)
    }

    /// What the policy's targets say that the destination holds.
    fn held_by(&self, to: &Address) -> Option<Tier> {
        let targets =
            self.policy.targets.iter().flat_map(|(_, target)| target).filter(|it| it.url.starts_with("snowflake:"));
        targets
            .filter_map(|it| Some((Address::parse(&it.url).ok()?.encloses(to)?, it.holds?)))
            .max()
            .map(|(_, tier)| tier)
    }
}

impl Snapshot<'_> {
    pub(super) fn procedure_steps(
        &self,
        model: &Model,
        wanted: &mut State,
        resolve: ResolveMasks,
        problems: &mut Vec<Problem>,
    ) -> Vec<Step> {
        let (mut steps, mut names, home) = (Vec::new(), Vec::new(), &self.live.home);
        for copy in self.live.named_copies().unwrap_or_default() {
            let name = format!("COPY_{}", Ident::typed(copy.key).in_snowflake());
            match self.procedure_step(model, &copy, &name, wanted, resolve) {
                Ok(step) => steps.extend(step),
                Err(found) => {
                    problems.extend(found.into_iter().map(|it| it.within(format!("the copy `{}`", copy.key))))
                }
            }
            let objects = [
                Object::Database(home.database.clone()),
                Object::Schema(home.to_string()),
                Object::Procedure(self.live.in_home(&name)),
            ];
            for role in model.roles.iter().filter(|role| copy.rules.operators.iter().any(|key| key == role.key)) {
                for object in &objects {
                    let acl = wanted.grants.entry(object.clone()).or_default();
                    acl.insert((role.name.clone(), USAGE.into()), (GrantScope::WHOLE, GrantOptions::default()));
                }
            }
            names.push(name);
        }
        steps.extend(self.procedures.keys().filter(|name| !names.contains(name)).map(|name| Step {
            action: "drop_procedure",
            sign: '-',
            object: name.clone(),
            description: format!("drop the procedure {name}"),
            sql: vec![format!("drop procedure if exists {}()", home.object(name))],
            ..Step::default()
        }));
        steps
    }

    fn procedure_step(
        &self,
        model: &Model,
        SelfService { rules, route, .. }: &SelfService,
        name: &str,
        wanted: &mut State,
        resolve: ResolveMasks,
    ) -> Result<Option<Step>, Vec<Problem>> {
        let (policy, held) = (model.policy, self.live.held_by(&route.to));
        let tier = rules.tier.or(held).unwrap_or(policy.last_tier());
        if let Some(held) = held.filter(|&held| tier < held) {
            let problem =
                Problem::error(format!("its destination holds `{}`, and its tier shows more", policy.tier_name(held)));
            return Err(vec![problem.help("leave out `tier`")]);
        }
        if model.is_masked_copy() {
            return Err(vec![Problem::error("its source is a masked copy").help("copy from the raw data")]);
        }
        if route.from.schema.as_ref().is_some_and(|schema| !model.inventory.schemas.contains(schema)) {
            let (schema, known) = (route.from.schema.as_deref().unwrap_or_default(), model.inventory.schemas.iter());
            return Err(vec![
                Problem::error(format!("there is no schema `{schema}`")).suggest(schema, known.map(String::as_str)),
            ]);
        }
        let settings = policy.copy.clone().map_err(|problem| vec![problem])?;
        let taken = self.catalog.tables.iter().filter(|table| route.takes(table));
        let other_schemas = Vec::from_iter(
            model
                .inventory
                .schemas
                .iter()
                .filter(|schema| route.from.schema.as_ref().is_some_and(|own| own != *schema))
                .cloned(),
        );
        let extent = Extent::Database { name: self.live.name(), other_schemas: &other_schemas };
        let mut unmatched = settings.unmatched(&Vec::from_iter(taken.map(Table::table_name)), extent);
        unmatched.retain(Problem::is_error);
        if !unmatched.is_empty() {
            return Err(unmatched);
        }
        let planner =
            Planner { session: &self.live.session, home: &self.live.home, catalog: &self.catalog, is_ahead: true };
        let audience = planner.audience(self.live.name(), policy, tier).map_err(|failure| vec![failure.into()])?;
        let (mut plans, mut masking) = (Vec::new(), Masking::default());
        for (index, table) in self.catalog.tables.iter().enumerate().filter(|(_, table)| route.takes(table)) {
            let Some(column_masks) = resolve(index, tier, &|it| planner.fit(index, it).map(drop)) else { return Ok(None) };
            wanted.has_key |= column_masks.iter().any(|it| it.mask.is_keyed());
            for (column, column_mask) in table.columns.iter().zip(&column_masks) {
                let (name, strength) = (format!("{table}.{}", column.name), Strength::of(&column_mask.mask));
                masking.columns.push((name.clone(), String::new()));
                // Under one name whatever the tier is, so that another tier's masks are compared too.
                masking.masks.extend(column_mask.is_secret.then(|| (name, [("its tier".into(), strength)].into())));
            }
            let masks = table.columns.iter().zip(&column_masks).filter(|(it, _)| !it.is_virtual);
            let masks = masks.map(|(column, column_mask)| (column.name.as_str(), &column_mask.mask));
            let conditions = settings.conditions_for(&table.table_name());
            let provenance = Provenance::new(policy.tier_name(tier), masks, &conditions);
            let is_read = !settings.empties(&table.table_name());
            let subsets = (Capabilities::WAREHOUSE.subsets, self.catalog.is_linked(index));
            if let Some(problem) = unfilterable(&table.table_name(), &conditions, subsets).filter(|_| is_read) {
                return Err(vec![problem]);
            }
            let masks = planner.masks(index, &column_masks, is_read).map_err(|_| Vec::new())?;
            let query =
                TableQuery { table: index, rows: Rows::of(is_read, &conditions), masks, column_masks, provenance };
            let plan = planner.plan(&query, route, (&self.grants[index], &audience));
            plans.push(plan.map_err(|failure| vec![Problem::from(failure).within(table)])?);
        }
        let built_as = |table: usize| {
            let classes = self.catalog.tables[table].columns.iter().zip(&model.classes[table]);
            let shown = classes
                .filter(|(_, class)| self.built.contains(&table) && *policy.mask_for(**class, tier) != Mask::Nullify);
            shown.filter_map(|(column, class)| Some((column.name.as_str(), policy.label(*class)?))).collect()
        };
        let body =
            copy::procedure_body(route, &self.live.home, &self.catalog, &plans, policy.tiers_above(tier), built_as);
        let to =
            route.to.schema.iter().fold(route.to.database.clone(), |database, schema| format!("{database}.{schema}"));
        let mark = ProcedureMark {
            database: self.live.name().into(),
            tier: policy.tier_name(tier).into(),
            to,
            fingerprint: digest(&body),
            masks: masking.masks.clone(),
        };
        let old = self.procedures.get(name);
        let before = old.map(|old| Masking { masks: old.masks.clone(), ..masking.clone() });
        let (sign, verb) = if old.is_some() { ('~', "update") } else { ('+', "create") };
        Ok((old != Some(&mark)).then(|| Step {
            action: "set_procedure",
            sign,
            object: name.into(),
            description: format!("{verb} the procedure {name}, which copies to {} at tier {}", mark.to, mark.tier),
            widens: old.is_none_or(|old| (&old.tier, &old.to) != (&mark.tier, &mark.to)),
            columns: before.map(|before| masking.changes_from(&before, policy)).unwrap_or_default(),
            sql: vec![format!(
                "create or replace procedure {}() copy grants returns varchar language javascript comment = {} execute as owner as $$\n{body}$$",
                self.live.home.object(name),
                literal(&mark.line())
            )],
        }))
    }
}
