//! Reads a database as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use bokashi_access::{Inventory, Kind, Masking, Object, Observed, Path, Record, Relation};
use bokashi_mask::Dialect;
use bokashi_policy::{ColumnId, Origin, Problem, RecordedClass, classify};

use super::dependents::DynamicTable;
use super::guard::Guard;
use super::loads::Loads;
use super::{Database, views};
use crate::VIEW_SCHEMA_SUFFIX;
use crate::catalog::{self, APPLY_POLICIES, Attachment, Catalog, Column, Depth, Grant, MANAGE_GRANTS, Table};
use crate::connect::Failure;
use crate::copy::ViewCopyMark;
use crate::key::KeyParts;
use bokashi_connector::marks::{MASKED_SCHEMA, Mark};
use bokashi_connector::view_lineage::ViewLineage;

pub(super) struct Snapshot<'a> {
    pub live: &'a Database<'a>,
    /// In the inventory's order.
    pub catalog: Catalog,
    /// The secure views that `apply` created.
    pub views: BTreeSet<Path>,
    pub on_account: Vec<Grant>,
    /// The grants on each of the catalog's tables.
    pub grants: Vec<Vec<Grant>>,
    pub guard: Guard,
    /// The columns on which others' policies are to give way.
    pub adopted: BTreeSet<(Path, String)>,
    /// The relations that dbt builds.
    pub built: BTreeSet<usize>,
    pub loads: Loads,
    /// The warehouses on which each role has a grant.
    pub warehouses: BTreeMap<String, Vec<String>>,
    /// By object, grantee and privilege: the statement that alone takes away an inherited grant.
    pub inherited: BTreeMap<(Object, String, String), String>,
    pub key: KeyParts,
    pub private_tables: Vec<String>,
    /// Of the whole account.
    pub dynamic_tables: Vec<DynamicTable>,
}

impl Database<'_> {
    pub(super) fn snapshot(
        &self,
        annotate: &mut dyn FnMut(&mut Inventory),
    ) -> Result<(Snapshot<'_>, Inventory, Observed), Problem> {
        let (session, home) = (&self.session, &self.home);
        let on_account = Grant::on(session, "account")?;
        let needed = [&[MANAGE_GRANTS][..], if home.is_standard { &[] } else { &APPLY_POLICIES }].concat();
        catalog::lacking(session, &on_account, &needed, "see every table, grant and policy")?.map_or(Ok(()), Err)?;

        let mut observed = Observed { operator: session.role.clone(), key: self.key_path(), ..Observed::default() };
        let mut schemas = catalog::schemas(session, self.name())?;
        schemas.retain(|schema| !home.has(self.name(), &schema.name));
        let mut tables =
            Table::list_in(session, self.name(), &Vec::from_iter(schemas.iter().map(|it| it.name.as_str())))?;
        let mut inventory = Inventory { database: self.name().into(), ..Inventory::default() };
        for schema in schemas {
            if schema.comment.is_some_and(|comment| comment.contains(MASKED_SCHEMA)) {
                // DROP SCHEMA would take along whatever people have put there.
                observed.shared_schemas.insert(schema.name.clone());
                observed.state.schemas.insert(schema.name);
            } else {
                inventory.schemas.push(schema.name);
            }
        }
        let names: BTreeSet<Path> = tables.iter().map(Table::path).collect();
        let masked = Vec::from_iter(tables.iter().filter(|table| observed.state.schemas.contains(&table.schema)));
        let maskings = session.each(&masked, |view| views::masking(session, view, &names))?;
        observed.state.masks = masked.iter().zip(maskings).filter_map(|(view, it)| Some((view.path(), it?))).collect();
        tables.retain(|table| !observed.state.masks.contains_key(&table.path()));

        let copied = self.named_copies(self.policy)?;
        let is_brief = |table: &Table| !self.is_thorough.load(Relaxed) && !copied.iter().any(|copy| copy.takes(table));
        let catalog = Catalog::read(session, tables, home, &Depth { has_policies: true, is_brief: &is_brief })?;
        let procedures = home.list(session, "user procedures")?;
        let mut snapshot = Snapshot {
            live: self,
            views: observed.state.masks.keys().cloned().collect(),
            on_account,
            grants: Vec::new(),
            inherited: BTreeMap::new(),
            key: home.key_parts(session)?,
            private_tables: home.private_tables(session)?,
            dynamic_tables: self.dynamic_tables()?,
            guard: self.guard(&inventory.schemas)?,
            loads: self.installed_loads(&procedures)?,
            warehouses: BTreeMap::new(),
            adopted: BTreeSet::new(),
            built: BTreeSet::new(),
            catalog,
        };
        observed.state.routines =
            self.installed_copies(&procedures).chain(self.installed_elevation(&procedures)).collect();
        snapshot.describe_loads(&mut observed);
        observed.stores.extend(snapshot.private_tables.iter().map(|name| self.in_private(name)));
        observed.state.row_policies = Some(snapshot.observed_row_policies()?);
        observed.state.mask_policies = Some(snapshot.observed_policies()?);
        snapshot.read_rights(&inventory, &mut observed)?;
        snapshot.describe(&mut inventory, &mut observed)?;
        annotate(&mut inventory);
        snapshot.built =
            inventory.nodes().filter(|node| node.path.is_some()).filter_map(|node| node.relation).collect();
        snapshot.find_unguarded(&mut inventory);
        Ok((snapshot, inventory, observed))
    }
}

impl Snapshot<'_> {
    /// The one that `apply` set on the column, for this database.
    pub fn own_policy<'c>(&self, column: &'c Column) -> Option<&'c Attachment> {
        let is_own = |it: &&Attachment| it.mark.as_ref().is_some_and(|mark| mark.database == self.live.name());
        column.policies.iter().filter(|it| !it.is_by_tag).find(is_own)
    }

    fn describe(&mut self, inventory: &mut Inventory, observed: &mut Observed) -> Result<(), Problem> {
        let copied = self.live.named_copies(self.live.policy)?;
        let is_copied = |table: usize| copied.iter().any(|copy| copy.takes(&self.catalog.tables[table]));
        inventory.catalog = self.catalog.describe(is_copied, false);
        let lineage = ViewLineage::new(&inventory.catalog.tables, Dialect::Snowflake);
        for (index, (table, reads)) in self.catalog.tables.iter().zip(self.tables_behind_views()?).enumerate() {
            inventory.catalog.derivations.extend(self.origins(index, reads.as_deref(), &lineage));
            let view = Path { schema: format!("{}{VIEW_SCHEMA_SUFFIX}", table.schema), name: table.name.clone() };
            observed.state.scopes.extend(table.own_scopes.clone().map(|ids| (Object::Relation(table.path()), ids)));
            for (column, it) in table.columns.iter().enumerate() {
                let held = self.held(table, it, observed.state.masks.get(&view), &observed.state.record);
                inventory.catalog.held.extend(held.map(|held| (ColumnId { table: index, column }, held)));
            }
            let unmaskable = table.columns.iter().map(|column| self.why_unmaskable(table, column));
            inventory.relations.push(Relation {
                path: table.path(),
                kind: if table.is_view() { Kind::View } else { Kind::Table },
                owner: table.owner.clone(),
                // Where filters sit on the tables, a view shows no rows that they hide.
                made_from: reads
                    .iter()
                    .flatten()
                    .copied()
                    .filter(|_| self.live.home.is_standard)
                    .chain(self.sources_of_dynamic(table))
                    .collect(),
                reads,
                is_copied: table.copied_at().is_some()
                    || (table.is_view() && ViewCopyMark::read(table.comment.as_deref()).is_some()),
                // Snowflake does not say what is built on a view.
                has_view_in_use: self.views.contains(&view),
                unmaskable: unmaskable.enumerate().filter_map(|(column, reason)| Some((column, reason?))).collect(),
                ..Relation::default()
            });
            let covered = table.columns.iter().filter(|it| it.policies.iter().any(|policy| self.hides(policy, it)));
            let covered = covered.map(|column| (column.name.clone(), self.own_policy(column).is_some()));
            observed.covered.insert(table.path(), covered.collect());
        }
        // A view hides rows from its reader, but not from the owner of a dynamic table that reads it.
        for at in 0..inventory.relations.len() {
            let behind =
                inventory.relations[at].made_from.iter().flat_map(|&it| inventory.relations[it].reads.iter().flatten());
            let behind = Vec::from_iter(behind.copied().filter(|_| !self.live.home.is_standard));
            inventory.relations[at].made_from.extend(behind);
        }
        inventory.guarded = self.guard.schemas.clone();
        observed
            .state
            .scopes
            .extend(self.guard.scopes.iter().map(|(it, ids)| (Object::Schema(it.clone()), ids.clone())));
        Ok(())
    }

    /// The class and the masks that the column has now, by its secure view or by its own policy.
    fn held(&self, table: &Table, column: &Column, view: Option<&Masking>, record: &Record) -> Option<RecordedClass> {
        match view {
            Some(view) => {
                let label = record.labels.get(&table.path().to_string())?.get(&column.name).cloned();
                Some(RecordedClass { label, masks: Some(view.masks.get(&column.name)?.clone()) })
            }
            None => Some(RecordedClass {
                label: column.class.clone(),
                masks: self.own_policy(column)?.mark.as_ref()?.masks.clone(),
            }),
        }
    }

    fn find_unguarded(&mut self, inventory: &mut Inventory) {
        if self.live.adopts {
            let classes = classify(self.live.policy, &inventory.catalog).classes;
            for (table, classes) in self.catalog.tables.iter().zip(classes).filter(|(table, _)| !table.is_view()) {
                let secret = table.columns.iter().zip(classes).filter(|(_, class)| self.live.policy.is_secret(*class));
                self.adopted.extend(secret.map(|(column, _)| (table.path(), column.name.clone())));
            }
        }
        let is_open = |schema: &&String| {
            !self.live.has_row_guard() || self.why_unguardable(schema).is_some() || self.odd_type_in(schema).is_some()
        };
        inventory.unguarded = inventory.schemas.iter().filter(is_open).cloned().collect();
    }

    fn why_unmaskable(&self, table: &Table, column: &Column) -> Option<String> {
        let foreign = column.foreign_policies(self.live.name()).next().filter(|_| !self.live.adopts);
        Some(match foreign {
            Some(policy) => format!("has the masking policy {policy}, which is not bokashi's for this database"),
            _ if !self.guard.covers(column) => {
                format!("has the type {}, for which bokashi has no policy", column.sql_type())
            }
            _ if column.is_virtual => "is a virtual column, which takes no masking policy".into(),
            _ if !table.takes_policies() => format!("is in an {}", table.kind),
            _ => return None,
        })
    }

    /// The catalog says which tables a view reads, and only its SQL which of their columns.
    fn origins(&self, table: usize, reads: Option<&[usize]>, lineage: &ViewLineage) -> Vec<(ColumnId, Origin)> {
        let all =
            |table: usize| (0..self.catalog.tables[table].columns.len()).map(move |column| ColumnId { table, column });
        let described = &self.catalog.tables[table];
        let traced = reads.filter(|_| self.live.home.is_standard).map(|_| lineage.origins(table, &described.text));
        let origin = |id: ColumnId| match (&described.columns[id.column], reads) {
            (Column { is_virtual: true, expression: Some(text), .. }, _) => {
                let is_named =
                    |it: &ColumnId| text.to_uppercase().contains(&described.columns[it.column].name.to_uppercase());
                Some(Origin::computed_from(all(table).filter(|it| *it != id).filter(is_named)))
            }
            (Column { is_virtual: true, .. }, _) => Some(Origin::unknown("its expression is hidden")),
            // There, a view is computed from masked values, or else is classified as a table is.
            _ if !described.is_view() || !self.live.home.is_standard => None,
            (_, Some(tables)) => {
                let followed = traced.as_ref().and_then(|origins| origins[id.column].clone());
                followed.or_else(|| Some(Origin::computed_from(tables.iter().flat_map(|&table| all(table)))))
            }
            (_, None) => Some(Origin::unknown("it may read any table")),
        };
        all(table).filter_map(|id| Some((id, origin(id)?))).collect()
    }

    /// For each of the catalog's relations that is a view of the catalog's tables alone.
    fn tables_behind_views(&self) -> Result<Vec<Option<Vec<usize>>>, Failure> {
        let (session, tables, positions) = (&self.live.session, &self.catalog.tables, self.catalog.positions());
        let views = Vec::from_iter(tables.iter().filter(|it| it.kind == "view"));
        let mut references = catalog::references(session, &views)?.into_iter();
        let position = |names: &[String; 3]| positions.get(&names.each_ref().map(String::as_str)).copied();
        let read = |table: &Table| (table.kind == "view").then(|| references.next())???.iter().map(position).collect();
        let direct: Vec<Option<Vec<usize>>> = tables.iter().map(read).collect();
        let behind = |view: usize| {
            let (mut seen, mut pending) = (BTreeSet::new(), direct[view].clone()?);
            while let Some(next) = pending.pop() {
                if seen.insert(next) && tables[next].kind == "view" {
                    pending.extend(direct[next].as_ref()?);
                }
            }
            Some(Vec::from_iter(seen.into_iter().filter(|&it| tables[it].kind != "view"))).filter(|it| !it.is_empty())
        };
        Ok((0..tables.len()).map(behind).collect())
    }
}
