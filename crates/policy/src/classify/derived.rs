//! Classes for the columns that a view or an expression makes from others.

use std::collections::HashSet;

use super::precedence::Verdict;
use crate::{Catalog, Class, ColumnId, Origin, Policy, Problem, Unclassified, listed};

pub(super) fn derive(
    policy: &Policy,
    catalog: &Catalog,
    verdicts: &[Vec<Option<Verdict>>],
    classes: &mut [Vec<Class>],
) {
    let derived: HashSet<ColumnId> = catalog.derivations.iter().map(|(id, _)| *id).collect();
    // What is made of a withheld column is withheld too.
    let as_source = |id: ColumnId, class| match (class, policy.unclassified) {
        (Class::Unclassified, Unclassified::Nullify) if catalog.tables[id.table].is_read && !derived.contains(&id) => {
            Class::Derived
        }
        _ => class,
    };
    let is_named = |id: ColumnId| verdicts[id.table][id.column].is_some_and(|verdict| verdict.is_exact);
    let unnamed = || catalog.derivations.iter().filter(|(id, _)| !is_named(*id));
    let linked = || catalog.links.iter().flat_map(|link| [(link.parent, link.child), (link.child, link.parent)]);
    // Bounded, because views can be made to read each other in a circle.
    for _ in 0..=catalog.derivations.len() + catalog.links.len() {
        let mut changed = false;
        for (id, origin) in unnamed() {
            let class = from_origin(origin, classes[id.table][id.column], |source| {
                as_source(source, classes[source.table][source.column])
            });
            changed |= std::mem::replace(&mut classes[id.table][id.column], class) != class;
        }
        for (from, to) in linked().filter(|(_, to)| !is_named(*to)) {
            if classes[from.table][from.column] == Class::Derived {
                changed |= std::mem::replace(&mut classes[to.table][to.column], Class::Derived) != Class::Derived;
            }
        }
        if !changed {
            break;
        }
    }
}

fn from_origin(origin: &Origin, own: Class, class_of: impl Fn(ColumnId) -> Class) -> Class {
    let sources = match origin {
        Origin::Copy(source) if class_of(*source).is_personal() => return class_of(*source),
        Origin::Copy(source) => std::slice::from_ref(source),
        Origin::Computed(sources) => sources,
        Origin::Unknown => return Class::Derived,
    };
    let mut classes = sources.iter().map(|&source| class_of(source));
    match own {
        _ if classes.clone().any(Class::is_personal) => Class::Derived,
        Class::Unclassified if classes.all(|class| class == Class::Clear) => Class::Clear,
        own => own,
    }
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

/// A view can be redefined after its column was reviewed.
pub(super) fn cleared_copies(catalog: &Catalog, classes: &[Vec<Class>]) -> impl Iterator<Item = Problem> {
    let class = |id: &ColumnId| classes[id.table][id.column];
    catalog.derivations.iter().filter_map(move |(id, origin)| match origin {
        Origin::Copy(source) if class(id) == Class::Clear && class(source).is_personal() => {
            let [cleared, source] = [id, source].map(|id| catalog.describe(*id));
            let warning = Problem::warning(format!("`{cleared}` is cleared, yet it is a plain copy of `{source}`"));
            Some(warning.help("remove it from `clear`, unless everyone may see it raw"))
        }
        _ => None,
    })
}
