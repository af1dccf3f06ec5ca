//! Reads a database's relations, masked views and grants as they are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use bokashi_access::{Finding, Inventory, Kind, Masking, Object, Observed, PUBLIC, Path, Relation};
use bokashi_connector::view_lineage::ViewLineage;
use bokashi_mask::Dialect;
use bokashi_policy::{ColumnId, Origin, Problem};

use super::accounts::Accounts;
use super::guards::{Guard, Guards};
use super::probes::Probes;
use super::store::{Store, read_key};
use super::{Database, views};
use crate::catalog::{self, Catalog, Table};
use crate::statement::{Quoting, code, qualifiers, quoted_names, relations_read};
use crate::{literal, qualified};

pub(super) struct Snapshot<'a> {
    pub live: &'a Database<'a>,
    pub store: Store,
    pub accounts: Accounts,
    /// Its tables and then its views are the inventory's relations.
    pub catalog: Catalog,
    /// Whether a database has the name of the masked views', and is someone else's.
    pub is_view_schema_taken: bool,
    pub guards: Guards,
    /// Those of the wanted views, by relation.
    pub wanted_guards: RefCell<BTreeMap<usize, Guard>>,
    /// The relations whose masked views filter rows.
    pub filtered: RefCell<BTreeSet<usize>>,
    /// Those whom the policy holds to masks, and who have a grant that gets round them.
    pub above_masks: RefCell<Vec<Finding>>,
    pub probes: Probes,
}

impl Snapshot<'_> {
    pub fn relation(&self, at: usize) -> &Table {
        self.catalog.relation(at)
    }
}

impl Database<'_> {
    pub(super) fn snapshot(&self) -> Result<(Snapshot<'_>, Inventory, Observed), Problem> {
        let accounts = Accounts::read(self).map_err(|failure| match failure.is_denial() {
            true => {
                failure.problem.help("live masks need an administrator's login, which may read the database `mysql`")
            }
            false => failure.problem,
        })?;
        let guards = Guards::read(&self.session, &self.database)?;
        let (catalog, store) = (Catalog::read(&self.session)?, Store::read(&self.session, &self.database)?);
        let mut observed =
            Observed { operator: self.operator.name().into(), key: self.key.clone(), ..Observed::default() };
        accounts.describe(&mut observed, (&store, &self.database), self.policy);
        observed.state.record = if observed.state.roles.is_empty() { Default::default() } else { store.record.clone() };
        observed.state.has_key = read_key(&self.session, &self.key)?.is_some();
        let open: BTreeSet<[String; 2]> =
            self.session.rows("select id, user from information_schema.processlist")?.into_iter().collect();
        observed.lingering = store
            .sessions
            .iter()
            .filter(|it| open.contains(&[it.pid.to_string(), it.login.clone()]))
            .cloned()
            .collect();
        observed.routines = self.definer_routines(&accounts, &store)?;
        let inventory = self.inventory(&catalog, &mut observed)?;
        let has_view_schema = self.session.has_database(&self.view_schema())?;
        if store.has_view_schema {
            self.read_masked_views(&store, has_view_schema, &mut observed)?;
            let views = observed.state.masks.iter_mut();
            views.filter(|(path, _)| guards.has_lost_function(&path.name)).for_each(|(_, it)| it.fingerprint = None);
        }
        // Nothing has an owner here, and no database needs a grant to be entered.
        let relations = inventory.relations.iter().map(|it| Object::Relation(it.path.clone()));
        observed.owners.extend(
            relations.chain([Object::Database(self.database.clone())]).map(|it| (it, observed.operator.clone())),
        );
        observed
            .owners
            .extend([self.database.clone(), self.view_schema()].map(|it| (Object::Schema(it), PUBLIC.into())));
        let (is_view_schema_taken, (wanted_guards, filtered, above_masks, probes)) =
            (has_view_schema && !store.has_view_schema, Default::default());
        Ok((
            Snapshot {
                live: self,
                store,
                accounts,
                catalog,
                is_view_schema_taken,
                guards,
                wanted_guards,
                filtered,
                above_masks,
                probes,
            },
            inventory,
            observed,
        ))
    }

    fn inventory(&self, catalog: &Catalog, observed: &mut Observed) -> Result<Inventory, Problem> {
        let (database, mut described) = (&self.database, catalog.described(&self.database, true));
        described.tables.iter_mut().for_each(|table| table.computed.clear());
        let all = Vec::from_iter(catalog.tables.iter().chain(&catalog.views));
        let mut relations = Vec::from_iter(all.iter().map(|table| Relation {
            path: Path { schema: database.clone(), name: table.name.clone() },
            owner: observed.operator.clone(),
            is_copied: table.mark.is_some(),
            ..Relation::default()
        }));
        let query = format!(
            "select table_name, view_definition, security_type from information_schema.views where table_schema = {}",
            literal(database)
        );
        let definitions = BTreeMap::from_iter(
            self.session.rows(&query)?.into_iter().map(|[name, sql, security]| (name, (sql, security))),
        );
        let (lineage, mut derivations) = (ViewLineage::new(&described.tables, Dialect::Mysql), Vec::new());
        for (at, view) in all.iter().enumerate().skip(catalog.tables.len()) {
            let (sql, security) = definitions.get(&view.name).cloned().unwrap_or_default();
            let (standard, relation) = (Quoting::default().standard(&sql), &mut relations[at]);
            (relation.kind, relation.checks_reader) = (Kind::View, security == "INVOKER");
            observed.powerless_views.extend(relation.checks_reader.then(|| relation.path.clone()));
            let (read, names) = (relations_read(&standard), quoted_names(&standard));
            relation.made_from = (0..all.len()).filter(|&it| it != at && read.contains(&all[it].name)).collect();
            let named = |&it: &usize| {
                Vec::from_iter(
                    all[it].positions(&names).into_iter().map(|column| (it, all[it].columns[column].name.clone())),
                )
            };
            relation.columns_read = relation.made_from.iter().flat_map(named).collect();
            relation.masked_views_read = match qualifiers(&standard, &self.view_schema(), &[]).is_empty() {
                true => Vec::new(),
                false => relation.made_from.clone(),
            };
            // The server quotes the name of a stored function, which may read any table.
            let calls_function = code(&standard).windows(2).any(|it| it[0].spelling.starts_with('"') && it[1].is("("));
            let origins = if calls_function { vec![None; view.columns.len()] } else { lineage.origins(at, &sql) };
            derivations.extend(origins.into_iter().enumerate().map(|(column, origin)| {
                (
                    ColumnId { table: at, column },
                    origin.unwrap_or_else(|| Origin::unknown("its view cannot be followed")),
                )
            }));
        }
        described.derivations.extend(derivations);
        Ok(Inventory {
            database: database.clone(),
            schemas: vec![database.clone()],
            catalog: described,
            relations,
            ..Inventory::default()
        })
    }

    /// A grant outlives its view here. So a view that has gone counts as altered, and its grants are still governed.
    fn read_masked_views(&self, store: &Store, exists: bool, observed: &mut Observed) -> Result<(), Problem> {
        let (session, schema) = (&self.session, self.view_schema());
        let query = format!(
            "select table_name, {} from information_schema.views as v where table_schema = {}",
            views::seal(),
            literal(&schema)
        );
        let seals = BTreeMap::from_iter(session.rows(&query)?.into_iter().map(|[name, seal]| (name, seal)));
        let granted = observed
            .state
            .grants
            .keys()
            .filter_map(|it| if let Object::Relation(path) = it { Some(path) } else { None });
        let stale = Vec::from_iter(
            granted.filter(|it| it.schema == schema && !seals.contains_key(&it.name)).map(|it| it.name.clone()),
        );
        let mut columns = catalog::columns(session, &schema)?;
        // One that stands where a masked view would is ours to replace, whoever made it.
        let tables = session.column(&format!(
            "select table_name from information_schema.tables where table_schema = {}",
            literal(&self.database)
        ))?;
        let in_the_way = seals.keys().filter(|name| tables.contains(name));
        for name in BTreeSet::from_iter(store.views.keys().chain(in_the_way).chain(&stale)) {
            let entry = store.views.get(name);
            let mut is_intact = entry.is_some_and(|it| seals.get(name) == Some(&it.seal));
            if is_intact && entry.is_some_and(|it| !it.mark.masks.is_empty() || !it.mark.checks.rows.is_empty()) {
                let shown = session.rows(&format!("show create view {}", qualified(&schema, name)))?;
                is_intact = shown.iter().any(|[_, sql]| sql.starts_with("CREATE ALGORITHM=TEMPTABLE "));
            }
            let masking = Masking {
                columns: columns
                    .remove(name)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|it| (it.name, String::new()))
                    .collect(),
                masks: entry.map(|it| it.mark.masks.clone()).unwrap_or_default(),
                checks: entry.map(|it| it.mark.checks.clone()).unwrap_or_default(),
                fingerprint: entry.filter(|_| is_intact).map(|it| it.mark.fingerprint.clone()),
                owner: observed.operator.clone(),
                ..Masking::default()
            };
            observed.state.masks.insert(Path { schema: schema.clone(), name: name.clone() }, masking);
        }
        let own = |name: &String| observed.state.masks.keys().any(|it| it.name == *name) && seals.contains_key(name);
        let held = session.column(&format!(
            "select table_name from information_schema.tables where table_schema = {0} \
             union all select '' from information_schema.routines where routine_schema = {0} \
             union all select '' from information_schema.events where event_schema = {0}",
            literal(&schema)
        ))?;
        observed.shared_schemas.extend((!held.iter().all(own)).then(|| schema.clone()));
        observed.state.schemas.extend(exists.then_some(schema));
        Ok(())
    }
}
