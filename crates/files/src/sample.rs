//! Some of a file's raw rows, by column.

use bokashi_connector::rows::Batch;
use bokashi_connector::sample::RowChoice;
use bokashi_policy::Problem;

use crate::{FileTable, Rows};

/// A guess, by which to choose among a text file's rows without counting them first.
const CELL_BYTES: u64 = 12;

/// Takes some rows. It may run on any core.
pub(crate) type Take<'a> = &'a (dyn Fn(Batch) -> Result<(), Problem> + Sync);

impl FileTable {
    /// For a text file. It passes over a bad row, unless that leaves most of the file unread.
    pub(crate) fn read_text(&self, columns: &[usize], choice: RowChoice, take: Take) -> Result<(), Problem> {
        let stride = choice.stride(self.file.bytes / CELL_BYTES / self.columns.len().max(1) as u64) as usize;
        let (mut seen, mut faults, mut first_fault, mut is_cut_short) = (0, 0, None, false);
        let hand_over = |rows: &mut Rows, most: usize| {
            let mut chosen = |at: usize| match std::mem::take(&mut rows.columns[at]) {
                cells if stride > 1 || most < rows.lines.len() => cells.iter().step_by(stride).take(most).collect(),
                cells => cells,
            };
            take(columns.iter().map(|&at| chosen(at)).collect())
        };
        // The workers read ahead, so the first rows are handed over in order, and no more than were asked for.
        let first = if let RowChoice::First(wanted) = choice { Some(wanted as usize) } else { None };
        let work = |_, mut rows: Rows| {
            if first.is_some() { Ok(rows) } else { hand_over(&mut rows, usize::MAX).map(|()| rows) }
        };
        self.read(&work, &mut |line, rows| {
            let mut rows = rows?;
            first.map(|wanted| hand_over(&mut rows, wanted.saturating_sub(seen))).transpose()?;
            (seen, faults, is_cut_short) = (seen + rows.lines.len(), faults + rows.faults.len(), rows.is_cut_short);
            if first_fault.is_none() {
                first_fault = rows.faults.into_iter().next().map(|(at, problem)| (line + at, problem));
            }
            Ok(first.is_none_or(|wanted| seen < wanted))
        })?;
        // Columns would pass for harmless if their values went unread.
        match first_fault.filter(|_| is_cut_short || faults >= seen) {
            Some((line, problem)) => Err(problem.within(format!("{}, line {line}", self.file))),
            None => Ok(()),
        }
    }
}
