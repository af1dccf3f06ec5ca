//! Each node's classes, with what the hooks need to tell whether they still hold.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{Class, Classification, Policy, Problem, Unclassified, listed};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{CLASSES_FILE, data_of, templates};
use crate::node::Node;
use crate::{Graph, Project, md5, normalized};

/// Ends the names of dbt's and dbt_utils' functions that list columns.
const LOOKUP: &str = "columns_in_relation";
/// What `dbt_utils.star` says in a comment, for a relation that is not built yet.
const UNFILLED_STAR: &str = "This star is only output during";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Frozen {
    nodes: BTreeMap<String, FrozenNode>,
    /// The digest of each macro that some node calls.
    macros: BTreeMap<String, String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct FrozenNode {
    signature: String,
    macros: BTreeSet<String>,
    /// The nodes that it rests on, beyond those that dbt knows of.
    also: BTreeSet<String>,
    /// Labels, by lower-case name.
    columns: BTreeMap<String, String>,
    /// For a view whose classes all follow from what it reads: those nodes, and the schemas of other tables.
    inherits: Option<BTreeSet<String>>,
    /// How often its compiled SQL may hold each word of a name that some column has which is not clear.
    mentions: BTreeMap<String, u32>,
    /// How often it may hold any of them besides, since a `*` stands for a list of columns that the build will have.
    stars: usize,
    /// Whether its code looks up the columns of a relation, and so may name those that came later.
    lists_columns: bool,
}

impl Frozen {
    pub fn of(graph: &Graph, policy: &Policy, classification: &Classification) -> Frozen {
        let (mut frozen, project) = (Frozen::default(), graph.project);
        let label = |class| match (class, policy.unclassified) {
            (Class::Unclassified, Unclassified::Keep) => "clear",
            _ => policy.label(class).unwrap_or("unclassified"),
        };
        let all = graph.relations.iter().zip(&graph.ids).flat_map(|(traced, ids)| traced.columns.iter().zip(ids));
        let secret = all.filter(|(_, id)| label(classification.of(**id)) != "clear");
        let secret = BTreeSet::from_iter(secret.flat_map(|(column, _)| words(&column.name)));
        for (index, (traced, ids)) in graph.relations.iter().zip(&graph.ids).enumerate() {
            let mut columns = BTreeMap::new();
            for (column, id) in traced.columns.iter().zip(ids) {
                let label = label(classification.of(*id));
                let entry: &mut String = columns.entry(column.name.to_lowercase()).or_insert(label.into());
                if entry != label {
                    *entry = "derived".into();
                }
            }
            let related = traced.reads.iter().chain([&index]).flat_map(|&it| &graph.relations[it].subject.nodes);
            for node in traced.subject.nodes.iter().filter(|node| !node.is("test")) {
                let is_known = |id: &String| *id == node.unique_id || node.depends_on.nodes.contains(id);
                let macros = BTreeSet::from_iter(project.macros_of(node).into_iter().map(String::from));
                frozen.macros.extend(macros.iter().filter_map(|id| Some((id.clone(), macro_digest(project, id)?))));
                let called = || macros.iter().filter_map(|id| project.macros.get(id));
                let own = called().filter(|it| project.is_root(&it.package_name));
                let entry = FrozenNode {
                    mentions: mentions(node, called().map(|it| it.macro_sql.as_str()), &secret),
                    stars: node.compiled_code.as_deref().unwrap_or_default().matches(UNFILLED_STAR).count(),
                    lists_columns: own.map(|it| &it.macro_sql).chain([&node.raw_code]).any(|it| it.contains(LOOKUP)),
                    signature: node.signature(project.meta_key()),
                    macros,
                    also: related.clone().map(|it| it.unique_id.clone()).filter(|id| !is_known(id)).collect(),
                    columns: columns.clone(),
                    inherits: inherited(graph, index, classification),
                };
                frozen.nodes.insert(node.unique_id.clone(), entry);
            }
        }
        frozen
    }

    /// From the text of `CLASSES_FILE`.
    pub fn parse(text: &str) -> Option<Frozen> {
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
            let on_disk = project.folder.as_ref().map(|folder| folder.join("dbt_packages/bokashi").join(file));
            let compiled = || project.macros.get(&format!("macro.bokashi.{name}")).map(|it| it.macro_sql.clone());
            on_disk.and_then(|path| std::fs::read_to_string(path).ok()).or_else(compiled)
        };
        let old = Frozen::parse(&installed(CLASSES_FILE, "classes_json")?).unwrap_or_default();
        let secret = old.nodes.values().flat_map(|node| &node.columns).filter(|(_, label)| *label != "clear");
        let secret = BTreeSet::from_iter(secret.flat_map(|(name, _)| words(name)));
        let differs = |(id, new): &(&String, &FrozenNode)| {
            let Some(node) = old.nodes.get(*id) else { return true };
            let is_same =
                |(name, label): (&String, &String)| node.columns.get(name).map_or(label == "derived", |it| it == label);
            let is_more =
                |(word, count): (&String, &u32)| secret.contains(word) && node.mentions.get(word) < Some(count);
            node.signature != new.signature
                || node.macros.iter().any(|id| old.macros.get(id) != macro_digest(project, id).as_ref())
                || (node.stars == 0 && new.mentions.iter().any(is_more))
                || !new.columns.iter().all(is_same)
        };
        let settings = installed("macros/generated/policy.sql", "policy_json").and_then(|text| data_of::<Json>(&text));
        let names = self.nodes.iter().filter(differs).filter_map(|(id, _)| id.splitn(3, '.').last());
        let what = match listed(names) {
            names if !names.is_empty() => format!("{names} changed since"),
            _ if settings != templates::settings(policy).ok() => "the policy's masks changed since".into(),
            _ => return None,
        };
        Some(Problem::error(format!("the dbt package is stale: {what}")).help("run `bokashi dbt package` again"))
    }
}

/// As the package cuts them.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn mentions<'a>(
    node: &'a Node,
    macros: impl Iterator<Item = &'a str>,
    secret: &BTreeSet<String>,
) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for word in words(node.compiled_code.as_deref().unwrap_or_default()).filter(|word| secret.contains(word)) {
        *counts.entry(word).or_default() += 1;
    }
    // These rightly compile to other SQL in another run.
    let code = Vec::from_iter(macros.chain([node.raw_code.as_str()]));
    if code.iter().any(|it| it.contains("is_incremental") || it.contains("bokashi.mask")) {
        counts
            .extend(code.into_iter().flat_map(words).filter(|word| secret.contains(word)).map(|word| (word, u32::MAX)));
    }
    counts
}

fn macro_digest(project: &Project, id: &str) -> Option<String> {
    project.macros.get(id).map(|it| md5(&normalized(&it.macro_sql)))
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
