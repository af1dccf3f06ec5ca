//! Masks that sit on the tables themselves, as policies that columns share, and the order in which they change.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Mask;

use crate::diff::Diff;
use crate::masking::CLEAR;
use crate::{Change, ColumnChange, Masking, Path, Strength};

#[derive(Debug, Clone, Default)]
pub struct MaskPolicies {
    /// It hides each column that has no class, in the schemas that are `guarded`.
    pub guard: Option<Guard>,
    /// By name, with the guard's own.
    pub policies: BTreeMap<String, MaskPolicy>,
    /// The columns of each relation, in its order. A wanted state leaves out those that stay as they are.
    pub columns: BTreeMap<Path, Vec<ColumnProtection>>,
    pub guarded: BTreeSet<String>,
    /// Those among them whose guard is not set as it should be.
    pub misguarded: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Guard {
    pub name: String,
    /// Whether it has all its tags, and all its policies are attached.
    pub is_whole: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct MaskPolicy {
    /// Each argument's name and type, the masked value first. An observed one has none.
    pub arguments: Vec<(String, String)>,
    pub body: String,
    pub comment: String,
    pub is_guard_s: bool,
    /// How many columns or tables it is set on, in any database.
    pub uses: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ColumnProtection {
    pub name: String,
    /// One of bokashi's.
    pub policy: Option<String>,
    /// The further columns that its policy is to read.
    pub using: Vec<String>,
    pub class: Option<String>,
    /// Someone else's, which a policy of bokashi's would replace.
    pub foreign_policy: Option<String>,
    /// What an observed column's readers get of it.
    pub exposure: Exposure,
    pub is_hidden_by_guard: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Exposure {
    #[default]
    Clear,
    /// By tier.
    Masked(BTreeMap<String, Strength>),
    /// NULL for every masked tier, as its class demands.
    Hidden,
    /// NULL only until it is classified, so it counts as a new column.
    Pending,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PolicyChange {
    pub name: String,
    pub policy: MaskPolicy,
    pub is_new: bool,
    pub has_new_body: bool,
    pub has_new_comment: bool,
}

/// A column as it is, and as it is wanted.
pub type ColumnMove = (ColumnProtection, ColumnProtection);

struct PolicyDiff<'a> {
    diff: &'a Diff<'a>,
    wanted: &'a MaskPolicies,
    actual: &'a MaskPolicies,
}

impl Diff<'_> {
    /// Stopping after any one statement must show nobody more than they saw before or will see after. So a column
    /// that leaves a policy whose body changes is first hidden, bodies change next, and columns move after that.
    pub fn mask_policies(&self) -> Vec<Change> {
        let (Some(wanted), Some(actual)) = (&self.wanted.mask_policies, &self.actual.mask_policies) else {
            return Vec::new();
        };
        let diff = PolicyDiff { diff: self, wanted, actual };
        let set =
            wanted.policies.iter().filter_map(|(name, new)| PolicyChange::of(name, actual.policies.get(name), new));
        let (of_guard, of_columns): (Vec<_>, Vec<_>) = set.partition(|it| it.policy.is_guard_s);
        let rewritten = BTreeSet::from_iter(of_columns.iter().filter(|it| it.has_new_body).map(|it| it.name.as_str()));
        let relations = self.model.inventory.relations.iter().enumerate();
        let moves = Vec::from_iter(relations.map(|(relation, it)| (relation, &it.path, diff.moves(&it.path))));

        let mut changes = Vec::from_iter(diff.set_guard(of_guard));
        changes.extend(moves.iter().filter_map(|(_, table, moves)| hide(table, moves, &rewritten)));
        changes.extend(of_columns.into_iter().map(Change::SetMaskPolicy));
        changes.extend(moves.iter().filter_map(|(relation, table, moves)| diff.set_columns(*relation, table, moves)));
        let released = actual.guarded.difference(&wanted.guarded).filter(|it| self.actual.record.schemas.contains(*it));
        changes.extend(released.map(|schema| diff.unguard(schema)));
        changes.extend(diff.unused(moves.iter().flat_map(|(_, _, moves)| moves)));
        changes
    }

    /// A schema is guarded once its tables say that they have been seen, and its clear columns that they are clear.
    pub(crate) fn guards(&self) -> Vec<Change> {
        let (Some(wanted), Some(actual)) = (&self.wanted.mask_policies, &self.actual.mask_policies) else {
            return Vec::new();
        };
        let due = wanted.guarded.iter().filter(|it| !actual.guarded.contains(*it) || actual.misguarded.contains(*it));
        due.cloned().map(Change::GuardSchema).collect()
    }

    /// A filter cannot take a column that a mask reads. So the masks that may, and that are to change, let go first.
    pub(crate) fn hide_before_filter(&self, table: &Path) -> Option<Change> {
        let diff = PolicyDiff {
            diff: self,
            wanted: self.wanted.mask_policies.as_ref()?,
            actual: self.actual.mask_policies.as_ref()?,
        };
        let reads_others = |it: &Strength| it.name().starts_with("when(") || it.name().starts_with("shift");
        let leaving = diff.moves(table).into_iter().filter(|(old, new)| {
            old.policy != new.policy
                && matches!(&old.exposure, Exposure::Masked(masks) if masks.values().any(reads_others))
        });
        let columns = Vec::from_iter(leaving.map(|(old, _)| old.name));
        (!columns.is_empty()).then(|| Change::HideColumns { table: table.clone(), columns })
    }
}

fn hide(table: &Path, moves: &[ColumnMove], rewritten: &BTreeSet<&str>) -> Option<Change> {
    let leaving = moves.iter().filter(|(old, new)| {
        new.policy.is_some()
            && new.policy != old.policy
            && old.policy.as_deref().is_some_and(|it| rewritten.contains(it))
    });
    let columns = Vec::from_iter(leaving.map(|(old, _)| old.name.clone()));
    (!columns.is_empty()).then(|| Change::HideColumns { table: table.clone(), columns })
}

impl PolicyChange {
    pub(crate) fn of(name: &str, old: Option<&MaskPolicy>, new: &MaskPolicy) -> Option<PolicyChange> {
        let change = PolicyChange {
            name: name.into(),
            policy: new.clone(),
            is_new: old.is_none(),
            has_new_body: old.is_some_and(|old| !old.body.split_whitespace().eq(new.body.split_whitespace())),
            has_new_comment: old.is_some_and(|old| old.comment != new.comment),
        };
        (change.is_new || change.has_new_body || change.has_new_comment).then_some(change)
    }
}

impl PolicyDiff<'_> {
    fn set_guard(&self, policies: Vec<PolicyChange>) -> Option<Change> {
        let (name, old) = (self.wanted.guard.as_ref()?.name.clone(), self.actual.guard.as_ref());
        let is_due = !policies.is_empty() || !old.is_some_and(|it| it.is_whole);
        is_due.then_some(Change::SetGuard { name, is_new: old.is_none(), policies })
    }

    fn columns(&self, table: &Path) -> &[ColumnProtection] {
        self.actual.columns.get(table).map_or(&[], Vec::as_slice)
    }

    fn moves(&self, table: &Path) -> Vec<ColumnMove> {
        let old = BTreeMap::from_iter(self.columns(table).iter().map(|it| (&it.name, it)));
        let wanted = self.wanted.columns.get(table).into_iter().flatten();
        wanted.filter_map(|new| Some(((*old.get(&new.name)?).clone(), new.clone()))).collect()
    }

    fn set_columns(&self, relation: usize, table: &Path, moves: &[ColumnMove]) -> Option<Change> {
        let (model, (old, new)) = (self.diff.model, self.maskings(relation, moves));
        let mut columns = new.changes_from(&old, model.policy);
        if !model.inherits_masks(relation) {
            model.recall(relation, &self.diff.actual.record, (&old, &new), &mut columns);
            columns.extend(self.opened_to_teams(relation, moves));
        }
        // A policy follows a renamed column, and the catalog does not show that. A new one may have taken its name.
        let is_rebound = |new: &ColumnProtection| {
            moves.iter().any(|(old, it)| old.class != it.class && new.using.contains(&it.name))
        };
        let moves =
            moves.iter().filter(|(old, new)| (&old.policy, &old.class) != (&new.policy, &new.class) || is_rebound(new));
        let moves = Vec::from_iter(moves.cloned());
        let is_new = self.columns(table).iter().all(|it| it.class.is_none() && it.policy.is_none());
        (!moves.is_empty() || !columns.is_empty()).then(|| Change::SetColumnMasks {
            table: table.clone(),
            is_new,
            moves,
            columns,
        })
    }

    /// A column that gets another tag may keep its masks, and yet come to be one that some role `sees`.
    fn opened_to_teams(&self, relation: usize, moves: &[ColumnMove]) -> Vec<ColumnChange> {
        let retagged =
            moves.iter().filter(|(old, new)| matches!(old.exposure, Exposure::Masked(_)) && old.class != new.class);
        let masks = BTreeMap::from_iter(retagged.map(|(old, _)| (old.name.clone(), BTreeMap::new())));
        if masks.is_empty() {
            return Vec::new();
        }
        let new = Masking { checks: self.diff.model.reader_checks(relation), ..Masking::default() };
        self.diff.opened_to_teams(&Masking { masks, ..Masking::default() }, &new)
    }

    /// As they are and as they will be.
    fn maskings(&self, relation: usize, moves: &[ColumnMove]) -> (Masking, Masking) {
        let model = self.diff.model;
        // What the catalog shows of its columns is intact.
        let mut before = Masking { fingerprint: Some(String::new()), ..Masking::default() };
        let (mut after, mut strengths) = (Masking::default(), model.strengths(relation));
        let hidden = |tier| (model.policy.tier_name(tier).into(), Strength::of(&Mask::Nullify));
        for (old, new) in moves {
            let masks = match &old.exposure {
                Exposure::Masked(masks) => Some(masks.clone()),
                Exposure::Hidden => Some(model.tiers().into_iter().skip(1).map(hidden).collect()),
                Exposure::Clear | Exposure::Pending => None,
            };
            before.columns.extend((old.exposure != Exposure::Pending).then(|| (old.name.clone(), String::new())));
            before.masks.extend(masks.map(|masks| (old.name.clone(), masks)));
            after.columns.push((new.name.clone(), String::new()));
            after.masks.extend(strengths.remove_entry(&new.name).filter(|_| new.policy.is_some()));
        }
        (before, after)
    }

    fn unguard(&self, schema: &str) -> Change {
        let tables = self.actual.columns.iter().filter(|(table, _)| table.schema == schema);
        let columns = tables.flat_map(|(table, columns)| {
            columns.iter().filter(|it| it.is_hidden_by_guard).map(|it| ColumnChange {
                column: format!("{}.{}", table.name, it.name),
                tier: None,
                from: Some("hidden".into()),
                to: CLEAR.into(),
                is_weaker: true,
            })
        });
        Change::UnguardSchema { schema: schema.into(), columns: columns.collect() }
    }

    /// One that is still set anywhere, as on a clone, stays.
    fn unused<'m>(&self, moves: impl Iterator<Item = &'m ColumnMove>) -> Vec<Change> {
        let mut leaving: BTreeMap<&String, usize> = BTreeMap::new();
        for policy in moves.filter_map(|(old, _)| old.policy.as_ref()) {
            *leaving.entry(policy).or_default() += 1;
        }
        let unused = self.actual.policies.iter().filter(|(name, it)| {
            !it.is_guard_s
                && !self.wanted.policies.contains_key(*name)
                && leaving.get(name).copied().unwrap_or_default() >= it.uses
        });
        unused.map(|(name, _)| Change::DropMaskPolicy(name.clone())).collect()
    }
}

/// Others' policies that give way, each with its column.
pub(crate) fn adopted(moves: &[ColumnMove]) -> impl Iterator<Item = String> {
    let set = moves.iter().filter(|(old, new)| new.policy.is_some() && new.policy != old.policy);
    set.filter_map(|(old, _)| Some(format!("{} on {}", old.foreign_policy.as_ref()?, old.name)))
}
