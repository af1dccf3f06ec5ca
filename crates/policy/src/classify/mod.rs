//! Gives every column of a catalog its class. Every job starts here.

mod coverage;
mod derived;
mod flow;
mod labels;
mod precedence;

use crate::{Catalog, ColumnId, Policy, Problem, TableRules, TagId, Unclassified, listed};
use precedence::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Tagged(TagId),
    /// Reviewed, and not personal.
    Clear,
    /// Computed from personal data, or from what cannot be followed, and named by no exact rule.
    Derived,
    Unclassified,
}

impl Class {
    pub fn is_personal(self) -> bool {
        matches!(self, Class::Tagged(_) | Class::Derived)
    }
}

#[derive(Debug)]
pub struct Classification {
    /// In the catalog's order of tables and columns.
    pub classes: Vec<Vec<Class>>,
    /// If any is an error, the job must not run.
    pub problems: Vec<Problem>,
}

pub fn classify(policy: &Policy, catalog: &Catalog) -> Classification {
    let mut problems = Vec::new();
    let label_rules = labels::rules(policy);
    let mut verdicts: Vec<Vec<Option<Verdict>>> = Vec::new();
    let mut matched_tables = vec![Vec::new(); policy.rules.len()];
    for (table_index, table) in catalog.tables.iter().enumerate() {
        let mut applicable: Vec<&TableRules> = Vec::new();
        for (rules, matched) in policy.rules.iter().zip(&mut matched_tables) {
            if rules.table.value.matches(&table.name) {
                applicable.push(rules);
                matched.push(table_index);
            }
        }
        let decide = |column| precedence::decide(policy, &applicable, table, column, &mut problems);
        verdicts.push(table.columns.iter().map(decide).collect());
    }
    labels::apply(&label_rules, catalog, &mut verdicts, &mut problems);
    flow::spread(policy, catalog, &mut verdicts, &mut problems);
    problems.extend(coverage::check(policy, catalog, &matched_tables, &verdicts));

    let class = |verdict: &Option<Verdict>| verdict.map_or(Class::Unclassified, |verdict| verdict.class());
    let mut classes: Vec<Vec<Class>> = verdicts.iter().map(|table| table.iter().map(class).collect()).collect();
    derived::derive(policy, catalog, &verdicts, &mut classes);
    problems.extend(derived::warning(catalog, &classes));
    problems.extend(derived::cleared_copies(catalog, &classes));
    problems.extend(unclassified(policy, catalog, &classes));
    let mut seen = std::collections::HashSet::new();
    problems.retain(|problem| seen.insert((problem.message.clone(), problem.spans.clone())));
    Classification { classes, problems }
}

fn unclassified(policy: &Policy, catalog: &Catalog, classes: &[Vec<Class>]) -> Vec<Problem> {
    let tables = catalog.tables.iter().zip(classes).filter(|(table, _)| table.is_read);
    let problems = tables.filter_map(|(table, classes)| {
        let is_uncovered = |column: &usize| classes[*column] == Class::Unclassified && !table.computed.contains(column);
        let names = listed((0..classes.len()).filter(is_uncovered).map(|column| &table.columns[column]));
        let message = format!("no rule covers {names} in `{}`", table.name);
        (!names.is_empty()).then(|| match policy.unclassified {
            Unclassified::Error => Problem::error(message)
                .help("give each a tag under `columns`, or list it under `clear` if it is not personal"),
            Unclassified::Nullify => Problem::warning(message + ", so `unclassified: nullify` withholds the values"),
            Unclassified::Keep => Problem::warning(message + ", so `unclassified: keep` leaves the values unmasked"),
        })
    });
    problems.collect()
}

fn at<T>(grid: &mut [Vec<T>], id: ColumnId) -> &mut T {
    &mut grid[id.table][id.column]
}
