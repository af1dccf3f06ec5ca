//! The fast path: load a sibling database in parallel, and swap it in by two renames.

use std::time::Duration;

use bokashi_policy::Problem;
use tokio_postgres::error::SqlState;

use super::inventory::{Database, Existing};
use super::wal_writer::WalWriter;
use super::{Build, Destination, Site, Written};
use crate::postgres::connect::{Failure, Session};
use crate::postgres::{ident, literal};

pub(super) const IN_USE: &str = "other sessions are connected to it";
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
        &self,
        maintenance: &Session,
        tier: &str,
        build: Build,
    ) -> Result<Result<Written, &'static str>, Problem> {
        let outcome = self.build_and_rename(maintenance, tier, build);
        match (outcome, self.remove_siblings(maintenance)) {
            (Ok(Ok(mut written)), Err(failure)) => {
                let warning =
                    Problem::warning(format!("the replaced database could not be dropped: {}", failure.message));
                written
                    .warnings
                    .push(warning.help("drop the database whose name starts with bokashi_old_, or copy again"));
                Ok(Ok(written))
            }
            (outcome, _) => outcome,
        }
    }

    fn build_and_rename(
        &self,
        maintenance: &Session,
        tier: &str,
        build: Build,
    ) -> Result<Result<Written, &'static str>, Problem> {
        let [incoming, outgoing] = self.siblings(maintenance)?;
        let warning = self.create(maintenance, &incoming)?;
        let session = Session::open(&self.info.with_database(&incoming))?;
        let mut written = WalWriter::woken_through(maintenance, |it| build(&Site::hidden_database(&session, it)?))?;
        written.warnings.extend(warning);
        self.seal(&session, tier, &[])?;
        drop(session);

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
        let model = replaced.or(self.contents.source.as_ref().map(|(source, _)| source));
        let is_recent = maintenance.value::<bool>("current_setting('server_version_num')::integer >= 150000")?;
        match create(&model.map(|database| locale_options(database, is_recent)).unwrap_or_default()) {
            Ok(()) => Ok(None),
            Err(failure) => {
                create("").map_err(|failure| Problem::from(failure).within("cannot create the database"))?;
                Ok(Some(Problem::warning(format!(
                    "the copy has its server's default encoding and locale: {}",
                    failure.message
                ))))
            }
        }
    }
}

fn locale_options(database: &Database, knows_providers: bool) -> String {
    let locale = literal(database.locale.as_deref().unwrap_or_default());
    let provider = match database.provider {
        Some('i') => format!("locale_provider icu icu_locale {locale}"),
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
