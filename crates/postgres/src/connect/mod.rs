//! Connects as psql does.

mod blockers;
mod charset;
mod conninfo;
mod console;
mod errors;
mod pool;
mod relay;
mod session;
mod sign_in;
mod tls;
mod user_files;

pub(super) use charset::{Charset, SQL_ASCII, UTF8};
pub use conninfo::Conninfo;
pub use console::console;
pub(super) use errors::Failure;
pub(super) use session::Session;
