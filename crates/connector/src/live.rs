//! What `plan`, `apply`, `verify` and `key` ask of an engine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bokashi_access::{Change, Finding, Inventory, Masking, Model, Observed, Path, Platform, StaleSession, State};
use bokashi_mask::Key;
use bokashi_policy::{Code, Problem, Tier};

use crate::elevation::{ElevationRecord, ElevationRequest};
use crate::prober::AccessProber;
use crate::trail::{Deed, Read, Trail};
use crate::{ColumnMask, MaskMismatches};

/// A database whose roles, grants and live masks bokashi governs.
pub trait AccessControl {
    fn platform(&self) -> Platform;
    /// Starts the names of the roles that carry this database's tiers.
    fn tier_prefix(&self) -> String;
    /// `annotate` adds to the inventory what is known from elsewhere.
    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn Snapshot + '_>, Inventory, Observed), Problem>;

    /// Has `read` ask about each table by itself, where it would trust a view of them all.
    fn read_thoroughly(&self) {}
    /// How long a read waits for a lock, where reads take any.
    fn wait_for_locks(&self, _: Duration) -> Result<(), Problem> {
        Ok(())
    }
    /// After a read has failed: the locks that keep readers out, and who holds them.
    fn blockers(&self) -> Option<Problem> {
        None
    }

    /// Comes before any change.
    fn begin(&self, lock_timeout: Duration) -> Result<(), Problem>;
    /// Likewise, but waits for no other run.
    fn begin_anyway(&self, lock_timeout: Duration) -> Result<(), Problem>;
    /// Between `begin` and the first change, tries what the wanted state takes for granted of this server. A failure is
    /// an error.
    fn preflight(&self, _wanted: &State) -> Vec<Problem> {
        Vec::new()
    }
    /// Where the statements store a key, it is `key`, or else a drawn one.
    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem>;
    /// Between `begin` and `commit`, runs the user's own script with the masked views out of its way. They are left
    /// empty, for a plan to restore.
    fn migrate(&self, _script: &str) -> Result<(), Problem> {
        Err(Code::Unsupported.error("`--migrate` is for PostgreSQL"))
    }
    fn commit(&self) -> Result<(), Problem>;
    /// Undoes what it can of the changes since `begin`.
    fn roll_back(&self) -> Result<(), Problem>;
    /// The statements, for someone else to run.
    fn script(&self, statements: &[String]) -> Result<Vec<String>, Problem>;

    /// After a commit: the open sessions of the logins that have `lost` these roles, with the `earlier` ones. They are
    /// noted on the role `keeper`. There are none where each statement is checked anew.
    fn note_sessions(
        &self,
        _keeper: &str,
        _earlier: &[StaleSession],
        _lost: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Vec<StaleSession>, Problem> {
        Ok(Vec::new())
    }
    fn end_session(&self, _: &StaleSession) -> Result<(), Problem> {
        Ok(())
    }

    /// The statements that add to the trail. They start it, if need be.
    fn recording(&self, deed: &Deed) -> Result<Vec<String>, Problem>;
    /// Runs those, between `begin` and `commit`. A failure leaves the other changes as they are.
    fn record(&self, deed: &Deed) -> Result<(), Problem>;
    fn trail(&self) -> Result<Trail, Problem>;
    /// Those that the engine itself has recorded from this time on, if its trail `has_reads`.
    fn reads(&self, _since: &str, _found: &mut dyn FnMut(Read)) -> Result<(), Problem> {
        Ok(())
    }

    /// As the connected login. Gives the requests that it concerns.
    fn elevate(&self, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem>;

    fn may_read_key(&self) -> Result<bool, Problem>;
    /// `None` if there is none, and an error if this role may not see it.
    fn stored_key(&self) -> Result<Option<Key>, Problem>;
    /// Replaces any that is stored, with a drawn one if none is given.
    fn store_key(&self, key: Option<&Key>) -> Result<(), Problem>;
}

pub fn key_in_script() -> Problem {
    Code::Unsupported.error("a script cannot carry the key").help("run `bokashi key init` first")
}

/// Says why a relation's masks do not fit it.
pub type CheckMasks<'a> = &'a dyn Fn(&[ColumnMask]) -> Result<(), MaskMismatches>;
/// Gives a relation's masks at a tier, or notes why they do not fit.
pub type ResolveMasks<'a> = &'a mut dyn FnMut(usize, Tier, CheckMasks) -> Option<Vec<ColumnMask>>;

/// What the engine alone needs to know of what was read. Relations go by their position in the inventory.
pub trait Snapshot: AccessProber {
    /// The tier at which `copy` wrote the database.
    fn copied_at(&self, model: &Model) -> Option<String>;
    /// One tier's expression for each column that it does not keep.
    fn expressions(&self, relation: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches>;
    /// `by_tier` holds the `expressions` of each of the model's tiers.
    fn view(&self, model: &Model, observed: &Observed, at: (usize, &Path), by_tier: &[Vec<Option<String>>]) -> View;

    /// Adds to `wanted` the mask policies, routines and stores, which only the engine can write, and what they need.
    fn define_objects(
        &self,
        model: &Model,
        observed: &Observed,
        wanted: &mut State,
        resolve: ResolveMasks,
    ) -> Vec<Problem>;

    fn statements(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        observed: &Observed,
    ) -> Result<Vec<String>, Problem>;
    /// For `verify`: the roles to which a query's plan shows the key.
    fn key_in_plans(&self, _: &Model) -> Result<Vec<Finding>, Problem> {
        Ok(Vec::new())
    }
    /// Why the connected role cannot make these changes.
    fn obstacles(&self, changes: &[Change], views: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem>;
}

pub struct View {
    pub masking: Masking,
    pub query: String,
    pub relation: usize,
    /// Whether it holds the user's own SQL, which may name things in any schema.
    pub has_user_sql: bool,
    /// Whether the server must keep readers' conditions from the rows that it hides.
    pub is_barrier: bool,
}
