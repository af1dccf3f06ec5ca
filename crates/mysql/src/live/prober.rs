//! Answers the questions of `verify`.

use std::time::Duration;

use bokashi_access::Path;
use bokashi_connector::prober::{AccessProber, Answer, Asker, Extract, Part, Question, Sample, Values};
use bokashi_connector::rows::{Batch, SMALL_BATCH_BYTES, extend, row_count};
use bokashi_connector::{ColumnMask, joined, key};
use bokashi_mask::{Cells, Key, Mask, Type};
use bokashi_policy::Problem;

use super::read::Snapshot;
use super::views::in_key_order;
use crate::catalog::{Column, Kind, Table};
use crate::connect::{Failure, Session};
use crate::masking::{self, Unreadable};
use crate::{ident, idents, qualified};

fn sql_of(path: &Path) -> String {
    qualified(&path.schema, &path.name)
}

fn answer(outcome: Result<Answer, Failure>) -> Result<Answer, Problem> {
    outcome.or_else(|failure| match () {
        () if failure.is_lost_connection() => Err(failure.problem),
        () if failure.is_denial() => Ok(Answer::Denied),
        () if failure.is_missing() => Ok(Answer::Missing),
        () if failure.is_timeout() => Ok(Answer::TooSlow),
        () => Ok(Answer::Failed(failure.problem.message)),
    })
}

/// `rest` follows FROM. No further rows are kept after `Extract::BYTES`, if it `is_bounded`.
fn read(session: &Session, columns: &[&Column], rest: &str, is_bounded: bool) -> Result<Batch, Failure> {
    let mut all = Batch::from_iter(columns.iter().map(|_| Cells::default()));
    let query = format!("select {} from {rest}", joined(columns.iter().map(|it| it.selected())));
    session.stream(&query, SMALL_BATCH_BYTES, |values| {
        if !is_bounded || all.iter().map(|it| it.text().len()).sum::<usize>() < Extract::BYTES {
            extend(&mut all, &Vec::from_iter(columns.iter().zip(&values).map(|(column, it)| column.cells(it))));
        }
        Ok(())
    })?;
    Ok(all)
}

/// In a spelling that is the same for equal values.
fn comparable(column: &Column, cells: &Cells) -> Values {
    let spelt = |cell: &str| match column.ty() {
        Type::Text { padded: true, .. } => cell.trim_end_matches(' ').into(),
        Type::Json => serde_json::from_str(cell).map_or(cell.into(), |it: serde_json::Value| it.to_string()),
        Type::Decimal(_) if cell.contains('.') => cell.trim_end_matches('0').trim_end_matches('.').into(),
        _ => cell.to_owned(),
    };
    cells.iter().map(|cell| cell.map(spelt)).collect()
}

/// Its primary key, if that is one integer.
fn integer_key(table: &Table) -> Option<usize> {
    if let [at] = *table.primary_key() { (table.columns[at].kind == Kind::Integer).then_some(at) } else { None }
}

impl Snapshot<'_> {
    fn table_sql(&self, relation: usize) -> String {
        qualified(&self.live.database, &self.relation(relation).name)
    }

    fn reply(&self, session: &Session, question: &Question) -> Result<Answer, Failure> {
        match *question {
            Question::Read(path, ref columns) => {
                let columns = if columns.is_empty() { "1".into() } else { idents(columns.iter().copied()) };
                session.execute(&format!("select {columns} from {} limit 0", sql_of(path))).map(|()| Answer::Allowed)
            }
            Question::Write { path, privilege, column } => {
                let (table, column) = (sql_of(path), ident(column));
                let statement = match privilege {
                    "INSERT" => format!("insert into {table} ({column}) values (?)"),
                    "UPDATE" => format!("update {table} set {column} = ? where false"),
                    _ => format!("delete from {table} where false"),
                };
                session.prepare(&statement).map(|()| Answer::Allowed)
            }
            Question::Rows(view, Sample { relation, filter, skip, rows }) => {
                let columns = Vec::from_iter(&self.relation(relation).columns);
                let window = self.probes.windows.borrow().get(&(relation, filter.map(String::from), skip)).cloned();
                let window = window.unwrap_or(format!("limit {rows} offset {skip}"));
                let batch = read(session, &columns, &format!("{} {window}", sql_of(view)), false)?;
                Ok(Answer::Rows(
                    columns.iter().zip(&batch).map(|(column, cells)| Some(comparable(column, cells))).collect(),
                ))
            }
            Question::Count { path, filter, within } => {
                let rows = format!("select 1 from {} where {} limit {within}", sql_of(path), filter.unwrap_or("true"));
                Ok(Answer::Count(
                    session.value(&format!("select count(*) from ({rows}) as counted"))?.parse().unwrap_or(0),
                ))
            }
            Question::FirstValue { relation, column, within } => {
                let (table, mut passed, mut found) = (self.relation(relation), 0, None);
                let name = ident(&table.columns[column].name);
                let query = format!(
                    "select nullif(length({name}), 0) from {} {} limit {within}",
                    self.table_sql(relation),
                    in_key_order(table)
                );
                session.stream(&query, SMALL_BATCH_BYTES, |values| {
                    found = found
                        .or(values[0].iter().position(|it| *it != mysql::Value::NULL).map(|at| passed + at as u64));
                    passed += values[0].len() as u64;
                    Ok(())
                })?;
                Ok(Answer::Position(found.or((passed == within).then_some(within))))
            }
            Question::OwnRows { .. } => Ok(Answer::Unasked("MySQL has no row security".into())),
        }
    }

    fn raw_sample(
        &self,
        &Sample { relation, filter, skip, rows }: &Sample,
        column_masks: &[ColumnMask],
    ) -> Result<Batch, Failure> {
        let (table, is_filtered) = (self.relation(relation), self.filtered.borrow().contains(&relation));
        let key = integer_key(table).filter(|&at| !column_masks[at].is_secret);
        let order = if key.is_some() || is_filtered { in_key_order(table) } else { String::new() };
        let rest = format!(
            "{} where {} {order} limit {rows} offset {skip}",
            self.table_sql(relation),
            filter.unwrap_or("true")
        );
        let batch = read(&self.live.session, &Vec::from_iter(&table.columns), &rest, false)?;
        // A range of a clear key spares the view the rest of its table.
        let window = key.and_then(|at| {
            let [first, last] = [batch[at].iter().next()??, batch[at].iter().last()??];
            Some(format!("where {} between {first} and {last} {order} limit {rows}", ident(&table.columns[at].name)))
        });
        self.probes.windows.borrow_mut().extend(window.map(|it| ((relation, filter.map(String::from), skip), it)));
        Ok(batch)
    }

    fn masked_sample(
        &self,
        table: &Table,
        raw: &Batch,
        column_masks: &[ColumnMask],
        key: Option<&Key>,
    ) -> Result<Answer, Problem> {
        let any_key = key::drawn()?;
        let masked = table.columns.iter().zip(raw).zip(column_masks).map(|((column, cells), how)| {
            if how.mask == Mask::Keep {
                return Some(comparable(column, cells));
            }
            let masker =
                masking::masker(column, &how.mask, key.or((!how.mask.is_keyed()).then_some(&any_key))?).ok()?;
            let by =
                how.by_cells(how.inputs().into_iter().map(|at| raw[at].iter().collect()).collect(), row_count(raw));
            let masked = masking::mask_cells((column, &how.mask, &masker), cells, &by, Unreadable::Null).ok()?;
            Some(comparable(column, &masked))
        });
        Ok(Answer::Rows(masked.collect()))
    }

    fn extracted(&self, session: &Session, extract: &Extract, limit: Duration) -> Result<Answer, Failure> {
        let (table, path, rows) = (self.relation(extract.relation), sql_of(extract.path), extract.rows);
        let rest = match (extract.part, integer_key(table)) {
            (Part::First, _) => format!("{path} limit {rows}"),
            (Part::Scattered, _) => format!("{path} where rand(1) * {} < {rows} limit {rows}", table.estimated_rows),
            (Part::Last, Some(at)) => format!("{path} order by {} desc limit {rows}", ident(&table.columns[at].name)),
            (Part::Last, None) => format!("{path} limit 0"),
        };
        let timeout = |limit: Duration| match session.is_mariadb {
            true => session.execute(&format!("set max_statement_time = {}", limit.as_secs_f64())),
            false => session.execute(&format!("set max_execution_time = {}", limit.as_millis())),
        };
        timeout(limit.max(Duration::from_millis(1)))?;
        let batch = read(session, &Vec::from_iter(extract.columns.iter().map(|&at| &table.columns[at])), &rest, true);
        timeout(Duration::ZERO)?;
        let cut = |cell: &str| cell[..cell.floor_char_boundary(4 * Extract::LENGTH)].to_owned();
        Ok(Answer::Rows(batch?.iter().map(|cells| Some(cells.iter().map(|cell| cell.map(cut)).collect())).collect()))
    }

    fn on_all(&self, sql: &str) -> Result<(), Problem> {
        self.live.session.execute(sql)?;
        Ok(self.open_probes().iter().try_for_each(|probe| probe.session.execute(sql))?)
    }

    /// `None` if the role does not exist.
    fn each<Q>(
        &self,
        role: Option<&str>,
        all: &[Q],
        ask: impl Fn(&Session, &Q) -> Result<Answer, Failure>,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        let Some(probe) = role.map_or(Ok(Some(None)), |role| self.probe(role).map(|it| it.map(Some)))? else {
            return Ok(None);
        };
        let one = |it: &Q| {
            answer(
                probe
                    .as_ref()
                    .map_or_else(|| ask(&self.live.session, it), |probe| probe.attempt(|session| ask(session, it))),
            )
        };
        all.iter().map(one).collect::<Result<_, _>>().map(Some)
    }
}

impl AccessProber for Snapshot<'_> {
    /// Sessions cannot share a snapshot, so theirs are taken one straight after another.
    fn begin(&self, borrowed: &[&str]) -> Result<(), Problem> {
        let expected = self.probes.expected.borrow();
        expected
            .iter()
            .map(String::as_str)
            .chain(borrowed.iter().copied())
            .try_for_each(|name| self.probe(name).map(drop))?;
        self.on_all(
            "set session transaction isolation level repeatable read; start transaction with consistent snapshot",
        )
    }

    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem> {
        self.each(role, questions, |session, question| self.reply(session, question))
    }

    fn expect(&self, samples: &[(Sample, Vec<ColumnMask>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem> {
        let expected = |(sample, column_masks): &(Sample, Vec<ColumnMask>)| {
            let raw = self.raw_sample(sample, column_masks);
            answer(raw.and_then(|raw| Ok(self.masked_sample(self.relation(sample.relation), &raw, column_masks, key)?)))
        };
        samples.iter().map(expected).collect()
    }

    fn end(&self) -> Result<(), Problem> {
        self.on_all("rollback")
    }

    fn extract(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        self.each(asker.map(|it| it.role), &extracts[..extracts.len().min(1)], |session, it| {
            self.extracted(session, it, limit)
        })
    }
}
