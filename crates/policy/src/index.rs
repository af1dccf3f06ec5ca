//! Finds the rules for a name without trying each, so that a long policy costs no more for each column than a short one.

use std::collections::{BTreeSet, HashMap};

use crate::pattern::Anchor;
use crate::{ColumnRule, Name, Policy, TableName, TablePattern, TableRules};

/// Values by pattern. A look-up gives those of every pattern that matches, and perhaps others.
#[derive(Debug, Clone, Default)]
struct PatternMap<T> {
    by_name: HashMap<String, T>,
    by_start: HashMap<String, T>,
    by_end: HashMap<String, T>,
    /// Of the starts and the ends, in bytes.
    lengths: BTreeSet<usize>,
}

impl<T: Default> PatternMap<T> {
    fn entry(&mut self, anchor: Anchor) -> &mut T {
        let (map, text) = match anchor {
            Anchor::Name(name) => return self.by_name.entry(name).or_default(),
            Anchor::Start(start) => (&mut self.by_start, start),
            Anchor::End(end) => (&mut self.by_end, end),
        };
        self.lengths.insert(text.len());
        map.entry(text.into()).or_default()
    }

    fn get(&self, name: &Name) -> Vec<&T> {
        let folded = name.folded();
        let at_ends = self.lengths.range(..=folded.len()).flat_map(|&length| {
            let start = folded.get(..length).and_then(|start| self.by_start.get(start));
            start.into_iter().chain(folded.get(folded.len() - length..).and_then(|end| self.by_end.get(end)))
        });
        self.by_name.get(&name.unspaced()).into_iter().chain(at_ends).collect()
    }

    fn all(&self) -> Vec<&T> {
        self.by_name.values().chain(self.by_start.values()).chain(self.by_end.values()).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RuleIndex {
    /// Positions in `Policy::rules`, by table and then by schema.
    entries: PatternMap<PatternMap<Vec<usize>>>,
    /// Those of the entries that name a schema.
    by_schema: PatternMap<Vec<usize>>,
    /// For each entry, the positions of its rules.
    columns: Vec<PatternMap<Vec<usize>>>,
}

/// A rule, and where it stands in `Policy::rules`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PlacedRule<'p> {
    pub entry: usize,
    pub position: usize,
    pub table: &'p TablePattern,
    pub rule: &'p ColumnRule,
}

impl RuleIndex {
    pub fn of(entries: &[TableRules]) -> RuleIndex {
        let mut index = RuleIndex::default();
        for (entry, TableRules { table, columns }) in entries.iter().enumerate() {
            let schema = table.value.schema().map_or(Anchor::Start(""), |schema| schema.anchor());
            index.entries.entry(table.value.table().anchor()).entry(schema).push(entry);
            table.value.schema().into_iter().for_each(|schema| index.by_schema.entry(schema.anchor()).push(entry));
            let mut by_column = PatternMap::<Vec<usize>>::default();
            for (position, rule) in columns.iter().enumerate() {
                by_column.entry(rule.column.value.anchor()).push(position);
            }
            index.columns.push(by_column);
        }
        index
    }
}

impl Policy {
    /// The positions in `rules` of the entries that match the table, in order.
    pub fn entries_for(&self, name: &TableName) -> Vec<usize> {
        let by_table = &self.index.entries;
        let as_split = by_table.get(&name.table).into_iter().flat_map(|by_schema| match &name.schema {
            Some(schema) => by_schema.get(schema),
            None => by_schema.all(),
        });
        let as_alias = name.aliases.iter().flat_map(|alias| by_table.get(alias)).flat_map(PatternMap::all);
        let candidates = BTreeSet::from_iter(as_split.chain(as_alias).flatten().copied());
        candidates.into_iter().filter(|&entry| self.rules[entry].table.value.matches(name)).collect()
    }

    /// The entries that name this schema, and perhaps some that name another.
    pub fn entries_for_schema(&self, schema: &Name) -> impl Iterator<Item = &TableRules> + use<'_> {
        self.index.by_schema.get(schema).into_iter().flatten().map(|&entry| &self.rules[entry])
    }

    /// The rules of these entries that match the column, and those that would but for its spaces, `_` and `-`.
    pub(crate) fn rules_for(&self, entries: &[usize], column: &Name) -> (Vec<PlacedRule<'_>>, Vec<PlacedRule<'_>>) {
        let candidates = entries.iter().flat_map(|&entry| {
            let TableRules { table, columns } = &self.rules[entry];
            let positions = BTreeSet::from_iter(self.index.columns[entry].get(column).into_iter().flatten().copied());
            let placed = move |position| PlacedRule { entry, position, table: &table.value, rule: &columns[position] };
            positions.into_iter().map(placed)
        });
        let (matching, mut others): (Vec<_>, Vec<_>) = candidates.partition(|it| it.rule.column.value.matches(column));
        others.retain(|it| it.rule.column.value.matches_unspaced(column));
        (matching, others)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::{Name, TableName};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_the_index_finds_what_trying_every_rule_finds(
            entries in prop::collection::btree_map("([a山*]{1,2}\\.)?([aA山_*]{1,3}|`[aA.]{1,3}`)", "[aA山_*]{1,3}", 1..30),
            stem in "([a山]{1,2}\\.)?[aA山_]{1,3}",
            column in "[aA山_]{1,3}",
        ) {
            let text = serde_json::json!({ "version": 1, "clear": entries }).to_string();
            let (policy, table, column) = (crate::read(&text, &|_| None).0.unwrap(), TableName::of_file(&stem), Name::new(column));
            let matching = Vec::from_iter((0..policy.rules.len()).filter(|&it| policy.rules[it].table.value.matches(&table)));
            prop_assert_eq!(&policy.entries_for(&table), &matching);
            let found = Vec::from_iter(policy.rules_for(&matching, &column).0.iter().map(|it| it.entry));
            let tried = matching.into_iter().filter(|&it| policy.rules[it].columns[0].column.value.matches(&column));
            prop_assert_eq!(found, Vec::from_iter(tried));
        }
    }
}
