//! One session, behind blocking calls that several threads may make at once. It outlives its token.

use std::sync::{Arc, Mutex, MutexGuard};

use bokashi_policy::Problem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use snowflake_connector_rs::decode::{PlanBuildResult, RowDecodeResult};
use snowflake_connector_rs::{
    self as driver, Client, FromRow, IntoStatement, ResultCursor, RowPlanContext, RowRef, Statement,
};
use tokio::runtime::Runtime;

use super::{Address, Failure, profile};
use crate::{holds_role, ident, literal};
use bokashi_connector::parallel;

/// A warehouse runs so many statements at once by default.
const AT_ONCE: usize = 8;
/// The most that one SHOW gives.
const PAGE: usize = 10_000;
const LOGINS_FOR_A_STATEMENT: usize = 2;

pub(crate) struct Row(pub Vec<Option<String>>);

impl FromRow for Row {
    type Plan = ();

    fn build_plan(_: RowPlanContext<'_>) -> PlanBuildResult<()> {
        Ok(())
    }

    fn from_row_with_plan(row: RowRef<'_>, (): &()) -> RowDecodeResult<Row> {
        Ok(Row((0..row.schema().len()).map(|at| row.cell_at(at).ok()?.raw().map(String::from)).collect()))
    }
}

pub(crate) struct Session {
    client: Client,
    runtime: Runtime,
    current: Mutex<Current>,
    pub role: String,
    pub warehouse: Option<String>,
}

#[derive(Default)]
struct Current {
    /// `None` once it has expired.
    session: Option<Arc<driver::Session>>,
    logins: usize,
    /// The statements that give a new session this one's role and warehouse.
    preamble: Vec<String>,
}

#[derive(Deserialize)]
struct Identity {
    role: String,
    warehouse: Option<String>,
}

impl Session {
    pub fn open(address: &Address) -> Result<Session, Problem> {
        let config = profile::config(&address.connection)?;
        let open = || -> Result<Session, Failure> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::other)?;
            let (current, role, warehouse) = Default::default();
            let session = Session { client: Client::new(config)?, runtime, current, role, warehouse };
            let identity = session.rows("select current_role() as role, current_warehouse() as warehouse")?.pop();
            let Identity { role, warehouse } = identity.ok_or_else(unexpected)?;
            Ok(Session { role, warehouse, ..session })
        };
        open().map_err(|failure| Problem::from(failure).within(format!("cannot connect to {address}")))
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn logged_in(&self) -> Result<Arc<driver::Session>, driver::Error> {
        let mut current = self.current();
        if let Some(session) = &current.session {
            return Ok(session.clone());
        }
        let session = self.runtime.block_on(self.client.create_session())?;
        // By default every role of the user is active. A token that is pinned to one role may refuse this.
        match self.runtime.block_on(session.query("use secondary roles none")) {
            Err(error) if error.snowflake_code() != Some("003107") => return Err(error),
            _ => {}
        }
        for statement in &current.preamble {
            self.runtime.block_on(session.query(statement.clone()))?;
        }
        current.logins += 1;
        Ok(current.session.insert(Arc::new(session)).clone())
    }

    /// A session can expire while its statement runs, so only one that `can_repeat` is then sent again.
    fn submit(&self, sql: &str, can_repeat: bool) -> Result<ResultCursor, Failure> {
        self.send(|| sql.to_owned(), can_repeat)
    }

    fn send<S: IntoStatement>(&self, statement: impl Fn() -> S, can_repeat: bool) -> Result<ResultCursor, Failure> {
        let mut logins = 0;
        loop {
            let session = self.logged_in()?;
            match self.runtime.block_on(session.query(statement())) {
                Err(error) if error.is_session_expired() => {
                    self.current().session.take_if(|current| Arc::ptr_eq(current, &session));
                    logins += 1;
                    if logins > LOGINS_FOR_A_STATEMENT || !(can_repeat || error.query_id().is_none()) {
                        return Err(error.into());
                    }
                }
                result => return Ok(result?),
            }
        }
    }

    /// For a statement that does no harm if it runs twice.
    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.submit(sql, true).map(drop)
    }

    pub fn execute_once(&self, sql: &str) -> Result<(), Failure> {
        self.submit(sql, false).map(drop)
    }

    /// Calls a procedure once. Its argument is bound, and so is in no SQL text.
    pub fn call(&self, procedure: &str, argument: String) -> Result<String, Failure> {
        let cursor = self.send(|| Statement::new(format!("call {procedure}(?)")).bind(argument.clone()), false)?;
        let rows = self.drain(cursor).collect::<Result<Vec<_>, _>>()?;
        rows.into_iter().flatten().next().and_then(|row| row.0.into_iter().next()?).ok_or_else(unexpected)
    }

    /// For work with temporary tables, which a new session lacks.
    pub fn in_one_session<T>(&self, work: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        let logins = self.current().logins;
        work().or_else(|failure| if self.current().logins == logins { Err(failure) } else { work() })
    }

    /// `warehouses` are tried in turn. If none opens, statements that need one fail.
    pub fn assume(&self, role: &str, warehouses: &[&String]) -> Result<(), Failure> {
        let use_role = format!("use role {}", ident(role));
        self.execute(&use_role)?;
        self.current().preamble = vec![use_role];
        let mut choices = warehouses.iter().map(|warehouse| format!("use warehouse {}", ident(warehouse)));
        let chosen = choices.find(|statement| self.execute(statement).is_ok());
        self.current().preamble.extend(chosen);
        Ok(())
    }

    /// The result in the pieces in which the server keeps it.
    pub fn chunks(&self, sql: &str) -> Result<impl Iterator<Item = Result<Vec<Row>, Failure>> + use<'_>, Failure> {
        self.submit(sql, true).map(|cursor| self.drain(cursor))
    }

    fn drain(&self, mut cursor: ResultCursor) -> impl Iterator<Item = Result<Vec<Row>, Failure>> {
        std::iter::from_fn(move || {
            let table = self.runtime.block_on(cursor.next_table()).transpose()?;
            Some(table.and_then(|table| table.rows()?.collect()).map_err(Failure::from))
        })
    }

    pub fn cells(&self, sql: &str) -> Result<Vec<Row>, Failure> {
        Ok(self.chunks(sql)?.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// The first cell, if there is one.
    pub fn value(&self, sql: &str) -> Result<Option<String>, Failure> {
        Ok(self.cells(sql)?.into_iter().next().and_then(|row| row.0.into_iter().next()?))
    }

    pub fn is_true(&self, sql: &str) -> Result<bool, Failure> {
        Ok(self.value(sql)?.is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true")))
    }

    pub fn holds(&self, role: &str) -> Result<bool, Failure> {
        Ok(role == self.role || self.is_true(&format!("select {}", holds_role(role)))?)
    }

    /// Reads each row by its columns' names, in lower case. Every value is text, and NULL is left out.
    pub fn rows<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>, Failure> {
        let cursor = self.submit(sql, true)?;
        let names: Vec<String> = cursor.schema().columns().iter().map(|it| it.name().to_lowercase()).collect();
        let mut rows = Vec::new();
        for chunk in self.drain(cursor) {
            for Row(cells) in chunk? {
                let fields = names.iter().zip(cells).filter_map(|(name, cell)| Some((name.clone(), cell?.into())));
                rows.push(
                    serde_json::from_value(serde_json::Value::Object(fields.collect())).map_err(|_| unexpected())?,
                );
            }
        }
        Ok(rows)
    }

    /// All the pages of a SHOW.
    pub fn paged<T: DeserializeOwned>(&self, show: &str, name: impl Fn(&T) -> &str) -> Result<Vec<T>, Failure> {
        let mut rows: Vec<T> = Vec::new();
        loop {
            let last = rows.last().map(|row| name(row).to_owned());
            let from = last.as_ref().map(|last| format!(" from {}", literal(last))).unwrap_or_default();
            let page: Vec<T> = self.rows(&format!("{show} limit {PAGE}{from}"))?;
            let is_last = page.len() < PAGE;
            rows.extend(page.into_iter().filter(|row| Some(name(row)) != last.as_deref()));
            if is_last {
                return Ok(rows);
            }
        }
    }

    /// Does the jobs side by side.
    pub fn each<J: Sync, T: Send, E: Send>(
        &self,
        jobs: &[J],
        work: impl Fn(&J) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        parallel::map(jobs, AT_ONCE, work)
    }
}

fn unexpected() -> Failure {
    Failure::other("Snowflake's catalog has an unexpected form")
}
