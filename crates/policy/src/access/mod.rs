//! Who may see what, and how a place differs from that. Nothing here knows an engine.
//!
//! ```text
//! Policy + Inventory --> Model --> wanted State --+--> Changes
//!                          |          Observed ---+
//!                          +--------- Observed -----> Audit
//! ```

mod audit;
mod change;
mod diff;
mod finding;
mod hooks;
mod in_place;
mod intake;
mod inventory;
mod load_masks;
mod logins;
mod masking;
mod model;
mod platform;
mod rights;
mod roles;
mod sight;
mod state;
mod wanted;

pub use audit::Audit;
pub use change::{Change, MaskReason, Step};
pub use diff::Plan;
pub use finding::{Finding, FindingKind, Privileged};
pub use hooks::Briefing;
pub use intake::{Intake, LOAD_SCHEMA};
pub use inventory::{Builds, BuiltNode, Inventory, Kind, Occupant, Path, Relation, Setting};
pub use load_masks::{LoadMasks, MaskedColumn};
pub use logins::{Holdings, Login};
pub use masking::{ColumnChange, Masking, Strength};
pub use model::{InPlace, Model};
pub use platform::Platform;
pub use rights::Rights;
pub use roles::LiveRole;
pub use sight::Sight;
pub use state::*;
