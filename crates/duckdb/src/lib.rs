//! DuckDB files, through a libduckdb that is loaded when one is opened.
//!
//! ```text
//! source, read-only --SQL, which calls back for keyed masks--> a fresh file --rename--> destination
//! other places --masked rows, as Parquet-----------------------^
//! ```
//!
//! Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod add_table;
mod catalog;
mod connect;
mod copy;
mod load;
mod masks;
mod place;
mod tokens;
mod types;

use bokashi_files::DatabaseFile;
use bokashi_mask::{Dialect, Ident, Sql};
pub use place::open;

use bokashi_connector::joined;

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
