//! Queries the database as each role.

use bokashi_mask::{CellMasker, Conventions, Key, Mask, Type, parse_as};
use bokashi_policy::Problem;

use super::{Snapshot, path_sql};
use crate::catalog::Column;
use crate::fit::{self, Fit};
use crate::{ident, joined, literal};
use bokashi_connector::Treatment;
use bokashi_connector::array::{elements_of, mask_arrays};
use bokashi_connector::witness::{Answer, Question, Sample, Values, Witness};

/// Of a longer value, only so many characters are compared.
const COMPARED: usize = 1000;

/// How to learn what one column should give.
struct Expectation {
    input: String,
    masker: Option<CellMasker>,
    by: Option<String>,
}

impl Witness for Snapshot<'_> {
    fn begin(&self, own_roles: &[&str]) -> Result<(), Problem> {
        let borrow = format!(
            "declare name text; begin foreach name in array {} loop begin \
            if not {} then execute format('grant %I to session_user', name); end if; \
            exception when others then null; end; end loop; end",
            text_array(own_roles.iter()),
            may_assume("name")
        );
        // The settings make a table and its view give the same first rows.
        Ok(self.live.session.execute(&format!(
            "begin isolation level repeatable read; do {}; set transaction read only; set local row_security = on;
            set local max_parallel_workers_per_gather = 0; set local enable_indexonlyscan = off",
            literal(&borrow)
        ))?)
    }

    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem> {
        if let Some(role) = role {
            let assumable = format!("{} from pg_roles where rolname = {}", may_assume("oid"), literal(role));
            if self.live.session.value::<Option<bool>>(&assumable)? != Some(true) {
                return Ok(None);
            }
        }
        let answers = self.run(role, questions.iter().map(|question| self.query(question)))?;
        let read = |(question, answer): (&Question, Result<String, Answer>)| match (question, answer) {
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
            (_, Ok(_)) => Answer::Allowed,
        };
        Ok(Some(questions.iter().zip(answers).map(read).collect()))
    }

    fn expect(&self, samples: &[(Sample, Vec<Treatment>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem> {
        let plan = |(sample, treatments): &(Sample, Vec<Treatment>)| -> Vec<Option<Expectation>> {
            treatments
                .iter()
                .enumerate()
                .map(|(column, it)| self.expectation(sample.relation, column, it, key))
                .collect()
        };
        let plans: Vec<_> = samples.iter().map(plan).collect();
        let query = |((sample, _), plan): (&(Sample, _), &Vec<Option<Expectation>>)| {
            let cells = plan.iter().flatten().flat_map(|it| [Some(it.input.clone()), it.by.clone()]).flatten();
            sample_query(cells, &self.table_sql(sample.relation), sample)
        };
        let answers = self.run(None, samples.iter().zip(&plans).map(query))?;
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

    fn end(&self) -> Result<(), Problem> {
        Ok(self.live.session.execute("rollback")?)
    }
}

impl Snapshot<'_> {
    fn query(&self, question: &Question) -> String {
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
            Question::FirstValue { relation, column, within } => format!(
                "select place from (select pg_catalog.row_number() over () - 1 as place, cast({} as text) as cell from {} limit {within}) as t \
                where cell <> '' limit 1",
                ident(&self.catalog.relations[*relation].columns[*column].name),
                self.table_sql(*relation)
            ),
        }
    }

    /// Each query's first value, or why it failed, in one round trip.
    fn run(
        &self,
        role: Option<&str>,
        queries: impl Iterator<Item = String>,
    ) -> Result<Vec<Result<String, Answer>>, Problem> {
        let block = include_str!("sql/ask.sql").replace("QUERIES", &text_array(queries));
        let assume = role.map(|role| format!("set local role {};", ident(role))).unwrap_or_default();
        // The bodies of the user's functions may rely on the usual path.
        self.live.session.execute(&format!(
            "{assume} set local search_path to default; do {}; reset role; set local search_path = pg_catalog, pg_temp",
            literal(&block)
        ))?;
        let answers: Vec<(Option<String>, Option<String>)> =
            self.live.session.value("current_setting('bokashi.answers')::json")?;
        let read = |(code, value): (Option<String>, Option<String>)| match code.as_deref() {
            None => Ok(value.unwrap_or_default()),
            Some("42501") => Err(Answer::Denied),
            Some("42P01" | "3F000" | "42703") => Err(Answer::Missing),
            Some("55000") => Err(Answer::Failed("it is not populated".into())),
            Some(code) => Err(Answer::Failed(format!("the query fails with SQLSTATE {code}"))),
        };
        Ok(answers.into_iter().map(read).collect())
    }

    /// `None` if it needs a key that there is not.
    fn expectation(
        &self,
        relation: usize,
        column: usize,
        treatment: &Treatment,
        key: Option<&Key>,
    ) -> Option<Expectation> {
        let relation = &self.catalog.relations[relation];
        let column = &relation.columns[column];
        let by_server = |expression: &dyn std::fmt::Display| Expectation {
            input: compared(column, expression),
            masker: None,
            by: None,
        };
        if treatment.mask == Mask::Keep {
            return Some(by_server(&ident(&column.name)));
        }
        let Fit::Defined { is_folded } = Fit::of(column, treatment, relation).ok()? else {
            return Some(by_server(&self.expression(relation, column, treatment).ok()?));
        };
        let key = key.cloned().or_else(|| Key::random().ok().filter(|_| !treatment.mask.is_keyed()))?;
        Some(Expectation {
            input: format!("cast({} as text)", fit::input(column, is_folded)),
            masker: Some(fit::masker(&treatment.mask, &column.element_type(), &key).ok()?),
            by: treatment.by.map(|by| format!("cast({} as text)", ident(&relation.columns[by].name))),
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

fn may_assume(role: &str) -> String {
    let right = "case when current_setting('server_version_num')::integer < 160000 then 'member' else 'set' end";
    format!("pg_has_role(session_user, {role}, {right})")
}

fn text_array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    format!("array[{}]::text[]", joined(items.map(|item| literal(item.as_ref()))))
}

fn compared(column: &Column, expression: &dyn std::fmt::Display) -> String {
    let text = format!("cast({expression} as text)");
    if column.is_array { text } else { format!("pg_catalog.left({text}, {COMPARED})") }
}

fn sample_query(cells: impl Iterator<Item = String>, from: &str, Sample { skip, rows, .. }: &Sample) -> String {
    format!(
        "select pg_catalog.json_agg(array[{}]::text[]) from (select * from {from} limit {rows} offset {skip}) as t",
        joined(cells)
    )
}

fn by_column(json: &str, width: usize) -> Vec<Values> {
    let rows: Vec<Values> = serde_json::from_str(json).unwrap_or_default();
    (0..width).map(|column| rows.iter().map(|row| row.get(column).cloned().flatten()).collect()).collect()
}

/// One spelling for each value, whether the server wrote it or the native evaluator.
fn canonical(column: &Column, values: Values) -> Values {
    let ty = column.element_type();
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
