//! DuckDB files, through a libduckdb that is loaded when one is opened.
//!
//! ```text
//! source, read-only --SQL, which calls back for keyed masks--> a fresh file --rename--> destination
//! other places --masked rows, as Parquet-----------------------^
//! ```

mod catalog;
mod connect;
mod copy;
mod fake;
mod load;
mod masks;
mod place;
mod tokens;
mod types;

use bokashi_mask::{Dialect, Ident, Sql};
pub use place::Address;

use crate::joined;

fn ident(name: &str) -> Sql {
    Dialect::Duckdb.identifier(&Ident::exact(name))
}

fn qualified<const N: usize>(parts: [&str; N]) -> String {
    Dialect::Duckdb.path(&parts.map(Ident::exact)).to_string()
}

/// Without the calls that `Dialect::text` may write, since ATTACH and COMMENT take none.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
