//! A database as the destination of a copy, which it gets whole or not at all.

mod import;
mod in_place;
mod inventory;
mod marker;
mod publications;
mod rows_only;
mod settings;
mod site;
mod swap;
mod unfit;
mod wal_writer;

use std::collections::HashSet;

use bokashi_policy::{Code, Problem, listed};
pub(crate) use import::{Import, add_table};
use inventory::{Database, Existing, Object};
pub use marker::CopyRecord;
pub(super) use marker::Marker;
pub(crate) use rows_only::RowsOnly;
pub(super) use settings::CARRIED_SETTINGS;
pub(super) use site::{MAX_SESSIONS, Site, in_block};
use tokio_postgres::error::SqlState;

use super::connect::{Failure, Session};
use super::{Conninfo, literal};
use bokashi_connector::Overwrite;

/// From which databases are created and renamed.
const MAINTENANCE_DATABASES: [&str; 2] = ["postgres", "template1"];
/// The comment on each large object that a copy wrote. Later releases must go on reading it.
pub(super) const COPIED_LARGE_OBJECT: &str = "bokashi copy";
const IS_READ_ONLY: &str = "current_setting('transaction_read_only')::boolean";

/// What a copy will put in the destination.
pub struct Contents {
    schemas: Vec<String>,
    /// The schemas and names of the source's, if it is a database.
    relations: HashSet<(String, String)>,
    source: Option<SourceDatabase>,
}

struct SourceDatabase {
    database: Database,
    /// The number of a lock that is held in it.
    flag: i32,
    /// Only for a standby, whose primary does not see that lock.
    identity: Option<String>,
}

/// What a database shares with its standbys, if this role may see it.
fn identity(session: &Session) -> Result<Option<String>, Failure> {
    match session.value("has_function_privilege('pg_control_system()', 'execute')")? {
        true => session.value(
            "system_identifier || ':' || oid from pg_control_system(), pg_database where datname = current_database()",
        ),
        false => Ok(None),
    }
}

impl Contents {
    pub(super) fn of(
        source: &Session,
        schemas: Vec<String>,
        relations: HashSet<(String, String)>,
        flag: i32,
    ) -> Result<Contents, Failure> {
        let identity = if source.value("pg_is_in_recovery()")? { identity(source)? } else { None };
        Ok(Contents {
            schemas,
            relations,
            source: Some(SourceDatabase { database: Database::read(source)?, flag, identity }),
        })
    }
}

#[derive(Default)]
pub struct Written {
    pub rows: Vec<u64>,
    pub warnings: Vec<Problem>,
}

/// Fills an empty site. It may be called a second time, for another site.
type Build<'a> = &'a dyn Fn(&Site) -> Result<Written, Problem>;

pub struct Destination {
    info: Conninfo,
    /// Holds the lock against other copies to the same database.
    maintenance: Option<Session>,
    existing: Option<Existing>,
    contents: Contents,
    overwrite: Overwrite,
}

type Opened = Result<Result<Session, Failure>, Problem>;

fn maintenance_session(info: &Conninfo, open: fn(&Conninfo) -> Opened) -> Option<Session> {
    let others = MAINTENANCE_DATABASES.into_iter().filter(|name| *name != info.database());
    let mut sessions = others.filter_map(|name| open(&info.with_database(name)).ok()?.ok());
    sessions.find(|session| !session.is_pooled() && matches!(session.value(IS_READ_ONLY), Ok(false)))
}

impl Destination {
    /// Refuses a destination that the copy would harm. Changes nothing.
    pub fn open(info: &Conninfo, contents: Contents, overwrite: Overwrite) -> Result<Destination, Problem> {
        let first = match Session::try_open(info)? {
            Ok(session) => Some(session),
            Err(failure) if failure.is(&SqlState::INVALID_CATALOG_NAME) => None,
            Err(failure) => return Err(Problem::from(failure).within(format!("cannot connect to {info}"))),
        };
        let info = first.as_ref().map_or(info, |session| &session.server).clone();
        let maintenance = match &first {
            // A pooler holds on to the databases that a swap would rename.
            Some(session) if session.is_pooled() => None,
            Some(_) => maintenance_session(&info, Session::connect),
            None => maintenance_session(&info, Session::try_open),
        };
        let mut destination = Destination { info, maintenance, existing: None, contents, overwrite };
        destination.inspect(first).map_err(|problem| problem.within(&destination.info))?;
        Ok(destination)
    }

    fn inspect(&mut self, mut session: Option<Session>) -> Result<(), Problem> {
        if let Some(maintenance) = &self.maintenance {
            self.info = maintenance.server.with_database(self.info.database());
            self.lock(maintenance)?;
            // Another copy may have created it since the first look.
            if session.is_none()
                && maintenance.value(&format!(
                    "exists (select from pg_database where datname = {})",
                    literal(self.info.database())
                ))?
            {
                session = Some(Session::open(&self.info)?);
            }
        }
        let Some(session) = session else {
            return match self.may_create_databases()? {
                true => Ok(()),
                false => Err(Code::CannotConnect
                    .error("the database does not exist, and this connection cannot create it")
                    .help("create it, owned by this role")),
            };
        };
        if let Some(SourceDatabase { flag, identity: standby, .. }) = &self.contents.source {
            let here = "database = (select oid from pg_database where datname = current_database())";
            if session.value(&format!("exists (select from pg_locks where locktype = 'advisory' and classid = {flag} and objid = {flag} and {here})"))? {
                return Err(Code::UnsafeDestination.error("the destination is the source").help("choose another database"));
            }
            if standby.is_some() && *standby == identity(&session)? {
                return Err(Code::UnsafeDestination
                    .error("the source is a standby of the destination")
                    .help("choose another database"));
            }
        }
        if session.value(IS_READ_ONLY)? {
            return Err(Code::PermissionDenied
                .error("the database is read-only for this role")
                .help("connect to its primary, or turn its `default_transaction_read_only` off"));
        }
        let existing = Existing::read(&session, &self.contents)?;
        self.check_overwrite(&existing)?;
        if !existing.database.is_owned {
            let message = format!(
                "the database belongs to `{}`, and only its owner can record that it is a copy",
                existing.database.owner
            );
            return Err(Code::PermissionDenied.error(message).help("connect as that role, or copy to a new database"));
        }
        self.existing = Some(existing);
        Ok(())
    }

    fn lock(&self, maintenance: &Session) -> Result<(), Problem> {
        match maintenance.value(&format!("pg_try_advisory_lock({})", self.lock_number()))? {
            true => Ok(()),
            false => Err(Code::Locked.error("another copy to this database is running").help("wait for it to end")),
        }
    }

    fn lock_number(&self) -> String {
        format!("hashtextextended({}, 0)", literal(&format!("bokashi copy to {}", self.info.database())))
    }

    fn may_create_databases(&self) -> Result<bool, Failure> {
        self.maintenance
            .as_ref()
            .map_or(Ok(false), |it| it.value("rolcreatedb or rolsuper from pg_roles where rolname = current_user"))
    }

    fn destroy_help(&self) -> String {
        format!(
            "move them to a schema of their own, or pass `--replace --destroy {}` to erase the whole database",
            self.info.database()
        )
    }

    fn check_overwrite(&self, existing: &Existing) -> Result<(), Problem> {
        let replaced = existing.replaced(&self.contents.schemas);
        let at_stake = listed(existing.others().filter(|object| object.is_in(&replaced)));
        match self.overwrite {
            Overwrite::Everything => Ok(()),
            _ if !at_stake.is_empty() => Err(Code::DestinationExists
                .error(format!("the copy would erase what no copy wrote: {at_stake}"))
                .help(self.destroy_help())),
            Overwrite::Nothing if !existing.objects.is_empty() => Err(Code::DestinationExists
                .error("the database is not empty")
                .help("pass `--replace`, which replaces only what an earlier copy wrote")),
            _ => Ok(()),
        }
    }

    /// Why a fresh database cannot be swapped in, if it cannot.
    fn obstacle_to_swap(&self) -> Result<Option<&'static str>, Failure> {
        let (Some(existing), Some(maintenance)) = (&self.existing, &self.maintenance) else {
            return Ok(self
                .existing
                .as_ref()
                .map(|_| "this role has no second, direct connection to the `postgres` database"));
        };
        let Existing { database, .. } = existing;
        let (replaced, spares) = (existing.replaced(&self.contents.schemas), self.overwrite != Overwrite::Everything);
        let is_brought =
            |name: &String| self.contents.source.as_ref().is_some_and(|it| it.database.extensions.contains(name));
        let has_own_schemas = database.schemas.iter().any(|schema| schema != "public" && !replaced.contains(schema));
        let has_own_objects = existing.others().next().is_some()
            || database.has_large_objects
            || !database.extensions.iter().all(is_brought);
        Ok(match () {
            _ if !self.may_create_databases()? => Some("this role lacks CREATEDB"),
            _ if spares && (has_own_schemas || has_own_objects) => Some("it has other schemas or objects to keep"),
            _ if database.is_customised || database.has_foreign_extension => {
                Some("it has grants, settings or extensions of its own to keep")
            }
            _ if swap::is_in_use(maintenance, self.info.database())? => Some(swap::IN_USE),
            _ => None,
        })
    }

    /// Builds the copy out of sight, then shows it.
    pub(super) fn write(mut self, record: &CopyRecord, build: Build) -> Result<Written, Problem> {
        let mut obstacle = self.obstacle_to_swap()?;
        if let Some(maintenance) = &self.maintenance {
            self.remove_siblings(maintenance)?;
            if obstacle.is_none() {
                match self.swap_in(record, build)? {
                    Ok(written) => return Ok(written),
                    Err(reason) => obstacle = Some(reason),
                }
            }
        }
        let mut written = self.write_in_place(record, build)?;
        let notice = format!(
            "{} was written in one transaction on one connection, which is slower: {}",
            self.info,
            obstacle.unwrap_or_default()
        );
        written.warnings.push(Code::SlowRoute.warning(notice));
        Ok(written)
    }

    /// Records that the site is a copy.
    fn seal(
        &self,
        session: &Session,
        record: &CopyRecord,
        earlier: &[Object],
        first_transaction: u64,
    ) -> Result<(), Failure> {
        let mut created = Object::all(session)?;
        let earlier: HashSet<u32> = earlier.iter().map(|object| object.oid).collect();
        created.retain(|object| {
            !earlier.contains(&object.oid) && (object.schema.is_none() || object.is_in(&self.contents.schemas))
        });
        let replaced = self.existing.as_ref().map(|existing| &existing.database);
        Marker::new(session, record, &self.contents.schemas, &created, first_transaction)?
            .write(session, replaced.and_then(|it| it.comment.as_deref()))
    }
}
