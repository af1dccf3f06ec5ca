//! A single word, number or date could be anyone's. Those count only where a column of the copy is made of them.

use bokashi_connector::sample::{SampledColumn, digest_of};
use bokashi_mask::{Conventions, DateOrder, Mask, Type, Value, parse_as};
use bokashi_scan::information;

use super::hunt::{Outcome, Tagged};
use super::made_up::MadeUp;
use super::pairs::Pairs;

/// So many shared values are no accident in the tagged column's own copy, and so many in any other column.
const FEWEST: [usize; 2] = [3, 20];
/// Values that fill more than one part in so many of their range would match any others.
const SPARSEST: f64 = 20.0;

fn magnitude(value: &str) -> Option<f64> {
    let conventions = Conventions { date_order: Some(DateOrder::DayFirst), ..Conventions::default() };
    value.parse().ok().or_else(|| match parse_as(value, &Type::Date, conventions) {
        Ok(Value::Date { days }) => Some(days.into()),
        _ => None,
    })
}

impl Tagged {
    /// Whether other values of the same form would be mostly among its own.
    pub fn is_dense(&self) -> bool {
        let (values, needed) = (&self.sampled.values, self.sampled.distinct() as f64 * SPARSEST);
        match values.iter().map(|it| magnitude(it)).collect::<Option<Vec<_>>>() {
            Some(all) if all.iter().any(|it| it.fract() != 0.0) => false,
            Some(all) => {
                all.iter().copied().fold(f64::MIN, f64::max) - all.iter().copied().fold(f64::MAX, f64::min) < needed
            }
            None => values.iter().filter(|it| information(it) < needed.log2()).count() * 2 > values.len(),
        }
    }

    /// Countries, ranks and the like are also in tables that list them.
    pub fn is_category(&self) -> bool {
        !self.nature.holds_names && self.sampled.distinct() * 2 < self.sampled.filled
    }

    /// How many of the values it has, and of how many that can be told.
    fn shares(&self, digests: &[u64]) -> (usize, usize) {
        let comparable = || digests.iter().filter(|it| self.sampled.would_keep(**it));
        (comparable().filter(|it| self.sampled.digests.binary_search(it).is_ok()).count(), comparable().count())
    }
}

pub fn compare(pairs: &Pairs, Outcome { tagged, searched, finds, .. }: &mut Outcome) {
    let standings = Vec::from_iter(tagged.iter().map(|it| (it.is_dense(), it.is_category())));
    for (at, place) in searched.iter().enumerate() {
        let Some((id, sampled)) = &place.column else { continue };
        let is_excused = |value: &&String| matches!(place.made_up, MadeUp::Matching(_)) && place.made_up.covers(value);
        let digests = Vec::from_iter(sampled.values.iter().filter(|it| !is_excused(it)).map(|it| digest_of(it)));
        let (origin, is_clear) = (pairs.origin(*id), matches!(place.made_up, MadeUp::None));
        for (source, (column, &(is_dense, is_category))) in tagged.iter().zip(&standings).enumerate() {
            let is_own = origin == Some(column.id);
            if pairs.keeping(column.id).is_some() || (!is_own && (is_dense || is_category || !is_clear)) {
                continue;
            }
            let (shared, comparable) = column.shares(&digests);
            let is_copied = match pairs.mask(column.id).filter(|_| is_own) {
                Some(mask) if shows_no_mask(sampled, mask) => shared >= if *mask == Mask::Nullify { 1 } else { 2 },
                Some(mask) => mask.is_keyed() && !is_dense && shared >= FEWEST[0],
                None => shared >= FEWEST[1],
            };
            if is_copied && shared * 5 >= comparable * 4 {
                finds.entry((at, source)).or_insert(shared);
            }
        }
    }
}

fn shows_no_mask(sampled: &SampledColumn, mask: &Mask) -> bool {
    !sampled.values.is_empty() && !sampled.could_come_from(mask)
}
