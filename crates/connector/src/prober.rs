//! What `verify` asks of an engine.

use std::time::Duration;

use bokashi_access::Path;
use bokashi_mask::Key;
use bokashi_policy::Problem;

use crate::ColumnMask;

/// One column's cells, each in a spelling that is the same for equal values.
pub type Values = Vec<Option<String>>;

/// Some rows of a relation, which is given by its position in the inventory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample<'a> {
    pub relation: usize,
    /// In the engine's SQL, the rows that its reader is to get.
    pub filter: Option<&'a str>,
    pub skip: u64,
    pub rows: u32,
}

pub enum Question<'a> {
    /// Whether these columns may be read; with none, whether any may.
    Read(&'a Path, Vec<&'a str>),
    /// Nothing is written. `column` is one that an update would set.
    Write { path: &'a Path, privilege: &'static str, column: &'a str },
    /// The sample as this view of its relation gives it.
    Rows(&'a Path, Sample<'a>),
    /// How many rows it has, up to so many, among those that pass a filter.
    Count { path: &'a Path, filter: Option<&'a str>, within: u32 },
    /// Which rows of the relation its own row security shows, up to so many.
    OwnRows { relation: usize, within: u32 },
    /// Where the column first has a value, among so many rows.
    FirstValue { relation: usize, column: usize, within: u64 },
}

/// A lease that exists only while questions are asked.
pub struct TrialLease<'a> {
    pub holder: &'a str,
    pub role: &'a str,
    /// The carrier of those who may ask for the role.
    pub requesters: &'a str,
    pub has_expired: bool,
}

/// A role as which to ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Asker<'a> {
    pub role: &'a str,
    /// Whether the connected role may take it for the time of the question, where the server allows that.
    pub may_borrow: bool,
}

/// Some cells of any relation, as text.
pub struct Extract<'a> {
    pub relation: usize,
    /// Its own, or its masked view's.
    pub path: &'a Path,
    pub columns: &'a [usize],
    pub part: Part,
    pub rows: u32,
}

/// Which rows. A relation that has no way to find a later part gives no rows of it.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    First,
    Scattered,
    Last,
}

impl Extract<'_> {
    /// The most characters of a cell.
    pub const LENGTH: usize = 100_000;
    /// No further rows follow so many bytes.
    pub const BYTES: usize = 32 << 20;
}

/// It holds raw values, and so cannot be printed.
#[derive(Clone)]
pub enum Answer {
    Allowed,
    Denied,
    /// There is no such relation or column.
    Missing,
    Failed(String),
    /// The question could not be put, through no fault of the policy.
    Unasked(String),
    TooSlow,
    /// The engine can do no such thing to the relation, whoever asks.
    Unsupported,
    /// A materialized view that holds no rows yet stands in the way.
    Unpopulated,
    /// By column; `None` where the values cannot be known.
    Rows(Vec<Option<Values>>),
    /// `None` if the relation has no such row, and `within` if there may be one further on.
    Position(Option<u64>),
    Count(u32),
    /// A filter that picks so many rows.
    Picked(String, u32),
}

/// Between `begin` and `end`, every answer is about the same rows. Nothing is changed for good.
pub trait AccessProber {
    /// `borrowed` are the roles that the connected one takes meanwhile, where the server allows that.
    fn begin(&self, borrowed: &[&str]) -> Result<(), Problem>;
    /// Likewise, where no lease counts but these. Says whether they could be made.
    fn begin_with(&self, borrowed: &[&str], _: &[TrialLease]) -> Result<bool, Problem> {
        self.begin(borrowed).map(|()| false)
    }
    /// Asks as the role, or else as the operator. `None` if the role cannot be assumed.
    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem>;
    /// Why `ask` cannot act as this role or login, and the way out, where a grant of the role is not that.
    fn why_unassumed(&self, _role: &str) -> Option<String> {
        None
    }
    /// Reads each sample raw, and masks it natively.
    fn expect(&self, samples: &[(Sample, Vec<ColumnMask>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem>;
    fn end(&self) -> Result<(), Problem>;

    /// Runs `own`. Meanwhile it runs `other` on up to `most` further connections, if the engine has any on which the
    /// `borrowed` roles can be assumed too. It is called outside `begin` and `end`.
    fn side_by_side(
        &self,
        _borrowed: &[&str],
        _most: usize,
        own: &dyn Fn(),
        _other: &(dyn Fn(&dyn AccessProber) + Sync),
    ) -> Result<(), Problem> {
        own();
        Ok(())
    }

    /// Answers the first of these, and as many more as fit one request, each within `limit`. It is called outside
    /// `begin` and `end`. `None` if the role cannot be assumed.
    fn extract(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem>;
}
