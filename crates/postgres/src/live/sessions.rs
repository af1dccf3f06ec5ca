//! Other sessions: those in the way of a change, and those that keep a role which their login has lost.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Observed, Path, RoleGraph, StaleSession};
use bokashi_policy::{Code, Problem};
use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;

use super::{Database, path_sql};
use crate::connect::Failure;
use crate::{ident, literal};
use bokashi_connector::marks::Mark;

/// Beside the record, so that a later run still knows which sessions are older than the revocation.
#[derive(Serialize, Deserialize)]
struct SessionsMark(Vec<StaleSession>);

impl Mark for SessionsMark {
    const PREFIX: &str = "bokashi sessions: ";
}

#[derive(Deserialize)]
struct LockHolder {
    path: Path,
    pid: i32,
    login: String,
}

impl Database {
    /// For statements that have waited for a lock too long. It ends their transaction.
    pub(super) fn blame_lock_holders(&self, statements: &[String]) -> Problem {
        let holders = self.session.execute("rollback").and_then(|()| self.rows(include_str!("sql/lock_holders.sql")));
        let is_in_way = |it: &LockHolder| statements.iter().any(|statement| statement.contains(&path_sql(&it.path)));
        let holders = holders.unwrap_or_default().into_iter().filter(is_in_way);
        let holders = holders.map(|it| format!("; session {} of `{}` has `{}`", it.pid, it.login, it.path)).take(10);
        let problem =
            format!("another session has kept a lock on something that must change{}", String::from_iter(holders));
        Code::Locked.error(problem).help("let its transaction end, or raise `--lock-timeout`")
    }

    /// The other sessions in this database, as yet without roles.
    fn open_sessions(&self) -> Result<Vec<StaleSession>, Failure> {
        self.rows(
            "select pid, usename as login, coalesce(application_name, '') as application, '{}'::text[] as roles
            from pg_stat_activity
            where datname = current_database() and usename is not null and pid <> pg_backend_pid()
                and coalesce(backend_type, 'client backend') = 'client backend'
            order by pid",
        )
    }

    /// Those that the comment names, if they are still open and their login has not got the role back.
    pub(super) fn lingering(&self, comment: Option<&str>, observed: &Observed) -> Result<Vec<StaleSession>, Failure> {
        let Some(SessionsMark(mut noted)) = SessionsMark::read(comment) else { return Ok(Vec::new()) };
        let (open, holdings) = (self.open_sessions()?, RoleGraph::observed(observed));
        noted.retain_mut(|it| {
            let held = holdings.all(&it.login);
            it.roles.retain(|role| observed.state.roles.contains(role) && !held.contains(role.as_str()));
            !it.roles.is_empty() && open.iter().any(|other| (other.pid, &other.login) == (it.pid, &it.login))
        });
        Ok(noted)
    }

    pub(super) fn note_lingering(
        &self,
        keeper: &str,
        earlier: &[StaleSession],
        lost: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Vec<StaleSession>, Failure> {
        let mut sessions = self.open_sessions()?;
        sessions.retain_mut(|it| {
            let noted = earlier.iter().filter(|old| old.pid == it.pid).flat_map(|old| &old.roles);
            it.roles = noted.chain(lost.get(&it.login).into_iter().flatten()).cloned().collect();
            !it.roles.is_empty()
        });
        if sessions != earlier {
            let role = format!("{}::regrole", literal(&ident(keeper).to_string()));
            let comment: Option<String> = self.session.value(&format!("shobj_description({role}, 'pg_authid')"))?;
            let comment = SessionsMark(sessions.clone()).among(comment.as_deref());
            self.session.execute(&format!("comment on role {} is {}", ident(keeper), literal(&comment)))?;
        }
        Ok(sessions)
    }

    pub(super) fn terminate(&self, StaleSession { pid, login, .. }: &StaleSession) -> Result<(), Problem> {
        let session = format!("pg_stat_activity where pid = {pid} and usename = {}", literal(login));
        let wait = format!(
            "begin for attempt in 1..500 loop perform pg_stat_clear_snapshot(); \
            exit when not exists (select from {session}); perform pg_sleep(0.01); end loop; end"
        );
        let terminate = format!("select pg_terminate_backend(pid) from {session}; do {}", literal(&wait));
        // Whoever administers a login may have its rights, which are needed only until the rollback.
        let with_its_rights = |_| {
            let outcome = self.session.execute(&format!("begin; grant {} to current_user; {terminate}", ident(login)));
            self.session.execute("rollback").and(outcome)
        };
        self.session.execute(&terminate).or_else(with_its_rights).map_err(|failure| {
            let is_denied = failure.is(&SqlState::INSUFFICIENT_PRIVILEGE);
            let problem = Problem::from(failure).within(format!("session {pid} of `{login}` cannot be ended"));
            if is_denied { problem.help("grant `pg_signal_backend` to the connected role") } else { problem }
        })
    }
}
