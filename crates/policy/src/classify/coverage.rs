//! Finds names that the source lacks, or that could mean two things.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use super::matching::{EntryUse, RuleUse};
use super::precedence::Verdict;
use crate::problem::SUGGESTIONS;
use crate::{
    Catalog, Class, ColumnId, ColumnRule, Name, Pattern, Policy, Problem, TableRules, Unclassified, did_you_mean,
    listed,
};
use crate::{Code, Strength};

pub(super) struct Coverage<'a> {
    pub policy: &'a Policy,
    pub catalog: &'a Catalog,
    /// One for each of the policy's entries.
    pub uses: &'a [EntryUse],
    /// For each table.
    has_open_columns: Vec<bool>,
    verdicts: &'a [Vec<Option<Verdict<'a>>>],
    waiver: Option<&'static str>,
    /// The tables that an entry names exactly.
    named: HashSet<usize>,
    /// The columns that pass without a rule of their own, by their unspaced names.
    unnamed: OnceCell<HashMap<String, Vec<ColumnId>>>,
    suggestions: Cell<usize>,
}

fn clears_all(rule: &ColumnRule) -> bool {
    rule.tag.is_none() && rule.column.value.is_catch_all()
}

/// The setting, if any, through which a table that no rule names is copied unmasked.
fn waiver(policy: &Policy) -> Option<&'static str> {
    let wildcard_tables = policy.rules.iter().filter(|rules| !rules.table.value.is_exact());
    if policy.unclassified == Unclassified::Keep {
        Some("`unclassified: keep`")
    } else {
        wildcard_tables.flat_map(|rules| &rules.columns).any(clears_all).then_some("a catch-all `clear`")
    }
}

impl<'a> Coverage<'a> {
    pub fn of(
        policy: &'a Policy,
        catalog: &'a Catalog,
        uses: &'a [EntryUse],
        verdicts: &'a [Vec<Option<Verdict<'a>>>],
    ) -> Coverage<'a> {
        let exact = policy.rules.iter().zip(uses).filter(|(entry, _)| entry.table.value.is_exact());
        let is_open = |columns: &Vec<Option<Verdict>>| columns.iter().any(|verdict| is_open(policy, verdict));
        Coverage {
            policy,
            catalog,
            uses,
            verdicts,
            has_open_columns: verdicts.iter().map(is_open).collect(),
            waiver: waiver(policy),
            named: exact.flat_map(|(_, used)| used.tables.iter().copied()).collect(),
            unnamed: OnceCell::new(),
            suggestions: Cell::new(0),
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        let (mut problems, mut absent) = (Vec::new(), Vec::new());
        for (entry, used) in self.policy.rules.iter().zip(self.uses) {
            let (rules, is_exact) = (|| entry.columns.iter().zip(&used.rules), entry.table.value.is_exact());
            problems.extend(rules().flat_map(|(rule, met)| self.ambiguous_columns(rule, met)));
            if used.tables.is_empty() {
                match self.missing_table(entry) {
                    Some(problem) => problems.push(problem),
                    None => absent.extend((is_exact || tagging(entry).next().is_some()).then_some(&entry.table)),
                }
            } else if !is_exact {
                problems.extend(self.cleared_by_guess(entry, used));
            } else {
                problems.extend(self.ambiguous_table(entry, used));
                if !used.tables.iter().any(|index| self.catalog.partial.contains(index)) {
                    problems.extend(rules().filter_map(|(rule, met)| self.missing_column(rule, met, &used.tables)));
                }
            }
        }
        // One policy serves many sources, so there may be hundreds: one warning holds them all.
        if let Some(first) = absent.first() {
            let names: BTreeSet<String> = absent.iter().map(|table| table.value.to_string()).collect();
            problems.push(
                Code::UnmatchedName.warning(format!("the source has no table {}", listed(names))).at(&first.span),
            );
        }
        problems
    }

    /// Whether a wildcard, or `unclassified: keep`, leaves it unmasked.
    pub fn is_open(&self, id: ColumnId) -> bool {
        is_open(self.policy, &self.verdicts[id.table][id.column])
    }

    /// Whether it is open, and no rule has so much as its name.
    pub fn is_unreviewed(&self, id: ColumnId) -> bool {
        self.is_open(id) && self.verdicts[id.table][id.column].is_none_or(|it| !it.rule.column.value.is_exact())
    }

    pub fn is_listed(&self, id: ColumnId) -> bool {
        self.verdicts[id.table][id.column].is_some_and(|verdict| verdict.rule.is_listed)
    }

    pub fn read_columns(&self) -> impl Iterator<Item = ColumnId> {
        let read = self.catalog.tables.iter().enumerate().filter(|(_, table)| table.is_read);
        read.flat_map(|(index, table)| (0..table.columns.len()).map(move |column| ColumnId { table: index, column }))
    }

    fn may_suggest(&self) -> bool {
        self.suggestions.replace(self.suggestions.get() + 1) < SUGGESTIONS
    }

    /// `None` if nothing suggests a misspelling, and none could leak.
    fn missing_table(&self, entry: &TableRules) -> Option<Problem> {
        let (pattern, tables) = (&entry.table.value, &self.catalog.tables);
        let message = format!("the source has no table `{pattern}`");
        let waiver = self.waiver.filter(|_| pattern.is_exact() && tagging(entry).next().is_some());
        if let Some(id) = waiver.is_none().then(|| self.escaping_column(entry)).flatten() {
            let (column, table) = (self.catalog.describe(id), pattern.spell(&tables[id.table].name));
            let problem =
                Code::UnmatchedName.error(format!("{message}, so `{column}` would show more than this entry allows"));
            let help = format!("did you mean `{table}`? If not, give that column a rule with its exact table");
            return Some(problem.at(&entry.table.span).help(help));
        }
        let problem = match waiver {
            Some(waiver) => Code::UnmatchedName
                .error(format!("{message}, and with {waiver} a misspelt table would go unmasked"))
                .help(format!("correct or remove this entry, or do without {waiver}")),
            None => Code::UnmatchedName.warning(message),
        };
        match (pattern.is_exact() && self.may_suggest()).then(|| self.nearest_table(entry)).flatten() {
            Some(table) => Some(problem.at(&entry.table.span).help(format!("did you mean `{table}`?"))),
            None => waiver.map(|_| problem.at(&entry.table.span)),
        }
    }

    fn nearest_table(&self, entry: &TableRules) -> Option<String> {
        let (pattern, names) = (&entry.table.value, || self.catalog.tables.iter().map(|table| &table.name));
        let spellings = Vec::from_iter(names().map(|name| pattern.spell(name)));
        let misspelt = || did_you_mean(&pattern.to_string(), spellings.iter().map(String::as_str)).map(String::from);
        names().find(|name| pattern.resembles(name)).map(|name| pattern.spell(name)).or_else(misspelt)
    }

    /// One that the entry would mask more than it is masked now, in a table that it may have been meant for.
    fn escaping_column(&self, entry: &TableRules) -> Option<ColumnId> {
        let has_all = |table: usize| {
            let columns = &self.catalog.tables[table].columns;
            tagging(entry).all(|rule| columns.iter().any(|name| rule.column.value.matches(name)))
        };
        tagging(entry).find_map(|rule| {
            let is_renamed = |id: &ColumnId| {
                self.is_open(*id)
                    && !rule.column.value.is_catch_all()
                    && (self.waiver.is_some() || (!self.named.contains(&id.table) && has_all(id.table)))
            };
            let is_misspelt = |id: &ColumnId| entry.table.value.is_near(&self.catalog.tables[id.table].name);
            let mut escaping = self.unnamed_columns(&rule.column.value).filter(|id| self.shows_more_than(*id, rule));
            escaping.find(|id| is_renamed(id) || is_misspelt(id))
        })
    }

    fn unnamed_columns(&self, pattern: &Pattern) -> impl Iterator<Item = ColumnId> {
        let name = |id: &ColumnId| &self.catalog.tables[id.table].columns[id.column];
        let by_name = self.unnamed.get_or_init(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            let is_unnamed =
                |id: &ColumnId| self.verdicts[id.table][id.column].map_or(self.is_open(*id), |it| !it.is_exact);
            self.read_columns()
                .filter(is_unnamed)
                .for_each(|id| by_name.entry(name(&id).unspaced()).or_default().push(id));
            by_name
        });
        let mut groups = match pattern.is_exact() {
            true => Vec::from_iter(by_name.get(&pattern.as_name().unspaced())),
            false => by_name.values().filter(|group| group.iter().any(|id| pattern.matches(name(id)))).collect(),
        };
        groups.sort();
        groups.into_iter().flatten().copied()
    }

    fn shows_more_than(&self, id: ColumnId, rule: &ColumnRule) -> bool {
        let own = self.verdicts[id.table][id.column].map_or(Class::Clear, |verdict| verdict.class());
        let wanted = rule.tag.map_or(Class::Clear, Class::Tagged);
        let strength = |class, tier| Strength::of(self.policy.mask_for(class, tier));
        own != wanted && self.policy.masked_tiers().any(|it| strength(own, it).is_weaker_than(&strength(wanted, it)))
    }

    /// Tables of one name may differ between schemas, so one match is enough. In a table that is open
    /// (one where a wildcard or a waiver clears columns) a miss could leak, and is always an error.
    fn missing_column(&self, rule: &ColumnRule, met: &RuleUse, tables: &[usize]) -> Option<Problem> {
        let pattern = &rule.column.value;
        if rule.tag.is_none() && !pattern.is_exact() {
            return None;
        }
        let is_at_fault = |&&table: &&usize| {
            let is_open = self.waiver.is_some() || self.has_open_columns[table];
            !self.catalog.tables[table].columns.is_empty()
                && met.columns.binary_search_by_key(&table, |id| id.table).is_err()
                && (met.columns.is_empty() || (is_open && rule.tag.is_some()))
        };
        let table = &self.catalog.tables[*tables.iter().find(is_at_fault)?];
        let message = format!("`{pattern}` matches no column of `{}`", table.name);
        // To clear a column that has been dropped shows nothing, and must not stop a nightly copy.
        let problem =
            if rule.tag.is_some() { Code::UnmatchedName.error(message) } else { Code::UnmatchedName.warning(message) };
        let problem = problem.at(&rule.column.span);
        let known = if self.may_suggest() { &table.columns[..] } else { &[] };
        Some(problem.suggest(pattern.to_string().trim_matches(['*', '`']), known.iter().map(Name::as_str)))
    }

    fn ambiguous_table(&self, entry: &TableRules, used: &EntryUse) -> Option<Problem> {
        let mut first_in_schema = HashMap::new();
        let names = used.tables.iter().map(|&table| &self.catalog.tables[table].name);
        let (one, other) = names.filter(|name| entry.table.value.names_same_table_as(name)).find_map(|name| {
            let first = *first_in_schema.entry((&name.database, &name.schema)).or_insert(name);
            (first.table != name.table).then_some((first, name))
        })?;
        let problem = Code::AmbiguousName.error(format!("`{}` fits both `{one}` and `{other}`", entry.table.value));
        Some(problem.at(&entry.table.span).help(format!("backticks match letter case exactly: \"`{}`\"", one.table)))
    }

    fn ambiguous_columns(&self, rule: &ColumnRule, met: &RuleUse) -> Vec<Problem> {
        let by_table = met.columns.chunk_by(|one, other| one.table == other.table);
        let explain = |fitting: &[ColumnId]| {
            let table = &self.catalog.tables[fitting[0].table];
            let names = listed(fitting.iter().map(|id| &table.columns[id.column]));
            Code::AmbiguousName
                .error(format!("`{}` fits several columns of `{}`: {names}", rule.column.value, table.name))
                .at(&rule.column.span)
                .help(format!("backticks match letter case exactly: \"`{}`\"", table.columns[fitting[0].column]))
        };
        by_table.filter(|fitting| fitting.len() > 1 && rule.column.value.is_exact()).map(explain).collect()
    }

    /// `mart.*: {"*": clear}` was written for one schema, yet fits every file.
    fn cleared_by_guess(&self, entry: &TableRules, used: &EntryUse) -> Option<Problem> {
        let (rule, met) = entry.columns.iter().zip(&used.rules).find(|(rule, _)| clears_all(rule))?;
        let is_decided =
            |id: &&ColumnId| self.verdicts[id.table][id.column].is_some_and(|verdict| std::ptr::eq(verdict.rule, rule));
        let tables = BTreeSet::from_iter(met.columns.iter().filter(is_decided).map(|id| id.table));
        let tables = tables.into_iter().map(|table| &self.catalog.tables[table]).filter(|table| table.is_read);
        let names = listed(tables.map(|table| &table.name).filter(|name| entry.table.value.is_guess_for(name)));
        if names.is_empty() {
            return None;
        }
        let pattern = &entry.table.value;
        let message =
            format!("`{pattern}` clears the untagged columns of {names}, because a file belongs to any schema");
        let help = "give those columns rules of their own, or name a file `schema.table` to place it in one schema";
        // If the policy's tags are for that schema and no other, the files can hardly be from elsewhere.
        let tagged = || self.policy.rules.iter().filter(|it| tagging(it).next().is_some()).map(|it| &it.table.value);
        let is_only_schema = tagged().any(|other| other.schema() == pattern.schema())
            && !tagged().any(|other| pattern.is_for_another_schema_than(other));
        let problem = if is_only_schema {
            Code::ConflictingRules.warning(message)
        } else {
            Code::ConflictingRules.error(message)
        };
        Some(problem.at(&rule.column.span).help(help))
    }
}

fn is_open(policy: &Policy, verdict: &Option<Verdict>) -> bool {
    verdict.map_or(policy.unclassified == Unclassified::Keep, |verdict| !verdict.is_firm())
}

fn tagging(entry: &TableRules) -> impl Iterator<Item = &ColumnRule> {
    entry.columns.iter().filter(|rule| rule.tag.is_some())
}
