//! One session, behind blocking calls that several threads may make at once.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use bokashi_connector::{locked, parallel};
use bokashi_policy::Problem;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::credential::Credential;
use super::http::Http;
use super::login::{Login, ServerSession};
use super::statement::{Outcome, Setback};
use super::{Account, Address, Failure, Row, profile};
use crate::{holds_role, ident, literal, qualified};

/// A warehouse runs so many statements at once by default.
const AT_ONCE: usize = 8;
/// The most that one SHOW gives.
const PAGE: usize = 10_000;
const LOGINS_FOR_A_STATEMENT: usize = 2;
/// So many queries of the catalog make one statement.
const IN_ONE_UNION: usize = 50;

pub(crate) struct Session {
    login: Login,
    current: Mutex<Current>,
    /// Held for as long as statements must run as one certain role.
    role_gate: Mutex<()>,
    pub user: String,
    pub role: String,
    pub warehouse: Option<String>,
}

#[derive(Default)]
struct Current {
    /// `None` once the server has ended it.
    session: Option<Arc<ServerSession>>,
    logins: usize,
    /// The statements that give a new session this one's role and warehouse.
    preamble: Vec<String>,
}

#[derive(Deserialize)]
struct Identity {
    #[serde(default)]
    login: String,
    role: String,
    warehouse: Option<String>,
}

impl Session {
    /// The places of one connection share a session, so that a command signs in once.
    pub fn open(address: &Address) -> Result<Arc<Session>, Problem> {
        static OPEN: Mutex<Vec<(String, Weak<Session>)>> = Mutex::new(Vec::new());
        let mut open = locked(&OPEN);
        let shared = open.iter().filter(|(name, _)| *name == address.connection).find_map(|(_, it)| it.upgrade());
        let session = match shared {
            Some(session) => session,
            None => {
                let session = Session::of(profile::login(&address.connection)?);
                let session = session.map_err(|it| Problem::from(it).within(format!("cannot connect to {address}")))?;
                open.push((address.connection.clone(), Arc::downgrade(&session)));
                session
            }
        };
        Ok(address.session.get_or_init(|| session).clone())
    }

    /// For someone else than whoever runs bokashi. No token of theirs is kept on disk.
    pub fn sign_in(
        account: Account,
        user: &str,
        password: &str,
        passcode: Option<&str>,
    ) -> Result<Arc<Session>, Failure> {
        let (password, passcode) = (password.into(), passcode.map(String::from).into());
        let credential = Credential::Password { password, passcode, keeps_token: false };
        Session::of(Login { http: Http::new()?, account, user: user.into(), credential })
    }

    fn of(login: Login) -> Result<Arc<Session>, Failure> {
        let (current, role_gate, user, role, warehouse) = Default::default();
        let session = Session { login, current, role_gate, user, role, warehouse };
        let query = "select current_role() as role, current_warehouse() as warehouse, current_user() as login";
        let Identity { login: user, role, warehouse } = session.rows(query)?.pop().ok_or_else(Failure::unexpected)?;
        Ok(Arc::new(Session { user, role, warehouse, ..session }))
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.login.account.url.scheme() == "https"
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        locked(&self.current)
    }

    fn logged_in(&self) -> Result<Arc<ServerSession>, Failure> {
        let mut current = self.current();
        if let Some(session) = &current.session {
            return Ok(session.clone());
        }
        let session = self.login.open()?;
        // By default every role of the user is active. A token that is pinned to one role may refuse this.
        match session.run("use secondary roles none", None, true) {
            Err(Setback { failure, .. }) if !failure.is_pinned() => return Err(failure),
            _ => {}
        }
        for statement in &current.preamble {
            session.run(statement, None, true).map_err(|it| it.failure)?;
        }
        current.logins += 1;
        Ok(current.session.insert(Arc::new(session)).clone())
    }

    /// The server can end a session while its statement runs, so only one that `can_repeat` is then sent again.
    pub(super) fn submit(&self, sql: &str, bound: Option<&str>, can_repeat: bool) -> Result<Outcome, Failure> {
        let mut logins = 0;
        loop {
            let session = self.logged_in()?;
            match session.run(sql, bound, can_repeat) {
                Err(Setback { failure, was_started }) if failure.has_lost_session() => {
                    self.current().session.take_if(|current| Arc::ptr_eq(current, &session));
                    logins += 1;
                    if logins > LOGINS_FOR_A_STATEMENT || (was_started && !can_repeat) {
                        return Err(Failure::other("Snowflake ended the session"));
                    }
                }
                result => return result.map_err(|it| it.failure),
            }
        }
    }

    /// For a statement that does no harm if it runs twice.
    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.submit(sql, None, true).map(drop)
    }

    pub fn execute_once(&self, sql: &str) -> Result<(), Failure> {
        self.submit(sql, None, false).map(drop)
    }

    /// Runs a CALL once. The value for its `?` is bound, and so is in no SQL text.
    pub fn call(&self, call: &str, bound: Option<&str>) -> Result<String, Failure> {
        let rows = self.submit(call, bound, false)?.chunks(&self.login.http).collect::<Result<Vec<_>, _>>()?;
        rows.into_iter().flatten().next().and_then(|row| row.0.into_iter().next()?).ok_or_else(Failure::unexpected)
    }

    /// For work with temporary tables, which a new session lacks.
    pub fn in_one_session<T>(&self, work: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        let logins = self.current().logins;
        work().or_else(|failure| if self.current().logins == logins { Err(failure) } else { work() })
    }

    /// `warehouses` are tried in turn. If none opens, statements that need one fail.
    pub fn assume(&self, role: &str, warehouses: &[&String]) -> Result<(), Failure> {
        let use_role = format!("use role {}", ident(role));
        match self.execute(&use_role) {
            Err(failure) if failure.is_pinned() && role == self.role => self.current().preamble.clear(),
            outcome => self.current().preamble = outcome.map(|()| vec![use_role])?,
        }
        let mut choices = warehouses.iter().map(|warehouse| format!("use warehouse {}", ident(warehouse)));
        let chosen = choices.find(|statement| self.execute(statement).is_ok());
        self.current().preamble.extend(chosen);
        Ok(())
    }

    /// For a thread that works in the background, while another may take a role for a moment.
    pub fn in_own_role<T>(&self, work: impl FnOnce() -> T) -> T {
        let _gate = locked(&self.role_gate);
        work()
    }

    pub fn in_role<T>(&self, role: &str, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let (_gate, warehouse) = (locked(&self.role_gate), Vec::from_iter(&self.warehouse));
        self.assume(role, &warehouse)?;
        let result = work();
        self.assume(&self.role, &warehouse).and(result)
    }

    /// The result in the pieces in which the server keeps it.
    pub fn chunks(&self, sql: &str) -> Result<impl Iterator<Item = Result<Vec<Row>, Failure>> + use<'_>, Failure> {
        Ok(self.submit(sql, None, true)?.chunks(&self.login.http))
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
        self.parsed(self.submit(sql, None, true)?)
    }

    pub(super) fn parsed<T: DeserializeOwned>(&self, outcome: Outcome) -> Result<Vec<T>, Failure> {
        let (names, mut rows) = (Vec::from_iter(outcome.names().map(str::to_lowercase)), Vec::new());
        for chunk in outcome.chunks(&self.login.http) {
            for Row(cells) in chunk? {
                let fields = names.iter().zip(cells).filter_map(|(name, cell)| Some((name.clone(), cell?.into())));
                let row = serde_json::from_value(serde_json::Value::Object(fields.collect()));
                rows.push(row.map_err(|_| Failure::unexpected())?);
            }
        }
        Ok(rows)
    }

    /// The rows of each of these table functions, which have the same columns. Many go in one statement, and if that
    /// fails, each goes alone.
    pub fn rows_of_each<T: DeserializeOwned + Send>(
        &self,
        calls: &[String],
    ) -> Result<Vec<Result<Vec<T>, Failure>>, Failure> {
        #[derive(Deserialize)]
        struct Numbered<T> {
            bokashi_call: String,
            #[serde(flatten)]
            row: T,
        }
        let batches = self.each(&Vec::from_iter(calls.chunks(IN_ONE_UNION)), |calls| {
            let query = |(at, call)| format!("select {at} as bokashi_call, * from table({call})");
            let mut all = Vec::from_iter(calls.iter().map(|_| Vec::new()));
            match self.rows::<Numbered<T>>(&Vec::from_iter(calls.iter().enumerate().map(query)).join("\nunion all ")) {
                Err(failure) if failure.is_refusal() && !failure.lacks_warehouse() => {
                    return self.each(calls, |call| Ok(self.rows(&format!("select * from table({call})"))));
                }
                rows => {
                    for Numbered { bokashi_call, row } in rows? {
                        bokashi_call
                            .parse()
                            .ok()
                            .and_then(|at: usize| all.get_mut(at))
                            .ok_or_else(Failure::unexpected)?
                            .push(row);
                    }
                }
            }
            Ok(all.into_iter().map(Ok).collect())
        })?;
        Ok(batches.into_iter().flatten().collect())
    }

    /// What a SHOW gives in these schemas. `schema_of` tells that of a row, and `in_one` lists a single schema.
    pub fn in_schemas<T: DeserializeOwned + Send>(
        &self,
        (show, database, schemas): (&str, &str, &[&str]),
        schema_of: impl Fn(&T) -> &str,
        in_one: impl Fn(&str) -> Result<Vec<T>, Failure> + Sync,
    ) -> Result<Vec<T>, Failure> {
        let all = (schemas.len() > 2).then(|| self.rows::<T>(&format!("{show} in database {}", ident(database))));
        match all {
            Some(Ok(all)) if all.len() < PAGE => {
                Ok(all.into_iter().filter(|it| schemas.contains(&schema_of(it))).collect())
            }
            // A longer answer is cut short, or refused.
            _ => {
                let each =
                    self.each(schemas, |schema| in_one(&format!("{show} in schema {}", qualified([database, schema]))));
                Ok(each?.into_iter().flatten().collect())
            }
        }
    }

    /// For a SHOW that has no pages, and is cut short without a word.
    pub fn unpaged<T: DeserializeOwned>(&self, show: &str) -> Result<Vec<T>, Failure> {
        let cut = || Failure::other(format!("`{show}` has {PAGE} rows or more, and Snowflake gives no more than that"));
        Some(self.rows(show)?).filter(|rows| rows.len() < PAGE).ok_or_else(cut)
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
