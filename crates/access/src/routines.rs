//! The procedures and functions through which operators load and copy, and where those keep files and history.

use std::collections::BTreeMap;

use crate::diff::Diff;
use crate::{Change, Masking, Path, Strength};

/// One that bokashi writes. Its engine alone knows its code.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Routine {
    /// What a plan calls it, such as `the procedure COPY_DEV`.
    pub title: String,
    /// What it does, such as `loads into raw.people`.
    pub job: String,
    pub scope: RoutineScope,
    /// Of all that defines it. `None` if it is no longer as `apply` left it.
    pub fingerprint: Option<String>,
    /// The statements that create or replace it. An observed one has none.
    pub definition: Vec<String>,
}

/// What its caller can do through a routine.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum RoutineScope {
    /// No more than without it. Other routines call it, so it is never dropped.
    Shared,
    Load {
        table: String,
        key: Vec<String>,
        has_owner_s_rights: bool,
    },
    /// `masks` has those of the secret columns, each of which goes by its table's name and its own.
    Copy {
        to: String,
        tier: String,
        columns: Vec<String>,
        masks: BTreeMap<String, Strength>,
    },
    #[default]
    Unknown,
}

/// A stage, or a table in which loads are recorded. It holds users' data, and so is never dropped.
#[derive(Debug, Clone, PartialEq)]
pub struct Store {
    pub kind: StoreKind,
    /// What a plan calls it.
    pub title: String,
    pub definition: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreKind {
    Stage,
    History,
}

impl RoutineScope {
    /// Whether its callers can reach something that they could not. A new load has no callers until a grant.
    fn widens(&self, old: Option<&RoutineScope>) -> bool {
        match (self, old) {
            (RoutineScope::Shared, _) => false,
            (RoutineScope::Copy { to, tier, .. }, Some(RoutineScope::Copy { to: old_to, tier: old_tier, .. })) => {
                (to, tier) != (old_to, old_tier)
            }
            (RoutineScope::Copy { .. }, None) => true,
            (new, old) => old.is_some_and(|old| old != new),
        }
    }

    /// Under one name whatever the tier is, so that another tier's masks are compared too.
    fn masking(&self, columns: &[String]) -> Option<Masking> {
        let RoutineScope::Copy { masks, .. } = self else { return None };
        let by_tier =
            |(column, mask): (&String, &Strength)| (column.clone(), [("its tier".into(), mask.clone())].into());
        let columns = columns.iter().map(|name| (name.clone(), String::new())).collect();
        Some(Masking { columns, masks: masks.iter().map(by_tier).collect(), ..Masking::default() })
    }
}

impl Diff<'_> {
    pub fn routines(&self) -> Vec<Change> {
        let (wanted, actual) = (self.wanted, self.actual);
        let missing = wanted.stores.iter().filter(|(path, _)| !self.observed.stores.contains(path));
        let mut changes = Vec::from_iter(missing.map(|(path, store)| Change::CreateStore(path.clone(), store.clone())));
        // Those that others call come first.
        let (shared, own): (Vec<_>, Vec<_>) = wanted.routines.iter().partition(|it| it.1.scope == RoutineScope::Shared);
        changes.extend(shared.into_iter().chain(own).filter_map(|(path, new)| self.set_routine(path, new)));
        let is_unwanted =
            |(path, old): &(&Path, &Routine)| old.scope != RoutineScope::Shared && !wanted.routines.contains_key(path);
        let unwanted = actual.routines.iter().filter(is_unwanted);
        changes
            .extend(unwanted.map(|(path, old)| Change::DropRoutine { path: path.clone(), title: old.title.clone() }));
        // The plan shows it, so that the owner learns that someone may have been guessing.
        let has_loads = wanted.routines.values().any(|it| matches!(it.scope, RoutineScope::Load { .. }));
        changes.extend(self.observed.rolled_back_loads.filter(|_| has_loads).map(Change::ReopenLoads));
        changes
    }

    fn set_routine(&self, path: &Path, new: &Routine) -> Option<Change> {
        let old = self.actual.routines.get(path);
        if old.is_some_and(|old| old.fingerprint == new.fingerprint) {
            return None;
        }
        let columns = match (&new.scope, old) {
            (RoutineScope::Copy { columns, .. }, Some(old)) => (new.scope.masking(columns))
                .zip(old.scope.masking(columns))
                .map(|(new, old)| new.changes_from(&old, self.model.policy)),
            _ => None,
        };
        Some(Change::SetRoutine {
            path: path.clone(),
            routine: Box::new(new.clone()),
            is_new: old.is_none(),
            has_wider_scope: new.scope.widens(old.map(|old| &old.scope)),
            columns: columns.unwrap_or_default(),
        })
    }
}
