//! A file's rows as text, a piece at a time.

use bokashi_mask::Cells;
use bokashi_policy::Problem;

pub struct Rows {
    pub columns: Vec<Cells>,
    /// For each row, how many of the piece's lines come before it.
    pub lines: Vec<usize>,
    /// The records that are no rows, likewise.
    pub faults: Vec<(usize, Problem)>,
    /// Whether nothing can be read after the last fault.
    pub is_cut_short: bool,
    pub line_count: usize,
}

/// Runs on any core. It is told the piece's number.
pub type Work<'a, T> = &'a (dyn Fn(usize, Rows) -> T + Sync);
/// Takes each result in order, with the number of the piece's first line, and says whether to go on.
pub type Consume<'a, T> = &'a mut dyn FnMut(usize, T) -> Result<bool, Problem>;

/// Hands `results` to `consume`. Each comes with its piece's `line_count`, and whether it `is_cut_short`.
pub(super) fn deliver<T>(
    results: &mut dyn Iterator<Item = Result<(T, usize, bool), Problem>>,
    mut line: usize,
    consume: Consume<T>,
) -> Result<(), Problem> {
    for result in results {
        let (done, line_count, is_cut_short) = result?;
        if !consume(line, done)? || is_cut_short {
            break;
        }
        line += line_count;
    }
    Ok(())
}

impl Rows {
    pub(super) fn worked<T>(self, number: usize, work: Work<T>) -> (T, usize, bool) {
        let (line_count, is_cut_short) = (self.line_count, self.is_cut_short);
        (work(number, self), line_count, is_cut_short)
    }
}
