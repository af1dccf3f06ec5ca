//! Applies the policy's rules to each column, and notes what each rule met.

use std::collections::HashSet;

use super::precedence::{self, Verdict};
use crate::index::PlacedRule;
use crate::{Catalog, Code, ColumnId, Name, Policy, Problem, Table};

/// What one entry of `columns` or `clear` met.
pub(super) struct EntryUse {
    /// In the catalog's order.
    pub tables: Vec<usize>,
    pub rules: Vec<RuleUse>,
}

#[derive(Clone, Default)]
pub(super) struct RuleUse {
    /// In the catalog's order.
    pub columns: Vec<ColumnId>,
    /// Whether any of them got the class that it gives.
    pub has_effect: bool,
}

pub(super) fn apply<'p>(
    policy: &'p Policy,
    catalog: &Catalog,
    problems: &mut Vec<Problem>,
) -> (Vec<Vec<Option<Verdict<'p>>>>, Vec<EntryUse>) {
    let unused = |count| EntryUse { tables: Vec::new(), rules: vec![RuleUse::default(); count] };
    let mut uses = Vec::from_iter(policy.rules.iter().map(|entry| unused(entry.columns.len())));
    let (mut verdicts, mut defeats) = (Vec::new(), Vec::new());
    for (index, table) in catalog.tables.iter().enumerate() {
        let entries = policy.entries_for(&table.name);
        entries.iter().for_each(|&entry| uses[entry].tables.push(index));
        let names = HashSet::from_iter(table.columns.iter().map(Name::folded));
        let decide = |(column, name): (usize, &Name)| {
            let (id, rules) = (ColumnId { table: index, column }, rules_of(policy, &entries, (table, &names), name));
            let decision = precedence::decide(policy, &rules, table, name, problems)?;
            for it in &rules {
                let used = &mut uses[it.entry].rules[it.position];
                used.columns.push(id);
                used.has_effect |= it.rule.tag == decision.winner.rule.tag;
            }
            defeats.extend(decision.defeated.map(|tagging| (id, decision.winner, tagging)));
            Some(Verdict::by(&decision.winner))
        };
        verdicts.push(table.columns.iter().enumerate().map(decide).collect());
    }
    // `"*": TAG` means the columns that nothing else names, unless that leaves it none in its own table.
    defeats.retain(|(_, _, tagging)| {
        !tagging.rule.column.value.is_catch_all()
            || (tagging.table.is_exact() && !uses[tagging.entry].rules[tagging.position].has_effect)
    });
    problems.extend(
        defeats.into_iter().map(|(id, listed, tagging)| defeat(policy, &catalog.describe(id), listed, tagging)),
    );
    (verdicts, uses)
}

/// The `clear` lists that defeat a tag wherever their table is, so that no place is needed to tell.
pub fn defeated_tags(policy: &Policy) -> Vec<Problem> {
    let mut problems = Vec::new();
    for entry in policy.rules.iter().filter(|entry| entry.table.value.is_exact()) {
        let table =
            Table { name: entry.table.value.as_name(), columns: Vec::new(), computed: Vec::new(), is_read: true };
        let entries = policy.entries_for(&table.name);
        for rule in entry.columns.iter().filter(|rule| rule.is_listed && rule.column.value.is_exact()) {
            let column = rule.column.value.as_name();
            let (mut rules, _) = policy.rules_for(&entries, &column);
            rules.retain(|it| !it.rule.column.value.is_catch_all() && it.table.is_sure_of(&table.name));
            let decision = precedence::decide(policy, &rules, &table, &column, &mut Vec::new());
            let found = decision.and_then(|it| Some((it.winner, it.defeated?)));
            let found = found.filter(|(listed, _)| std::ptr::eq(listed.rule, rule));
            let described = format!("{}.{column}", table.name);
            problems.extend(found.map(|(listed, tagging)| defeat(policy, &described, listed, tagging)));
        }
    }
    problems
}

/// A header such as `Postal Code` takes the rule for `postal_code`, unless the file has that name too.
fn rules_of<'p>(
    policy: &'p Policy,
    entries: &[usize],
    (table, names): (&Table, &HashSet<&str>),
    column: &Name,
) -> Vec<PlacedRule<'p>> {
    let (mut rules, mut respelt) = policy.rules_for(entries, column);
    let by_name = || rules.iter().filter(|it| it.rule.column.value.is_exact());
    respelt.retain(|it| {
        table.name.is_file()
            && !names.contains(it.rule.column.value.as_name().folded())
            && by_name().all(|own| own.rule.is_listed && it.rule.tag.is_some())
    });
    rules.append(&mut respelt);
    rules
}

fn defeat(policy: &Policy, column: &str, listed: PlacedRule, tagging: PlacedRule) -> Problem {
    let tag = Verdict::by(&tagging).label(policy);
    let [table, name] = [listed.table.to_string(), listed.rule.column.value.to_string()].map(|it| crate::scalar(&it));
    Code::ConflictingRules.error(format!("a rule tags `{column}` as `{tag}`, but a `clear` list would show it raw"))
        .at(&listed.rule.column.span)
        .at(&tagging.rule.column.span)
        .help(format!(
            "remove it from the list; if everyone may see this column, write `{table}: {{{name}: clear}}` under `columns`"
        ))
}
