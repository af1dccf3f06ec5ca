//! Who may see what, and how a place differs from that. Nothing here knows an engine.
//!
//! ```text
//! Policy + Inventory --> Model --> wanted State --+--> Changes
//!                          |          Observed ---+
//!                          +--------- Observed -----> Audit
//! ```

mod audit;
mod carriers;
mod change;
mod diff;
mod finding;
mod governed;
mod hooks;
mod in_place;
mod loads;
mod inventory;
mod load_masks;
mod logins;
mod masking;
mod memory;
mod model;
mod platform;
mod revocations;
mod rights;
mod roles;
mod rules;
mod sight;
mod effective;
mod state;
mod wanted;

pub use audit::Audit;
pub use carriers::{Carrier, Scope};
pub use change::{Change, MaskReason, Step};
pub use diff::Plan;
pub use finding::{Finding, FindingKind, Privileged};
pub use hooks::HookConfig;
pub use loads::{ResolvedLoad, LOAD_SCHEMA};
pub use inventory::{Builds, BuiltNode, Inventory, Kind, ExistingRelation, Path, Relation, Setting};
pub use load_masks::{LoadMasks, MaskedColumn};
pub use logins::{RoleGraph, Login};
pub use masking::{ColumnChange, FUNCTION_SCHEMA, Masking, Strength};
pub use memory::HIDDEN;
pub use model::{InPlace, Model};
pub use platform::Platform;
pub use revocations::Trust;
pub use rights::Rights;
pub use roles::LiveRole;
pub use rules::Bound;
pub use sight::Sight;
pub use effective::{Bypass, Shift, EffectiveAccess};
pub use state::*;
