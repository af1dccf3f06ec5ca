//! The masking policies: one for each tag and type, and the order in which they change.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Mask;
use bokashi_policy::access::{Model, Observed, State, Step, Strength};
use bokashi_policy::{Class, Name, Pattern, Problem};
use serde::Deserialize;

use super::columns::Target;
use super::{Database, Snapshot, views};
use crate::catalog::{Column, PolicyMark};
use crate::connect::Failure;
use crate::{ident, joined, literal, masks};
use bokashi_connector::digest;
use bokashi_connector::live::ResolveMasks;
use bokashi_connector::marks::Mark;

pub(super) const VALUE: &str = "VAL";

pub(super) struct Installed {
    pub mark: PolicyMark,
    body: String,
    /// How many columns it is set on, in any database.
    uses: usize,
}

pub(super) struct Definition {
    /// Each argument's name and type, the masked value first.
    pub arguments: Vec<(String, String)>,
    pub body: String,
    pub mark: PolicyMark,
}

#[derive(Deserialize)]
struct Described {
    body: String,
}

impl Database<'_> {
    pub(super) fn installed_policies(&self) -> Result<BTreeMap<String, Installed>, Failure> {
        let all = self.home.policies(&self.session)?;
        let own = Vec::from_iter(all.into_iter().filter(|(_, mark)| mark.database == self.name()));
        let installed = self.session.each(&own, |(name, mark)| {
            let policy = self.home.object(name);
            let body = self.session.rows::<Described>(&format!("describe masking policy {policy}"))?.pop();
            let function = format!("{}.information_schema.policy_references", ident(&self.home.database));
            let references = format!("select * from table({function}(policy_name => {}))", literal(&policy));
            let uses = if mark.masks.is_some() { self.session.cells(&references)?.len() } else { 0 };
            let body = body.map(|it| it.body).unwrap_or_default();
            Ok::<_, Failure>((name.clone(), Installed { mark: mark.clone(), body, uses }))
        })?;
        Ok(installed.into_iter().collect())
    }
}

impl Snapshot<'_> {
    /// Stopping after any one statement must show nobody more than they saw before or will see after. So:
    /// a column that leaves a policy whose body changes is first hidden, bodies change next, columns
    /// move after that, each by one FORCE, and a schema is guarded once its clear columns say so.
    pub(super) fn masking_steps(
        &self,
        model: &Model,
        observed: &Observed,
        state: &mut State,
        resolve: ResolveMasks,
        problems: &mut Vec<Problem>,
    ) -> Vec<Step> {
        if self.live.home.is_standard {
            self.equip_builders(model, state, [].into_iter());
            return Vec::new();
        }
        let (mut wanted, mut targets) = (BTreeMap::new(), Vec::new());
        for relation in 0..self.catalog.tables.len() {
            let table = self.as_masked(relation);
            let mut fits =
                |tier| resolve(relation, tier, &|it| masks::expressions(&self.live.home, &table, it).map(drop)).is_some();
            if model.masked_at(relation).is_some() && !model.tiers().into_iter().all(&mut fits) {
                return Vec::new();
            }
            let mut define = |at: usize| {
                let class = model.classes[relation][at];
                if let Some(guard) = self.hiding_policy(relation, class, &table.columns[at]) {
                    return Some((guard, vec![at]));
                }
                let (name, definition, using) = self.define(model, class, &table.columns, at)?;
                wanted.insert(name.clone(), definition);
                Some((name, using))
            };
            targets.push(self.targets(model, observed, relation, &mut define));
        }
        wanted.extend(self.spare_policies(model));
        self.equip_builders(model, state, wanted.keys());

        let mut steps = if model.masks_in_place() { self.guard_steps(model) } else { Vec::new() };
        let is_changing = |name: &String| wanted.get(name).is_some_and(|new| self.has_other_body(name, new));
        steps.extend(
            (0..targets.len()).filter_map(|relation| self.hiding_step(relation, &targets[relation], &is_changing)),
        );
        steps.extend(wanted.iter().filter_map(|(name, definition)| self.policy_step(name, definition)));
        steps.extend(
            (0..targets.len())
                .filter_map(|relation| self.relation_step(model, observed, relation, &targets[relation], problems)),
        );
        steps.extend(self.schema_steps(model, observed, problems));
        steps.extend(self.unused_policies(&wanted, &targets));
        steps
    }

    /// The policy for a class on `columns[at]`, with its name and the columns that it takes. `None` if a mask does not fit.
    pub(super) fn define(
        &self,
        model: &Model,
        class: Class,
        columns: &[Column],
        at: usize,
    ) -> Option<(String, Definition, Vec<usize>)> {
        let (policy, tiers) = (model.policy, model.tiers());
        let masks = Vec::from_iter(tiers.iter().map(|&tier| policy.mask_for(class, tier)));
        let find =
            |by: &str| Pattern::parse(by).ok()?.find(&Vec::from_iter(columns.iter().map(|it| Name::new(&it.name))));
        let others = masks.iter().filter_map(|mask| mask.by()).map(find).collect::<Option<BTreeSet<usize>>>()?;
        let using = Vec::from_iter([at].into_iter().chain(others.into_iter().filter(|by| *by != at)));
        let (label, ty) = (policy.label(class).unwrap_or("unclassified"), columns[at].sql_type());
        // The catalog does not say which columns a policy was given, so its name must.
        let further =
            Vec::from_iter(using[1..].iter().map(|&by| [columns[by].name.clone(), columns[by].sql_type().into()]));
        let identity = serde_json::json!([self.live.name(), label, ty, further]).to_string();
        let words = format!("{} {label} {ty}", self.live.name());
        let words: Vec<&str> = words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = format!("{:.200}_{}", words.join("_"), &digest(&identity)[..8]).to_uppercase();

        let names = Vec::from_iter((0..using.len()).map(|n| if n == 0 { VALUE.into() } else { format!("BY_{n}") }));
        let named = |column| (&columns[column], using.iter().position(|it| *it == column).map_or(VALUE, |n| &names[n]));
        let value = |mask: &&Mask| match mask {
            Mask::Keep => Some(ident(VALUE).to_string()),
            _ => masks::expression(&self.live.home, mask, named(at), mask.by().and_then(find).map(named)).ok(),
        };
        let strengths =
            tiers.iter().zip(&masks).skip(1).map(|(&tier, mask)| (policy.tier_name(tier).into(), Strength::of(mask)));
        let definition = Definition {
            body: views::by_tier(
                tiers.iter().map(|&tier| self.has_tier(model, tier)),
                masks.iter().map(value).collect::<Option<Vec<_>>>()?.into_iter(),
            ),
            arguments: names
                .iter()
                .zip(&using)
                .map(|(name, &it)| (name.clone(), columns[it].sql_type().into()))
                .collect(),
            mark: PolicyMark {
                database: self.live.name().into(),
                masks: Some(strengths.collect()),
                fits: model.inventory.dbt.is_some().then(|| (label.into(), ty.into(), further)),
            },
        };
        Some((name, definition, using))
    }

    fn has_other_body(&self, name: &str, new: &Definition) -> bool {
        self.policies.get(name).is_some_and(|old| !old.body.split_whitespace().eq(new.body.split_whitespace()))
    }

    pub(super) fn policy_step(&self, name: &str, new: &Definition) -> Option<Step> {
        let (policy, mark) = (self.live.home.object(name), literal(&new.mark.line()));
        let (sign, verb, sql) = match self.policies.get(name) {
            // The exemption lets another policy read the column, as `shift` does.
            None => {
                let arguments = joined(new.arguments.iter().map(|(name, ty)| format!("{} {ty}", ident(name))));
                let head = format!(
                    "create masking policy if not exists {policy} as ({arguments}) returns {}",
                    new.arguments.first()?.1
                );
                ('+', "create", vec![format!("{head} ->\n{}\ncomment = {mark} exempt_other_policies = true", new.body)])
            }
            Some(old) => {
                let body = self
                    .has_other_body(name, new)
                    .then(|| format!("alter masking policy {policy} set body ->\n{}", new.body));
                let comment = (old.mark != new.mark).then(|| format!("comment on masking policy {policy} is {mark}"));
                ('~', if comment.is_some() { "update" } else { "restore" }, body.into_iter().chain(comment).collect())
            }
        };
        let description = format!("{verb} the masking policy {name}");
        (!sql.is_empty()).then(|| Step {
            action: "set_policy",
            sign,
            object: name.into(),
            description,
            sql,
            ..Step::default()
        })
    }

    /// One that is still set anywhere, as on a clone, stays.
    fn unused_policies(&self, wanted: &BTreeMap<String, Definition>, targets: &[Vec<Target>]) -> Vec<Step> {
        let mut leaving: BTreeMap<&String, usize> = BTreeMap::new();
        for (column, target) in
            self.catalog.tables.iter().flat_map(|table| &table.columns).zip(targets.iter().flatten())
        {
            if let Some(policy) = self.own_policy(column).filter(|_| !matches!(target, Target::AsItIs)) {
                *leaving.entry(&policy.policy[2]).or_default() += 1;
            }
        }
        let unused = self.policies.iter().filter(|(name, it)| {
            it.mark.masks.is_some()
                && !wanted.contains_key(*name)
                && leaving.get(name).copied().unwrap_or_default() >= it.uses
        });
        let drop = |(name, _): (&String, _)| Step {
            action: "drop_policy",
            sign: '-',
            object: name.clone(),
            description: format!("drop the masking policy {name}"),
            sql: vec![format!("drop masking policy {}", self.live.home.object(name))],
            ..Step::default()
        };
        unused.map(drop).collect()
    }
}
