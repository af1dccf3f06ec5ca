//! A database as the destination of a copy, which it gets whole or not at all.

mod import;
mod in_place;
mod inventory;
mod marker;
mod site;
mod swap;
mod wal_writer;

use std::collections::HashSet;

use bokashi_policy::{Problem, listed};
pub use import::{Imported, column_type};
use inventory::{Database, Existing, Object};
pub(super) use marker::Marker;
pub(super) use site::Site;
use tokio_postgres::error::SqlState;

use super::connect::{Failure, Session};
use super::{Conninfo, literal};
use crate::Overwrite;

/// From which databases are created and renamed.
const MAINTENANCE_DATABASES: [&str; 2] = ["postgres", "template1"];

/// What a copy will put in the destination.
pub struct Contents {
    schemas: Vec<String>,
    /// The schemas and names of the source's, if it is a database.
    relations: HashSet<(String, String)>,
    /// The source, if it is a database, and the number of a lock held in it.
    source: Option<(Database, i32)>,
}

impl Contents {
    pub(super) fn of(
        source: &Session,
        schemas: Vec<String>,
        relations: HashSet<(String, String)>,
        flag: i32,
    ) -> Result<Contents, Failure> {
        Ok(Contents { schemas, relations, source: Some((Database::read(source)?, flag)) })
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

impl Destination {
    /// Refuses a destination that the copy would harm. Changes nothing.
    pub fn open(info: &Conninfo, contents: Contents, overwrite: Overwrite) -> Result<Destination, Problem> {
        let first = match Session::try_open(info)? {
            Ok(session) => Some(session),
            Err(failure) if failure.is(&SqlState::INVALID_CATALOG_NAME) => None,
            Err(failure) => return Err(Problem::from(failure).within(format!("cannot connect to {info}"))),
        };
        let info = first.as_ref().map_or(info, |session| &session.server).clone();
        let others = MAINTENANCE_DATABASES.into_iter().filter(|name| *name != info.database());
        let maintenance = others.filter_map(|name| Session::open(&info.with_database(name)).ok()).next();
        let mut destination = Destination { info, maintenance, existing: None, contents, overwrite };
        destination.inspect(first).map_err(|problem| problem.within(&destination.info))?;
        Ok(destination)
    }

    fn inspect(&mut self, mut session: Option<Session>) -> Result<(), Problem> {
        if let Some(maintenance) = &self.maintenance {
            self.info = maintenance.server.with_database(self.info.database());
            if !maintenance.value::<bool>(&format!("pg_try_advisory_lock({})", self.lock_number()))? {
                return Err(Problem::error("another copy to this database is running").help("wait for it to end"));
            }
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
                false => Err(Problem::error("the database does not exist, and this role cannot create it")
                    .help("create it, owned by this role")),
            };
        };
        if let Some((_, flag)) = &self.contents.source {
            let here = "database = (select oid from pg_database where datname = current_database())";
            if session.value(&format!("exists (select from pg_locks where locktype = 'advisory' and classid = {flag} and objid = {flag} and {here})"))? {
                return Err(Problem::error("the destination is the source").help("choose another database"));
            }
        }
        let existing = Existing::read(&session, &self.contents)?;
        self.check_overwrite(&existing)?;
        if !existing.database.is_owned {
            let message = format!(
                "the database belongs to `{}`, and only its owner can record that it is a copy",
                existing.database.owner
            );
            return Err(Problem::error(message).help("connect as that role, or copy to a new database"));
        }
        self.existing = Some(existing);
        Ok(())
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
            _ if !at_stake.is_empty() => {
                Err(Problem::error(format!("the copy would erase what no copy wrote: {at_stake}"))
                    .help(self.destroy_help()))
            }
            Overwrite::Nothing if !existing.objects.is_empty() => Err(Problem::error("the database is not empty")
                .help("pass `--replace`, which replaces only what an earlier copy wrote")),
            _ => Ok(()),
        }
    }

    /// Why a fresh database cannot be swapped in, if it cannot.
    fn obstacle_to_swap(&self) -> Result<Option<&'static str>, Failure> {
        let (Some(existing), Some(maintenance)) = (&self.existing, &self.maintenance) else {
            return Ok(self.existing.as_ref().map(|_| "this role cannot connect to the `postgres` database"));
        };
        let Existing { database, .. } = existing;
        let (replaced, spares) = (existing.replaced(&self.contents.schemas), self.overwrite != Overwrite::Everything);
        let is_brought =
            |name: &String| self.contents.source.as_ref().is_some_and(|(source, _)| source.extensions.contains(name));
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
    pub(super) fn write(self, tier: &str, build: Build) -> Result<Written, Problem> {
        let mut obstacle = self.obstacle_to_swap()?;
        if let Some(maintenance) = &self.maintenance {
            self.remove_siblings(maintenance)?;
            if obstacle.is_none() {
                match self.swap_in(maintenance, tier, build)? {
                    Ok(written) => return Ok(written),
                    Err(reason) => obstacle = Some(reason),
                }
            }
        }
        let mut written = self.write_in_place(tier, build)?;
        let notice = format!(
            "{} was written in one transaction on one connection, which is slower: {}",
            self.info,
            obstacle.unwrap_or_default()
        );
        written.warnings.push(Problem::warning(notice));
        Ok(written)
    }

    /// Records that the site is a copy, and gives it the search path that applications expect.
    fn seal(&self, session: &Session, tier: &str, earlier: &[Object]) -> Result<(), Failure> {
        let mut created = Object::all(session)?;
        let earlier: HashSet<u32> = earlier.iter().map(|object| object.oid).collect();
        created.retain(|object| {
            !earlier.contains(&object.oid) && (object.schema.is_none() || object.is_in(&self.contents.schemas))
        });
        let replaced = self.existing.as_ref().map(|existing| &existing.database);
        Marker::new(session, tier, &self.contents.schemas, &created)?
            .write(session, replaced.and_then(|it| it.comment.as_deref()))?;
        let mut databases = replaced.into_iter().chain(self.contents.source.as_ref().map(|(source, _)| source));
        let Some(path) = databases.find_map(|database| database.search_path.as_deref()) else { return Ok(()) };
        let name = super::ident(session.server.database());
        session.execute(&format!("select pg_catalog.set_config('search_path', {}, false); alter database {name} set search_path from current", literal(path)))
    }
}
