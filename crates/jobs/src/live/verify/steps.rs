//! Splits the questions into steps, which several connections can take side by side.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use bokashi_connector::prober::AccessProber;
use bokashi_connector::{locked, parallel};
use bokashi_policy::Problem;

use super::logins::RoleCombination;
use super::{Limits, SearchReport, Tally, Verifier};

/// So many relations are read in one transaction, which bounds its locks and its age.
const BATCH: usize = 100;
/// The server has other work to do.
const MOST_CONNECTIONS: usize = 4;

enum Step<'a> {
    /// The empty one is the key's.
    Batch(&'a [usize]),
    Search,
}

impl<'a> Verifier<'a> {
    /// The tally gets the steps' results in their order, whichever connection took them.
    pub(super) fn take_steps(
        &self,
        (relations, mixes): (&[usize], &[RoleCombination<'a>]),
        limits: Limits,
        tally: &mut Tally,
    ) -> Result<SearchReport, Problem> {
        let batches = [&[][..]].into_iter().chain(relations.chunks(BATCH)).map(Step::Batch);
        let pending = Mutex::new(VecDeque::from_iter(batches.chain([Step::Search]).enumerate()));
        let (done, search) = (Mutex::new(BTreeMap::new()), Mutex::new(SearchReport::default()));
        let Verifier { model, observed, readers, terms, ref key, rows, .. } = *self;
        // The further connections start from the end, since the search is the longest step.
        let work = |prober: &dyn AccessProber, is_own: bool| {
            let verifier = Verifier { prober, model, observed, readers, terms, key: key.clone(), rows };
            let next = || if is_own { locked(&pending).pop_front() } else { locked(&pending).pop_back() };
            while let Some((at, step)) = next() {
                let mut tally = Tally::new(model);
                let outcome = match step {
                    Step::Batch(batch) => verifier
                        .check(batch, mixes, &mut tally)
                        .and_then(|()| verifier.check_elevated(batch, &mut tally)),
                    Step::Search => verifier.search(limits, &mut tally).map(|report| *locked(&search) = report),
                };
                if outcome.is_err() {
                    locked(&pending).clear();
                }
                locked(&done).insert(at, outcome.map(|()| tally));
            }
        };
        let further = relations.len().div_ceil(BATCH).min(parallel::cores()).min(MOST_CONNECTIONS).saturating_sub(1);
        self.prober.side_by_side(&self.borrowed(mixes), further, &|| work(self.prober, true), &|it| work(it, false))?;
        for outcome in std::mem::take(&mut *locked(&done)).into_values() {
            tally.absorb(outcome?);
        }
        Ok(std::mem::take(&mut *locked(&search)))
    }
}
