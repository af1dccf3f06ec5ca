//! Where a server is, and a connection to it.

mod address;
mod errors;
mod option_files;
mod session;

pub(crate) use address::Address;
pub(crate) use errors::Failure;
pub(crate) use session::{SETTINGS, SQL_MODE, Session, Values, bytes_of};
