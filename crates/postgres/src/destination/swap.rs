//! The fast path: load a sibling database in parallel, and swap it in by two renames.

use std::time::Duration;

use bokashi_policy::{Code, Problem};
use tokio_postgres::error::SqlState;

use super::inventory::{Database, Existing};
use super::marker::{CopyRecord, current_transaction};
use super::wal_writer::WalWriter;
use super::{Build, Destination, Site, Written, maintenance_session};
use crate::connect::{Failure, Session};
use crate::{ident, literal};

pub(super) const IN_USE: &str = "other sessions are connected to it";
const NO_SIBLING: &str = "this role cannot create a database beside it, or connect to that";
const GAINED_OBJECTS: &str = "it gained objects during the copy";

/// This program's own session may take a moment to leave.
pub(super) fn is_in_use(maintenance: &Session, database: &str) -> Result<bool, Failure> {
    let sessions =
        format!("exists (select from pg_stat_activity where datname = {} and usesysid is not null)", literal(database));
    for _ in 0..100 {
        if !maintenance.value::<bool>(&sessions)? {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

impl Destination {
    /// The names of the incoming and the outgoing database: fixed, so that leftovers are found.
    fn siblings(&self, maintenance: &Session) -> Result<[String; 2], Failure> {
        let digest: String = maintenance.value(&format!(
            "left(encode(sha256(convert_to({}, 'UTF8')), 'hex'), 16)",
            literal(self.info.database())
        ))?;
        Ok(["new", "old"].map(|age| format!("bokashi_{age}_{digest}")))
    }

    /// Ends any session that a killed copy left in them.
    pub(super) fn remove_siblings(&self, maintenance: &Session) -> Result<(), Failure> {
        self.siblings(maintenance)?
            .iter()
            .try_for_each(|name| maintenance.execute(&format!("drop database if exists {} with (force)", ident(name))))
    }

    /// The inner error says why the swap could not happen after all; nothing has changed then.
    pub(super) fn swap_in(
        &mut self,
        record: &CopyRecord,
        build: Build,
    ) -> Result<Result<Written, &'static str>, Problem> {
        let outcome = self.build_and_rename(record, build);
        match (outcome, self.maintenance().and_then(|it| Ok(self.remove_siblings(it)?))) {
            (Ok(Ok(mut written)), Err(failure)) => {
                let warning = Code::NotCleanedUp
                    .warning(format!("the replaced database could not be dropped: {}", failure.message));
                written
                    .warnings
                    .push(warning.help("drop the database whose name starts with bokashi_old_, or copy again"));
                Ok(Ok(written))
            }
            (outcome, _) => outcome,
        }
    }

    fn maintenance(&self) -> Result<&Session, Problem> {
        self.maintenance
            .as_ref()
            .ok_or_else(|| Code::CannotConnect.error("cannot connect to the `postgres` database again"))
    }

    fn fill(&self, session: &Session, record: &CopyRecord, build: Build) -> Result<Written, Problem> {
        WalWriter::woken_through(self.maintenance.as_ref(), |wal_writer| {
            let site = Site::hidden_database(session, wal_writer)?;
            let first_transaction = current_transaction(session)?;
            let mut written = build(&site)?;
            self.seal(session, record, &[], first_transaction)?;
            written.warnings.extend(self.carry_settings(&site)?);
            Ok(written)
        })
    }

    /// For a role that may have only one connection. It gives up its lock meanwhile, so another copy may step in.
    fn fill_on_one_connection(&mut self, name: &str, record: &CopyRecord, build: Build) -> Result<Written, Problem> {
        let query = format!("oid::bigint from pg_database where datname = {}", literal(name));
        let created: Option<u32> = self.maintenance()?.value(&query)?;
        self.maintenance = None;
        let written =
            Session::open(&self.info.with_database(name)).and_then(|session| self.fill(&session, record, build));
        let again = maintenance_session(&self.info, Session::try_open);
        again.iter().try_for_each(|session| self.lock(session))?;
        self.maintenance = again;
        match self.maintenance()?.value::<Option<u32>>(&query)? == created {
            true => written,
            false => Err(Code::ChangedMeanwhile
                .error("another copy to this database ran meanwhile")
                .help("run this one again")),
        }
    }

    fn build_and_rename(
        &mut self,
        record: &CopyRecord,
        build: Build,
    ) -> Result<Result<Written, &'static str>, Problem> {
        let [incoming, outgoing] = self.siblings(self.maintenance()?)?;
        let warning = match self.create(self.maintenance()?, &incoming) {
            Err(_) if self.existing.is_some() => return Ok(Err(NO_SIBLING)),
            created => created?,
        };
        let mut written = match Session::try_open(&self.info.with_database(&incoming))? {
            Ok(session) => self.fill(&session, record, build)?,
            Err(_) if self.existing.is_some() => return Ok(Err(NO_SIBLING)),
            Err(failure) if failure.is(&SqlState::TOO_MANY_CONNECTIONS) => {
                self.fill_on_one_connection(&incoming, record, build)?
            }
            Err(failure) => {
                return Err(
                    Problem::from(failure).help(format!("create the database `{}` first", self.info.database()))
                );
            }
        };
        written.warnings.extend(warning);

        let maintenance = self.maintenance()?;
        let rename = |from: &str, to: &str| format!("alter database {} rename to {};", ident(from), ident(to));
        let mut renames = rename(&incoming, self.info.database());
        if let Some(before) = &self.existing {
            let now = Existing::read(&Session::open(&self.info)?, &self.contents)?;
            let oids = |existing: &Existing| existing.objects.iter().map(|object| object.oid).collect::<Vec<_>>();
            if oids(&now) != oids(before) || now.database.schemas.len() != before.database.schemas.len() {
                return Ok(Err(GAINED_OBJECTS));
            }
            renames.insert_str(0, &rename(self.info.database(), &outgoing));
        }
        // A rename that still finds our closed sessions sleeps for 100 ms.
        for database in [&incoming, self.info.database()] {
            is_in_use(maintenance, database)?;
        }
        // Statements that are sent together form one transaction.
        match maintenance.execute(&renames) {
            Ok(()) => Ok(Ok(written)),
            Err(failure) if failure.is(&SqlState::OBJECT_IN_USE) && self.existing.is_some() => Ok(Err(IN_USE)),
            Err(failure) => Err(Problem::from(failure).within("cannot rename the copy into place")),
        }
    }

    /// Like the database that it replaces, or else like the source. Warns if it cannot be.
    fn create(&self, maintenance: &Session, name: &str) -> Result<Option<Problem>, Problem> {
        let replaced = self.existing.as_ref().map(|existing| &existing.database);
        let owner = replaced.map(|database| format!("owner {}", ident(&database.owner))).unwrap_or_default();
        let create = |options: &str| {
            maintenance.execute(&format!("create database {} template template0 {owner} {options}", ident(name)))
        };
        let model = replaced.or(self.contents.source.as_ref().map(|source| &source.database));
        match create(&model.map(|it| locale_options(it, maintenance.version >= 15_00_00)).unwrap_or_default()) {
            Ok(()) => Ok(None),
            Err(failure) => {
                // Only its own encoding is sure to hold the source's bytes, and the locale C goes with any.
                let encoding = model.map(|it| format!("encoding {}", literal(&it.encoding))).unwrap_or_default();
                create(&encoding)
                    .or_else(|_| create(&format!("{encoding} locale 'C'")))
                    .or_else(|_| create(""))
                    .map_err(|failure| Problem::from(failure).within("cannot create the database"))?;
                Ok(Some(Code::NotCopied.warning(format!("the copy has another locale: {}", failure.message))))
            }
        }
    }
}

fn locale_options(database: &Database, knows_providers: bool) -> String {
    let locale = literal(database.locale.as_deref().unwrap_or_default());
    let provider = match database.provider {
        Some('i') => {
            let rules = database.rules.as_ref().map(|it| format!("icu_rules {}", literal(it))).unwrap_or_default();
            format!("locale_provider icu icu_locale {locale} {rules}")
        }
        Some('b') => format!("locale_provider builtin builtin_locale {locale}"),
        _ if knows_providers => "locale_provider libc".into(),
        _ => String::new(),
    };
    format!(
        "encoding {} lc_collate {} lc_ctype {} {provider}",
        literal(&database.encoding),
        literal(&database.collate),
        literal(&database.ctype)
    )
}
