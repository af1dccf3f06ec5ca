//! Builds a masked copy of the source in another database: structure, rows, indexes, rights.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bokashi_mask::Mask;
use bokashi_policy::{Problem, listed};
use tokio_postgres::error::SqlState;

use super::script::{Entry, Script};
use super::sequences::Sequences;
use super::subset::Kept;
use super::{MaskedTable, Selection, Source};
use crate::postgres::connect::Session;
use crate::postgres::destination::{Contents, Destination, Site, Written};
use crate::postgres::{ident, joined, literal};
use crate::{Progress, parallel};

const CHUNK_BYTES: usize = 256 << 10;
/// Below this, making a fresh file to freeze rows into costs more than it saves.
const FREEZE_BYTES: u64 = 1 << 20;
/// Entries that hold secrets or samples of raw values.
const NEVER_RESTORED: [&str; 3] = ["USER MAPPING", "SUBSCRIPTION", "STATISTICS DATA"];

/// The rows to copy, with their masks.
pub struct Copy<'a> {
    pub(super) source: &'a Source,
    pub(super) tables: &'a [MaskedTable<'a>],
    pub(super) kept: Vec<Kept>,
}

struct Restoration<'a> {
    copy: &'a Copy<'a>,
    before_rows: Script,
    after_rows: Script,
    sequences: Sequences,
    search_path: String,
    progress: Progress<'a>,
}

impl Source {
    /// Refuses what `Copy::restore` would refuse at its start, and gives its warnings.
    pub fn check_restorable(&self) -> Result<Option<Problem>, Problem> {
        self.check_pg_dump()?;
        Sequences::read(self).map(|(_, warning)| warning)
    }

    /// Locks the source, and picks the rows of the tables.
    pub fn copy<'a>(&'a self, tables: &'a [MaskedTable<'a>], selection: &Selection) -> Result<Copy<'a>, Problem> {
        self.lock()?;
        Ok(Copy { source: self, tables, kept: self.kept_rows(selection)? })
    }

    /// What a copy of it puts in a database.
    pub fn contents(&self) -> Result<Contents, Problem> {
        let copied = self.relations().iter().map(|it| (it.schema.clone(), it.name.clone()));
        let relations = copied.chain(self.own.dependents.iter().cloned()).collect();
        Contents::of(&self.session, self.schemas()?, relations, self.plant_flag()?).map_err(Problem::from)
    }
}

impl Copy<'_> {
    /// Whether some of the relation's rows are left out.
    pub fn is_partial(&self, relation: usize) -> bool {
        matches!(self.kept[relation], Kept::Some(_))
    }

    /// The result has the rows of each relation, by position.
    pub fn restore(&self, destination: Destination, tier: &str, progress: Progress) -> Result<Written, Problem> {
        let source = self.source;
        let (sequences, _) = Sequences::read(source)?;
        let dumps = parallel::ordered(
            ["pre-data", "post-data"].into_iter(),
            |section| source.dump(section, &sequences),
            |it| it.collect::<Result<Vec<_>, _>>(),
        );
        let mut dumps = dumps?.into_iter();
        let restoration = Restoration {
            copy: self,
            before_rows: dumps.next().unwrap_or_default(),
            after_rows: dumps.next().unwrap_or_default(),
            sequences,
            search_path: source.session.value("current_setting('search_path')")?,
            progress,
        };
        destination.write(tier, &|site| restoration.build(site))
    }
}

impl Restoration<'_> {
    fn build(&self, site: &Site) -> Result<Written, Problem> {
        let entries = || {
            self.before_rows
                .entries
                .iter()
                .chain(&self.after_rows.entries)
                .filter(|it| !NEVER_RESTORED.contains(&&*it.kind))
        };
        let is_rights = |entry: &Entry| ["ACL", "DEFAULT ACL"].contains(&&*entry.kind);
        // Created last, so that they do not fire on the rest.
        let is_event_trigger =
            |entry: &Entry| entry.kind == "EVENT TRIGGER" || entry.name.starts_with("EVENT TRIGGER ");
        let is_structure =
            |entry: &&Entry| !is_rights(entry) && !is_event_trigger(entry) && !NEVER_RESTORED.contains(&&*entry.kind);
        let mut refused = BTreeSet::new();

        self.prepare(site)?;
        self.before_rows
            .entries
            .iter()
            .filter(is_structure)
            .try_for_each(|entry| self.create(site, entry, &mut refused))?;
        let rows = self.load(site)?;
        self.sequences.restore(site.session)?;
        let is_index = |entry: &Entry| ["INDEX", "CONSTRAINT"].contains(&&*entry.kind);
        let after_rows: Vec<&Entry> = self.after_rows.entries.iter().filter(is_structure).collect();
        for run in after_rows.chunk_by(|one, next| is_index(one) && is_index(next)) {
            match run {
                [entry] => self.create(site, entry, &mut refused)?,
                indexes => self.share(
                    site,
                    indexes.to_vec(),
                    |_| Ok(()),
                    |site, (), entry| self.create(site, entry, &mut BTreeSet::new()),
                )?,
            }
        }
        let mut warnings = Vec::from_iter(self.sequences.overtaken(self.copy.tables, site.session)?);

        // Owners and grants come after the rest, since they may take this role's own rights away.
        let owners = entries().filter(|entry| !is_event_trigger(entry)).flat_map(|entry| &entry.ownership);
        let mut rights: Vec<&String> =
            owners.chain(entries().filter(|entry| is_rights(entry)).flat_map(|entry| &entry.statements)).collect();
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
            self.create(site, entry, &mut refused)?;
            failed.extend(grant(site, &Vec::from_iter(&entry.ownership))?);
        }
        refused.extend(failed.into_iter().map(|(_, reason)| reason));
        let help = "create those roles there, or connect as a role that may act for them";
        let lost =
            Problem::warning(format!("some owners, grants, policies or comments were not kept: {}", listed(&refused)));
        warnings.extend((!refused.is_empty()).then(|| lost.help(help)));
        Ok(Written { rows, warnings })
    }

    fn prepare(&self, site: &Site) -> Result<(), Problem> {
        // A newer pg_dump sets what an older server does not know; and our lock timeout stays.
        let mut settings = self.before_rows.preamble.iter().filter(|setting| !setting.starts_with("SET lock_timeout"));
        settings.try_for_each(|setting| site.attempt(setting, &[SqlState::UNDEFINED_OBJECT]).map(drop))?;
        // The dump qualifies every name, but the bodies of the user's functions may not.
        Ok(site
            .session
            .execute(&format!("select pg_catalog.set_config('search_path', {}, false)", literal(&self.search_path)))?)
    }

    fn create(&self, site: &Site, entry: &Entry, refused: &mut BTreeSet<String>) -> Result<(), Problem> {
        let tolerated: &[SqlState] = match entry.kind.as_str() {
            "COMMENT" => &[SqlState::INSUFFICIENT_PRIVILEGE, SqlState::UNDEFINED_OBJECT],
            // Without a permissive policy its roles see less; without a restrictive one, more.
            "POLICY" if !entry.statements.iter().any(|it| it.contains(" AS RESTRICTIVE ")) => {
                &[SqlState::UNDEFINED_OBJECT]
            }
            "SCHEMA" => &[SqlState::DUPLICATE_SCHEMA],
            _ => &[],
        };
        let within = |problem: Problem| {
            problem.within(format!("cannot create the {} `{}`", entry.kind.to_lowercase(), entry.name))
        };
        // The comment on an extension is the extension's own, so nothing is lost.
        let is_loss = entry.kind != "SCHEMA" && !entry.name.starts_with("EXTENSION ");
        for statement in entry.statements.iter().filter(|statement| !self.reads_foreign_rows(statement)) {
            refused.extend(
                site.attempt(statement, tolerated).map_err(within)?.filter(|_| is_loss).map(|failure| failure.message),
            );
        }
        Ok(())
    }

    /// Refreshing such a view would fetch raw rows into the copy.
    fn reads_foreign_rows(&self, statement: &str) -> bool {
        let Some(view) = statement.strip_prefix("REFRESH MATERIALIZED VIEW ") else { return false };
        !self
            .copy
            .source
            .relations()
            .iter()
            .any(|it| it.kind == 'm' && !it.reads_foreign_rows && view == format!("{};", it.sql()))
    }

    /// Does the jobs on as many sessions as the site allows, each with its own `state`.
    fn share<J: Send, S>(
        &self,
        site: &Site,
        jobs: Vec<J>,
        state: impl Fn(bool) -> Result<S, Problem> + Sync,
        work: impl Fn(&Site, &S, J) -> Result<(), Problem> + Sync,
    ) -> Result<(), Problem> {
        let workers = site.sessions.min(jobs.len());
        parallel::drain(jobs, workers, |is_first, jobs| {
            let own = (!is_first).then(|| site.another_session()).transpose()?;
            let site = own.as_ref().map_or(*site, |session| Site { session, ..*site });
            own.iter().try_for_each(|_| self.prepare(&site))?;
            let state = state(is_first)?;
            for job in jobs {
                work(&site, &state, job)?;
            }
            Ok(())
        })
    }

    fn load(&self, site: &Site) -> Result<Vec<u64>, Problem> {
        let source = self.copy.source;
        let mut tables: Vec<&MaskedTable> = self.copy.tables.iter().collect();
        tables.sort_by_key(|table| std::cmp::Reverse(table.relation.bytes));
        let counts = Mutex::new(vec![0; source.relations().len()]);
        let reader = |is_first: bool| (!is_first).then(|| source.another_session()).transpose();
        self.share(site, tables, reader, |site, reader, table| {
            let rows = self
                .load_table(site, reader.as_ref().unwrap_or(&source.session), table)
                .map_err(|problem| problem.within(table.relation))?;
            counts.lock().unwrap_or_else(|poisoned| poisoned.into_inner())[table.index] = rows;
            Ok(())
        })?;
        Ok(counts.into_inner().unwrap_or_default())
    }

    fn load_table(&self, site: &Site, reader: &Session, table: &MaskedTable) -> Result<u64, Problem> {
        let source = self.copy.source;
        let is_rerouted = self.may_change_partition(table);
        let target = source.relations()[if is_rerouted { source.whole(table.index) } else { table.index }].sql();
        let freezes = !is_rerouted && table.relation.bytes >= FREEZE_BYTES && table.relation.extension_filter.is_none();
        if let Some(filter) = &table.relation.extension_filter {
            site.session.execute(&format!("delete from only {target} {filter}"))?;
        }
        let wire = table.best_wire();
        let copy = || {
            // Rows can be written frozen, which spares later passes, only into a file of this transaction.
            if freezes {
                site.session.execute(&format!("truncate only {target}"))?;
            }
            let names = joined(table.columns.iter().map(|column| ident(&column.name)));
            let names = if names.is_empty() { names } else { format!("({names})") };
            let mut writer = site
                .session
                .copy_in(&format!("copy {target} {names} from stdin (format {}, freeze {freezes})", wire.name()))?;
            writer.send(wire.frame().0.into())?;
            let reading = (reader, &self.copy.kept[table.index], self.progress);
            let send = |bytes: Vec<u8>| {
                site.wal_writer.inspect(|it| it.note(bytes.len()));
                Ok(writer.send(bytes)?)
            };
            let read = table.read(reading, (wire, CHUNK_BYTES), |rows| table.splice(rows), send)?;
            writer.send(wire.frame().1.into())?;
            match writer.finish()? {
                written if written == read => Ok(written),
                written => Err(Problem::error(format!("{read} rows were read, but {written} were stored"))),
            }
        };
        if freezes { site.in_transaction(copy) } else { copy() }
    }

    /// If a partition key is masked, rows go in through the whole table, which routes them.
    fn may_change_partition(&self, table: &MaskedTable) -> bool {
        let (catalog, relation) = (&self.copy.source.catalog, table.relation);
        let is_masked =
            |name: &str| relation.column(name).is_some_and(|column| table.treatments[column].mask != Mask::Keep);
        catalog.lineage(table.index).map(|ancestor| &catalog.relations[ancestor]).any(|ancestor| {
            let is_in_key = |number| ancestor.partition_key.iter().any(|part| [0, number].contains(part));
            ancestor.columns.iter().any(|column| is_in_key(column.number) && is_masked(&column.name))
        })
    }
}

/// Tries the statements together, and one by one if a role is missing or out of reach. Gives those that were refused,
/// and why.
fn grant<'a>(site: &Site, statements: &[&'a String]) -> Result<Vec<(&'a String, String)>, Problem> {
    const TOLERATED: [SqlState; 5] = [
        SqlState::FEATURE_NOT_SUPPORTED,
        SqlState::UNDEFINED_OBJECT,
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
