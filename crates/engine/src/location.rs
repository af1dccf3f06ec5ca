//! Where rows are: the engine that a URL or a path names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bokashi_mask::{Dialect, Sql};
use bokashi_policy::Problem;

use crate::files::real_path;
use crate::postgres::{self, Conninfo};
use crate::warehouse::Warehouse;
use crate::{snowflake, trino};

#[derive(Clone)]
pub enum Location {
    Files(PathBuf),
    Postgres(Conninfo),
    Warehouse(Arc<dyn Warehouse>),
}

/// Runs a query that reads no table.
pub trait Console {
    fn dialect(&self) -> Dialect;
    /// Every column of the query must be text.
    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem>;
}

impl Location {
    /// A path is relative to `folder`.
    pub fn parse(place: &Path, folder: &Path) -> Result<Location, Problem> {
        let text = place.to_string_lossy();
        Ok(match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Location::Postgres(Conninfo::parse(&text)?),
            Some(("snowflake", _)) => Location::Warehouse(Arc::new(snowflake::Address::parse(&text)?)),
            Some(("trino", _)) => Location::Warehouse(Arc::new(trino::Address::parse(&text)?)),
            // Only the scheme is shown: the rest may hold a password.
            Some((scheme, _)) => {
                return Err(Problem::error(format!("bokashi cannot open {scheme}:// places"))
                    .help("export the tables to files, or mask them in SQL with `bokashi sql`"));
            }
            None if place.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("duckdb")) => {
                Location::Warehouse(Arc::new(crate::duckdb::Address::of(folder.join(place))))
            }
            None if text.is_empty() || is_mistyped_connection(&text) => {
                return Err(Problem::error("this is not a place")
                    .help("give a postgres://, snowflake:// or trino:// URL, a file, a folder or a target's name"));
            }
            None => Location::Files(folder.join(place)),
        })
    }

    /// If it is or holds the other, a number that is greater the closer it fits.
    pub fn encloses(&self, other: &Location) -> Option<usize> {
        match (self, other) {
            (Location::Files(root), Location::Files(path)) => {
                let root = real_path(root);
                real_path(path).starts_with(&root).then(|| root.components().count())
            }
            (Location::Postgres(one), Location::Postgres(other)) => one.is_same_database(other).then_some(0),
            (Location::Warehouse(one), Location::Warehouse(other)) => one.encloses(&**other),
            _ => None,
        }
    }

    pub fn console(&self) -> Result<Box<dyn Console>, Problem> {
        match self {
            Location::Files(path) => {
                Err(Problem::error(format!("`{}` is not a database, so it runs no SQL", path.display()))
                    .help("give a database's URL, or a target's name"))
            }
            Location::Postgres(info) => postgres::console(info),
            Location::Warehouse(warehouse) => warehouse.console(),
        }
    }
}

/// It would otherwise become a folder of that name.
fn is_mistyped_connection(text: &str) -> bool {
    ["password=", "dbname="].iter().any(|keyword| text.contains(keyword))
        || ["postgres:", "postgresql:", "snowflake:", "trino:", "jdbc:"].iter().any(|scheme| text.starts_with(scheme))
}
