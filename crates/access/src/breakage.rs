//! What a plan's revocations will stop from working, among what was granted without bokashi.

use std::collections::BTreeSet;

use bokashi_policy::listed;
use serde::Serialize;

use crate::diff::Diff;
use crate::{Change, GrantScope, Model, Object, Observed, PUBLIC, Plan, RoleGraph, SELECT, State, shown};

#[derive(Debug, Serialize)]
pub struct Breakage {
    pub object: String,
    /// The roles for which it stops, and their logins.
    pub who: BTreeSet<String>,
    pub message: String,
}

struct Outlook<'a> {
    diff: Diff<'a>,
    applied: RoleGraph<'a>,
}

impl Plan {
    pub fn breakages(model: &Model, wanted: &State, observed: &Observed, changes: &[Change]) -> Vec<Breakage> {
        let outlook = Outlook {
            diff: Diff::new(model, wanted, observed),
            applied: RoleGraph::applied(wanted.memberships.keys(), observed),
        };
        let (mut found, mut closed) = (Vec::new(), BTreeSet::new());
        for change in changes {
            let Change::Revoke { object: Object::Relation(path), privileges, grantees, .. } = change else { continue };
            let Some(relation) = model.inventory.relations.iter().position(|it| it.path == *path) else { continue };
            for grantee in grantees.iter().filter(|it| !observed.state.roles.contains(*it)) {
                found
                    .extend(privileges.iter().filter_map(|privilege| outlook.lost_grant(grantee, relation, privilege)));
                closed.insert(relation);
            }
        }
        found.extend(outlook.broken_views(&closed));
        found
    }
}

impl Outlook<'_> {
    /// How much of the relation the holder's privilege covers, now or once the plan is applied.
    fn reach(&self, holder: &str, relation: usize, privilege: &str, is_applied: bool) -> GrantScope {
        let Diff { model, wanted, actual, observed, .. } = &self.diff;
        let described = &model.inventory.relations[relation];
        let (object, held) = (
            Object::Relation(described.path.clone()),
            if is_applied { &self.applied } else { &self.diff.holdings }.all(holder),
        );
        let is_above = |it: &&str| {
            *it == described.owner
                || observed.principals.get(*it).is_some_and(|it| it.is_superuser || it.reads_everything)
        };
        let staying = actual
            .grants
            .get(&object)
            .into_iter()
            .flatten()
            .filter(|((it, _), _)| !is_applied || !self.diff.governs(&object, it));
        let acl = staying.chain(wanted.grants.get(&object).into_iter().flatten().filter(|_| is_applied));
        let mut all = GrantScope { is_whole: held.iter().any(is_above), ..GrantScope::default() };
        for (_, (reach, _)) in acl.filter(|((grantee, it), _)| it == privilege && held.contains(grantee.as_str())) {
            all.is_whole |= reach.is_whole;
            all.columns.extend(reach.columns.iter().cloned());
        }
        all
    }

    fn with_logins<'n>(&self, roles: impl Iterator<Item = &'n String>) -> BTreeSet<String> {
        let roles = BTreeSet::from_iter(roles.map(String::as_str));
        let logins =
            self.diff.observed.principals.values().filter(|it| it.can_log_in && it.name != self.diff.observed.operator);
        let holds = |login: &&str| self.diff.holdings.all(login).iter().any(|it| *it != PUBLIC && roles.contains(it));
        logins
            .map(|it| it.name.as_str())
            .filter(holds)
            .chain(roles.iter().map(|it| shown(it)))
            .map(String::from)
            .collect()
    }

    fn lost_grant(&self, grantee: &String, relation: usize, privilege: &str) -> Option<Breakage> {
        let model = self.diff.model;
        let [before, after] = [false, true].map(|is_applied| self.reach(grantee, relation, privilege, is_applied));
        let has = |reach: &GrantScope, name: &str| reach.is_whole || reach.columns.contains(name);
        let names = model.inventory.catalog.tables[relation].columns.iter().map(|it| it.as_str());
        let lost = Vec::from_iter(names.clone().filter(|it| has(&before, it) && !has(&after, it)));
        let (path, held) = (&model.inventory.relations[relation].path, self.applied.all(grantee));
        let is_open = |view: &crate::Path| {
            let mut acl = self.diff.wanted.grants.get(&Object::Relation(view.clone())).into_iter().flatten();
            acl.any(|((it, _), _)| held.contains(it.as_str()))
        };
        let instead = model
            .view_of(relation)
            .filter(|it| privilege == SELECT && is_open(it))
            .map(|it| format!("; `{it}` takes its place"));
        let what = match lost.len() {
            0 => return None,
            count if count == names.count() || privilege != SELECT => format!("{privilege} on `{path}`"),
            _ => format!("`select *` and {} on `{path}`", listed(lost)),
        };
        Some(Breakage {
            object: path.to_string(),
            who: self.with_logins([grantee].into_iter()),
            message: what + &instead.unwrap_or_default(),
        })
    }

    /// A view reads with its owner's rights, so it stops for all its readers, and so do the views on it.
    fn broken_views(&self, closed: &BTreeSet<usize>) -> Vec<Breakage> {
        let Diff { model, actual, .. } = &self.diff;
        let relations = &model.inventory.relations;
        let can_read = |view: usize, table: usize, is_applied| {
            let reach = self.reach(&relations[view].owner, table, SELECT, is_applied);
            let mut columns = relations[view].columns_read.iter().filter(|(it, _)| *it == table);
            reach.is_whole || (!reach.is_empty() && columns.all(|(_, name)| reach.columns.contains(name)))
        };
        let mut broken = Vec::from_iter((0..relations.len()).filter_map(|view| {
            let mut tables = relations[view].made_from.iter().copied().filter(|it| closed.contains(it));
            let table = tables.find(|&table| can_read(view, table, false) && !can_read(view, table, true))?;
            Some((
                view,
                format!("whose owner `{}` loses what it reads of `{}`", relations[view].owner, relations[table].path),
            ))
        }));
        let mut next = 0;
        while let Some(&(source, _)) = broken.get(next) {
            let is_new =
                |view: &usize| relations[*view].made_from.contains(&source) && broken.iter().all(|(it, _)| it != view);
            let built = Vec::from_iter((0..relations.len()).filter(is_new));
            broken.extend(built.into_iter().map(|view| (view, format!("which reads `{}`", relations[source].path))));
            next += 1;
        }
        let describe = |(view, why): (usize, String)| {
            let crate::Relation { path, owner, .. } = &relations[view];
            let acl = actual.grants.get(&Object::Relation(path.clone())).into_iter().flatten();
            let readers = acl.filter(|((_, privilege), _)| privilege == SELECT).map(|((grantee, _), _)| grantee);
            Breakage {
                object: path.to_string(),
                who: self.with_logins(readers.chain([owner])),
                message: format!("the view `{path}`, {why}"),
            }
        };
        broken.into_iter().map(describe).collect()
    }
}
