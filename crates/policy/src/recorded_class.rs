//! What a place itself records of a personal column, whose rows may be older than the rules that now classify it.

use std::collections::BTreeMap;

use crate::Strength;
use crate::{Catalog, Class, ColumnId, Policy, listed};

#[derive(Debug, Clone, Default)]
pub struct RecordedClass {
    /// The class that dbt's hooks or `apply` gave it: a label, or a hook's word for a column that it hid.
    pub label: Option<String>,
    /// Its masked view's masks, by tier. They override `label`, because `apply` may have unmasked the column since.
    pub masks: Option<BTreeMap<String, Strength>>,
}

impl RecordedClass {
    /// Whether some tier would get more of its rows as this class, which is not the one that they were built with.
    pub fn is_weakened_by(&self, policy: &Policy, class: Class) -> bool {
        self.built(policy) != Some(class) && (class == Class::Clear || self.shows_less_than(policy, class))
    }

    pub fn shows_less_than(&self, policy: &Policy, class: Class) -> bool {
        policy.masked_tiers().any(|tier| {
            let live = self.masks.as_ref().and_then(|masks| masks.get(policy.tier_name(tier)).cloned());
            let assumed = self.built(policy).or(self.masks.is_none().then_some(Class::Derived));
            let old = live.or_else(|| assumed.map(|it| Strength::of(policy.mask_for(it, tier))));
            old.is_some_and(|old| Strength::of(policy.mask_for(class, tier)).is_weaker_than(&old))
        })
    }

    pub fn built(&self, policy: &Policy) -> Option<Class> {
        policy.personal_classes().find(|it| policy.label(*it) == self.label.as_deref())
    }
}

impl Catalog {
    /// The names of the columns in the `chosen` tables that `classes` would show more of than the place does.
    pub fn weakened(&self, policy: &Policy, classes: &[Vec<Class>], chosen: impl Fn(usize) -> bool) -> Option<String> {
        let is_weakened = |(id, held): &&(ColumnId, RecordedClass)| {
            chosen(id.table) && held.is_weakened_by(policy, classes[id.table][id.column])
        };
        Some(listed(self.held.iter().filter(is_weakened).map(|(id, _)| self.describe(*id)))).filter(|it| !it.is_empty())
    }
}
