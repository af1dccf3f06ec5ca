//! MySQL and MariaDB. Internal to bokashi: not a stable interface.
//!
//! ```text
//! source, in one snapshot --masks, on the writers' threads--> a staging database --RENAME TABLE--> destination
//!                         `--> a dump                         ^
//! other places --masked rows----------------------------------'
//! ```

#![doc(hidden)]

mod catalog;
mod connect;
mod destination;
mod dump;
mod live;
mod load;
mod masking;
mod place;
mod source;
mod statement;

pub use place::open;

/// For messages. Both servers go by it, since a copy between them is tried as one within the engine.
const ENGINE: &str = "MySQL";

fn ident(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn idents<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    bokashi_connector::joined(names.into_iter().map(ident))
}

fn qualified(database: &str, name: &str) -> String {
    format!("{}.{}", ident(database), ident(name))
}

/// On one line, for a session in which a backslash escapes, as it does in all of ours.
fn literal(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.chars() {
        match c {
            '\'' => quoted.push_str("''"),
            '\\' => quoted.push_str(r"\\"),
            '\n' => quoted.push_str(r"\n"),
            '\r' => quoted.push_str(r"\r"),
            '\0' => quoted.push_str(r"\0"),
            '\x1a' => quoted.push_str(r"\Z"),
            _ => quoted.push(c),
        }
    }
    quoted + "'"
}

/// In UTF-8 whatever its character set, and with a collation that holds no two letters equal.
fn exact_text(value: &str) -> String {
    format!("(convert({value} using utf8mb4) collate utf8mb4_bin)")
}

fn all_of(conditions: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" and ")
}
