//! The first values of a file's columns.

use bokashi_connector::sample::{SampledColumn, VALUES};
use bokashi_mask::{Conventions, Type, parse_as};
use bokashi_policy::Problem;

use crate::{FileTable, Rows};

impl FileTable {
    /// From about the first `depth` rows.
    pub fn sample(&self, depth: usize) -> Result<Vec<SampledColumn>, Problem> {
        let typed = self.columns.iter().zip(self.types());
        let mut columns = Vec::from_iter(typed.map(|(name, ty)| SampledColumn::new(name.as_str(), ty)));
        let (mut seen, mut faults, mut first_fault, mut is_cut_short) = (0, 0, None, false);
        self.read(&|_, rows| rows, &mut |line, rows: Rows| {
            columns.iter_mut().zip(&rows.columns).for_each(|(column, cells)| column.keep(cells.iter().flatten()));
            (seen, faults, is_cut_short) = (seen + rows.lines.len(), faults + rows.faults.len(), rows.is_cut_short);
            if first_fault.is_none() {
                first_fault = rows.faults.into_iter().next().map(|(at, problem)| (line + at, problem));
            }
            Ok(seen < depth && columns.iter().any(|column| column.values.len() < VALUES))
        })?;
        // Columns would pass for harmless if their values went unread.
        if let Some((line, problem)) = first_fault.filter(|_| is_cut_short || faults >= seen) {
            return Err(problem.within(format!("{}, line {line}", self.file)));
        }
        // The date masks read a text file's cells as dates.
        let is_date = |value: &String| {
            parse_as(value, &Type::Date, Conventions::default()).is_ok()
                && value.contains(|c: char| !c.is_ascii_digit())
        };
        for column in
            columns.iter_mut().filter(|it| self.is_text() && !it.values.is_empty() && it.values.iter().all(is_date))
        {
            column.ty = Type::Date;
        }
        Ok(columns)
    }
}
