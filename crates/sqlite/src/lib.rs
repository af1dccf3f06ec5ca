//! SQLite files. Internal to bokashi: not a stable interface.
//!
//! ```text
//! source, in one read transaction --masks, in this process--> a fresh file --rename--> destination
//! other places --masked rows----------------------------------^
//! ```
#![doc(hidden)]

mod catalog;
mod connect;
mod copy;
mod destination;
mod import;
mod moments;
mod place;
mod statement;
mod types;

pub use place::open;

/// SQLite's name for a file's only schema.
const SCHEMA: &str = "main";

fn ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn idents<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    bokashi_connector::joined(names.into_iter().map(ident))
}
