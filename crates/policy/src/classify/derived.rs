//! Classes for the columns that a view, a model or an expression makes from others.

use std::collections::{BTreeSet, HashMap, HashSet};

use bokashi_mask::{Mask, Predicate};

use super::changes::keep_masks;
use super::{at, ids};
use crate::{
    Catalog, Change, Class, Code, ColumnId, Derivation, Origin, Pattern, Policy, Problem, Tier, Unclassified, listed,
    positions_of,
};

/// The `named` columns keep the class that they have. Returns the personal columns whose class does not follow from
/// their sources.
pub(super) fn derive(
    policy: &Policy,
    catalog: &Catalog,
    named: &HashSet<ColumnId>,
    classes: &mut [Vec<Class>],
) -> BTreeSet<ColumnId> {
    let origins = HashMap::from_iter(catalog.derivations.iter().map(|(id, origin)| (*id, origin)));
    let inherited = |id: ColumnId, origin: &Origin, classes: &[Vec<Class>]| {
        let class =
            from_origin(policy, origin, |source| match (classes[source.table][source.column], policy.unclassified) {
                // What is made of a withheld column is withheld too.
                (Class::Unclassified, Unclassified::Nullify)
                    if (catalog.tables[source.table].is_read || !catalog.nodes.is_empty())
                        && !origins.contains_key(&source) =>
                {
                    Class::Derived
                }
                (class, _) => class,
            });
        let is_misled = |tier| match policy.mask_for(class, tier) {
            Mask::When { condition, .. } => misleads(condition, catalog, &origins, (id, origin)),
            _ => false,
        };
        if lacks_by(policy, catalog, id, class) || policy.masked_tiers().any(is_misled) {
            Class::Derived
        } else {
            class
        }
    };
    let is_named = |id: ColumnId| named.contains(&id);
    let unnamed = || catalog.derivations.iter().filter(|(id, _)| !is_named(*id));
    let linked = || catalog.links.iter().flat_map(|link| [(link.parent, link.child), (link.child, link.parent)]);

    // They start clear and only what flows in changes that, since a model may read itself.
    let (ruled, mut withheld) = (classes.to_vec(), HashSet::new());
    unnamed().for_each(|(id, _)| *at(classes, *id) = Class::Clear);
    for _ in 0..=2 * catalog.derivations.len() + catalog.links.len() {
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
        // Only now is it sure which columns are clear.
        for (id, origin) in unnamed().filter(move |_| !changed) {
            if is_given_away(policy, origin, *at(classes, *id), classes) && withheld.insert(*id) {
                (*at(classes, *id), changed) = (Class::Derived, true);
            }
        }
        if !changed {
            break;
        }
    }

    let follows = |(id, origin): &&(ColumnId, Origin)| {
        let is_fetched = |(it, way): &(ColumnId, Derivation)| {
            *way == Derivation::Fetched && classes[it.table][it.column] != Class::Clear
        };
        origin.unknown.is_none()
            && !origin.sources.iter().any(is_fetched)
            && inherited(*id, origin, classes) == classes[id.table][id.column]
    };
    let following: HashSet<ColumnId> = catalog.derivations.iter().filter(follows).map(|(id, _)| *id).collect();
    ids(classes).filter(|id| classes[id.table][id.column].is_personal() && !following.contains(id)).collect()
}

/// Whether some rows hold a clear column's value, which its mask must not meet.
fn is_given_away(policy: &Policy, origin: &Origin, class: Class, classes: &[Vec<Class>]) -> bool {
    let is_known =
        |(it, way): &(ColumnId, Derivation)| way.keeps_value() && classes[it.table][it.column] == Class::Clear;
    matches!(class, Class::Tagged(tag) if origin.sources.iter().any(is_known) && !keep_masks(policy, tag, &[Change::Filled].into()))
}

impl Derivation {
    /// What a source of the class makes of a column.
    pub fn brings(&self, policy: &Policy, class: Class) -> Class {
        match (self, class) {
            // Whether a derived value is NULL may depend on anything that went into it.
            (Derivation::Counted, _) | (Derivation::Tested, Class::Tagged(_) | Class::Masked(_)) => Class::Clear,
            (Derivation::Changed(changes) | Derivation::Masked { changes, .. }, Class::Tagged(id))
                if !keep_masks(policy, id, changes) =>
            {
                Class::Derived
            }
            (Derivation::Former, _) => {
                if class.is_personal() {
                    Class::Derived
                } else {
                    Class::Clear
                }
            }
            (Derivation::Computed | Derivation::Fetched, Class::Tagged(_)) => Class::Derived,
            (Derivation::Masked { tag, tier, .. }, Class::Tagged(id)) => match policy.tier(tier) {
                Ok(Tier::RAW) => class,
                Ok(tier) if policy.tag(id).name == *tag => Class::Masked(tier),
                _ => Class::Derived,
            },
            _ => class,
        }
    }
}

fn from_origin(policy: &Policy, origin: &Origin, class_of: impl Fn(ColumnId) -> Class) -> Class {
    if origin.unknown.is_some() {
        return Class::Derived;
    }
    let brought = origin.sources.iter().map(|(source, way)| way.brings(policy, class_of(*source)));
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

/// Whether the column's table has the condition's columns, and they may not be those of the row that its value is from.
fn misleads(
    condition: &Predicate,
    catalog: &Catalog,
    origins: &HashMap<ColumnId, &Origin>,
    (id, origin): (ColumnId, &Origin),
) -> bool {
    let positions = |table: usize| positions_of(condition, &catalog.tables[table].columns);
    let Ok(here) = positions(id.table) else { return false };
    let is_other = |(source, way): &&(ColumnId, Derivation)| source.table != id.table && *way != Derivation::Former;
    let kept = origin.sources.iter().filter(is_other).filter(|(_, way)| way.keeps_value());
    let mut tables = BTreeSet::from_iter(kept.map(|(source, _)| source.table));
    let Some(table) = tables.pop_first() else { return origin.mixes_rows };
    let is_taken_along = |(column, there): (usize, usize)| {
        origins.get(&ColumnId { table: id.table, column }).is_some_and(|it| {
            let source = (ColumnId { table, column: there }, Derivation::Copied);
            !it.mixes_rows && it.unknown.is_none() && it.sources.iter().filter(is_other).eq([&source])
        })
    };
    origin.mixes_rows
        || !tables.is_empty()
        || !positions(table).is_ok_and(|there| here.into_iter().zip(there).all(is_taken_along))
}

pub(super) fn warning(catalog: &Catalog, classes: &[Vec<Class>]) -> Option<Problem> {
    let read = catalog.tables.iter().zip(classes).filter(|(table, _)| table.is_read);
    let names = listed(read.flat_map(|(table, classes)| {
        let derived = table.columns.iter().zip(classes).filter(|(_, class)| **class == Class::Derived);
        derived.map(|(column, _)| format!("{}.{column}", table.name))
    }));
    let warning =
        Code::DerivedColumn.warning(format!("NULL below tier `raw`, since personal data may go into them: {names}"));
    (!names.is_empty()).then(|| warning.help("to show one, give it a tag or `clear` under `columns`"))
}
