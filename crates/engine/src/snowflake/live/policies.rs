//! The masking policies: one for each tag and type, and the order in which they change.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::Problem;
use bokashi_policy::access::{Model, Observed, Step};
use serde::Deserialize;

use super::columns::Target;
use super::{Database, Snapshot, views};
use crate::live::Treat;
use crate::marks::Mark;
use crate::snowflake::catalog::PolicyMark;
use crate::snowflake::connect::Failure;
use crate::snowflake::{ident, joined, literal, masks};
use crate::{Treatment, digest};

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
        treat: Treat,
        problems: &mut Vec<Problem>,
    ) -> Vec<Step> {
        if self.live.home.is_standard {
            return Vec::new();
        }
        let mut wanted = BTreeMap::new();
        let mut targets = Vec::new();
        for relation in 0..self.catalog.tables.len() {
            let mut at_tier = |tier| treat(relation, tier, &|it| self.expressions_fit(relation, it));
            let treatments: Option<Vec<_>> = match model.masked_at(relation) {
                Some(_) => model.tiers().into_iter().map(&mut at_tier).collect(),
                None => Some(Vec::new()),
            };
            let Some(treatments) = treatments else { return Vec::new() };
            let mut define = |column| self.define(model, (relation, column), &treatments, &mut wanted);
            targets.push(self.targets(model, observed, relation, &mut define));
        }

        let mut steps = if model.masks_in_place() { self.guard_steps(model) } else { Vec::new() };
        let is_changing = |name: &String| wanted.get(name).is_some_and(|new| self.has_other_body(name, new));
        steps.extend(
            (0..targets.len()).filter_map(|relation| self.hiding_step(relation, &targets[relation], &is_changing)),
        );
        steps.extend(wanted.iter().filter_map(|(name, definition)| self.policy_step(name, definition)));
        steps.extend(
            (0..targets.len()).filter_map(|relation| self.relation_step(model, relation, &targets[relation], problems)),
        );
        steps.extend(self.schema_steps(model, observed, problems));
        steps.extend(self.unused_policies(&wanted, &targets));
        steps
    }

    fn expressions_fit(&self, relation: usize, treatments: &[Treatment]) -> Result<(), crate::Misfits> {
        masks::expressions(&self.live.home, &self.catalog.tables[relation], treatments).map(drop)
    }

    /// Adds the column's policy to `wanted`. Returns its name, and the columns that it takes.
    fn define(
        &self,
        model: &Model,
        (relation, at): (usize, usize),
        by_tier: &[Vec<Treatment>],
        wanted: &mut BTreeMap<String, Definition>,
    ) -> (String, Vec<usize>) {
        let columns = &self.catalog.tables[relation].columns;
        let others = BTreeSet::from_iter(by_tier.iter().filter_map(|tier| tier[at].by).filter(|by| *by != at));
        let using = Vec::from_iter([at].into_iter().chain(others));
        let label = model.policy.label(model.classes[relation][at]).unwrap_or("unclassified");
        // The catalog does not say which columns a policy was given, so its name must.
        let further = Vec::from_iter(using[1..].iter().map(|&by| [&columns[by].name, columns[by].sql_type()]));
        let identity = serde_json::json!([self.live.name(), label, columns[at].sql_type(), further]).to_string();
        let words = format!("{} {label} {}", self.live.name(), columns[at].sql_type());
        let words: Vec<&str> = words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = format!("{:.200}_{}", words.join("_"), &digest(&identity)[..8]).to_uppercase();

        wanted.entry(name.clone()).or_insert_with(|| {
            let names = Vec::from_iter((0..using.len()).map(|n| if n == 0 { VALUE.into() } else { format!("BY_{n}") }));
            let named =
                |column| (&columns[column], using.iter().position(|it| *it == column).map_or(VALUE, |n| &names[n]));
            let value = |tier: &Vec<Treatment>| match &tier[at] {
                Treatment { mask: bokashi_mask::Mask::Keep, .. } => ident(VALUE).to_string(),
                Treatment { mask, by, .. } => {
                    masks::expression(&self.live.home, mask, named(at), by.map(named)).unwrap_or("null".into())
                }
            };
            Definition {
                body: views::by_tier(model, by_tier.iter().map(value)),
                arguments: names
                    .iter()
                    .zip(&using)
                    .map(|(name, &it)| (name.clone(), columns[it].sql_type().into()))
                    .collect(),
                mark: PolicyMark {
                    database: self.live.name().into(),
                    masks: model.strengths(relation).remove(&columns[at].name),
                },
            }
        });
        (name, using)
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
