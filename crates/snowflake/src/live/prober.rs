//! Queries the database as each role.
//!
//! Roles share no snapshot, and a table has no order of its own. So a sample is the first rows in the
//! order of what its reader should see: rows that tie in that order look alike.

use std::collections::BTreeMap;
use std::time::Duration;

use bokashi_access::{Finding, FindingKind, Model, Path};
use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type, parse_as};
use bokashi_policy::{Code, Problem};
use regex::Regex;

use super::Snapshot;
use crate::catalog::{Column, RowMark, Table};
use crate::connect::{Failure, Row};
use crate::{holds_any, ident, joined, masks, raw_role};
use bokashi_connector::ColumnMask;
use bokashi_connector::prober::{AccessProber, Answer, Asker, Extract, Part, Question, Sample, Values};

impl AccessProber for Snapshot<'_> {
    fn begin(&self, _: &[&str]) -> Result<(), Problem> {
        Ok(())
    }

    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem> {
        self.as_role(role, || self.live.session.each(questions, |question| self.answer(question)))
    }

    fn extract(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        /// As many as a warehouse runs side by side, so that one request takes no longer than the limit.
        const AT_ONCE: usize = 8;
        let session = &self.live.session;
        session.execute(&format!("alter session set statement_timeout_in_seconds = {}", limit.as_secs().max(1)))?;
        let first = &extracts[..extracts.len().min(AT_ONCE)];
        let answers =
            self.as_role(asker.map(|it| it.role), || session.each(first, |it| self.extracted(it).or_else(refusal)));
        session.execute("alter session unset statement_timeout_in_seconds")?;
        answers
    }

    fn expect(&self, samples: &[(Sample, Vec<ColumnMask>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem> {
        let session = &self.live.session;
        let raw = raw_role(self.live.name());
        let tables = samples.iter().map(|(sample, _)| &self.catalog.tables[sample.relation]);
        let mut held = Vec::new();
        for carrier in std::collections::BTreeSet::from_iter(tables.flat_map(|table| table.carriers(raw.clone()))) {
            held.extend((self.live.home.is_standard || session.holds(&carrier)?).then_some(carrier));
        }
        let is_masked = |at: usize| !self.catalog.tables[at].carriers(raw.clone()).iter().any(|it| held.contains(it));
        let reason = || format!("`{}` lacks tier `raw`, and so has nothing to compare with", session.role);
        Ok(session.each(samples, |(sample, column_masks)| match is_masked(sample.relation) {
            true => Ok(Answer::Unasked(reason())),
            false => self.expected(sample, column_masks, key).or_else(refusal),
        })?)
    }

    fn end(&self) -> Result<(), Problem> {
        Ok(())
    }
}

fn refusal(failure: Failure) -> Result<Answer, Failure> {
    Ok(match failure {
        _ if failure.is_denied() => Answer::Denied,
        _ if failure.lacks_column() => Answer::Missing,
        _ if failure.lacks_warehouse() => Answer::Unasked("the role has no warehouse".into()),
        _ if failure.is_timeout() => Answer::TooSlow,
        _ if failure.is_refusal() => Answer::Failed(failure.message),
        _ => return Err(failure),
    })
}

fn filtered(table: &str, filter: Option<&str>) -> String {
    filter.map_or(table.into(), |filter| format!("{table} where {filter}"))
}

fn names(table: &Table) -> Vec<String> {
    table.columns.iter().map(|column| ident(&column.name).to_string()).collect()
}

impl Snapshot<'_> {
    /// `None` if the role cannot be assumed.
    fn as_role<T>(&self, role: Option<&str>, work: impl FnOnce() -> Result<T, Failure>) -> Result<Option<T>, Problem> {
        let session = &self.live.session;
        if let Some(role) = role {
            // Any warehouse that the role may use will do, and it may have one only by inheritance.
            let warehouses = Vec::from_iter(self.warehouses.get(role).into_iter().flatten().chain(&session.warehouse));
            let mut others = Vec::from_iter(self.warehouses.values().flatten().filter(|it| !warehouses.contains(it)));
            others.sort_unstable();
            others.dedup();
            match session.assume(role, &[warehouses, others].concat()) {
                Err(failure) if failure.is_refusal() && !failure.is_pinned() => return Ok(None),
                assumed => {
                    assumed.map_err(|failure| Problem::from(failure).within(format!("cannot ask as `{role}`")))?
                }
            }
        }
        let result = work();
        if role.is_some() {
            session.assume(&session.role, &Vec::from_iter(&session.warehouse))?;
        }
        Ok(Some(result?))
    }

    /// Why the session's role may not see all the table's rows.
    fn hidden_rows(&self, table: &Table) -> Result<Option<String>, Failure> {
        let session = &self.live.session;
        let is_filtered = |(_, mark): (_, &RowMark)| {
            session.is_true(&format!("select {}", holds_any(mark.unfiltered_roles()))).map(|it| !it)
        };
        Ok(match table.foreign_policies().next() {
            Some(policy) => Some(format!("the policy {policy} decides what each role gets of it")),
            None if table.row_filter().map(is_filtered).transpose()? == Some(true) => {
                Some(format!("`{}` does not see all its rows; grant it the role `{}`", session.role, table.owner))
            }
            None => None,
        })
    }

    /// The compiler may put a function's result in a plan, and any reader can have a plan explained.
    pub(super) fn plans_with_key(&self, model: &Model) -> Result<Vec<Finding>, Problem> {
        let digits = Regex::new("[0-9a-f]{32,}").map_err(|cause| Code::Internal.error(cause.to_string()))?;
        let mut findings = Vec::new();
        for (role, name) in model.roles.iter().map(|it| &it.name).enumerate() {
            let columns =
                (0..model.classes.len()).flat_map(|it| (0..model.classes[it].len()).map(move |column| (it, column)));
            let keyed = columns.filter_map(|(relation, column)| {
                let mask = model.sees(&[role], relation, column)?.mask;
                Some((mask.is_keyed().then(|| mask.to_string())?, (relation, column, model.masked_at(relation)?)))
            });
            let keyed = Vec::from_iter(BTreeMap::from_iter(keyed));
            let shows_key = |(mask, (relation, column, path)): &(String, (usize, usize, Path))| {
                let column = ident(&self.catalog.tables[*relation].columns[*column].name);
                match self
                    .live
                    .session
                    .cells(&format!("explain using text select {column} from {}", self.path_sql(path)))
                {
                    Ok(plan) => Ok(plan
                        .iter()
                        .flat_map(|row| row.0.iter().flatten())
                        .flat_map(|it| digits.find_iter(it))
                        .any(|it| !mask.contains(it.as_str()))),
                    // The other questions say why a role cannot read.
                    Err(failure) if failure.is_refusal() => Ok(false),
                    Err(failure) => Err(failure),
                }
            };
            let answers =
                (!keyed.is_empty()).then(|| self.as_role(Some(name), || self.live.session.each(&keyed, shows_key)));
            let found = keyed.iter().zip(answers.transpose()?.flatten().unwrap_or_default()).find(|(_, shows)| *shows);
            findings.extend(found.map(|((_, (.., path)), _)| Finding {
                kind: FindingKind::Key,
                role: name.clone(),
                object: path.to_string(),
                message: format!(
                    "`{name}` is shown the key, or one derived from it, by EXPLAIN of `{path}`; use no keyed mask live"
                ),
            }));
        }
        Ok(findings)
    }

    fn extracted(&self, Extract { relation, path, columns, part, rows }: &Extract) -> Result<Answer, Failure> {
        let (table, mut values) = (&self.catalog.tables[*relation], vec![Values::new(); columns.len()]);
        let cell = |column: &Column| {
            format!("left({}, {})", column.as_text(&ident(&column.name).to_string()), Extract::LENGTH)
        };
        let select = format!(
            "select {} from {}",
            joined(columns.iter().map(|&it| cell(&table.columns[it]))),
            self.path_sql(path)
        );
        let query = match part {
            Part::First => format!("{select} limit {rows}"),
            // SAMPLE takes at most a million rows.
            Part::Scattered => format!("{select} sample ({} rows)", rows.min(&1_000_000)),
            Part::Last => return Ok(Answer::Rows(Vec::new())),
        };
        let mut bytes = 0;
        for chunk in self.live.session.chunks(&query)? {
            for Row(cells) in chunk? {
                bytes += cells.iter().flatten().map(String::len).sum::<usize>();
                values.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
            }
            if bytes >= Extract::BYTES {
                break;
            }
        }
        Ok(Answer::Rows(values.into_iter().map(Some).collect()))
    }

    /// `values` has an expression for each column. Clear ones come first, which lets Snowflake skip most rows.
    fn order(&self, table: &Table, values: &[String]) -> String {
        let mut keys = Vec::from_iter(table.columns.iter().zip(values));
        keys.sort_by_key(|(column, _)| self.own_policy(column).is_some());
        joined(keys.into_iter().map(|(column, value)| match column.ty() {
            Type::Json | Type::Other(_) => format!("{} nulls last", column.as_text(value)),
            _ => format!("{value} nulls last"),
        }))
    }

    /// By column. `shown` is what the sample's reader should see.
    fn sample(&self, sample: &Sample, from: &str, cells: &[String], shown: &[String]) -> Result<Vec<Values>, Failure> {
        let (Sample { skip, rows, .. }, order) = (sample, self.order(&self.catalog.tables[sample.relation], shown));
        // The aliases keep ORDER BY from meaning a cell of the same name.
        let selected = joined(cells.iter().enumerate().map(|(at, cell)| format!("{cell} as bokashi_{at}")));
        let rows = self
            .live
            .session
            .cells(&format!("select {selected} from {from} order by {order} limit {rows} offset {skip}"))?;
        Ok((0..cells.len()).map(|at| rows.iter().map(|Row(row)| row.get(at).cloned().flatten()).collect()).collect())
    }

    fn answer(&self, question: &Question) -> Result<Answer, Failure> {
        let session = &self.live.session;
        let allowed = |sql: String| session.execute(&sql).map(|()| Answer::Allowed);
        let answer = match question {
            // EXPLAIN checks the rights, and needs no warehouse.
            Question::Read(path, columns) => {
                let selected = columns.iter().map(|column| format!(", {}", ident(column))).collect::<String>();
                allowed(format!("explain select 1{selected} from {}", self.path_sql(path)))
            }
            Question::Write { path, privilege, column } => {
                let (table, column) = (self.path_sql(path), ident(column));
                allowed(match *privilege {
                    "INSERT" => format!("explain insert into {table} ({column}) select null where false"),
                    "UPDATE" => format!("explain update {table} set {column} = null where false"),
                    _ => format!("explain delete from {table} where false"),
                })
            }
            Question::Rows(path, sample) => {
                let table = &self.catalog.tables[sample.relation];
                let cells: Vec<String> =
                    table.columns.iter().zip(names(table)).map(|(it, name)| it.as_text(&name)).collect();
                let columns = self.sample(sample, &self.path_sql(path), &cells, &names(table));
                columns.map(|all| {
                    Answer::Rows(
                        table.columns.iter().zip(all).map(|(it, values)| Some(canonical(it, values))).collect(),
                    )
                })
            }
            Question::Count { path, filter, within } => {
                match self.table_at(path).map(|it| self.hidden_rows(it)).transpose()?.flatten() {
                    // Only the connected role is asked with a filter.
                    Some(reason) if filter.is_some() => Ok(Answer::Unasked(reason)),
                    _ => {
                        let query = format!(
                            "select count(*) from (select 1 from {} limit {within})",
                            filtered(&self.path_sql(path), *filter)
                        );
                        session
                            .value(&query)
                            .map(|count| Answer::Count(count.and_then(|it| it.parse().ok()).unwrap_or_default()))
                    }
                }
            }
            Question::OwnRows { .. } => Ok(Answer::Unasked("it has no row security".into())),
            Question::FirstValue { relation, column, within } => {
                let table = &self.catalog.tables[*relation];
                let (cell, order) =
                    (table.columns[*column].as_text(&names(table)[*column]), self.order(table, &names(table)));
                let first = format!("select * from {} order by {order} limit {}", table.sql(), within + 1);
                let places = format!(
                    "select row_number() over (order by {order}) - 1 as bokashi_place, {cell} as bokashi_cell from ({first})"
                );
                let place = session.value(&format!(
                    "select min(bokashi_place) from ({places}) where bokashi_cell <> '' or bokashi_place = {within}"
                ));
                place.map(|place| Answer::Position(place.and_then(|it| it.parse().ok())))
            }
        };
        answer.or_else(refusal)
    }

    fn expected(&self, sample: &Sample, column_masks: &[ColumnMask], key: Option<&Key>) -> Result<Answer, Failure> {
        let table = &*self.as_masked(sample.relation);
        if let Some(reason) = self.hidden_rows(table)? {
            return Ok(Answer::Unasked(reason));
        }
        let in_sql = masks::expressions(&self.live.home, table, column_masks).unwrap_or_default();
        let shown = Vec::from_iter(names(table).into_iter().zip(in_sql).map(|(name, masked)| masked.unwrap_or(name)));
        let is_native = |at: usize| {
            !matches!(column_masks[at].mask, Mask::Keep | Mask::Nullify | Mask::Sql { .. } | Mask::When { .. })
        };
        let raw = |at: usize| table.columns[at].as_text(&names(table)[at]);
        let all = || 0..shown.len();
        let inputs = all().map(|at| if is_native(at) { raw(at) } else { table.columns[at].as_text(&shown[at]) });
        let groups = all().filter_map(|at| column_masks[at].by).map(raw);
        let mut read =
            self.sample(sample, &filtered(&table.sql(), sample.filter), &Vec::from_iter(inputs.chain(groups)), &shown)?;
        let mut groups = read.split_off(shown.len()).into_iter();
        let evaluate = |(at, values): (usize, Values)| {
            let (column, mask) = (&table.columns[at], &column_masks[at].mask);
            let by = column_masks[at].by.and_then(|_| groups.next()).unwrap_or_default();
            column.foreign_policies(self.live.name()).next().is_none().then_some(())?;
            if !is_native(at) {
                return Some(canonical(column, values));
            }
            let key = key.cloned().or_else(|| Key::random().ok().filter(|_| !mask.is_keyed()))?;
            let masker = CellMasker::new(mask, Some(&column.ty()), &key, Conventions::default()).ok()?;
            let [values, by] = [&values, &by].map(|cells| cells.iter().map(Option::as_deref).collect::<Vec<_>>());
            Some(canonical(column, masker.mask(&values, &by).ok()?.iter().map(|cell| cell.map(String::from)).collect()))
        };
        Ok(Answer::Rows(read.into_iter().enumerate().map(evaluate).collect()))
    }
}

/// One spelling for each value, whether the server wrote it or the native evaluator.
fn canonical(column: &Column, values: Values) -> Values {
    let ty = column.ty();
    let spell = |text: String| parse_as(&text, &ty, Conventions::default()).map_or(text, |value| value.to_string());
    values.into_iter().map(|value| value.map(spell)).collect()
}
