//! Finds the codes that are the names of the source's own people, which no vocabulary could tell.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use bokashi_connector::locked;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_policy::{ColumnId, Problem};
use bokashi_scan::{Finding, possible_names};

use super::look::{DEPTH, Look, Looked};

/// A Japanese name may have no space, so its first few characters count as words too.
fn words_of(name: &str) -> impl Iterator<Item = &str> {
    let words = name.split(|c: char| !c.is_alphabetic());
    let beginnings = name.char_indices().skip(2).take(if name.is_ascii() { 0 } else { 3 }).map(|(end, _)| &name[..end]);
    words.chain(beginnings)
}

/// Puts in doubt each harmless text that has such a word. A sample keeps too few names, so they are read again.
pub fn doubt_namesakes(look: &mut Look) -> Result<(), Problem> {
    let mut holders = HashMap::<String, Vec<(usize, usize)>>::new();
    for (at, table) in look.tables.iter().enumerate() {
        for column in table.harmless_texts() {
            for word in possible_names(&table.subject(column)) {
                holders.entry(word).or_default().push((at, column));
            }
        }
    }
    if holders.is_empty() {
        return Ok(());
    }
    let request = |table: &Looked| {
        let names_people = |&column: &usize| {
            table.findings[column].as_ref().is_some_and(|it| it.is_sure() && it.kind.names_people())
                && table.columns[column].filled > 0
        };
        let columns = (0..table.columns.len()).filter(names_people).collect();
        RowRequest::new(table.index, columns, RowChoice::Spread(10 * DEPTH))
    };
    let (requests, found) = (Vec::from_iter(look.tables.iter().map(request)), Mutex::new(BTreeMap::new()));
    look.source.read_open(&requests, &|at, batch| {
        for (cells, &column) in batch.iter().zip(&requests[at].columns) {
            let people = ColumnId { table: requests[at].table, column };
            for name in cells.iter().flatten().map(str::to_lowercase) {
                for holder in words_of(&name).filter_map(|it| holders.get(it)).flatten() {
                    // Batches come in any order, and each run should give the same reason.
                    locked(&found).entry(*holder).and_modify(|it| *it = people.min(*it)).or_insert(people);
                }
            }
        }
        Ok(())
    })?;
    for ((table, column), people) in std::mem::take(&mut *locked(&found)) {
        let reason = format!("one of its values has a name from `{}`", look.catalog.describe(people));
        look.tables[table].findings[column] = Some(Finding::unproven(reason));
    }
    Ok(())
}
