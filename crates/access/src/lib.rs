//! Who may see what, and how a place differs from that. Internal to bokashi: not a stable interface.
//!
//! ```text
//! Policy + Inventory --> Model --> wanted State --+--> Changes
//!                          |          Observed ---+
//!                          +--------- Observed -----> Audit
//! ```
//!
//! Nothing here knows an engine.
#![doc(hidden)]

mod audit;
mod breakage;
mod carriers;
mod change;
mod configuration;
mod diff;
mod effective;
mod elevation;
mod finding;
mod governed;
mod hooks;
mod in_place;
mod inventory;
mod load_masks;
mod loads;
mod logins;
mod mask_policies;
mod masking;
mod memory;
mod model;
mod platform;
mod revocations;
mod rights;
mod roles;
mod routines;
mod rows;
mod rules;
mod search_path;
mod sight;
mod state;
mod takeover;
mod view_schemas;
mod wanted;

pub use audit::Audit;
pub use bokashi_policy::{Path, Strength};
pub use breakage::Breakage;
pub use carriers::{Carried, Carrier, Scope};
pub use change::{Change, MaskReason, RowChange};
pub use configuration::Configuration;
pub use diff::Plan;
pub use effective::{Bypass, EffectiveAccess, Shift};
pub use elevation::{Elevation, Terms, TimedGrant};
pub use finding::{Finding, FindingKind, Privileged};
pub use governed::out_of_scope;
pub use hooks::HookConfig;
pub use inventory::{Builds, BuiltNode, Descriptions, ExistingRelation, Inventory, Kind, Relation, Setting};
pub use load_masks::{LoadMasks, MaskedColumn};
pub use loads::{LOAD_SCHEMA, ResolvedLoad};
pub use logins::{Login, RoleGraph};
pub use mask_policies::{ColumnMove, ColumnProtection, Exposure, Guard, MaskPolicies, MaskPolicy, PolicyChange};
pub use masking::{ColumnChange, FUNCTION_SCHEMA, Masking, ReaderChecks};
pub use memory::HIDDEN;
pub use model::{InPlace, Model};
pub use platform::Platform;
pub use revocations::Trust;
pub use rights::Rights;
pub use roles::LiveRole;
pub use routines::{Routine, RoutineScope, Store, StoreKind};
pub use rows::{MYSQL_READER, RowFilter, RowPolicies, RowRules};
pub use rules::Bound;
pub use search_path::SearchPath;
pub use sight::Sight;
pub use state::*;
pub use takeover::FormerGrant;
