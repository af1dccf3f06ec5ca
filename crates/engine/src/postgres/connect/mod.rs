//! Connects as psql does.

mod conninfo;
mod console;
mod errors;
mod session;
mod sign_in;
mod tls;
mod user_files;

pub use conninfo::Conninfo;
pub use console::console;
pub(super) use errors::Failure;
pub(super) use session::Session;
pub use sign_in::SignIn;
