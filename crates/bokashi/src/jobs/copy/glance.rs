//! A look at the first rows and at the names of what a copy would leave readable.

use bokashi_engine::sample::SampledColumn;
use bokashi_policy::{Class, Classification, ColumnId, Mention, Policy, Problem, Table, listed};
use bokashi_scan::{are_personal, assess_table, holds_address};

/// So many of a table's first rows are looked at.
pub(super) const ROWS: usize = 200;

/// A table's position in the catalog, and its columns with some values.
pub(super) type Sample = (usize, Vec<SampledColumn>);

/// Personal values stop the copy if only a wildcard clears them. Where a person named the column, it warns.
pub(super) fn doubts(tables: &[Table], classification: &Classification, samples: Vec<Sample>) -> Vec<Problem> {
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
    let error =
        Problem::error(format!("only a wildcard clears these, and they hold personal data: {}", listed(&unreviewed)))
            .help("give each a tag; if it is not personal, give it one whose mask is `keep`");
    let warning = Problem::warning(format!("copied as clear, yet look personal: {}", listed(&reviewed)))
        .help("`bokashi scan` says why");
    [(unreviewed, error), (reviewed, warning)]
        .into_iter()
        .filter(|(names, _)| !names.is_empty())
        .map(|(_, it)| it)
        .collect()
}

/// No mask reaches a name, as of a pivoted column or of a folder for each customer. `path` has a file's.
pub(super) fn address_in_names(policy: &Policy, table: &Table, path: impl Iterator<Item = String>) -> Option<Problem> {
    let mut names = path.chain(table.name.schema.iter().chain([&table.name.table]).map(ToString::to_string));
    let is_unreviewed = |column| policy.mention(&table.name, column) != Mention::Exact;
    let column = table.columns.iter().position(|it| holds_address(it.as_str()) && is_unreviewed(it));
    let (place, help) = match column {
        _ if names.any(|name| holds_address(&name)) => (
            "the name of a table, or of its folder or schema,".into(),
            "rename it (a folder `mail=…` is a column, and can be masked), or leave it out with `--only`",
        ),
        Some(column) => (
            format!("the name of column {} of `{}`", column + 1, table.name),
            "rename it, or name it exactly in a rule",
        ),
        None => return None,
    };
    Some(Problem::error(format!("{place} holds an email address, which the copy would repeat")).help(help))
}
