//! Names the sessions whose locks keep a reader waiting.

use bokashi_policy::{Code, Problem};
use serde::Deserialize;

use super::Session;

const SHOWN: usize = 10;

#[derive(Deserialize)]
struct Blocker {
    relation: String,
    /// `None` for a prepared transaction.
    pid: Option<i32>,
    login: Option<String>,
    application: Option<String>,
}

impl Session {
    /// It ends the transaction that has failed.
    pub fn locks_in_the_way(&self) -> Option<Problem> {
        self.execute("rollback").ok()?;
        let blockers: Vec<Blocker> = self.rows(include_str!("blockers.sql")).ok()?;
        let describe = |Blocker { relation, pid, login, application }: &Blocker| {
            let session = pid.map_or("a prepared transaction".into(), |pid| format!("session {pid}"));
            let login = login.as_ref().map(|login| format!(" of `{login}`")).unwrap_or_default();
            let application = application.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            format!("`{relation}` is locked by {session}{login}{application}")
        };
        let message = Vec::from_iter(blockers.iter().take(SHOWN).map(describe)).join("; ");
        let help = "let that transaction end, end it with `pg_terminate_backend`, or raise `--lock-timeout`";
        (!blockers.is_empty()).then(|| Code::Locked.error(message).help(help))
    }
}
