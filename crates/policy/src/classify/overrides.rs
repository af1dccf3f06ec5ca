//! The rules that overrule lineage. A list under `clear` does not, since a column's SQL can change after its review.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use super::derived::derive;
use super::ids;
use super::matching::EntryUse;
use super::precedence::Verdict;
use crate::{Catalog, Class, Code, ColumnId, Origin, Policy, Problem, scalar};

/// The columns whose class is their rule's, whatever they are made of. `ruled` are the classes by the rules alone.
pub(super) fn named(
    policy: &Policy,
    catalog: &Catalog,
    verdicts: &[Vec<Option<Verdict>>],
    ruled: &[Vec<Class>],
    problems: &mut Vec<Problem>,
) -> HashSet<ColumnId> {
    let exact = |id: ColumnId| verdicts[id.table][id.column].filter(|verdict| verdict.is_exact);
    let mut named = HashSet::from_iter(ids(verdicts).filter(|id| exact(*id).is_some()));
    let listed = catalog.derivations.iter().filter_map(|(id, _)| Some((*id, exact(*id)?.rule)));
    let listed = Vec::from_iter(listed.filter(|(_, rule)| rule.is_listed));
    if listed.is_empty() {
        return named;
    }
    for (id, _) in &listed {
        named.remove(id);
    }
    let mut classes = ruled.to_vec();
    derive(policy, catalog, &named, &mut classes);
    let origins = HashMap::from_iter(catalog.derivations.iter().map(|(id, origin)| (*id, origin)));
    for (id, rule) in listed {
        // A list may still vouch for what lineage cannot follow.
        let Some(ancestor) = tagged_ancestor(policy, &origins, &classes, id) else {
            named.insert(id);
            continue;
        };
        let table = &catalog.tables[id.table];
        let [name, column] = [table.name.to_string(), table.columns[id.column].to_string()].map(|it| scalar(&it));
        let tag = policy.label(classes[ancestor.table][ancestor.column]).unwrap_or_default();
        let [cleared, ancestor] = [id, ancestor].map(|id| catalog.describe(id));
        let message = format!("`{cleared}` is cleared by a list, yet it is made of `{ancestor}`, which is `{tag}`");
        problems.push(Code::ConflictingRules.error(message).at(&rule.column.span).help(format!(
            "remove it from the list; if everyone may see this column, write `{name}: {{{column}: clear}}` under `columns`"
        )));
    }
    named
}

/// The nearest one whose values show in the column.
fn tagged_ancestor(
    policy: &Policy,
    origins: &HashMap<ColumnId, &Origin>,
    classes: &[Vec<Class>],
    id: ColumnId,
) -> Option<ColumnId> {
    let class = |id: ColumnId| classes[id.table][id.column];
    let (mut seen, mut pending) = (HashSet::from([id]), VecDeque::from([id]));
    while let Some(next) = pending.pop_front() {
        if next != id && matches!(class(next), Class::Tagged(_)) {
            return Some(next);
        }
        let sources = origins.get(&next).into_iter().flat_map(|origin| &origin.sources);
        let shown = sources.filter(|(source, way)| way.brings(policy, class(*source)).is_personal());
        pending.extend(shown.map(|(source, _)| *source).filter(|source| seen.insert(*source)));
    }
    None
}

/// Someone has chosen this for one column, but perhaps before its source had a tag.
pub(super) fn cleared_copies(catalog: &Catalog, classes: &[Vec<Class>]) -> Vec<Problem> {
    let class = |id: &ColumnId| classes[id.table][id.column];
    let problem = |(id, origin): &(ColumnId, Origin)| {
        let (source, _) =
            origin.kept().filter(|(source, _)| class(id) == Class::Clear && class(source).is_personal())?;
        let [cleared, source] = [*id, *source].map(|id| catalog.describe(id));
        let message = format!("`{cleared}` is cleared, yet it is a plain copy of `{source}`");
        Some(Code::ConflictingRules.warning(message).help("remove its rule, unless everyone may see it raw"))
    };
    catalog.derivations.iter().filter_map(problem).collect()
}

/// The columns that are meant to show personal values to everyone.
pub(super) fn exceptions(
    policy: &Policy,
    catalog: &Catalog,
    (verdicts, uses): (&[Vec<Option<Verdict>>], &[EntryUse]),
    classes: &[Vec<Class>],
) -> BTreeSet<ColumnId> {
    let class = |id: &ColumnId| classes[id.table][id.column];
    let rules = policy.rules.iter().zip(uses).flat_map(|(entry, used)| entry.columns.iter().zip(&used.rules));
    let tagging = rules.filter(|(rule, _)| rule.tag.is_some() && !rule.column.value.is_catch_all());
    let shows =
        |origin: &Origin| origin.sources.iter().any(|(source, way)| way.brings(policy, class(source)).is_personal());
    let made = catalog.derivations.iter().filter(|(_, origin)| shows(origin)).map(|(id, _)| id);
    let is_own = |id: &&ColumnId| {
        class(id) == Class::Clear && verdicts[id.table][id.column].is_some_and(|it| it.is_exact && !it.rule.is_listed)
    };
    let mut found = BTreeSet::from_iter(tagging.flat_map(|(_, met)| &met.columns).chain(made).filter(is_own).copied());
    loop {
        let is_made = |(id, origin): &&(ColumnId, Origin)| {
            class(id) == Class::Clear
                && !found.contains(id)
                && origin.sources.iter().any(|(source, _)| found.contains(source))
        };
        match Vec::from_iter(catalog.derivations.iter().filter(is_made).map(|(id, _)| *id)) {
            more if more.is_empty() => return found,
            more => found.extend(more),
        }
    }
}
