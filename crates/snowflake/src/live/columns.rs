//! The policy and the class tag on each column.

use std::collections::BTreeMap;

use bokashi_mask::Mask;
use bokashi_policy::access::{HIDDEN, Masking, Model, Observed, Step, Strength};
use bokashi_policy::{ColumnId, Problem, listed};

use super::Snapshot;
use crate::catalog::{Column, Table};
use crate::admin_schema::{CLASS_TAG, CLEAR, INHERITED};
use crate::{ident, joined, literal};

/// The most that one statement may set.
const TAGS_AT_ONCE: usize = 100;

pub(super) enum Target {
    AsItIs,
    /// `using` are the policy's columns, its own first.
    Masked {
        policy: String,
        using: Vec<usize>,
        class: String,
    },
    /// With no policy of bokashi's. `None` takes its class away too.
    Unmasked {
        class: Option<&'static str>,
    },
}

pub(super) fn alter_relation(table: &Table) -> String {
    format!("alter {} {}", if table.is_view() { "view" } else { table.kind }, table.sql())
}

fn alter(table: &Table, clauses: &str) -> String {
    format!("{} modify {clauses}", alter_relation(table))
}

impl Snapshot<'_> {
    /// `define` gives a secret column's policy and that policy's columns.
    pub(super) fn targets(
        &self,
        model: &Model,
        observed: &Observed,
        relation: usize,
        define: &mut dyn FnMut(usize) -> Option<(String, Vec<usize>)>,
    ) -> Vec<Target> {
        let table = &self.catalog.tables[relation];
        let unmaskable = BTreeMap::from_iter(model.unmaskable(relation));
        // A table elsewhere, such as someone's clone, keeps whatever protects it.
        let was_governed = observed.state.record.schemas.contains(&table.schema) && !model.is_masked_copy();
        let is_hidden = |at: usize| table.columns[at].class.as_ref().is_some_and(|class| class.starts_with(HIDDEN));
        let target = |at: usize| match model.classes[relation][at] {
            class if !model.is_masked_in_place(relation) => match was_governed && !class.is_personal() {
                true => Target::Unmasked { class: None },
                false => Target::AsItIs,
            },
            _ if table.columns[at].is_virtual || unmaskable.contains_key(&at) => Target::AsItIs,
            // The hooks' own word says when they may release it.
            _ if model.held.contains(&ColumnId { table: relation, column: at }) && is_hidden(at) => Target::AsItIs,
            _ if model.inherits_masks(relation) => Target::Unmasked { class: Some(INHERITED) },
            _ if !model.is_secret(relation, at) => Target::Unmasked { class: Some(CLEAR) },
            class => define(at).map_or(Target::AsItIs, |(policy, using)| Target::Masked {
                policy,
                using,
                class: model.policy.label(class).unwrap_or("unclassified").into(),
            }),
        };
        (0..table.columns.len()).map(target).collect()
    }

    /// For the columns that leave a policy which `is_changing`, so that they never have its new body.
    pub(super) fn hiding_step(
        &self,
        relation: usize,
        targets: &[Target],
        is_changing: &dyn Fn(&String) -> bool,
    ) -> Option<Step> {
        let table = &self.catalog.tables[relation];
        let hide = |(column, target): (&Column, &Target)| {
            let old = &self.own_policy(column)?.policy[2];
            let guard = self.live.home.object(&self.live.guard_policy(column.family()?));
            let is_leaving = matches!(target, Target::Masked { policy, .. } if policy != old);
            (is_leaving && is_changing(old))
                .then(|| alter(table, &format!("column {} set masking policy {guard} force", ident(&column.name))))
        };
        let sql: Vec<String> = table.columns.iter().zip(targets).filter_map(hide).collect();
        let description = format!("hide the columns of {table} that move between policies, while those change");
        (!sql.is_empty()).then(|| Step { action: "hide", sign: '~', description, sql, ..Step::default() })
    }

    pub(super) fn relation_step(
        &self,
        model: &Model,
        observed: &Observed,
        relation: usize,
        targets: &[Target],
        problems: &mut Vec<Problem>,
    ) -> Option<Step> {
        let (table, tag) = (&self.catalog.tables[relation], self.live.home.object(CLASS_TAG));
        let (mut set, mut classed, mut unclassed, mut unset, mut adopted) = (vec![], vec![], vec![], vec![], vec![]);
        for (column, target) in table.columns.iter().zip(targets) {
            let (name, own) = (ident(&column.name), self.own_policy(column));
            let foreign = column.foreign_policies(self.live.name()).next();
            let class = match target {
                Target::AsItIs => continue,
                Target::Masked { policy, using, class } => {
                    if own.is_none_or(|own| own.policy[2] != *policy) {
                        let names = joined(using.iter().map(|&it| ident(&table.columns[it].name)));
                        let using = if using.len() > 1 { format!(" using ({names})") } else { String::new() };
                        set.push(alter(
                            table,
                            &format!("column {name} set masking policy {}{using} force", self.live.home.object(policy)),
                        ));
                        adopted.extend(foreign.map(|policy| format!("{policy} on {}", column.name)));
                    }
                    Some(class.as_str())
                }
                Target::Unmasked { class } => {
                    unset.extend(own.map(|_| alter(table, &format!("column {name} unset masking policy"))));
                    problems.extend(foreign.filter(|_| class.is_some()).map(|policy| {
                        Problem::warning(format!(
                            "`{table}.{}` keeps the masking policy {policy}, though no tag here masks it",
                            column.name
                        ))
                        .help("give it a tag and apply with `--adopt`, or unset that policy")
                    }));
                    *class
                }
            };
            match class {
                _ if class == column.class.as_deref() => {}
                Some(class) => classed.push(format!("column {name} set tag {tag} = {}", literal(class))),
                None => unclassed.push(format!("column {name} unset tag {tag}")),
            }
        }
        if !set.is_empty() {
            problems.extend(self.obstacles_to_masks(model, table));
        }
        let tags =
            classed.chunks(TAGS_AT_ONCE).chain(unclassed.chunks(TAGS_AT_ONCE)).map(|it| alter(table, &joined(it)));
        let sql: Vec<String> = set.into_iter().chain(tags).chain(unset).collect();

        let (old, new) = self.maskings(model, relation, targets);
        let mut columns = new.changes_from(&old, model.policy);
        if !model.inherits_masks(relation) {
            model.recall(relation, &observed.state.record, (&old, &new), &mut columns);
        }
        let is_new = table.columns.iter().all(|column| column.class.is_none() && self.own_policy(column).is_none());
        let description = match () {
            () if !adopted.is_empty() => format!("set the masks of {table}, in place of {}", listed(&adopted)),
            () if is_new => format!("classify {table}, which is new here, or was rebuilt"),
            () => format!("update the masks of {table}"),
        };
        (!sql.is_empty() || !columns.is_empty()).then(|| Step {
            action: "set_masks",
            sign: if is_new { '+' } else { '~' },
            object: table.to_string(),
            description,
            widens: !adopted.is_empty(),
            columns,
            sql,
        })
    }

    fn obstacles_to_masks(&self, model: &Model, table: &Table) -> Option<Problem> {
        if self.guard.materialized.contains(&table.path()) {
            let problem =
                Problem::error(format!("`{table}` cannot be masked while a materialized view is built on it"));
            return Some(problem.help("replace that view by a dynamic table"));
        }
        let is_raw = model.roles.iter().any(|role| role.name == table.owner && role.is_raw());
        (!is_raw).then(|| {
            Problem::warning(format!(
                "`{}` owns tables that get masks, and what it builds from them will be masked too",
                table.owner
            ))
            .help("to let it read raw values, name it in the policy with `external: true` and `tier: raw`")
        })
    }

    /// As they are and as they will be. A column that the guard hides for want of a class is new.
    fn maskings(&self, model: &Model, relation: usize, targets: &[Target]) -> (Masking, Masking) {
        // What the catalog shows of its columns is intact.
        let mut old = Masking { fingerprint: Some(String::new()), ..Masking::default() };
        let (mut new, mut strengths) = (Masking::default(), model.strengths(relation));
        let hidden = || {
            model
                .tiers()
                .into_iter()
                .skip(1)
                .map(|it| (model.policy.tier_name(it).into(), Strength::of(&Mask::Nullify)))
        };
        let columns = self.catalog.tables[relation].columns.iter().zip(targets);
        for (column, target) in columns.filter(|(_, target)| !matches!(target, Target::AsItIs)) {
            let entry = || (column.name.clone(), String::new());
            let is_hidden = column.policies.iter().any(|it| it.mark.is_some() && self.hides(it, column));
            let own = self.own_policy(column).and_then(|it| it.mark.as_ref()?.masks.clone());
            let is_meant = |class: &str| ["derived", "unclassified"].contains(&class) || class.starts_with(HIDDEN);
            let is_parked =
                own.is_none() && self.own_policy(column).is_some() && !column.class.as_deref().is_some_and(is_meant);
            if !(is_hidden && own.is_none() && (column.class.is_none() || is_parked)) {
                old.columns.push(entry());
                old.masks.extend(is_hidden.then(|| (column.name.clone(), own.unwrap_or_else(|| hidden().collect()))));
            }
            new.columns.push(entry());
            new.masks.extend(strengths.remove_entry(&column.name).filter(|_| matches!(target, Target::Masked { .. })));
        }
        (old, new)
    }
}
