//! Sends a load's rows to `bokashi_cells`, whose columns have the table's own types.

use bokashi_connector::joined;
use bokashi_connector::load::{Field, Fill, MOST_FLAWS, StagedFlaw};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};
use mysql::Value;

use super::Loader;
use crate::catalog::{Column, Kind};
use crate::connect::Values;
use crate::destination::{BATCH_BYTES, Insert};
use crate::ident;

type Row = (u64, Vec<Option<String>>);

/// For CREATE TABLE. It has no NOT NULL and no default.
pub(super) fn declaration(column: &Column) -> String {
    let collation = if column.collation.is_empty() { String::new() } else { format!(" collate {}", column.collation) };
    format!("{} {}{collation}", ident(&column.name), column.declared)
}

/// A time without a zone is in the load's, and one with a zone comes in UTC.
fn has_zone(column: &Column, field: &Field) -> bool {
    column.is_date() && field.ty == Type::TimestampTz
}

impl Loader<'_> {
    /// `zone` is an expression.
    pub(super) fn stage_rows(&self, fields: &[Field], zone: &str, fill: Fill) -> Result<(), Problem> {
        let (session, columns) = (&self.session, self.staged.borrow());
        if session.value(&format!("select convert_tz('2001-01-01', {zone}, '+00:00')"))?.is_empty() {
            let problem = Code::InvalidPolicy.error("the server does not know the load's `timezone`");
            return Err(problem.help("write an offset such as `+09:00`, or fill its time zone tables"));
        }
        let declarations = joined(columns.iter().map(|it| declaration(it) + " null"));
        session.execute(&format!("create temporary table bokashi_cells (bokashi_row bigint unsigned primary key, {declarations}) engine = InnoDB"))?;
        let in_utc = format!("convert_tz(cast(? as datetime(6)), if(?, '+00:00', {zone}), '+00:00')");
        let place = |at: usize| {
            (columns[at].name.as_str(), if has_zone(&columns[at], &fields[at]) { in_utc.as_str() } else { "?" })
        };
        // Stages some columns of some rows, wholly or not at all.
        let insert = |rows: &[Row], chosen: &[usize]| {
            let mut values: Values = vec![rows.iter().map(|(number, _)| Value::UInt(*number)).collect()];
            for &at in chosen {
                let (column, field, cells) =
                    (&columns[at], &fields[at], rows.iter().map(|(_, cells)| cells[at].as_deref()));
                values.push(cells.clone().map(|cell| column.parameter(cell, &field.ty)).collect());
                let is_in_utc = cells.map(|cell| Value::Int(cell.is_some_and(|it| it.contains("+00")).into()));
                values.extend(has_zone(column, field).then(|| is_in_utc.collect()));
            }
            session.execute("begin")?;
            let insert = Insert::new(
                "bokashi_cells",
                [("bokashi_row", "?")].into_iter().chain(chosen.iter().map(|&at| place(at))),
            );
            let outcome = insert.run(session, values);
            session.execute(if outcome.is_ok() && chosen.len() == columns.len() { "commit" } else { "rollback" })?;
            Ok::<_, Problem>(outcome.is_ok())
        };
        let all = Vec::from_iter(0..columns.len());
        let stage = |rows: &[Row]| {
            // Halving finds the rows that the server refuses.
            let mut pending = vec![rows];
            while let Some(rows) = pending.pop().filter(|_| self.flaws.borrow().len() <= MOST_FLAWS) {
                if insert(rows, &all)? {
                    continue;
                }
                let [(row, _)] = rows else {
                    pending.extend([&rows[rows.len() / 2..], &rows[..rows.len() / 2]]);
                    continue;
                };
                let mut refused = all.iter().filter(|&&at| all.len() == 1 || matches!(insert(rows, &[at]), Ok(false)));
                let at = *refused.next().ok_or_else(|| {
                    Code::EngineError.error("the server cannot stage a row").help("check its free space")
                })?;
                self.flaws.borrow_mut().push(StagedFlaw::Type {
                    row: *row,
                    column: columns[at].name.clone(),
                    expected: expected(&columns[at]),
                });
            }
            Ok::<_, Problem>(())
        };
        fill(&mut |bytes| {
            let (mut rows, mut size) = (Vec::new(), 0);
            for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                rows.push(
                    serde_json::from_slice(line)
                        .map_err(|_| Code::Internal.error("a row was encoded for another engine"))?,
                );
                size += line.len();
                if size >= BATCH_BYTES {
                    stage(&std::mem::take(&mut rows))?;
                    size = 0;
                }
            }
            if rows.is_empty() { Ok(()) } else { stage(&rows) }
        })
    }
}

fn expected(column: &Column) -> String {
    match column.kind {
        Kind::Text => format!("{} in {}", column.declared, column.character_set()),
        Kind::Labels => "choice of its labels".into(),
        _ => column.declared.clone(),
    }
}
