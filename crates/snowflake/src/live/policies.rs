//! The masking policies: one for each tag and type.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{MaskPolicies, MaskPolicy, Model, Observed, PolicyChange, State, Strength};
use bokashi_mask::Mask;
use bokashi_policy::{Class, Name, Pattern, Problem, positions_of};
use serde::Deserialize;

use super::{Database, Snapshot, row_policies, views};
use crate::catalog::{Column, PolicyMark};
use crate::connect::Failure;
use crate::{ident, joined, literal, masks};
use bokashi_connector::digest;
use bokashi_connector::live::ResolveMasks;
use bokashi_connector::marks::Mark;

pub(super) const VALUE: &str = "VAL";

#[derive(Deserialize)]
struct Described {
    body: String,
}

#[derive(Deserialize)]
struct Use {}

impl Database<'_> {
    /// Each is given by its name, its comment, and whether it is the guard's, whose uses nobody counts.
    pub(super) fn described(
        &self,
        kind: &str,
        own: Vec<(String, String, bool)>,
    ) -> Result<BTreeMap<String, MaskPolicy>, Failure> {
        let (session, home) = (&self.session, &self.home);
        let describe =
            |(name, ..): &(String, _, _)| session.rows::<Described>(&format!("describe {kind} {}", home.object(name)));
        let bodies =
            session.each(&own, describe)?.into_iter().map(|mut it| it.pop().map(|it| it.body).unwrap_or_default());
        let call = |(name, ..): &(String, _, _)| {
            format!(
                "{}.information_schema.policy_references(policy_name => {})",
                ident(&home.database),
                literal(&home.object(name))
            )
        };
        let counted = Vec::from_iter(own.iter().filter(|(.., is_guard_s)| !is_guard_s).map(call));
        let mut references = session.rows_of_each::<Use>(&counted)?.into_iter();
        let policy = |((name, comment, is_guard_s), body): ((String, String, bool), String)| {
            let uses = if is_guard_s { 0 } else { references.next().transpose()?.map_or(0, |it| it.len()) };
            Ok((name, MaskPolicy { arguments: Vec::new(), body, comment, is_guard_s, uses }))
        };
        own.into_iter().zip(bodies).map(policy).collect()
    }

    fn installed_policies(&self) -> Result<BTreeMap<String, MaskPolicy>, Failure> {
        let mut installed = BTreeMap::new();
        for (kind, kinds) in [("masking policy", "masking policies"), (row_policies::KIND, "row access policies")] {
            let all = self.home.policies::<PolicyMark>(&self.session, kinds)?;
            let own = all.into_iter().filter(|(_, mark)| mark.database == self.name());
            installed
                .extend(self.described(kind, own.map(|(name, it)| (name, it.line(), it.masks.is_none())).collect())?);
        }
        Ok(installed)
    }
}

impl Snapshot<'_> {
    pub(super) fn observed_policies(&self) -> Result<MaskPolicies, Failure> {
        let [guarded, misguarded] = self.guarded_schemas();
        Ok(MaskPolicies {
            guard: self.observed_guard(),
            policies: self.live.installed_policies()?,
            columns: self.catalog.tables.iter().map(|table| (table.path(), self.protections(table))).collect(),
            guarded,
            misguarded,
        })
    }

    /// `None` on Standard edition, or if a mask does not fit.
    pub(super) fn wanted_policies(
        &self,
        model: &Model,
        observed: &Observed,
        state: &mut State,
        resolve: ResolveMasks,
        problems: &mut Vec<Problem>,
    ) -> Option<MaskPolicies> {
        if self.live.home.is_standard {
            self.equip_builders(model, state, [].into_iter());
            return None;
        }
        let (mut policies, mut columns) = (BTreeMap::new(), BTreeMap::new());
        for relation in 0..self.catalog.tables.len() {
            let table = self.as_masked(relation);
            let mut fits = |tier| {
                resolve(relation, tier, &|it| masks::expressions(&self.live.home, &table, it).map(drop)).is_some()
            };
            if model.masked_at(relation).is_some() && !model.tiers().into_iter().all(&mut fits) {
                return None;
            }
            let mut define = |at: usize| {
                let class = model.classes[relation][at];
                if let Some(guard) = self.hiding_policy(relation, class, &table.columns[at]) {
                    return Some((guard, vec![at]));
                }
                let (name, definition, using) = self.define(model, class, &table.columns, at)?;
                policies.insert(name.clone(), definition);
                Some((name, using))
            };
            columns.insert(table.path(), self.wanted_protections((model, observed), relation, &mut define, problems));
        }
        policies.extend(self.spare_policies(model));
        self.equip_builders(model, state, policies.keys());
        let guard = model.masks_in_place().then(|| self.wanted_guard(model, &mut policies));
        let guarded = self.guardable_schemas(model, problems);
        Some(MaskPolicies { guard, policies, columns, guarded, ..MaskPolicies::default() })
    }

    /// The policy for a class on `columns[at]`, with its name and the columns that it takes. `None` if a mask does not fit.
    pub(super) fn define(
        &self,
        model: &Model,
        class: Class,
        columns: &[Column],
        at: usize,
    ) -> Option<(String, MaskPolicy, Vec<usize>)> {
        let (policy, tiers) = (model.policy, model.tiers());
        let (column_names, mut unmet) = (Vec::from_iter(columns.iter().map(|it| Name::new(&it.name))), BTreeSet::new());
        let masks = Vec::from_iter(tiers.iter().map(|&tier| match policy.mask_for(class, tier) {
            Mask::When { condition, branches } if positions_of(condition, &column_names).is_err() => {
                unmet.insert(condition.text.clone());
                &branches[bokashi_policy::stricter_branch(branches)]
            }
            mask => mask,
        }));
        let inputs = |mask: &Mask| match mask {
            Mask::When { condition, .. } => positions_of(condition, &column_names).ok(),
            _ => mask.by().into_iter().map(|by| Pattern::parse(by).ok()?.find(&column_names)).collect(),
        };
        let others = BTreeSet::from_iter(masks.iter().map(|mask| inputs(mask)).collect::<Option<Vec<_>>>()?.concat());
        let using = Vec::from_iter([at].into_iter().chain(others.into_iter().filter(|by| *by != at)));
        let (label, ty) = (policy.label(class).unwrap_or("unclassified"), columns[at].sql_type());
        // The catalog does not say which columns a policy was given, so its name must.
        let further =
            Vec::from_iter(using[1..].iter().map(|&by| [columns[by].name.clone(), columns[by].sql_type().into()]));
        let identity = serde_json::json!([self.live.name(), label, ty, further]).to_string()
            + &Vec::from_iter(unmet.iter().cloned()).join("\0");
        let words = format!("{} {label} {ty}", self.live.name());
        let words: Vec<&str> = words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = format!("{:.200}_{}", words.join("_"), &digest(&identity)[..8]).to_uppercase();

        let names = Vec::from_iter((0..using.len()).map(|n| if n == 0 { VALUE.into() } else { format!("BY_{n}") }));
        let named = |column| (&columns[column], using.iter().position(|it| *it == column).map_or(VALUE, |n| &names[n]));
        let value = |mask: &&Mask| {
            masks::expression(&self.live.home, mask, named(at), &Vec::from_iter(inputs(mask)?.into_iter().map(named)))
                .ok()
        };
        let strengths =
            tiers.iter().skip(1).map(|&it| (policy.tier_name(it).into(), Strength::of(policy.mask_for(class, it))));
        let mark = PolicyMark {
            database: self.live.name().into(),
            masks: Some(strengths.collect()),
            fits: model.inventory.dbt.is_some().then(|| (label.into(), ty.into(), further)),
            unmet,
            unfiltered: None,
        };
        let definition = MaskPolicy {
            body: views::by_tier(
                tiers.iter().map(|&tier| self.has_tier(model, tier, class.tag())),
                masks.iter().map(value).collect::<Option<Vec<_>>>()?.into_iter(),
            ),
            arguments: names
                .iter()
                .zip(&using)
                .map(|(name, &it)| (name.clone(), columns[it].sql_type().into()))
                .collect(),
            comment: mark.line(),
            ..MaskPolicy::default()
        };
        Some((name, definition, using))
    }

    pub(super) fn set_policy(&self, change: &PolicyChange) -> Vec<String> {
        let MaskPolicy { arguments, body, comment, .. } = &change.policy;
        let (policy, comment) = (self.live.home.object(&change.name), literal(comment));
        // The exemption lets another policy read the column, as `shift` does.
        let create = arguments.first().filter(|_| change.is_new).map(|(_, returned)| {
            let arguments = joined(arguments.iter().map(|(name, ty)| format!("{} {ty}", ident(name))));
            let head = format!("create masking policy if not exists {policy} as ({arguments}) returns {returned}");
            format!("{head} ->\n{body}\ncomment = {comment} exempt_other_policies = true")
        });
        let body = change.has_new_body.then(|| format!("alter masking policy {policy} set body ->\n{body}"));
        let comment = change.has_new_comment.then(|| format!("comment on masking policy {policy} is {comment}"));
        [create, body, comment].into_iter().flatten().collect()
    }
}
