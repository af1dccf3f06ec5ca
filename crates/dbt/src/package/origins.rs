//! Which columns of its ancestors a node's rows rest on.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{Catalog, Class, Classification, Derivation};

use crate::Graph;
use crate::binding::Place;
use crate::node::Node;
use crate::tracing::{TracedColumn, trace_all};

/// By column, and then by a node's id or a table's schema and name. Names are in lower case.
pub(super) type Origins = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// The columns that go into each of a relation's, however indirectly. A tag may come to any of them.
pub(super) fn of(graph: &Graph, relation: usize, classification: &Classification) -> Origins {
    let mut origins = Origins::new();
    for (column, TracedColumn { name, .. }) in graph.relations[relation].columns.iter().enumerate() {
        let id = graph.ids[relation][column];
        if classification.of(id) == Class::Derived || classification.own.contains(&id) {
            continue;
        }
        let found = origins.entry(name.to_lowercase()).or_default();
        for (table, column) in ancestors(graph, (relation, column)) {
            let (subject, name) = (&graph.relations[table].subject, &graph.relations[table].columns[column].name);
            let outright = || subject.address[1..].join(".").to_lowercase();
            if table != relation && !subject.maker().is_some_and(Node::is_ephemeral) {
                let id = subject.maker().or(subject.nodes.first().copied()).map(|node| node.unique_id.clone());
                found.entry(id.unwrap_or_else(outright)).or_default().insert(name.to_lowercase());
            }
        }
    }
    origins
}

/// Each as its relation and its position there.
fn ancestors(graph: &Graph, start: (usize, usize)) -> BTreeSet<(usize, usize)> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some((table, column)) = pending.pop() {
        let sources = graph.relations[table].columns[column].flow.iter().flat_map(|flow| &flow.sources);
        for (source, _) in sources.filter(|(_, way)| *way != Derivation::Counted) {
            let parents = graph.relations[source.table].positions(&source.column).map(|at| (source.table, at));
            pending.extend(parents.filter(|parent| found.insert(*parent)));
        }
    }
    found
}

/// The ids of the nodes in which a source's new column would go into a readable one, as in `to_jsonb(t)`.
/// It finds them by following the project again, with a further column in every source.
pub(super) fn taking_whole_rows<'p>(
    graph: &Graph<'p>,
    catalog: &Catalog,
    database: Option<&str>,
    classification: &Classification,
) -> BTreeSet<&'p str> {
    let probed = trace_all(graph.project, catalog, &Place::of(catalog, database, graph.project).probing());
    let is_affected = |&index: &usize| {
        let Some(wider) = probed.get(index) else { return false };
        graph.relations[index].columns.iter().zip(&graph.ids[index]).any(|(column, id)| {
            let flow = wider.positions(&column.name).next().map(|at| &wider.columns[at].flow);
            classification.of(*id) != Class::Derived && !classification.own.contains(id) && flow != Some(&column.flow)
        })
    };
    let affected = (0..graph.relations.len()).filter(is_affected).filter_map(|it| graph.relations[it].subject.model());
    affected.map(|node| node.unique_id.as_str()).collect()
}
