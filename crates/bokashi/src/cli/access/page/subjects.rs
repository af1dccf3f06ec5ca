//! The roles and logins of the page, and which of them holds which.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bokashi_jobs::live::access::{LoginAccess, Report, RoleAccess};
use serde::Serialize;

use crate::cli::access::{terms, tier_of_role};
use crate::cli::page::layout::{Layout, arrange};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject<'a> {
    name: &'a str,
    kind: &'static str,
    /// False for a role that is only on the way of those that were asked for.
    is_listed: bool,
    /// Its box in the graph, which logins with the same roles share.
    node: usize,
    links: Vec<(usize, Link)>,
    own_tier: Option<&'a str>,
    tier: Option<String>,
    lifts: bool,
    sees: Option<&'a BTreeMap<String, String>>,
    rows: Option<&'a BTreeMap<String, String>>,
    terms: Option<String>,
}

/// How a subject comes by a role.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Link {
    Holds,
    /// Through a role of the server that the policy does not define.
    Group,
    Asks,
}

/// The roles come first, and then the logins.
pub struct Subjects<'a> {
    pub all: Vec<Subject<'a>>,
    pub roles: HashMap<&'a str, usize>,
    pub logins: HashMap<&'a str, usize>,
}

impl<'a> Subjects<'a> {
    pub fn of(report: &'a Report) -> Subjects<'a> {
        let roles = Vec::from_iter(report.roles.iter().chain(&report.other_roles));
        let positions = HashMap::from_iter(roles.iter().enumerate().map(|(at, it)| (it.role.as_str(), at)));
        let mut subjects = Subjects { all: Vec::new(), roles: positions, logins: HashMap::new() };
        for (node, role) in roles.iter().enumerate() {
            let held = role.inherits.iter().filter_map(|it| Some((*subjects.roles.get(it.as_str())?, Link::Holds)));
            let lent = (0..roles.len()).filter(|&it| roles[it].requesters.contains(&role.role));
            subjects.all.push(Subject {
                name: &role.role,
                kind: "role",
                is_listed: node < report.roles.len(),
                node,
                links: held.chain(lent.map(|it| (it, Link::Asks))).collect(),
                own_tier: role.own_tier.as_deref(),
                tier: Some(tier_of_role(role)),
                lifts: role.lifts,
                sees: Some(&role.sees),
                rows: Some(&role.rows),
                terms: role.on_request.as_ref().map(terms),
            });
        }
        let mut nodes = HashMap::new();
        for login in &report.logins {
            let (links, next) = (subjects.links_of(login, &roles), roles.len() + nodes.len());
            let node = *nodes.entry(links.clone()).or_insert(next);
            subjects.logins.insert(&login.login, subjects.all.len());
            let login =
                Subject { name: &login.login, kind: "login", is_listed: true, node, links, ..Subject::default() };
            subjects.all.push(login);
        }
        subjects
    }

    /// To the roles that it has other than by inheritance.
    fn links_of(&self, login: &LoginAccess, roles: &[&RoleAccess]) -> Vec<(usize, Link)> {
        let held = Vec::from_iter(login.roles.iter().filter_map(|it| self.roles.get(it.as_str()).copied()));
        let link = |&at: &usize| match roles[at] {
            role if role.role == login.login || role.members.contains(&login.login) => Some((at, Link::Holds)),
            role if held.iter().any(|&other| roles[other].inherits.contains(&role.role)) => None,
            _ => Some((at, Link::Group)),
        };
        held.iter().filter_map(link).collect()
    }

    pub fn layout(&self) -> Option<Layout> {
        let edges = self.all.iter().flat_map(|it| it.links.iter().map(|(role, _)| (it.node, *role)));
        arrange(self.all.iter().map(|it| it.node + 1).max().unwrap_or_default(), &BTreeSet::from_iter(edges))
    }
}
