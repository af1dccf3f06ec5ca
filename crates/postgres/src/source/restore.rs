//! Builds the source's structure in another database, around its rows.

use std::collections::BTreeSet;

use bokashi_policy::{Code, Problem, listed};
use tokio_postgres::error::SqlState;

use super::catalog::Oid;
use super::load_order::LoadOrder;
use super::script::{Entry, SETTING, Script};
use super::scrub::{Partitioning, Secrets};
use super::sequences::Sequences;
use super::{Copy, Source};
use crate::connect::{Charset, UTF8};
use crate::destination::{CopyRecord, Destination, Site, Written};
use crate::{ident, literal};
use bokashi_connector::{Monitor, Progress, parallel};

/// Entries that hold secrets or samples of raw values.
const NEVER_RESTORED: [&str; 3] = ["USER MAPPING", "SUBSCRIPTION", "STATISTICS DATA"];
/// Entries that may need a superuser, and that no row needs.
const DISPENSABLE: [&str; 5] =
    ["EVENT TRIGGER", "PUBLICATION", "PUBLICATION TABLE", "PUBLICATION TABLES IN SCHEMA", "SECURITY LABEL"];
/// Such as `pg_stat_statements`. A function's body leaves no record of what it needs, and fails only when it is called.
const UNUSED_EXTENSIONS: &str = "array(select extname from pg_extension e where extconfig is null and not exists (
    select from pg_depend member
    join pg_depend used on (used.refclassid, used.refobjid) = (member.classid, member.objid) and used.deptype = 'n'
    left join pg_rewrite r on (used.classid, used.objid) = (r.tableoid, r.oid)
    where (member.refclassid, member.refobjid, member.deptype) = (e.tableoid, e.oid, 'e') and not exists (
        select from pg_depend own where own.deptype = 'e' and own.refobjid = e.oid and own.objid in (used.objid, r.ev_class)
    )
))";
/// What CHECKs, indexes and materialized views compute depends on these. The dump qualifies every name, but the bodies
/// of the user's functions may not.
const AMBIENT_SETTINGS: &str = "array(select json_build_array(name, case name
        when 'search_path' then array_to_string(array(select quote_ident(unnest(current_schemas(false)))), ', ')
        else reset_val end)
    from pg_settings where name in ('search_path', 'TimeZone', 'DateStyle', 'IntervalStyle', 'default_text_search_config'))";

/// All of a database but its rows.
pub struct Structure {
    pub(super) script: Script,
    pub(super) order: LoadOrder,
    pub(super) partitioning: Partitioning,
    pub(super) sequences: Sequences,
    pub(super) ambient_settings: Vec<(String, String)>,
    unused_extensions: Vec<String>,
    pub warnings: Vec<Problem>,
}

pub(super) struct Restoration<'a> {
    pub copy: &'a Copy<'a>,
    pub structure: &'a Structure,
    large_objects: Vec<Oid>,
    after: &'a [(String, String)],
    pub progress: Progress<'a>,
}

impl Source {
    /// Refreshing such a view would fetch raw rows into the copy.
    pub(super) fn reads_foreign_rows(&self, statement: &str) -> bool {
        let Some(view) = statement.strip_prefix("REFRESH MATERIALIZED VIEW ") else { return false };
        !self.relations().iter().any(|it| it.kind == 'm' && !it.reads_foreign_rows && view == format!("{};", it.sql()))
    }

    pub fn structure(&self, secrets: &Secrets) -> Result<Structure, Problem> {
        self.lock()?;
        let (sequences, warning) = Sequences::read(self)?;
        let mut script = self.dump(&sequences)?;
        let order = LoadOrder::of(&script);
        let (partitioning, changes) = self.scrub(&mut script, secrets)?;
        Ok(Structure {
            script,
            order,
            partitioning,
            sequences,
            ambient_settings: self.session.value(AMBIENT_SETTINGS)?,
            unused_extensions: self.session.value(UNUSED_EXTENSIONS)?,
            warnings: warning.into_iter().chain(changes).collect(),
        })
    }
}

impl Structure {
    /// The entries that follow the rows: those up to the last index, and the rest.
    pub(super) fn after_rows(&self) -> (&[Entry], &[Entry]) {
        let entries = self.script.sections().1;
        entries
            .split_at(entries.iter().rposition(|it| is_index(it) || it.kind == "INDEX ATTACH").map_or(0, |at| at + 1))
    }

    fn is_dispensable(&self, entry: &Entry) -> bool {
        DISPENSABLE.contains(&&*entry.kind)
            || (entry.kind == "EXTENSION" && self.unused_extensions.contains(&entry.name))
    }

    /// The failures after which a copy goes on without the entry.
    pub(super) fn tolerated(&self, entry: &Entry) -> &'static [SqlState] {
        match entry.kind.as_str() {
            // The second is for what belongs to an object that was left out.
            _ if self.is_dispensable(entry) || entry.kind == "COMMENT" => {
                &[SqlState::INSUFFICIENT_PRIVILEGE, SqlState::UNDEFINED_OBJECT]
            }
            // Without a permissive policy its roles see less; without a restrictive one, more.
            "POLICY" if !is_restrictive(entry) => &[SqlState::UNDEFINED_OBJECT],
            "INDEX ATTACH" if self.partitioning.has_detached => &[SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE],
            // It is enabled or disabled in a partition that now stands apart.
            "TRIGGER" if self.partitioning.has_detached => &[SqlState::UNDEFINED_OBJECT],
            "SCHEMA" => &[SqlState::DUPLICATE_SCHEMA],
            _ => &[],
        }
    }
}

impl Copy<'_> {
    /// The result has the rows of each relation, by position.
    pub fn restore(
        &self,
        structure: &Structure,
        destination: Destination,
        (record, after): (&CopyRecord, &[(String, String)]),
        Monitor { progress, final_check }: Monitor,
    ) -> Result<Written, Problem> {
        let large_objects = self.large_objects(record.tier == "raw")?;
        let restoration = Restoration { copy: self, structure, large_objects, after, progress };
        destination.write(record, &|site| restoration.build(site).and_then(|written| final_check().map(|()| written)))
    }
}

fn is_rights(entry: &Entry) -> bool {
    ["ACL", "DEFAULT ACL"].contains(&&*entry.kind)
}

/// These are created last, so that they do not fire on the rest.
pub(super) fn is_event_trigger(entry: &Entry) -> bool {
    entry.kind == "EVENT TRIGGER" || entry.name.starts_with("EVENT TRIGGER ")
}

pub(super) fn is_structure(entry: &&Entry) -> bool {
    !is_rights(entry) && !is_event_trigger(entry) && !NEVER_RESTORED.contains(&&*entry.kind)
}

fn is_index(entry: &Entry) -> bool {
    ["INDEX", "CONSTRAINT"].contains(&&*entry.kind)
}

fn is_restrictive(policy: &Entry) -> bool {
    policy.statements.iter().any(|it| it.contains(" AS RESTRICTIVE "))
}

fn cannot_create(entry: &Entry) -> impl Fn(Problem) -> Problem {
    |problem| problem.within(format!("cannot create the {} `{}`", entry.kind.to_lowercase(), entry.name))
}

/// What the destination would not take.
#[derive(Default)]
struct Refused {
    objects: Vec<String>,
    /// Why owners, grants, policies and comments were refused.
    reasons: BTreeSet<String>,
}

impl Restoration<'_> {
    fn build(&self, site: &Site) -> Result<Written, Problem> {
        let Structure { script, sequences, partitioning, .. } = self.structure;
        let (before_rows, (indexes, rest), mut refused) =
            (script.sections().0, self.structure.after_rows(), Refused::default());
        self.check_encoding(site)?;
        self.prepare(site)?;
        self.create_all(site, before_rows, &mut refused)?;
        self.adopt_settings(site)?;
        self.try_late_entries(site)?;

        let ownership = self.copy.copy_large_objects(&self.large_objects, site.session);
        let ownership = ownership.map_err(|failure| Problem::from(failure).within("cannot copy a large object"))?;
        site.session.execute(&sequences.positions())?;
        site.session.execute(&partitioning.creations())?;
        let rows = self.load(site)?;
        let attachments = partitioning.after_rows(site.session)?;
        self.create_all(site, indexes, &mut refused)?;
        site.session.execute(&attachments)?;
        self.create_all(site, rest, &mut refused)?;
        let cramped = sequences.avoid_masked_keys(self.copy.source, &self.copy.tables, site.session)?;
        // The scripts need the rights that this role may be about to give away.
        site.run_scripts(self.after)?;
        self.adopt_settings(site)?;
        self.hand_over(site, &ownership, &mut refused)?;

        let left_out = Code::NotCopied
            .warning(format!("not copied, since this role may not create them: {}", refused.objects.join(", ")));
        let lost = format!("some owners, grants, policies or comments were not kept: {}", listed(&refused.reasons));
        let help = "create those roles there, or connect as a role that may act for them";
        let warnings = [
            cramped,
            (!refused.objects.is_empty())
                .then(|| left_out.help("to keep them, connect to the destination as a superuser")),
            (!refused.reasons.is_empty()).then(|| Code::NotCopied.warning(lost).help(help)),
        ];
        Ok(Written { rows, warnings: warnings.into_iter().flatten().collect() })
    }

    /// Indexes that stand together are built side by side.
    fn create_all(&self, site: &Site, entries: &[Entry], refused: &mut Refused) -> Result<(), Problem> {
        let entries = Vec::from_iter(entries.iter().filter(is_structure));
        entries.chunk_by(|one, next| is_index(one) && is_index(next)).try_for_each(|run| match run {
            [entry] => self.create(site, entry, refused),
            indexes => self.share(
                site,
                indexes.to_vec(),
                |_| Some(()),
                |site, (), entry| self.create(site, entry, &mut Refused::default()),
            ),
        })
    }

    /// Owners and grants come after the rest, since they may take this role's own rights away.
    fn hand_over(&self, site: &Site, ownership: &[String], refused: &mut Refused) -> Result<(), Problem> {
        let entries = || self.structure.script.entries.iter().filter(|it| !NEVER_RESTORED.contains(&&*it.kind));
        let owners = entries().filter(|entry| !is_event_trigger(entry)).flat_map(|entry| &entry.ownership);
        let grants = entries().filter(|entry| is_rights(entry)).flat_map(|entry| &entry.statements);
        let mut rights: Vec<&String> = owners.chain(ownership).chain(grants).collect();
        // Else applying to the source would change what someone sees in the copy.
        let own_roles: Vec<String> =
            self.copy.source.own.roles.iter().map(|role| format!(" TO {}", ident(role))).collect();
        rights.retain(|statement| {
            let statement = statement.trim_end_matches(';').trim_end_matches(" WITH GRANT OPTION");
            !own_roles.iter().any(|role| statement.ends_with(role))
        });
        // A new owner needs CREATE on the schema, which a later statement may give it.
        let again = Vec::from_iter(grant(site, &rights)?.into_iter().map(|(statement, _)| statement));
        let mut failed = grant(site, &again)?;
        for entry in entries().filter(|entry| is_event_trigger(entry)) {
            self.create(site, entry, refused)?;
            failed.extend(grant(site, &Vec::from_iter(&entry.ownership))?);
        }
        refused.reasons.extend(failed.into_iter().map(|(_, reason)| reason));
        Ok(())
    }

    fn check_encoding(&self, site: &Site) -> Result<(), Problem> {
        let from = &self.copy.source.session.encoding;
        let mut entries = self.structure.script.entries.iter().filter(|_| from != UTF8 && !self.keeps_encoding(site));
        entries.find(|it| it.statements.iter().any(|it| Charset::is_untranslatable(it))).map_or(Ok(()), |entry| {
            let problem = Code::InvalidValue
                .error(format!("it holds bytes of {from} that are no character in {}", site.session.encoding));
            Err(cannot_create(entry)(problem.help("copy to a new database, which gets the source's encoding")))
        })
    }

    fn prepare(&self, site: &Site) -> Result<(), Problem> {
        // A newer pg_dump sets what an older server does not know; and our lock timeout and encoding stay.
        let settings = self.structure.script.preamble.iter().filter_map(|it| it.strip_prefix("SET "));
        for setting in settings.filter(|it| !it.starts_with("lock_timeout") && !it.starts_with("client_encoding")) {
            site.attempt(&site.set(setting), &[SqlState::UNDEFINED_OBJECT])?;
        }
        self.adopt_settings(site)
    }

    /// A setting may name what the server lacks, or what is not created yet.
    fn adopt_settings(&self, site: &Site) -> Result<(), Problem> {
        for (name, value) in &self.structure.ambient_settings {
            let set =
                format!("select pg_catalog.set_config({}, {}, {})", literal(name), literal(value), site.is_transaction);
            site.attempt(&set, &[SqlState::INVALID_PARAMETER_VALUE])?;
        }
        Ok(())
    }

    /// Some entries that follow the rows can fail for what the destination has or lacks. Then no row need move.
    fn try_late_entries(&self, site: &Site) -> Result<(), Problem> {
        for entry in &self.structure.script.entries {
            let (fatal, help) = match entry.kind.as_str() {
                "POLICY" if is_restrictive(entry) => {
                    (SqlState::UNDEFINED_OBJECT, "create that role on the destination's server")
                }
                "PUBLICATION" | "EVENT TRIGGER" => {
                    (SqlState::DUPLICATE_OBJECT, "rename the one that the destination has")
                }
                _ => continue,
            };
            let statements = site.session.sendable(&entry.statements.concat())?.into_owned();
            let outcome = site.in_transaction(|| Ok(site.session.aside(|| site.session.execute(&statements))))?;
            if let Some(failure) = outcome.err().filter(|failure| failure.is(&fatal)) {
                return Err(cannot_create(entry)(Problem::from(failure).help(help)));
            }
        }
        Ok(())
    }

    fn create(&self, site: &Site, entry: &Entry, refused: &mut Refused) -> Result<(), Problem> {
        if entry.kind == SETTING {
            let settings = entry.statements.iter().map(|it| site.set(it.trim_start_matches("SET ")));
            return Ok(site.session.execute(&String::from_iter(settings))?);
        }
        let (is_dispensable, tolerated) = (self.structure.is_dispensable(entry), self.structure.tolerated(entry));
        // The comment on an extension is the extension's own, so nothing is lost.
        let is_loss =
            !["SCHEMA", "INDEX ATTACH", "TRIGGER"].contains(&&*entry.kind) && !entry.name.starts_with("EXTENSION ");
        for statement in entry.statements.iter().filter(|statement| !self.copy.source.reads_foreign_rows(statement)) {
            match site.attempt(statement, tolerated).map_err(cannot_create(entry))? {
                Some(_) if is_dispensable => {
                    refused.objects.push(format!("{} `{}`", entry.kind.to_lowercase(), entry.name));
                    break;
                }
                failure => refused.reasons.extend(failure.filter(|_| is_loss).map(|it| it.message)),
            }
        }
        Ok(())
    }

    /// Does the jobs on as many sessions as the site allows and the servers have room for, each with its own `state`.
    pub fn share<J: Send, S>(
        &self,
        site: &Site,
        jobs: Vec<J>,
        state: impl Fn(bool) -> Option<S> + Sync,
        work: impl Fn(&Site, &S, J) -> Result<(), Problem> + Sync,
    ) -> Result<(), Problem> {
        let workers = site.sessions.min(jobs.len());
        parallel::drain(jobs, workers, |is_first, jobs| {
            let own = (!is_first).then(|| site.spare_session()).flatten();
            let Some(state) = (is_first || own.is_some()).then(|| state(is_first)).flatten() else { return Ok(()) };
            let site = own.as_ref().map_or(*site, |session| Site { session, ..*site });
            own.iter().try_for_each(|_| self.prepare(&site))?;
            for job in jobs {
                work(&site, &state, job)?;
            }
            Ok(())
        })
    }
}

/// Tries the statements together, and one by one if a role is missing or out of reach. Gives those that were refused,
/// and why.
fn grant<'a>(site: &Site, statements: &[&'a String]) -> Result<Vec<(&'a String, String)>, Problem> {
    const TOLERATED: [SqlState; 7] = [
        SqlState::FEATURE_NOT_SUPPORTED,
        SqlState::UNDEFINED_OBJECT,
        SqlState::UNDEFINED_FUNCTION,
        SqlState::UNDEFINED_TABLE,
        SqlState::INSUFFICIENT_PRIVILEGE,
        SqlState::INVALID_PARAMETER_VALUE,
        SqlState::INVALID_GRANT_OPERATION,
    ];
    let mut refused = Vec::new();
    for batch in statements.chunks(100) {
        if site.attempt(&batch.iter().map(|it| it.as_str()).collect::<String>(), &TOLERATED)?.is_none() {
            continue;
        }
        for &statement in batch {
            // A serial column's sequence follows its table's owner, and refuses one of its own.
            let refusal =
                site.attempt(statement, &TOLERATED)?.filter(|failure| !failure.is(&SqlState::FEATURE_NOT_SUPPORTED));
            refused.extend(refusal.map(|failure| (statement, failure.message)));
        }
    }
    Ok(refused)
}
