//! The policy's roles as one target has them.

use std::collections::BTreeSet;

use super::{Platform, Setting};
use crate::{Policy, Problem, Role, Tier};

#[derive(Debug)]
pub struct LiveRole<'p> {
    /// Its name in the policy.
    pub key: &'p str,
    /// Its name on the server.
    pub name: String,
    pub rules: &'p Role,
    /// The most revealing of its own and those that it inherits.
    pub tier: Option<Tier>,
    /// Positions of the roles that it inherits directly.
    pub parents: Vec<usize>,
    /// Itself, and every role that it inherits.
    pub lineage: BTreeSet<usize>,
    /// The roles that it joins. An external role's members are never changed, so what such a
    /// parent has is granted anew.
    pub(super) joins: Vec<usize>,
    /// Who holds it, apart from the policy's roles.
    pub members: Vec<String>,
}

impl LiveRole<'_> {
    pub fn is_raw(&self) -> bool {
        self.tier == Some(Tier::RAW)
    }
}

pub(super) fn resolve<'p>(policy: &'p Policy, setting: &Setting) -> Result<Vec<LiveRole<'p>>, Problem> {
    let mut present: Vec<(&str, &Role)> = Vec::new();
    for (key, role) in &policy.roles {
        let role = role.as_ref().map_err(Problem::clone)?;
        if role.targets.as_ref().is_none_or(|targets| targets.iter().any(|it| Some(it) == setting.target.as_ref())) {
            present.push((key, role));
        }
    }
    let holders = |role: &'p Role| role.members.iter().chain(&role.granted_to);
    let is_key = |name: &str| policy.roles.iter().any(|(key, _)| key == name);
    let parents_of = |(key, role): &(&str, &Role)| -> Vec<usize> {
        let is_parent = |(other, rules): (&str, &'p Role)| {
            role.inherits.iter().any(|it| it.value == other) || holders(rules).any(|member| member == key)
        };
        (0..present.len()).filter(|&other| is_parent(present[other])).collect()
    };
    let parents: Vec<Vec<usize>> = present.iter().map(parents_of).collect();
    let is_external = |role: usize| present[role].1.external;

    let (mut roles, Platform { spell, user_prefix, .. }) = (Vec::new(), setting.platform);
    for (index, &(key, rules)) in present.iter().enumerate() {
        let mut lineage = ancestors(&parents, index, |_| true);
        if !lineage.insert(index) {
            return Err(Problem::error(format!("the role `{key}` comes to hold itself through `members`"))
                .help("remove a role from `members`"));
        }
        roles.push(LiveRole {
            key,
            name: if rules.external { spell(key) } else { format!("{}{}", spell(&setting.role_prefix), spell(key)) },
            rules,
            tier: lineage.iter().filter_map(|&role| present[role].1.tier).min(),
            parents: parents[index].clone(),
            lineage,
            joins: ancestors(&parents, index, is_external).into_iter().filter(|&role| !is_external(role)).collect(),
            members: (rules.members.iter().map(|name| (user_prefix, name)))
                .chain(rules.granted_to.iter().map(|name| ("", name)))
                .filter(|(_, name)| !is_key(name))
                .map(|(prefix, name)| format!("{prefix}{}", spell(name)))
                .collect(),
        });
    }
    Ok(roles)
}

/// The role's parents, and theirs wherever `goes_on` allows.
fn ancestors(parents: &[Vec<usize>], role: usize, goes_on: impl Fn(usize) -> bool) -> BTreeSet<usize> {
    let (mut found, mut pending) = (BTreeSet::new(), parents[role].clone());
    while let Some(next) = pending.pop() {
        if found.insert(next) && goes_on(next) {
            pending.extend(&parents[next]);
        }
    }
    found
}
