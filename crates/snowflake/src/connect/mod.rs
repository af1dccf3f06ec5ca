//! From a URL to a session.

mod address;
mod errors;
mod profile;
mod session;

pub use address::Address;
pub(super) use errors::Failure;
pub(super) use session::{Row, Session};
