//! Who holds the policy's roles, by whatever way.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{Membership, Model, Observed, PUBLIC};

/// Someone who holds roles of the policy.
#[derive(Debug, Clone)]
pub struct Login {
    /// As the server has it.
    pub name: String,
    /// The positions of the roles whose rights it can have at once. One that does not inherit has a set for each role
    /// that it may set.
    pub sessions: Vec<Vec<usize>>,
}

/// For each member, the roles that it holds directly, and whether it has their rights without setting them.
pub struct RoleGraph<'a>(HashMap<&'a str, Vec<(&'a str, bool)>>);

impl Login {
    /// The positions of all its roles.
    pub fn roles(&self) -> BTreeSet<usize> {
        self.sessions.iter().flatten().copied().collect()
    }
}

impl<'a> RoleGraph<'a> {
    /// As the server has them now.
    pub fn observed(observed: &'a Observed) -> RoleGraph<'a> {
        let memberships = observed.state.memberships.keys();
        RoleGraph::of(memberships.map(|it| (it, !observed.uninherited.contains(it))))
    }

    /// As they are once the members of bokashi's own roles are the `wanted` ones.
    pub fn applied(wanted: impl Iterator<Item = &'a Membership>, observed: &'a Observed) -> RoleGraph<'a> {
        let inherits = |it: &Membership| observed.principals.get(&it.member).is_none_or(|member| !member.is_noinherit);
        let others = observed.state.memberships.keys().filter(|it| !observed.state.roles.contains(&it.role));
        let others = others.map(|it| (it, !observed.uninherited.contains(it)));
        RoleGraph::of(wanted.map(|it| (it, inherits(it))).chain(others))
    }

    fn of(memberships: impl Iterator<Item = (&'a Membership, bool)>) -> RoleGraph<'a> {
        let mut held: HashMap<&str, Vec<_>> = HashMap::new();
        memberships.for_each(|(it, inherits)| held.entry(&it.member).or_default().push((&*it.role, inherits)));
        RoleGraph(held)
    }

    /// The member, PUBLIC, and every role that it has or may set.
    pub fn all(&self, member: &'a str) -> BTreeSet<&'a str> {
        self.reached(member, true)
    }

    /// The sets of roles whose rights the member can have at once, but for those that another includes.
    pub fn sessions(&self, member: &'a str) -> Vec<BTreeSet<&'a str>> {
        let edges = self.all(member).into_iter().flat_map(|role| self.0.get(role).into_iter().flatten());
        let to_set = BTreeSet::from_iter(edges.filter(|(_, inherits)| !inherits).map(|(role, _)| *role));
        [member].into_iter().chain(to_set).map(|role| self.reached(role, false)).collect()
    }

    fn reached(&self, member: &'a str, may_set: bool) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![member, PUBLIC]);
        while let Some(role) = pending.pop() {
            if found.insert(role) {
                let held = self.0.get(role).into_iter().flatten();
                pending.extend(held.filter(|(_, inherits)| may_set || *inherits).map(|(role, _)| *role));
            }
        }
        found
    }
}

impl Model<'_> {
    /// Everyone who holds a role once the policy is applied: its members, and the logins that the server puts in those
    /// or in an external role.
    pub fn logins(&self, observed: &Observed) -> Vec<Login> {
        let memberships = self.memberships();
        let holdings = RoleGraph::applied(memberships.iter(), observed);
        let positions = BTreeMap::from_iter(self.roles.iter().enumerate().map(|(at, role)| (role.name.as_str(), at)));
        let members = self.roles.iter().flat_map(|role| &role.members);
        let on_server = observed.principals.values().filter(|it| it.can_log_in).map(|it| &it.name);
        let login = |name: &String| {
            let of_policy = |held: BTreeSet<&str>| {
                let roles = held.into_iter().filter_map(|role| positions.get(role));
                Vec::from_iter(BTreeSet::from_iter(roles.flat_map(|&at| self.roles[at].lineage.iter().copied())))
            };
            let sessions = holdings.sessions(name).into_iter().map(of_policy).filter(|roles| !roles.is_empty());
            Some(Login { name: name.clone(), sessions: sessions.collect() }).filter(|it| !it.sessions.is_empty())
        };
        BTreeSet::from_iter(members.chain(on_server)).into_iter().filter_map(login).collect()
    }
}
