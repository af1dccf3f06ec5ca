//! Masked rows on their way to another engine.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::{Append, Encode, TableRows};
use bokashi_connector::{Export, Progress, TableSchema};
use bokashi_policy::Problem;

use super::Copy;
use super::rows::{Rows, Wire};
use super::table::Reading;

pub(super) struct Exported<'a> {
    pub copy: Copy<'a>,
    pub plan: &'a CopyPlan<'a>,
}

/// A table with all its partitions.
struct WholeTable<'a> {
    copy: &'a Copy<'a>,
    whole: usize,
}

impl Export for Exported<'_> {
    fn start(&mut self) -> Result<Vec<Problem>, Problem> {
        self.copy.pick_rows(self.plan)
    }

    fn rows<'a>(&'a self, table: usize, _: &TableSchema) -> Box<dyn TableRows + 'a> {
        Box::new(WholeTable { copy: &self.copy, whole: self.plan.tables[table] })
    }

    fn is_partial(&self, table: usize) -> bool {
        self.copy.is_partial(self.plan.tables[table])
    }
}

impl TableRows for WholeTable<'_> {
    fn batches(&self, bytes: usize, encode: Encode, append: Append, progress: Progress) -> Result<u64, Problem> {
        let Copy { source, tables, portions } = self.copy;
        let (session, charset, table) = (&source.session, source.session.charset()?, &source.relations()[self.whole]);
        let mut count = 0;
        for part in tables.iter().filter(|part| source.whole(part.index) == self.whole) {
            // A partition may hold the same columns in another order.
            let order = table.stored_columns().filter_map(|own| part.columns.iter().position(|it| it.name == own.name));
            let order = Vec::from_iter(order);
            let encode = |rows: &Rows| {
                let mut cells = part.cells(rows)?;
                charset.map_or(Ok(()), |charset| part.check_translatable(&cells, charset))?;
                encode(order.iter().map(|&field| std::mem::take(&mut cells[field])).collect())
            };
            let reading = Reading { session, portion: &portions[part.index], progress, charset, keeps_encoding: false };
            count += part.read(reading, (Wire::Text, bytes), encode, &mut *append).map_err(|it| it.within(table))?;
        }
        Ok(count)
    }
}
