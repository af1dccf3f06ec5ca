//! A project's lineage, written into the catalog of a place for classification.

use std::collections::{BTreeSet, HashMap, HashSet};

use bokashi_access::{Builds, BuiltNode, Path};
use bokashi_lineage::Source;
use bokashi_mask::Dialect;
use bokashi_policy::{Catalog, Code, ColumnId, Derivation, Name, Origin, Policy, Problem, Table, listed};

use crate::binding::{Place, folded};
use crate::node::Node;
use crate::tracing::{Traced, trace_all};
use crate::{Project, declared};

/// What dbt leaves behind if it is stopped halfway.
const WORKING_SUFFIXES: [&str; 2] = ["__dbt_tmp", "__dbt_backup"];
const MASKED_SCHEMA_SUFFIX: &str = "_masked";

pub struct Graph<'p> {
    pub(crate) project: &'p Project,
    pub(crate) relations: Vec<Traced<'p>>,
    /// For each of their columns: the place's column if it has one, else the node's.
    pub(crate) ids: Vec<Vec<ColumnId>>,
    /// If any is an error, the job must not run.
    pub problems: Vec<Problem>,
    /// Warnings for the commands that review the project.
    pub remarks: Vec<Problem>,
}

/// What a job classifies.
#[derive(Clone, Copy, PartialEq)]
pub enum ClassifyScope {
    /// The columns that it reads, as the place has them now.
    Stored,
    /// All the project's columns too, as its code will make them.
    NextBuild,
}

impl Project {
    /// `database` is the place's. With no place, the catalog is empty.
    pub fn annotate(
        &self,
        policy: &Policy,
        catalog: &mut Catalog,
        database: Option<&str>,
        reach: ClassifyScope,
    ) -> Graph<'_> {
        let relations = trace_all(self, catalog, &Place::of(catalog, database, self));
        let mut graph = Graph { project: self, relations, ids: Vec::new(), problems: Vec::new(), remarks: Vec::new() };
        graph.add_nodes(catalog);
        graph.add_origins(policy, catalog, reach);
        if reach == ClassifyScope::Stored {
            graph.add_former_sources(catalog);
        }
        graph.add_namesakes(catalog);
        declared::add(&mut graph, policy, catalog);
        if reach == ClassifyScope::NextBuild {
            graph.require_classes(catalog);
        }
        graph
    }
}

impl<'p> Graph<'p> {
    fn add_nodes(&mut self, catalog: &mut Catalog) {
        for Traced { subject, columns, is_partial, .. } in &self.relations {
            let (node, placed) =
                (catalog.tables.len() + catalog.nodes.len(), subject.placed.map(|it| (it, &catalog.tables[it])));
            let id = |(at, name): (usize, &Name)| {
                let here = placed.and_then(|(table, it)| {
                    let alike = || it.columns.iter().position(|own| own.folded() == name.folded());
                    Some(ColumnId { table, column: it.columns.iter().position(|own| own == name).or_else(alike)? })
                });
                here.unwrap_or(ColumnId { table: node, column: at })
            };
            let names = Vec::from_iter(columns.iter().map(|column| Name::new(&column.name)));
            self.ids.push(names.iter().enumerate().map(id).collect());
            let name = placed.map_or_else(|| subject.name(), |(_, table)| table.name.clone());
            catalog.partial.extend(is_partial.then_some(node));
            catalog.nodes.push(Table { name, columns: names, computed: Vec::new(), is_read: false });
        }
    }

    pub(crate) fn find(&self, source: &Source) -> Vec<ColumnId> {
        self.relations[source.table].positions(&source.column).map(|at| self.ids[source.table][at]).collect()
    }

    fn add_origins(&self, policy: &Policy, catalog: &mut Catalog, reach: ClassifyScope) {
        let mut origins: HashMap<ColumnId, Origin> = std::mem::take(&mut catalog.derivations).into_iter().collect();
        for (traced, ids) in self.relations.iter().zip(&self.ids) {
            let is_ephemeral = |read: &usize| self.relations[*read].subject.maker().is_some_and(Node::is_ephemeral);
            let heeds_place = reach == ClassifyScope::Stored && !traced.reads.iter().any(is_ephemeral);
            let subject = &traced.subject;
            let is_masked_view = subject.placed.is_none()
                && (folded(&subject.address[1]).ends_with(MASKED_SCHEMA_SUFFIX)
                    || policy.masked_schemas.iter().any(|(_, views)| folded(views) == folded(&subject.address[1])));
            for (column, id) in traced.columns.iter().zip(ids) {
                let mut origin = match &column.flow {
                    Some(flow) => flow.origin(|source| self.find(source)),
                    None if is_masked_view => Origin::unknown("it may be a masked view, which shows dbt raw values"),
                    None => continue,
                };
                // The view that is there may be older than its model.
                let actual = origins.get(id).and_then(Origin::kept).filter(|_| heeds_place);
                let is_new = |(source, _): &&(ColumnId, Derivation)| {
                    !origin.sources.iter().any(|(known, way)| known == source && way.keeps_value())
                };
                origin.sources.extend(actual.filter(is_new).cloned());
                origins.insert(*id, origin);
            }
            // Names that differ only in letter case are one column to lineage.
            for table in subject.placed.filter(|_| subject.model().is_some()).into_iter() {
                let all = (0..catalog.tables[table].columns.len()).map(|column| ColumnId { table, column });
                origins.extend(
                    all.filter(|id| !ids.contains(id)).map(|id| (id, Origin::unknown("another column has its name"))),
                );
            }
        }
        for (table, Table { name, columns, .. }) in catalog.tables.iter().enumerate() {
            if WORKING_SUFFIXES.iter().any(|suffix| name.table.folded().contains(suffix)) {
                let unknown = |column| (ColumnId { table, column }, Origin::unknown("a build left it behind"));
                origins.extend((0..columns.len()).map(unknown));
            }
        }
        catalog.derivations = origins.into_iter().collect();
        catalog.derivations.sort_by_key(|(id, _)| *id);
    }

    /// A file is the table of its name in any schema. In a database, such a table may be a model as another target builds it.
    fn add_namesakes(&mut self, catalog: &mut Catalog) {
        let placed: HashSet<usize> = self.relations.iter().filter_map(|it| it.subject.placed).collect();
        let derived: HashSet<usize> = catalog.derivations.iter().map(|(id, _)| id.table).collect();
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, traced) in self.relations.iter().enumerate().filter(|(_, it)| it.subject.placed.is_none()) {
            let is_relation = !traced.subject.maker().is_some_and(Node::is_ephemeral);
            by_name.entry(folded(&traced.subject.address[2])).or_default().extend(is_relation.then_some(index));
        }
        let mut guessed = BTreeSet::new();
        for (table, Table { name, columns, is_read, .. }) in catalog.tables.iter().enumerate() {
            let names = name.aliases.iter().chain([&name.table]);
            let alike = Vec::from_iter(names.filter_map(|it| by_name.get(it.folded())).flatten().copied());
            if alike.is_empty() || placed.contains(&table) || derived.contains(&table) {
                continue;
            }
            let is_guess = name.schema.is_some();
            guessed.extend((is_guess && *is_read).then(|| name.to_string()));
            for (column, own) in columns.iter().enumerate() {
                let found = alike.iter().flat_map(|&table| self.find(&Source { table, column: own.as_str().into() }));
                let sources = Vec::from_iter(found.map(|id| (id, Derivation::Copied)));
                let origin = (!sources.is_empty()).then_some(Origin { sources, is_guess, ..Origin::default() });
                catalog.derivations.extend(origin.map(|origin| (ColumnId { table, column }, origin)));
            }
        }
        self.problems.extend((!guessed.is_empty()).then(|| {
            Code::UnknownLineage
                .warning(format!(
                    "masked like the dbt nodes of their names, which are in other schemas: {}",
                    listed(guessed)
                ))
                .help("if dbt builds these, give the target its own `manifest`")
        }));
    }

    pub fn dialect(&self) -> Dialect {
        self.project.dialect
    }

    /// Whether the place holds any of the project's models.
    pub fn has_built_models(&self) -> bool {
        self.relations.iter().any(|it| it.subject.placed.is_some() && it.subject.model().is_some())
    }

    /// Names the nodes that the place is yet to have.
    pub fn pending(&self) -> Option<Problem> {
        let subjects = self.relations.iter().map(|it| &it.subject);
        let missing = subjects.filter(|it| it.is_here && it.placed.is_none() && it.built().is_some());
        pending(missing.map(|subject| subject.name().to_string()))
    }

    /// What `apply` must prepare for.
    pub fn builds(&self, policy: &Policy) -> Builds {
        let mut nodes = Vec::new();
        for (index, (Traced { subject, .. }, ids)) in self.relations.iter().zip(&self.ids).enumerate() {
            nodes.extend(subject.nodes.iter().filter(|node| !node.is("test")).map(|node| {
                BuiltNode {
                    id: node.unique_id.clone(),
                    signature: node.signature(self.project.meta_key()),
                    path: (subject.is_here && node.is_built()).then(|| self.path(index)),
                    is_source: subject.model().is_none(),
                    keeps_rows: node.keeps_rows(),
                    relation: subject.placed,
                    columns: ids.clone(),
                    made_from: self
                        .made_from(index)
                        .into_iter()
                        .filter(|&it| self.relations[it].subject.is_here)
                        .map(|it| self.path(it))
                        .collect(),
                    view: self.inside_view(index).and_then(|(reads, inner)| {
                        let are_here = reads.iter().all(|&read| self.relations[read].subject.is_here);
                        are_here.then(|| (reads.iter().map(|&read| self.path(read)).collect(), inner))
                    }),
                }
            }));
        }
        let flows = self.relations.iter().flat_map(|it| &it.columns).flat_map(|it| &it.flow);
        let is_keyed = |way: &Derivation| {
            let Derivation::Masked { tag, tier, .. } = way else { return false };
            policy
                .tag_named(tag)
                .ok()
                .zip(policy.tier(tier).ok())
                .is_some_and(|(tag, tier)| tag.mask(tier).value.is_keyed())
        };
        Builds { nodes, reads_key: flows.flat_map(|flow| &flow.sources).any(|(_, way)| is_keyed(way)) }
    }

    /// The relations that it names or that its Jinja reads, and those that its ephemeral models do.
    pub(crate) fn made_from(&self, index: usize) -> BTreeSet<usize> {
        let is_ephemeral = |index: &usize| self.relations[*index].subject.maker().is_some_and(Node::is_ephemeral);
        let (mut found, mut pending) = (BTreeSet::new(), vec![index]);
        while let Some(next) = pending.pop() {
            let Traced { reads, inlined, .. } = &self.relations[next];
            let all = reads.iter().copied().chain(inlined.sources.iter().map(|(source, _)| source.table));
            pending.extend(all.filter(|it| found.insert(*it)).filter(is_ephemeral));
        }
        found.retain(|it| *it != index && !is_ephemeral(it));
        found
    }

    fn path(&self, index: usize) -> Path {
        let [_, schema, name] = self.relations[index].subject.address.clone();
        Path { schema, name }
    }

    /// For a view: the relations that it reads, and the columns of the ephemeral models on the way.
    pub(crate) fn inside_view(&self, view: usize) -> Option<(BTreeSet<usize>, Vec<ColumnId>)> {
        self.relations[view].subject.built().filter(|node| node.kind() == "view")?;
        let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(&self.relations[view].reads));
        let is_ephemeral = |index: &usize| self.relations[*index].subject.maker().is_some_and(Node::is_ephemeral);
        while let Some(&next) = pending.pop() {
            if seen.insert(next) && is_ephemeral(&next) {
                pending.extend(&self.relations[next].reads);
            }
        }
        let (inner, reads): (BTreeSet<usize>, _) = seen.into_iter().partition(is_ephemeral);
        Some((reads, inner.into_iter().flat_map(|index| self.ids[index].clone()).collect()))
    }

    /// Has every column of the project's relations need a class, whoever reads it.
    fn require_classes(&self, catalog: &mut Catalog) {
        for (index, Traced { subject, .. }) in self.relations.iter().enumerate() {
            match subject.placed {
                _ if subject.nodes.is_empty() || subject.maker().is_some_and(Node::is_ephemeral) => {}
                Some(table) => catalog.tables[table].is_read = true,
                None => catalog.nodes[index].is_read = true,
            }
        }
    }
}

pub(crate) fn pending(names: impl Iterator<Item = String>) -> Option<Problem> {
    let names = Some(listed(names)).filter(|names| !names.is_empty())?;
    Some(Code::NotBuilt.warning(format!("pending, since dbt has not built them here: {names}")))
}
