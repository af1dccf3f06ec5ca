//! Classes for the columns that a view, a model or an expression makes from others.

use std::collections::{BTreeSet, HashSet};

use super::at;
use super::precedence::Verdict;
use crate::{Catalog, Class, ColumnId, Origin, Pattern, Policy, Problem, Tier, Unclassified, Way, listed};

/// Returns the personal columns whose class does not follow from their sources.
pub(super) fn derive(
    policy: &Policy,
    catalog: &Catalog,
    verdicts: &[Vec<Option<Verdict>>],
    classes: &mut [Vec<Class>],
) -> BTreeSet<ColumnId> {
    let derived: HashSet<ColumnId> = catalog.derivations.iter().map(|(id, _)| *id).collect();
    let inherited = |id: ColumnId, origin: &Origin, classes: &[Vec<Class>]| {
        let class =
            from_origin(policy, origin, |source| match (classes[source.table][source.column], policy.unclassified) {
                // What is made of a withheld column is withheld too.
                (Class::Unclassified, Unclassified::Nullify)
                    if (catalog.tables[source.table].is_read || !catalog.nodes.is_empty())
                        && !derived.contains(&source) =>
                {
                    Class::Derived
                }
                (class, _) => class,
            });
        if lacks_by(policy, catalog, id, class) { Class::Derived } else { class }
    };
    let is_named = |id: ColumnId| verdicts[id.table][id.column].is_some_and(|verdict| verdict.is_exact);
    let unnamed = || catalog.derivations.iter().filter(|(id, _)| !is_named(*id));
    let linked = || catalog.links.iter().flat_map(|link| [(link.parent, link.child), (link.child, link.parent)]);

    // They start clear and only what flows in changes that, since a model may read itself.
    let (ruled, mut withheld) = (classes.to_vec(), HashSet::new());
    unnamed().for_each(|(id, _)| *at(classes, *id) = Class::Clear);
    for _ in 0..=catalog.derivations.len() + catalog.links.len() {
        let mut changed = false;
        for (id, origin) in unnamed().filter(|(id, _)| !withheld.contains(id)) {
            let class = match (inherited(*id, origin, classes), ruled[id.table][id.column]) {
                (Class::Clear, Class::Unclassified) if !origin.is_guess => Class::Clear,
                (Class::Clear | Class::Unclassified, own) => own,
                (personal, _) => personal,
            };
            changed |= std::mem::replace(at(classes, *id), class) != class;
        }
        for (from, to) in linked().filter(|(_, to)| !is_named(*to)) {
            if *at(classes, from) == Class::Derived && withheld.insert(to) {
                changed |= std::mem::replace(at(classes, to), Class::Derived) != Class::Derived;
            }
        }
        if !changed {
            break;
        }
    }

    let follows = |(id, origin): &&(ColumnId, Origin)| {
        origin.unknown.is_none() && inherited(*id, origin, classes) == classes[id.table][id.column]
    };
    let following: HashSet<ColumnId> = catalog.derivations.iter().filter(follows).map(|(id, _)| *id).collect();
    let all = classes.iter().enumerate().flat_map(|(table, classes)| {
        classes.iter().enumerate().map(move |(column, class)| (ColumnId { table, column }, class))
    });
    all.filter(|(id, class)| class.is_personal() && !following.contains(id)).map(|(id, _)| id).collect()
}

fn from_origin(policy: &Policy, origin: &Origin, class_of: impl Fn(ColumnId) -> Class) -> Class {
    if origin.unknown.is_some() {
        return Class::Derived;
    }
    let brought = origin.sources.iter().map(|(source, way)| match (way, class_of(*source)) {
        (Way::Counted, _) => Class::Clear,
        (Way::Computed, Class::Tagged(_)) => Class::Derived,
        (Way::Masked { tag, tier }, class @ Class::Tagged(id)) => match policy.tier(tier) {
            Ok(Tier::RAW) => class,
            Ok(tier) if policy.tag(id).name == *tag => Class::Masked(tier),
            _ => Class::Derived,
        },
        (_, class) => class,
    });
    brought.fold(Class::Clear, |one, other| match (one, other) {
        _ if one == other => one,
        (Class::Clear, class) | (class, Class::Clear) => class,
        (Class::Unclassified, class) | (class, Class::Unclassified) if policy.unclassified == Unclassified::Keep => {
            class
        }
        (Class::Masked(one), Class::Masked(other)) => Class::Masked(one.min(other)),
        _ => Class::Derived,
    })
}

/// Whether the class has a mask that reads a column which was not taken along.
fn lacks_by(policy: &Policy, catalog: &Catalog, id: ColumnId, class: Class) -> bool {
    let is_here = |by: &str| Pattern::parse(by).is_ok_and(|by| by.find(&catalog.tables[id.table].columns).is_some());
    policy.masked_tiers().filter_map(|tier| policy.mask_for(class, tier).by()).any(|by| !is_here(by))
}

pub(super) fn warning(catalog: &Catalog, classes: &[Vec<Class>]) -> Option<Problem> {
    let read = catalog.tables.iter().zip(classes).filter(|(table, _)| table.is_read);
    let names = listed(read.flat_map(|(table, classes)| {
        let derived = table.columns.iter().zip(classes).filter(|(_, class)| **class == Class::Derived);
        derived.map(|(column, _)| format!("{}.{column}", table.name))
    }));
    let warning = Problem::warning(format!("NULL below tier `raw`, since personal data may go into them: {names}"));
    (!names.is_empty()).then(|| warning.help("to show one, tag or clear it by its exact table and column"))
}

/// A view can be redefined after its column was reviewed, and a list may be older than the source's tag.
pub(super) fn cleared_copies(
    catalog: &Catalog,
    verdicts: &[Vec<Option<Verdict>>],
    classes: &[Vec<Class>],
) -> Vec<Problem> {
    let class = |id: &ColumnId| classes[id.table][id.column];
    let problem = |(id, origin): &(ColumnId, Origin)| {
        let source = origin.copied().filter(|source| class(id) == Class::Clear && class(source).is_personal())?;
        let [cleared, source] = [*id, source].map(|id| catalog.describe(id));
        let message = format!("`{cleared}` is cleared, yet it is a plain copy of `{source}`");
        Some(match verdicts[id.table][id.column].filter(|verdict| verdict.rule.is_listed) {
            Some(listed) => Problem::error(message)
                .at(&listed.rule.column.span)
                .help("remove it from the list; if everyone may see this column, make it `clear` under `columns`"),
            None => Problem::warning(message).help("remove its rule, unless everyone may see it raw"),
        })
    };
    catalog.derivations.iter().filter_map(problem).collect()
}
