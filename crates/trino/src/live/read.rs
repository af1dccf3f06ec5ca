//! Reads a catalog, and the rules for it, as they are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use bokashi_access::{Configuration, Inventory, Kind, Observed, Path, Principal, Relation, RowPolicies};
use bokashi_connector::marks::{BuiltMark, Mark, add_recorded_sources};
use bokashi_connector::view_lineage::ViewLineage;
use bokashi_mask::Dialect;
use bokashi_policy::{Catalog, Code, ColumnId, Origin, Problem, RecordedClass};

use super::Cluster;
use super::ledger::{Ledger, Planned};
use crate::catalog::{self, Table};
use crate::connect::Session;
use crate::destination::is_aside;
use crate::{literal, qualified};

pub(super) struct Snapshot<'a> {
    pub live: &'a Cluster,
    /// In the inventory's order.
    pub tables: Vec<Table>,
    /// By catalog.
    pub connectors: BTreeMap<String, String>,
    pub ledger: Option<Ledger>,
    pub other_ledgers: BTreeMap<String, Ledger>,
    /// Whether the cluster applies the file as it is.
    pub is_in_force: bool,
    pub planned: RefCell<Planned>,
    /// By role or login. `None` if the operator may not act as it.
    pub sessions: RefCell<BTreeMap<String, Option<Rc<Session>>>>,
}

/// The query of a view, or of a materialized one.
pub(super) struct Definition {
    pub path: Path,
    pub sql: String,
    folded: String,
    words: HashSet<String>,
}

fn is_letter(it: char) -> bool {
    it.is_alphanumeric() || it == '_'
}

impl Definition {
    pub fn list(session: &Session, catalog: &str) -> Result<Vec<Definition>, Problem> {
        let query = format!(
            "select table_schema, table_name, view_definition from {}.views union all \
            select schema_name, name, definition from system.metadata.materialized_views where catalog_name = {}",
            qualified([catalog, "information_schema"]),
            literal(catalog)
        );
        let definition = |[schema, name, sql]: [String; 3]| {
            let folded = sql.to_lowercase().replace('"', "");
            let words = folded.split(|it| !is_letter(it)).map(String::from).collect();
            Definition { path: Path { schema, name }, sql, folded, words }
        };
        Ok(session.texts(&query)?.into_iter().map(definition).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.folded.contains(name)
    }

    /// Whether it has the table's name, after that of its schema or of none.
    pub fn may_read(&self, table: &Path) -> bool {
        if table.name.chars().all(is_letter) && !self.words.contains(&table.name) {
            return false;
        }
        let [schema, name] = [&table.schema, &table.name].map(|it| it.replace('"', ""));
        self.folded.match_indices(&name).any(|(at, _)| {
            let (before, after) = (&self.folded[..at], &self.folded[at + name.len()..]);
            let is_word = !before.ends_with(is_letter) && !after.starts_with(is_letter);
            is_word && before.strip_suffix('.').is_none_or(|rest| rest.ends_with(&schema))
        })
    }
}

impl Cluster {
    pub(super) fn snapshot(&self) -> Result<(Snapshot<'_>, Inventory, Observed), Problem> {
        let (session, name, contents) = (&self.session, self.catalog(), self.file.read()?);
        let ledger = contents.ledgers.get(name).cloned();
        // Anyone else sees only a part of the catalog, and a plan would take the rest for gone.
        if ledger.as_ref().is_some_and(|it| !it.bounds.admins.contains(&self.operator)) {
            let problem = format!("`{}` is not an admin of `{name}` by the rules in {}", self.operator, self.file);
            return Err(Code::PermissionDenied.error(problem).help("connect as one, and list both under `admins`"));
        }
        // A write would drop that catalog's masks.
        if let Some(other) = contents.unrecorded.iter().find(|it| *it != name) {
            return Err(self.lost_record(other));
        }
        let connectors = session.texts("select catalog_name, connector_name from system.metadata.catalogs")?;
        let connectors = BTreeMap::from_iter(connectors.into_iter().map(|[catalog, connector]| (catalog, connector)));
        if !connectors.contains_key(name) {
            catalog::connector(session, name)?;
        }
        let mut tables = Table::list(session, name, "")?;
        tables.retain(|it| !is_aside(it) && !self.key.could_be(&it.schema, &it.name));
        let definitions = Definition::list(session, name)?;
        let definitions = BTreeMap::from_iter(definitions.iter().map(|it| (&it.path, it)));
        tables.iter_mut().for_each(|it| it.is_view |= definitions.contains_key(&it.path()));

        let mut inventory = describe(name, &tables, &definitions);
        inventory.schemas = catalog::schemas(session, name)?;
        inventory.schemas.retain(|it| !["information_schema", "system", "bokashi"].contains(&it.as_str()));
        for (at, table) in tables.iter().enumerate() {
            add_recorded_sources(&mut inventory.catalog, at, table.comment.as_deref());
            inventory.catalog.held.extend(built_classes(at, table, ledger.as_ref()));
        }

        let is_in_force = contents.unrecorded.contains(name) || self.is_in_force(ledger.as_ref())?;
        let mut observed = self.observed(ledger.as_ref(), &tables)?;
        if contents.unrecorded.contains(name) {
            let closed = [format!("the catalog {name}")].into();
            observed.state.configuration = Some(Configuration { closed, ..Configuration::default() });
        }
        if let Some(configuration) = &mut observed.state.configuration {
            configuration.fingerprint.take_if(|_| !is_in_force || !contents.is_intact());
        }
        observed.findings = self.bypasses(&contents, &connectors, &definitions);
        let mut other_ledgers = contents.ledgers;
        other_ledgers.remove(name);
        let (planned, sessions) = Default::default();
        let snapshot =
            Snapshot { live: self, tables, connectors, ledger, other_ledgers, is_in_force, planned, sessions };
        Ok((snapshot, inventory, observed))
    }

    fn observed(&self, ledger: Option<&Ledger>, tables: &[Table]) -> Result<Observed, Problem> {
        let mut observed = Observed {
            state: ledger.map(Ledger::state).unwrap_or_default(),
            operator: self.operator.clone(),
            key: Path { schema: self.key.schema.clone(), name: self.key.name.clone() },
            ..Observed::default()
        };
        observed.state.row_policies.get_or_insert_with(RowPolicies::default);
        observed.state.has_key = self.key.fingerprint(&self.session)?.is_some();
        let principal = |name: &String| Principal { name: name.clone(), ..Principal::default() };
        let roles =
            observed.state.roles.iter().map(|it| Principal { home: Some(self.catalog().into()), ..principal(it) });
        // Trino keeps no list of its users, so whoever the policy names is taken to exist.
        let users = self.named_users.iter().map(|it| Principal { can_log_in: true, ..principal(it) });
        let admins = self.admins.iter().map(|it| Principal { can_log_in: true, is_superuser: true, ..principal(it) });
        observed.principals = roles.chain(users).chain(admins).map(|it| (it.name.clone(), it)).collect();
        for (table, applied) in tables.iter().filter_map(|it| Some((it, ledger?.tables.get(&it.path())?))) {
            // The guard covers a column that has come since.
            let is_new = |name: &String| applied.columns.iter().all(|it| it.name.to_lowercase() != *name);
            let new = table.columns.iter().map(|it| &it.name).filter(|it| is_new(it)).map(|it| (it.clone(), false));
            let masked = applied.strengths.keys().map(|column| (column.clone(), true));
            observed.covered.insert(table.path(), masked.chain(new).collect());
        }
        Ok(observed)
    }
}

fn describe(database: &str, tables: &[Table], definitions: &BTreeMap<&Path, &Definition>) -> Inventory {
    let catalog = Catalog { tables: tables.iter().map(Table::described).collect(), ..Catalog::default() };
    let mut inventory = Inventory { database: database.into(), catalog, ..Inventory::default() };
    let (lineage, paths) =
        (ViewLineage::new(&inventory.catalog.tables, Dialect::Trino), Vec::from_iter(tables.iter().map(Table::path)));
    for (at, (table, path)) in tables.iter().zip(&paths).enumerate() {
        let definition = definitions.get(path);
        let origins = definition.into_iter().flat_map(|it| lineage.origins(at, &it.sql));
        let origins = origins.map(|it| it.unwrap_or_else(|| Origin::unknown("its query cannot be followed")));
        let origins = origins.enumerate().map(|(column, origin)| (ColumnId { table: at, column }, origin));
        inventory.catalog.derivations.extend(origins);
        let read = |it: &&Definition| {
            Vec::from_iter((0..paths.len()).filter(|&other| other != at && it.may_read(&paths[other])))
        };
        inventory.relations.push(Relation {
            path: path.clone(),
            kind: if table.is_view { Kind::View } else { Kind::Table },
            made_from: definition.map(read).unwrap_or_default(),
            ..Relation::default()
        });
        inventory.column_types.push(table.columns.iter().map(|it| it.ty.clone()).collect());
    }
    inventory
}

/// The classes with which dbt's hooks built its rows, but for the columns that `apply` has since released.
fn built_classes(at: usize, table: &Table, ledger: Option<&Ledger>) -> Vec<(ColumnId, RecordedClass)> {
    let Some(BuiltMark(labels)) = BuiltMark::read(table.comment.as_deref()) else { return Vec::new() };
    let applied = ledger.and_then(|it| it.tables.get(&table.path()));
    let known = BTreeSet::from_iter(applied.iter().flat_map(|it| &it.columns).map(|it| it.name.to_lowercase()));
    let held = table.columns.iter().enumerate().filter_map(|(column, it)| {
        let masks = if known.contains(&it.name) { Some(applied?.strengths.get(&it.name)?.clone()) } else { None };
        Some((ColumnId { table: at, column }, RecordedClass { label: Some(labels.get(&it.name)?.clone()), masks }))
    });
    held.collect()
}
