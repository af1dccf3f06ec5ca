//! Gives every column of a catalog its class. Every job starts here.

mod changes;
mod coverage;
mod derived;
mod flow;
mod idle;
mod labels;
mod matching;
mod overrides;
mod precedence;
mod unclassified;

use std::collections::BTreeSet;

use crate::{Catalog, ColumnId, Policy, Problem, TagId, Tier};
use coverage::Coverage;
pub use flow::linked_groups;
pub use matching::defeated_tags;
use precedence::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Tagged(TagId),
    /// Reviewed, and not personal.
    Clear,
    /// Computed from personal data, or from what cannot be followed, and named by no exact rule.
    Derived,
    /// Masked inside a dbt model, as this tier may see it.
    Masked(Tier),
    Unclassified,
}

impl Class {
    pub fn tag(self) -> Option<TagId> {
        if let Class::Tagged(tag) = self { Some(tag) } else { None }
    }

    pub fn is_personal(self) -> bool {
        matches!(self, Class::Tagged(_) | Class::Derived | Class::Masked(_))
    }
}

#[derive(Debug, Clone)]
pub struct Classification {
    /// In the catalog's order of tables, nodes and columns.
    pub classes: Vec<Vec<Class>>,
    /// The personal columns that would not be so, or not in this way, by their sources alone.
    pub own: BTreeSet<ColumnId>,
    /// The clear columns that only a wildcard covers, so that nobody need have looked at them.
    pub cleared_by_wildcard: BTreeSet<ColumnId>,
    /// The columns that a rule of their own clears against a tag or against lineage, and those made of them.
    pub exceptions: BTreeSet<ColumnId>,
    /// If any is an error, the job must not run.
    pub problems: Vec<Problem>,
    /// Warnings of rules and tags that do nothing here, and let nothing through. They are for `check`.
    pub idle: Vec<Problem>,
}

impl Classification {
    pub fn of(&self, id: ColumnId) -> Class {
        self.classes[id.table][id.column]
    }
}

pub fn classify(policy: &Policy, catalog: &Catalog) -> Classification {
    let has_nodes = !catalog.nodes.is_empty();
    let with_nodes =
        has_nodes.then(|| Catalog { tables: [&catalog.tables[..], &catalog.nodes].concat(), ..catalog.clone() });
    let mut problems = Vec::new();
    let references = Vec::from_iter(policy.references_in(catalog, &mut problems).into_iter().map(|(link, _)| link));
    let catalog = with_nodes.as_ref().unwrap_or(catalog);
    let label_rules = labels::rules(policy);
    let (mut verdicts, uses) = matching::apply(policy, catalog, &mut problems);
    labels::declare(policy, &label_rules, catalog, &mut verdicts, &mut problems);
    labels::apply(policy, &label_rules, catalog, &mut verdicts, &mut problems);
    flow::spread(policy, catalog, &references, &mut verdicts, &mut problems);
    let coverage = Coverage::of(policy, catalog, &uses, &verdicts);
    let (risky, mut idle) = coverage.idle_rules();
    problems.extend(coverage.problems().into_iter().chain(risky));

    let class = |verdict: &Option<Verdict>| verdict.map_or(Class::Unclassified, |verdict| verdict.class());
    let mut classes: Vec<Vec<Class>> = verdicts.iter().map(|table| table.iter().map(class).collect()).collect();
    let named = overrides::named(policy, catalog, &verdicts, &classes, &mut problems);
    let own = derived::derive(policy, catalog, &named, &mut classes);
    problems.extend(derived::warning(catalog, &classes));
    problems.extend(overrides::cleared_copies(catalog, &classes));
    problems.extend(unclassified::problems(policy, catalog, &classes));
    idle.extend(idle::unused_tags(policy, &classes));
    let mut seen = std::collections::HashSet::new();
    problems.retain(|problem| seen.insert((problem.message.clone(), problem.spans.clone())));
    let is_loose = |id: &ColumnId| {
        classes[id.table][id.column] == Class::Clear && verdicts[id.table][id.column].is_some_and(|it| !it.is_firm())
    };
    let cleared_by_wildcard = ids(&classes).filter(is_loose).collect();
    let exceptions = overrides::exceptions(policy, catalog, (&verdicts, &uses), &classes);
    Classification { cleared_by_wildcard, exceptions, classes, own, problems, idle }
}

fn ids<T>(grid: &[Vec<T>]) -> impl Iterator<Item = ColumnId> {
    grid.iter().enumerate().flat_map(|(table, it)| (0..it.len()).map(move |column| ColumnId { table, column }))
}

fn at<T>(grid: &mut [Vec<T>], id: ColumnId) -> &mut T {
    &mut grid[id.table][id.column]
}
