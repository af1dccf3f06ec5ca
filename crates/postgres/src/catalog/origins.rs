//! Where the columns of views, and generated ones, come from.

use std::collections::{BTreeSet, HashMap};

use bokashi_mask::{Dialect, Type};
use bokashi_policy::{Change, ColumnId, Derivation, Origin, Table};
use serde::Deserialize;

use super::{Catalog, Oid};
use crate::connect::{Failure, Session};
use crate::{USER_SCHEMA, joined, literal};
use bokashi_connector::view_lineage::ViewLineage;

/// The system's relations, but for those that hold users' values.
const HARMLESS_CATALOGS: &str = "array(select oid::bigint from pg_class where oid < 16384 and relkind in ('r', 'v') \
    and relname !~ '^pg_(statistic|stats|largeobject|stat_activity)')";
const GENERATION_TREES: &str = "array(select json_build_array(adrelid::bigint, adnum, adbin::text) from pg_attrdef \
    join pg_attribute on (attrelid, attnum) = (adrelid, adnum) where attgenerated <> '')";

#[derive(Deserialize)]
struct Definition {
    oid: Oid,
    /// The server's parse tree, as text.
    tree: String,
    /// Relations and column numbers; 0 is no column in particular.
    reads: Vec<(Oid, i16)>,
}

const OPAQUE: &str = "it may read any table";

impl Catalog {
    /// `tables` describe the relations. `masked` are the masked views, which the catalog leaves out.
    pub fn derivations(
        &self,
        session: &Session,
        tables: &[Table],
        masked: &BTreeSet<Oid>,
    ) -> Result<Vec<(ColumnId, Origin)>, Failure> {
        let mut derivations = self.recorded_origins(session, masked)?;
        let is_coarse = |(id, origin): &(ColumnId, Origin)| {
            let is_computed =
                origin.unknown.is_none() && origin.sources.iter().any(|(_, way)| *way == Derivation::Computed);
            is_computed && self.relations[id.table].is_view()
        };
        let views = BTreeSet::from_iter(derivations.iter().filter(|it| is_coarse(it)).map(|(id, _)| id.table));
        let lineage = ViewLineage::new(tables, Dialect::Postgres);
        let traced = views.iter().zip(self.definitions(session, &views)?);
        let mut traced: HashMap<usize, _> =
            traced.map(|(&view, sql)| (view, lineage.origins(view, &sql.unwrap_or_default()))).collect();
        for (id, origin) in derivations.iter_mut().filter(|it| is_coarse(it)) {
            let Some(mut finer) = traced.get_mut(&id.table).and_then(|all| all[id.column].take()) else { continue };
            // The server writes a cast wherever a function takes `varchar` as `text`, and that changes nothing.
            for (_, way) in finer.sources.iter_mut().filter(|(source, _)| self.is_text(*source)) {
                if let Derivation::Changed(changes) = way {
                    changes.retain(|it| !matches!(it, Change::Cast(ty) if Type::parse(ty) == Some(Type::TEXT)));
                }
            }
            *origin = finer;
        }
        Ok(derivations)
    }

    fn is_text(&self, id: ColumnId) -> bool {
        matches!(self.relations[id.table].columns[id.column].full_type(), Type::Text { .. })
    }

    /// With every name qualified that is not the system's.
    fn definitions(&self, session: &Session, views: &BTreeSet<usize>) -> Result<Vec<Option<String>>, Failure> {
        let usual: String = session.value("current_setting('search_path')")?;
        let oids = joined(views.iter().map(|&view| self.relations[view].oid));
        session.execute("set local search_path = pg_catalog, pg_temp")?;
        let definitions = session.value(&format!("array(select pg_get_viewdef(unnest('{{{oids}}}'::oid[])))"))?;
        session.execute(&format!("select set_config('search_path', {}, true)", literal(&usual)))?;
        Ok(definitions)
    }

    /// The server records which columns a view reads, and which of its own are plain copies.
    fn recorded_origins(&self, session: &Session, masked: &BTreeSet<Oid>) -> Result<Vec<(ColumnId, Origin)>, Failure> {
        let table_readers: BTreeSet<Oid> =
            session.value(&include_str!("sql/table_readers.sql").replace("USER_SCHEMA", USER_SCHEMA))?;
        let reads_tables = |tree: &str| called(tree).any(|function| table_readers.contains(&function));
        let harmless: BTreeSet<Oid> = session.value(HARMLESS_CATALOGS)?;
        let expressions: Vec<(Oid, i16, String)> = session.value(GENERATION_TREES)?;
        let opaque: BTreeSet<(Oid, i16)> =
            expressions.iter().filter(|(.., tree)| reads_tables(tree)).map(|&(oid, number, _)| (oid, number)).collect();

        let mut derivations = Vec::new();
        for (table, relation) in self.relations.iter().enumerate() {
            for (column, generated) in relation.columns.iter().enumerate().filter(|(_, it)| it.is_generated) {
                let inputs =
                    generated.inputs.iter().filter_map(|name| Some(ColumnId { table, column: relation.column(name)? }));
                let is_opaque = opaque.contains(&(relation.oid, generated.number));
                let origin = if is_opaque { Origin::unknown(OPAQUE) } else { Origin::computed_from(inputs) };
                derivations.push((ColumnId { table, column }, origin));
            }
        }
        let views = joined(self.relations.iter().filter(|it| it.is_view()).map(|it| it.oid));
        let definitions: Vec<Definition> =
            session.rows(&include_str!("sql/view_trees.sql").replace("VIEW_OIDS", &format!("'{{{views}}}'::oid[]")))?;
        let on_masks = built_on(masked, &definitions);

        let mut definitions: HashMap<Oid, Definition> = definitions.into_iter().map(|it| (it.oid, it)).collect();
        for (table, view) in self.relations.iter().enumerate().filter(|(_, it)| it.is_view()) {
            let Some(Definition { tree, reads, .. }) = definitions.remove(&view.oid) else {
                derivations.extend(
                    (0..view.columns.len()).map(|column| (ColumnId { table, column }, Origin::unknown(OPAQUE))),
                );
                continue;
            };
            // A plain view gives each reader that reader's masks, but a materialized one stores its owner's.
            let is_stored_unmasked = |source: &Oid| view.kind == 'm' && on_masks.contains(source);
            let columns_of = |source: Oid, number: Option<i16>| -> Option<Vec<ColumnId>> {
                match self.find(source) {
                    _ if is_stored_unmasked(&source) => None,
                    None => (masked.contains(&source) || harmless.contains(&source)).then(Vec::new),
                    Some(table) => {
                        let columns = self.relations[table].columns.iter().enumerate();
                        let picked = columns.filter(|(_, it)| number.is_none_or(|number| it.number == number));
                        Some(picked.map(|(column, _)| ColumnId { table, column }).collect())
                    }
                }
            };
            let reads_whole_rows = tree.contains(":varattno 0 ");
            let read = reads.iter().map(|&(source, number)| columns_of(source, (!reads_whole_rows).then_some(number)));
            let computed = match read.collect::<Option<Vec<_>>>() {
                Some(sources) if !reads_tables(&tree) => Origin::computed_from(sources.concat()),
                _ => Origin::unknown(OPAQUE),
            };
            let (copies, mixes_rows) = (copied_columns(&tree), reads_twice(&tree, view.oid));
            for column in 0..view.columns.len() {
                let origin = match copies
                    .get(column)
                    .copied()
                    .flatten()
                    .map(|(source, number)| columns_of(source, Some(number)))
                {
                    None => computed.clone(),
                    Some(None) => Origin::unknown(OPAQUE),
                    Some(Some(source)) => source.first().map_or(Origin::default(), |&source| Origin::copy_of(source)),
                };
                derivations.push((ColumnId { table, column }, Origin { mixes_rows, ..origin }));
            }
        }
        Ok(derivations)
    }
}

/// Whether the view names one relation, or one common table expression, in two places.
fn reads_twice(tree: &str, view: Oid) -> bool {
    let (own, mut seen) = (view.to_string(), BTreeSet::new());
    let entries = [":rtekind 0 :relid ", ":rtekind 6 :ctename "].into_iter().flat_map(|kind| tree.split(kind).skip(1));
    !entries.filter_map(|rest| rest.split(' ').next()).filter(|it| *it != own).all(|it| seen.insert(it))
}

/// The relations, and every view that reads one, however indirectly.
fn built_on(relations: &BTreeSet<Oid>, definitions: &[Definition]) -> BTreeSet<Oid> {
    let mut found = relations.clone();
    loop {
        let readers = definitions
            .iter()
            .filter(|it| !found.contains(&it.oid) && it.reads.iter().any(|(oid, _)| found.contains(oid)));
        match readers.map(|it| it.oid).collect::<Vec<_>>() {
            more if more.is_empty() => return found,
            more => found.extend(more),
        }
    }
}

fn called(tree: &str) -> impl Iterator<Item = Oid> {
    ["funcid ", "aggfnoid ", "winfnoid "]
        .into_iter()
        .flat_map(|field| tree.split(field).skip(1).filter_map(|rest| rest.split(' ').next()?.parse().ok()))
}

/// For each column of a view, the relation and column of which the server says that it is a plain copy.
fn copied_columns(tree: &str) -> Vec<Option<(Oid, i16)>> {
    let (mut columns, mut depth, mut start) = (Vec::new(), 0, 0);
    let mut bytes = tree.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'{' => {
                depth += 1;
                start = if depth == 2 { at } else { start };
            }
            b'}' => {
                depth -= 1;
                if depth == 1 && tree[start..].starts_with("{TARGETENTRY ") {
                    columns.push(copy_of(&tree[start..at]));
                }
            }
            _ => {}
        }
    }
    columns
}

fn copy_of(entry: &str) -> Option<(Oid, i16)> {
    let (relation, rest) = entry.rsplit_once(" :resorigtbl ")?.1.split_once(" :resorigcol ")?;
    Some((relation.parse().ok()?, rest.split(' ').next()?.parse().ok()?))
        .filter(|&(relation, number)| relation != 0 && number > 0)
}
