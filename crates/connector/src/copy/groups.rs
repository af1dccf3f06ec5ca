//! Which rows must lose how many of their quasi-identifiers, so that every group is large enough.
//!
//! A group is the rows that share all their quasi-identifiers. Those of a small group lose the column with the most
//! values first, and then the next, until they are among enough others.

use std::collections::HashMap;

/// A blank cell among the digests of the others.
pub(super) const BLANK: u64 = 0;

/// Rows that cannot be told apart, and so share their fate.
pub(super) struct Unit {
    pub identity: u64,
    pub combination: u32,
    pub rows: u32,
    /// How many of its columns are blanked.
    pub losses: u8,
}

#[derive(Default)]
pub(super) struct Census {
    /// The digests of a row's masked cells, and a number for them.
    combinations: HashMap<Box<[u64]>, u32>,
    pub units: Vec<Unit>,
}

impl Census {
    pub fn count(&mut self, identity: u64, cells: &[u64]) {
        let next = self.combinations.len() as u32;
        let known = self.combinations.get(cells).copied();
        let combination = known.unwrap_or_else(|| *self.combinations.entry(cells.into()).or_insert(next));
        self.units.push(Unit { identity, combination, rows: 1, losses: 0 });
    }

    /// Sets each unit's losses, and returns the columns in the order in which they are lost. The order of the rows plays no part.
    pub fn settle(&mut self, width: usize, fewest: u64) -> Vec<usize> {
        self.units.sort_unstable_by_key(|it| it.identity);
        self.units.dedup_by(|next, first| {
            first.rows += if next.identity == first.identity { next.rows } else { 0 };
            next.identity == first.identity
        });
        let mut cells = vec![Box::<[u64]>::default(); self.combinations.len()];
        self.combinations.drain().for_each(|(own, number)| cells[number as usize] = own);
        let mut order = Vec::from_iter(0..width);
        order.sort_by_cached_key(|&at| {
            std::cmp::Reverse(std::collections::HashSet::<u64>::from_iter(cells.iter().map(|it| it[at])).len())
        });
        let (mut rows, mut losses) = (vec![0; cells.len()], vec![0; cells.len()]);
        self.units.iter().for_each(|it| rows[it.combination as usize] += u64::from(it.rows));
        for (&column, loss) in order.iter().zip(1..) {
            let sizes = group_sizes(&cells, &rows);
            for at in (0..cells.len()).filter(|&at| sizes[at] < fewest) {
                (cells[at][column], losses[at]) = (BLANK, loss);
            }
        }
        self.units.iter_mut().for_each(|it| it.losses = losses[it.combination as usize]);
        self.fill_blank_group(&cells, group_sizes(&cells, &rows), fewest);
        order
    }

    /// A few rows that have lost everything would stand out by that, so others join them.
    fn fill_blank_group(&mut self, cells: &[Box<[u64]>], sizes: Vec<u64>, fewest: u64) {
        let Some(mut lacking) = sizes.iter().find(|it| **it < fewest).map(|it| fewest - it) else { return };
        let is_donor = |unit: &&mut Unit| sizes[unit.combination as usize] >= fewest;
        let (all, mut given) = (cells[0].len() as u8, HashMap::<&[u64], u64>::new());
        for unit in self.units.iter_mut().filter(is_donor) {
            let (at, rows) = (unit.combination as usize, u64::from(unit.rows));
            let given = given.entry(&cells[at]).or_default();
            if lacking > 0 && sizes[at] - *given - rows >= fewest {
                (unit.losses, *given, lacking) = (all, *given + rows, lacking.saturating_sub(rows));
            }
        }
        // No group has rows to spare, so the smallest goes whole.
        let smallest =
            (0..cells.len()).filter(|&at| lacking > 0 && sizes[at] >= fewest).min_by_key(|&at| (sizes[at], &cells[at]));
        for unit in
            self.units.iter_mut().filter(|it| smallest.is_some_and(|at| cells[at] == cells[it.combination as usize]))
        {
            unit.losses = all;
        }
    }
}

/// For each combination, the rows of all that equal it by now.
fn group_sizes(cells: &[Box<[u64]>], rows: &[u64]) -> Vec<u64> {
    let mut sizes = HashMap::<&[u64], u64>::new();
    cells.iter().zip(rows).for_each(|(cells, rows)| *sizes.entry(cells).or_default() += rows);
    cells.iter().map(|it| sizes[&**it]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{BLANK, Census, HashMap};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_every_group_is_large_enough(rows in prop::collection::vec([0..3u64, 0..5, 0..2, 0..4], 0..80), fewest in 2..7usize) {
            let (mut census, identity) = (Census::default(), |row: &[u64; 4]| row.iter().fold(0, |all, it| all * 8 + it));
            rows.iter().for_each(|row| census.count(identity(row), &row[..3]));
            let (order, mut sizes) = (census.settle(3, fewest as u64), HashMap::<_, usize>::new());
            for mut row in rows.clone() {
                let losses = census.units.iter().find(|it| it.identity == identity(&row)).unwrap().losses;
                order[..losses.into()].iter().for_each(|&at| row[at] = BLANK);
                *sizes.entry(row[..3].to_vec()).or_default() += 1;
            }
            prop_assert!(sizes.values().all(|it| *it >= fewest.min(rows.len())), "{sizes:?}");
        }
    }
}
