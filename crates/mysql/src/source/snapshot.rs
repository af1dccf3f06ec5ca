//! Holds the source still: its rows by a snapshot, and its structure by locks, since no snapshot covers DDL.

use bokashi_connector::joined;
use bokashi_policy::{Code, Problem, listed};

use super::Source;
use crate::catalog::{self, Column, TRANSACTIONAL, Table};
use crate::connect::{Failure, Session};
use crate::{ident, literal};

/// The locks come first. Otherwise a table could be swapped for another, or a name pass to another column, unnoticed.
pub(super) fn begin(session: &Session) -> Result<(), Failure> {
    let tables = session.column(&format!(
        "select table_name from information_schema.tables where table_schema = database() and engine in ({})",
        joined(TRANSACTIONAL.map(literal))
    ))?;
    session.execute("commit; set session transaction isolation level repeatable read; start transaction read only")?;
    let mut held = None;
    for table in &tables {
        match session.execute(&format!("select 1 from {} limit 0", ident(table))) {
            Err(failure) if failure.is_denial() || failure.is_missing() => {}
            outcome => held = outcome.map(|()| Some(table))?,
        }
    }
    // The first read of a row takes the snapshot.
    held.map_or(Ok(()), |table| session.has_any(&ident(table)).map(drop))
}

impl Source {
    /// Keeps writers from the tables that no snapshot covers, and takes the snapshot anew at that moment.
    pub(super) fn lock_beside_snapshot(&self, read: &[usize]) -> Result<Option<Problem>, Problem> {
        let uncovered = Vec::from_iter(read.iter().copied().filter(|&at| !self.catalog.tables[at].is_transactional()));
        if uncovered.is_empty() {
            return Ok(None);
        }
        let (locker, names) =
            (Session::open(&self.address)?, uncovered.iter().map(|&at| &self.catalog.tables[at].name));
        match locker.execute(&format!("lock tables {}", joined(names.clone().map(|it| format!("{} read", ident(it))))))
        {
            Err(failure) if failure.is_denial() => {
                let problem = Code::PermissionDenied.error(format!(
                    "no snapshot covers {}, and the login may not lock them while they are read",
                    listed(names)
                ));
                return Ok(Some(problem.help("grant it LOCK TABLES, or list them under `copy.empty`")));
            }
            locked => locked?,
        }
        self.locker.get_or_init(|| locker);
        self.locked.replace(uncovered.into_iter().collect());
        begin(&self.session)?;
        self.altered_meanwhile()
    }

    fn altered_meanwhile(&self) -> Result<Option<Problem>, Problem> {
        let now = catalog::columns(&self.session, &self.catalog.database)?;
        let shape =
            |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| (it.name.clone(), it.declared.clone())));
        let is_altered = |table: &&Table| now.get(&table.name).is_none_or(|it| shape(it) != shape(&table.columns));
        let altered = listed(self.catalog.tables.iter().filter(is_altered).map(|it| &it.name));
        let problem = Code::ChangedMeanwhile.error(format!("the columns of {altered} changed as the copy began"));
        Ok((!altered.is_empty()).then(|| problem.help("run it again")))
    }
}
