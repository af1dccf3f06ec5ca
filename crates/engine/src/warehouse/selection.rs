//! What a copy reads of one table.

use bokashi_mask::{Misfit, SqlError};
use bokashi_policy::{Condition, Problem, TableName};

use crate::Treatment;

pub enum Rows {
    All,
    None,
    Where(String),
}

impl Rows {
    /// `is_linked` if it has a foreign key, or one points at it. The `conditions` are those still to be applied.
    pub fn of(table: &TableName, is_linked: bool, is_emptied: bool, conditions: &[Condition]) -> Result<Rows, Problem> {
        match conditions.first() {
            _ if is_emptied => Ok(Rows::None),
            Some((pattern, _)) if is_linked => {
                let message = format!("`copy.subset` filters `{table}`, and follows foreign keys only in PostgreSQL");
                Err(Problem::error(message).at(&pattern.span).help("copy all of it, or leave it empty"))
            }
            Some(_) => Ok(Rows::Where(
                conditions.iter().map(|(_, filter)| format!("({filter}\n)")).collect::<Vec<_>>().join(" and "),
            )),
            None => Ok(Rows::All),
        }
    }

    /// To follow the table's name in a query.
    pub(crate) fn filter(&self) -> String {
        match self {
            Rows::All => String::new(),
            Rows::None => " where false".into(),
            Rows::Where(condition) => format!(" where {condition}"),
        }
    }
}

pub struct Selection {
    pub table: usize,
    pub rows: Rows,
    /// For each column that is not kept.
    pub(crate) masks: Vec<Option<String>>,
    pub(crate) treatments: Vec<Treatment>,
}

/// Why a mask has no SQL for a column.
pub(crate) fn misfit(cause: SqlError) -> Misfit {
    match cause {
        SqlError::Misfit(misfit) => misfit,
        cause => Misfit { reason: cause.to_string(), help: "choose another mask, or write a `sql` mask".into() },
    }
}
