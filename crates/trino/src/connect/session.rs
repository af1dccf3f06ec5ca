//! Statements, as blocking calls that several threads may make at once.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bokashi_policy::{Code, Problem};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Address;
use super::errors::{QueryError, Refusal};
use super::transport::Transport;
use bokashi_connector::parallel;

/// Each query spreads over the whole cluster, so more would only queue.
const AT_ONCE: usize = 4;
/// The server abandons a query that it has not heard of for some minutes, as when the destination is slow.
const HEARTBEAT: Duration = Duration::from_secs(30);

/// The first signal cancels the queries, and a second ends the process.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        // If it cannot be caught, it ends the process as usual.
        drop(signal_hook::flag::register_conditional_default(signal, Arc::clone(&flag)));
        drop(signal_hook::flag::register(signal, Arc::clone(&flag)));
    }
    flag
});

/// An array, a map or a row is JSON.
pub(crate) type Row = Vec<Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    id: String,
    next_uri: Option<String>,
    columns: Option<Vec<Heading>>,
    data: Option<Vec<Vec<Value>>>,
    error: Option<QueryError>,
    stats: Stats,
}

#[derive(Deserialize)]
struct Heading {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    root_stage: Option<IgnoredAny>,
    total_splits: u64,
}

pub(crate) struct Session {
    transport: Transport,
    headers: HeaderMap,
    /// Whether a query failed beside others, which are then cancelled.
    has_failed: AtomicBool,
}

impl Session {
    pub fn open(address: &Address) -> Result<Session, Problem> {
        let headers = [
            ("x-trino-source", "bokashi"),
            ("x-trino-time-zone", "UTC"),
            // Without it, times are rounded to milliseconds.
            ("x-trino-client-capabilities", "PARAMETRIC_DATETIME"),
        ];
        let headers = headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
        let transport = Transport::open(address)?;
        Ok(Session { transport, headers: HeaderMap::from_iter(headers), has_failed: false.into() })
    }

    /// For all later statements.
    pub fn set(&mut self, property: &str, value: &str) -> Result<(), Problem> {
        let setting = HeaderValue::try_from(format!("{property}={value}"));
        let setting =
            setting.map_err(|_| Code::EngineError.error(format!("cannot set the session property `{property}`")))?;
        self.headers.append("x-trino-session", setting);
        Ok(())
    }

    /// Hands over a page of rows at a time.
    pub fn pages(&self, sql: &str, take: &mut dyn FnMut(Vec<Row>) -> Result<(), Problem>) -> Result<(), Problem> {
        self.run((sql, false), &|| self.is_stopped(), take)
    }

    /// For a statement with cells in its text, which even an error in planning it may quote.
    pub fn insert(&self, sql: &str) -> Result<(), Problem> {
        self.run((sql, true), &|| self.is_stopped(), &mut |_| Ok(()))
    }

    fn is_stopped(&self) -> bool {
        IS_INTERRUPTED.load(Ordering::Relaxed) || self.has_failed.load(Ordering::Relaxed)
    }

    pub fn rows(&self, sql: &str) -> Result<Vec<Row>, Problem> {
        let mut rows = Vec::new();
        self.pages(sql, &mut |page| {
            rows.extend(page);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The outer error is the connection's. It is cancelled once `has_enough` of the rows so far, and gives those.
    pub fn attempt(
        &self,
        sql: &str,
        has_enough: &dyn Fn(&[Row]) -> bool,
    ) -> Result<Result<Vec<Row>, Refusal>, Problem> {
        let rows = RefCell::new(Vec::new());
        let outcome = self.outcome((sql, false), &|| self.is_stopped() || has_enough(&rows.borrow()), &mut |page| {
            rows.borrow_mut().extend(page);
            Ok(())
        });
        match outcome {
            Err(problem) if problem.code != Code::Cancelled || self.is_stopped() => Err(problem),
            Ok(Err(refusal)) => Ok(Err(refusal)),
            _ => Ok(Ok(rows.into_inner())),
        }
    }

    /// The names of the query's columns, in their own letter case.
    pub fn headings(&self, sql: &str) -> Result<Result<Vec<String>, Refusal>, Problem> {
        self.outcome((sql, false), &|| self.is_stopped(), &mut |_| Ok(()))
    }

    /// NULL is empty.
    pub fn texts<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>, Problem> {
        let texts = |row: Row| std::array::from_fn(|at| row.get(at).cloned().flatten().unwrap_or_default());
        Ok(self.rows(sql)?.into_iter().map(texts).collect())
    }

    /// For a short statement that must run even after Ctrl-C, to leave things in order.
    pub fn finish(&self, sql: &str) -> Result<(), Problem> {
        self.run((sql, false), &|| false, &mut |_| Ok(()))
    }

    /// In parallel. The first failure cancels the other queries.
    pub fn each<J: Sync, T: Send>(
        &self,
        jobs: &[J],
        work: impl Fn(&J) -> Result<T, Problem> + Sync,
    ) -> Result<Vec<T>, Problem> {
        let results = parallel::map(jobs, AT_ONCE, |job| match work(job) {
            Err(problem) if !self.has_failed.swap(true, Ordering::Relaxed) => Err(problem),
            result => Ok(result.ok()),
        });
        self.has_failed.store(false, Ordering::Relaxed);
        Ok(results?.into_iter().flatten().collect())
    }

    fn run(
        &self,
        statement: (&str, bool),
        gives_up: &dyn Fn() -> bool,
        take: &mut dyn FnMut(Vec<Row>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.outcome(statement, gives_up, take)?.map(drop).map_err(|refusal| refusal.problem)
    }

    /// Gives the names of its columns.
    fn outcome(
        &self,
        (sql, has_cells): (&str, bool),
        gives_up: &dyn Fn() -> bool,
        take: &mut dyn FnMut(Vec<Row>) -> Result<(), Problem>,
    ) -> Result<Result<Vec<String>, Refusal>, Problem> {
        let go_on =
            || if gives_up() { Err(Code::Cancelled.error("interrupted; the queries were cancelled")) } else { Ok(()) };
        go_on()?;
        let mut page = read_page(&self.transport.submit(sql, &self.headers, gives_up)?)?;
        loop {
            if let Some(error) = page.error {
                let has_met_values = has_cells || page.stats.root_stage.is_some() || page.stats.total_splits > 0;
                return Ok(Err(error.refusal(&page.id, has_met_values)));
            }
            let rows: Vec<Row> =
                page.data.into_iter().flatten().map(|row| row.into_iter().map(text).collect()).collect();
            let Some(next) = page.next_uri else {
                return take(rows).map(|()| Ok(page.columns.into_iter().flatten().map(|it| it.name).collect()));
            };
            let next = self.transport.locate(&next)?;
            let taken =
                if rows.is_empty() { Ok(()) } else { self.transport.keeping_alive(&next, HEARTBEAT, || take(rows)) };
            let polled = taken.and_then(|()| go_on()).and_then(|()| self.transport.poll(&next, gives_up));
            page = polled.and_then(|body| read_page(&body)).inspect_err(|_| self.transport.cancel(&next))?;
        }
    }
}

fn read_page(body: &[u8]) -> Result<Page, Problem> {
    serde_json::from_slice(body)
        .map_err(|_| Code::Internal.error("the server's answer is not Trino's").help("check the host and the port"))
}

fn text(value: Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
