//! The cells of a source's table that the policy hides.

use std::collections::BTreeSet;

use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_mask::Predicate;
use bokashi_policy::ColumnId;

use super::pairs::Pairs;

/// A row's cell is kept if the condition, on these columns, has this result.
pub struct Keeping<'a> {
    pub condition: &'a Predicate,
    pub columns: Vec<usize>,
    pub result: bool,
}

pub struct HiddenColumns<'a> {
    /// For them, and after them for the columns that their conditions test.
    pub request: RowRequest,
    keepings: Vec<Option<Keeping<'a>>>,
}

impl<'a> HiddenColumns<'a> {
    pub fn of(pairs: &Pairs<'a>, table: usize) -> HiddenColumns<'a> {
        let all = 0..pairs.survey.catalog.tables[table].columns.len();
        let mut columns = Vec::from_iter(all.filter(|&column| pairs.is_hidden(ColumnId { table, column })));
        let keepings = Vec::from_iter(columns.iter().map(|&column| pairs.keeping(ColumnId { table, column })));
        let tested = keepings.iter().flatten().flat_map(|it| &it.columns).filter(|it| !columns.contains(it));
        columns.extend(BTreeSet::from_iter(tested.copied()));
        HiddenColumns { request: RowRequest::new(table, columns, RowChoice::All), keepings }
    }

    pub fn columns(&self) -> &[usize] {
        &self.request.columns[..self.keepings.len()]
    }

    /// Those of each column, in a batch of its request.
    pub fn cells<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = Vec<&'b str>> {
        self.keepings.iter().zip(batch).map(|(keeping, cells)| {
            let Some(Keeping { condition, columns, result }) = keeping else { return cells.iter().flatten().collect() };
            let read = |column| Some(batch[self.request.columns.iter().position(|it| it == column)?].iter().collect());
            let tested = Vec::from_iter(columns.iter().filter_map(read));
            let rows = cells.iter().enumerate().filter(|(row, _)| condition.holds(&tested, *row) != *result);
            rows.filter_map(|(_, cell)| cell).collect()
        })
    }
}
