//! Merges files into a table. Rows are read and checked here, and staged and merged by the engine.
//!
//! ```text
//! files --header--> Sheet --cells, on all cores--> Loader::stage --> Loader::merge, or Loader::give_up
//!                              `--> flaws <----------------------------'
//! ```

pub mod masks;
mod portal;
pub mod totals;

use std::borrow::Cow;
use std::collections::BTreeMap;

use bokashi_access::Path;
use bokashi_mask::Type;
use bokashi_policy::{Code, Load, MaskedValuePatterns, Name, Particulars, Policy, Problem, Reason, TableName};
pub use masks::{Classifying, masks_of_loads};
pub use portal::{AccessWork, Operator, Portal, SignIn};
use serde::{Deserialize, Serialize};

/// No more flaws than this are reported.
pub const MOST_FLAWS: usize = 100;

/// One attempt at one load. Nothing lasts unless `merge` commits it.
pub trait Loader {
    /// Begins the attempt.
    fn form(&mut self, classifying: &Classifying) -> Result<LoadSchema, Problem>;
    /// A new column's name, as the catalog would hold it.
    fn new_name(&self, name: &str) -> String;
    /// Without them, a new table is open to whoever opens its database.
    fn has_roles(&self) -> bool {
        true
    }
    fn spelling(&self) -> RowEncoder;
    /// `fill` sends the rows, which hold these fields. If it `creates` the table, they are its columns.
    fn stage(&self, fields: &[Field], creates: bool, fill: Fill) -> Result<(), Problem>;
    fn merge(&self, attempt: &Attempt, mode: Mode) -> Result<Verdict, Problem>;
    /// Undoes the attempt, and leaves its history row.
    fn give_up(&self, attempt: &Attempt) -> Result<(), Problem>;
    /// If the load's files lie inside the engine, and are read there.
    fn stage_loader(&self) -> Option<&dyn StageLoader> {
        None
    }
}

pub struct LoadRequest<'a> {
    pub policy: &'a Policy,
    pub name: &'a str,
    pub rules: &'a Load,
    pub role_prefix: &'a str,
    pub is_dry: bool,
    /// Whether the user named files on this machine.
    pub has_local_files: bool,
    /// Whether rows may go where the engine's query history could show them.
    pub allows_bind_history: bool,
}

/// Loads files that never leave the engine.
pub trait StageLoader {
    /// Reads their columns, for a table that is yet to be created.
    fn survey(&self) -> Result<Outcome, Problem>;
    /// If the files were `surveyed`, they must still be those.
    fn load_stage(&self, fields: &[Field], surveyed: Option<&Attempt>) -> Result<Outcome, Problem>;
}

/// How a load of staged files ended.
pub struct Outcome {
    pub files: Vec<StagedFile>,
    pub rows_read: u64,
    /// `None` if the answer was lost.
    pub is_loaded: Option<bool>,
    /// `None` for someone who may not read raw data.
    pub counts: Option<Counts>,
    pub flaws: Vec<Flaw>,
    /// Any errors and warnings beside the flaws.
    pub problems: Vec<Problem>,
    /// For a survey: each column, and the narrowest type that loses nothing.
    pub columns: Vec<(Name, Type)>,
}

#[derive(Deserialize)]
pub struct StagedFile {
    pub name: String,
    pub digest: String,
    #[serde(skip)]
    pub is_purged: bool,
}

/// Appends a row, with the number by which the engine is to name it.
pub type RowEncoder = fn(&mut Vec<u8>, u64, &[Option<Cow<str>>]);
/// Is given the means to send whole rows.
pub type Fill<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Vec<u8>) -> Result<(), Problem>) -> Result<(), Problem>;

/// What a load accepts.
pub struct LoadSchema {
    pub table: TableName,
    /// `None` if the table is yet to be created.
    pub fields: Option<Vec<Field>>,
    /// As `apply` recorded them, by column.
    pub signs: BTreeMap<String, MaskedValuePatterns>,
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
    pub signs: MaskedValuePatterns,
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

/// What only the engine can tell. Rows go by the numbers that `RowEncoder` was given.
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
        #[serde(default)]
        columns: Vec<String>,
    },
    Clash {
        row: u64,
        first: u64,
    },
    /// It differs from an earlier row, and has that one's values in columns that must be unique.
    Repeat {
        row: u64,
        first: u64,
        columns: Vec<String>,
    },
    /// It has the `MaskedValuePatterns` of a mask.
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
    pub code: Code,
    pub file: String,
    pub line: Option<usize>,
    /// As the file's header has it.
    pub column: Option<String>,
    pub cause: String,
    pub help: Option<String>,
    #[serde(skip)]
    pub particulars: Option<Box<Particulars>>,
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
pub fn holds_masks_of_stored() -> Problem {
    mask_of_stored("the file holds masks of stored values, or what may be, or an empty cell where a mask hides one")
        .because(Reason::HoldsMasks)
}

pub fn mask_of_stored(cause: &str) -> Problem {
    Code::MaskedValue.error(cause).because(Reason::MaskOfStored).help(
        "use a file from the original system; to really clear or change such a value, list its column under `may_look_masked`",
    )
}

/// The decimal places, of a number or of seconds, that a declared type keeps. `of_seconds` is the engine's default.
pub fn places_of(declared: &str, of_seconds: i32) -> Option<i32> {
    let declared = declared.to_ascii_lowercase();
    let sizes = declared.split(['(', ')']).nth(1).map(|it| Vec::from_iter(it.split(',').map(str::trim)));
    let size = |at: usize| sizes.as_ref()?.get(at)?.parse().ok();
    match declared.split([' ', '(', '[']).next()? {
        "numeric" | "decimal" | "number" => sizes.as_ref().map(|_| size(1).unwrap_or(0)),
        "money" => Some(2),
        "timestamp_s" => Some(0),
        "timestamp_ms" => Some(3),
        "timestamp_ns" | "time_ns" => Some(9),
        "interval" if declared.contains(' ') && !declared.contains("second") => Some(0),
        name if name.starts_with("time") || name == "interval" => size(0).or(Some(of_seconds)),
        _ => None,
    }
}

/// Loading again is safe, since a row that is there is not added twice.
pub fn unknown_outcome(cause: impl std::fmt::Display) -> Problem {
    Code::UnknownOutcome
        .error(format!("it is not known whether the rows were loaded: {cause}"))
        .help("look at the history, or load again: no row is added twice")
}

impl LoadSchema {
    pub fn name_of(database: &str, table: &Path) -> TableName {
        TableName::in_schema(database, &table.schema, &table.name)
    }
}

impl Flaw {
    pub fn problem(&self) -> Problem {
        let line = self.line.map(|line| format!(", line {line}"));
        let column = self.column.as_ref().map(|column| format!(", column `{column}`"));
        let place = format!("{}{}{}", self.file, line.unwrap_or_default(), column.unwrap_or_default());
        Problem {
            help: self.help.clone(),
            particulars: self.particulars.clone(),
            ..self.code.error(&self.cause).within(place)
        }
    }
}
