//! PostgreSQL.
//!
//! ```text
//! source: one read-only snapshot --COPY--> masks, in this process --COPY--> destination, out of sight
//!         pg_dump: pre-data, post-data ------------------------------------^
//! ```

mod connect;
mod destination;
mod source;

use bokashi_mask::{Dialect, Ident, Sql};
pub use connect::Conninfo;
pub use destination::{Contents, Destination, Imported, Overwrite, Written};
pub use source::{Column, Copy, MaskedTable, Relation, Selection, Source};

fn ident(name: &str) -> Sql {
    Dialect::Postgres.identifier(&Ident::exact(name))
}

fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", ident(schema), ident(name))
}

fn literal(text: &str) -> Sql {
    Dialect::Postgres.text(text)
}

fn joined<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The condition that the namespace `n` is not one of the system's.
const USER_SCHEMA: &str = "n.nspname !~ '^pg_' and n.nspname <> 'information_schema'";
