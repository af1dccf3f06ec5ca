//! Each column's class, and the way back to its sources.

use std::collections::{BTreeSet, HashMap, VecDeque};

use bokashi_policy::{Catalog, Class, Classification, ColumnId, Derivation, Origin, Policy, TableName};
use serde::Serialize;

use crate::Graph;

#[derive(Debug, Serialize)]
pub struct ColumnLineage {
    #[serde(skip)]
    pub name: TableName,
    pub table: String,
    pub column: String,
    /// `clear`; its own tag, or one of those of its sources; or `None` if that is not known.
    pub tag: Option<String>,
    pub status: Status,
    /// `source`, `seed`, `snapshot`, or a model's materialization.
    pub kind: String,
    pub node: Option<String>,
    /// Why its lineage cannot be followed to the end.
    pub unknown: Option<String>,
    /// The columns that its SQL reads.
    pub from: Vec<Parent>,
    /// The columns of sources and seeds that it is made of.
    pub sources: BTreeSet<String>,
    /// From its parent back to the column that decides its class.
    pub path: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Clear,
    Tagged,
    /// By the `mask` macro.
    Masked,
    /// Computed from personal data, and so NULL below `raw`.
    Derived,
    Unclassified,
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Parent {
    pub column: String,
    pub how: &'static str,
}

struct Reporter<'a> {
    policy: &'a Policy,
    catalog: &'a Catalog,
    classification: &'a Classification,
    origins: HashMap<ColumnId, &'a Origin>,
}

impl Graph<'_> {
    pub fn report(&self, policy: &Policy, catalog: &Catalog, classification: &Classification) -> Vec<ColumnLineage> {
        let origins = catalog.derivations.iter().map(|(id, origin)| (*id, origin)).collect();
        let reporter = Reporter { policy, catalog, classification, origins };
        let columns = self.relations.iter().zip(&self.ids).flat_map(|(traced, ids)| {
            let node = traced.subject.maker().or(traced.subject.nodes.first().copied());
            ids.iter().map(move |id| (node, *id))
        });
        let lineage = |(node, id): (Option<&crate::node::Node>, _)| {
            reporter.column(id, node.map_or("source", |it| it.kind()), node.map(|it| it.unique_id.clone()))
        };
        columns.map(lineage).collect()
    }
}

impl Reporter<'_> {
    fn sources(&self, id: ColumnId) -> &[(ColumnId, Derivation)] {
        self.origins.get(&id).map_or(&[], |origin| &origin.sources)
    }

    /// The column and all that it is made of, nearest first, each with the position of the one that led to it.
    fn upstream(&self, id: ColumnId, follows: impl Fn(ColumnId, &Derivation) -> bool) -> Vec<(ColumnId, usize)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), BTreeSet::from([id]), VecDeque::from([(id, 0)]));
        while let Some((id, reader)) = pending.pop_front() {
            let next = self.sources(id).iter().filter(|(source, way)| follows(*source, way) && seen.insert(*source));
            pending.extend(next.map(|(source, _)| (*source, found.len())));
            found.push((id, reader));
        }
        found
    }

    fn column(&self, id: ColumnId, kind: &str, node: Option<String>) -> ColumnLineage {
        let (class, describe) = (|id| self.classification.of(id), |id| self.catalog.describe(id));
        let is_root = |id: ColumnId| !self.origins.contains_key(&id);
        let unknown = |id: ColumnId| self.origins.get(&id)?.unknown.clone();
        let all = self.upstream(id, |_, _| true);
        let deciding = match class(id) {
            Class::Clear => all.clone(),
            _ => self.upstream(id, |source, way| way.brings(self.policy, class(source)) != Class::Clear),
        };
        let find = |is_end: &dyn Fn(ColumnId) -> bool| deciding.iter().position(|(id, _)| is_end(*id));
        let tagged = find(&|id| matches!(class(id), Class::Tagged(_)) && self.classification.own.contains(&id));
        let lost = find(&|id| class(id) == Class::Derived && unknown(id).is_some());
        let end = tagged.or(lost).or_else(|| find(&is_root)).unwrap_or_default();
        let mut path =
            Vec::from_iter(std::iter::successors(Some(end), |&at| Some(deciding[at].1)).take_while(|&at| at > 0));
        path.reverse();

        let status = match class(id) {
            Class::Clear => Status::Clear,
            Class::Tagged(_) => Status::Tagged,
            Class::Masked(_) => Status::Masked,
            Class::Derived if lost.is_some() => Status::Unknown,
            Class::Derived if tagged.is_some() => Status::Derived,
            Class::Derived | Class::Unclassified => Status::Unclassified,
        };
        let tag = match status {
            Status::Clear | Status::Tagged => self.policy.label(class(id)),
            Status::Masked | Status::Derived => tagged.and_then(|at| self.policy.label(class(deciding[at].0))),
            Status::Unclassified | Status::Unknown => None,
        };
        let parent = |(source, way): &(ColumnId, Derivation)| {
            let how = match way {
                Derivation::Copied | Derivation::Changed(_) => "copied",
                Derivation::Masked { .. } => "masked",
                Derivation::Computed | Derivation::Former => "computed",
                Derivation::Fetched => "fetched",
                Derivation::Tested => "tested",
                Derivation::Counted => "counted",
            };
            Parent { column: describe(*source), how }
        };
        let table = self.catalog.table(id.table);
        ColumnLineage {
            name: table.name.clone(),
            table: table.name.to_string(),
            column: table.columns[id.column].to_string(),
            tag: tag.map(String::from),
            status,
            kind: kind.into(),
            node,
            unknown: all.iter().find_map(|(id, _)| unknown(*id)),
            from: self.sources(id).iter().map(parent).collect(),
            sources: all[1..].iter().map(|(id, _)| *id).filter(|id| is_root(*id)).map(describe).collect(),
            path: path.into_iter().map(|at| describe(deciding[at].0)).collect(),
        }
    }
}
