//! Each change as statements. None rolls back, so a mark is written where a stop after it, or before it, does no harm.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Carrier, Change, FormerGrant, GrantScope, MaskReason, Membership, Object, Path};
use bokashi_connector::joined;
use bokashi_connector::live::View;
use bokashi_connector::marks::ViewMark;
use bokashi_policy::{Code, Problem};

use super::accounts::{Account, is_creator_s};
use super::read::Snapshot;
use super::store::{self, RoleEntry, remove_mark, set_mark};
use super::views;
use crate::{ident, idents, literal, qualified};

struct Script<'a> {
    snapshot: &'a Snapshot<'a>,
    statements: Vec<String>,
    /// As they are after those.
    default_roles: BTreeMap<Account, BTreeSet<Account>>,
}

fn unsupported(change: &dyn std::fmt::Display) -> Problem {
    Code::Unsupported.error(format!("on MySQL bokashi cannot {change}")).help("remove that from the policy")
}

fn drop_function(name: &str) -> String {
    format!("drop function if exists {}", qualified(store::OWN_DATABASE, name))
}

impl Snapshot<'_> {
    pub fn script(&self, changes: &[Change], views: &BTreeMap<Path, View>) -> Result<Vec<String>, Problem> {
        let first = if self.store.exists || changes.is_empty() { Vec::new() } else { store::creation() };
        let mut script =
            Script { snapshot: self, statements: first, default_roles: self.accounts.default_roles.clone() };
        changes.iter().try_for_each(|change| script.add(change, views))?;
        Ok(script.statements)
    }
}

impl Script<'_> {
    fn add(&mut self, change: &Change, views: &BTreeMap<Path, View>) -> Result<(), Problem> {
        let Snapshot { live, accounts, .. } = self.snapshot;
        let database = &live.database;
        match change {
            Change::RemoveMember { membership, .. } => self.remove_member(membership),
            Change::AddMember { membership, .. } => self.add_member(membership),
            Change::Revoke { object, privileges, reach, grantees, .. } => {
                self.revoke(object, privileges, reach, grantees)
            }
            Change::Grant { object, privileges, reach, grantees, .. } => {
                self.grant(object, privileges, reach, grantees).ok_or_else(|| unsupported(change))?
            }
            Change::GiveBack(FormerGrant { object, grantee, privilege, reach, .. }) => {
                let [privileges, grantees] = [privilege, grantee].map(std::slice::from_ref);
                self.grant(object, privileges, reach, grantees).ok_or_else(|| unsupported(change))?;
            }
            Change::CreateRole(name) => self.create_role(name, None),
            Change::CreateCarrier(name, carrier) => self.create_role(name, Some(carrier)),
            Change::DropRole(name) => {
                self.statements.extend(accounts.named(name).iter().map(|role| format!("drop role {}", role.sql())));
                self.statements.push(remove_mark(database, ("role", name)));
                // The record goes with the last of the roles, as a comment on one would.
                self.statements.push(format!(
                    "delete from {0}.marks where place = {1} and kind = 'record' and 0 = \
                     (select roles from (select count(*) as roles from {0}.marks where place = {1} and kind = 'role') as counted)",
                    store::OWN_DATABASE,
                    literal(database)
                ));
            }
            Change::Record { record, .. } => self.statements.push(set_mark(database, ("record", ""), record, "null")),
            Change::CreateKey(path) => self.statements.extend(store::key_statements(path)),
            Change::CreateSchema(name) => self.statements.extend([
                set_mark(database, ("schema", name), &(), "null"),
                format!("create database if not exists {} character set utf8mb4", ident(name)),
            ]),
            Change::DropSchema(name) => {
                self.statements
                    .extend([format!("drop database {}", ident(name)), remove_mark(database, ("schema", name))]);
            }
            Change::SetMasks { view: path, reason, .. } => {
                let is_intact = *reason == MaskReason::Outdated;
                self.set_masks(path, views.get(path).ok_or_else(|| unsupported(change))?, is_intact)
            }
            Change::DropMasks { view, .. } => {
                self.statements.push(format!("drop view if exists {}", qualified(&view.schema, &view.name)));
                self.statements
                    .extend(self.snapshot.guards.functions_of(&view.name).into_iter().map(|it| drop_function(it)));
                self.statements.push(remove_mark(database, ("view", &view.name)));
            }
            _ => return Err(unsupported(change)),
        }
        Ok(())
    }

    fn create_role(&mut self, name: &str, carrier: Option<&Carrier>) {
        let Snapshot { live, accounts, .. } = self.snapshot;
        let entry =
            RoleEntry { carries: carrier.cloned(), creator: live.session.is_mariadb.then(|| live.operator.clone()) };
        self.statements.extend([
            remove_mark(&live.database, ("role", name)),
            set_mark(&live.database, ("role", name), &entry, "null"),
        ]);
        self.statements.extend(accounts.named(name).iter().map(|role| format!("create role {}", role.sql())));
    }

    fn set_masks(&mut self, path: &Path, view: &View, is_intact: bool) {
        let (live, held) = (self.snapshot.live, views::held_roles(self.snapshot.live.session.is_mariadb));
        if !self.statements.contains(&held) {
            self.statements.push(held);
        }
        let mut earlier = self.snapshot.guards.functions_of(&path.name);
        let function = self.snapshot.wanted_guards.borrow().get(&view.relation).and_then(|it| it.function.clone());
        if let Some((name, creation)) = function {
            if !is_intact || !earlier.contains(&&name) {
                self.statements.extend([drop_function(&name)].into_iter().chain(creation));
            }
            earlier.retain(|it| **it != name);
        }
        let algorithm = if view.is_barrier { "temptable" } else { "undefined" };
        let [schema, name] = [&path.schema, &path.name].map(|it| literal(it));
        let seal = format!(
            "(select {} from information_schema.views as v where table_schema = {schema} and table_name = {name})",
            views::seal()
        );
        self.statements.push(format!(
            "create or replace algorithm = {algorithm} sql security definer view {} as\n{}",
            qualified(&path.schema, &path.name),
            view.query
        ));
        self.statements.extend(earlier.into_iter().map(|it| drop_function(it)));
        self.statements.push(set_mark(&live.database, ("view", &path.name), &ViewMark::of(&view.masking), &seal));
    }

    /// A role gives its grants only once it is set, so it is set at sign-in. MariaDB has room for one such role.
    fn add_member(&mut self, Membership { role, member }: &Membership) {
        let Snapshot { live, accounts, .. } = self.snapshot;
        let (is_carrier, name) = (role.starts_with(&live.tier_prefix), store::membership_name(role, member));
        // A stop after the grant would leave a member that looks complete, and cannot read.
        let needs_mark = !is_carrier && accounts.named(member).iter().any(|it| accounts.can_sign_in(it));
        self.statements.extend(needs_mark.then(|| set_mark(&live.database, ("joining", &name), &(), "null")));
        for (role, member) in
            accounts.named(role).iter().flat_map(|role| accounts.named(member).into_iter().map(move |it| (role, it)))
        {
            self.statements.push(format!("grant {} to {}", role.sql(), member.sql()));
            let defaults = self.default_roles.entry(member.clone()).or_default();
            if is_carrier || !accounts.can_sign_in(&member) || (live.session.is_mariadb && !defaults.is_empty()) {
                continue;
            }
            defaults.insert(role.clone());
            let word = if live.session.is_mariadb { "for" } else { "to" };
            self.statements.push(format!(
                "set default role {} {word} {}",
                joined(defaults.iter().map(Account::sql)),
                member.sql()
            ));
        }
        self.statements.extend(needs_mark.then(|| remove_mark(&live.database, ("joining", &name))));
    }

    fn remove_member(&mut self, membership: &Membership) {
        let Snapshot { live, accounts, store, .. } = self.snapshot;
        let held = accounts.memberships.iter().filter(|it| !is_creator_s(store, it));
        for (role, member, _) in
            held.filter(|(role, member, _)| role.name() == membership.role && member.name() == membership.member)
        {
            self.statements.push(format!("revoke {} from {}", role.sql(), member.sql()));
            if self.default_roles.get_mut(member).is_some_and(|defaults| defaults.remove(role))
                && live.session.is_mariadb
            {
                self.statements.push(format!("set default role none for {}", member.sql()));
            }
        }
    }

    /// `None` for an object that MySQL lacks.
    fn grant(&mut self, object: &Object, privileges: &[String], reach: &GrantScope, grantees: &[String]) -> Option<()> {
        let on = match object {
            Object::Relation(path) => qualified(&path.schema, &path.name),
            Object::Future { schema: Some(database), .. } => format!("{}.*", ident(database)),
            _ => return None,
        };
        let columns = if reach.is_whole {
            String::new()
        } else {
            format!(" ({})", idents(reach.columns.iter().map(String::as_str)))
        };
        let to = joined(grantees.iter().flat_map(|name| self.snapshot.accounts.named(name)).map(|it| it.sql()));
        self.statements
            .push(format!("grant {} on {on} to {to}", joined(privileges.iter().map(|it| format!("{it}{columns}")))));
        Some(())
    }

    /// The server refuses to revoke what an account does not have. A privilege on a table takes that on its columns along.
    fn revoke(&mut self, object: &Object, privileges: &[String], reach: &GrantScope, grantees: &[String]) {
        let mut held = BTreeMap::<_, BTreeMap<&String, Vec<Option<&str>>>>::new();
        for grant in
            self.snapshot.accounts.grants.iter().filter(|it| it.object == *object && privileges.contains(&it.privilege))
        {
            let is_covered = reach.is_whole || grant.column.as_ref().is_some_and(|it| reach.columns.contains(it));
            if is_covered && grantees.iter().any(|it| it == grant.account.name()) {
                held.entry((&grant.account, &grant.on))
                    .or_default()
                    .entry(&grant.privilege)
                    .or_default()
                    .push(grant.column.as_deref());
            }
        }
        for ((account, on), privileges) in held {
            let each = privileges.into_iter().map(|(privilege, columns)| {
                let columns = columns.into_iter().collect::<Option<Vec<_>>>();
                columns.map_or(privilege.clone(), |columns| format!("{privilege} ({})", idents(columns)))
            });
            self.statements.push(format!("revoke {} on {on} from {}", joined(each), account.sql()));
        }
    }
}
