//! The part of a plan that takes access away, which must never wait for a review, for dbt or for a lock.

use std::collections::{BTreeSet, HashMap};

use crate::diff::Diff;
use crate::model::ALSO_REVEALING;
use crate::{
    Change, GrantScope, MaskReason, Membership, Model, Object, Observed, Path, Plan, RowChange, SELECT, State, USAGE,
    WRITES,
};

/// How far the policy is to be believed.
#[derive(Debug, Clone, Copy)]
pub struct Trust {
    /// Whether a role keeps its tiers and grants if it names something unknown, which may be a slip of the pen.
    pub spares_misspelt: bool,
    /// Whether every role does, since the policy names the tables as a migration would have left them.
    pub awaits_migration: bool,
    /// Whether `wanted` has all the operators of loads and copies.
    pub knows_operators: bool,
}

struct Revocations<'a> {
    diff: Diff<'a>,
    trust: Trust,
    roles: HashMap<&'a str, usize>,
    relations: HashMap<&'a Path, usize>,
}

impl Plan {
    /// What has left the policy, whatever the columns' classes turn out to be. It touches only what the last `apply`
    /// governed, and the model may have errors.
    pub fn revocations(model: &Model, wanted: &State, observed: &Observed, trust: Trust) -> Vec<Change> {
        let diff = Diff { governed: vec![&observed.state.record], ..Diff::new(model, wanted, observed) };
        let roles = model.roles.iter().enumerate().map(|(at, role)| (role.name.as_str(), at)).collect();
        let relations = model.inventory.relations.iter().enumerate().map(|(at, it)| (&it.path, at)).collect();
        let revocations = Revocations { diff, trust, roles, relations };
        let Revocations { diff, .. } = &revocations;

        let is_gone =
            |it: &Change| matches!(it, Change::RemoveMember { membership, .. } if revocations.is_gone(membership));
        let (resignations, mut changes): (Vec<_>, Vec<_>) =
            diff.removed_members().into_iter().filter(is_gone).partition(|it| diff.is_resignation(it));
        changes.extend(diff.grants(&|object, key, reach| revocations.is_excess(object, key, reach)).0);
        // A role that moves down a tier has the lower one at once, if the masks know it already.
        let is_lower = |it: &Change| {
            matches!(it, Change::AddMember { membership, is_new: false }
                if diff.is_implied(membership) && observed.state.roles.contains(&membership.role))
        };
        if !changes.is_empty() && !wanted.record.reorders(&observed.state.record) {
            changes.extend(diff.added_members().filter(is_lower));
        }
        changes.extend(resignations);
        changes
    }

    /// Those of a whole plan's changes that strengthen masks, and need none of the others.
    pub fn strengthening(model: &Model, changes: &[Change]) -> Vec<Change> {
        let strengthens = |change: &Change| !change.widens() && change.columns().iter().any(|it| it.from.is_some());
        let is_replaced = |change: &Change| {
            matches!(change, Change::SetMasks { reason, is_recreated: false, rows: RowChange::Kept, .. } if *reason != MaskReason::Missing)
                && strengthens(change)
        };
        let tables = BTreeSet::from_iter(changes.iter().filter(|it| is_replaced(it)).filter_map(|it| match it {
            Change::SetMasks { view, .. } => Some(&model.inventory.relations[model.relation_behind(view)?].path),
            _ => None,
        }));
        // Masks in place share their policies, so all of them change or none. A new table can stay hidden.
        let is_in_place = |change: &Change| {
            matches!(
                change,
                Change::SetColumnMasks { is_new: false, .. }
                    | Change::SetGuard { .. }
                    | Change::HideColumns { .. }
                    | Change::SetMaskPolicy(_)
            )
        };
        let in_place = || changes.iter().filter(|it| is_in_place(it));
        let changes_in_place = in_place().any(strengthens) && !in_place().any(Change::widens);
        let is_part = |change: &&Change| match change {
            Change::Revoke { object: Object::Relation(path), .. } => tables.contains(path),
            Change::Grant { object: Object::Relation(path), is_new: false, .. } => tables.contains(path),
            Change::CreateKey(_) => changes_in_place || !tables.is_empty(),
            _ => is_replaced(change) || (changes_in_place && is_in_place(change)),
        };
        changes.iter().filter(is_part).cloned().collect()
    }
}

impl Revocations<'_> {
    fn is_spared(&self, role: usize) -> bool {
        let model = self.diff.model;
        self.trust.spares_misspelt
            && (self.trust.awaits_migration || !model.roles[role].lineage.is_disjoint(&model.misspelt))
    }

    fn is_gone(&self, membership: &Membership) -> bool {
        let Diff { model, wanted, actual, .. } = self.diff;
        let (carrier, member) = (self.diff.carriers.get(&membership.role), self.roles.get(&*membership.member));
        match carrier.zip(member) {
            _ if wanted.memberships.contains_key(membership) => false,
            None => true,
            Some((carrier, &member)) => {
                let is_renamed = carrier.tier().is_some_and(|(tier, _)| model.policy.tier(tier).is_err())
                    && model.roles[member].tier.is_some();
                // Until a whole `apply` has run, earlier masks know no other carrier.
                let is_only_one = !actual.record.has_scopes && self.diff.is_replaced_by_scopes(membership);
                !(model.is_masked_copy()
                    || self.is_spared(member)
                    || is_only_one
                    || (is_renamed && self.trust.spares_misspelt))
            }
        }
    }

    fn is_excess(&self, object: &Object, (grantee, privilege): &(String, String), reach: &GrantScope) -> bool {
        let Diff { model, wanted, actual, observed, .. } = self.diff;
        let Some(&role) = self.roles.get(grantee.as_str()) else { return !wanted.roles.contains(grantee) };
        let rights = &model.rights[role];
        match object {
            _ if self.is_spared(role) => false,
            Object::Relation(path) if *path == observed.key => false,
            Object::Relation(view) if actual.masks.contains_key(view) => {
                let table = model.table_behind(view).and_then(|path| self.relations.get(&path).copied());
                privilege != SELECT
                    || table.is_some_and(|table| {
                        // It reads nothing until the view has its filter.
                        let is_unfiltered =
                            actual.masks[view].checks.rows.is_empty() && model.rows_of(&[role], table).is_some();
                        !rights.has(table, SELECT) || is_unfiltered
                    })
            }
            Object::Relation(path) => self.relations.get(path).is_some_and(|&relation| {
                let shows_raw = match privilege.as_str() {
                    // A column that can have no mask is raw to its readers for as long as the plan waits.
                    SELECT if model.views_inherit_masks() => model.is_withheld(relation),
                    SELECT => reach.is_whole && !model.setting.platform.masks_in_place,
                    other => WRITES.iter().chain(&ALSO_REVEALING).any(|it| *it == other) && self.is_masked(relation),
                };
                let is_raw = model.is_masked_copy() || model.may_reveal(role, relation, privilege);
                let row_ids = &model.inventory.relations[relation].row_ids;
                let shows_rows = model.rows_of(&[role], relation).is_some()
                    && actual.filter_on(path).is_none()
                    && (reach.is_whole || reach.columns.iter().any(|it| !row_ids.contains(it)));
                !rights.has(relation, privilege) || (shows_raw && !is_raw) || shows_rows
            }),
            Object::Future { schema: Some(schema), .. } => rights
                .future
                .get(schema)
                .is_none_or(|all| !model.future_privileges(role, schema, all).contains(&privilege.as_str())),
            Object::Schema(schema) => {
                privilege != USAGE && model.inventory.schemas.contains(schema) && !rights.creates.contains(schema)
            }
            Object::Sequence(path) => !rights.relations.iter().any(|(&relation, privileges)| {
                privileges.contains("INSERT") && model.inventory.relations[relation].sequences.contains(path)
            }),
            Object::Warehouse(name) => !model.warehouses_of(role).any(|it| it == *name),
            Object::Procedure(_) | Object::Stage(_) => {
                let acl = wanted.grants.get(object);
                self.trust.knows_operators
                    && acl.is_none_or(|it| !it.contains_key(&(grantee.clone(), privilege.clone())))
            }
            Object::FutureTables { .. } | Object::Future { .. } => true,
            Object::Database(_) | Object::History(_) | Object::Protection { .. } => false,
        }
    }

    /// By the masks that it has now.
    fn is_masked(&self, relation: usize) -> bool {
        let Diff { model, actual, observed, .. } = self.diff;
        let path = &model.inventory.relations[relation].path;
        actual.masks.get(&model.view_path(path)).is_some_and(|view| !view.masks.is_empty())
            || observed.covered.get(path).is_some_and(|columns| columns.values().any(|is_own| *is_own))
    }
}
