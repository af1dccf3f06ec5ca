//! Which tables a second copy may leave alone.
//!
//! A table's recipe is all that decides its copy, and the checks on it, except the source's own bytes. The engine adds
//! its proof of those, and answers with the tables that the destination holds as they would be written.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::{Key, Mask};
use bokashi_policy::ColumnId;
use serde::{Deserialize, Serialize};

use super::route::missed_paths;
use super::{CopyPlan, CopyRequest, Relationship};
use crate::{ColumnMask, Source};

/// Its texts mean something only to the build of bokashi that made them.
pub struct Recipes {
    /// The copy's own key, or else K. It is never a drawn one.
    pub key: Key,
    /// For each of the catalog's tables.
    pub tables: Vec<String>,
    /// The tables that may be left alone.
    pub candidates: BTreeSet<usize>,
    pub dependencies: Vec<Dependency>,
}

/// The copies of some tables depend on the rows and the recipes of others.
pub struct Dependency {
    pub dependents: BTreeSet<usize>,
    pub inputs: BTreeSet<usize>,
    /// What else decides how.
    pub terms: String,
}

/// What a copy found out about a table, and a later one that leaves it alone reports again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub rows: u64,
    pub is_partial: bool,
    /// The positions of the clear columns that it warned of.
    pub looks_personal: Vec<usize>,
}

/// A table whose copy is what it would be if it were written again.
pub struct Unchanged {
    pub findings: Findings,
    /// The same for tables whose samples have been compared with each other.
    pub company: String,
}

pub(super) fn unchanged(plan: &CopyPlan, request: &CopyRequest, source: &mut dyn Source) -> BTreeMap<usize, Unchanged> {
    let is_possible = plan.is_within_engine && !plan.is_dry && source.can_refresh(request.to);
    let Some(key) = request.key.as_ref().filter(|_| is_possible) else { return BTreeMap::new() };
    let all = || 0..plan.relations.len();
    // Nothing proves that a language model is the same.
    let has_model = plan.tables_with(|mask| !mask.models().is_empty());
    let (narrowed, relationships) = plan.narrowed(source);
    let relationship = |Relationship { child, parent, when, ignores_case }: &Relationship| {
        let ends = [child, parent].map(|(table, columns)| (&plan.survey.catalog.tables[*table].name, columns));
        format!("{:?}", (ends, when, ignores_case))
    };
    let with_secrets = all().filter(|&table| plan.relations[table].column_masks.iter().any(|it| it.is_secret));
    let with_paths = plan.tables_with(can_miss_paths);
    let dependency = |dependents, inputs, terms| Dependency { dependents, inputs, terms };
    let recipes = Recipes {
        key: request.own_key.map_or(key.clone(), |name| key.of_copy(name)),
        tables: all().map(|table| recipe(plan, request, table)).collect(),
        candidates: plan.tables.iter().copied().filter(|it| plan.has_rows(*it) && !has_model.contains(it)).collect(),
        dependencies: vec![
            dependency(narrowed.clone(), narrowed, relationships.iter().map(relationship).collect()),
            dependency(plan.tables_with(Mask::scrubs), with_secrets.collect(), String::new()),
            dependency(with_paths.clone(), with_paths.clone(), String::new()),
        ],
    };
    let mut unchanged = source.unchanged_tables(plan, request.to, recipes);
    if !with_paths.iter().all(|table| unchanged.contains_key(table)) {
        unchanged.retain(|table, _| !with_paths.contains(table));
    }
    unchanged
}

/// Whether such a path is misspelt shows only in the documents of all the tables together.
fn can_miss_paths(mask: &Mask) -> bool {
    mask.branches().iter().any(|it| matches!(it, Mask::Json { keep_rest: true, .. }))
}

/// `Debug` spells every field, and so also one that a mask gains later. No watch or mask has seen a row yet.
fn recipe(plan: &CopyPlan, request: &CopyRequest, table: usize) -> String {
    let (survey, relation) = (&plan.survey, &plan.relations[table]);
    let (policy, classification, described) = (survey.policy, &survey.classification, &survey.catalog.tables[table]);
    let column = |(column, how): (usize, &ColumnMask)| {
        let id = ColumnId { table, column };
        let review = (classification.cleared_by_wildcard.contains(&id), classification.exceptions.contains(&id));
        format!("{:?}", (policy.label(classification.of(id)), review, how, how.mask.to_string()))
    };
    let columns = Vec::from_iter(relation.column_masks.iter().enumerate().map(column));
    let tiers = [request.tier, relation.applied, relation.result].map(|tier| policy.tier_name(tier));
    let rows = (relation.is_read, Vec::from_iter(relation.conditions.iter().map(|(_, condition)| condition)));
    let names = (&described.name, &described.columns);
    format!("{:?}", (names, columns, tiers, rows, &relation.provenance, policy.unclassified, request.format))
}

impl CopyPlan<'_> {
    /// Those that give rows, and have such a mask.
    pub(super) fn tables_with(&self, is_such: impl Fn(&Mask) -> bool) -> BTreeSet<usize> {
        let has = |&table: &usize| self.relations[table].column_masks.iter().any(|it| is_such(&it.mask));
        self.tables.iter().copied().filter(|&table| self.has_rows(table)).filter(has).collect()
    }

    /// Whether there are any, and none of them is written.
    pub(super) fn leaves_alone(&self, tables: &BTreeSet<usize>) -> bool {
        !tables.is_empty() && tables.iter().all(|table| self.unchanged.contains_key(table))
    }

    /// What the earlier copy found, if the table is left alone. Its subset and its `scrub` may then be unprepared.
    pub fn unchanged(&self, table: usize) -> Option<&Findings> {
        self.unchanged.get(&table).map(|it| &it.findings)
    }

    /// Once all rows have passed. `None` if the table has a warning that only copying it can give again.
    pub fn findings(&self, table: usize, rows: u64) -> Option<Findings> {
        let (relation, policy) = (&self.relations[table], self.target.policy);
        let warns = |how: &ColumnMask| {
            how.watch.as_ref().is_some_and(|it| it.outcome().is_some())
                || (can_miss_paths(&how.mask) && !missed_paths(policy).is_empty())
        };
        if self.impressions.certain.iter().any(|it| it.table == table) || relation.column_masks.iter().any(warns) {
            return None;
        }
        let looks_personal = self.impressions.likely.iter().filter(|it| it.table == table).map(|it| it.column);
        let is_partial = relation.is_narrowed() || self.unchanged(table).is_some_and(|it| it.is_partial);
        Some(Findings { rows, is_partial, looks_personal: looks_personal.collect() })
    }
}
