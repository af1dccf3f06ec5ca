//! A catalog whose rights, masks and row filters stand in the cluster's file of access rules.
//!
//! ```text
//! Changes --> Ledger --> rules --> the file, before the rules that were written by hand
//! ```
//!
//! Trino has no roles of its own, so the typed state is kept as a `Ledger` in the file, and every rule follows from that.

mod bounds;
mod bypasses;
mod guard;
mod ledger;
mod prober;
mod read;
mod refusals;
mod rollout;
mod rules;
mod rules_file;
mod samples;
mod tables;
mod trail;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::time::Duration;

use bokashi_access::{Change, Finding, Inventory, Model, Observed, Path, Platform, SELECT, State, USAGE};
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::live::{self, AccessControl, ResolveMasks, View};
use bokashi_connector::trail::{Deed, Trail};
use bokashi_connector::{ColumnMask, MaskMismatches, maskers};
use bokashi_mask::{Dialect, Key};
use bokashi_policy::{Code, Policy, Problem};
use bounds::Bounds;
use ledger::Ledger;
use read::Snapshot;
use rollout::Rewrite;
use rules_file::RulesFile;

use crate::connect::{Address, Session};
use crate::key_table::KeyTable;
use crate::qualified;

/// Before it, no rule could keep a user from a procedure.
const OLDEST_RELEASE: u32 = 434;
const POLL: Duration = Duration::from_millis(100);
const CREATE: &str = "CREATE";

pub(crate) struct Cluster {
    session: Session,
    address: Address,
    file: RulesFile,
    operator: String,
    admins: BTreeSet<String>,
    /// The policy's members and external roles.
    named_users: BTreeSet<String>,
    key: KeyTable,
    is_thorough: Cell<bool>,
    lock: RefCell<Option<File>>,
    /// Whether a wait for the cluster has run out, so that no later step waits again.
    has_given_up: Cell<bool>,
    /// By the text that a plan shows for it.
    rewrites: RefCell<BTreeMap<String, Rewrite>>,
}

impl Cluster {
    pub fn open(address: &Address, policy: &Policy) -> Result<Cluster, Problem> {
        let rules = address.live.rules.clone().filter(|_| !address.catalog.is_empty() && address.schema.is_empty());
        let file = RulesFile::at(rules.ok_or_else(|| {
            Code::InvalidPlace
                .error("on Trino, roles and live masks are for a whole catalog, and stand in the cluster's rules file")
                .help("write trino://USER@HOST/CATALOG?rules=FILE; or give readers a masked copy, with `bokashi copy`")
        })?);
        let session = Session::open(address)?;
        let [operator, version] = session.texts("select current_user, version()")?.pop().unwrap_or_default();
        let release = version.split(|it: char| !it.is_ascii_digit()).next().and_then(|it| it.parse::<u32>().ok());
        if let Some(release) = release.filter(|it| *it < OLDEST_RELEASE) {
            let problem = format!("live masks need Trino {OLDEST_RELEASE} or later, and this is {release}");
            return Err(Code::Unsupported.error(problem).help("give readers a masked copy, with `bokashi copy`"));
        }
        let admins = Some(address.live.admins.clone()).filter(|it| !it.is_empty()).unwrap_or([operator.clone()].into());
        if !admins.contains(&operator) {
            let problem = Code::PermissionDenied.error(format!("`{operator}` is not among the URL's `admins`"));
            return Err(problem.help("add it there, or connect as one of them"));
        }
        let roles = || policy.roles.iter().filter_map(|(key, role)| Some((key, role.as_ref().ok()?)));
        let members = roles().flat_map(|(_, it)| &it.members).filter(|it| roles().all(|(key, _)| key != *it));
        let externals = roles().filter(|(_, it)| it.external).map(|(key, _)| key);
        Ok(Cluster {
            named_users: members.chain(externals).cloned().collect(),
            key: KeyTable::named(&policy.key_table.clone()?, address),
            address: address.clone(),
            session,
            file,
            operator,
            admins,
            is_thorough: false.into(),
            lock: None.into(),
            has_given_up: false.into(),
            rewrites: RefCell::default(),
        })
    }

    fn catalog(&self) -> &str {
        &self.address.catalog
    }

    fn unsupported(what: &str, help: &str) -> Problem {
        Code::Unsupported.error(format!("{what} is not supported on Trino")).help(help)
    }

    fn no_script() -> Problem {
        Cluster::unsupported("`plan --sql`", "the rules are a file and not SQL, so run `bokashi apply`")
    }
}

impl AccessControl for Cluster {
    fn platform(&self) -> Platform {
        Platform {
            dialect: Dialect::Trino,
            masks_in_place: true,
            views_bind_tables: false,
            has_owners: false,
            has_column_grants: false,
            has_future_grants: true,
            has_timed_grants: true,
            has_rules_file: true,
            is_atomic: false,
            longest_name: usize::MAX,
            table_privileges: &[SELECT, "INSERT", "UPDATE", "DELETE"],
            connect: USAGE,
            create: &[CREATE],
            new_name: str::to_lowercase,
            ..Platform::default()
        }
    }

    fn tier_prefix(&self) -> String {
        ledger::tier_prefix(self.catalog())
    }

    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn live::Snapshot + '_>, Inventory, Observed), Problem> {
        let (snapshot, mut inventory, observed) = self.snapshot()?;
        annotate(&mut inventory);
        Ok((Box::new(snapshot), inventory, observed))
    }

    fn read_thoroughly(&self) {
        self.is_thorough.set(true);
    }

    fn begin(&self, lock_timeout: Duration) -> Result<(), Problem> {
        self.roll_back()?;
        self.lock.replace(Some(self.file.lock(lock_timeout)?));
        Ok(())
    }

    fn begin_anyway(&self, _: Duration) -> Result<(), Problem> {
        Ok(())
    }

    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem> {
        if key.is_some() && statements.contains(&self.key.drawing()[1]) {
            return Err(self.key.cannot_take_key());
        }
        statements.iter().try_for_each(|statement| match self.rewrites.borrow().get(statement).cloned() {
            Some(rewrite) => self.rewrite(rewrite),
            None => self.session.finish(statement),
        })
    }

    /// A run that finds nothing to change must not pass while the cluster still applies an earlier file.
    fn commit(&self) -> Result<(), Problem> {
        if !self.has_given_up.get() {
            self.await_cluster()?;
        }
        self.roll_back()
    }

    fn roll_back(&self) -> Result<(), Problem> {
        self.lock.take();
        Ok(())
    }

    fn script(&self, _: &[String]) -> Result<Vec<String>, Problem> {
        Err(Cluster::no_script())
    }

    fn recording(&self, _: &Deed) -> Result<Vec<String>, Problem> {
        Err(Cluster::no_script())
    }

    fn record(&self, deed: &Deed) -> Result<(), Problem> {
        self.add_to_trail(deed)
    }

    fn trail(&self) -> Result<Trail, Problem> {
        self.read_trail()
    }

    fn elevate(&self, _: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        Err(Cluster::unsupported("`elevate`", "add the login to the role's `members`, and run `bokashi apply`"))
    }

    fn may_read_key(&self) -> Result<bool, Problem> {
        Ok(true)
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        self.key.fingerprint(&self.session)?.map(|_| self.key.read(&self.session)).transpose()
    }

    fn store_key(&self, key: Option<&Key>) -> Result<(), Problem> {
        if self.key.fingerprint(&self.session)?.is_some() {
            let help = "run it on the database that holds the key, or drop the key's table and run `bokashi key init`";
            return Err(Cluster::unsupported("`key rotate`", help));
        }
        self.execute(&self.key.drawing(), key)
    }
}

impl live::Snapshot for Snapshot<'_> {
    fn copied_at(&self, _: &Model) -> Option<String> {
        None
    }

    fn expressions(&self, relation: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        maskers(column_masks, |column, column_mask| self.expression(relation, column, column_mask))
    }

    /// No relation has one, since the masks sit on the tables.
    fn view(&self, _: &Model, _: &Observed, (relation, _): (usize, &Path), _: &[Vec<Option<String>>]) -> View {
        View { masking: Default::default(), query: String::new(), relation, has_user_sql: false, is_barrier: false }
    }

    fn define_objects(&self, model: &Model, _: &Observed, wanted: &mut State, resolve: ResolveMasks) -> Vec<Problem> {
        self.define(model, wanted, resolve).unwrap_or_else(|problem| vec![problem])
    }

    /// The rules come first, since they close the key's table and let an admin create the schemas.
    fn statements(&self, changes: &[Change], _: &BTreeMap<Path, View>, _: &Observed) -> Result<Vec<String>, Problem> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let (live, ledger) = (self.live, Ledger::after(self.ledger.clone(), changes, &self.planned.borrow()));
        // Where the record is lost, the policy's word for the key is all that there is.
        let assumed = Bounds { admins: live.admins.clone(), key: live.key.clone(), ..Bounds::default() };
        let old = self.ledger.as_ref().map(|it| &it.bounds).or(ledger.is_none().then_some(&assumed));
        let left = old.into_iter().filter(|old| {
            ledger.as_ref().is_none_or(|new| new.bounds.key != old.key)
                && !matches!(old.key.fingerprint(&live.session), Ok(None))
        });
        let handed_over = Vec::from_iter(left.flat_map(rules::keeping_key_closed));
        let mut text = rules::shown(live.catalog(), &live.file, ledger.as_ref());
        text.extend(handed_over.iter().map(|(section, rule)| format!("\n-- Leave in {section}: {rule}")));
        let rewrite = Rewrite { stamp: self.ledger.as_ref().map(|it| it.stamp.clone()), ledger, handed_over };
        live.rewrites.borrow_mut().insert(text.clone(), rewrite);
        let sql = changes.iter().flat_map(|change| match change {
            Change::CreateKey(_) => live.key.drawing().into(),
            Change::CreateModelSchema(name) => {
                vec![format!("create schema if not exists {}", qualified([live.catalog(), name]))]
            }
            _ => Vec::new(),
        });
        Ok([text].into_iter().chain(sql).collect())
    }

    fn key_in_plans(&self, model: &Model) -> Result<Vec<Finding>, Problem> {
        self.plans_with_key(model)
    }

    fn obstacles(&self, changes: &[Change], _: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        self.unfit_expressions(changes, observed).unwrap_or_else(|problem| vec![problem])
    }
}
