//! A database whose roles, grants and live masks bokashi governs.

mod columns;
mod dependents;
mod elevation;
mod guard;
mod hooks;
mod loads;
mod lock;
mod policies;
mod prober;
mod procedures;
mod read;
mod rights;
mod row_guard;
mod row_policies;
mod scopes;
mod statements;
mod views;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bokashi_access::{Change, Finding, Inventory, Model, Observed, Path, Platform, RoutineScope, State};
use bokashi_connector::elevation::{ElevationRecord, ElevationRequest};
use bokashi_connector::live::{self, AccessControl, ResolveMasks, View};
use bokashi_connector::trail::{Deed, Read, Trail};
use bokashi_connector::{ColumnMask, MaskMismatches, locked};
use bokashi_mask::{Dialect, Ident, Key};
use bokashi_policy::{Code, Policy, Problem, SnowflakeSettings, Tier, listed};
use lock::Lock;
use read::Snapshot;

use super::admin_schema::AdminSchema;
use super::connect::Session;
use super::doctor::{self, Feature};
use super::key::KEY_FUNCTION;
use super::trail::TrailTable;
use super::{Address, VIEW_SCHEMA_SUFFIX, masks};

const USER_PREFIX: &str = "user ";

pub struct Database<'p> {
    session: Arc<Session>,
    home: AdminSchema,
    address: Address,
    policy: &'p Policy,
    settings: SnowflakeSettings,
    /// Whether others' masking policies give way to bokashi's.
    adopts: bool,
    is_thorough: AtomicBool,
    lock: Mutex<Option<Lock>>,
}

impl<'p> Database<'p> {
    pub fn open(address: &Address, policy: &'p Policy, adopts: bool) -> Result<Database<'p>, Problem> {
        // A fault in the policy must not cost a sign-in.
        policy.snowflake.clone()?;
        Database::in_session(Session::open(address)?, address, policy, adopts)
    }

    pub(crate) fn in_session(
        session: Arc<Session>,
        address: &Address,
        policy: &'p Policy,
        adopts: bool,
    ) -> Result<Database<'p>, Problem> {
        let (settings, (is_thorough, lock)) = (policy.snowflake.clone()?, Default::default());
        let home = AdminSchema::of(&settings);
        Ok(Database { session, home, address: address.clone(), policy, settings, adopts, is_thorough, lock })
    }

    /// All but a request for a role needs it.
    fn usable_home(&self) -> Result<&AdminSchema, Problem> {
        self.home.require(&self.session).map(|()| &self.home)
    }

    fn trail_table(&self) -> TrailTable<'_> {
        TrailTable { home: &self.home, database: self.name() }
    }

    fn in_private(&self, name: &str) -> Path {
        Path { schema: self.home.private_name(), name: name.into() }
    }

    fn name(&self) -> &str {
        &self.address.database
    }

    /// The home schema is in another database as a rule, so its paths name that too.
    fn in_home(&self, name: &str) -> Path {
        Path { schema: self.home.to_string(), name: name.into() }
    }

    /// It stands for the key's table and its function alike.
    fn key_path(&self) -> Path {
        self.in_home(KEY_FUNCTION)
    }
}

impl AccessControl for Database<'_> {
    fn platform(&self) -> Platform {
        Platform {
            dialect: Dialect::Snowflake,
            masks_in_place: !self.home.is_standard,
            view_schema_suffix: VIEW_SCHEMA_SUFFIX,
            views_bind_tables: false,
            has_owners: true,
            has_column_grants: false,
            has_future_grants: true,
            has_warehouses: true,
            has_timed_grants: true,
            has_other_privileges: true,
            has_rules_file: false,
            is_atomic: false,
            longest_name: 255,
            table_privileges: &[
                "SELECT",
                "INSERT",
                "UPDATE",
                "DELETE",
                "TRUNCATE",
                "REFERENCES",
                "EVOLVE SCHEMA",
                "APPLYBUDGET",
            ],
            connect: "USAGE",
            read_key: "USAGE",
            create: &["CREATE TABLE", "CREATE VIEW"],
            spell: |name| Ident::typed(name).in_snowflake(),
            new_name: |name| Ident::typed(name).in_snowflake(),
            user_prefix: USER_PREFIX,
        }
    }

    fn tier_prefix(&self) -> String {
        super::tier_prefix(self.name())
    }

    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn live::Snapshot + '_>, Inventory, Observed), Problem> {
        self.usable_home()?;
        let (snapshot, inventory, observed) = self.snapshot(annotate)?;
        Ok((Box::new(snapshot), inventory, observed))
    }

    fn read_thoroughly(&self) {
        self.is_thorough.store(true, Relaxed);
    }

    /// Every statement commits by itself, so this only keeps other runs out.
    fn begin(&self, lock_timeout: Duration) -> Result<(), Problem> {
        self.roll_back()?;
        *locked(&self.lock) = Some(Lock::take(&self.session, self.usable_home()?, lock_timeout)?);
        Ok(())
    }

    fn begin_anyway(&self, _: Duration) -> Result<(), Problem> {
        Ok(())
    }

    fn preflight(&self, wanted: &State) -> Vec<Problem> {
        let tiers = || self.policy.tiers.iter().filter_map(|name| self.policy.tier(name).ok());
        let mut masks =
            self.policy.personal_classes().flat_map(|class| tiers().map(move |it| self.policy.mask_for(class, it)));
        let used = [
            (
                Feature::SqlMasks,
                masks.any(|mask| mask.branches().iter().any(|it| matches!(it, bokashi_mask::Mask::Sql { .. }))),
            ),
            (Feature::Masks, wanted.mask_policies.as_ref().is_some_and(|it| it.guard.is_some())),
            (
                Feature::Conditions,
                wanted.mask_policies.iter().flat_map(|it| it.policies.values()).any(|it| it.arguments.len() > 1),
            ),
            (Feature::Key, wanted.has_key),
            (Feature::Rows, wanted.row_policies.as_ref().is_some_and(|it| !it.tables.is_empty())),
            (Feature::Elevation, elevation::is_among(&wanted.routines)),
            (Feature::Loads, wanted.routines.values().any(|it| matches!(it.scope, RoutineScope::Load { .. }))),
        ];
        let used = Vec::from_iter(used.into_iter().filter_map(|(feature, is_used)| is_used.then_some(feature)));
        doctor::preflight(&self.session, &self.home, &used, &self.settings.waived_probes)
            .unwrap_or_else(|problem| vec![problem])
    }

    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem> {
        for (done, statement) in statements.iter().enumerate() {
            let outcome = locked(&self.lock).as_ref().map_or(Ok(()), Lock::require).and_then(|()| {
                self.home
                    .fill_key(&self.session, statement, key)
                    .unwrap_or_else(|| Ok(self.session.execute(statement)?))
            });
            let start = statement.split_whitespace().take(6).collect::<Vec<_>>().join(" ");
            let place = format!(
                "stopped after {done} of {} statements, which expose nothing new, at `{start}`",
                statements.len()
            );
            outcome.map_err(|problem| problem.within(place))?;
        }
        Ok(())
    }

    fn commit(&self) -> Result<(), Problem> {
        self.roll_back()
    }

    fn roll_back(&self) -> Result<(), Problem> {
        locked(&self.lock).take();
        Ok(())
    }

    fn script(&self, statements: &[String]) -> Result<Vec<String>, Problem> {
        Ok(self.home.creating_private(&self.session)?.into_iter().chain(statements.iter().cloned()).collect())
    }

    fn recording(&self, deed: &Deed) -> Result<Vec<String>, Problem> {
        Ok(self.trail_table().recording(deed).into())
    }

    fn record(&self, deed: &Deed) -> Result<(), Problem> {
        self.home.provide_private(&self.session)?;
        Ok(self.trail_table().record(&self.session, deed)?)
    }

    fn trail(&self) -> Result<Trail, Problem> {
        self.usable_home()?;
        self.trail_table().read(&self.session)
    }

    fn reads(&self, since: &str, found: &mut dyn FnMut(Read)) -> Result<(), Problem> {
        Ok(self.trail_table().reads(&self.session, since, found)?)
    }

    fn elevate(&self, request: ElevationRequest) -> Result<Vec<ElevationRecord>, Problem> {
        self.request(request)
    }

    fn may_read_key(&self) -> Result<bool, Problem> {
        Ok(self.usable_home()?.may_read_key(&self.session)?)
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        self.usable_home()?.stored_key(&self.session)
    }

    fn store_key(&self, key: Option<&Key>) -> Result<(), Problem> {
        self.home.store_key(&self.session, key)
    }
}

impl live::Snapshot for Snapshot<'_> {
    /// Only if it wrote every governed table: a database with raw data may hold a copy too.
    fn copied_at(&self, model: &Model) -> Option<String> {
        let governed = self.catalog.tables.iter().filter(|it| !it.is_view() && model.schemas.contains(&it.schema));
        let tiers = governed.map(|table| table.copied_at()).collect::<Option<Vec<_>>>()?;
        tiers.into_iter().min_by_key(|tier| model.policy.tier(tier).unwrap_or(Tier::RAW))
    }

    fn expressions(&self, relation: usize, column_masks: &[ColumnMask]) -> Result<Vec<Option<String>>, MaskMismatches> {
        masks::expressions(&self.live.home, &self.catalog.tables[relation], column_masks)
    }

    fn view(&self, model: &Model, observed: &Observed, at: (usize, &Path), by_tier: &[Vec<Option<String>>]) -> View {
        self.secure_view(model, observed, at, by_tier)
    }

    fn define_objects(
        &self,
        model: &Model,
        observed: &Observed,
        wanted: &mut State,
        resolve: ResolveMasks,
    ) -> Vec<Problem> {
        let mut problems = self.shadowed_future_grants(observed, wanted);
        let broken = format!(
            "these views cannot be described, and get neither grants nor masks: {}",
            listed(&self.catalog.broken)
        );
        problems.extend(
            (!self.catalog.broken.is_empty()).then(|| Code::AccessGap.warning(broken).help("mend or drop them")),
        );
        problems.extend(self.catalog.warnings.iter().cloned());
        let is_tagged = |class: &bokashi_policy::Class| class.tag().is_some();
        if model.roles.is_empty() && model.classes.iter().flatten().any(is_tagged) {
            let unmasked =
                Code::Bypass.error("no column would be masked here, because the policy has no role for this place");
            problems.push(unmasked.help("add `roles`, if only the tables' owner with `external: true` and `tier: raw`; to leave, run `bokashi remove`"));
        }
        self.want_scopes(model, wanted, &mut problems);
        wanted.mask_policies = self.wanted_policies(model, observed, wanted, resolve, &mut problems);
        self.define_row_filters(model, observed, wanted, &mut problems);
        problems.extend(self.dependents(model, observed, wanted));
        self.define_elevation(model, wanted);
        self.define_copies(model, wanted, &mut problems);
        self.define_loads(model, observed, wanted, &mut problems);
        problems
    }

    fn statements(
        &self,
        changes: &[Change],
        views: &BTreeMap<Path, View>,
        _: &Observed,
    ) -> Result<Vec<String>, Problem> {
        Ok(changes.iter().flat_map(|change| self.statements_of(change, views)).collect())
    }

    fn key_in_plans(&self, model: &Model) -> Result<Vec<Finding>, Problem> {
        self.plans_with_key(model)
    }

    fn obstacles(&self, changes: &[Change], _: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        self.lacking_rights(changes, observed).unwrap_or_else(|failure| vec![failure.into()])
    }
}
