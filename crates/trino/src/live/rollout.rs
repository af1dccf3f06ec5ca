//! Replaces the rules file, and waits until the cluster applies it.

use std::time::Instant;

use bokashi_policy::{Code, Problem};
use serde_json::Value as Json;

use super::ledger::Ledger;
use super::{Cluster, POLL, rules};

/// A planned change of the file.
#[derive(Clone)]
pub(super) struct Rewrite {
    /// That of the ledger on which the plan was made.
    pub stamp: Option<String>,
    pub ledger: Option<Ledger>,
    /// With their sections, the rules that stay as the user's own.
    pub handed_over: Vec<(&'static str, Json)>,
}

impl Cluster {
    /// Whether the rules that the cluster applies have this ledger's stamp, or like it have none.
    pub(super) fn is_in_force(&self, ledger: Option<&Ledger>) -> Result<bool, Problem> {
        let query = rules::stamp_query(self.catalog());
        let served = match self.session.attempt(&query, &|_| false)? {
            Ok(rows) => rows.into_iter().flatten().flatten().next(),
            Err(refusal) if refusal.name == "PERMISSION_DENIED" => None,
            Err(refusal) => return Err(refusal.problem),
        };
        Ok(served.as_ref() == ledger.map(|it| &it.stamp))
    }

    pub(super) fn await_cluster(&self) -> Result<(), Problem> {
        let started = Instant::now();
        loop {
            let contents = self.file.read()?;
            // Then nobody knows what there is to take away, and no wait would help.
            if contents.unrecorded.contains(self.catalog()) {
                return Err(self.lost_record(self.catalog()));
            }
            if self.is_in_force(contents.ledgers.get(self.catalog()))? {
                return Ok(());
            }
            if started.elapsed() >= self.address.live.wait {
                self.has_given_up.set(true);
                return Err(self.not_in_force());
            }
            std::thread::sleep(POLL.max(started.elapsed() / 10));
        }
    }

    pub(super) fn lost_record(&self, catalog: &str) -> Problem {
        Code::MalformedFile
            .error(format!("{} has lost bokashi's record for `{catalog}`", self.file))
            .help("restore the file, or apply that catalog's whole policy again")
    }

    pub(super) fn not_in_force(&self) -> Problem {
        Code::Drift
            .error(format!(
                "{} is written, but the cluster has not picked it up, so its earlier rules still hold",
                self.file
            ))
            .help(
                "check that `security.config-file` names this file, and set `security.refresh-period` or restart the \
                coordinator; `wait=5m` in the URL waits longer",
            )
    }

    pub(super) fn rewrite(&self, Rewrite { stamp, ledger, handed_over }: Rewrite) -> Result<(), Problem> {
        let mut contents = self.file.read()?;
        let old = contents.ledgers.remove(self.catalog());
        if old.map(|it| it.stamp) != stamp {
            return Err(Code::ChangedMeanwhile
                .error(format!("another run changed {}", self.file))
                .help("run it again"));
        }
        let stamp = bokashi_connector::key::drawn()?.fingerprint();
        contents.ledgers.extend(ledger.map(|it| (self.catalog().into(), Ledger { stamp, ..it })));
        handed_over.into_iter().for_each(|(section, rule)| contents.hand_over(section, rule));
        self.file.write(&contents)?;
        self.await_cluster()
    }
}
