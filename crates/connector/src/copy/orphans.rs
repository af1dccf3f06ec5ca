//! The rows whose parents a copy leaves empty, in an engine that cannot follow its keys.

use bokashi_policy::{Code, Problem, listed};

use super::CopyPlan;
use crate::Source;

pub struct Orphans {
    /// For each of the catalog's tables, the columns that become NULL to undo such references.
    pub severed: Vec<Vec<usize>>,
    /// An error for each reference that cannot be undone, and a warning of the others.
    pub problems: Vec<Problem>,
}

/// `must_stay` is asked about a table's column that could be NULL.
pub fn orphans(plan: &CopyPlan, source: &dyn Source, must_stay: impl Fn(usize, usize) -> bool) -> Orphans {
    let (mut severed, mut problems, mut names) = (vec![Vec::new(); plan.relations.len()], Vec::new(), Vec::new());
    let is_emptied = |table: usize| plan.tables.binary_search(&table).is_ok() && !plan.has_rows(table);
    for &table in plan.tables.iter().filter(|&&table| plan.has_rows(table)) {
        let schema = source.schema(table);
        for key in schema.foreign_keys.iter().filter(|key| is_emptied(key.parent)) {
            let own = key.columns.iter().map(|(own, _)| *own);
            let optional = Vec::from_iter(own.filter(|&at| !schema.columns[at].is_required && !must_stay(table, at)));
            let (child, parent) = (&schema.name, &plan.survey.catalog.tables[key.parent].name);
            let (setting, help) = match plan.selection.empty.contains(&key.parent) {
                true => ("copy.empty", format!("add `{child}` to `copy.empty`")),
                false => ("--only", format!("add `--only {parent}`")),
            };
            let message = format!("the rows of {child} need those of {parent}, which `{setting}` leaves out");
            problems.extend(optional.is_empty().then(|| Code::MissingParents.error(message).help(help)));
            names.extend(optional.iter().map(|&at| format!("{child}.{}", schema.columns[at].name)));
            severed[table].extend(optional);
        }
    }
    let warning =
        Code::MissingParents.warning(format!("NULL where they reference an emptied table: {}", listed(&names)));
    problems.extend((!names.is_empty()).then_some(warning));
    Orphans { severed, problems }
}
