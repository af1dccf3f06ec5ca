//! Where a copy is built: a database that nobody sees yet, or a transaction.

use bokashi_policy::Problem;
use tokio_postgres::error::SqlState;

use super::wal_writer::WalWriter;
use crate::connect::{Failure, Session};
use crate::literal;

/// More would mostly queue for the servers' disks.
pub(crate) const MAX_SESSIONS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub session: &'a Session,
    /// How many may work on it at once.
    pub sessions: usize,
    pub is_transaction: bool,
    pub wal_writer: Option<&'a WalWriter>,
}

impl<'a> Site<'a> {
    pub(super) fn hidden_database(session: &'a Session, wal_writer: &'a WalWriter) -> Result<Site<'a>, Problem> {
        relax(session)?;
        let sessions = bokashi_connector::parallel::cores().min(MAX_SESSIONS);
        Ok(Site { session, sessions, is_transaction: false, wal_writer: Some(wal_writer) })
    }

    pub(super) fn transaction(session: &'a Session) -> Site<'a> {
        Site { session, sessions: 1, is_transaction: true, wal_writer: None }
    }

    /// If the server has room.
    pub fn spare_session(&self) -> Option<Session> {
        self.session.spare().filter(|session| relax(session).is_ok())
    }

    /// The statement that gives a setting to this copy, and to nobody who gets its session later.
    pub fn set(&self, assignment: &str) -> String {
        format!("set {}{assignment}", if self.is_transaction { "local " } else { "" })
    }

    /// Runs a statement, and returns its failure if that is a tolerated one.
    pub fn attempt(&self, sql: &str, tolerated: &[SqlState]) -> Result<Option<Failure>, Problem> {
        let sql = &*self.session.sendable(sql)?;
        let needs_savepoint = self.is_transaction && !tolerated.is_empty();
        let guarded = needs_savepoint.then(|| format!("savepoint attempt; {sql}; release attempt"));
        match self.session.execute(guarded.as_deref().unwrap_or(sql)) {
            Ok(()) => Ok(None),
            Err(failure) if tolerated.iter().any(|code| failure.is(code)) => {
                if needs_savepoint {
                    self.session.execute("rollback to attempt; release attempt")?;
                }
                Ok(Some(failure))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// Takes each with its name.
    pub fn run_scripts(&self, scripts: &[(String, String)]) -> Result<(), Problem> {
        for (name, script) in scripts {
            self.session.execute(&self.set("search_path to default"))?;
            let help = "correct that script; it is plain SQL, with no BEGIN, COMMIT or command of psql";
            self.session.execute(&in_block(script)).map_err(|it| Problem::from(it).within(name).help(help))?;
        }
        Ok(())
    }

    pub fn in_transaction<T>(&self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
        if self.is_transaction {
            return work();
        }
        self.session.execute("begin")?;
        let result = work()?;
        self.session.execute("commit")?;
        Ok(result)
    }
}

/// The user's script as one statement, in which it cannot commit what is only half a copy.
pub(crate) fn in_block(script: &str) -> String {
    format!("do {}", literal(&format!("begin execute {}; end", literal(script))))
}

/// The swap's own commit makes all earlier ones durable. And only this copy's sessions hold locks
/// here, some for as long as an index takes to build.
fn relax(session: &Session) -> Result<(), Problem> {
    session.execute("set synchronous_commit = off; set lock_timeout = 0")?;
    // At the default, an index of a few million rows is sorted on disk.
    let is_low = "pg_size_bytes(current_setting('maintenance_work_mem')) < pg_size_bytes('256MB')";
    Ok(session.execute(&format!("select set_config('maintenance_work_mem', '256MB', false) where {is_low}"))?)
}
