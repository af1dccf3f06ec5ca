//! Raw rows as text: all of a table's, or some.

use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES};
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_policy::Problem;

use super::Source;
use super::rows::cells_and_tests;
use crate::catalog::Kind;
use crate::ident;

/// A large table's sample comes from so many ranges of its key.
const RANGES: u64 = 50;

impl Source {
    pub(super) fn answer(
        &self,
        request: &RowRequest,
        take: &dyn Fn(Batch) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (table, session) = (self.catalog.relation(request.table), self.session_of(request.table));
        let all =
            format!("select {} from {}", request.select_list(|at| table.columns[at].selected()), ident(&table.name));
        let read = |query: &str| {
            let mut count = 0;
            let streamed = session.stream(query, SMALL_BATCH_BYTES, |values| {
                count += values.first().map_or(0, Vec::len) as u64;
                take(cells_and_tests(table, &request.columns, &values))
            });
            streamed.map(|()| count).map_err(|failure| {
                match failure.is_lost_connection() || request.conditions.is_empty() {
                    true => failure.within(&table.name),
                    false => failure.within(&table.name).help("check its `subset` condition"),
                }
            })
        };
        let stride = request.rows.stride(table.estimated_rows);
        let (RowChoice::Spread(wanted), 2..) = (request.rows, stride) else {
            return read(&format!("{all}{}", request.rows.limit())).map(drop);
        };
        // Ranges spare a scan, but find little where the keys lie in clumps.
        if let Some(ranges) = self.ranges(request.table)?.filter(|_| stride > 10) {
            let parts = ranges.iter().map(|range| format!("({all} where {range} limit {})", wanted.div_ceil(RANGES)));
            if read(&Vec::from_iter(parts).join(" union all "))? >= wanted / 2 {
                return Ok(());
            }
        }
        read(&format!("{all} where rand(1) * {stride} < 1")).map(drop)
    }

    /// Conditions that share out a primary key which starts with an integer. Locked tables can be named only once.
    fn ranges(&self, table: usize) -> Result<Option<Vec<String>>, Problem> {
        let table = self.catalog.relation(table);
        let key = table.primary_key().first().map(|&at| &table.columns[at]);
        let Some(key) = key.filter(|it| it.kind == Kind::Integer && table.is_transactional()).map(|it| ident(&it.name))
        else {
            return Ok(None);
        };
        let bounds = self.session.rows(&format!("select min({key}), max({key}) from {}", ident(&table.name)))?;
        Ok(bounds.first().and_then(|[min, max]| {
            let (min, max) = (min.parse::<i128>().ok()?, max.parse::<i128>().ok()?);
            let start = |part: u64| min + (max + 1 - min) * i128::from(part) / i128::from(RANGES);
            Some((0..RANGES).map(|it| format!("{key} >= {} and {key} < {}", start(it), start(it + 1))).collect())
        }))
    }
}
