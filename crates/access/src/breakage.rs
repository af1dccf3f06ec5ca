//! What a plan's revocations and first masks will stop from working, among what was granted without bokashi.

use std::collections::BTreeSet;

use bokashi_policy::listed;
use serde::Serialize;

use crate::diff::Diff;
use crate::{Change, GrantScope, Kind, Model, Object, Observed, PUBLIC, Plan, RoleGraph, SELECT, State, USAGE, shown};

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
            if let Change::SetColumnMasks { table, is_new: true, .. } = change {
                found.extend(outlook.blanked(table));
            }
            let Change::Revoke { object, privileges, grantees, .. } = change else { continue };
            let Object::Relation(path) = object else {
                let others = grantees.iter().filter(|it| !observed.state.roles.contains(*it));
                let pairs = others.flat_map(|grantee| privileges.iter().map(move |privilege| (grantee, privilege)));
                found.extend(pairs.filter_map(|(grantee, privilege)| outlook.lost_use(grantee, object, privilege)));
                continue;
            };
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
        let path = self.diff.model.inventory.relations[relation].path.clone();
        self.reach_on(holder, &Object::Relation(path), privilege, is_applied)
    }

    fn reach_on(&self, holder: &str, object: &Object, privilege: &str, is_applied: bool) -> GrantScope {
        let Diff { wanted, actual, observed, .. } = &self.diff;
        let held = if is_applied { &self.applied } else { &self.diff.holdings }.all(holder);
        let is_above = |it: &&str| {
            let principal = observed.principals.get(*it);
            observed.owners.get(object).is_some_and(|owner| owner == it)
                || principal.is_some_and(|it| it.is_superuser || (it.reads_everything && privilege == SELECT))
        };
        let staying = actual
            .grants
            .get(object)
            .into_iter()
            .flatten()
            .filter(|((it, _), _)| !is_applied || !self.diff.governs(object, it));
        let acl = staying.chain(wanted.grants.get(object).into_iter().flatten().filter(|_| is_applied));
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

    /// Masks on the table itself leave a role outside the policy its grant, and give it NULL.
    fn blanked(&self, table: &crate::Path) -> Option<Breakage> {
        let Diff { model, wanted, actual, .. } = &self.diff;
        let object = Object::Relation(table.clone());
        let is_in_policy = |role: &str| wanted.roles.contains(role) || wanted.record.externals.contains(role);
        let readers = actual.grants.get(&object)?.keys().filter(|(_, it)| it == SELECT).map(|(grantee, _)| grantee);
        let staying = readers.filter(|it| !self.diff.governs(&object, it));
        let outside = Vec::from_iter(staying.filter(|it| !self.applied.all(it).into_iter().any(is_in_policy)));
        let mut relations = model.inventory.relations.iter();
        let relation = outside.first().and_then(|_| relations.position(|it| it.path == *table))?;
        let names = model.inventory.catalog.tables[relation].columns.iter().enumerate();
        let masked = listed(names.filter(|(at, _)| model.is_secret(relation, *at)).map(|(_, name)| name));
        (!masked.is_empty()).then(|| Breakage {
            object: table.to_string(),
            who: self.with_logins(outside.into_iter()),
            message: format!("{masked} of `{table}` will be NULL, until the policy lists the role"),
        })
    }

    /// A sequence, or the right to create. A schema's USAGE goes with its tables, which are listed.
    fn lost_use(&self, grantee: &String, object: &Object, privilege: &str) -> Option<Breakage> {
        let is_told =
            matches!(object, Object::Sequence(_)) || (matches!(object, Object::Schema(_)) && privilege != USAGE);
        (is_told && self.reach_on(grantee, object, privilege, true).is_empty()).then(|| Breakage {
            object: object.to_string(),
            who: self.with_logins([grantee].into_iter()),
            message: format!("{privilege} on {object}"),
        })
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

    /// A view that reads with its owner's rights stops for all its readers, and so do the views on it.
    fn broken_views(&self, closed: &BTreeSet<usize>) -> Vec<Breakage> {
        let Diff { model, actual, .. } = &self.diff;
        let relations = &model.inventory.relations;
        let readers = |view: usize| {
            let acl = actual.grants.get(&Object::Relation(relations[view].path.clone())).into_iter().flatten();
            let granted = acl.filter(|((_, privilege), _)| privilege == SELECT).map(|((grantee, _), _)| grantee);
            granted.chain([&relations[view].owner])
        };
        let can_read = |role: &str, view: usize, table: usize, is_applied| {
            let reach = self.reach(role, table, SELECT, is_applied);
            let mut columns = relations[view].columns_read.iter().filter(|(it, _)| *it == table);
            reach.is_whole || (!reach.is_empty() && columns.all(|(_, name)| reach.columns.contains(name)))
        };
        let lost_table = |role: &str, view: usize| {
            let mut tables = relations[view].made_from.iter().copied().filter(|it| closed.contains(it));
            let table = tables.find(|&it| can_read(role, view, it, false) && !can_read(role, view, it, true))?;
            Some(&relations[table].path)
        };
        let (invokers, definers): (Vec<_>, Vec<_>) =
            (0..relations.len()).partition(|&it| relations[it].kind == Kind::View && relations[it].checks_reader);
        let for_some_readers = invokers.into_iter().filter_map(|view| {
            let losers = Vec::from_iter(readers(view).filter(|it| lost_table(it, view).is_some()));
            let (path, table) = (&relations[view].path, lost_table(losers.first()?, view)?);
            Some(Breakage {
                object: path.to_string(),
                who: self.with_logins(losers.into_iter()),
                message: format!("the view `{path}`, which reads `{table}` with its reader's own rights"),
            })
        });
        let mut broken = Vec::from_iter(definers.into_iter().filter_map(|view| {
            let (owner, table) = (&relations[view].owner, lost_table(&relations[view].owner, view)?);
            Some((view, format!("whose owner `{owner}` loses what it reads of `{table}`")))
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
            let path = &relations[view].path;
            Breakage {
                object: path.to_string(),
                who: self.with_logins(readers(view)),
                message: format!("the view `{path}`, {why}"),
            }
        };
        broken.into_iter().map(describe).chain(for_some_readers).collect()
    }
}
