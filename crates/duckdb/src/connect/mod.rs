//! A DuckDB instance inside this process.

mod errors;
mod ffi;
mod library;

use std::path::Path;

use bokashi_mask::{Cells, Dialect, Sql};
use bokashi_policy::{Code, Problem};
pub(super) use errors::Failure;
use serde::de::DeserializeOwned;

use super::literal;
use bokashi_connector::Console;

/// The name under which a session has its place.
pub(super) const PLACE: &str = "bokashi_place";

/// With no temporary folder nothing spills, so no raw value reaches a disk.
const SETTINGS: [&str; 3] = ["autoinstall_known_extensions = false", "temp_directory = ''", "timezone = 'UTC'"];

pub(super) struct Session(ffi::Connection);

impl Session {
    /// With no file.
    pub fn open() -> Result<Session, Problem> {
        let session = Session(ffi::Connection::open()?);
        SETTINGS.iter().try_for_each(|setting| session.execute(&format!("set {setting}")))?;
        Ok(session)
    }

    pub fn reading(path: &Path) -> Result<Session, Problem> {
        if !path.is_file() {
            return Err(Code::InvalidPlace.error(format!("{} is not a file", path.display())).help("check the path"));
        }
        let session = Session::open()?;
        session.attach(path, PLACE, ", read_only").map(|()| session)
    }

    /// Makes the file if it is missing.
    pub fn writing(path: &Path) -> Result<Session, Problem> {
        let session = Session::open()?;
        // If this fails, so does what follows.
        path.parent().map(std::fs::create_dir_all);
        session.attach(path, PLACE, "").map(|()| session)
    }

    /// The file becomes the current database. Each of the `options` follows a comma.
    pub fn attach(&self, path: &Path, name: &str, options: &str) -> Result<(), Problem> {
        let attached = self.execute(&format!("attach {} as {name} (type duckdb{options})", literal(spelt(path)?)));
        attached.map_err(|failure| failure.of_opening(&self.0.version()).within(path.display()))?;
        Ok(self.execute(&format!("use {name}"))?)
    }

    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.0.run(sql, None).map(drop)
    }

    pub fn comment(&self, kind: &str, path: &str, comment: &Option<String>) -> Result<(), Failure> {
        comment.iter().try_for_each(|text| self.execute(&format!("comment on {kind} {path} is {}", literal(text))))
    }

    /// The text is `$1`.
    pub fn execute_with(&self, sql: &str, text: &[u8]) -> Result<(), Failure> {
        self.0.run(sql, Some(text)).map(drop)
    }

    /// Returns the number of rows that it wrote.
    pub fn change(&self, sql: &str) -> Result<u64, Failure> {
        self.0.run(sql, None).map(|mut answer| answer.rows_changed())
    }

    /// The rows as they come, some at a time. Every column must be VARCHAR.
    pub fn chunks(&self, sql: &str) -> Result<impl Iterator<Item = Result<Vec<Cells>, Failure>> + use<'_>, Failure> {
        self.0.run(sql, None)
    }

    /// The one column of each row.
    pub fn values<T: DeserializeOwned>(&self, expression: &str, rest: &str) -> Result<Vec<T>, Failure> {
        let mut values = Vec::new();
        for chunk in self.chunks(&format!("select cast(to_json({expression}) as varchar) {rest}"))? {
            for cell in chunk?.iter().flat_map(Cells::iter) {
                values.push(serde_json::from_str(cell.unwrap_or("null")).map_err(|_| Failure::Unexpected)?);
            }
        }
        Ok(values)
    }

    pub fn value<T: DeserializeOwned>(&self, expression: &str, rest: &str) -> Result<T, Failure> {
        self.values(expression, rest)?.pop().ok_or(Failure::Unexpected)
    }

    /// Gives SQL a function of so many texts. Its error must hold no value.
    pub fn define(
        &self,
        name: &str,
        arity: usize,
        function: impl Fn(&[Cells]) -> Result<Cells, String> + Send + Sync + 'static,
    ) -> Result<(), Failure> {
        let own = move |arguments: &[Cells]| function(arguments).map_err(|cause| format!("{}{cause}", errors::OWN));
        self.0.define(name, arity, Box::new(own))
    }
}

pub(super) fn spelt(path: &Path) -> Result<&str, Problem> {
    let problem =
        || Code::InvalidPlace.error(format!("DuckDB needs the path {} in UTF-8", path.display())).help("rename it");
    path.to_str().ok_or_else(problem)
}

impl Console for Session {
    fn dialect(&self) -> Dialect {
        Dialect::Duckdb
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem> {
        let mut rows = Vec::new();
        for columns in self.chunks(&sql.to_string())? {
            let columns = columns?;
            let row = |row| Vec::from_iter(columns.iter().map(|cells| cells.get(row).map(String::from)));
            rows.extend((0..columns.first().map_or(0, |cells| cells.iter().len())).map(row));
        }
        Ok(rows)
    }
}
