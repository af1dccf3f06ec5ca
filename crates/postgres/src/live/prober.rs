//! Queries the database as each role.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type, parse_as};
use bokashi_policy::{Code, Problem};

use super::elevation::{self, ONLY_TRIAL_LEASES};
use super::views::condition_on;
use super::{Snapshot, path_sql};
use crate::catalog::Column;
use crate::fit::{self, Fit};
use crate::{ident, joined, literal};
use bokashi_connector::ColumnMask;
use bokashi_connector::array::{elements_of, mask_arrays};
use bokashi_connector::prober::{AccessProber, Answer, Asker, Extract, Question, Sample, TrialLease, Values};

/// Of a longer value, only so many characters are compared.
const COMPARED: usize = 1000;

const ROW_ID: &str = "tableoid::text || ctid::text";

/// A query's first value, or why it failed.
pub(super) type Reply = Result<String, Answer>;

/// How to learn what one column should give.
struct Expectation {
    input: String,
    masker: Option<CellMasker>,
    by: Option<String>,
}

impl AccessProber for Snapshot<'_> {
    fn begin(&self, borrowed: &[&str]) -> Result<(), Problem> {
        self.begin_with(borrowed, &[]).map(drop)
    }

    fn begin_with(&self, borrowed: &[&str], leases: &[TrialLease]) -> Result<bool, Problem> {
        let trial = if leases.is_empty() { String::new() } else { elevation::trial(leases) };
        // The settings make a table and its view give the same first rows.
        self.live.session.execute(&format!(
            "begin isolation level repeatable read; {}; {trial}; {ONLY_TRIAL_LEASES}; set transaction read only;
            set local row_security = on; set local max_parallel_workers_per_gather = 0; set local enable_indexonlyscan = off",
            borrowing(borrowed.iter().copied())
        ))?;
        self.known.borrow_mut().assumable = self.assumable_among(borrowed)?;
        Ok(leases.is_empty() || self.live.session.value("current_setting('bokashi.has_leases')::boolean")?)
    }

    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem> {
        if let Some(role) = role
            && !self.may_assume(role)?
        {
            return Ok(None);
        }
        let answers = match role {
            Some(role) => self.replies_to(role, questions)?,
            None => self.run(None, questions.iter().map(|question| self.query(question)))?,
        };
        let read = |(question, answer): (&Question, Reply)| match (question, answer) {
            (_, Err(refusal)) => refusal,
            (Question::Rows(_, sample), Ok(rows)) => {
                let columns = &self.catalog.relations[sample.relation].columns;
                Answer::Rows(
                    columns
                        .iter()
                        .zip(by_column(&rows, columns.len()))
                        .map(|(column, values)| Some(canonical(column, values)))
                        .collect(),
                )
            }
            (Question::FirstValue { .. }, Ok(row)) => Answer::Position(row.parse().ok()),
            (Question::Count { .. }, Ok(count)) => Answer::Count(count.parse().unwrap_or_default()),
            (Question::OwnRows { relation, .. }, Ok(_)) if self.catalog.relations[*relation].hides_rows => {
                Answer::Unasked("its row security hides rows from the connected role too".into())
            }
            (Question::OwnRows { .. }, Ok(places)) => {
                Answer::Picked(format!("{ROW_ID} = any({})", literal(&places)), places.matches('(').count() as u32)
            }
            (_, Ok(_)) => Answer::Allowed,
        };
        Ok(Some(questions.iter().zip(answers).map(read).collect()))
    }

    fn expect(&self, samples: &[(Sample, Vec<ColumnMask>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem> {
        let mut answers = self.expected(samples, |relation, column, it| self.expectation(relation, column, it, key))?;
        // NaN and infinity have no native form, so the server says what their masks give.
        for (sample, answer) in samples.iter().zip(&mut answers) {
            let Answer::Rows(columns) = answer else { continue };
            let by_server = |relation, column: usize, it: &ColumnMask| {
                self.by_server(relation, column, it).filter(|_| columns[column].is_none())
            };
            if columns.contains(&None)
                && let Some(Answer::Rows(more)) = self.expected(std::slice::from_ref(sample), by_server)?.pop()
            {
                columns.iter_mut().zip(more).for_each(|(column, values)| *column = column.take().or(values));
            }
        }
        Ok(answers)
    }

    fn end(&self) -> Result<(), Problem> {
        let deallocations = self.known.borrow_mut().end_transaction();
        Ok(self.live.session.execute(&format!("rollback{deallocations}"))?)
    }

    fn side_by_side(
        &self,
        borrowed: &[&str],
        most: usize,
        own: &dyn Fn(),
        other: &(dyn Fn(&dyn AccessProber) + Sync),
    ) -> Result<(), Problem> {
        // A transaction that borrows a role makes any other that wants it wait.
        let borrows = most > 0 && {
            let assumable = self.assumable_among(borrowed)?;
            borrowed.iter().any(|role| !assumable.contains(*role))
        };
        let spares = self.live.spares(if borrows { 0 } else { most })?;
        std::thread::scope(|scope| {
            for live in spares {
                let (catalog, intact_views) = (self.catalog.clone(), self.intact_views.clone());
                scope.spawn(move || other(&Snapshot::new(&live, catalog, intact_views)));
            }
            own();
        });
        Ok(())
    }

    fn extract(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        self.extracted(asker, extracts, limit)
    }
}

impl Snapshot<'_> {
    pub(super) fn may_assume(&self, role: &str) -> Result<bool, Problem> {
        let is_known = self.known.borrow().assumable.contains(role);
        Ok(is_known || !self.assumable_among(&[role])?.is_empty())
    }

    fn assumable_among(&self, roles: &[&str]) -> Result<BTreeSet<String>, Problem> {
        let (names, right) = (text_array(roles.iter()), may_assume("oid"));
        let query = format!("array(select rolname from pg_roles where rolname = any({names}::name[]) and {right})");
        Ok(self.live.session.value(&query)?)
    }

    /// `expectation` takes a relation, a column and its mask.
    fn expected(
        &self,
        samples: &[(Sample, Vec<ColumnMask>)],
        expectation: impl Fn(usize, usize, &ColumnMask) -> Option<Expectation>,
    ) -> Result<Vec<Answer>, Problem> {
        let plan = |(sample, column_masks): &(Sample, Vec<ColumnMask>)| {
            Vec::from_iter(column_masks.iter().enumerate().map(|(column, it)| expectation(sample.relation, column, it)))
        };
        let plans: Vec<_> = samples.iter().map(plan).collect();
        let query = |((sample, _), plan): (&(Sample, _), &Vec<Option<Expectation>>)| {
            let cells = plan.iter().flatten().flat_map(|it| [Some(it.input.clone()), it.by.clone()]).flatten();
            sample_query(cells, &filtered(&self.table_sql(sample.relation), sample.filter), sample)
        };
        // Most tiers of a relation need the same raw cells.
        let queries = Vec::from_iter(samples.iter().zip(&plans).map(query));
        let distinct = BTreeSet::from_iter(&queries);
        let replies = self.run(None, distinct.iter().copied().cloned())?;
        let replies = BTreeMap::from_iter(distinct.into_iter().zip(replies));
        let answers = queries.iter().filter_map(|query| replies.get(query).cloned());
        let evaluate = |sample: &Sample, plan: &[Option<Expectation>], rows: String| {
            let width = plan.iter().flatten().map(|it| 1 + usize::from(it.by.is_some())).sum();
            let mut inputs = by_column(&rows, width).into_iter();
            let columns = self.catalog.relations[sample.relation].columns.iter().zip(plan);
            Answer::Rows(columns.map(|(column, it)| it.as_ref()?.evaluate(column, &mut inputs)).collect())
        };
        let each = samples.iter().zip(&plans).zip(answers);
        Ok(each
            .map(|(((sample, _), plan), rows)| rows.map_or_else(|refusal| refusal, |rows| evaluate(sample, plan, rows)))
            .collect())
    }

    pub(super) fn query(&self, question: &Question) -> String {
        match question {
            Question::Read(path, columns) => {
                let selected = columns.iter().map(|column| format!(", {}", ident(column))).collect::<String>();
                format!("select null{selected} from {} limit 0", path_sql(path))
            }
            // EXPLAIN checks the rights, and writes nothing.
            Question::Write { path, privilege: "INSERT", .. } => {
                format!("explain insert into {} default values", path_sql(path))
            }
            Question::Write { path, privilege: "UPDATE", column } => {
                format!("explain update {} set {} = default", path_sql(path), ident(column))
            }
            Question::Write { path, .. } => format!("explain delete from {}", path_sql(path)),
            Question::Rows(path, sample) => {
                let cells = self.catalog.relations[sample.relation]
                    .columns
                    .iter()
                    .map(|column| compared(column, &ident(&column.name)));
                sample_query(cells, &path_sql(path), sample)
            }
            Question::Count { path, filter, within } => {
                format!(
                    "select pg_catalog.count(*) from (select from {} limit {within}) as t",
                    filtered(&path_sql(path), *filter)
                )
            }
            Question::OwnRows { relation, within } => {
                format!("select array(select {ROW_ID} from {} limit {within})", self.table_sql(*relation))
            }
            Question::FirstValue { relation, column, within } => format!(
                "select place from (select pg_catalog.row_number() over () - 1 as place, cast({} as text) as cell from {}) as t \
                where cell <> '' or place = {within} limit 1",
                ident(&self.catalog.relations[*relation].columns[*column].name),
                self.table_sql(*relation)
            ),
        }
    }

    /// In one request.
    pub(super) fn run(&self, role: Option<&str>, queries: impl Iterator<Item = String>) -> Result<Vec<Reply>, Problem> {
        let mut queries = queries.peekable();
        if queries.peek().is_none() {
            return Ok(Vec::new());
        }
        let block = questions(queries, "false");
        let assume = role.map(|role| format!("set local role {};", ident(role))).unwrap_or_default();
        // The bodies of the user's functions may rely on the usual path.
        self.live.session.execute(&format!(
            "{assume} set local search_path to default; do {}; reset role; set local search_path = pg_catalog, pg_temp",
            literal(&block)
        ))?;
        let replies = self.replies()?;
        match replies.last() {
            Some(Err(Answer::TooSlow)) => Err(Code::Cancelled.error("a query was cancelled")),
            _ => Ok(replies),
        }
    }

    /// Those to the last questions. A lock ends the job, since every other role would wait for it too.
    pub(super) fn replies(&self) -> Result<Vec<Reply>, Problem> {
        let answers: Vec<(Option<String>, Option<String>)> =
            self.live.session.json("current_setting('bokashi.answers')")?;
        if answers.last().is_some_and(|(code, _)| code.as_deref() == Some("55P03")) {
            return Err(Code::Locked.error("another session has kept a lock on something that must be read"));
        }
        let read = |(code, value): (Option<String>, Option<String>)| match code.as_deref() {
            None => Ok(value.unwrap_or_default()),
            Some("42501") => Err(Answer::Denied),
            Some("42P01" | "3F000" | "42703") => Err(Answer::Missing),
            Some("55000") => Err(Answer::Unpopulated),
            Some("57014") => Err(Answer::TooSlow),
            Some(code) => Err(Answer::Failed(format!("the query fails with SQLSTATE {code}"))),
        };
        Ok(answers.into_iter().map(read).collect())
    }

    fn by_server(&self, relation: usize, column: usize, column_mask: &ColumnMask) -> Option<Expectation> {
        let relation = &self.catalog.relations[relation];
        let expression = self.expression(relation, &relation.columns[column], column_mask).ok()?;
        Some(Expectation { input: compared(&relation.columns[column], &expression), masker: None, by: None })
    }

    /// `None` if it needs a key that there is not.
    fn expectation(
        &self,
        relation: usize,
        column: usize,
        column_mask: &ColumnMask,
        key: Option<&Key>,
    ) -> Option<Expectation> {
        let (at, relation) = (relation, &self.catalog.relations[relation]);
        let (position, column) = (column, &relation.columns[column]);
        if column_mask.mask == Mask::Keep {
            return Some(Expectation { input: compared(column, &ident(&column.name)), masker: None, by: None });
        }
        let condition = match &column_mask.mask {
            Mask::When { .. } if !matches!(column.full_type(), Type::Text { .. }) || column.ignores_case() => {
                return self.by_server(at, position, column_mask);
            }
            Mask::When { condition, .. } => {
                condition_on(relation, condition).map(|sql| format!("case when {sql} then 't' end"))
            }
            _ => None,
        };
        let Fit::Defined { is_folded } = Fit::of(column, column_mask, relation).ok()? else {
            return self.by_server(at, position, column_mask);
        };
        let key = key.cloned().or_else(|| Key::random().ok().filter(|_| !column_mask.mask.is_keyed()))?;
        Some(Expectation {
            input: format!("cast({} as text)", fit::input(column, is_folded)),
            masker: Some(fit::masker(&column_mask.mask, &column.element_type(), &key).ok()?),
            by: column_mask.by.map(|by| format!("cast({} as text)", ident(&relation.columns[by].name))).or(condition),
        })
    }
}

impl Expectation {
    /// Takes its own columns from `inputs`. `None` if a value, such as NaN, has no native form.
    fn evaluate(&self, column: &Column, inputs: &mut impl Iterator<Item = Values>) -> Option<Values> {
        let values = inputs.next()?;
        let by = if self.by.is_some() { inputs.next()? } else { Vec::new() };
        let Some(masker) = &self.masker else { return Some(canonical(column, values)) };
        let [values, by] = [&values, &by].map(|cells| cells.iter().map(Option::as_deref).collect::<Vec<_>>());
        let masked = if column.is_array { mask_arrays(masker, &values, &by) } else { masker.mask(&values, &by) };
        let cut = |text: &str| text.chars().take(if column.is_array { usize::MAX } else { COMPARED }).collect();
        Some(canonical(column, masked.ok()?.iter().map(|cell| cell.map(cut)).collect()))
    }
}

/// A block that puts the queries in turn, until it `is_enough`.
pub(super) fn questions(queries: impl Iterator<Item = String>, is_enough: &str) -> String {
    include_str!("sql/ask.sql").replace("IS_ENOUGH", is_enough).replace("QUERIES", &text_array(queries))
}

/// The statement that gives the connected role each of these that it may give itself, until the rollback.
pub(super) fn borrowing<'a>(roles: impl Iterator<Item = &'a str>) -> String {
    let block = format!(
        "declare name text; begin foreach name in array {} loop begin \
        if not {} then execute format('grant %I to session_user', name); end if; \
        exception when lock_not_available then raise; when others then null; end; end loop; end",
        text_array(roles),
        may_assume("name")
    );
    format!("do {}", literal(&block))
}

fn may_assume(role: &str) -> String {
    let right = "case when current_setting('server_version_num')::integer < 160000 then 'member' else 'set' end";
    format!("pg_has_role(session_user, {role}, {right})")
}

pub(super) fn text_array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    format!("array[{}]::text[]", joined(items.map(|item| literal(item.as_ref()))))
}

fn compared(column: &Column, expression: &dyn std::fmt::Display) -> String {
    let text = format!("cast({expression} as text)");
    let may_be_long =
        matches!(column.full_type(), Type::Text { .. } | Type::Decimal(_) | Type::Json | Type::Binary | Type::Other(_));
    if column.is_array || !may_be_long { text } else { format!("pg_catalog.left({text}, {COMPARED})") }
}

/// As in a masked view, no index answers the filter, so the rows keep their order.
fn filtered(table: &str, filter: Option<&str>) -> String {
    filter.map_or(table.into(), |filter| format!("{table} where ({filter}) is true"))
}

fn sample_query(cells: impl Iterator<Item = String>, from: &str, Sample { skip, rows, .. }: &Sample) -> String {
    // Empty arrays cannot be aggregated.
    let cells = Some(joined(cells)).filter(|it| !it.is_empty()).unwrap_or("null".into());
    format!(
        "select pg_catalog.array_agg(array[{cells}]::text[]) from (select * from {from} limit {rows} offset {skip}) as t"
    )
}

/// Takes an array of rows.
pub(super) fn by_column(rows: &str, width: usize) -> Vec<Values> {
    let mut columns = vec![Values::new(); width];
    for (at, cell) in (0..width).cycle().zip(elements_of(rows)) {
        columns[at].push(cell.map(String::from));
    }
    columns
}

/// One spelling for each value, whether the server wrote it or the native evaluator.
fn canonical(column: &Column, values: Values) -> Values {
    let ty = column.element_type();
    if !column.is_array && matches!(ty, Type::Text { padded: false, .. }) {
        return values;
    }
    let scalar = |text: &str| match &ty {
        Type::Text { padded: true, .. } => text.trim_end_matches(' ').into(),
        Type::Text { .. } | Type::Json | Type::Other(_) => text.into(),
        Type::Decimal(_) if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
        _ => parse_as(text, &ty, Conventions::default()).map_or(text.into(), |value| value.to_string()),
    };
    let spell = |text: String| match column.is_array {
        true => format!("{:?}", Vec::from_iter(elements_of(&text).map(|element| element.map(|it| scalar(&it))))),
        false => scalar(&text),
    };
    values.into_iter().map(|value| value.map(spell)).collect()
}
