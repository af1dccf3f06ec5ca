//! The procedures through which operators refresh the policy's `copies`.

use std::collections::BTreeMap;

use bokashi_access::{GrantOptions, GrantScope, Model, Object, Path, Routine, RoutineScope, State, Strength, USAGE};
use bokashi_connector::copy::{CopyPlan, CopyRequest, plan_copy};
use bokashi_connector::marks::Mark;
use bokashi_connector::{Connector, Overwrite, Problems, Stopped};
use bokashi_mask::{Ident, Mask};
use bokashi_policy::{Classification, Code, CopySettings, NamedCopy, Policy, Problem, Tier, classify, name_parts};
use serde::{Deserialize, Serialize};

use super::{Database, Snapshot};
use crate::Address;
use crate::admin_schema::Named;
use crate::catalog::Table;
use crate::copy::{self, Planner, ProcedureSource, Route};

/// The name under which a mark holds its masks, whatever its tier is.
const ITS_TIER: &str = "its tier";

#[derive(PartialEq, Serialize, Deserialize)]
struct ProcedureMark {
    database: String,
    tier: String,
    to: String,
    fingerprint: String,
    /// By column and tier, for those that are not clear.
    masks: BTreeMap<String, BTreeMap<String, Strength>>,
}

impl ProcedureMark {
    fn routine(&self, name: &str, columns: Vec<String>) -> Routine {
        let masks = self.masks.iter().filter_map(|(column, it)| Some((column.clone(), it.get(ITS_TIER)?.clone())));
        Routine {
            title: format!("the procedure {name}"),
            job: format!("copies to {} at tier {}", self.to, self.tier),
            scope: RoutineScope::Copy { to: self.to.clone(), tier: self.tier.clone(), columns, masks: masks.collect() },
            fingerprint: Some(self.line()),
            definition: Vec::new(),
        }
    }
}

impl Mark for ProcedureMark {
    const PREFIX: &str = "bokashi procedure: ";
}

pub(super) struct SelfService<'p> {
    key: &'p str,
    rules: &'p NamedCopy,
    route: Route,
    settings: CopySettings,
}

impl SelfService<'_> {
    pub fn takes(&self, table: &Table) -> bool {
        let is_picked = self.rules.only.iter().any(|it| it.matches(&table.table_name()));
        self.route.takes(table) && (is_picked || self.rules.only.is_empty())
    }
}

impl Database<'_> {
    pub(super) fn installed_copies(&self, procedures: &[Named]) -> impl Iterator<Item = (Path, Routine)> {
        let marked = procedures.iter().filter_map(|it| Some((&it.name, ProcedureMark::read(it.comment.as_deref())?)));
        let own = marked.filter(|(_, mark)| mark.database == self.name());
        own.map(|(name, mark)| (self.in_home(name), mark.routine(name, Vec::new())))
    }

    /// Those that copy from this database.
    pub(super) fn named_copies<'p>(&self, policy: &'p Policy) -> Result<Vec<SelfService<'p>>, Problem> {
        let mut copies = Vec::new();
        for (key, rules) in &policy.copies {
            let rules = rules.as_ref().map_err(Problem::clone)?;
            let Some(route) = self.route_of(rules).map_err(|it| it.within(format!("the copy `{key}`")))? else {
                continue;
            };
            let settings = policy.copy_settings(Some(rules))?;
            copies.extend((route.from.database == self.name()).then_some(SelfService { key, rules, route, settings }));
        }
        Ok(copies)
    }

    /// `None` for a copy that only `bokashi copy` can run.
    fn route_of(&self, rules: &NamedCopy) -> Result<Option<Route>, Problem> {
        let target = |name: &str| self.policy.targets.iter().find(|(own, _)| own == name).map(|(_, target)| target);
        let uses_targets = target(&rules.from).is_some();
        let address = |written: &str| {
            let named =
                target(written).filter(|_| uses_targets).map(|it| it.as_ref().map_err(Problem::clone)).transpose()?;
            let place = named.map_or(written, |it| &it.url);
            let is_file = [".duckdb", ".sqlite", ".sqlite3", ".db", ".csv", ".tsv", ".gz", ".parquet"]
                .iter()
                .any(|it| place.ends_with(it));
            match place.starts_with("snowflake:") {
                true => Address::parse(place).map(Some),
                false if named.is_some() || place.contains('/') || (is_file && rules.operators.is_empty()) => Ok(None),
                false => Ok(Address::of(&self.address.connection, &name_parts(place))),
            }
        };
        match address(&rules.from)?.zip(address(&rules.to)?).filter(|_| !rules.has_own_key && rules.after.is_empty()) {
            Some((from, to)) => Route::new(from, to).map(Some),
            None if rules.operators.is_empty() => Ok(None),
            None => Err(Code::InvalidPolicy
                .error("operators can run only a copy within Snowflake, without `own_key` and `after`")
                .help("write DATABASE or DATABASE.SCHEMA under `from` and `to`, or remove `operators`")),
        }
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
    pub(super) fn define_copies(&self, model: &Model, wanted: &mut State, problems: &mut Vec<Problem>) {
        let home = &self.live.home;
        for copy in self.live.named_copies(model.policy).unwrap_or_default() {
            let (name, mut found) = (format!("COPY_{}", Ident::typed(copy.key).in_snowflake()), Problems::default());
            if let Ok((procedure, needs_key)) = self.procedure(model, &copy, &name, &mut found) {
                wanted.routines.insert(self.live.in_home(&name), procedure);
                wanted.has_key |= needs_key;
            }
            problems.extend(found.errors().map(|it| it.clone().within(format!("the copy `{}`", copy.key))));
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
        }
    }

    /// With whether it needs the key.
    fn procedure(
        &self,
        model: &Model,
        copy: &SelfService,
        name: &str,
        problems: &mut Problems,
    ) -> Result<(Routine, bool), Stopped> {
        let (policy, route, plan) = (model.policy, &copy.route, self.plan(model, copy, problems)?);
        let (planner, tier) = (self.planner(), plan.target.tier);
        let audience = problems.require(planner.audience(self.live.name(), policy, tier).map_err(Problem::from))?;
        let queries = problems.require(plan.queries(|table, masks, is_read| planner.masks(table, masks, is_read)))?;
        let (mut plans, mut columns, mut masks) = (Vec::new(), Vec::new(), BTreeMap::new());
        for query in &queries {
            let table = &self.catalog.tables[query.table];
            for (column, it) in table.columns.iter().zip(&query.column_masks) {
                let name = format!("{table}.{}", column.name);
                masks.extend(it.is_secret.then(|| (name.clone(), [(ITS_TIER.into(), Strength::of(&it.mask))].into())));
                columns.push(name);
            }
            let planned = planner.plan(query, route, (&self.grants[query.table], &audience));
            plans.push(problems.require(planned.map_err(|failure| Problem::from(failure).within(table)))?);
        }
        let built_as = |table: usize| {
            let classes = self.catalog.tables[table].columns.iter().zip(&model.classes[table]);
            let shown = classes
                .filter(|(_, class)| self.built.contains(&table) && *policy.mask_for(**class, tier) != Mask::Nullify);
            shown.filter_map(|(column, class)| Some((column.name.as_str(), policy.label(*class)?))).collect()
        };
        let script = copy::procedure_script(
            route,
            &self.live.home,
            &self.catalog,
            &plans,
            (policy.tier_name(tier), policy.tiers_above(tier)),
            built_as,
        );
        let to =
            route.to.schema.iter().fold(route.to.database.clone(), |database, schema| format!("{database}.{schema}"));
        let (database, tier) = (self.live.name().into(), policy.tier_name(tier).into());
        let mark = ProcedureMark { database, tier, to, fingerprint: script.fingerprint(), masks };
        let definition = script.definition(&self.live.home, (name, ""), &mark.line());
        Ok((Routine { definition, ..mark.routine(name, columns) }, plan.needs_key))
    }

    fn planner(&self) -> Planner<'_> {
        Planner { session: &self.live.session, home: &self.live.home, catalog: &self.catalog, is_ahead: true }
    }

    /// The plan that `copy` would make, with the classes that `apply` gives.
    fn plan<'p>(
        &self,
        model: &Model<'p>,
        SelfService { rules, route, settings, .. }: &'p SelfService,
        problems: &mut Problems,
    ) -> Result<CopyPlan<'p>, Stopped> {
        let (policy, schemas, own) = (model.policy, &model.inventory.schemas, route.from.schema.as_ref());
        if model.is_masked_copy() {
            return Err(
                problems.stop(Code::TierMismatch.error("its source is a masked copy").help("copy from the raw data"))
            );
        }
        if let Some(schema) = own.filter(|schema| !schemas.contains(schema)) {
            let problem = Code::UnmatchedName.error(format!("there is no schema `{schema}`"));
            return Err(problems.stop(problem.suggest(schema, schemas.iter().map(String::as_str))));
        }
        let holds = self.live.held_by(&route.to);
        let request = CopyRequest {
            policy,
            from: &route.from,
            to: &route.to,
            tier: rules.tier.or(holds).unwrap_or(policy.last_tier()),
            holds,
            only: &rules.only,
            settings,
            is_only_exact: true,
            name: None,
            own_key: None,
            is_rows_only: false,
            after: &[],
            is_said_to_be_masked: false,
            overwrite: Overwrite::EarlierCopy,
            format: None,
            key: None,
            open_model: &|_| Err(Code::Unsupported.error("a model cannot run inside Snowflake")),
            is_dry: true,
        };
        let other_schemas = schemas.iter().filter(|schema| own.is_some_and(|own| own != *schema)).cloned().collect();
        let mut source = ProcedureSource { planner: self.planner(), route, other_schemas };
        let classify = &mut |catalog, _: &mut Problems| {
            let rest = model.classification.clone().unwrap_or_else(|| classify(policy, &catalog));
            (catalog, Classification { classes: model.classes.clone(), ..rest })
        };
        plan_copy(&request, &mut source, classify, problems)
    }
}
