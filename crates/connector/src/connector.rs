//! A place that holds rows, as its URL or path names it.

use std::any::Any;
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Code, Policy, Problem};

use crate::live::AccessControl;
use crate::load::{LoadRequest, Loader, Portal};
use crate::sql_file::SqlFile;
use crate::{Checkup, NewTable, Sink, SinkOptions, Source, SourceOptions};

/// Gives `None` for a place of another engine. A path is relative to the folder, which comes second.
pub type Open = fn(&Path, &Path) -> Result<Option<Arc<dyn Connector>>, Problem>;
/// The first that takes a place has it.
pub type Engines = &'static [Open];

/// It is not opened until a method needs that, and it prints without secrets. What an engine cannot do is an error.
pub trait Connector: Any + Display + Send + Sync {
    /// For messages. A copy between places of one engine stays within it.
    fn engine(&self) -> &'static str;
    /// What a table pattern's first part, and `--destroy`, name. Files have none.
    fn database(&self) -> Option<&str>;
    /// If it is or holds the other, a number that is greater the closer it fits.
    fn encloses(&self, other: &dyn Connector) -> Option<usize>;
    fn source(&self, options: &SourceOptions) -> Result<Box<dyn Source>, Problem>;
    /// Refuses what a copy of these tables would harm, or could not store. It changes nothing.
    fn sink<'a>(&self, options: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem>;
    /// Adds one table that is no copy, beside whatever is there.
    fn add_table(&self, table: &NewTable) -> Result<(), Problem>;

    /// Whether a copy to it can run the scripts of `Target::after`.
    fn runs_scripts(&self) -> bool {
        false
    }

    fn as_sql_file(&self) -> Option<&SqlFile> {
        None
    }

    /// The file as a dump of this engine, since its name does not say whose it is to be.
    fn dump_in(&self, _: &SqlFile) -> Option<Arc<dyn Connector>> {
        None
    }

    /// Adds a copy to the place's audit trail, if it has one.
    fn record_copy(&self, _: &Policy, _: &crate::trail::Deed) -> Result<(), Problem> {
        Ok(())
    }

    fn takes_rows_only(&self) -> bool {
        false
    }

    /// If it `adopts`, others' masking policies give way to the policy's.
    fn live<'p>(&self, _policy: &'p Policy, _adopts: bool) -> Result<Box<dyn AccessControl + 'p>, Problem> {
        Err(Code::Unsupported
            .error(format!("{} has no roles: whoever can open {self} reads all of it", self.engine()))
            .help("give each tier a file of its own, with `bokashi copy`"))
    }

    fn loader<'a>(&'a self, _request: &LoadRequest<'a>) -> Result<Box<dyn Loader + 'a>, Problem> {
        Err(Code::Unsupported
            .error("a load fills a table in PostgreSQL, MySQL, Snowflake or DuckDB")
            .help("give its URL, or a target's name"))
    }

    /// Where operators sign in with their own logins. The place's credentials are not used.
    fn portal(&self, _policy: &Policy, _role_prefix: &str) -> Result<Arc<dyn Portal>, Problem> {
        Err(Code::Unsupported.error("`serve` is for PostgreSQL and Snowflake").help("run `bokashi load`"))
    }

    /// What `doctor` tries of this engine alone. An error means that nothing could be tried.
    fn checkups(&self, _policy: &Policy) -> Result<Vec<Checkup>, Problem> {
        Ok(Vec::new())
    }

    fn console(&self) -> Result<Box<dyn Console>, Problem> {
        Err(Code::Unsupported
            .error(format!("`{self}` is not a database that runs masks as SQL"))
            .help("give a database's URL, or a target's name"))
    }
}

impl dyn Connector {
    /// The place in its engine's own terms, if it is in that engine.
    pub fn of_kind<T: Connector>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// The same, for the destination of a copy within an engine.
    pub fn in_same_engine<T: Connector>(&self) -> Result<&T, Problem> {
        self.of_kind().ok_or_else(|| Code::Unsupported.error(format!("{self} is in another engine")))
    }
}

/// Runs a query that reads no table.
pub trait Console {
    fn dialect(&self) -> Dialect;
    /// Every column of the query must be text.
    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem>;
}

/// The real path, through links, even where its last parts do not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let mut resolved = std::env::current_dir().unwrap_or_default();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}
