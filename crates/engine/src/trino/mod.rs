//! Trino. A copy within a cluster is its own SQL, and no row passes through here.

mod catalog;
mod connect;
mod copy;
mod fake;
mod key_table;
mod place;

use bokashi_mask::{Dialect, Ident, Sql};
pub use connect::Address;

fn ident(name: &str) -> Sql {
    Dialect::Trino.identifier(&Ident::exact(name))
}

fn qualified<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    Dialect::Trino.path(&Vec::from_iter(parts.into_iter().map(Ident::exact))).to_string()
}

fn literal(text: &str) -> Sql {
    Dialect::Trino.text(text)
}
