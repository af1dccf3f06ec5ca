//! What has been proved so far, what has been disproved, and what could not be asked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bokashi_policy::access::{Finding, FindingKind, Model, Observed};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct RoleReport {
    pub role: String,
    pub tier: Option<String>,
    /// `passed`, `failed`, `partly checked` or `not checked`.
    pub result: &'static str,
    /// The columns whose sampled values were the right ones.
    pub columns: usize,
    /// The reads and writes that were rightly allowed.
    pub allowed: usize,
    pub denied: usize,
}

#[derive(Debug, Serialize)]
pub struct Unchecked {
    /// A role, a relation or a column.
    pub subject: String,
    pub reason: String,
    pub roles: BTreeSet<String>,
}

pub struct Tally {
    pub roles: Vec<RoleReport>,
    pub findings: Vec<Finding>,
    /// So that a column that is sampled twice is reported once.
    said: HashSet<String>,
    unchecked: BTreeMap<(String, String), BTreeSet<String>>,
}

impl RoleReport {
    pub fn is_unchecked(&self) -> bool {
        self.columns + self.allowed + self.denied == 0
    }
}

impl Tally {
    pub fn new(model: &Model) -> Tally {
        let roles = model.roles.iter().map(|role| RoleReport {
            role: role.name.clone(),
            tier: role.tier.map(|tier| model.policy.tier_name(tier).into()),
            result: "",
            columns: 0,
            allowed: 0,
            denied: 0,
        });
        Tally { roles: roles.collect(), findings: Vec::new(), said: HashSet::new(), unchecked: BTreeMap::new() }
    }

    /// `predicate` follows the role's name.
    pub fn find(&mut self, kind: FindingKind, role: usize, object: impl ToString, predicate: String) {
        let role = self.roles[role].role.clone();
        let message = format!("`{role}` {predicate}");
        if self.said.insert(message.clone()) {
            self.findings.push(Finding { kind, role, object: object.to_string(), message });
        }
    }

    pub fn skip(&mut self, role: usize, subject: impl ToString, reason: &str) {
        self.unchecked.entry((subject.to_string(), reason.into())).or_default().insert(self.roles[role].role.clone());
    }

    pub fn cannot_assume(&mut self, role: usize, observed: &Observed) {
        let (name, operator) = (self.roles[role].role.clone(), &observed.operator);
        let reason = match observed.principals.contains_key(&name) {
            true => {
                format!("`{operator}` may not assume it; grant it to `{operator}`, or verify as one of its members")
            }
            false => "it does not exist yet".into(),
        };
        self.skip(role, format!("role {name}"), &reason);
    }

    pub fn finish(mut self, findings: &[Finding]) -> (Vec<RoleReport>, Vec<Unchecked>) {
        for report in &mut self.roles {
            report.result = match () {
                _ if findings.iter().any(|finding| finding.role == report.role) => "failed",
                _ if report.is_unchecked() => "not checked",
                _ if self.unchecked.values().any(|roles| roles.contains(&report.role)) => "partly checked",
                _ => "passed",
            };
        }
        let unchecked =
            self.unchecked.into_iter().map(|((subject, reason), roles)| Unchecked { subject, reason, roles });
        (self.roles, unchecked.collect())
    }
}
