//! A `.sql` or `.sql.gz` file, which the `mysql` client restores.

mod reader;
mod trial;
mod writer;

pub(crate) use reader::SYNTAX;
pub(crate) use writer::Dump;

/// The first line, by which a later copy knows that it may replace the file.
pub(crate) const HEADER: &str = "-- A copy by bokashi. Restore it into an empty database with mysql.";
/// Starts a line that ends with `VALUES`. Each row follows on a line of its own.
const INSERT: &str = "INSERT INTO ";
