//! One relation's live masks, and whether a change to them shows more.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Mask;
use serde::{Deserialize, Serialize};

use crate::carriers::digits;
use crate::{Model, Path, Strength};
use bokashi_policy::{Class, Name, Policy, RowRule, Tier};

#[derive(Debug, Clone, Default)]
pub struct Masking {
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
    /// For the columns that are not clear: by column, then by tier.
    pub masks: BTreeMap<String, BTreeMap<String, Strength>>,
    pub checks: ReaderChecks,
    /// The mapping tables that it must read, or if observed, all that it does. It follows one that is renamed.
    pub reads: BTreeSet<Path>,
    /// Those that it has. It is to have its table's.
    pub descriptions: crate::Descriptions,
    /// Of its definition. `None` if it is no longer as `apply` left it.
    pub fingerprint: Option<String>,
    pub owner: String,
    /// Whether someone else's objects are built on it.
    pub is_built_on: bool,
}

/// What a masked view asks about its reader, beyond the tier. dbt's hooks store the same.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderChecks {
    /// By column, the carriers of `sees`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sees: BTreeMap<String, BTreeSet<String>>,
    /// By condition, or `all`, the carriers whose holders read those rows. Empty if it filters none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rows: BTreeMap<String, BTreeSet<String>>,
    /// The carriers that a lease can give.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lent: BTreeSet<String>,
}

impl ReaderChecks {
    pub fn is_empty(&self) -> bool {
        *self == ReaderChecks::default()
    }

    /// The conditions of which whoever has these roles reads the union. `None` is all rows.
    pub(crate) fn rows_of(&self, held: &BTreeSet<&str>) -> Option<BTreeSet<String>> {
        let given = self.rows.iter().filter(|(_, carriers)| carriers.iter().any(|it| held.contains(it.as_str())));
        Some(BTreeSet::from_iter(given.map(|(text, _)| text.clone())))
            .filter(|it| !self.rows.is_empty() && !it.contains(RowRule::ALL))
    }
}

/// What one tier, or every reader, will get of a column.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ColumnChange {
    pub column: String,
    pub tier: Option<String>,
    /// `None` if the column or the tier is new.
    pub from: Option<String>,
    pub to: String,
    pub is_weaker: bool,
}

impl ColumnChange {
    pub(crate) fn widens(&self) -> bool {
        self.is_weaker || (self.from.is_none() && self.to != "nullify")
    }
}

/// Nobody who reads through masks may use it, so nobody can call its functions with values of their choice.
pub const FUNCTION_SCHEMA: &str = "bokashi_masks";

pub(crate) const CLEAR: &str = "clear";

impl<'p> Model<'p> {
    /// The function through which masked views run a `sql` mask.
    pub fn function_of(mask: &Mask) -> Path {
        Path { schema: FUNCTION_SCHEMA.into(), name: format!("sql_{}", digits(Strength::of(mask).name())) }
    }

    /// The `sql` masks that masked views have, or that dbt's hooks may give them, by their functions.
    pub fn sql_masks(&self) -> BTreeMap<Path, &'p Mask> {
        let tiers = self.tiers();
        let masks = |class| tiers.iter().map(move |&tier| self.policy.mask_for(class, tier));
        let is_sql = |mask: &&Mask| matches!(mask, Mask::Sql { .. });
        let is_used = |class: &Class| {
            self.inventory.dbt.is_some()
                || (0..self.classes.len()).any(|it| self.classes[it].contains(class) && self.view_of(it).is_some())
        };
        let classes = self.policy.personal_classes().filter(|_| self.setting.platform.views_bind_tables);
        let used = classes.filter(|class| masks(*class).any(|it| is_sql(&it)) && is_used(class));
        used.flat_map(masks).filter(is_sql).map(|mask| (Model::function_of(mask), mask)).collect()
    }

    pub fn reader_checks(&self, relation: usize) -> ReaderChecks {
        let (path, tiers) = (&self.inventory.relations[relation].path, self.tiers());
        let sees = |(column, name): (usize, &Name)| {
            let tag = self.tag_of(relation, column)?;
            let carriers = BTreeSet::from_iter(tiers.iter().flat_map(|&tier| self.tag_carriers_on(path, tag, tier)));
            (!carriers.is_empty()).then(|| (name.to_string(), carriers))
        };
        let asks = self.has_secrets(relation) || self.is_filtered(relation);
        ReaderChecks {
            lent: if asks { self.lent_carriers() } else { BTreeSet::new() },
            sees: self.inventory.catalog.tables[relation].columns.iter().enumerate().filter_map(sees).collect(),
            rows: self.row_filters(relation).into_iter().map(|(text, (_, carriers))| (text.into(), carriers)).collect(),
        }
    }

    /// For `Masking::masks`.
    pub fn strengths(&self, relation: usize) -> BTreeMap<String, BTreeMap<String, Strength>> {
        let tiers = self.tiers();
        let by_tier = |column| {
            let masked = tiers.iter().filter(|tier| **tier != Tier::RAW);
            masked
                .map(|&it| (self.policy.tier_name(it).into(), Strength::of(self.mask(relation, column, Some(it)))))
                .collect()
        };
        let columns = self.inventory.catalog.tables[relation].columns.iter().enumerate();
        columns
            .filter(|(column, _)| self.is_secret(relation, *column))
            .map(|(column, name)| (name.to_string(), by_tier(column)))
            .collect()
    }
}

impl Masking {
    pub fn is_keyed(&self) -> bool {
        self.masks.values().flat_map(BTreeMap::values).any(Strength::is_keyed)
    }

    /// A rename leaves a column in its place. So these, which now stand where a column with another mask did, may hold
    /// its values.
    pub fn moved_since<'a>(&'a self, old: &'a Masking) -> Vec<&'a String> {
        let shared = |own: &'a Masking, other: &'a Masking| {
            own.columns.iter().map(|(name, _)| name).filter(|name| other.columns.iter().any(|(it, _)| it == *name))
        };
        let places = shared(old, self).zip(shared(self, old)).filter(|(was, is)| was != is);
        let moved = places.filter(|(was, is)| old.masks.get(*was).is_some_and(|it| Some(it) != self.masks.get(*is)));
        moved.map(|(_, is)| is).collect()
    }

    pub fn changes_from(&self, old: &Masking, policy: &Policy) -> Vec<ColumnChange> {
        let mut changes = Vec::new();
        for (column, _) in &self.columns {
            let existed = old.columns.iter().any(|(name, _)| name == column);
            let mut add = |tier: Option<&String>, from: Option<&str>, to: &str, is_weaker| {
                let (column, tier, from) = (column.clone(), tier.cloned(), from.map(String::from));
                changes.push(ColumnChange { column, tier, from, to: to.into(), is_weaker });
            };
            match (old.masks.get(column), self.masks.get(column)) {
                (Some(_), None) => add(None, Some("masked"), CLEAR, true),
                (None, None) if !existed && !old.columns.is_empty() => add(None, None, CLEAR, false),
                (None, None) => {}
                (None, Some(new)) if new.is_empty() => add(None, existed.then_some(CLEAR), "nullify", false),
                (None, Some(new)) => {
                    new.iter().for_each(|(tier, new)| add(Some(tier), existed.then_some(CLEAR), new.name(), false))
                }
                (Some(old), Some(new)) => {
                    for (tier, new) in new.iter().filter(|(tier, new)| old.get(*tier) != Some(new)) {
                        // A new tier may be another name for one that has left the policy.
                        let mut gone = old.iter().filter(|(tier, _)| !policy.tiers.contains(tier)).map(|(_, it)| it);
                        let old = old.get(tier).or_else(|| gone.find(|old| new.is_weaker_than(old)));
                        add(
                            Some(tier),
                            old.map(|it| it.name()),
                            new.name(),
                            old.is_some_and(|old| new.is_weaker_than(old)),
                        );
                    }
                }
            }
        }
        changes
    }
}
