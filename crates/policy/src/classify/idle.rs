//! Finds the rules and tags that do nothing, and the columns that such a rule may have been meant for.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::coverage::Coverage;
use super::matching::EntryUse;
use crate::catalog::unspaced;
use crate::{Class, Code, ColumnId, ColumnRule, Policy, Problem, TableRules, listed};

/// Shorter names are often one letter apart, as `id` and `ip` are.
const SHORTEST_MISSPELT: usize = 4;
const LONGEST_MISSPELT: usize = 100;

/// Columns by a name of theirs, and by what is left of it without each letter in turn.
struct Misspellings {
    columns: HashMap<String, Vec<ColumnId>>,
    names: HashMap<String, Vec<String>>,
}

fn shortened(name: &str) -> impl Iterator<Item = String> {
    let has_variants = (SHORTEST_MISSPELT..=LONGEST_MISSPELT).contains(&name.chars().count());
    let letters = name.char_indices().filter(move |(_, c)| has_variants && !c.is_numeric());
    letters.map(|(at, c)| [&name[..at], &name[at + c.len_utf8()..]].concat()).chain([name.to_owned()])
}

impl Misspellings {
    fn of(named: impl Iterator<Item = (String, ColumnId)>) -> Misspellings {
        let (mut columns, mut names) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        named.for_each(|(name, id)| columns.entry(name).or_default().push(id));
        for name in columns.keys() {
            shortened(name).for_each(|variant| names.entry(variant).or_default().push(name.clone()));
        }
        Misspellings { columns, names }
    }

    /// The columns of each name that is at most one slip of a letter away.
    fn near<'a>(&'a self, written: &'a str) -> impl Iterator<Item = (&'a String, ColumnId)> {
        let names = shortened(written).filter_map(|variant| self.names.get(&variant)).flatten();
        let is_near = move |name: &&String| {
            let is_long = name.chars().count().min(written.chars().count()) >= SHORTEST_MISSPELT;
            strsim::osa_distance(name, written) <= usize::from(is_long)
        };
        let names = BTreeSet::from_iter(names.filter(is_near));
        names.into_iter().flat_map(|name| self.columns[name].iter().map(move |id| (name, *id)))
    }
}

impl Coverage<'_> {
    /// What every job reports, since data may pass unmasked through it; and what only `check` does.
    pub(super) fn idle_rules(&self) -> (Vec<Problem>, Vec<Problem>) {
        let name = |id: ColumnId| &self.catalog.tables[id.table].columns[id.column];
        let names = LazyCell::new(|| {
            let unmasked = self.read_columns().filter(|id| self.is_open(*id) || self.is_listed(*id));
            Misspellings::of(unmasked.map(|id| (name(id).unspaced(), id)))
        });
        let words = LazyCell::new(|| {
            let words = |id| name(id).folded().split([' ', '_', '-']).map(move |word| (word.to_owned(), id));
            Misspellings::of(self.read_columns().filter(|id| self.is_open(*id)).flat_map(words))
        });
        let meant_for = |rule: &ColumnRule, used: &EntryUse| {
            let (pattern, written) = (&rule.column.value, unspaced(&rule.column.value.literal()));
            let mut near = Vec::from_iter(names.near(&written).map(|(_, id)| id));
            if !pattern.is_exact() {
                near.retain(|id| self.is_open(*id));
                near.extend(words.near(&written).filter(|(word, _)| **word != written).map(|(_, id)| id));
            }
            near.into_iter().find(|id| used.tables.binary_search(&id.table).is_ok())
        };
        let unreviewed =
            HashSet::<_>::from_iter(self.read_columns().filter(|id| self.is_unreviewed(*id)).map(|id| id.table));
        let (mut problems, mut beside_open, mut unmatched, mut shadowed) = (vec![], vec![], vec![], vec![]);
        for (entry, used) in self.policy.rules.iter().zip(self.uses) {
            let is_open = used.tables.iter().any(|table| unreviewed.contains(table));
            let has_columns = used.tables.iter().any(|&table| !self.catalog.tables[table].columns.is_empty());
            for (rule, met) in entry.columns.iter().zip(&used.rules).filter(|(_, met)| !met.has_effect) {
                if !met.columns.is_empty() {
                    shadowed.extend((!rule.is_listed && !rule.column.value.is_catch_all()).then_some((entry, rule)));
                } else if rule.tag.is_some() && has_columns && !entry.table.value.is_exact() {
                    match meant_for(rule, used) {
                        Some(id) => problems.push(self.misspelt(rule, id)),
                        None if is_open => beside_open.push((entry, rule)),
                        None => unmatched.push((entry, rule)),
                    }
                }
            }
        }
        problems.extend(warning("these match no column, beside columns that a wildcard leaves unmasked", &beside_open));
        let unmatched = warning("these match no column", &unmatched);
        let shadowed = warning("these do nothing, since another rule wins in each column that they match", &shadowed);
        (problems, unmatched.into_iter().chain(shadowed).collect())
    }

    fn misspelt(&self, rule: &ColumnRule, id: ColumnId) -> Problem {
        let (pattern, table) = (&rule.column.value, &self.catalog.tables[id.table]);
        let [name, column] =
            [table.name.to_string(), table.columns[id.column].to_string()].map(|it| crate::scalar(&it));
        Code::UnmatchedName
            .error(format!("`{pattern}` matches no column, and `{}` would go unmasked", self.catalog.describe(id)))
            .at(&rule.column.span)
            .help(format!(
                "correct the name; if that column is not meant, write `{name}: {{{column}: clear}}` under `columns`"
            ))
    }
}

fn warning(what: &str, rules: &[(&TableRules, &ColumnRule)]) -> Option<Problem> {
    let names = listed(rules.iter().map(|(entry, rule)| format!("{}: {}", entry.table.value, rule.column.value)));
    rules.first().map(|(_, first)| Code::IdleRule.warning(format!("{what}: {names}")).at(&first.column.span))
}

/// A tag may also be there for `bokashi sql`, a dbt macro or another source.
pub(super) fn unused_tags(policy: &Policy, classes: &[Vec<Class>]) -> Option<Problem> {
    let in_rules = policy.rules.iter().flat_map(|entry| &entry.columns).filter_map(|rule| rule.tag);
    let on_columns =
        classes.iter().flatten().filter_map(|it| if let Class::Tagged(id) = it { Some(*id) } else { None });
    let used = HashSet::<usize>::from_iter(in_rules.chain(on_columns).map(|id| id.0));
    let names = listed(policy.tags.iter().enumerate().filter(|(at, _)| !used.contains(at)).map(|(_, tag)| &tag.name));
    let warning = Code::IdleRule.warning(format!("no column has these tags: {names}"));
    (!names.is_empty()).then(|| warning.help("a tag masks only the columns that `columns` gives it to"))
}
