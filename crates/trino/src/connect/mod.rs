//! Trino's client protocol.

mod address;
mod errors;
mod session;
mod transport;

pub use address::Address;
pub(super) use errors::Refusal;
pub(super) use session::{Row, Session};
