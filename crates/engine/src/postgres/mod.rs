//! PostgreSQL.
//!
//! ```text
//! source: one read-only snapshot --COPY--> masks, in this process --COPY--> destination, out of sight
//!         pg_dump: pre-data, post-data ------------------------------------^
//! live:   catalog --> what is there;  changes --> SQL;  questions --> queries as each role
//! ```

mod array;
mod catalog;
mod connect;
mod destination;
mod escapes;
mod fake;
mod fit;
mod key_table;
mod live;
mod load;
mod source;

pub(crate) use array::map_elements;
use bokashi_mask::{Dialect, Ident, Sql};
pub use catalog::{Column, Relation};
pub(crate) use connect::console;
pub use connect::{Conninfo, SignIn};
pub use destination::{Contents, CopyRecord, Destination, Imported, Written, column_type};
pub use fake::write_fakes;
pub use live::Database;
pub use load::Loads;
pub use source::{Copy, MaskedTable, Secrets, Selection, Source, Structure};

use crate::joined;

/// The schema of bokashi's own objects.
const OWN_SCHEMA: &str = "bokashi";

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

/// The condition that the namespace `n` is not one of the system's.
const USER_SCHEMA: &str = "n.nspname !~ '^pg_' and n.nspname <> 'information_schema'";
