//! A plan's changes as SQL. An `apply` that stopped can be run again, and plans only what is left.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Change, FormerGrant, Membership, Object, Observed, PUBLIC, Path, USAGE, shown};
use bokashi_policy::{Code, Problem};

use super::rights::grantee_sql;
use super::{Snapshot, elevation, row_policies};
use crate::catalog::lacking;
use crate::connect::Failure;
use crate::javascript::PLANS_TABLE;
use crate::key::KEY_TABLE;
use crate::load::is_load;
use crate::{ident, joined, literal, qualified};
use bokashi_connector::live::View;
use bokashi_connector::marks::{MASKED_SCHEMA, Mark, RoleMark, ViewMark};

impl Snapshot<'_> {
    pub(super) fn statements_of(&self, change: &Change, views: &BTreeMap<Path, View>) -> Vec<String> {
        let mark = |governs, carries| literal(&RoleMark { database: self.live.name().into(), governs, carries }.line());
        let create_role =
            |name, carries| format!("create role if not exists {} comment = {}", ident(name), mark(None, carries));
        let statement = match change {
            Change::CreateRole(name) => create_role(name, None),
            Change::CreateCarrier(name, carrier) => create_role(name, Some(carrier.clone())),
            Change::Record { role, record, .. } => {
                format!("comment on role {} is {}", ident(role), mark(Some((**record).clone()), None))
            }
            Change::SetScopes(objects) => {
                return objects.iter().filter_map(|(object, ids)| self.set_scopes(object, ids)).collect();
            }
            Change::DropRole(name) => format!("drop role if exists {}", ident(name)),
            Change::AddMember { membership: Membership { role, member }, .. } => {
                format!("grant role {} to {}", ident(role), grantee_sql(member))
            }
            Change::RemoveMember { membership: Membership { role, member }, .. } => {
                format!("revoke role {} from {}", ident(role), grantee_sql(member))
            }
            Change::Grant { object, privileges, grantees, .. } => {
                let rights = self.rights(object, privileges);
                let to = |grantee: &String| {
                    Vec::from_iter(rights.iter().map(|it| format!("grant {it} to {}", grantee_sql(grantee))))
                };
                return grantees.iter().flat_map(to).collect();
            }
            Change::Revoke { object, privileges, grantees, terms, .. } => {
                let (rights, cascade) =
                    (self.rights(object, privileges), if terms.is_irregular { " cascade" } else { "" });
                let from = |grantee: &String| {
                    Vec::from_iter(
                        rights.iter().map(|it| format!("revoke {it} from {}{cascade}", grantee_sql(grantee))),
                    )
                };
                let direct = grantees.iter().filter(|it| self.inherited_among(object, privileges, it).is_none());
                return direct.flat_map(from).collect();
            }
            Change::GiveBack(FormerGrant { object, grantee, privilege, may_pass_on, .. }) => {
                let option = if *may_pass_on { " with grant option" } else { "" };
                format!(
                    "grant {} on {} to {}{option}",
                    privilege.to_lowercase(),
                    self.object_sql(object),
                    grantee_sql(grantee)
                )
            }
            Change::SetOwner { relation, owner } => {
                let object = self.object_sql(&Object::Relation(relation.clone()));
                format!("grant ownership on {object} to role {} copy current grants", ident(owner))
            }
            Change::CreateSchema(name) => {
                format!(
                    "create schema if not exists {} comment = {}",
                    qualified([self.live.name(), name]),
                    literal(MASKED_SCHEMA)
                )
            }
            Change::CreateModelSchema(name) => {
                format!("create schema if not exists {}", qualified([self.live.name(), name]))
            }
            Change::CreateKey(_) => return self.live.home.key_statements(&self.key),
            Change::DropMasks { view, .. } => format!("drop view if exists {}", self.path_sql(view)),
            Change::SetMasks { view: path, .. } => {
                let create = |view: &View| {
                    let (name, mark) = (self.path_sql(path), literal(&ViewMark::of(&view.masking).line()));
                    format!("create or replace secure view {name} copy grants comment = {mark}\nas {}", view.query)
                };
                return views.get(path).map(create).into_iter().collect();
            }
            Change::SetGuard { policies, .. } => return self.set_guard(policies),
            Change::HideColumns { table, columns } => {
                return self.table_at(table).map(|it| self.hide_columns(it, columns)).unwrap_or_default();
            }
            Change::SetMaskPolicy(change) => return self.set_policy(change),
            Change::SetColumnMasks { table, moves, .. } => {
                return self.table_at(table).map(|it| self.move_columns(it, moves)).unwrap_or_default();
            }
            Change::GuardSchema(schema) => return self.guard_schema(schema, true),
            Change::UnguardSchema { schema, .. } => return self.guard_schema(schema, false),
            Change::DropMaskPolicy(name) => format!("drop masking policy {}", self.live.home.object(name)),
            Change::SetRowPolicy(change) => return self.set_row_policy(change),
            Change::SetRowFilter { table, old, new, .. } => {
                return self
                    .table_at(table)
                    .map(|it| self.set_row_filter(it, old.as_ref(), new.as_ref()))
                    .into_iter()
                    .collect();
            }
            Change::DropRowPolicy(name) => format!("drop {} {}", row_policies::KIND, self.live.home.object(name)),
            Change::CreateStore(_, store) => return store.definition.clone(),
            Change::SetRoutine { routine, .. } => return routine.definition.clone(),
            Change::DropRoutine { path, .. } => {
                let plans = self
                    .private_tables
                    .iter()
                    .filter(|it| *it == PLANS_TABLE)
                    .map(|it| self.live.home.private_object(it));
                let forget =
                    plans.map(|table| format!("delete from {table} where procedure_name = {}", literal(&path.name)));
                return [format!("drop procedure if exists {}", self.signature(path))]
                    .into_iter()
                    .chain(forget)
                    .collect();
            }
            // Schemas are kept, a `sql` mask needs no function, and loads are never closed.
            Change::DropSchema(_)
            | Change::ReopenLoads(_)
            | Change::SetConfiguration { .. }
            | Change::DropConfiguration { .. }
            | Change::MarkSchema { .. }
            | Change::Describe { .. }
            | Change::SetSearchPath { .. }
            | Change::SetMaskFunction(..)
            | Change::DropMaskFunction(_)
            | Change::SetElevation { .. }
            | Change::DropElevation => {
                return Vec::new();
            }
        };
        vec![statement]
    }

    /// What stands between GRANT and TO. The key is both a table and a function.
    fn rights(&self, object: &Object, privileges: &[String]) -> Vec<String> {
        let is_key = *object == Object::Relation(self.live.key_path());
        let (on_function, rest): (Vec<_>, Vec<_>) = privileges.iter().partition(|it| is_key && *it == USAGE);
        let targets =
            [(on_function, format!("function {}", self.live.home.key_call())), (rest, self.object_sql(object))];
        let asked = targets.into_iter().filter(|(privileges, _)| !privileges.is_empty());
        asked.map(|(privileges, target)| format!("{} on {target}", joined(privileges).to_lowercase())).collect()
    }

    pub(super) fn path_sql(&self, path: &Path) -> String {
        match *path == self.live.key_path() {
            true => self.key.tables(&self.live.home).pop().unwrap_or_else(|| self.live.home.private_object(KEY_TABLE)),
            false => qualified([self.live.name(), &path.schema, &path.name]),
        }
    }

    fn signature(&self, procedure: &Path) -> String {
        let arity = elevation::arity(&procedure.name).unwrap_or(is_load(&procedure.name).into());
        format!("{}({})", self.live.home.object(&procedure.name), joined(vec!["varchar"; arity]))
    }

    /// The statement that revokes one of the privileges, if the grantee inherits that.
    fn inherited_among(&self, object: &Object, privileges: &[String], grantee: &str) -> Option<&String> {
        privileges.iter().find_map(|it| self.inherited.get(&(object.clone(), grantee.into(), it.clone())))
    }

    pub(super) fn scope_sql(&self, schema: &Option<String>) -> String {
        self.object_sql(&schema.clone().map_or(Object::Database(self.live.name().into()), Object::Schema))
    }

    pub(super) fn object_sql(&self, object: &Object) -> String {
        match object {
            Object::Database(name) => format!("database {}", ident(name)),
            Object::Schema(name) if *name == self.live.home.to_string() => format!("schema {}", self.live.home.sql()),
            Object::Schema(name) if *name == self.live.home.private_name() => {
                format!("schema {}", self.live.home.private_sql())
            }
            Object::Schema(name) => format!("schema {}", qualified([self.live.name(), name])),
            Object::Warehouse(name) => format!("warehouse {}", ident(name)),
            Object::Procedure(path) => format!("procedure {}", self.signature(path)),
            Object::Stage(path) => format!("stage {}", self.live.stage_sql(path)),
            Object::History(path) => format!("table {}", self.live.home.object(&path.name)),
            Object::Protection { kind, name } => format!("{kind} {}", self.live.home.object(name)),
            Object::Relation(path) => {
                let table = self.table_at(path);
                let otherwise = if *path == self.live.key_path() { "table" } else { "view" };
                format!("{} {}", table.map_or(otherwise, |table| table.kind), self.path_sql(path))
            }
            Object::Sequence(path) => format!("sequence {}", self.path_sql(path)),
            Object::Future { schema, kind } => format!("future {kind} in {}", self.scope_sql(schema)),
            Object::FutureTables { schema, .. } => format!("future tables in {}", self.scope_sql(schema)),
        }
    }

    /// MANAGE GRANTS shows a role the schemas that it may not use.
    fn unusable(&self, schema: &str, observed: &Observed) -> Result<Option<Problem>, Failure> {
        let (session, object) = (&self.live.session, Object::Schema(schema.into()));
        let grantees = observed.state.grants.get(&object).into_iter().flat_map(|acl| acl.keys()).map(|(it, _)| it);
        for holder in observed.owners.get(&object).into_iter().chain(BTreeSet::from_iter(grantees)) {
            if holder == PUBLIC || holder.starts_with("database role ") || session.holds(holder)? {
                return Ok(None);
            }
        }
        let problem = Code::PermissionDenied
            .error(format!("the role `{}` needs USAGE on the schema `{schema}`, to hide its new tables", session.role));
        Ok(Some(problem.help(format!("grant usage on {} to role {}", self.object_sql(&object), ident(&session.role)))))
    }

    pub(super) fn lacking_rights(&self, changes: &[Change], observed: &Observed) -> Result<Vec<Problem>, Failure> {
        let (session, mut problems, mut needed) = (&self.live.session, Vec::new(), Vec::new());
        let mut said = BTreeSet::new();
        // A load keeps raw rows in temporary tables there.
        if changes.iter().any(|it| {
            matches!(it, Change::CreateStore(..) | Change::CreateKey(_) | Change::SetRoutine { is_new: true, .. })
        }) {
            problems.extend(self.live.home.exposure(session)?);
        }
        for change in changes {
            match change {
                Change::CreateRole(_) | Change::CreateCarrier(..) => needed.push("CREATE ROLE"),
                Change::SetScopes(_) | Change::GuardSchema(_) | Change::UnguardSchema { .. } => {
                    needed.push("APPLY TAG")
                }
                Change::SetColumnMasks { moves, .. } if moves.iter().any(|(old, new)| old.class != new.class) => {
                    needed.push("APPLY TAG")
                }
                Change::Revoke { object, privileges, grantees, .. } => {
                    let inherited =
                        grantees.iter().filter_map(|it| Some((it, self.inherited_among(object, privileges, it)?)));
                    problems.extend(inherited.filter(|(_, statement)| said.insert(*statement)).map(
                        |(grantee, statement)| {
                            let problem = format!(
                                "`{}` has a right on {object} by an inherited grant, which no revoke there takes away",
                                shown(grantee)
                            );
                            Code::UnsafeGrant.error(problem).help(statement)
                        },
                    ));
                }
                Change::CreateSchema(name) if observed.owners.contains_key(&Object::Schema(name.clone())) => {
                    let problem =
                        Code::RoleConflict.error(format!("the schema `{name}` exists, and bokashi did not create it"));
                    problems.push(problem.help("rename it: the masked views need that name"));
                }
                Change::Grant { object: object @ Object::Warehouse(name), .. }
                    if !observed.owners.contains_key(object) =>
                {
                    problems.push(
                        Code::UnmatchedName
                            .error(format!("the warehouse `{name}` does not exist"))
                            .help("correct `warehouses`"),
                    );
                }
                _ => {}
            }
        }
        let guarded =
            changes.iter().filter_map(|it| if let Change::GuardSchema(name) = it { Some(name) } else { None });
        // A schema with tables was used to describe them, and the role owns one that it creates.
        let is_created =
            |name: &String| changes.iter().any(|it| matches!(it, Change::CreateModelSchema(new) if new == name));
        for schema in
            guarded.filter(|name| !is_created(name) && self.catalog.tables.iter().all(|it| it.schema != **name))
        {
            problems.extend(self.unusable(schema, observed)?);
        }
        needed.sort_unstable();
        needed.dedup();
        problems.extend(lacking(session, &self.on_account, &needed, "make these changes")?);
        Ok(problems)
    }
}
