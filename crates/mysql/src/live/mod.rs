//! A database whose roles, grants and live masks bokashi governs. Its masked views are in a database beside it.

mod accounts;
mod definers;
mod guards;
mod obstacles;
mod prober;
mod probes;
mod read;
mod refusals;
mod statements;
mod store;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use accounts::Account;
use bokashi_access::{
    Audit, Change, FindingKind, Inventory, Model, Object, Observed, Path, Platform, StaleSession, State,
};
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::live::{self, AccessControl, ResolveMasks, View};
use bokashi_connector::trail::{Deed, Trail};
use bokashi_connector::{ColumnMask, MaskMismatches, digest, key, maskers};
use bokashi_mask::{Dialect, Key};
use bokashi_policy::{Code, Policy, Problem};
use read::Snapshot;
pub(crate) use store::{OWN_DATABASE, Store, key_path, read_key, record_if_kept};

use crate::connect::{Address, SQL_MODE, Session};
use crate::qualified;

const VIEW_SUFFIX: &str = "_masked";
/// Of a role, on MySQL.
const LONGEST_NAME: usize = 32;

pub(crate) struct Database<'p> {
    session: Session,
    address: Address,
    policy: &'p Policy,
    database: String,
    operator: Account,
    key: Path,
    tier_prefix: String,
}

impl<'p> Database<'p> {
    pub fn open(address: &Address, policy: &'p Policy) -> Result<Database<'p>, Problem> {
        let session = Session::open(address)?;
        let (database, operator) = (session.value("select database()")?, session.value("select current_user()")?);
        let (user, host) = operator.rsplit_once('@').unwrap_or((&operator, ""));
        let key = key_path(policy, &database)?;
        if key.schema == database || database == OWN_DATABASE {
            let problem = Code::InvalidPolicy
                .error(format!("a grant on all of `{database}` would open the key, or bokashi's own tables"));
            return Err(problem.help("give `key_table` a database of its own, and keep your tables out of `bokashi`"));
        }
        // A carrier's name adds up to 21 characters.
        let tier_prefix =
            format!("bk_{}_", if database.len() > 7 { digest(&database)[..7].into() } else { database.clone() });
        Ok(Database {
            operator: Account::new(user.into(), host.into()),
            session,
            address: address.clone(),
            policy,
            database,
            key,
            tier_prefix,
        })
    }

    fn view_schema(&self) -> String {
        format!("{}{VIEW_SUFFIX}", self.database)
    }

    fn lock_subject(&self) -> String {
        format!("apply {}", self.database)
    }

    /// The general log would record even a bound value.
    fn insert_key(&self, statement: &str, key: Option<&Key>) -> Result<(), Problem> {
        let (session, key) = (&self.session, key.cloned().map_or_else(key::drawn, Ok)?);
        let is_logged = session.value("select @@general_log and not @@sql_log_off")? == "1";
        if is_logged && session.execute("set session sql_log_off = on").is_err() {
            return Err(Code::PermissionDenied
                .error("the server's general log would record the masking key, and this login may not pause that log")
                .help("turn `general_log` off for this run"));
        }
        let inserted = session.change(statement, vec![key.expose().into()]);
        is_logged.then(|| session.execute("set session sql_log_off = off")).transpose()?;
        Ok(inserted.map(drop)?)
    }

    fn key_insert(&self) -> String {
        let [.., insert] = store::key_statements(&self.key);
        insert
    }
}

impl AccessControl for Database<'_> {
    fn platform(&self) -> Platform {
        Platform {
            dialect: Dialect::Mysql,
            view_schema_suffix: VIEW_SUFFIX,
            views_bind_tables: false,
            has_owners: false,
            // Any grant on a table shows its histograms, which hold raw values.
            has_column_grants: false,
            has_other_privileges: true,
            is_atomic: false,
            longest_name: LONGEST_NAME,
            table_privileges: &["SELECT", "INSERT", "UPDATE", "DELETE", "REFERENCES", "TRIGGER"],
            new_name: str::to_owned,
            ..Platform::default()
        }
    }

    fn tier_prefix(&self) -> String {
        self.tier_prefix.clone()
    }

    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn live::Snapshot + '_>, Inventory, Observed), Problem> {
        let (snapshot, mut inventory, observed) = self.snapshot()?;
        annotate(&mut inventory);
        Ok((Box::new(snapshot), inventory, observed))
    }

    fn wait_for_locks(&self, timeout: Duration) -> Result<(), Problem> {
        Ok(self.session.execute(&format!("set lock_wait_timeout = {}", timeout.as_secs().max(1)))?)
    }

    fn begin(&self, lock_timeout: Duration) -> Result<(), Problem> {
        if !self.session.lock(&self.lock_subject(), lock_timeout)? {
            return Err(Code::Locked
                .error("another `apply` is still at work here")
                .help("try again, or raise `--lock-timeout`"));
        }
        self.begin_anyway(lock_timeout)
    }

    fn begin_anyway(&self, lock_timeout: Duration) -> Result<(), Problem> {
        self.wait_for_locks(lock_timeout)
    }

    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem> {
        let key_insert = self.key_insert();
        for (done, statement) in statements.iter().enumerate() {
            let outcome = match *statement == key_insert {
                true => self.insert_key(statement, key),
                false => self.session.execute(statement).map_err(Problem::from),
            };
            outcome.map_err(|it| {
                it.within(format!("{done} of {} statements have run, and none rolls back", statements.len()))
            })?;
        }
        Ok(())
    }

    fn commit(&self) -> Result<(), Problem> {
        Ok(self.session.unlock(&self.lock_subject())?)
    }

    fn roll_back(&self) -> Result<(), Problem> {
        self.commit()
    }

    fn script(&self, statements: &[String]) -> Result<Vec<String>, Problem> {
        if statements.contains(&self.key_insert()) {
            return Err(live::key_in_script());
        }
        let (mut script, mut function) = (vec![format!("set names utf8mb4, sql_mode = '{SQL_MODE}'")], String::new());
        // The client would end a function at its first semicolon. Its view always follows it.
        for statement in statements {
            match statement.starts_with(guards::CREATE_FUNCTION) {
                true => function = format!("delimiter //\n{statement}//\ndelimiter ;\n"),
                false => script.push(std::mem::take(&mut function) + statement),
            }
        }
        Ok(script)
    }

    /// A session of MariaDB's keeps the grants of a role that it has set. Its tiers end at once.
    fn note_sessions(
        &self,
        _: &str,
        earlier: &[StaleSession],
        lost: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Vec<StaleSession>, Problem> {
        let open =
            self.session.rows("select id, user from information_schema.processlist where id <> connection_id()")?;
        let stale = open.into_iter().filter_map(|[id, login]| {
            Some(StaleSession {
                pid: id.parse().ok()?,
                roles: lost.get(&login)?.clone(),
                login,
                application: String::new(),
            })
        });
        let all = Vec::from_iter(earlier.iter().cloned().chain(stale));
        self.session.execute(&store::set_mark(&self.database, ("sessions", ""), &all, "null"))?;
        Ok(all)
    }

    fn end_session(&self, session: &StaleSession) -> Result<(), Problem> {
        Ok(self.session.execute(&format!("kill connection {}", session.pid))?)
    }

    fn recording(&self, deed: &Deed) -> Result<Vec<String>, Problem> {
        let first = if Store::read(&self.session, &self.database)?.exists { Vec::new() } else { store::creation() };
        Ok(first.into_iter().chain([store::add_to_trail(&self.database, deed)]).collect())
    }

    fn record(&self, deed: &Deed) -> Result<(), Problem> {
        self.recording(deed)?.iter().try_for_each(|statement| Ok(self.session.execute(statement)?))
    }

    fn trail(&self) -> Result<Trail, Problem> {
        Ok(Trail { events: store::events(&self.session, &self.database)?, ..Trail::default() })
    }

    fn elevate(&self, _: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        Err(Code::Unsupported
            .error("`elevate` and `on_request` are for PostgreSQL and Snowflake")
            .help("add the login to the role's `members`"))
    }

    fn may_read_key(&self) -> Result<bool, Problem> {
        Ok(!read_key(&self.session, &self.key).is_err_and(|failure| failure.is_denial()))
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        Ok(read_key(&self.session, &self.key)?)
    }

    fn store_key(&self, key: Option<&Key>) -> Result<(), Problem> {
        let [database, table, insert] = store::key_statements(&self.key);
        let emptying = format!("delete from {}", qualified(&self.key.schema, &self.key.name));
        self.execute(&[database, table, "begin".into(), emptying, insert, "commit".into()], key)
    }
}

impl live::Snapshot for Snapshot<'_> {
    /// The most revealing, if copies of several tiers share the database.
    fn copied_at(&self, model: &Model) -> Option<String> {
        let tiers = self.catalog.tables.iter().filter_map(|table| Some(&table.mark.as_ref()?.provenance.tier));
        tiers.min_by_key(|name| model.policy.tier(name).ok()).cloned()
    }

    fn expressions(&self, relation: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        let table = self.relation(relation);
        maskers(column_masks, |column, how| self.expression(table, &table.columns[column], how))
    }

    fn view(
        &self,
        model: &Model,
        observed: &Observed,
        (relation, _): (usize, &Path),
        by_tier: &[Vec<Option<String>>],
    ) -> View {
        self.masked_view(model, observed, relation, by_tier)
    }

    fn define_objects(&self, model: &Model, observed: &Observed, wanted: &mut State, _: ResolveMasks) -> Vec<Problem> {
        // A grant on a table is enough to enter its database.
        wanted.grants.retain(|object, _| !matches!(object, Object::Database(_) | Object::Schema(_)));
        self.probes.expected.replace(model.roles.iter().map(|role| role.name.clone()).collect());
        let findings = Audit::of(model, wanted, observed).findings.into_iter();
        self.above_masks.replace(findings.filter(|it| it.kind == FindingKind::Privileged).collect());
        self.refusals(model)
    }

    fn statements(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        _: &Observed,
    ) -> Result<Vec<String>, Problem> {
        self.script(changes, views)
    }

    fn obstacles(&self, changes: &[Change], views: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        self.obstacles_to(changes, views, observed)
    }
}
