//! The policy and the class tag on each column.

use std::collections::BTreeMap;

use bokashi_access::{ColumnMove, ColumnProtection, Exposure, HIDDEN, Model, Observed, Path};
use bokashi_policy::{Code, ColumnId, Problem};

use super::Snapshot;
use crate::admin_schema::{CLASS_TAG, CLEAR, INHERITED};
use crate::catalog::{Column, Table};
use crate::{ident, joined, literal};

/// The most that one statement may set.
const TAGS_AT_ONCE: usize = 100;

pub(super) fn alter_relation(table: &Table) -> String {
    let kind =
        if table.is_view() { "view" } else { table.kind.trim_start_matches("external ").trim_start_matches("event ") };
    format!("alter {kind} {}", table.sql())
}

fn alter(table: &Table, clauses: &str) -> String {
    format!("{} modify {clauses}", alter_relation(table))
}

impl Snapshot<'_> {
    pub(super) fn protections(&self, table: &Table) -> Vec<ColumnProtection> {
        let protection = |column: &Column| ColumnProtection {
            name: column.name.clone(),
            policy: self.own_policy(column).map(|it| it.policy[2].clone()),
            using: Vec::new(),
            class: column.class.clone(),
            foreign_policy: column.foreign_policies(self.live.name()).next().map(|it| it.to_string()),
            exposure: self.exposure(column),
            is_hidden_by_guard: column.policies.iter().any(|it| it.is_guard() && self.hides(it, column)),
        };
        table.columns.iter().map(protection).collect()
    }

    fn exposure(&self, column: &Column) -> Exposure {
        let own = self.own_policy(column);
        let is_meant = |class: &str| ["derived", "unclassified"].contains(&class) || class.starts_with(HIDDEN);
        match (own.and_then(|it| it.mark.as_ref()?.masks.clone()), column.class.as_deref()) {
            _ if !column.policies.iter().any(|it| it.mark.is_some() && self.hides(it, column)) => Exposure::Clear,
            (Some(masks), _) => Exposure::Masked(masks),
            // An `apply` that stopped may have left it on one of the guard's policies.
            (None, Some(class)) if own.is_none() || is_meant(class) => Exposure::Hidden,
            (None, _) => Exposure::Pending,
        }
    }

    /// `define` gives a secret column's policy and that policy's columns, its own first.
    pub(super) fn wanted_protections(
        &self,
        (model, observed): (&Model, &Observed),
        relation: usize,
        define: &mut dyn FnMut(usize) -> Option<(String, Vec<usize>)>,
        problems: &mut Vec<Problem>,
    ) -> Vec<ColumnProtection> {
        let table = &self.catalog.tables[relation];
        let unmaskable = BTreeMap::from_iter(model.unmaskable(relation));
        // A table elsewhere, such as someone's clone, keeps whatever protects it.
        let was_governed = observed.state.record.schemas.contains(&table.schema) && !model.is_masked_copy();
        let (mut wanted, mut sets_policy) = (Vec::new(), false);
        // No statement changes an event table's columns.
        for (at, column) in table.columns.iter().enumerate().filter(|_| table.kind != "event table") {
            let unmasked = |class: Option<&str>| ColumnProtection {
                name: column.name.clone(),
                class: class.map(String::from),
                ..ColumnProtection::default()
            };
            let is_hidden = column.class.as_ref().is_some_and(|class| class.starts_with(HIDDEN));
            let protection = match model.classes[relation][at] {
                class if !model.is_masked_in_place(relation) => {
                    (was_governed && !class.is_personal()).then(|| unmasked(None))
                }
                _ if column.is_virtual || unmaskable.contains_key(&at) => None,
                // The hooks' own word says when they may release it.
                _ if model.held.contains(&ColumnId { table: relation, column: at }) && is_hidden => None,
                _ if model.inherits_masks(relation) => Some(unmasked(Some(INHERITED))),
                _ if !model.is_secret(relation, at) => Some(unmasked(Some(CLEAR))),
                class => define(at).map(|(policy, using)| ColumnProtection {
                    policy: Some(policy),
                    using: using[1..].iter().map(|&it| table.columns[it].name.clone()).collect(),
                    ..unmasked(model.policy.label(class).or(Some("unclassified")))
                }),
            };
            let Some(protection) = protection else { continue };
            match &protection.policy {
                Some(policy) => sets_policy |= self.own_policy(column).is_none_or(|own| own.policy[2] != *policy),
                None if protection.class.is_some() => problems.extend(self.kept_foreign_policy(table, column)),
                None => {}
            }
            wanted.push(protection);
        }
        problems.extend(sets_policy.then(|| self.obstacles_to_masks(model, table)).flatten());
        wanted
    }

    fn kept_foreign_policy(&self, table: &Table, column: &Column) -> Option<Problem> {
        let (name, policy) = (&column.name, column.foreign_policies(self.live.name()).next()?);
        let problem = format!("`{table}.{name}` keeps the masking policy {policy}, though no tag here masks it");
        Some(Code::AccessGap.warning(problem).help("give it a tag and apply with `--adopt`, or unset that policy"))
    }

    pub(super) fn table_at(&self, path: &Path) -> Option<&Table> {
        self.catalog.tables.iter().find(|it| (&it.schema, &it.name) == (&path.schema, &path.name))
    }

    pub(super) fn hide_columns(&self, table: &Table, names: &[String]) -> Vec<String> {
        let hide = |column: &Column| {
            let guard = self.live.home.object(&self.live.guard_policy(column.family()?));
            Some(alter(table, &format!("column {} set masking policy {guard} force", ident(&column.name))))
        };
        table.columns.iter().filter(|it| names.contains(&it.name)).filter_map(hide).collect()
    }

    /// Each column moves by one FORCE, and a class comes before the policy that it replaces goes.
    pub(super) fn move_columns(&self, table: &Table, moves: &[ColumnMove]) -> Vec<String> {
        let tag = self.live.home.object(CLASS_TAG);
        let (mut set, mut classed, mut unclassed, mut unset) = (vec![], vec![], vec![], vec![]);
        for (old, new) in moves {
            let name = ident(&new.name);
            match &new.policy {
                policy if *policy == old.policy && new.using.is_empty() => {}
                Some(policy) => {
                    let names = joined([&new.name].into_iter().chain(&new.using).map(|it| ident(it)));
                    let using = if new.using.is_empty() { String::new() } else { format!(" using ({names})") };
                    let policy = self.live.home.object(policy);
                    set.push(alter(table, &format!("column {name} set masking policy {policy}{using} force")));
                }
                None => unset.push(alter(table, &format!("column {name} unset masking policy"))),
            }
            match &new.class {
                class if *class == old.class => {}
                Some(class) => classed.push(format!("column {name} set tag {tag} = {}", literal(class))),
                None => unclassed.push(format!("column {name} unset tag {tag}")),
            }
        }
        let tags =
            classed.chunks(TAGS_AT_ONCE).chain(unclassed.chunks(TAGS_AT_ONCE)).map(|it| alter(table, &joined(it)));
        set.into_iter().chain(tags).chain(unset).collect()
    }

    fn obstacles_to_masks(&self, model: &Model, table: &Table) -> Option<Problem> {
        if self.guard.materialized.contains(&table.path()) {
            let problem = Code::MaskMismatch
                .error(format!("`{table}` cannot be masked while a materialized view is built on it"));
            return Some(problem.help("replace that view by a dynamic table"));
        }
        let is_raw = model.roles.iter().any(|role| role.name == table.owner && role.is_raw());
        (!is_raw).then(|| {
            Code::AccessGap
                .warning(format!(
                    "`{}` owns tables that get masks, and what it builds from them will be masked too",
                    table.owner
                ))
                .help("to let it read raw values, name it in the policy with `external: true` and `tier: raw`")
        })
    }
}
