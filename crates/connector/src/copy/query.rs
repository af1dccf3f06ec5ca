//! What a copy reads of one table.

use bokashi_mask::{MaskMismatch, SqlError};
use bokashi_policy::Problem;

use super::{CopyPlan, RowFilter};
use crate::{ColumnMask, MaskMismatches, Provenance};

pub enum Rows {
    All,
    None,
    Where(String),
}

impl Rows {
    /// To follow the table's name in a query.
    pub fn filter(&self) -> String {
        match self {
            Rows::All => String::new(),
            Rows::None => " where false".into(),
            Rows::Where(condition) => format!(" where {condition}"),
        }
    }
}

/// A table of an engine that masks rows by its own SQL.
pub struct TableQuery {
    pub table: usize,
    pub rows: Rows,
    pub filter: Option<RowFilter>,
    /// The expression for each column that is not kept.
    pub masks: Vec<Option<String>>,
    pub column_masks: Vec<ColumnMask>,
    pub provenance: Provenance,
}

impl CopyPlan<'_> {
    /// For each of its tables. `render` gives a table's `masks`, and is told whether it is read.
    pub fn queries(
        &self,
        render: impl Fn(usize, &[ColumnMask], bool) -> Result<Vec<Option<String>>, MaskMismatches>,
    ) -> Result<Vec<TableQuery>, Problem> {
        let query = |&table: &usize| {
            let relation = &self.relations[table];
            let masks = self.masked(table, |column_masks| render(table, column_masks, relation.is_read))?;
            let rows =
                if relation.is_read { relation.sql_filter.clone().map_or(Rows::All, Rows::Where) } else { Rows::None };
            let (column_masks, provenance) = (relation.column_masks.clone(), relation.provenance.clone());
            Ok(TableQuery { table, rows, filter: relation.filter.clone(), masks, column_masks, provenance })
        };
        self.tables.iter().map(query).collect()
    }
}

/// Why a mask has no SQL for a column.
pub fn mismatch(cause: SqlError) -> MaskMismatch {
    match cause {
        SqlError::MaskMismatch(mismatch) => mismatch,
        cause => MaskMismatch { reason: cause.to_string(), help: "choose another mask, or write a `sql` mask".into() },
    }
}
