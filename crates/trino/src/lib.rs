//! Trino. A copy within a cluster is its own SQL, and no row passes through here. Live masks are its file-based rules.
//!
//! Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod catalog;
mod connect;
mod copy;
mod destination;
mod import;
mod key_table;
mod live;
mod place;
mod storage;

use bokashi_mask::{Dialect, Ident, Sql};
use connect::Address;
pub use place::open;

fn ident(name: &str) -> Sql {
    Dialect::Trino.identifier(&Ident::exact(name))
}

fn qualified<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    Dialect::Trino.path(&Vec::from_iter(parts.into_iter().map(Ident::exact))).to_string()
}

fn literal(text: &str) -> Sql {
    Dialect::Trino.text(text)
}
