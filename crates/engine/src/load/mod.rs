//! Merges files into a table. Rows are read and checked here, and staged and merged by the engine.
//!
//! ```text
//! files --header--> Sheet --cells, on all cores--> Loader::stage --> Loader::merge, or Loader::give_up
//!                              `--> flaws <----------------------------'
//! ```

mod cell;
mod feed;
mod hidden;
mod infer;
pub(crate) mod masks;
mod precision;
mod sheet;
pub(crate) mod totals;

use std::borrow::Cow;
use std::collections::BTreeMap;

use bokashi_mask::Type;
use bokashi_policy::access::Path;
use bokashi_policy::{Name, Problem, Signs, TableName};
pub use feed::Feed;
pub use infer::infer;
pub use masks::{Classifying, masks_of_loads};
pub(crate) use precision::places_of;
use serde::{Deserialize, Serialize};
pub use sheet::{Reading, Sheet};

/// No more flaws than this are reported.
pub const MOST_FLAWS: usize = 100;

/// One attempt at one load. Nothing lasts unless `merge` commits it.
pub trait Loader {
    /// Begins the attempt.
    fn form(&mut self, classifying: &Classifying) -> Result<Form, Problem>;
    /// A new column's name, as the catalog would hold it.
    fn new_name(&self, name: &str) -> String;
    /// Without them, a new table is open to whoever opens its database.
    fn has_roles(&self) -> bool {
        true
    }
    fn spelling(&self) -> Spelling;
    /// `fill` sends the rows, which hold these fields. If it `creates` the table, they are its columns.
    fn stage(&self, fields: &[Field], creates: bool, fill: Fill) -> Result<(), Problem>;
    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem>;
    /// Undoes the attempt, and leaves its history row.
    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem>;
}

/// Appends a row, with the number by which the engine is to name it.
pub type Spelling = fn(&mut Vec<u8>, u64, &[Option<Cow<str>>]);
/// Is given the means to send whole rows.
pub type Fill<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Vec<u8>) -> Result<(), Problem>) -> Result<(), Problem>;

/// What a load accepts.
pub struct Form {
    pub table: TableName,
    /// `None` if the table is yet to be created.
    pub fields: Option<Vec<Field>>,
    /// As `apply` recorded them, by column.
    pub signs: BTreeMap<String, Signs>,
    /// What `LoadMasks::by_rules` gave, if `apply` has seen the table.
    pub applied: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: Name,
    pub ty: Type,
    pub is_required: bool,
    pub has_default: bool,
    pub is_generated: bool,
    /// An enum's.
    pub labels: Option<Vec<String>>,
    pub signs: Signs,
    /// The decimal places that it keeps, of a number or of seconds.
    pub places: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Only looks for flaws.
    Check,
    /// Counts what would change too.
    Count,
    Commit,
}

/// What was read, as the history keeps it.
#[derive(Debug, Default, Serialize)]
pub struct Attempt {
    pub files: Vec<String>,
    /// SHA-256.
    pub digests: Vec<String>,
    pub rows_read: u64,
    /// The lowest row number of each file. Without a key, equal rows are counted within their file.
    pub file_starts: Vec<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub flaws: Vec<StagedFlaw>,
    /// `None` for someone who may not read raw data.
    pub counts: Option<Counts>,
    /// Why nobody knows whether the commit went through.
    #[serde(skip)]
    pub doubt: Option<Problem>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
}

/// What only the engine can tell. Rows go by the numbers that `Spelling` was given.
#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum StagedFlaw {
    Type {
        row: u64,
        column: String,
        expected: String,
    },
    Cell {
        row: u64,
        column: String,
        cause: String,
        help: Option<String>,
    },
    Check {
        row: u64,
        name: String,
    },
    Clash {
        row: u64,
        first: u64,
    },
    /// It has the `Signs` of a mask.
    Sign {
        row: u64,
        column: String,
    },
    /// It is a mask of the stored value.
    Masked {
        row: u64,
        column: String,
    },
    /// It is a mask of a stored row, key and all.
    Twin {
        row: u64,
    },
}

/// What is wrong with a row, or with a whole column. It never holds a value.
#[derive(Debug, Clone, Serialize)]
pub struct Flaw {
    pub file: String,
    pub line: Option<usize>,
    /// As the file's header has it.
    pub column: Option<String>,
    pub cause: String,
    pub help: Option<String>,
}

/// A row of the history.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// In RFC 3339.
    pub at: String,
    pub who: String,
    pub files: Vec<String>,
    pub is_loaded: bool,
    pub rows_read: u64,
    pub counts: Option<Counts>,
}

/// All that someone who may not read the table is told. A line or a column would let them test a guess in safety, beside
/// a value that is sure to be refused.
pub(crate) fn holds_masks_of_stored() -> Problem {
    cell::mask_of_stored("the file holds masks of stored values, or an empty cell where a mask hides one")
}

/// Loading again is safe, since a row that is there is not added twice.
pub(crate) fn unknown_outcome(cause: impl std::fmt::Display) -> Problem {
    Problem::error(format!("it is not known whether the rows were loaded: {cause}"))
        .help("look at the history, or load again: no row is added twice")
}

impl Form {
    pub fn name_of(database: &str, table: &Path) -> TableName {
        TableName::in_schema(database, &table.schema, &table.name)
    }
}

impl Flaw {
    pub fn problem(&self) -> Problem {
        let line = self.line.map(|line| format!(", line {line}"));
        let column = self.column.as_ref().map(|column| format!(", column `{column}`"));
        let place = format!("{}{}{}", self.file, line.unwrap_or_default(), column.unwrap_or_default());
        Problem { help: self.help.clone(), ..Problem::error(&self.cause).within(place) }
    }
}
