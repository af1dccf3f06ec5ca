//! Chooses among a Parquet file's rows, for a sample or a subset.

use arrow_array::BooleanArray;
use bokashi_connector::sample::RowChoice;
use bokashi_policy::Problem;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::reader::Length;

use super::input::Input;
use super::schema::ColumnType;
use super::to_text;
use crate::filter::FileFilter;

/// A sample is some runs of neighbouring rows, since each run costs a page of every column.
const LONGEST_RUN: u64 = 250;
const SMALL_FILE_BYTES: u64 = 32 << 20;

impl Input {
    pub fn choose(&mut self, choice: RowChoice) {
        let total = self.groups.iter().fold(0u64, |sum, it| sum.saturating_add(it.selected_rows()));
        let (runs, length) = match choice {
            RowChoice::First(rows) if rows < total => (1, rows),
            RowChoice::Spread(rows) if rows < total / 2 => {
                // A page may be as long as its row group.
                let affordable =
                    if self.file.len() < SMALL_FILE_BYTES { 16 } else { (self.groups.len() as u64 / 4).clamp(4, 64) };
                let runs = (rows / LONGEST_RUN).max(affordable).min(rows.max(1));
                (runs, rows.div_ceil(runs))
            }
            _ => return,
        };
        let (step, mut first) = ((total - length) / (runs - 1).max(1), 0u64);
        for group in &mut self.groups {
            let rows = group.selected_rows();
            let within = |row: u64| row.saturating_sub(first).min(rows) as usize;
            let ranges =
                (0..runs).map(|run| within(run * step)..within(run * step + length)).filter(|it| !it.is_empty());
            group.selection = Some(RowSelection::from_consecutive_ranges(ranges, rows as usize));
            first = first.saturating_add(rows);
        }
        self.groups.retain(|it| it.selected_rows() > 0);
    }

    pub fn filter(&mut self, filter: &FileFilter, types: &[ColumnType]) -> Result<(), Problem> {
        let columns = filter.columns();
        for at in 0..self.groups.len() {
            let group = &self.groups[at];
            let mut kept = Vec::new();
            for arrays in self.read_columns(group, &columns, self.batch_rows(group, columns.iter().copied())?)? {
                let arrays = arrays?;
                let cells = arrays.iter().zip(&columns).map(|(array, &column)| to_text::cells(array, &types[column]));
                kept.push(BooleanArray::from(filter.keeps(cells.collect::<Result<_, _>>()?, arrays[0].len())));
            }
            // The folders' names alone may decide.
            if columns.is_empty() && filter.keeps(Vec::new(), 1) == [true] {
                continue;
            }
            self.groups[at].selection = Some(RowSelection::from_filters(&kept));
        }
        self.groups.retain(|it| it.selected_rows() > 0);
        Ok(())
    }
}
