//! Queries the cluster as each role and each login.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bokashi_access::{Finding, FindingKind, Model, Path};
use bokashi_connector::live::AccessControl;
use bokashi_connector::prober::{AccessProber, Answer, Asker, Extract, Part, Question, Sample};
use bokashi_connector::{ColumnMask, joined};
use bokashi_mask::{Key, Type};
use bokashi_policy::Problem;

use super::Snapshot;
use super::ledger::stand_in;
use super::samples::by_column;
use crate::connect::{Refusal, Row, Session};
use crate::copy::export::as_text;
use crate::{ident, qualified};

/// A query's rows, or why it has none.
pub(super) type Reply = Result<Vec<Row>, Answer>;

fn refused(Refusal { name, .. }: Refusal) -> Answer {
    match name.as_str() {
        "PERMISSION_DENIED" => Answer::Denied,
        "TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND" | "COLUMN_NOT_FOUND" => Answer::Missing,
        "NOT_SUPPORTED" => Answer::Unsupported,
        "INVALID_ROW_FILTER" => {
            Answer::Failed("its columns have changed since the last `apply`, which closes it".into())
        }
        _ => Answer::Failed(format!("the query fails with {name}")),
    }
}

pub(super) fn replies(session: &Session, queries: &[String]) -> Result<Vec<Reply>, Problem> {
    session.each(queries, |query| Ok(session.attempt(query, &|_| false)?.map_err(refused)))
}

impl AccessProber for Snapshot<'_> {
    /// Trino has no snapshot that several users could share.
    fn begin(&self, _: &[&str]) -> Result<(), Problem> {
        Ok(())
    }

    fn ask(&self, role: Option<&str>, questions: &[Question]) -> Result<Option<Vec<Answer>>, Problem> {
        self.asking(role, |session| {
            let replies = replies(session, &Vec::from_iter(questions.iter().map(|it| self.query(it))))?;
            Ok(questions.iter().zip(replies).map(|(question, reply)| self.answer(question, reply)).collect())
        })
    }

    fn why_unassumed(&self, role: &str) -> Option<String> {
        let (operator, user) = (&self.live.operator, self.user_of(role));
        let rule = serde_json::json!({ "original_user": operator, "new_user": ".*" });
        Some(format!("`{operator}` may not impersonate `{user}`; add {rule} under `impersonation` in the rules file"))
    }

    fn expect(&self, samples: &[(Sample, Vec<ColumnMask>)], key: Option<&Key>) -> Result<Vec<Answer>, Problem> {
        self.expected(samples, key)
    }

    fn end(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn extract(
        &self,
        asker: Option<Asker>,
        extracts: &[Extract],
        limit: Duration,
    ) -> Result<Option<Vec<Answer>>, Problem> {
        self.asking(asker.map(|it| it.role), |session| {
            extracts.iter().take(1).map(|extract| self.extracted(session, extract, limit)).collect()
        })
    }
}

impl Snapshot<'_> {
    fn user_of(&self, role: &str) -> String {
        // Trino decodes no user's name in a header, so any other has a stand-in, which the same rules name.
        let is_sent = self.live.named_users.contains(role) && role.is_ascii();
        if is_sent { role.into() } else { stand_in(self.live.catalog(), role) }
    }

    /// `None` if the operator may not impersonate it.
    fn asking<T>(
        &self,
        role: Option<&str>,
        ask: impl FnOnce(&Session) -> Result<T, Problem>,
    ) -> Result<Option<T>, Problem> {
        let Some(role) = role else { return ask(&self.live.session).map(Some) };
        if !self.sessions.borrow().contains_key(role) {
            let user = self.user_of(role);
            let session = Session::open(&self.live.address.acting_as(&user))?;
            let is_assumed = session.texts("select current_user").is_ok_and(|it| it == [[user]]);
            // The operator's own query tells a refusal from a lost connection.
            if !is_assumed {
                self.live.session.rows("select 1")?;
            }
            self.sessions.borrow_mut().insert(role.into(), is_assumed.then(|| Rc::new(session)));
        }
        let session = self.sessions.borrow().get(role).cloned().flatten();
        session.map(|it| ask(&it)).transpose()
    }

    fn path_sql(&self, path: &Path) -> String {
        let key = &self.live.key;
        let is_key = (&path.schema, &path.name) == (&key.schema, &key.name);
        if is_key { key.sql() } else { qualified([self.live.catalog(), &path.schema, &path.name]) }
    }

    /// EXPLAIN checks the rights, and writes nothing.
    fn query(&self, question: &Question) -> String {
        const CHECK: &str = "explain (type validate)";
        match question {
            Question::Read(path, columns) => {
                let selected = String::from_iter(columns.iter().map(|it| format!(", {}", ident(it))));
                format!("{CHECK} select 1{selected} from {}", self.path_sql(path))
            }
            Question::Write { path, privilege: "INSERT", column } => {
                format!("{CHECK} insert into {} ({}) values (null)", self.path_sql(path), ident(column))
            }
            Question::Write { path, privilege: "UPDATE", column } => {
                format!("{CHECK} update {} set {} = null", self.path_sql(path), ident(column))
            }
            Question::Write { path, .. } => format!("{CHECK} delete from {}", self.path_sql(path)),
            Question::Rows(_, sample) => self.seen_query(sample),
            Question::Count { path, filter, within } => format!(
                "select count(*) from (select 1 from {} where {} limit {within})",
                self.path_sql(path),
                filter.unwrap_or("true")
            ),
            Question::FirstValue { relation, column, within } => self.first_value_query(*relation, *column, *within),
            // No table has row security of its own.
            Question::OwnRows { .. } => "select 1".into(),
        }
    }

    fn answer(&self, question: &Question, reply: Reply) -> Answer {
        let first = |rows: Vec<Row>| rows.into_iter().flatten().flatten().next();
        match (question, reply) {
            (Question::Write { .. }, Err(refusal)) => refusal,
            (_, Err(Answer::Unsupported)) => Answer::Failed("the query fails with NOT_SUPPORTED".into()),
            (_, Err(refusal)) => refusal,
            (Question::Rows(_, sample), Ok(rows)) => self.seen(sample, rows),
            (Question::Count { .. }, Ok(rows)) => {
                Answer::Count(first(rows).and_then(|it| it.parse().ok()).unwrap_or(0))
            }
            (Question::FirstValue { .. }, Ok(rows)) => Answer::Position(first(rows).and_then(|it| it.parse().ok())),
            (_, Ok(_)) => Answer::Allowed,
        }
    }

    fn extracted(&self, session: &Session, extract: &Extract, limit: Duration) -> Result<Answer, Problem> {
        let columns = extract.columns.iter().map(|&it| &self.tables[extract.relation].columns[it]);
        let cells = joined(columns.map(|it| match as_text(ident(&it.name).to_string(), &it.ty) {
            text if matches!(it.ty, Type::Text { .. }) => format!("substr({text}, 1, {})", Extract::LENGTH),
            other => other,
        }));
        let sampling = match extract.part {
            Part::First => "",
            Part::Scattered => " tablesample bernoulli (1)",
            Part::Last => return Ok(Answer::Rows(vec![Some(Vec::new()); extract.columns.len()])),
        };
        let query = format!("select {cells} from {}{sampling} limit {}", self.path_sql(extract.path), extract.rows);
        let (started, is_late) = (Instant::now(), std::cell::Cell::new(false));
        let has_enough = |rows: &[Row]| {
            is_late.set(started.elapsed() > limit);
            is_late.get() || rows.iter().flatten().flatten().map(String::len).sum::<usize>() >= Extract::BYTES
        };
        Ok(match session.attempt(&query, &has_enough)? {
            Err(refusal) => refused(refusal),
            Ok(_) if is_late.get() => Answer::TooSlow,
            Ok(rows) => Answer::Rows(by_column(rows, extract.columns.len()).into_iter().map(Some).collect()),
        })
    }

    pub(super) fn plans_with_key(&self, model: &Model) -> Result<Vec<Finding>, Problem> {
        let Some(key) = self.live.stored_key()? else { return Ok(Vec::new()) };
        let mut findings = Vec::new();
        for (index, role) in model.roles.iter().enumerate() {
            let is_keyed =
                |relation: usize, column| model.sees(&[index], relation, column).is_some_and(|it| it.mask.is_keyed());
            let mut tables = self.tables.iter().enumerate();
            let Some((_, table)) = tables.find(|(at, it)| (0..it.columns.len()).any(|column| is_keyed(*at, column)))
            else {
                continue;
            };
            let plans =
                ["distributed", "io"].map(|kind| format!("explain (type {kind}) select * from {}", table.sql()));
            let plans = self.asking(Some(&role.name), |session| replies(session, &plans))?;
            if plans.into_iter().flatten().flatten().flatten().flatten().flatten().any(|it| it.contains(key.expose())) {
                let message = format!("`{}` can read the key in the plan of a query on `{table}`", role.name);
                findings.push(Finding {
                    kind: FindingKind::Key,
                    role: role.name.clone(),
                    object: table.to_string(),
                    message,
                });
            }
        }
        Ok(findings)
    }
}
