//! A lease must give what its role has, and nothing once it has expired.

use bokashi_connector::prober::TrialLease;
use bokashi_policy::Problem;

use super::logins::RoleCombination;
use super::tally::Gap;
use super::values::Viewer;
use super::{Tally, Verifier};

impl<'a> Verifier<'a> {
    /// One for each role that may ask for `lent`.
    pub(super) fn trial_leases(&self, lent: usize, has_expired: bool) -> Vec<TrialLease<'a>> {
        let (roles, terms) = (&self.model.roles, &self.terms[&lent]);
        let lease = |holder: usize| TrialLease {
            holder: &roles[holder].name,
            role: &roles[lent].name,
            requesters: &terms.requesters,
            has_expired,
        };
        self.model.requesters_of(lent).into_iter().map(lease).collect()
    }

    /// Reads the relations as each role that may ask for another, while it has that.
    pub(super) fn check_elevated(&self, relations: &[usize], tally: &mut Tally) -> Result<(), Problem> {
        // A timed grant gives the role itself, which is checked as any other is.
        let has_leases = !self.model.setting.platform.has_timed_grants;
        for &lent in self.terms.keys().filter(|_| has_leases && !relations.is_empty()) {
            let pairs = Vec::from_iter(self.model.requesters_of(lent).into_iter().map(|holder| [holder, lent]));
            let mixes = Vec::from_iter(pairs.iter().map(|roles| RoleCombination { roles, logins: Vec::new() }));
            let viewers =
                Vec::from_iter(pairs.iter().map(|roles| Viewer::Login(&self.model.roles[roles[0]].name, roles)));
            if self.prober.begin_with(&self.own_roles(), &self.trial_leases(lent, false))? {
                self.check_values(relations, (&viewers, &mixes), tally)?;
            } else {
                let reason =
                    "no lease on it can be tried here: that takes the rights of the database's owner, on a primary";
                tally.gap(Gap::Partial, [lent], format!("role {}", self.model.roles[lent].name), reason);
            }
            self.prober.end()?;
        }
        Ok(())
    }
}
