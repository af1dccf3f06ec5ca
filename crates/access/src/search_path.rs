//! Lets a member's unqualified names find the masked views. A role's setting would reach none of its members.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{Code, Problem, listed};

use crate::diff::Diff;
use crate::{Change, InPlace, Object, RoleGraph, SELECT};

/// The schemas in which a login's names are looked up.
#[derive(Debug, Default)]
pub struct SearchPath {
    /// Its setting for this database.
    pub own: Option<Vec<String>>,
    /// What holds without that.
    pub usual: Vec<String>,
    /// Whether the operator may set it.
    pub is_within_reach: bool,
}

impl Diff<'_> {
    pub fn search_paths(&self) -> (Vec<Change>, Option<Problem>) {
        let Diff { model, wanted, actual, observed, .. } = self;
        if observed.search_paths.is_empty() {
            return (Vec::new(), None);
        }
        let (holdings, logins) = (RoleGraph::applied(wanted.memberships.keys(), observed), model.logins(observed));
        let (writers, mut known) = (self.writers(), BTreeMap::new());
        let (mut changes, mut unreached) = (Vec::new(), Vec::new());
        for (login, path) in observed.search_paths.iter().filter(|(login, _)| **login != observed.operator) {
            let present = path.own.as_ref().unwrap_or(&path.usual);
            let mut schemas = present.clone();
            schemas.retain(|it| path.own.is_none() || wanted.schemas.contains(it) || !actual.schemas.contains(it));
            let held = holdings.all(login);
            let roles =
                logins.iter().find(|it| it.name == *login).map(|it| Vec::from_iter(it.roles())).unwrap_or_default();
            for schema in known.entry(roles).or_insert_with_key(|roles| self.read_through_views(roles)).iter() {
                let views = model.view_schema(schema);
                // Its writes and its new tables would go to the views.
                if writers.iter().any(|(writer, it)| *it == schema && held.contains(writer)) {
                    schemas.retain(|it| path.own.is_none() || *it != views);
                } else if !schemas.contains(&views) {
                    schemas.insert(schemas.iter().position(|it| it == schema).unwrap_or(schemas.len()), views);
                }
            }
            if schemas != *present && path.is_within_reach {
                changes.push(Change::SetSearchPath {
                    login: login.clone(),
                    schemas: Some(schemas).filter(|it| *it != path.usual),
                });
            } else if schemas != *present {
                unreached.push(login);
            }
        }
        let problem = format!("`{}` may not set the search_path of {}", observed.operator, listed(&unreached));
        let help = "they must name the masked views' schema, or put it in their own search_path";
        (changes, (!unreached.is_empty()).then(|| Code::AccessGap.warning(problem).help(help)))
    }

    /// The schemas with a table of which a masked view shows these roles more than the table does.
    fn read_through_views(&self, roles: &[usize]) -> BTreeSet<String> {
        let model = self.model;
        let needs_view = |&relation: &usize| {
            let reads_whole = roles.iter().any(|&role| model.in_place(role, relation) == InPlace::Whole);
            !reads_whole
                && (model.has_secrets(relation) || model.is_filtered(relation))
                && model.view_of(relation).is_some()
        };
        let read = BTreeSet::from_iter(roles.iter().flat_map(|&role| model.rights[role].relations.keys().copied()));
        let schemas = read.into_iter().filter(needs_view).map(|it| model.inventory.relations[it].path.schema.clone());
        // dbt's hooks will make views there.
        let is_masked = |role: &&usize| !model.roles[**role].is_raw() && !model.is_masked_copy();
        let expected = roles.iter().filter(is_masked).flat_map(|&role| &model.rights[role].expects);
        schemas.chain(expected.cloned()).collect()
    }

    /// Who will be able to change or create something in which schema, apart from what PUBLIC may create.
    fn writers(&self) -> BTreeSet<(&str, &String)> {
        let mut writers = BTreeSet::new();
        for (state, is_wanted) in [(self.wanted, true), (self.actual, false)] {
            for (object, acl) in &state.grants {
                let writes = |(grantee, privilege): &&(String, String)| match object {
                    _ if !is_wanted && self.governs(object, grantee) => false,
                    Object::Schema(_) => privilege == "CREATE" && grantee != crate::PUBLIC,
                    Object::Relation(_) => privilege != SELECT,
                    _ => false,
                };
                writers.extend(
                    acl.keys().filter(writes).filter_map(|(grantee, _)| Some((grantee.as_str(), object.schema()?))),
                );
            }
        }
        writers
            .extend(self.observed.owners.iter().filter_map(|(object, owner)| Some((owner.as_str(), object.schema()?))));
        writers
    }
}
