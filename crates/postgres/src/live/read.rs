//! Reads a database as it is, in a fixed number of queries.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bokashi_access::{Inventory, Kind, LOAD_SCHEMA, Masking, Observed, Path};
use bokashi_policy::{Name, Problem, Table, TableName};
use serde::Deserialize;

use super::marks::{Created, is_sealed, schema_behind, view_schemas};
use super::shortcuts::Known;
use super::{Database, path_sql};
use crate::catalog::{Catalog, Oid, Relation, sequences_query};
use crate::connect::Failure;
use crate::destination::Marker;
use crate::load::Installed;
use crate::{OWN_SCHEMA, joined, literal};
use bokashi_connector::marks::{Mark, ViewMark};

/// What the engine alone needs to know of what was read.
pub(super) struct Snapshot<'a> {
    pub(super) live: &'a Database,
    /// In the inventory's order.
    pub(super) catalog: Arc<Catalog>,
    /// The masked views that are as bokashi wrote them, and filter no rows.
    pub(super) intact_views: Arc<BTreeSet<Path>>,
    pub(super) known: RefCell<Known>,
    /// The masked views whose owner can read all that they need.
    pub(super) able_owners: BTreeSet<Path>,
    /// The tier at which `copy` wrote the database.
    pub copied_at: Option<String>,
    /// That of the role with the record, whose other lines are to stay.
    pub(super) keeper_s_comment: Option<String>,
}

#[derive(Deserialize)]
struct SchemaRow {
    name: String,
    is_masked: bool,
    objects: usize,
}

#[derive(Deserialize)]
struct ViewRow {
    oid: Oid,
    comment: Option<String>,
    digest: String,
    reads: Vec<Oid>,
    has_able_owner: bool,
    is_built_on: bool,
}

#[derive(Deserialize)]
struct UseRow {
    masked: Oid,
    view: Oid,
}

#[derive(Deserialize)]
struct SourceRow {
    view: Oid,
    source: Oid,
    columns: Vec<String>,
}

/// A masked view reads as its owner too. Where the policies bind that one, they must be the same for every role.
const FORCED_BY_ROLE: &str = "array(select distinct polrelid::bigint from pg_policy join pg_class c on c.oid = polrelid \
    where relforcerowsecurity and polcmd in ('r', '*') and polroles <> '{0}')";

#[derive(Deserialize)]
struct SequenceRow {
    schema: String,
    name: String,
    users: Vec<(Oid, i16)>,
}

pub(super) fn path_of(relation: &Relation) -> Path {
    Path { schema: relation.schema.clone(), name: relation.name.clone() }
}

impl Database {
    pub(super) fn snapshot(&self) -> Result<(Snapshot<'_>, Inventory, Observed), Problem> {
        let mut observed = Observed {
            operator: self.session.value("current_user")?,
            key: self.key.clone(),
            search_paths: self.search_paths()?,
            routines: self.rows(include_str!("sql/routines.sql"))?,
            ..Observed::default()
        };
        let keeper_s_comment = self.read_roles(&mut observed)?;
        observed.state.mask_functions = self.mask_functions()?;
        self.read_grants(&mut observed)?;
        self.read_elevation(&mut observed)?;
        observed.state.has_key = match self.key_table()? {
            Some(table) => !table.is_readable || table.read(&self.session)?.is_some(),
            None => false,
        };

        let (mut views, mut masked) = (self.masked_views()?, Vec::new());
        let mut relations = Catalog::relations(&self.session, false)?;
        let oids: HashMap<Path, Oid> = relations.iter().map(|it| (path_of(it), it.oid)).collect();
        let paths: HashMap<Oid, &Path> = oids.iter().map(|(path, oid)| (*oid, path)).collect();
        let (mut able_owners, mut marks, mut in_use) = (BTreeSet::new(), HashMap::new(), HashMap::new());
        let (view_schemas, mut descriptions) = (view_schemas(&self.session)?, self.descriptions()?);
        for relation in &relations {
            let Some(view) = views.remove(&relation.oid) else { continue };
            let schema = schema_behind(&relation.schema, &view_schemas);
            let base = schema.and_then(|schema| oids.get(&Path { schema: schema.into(), name: relation.name.clone() }));
            // One that stands where a masked view would is ours to replace, whatever its comment.
            if let Some(masking) = masking(relation, &view, base) {
                let descriptions = descriptions.remove(&relation.oid).unwrap_or_default();
                let reads = view.reads.iter().filter_map(|it| paths.get(it).copied().cloned()).collect();
                observed.state.masks.insert(path_of(relation), Masking { descriptions, reads, ..masking });
                able_owners.extend(view.has_able_owner.then(|| path_of(relation)));
                masked.push(relation.oid);
                in_use.extend(base.filter(|_| view.is_built_on).map(|base| (relation.oid, *base)));
                let table = schema.map(|schema| [schema.to_owned(), relation.name.clone()]);
                marks.extend(table.zip(ViewMark::read(view.comment.as_deref())));
            }
        }
        let masked = BTreeSet::from_iter(masked);
        relations.retain(|it| !masked.contains(&it.oid) && path_of(it) != self.key && it.schema != LOAD_SCHEMA);
        let catalog = Catalog::of(&self.session, relations)?;
        observed.powerless_views = self.powerless_views(&catalog)?;

        let mut inventory = self.inventory(&catalog, &masked)?;
        Created::add_history(&self.session, &catalog, &marks, &mut inventory.catalog)?;
        self.describe_uses(&catalog, &in_use, &mut inventory)?;
        for schema in self.rows::<SchemaRow>(include_str!("sql/schemas.sql"))? {
            if !schema.is_masked {
                inventory.schemas.extend(Some(schema.name).filter(|name| name != OWN_SCHEMA && name != LOAD_SCHEMA));
                continue;
            }
            let own = observed.state.masks.keys().chain(observed.state.mask_functions.keys());
            let own = own.filter(|it| it.schema == schema.name).count();
            observed.shared_schemas.extend((schema.objects > own).then(|| schema.name.clone()));
            observed.state.schemas.insert(schema.name);
        }
        let marker = Marker::read(&self.session)?;
        for (described, relation) in inventory.relations.iter_mut().zip(&catalog.relations) {
            described.descriptions = descriptions.remove(&relation.oid).unwrap_or_default();
            described.ids = Some((relation.oid, relation.columns.iter().map(|it| it.number).collect()));
            described.is_copied = marker.as_ref().is_some_and(|marker| marker.covers(&relation.schema, relation.oid));
        }
        inventory.view_schemas = view_schemas;
        let copied_at = marker.map(|marker| marker.tier);
        Installed::read(&self.session)?.describe(&mut observed);
        let intact =
            observed.state.masks.iter().filter(|(_, it)| it.fingerprint.is_some() && it.checks.rows.is_empty());
        let snapshot = Snapshot::new(self, catalog.into(), Arc::new(intact.map(|(path, _)| path.clone()).collect()));
        Ok((Snapshot { able_owners, copied_at, keeper_s_comment, ..snapshot }, inventory, observed))
    }

    fn powerless_views(&self, catalog: &Catalog) -> Result<BTreeSet<Path>, Failure> {
        let views = || catalog.relations.iter().filter(|it| it.is_view());
        let oids = format!("'{{{}}}'::oid[]", joined(views().map(|it| it.oid)));
        let unreadable: BTreeSet<Oid> =
            self.session.value(&include_str!("sql/unreadable_views.sql").replace("VIEW_OIDS", &oids))?;
        Ok(views().filter(|it| it.is_invoker || unreadable.contains(&it.oid)).map(path_of).collect())
    }

    /// `in_use` has each masked view on which something is built, with its table.
    fn describe_uses(
        &self,
        catalog: &Catalog,
        in_use: &HashMap<Oid, Oid>,
        inventory: &mut Inventory,
    ) -> Result<(), Failure> {
        for table in in_use.values().filter_map(|&table| catalog.find(table)) {
            inventory.relations[table].has_view_in_use = true;
        }
        let uses = if in_use.is_empty() { Vec::new() } else { self.rows(include_str!("sql/on_masked_views.sql"))? };
        for UseRow { masked, view } in uses {
            if let Some((view, table)) = catalog.find(view).zip(in_use.get(&masked).and_then(|&it| catalog.find(it))) {
                inventory.relations[view].masked_views_read.push(table);
            }
        }
        Ok(())
    }

    fn masked_views(&self) -> Result<HashMap<Oid, ViewRow>, Failure> {
        let key = format!(
            "(select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace where (n.nspname, c.relname) = ({}, {}))",
            literal(&self.key.schema),
            literal(&self.key.name)
        );
        let query = super::marks::expand(include_str!("sql/masked_views.sql")).replace("KEY_OID", &key);
        Ok(self.session.rows::<ViewRow>(&query)?.into_iter().map(|view| (view.oid, view)).collect())
    }

    fn inventory(&self, catalog: &Catalog, masked: &BTreeSet<Oid>) -> Result<Inventory, Failure> {
        let mut sequences: HashMap<Oid, Vec<Path>> = HashMap::new();
        for SequenceRow { schema, name, users } in self.session.rows(&sequences_query())? {
            for (user, _) in users {
                sequences.entry(user).or_default().push(Path { schema: schema.clone(), name: name.clone() });
            }
        }
        let mut sources: HashMap<Oid, Vec<(usize, Vec<String>)>> = HashMap::new();
        for SourceRow { view, source, columns } in self.rows(include_str!("sql/view_sources.sql"))? {
            sources.entry(view).or_default().extend(catalog.find(source).map(|it| (it, columns)));
        }
        let forced_by_role: BTreeSet<Oid> = self.session.value(FORCED_BY_ROLE)?;
        let describe = |(index, relation): (usize, &Relation)| {
            let table = Table {
                name: TableName::in_schema(&self.database, &relation.schema, &relation.name),
                columns: relation.columns.iter().map(|column| Name::new(&column.name)).collect(),
                computed: Vec::new(),
                is_read: false,
            };
            let kind = match relation {
                _ if relation.is_view() => Kind::View,
                _ if relation.is_partition => Kind::Partition,
                _ => Kind::Table,
            };
            let ancestors = catalog.ancestors(index);
            let checks_reader = relation.is_invoker
                || ancestors.iter().chain([&index]).any(|&it| catalog.relations[it].has_row_security);
            let sources = sources.remove(&relation.oid).unwrap_or_default();
            let can_be_asked = relation.has_row_security && !forced_by_role.contains(&relation.oid);
            let sequences = sequences.remove(&relation.oid).unwrap_or_default();
            (
                table,
                bokashi_access::Relation {
                    path: path_of(relation),
                    kind,
                    owner: relation.owner.clone(),
                    ancestors,
                    sequences,
                    checks_reader,
                    row_ids: ["ctid", "tableoid"].into_iter().filter(|_| can_be_asked).map(String::from).collect(),
                    made_from: sources.iter().map(|(table, _)| *table).collect(),
                    columns_read: sources
                        .into_iter()
                        .flat_map(|(table, columns)| columns.into_iter().map(move |it| (table, it)))
                        .collect(),
                    ..Default::default()
                },
            )
        };
        let (tables, relations): (Vec<Table>, _) = catalog.relations.iter().enumerate().map(describe).unzip();
        let described = bokashi_policy::Catalog {
            links: catalog.links(),
            derivations: catalog.derivations(&self.session, &tables, masked)?,
            tables,
            ..Default::default()
        };
        Ok(Inventory { database: self.database.clone(), catalog: described, relations, ..Inventory::default() })
    }
}

/// `base` is the relation that a masked view of this name would read.
fn masking(relation: &Relation, view: &ViewRow, base: Option<&Oid>) -> Option<Masking> {
    let mark = ViewMark::read(view.comment.as_deref());
    let is_intact =
        is_sealed(view.comment.as_deref(), &view.digest) && base.is_some_and(|base| view.reads.contains(base));
    let is_ours = mark.is_some() || base.is_some();
    let ViewMark { fingerprint, masks, checks } = mark.unwrap_or_default();
    is_ours.then(|| Masking {
        columns: relation.columns.iter().map(|column| (column.name.clone(), column.declared_type.clone())).collect(),
        masks,
        checks,
        fingerprint: (is_intact && !fingerprint.is_empty()).then_some(fingerprint),
        owner: relation.owner.clone(),
        is_built_on: view.is_built_on,
        ..Masking::default()
    })
}

impl<'a> Snapshot<'a> {
    /// With only what it needs to ask questions.
    pub(super) fn new(live: &'a Database, catalog: Arc<Catalog>, intact_views: Arc<BTreeSet<Path>>) -> Snapshot<'a> {
        let (known, able_owners, copied_at, keeper_s_comment) = Default::default();
        Snapshot { live, catalog, intact_views, known, able_owners, copied_at, keeper_s_comment }
    }

    pub(super) fn table_sql(&self, relation: usize) -> String {
        path_sql(&path_of(&self.catalog.relations[relation]))
    }
}
