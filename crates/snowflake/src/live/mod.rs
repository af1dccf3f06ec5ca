//! A database whose roles, grants and live masks bokashi governs.

mod columns;
mod guard;
mod hooks;
mod loads;
mod policies;
mod prober;
mod procedures;
mod read;
mod rights;
mod scopes;
mod statements;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bokashi_access::{Change, Inventory, Model, Observed, Path, Platform, StaleSession, State};
use bokashi_mask::{Ident, Key};
use bokashi_policy::{Code, Policy, Problem, Tier, listed};
use read::Snapshot;

use super::admin_schema::{AdminSchema, KEY_TABLE};
use super::connect::Session;
use super::{Address, VIEW_SCHEMA_SUFFIX, masks};
use bokashi_connector::live::{self, AccessControl, ResolveMasks, View};
use bokashi_connector::{ColumnMask, MaskMismatches};

const USER_PREFIX: &str = "user ";

pub struct Database<'p> {
    session: Session,
    home: AdminSchema,
    address: Address,
    policy: &'p Policy,
    /// Whether others' masking policies give way to bokashi's.
    adopts: bool,
}

impl<'p> Database<'p> {
    pub fn open(address: &Address, policy: &'p Policy, adopts: bool) -> Result<Database<'p>, Problem> {
        let (home, session) = (AdminSchema::of(&policy.snowflake.clone()?), Session::open(address)?);
        home.require(&session)?;
        Ok(Database { session, home, address: address.clone(), policy, adopts })
    }

    fn name(&self) -> &str {
        &self.address.database
    }

    /// The home schema is in another database as a rule, so its paths name that too.
    fn in_home(&self, name: &str) -> Path {
        Path { schema: self.home.to_string(), name: name.into() }
    }

    fn key_path(&self) -> Path {
        self.in_home(KEY_TABLE)
    }
}

impl AccessControl for Database<'_> {
    fn platform(&self) -> Platform {
        Platform {
            masks_in_place: !self.home.is_standard,
            view_schema_suffix: VIEW_SCHEMA_SUFFIX,
            views_bind_tables: false,
            has_column_grants: false,
            has_future_grants: true,
            has_warehouses: true,
            has_fine_access: false,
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
            routine: "procedure",
        }
    }

    fn tier_prefix(&self) -> String {
        super::tier_prefix(self.name())
    }

    fn read(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Box<dyn live::Snapshot + '_>, Inventory, Observed), Problem> {
        let (snapshot, inventory, observed) = self.snapshot(annotate)?;
        Ok((Box::new(snapshot), inventory, observed))
    }

    /// Every statement commits by itself.
    fn begin(&self, _: Duration) -> Result<(), Problem> {
        Ok(())
    }

    fn begin_anyway(&self, _: Duration) -> Result<(), Problem> {
        Ok(())
    }

    fn execute(&self, statements: &[String], key: Option<&Key>) -> Result<(), Problem> {
        let [_, draw_key, _] = self.home.key_statements();
        for (done, statement) in statements.iter().enumerate() {
            let outcome = match key.filter(|_| *statement == draw_key) {
                Some(key) => self.store_key(Some(key)),
                None => self.session.execute(statement).map_err(Problem::from),
            };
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
        Ok(())
    }

    fn roll_back(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// A session's next statement lacks a role that its user has lost.
    fn note_sessions(
        &self,
        _: &str,
        _: &[StaleSession],
        _: &BTreeMap<String, BTreeSet<String>>,
    ) -> Result<Vec<StaleSession>, Problem> {
        Ok(Vec::new())
    }

    fn end_session(&self, _: &StaleSession) -> Result<(), Problem> {
        Ok(())
    }

    fn script(&self, statements: &[String]) -> Result<Vec<String>, Problem> {
        Ok(statements.to_vec())
    }

    fn may_read_key(&self) -> Result<bool, Problem> {
        Ok(self.home.may_read_key(&self.session)?)
    }

    fn stored_key(&self) -> Result<Option<Key>, Problem> {
        self.home.stored_key(&self.session)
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
        if model.roles.is_empty() && !model.policy.tags.is_empty() && !model.is_masked_copy() {
            let unmasked =
                Code::Bypass.warning("no column is masked here, because the policy has no role for this place");
            problems.push(unmasked.help("add `roles`: masks go on the schemas that their grants name"));
        }
        self.want_scopes(model, wanted, &mut problems);
        wanted.mask_policies = self.wanted_policies(model, observed, wanted, resolve, &mut problems);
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

    fn obstacles(&self, changes: &[Change], _: &BTreeMap<Path, View>, observed: &Observed) -> Vec<Problem> {
        self.lacking_rights(changes, observed).unwrap_or_else(|failure| vec![failure.into()])
    }
}
