//! A database whose roles, grants and live masks bokashi governs.

mod conveniences;
mod elevation;
mod extract;
mod functions;
mod key;
mod marks;
mod own_schema;
mod prober;
mod read;
mod rights;
mod rows;
mod sessions;
mod shortcuts;
mod statements;
mod trail;
mod views;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bokashi_access::{Change, Inventory, Model, Observed, Path, Platform, StaleSession, State};
use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Problem};
pub(super) use marks::Created;
use read::Snapshot;
use tokio_postgres::error::SqlState;
pub(super) use trail::record_if_kept;

use super::connect::{Failure, Session};
use super::key_table::KeyTable;
use super::{Conninfo, LONGEST_NAME, USER_SCHEMA, literal, qualified};
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::live::{self, AccessControl, ResolveMasks, View};
use bokashi_connector::trail::{Deed, Trail};
use bokashi_connector::{ColumnMask, MaskMismatches, digest, maskers};

/// "bokashi" in ASCII.
const APPLY_LOCK: i64 = 0x0062_6f6b_6173_6869;
/// So that nobody's function can stand in for one that a mask calls.
const OWN_PATH: &str = "set search_path = pg_catalog, pg_temp";

pub struct Database {
    session: Session,
    database: String,
    key: Path,
    is_in_transaction: Cell<bool>,
}

impl Database {
    pub fn open(info: &Conninfo, key_table: &[Ident]) -> Result<Database, Problem> {
        let session = Session::open(info)?;
        let key = match (KeyTable::find(&session, key_table)?, key_table) {
            (Some(KeyTable { schema, name, .. }), _) => Path { schema, name },
            (None, [.., schema, name]) => Path { schema: schema.name().into(), name: name.name().into() },
            (None, name) => Path { schema: "public".into(), name: name.iter().map(Ident::name).collect() },
        };
        session.execute(OWN_PATH)?;
        Ok(Database { database: session.value("current_database()")?, session, key, is_in_transaction: false.into() })
    }

    /// Up to so many more with the same settings, as the server has room.
    fn spares(&self, most: usize) -> Result<Vec<Database>, Failure> {
        let spare = |session: Session| {
            let timeout: String = self.session.value("current_setting('lock_timeout')")?;
            session.execute(&format!("{OWN_PATH}; set lock_timeout = {}", literal(&timeout)))?;
            let (database, key) = (self.database.clone(), self.key.clone());
            Ok(Database { session, database, key, is_in_transaction: false.into() })
        };
        (0..most).map_while(|_| self.session.spare()).map(spare).collect()
    }

    fn rows<T: serde::de::DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, Failure> {
        self.session.rows(&marks::expand(query).replace("USER_SCHEMA", USER_SCHEMA))
    }
}

impl AccessControl for Database {
    fn platform(&self) -> Platform {
        Platform::default()
    }

    fn tier_prefix(&self) -> String {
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

    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn live::Snapshot + '_>, Inventory, Observed), Problem> {
        let around = |sql| if self.is_in_transaction.get() { Ok(()) } else { self.session.execute(sql) };
        around("begin isolation level repeatable read, read only")?;
        let (snapshot, mut inventory, observed) = self.snapshot()?;
        around("rollback")?;
        annotate(&mut inventory);
        Ok((Box::new(snapshot), inventory, observed))
    }

    fn wait_for_locks(&self, timeout: Duration) -> Result<(), Problem> {
        Ok(self.session.execute(&format!("set lock_timeout = {}", timeout.as_millis().clamp(1, i32::MAX as u128)))?)
    }

    fn blockers(&self) -> Option<Problem> {
        self.session.locks_in_the_way()
    }

    /// Begins the one transaction in which changes are made, once no other has one.
    fn begin(&self, lock_timeout: Duration) -> Result<(), Problem> {
        self.begin_anyway(lock_timeout)?;
        let lock = format!("select pg_advisory_xact_lock({APPLY_LOCK})");
        self.session.execute(&lock).map_err(|failure| match failure.is(&SqlState::LOCK_NOT_AVAILABLE) {
            true => {
                Code::Locked.error("another `apply` is still at work here").help("try again, or raise `--lock-timeout`")
            }
            false => failure.into(),
        })
    }

    fn begin_anyway(&self, lock_timeout: Duration) -> Result<(), Problem> {
        self.is_in_transaction.set(true);
        let timeout = lock_timeout.as_millis().clamp(1, i32::MAX as u128);
        Ok(self
            .session
            .execute(&format!("begin isolation level read committed; set local lock_timeout = {timeout}"))?)
    }

    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem> {
        let copy_key = self.copy_key();
        for run in
            statements.chunk_by(|one, next| *one != copy_key && *next != copy_key).flat_map(|run| run.chunks(200))
        {
            match run {
                [only] if *only == copy_key => self.send_key(key),
                _ => self.session.execute(&run.join(";\n")),
            }
            .map_err(|failure| match failure.is(&SqlState::LOCK_NOT_AVAILABLE) {
                true => self.blame_lock_holders(run),
                false => failure.into(),
            })
            .map_err(|problem| problem.within("the changes were rolled back"))?;
        }
        Ok(())
    }

    fn migrate(&self, script: &str) -> Result<(), Problem> {
        let block = marks::expand(include_str!("sql/migrate.sql")).replace("SCRIPT", &literal(script).to_string());
        self.session.execute(&format!("do {}", literal(&block))).map_err(|failure| {
            let problem = Problem::from(failure).within("the migration was rolled back");
            match problem.message.contains("bokashi.migrating") {
                true => problem
                    .code
                    .error("the migration was rolled back, since it reads the masked view of a table that it names")
                    .help("read the table, or run that statement after `apply`"),
                false => Problem {
                    help: Some("mend the script, which must have no BEGIN or COMMIT of its own".into()),
                    ..problem
                },
            }
        })
    }

    fn commit(&self) -> Result<(), Problem> {
        self.is_in_transaction.set(false);
        Ok(self.session.execute("commit")?)
    }

    fn roll_back(&self) -> Result<(), Problem> {
        self.is_in_transaction.set(false);
        Ok(self.session.execute("rollback")?)
    }

    fn note_sessions(
        &self,
        keeper: &str,
        earlier: &[StaleSession],
        lost: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Vec<StaleSession>, Problem> {
        Ok(self.note_lingering(keeper, earlier, lost)?)
    }

    fn end_session(&self, session: &StaleSession) -> Result<(), Problem> {
        self.terminate(session)
    }

    fn script(&self, statements: &[String]) -> Result<Vec<String>, Problem> {
        if statements.contains(&self.copy_key()) {
            return Err(bokashi_connector::live::key_in_script());
        }
        let begin = ["begin", "set local search_path = pg_catalog, pg_temp"].map(String::from);
        Ok([&begin, statements, &["commit".into()]].concat())
    }

    fn recording(&self, deed: &Deed) -> Result<Vec<String>, Problem> {
        Ok(self.statements_to_record(deed)?)
    }

    fn record(&self, deed: &Deed) -> Result<(), Problem> {
        Ok(self.add_to_trail(deed)?)
    }

    fn trail(&self) -> Result<Trail, Problem> {
        self.read_trail().map_err(|failure| match failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) {
            true => Problem::from(failure).help("connect with the rights of the database's owner"),
            false => failure.into(),
        })
    }

    fn elevate(&self, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        self.request(request)
    }

    fn may_read_key(&self) -> Result<bool, Problem> {
        Ok(self.key_table()?.is_none_or(|table| table.is_readable))
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        self.key_table()?.map_or(Ok(None), |table| table.read(&self.session))
    }

    fn store_key(&self, key: Option<&Key>) -> Result<(), Problem> {
        self.execute(&self.key_statements()?, key)
    }
}

impl live::Snapshot for Snapshot<'_> {
    fn copied_at(&self, _: &Model) -> Option<String> {
        self.copied_at.clone()
    }

    fn expressions(&self, relation: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        let relation = &self.catalog.relations[relation];
        maskers(column_masks, |column, column_mask| self.expression(relation, &relation.columns[column], column_mask))
    }

    fn view(&self, model: &Model, observed: &Observed, at: (usize, &Path), by_tier: &[Vec<Option<String>>]) -> View {
        self.masked_view(model, observed, at, by_tier)
    }

    fn define_objects(&self, model: &Model, observed: &Observed, wanted: &mut State, _: ResolveMasks) -> Vec<Problem> {
        let mut problems = crate::load::define(model, observed, wanted);
        for (path, mask) in model.sql_masks() {
            // One without SQL for this dialect has been refused wherever it is used.
            match functions::definition(mask) {
                Ok(Some(function)) => {
                    wanted.schemas.insert(path.schema.clone());
                    wanted.mask_functions.insert(path, function);
                }
                outcome => problems.extend(outcome.err()),
            }
        }
        wanted.elevation = elevation::wanted(model);
        problems.extend(self.define_row_filters(model, wanted));
        problems.extend(self.telling_labels(model));
        problems
    }

    fn statements(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        observed: &Observed,
    ) -> Result<Vec<String>, Problem> {
        self.transaction(changes, views, observed)
    }

    fn obstacles(&self, changes: &[Change], views: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        self.lacking_rights(changes, views, observed)
    }
}

fn in_utc(timestamp: &str) -> String {
    format!(r#"to_char({timestamp} at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"#)
}

fn path_sql(path: &Path) -> String {
    qualified(&path.schema, &path.name)
}
