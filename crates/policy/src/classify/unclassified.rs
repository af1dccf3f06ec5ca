//! Names the columns that still need a rule.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{Catalog, Class, Code, ColumnId, Derivation, Origin, Policy, Problem, Unclassified, listed};

/// A derived column is left to the sources that it waits for, since one rule there settles all that they feed.
pub(super) fn problems(policy: &Policy, catalog: &Catalog, classes: &[Vec<Class>]) -> Vec<Problem> {
    let is_open = |id: &ColumnId| classes[id.table][id.column] == Class::Unclassified;
    let origins: HashMap<ColumnId, &Origin> = catalog.derivations.iter().map(|(id, it)| (*id, it)).collect();
    let read = catalog.tables.iter().enumerate().filter(|(_, table)| table.is_read).flat_map(|(index, table)| {
        let stored = (0..table.columns.len()).filter(|column| !table.computed.contains(column));
        stored.map(move |column| ColumnId { table: index, column })
    });
    let mut pending: Vec<(ColumnId, usize)> = read.filter(is_open).map(|id| (id, id.table)).collect();
    // For each table: its columns, and a table that the job reads and that they feed.
    let (mut uncovered, mut seen) = (BTreeMap::<usize, (BTreeSet<usize>, usize)>::new(), BTreeSet::new());
    while let Some((id, reader)) = pending.pop() {
        let sources = origins.get(&id).into_iter().filter(|it| !it.is_guess).flat_map(|origin| &origin.sources);
        let open = sources.filter(|(source, way)| {
            !matches!(way, Derivation::Counted | Derivation::Former) && *source != id && is_open(source)
        });
        let open: Vec<ColumnId> = open.map(|(source, _)| *source).collect();
        if open.is_empty() {
            uncovered.entry(id.table).or_insert((BTreeSet::new(), reader)).0.insert(id.column);
        }
        pending.extend(open.into_iter().filter(|source| seen.insert(*source)).map(|source| (source, reader)));
    }
    let problem = |(index, (columns, reader)): (usize, (BTreeSet<usize>, usize))| {
        let table = &catalog.tables[index];
        let names = listed(columns.into_iter().map(|column| &table.columns[column]));
        let mut message = format!("no rule covers {names} in `{}`", table.name);
        message.extend((!table.is_read).then(|| format!(", from which `{}` is made", catalog.tables[reader].name)));
        match policy.unclassified {
            Unclassified::Error => Code::Unclassified
                .error(message)
                .help("give each a tag under `columns`, or list it under `clear` if it is not personal"),
            Unclassified::Nullify => {
                Code::UnclassifiedWaived.warning(message + ", so `unclassified: nullify` withholds the values")
            }
            Unclassified::Keep => {
                Code::UnclassifiedWaived.warning(message + ", so `unclassified: keep` leaves the values unmasked")
            }
        }
    };
    uncovered.into_iter().map(problem).collect()
}
