//! A database whose roles, grants and live masks bokashi governs.

mod key;
mod marks;
mod origins;
mod read;
mod rights;
mod statements;
mod views;
mod witness;

use std::time::Duration;

use bokashi_mask::{Ident, Key};
use bokashi_policy::Problem;
use bokashi_policy::access::Path;
pub(super) use marks::Created;
pub use read::Snapshot;
use tokio_postgres::error::SqlState;
pub use views::View;

use super::connect::{Failure, Session};
use super::key_table::KeyTable;
use super::{Conninfo, USER_SCHEMA, qualified};

/// In bytes. The server silently cuts a longer name short.
const LONGEST_NAME: usize = 63;
/// "bokashi" in ASCII.
const APPLY_LOCK: i64 = 0x0062_6f6b_6173_6869;

pub struct Live {
    session: Session,
    database: String,
    key: Path,
}

impl Live {
    pub fn open(info: &Conninfo, key_table: &[Ident]) -> Result<Live, Problem> {
        let session = Session::open(info)?;
        let key = match (KeyTable::find(&session, key_table)?, key_table) {
            (Some(KeyTable { schema, name, .. }), _) => Path { schema, name },
            (None, [.., schema, name]) => Path { schema: schema.name().into(), name: name.name().into() },
            (None, name) => Path { schema: "public".into(), name: name.iter().map(Ident::name).collect() },
        };
        // So that nobody's function can stand in for one that a mask calls.
        session.execute("set search_path = pg_catalog, pg_temp")?;
        Ok(Live { database: session.value("current_database()")?, session, key })
    }

    /// Starts the names of the roles that carry this database's tiers.
    pub fn tier_prefix(&self) -> String {
        const KEPT: usize = 30;
        match self.database.len() > KEPT {
            true => format!(
                "bokashi_{}{}_",
                &self.database[..self.database.floor_char_boundary(KEPT - 8)],
                &digest(&self.database)[..8]
            ),
            false => format!("bokashi_{}_", self.database),
        }
    }

    /// Does the work on one moment of the database, and changes nothing.
    pub fn reading<T>(&self, work: impl FnOnce() -> T) -> Result<T, Problem> {
        self.session.execute("begin isolation level repeatable read, read only")?;
        let result = work();
        self.session.execute("rollback")?;
        Ok(result)
    }

    /// Begins the one transaction in which changes are made, once no other has one.
    pub fn begin(&self, lock_timeout: Duration) -> Result<(), Problem> {
        let timeout = lock_timeout.as_millis().clamp(1, i32::MAX as u128);
        let begin = format!(
            "begin isolation level read committed; set local lock_timeout = {timeout}; select pg_advisory_xact_lock({APPLY_LOCK})"
        );
        self.session.execute(&begin).map_err(|failure| match failure.is(&SqlState::LOCK_NOT_AVAILABLE) {
            true => {
                Problem::error("another `apply` is still at work here").help("try again, or raise `--lock-timeout`")
            }
            false => failure.into(),
        })
    }

    /// `key` is stored where the statements ask for it.
    pub fn execute(&self, statements: &[String], key: &Key) -> Result<(), Problem> {
        let copy_key = self.copy_key();
        for run in
            statements.chunk_by(|one, next| *one != copy_key && *next != copy_key).flat_map(|run| run.chunks(200))
        {
            match run {
                [only] if *only == copy_key => self.send_key(key),
                _ => self.session.execute(&run.join(";\n")),
            }
            .map_err(|failure| match failure.is(&SqlState::LOCK_NOT_AVAILABLE) {
                true => Problem::error("another session has kept a lock on something that must change")
                    .help("let its transaction end, or raise `--lock-timeout`"),
                false => failure.into(),
            })
            .map_err(|problem| problem.within("nothing was changed"))?;
        }
        Ok(())
    }

    pub fn commit(&self) -> Result<(), Problem> {
        Ok(self.session.execute("commit")?)
    }

    fn rows<T: serde::de::DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Failure> {
        self.session.rows(&marks::expand(query).replace("USER_SCHEMA", USER_SCHEMA))
    }
}

fn path_sql(path: &Path) -> String {
    qualified(&path.schema, &path.name)
}

fn digest(text: &str) -> String {
    use sha2::Digest;
    const_hex::encode(&sha2::Sha256::digest(text)[..16])
}
