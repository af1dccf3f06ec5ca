//! What has been proved so far, what has been disproved, and what could not be asked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bokashi_access::{Finding, FindingKind, Model, Observed};
use serde::Serialize;

use super::Request;

pub const PASSED: &str = "passed";
pub const FAILED: &str = "failed";
pub const PARTLY_CHECKED: &str = "partly checked";
pub const NOT_CHECKED: &str = "not checked";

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
    /// Whether the run fails for it.
    pub fails: bool,
}

/// How much was missed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// There is nothing that could leak.
    Nothing,
    /// It was looked at, but not as closely as the rest.
    Partial,
    Unseen,
    /// All of a role, which nobody can accept.
    Role,
}

pub struct Tally {
    pub roles: Vec<RoleReport>,
    pub findings: Vec<Finding>,
    /// For each login whose roles were tried together, the login as which they were.
    pub asked: BTreeMap<String, String>,
    /// So that a column that is sampled twice is reported once.
    said: HashSet<String>,
    unchecked: BTreeMap<(String, String, Gap), BTreeSet<String>>,
}

impl RoleReport {
    pub fn is_unchecked(&self) -> bool {
        self.columns + self.allowed + self.denied == 0
    }
}

/// Whether a subject is the relation, or one of its columns.
pub fn is_within(subject: &str, object: &str) -> bool {
    object.contains('.') && subject.strip_prefix(object).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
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
        let (findings, asked, said, unchecked) = Default::default();
        Tally { roles: roles.collect(), findings, asked, said, unchecked }
    }

    pub fn absorb(&mut self, other: Tally) {
        for (report, more) in self.roles.iter_mut().zip(other.roles) {
            report.columns += more.columns;
            report.allowed += more.allowed;
            report.denied += more.denied;
        }
        self.findings.extend(other.findings.into_iter().filter(|it| self.said.insert(it.message.clone())));
        self.asked.extend(other.asked);
        other.unchecked.into_iter().for_each(|(gap, roles)| self.unchecked.entry(gap).or_default().extend(roles));
    }

    /// `predicate` follows the role's name.
    pub fn find(&mut self, kind: FindingKind, role: usize, object: impl ToString, predicate: String) {
        self.find_for(kind, &self.roles[role].role.clone(), object, predicate);
    }

    pub fn find_for(&mut self, kind: FindingKind, role: &str, object: impl ToString, predicate: String) {
        let message = format!("`{role}` {predicate}");
        if self.said.insert(message.clone()) {
            self.findings.push(Finding { kind, role: role.into(), object: object.to_string(), message });
        }
    }

    pub fn gap(&mut self, gap: Gap, roles: impl IntoIterator<Item = usize>, subject: impl ToString, reason: &str) {
        let names = roles.into_iter().map(|role| self.roles[role].role.clone());
        self.unchecked.entry((subject.to_string(), reason.into(), gap)).or_default().extend(names);
    }

    pub fn cannot_assume(&mut self, role: usize, model: &Model, observed: &Observed) {
        let (described, operator) = (&model.roles[role], &observed.operator);
        let (gap, reason) = match observed.principals.contains_key(&described.name) {
            true if described.is_raw() && described.scope.is_none() => {
                (Gap::Nothing, "the policy gives it nothing to read, and hides nothing from it".into())
            }
            true => (
                Gap::Role,
                format!("`{operator}` may not assume it; grant it to `{operator}`, or verify as one of its members"),
            ),
            false => (Gap::Role, "it does not exist yet".into()),
        };
        self.gap(gap, [role], format!("role {}", described.name), &reason);
    }

    pub fn finish(mut self, findings: &[Finding], request: &Request) -> (Vec<RoleReport>, Vec<Unchecked>) {
        for report in &mut self.roles {
            report.result = match () {
                _ if findings.iter().any(|finding| finding.role == report.role) => FAILED,
                _ if report.is_unchecked() => NOT_CHECKED,
                _ if self.unchecked.values().any(|roles| roles.contains(&report.role)) => PARTLY_CHECKED,
                _ => PASSED,
            };
        }
        let unchecked = self.unchecked.into_iter().map(|((subject, reason, gap), roles)| {
            let fails = match gap {
                Gap::Role => true,
                _ if request.accept.iter().any(|object| is_within(&subject, object)) => false,
                Gap::Unseen => true,
                Gap::Partial => request.is_strict,
                Gap::Nothing => false,
            };
            Unchecked { subject, reason, roles, fails }
        });
        (self.roles, unchecked.collect())
    }
}
