//! Snowflake. Rows are masked by its own SQL, and never leave it raw but as the samples of `verify` and `scan`.
//!
//! ```text
//! catalog --> live: roles, grants, masking policies or secure views, procedures
//!         |-> load: a procedure that merges staged or sent rows, and the calls to it
//!         `-> copy: a plan of statements, run from here or by a procedure; or masked rows out, or in
//! doctor: tries on the user's account what all these take for granted
//! ```
//!
//! Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod admin_schema;
mod catalog;
mod conditions;
mod connect;
mod copy;
mod doctor;
mod javascript;
mod key;
mod live;
mod load;
mod masks;
mod place;
mod trail;

use bokashi_mask::{Dialect, Ident, Sql};
use connect::Address;
pub use place::open;

use bokashi_connector::joined;

const VIEW_SCHEMA_SUFFIX: &str = "_MASKED";

fn ident(name: &str) -> Sql {
    Dialect::Snowflake.identifier(&Ident::exact(name))
}

fn qualified<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    Dialect::Snowflake.path(&Vec::from_iter(parts.into_iter().map(Ident::exact))).to_string()
}

fn literal(text: &str) -> Sql {
    Dialect::Snowflake.text(text)
}

/// The parts of a name as SHOW gives it, quoted where it needs to be.
fn parts_of(shown: &str) -> Vec<String> {
    let mut is_quoted = false;
    let parts = shown.split(|c| {
        is_quoted ^= c == '"';
        c == '.' && !is_quoted
    });
    parts.map(unquoted).collect()
}

fn unquoted(shown: &str) -> String {
    let inner = shown.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or(shown.into(), |inner| inner.replace("\"\"", "\""))
}

/// Starts the names of the roles that carry a database's tiers.
fn tier_prefix(database: &str) -> String {
    format!("BOKASHI_{database}_")
}

fn raw_role(database: &str) -> String {
    format!("{}RAW", tier_prefix(database))
}

fn holds_any<'a>(roles: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(roles.into_iter().map(|role| holds_role(role))).join(" or ")
}

/// A moment as text, spelt as an event's.
fn in_utc(moment: &str) -> String {
    format!("replace(to_varchar(convert_timezone('UTC', {moment}), 'YYYY-MM-DD HH24:MI:SS.FF3'), ' ', 'T') || 'Z'")
}

fn holds_role(role: &str) -> String {
    format!("is_role_in_session({})", literal(role))
}
