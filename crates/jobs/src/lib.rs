//! The jobs. Internal to bokashi: not a stable interface.
//!
//! They print nothing: each returns plain data and notes its problems. They know an engine only as a `Connector`.
#![doc(hidden)]

pub mod check;
pub mod conform;
pub mod copy;
pub mod dbt;
pub mod doctor;
pub mod fake;
mod key;
pub mod live;
pub mod load;
mod place;
pub mod project;
pub mod scan;
pub mod verify_copy;

pub use bokashi_connector::{Problems, Stopped};
pub use place::Place;
