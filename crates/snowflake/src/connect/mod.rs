//! From a URL to a session, by the protocol of Snowflake's own drivers. ARCHITECTURE.md says why no crate does this.

mod address;
mod browser;
mod credential;
mod errors;
mod http;
mod key_pair;
mod login;
mod oauth;
mod profile;
mod session;
mod statement;
mod token_cache;
mod upload;

pub use address::Address;
pub(super) use errors::Failure;
pub(super) use profile::Account;
pub(super) use session::Session;
pub(super) use statement::Row;
pub(super) use upload::Upload;
