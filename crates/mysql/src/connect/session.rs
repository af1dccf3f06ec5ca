//! A connection, with the settings that make values mean the same on every server.

use std::cell::RefCell;
use std::sync::mpsc::channel;
use std::time::Duration;

use bokashi_connector::Console;
use bokashi_mask::{Dialect, Sql};
use bokashi_policy::{Code, Problem};
use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Error, Value};

use super::address::Tls;
use super::{Address, Failure};
use crate::{ident, literal};

/// Nothing is cut or rounded, and whatever a source can hold can be stored: zero dates, and 0 as a counter's value.
pub(crate) const SQL_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";
/// A reader waits while its writers do, and one session idles while others work.
pub(crate) const SETTINGS: &str = "set names utf8mb4, time_zone = '+00:00', net_write_timeout = 86400, \
    net_read_timeout = 86400, wait_timeout = 604800, lock_wait_timeout = 60, autocommit = 1, sql_notes = 1, \
    sql_quote_show_create = 1, sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615";
/// Each exists only in some versions, or needs a privilege.
const OPTIONAL_SETTINGS: [&str; 7] = [
    "max_execution_time = 0",
    "max_statement_time = 0",
    "information_schema_stats_expiry = 0",
    "explicit_defaults_for_timestamp = 1",
    "sql_generate_invisible_primary_key = 0",
    "restrict_fk_on_non_standard_key = 0",
    "system_versioning_alter_history = keep",
];
/// Deprecations, and statements that suit the binary log badly. They say nothing of a row.
const IDLE_WARNINGS: [&str; 2] = ["1287", "1592"];
/// After an error, so many unwanted rows are read to keep the connection.
const MOST_DISCARDED: usize = 100_000;
/// What a cell takes in memory, beside its bytes.
const CELL_BYTES: usize = 16;

/// Some rows, by column.
pub(crate) type Values = Vec<Vec<Value>>;

pub(crate) struct Session {
    /// `None` once it was given up in the middle of a result.
    connection: RefCell<Option<Conn>>,
    pub is_mariadb: bool,
}

/// A query's values all come as text.
pub(crate) fn bytes_of(value: &Value) -> Option<&[u8]> {
    if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
}

/// On a thread of its own, since the driver would wait for ever on a port that says nothing.
fn connect(address: &Address, uses_tls: bool) -> Result<Result<Conn, Error>, Problem> {
    let (options, (send, outcome)) = (address.driver_options(uses_tls)?, channel());
    std::thread::spawn(move || drop(send.send(Conn::new(options))));
    outcome.recv_timeout(address.timeout).map_err(|_| {
        Code::CannotConnect.error("cannot connect: no MySQL server answers there").help("check the host and the port")
    })
}

impl Session {
    /// In the address's database.
    pub fn open(address: &Address) -> Result<Session, Problem> {
        let session = Session::on_server(address)?;
        session.enter(&address.database).map_err(|failure| failure.within(address))?;
        Ok(session)
    }

    /// In no database.
    pub fn on_server(address: &Address) -> Result<Session, Problem> {
        let open = || {
            let connection = match connect(address, address.tls != Tls::Disabled)? {
                Err(Error::DriverError(DriverError::TlsNotSupported)) if address.tls == Tls::Preferred => {
                    connect(address, false)?
                }
                outcome => outcome,
            };
            let connection = Some(connection.map_err(Failure::of_connecting)?).into();
            let session = Session { connection, is_mariadb: false };
            session.execute(&format!("{SETTINGS}, sql_mode = '{SQL_MODE}'"))?;
            OPTIONAL_SETTINGS.iter().for_each(|setting| drop(session.execute(&format!("set {setting}"))));
            Ok(Session { is_mariadb: session.value("select version()")?.contains("MariaDB"), ..session })
        };
        open().map_err(|failure: Failure| failure.within(address))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Conn) -> Result<T, Error>) -> Result<T, Failure> {
        Ok(work(self.connection.borrow_mut().as_mut().ok_or_else(Failure::lost)?)?)
    }

    pub fn enter(&self, database: &str) -> Result<(), Failure> {
        self.execute(&format!("use {}", ident(database)))
    }

    /// Any number of statements, whose rows do not matter.
    pub fn execute(&self, sql: &str) -> Result<(), Failure> {
        self.with(|connection| {
            let mut results = connection.query_iter(sql)?;
            while let Some(mut rows) = results.iter() {
                rows.try_for_each(|row| row.map(drop))?;
            }
            Ok(())
        })
    }

    /// One statement that writes rows, with values that stay out of its text. Returns how many rows it changed.
    ///
    /// A warning is an error, since it means that the server has stored something else.
    pub fn change(&self, sql: &str, values: Vec<Value>) -> Result<u64, Failure> {
        let (changed, warnings) = self.with(|connection| {
            connection.exec_drop(sql, values)?;
            Ok((connection.affected_rows(), connection.warnings()))
        })?;
        if warnings > 0 {
            let all: Vec<[String; 3]> = self.rows("show warnings")?;
            match all.iter().find(|[_, number, _]| !IDLE_WARNINGS.contains(&number.as_str())) {
                Some([_, number, message]) => return Err(Failure::of_server(number.parse().unwrap_or(1105), message)),
                None if all.len() < warnings.into() => return Err(Failure::of_server(1105, "the server has warned")),
                None => {}
            }
        }
        Ok(changed)
    }

    /// Has the server check a statement's names and privileges, without running it.
    pub fn prepare(&self, sql: &str) -> Result<(), Failure> {
        self.with(|connection| connection.prep(sql).and_then(|statement| connection.close(statement)))
    }

    pub fn texts(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>, Failure> {
        let text = |value: &Value| bytes_of(value).map(|it| String::from_utf8_lossy(it).into_owned());
        self.with(|it| it.query_iter(sql)?.map(|row| Ok(row?.unwrap().iter().map(text).collect())).collect())
    }

    /// The first columns of each row. NULL is empty.
    pub fn rows<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>, Failure> {
        let first = |mut row: Vec<Option<String>>| {
            std::array::from_fn(|at| row.get_mut(at).and_then(Option::take).unwrap_or_default())
        };
        Ok(self.texts(sql)?.into_iter().map(first).collect())
    }

    pub fn column(&self, sql: &str) -> Result<Vec<String>, Failure> {
        Ok(self.rows(sql)?.into_iter().map(|[value]| value).collect())
    }

    /// It is empty if there is none.
    pub fn value(&self, sql: &str) -> Result<String, Failure> {
        Ok(self.column(sql)?.pop().unwrap_or_default())
    }

    pub fn has_any(&self, from: &str) -> Result<bool, Failure> {
        Ok(!self.column(&format!("select 1 from {from}\nlimit 1"))?.is_empty())
    }

    /// Hands over the rows as they come, in batches of about so many bytes. None is empty.
    pub fn stream(
        &self,
        sql: &str,
        batch_bytes: usize,
        mut take: impl FnMut(Values) -> Result<(), Problem>,
    ) -> Result<(), Failure> {
        let mut slot = self.connection.borrow_mut();
        let mut rows = slot.as_mut().ok_or_else(Failure::lost)?.query_iter(sql)?;
        let width = rows.columns().as_ref().len();
        let (mut batch, mut bytes) = (vec![Vec::new(); width], 0);
        while let Some(row) = rows.next() {
            for (column, value) in batch.iter_mut().zip(row?.unwrap()) {
                bytes += CELL_BYTES + bytes_of(&value).map_or(0, <[u8]>::len);
                column.push(value);
            }
            if bytes < batch_bytes {
                continue;
            }
            bytes = 0;
            let next = Vec::from_iter(batch.iter().map(|column| Vec::with_capacity(column.len())));
            if let Err(problem) = take(std::mem::replace(&mut batch, next)) {
                // The driver would read the rest of a table, however large.
                if rows.nth(MOST_DISCARDED).is_some() {
                    std::mem::forget(rows);
                    *slot = None;
                }
                return Err(problem.into());
            }
        }
        if bytes > 0 { Ok(take(batch)?) } else { Ok(()) }
    }

    /// Takes a lock that only bokashi asks for, until the session ends. Returns whether it was free in time.
    pub fn lock(&self, subject: &str, patience: Duration) -> Result<bool, Failure> {
        Ok(self.value(&format!("select get_lock({}, {})", lock_name(subject), patience.as_secs()))? == "1")
    }

    pub fn is_locked(&self, subject: &str) -> Result<bool, Failure> {
        Ok(!self.value(&format!("select is_used_lock({})", lock_name(subject)))?.is_empty())
    }

    pub fn unlock(&self, subject: &str) -> Result<(), Failure> {
        self.execute(&format!("do release_lock({})", lock_name(subject)))
    }

    /// Whether the names of databases and tables are the same in any letter case.
    pub fn folds_names(&self) -> Result<bool, Failure> {
        Ok(self.value("select @@lower_case_table_names")? != "0")
    }

    pub fn has_database(&self, name: &str) -> Result<bool, Failure> {
        self.has_any(&format!("information_schema.schemata where schema_name = {}", literal(name)))
    }
}

fn lock_name(subject: &str) -> String {
    format!("'bokashi {}'", bokashi_connector::digest(subject))
}

impl Console for Session {
    fn dialect(&self) -> Dialect {
        Dialect::Mysql
    }

    fn rows(&self, sql: &Sql) -> Result<Vec<Vec<Option<String>>>, Problem> {
        Ok(self.texts(&sql.to_string())?)
    }
}
