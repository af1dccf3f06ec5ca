//! The grants that bokashi finds when it comes to govern something, so that it can leave them as they were.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diff::Diff;
use crate::{Change, GrantOptions, GrantScope, Model, Object, Observed, PUBLIC, Plan, State};

/// What a role that bokashi did not create had of a privilege. It is stored in the audit trail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FormerGrant {
    pub object: Object,
    pub grantee: String,
    pub privilege: String,
    /// Empty if it had none.
    pub reach: GrantScope,
    pub may_pass_on: bool,
    /// The engine's own number for a relation, by which it is found once it has been renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
}

impl FormerGrant {
    /// On the relation's present name, if nothing has its earlier one.
    pub fn after_renames(self, model: &Model, observed: &Observed) -> FormerGrant {
        let is_lost = self.id.is_some() && !observed.owners.contains_key(&self.object);
        let mut relations = model.inventory.relations.iter().filter(|_| is_lost);
        let renamed = relations.find(|it| it.ids.as_ref().map(|(id, _)| *id) == self.id);
        FormerGrant { object: renamed.map_or(self.object.clone(), |it| Object::Relation(it.path.clone())), ..self }
    }
}

impl Plan {
    /// Those that this plan is the first to decide on, and those that it gives where it decides on nothing else.
    pub fn former_grants(model: &Model, wanted: &State, observed: &Observed) -> Vec<FormerGrant> {
        let (now, actual) = (Diff::new(model, wanted, observed), &observed.state);
        let relations = || model.inventory.relations.iter().enumerate();
        let had_secrets = |at: usize| match model.inventory.relations[at].ids {
            Some(_) => model.recorded(at, &actual.record).is_some_and(|it| !it.labels.is_empty()),
            None => actual.record.labels.contains_key(&model.inventory.relations[at].path.to_string()),
        };
        let secret = relations().filter(|(at, _)| had_secrets(*at)).map(|(_, it)| &it.path).collect();
        let before = Diff { governed: vec![&actual.record], secret, ..Diff::new(model, wanted, observed) };
        let ids = relations().filter_map(|(_, it)| Some((Object::Relation(it.path.clone()), it.ids.as_ref()?.0)));
        let ids = BTreeMap::from_iter(ids);
        let mut found = Vec::new();
        for (object, acl) in &actual.grants {
            let is_taken_over = |role: &String| now.governs(object, role) && !before.governs(object, role);
            // What such a role has passed on falls with its own right.
            let taken = acl.iter().filter(|((grantee, _), (_, terms))| {
                is_taken_over(grantee) || terms.grantors.iter().any(is_taken_over)
            });
            found.extend(taken.map(|((grantee, privilege), (reach, terms))| FormerGrant {
                object: object.clone(),
                grantee: grantee.clone(),
                privilege: privilege.clone(),
                reach: reach.clone(),
                may_pass_on: terms.is_irregular && terms.grantors.is_empty(),
                id: ids.get(object).copied(),
            }));
        }
        for (object, acl) in &wanted.grants {
            let is_new =
                |key: &&(String, String)| actual.grants.get(object).is_none_or(|held| !held.contains_key(*key));
            let given = acl.keys().filter(is_new).filter(|(grantee, _)| !now.governs(object, grantee));
            found.extend(given.cloned().map(|(grantee, privilege)| FormerGrant {
                object: object.clone(),
                grantee,
                privilege,
                reach: GrantScope::default(),
                may_pass_on: false,
                id: ids.get(object).copied(),
            }));
        }
        found.retain(|it| !wanted.roles.contains(&it.grantee) && !actual.roles.contains(&it.grantee));
        found
    }

    /// They follow a plan for a policy without roles. `former` has the oldest first.
    pub fn restitution(model: &Model, observed: &Observed, former: Vec<FormerGrant>) -> Vec<Change> {
        let nothing = State::default();
        let diff = Diff::new(model, &nothing, observed);
        let exists = |role: &String| role == PUBLIC || observed.principals.contains_key(role);
        let oldest = BTreeMap::from_iter(
            former.into_iter().rev().map(|it| ((it.object.clone(), it.grantee.clone(), it.privilege.clone()), it)),
        );
        let change = |mut grant: FormerGrant| {
            let FormerGrant { object, grantee, privilege, .. } = grant.clone();
            let is_there = match &object {
                Object::FutureTables { schema, creator } => {
                    exists(creator) && schema.iter().all(|it| model.inventory.schemas.contains(it))
                }
                Object::Future { schema, .. } => schema.iter().all(|it| model.inventory.schemas.contains(it)),
                Object::Schema(schema) if observed.state.schemas.contains(schema) => false,
                Object::Relation(path) if observed.state.masks.contains_key(path) => false,
                _ => observed.owners.contains_key(&object),
            };
            if !is_there || !exists(&grantee) {
                return None;
            }
            if grant.reach.is_empty() {
                let (reach, _) = observed.state.grants.get(&object)?.get(&(grantee.clone(), privilege.clone()))?;
                let (reach, terms) = (reach.clone(), GrantOptions::default());
                return (!diff.governs(&object, &grantee)).then(|| Change::Revoke {
                    object,
                    privileges: vec![privilege],
                    reach,
                    grantees: vec![grantee],
                    terms,
                });
            }
            let relation = model.inventory.relations.iter().position(|it| Object::Relation(it.path.clone()) == object);
            let names = relation.map_or(&[][..], |it| &model.inventory.catalog.tables[it].columns);
            grant.reach.columns.retain(|column| names.iter().any(|it| it.as_str() == column));
            (!grant.reach.is_empty()).then_some(Change::GiveBack(grant))
        };
        oldest.into_values().filter_map(change).collect()
    }
}
