//! Each node's classes, with what the hooks need to tell whether they still hold.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;

use bokashi_policy::{Catalog, Class, Classification, Code, Policy, Problem, Unclassified, listed};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{CLASSES_FILE, INSTALLED, data_of, origins, templates};
use crate::node::Node;
use crate::shape::Patterns;
use crate::{Graph, Project, grants, md5};

/// The most shapes that a node takes over from earlier packages.
const EARLIER_SHAPES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClassSnapshot {
    nodes: BTreeMap<String, NodeSnapshot>,
    /// The digest of each macro that some node calls.
    macros: BTreeMap<String, String>,
    /// Those of the code with a harmless GRANT that `on-run-start` or `on-run-end` reaches.
    grants: BTreeSet<String>,
    patterns: Patterns,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct NodeSnapshot {
    signature: String,
    /// What `apply` records of it, where only that can change its masks.
    applied: String,
    macros: BTreeSet<String>,
    /// The digests of its other hooks.
    hooks: BTreeSet<String>,
    /// The nodes whose relations its SQL may name by `ref`, `source` or `this`.
    named: BTreeSet<String>,
    /// The nodes that it rests on, beyond those that dbt knows of.
    also: BTreeSet<String>,
    /// The schema and name of each table that it reads, and that is no node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outside: Vec<[String; 2]>,
    /// Labels, by lower-case name.
    columns: BTreeMap<String, String>,
    /// For a view whose classes all follow from what it reads: those nodes, and the schemas of other tables.
    inherits: Option<BTreeSet<String>>,
    /// The digests of the shapes and outlines of SQL that give these classes. If rules give them all, any SQL does.
    shapes: Option<Vec<String>>,
    /// If it reads no personal data, any SQL gives clear columns that names no other tables outright than these.
    tables: Option<BTreeSet<String>>,
    /// Whether a column that a parent gains would go into one that it has.
    takes_whole_rows: bool,
    /// Why its columns could only be hidden.
    refusal: Option<String>,
    /// If it keeps its rows: for each column that lineage classifies, the ones that go into it, by their node.
    origins: origins::Origins,
}

impl ClassSnapshot {
    /// As far as a comparison with the installed package needs it.
    pub fn of(graph: &Graph, policy: &Policy, classification: &Classification) -> ClassSnapshot {
        let project = graph.project;
        let mut snapshot = ClassSnapshot { patterns: project.shaper.patterns.clone(), ..ClassSnapshot::default() };
        let label = |class| match (class, policy.unclassified) {
            (Class::Unclassified, Unclassified::Keep) => "clear",
            _ => policy.label(class).unwrap_or("unclassified"),
        };
        let relations = || graph.relations.iter().zip(&graph.ids);
        let is_clear =
            Vec::from_iter(relations().map(|(traced, ids)| {
                !traced.is_partial && ids.iter().all(|id| label(classification.of(*id)) == "clear")
            }));
        let nodes = graph.relations.iter().enumerate().flat_map(|(at, it)| it.subject.nodes.iter().zip(repeat(at)));
        let by_id = BTreeMap::from_iter(nodes.map(|(node, at)| (node.unique_id.as_str(), at)));
        let by_name = grants::Calls::of(project);
        for (index, (traced, ids)) in relations().enumerate() {
            let mut columns = BTreeMap::new();
            for (column, id) in traced.columns.iter().zip(ids) {
                let label = label(classification.of(*id));
                let entry: &mut String = columns.entry(column.name.to_lowercase()).or_insert(label.into());
                if entry != label {
                    *entry = "derived".into();
                }
            }
            let related = traced.reads.iter().chain([&index]).flat_map(|&it| &graph.relations[it].subject.nodes);
            let has_only_rules = !traced.is_partial && ids.iter().all(|id| classification.own.contains(id));
            for node in traced.subject.nodes.iter().filter(|node| !node.is("test")) {
                let is_known = |id: &String| *id == node.unique_id || node.depends_on.nodes.contains(id);
                let of_hooks = node.other_hooks().flat_map(|hook| by_name.macros_called(hook)).map(|it| it.id());
                let macros = BTreeSet::from_iter(project.macros_of(node).into_iter().map(String::from).chain(of_hooks));
                for id in &macros {
                    if !snapshot.macros.contains_key(id) {
                        snapshot.macros.extend(macro_digest(project, id).map(|digest| (id.clone(), digest)));
                    }
                }
                let named = project.named_by(node);
                let inputs = named.iter().filter_map(|id| by_id.get(id)).chain(&traced.reads);
                let reads_no_secret = inputs.into_iter().all(|&it| is_clear[it]);
                let is_checked = node.is_built() && node.has_query() && !has_only_rules;
                let entry = NodeSnapshot {
                    signature: node.code_signature(project.meta_key()),
                    applied: node.signature(project.meta_key()),
                    macros,
                    hooks: node.other_hooks().map(|hook| project.shaper.code_digest(hook)).collect(),
                    also: related.clone().map(|it| it.unique_id.clone()).filter(|id| !is_known(id)).collect(),
                    outside: (graph.made_from(index).into_iter().map(|it| &graph.relations[it].subject))
                        .filter(|it| it.nodes.is_empty())
                        .map(|it| [it.address[1].clone(), it.address[2].clone()])
                        .collect(),
                    columns: columns.clone(),
                    inherits: inherited(graph, index, classification),
                    shapes: is_checked.then(|| shapes(node)),
                    tables: (is_checked && reads_no_secret).then(|| {
                        node.shapes.iter().flat_map(|it| project.shaper.tables(&it.tokens)).map(String::from).collect()
                    }),
                    named: named.iter().map(|id| id.to_string()).collect(),
                    ..NodeSnapshot::default()
                };
                snapshot.nodes.insert(node.unique_id.clone(), entry);
            }
        }
        snapshot
    }

    /// All that the hooks need. `database` is the place's.
    pub fn for_hooks(
        graph: &Graph,
        policy: &Policy,
        (catalog, database): (&Catalog, Option<&str>),
        classification: &Classification,
    ) -> ClassSnapshot {
        let mut snapshot = ClassSnapshot::of(graph, policy, classification);
        snapshot.grants = grants::at_start_or_end(graph.project);
        let whole = origins::taking_whole_rows(graph, catalog, database, classification);
        let mut refusals = BTreeMap::new();
        for (traced, problems) in graph.relations.iter().zip(graph.unknowns(catalog, classification)) {
            let Some((node, problem)) = traced.subject.model().zip(problems.into_iter().find(Problem::is_error)) else {
                continue;
            };
            // The message has this target's name for the relation.
            let message = problem.message.replace(&traced.subject.name().to_string(), &node.name);
            refusals.insert(&node.unique_id, format!("{message}. To go on, {}", problem.help.unwrap_or_default()));
        }
        for index in 0..graph.relations.len() {
            let built = graph.relations[index].subject.built();
            let Some((node, entry)) = built.and_then(|it| Some((it, snapshot.nodes.get_mut(&it.unique_id)?))) else {
                continue;
            };
            let inlined = graph.project.inlined_in(node);
            entry.refusal = inlined.iter().find_map(|it| refusals.get(&it.unique_id)).cloned();
            entry.takes_whole_rows = inlined.iter().any(|it| whole.contains(&*it.unique_id));
            if node.keeps_rows() || ["materialized_view", "dynamic_table"].contains(&node.kind()) {
                entry.origins = origins::of(graph, index, classification);
            }
        }
        snapshot
    }

    /// SQL that an earlier package vouched for stays good while the node's code, its classes and its parents' do.
    pub fn keep_shapes_of(&mut self, earlier: &ClassSnapshot) {
        let is_same = |id: &String| {
            let both = self.nodes.get(id).zip(earlier.nodes.get(id));
            both.is_some_and(|(new, old)| (&new.signature, &new.columns) == (&old.signature, &old.columns))
        };
        let still_holds = |id: &String, old: &NodeSnapshot| {
            old.refusal.is_none()
                && old.named.iter().chain(&old.also).all(is_same)
                && self.nodes.get(id).is_some_and(|new| {
                    (&new.also, &new.origins, new.takes_whole_rows) == (&old.also, &old.origins, old.takes_whole_rows)
                })
        };
        let kept = Vec::from_iter(earlier.nodes.iter().filter(|(id, old)| still_holds(id, old)));
        for (id, old) in kept {
            if let Some(shapes) = self.nodes.get_mut(id).and_then(|it| it.shapes.as_mut()) {
                let old = old.shapes.as_deref().unwrap_or_default();
                shapes.retain(|it| !old.contains(it));
                // With nothing new, the file stays as it is.
                shapes.extend_from_slice(if shapes.is_empty() { old } else { &old[..old.len().min(EARLIER_SHAPES)] });
            }
        }
    }

    /// From the text of `CLASSES_FILE`.
    pub fn parse(text: &str) -> Option<ClassSnapshot> {
        data_of(text)
    }

    /// The nodes that dbt builds, with the number of their columns that are not clear.
    pub fn summary(&self) -> (usize, usize) {
        let built = self.nodes.iter().filter(|(id, _)| !id.starts_with("source.")).map(|(_, node)| node);
        (built.clone().count(), built.flat_map(|node| node.columns.values()).filter(|it| *it != "clear").count())
    }

    /// How the package that the project has installed differs from this, if it has one.
    pub fn staleness(&self, graph: &Graph, policy: &Policy) -> Option<Problem> {
        let project = graph.project;
        // The manifest has the package as it was when dbt last ran.
        let installed = |file: &str, name: &str| {
            let on_disk = project.folder.as_ref().map(|folder| folder.join(INSTALLED).join(file));
            let compiled = || project.macros.get(&format!("macro.bokashi.{name}")).map(|it| it.macro_sql.clone());
            on_disk.and_then(|path| std::fs::read_to_string(path).ok()).or_else(compiled)
        };
        let old = ClassSnapshot::parse(&installed(CLASSES_FILE, "classes_json")?).unwrap_or_default();
        let is_changed = |id: &&String| old.macros.get(*id) != macro_digest(project, id).as_ref();
        let changed = BTreeSet::from_iter(old.macros.keys().filter(is_changed));
        let differs = |(id, new): &(&String, &NodeSnapshot)| {
            let Some(node) = old.nodes.get(*id) else { return true };
            let is_same =
                |(name, label): (&String, &String)| node.columns.get(name).map_or(label == "derived", |it| it == label);
            let outlines = project.node(id).into_iter().flat_map(|it| &it.shapes).map(|it| &it.outline_digest);
            let is_seen = node.shapes.as_ref().is_none_or(|seen| outlines.into_iter().all(|it| seen.contains(it)));
            let is_harmless =
                node.tables.as_ref().zip(new.tables.as_ref()).is_some_and(|(old, new)| new.is_subset(old));
            node.signature != new.signature
                || node.macros.iter().any(|id| changed.contains(id))
                || !new.hooks.is_subset(&node.hooks)
                || !(is_seen || is_harmless)
                || !new.columns.iter().all(is_same)
        };
        let settings = installed("macros/generated/policy.sql", "policy_json").and_then(|text| data_of::<Json>(&text));
        let names = self.nodes.iter().filter(differs).filter_map(|(id, _)| id.splitn(3, '.').last());
        let what = match listed(names) {
            _ if !old.nodes.is_empty() && old.patterns != self.patterns => "another release wrote it".into(),
            names if !names.is_empty() => format!("{names} changed since it was written"),
            _ if settings != templates::settings(policy).ok() => {
                "the policy's masks changed since it was written".into()
            }
            _ => return None,
        };
        Some(
            Code::StaleProject
                .error(format!("the dbt package is stale: {what}"))
                .help("run `bokashi dbt package`, or `bokashi dbt build`, which also builds"),
        )
    }
}

/// A shape is quicker for the hooks to find than an outline.
fn shapes(node: &Node) -> Vec<String> {
    let digests = node.shapes.iter().flat_map(|it| [md5(&it.tokens), it.outline_digest.clone()]);
    BTreeSet::from_iter(digests).into_iter().collect()
}

fn macro_digest(project: &Project, id: &str) -> Option<String> {
    project.macros.get(id).map(|it| project.shaper.code_digest(&it.macro_sql))
}

fn inherited(graph: &Graph, view: usize, classification: &Classification) -> Option<BTreeSet<String>> {
    let (reads, inner) = graph.inside_view(view)?;
    let [database, ..] = &graph.relations[view].subject.address;
    let name = |read: usize| match (graph.relations[read].subject.nodes.first(), &graph.relations[read].subject.address)
    {
        (Some(node), _) => Some(node.unique_id.clone()),
        (None, [own, schema, _]) => own.eq_ignore_ascii_case(database).then(|| schema.clone()),
    };
    let has_own_class = graph.ids[view].iter().chain(&inner).any(|id| classification.own.contains(id));
    if has_own_class { None } else { reads.into_iter().map(name).collect() }
}
