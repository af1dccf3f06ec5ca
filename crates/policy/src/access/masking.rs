//! One relation's live masks, and whether a change to them shows more.

use std::collections::BTreeMap;

use bokashi_mask::{Mask, Unit};
use serde::{Deserialize, Serialize};

use super::carriers::digits;
use super::{Model, Path};
use crate::{Class, Policy, Tier};

#[derive(Debug, Clone, Default)]
pub struct Masking {
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
    /// For the columns that are not clear: by column, then by tier.
    pub masks: BTreeMap<String, BTreeMap<String, Strength>>,
    /// Of its definition. `None` if it is no longer as `apply` left it.
    pub fingerprint: Option<String>,
    pub owner: String,
    /// Whether someone else's objects are built on it.
    pub is_built_on: bool,
}

/// A mask as it is stored beside its view, to be compared with the next. Later releases must go on reading it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Strength {
    mask: String,
    /// Greater shows more.
    rank: u8,
    /// Among masks of one name, each number is greater the more is shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extents: Vec<f64>,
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
    pub(super) fn widens(&self) -> bool {
        self.is_weaker || (self.from.is_none() && self.to != "nullify")
    }
}

/// Nobody who reads through masks may use it, so nobody can call its functions with values of their choice.
pub const FUNCTION_SCHEMA: &str = "bokashi_masks";

const FIXED: u8 = 1;
const KEYED: u8 = 2;
const CLEAR: &str = "clear";

impl Strength {
    pub fn of(mask: &Mask) -> Strength {
        let (rank, extents) = match mask {
            Mask::Nullify => (0, vec![]),
            Mask::Redact | Mask::Constant(_) => (FIXED, vec![]),
            Mask::Hash { .. } | Mask::Permute | Mask::Fake { .. } => (KEYED, vec![]),
            Mask::Partial { first, last, .. } => (3, vec![f64::from(*first), f64::from(*last)]),
            Mask::Email => (3, vec![]),
            Mask::Truncate(unit) => (3, vec![Unit::ALL.iter().take_while(|it| *it != unit).count() as f64]),
            Mask::Bucket(size) => (3, vec![-size.to_string().parse::<f64>().unwrap_or_default()]),
            Mask::Shift { days, .. } => (3, vec![-f64::from(*days)]),
            Mask::Digest { length, .. } => (4, vec![f64::from(*length)]),
            Mask::Json { .. } | Mask::Sql { .. } => (5, vec![]),
            Mask::Keep => (6, vec![]),
        };
        let mask = match mask {
            Mask::Sql { default, dialects } => {
                format!(
                    "sql({})",
                    Vec::from_iter(default.iter().chain(dialects.iter().map(|it| &it.1)).cloned()).join("; ")
                )
            }
            _ => mask.to_string(),
        };
        Strength { mask, rank, extents }
    }

    /// The mask with all its options.
    pub fn name(&self) -> &str {
        &self.mask
    }

    /// Where two masks cannot be compared, the new one counts as weaker.
    pub(crate) fn is_weaker_than(&self, old: &Strength) -> bool {
        let is_same_kind = self.mask.split('(').next() == old.mask.split('(').next() && !self.extents.is_empty();
        match self.rank {
            _ if self.mask == old.mask => false,
            rank if rank != old.rank || rank <= KEYED => rank > old.rank,
            _ if is_same_kind => self.extents.iter().zip(&old.extents).any(|(new, old)| new > old),
            _ => true,
        }
    }
}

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
        self.masks.values().flat_map(BTreeMap::values).any(|it| it.rank == KEYED || it.mask.starts_with("shift"))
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
                    new.iter().for_each(|(tier, new)| add(Some(tier), existed.then_some(CLEAR), &new.mask, false))
                }
                (Some(old), Some(new)) => {
                    for (tier, new) in new.iter().filter(|(tier, new)| old.get(*tier) != Some(new)) {
                        // A new tier may be another name for one that has left the policy.
                        let mut gone = old.iter().filter(|(tier, _)| !policy.tiers.contains(tier)).map(|(_, it)| it);
                        let old = old.get(tier).or_else(|| gone.find(|old| new.is_weaker_than(old)));
                        add(
                            Some(tier),
                            old.map(|it| &*it.mask),
                            &new.mask,
                            old.is_some_and(|old| new.is_weaker_than(old)),
                        );
                    }
                }
            }
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use bokashi_mask::{Decimal, Mask, Unit};

    use super::Strength;

    #[test]
    fn a_mask_that_shows_anything_new_is_weaker() {
        let partial = |first, last| Mask::Partial { first, last, with: "*".into() };
        let sql = |text: &str| Mask::Sql { default: Some(text.into()), dialects: Vec::new() };
        let hash = Mask::Hash { length: 32, fold: false };
        let is_weaker = |new: &Mask, old: &Mask| Strength::of(new).is_weaker_than(&Strength::of(old));
        for (strong, weak) in [
            (Mask::Nullify, Mask::Redact),
            (Mask::Redact, hash.clone()),
            (hash, Mask::Email),
            (Mask::Email, Mask::Keep),
            (partial(1, 0), partial(2, 0)),
            (Mask::Truncate(Unit::Year), Mask::Truncate(Unit::Month)),
            (Mask::Bucket(Decimal::whole(10)), Mask::Bucket(Decimal::whole(5))),
        ] {
            assert!(is_weaker(&weak, &strong) && !is_weaker(&strong, &weak) && !is_weaker(&weak, &weak), "{weak}");
        }
        for (one, other) in [(partial(3, 0), partial(0, 1)), (partial(1, 0), Mask::Email), (sql("1"), sql("val"))] {
            assert!(is_weaker(&one, &other) && is_weaker(&other, &one), "{one}");
        }
    }
}
