//! What `verify` asks of an engine.

use bokashi_mask::Key;
use bokashi_policy::Problem;
use bokashi_policy::access::Path;

use crate::Treatment;

/// One column's cells, each in a spelling that is the same for equal values.
pub type Values = Vec<Option<String>>;

/// Some rows of a relation, which is given by its position in the inventory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample {
    pub relation: usize,
    pub skip: u64,
    pub rows: u32,
}

pub enum Question<'a> {
    /// Whether these columns may be read; with none, whether any may.
    Read(&'a Path, Vec<&'a str>),
    /// Nothing is written. `column` is one that an update would set.
    Write { path: &'a Path, privilege: &'static str, column: &'a str },
    /// The sample as this view of its relation gives it.
    Rows(&'a Path, Sample),
    /// Where the column first has a value, among so many rows.
    FirstValue { relation: usize, column: usize, within: u64 },
}

/// It holds raw values, and so cannot be printed.
pub enum Answer {
    Allowed,
    Denied,
    /// There is no such relation or column.
    Missing,
    Failed(String),
    /// The question could not be put, through no fault of the policy.
    Unasked(String),
    /// By column; `None` where the values cannot be known.
    Rows(Vec<Option<Values>>),
    Position(Option<u64>),
}

/// Between `begin` and `end`, every answer is about the same rows. Nothing is changed for good.
pub trait Witness {
    /// `own_roles` are those that bokashi created, and may borrow meanwhile.
    fn begin(&self, own_roles: &[&str]) -> Result<(), Problem>;
    /// Asks as the role, or else as the operator. `None` if the role cannot be assumed.
    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem>;
    /// Reads each sample raw, and masks it natively.
    fn expect(&self, samples: &[(Sample, Vec<Treatment>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem>;
    fn end(&self) -> Result<(), Problem>;
}
