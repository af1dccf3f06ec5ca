//! A plan's changes as SQL.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Change, FormerGrant, GrantOptions, GrantScope, Membership, Object, Observed, Path, Record};
use bokashi_policy::{Code, Problem, listed};

use super::{LONGEST_NAME, Snapshot, functions, marks, path_sql};
use crate::{ident, joined, literal};
use bokashi_connector::live::View;
use bokashi_connector::marks::{MASKED_SCHEMA, Mark, RoleMark, ViewMark};

impl Snapshot<'_> {
    /// To be run in one transaction.
    pub(super) fn transaction(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        observed: &Observed,
    ) -> Result<Vec<String>, Problem> {
        let mut statements = Vec::from_iter(self.lock(changes, views, observed));
        let (last, first): (Vec<_>, Vec<_>) = changes.iter().partition(|it| matches!(it, Change::Describe { .. }));
        let has_leases = observed.state.elevation.as_ref().is_some_and(|it| it.fingerprint.is_some())
            && !changes.iter().any(|it| matches!(it, Change::DropElevation));
        let end_leases_if = |is_due: fn(&Change) -> bool| {
            (has_leases && changes.iter().any(is_due)).then(|| include_str!("sql/lapsed_leases.sql").trim().to_owned())
        };
        statements.extend(end_leases_if(|it| matches!(it, Change::AddMember { .. })));
        for change in first {
            statements.extend(self.statements_of(change, views)?);
        }
        statements.extend(end_leases_if(|it| matches!(it, Change::RemoveMember { .. })));
        if changes.iter().any(|change| matches!(change, Change::SetMasks { .. })) {
            statements.push(marks::expand(include_str!("sql/seal.sql").trim()));
        }
        for change in last {
            statements.extend(self.statements_of(change, views)?);
        }
        Ok(statements)
    }

    /// Takes every lock for which a reader could be made to wait.
    fn lock(&self, changes: &[Change], views: &BTreeMap<Path, View>, observed: &Observed) -> Option<String> {
        let (mut exclusive, mut shared) = (BTreeSet::new(), BTreeSet::new());
        for change in changes {
            if let Change::SetMasks { view: path, .. }
            | Change::DropMasks { view: path, .. }
            | Change::SetOwner { relation: path, .. } = change
            {
                exclusive.extend(observed.owners.contains_key(&Object::Relation(path.clone())).then(|| path_sql(path)));
            }
            if let Change::SetMasks { view, .. } = change {
                shared.extend(views.get(view).map(|view| self.table_sql(view.relation)));
            }
        }
        let array = |names: &BTreeSet<String>| format!("array[{}]::text[]", joined(names.iter().map(|it| literal(it))));
        let (head, tail) = include_str!("sql/lock.sql").split_once("SHARED_NAMES")?;
        let body = format!("{}{}{tail}", head.replace("EXCLUSIVE_NAMES", &array(&exclusive)), array(&shared));
        let tag = format!(
            "$lock{}$",
            if body.contains('$') { format!("_{}", bokashi_connector::digest(&body)) } else { String::new() }
        );
        (!exclusive.is_empty()).then(|| format!("do {tag}\n{body}{tag}"))
    }

    fn statements_of(&self, change: &Change, views: &BTreeMap<Path, View>) -> Result<Vec<String>, Problem> {
        let mark = |role: &str, governs: Option<Record>, carries| {
            let earlier = self.keeper_s_comment.as_deref().filter(|_| governs.is_some());
            let comment = RoleMark { database: self.live.database.clone(), governs, carries }.among(earlier);
            format!("comment on role {} is {}", ident(role), literal(&comment))
        };
        let create_role =
            |name: &str, carries| vec![format!("create role {} nologin", ident(name)), mark(name, None, carries)];
        let names = |roles: &[String]| joined(roles.iter().map(|role| ident(role)));
        Ok(match change {
            Change::CreateRole(name) => create_role(name, None),
            Change::CreateCarrier(name, carrier) => create_role(name, Some(carrier.clone())),
            Change::Record { role, record, .. } => vec![mark(role, Some((**record).clone()), None)],
            Change::SetMaskFunction(path, function) => functions::create(path, function),
            Change::DropMaskFunction(path) => vec![functions::drop(path)],
            Change::SetElevation { definition, .. } => definition.clone(),
            Change::DropElevation => vec![super::elevation::REMOVAL.into()],
            // These are for masks in place. A masked view names its own carriers.
            Change::SetScopes(_)
            | Change::SetGuard { .. }
            | Change::HideColumns { .. }
            | Change::SetMaskPolicy(_)
            | Change::SetColumnMasks { .. }
            | Change::GuardSchema(_)
            | Change::UnguardSchema { .. }
            | Change::SetRowPolicy(_)
            | Change::SetRowFilter { .. }
            | Change::DropRowPolicy(_)
            | Change::SetConfiguration { .. }
            | Change::DropConfiguration { .. }
            | Change::DropMaskPolicy(_) => Vec::new(),
            Change::DropRole(name) => vec![format!("drop role {}", ident(name))],
            Change::AddMember { membership: Membership { role, member }, .. } => {
                vec![format!("grant {} to {}", ident(role), ident(member))]
            }
            Change::RemoveMember { membership: Membership { role, member }, terms } => {
                let revoke = format!("revoke {} from {}", ident(role), ident(member));
                match terms.grantors.is_empty() {
                    true => vec![revoke],
                    false => terms
                        .grantors
                        .iter()
                        .map(|grantor| format!("{revoke} granted by {} cascade", ident(grantor)))
                        .collect(),
                }
            }
            Change::Grant { object, privileges, reach, grantees, .. } => {
                vec![format!("{} to {}", rights("grant", object, privileges, reach), names(grantees))]
            }
            Change::GiveBack(FormerGrant { object, grantee, privilege, reach, may_pass_on, .. }) => {
                let option = if *may_pass_on { " with grant option" } else { "" };
                vec![format!(
                    "{} to {}{option}",
                    rights("grant", object, std::slice::from_ref(privilege), reach),
                    ident(grantee)
                )]
            }
            Change::Revoke { object, privileges, reach, grantees, terms } => {
                let cascade = if terms.is_irregular { " cascade" } else { "" };
                let revoke =
                    format!("{} from {}{cascade}", rights("revoke", object, privileges, reach), names(grantees));
                let as_grantor = |grantor: &String| {
                    [format!("set local role {}", ident(grantor)), revoke.clone(), "reset role".into()]
                };
                terms.grantors.iter().flat_map(as_grantor).chain([revoke.clone()]).collect()
            }
            Change::CreateSchema(name) => {
                vec![
                    format!("create schema {}", ident(name)),
                    format!("comment on schema {} is {}", ident(name), literal(MASKED_SCHEMA)),
                ]
            }
            Change::MarkSchema { views, tables } => {
                let comment = marks::TablesMark(tables.clone()).among(Some(MASKED_SCHEMA));
                vec![format!("comment on schema {} is {}", ident(views), literal(&comment))]
            }
            Change::Describe { view, descriptions } => super::conveniences::describing(view, descriptions),
            Change::SetSearchPath { login, schemas } => vec![self.live.set_search_path(login, schemas.as_deref())],
            Change::CreateModelSchema(name) => vec![format!("create schema {}", ident(name))],
            Change::DropSchema(name) => vec![format!("drop schema {}", ident(name))],
            Change::CreateStore(_, store) => store.definition.clone(),
            Change::SetRoutine { routine, .. } => routine.definition.clone(),
            Change::DropRoutine { path, .. } => vec![format!("drop function {}(jsonb)", path_sql(path))],
            Change::ReopenLoads(_) => vec![crate::load::reopening()],
            Change::CreateKey(_) => self.live.key_statements()?,
            Change::DropMasks { view, .. } => vec![format!("drop view {}", path_sql(view))],
            Change::SetOwner { relation, owner } => {
                vec![format!("alter table {} owner to {}", path_sql(relation), ident(owner))]
            }
            Change::SetMasks { view, is_recreated, .. } => {
                views.get(view).map(|it| create_view(view, it, *is_recreated)).unwrap_or_default()
            }
        })
    }

    pub(super) fn lacking_rights(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        observed: &Observed,
    ) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut foreign: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
        let mut needs_owner = |object: &Object| {
            let is_foreign = |owner: &&String| observed.principals.get(*owner).is_some_and(|it| !it.is_within_reach);
            if let Some(owner) = observed.owners.get(object).filter(is_foreign) {
                foreign.entry(owner).or_default().insert(object.to_string());
            }
        };
        for change in changes {
            match change {
                Change::CreateRole(name) | Change::CreateSchema(name) if name.len() > LONGEST_NAME => {
                    problems.push(
                        Code::InvalidName
                            .error(format!("the name `{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"))
                            .help("shorten it"),
                    );
                }
                Change::CreateRole(name) if name.starts_with("pg_") || ["public", "none"].contains(&name.as_str()) => {
                    problems.push(
                        Code::InvalidName
                            .error(format!("PostgreSQL reserves the role name `{name}`"))
                            .help("choose another"),
                    );
                }
                Change::CreateSchema(name) if observed.owners.contains_key(&Object::Schema(name.clone())) => {
                    let problem =
                        Code::RoleConflict.error(format!("the schema `{name}` exists, and bokashi did not create it"));
                    problems.push(problem.help("rename it: the masked views need that name"));
                }
                Change::Grant { object, .. } | Change::GiveBack(FormerGrant { object, .. }) => needs_owner(object),
                Change::Revoke { object, terms, .. } => {
                    problems.extend(foreign_grantors(change, terms, observed));
                    needs_owner(object);
                }
                Change::RemoveMember { terms, .. } => problems.extend(foreign_grantors(change, terms, observed)),
                Change::DropMasks { view, .. }
                | Change::SetOwner { relation: view, .. }
                | Change::Describe { view, .. } => needs_owner(&Object::Relation(view.clone())),
                Change::SetMasks { view, is_recreated, .. } => {
                    if *is_recreated && observed.state.masks.get(view).is_some_and(|old| old.is_built_on) {
                        let problem = Code::InUse.error(format!(
                            "`{view}` must be made anew, since a column changed its name or type, but other objects are built on it"
                        ));
                        problems.push(problem.help("drop those, apply, and create them again"));
                    }
                    needs_owner(&Object::Relation(view.clone()));
                    let base =
                        views.get(view).map(|it| &self.catalog.relations[it.relation]).filter(|base| !base.is_readable);
                    base.into_iter().for_each(|base| needs_owner(&Object::Relation(super::read::path_of(base))));
                }
                _ => {}
            }
        }
        let operator = &observed.operator;
        let may_create =
            || self.live.session.value("(select rolcreaterole or rolsuper from pg_roles where rolname = current_user)");
        if changes.iter().any(|it| matches!(it, Change::CreateRole(_) | Change::CreateCarrier(..)))
            && !may_create().unwrap_or(true)
        {
            let problem = Code::PermissionDenied.error(format!("`{operator}` may not create roles"));
            problems.push(problem.help(format!("have this run: alter role {} createrole", ident(operator))));
        }
        problems.extend(foreign.into_iter().map(|(owner, objects)| {
            let help = match observed.state.roles.contains(owner) {
                true => format!("add `{operator}` to that role's `members`, and grant it once by hand"),
                false => format!(
                    "connect as a member of it, or have this run: grant {} to {}",
                    ident(owner),
                    ident(operator)
                ),
            };
            Code::PermissionDenied
                .error(format!("`{operator}` lacks the rights of `{owner}`, which owns {}", listed(objects)))
                .help(help)
        }));
        problems
    }
}

/// What someone gave can be revoked only in their name.
fn foreign_grantors(change: &Change, terms: &GrantOptions, observed: &Observed) -> Option<Problem> {
    let is_foreign = |name: &&String| observed.principals.get(*name).is_some_and(|it| !it.is_within_reach);
    let grantors = listed(terms.grantors.iter().filter(is_foreign));
    let problem =
        Code::PermissionDenied.error(format!("`{}` cannot {change}, since {grantors} gave it", observed.operator));
    (!grantors.is_empty()).then(|| problem.help("revoke it as that role, or apply once as a superuser"))
}

fn rights(verb: &str, object: &Object, privileges: &[String], reach: &GrantScope) -> String {
    let columns =
        if reach.is_whole { String::new() } else { format!(" ({})", joined(reach.columns.iter().map(|it| ident(it)))) };
    let rights = format!(
        "{verb} {} on",
        joined(privileges.iter().map(|privilege| format!("{}{columns}", privilege.to_lowercase())))
    );
    match object {
        Object::Database(name) => format!("{rights} database {}", ident(name)),
        Object::Schema(name) => format!("{rights} schema {}", ident(name)),
        Object::Relation(path) => format!("{rights} table {}", path_sql(path)),
        Object::Sequence(path) => format!("{rights} sequence {}", path_sql(path)),
        Object::Procedure(path) => format!("{rights} function {}(jsonb)", path_sql(path)),
        // The platform says that PostgreSQL has none of these.
        Object::Future { .. }
        | Object::Warehouse(_)
        | Object::Stage(_)
        | Object::History(_)
        | Object::Protection { .. } => String::new(),
        Object::FutureTables { schema, creator } => {
            let within = schema.as_ref().map(|schema| format!(" in schema {}", ident(schema))).unwrap_or_default();
            format!("alter default privileges for role {}{within} {rights} tables", ident(creator))
        }
    }
}

fn create_view(path: &Path, view: &View, is_recreated: bool) -> Vec<String> {
    let name = path_sql(path);
    let options = if view.is_barrier { " with (security_barrier)" } else { "" };
    let statements = [
        is_recreated.then(|| format!("drop view {name}")),
        view.has_user_sql.then(|| "set local search_path to default".into()),
        Some(format!("create or replace view {name}{options} as {}", view.query)),
        view.has_user_sql.then(|| "set local search_path = pg_catalog, pg_temp".into()),
        Some(format!("comment on view {name} is {}", literal(&ViewMark::of(&view.masking).line()))),
    ];
    statements.into_iter().flatten().collect()
}
