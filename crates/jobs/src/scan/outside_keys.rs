//! Finds the UUIDs that are named like keys and lead nowhere in the source, as an advertiser's ID for a visitor does.

use std::collections::HashSet;

use bokashi_scan::{Finding, has_uuids, is_outside_key, plain_name, table_stems};

use super::look::Look;

pub fn doubt_outside_keys(look: &mut Look) {
    // An application's prefix, as in `auth_user`, is not in the column's name.
    let names = look.catalog.tables.iter().map(|it| it.name.table.as_str());
    let names = names.flat_map(|name| [name, name.rsplit('_').next().unwrap_or(name)]);
    let keys = HashSet::<String>::from_iter(names.flat_map(table_stems).map(|stem| format!("{stem}id")));
    let is_named_for_a_table = |column: &str| {
        let column = plain_name(column);
        column.char_indices().any(|(at, _)| keys.contains(&column[at..]))
    };
    let (mut candidates, mut own_digests) = (Vec::new(), HashSet::<u64>::new());
    for (at, table) in look.tables.iter().enumerate() {
        for (column, sampled) in table.columns.iter().enumerate() {
            let name = sampled.name.as_str();
            match () {
                () if table.findings[column].is_some() || !has_uuids(&table.subject(column)) => {}
                () if is_outside_key(name) && !is_named_for_a_table(name) => candidates.push((at, column)),
                () => own_digests.extend(&sampled.digests),
            }
        }
    }
    for (at, column) in candidates {
        let table = &mut look.tables[at];
        let digests = &table.columns[column].digests;
        if !digests.is_empty() && !digests.iter().any(|it| own_digests.contains(it)) {
            table.findings[column] = Some(Finding::unproven("its UUIDs may be people's IDs in another system"));
        }
    }
}
