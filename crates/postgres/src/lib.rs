//! PostgreSQL. Internal to bokashi: not a stable interface.
//!
//! ```text
//! source: one read-only snapshot --COPY--> masks, in this process --COPY--> destination, out of sight
//!         pg_dump: pre-data, post-data ------------------------------------^
//! live:   catalog --> what is there;  changes --> SQL;  questions --> queries as each role
//! ```
#![doc(hidden)]

mod catalog;
mod connect;
mod destination;
mod dump_file;
mod escapes;
mod fit;
mod key_table;
mod live;
mod load;
mod place;
mod source;

use bokashi_connector::joined;
use bokashi_mask::{Dialect, Ident, Sql};
use connect::Conninfo;
pub use place::open;

/// The schema of bokashi's own objects.
const OWN_SCHEMA: &str = "bokashi";

/// The schema of the functions by which logins are elevated.
const ACCESS_SCHEMA: &str = "bokashi_access";

const AUDIT_SCHEMA: &str = "bokashi_audit";

/// In bytes. The server silently cuts a longer name short.
const LONGEST_NAME: usize = 63;

fn ident(name: &str) -> Sql {
    Dialect::Postgres.identifier(&Ident::exact(name))
}

fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", ident(schema), ident(name))
}

fn literal(text: &str) -> Sql {
    Dialect::Postgres.text(text)
}

/// The condition that the namespace `n` is neither the system's nor one that only bokashi looks into.
const USER_SCHEMA: &str =
    "n.nspname !~ '^pg_' and n.nspname not in ('information_schema', 'bokashi_access', 'bokashi_audit')";
