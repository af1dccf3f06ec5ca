//! Where the columns of views, and generated ones, come from.

use std::collections::{BTreeSet, HashMap};

use bokashi_policy::{ColumnId, Origin};
use serde::Deserialize;

use super::Database;
use crate::postgres::catalog::{Catalog, Oid};
use crate::postgres::connect::Failure;
use crate::postgres::{USER_SCHEMA, joined};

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

impl Database {
    /// `masked` are the masked views, which the catalog leaves out.
    pub(super) fn derivations(
        &self,
        catalog: &Catalog,
        masked: &BTreeSet<Oid>,
    ) -> Result<Vec<(ColumnId, Origin)>, Failure> {
        let table_readers: BTreeSet<Oid> =
            self.session.value(&include_str!("sql/table_readers.sql").replace("USER_SCHEMA", USER_SCHEMA))?;
        let reads_tables = |tree: &str| called(tree).any(|function| table_readers.contains(&function));
        let harmless: BTreeSet<Oid> = self.session.value(HARMLESS_CATALOGS)?;
        let expressions: Vec<(Oid, i16, String)> = self.session.value(GENERATION_TREES)?;
        let opaque: BTreeSet<(Oid, i16)> =
            expressions.iter().filter(|(.., tree)| reads_tables(tree)).map(|&(oid, number, _)| (oid, number)).collect();

        let mut derivations = Vec::new();
        for (table, relation) in catalog.relations.iter().enumerate() {
            for (column, generated) in relation.columns.iter().enumerate().filter(|(_, it)| it.is_generated) {
                let inputs =
                    generated.inputs.iter().filter_map(|name| Some(ColumnId { table, column: relation.column(name)? }));
                let is_opaque = opaque.contains(&(relation.oid, generated.number));
                let origin = if is_opaque { Origin::Unknown } else { Origin::Computed(inputs.collect()) };
                derivations.push((ColumnId { table, column }, origin));
            }
        }
        let views = joined(catalog.relations.iter().filter(|it| it.is_view()).map(|it| it.oid));
        let definitions: Vec<Definition> =
            self.rows(&include_str!("sql/view_trees.sql").replace("VIEW_OIDS", &format!("'{{{views}}}'::oid[]")))?;
        let on_masks = built_on(masked, &definitions);

        let mut definitions: HashMap<Oid, Definition> = definitions.into_iter().map(|it| (it.oid, it)).collect();
        for (table, view) in catalog.relations.iter().enumerate().filter(|(_, it)| it.is_view()) {
            let Some(Definition { tree, reads, .. }) = definitions.remove(&view.oid) else {
                derivations.extend((0..view.columns.len()).map(|column| (ColumnId { table, column }, Origin::Unknown)));
                continue;
            };
            // A plain view gives each reader that reader's masks, but a materialized one stores its owner's.
            let is_stored_unmasked = |source: &Oid| view.kind == 'm' && on_masks.contains(source);
            let columns_of = |source: Oid, number: Option<i16>| -> Option<Vec<ColumnId>> {
                match catalog.find(source) {
                    _ if is_stored_unmasked(&source) => None,
                    None => (masked.contains(&source) || harmless.contains(&source)).then(Vec::new),
                    Some(table) => {
                        let columns = catalog.relations[table].columns.iter().enumerate();
                        let picked = columns.filter(|(_, it)| number.is_none_or(|number| it.number == number));
                        Some(picked.map(|(column, _)| ColumnId { table, column }).collect())
                    }
                }
            };
            let reads_whole_rows = tree.contains(":varattno 0 ");
            let read = reads.iter().map(|&(source, number)| columns_of(source, (!reads_whole_rows).then_some(number)));
            let computed = match read.collect::<Option<Vec<_>>>() {
                Some(sources) if !reads_tables(&tree) => Origin::Computed(sources.concat()),
                _ => Origin::Unknown,
            };
            let copies = copied_columns(&tree);
            for column in 0..view.columns.len() {
                let origin = match copies
                    .get(column)
                    .copied()
                    .flatten()
                    .map(|(source, number)| columns_of(source, Some(number)))
                {
                    None => computed.clone(),
                    Some(None) => Origin::Unknown,
                    Some(Some(source)) => {
                        source.first().map_or(Origin::Computed(Vec::new()), |&source| Origin::Copy(source))
                    }
                };
                derivations.push((ColumnId { table, column }, origin));
            }
        }
        Ok(derivations)
    }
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
