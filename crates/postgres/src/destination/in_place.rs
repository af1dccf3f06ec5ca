//! The slower path: drop and rebuild inside the destination, in one transaction.

use std::collections::BTreeSet;

use bokashi_policy::{Code, Problem, listed};

use super::inventory::{Existing, Object};
use super::marker::{CopyRecord, current_transaction};
use super::publications::Membership;
use super::{Build, COPIED_LARGE_OBJECT, Destination, Overwrite, Site, Written};
use crate::connect::{Failure, Session};
use crate::{ident, joined, literal};

impl Destination {
    pub(super) fn write_in_place(&self, record: &CopyRecord, build: Build) -> Result<Written, Problem> {
        let session = Session::open(&self.info)?;
        // Lets the server notice a killed copy, and free its locks. Some servers lack the setting.
        let _ = (!session.is_pooled()).then(|| session.execute("set client_connection_check_interval = '1s'"));
        session.execute(&format!(
            "begin isolation level read committed; set local search_path = ''; select pg_advisory_xact_lock({})",
            self.lock_number()
        ))?;
        let existing = Existing::read(&session, &self.contents)?;
        self.check_overwrite(&existing)?;
        let memberships = Membership::all(&session)?;
        self.clear(&session, &existing).map_err(|problem| problem.within(&self.info))?;
        let memberships = Membership::lost(memberships, &session)?;
        let (earlier, site) = (Object::all(&session)?, Site::transaction(&session));
        let mut written = build(&site)?;
        for membership in memberships {
            written.warnings.extend(membership.restore(&site)?);
        }
        self.seal(&session, record, &earlier, current_transaction(&session)?)?;
        written.warnings.extend(self.carry_settings(&site)?);
        session.execute("commit")?;
        Ok(written)
    }

    fn clear(&self, session: &Session, existing: &Existing) -> Result<(), Problem> {
        let erases_all = self.overwrite == Overwrite::Everything;
        let replaced =
            if erases_all { existing.database.schemas.clone() } else { existing.replaced(&self.contents.schemas) };
        let kept: Vec<&String> = existing.database.schemas.iter().filter(|schema| !replaced.contains(schema)).collect();
        let loose = joined(existing.others().filter(|it| it.schema.is_none()).map(|it| it.oid));
        let attachments = || if erases_all { Ok(BTreeSet::new()) } else { attachments(session, &kept, &loose) };
        let before = attachments()?;

        let is_doomed = |object: &&Object| erases_all || object.is_replaceable;
        let drops = existing.objects.iter().filter(is_doomed).map(|object| {
            let kind = match object.kind.as_str() {
                "statistics object" => "statistics",
                "foreign-data wrapper" => "foreign data wrapper",
                kind => kind,
            };
            format!("drop {kind} if exists {} cascade;", object.identity)
        });
        session.execute(&drops.collect::<String>())?;
        // Extensions stay, as this role may be unable to install them again. So do their schemas,
        // and `public`, which a dump takes for granted.
        let occupied: Vec<String> = session
            .value("array(select nspname from pg_namespace where oid in (select extnamespace from pg_extension))")?;
        let emptied = replaced.iter().filter(|schema| *schema != "public" && !occupied.contains(schema));
        session
            .execute(&emptied.map(|schema| format!("drop schema {} cascade;", ident(schema))).collect::<String>())?;
        session.execute(&format!(
            "select count(lo_unlink(oid)) from pg_largeobject_metadata
            where {erases_all} or obj_description(oid, 'pg_largeobject') = {}",
            literal(COPIED_LARGE_OBJECT)
        ))?;
        if self.contents.schemas.iter().any(|schema| schema == "public")
            && !existing.database.schemas.iter().any(|schema| schema == "public")
        {
            session.execute("create schema public")?;
        }

        let lost = listed(before.difference(&attachments()?));
        if lost.is_empty() {
            return Ok(());
        }
        let help = format!(
            "drop them and create them again after the copy, or pass `--destroy {}` to erase the whole database",
            self.info.database()
        );
        Err(Code::UnsafeDestination
            .error(format!("these depend on the earlier copy, and would be dropped with it: {lost}"))
            .help(help))
    }
}

fn attachments(session: &Session, schemas: &[&String], oids: &str) -> Result<BTreeSet<String>, Failure> {
    let schemas = format!("array[{}]::name[]", joined(schemas.iter().map(|schema| literal(schema))));
    let query = include_str!("sql/attachments.sql").replace("OIDS", &format!("'{{{oids}}}'::oid[]"));
    session.value(&format!("array({})", query.replace("SCHEMAS", &schemas)))
}
