//! Some values of tables' columns, as the role sees them.

use bokashi_policy::Problem;

use crate::catalog::{Column, Table};
use crate::connect::{Failure, Session};
use crate::ident;
use bokashi_connector::sample::{LENGTH, SampledColumn, VALUES};

fn unsampled(column: &Column) -> SampledColumn {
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

pub(super) fn sample(session: &Session, table: &Table, depth: usize) -> Result<Vec<SampledColumn>, Problem> {
    let mut columns = Vec::from_iter(table.columns.iter().map(unsampled));
    // Rows come in no fixed order, so the values are chosen by their digests.
    let values = |(at, column): (usize, &Column)| {
        let cell = column.as_text(&ident(&column.name).to_string());
        format!(
            "(select {at} as place, left(cell, {LENGTH}) as cell from (select distinct {cell} as cell from first_rows) \
                    where cell <> '' order by sha2(cell) limit {VALUES})"
        )
    };
    let read = table.columns.iter().enumerate().filter(|(at, _)| depth > 0 && columns[*at].is_worth_reading());
    let all = Vec::from_iter(read.map(values)).join(" union all ");
    if !all.is_empty() {
        let query = format!("with first_rows as (select * from {} limit {depth}) {all}", table.sql());
        for row in session.cells(&query).map_err(|it: Failure| Problem::from(it).within(table))? {
            if let [Some(at), Some(cell)] = &row.0[..]
                && let Some(column) = at.parse().ok().and_then(|at: usize| columns.get_mut(at))
            {
                column.keep([cell.as_str()].into_iter());
            }
        }
    }
    Ok(columns)
}
