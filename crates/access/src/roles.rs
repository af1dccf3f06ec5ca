//! The policy's roles as one target has them.

use std::collections::BTreeSet;

use crate::{Platform, SELECT, Setting};
use bokashi_policy::{Code, Policy, Problem, Role, TableName, TablePattern, TagId, Tier};

#[derive(Debug)]
pub struct LiveRole<'p> {
    /// Its name in the policy.
    pub key: &'p str,
    /// Its name on the server.
    pub name: String,
    pub rules: &'p Role,
    /// The most revealing of its own and those that it inherits. Each holds only within its role's scope.
    pub tier: Option<Tier>,
    /// Where its own `tier` holds: on what it reads or builds, with what it inherits. `None` if it names no table, and
    /// so lifts all that its holder reads.
    pub scope: Option<Vec<&'p TablePattern>>,
    /// Positions of the roles that it inherits directly.
    pub parents: Vec<usize>,
    /// Itself, and every role that it inherits.
    pub lineage: BTreeSet<usize>,
    /// The roles that it joins. An external role's members are never changed, so what such a
    /// parent has is granted anew.
    pub(crate) joins: Vec<usize>,
    /// Who holds it, apart from the policy's roles.
    pub members: Vec<String>,
}

impl<'p> LiveRole<'p> {
    /// Whether it has tier `raw` on anything.
    pub fn is_raw(&self) -> bool {
        self.tier == Some(Tier::RAW)
    }

    /// Whether its own `rows` hold it to a part of some table.
    pub(crate) fn has_conditions(&self) -> bool {
        self.rules.rows.iter().any(|it| it.condition.is_some())
    }

    /// Its own `tier`, and what it `sees` of single tags.
    pub(crate) fn tiers(&self) -> impl Iterator<Item = (Option<TagId>, Tier)> + use<'p> {
        let sees = self.rules.sees.iter().map(|(tag, tier)| (Some(tag.value), *tier));
        self.rules.tier.map(|tier| (None, tier)).into_iter().chain(sees)
    }

    /// Its own, without those that it inherits.
    pub(crate) fn read_patterns(&self) -> impl Iterator<Item = &'p TablePattern> + use<'p> {
        read_by(self.rules)
    }

    pub(crate) fn reads(&self, table: &TableName) -> bool {
        self.read_patterns().any(|pattern| pattern.matches(table))
    }

    pub(crate) fn scope_has(&self, table: &TableName) -> bool {
        self.scope.as_ref().is_none_or(|patterns| patterns.iter().any(|it| it.matches(table)))
    }
}

pub(crate) fn resolve<'p>(policy: &'p Policy, setting: &Setting) -> Result<Vec<LiveRole<'p>>, Problem> {
    let all = policy.roles.iter().map(|(key, role)| Ok((key.as_str(), role.as_ref().map_err(Problem::clone)?)));
    let all = all.collect::<Result<Vec<(&str, &Role)>, Problem>>()?;
    let is_here = |(_, role): &(&str, &Role)| {
        role.targets.as_ref().is_none_or(|targets| targets.iter().any(|it| Some(it) == setting.target.as_ref()))
    };
    let present = Vec::from_iter(all.iter().copied().filter(is_here));
    let is_key = |name: &str| policy.roles.iter().any(|(key, _)| key == name);
    let (parents, lifting) = (parents_among(&present), lifting(&all));
    let is_external = |role: usize| present[role].1.external;

    let (mut roles, Platform { spell, user_prefix, .. }) = (Vec::new(), setting.platform);
    for (index, &(key, rules)) in present.iter().enumerate() {
        let mut lineage = ancestors(&parents, index, |_| true);
        if !lineage.insert(index) {
            return Err(Code::InvalidPolicy
                .error(format!("the role `{key}` comes to hold itself through `members`"))
                .help("remove a role from `members`"));
        }
        roles.push(LiveRole {
            key,
            name: if rules.external { spell(key) } else { format!("{}{}", spell(&setting.role_prefix), spell(key)) },
            rules,
            tier: lineage.iter().filter_map(|&role| present[role].1.tier).min(),
            scope: (!lifting.contains(key))
                .then(|| lineage.iter().flat_map(|&it| read_or_built(present[it].1)).collect()),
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

/// For each role, the positions of those that it inherits directly.
fn parents_among(roles: &[(&str, &Role)]) -> Vec<Vec<usize>> {
    let parents_of = |(key, role): &(&str, &Role)| -> Vec<usize> {
        let is_parent = |(other, rules): (&str, &Role)| {
            let mut holders = rules.members.iter().chain(&rules.granted_to);
            role.inherits.iter().any(|it| it.value == other) || holders.any(|member| member == key)
        };
        (0..roles.len()).filter(|&other| is_parent(roles[other])).collect()
    };
    roles.iter().map(parents_of).collect()
}

/// The roles that name no table on any target. One whose tables are merely not here must not come to lift others.
fn lifting<'p>(roles: &[(&'p str, &Role)]) -> BTreeSet<&'p str> {
    let parents = parents_among(roles);
    let names_none = |role: usize| {
        let Role { read, write, privileges, .. } = roles[role].1;
        read.is_empty() && write.is_empty() && privileges.is_empty()
    };
    let lifts = |role: &usize| names_none(*role) && ancestors(&parents, *role, |_| true).into_iter().all(names_none);
    (0..roles.len()).filter(lifts).map(|role| roles[role].0).collect()
}

fn read_by(role: &Role) -> impl Iterator<Item = &TablePattern> {
    let selected = role.privileges.iter().filter(|(_, privileges)| privileges.iter().any(|it| it == SELECT));
    role.read.iter().chain(&role.write).chain(selected.map(|(pattern, _)| pattern)).map(|it| &it.value)
}

fn read_or_built(role: &Role) -> impl Iterator<Item = &TablePattern> {
    read_by(role).chain(role.create.iter().map(|it| &it.value))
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
