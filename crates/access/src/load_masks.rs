//! The masked forms of a table's rows, by which a load tells a file that was exported through the masks.

use std::collections::BTreeMap;

use bokashi_mask::Mask;
use serde::Serialize;

use crate::{Setting, roles};
use bokashi_policy::{Class, Load, MaskedValuePatterns, Name, Policy, Table, TableName, Unclassified};

/// For each way in which someone sees the table masked: the columns that it changes, by name.
#[derive(Debug, Clone, Default, Serialize)]
pub struct LoadMasks(pub Vec<BTreeMap<String, MaskedColumn>>);

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MaskedColumn {
    #[serde(skip)]
    pub mask: Mask,
    /// Over the stored row's columns. `None` until it is rendered, or if the engine cannot run the mask.
    pub sql: Option<String>,
    /// Likewise: among how many values the results scatter, which says how often a raw key equals one by chance.
    pub spread: Option<String>,
    /// Whether `MaskedValuePatterns` show it in a text column.
    pub is_evident: bool,
    /// Whether the load may write it over the stored value.
    pub is_allowed: bool,
    /// Whether no load can work out its result, so that any change to a stored text may be that. `scrub` needs all of
    /// the source, as it was when it was copied.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_opaque: bool,
}

impl LoadMasks {
    /// `has_null_reader` if someone without a tier reads the table, and so gets NULL for each secret.
    pub fn of(policy: &Policy, rules: &Load, columns: &[Name], classes: &[Class], has_null_reader: bool) -> LoadMasks {
        let is_secret = |class: Class| {
            class.is_personal() || (class == Class::Unclassified && policy.unclassified == Unclassified::Nullify)
        };
        let secrets = Vec::from_iter(columns.iter().zip(classes).filter(|(_, class)| is_secret(**class)));
        let mut tiers = Vec::new();
        for tier in policy.masked_tiers().map(Some).chain(has_null_reader.then_some(None)) {
            let masked = secrets.iter().filter_map(|&(name, class)| {
                let mask = tier.map_or(&Mask::Nullify, |tier| policy.mask_for(*class, tier));
                (*mask != Mask::Keep).then(|| (name.to_string(), MaskedColumn::of(mask, rules.lets_look_masked(name))))
            });
            let masked = BTreeMap::from_iter(masked);
            if !masked.is_empty() && !tiers.contains(&masked) {
                tiers.push(masked);
            }
        }
        LoadMasks(tiers)
    }

    /// Whether a role reads the table with no tier on it.
    pub fn has_null_reader(policy: &Policy, target: Option<&String>, table: &TableName) -> bool {
        let roles =
            roles::resolve(policy, &Setting { target: target.cloned(), ..Setting::default() }).unwrap_or_default();
        let has_tier = |&held: &usize| roles[held].rules.tier.is_some() && roles[held].scope_has(table);
        roles.iter().any(|role| role.reads(table) && !role.lineage.iter().any(has_tier))
    }

    /// What the policy's own rules ask a load to look for, by column. It needs no database, so an operator's policy
    /// can be compared with the one that was applied.
    pub fn by_rules(
        policy: &Policy,
        rules: &Load,
        name: &TableName,
        columns: &[Name],
    ) -> BTreeMap<String, Vec<String>> {
        let table = Table { name: name.clone(), columns: columns.to_vec(), computed: Vec::new(), is_read: true };
        let catalog = bokashi_policy::Catalog { tables: vec![table], ..Default::default() };
        let classes = bokashi_policy::classify(policy, &catalog).classes.concat();
        let tagged = columns.iter().zip(classes).filter(|(_, class)| class.is_personal());
        let masks = tagged.map(|(column, class)| {
            let masks = policy.masked_tiers().map(|tier| policy.mask_for(class, tier));
            let checked = masks.filter(|mask| **mask != Mask::Keep && !rules.lets_look_masked(column));
            (column.to_string(), checked.map(|mask| super::Strength::of(mask).name().into()).collect())
        });
        masks.collect()
    }

    pub fn is_keyed(&self) -> bool {
        self.0.iter().flat_map(BTreeMap::values).any(|it| it.mask.is_keyed())
    }

    /// Without a key there is nothing to compare their results with.
    pub fn forget_keyed(&mut self) {
        self.0.iter_mut().for_each(|tier| tier.retain(|_, it| !it.mask.is_keyed()));
    }
}

impl MaskedColumn {
    fn of(mask: &Mask, may_look_masked: bool) -> MaskedColumn {
        MaskedColumn {
            mask: mask.clone(),
            sql: None,
            spread: None,
            is_evident: !may_look_masked && !mask.scrubs() && !MaskedValuePatterns::of_mask(mask).cell.is_empty(),
            // Nobody means to set a value to its own digest.
            is_allowed: may_look_masked && !mask.is_digest(),
            is_opaque: mask.scrubs(),
        }
    }
}
