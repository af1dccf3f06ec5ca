//! One connection, behind blocking calls.

use std::io::{self, Write};
use std::pin::Pin;
use std::time::Duration;

use bokashi_policy::Problem;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, CopyInSink, CopyOutStream, SimpleQueryMessage};

use super::{Conninfo, Failure, tls};

/// Values must read the same whatever the server's, the role's or the user's defaults are.
const SETTINGS: &str = "set datestyle = 'ISO, YMD'; set intervalstyle = postgres; set timezone = 'UTC';
    set extra_float_digits = 3; set bytea_output = hex; set lc_monetary = 'C'; set standard_conforming_strings = on;
    set xmloption = content; set array_nulls = on; set row_security = off; set synchronize_seqscans = off; set jit = off;
    set statement_timeout = 0; set idle_in_transaction_session_timeout = 0; set lock_timeout = '30s';
    select set_config(name, setting, false) from (values
        ('idle_session_timeout', '0'), ('transaction_timeout', '0')) as wanted(name, setting)
    where current_setting(name, true) is not null";

pub(in crate::postgres) struct Session {
    client: Client,
    runtime: Runtime,
    /// The one server that answered, so that further sessions reach the same.
    pub server: Conninfo,
}

impl Session {
    pub fn open(info: &Conninfo) -> Result<Session, Problem> {
        Session::try_open(info)?.map_err(|failure| Problem::from(failure).within(format!("cannot connect to {info}")))
    }

    /// The outer error is one in the parameters, and the inner one the last server's.
    pub fn try_open(info: &Conninfo) -> Result<Result<Session, Failure>, Problem> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::other)?;
        let mut failure = Failure::other("no server is named");
        for server in info.servers() {
            let (mut config, (attempts, tls)) = (config(&server)?, tls::attempts(&server)?);
            let mut failures: Vec<Failure> = Vec::new();
            for &mode in attempts {
                match runtime.block_on(config.ssl_mode(mode).connect(tls.clone())) {
                    Ok((client, connection)) => {
                        runtime.spawn(connection);
                        let session = Session { client, runtime, server };
                        return Ok(session.execute(SETTINGS).map(|()| session));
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

    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        Ok(self.runtime.block_on(self.client.batch_execute(sql))?)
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
        let as_json = queries
            .into_iter()
            .map(|query| format!("select pg_catalog.to_json(result) from ({}) as result;", query.as_ref()));
        let messages = self.runtime.block_on(self.client.simple_query(&as_json.collect::<String>()))?;
        let documents = messages
            .iter()
            .filter_map(|message| if let SimpleQueryMessage::Row(row) = message { row.get(0) } else { None });
        let unexpected = |_| Failure::other("the server's catalog has an unexpected form");
        documents.map(|document| serde_json::from_str(document).map_err(unexpected)).collect()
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
                        Some(Err(error)) => return Some(Err(Failure::among_rows(error))),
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

/// A `COPY ... FROM STDIN` under way. Dropping it fails the statement.
pub(in crate::postgres) struct CopyIn<'a> {
    sink: Pin<Box<CopyInSink<Bytes>>>,
    runtime: &'a Runtime,
}

impl CopyIn<'_> {
    pub fn send(&mut self, bytes: Vec<u8>) -> Result<(), Failure> {
        self.runtime.block_on(async {
            self.sink.send(bytes.into()).await.map_err(Failure::among_rows)?;
            // Lets the connection write now, rather than at the next call.
            tokio::task::yield_now().await;
            Ok(())
        })
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64, Failure> {
        self.runtime.block_on(self.sink.as_mut().finish()).map_err(Failure::among_rows)
    }
}

impl Write for CopyIn<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes.into()).map(|()| bytes.len()).map_err(|failure| io::Error::other(failure.message))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
    let invalid = |cause: &str| Problem::error(cause).help("check the URL and the PG* variables");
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
