//! A look at the first rows and at the names of what a copy would leave readable.

use std::collections::BTreeSet;

use bokashi_policy::{Class, Code, ColumnId, Mention, Problem, listed};
use bokashi_scan::{are_personal, assess_table, holds_address};

use super::CopyPlan;
use crate::sample::GLANCE;
use crate::{Source, Survey};

/// Personal values stop the copy if only a wildcard clears them. Where a person named the column, it warns.
pub(super) fn doubts(plan: &CopyPlan, source: &dyn Source) -> Result<Vec<Problem>, Problem> {
    let (tables, classification) = (&plan.survey.catalog.tables, &plan.survey.classification);
    let read = plan.tables.iter().filter(|&&table| plan.has_rows(table) && plan.classes(table).contains(&Class::Clear));
    // Rows leave a warehouse for a look only where a wildcard clears some of their columns.
    let with_wildcard = BTreeSet::from_iter(classification.cleared_by_wildcard.iter().map(|id| id.table));
    let (with_rows, by_name): (Vec<usize>, Vec<usize>) =
        read.partition(|table| source.capabilities().is_local || with_wildcard.contains(table));
    let mut samples = Vec::new();
    for (tables, depth) in [(with_rows, GLANCE), (by_name, 0)] {
        samples.extend(tables.iter().copied().zip(source.sample(&tables, depth)?));
    }
    let (mut unreviewed, mut reviewed) = (Vec::new(), Vec::new());
    for (table, columns) in samples {
        let name = &tables[table].name;
        let findings =
            assess_table(name.table.as_str(), columns.iter().map(|it| (it.name.as_str(), &it.ty, &it.values[..])));
        for (column, (sampled, finding)) in
            columns.iter().zip(findings).enumerate().filter(|(_, (it, _))| !it.is_generated)
        {
            let (id, described) = (ColumnId { table, column }, format!("{name}.{}", sampled.name));
            if classification.cleared_by_wildcard.contains(&id) && are_personal(&sampled.values) {
                unreviewed.push(described);
            } else if classification.of(id) == Class::Clear && finding.is_some_and(|it| it.is_sure()) {
                reviewed.push(described);
            }
        }
    }
    let error = Code::LooksPersonal
        .error(format!("only a wildcard clears these, and they hold personal data: {}", listed(&unreviewed)))
        .help("give each a tag; if it is not personal, give it one whose mask is `keep`");
    let warning = Code::LooksPersonal
        .warning(format!("copied as clear, yet look personal: {}", listed(&reviewed)))
        .help("`bokashi scan` says why");
    let found = [(unreviewed, error), (reviewed, warning)].into_iter().filter(|(names, _)| !names.is_empty());
    Ok(found.map(|(_, problem)| problem).collect())
}

/// No mask reaches a name, as of a pivoted column or of a folder for each customer.
pub(super) fn address_in_names(survey: &Survey, table: usize) -> Option<Problem> {
    let path = survey.infos[table].file.iter().flat_map(|file| &file.names_in_path).map(String::as_str);
    let (policy, table) = (survey.policy, &survey.catalog.tables[table]);
    let mut names = path.chain(table.name.schema.iter().chain([&table.name.table]).map(|name| name.as_str()));
    let is_unreviewed = |column| policy.mention(&table.name, column) != Mention::Exact;
    let column = table.columns.iter().position(|it| holds_address(it.as_str()) && is_unreviewed(it));
    let (place, help) = match column {
        _ if names.any(holds_address) => (
            "the name of a table, or of its folder or schema,".into(),
            "rename it (a folder `mail=…` is a column, and can be masked), or leave it out with `--only`",
        ),
        Some(column) => (
            format!("the name of column {} of `{}`", column + 1, table.name),
            "rename it, or name it exactly in a rule",
        ),
        None => return None,
    };
    Some(Code::PersonalName.error(format!("{place} holds an email address, which the copy would repeat")).help(help))
}
