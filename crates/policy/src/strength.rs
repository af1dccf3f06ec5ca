//! How much a mask shows, beside another.

use bokashi_mask::{Mask, Unit};
use serde::{Deserialize, Serialize};

const FIXED: u8 = 1;
const KEYED: u8 = 2;
const KEPT: u8 = 6;

/// A mask as it is stored beside its view, to be compared with the next. Later releases must go on reading it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Strength {
    mask: String,
    /// Greater shows more.
    rank: u8,
    /// Among masks of one name, each number is greater the more is shown. For `when`, its branches' ranks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extents: Vec<f64>,
}

impl Strength {
    pub fn of(mask: &Mask) -> Strength {
        let (rank, extents) = match mask {
            Mask::Nullify => (0, vec![]),
            Mask::Redact | Mask::Constant(_) => (FIXED, vec![]),
            Mask::Hash { .. } | Mask::Permute | Mask::Fake { .. } | Mask::Template(_) => (KEYED, vec![]),
            Mask::Partial { first, last, .. } | Mask::Scramble { first, last, .. } => {
                (3, vec![f64::from(*first), f64::from(*last)])
            }
            Mask::Email => (3, vec![]),
            Mask::Truncate(unit) => (3, vec![Unit::ALL.iter().take_while(|it| *it != unit).count() as f64]),
            Mask::Bucket(size) => (3, vec![-size.to_string().parse::<f64>().unwrap_or_default()]),
            Mask::Shift { days, .. } => (3, vec![-f64::from(*days)]),
            Mask::Digest { length, .. } => (4, vec![f64::from(*length)]),
            Mask::Json { .. } | Mask::Scrub(_) | Mask::Sql { .. } => (5, vec![]),
            Mask::When { branches, .. } => (5, branches.iter().map(|it| f64::from(Strength::of(it).rank)).collect()),
            Mask::Keep => (KEPT, vec![]),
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

    pub fn is_keyed(&self) -> bool {
        self.rank == KEYED || self.mask.starts_with("shift") || self.branch_ranks().any(|it| it == KEYED)
    }

    fn branch_ranks(&self) -> impl Iterator<Item = u8> {
        self.extents.iter().filter(|_| self.mask.starts_with("when(")).map(|rank| *rank as u8)
    }

    /// Where two masks cannot be compared, the new one counts as weaker.
    pub fn is_weaker_than(&self, old: &Strength) -> bool {
        let is_same_kind = self.mask.split('(').next() == old.mask.split('(').next() && !self.extents.is_empty();
        match self.rank {
            _ if self.mask == old.mask => false,
            // Any row may go from the strongest branch of one to the weakest of the other.
            _ if self.branch_ranks().chain(old.branch_ranks()).next().is_some() => {
                let new = self.branch_ranks().max().unwrap_or(self.rank);
                let old = old.branch_ranks().min().unwrap_or(old.rank);
                new > old || (new == old && new > KEYED && new < KEPT)
            }
            rank if rank != old.rank || rank <= KEYED => rank > old.rank,
            _ if is_same_kind => self.extents.iter().zip(&old.extents).any(|(new, old)| new > old),
            _ => true,
        }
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
        let condition = crate::parse_predicate("consent").unwrap();
        let when = |then: Mask| Mask::When { condition: condition.clone(), branches: [then, Mask::Redact].into() };
        let is_weaker = |new: &Mask, old: &Mask| Strength::of(new).is_weaker_than(&Strength::of(old));
        for (strong, weak) in [
            (Mask::Nullify, Mask::Redact),
            (Mask::Redact, when(Mask::Keep)),
            (when(Mask::Keep), Mask::Keep),
            (Mask::Redact, hash.clone()),
            (hash, Mask::Email),
            (Mask::Email, Mask::Keep),
            (partial(1, 0), partial(2, 0)),
            (Mask::Truncate(Unit::Year), Mask::Truncate(Unit::Month)),
            (Mask::Bucket(Decimal::whole(10)), Mask::Bucket(Decimal::whole(5))),
        ] {
            assert!(is_weaker(&weak, &strong) && !is_weaker(&strong, &weak) && !is_weaker(&weak, &weak), "{weak}");
        }
        for (one, other) in [
            (partial(3, 0), partial(0, 1)),
            (partial(1, 0), Mask::Email),
            (sql("1"), sql("val")),
            (when(Mask::Keep), Mask::Email),
        ] {
            assert!(is_weaker(&one, &other) && is_weaker(&other, &one), "{one}");
        }
    }
}
