//! One connection, behind blocking calls.

use std::borrow::Cow;
use std::pin::Pin;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bokashi_policy::{Code, Problem, Reason};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, CopyInSink, CopyOutStream, SimpleQueryMessage};

use super::pool::LocalSettings;
use super::{Charset, Conninfo, Failure, SQL_ASCII, UTF8, tls};
use crate::literal;

/// Values must read the same whatever the server's, the role's or the user's defaults are.
const SETTINGS: &str = "statement_timeout = 0; datestyle = 'ISO, YMD'; intervalstyle = postgres; timezone = 'UTC';
    extra_float_digits = 3; bytea_output = hex; lc_monetary = 'C'; standard_conforming_strings = on;
    xmloption = content; array_nulls = on; row_security = off; synchronize_seqscans = off; jit = off;
    quote_all_identifiers = off; transform_null_equals = off; idle_in_transaction_session_timeout = 0;
    lock_timeout = '30s'";
/// Each with the first version that has it.
const NEWER_SETTINGS: [(u32, &str); 2] =
    [(14_00_00, "idle_session_timeout = 0"), (17_00_00, "transaction_timeout = 0")];
/// A server that this client did not start itself has not had its name from the start.
const FIRST_QUESTION: &str = "set local statement_timeout = 0; select pg_catalog.current_setting('server_version_num'),
    pg_catalog.current_setting('server_encoding'), reset_val from pg_catalog.pg_settings where name = 'application_name'";
/// A connection that was just closed keeps its place on the server for a moment.
const WAITS_FOR_A_PLACE: [u64; 5] = [5, 20, 50, 150, 400];

pub(crate) struct Session {
    client: Client,
    runtime: Runtime,
    /// The one server that answered, so that further sessions reach the same.
    pub server: Conninfo,
    /// As in `server_version_num`.
    pub version: u32,
    /// The database's.
    pub encoding: String,
    charset: OnceLock<Charset>,
    /// Only behind a pooler.
    local_settings: Option<Mutex<LocalSettings>>,
}

impl Session {
    pub fn open(info: &Conninfo) -> Result<Session, Problem> {
        Session::try_open(info)?.map_err(|failure| {
            let problem = Problem::from(failure).within(format!("cannot connect to {info}"));
            let reason = (problem.code == Code::EngineError).then_some(Reason::Unreachable);
            problem.because(reason)
        })
    }

    /// One more for the same database, if the server has room. A pooler would make it wait for this one to end.
    pub fn spare(&self) -> Option<Session> {
        (!self.is_pooled()).then(|| Session::connect(&self.server).ok()?.ok())?
    }

    /// The outer error is one in the parameters, and the inner one the last server's.
    pub fn try_open(info: &Conninfo) -> Result<Result<Session, Failure>, Problem> {
        for wait in WAITS_FOR_A_PLACE {
            match Session::connect(info)? {
                Err(failure) if failure.is(&SqlState::TOO_MANY_CONNECTIONS) => {
                    std::thread::sleep(Duration::from_millis(wait));
                }
                outcome => return Ok(outcome),
            }
        }
        Session::connect(info)
    }

    /// The same, but it does not wait for a place.
    pub fn connect(info: &Conninfo) -> Result<Result<Session, Failure>, Problem> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::other)?;
        let mut failure = Failure::other("no server is named");
        for server in info.servers() {
            let (mut config, (attempts, tls)) = (config(&server)?, tls::attempts(&server)?);
            let mut failures: Vec<Failure> = Vec::new();
            for &mode in attempts {
                match runtime.block_on(config.ssl_mode(mode).connect(tls.clone())) {
                    Ok((client, connection)) => {
                        runtime.spawn(connection);
                        return Ok(Session::start(client, runtime, server));
                    }
                    Err(error) => failures.push(error.into()),
                }
                // Only these can turn on whether TLS was used.
                if failures.iter().any(|it| it.code.is_some() && !it.is(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION))
                {
                    break;
                }
            }
            failures.dedup_by(|one, other| one.message == other.message);
            let message = failures.iter().map(|it| it.message.as_str()).collect::<Vec<_>>().join("; then ");
            failure = Failure { message, code: failures.pop().and_then(|last| last.code) };
        }
        Ok(Err(failure))
    }

    fn start(client: Client, runtime: Runtime, server: Conninfo) -> Result<Session, Failure> {
        let answer = runtime.block_on(client.simple_query(FIRST_QUESTION))?;
        let [version, encoding, name] = [0, 1, 2].map(|at| cells(&answer, at).next().unwrap_or_default());
        // The server cuts a long name short, and respells what is not ASCII.
        let given = server.get("application_name").unwrap_or_default();
        let is_direct = !name.is_empty() && (given.starts_with(name) || !given.is_ascii());
        let session = Session {
            version: version.parse().map_err(Failure::other)?,
            encoding: encoding.into(),
            charset: OnceLock::new(),
            local_settings: (!is_direct).then(Mutex::default),
            client,
            runtime,
            server,
        };
        let newer = NEWER_SETTINGS.iter().filter(|(first, _)| session.version >= *first).map(|(_, setting)| *setting);
        session
            .execute(&String::from_iter(SETTINGS.split(';').chain(newer).map(|it| format!("set {};", it.trim()))))?;
        Ok(session)
    }

    pub fn is_pooled(&self) -> bool {
        self.local_settings.is_some()
    }

    fn request<'s>(&self, sql: &'s str) -> Cow<'s, str> {
        match &self.local_settings {
            Some(settings) => settings.lock().unwrap_or_else(PoisonError::into_inner).around(sql).into(),
            None => sql.into(),
        }
    }

    /// `set`, `begin`, `commit` and `rollback` must come first in it, or a pool's other clients could get the settings.
    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        Ok(self.runtime.block_on(self.client.batch_execute(&self.request(sql)))?)
    }

    pub(super) fn ask(&self, sql: &str) -> Result<Vec<SimpleQueryMessage>, Failure> {
        Ok(self.runtime.block_on(self.client.simple_query(&self.request(sql)))?)
    }

    /// Undoes what `work` sets, and keeps its failure from ending the transaction.
    pub fn aside<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        self.execute("savepoint aside")?;
        let (outcome, undone) = (work(), self.execute("rollback to aside; release aside"));
        outcome.and_then(|result| undone.map(|()| result))
    }

    /// `None` for a database in UTF-8.
    pub fn charset(&self) -> Result<Option<&Charset>, Failure> {
        if self.encoding == UTF8 || self.charset.get().is_some() {
            return Ok(self.charset.get());
        }
        let answer = match self.encoding.as_str() {
            SQL_ASCII => Vec::new(),
            _ => self.ask(&format!(
                "do {}; select pg_catalog.current_setting('bokashi.characters')",
                literal(include_str!("characters.sql"))
            ))?,
        };
        let listing = cells(&answer, 0).next().unwrap_or_default();
        Ok(Some(self.charset.get_or_init(|| Charset::new(&self.encoding, listing))))
    }

    /// The statement in a form that can be sent, though it may hold what UTF-8 cannot say.
    pub fn sendable<'s>(&self, statement: &'s str) -> Result<Cow<'s, str>, Failure> {
        if self.encoding == UTF8 || !Charset::is_untranslatable(statement) {
            return Ok(statement.into());
        }
        let bytes = self.charset()?.and_then(|charset| charset.encode(statement));
        let bytes = bytes.ok_or_else(|| Failure::other(format!("{} lacks one of its characters", self.encoding)))?;
        let text = format!("convert_from(decode('{}', 'hex'), getdatabaseencoding())", const_hex::encode(bytes));
        Ok(format!("do $$begin execute {text}; end$$;").into())
    }

    /// Reads each row of the query by its columns' names.
    pub fn rows<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Failure> {
        self.rows_of_each([query])
    }

    /// The rows of all the queries, in one round trip.
    pub fn rows_of_each<T: DeserializeOwned>(
        &self,
        queries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<T>, Failure> {
        let document = self.as_sent("pg_catalog.to_json(result)::text");
        let as_json = queries.into_iter().map(|it| format!("select {document} from ({}) as result;", it.as_ref()));
        cells(&self.ask(&as_json.collect::<String>())?, 0).map(|document| self.read_json(document)).collect()
    }

    /// Reads an expression's text as JSON, which the server need not parse.
    pub fn json<T: DeserializeOwned>(&self, text: &str) -> Result<T, Failure> {
        self.read_json(cells(&self.ask(&format!("select {}", self.as_sent(text)))?, 0).next().unwrap_or_default())
    }

    fn as_sent(&self, text: &str) -> String {
        match self.encoding.as_str() {
            UTF8 => text.into(),
            _ => format!("encode(convert_to({text}, getdatabaseencoding()), 'hex')"),
        }
    }

    fn read_json<T: DeserializeOwned>(&self, document: &str) -> Result<T, Failure> {
        let unexpected = || Failure::other("the server's catalog has an unexpected form");
        if self.encoding == UTF8 {
            return serde_json::from_str(document).map_err(|_| unexpected());
        }
        let bytes = const_hex::decode(document).map_err(|_| unexpected())?;
        let charset = if bytes.is_ascii() { None } else { self.charset()? };
        let text = charset.map_or_else(|| String::from_utf8_lossy(&bytes), |it| it.decode(&bytes, true).into());
        serde_json::from_str(&text).map_err(|_| unexpected())
    }

    /// The value of one expression, which may be followed by `from ...`.
    pub fn value<T: DeserializeOwned>(&self, expression: &str) -> Result<T, Failure> {
        #[derive(serde::Deserialize)]
        struct Row<T> {
            value: T,
        }
        let row = self.rows::<Row<T>>(&format!("select (select {expression}) as value"))?.pop();
        row.map(|row| row.value).ok_or_else(|| Failure::other("the server gave no answer"))
    }

    /// The output of `COPY ... TO STDOUT`, in chunks of whole rows of about `size` bytes.
    pub fn copy_out(
        &self,
        sql: &str,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>, Failure>> + Send + use<'_>, Failure> {
        let mut rows: Option<Pin<Box<CopyOutStream>>> =
            Some(Box::pin(self.runtime.block_on(self.client.copy_out(sql))?));
        Ok(std::iter::from_fn(move || {
            let mut stream = rows.take()?;
            self.runtime.block_on(async {
                let mut chunk = Vec::with_capacity(size + size / 8);
                // The server sends each row as a message of its own.
                while chunk.len() < size {
                    match stream.next().await {
                        Some(Ok(row)) => chunk.extend_from_slice(&row),
                        Some(Err(error)) => return Some(Err(Failure::among_rows(error, "source"))),
                        None => return (!chunk.is_empty()).then_some(Ok(chunk)),
                    }
                }
                rows = Some(stream);
                Some(Ok(chunk))
            })
        }))
    }

    pub fn copy_in(&self, sql: &str) -> Result<CopyIn<'_>, Failure> {
        Ok(CopyIn { sink: Box::pin(self.runtime.block_on(self.client.copy_in(sql))?), runtime: &self.runtime })
    }
}

fn cells(messages: &[SimpleQueryMessage], column: usize) -> impl Iterator<Item = &str> {
    messages.iter().filter_map(move |message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(column).ok()?,
        _ => None,
    })
}

/// A `COPY ... FROM STDIN` under way. Dropping it fails the statement.
pub(crate) struct CopyIn<'a> {
    sink: Pin<Box<CopyInSink<Bytes>>>,
    runtime: &'a Runtime,
}

impl CopyIn<'_> {
    pub fn send(&mut self, bytes: Vec<u8>) -> Result<(), Failure> {
        self.runtime.block_on(async {
            self.sink.send(bytes.into()).await.map_err(|it| Failure::among_rows(it, "destination"))?;
            // Lets the connection write now, rather than at the next call.
            tokio::task::yield_now().await;
            Ok(())
        })
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64, Failure> {
        self.runtime.block_on(self.sink.as_mut().finish()).map_err(|it| Failure::among_rows(it, "destination"))
    }
}

fn config(server: &Conninfo) -> Result<Config, Problem> {
    const PASSED_ON: [&str; 9] = [
        "host",
        "hostaddr",
        "port",
        "dbname",
        "user",
        "options",
        "application_name",
        "channel_binding",
        "target_session_attrs",
    ];
    let pair = |name| Some(format!("{name}='{}' ", server.get(name)?.replace('\\', "\\\\").replace('\'', "\\'")));
    let invalid = |cause: &str| Code::CannotConnect.error(cause).help("check the URL and the PG* variables");
    let parsed = PASSED_ON.into_iter().filter_map(pair).collect::<String>().parse::<Config>();
    let mut config = parsed.map_err(|error| invalid(&Failure::from(error).message))?;
    if let Some(password) = server.password() {
        config.password(password);
    }
    match server.get("connect_timeout").map(str::parse) {
        None | Some(Ok(0)) => &mut config,
        Some(Ok(seconds)) => config.connect_timeout(Duration::from_secs(seconds)),
        Some(Err(_)) => return Err(invalid("`connect_timeout` is not a number of seconds")),
    };
    Ok(config)
}
