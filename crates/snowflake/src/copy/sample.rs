//! Some rows of tables, as the role sees them.

use std::collections::HashMap;

use bokashi_policy::Problem;

use crate::catalog::{Catalog, Column};
use crate::connect::{Row, Session};
use crate::ident;
use bokashi_connector::sample::{RowChoice, RowRequest, SampledColumn, TakeRows};

pub(super) fn unsampled(column: &Column) -> SampledColumn {
    let masking = column.policies.iter().filter(|it| it.mark.is_none());
    let is_by_tag = masking.clone().any(|it| it.is_by_tag);
    let class = column.class.iter().filter(|class| !["clear", "derived", "unclassified"].contains(&class.as_str()));
    let labels = (class.filter(|class| !class.contains([':', '('])).map(|class| (class.clone(), true)))
        .chain(masking.filter(|it| !it.is_by_tag).map(|it| (it.policy[2].clone(), true)))
        .chain(column.tags.iter().map(|tag| (tag.name[2].clone(), is_by_tag)));
    SampledColumn {
        is_required: column.is_required,
        is_unique: column.is_primary_key,
        is_generated: column.is_virtual,
        labels: labels.collect(),
        ..SampledColumn::new(&column.name, column.ty())
    }
}

/// `sifting` has, by table, what stands for all its rows.
pub(super) fn read(
    (session, catalog): (&Session, &Catalog),
    sifting: Option<&HashMap<usize, String>>,
    requests: &[RowRequest],
    take: TakeRows,
) -> Result<(), Problem> {
    let read = |&(at, request): &(usize, &RowRequest)| {
        let table = &catalog.tables[request.table];
        let cells = request.select_list(|it| table.columns[it].as_text(&ident(&table.columns[it].name).to_string()));
        let choice = match (request.rows, sifting.and_then(|it| it.get(&request.table))) {
            (RowChoice::Spread(rows), _) => format!(" sample ({rows} rows)"),
            (RowChoice::All, Some(sifted)) => sifted.clone(),
            (choice, _) => choice.limit(),
        };
        let read = || {
            session.chunks(&format!("select {cells} from {}{choice}", table.sql()))?.try_for_each(|rows| {
                let rows = rows?;
                let column = |at| rows.iter().map(|Row(row)| row.get(at).and_then(Option::as_deref)).collect();
                take(at, (0..request.columns.len()).map(column).collect())
            })
        };
        read().map_err(|problem: Problem| problem.within(table))
    };
    session.each(&Vec::from_iter(requests.iter().enumerate()), read).map(drop)
}
