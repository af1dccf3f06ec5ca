//! Some rows of a table, as the user sees them.

use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_policy::Problem;

use super::export::as_text;
use crate::catalog::Table;
use crate::connect::Session;
use crate::ident;

/// A sample scans all that it is drawn from, which in a large table would cost as much as the copy.
const MOST_SCANNED: u64 = 1_000_000;

pub(super) fn read(
    session: &Session,
    table: &Table,
    request: &RowRequest,
    take: impl Fn(Batch) -> Result<(), Problem>,
) -> Result<(), Problem> {
    // Some connectors give no page of a scan that reads no column until it is done, and so would never reach the limit.
    let first = table.columns.first().map_or("1".into(), |it| ident(&it.name).to_string());
    let some = format!("select {first} as cell from {} limit {}", table.sql(), MOST_SCANNED + 1);
    let count =
        || session.texts::<1>(&format!("select cast(count(cell) + count_if(cell is null) as varchar) from ({some})"));
    let counted = if let RowChoice::Spread(_) = request.rows { count()?.pop() } else { None };
    let rows = counted.and_then(|[rows]| rows.parse().ok()).unwrap_or(0);
    let sampling = match request.rows.stride(rows.min(MOST_SCANNED)) {
        1 => String::new(),
        stride => format!(" tablesample bernoulli ({})", 100.0 / stride as f64),
    };
    let limit = match request.rows {
        RowChoice::Spread(wanted) if rows > MOST_SCANNED => RowChoice::First(wanted).limit(),
        choice => choice.limit(),
    };
    let cells = request.select_list(|at| as_text(ident(&table.columns[at].name).to_string(), &table.columns[at].ty));
    session.pages(&format!("select {cells} from {}{sampling}{limit}", table.sql()), &mut |rows| {
        let column = |at: usize| rows.iter().map(|row| row.get(at).and_then(Option::as_deref)).collect();
        take((0..request.columns.len()).map(column).collect())
    })
}
