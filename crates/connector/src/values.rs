//! Rows as VALUES lists, for an engine that takes them only in the text of a statement.

use bokashi_mask::Dialect;
use bokashi_policy::{Code, Problem};

use crate::array::as_json;
use crate::rows::{Batch, TableRows, row_count};
use crate::{Progress, SinkOptions, TableSchema, joined};

/// These keep a statement under the 1 MB that Snowflake and Trino take, and quick to compile.
const MOST_BYTES: usize = 700_000;
const MOST_CELLS: usize = 15_000;

/// Hands `insert` each list, in which every cell is text and an array is JSON. Returns the number of rows.
pub fn insert_values(
    (table, rows): (&TableSchema, &dyn TableRows),
    dialect: Dialect,
    progress: Progress,
    mut insert: impl FnMut(&str) -> Result<(), Problem>,
) -> Result<u64, Problem> {
    let encode = |batch: Batch| {
        let row = |row| {
            let cells = batch.iter().zip(&table.columns).map(|(cells, column)| match cells.get(row) {
                None => "null".into(),
                Some(text) => dialect.text(&as_json(text, &column.ty)).to_string(),
            });
            format!("({})", joined(cells))
        };
        Ok(Vec::from_iter((0..row_count(&batch)).map(row)))
    };
    let (mut list, mut cells) = (String::new(), 0);
    let mut send = |list: &str| insert(&format!("values {list}")).map_err(|problem| problem.within(&table.name));
    let append = |rows: Vec<String>| {
        for row in rows {
            if !list.is_empty() && (list.len() + row.len() > MOST_BYTES || cells >= MOST_CELLS) {
                send(&std::mem::take(&mut list))?;
                cells = 0;
            }
            list.extend([if list.is_empty() { "" } else { ", " }, &row]);
            cells += table.columns.len();
        }
        Ok(())
    };
    let count = rows.each(crate::rows::SMALL_BATCH_BYTES, encode, append, progress)?;
    if list.is_empty() { Ok(count) } else { send(&list).map(|()| count) }
}

impl SinkOptions<'_> {
    /// An engine keeps the text of its statements, for people whom the policy does not know.
    pub fn refuse_raw_in_statements(&self, engine: &str) -> Result<(), Problem> {
        let problem = Code::RawValuesExposed
            .error(format!("rows reach {engine} in statements, which its query history keeps, and these are raw"))
            .help("choose a tier that masks them, or load raw files with the engine's own tools");
        if self.has_raw_values { Err(problem) } else { Ok(()) }
    }
}
