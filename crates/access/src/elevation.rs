//! Roles that a login has for a while.
//!
//! Where a membership cannot end by itself, nobody is made a member. A masked view then asks whether its reader has a
//! lease on a role that holds the carrier.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{Code, OnRequest, Problem, TablePattern};
use serde::Serialize;

use crate::{Carried, Carrier, LiveRole, Membership, Model, SELECT};

/// On which a role may be had. Those who may ask, and those who may approve, each hold a carrier.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Terms {
    /// The role's name in the policy.
    pub key: String,
    pub seconds: u64,
    pub requesters: String,
    pub approvers: Option<String>,
}

/// A membership that a request gave, and that ends by itself.
#[derive(Debug, Clone)]
pub struct TimedGrant {
    pub membership: Membership,
    /// The carrier by which its member could ask. Whoever loses that loses the role.
    pub requesters: String,
}

/// What an engine keeps so that logins can be elevated.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Elevation {
    /// Of all that defines it. `None` if it is no longer as `apply` left it.
    pub fingerprint: Option<String>,
    /// The statements that create or restore it. An observed one has none.
    pub definition: Vec<String>,
}

impl<'p> Model<'p> {
    /// With their positions. A masked copy has nothing to lend.
    fn on_request(&self) -> impl Iterator<Item = (usize, &'p OnRequest)> {
        let roles = self.roles.iter().enumerate().filter(|_| !self.is_masked_copy());
        let roles = roles.filter_map(|(index, role)| Some((index, role.rules.on_request.as_ref()?)));
        roles.filter(|(index, _)| !self.requesters_of(*index).is_empty())
    }

    /// The positions of the roles whose holders may ask for this one.
    pub fn requesters_of(&self, role: usize) -> Vec<usize> {
        let from = self.roles[role].rules.on_request.iter().flat_map(|it| &it.from);
        from.filter_map(|key| self.roles.iter().position(|it| it.key == key)).collect()
    }

    /// By the role's position. A carrier's name changes with the terms, which ends the leases that earlier ones gave.
    pub fn terms(&self) -> BTreeMap<usize, Terms> {
        let terms = |(index, it): (usize, &OnRequest)| {
            let (role, seconds, needs_approval) =
                (&self.roles[index], it.max.value.as_secs(), !it.approvers.is_empty());
            let requesters =
                self.carrier_name("asks", &[&role.name, &seconds.to_string(), &needs_approval.to_string()]);
            let approvers = needs_approval.then(|| self.carrier_name("approves", &[&role.name]));
            (index, Terms { key: role.key.into(), seconds, requesters, approvers })
        };
        self.on_request().map(terms).collect()
    }

    /// Those by which the role may ask for others, or approve.
    pub(crate) fn request_carriers(&self, role: &LiveRole) -> Vec<(String, Carrier)> {
        let mut carriers = Vec::new();
        for ((index, rules), Terms { seconds, requesters, approvers, .. }) in
            self.on_request().zip(self.terms().into_values())
        {
            let (name, is_in) = (&self.roles[index].name, |keys: &[String]| keys.iter().any(|it| it == role.key));
            let request = Carried::Request {
                asks_for: name.clone(),
                max: bokashi_policy::spell_duration(std::time::Duration::from_secs(seconds)),
                needs_approval: approvers.is_some(),
            };
            carriers.extend(is_in(&rules.from).then(|| (requesters, Carrier::new(request, None))));
            let approval = Carried::Approval { approves: name.clone() };
            carriers.extend(approvers.filter(|_| is_in(&rules.approvers)).map(|it| (it, Carrier::new(approval, None))));
        }
        carriers
    }

    /// The carriers that a lease can give.
    pub fn lent_carriers(&self) -> BTreeSet<String> {
        let leased = self.on_request().filter(|_| !self.setting.platform.has_timed_grants);
        let held = BTreeSet::from_iter(leased.flat_map(|(role, _)| &self.roles[role].lineage));
        let carriers = held.into_iter().flat_map(|&role| self.own_carriers(role));
        carriers
            .filter(|(_, it)| matches!(it.gives, Carried::Tier { .. } | Carried::Rows { .. }))
            .map(|(name, _)| name)
            .collect()
    }

    /// What the role reads, and some of those who may ask for it do not. They get its masked views, and no rows there.
    pub(crate) fn lent_patterns(&self, role: usize) -> Vec<&'p TablePattern> {
        let reads = |role: usize| self.roles[role].lineage.iter().flat_map(|&held| self.roles[held].read_patterns());
        let has = |requester: &usize, pattern: &TablePattern| {
            reads(*requester).any(|it| it.canonical() == pattern.canonical() || it.includes(pattern))
        };
        let requesters = self.requesters_of(role);
        let leased = reads(role).filter(|_| !self.setting.platform.has_timed_grants);
        leased.filter(|pattern| !requesters.iter().all(|it| has(it, pattern))).collect()
    }

    /// The relations that those match.
    pub(crate) fn lent_relations(&self, role: usize) -> impl Iterator<Item = usize> {
        let patterns = self.lent_patterns(role);
        let is_lent = move |relation: &usize| {
            patterns.iter().any(|it| it.matches(&self.inventory.catalog.tables[*relation].name))
        };
        self.rights[role].relations.keys().copied().filter(is_lent)
    }

    /// Whether the role may query the relation's masked view, for the time when it is elevated.
    pub fn may_borrow(&self, role: usize, relation: usize) -> bool {
        let asks = |&lent: &usize| self.requesters_of(lent).iter().any(|it| self.roles[role].lineage.contains(it));
        self.is_filtered(relation)
            && self
                .on_request()
                .map(|it| it.0)
                .filter(asks)
                .any(|lent| self.lent_relations(lent).any(|it| it == relation))
    }

    /// Only what a masked view gives can end by itself on every engine.
    pub(crate) fn elevation_refusal(&self, index: usize) -> Option<Problem> {
        let LiveRole { key, rules, lineage, .. } = &self.roles[index];
        let (terms, requesters) = (rules.on_request.as_ref()?, self.requesters_of(index));
        let does_more = |&&held: &&usize| {
            let rules = self.roles[held].rules;
            let has_others = rules.privileges.iter().flat_map(|it| &it.1).any(|it| it != SELECT);
            (has_others || !rules.write.is_empty() || !rules.create.is_empty())
                && !requesters.iter().all(|&it| self.roles[it].lineage.contains(&held))
        };
        let is_unfit = |&relation: &usize| self.is_masked_copy() || self.inventory.relations[relation].checks_reader;
        // A tier holds on all the rows that its holder reads, whichever role gives them.
        let spills = |&relation: &usize| {
            let Some(lent) = self.rows_of(&[index], relation) else { return false };
            let reads_others = |&role: &usize| {
                self.can_read(role, relation)
                    && self.rows_of(&[role], relation).is_none_or(|own| own.keys().any(|it| !lent.contains_key(it)))
            };
            let lifts =
                |column| self.is_secret(relation, column) && self.tier_of_column(&[index], relation, column).is_some();
            !lent.is_empty() && requesters.iter().any(reads_others) && (0..self.classes[relation].len()).any(lifts)
        };
        let (problem, help) =
            if let Some(&holder) = requesters.iter().find(|&&it| self.roles[it].lineage.contains(&index)) {
                (
                    format!("`{}` has it all the time", self.roles[holder].key),
                    "take that out of `from`, or do not let it inherit this role",
                )
            } else if let Some(&held) = lineage.iter().find(does_more) {
                (
                    format!("`{}` does more than read, and only reading can be lent", self.roles[held].key),
                    "keep to `tier`, `sees`, `read` and `rows`",
                )
            } else if let Some(relation) = self.filtered.iter().copied().find(spills) {
                (
                    format!(
                        "its tier would hold beyond its `rows`, on all that `from` reads of `{}`",
                        self.inventory.relations[relation].path
                    ),
                    "give the roles of `from` the same `rows`, or lend the tier without `rows`",
                )
            } else {
                let path = &self.inventory.relations[self.lent_relations(index).find(is_unfit)?].path;
                (
                    format!("no masked view can lend `{path}` here"),
                    "let the roles of `from` read that, or limit this one with `targets`",
                )
            };
        Some(
            Code::UnsafeGrant
                .error(format!("the role `{key}` cannot be had on request: {problem}"))
                .at(&terms.span)
                .help(help),
        )
    }
}
