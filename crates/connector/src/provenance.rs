//! What a copy records of each table that it writes, so that the next can tell that it is masked already.
//!
//! It is only a claim. Each engine stores a proof beside it, which fails once the rows have changed.

use std::collections::BTreeMap;

use bokashi_mask::Mask;
use bokashi_policy::{Condition, Name};
use serde::{Deserialize, Serialize};

/// Later releases must go on reading it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub tier: String,
    /// A digest of each masked column's mask. Format 1 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks: Option<BTreeMap<String, String>>,
    /// A digest of each `copy.subset` condition that chose its rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    #[serde(default, skip_serializing_if = "Circumstances::is_empty")]
    pub circumstances: Circumstances,
}

/// What a later copy that leaves the table in place must know of the copy that wrote it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Circumstances {
    /// Its name under `copies`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<String>,
    /// The key's fingerprint, if a mask used the key. A warehouse's stored key is not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_group: Option<u32>,
}

impl Circumstances {
    fn is_empty(&self) -> bool {
        *self == Circumstances::default()
    }
}

impl Provenance {
    /// `masks` are by column.
    pub fn new<'a>(
        tier: &str,
        masks: impl Iterator<Item = (&'a str, &'a Mask)>,
        conditions: &[Condition],
    ) -> Provenance {
        let masks = masks.filter(|(_, mask)| **mask != Mask::Keep);
        Provenance {
            tier: tier.into(),
            masks: Some(masks.map(|(column, mask)| (column.into(), mask_digest(mask))).collect()),
            conditions: conditions.iter().map(|(_, sql)| short_digest(sql)).collect(),
            circumstances: Circumstances::default(),
        }
    }

    /// What holds of each of these tables, which come with their columns, for a file that has them all.
    pub fn shared(tier: &str, tables: &[(&Provenance, Vec<Name>)]) -> Provenance {
        let mut masks = BTreeMap::from_iter(tables.iter().flat_map(|(it, _)| it.masks.clone()).flatten());
        masks.retain(|column, digest| {
            let mut having =
                tables.iter().filter(|(_, names)| names.iter().any(|it| it.as_str().trim() == column.trim()));
            having.all(|(it, _)| it.masks.as_ref().and_then(|own| own.get(column)) == Some(digest))
        });
        let circumstances = tables.iter().map(|(it, _)| &it.circumstances).max_by_key(|it| it.key.is_some());
        let circumstances = circumstances.cloned().unwrap_or_default();
        Provenance { tier: tier.into(), masks: Some(masks), conditions: Vec::new(), circumstances }
    }

    /// Whether both went through the same masks and subsets, whichever copies wrote them.
    pub fn is_like(&self, other: &Provenance) -> bool {
        (&self.tier, &self.masks, &self.conditions) == (&other.tier, &other.masks, &other.conditions)
    }

    /// For a table whose engine stores its columns under these names.
    pub fn renamed(&self, stored: impl Fn(&str) -> String) -> Provenance {
        let masks =
            self.masks.as_ref().map(|all| all.iter().map(|(column, mask)| (stored(column), mask.clone())).collect());
        Provenance { masks, ..self.clone() }
    }

    /// Whether any of its columns may be masked.
    pub fn is_masked(&self) -> bool {
        self.tier != "raw" && self.masks.as_ref().is_none_or(|masks| !masks.is_empty())
    }

    pub fn masked_columns(&self) -> impl Iterator<Item = &str> {
        self.masks.iter().flatten().map(|(column, _)| column.as_str())
    }

    pub fn has_mask(&self, column: &str, mask: &Mask) -> bool {
        self.masks.as_ref().and_then(|masks| masks.get(column)) == Some(&mask_digest(mask))
    }

    pub fn has_condition(&self, condition: &str) -> bool {
        self.conditions.contains(&short_digest(condition))
    }
}

fn mask_digest(mask: &Mask) -> String {
    let Mask::Sql { default, dialects } = mask else { return short_digest(&mask.to_string()) };
    let expressions = default.iter().chain(dialects.iter().map(|(_, sql)| sql));
    short_digest(&serde_json::json!(Vec::from_iter(expressions)).to_string())
}

/// It only has to notice an edit of the policy, and some engines keep comments short.
fn short_digest(text: &str) -> String {
    crate::digest(text)[..8].into()
}
