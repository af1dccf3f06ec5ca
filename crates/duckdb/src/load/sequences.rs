//! Moves a table's sequences past the numbers that a file gives, which later rows would otherwise get again.

use bokashi_connector::load::Field;
use bokashi_mask::Type;

use super::Loader;
use crate::catalog::Sequence;
use crate::connect::{Failure, PLACE};
use crate::{ident, literal, qualified};

/// DuckDB moves a sequence only by drawing from it, so a number beyond so many draws is left where it is.
const MOST_DRAWS: i128 = 100_000_000;

impl Loader<'_> {
    pub(super) fn advance_sequences(&self, fields: &[Field]) -> Result<(), Failure> {
        let Some(table) = self.table() else { return Ok(()) };
        for sequence in Sequence::all(&self.session)? {
            let Sequence { schema, name, step, min, max, .. } = &sequence;
            let columns =
                fields.iter().filter(|it| matches!(it.ty, Type::Integer { .. })).filter_map(|it| self.column(it));
            let mut draws = 0;
            for column in columns.filter(|it| sequence.feeds(table, it)) {
                let (given, next) = (ident(&column.name), sequence.next()?);
                let needed = format!("(cast({given} as hugeint) - ({next})) // ({step}) + 1");
                let rows =
                    format!("from bokashi_rows where {given} between {min} and {max} and {needed} <= {MOST_DRAWS}");
                draws = draws.max(self.session.value(&format!("cast(coalesce(max({needed}), 0) as bigint)"), &rows)?);
            }
            if draws > 0_i64 {
                let path = literal(&qualified([PLACE, schema, name]).to_string());
                self.session.value::<i64>(&format!("max(nextval({path}))"), &format!("from range({draws})"))?;
            }
        }
        Ok(())
    }
}
