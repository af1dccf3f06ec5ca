//! The first values of tables' columns.

use bokashi_policy::Problem;
use serde::Deserialize;

use super::Source;
use crate::connect::Failure;
use crate::{ident, joined};
use bokashi_connector::sample::{LENGTH, SampledColumn, VALUES};

const TABLES_AT_ONCE: usize = 50;

#[derive(Deserialize)]
struct FirstRows {
    rows: Option<Vec<Vec<Option<String>>>>,
}

#[derive(Deserialize)]
struct Chosen {
    values: Option<Vec<String>>,
}

impl Source {
    pub fn may_sample(&self, table: usize) -> bool {
        self.relations()[table].is_readable
            && !self.relations()[table].hides_rows
            && !self.relations()[table].is_only_on_primary
    }

    /// The columns of each of these tables, with values from its first `depth` rows if it `may_sample` them.
    pub fn read_samples(&self, tables: &[usize], depth: usize) -> Result<Vec<Vec<SampledColumn>>, Problem> {
        let mut described = Vec::from_iter(tables.iter().map(|&table| self.unsampled(table)));
        let mut readable =
            Vec::from_iter(tables.iter().copied().zip(&mut described).filter(|(table, _)| self.may_sample(*table)));
        self.session.aside(|| {
            self.session
                .execute("set local max_parallel_workers_per_gather = 0; set local enable_indexonlyscan = off")?;
            readable.chunks_mut(TABLES_AT_ONCE).try_for_each(|batch| self.read_values(batch, depth))
        })?;
        Ok(described)
    }

    /// One query reads the first rows of a table. Only a column that is sparse or repeats itself there gets its own.
    fn read_values(&self, tables: &mut [(usize, &mut Vec<SampledColumn>)], depth: usize) -> Result<(), Failure> {
        let from = |table: usize| {
            let relation = &self.relations()[table];
            format!("{}{}", if relation.stores_rows() { "only " } else { "" }, relation.sql())
        };
        let text = |column: &SampledColumn| format!("cast({} as text) collate \"C\"", ident(column.name.as_str()));
        let first_rows: Vec<FirstRows> = self.session.rows_of_each(tables.iter().map(|(table, columns)| {
            let cells =
                columns.iter().filter(|it| it.is_worth_reading()).map(|it| format!("left({}, {LENGTH})", text(it)));
            let rows = format!("select array[{}]::text[] as cells from {}", joined(cells), from(*table));
            format!("select json_agg(cells) as rows from ({rows} limit {}) as t", depth.min(VALUES))
        }))?;
        let mut doubtful = Vec::new();
        for ((table, columns), first) in tables.iter_mut().zip(first_rows) {
            let rows = first.rows.unwrap_or_default();
            for (at, column) in columns.iter_mut().filter(|it| it.is_worth_reading()).enumerate() {
                let cells = || rows.iter().filter_map(|row| row.get(at)?.as_deref()).filter(|cell| !cell.is_empty());
                column.keep(cells());
                if depth > VALUES
                    && rows.len() == VALUES
                    && (cells().count() < VALUES || column.values.len() * 2 < VALUES)
                {
                    doubtful.push((*table, column));
                }
            }
        }
        let chosen: Vec<Chosen> = self.session.rows_of_each(doubtful.iter().map(|(table, column)| {
            let cells = format!(
                "select left(cell, {LENGTH}) as cell from (select {} as cell from {} limit {depth}) as t where cell <> ''",
                text(column),
                from(*table)
            );
            // Where the first values repeat, they may be placeholders. Only then are all the rows read.
            format!(
                "select case when count(distinct cell) * 2 >= {VALUES} then array_agg(cell)
                else array(select cell from ({cells}) as t group by cell order by hashtext(cell), cell limit {VALUES}) end as values
                from ({cells} limit {VALUES}) as t"
            )
        }))?;
        for ((_, column), chosen) in doubtful.into_iter().zip(chosen) {
            column.values.clear();
            column.keep(chosen.values.iter().flatten().map(String::as_str));
        }
        Ok(())
    }

    fn unsampled(&self, table: usize) -> Vec<SampledColumn> {
        let family = Vec::from_iter(self.family(table).into_iter().map(|member| self.relations()[member].oid));
        let indexes =
            Vec::from_iter(self.catalog.unique_indexes.iter().filter(|index| family.contains(&index.relation)));
        let column = |it: &super::Column| SampledColumn {
            is_required: it.is_required,
            is_unique: indexes.iter().any(|index| index.columns.contains(&it.name)),
            is_enum: it.labels.is_some(),
            is_generated: it.is_generated,
            ..SampledColumn::new(&it.name, it.full_type())
        };
        self.relations()[table].columns.iter().map(column).collect()
    }
}
