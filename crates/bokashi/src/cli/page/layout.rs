//! Arranges a graph in layers, with few crossings. A page draws a part of it at a time, and so needs only the order.

use std::collections::{BTreeMap, BTreeSet};

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel, WorkControl, WorkError};
use serde::Serialize;

/// In dugong's own units. A dbt project of 120 tables needs a two-thousandth of it.
const MOST_WORK: usize = 500_000_000;
/// The network simplex gives the shortest lines, but its time grows with the square of the graph.
const MOST_NODES_FOR_SIMPLEX: usize = 400;
const NODE_SIZE: f64 = 20.0;

#[derive(Serialize)]
pub struct Layout {
    /// Each node's layer, and its offset there, which orders it among the layer's nodes and lanes.
    nodes: Vec<(usize, i64)>,
    /// For each edge that skips layers, as `FROM TO`: its offset in each of those, from the lowest layer up.
    lanes: BTreeMap<String, Vec<i64>>,
}

struct Budget(usize);

impl WorkControl for Budget {
    fn charge(&mut self, units: usize) -> Result<(), WorkError> {
        self.0 = self.0.checked_sub(units).ok_or(WorkError::Interrupted)?;
        Ok(())
    }
}

/// `None` if the graph is too tangled to arrange in good time.
pub fn arrange(node_count: usize, edges: &BTreeSet<(usize, usize)>) -> Option<Layout> {
    let edges = || edges.iter().filter(|(from, to)| from != to).map(|(from, to)| (from.to_string(), to.to_string()));
    let mut graph = Graph::new(GraphOptions { multigraph: true, ..GraphOptions::default() });
    let ranker = if node_count <= MOST_NODES_FOR_SIMPLEX { "network-simplex" } else { "tight-tree" };
    graph.set_graph(GraphLabel { ranker: Some(ranker.into()), ..GraphLabel::default() });
    for node in 0..node_count {
        graph.set_node(node.to_string(), NodeLabel { width: NODE_SIZE, height: NODE_SIZE, ..NodeLabel::default() });
    }
    for (from, to) in edges() {
        graph.set_edge_with_label(from, to, EdgeLabel { weight: 1.0, ..EdgeLabel::default() });
    }
    dugong::layout_controlled(&mut graph, &mut Budget(MOST_WORK)).ok()?;

    // dugong stacks its layers from top to bottom, so `y` tells the layer.
    let centre = |node: &str| graph.node(node).and_then(|it| Some((it.y?.round() as i64, it.x?.round() as i64)));
    let centres: Vec<(i64, i64)> = (0..node_count).map(|node| centre(&node.to_string())).collect::<Option<_>>()?;
    let layers = Vec::from_iter(BTreeSet::from_iter(centres.iter().map(|(y, _)| *y)));
    let layer = |y: i64| layers.binary_search(&y).ok();
    let mut lanes = BTreeMap::new();
    for (from, to) in edges() {
        let points = &graph.edge(&from, &to, None)?.points;
        let bends = points.get(1..points.len().saturating_sub(1)).unwrap_or_default().iter();
        let offsets =
            BTreeMap::from_iter(bends.filter_map(|it| Some((layer(it.y.round() as i64)?, it.x.round() as i64))));
        lanes.extend((!offsets.is_empty()).then(|| (format!("{from} {to}"), offsets.into_values().collect())));
    }
    let nodes = centres.iter().map(|&(y, x)| Some((layer(y)?, x))).collect::<Option<_>>()?;
    Some(Layout { nodes, lanes })
}
