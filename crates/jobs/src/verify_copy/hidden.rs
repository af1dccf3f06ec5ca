//! The cells of a source's table that the policy hides.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bokashi_connector::HuntedColumns;
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_mask::Predicate;
use bokashi_policy::ColumnId;
use bokashi_scan::{NamePart, is_japanese};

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
    /// The positions of a given and a family name. Together they tell what neither does alone.
    name_parts: Option<(usize, usize)>,
}

impl<'a> HiddenColumns<'a> {
    pub fn of(pairs: &Pairs<'a>, table: usize) -> HiddenColumns<'a> {
        let all = 0..pairs.survey.catalog.tables[table].columns.len();
        let mut columns = Vec::from_iter(all.filter(|&column| pairs.is_hidden(ColumnId { table, column })));
        let keepings = Vec::from_iter(columns.iter().map(|&column| pairs.keeping(ColumnId { table, column })));
        let all = pairs.source.columns(table);
        let is_part = |part, at: usize| {
            let (column, sampled) = (columns[at], &all[columns[at]]);
            keepings[at].is_none()
                && NamePart::of(sampled.name.as_str()) == Some(part)
                && pairs.survey.nature(ColumnId { table, column }, sampled).holds_names
        };
        let [given, family] =
            [NamePart::Given, NamePart::Family].map(|part| (0..columns.len()).find(|&at| is_part(part, at)));
        let tested = keepings.iter().flatten().flat_map(|it| &it.columns).filter(|it| !columns.contains(it));
        columns.extend(BTreeSet::from_iter(tested.copied()));
        HiddenColumns {
            request: RowRequest::new(table, columns, RowChoice::All),
            keepings,
            name_parts: given.zip(family),
        }
    }

    pub fn columns(&self) -> &[usize] {
        &self.request.columns[..self.keepings.len()]
    }

    pub fn hunted(&self) -> HuntedColumns {
        let name_parts = self.name_parts.map(|(given, family)| [given, family].map(|at| self.request.columns[at]));
        HuntedColumns { table: self.request.table, columns: self.columns().into(), name_parts }
    }

    /// Those of each column, in a batch of its request. Full names count as the family name's.
    pub fn cells<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = Vec<Cow<'b, str>>> {
        (0..self.keepings.len()).map(|at| {
            let parts = self.name_parts.filter(|(_, family)| *family == at).into_iter();
            let pairs = parts.flat_map(|(given, family)| batch[given].iter().zip(batch[family].iter()));
            let full_names = pairs.filter_map(|(given, family)| given.zip(family)).map(|(given, family)| {
                if is_japanese(family) { format!("{family} {given}") } else { format!("{given} {family}") }
            });
            self.own_cells(batch, at).into_iter().map(Cow::from).chain(full_names.map(Cow::from)).collect()
        })
    }

    fn own_cells<'b>(&self, batch: &'b Batch, at: usize) -> Vec<&'b str> {
        let Some(Keeping { condition, columns, result }) = &self.keepings[at] else {
            return batch[at].iter().flatten().collect();
        };
        let read = |column| Some(batch[self.request.columns.iter().position(|it| it == column)?].iter().collect());
        let tested = Vec::from_iter(columns.iter().filter_map(read));
        let rows = batch[at].iter().enumerate().filter(|(row, _)| condition.holds(&tested, *row) != *result);
        rows.filter_map(|(_, cell)| cell).collect()
    }
}
