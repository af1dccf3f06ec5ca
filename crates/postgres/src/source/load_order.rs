//! Which tables must wait for others' rows.
//!
//! A CHECK, a domain or a generated column may call a function that reads a table. The catalog does not record that,
//! so the words of the definitions decide.

use std::collections::{BTreeSet, HashMap};

use super::MaskedTable;
use super::script::{Entry, Script};

/// A function with this word may read any table.
const DYNAMIC: &str = "execute";

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// The longest word of a name stands for it.
fn keyword(name: &str) -> String {
    words(name).max_by_key(String::len).unwrap_or_default()
}

fn words_of(entry: &Entry) -> impl Iterator<Item = String> {
    entry.statements.iter().flat_map(|statement| words(statement))
}

pub(super) struct LoadOrder {
    /// For each table's name, the words of the functions and views that its definition leads to.
    reached: HashMap<String, BTreeSet<String>>,
}

impl LoadOrder {
    pub fn of(script: &Script) -> LoadOrder {
        let mut definitions: HashMap<String, Vec<(&str, BTreeSet<String>)>> = HashMap::new();
        let (before_rows, _) = script.sections();
        for entry in before_rows.iter().filter(|it| ["FUNCTION", "DOMAIN", "TYPE", "VIEW"].contains(&&*it.kind)) {
            let name = entry.name.split_once('(').map_or(&*entry.name, |(name, _)| name);
            definitions.entry(keyword(name)).or_default().push((&entry.kind, words_of(entry).collect()));
        }
        let mut reached: HashMap<String, BTreeSet<String>> = HashMap::new();
        for table in before_rows.iter().filter(|it| it.kind == "TABLE" && !definitions.is_empty()) {
            let (mut pending, mut seen) = (Vec::from_iter(words_of(table)), BTreeSet::new());
            while let Some(word) = pending.pop() {
                for (kind, words) in definitions.get(&word).filter(|_| seen.insert(word)).into_iter().flatten() {
                    pending.extend(words.iter().cloned());
                    if ["FUNCTION", "VIEW"].contains(kind) {
                        reached.entry(table.name.clone()).or_default().extend(words.iter().cloned());
                    }
                }
            }
        }
        LoadOrder { reached }
    }

    /// Groups that load one after the other. `names` gives those by which a table's rows can be read.
    pub fn waves<'t, 'a>(
        &self,
        tables: &'t [MaskedTable<'a>],
        names: impl Fn(&MaskedTable) -> Vec<&'t str>,
    ) -> Vec<Vec<&'t MaskedTable<'a>>> {
        let keywords: HashMap<usize, Vec<String>> =
            tables.iter().map(|table| (table.index, names(table).into_iter().map(keyword).collect())).collect();
        let reads = |reader: &MaskedTable, table: &MaskedTable| {
            let words = self.reached.get(&reader.relation.name).filter(|_| reader.index != table.index);
            words.is_some_and(|words| keywords[&table.index].iter().any(|name| words.contains(name)))
        };
        let (mut waiting, free): (Vec<_>, Vec<_>) = tables.iter().partition(|reader| {
            let words = self.reached.get(&reader.relation.name);
            words.is_some_and(|words| words.contains(DYNAMIC) || tables.iter().any(|table| reads(reader, table)))
        });
        let mut waves = vec![free];
        while !waiting.is_empty() {
            // In a circle, the first by name goes first, as in a dump.
            let ready = waiting.iter().position(|reader| !waiting.iter().any(|table| reads(reader, table)));
            waves.push(vec![waiting.remove(ready.unwrap_or(0))]);
        }
        waves
    }
}
