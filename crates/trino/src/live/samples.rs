//! The same rows of a table, read raw by an admin and masked by a reader.
//!
//! Trino gives rows in any order. So both sides sort by a digest of the clear columns, which they see alike.

use bokashi_connector::prober::{Answer, Sample, Values};
use bokashi_connector::{ColumnMask, joined};
use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type, parse_as};
use bokashi_policy::Problem;

use super::Snapshot;
use super::prober::replies;
use crate::catalog::Column;
use crate::connect::Row;
use crate::copy::export::as_text;
use crate::ident;

/// So many times a sample's rows are read, since those with one digest are compared all or not at all.
const SPARE: u32 = 10;
const MOST_SORTED_COLUMNS: usize = 16;

/// How to learn what one column should give: from these cells, by the native mask or as they are.
struct Expectation {
    cells: Vec<String>,
    masker: Option<CellMasker>,
}

pub(super) fn by_column(mut rows: Vec<Row>, width: usize) -> Vec<Values> {
    (0..width).map(|column| rows.iter_mut().map(|row| row.get_mut(column).and_then(Option::take)).collect()).collect()
}

fn cell(column: &Column) -> String {
    as_text(ident(&column.name).to_string(), &column.ty)
}

/// One spelling for each value, whether the server wrote it or the native evaluator.
fn canonical(ty: &Type, values: Values) -> Values {
    let spell = |text: String| match ty {
        Type::Text { padded: true, .. } => text.trim_end_matches(' ').into(),
        Type::Text { .. } | Type::Json | Type::Array(_) | Type::Other(_) => text,
        Type::Decimal(_) if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
        _ => parse_as(&text, ty, Conventions::default()).map_or(text, |value| value.to_string()),
    };
    values.into_iter().map(|value| value.map(spell)).collect()
}

/// The rows that both sides are sure to have. Each ends with its digest.
fn shared_rows(sample: &Sample, mut rows: Vec<Row>) -> Result<Vec<Row>, Answer> {
    if rows.len() as u64 > u64::from(sample.rows) * u64::from(SPARE) {
        let last = rows.last().and_then(|it| it.last().cloned());
        rows.retain(|it| it.last() != last.as_ref());
        if rows.is_empty() {
            return Err(Answer::Unasked("its clear columns do not tell its rows apart; raise `--rows`".into()));
        }
    }
    let last = rows.get((sample.rows as usize).saturating_sub(1)).and_then(|it| it.last().cloned());
    rows.retain(|it| last.is_none() || it.last() <= last.as_ref());
    Ok(rows)
}

impl Snapshot<'_> {
    fn digest_sql(&self, relation: usize) -> String {
        let planned = self.planned.borrow();
        let masks = planned.tables.get(&self.tables[relation].path()).into_iter().flat_map(|it| &it.columns);
        let clear = self.tables[relation].columns.iter().zip(masks).filter(|(column, masks)| {
            masks.tiers.is_empty() && !matches!(column.ty, Type::Json | Type::Binary | Type::Array(_) | Type::Other(_))
        });
        let cells = clear.take(MOST_SORTED_COLUMNS).map(|(it, _)| format!("cast({} as varchar)", ident(&it.name)));
        format!("to_hex(xxhash64(to_utf8(array_join(array[{}], ',', ''))))", joined(cells.chain(["''".into()])))
    }

    fn sample_query(&self, sample: &Sample, mut cells: Vec<String>, filter: Option<&str>) -> String {
        cells.push(self.digest_sql(sample.relation));
        format!(
            "select {} from {} where {} order by {} offset {} limit {}",
            cells.join(", "),
            self.tables[sample.relation].sql(),
            filter.unwrap_or("true"),
            cells.len(),
            sample.skip,
            u64::from(sample.rows) * u64::from(SPARE) + 1
        )
    }

    pub(super) fn seen_query(&self, sample: &Sample) -> String {
        self.sample_query(sample, self.tables[sample.relation].columns.iter().map(cell).collect(), None)
    }

    pub(super) fn seen(&self, sample: &Sample, rows: Vec<Row>) -> Answer {
        let columns = &self.tables[sample.relation].columns;
        let spell = |(column, values): (&Column, Values)| Some(canonical(&column.ty, values));
        shared_rows(sample, rows).map_or_else(
            |refusal| refusal,
            |rows| Answer::Rows(columns.iter().zip(by_column(rows, columns.len())).map(spell).collect()),
        )
    }

    /// It gives NULL if the column has no value.
    pub(super) fn first_value_query(&self, relation: usize, column: usize, within: u64) -> String {
        let (table, digest) = (&self.tables[relation], self.digest_sql(relation));
        let (Column { name, ty, .. }, table) = (&table.columns[column], table.sql());
        let has_value = format!("{} {}", ident(name), if let Type::Text { .. } = ty { "<> ''" } else { "is not null" });
        format!(
            "select if(count(lowest) > 0, least(count_if(digest < lowest), {within})) \
            from (select {digest} as digest from {table}) \
            cross join (select min({digest}) as lowest from {table} where {has_value})"
        )
    }

    /// `None` if it needs a key that there is not.
    fn expectation(
        &self,
        relation: usize,
        at: usize,
        column_mask: &ColumnMask,
        key: Option<&Key>,
    ) -> Option<Expectation> {
        let (columns, mask) = (&self.tables[relation].columns, &column_mask.mask);
        let (column, key) = (&columns[at], key.cloned().or_else(|| Key::random().ok().filter(|_| !mask.is_keyed()))?);
        let is_native = !matches!(mask, Mask::Keep | Mask::Nullify | Mask::Sql { .. } | Mask::When { .. })
            && !matches!(column.ty, Type::Json | Type::Array(_) | Type::Other(_));
        Some(match is_native {
            true => Expectation {
                cells: [at].into_iter().chain(column_mask.by).map(|it| cell(&columns[it])).collect(),
                masker: Some(CellMasker::new(mask, Some(&column.ty), &key, Conventions::default()).ok()?),
            },
            false => {
                let masked = self.expression(relation, at, column_mask).ok()?;
                Expectation { cells: vec![as_text(masked, &column.ty)], masker: None }
            }
        })
    }

    pub(super) fn expected(
        &self,
        samples: &[(Sample, Vec<ColumnMask>)],
        key: Option<&Key>,
    ) -> Result<Vec<Answer>, Problem> {
        let plan = |(sample, column_masks): &(Sample, Vec<ColumnMask>)| {
            Vec::from_iter(
                column_masks.iter().enumerate().map(|(at, it)| self.expectation(sample.relation, at, it, key)),
            )
        };
        let plans = Vec::from_iter(samples.iter().map(plan));
        let cells =
            |plan: &[Option<Expectation>]| Vec::from_iter(plan.iter().flatten().flat_map(|it| it.cells.clone()));
        let each = || samples.iter().map(|(sample, _)| sample).zip(&plans);
        let queries =
            Vec::from_iter(each().map(|(sample, plan)| self.sample_query(sample, cells(plan), sample.filter)));
        let answers = each().zip(replies(&self.live.session, &queries)?).map(|((sample, plan), reply)| {
            let mut inputs = by_column(shared_rows(sample, reply?)?, cells(plan).len()).into_iter();
            let columns = self.tables[sample.relation].columns.iter().zip(plan);
            Ok(columns.map(|(column, it)| it.as_ref()?.evaluate(&column.ty, &mut inputs)).collect())
        });
        Ok(answers.map(|it| it.map_or_else(|refusal| refusal, Answer::Rows)).collect())
    }
}

impl Expectation {
    /// Takes its own columns from `inputs`. `None` if a value, such as NaN, has no native form.
    fn evaluate(&self, ty: &Type, inputs: &mut impl Iterator<Item = Values>) -> Option<Values> {
        let values = inputs.next()?;
        let by = if self.cells.len() > 1 { inputs.next()? } else { Vec::new() };
        let Some(masker) = &self.masker else { return Some(canonical(ty, values)) };
        let [values, by] = [&values, &by].map(|cells| Vec::from_iter(cells.iter().map(Option::as_deref)));
        Some(canonical(ty, masker.mask(&values, &by).ok()?.iter().map(|it| it.map(String::from)).collect()))
    }
}
