//! Some values of a table's columns, as the user sees them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bokashi_mask::Type;
use bokashi_policy::Problem;

use super::export::as_text;
use crate::catalog::{Column, Table};
use crate::connect::Session;
use crate::ident;
use bokashi_connector::joined;
use bokashi_connector::sample::{LENGTH, SampledColumn, VALUES};

pub(super) fn sample(session: &Session, table: &Table, depth: usize) -> Result<Vec<SampledColumn>, Problem> {
    let unsampled =
        |it: &Column| SampledColumn { is_required: it.is_required, ..SampledColumn::new(&it.name, it.ty.clone()) };
    let mut columns = Vec::from_iter(table.columns.iter().map(unsampled));
    let mut read = Vec::from_iter(columns.iter_mut().filter(|column| depth > 0 && column.is_worth_reading()));
    if read.is_empty() {
        return Ok(columns);
    }
    let cell = |column: &&mut SampledColumn| match (
        as_text(ident(column.name.as_str()).to_string(), &column.ty),
        &column.ty,
    ) {
        (text, Type::Text { .. }) => format!("substr({text}, 1, {LENGTH})"),
        (other, _) => other,
    };
    // Rows come in no fixed order, so the values are chosen by their digests.
    let (digests, mut chosen) = (BuildHasherDefault::<DefaultHasher>::new(), vec![BTreeMap::new(); read.len()]);
    session.pages(
        &format!("select {} from {} limit {depth}", joined(read.iter().map(cell)), table.sql()),
        &mut |rows| {
            for (at, cell) in rows.into_iter().flat_map(|row| row.into_iter().enumerate()) {
                if let (Some(values), Some(cell)) = (chosen.get_mut(at), cell) {
                    values.insert(digests.hash_one(&cell), cell);
                    if values.len() > VALUES {
                        values.pop_last();
                    }
                }
            }
            Ok(())
        },
    )?;
    read.iter_mut().zip(chosen).for_each(|(column, values)| column.keep(values.values().map(String::as_str)));
    Ok(columns)
}
