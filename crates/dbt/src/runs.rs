//! The SQL that a node gives in a real run or a full refresh, where one `dbt compile` does not show it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bokashi_lineage::Variation;
use serde::{Deserialize, Serialize};

use crate::Project;
use crate::branches::Branches;
use crate::node::Node;

/// In the package's folder.
pub const RUNS_FILE: &str = "runs.json";
/// Code that has one of these can tell a run from `dbt compile`.
const RUN_SIGNS: [&str; 2] = ["WHICH", "invocation_args_dict"];
/// Compiling with `--full-refresh` and without it turns these both ways.
const SWITCHES: [&str; 3] = ["is_incremental", "should_full_refresh", "FULL_REFRESH"];

/// What dbt was asked to do. A run's SQL comes first, since its columns have the real order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Run,
    FullRun,
    Compile,
    FullCompile,
}

/// By node.
#[derive(Default, Serialize, Deserialize)]
pub struct Runs(BTreeMap<String, Seen>);

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    signature: String,
    /// It has no target's names, and no values from the database.
    sql: BTreeMap<Occasion, String>,
}

impl Runs {
    /// A file that is missing or damaged only costs another look at the runs.
    pub fn read(package: &Path) -> Runs {
        let text = std::fs::read_to_string(package.join(RUNS_FILE)).unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    }

    /// Takes in the SQL that a manifest has for such nodes.
    pub fn note(&mut self, project: &Project, occasion: Occasion) {
        let branching = BTreeSet::from_iter(project.branching().map(|node| &node.unique_id));
        let is_uneven = |node: &&Node| branching.contains(&node.unique_id) || project.mentions(node, &RUN_SIGNS);
        let uneven = Vec::from_iter(project.nodes.iter().filter(|it| it.has_query()).filter(is_uneven));
        self.0.retain(|id, _| uneven.iter().any(|node| node.unique_id == *id));
        for (node, sql) in uneven.into_iter().filter_map(|node| Some((node, project.portable_sql(node)?))) {
            let code = project.code_of(node);
            let sql = project.shaper.without_values(&sql, |text| code.iter().any(|it| it.contains(text)));
            let (seen, signature) =
                (self.0.entry(node.unique_id.clone()).or_default(), node.code_signature(project.meta_key()));
            // Other SQL from the same code means other parents or variables, which outdate the rest.
            let is_other = |old: &String| project.outline(old) != project.outline(&sql);
            if seen.signature != signature
                || (occasion == Occasion::Compile && seen.sql.get(&occasion).is_some_and(is_other))
            {
                *seen = Seen { signature, sql: BTreeMap::new() };
            }
            seen.sql.insert(occasion, sql);
        }
    }

    /// Whether a node with branches compiled to the same both ways, as it does before its first build.
    pub fn lacks_a_branch(&self) -> bool {
        let is_same = |seen: &Seen, full| seen.sql.get(&Occasion::Compile) == Some(full);
        self.0.values().any(|seen| seen.sql.get(&Occasion::FullCompile).is_some_and(|full| is_same(seen, full)))
    }

    /// The text of `RUNS_FILE`, without the nodes for which `dbt compile` shows all.
    pub fn text(&self) -> String {
        let tells_more = |seen: &Seen| {
            seen.sql.contains_key(&Occasion::FullCompile) || BTreeSet::from_iter(seen.sql.values()).len() > 1
        };
        let kept = BTreeMap::from_iter(self.0.iter().filter(|(_, seen)| tells_more(seen)));
        format!("{:#}\n", serde_json::json!(kept))
    }
}

impl Project {
    /// The nodes whose columns a full refresh could fill otherwise than other runs do.
    pub(crate) fn branching(&self) -> impl Iterator<Item = &Node> {
        let branches = Branches::of(self);
        self.nodes.iter().filter(move |node| node.is_built() && branches.variation(node) != Variation::NONE)
    }

    /// Their names, as `--select` takes them.
    pub fn branching_names(&self) -> BTreeSet<String> {
        self.branching().map(|node| node.name.clone()).collect()
    }

    /// Gives each node the SQL of its other runs, if its code and the manifest's SQL are still the ones seen then.
    pub(crate) fn recall(&mut self, runs: Runs) {
        for (id, Seen { signature, sql }) in runs.0 {
            let Some(&at) = self.positions.get(&id) else { continue };
            let node = &self.nodes[at];
            let current = self.portable_sql(node).map(|sql| self.outline(&sql));
            let is_current = |sql: &String| Some(self.outline(sql)) == current;
            if signature != node.code_signature(self.meta_key()) || !sql.values().any(is_current) {
                continue;
            }
            let has_both_branches = [Occasion::Compile, Occasion::FullCompile].iter().all(|it| sql.contains_key(it));
            let mut outlines = BTreeSet::new();
            let distinct = sql.values().filter(|sql| outlines.insert(self.outline(sql)));
            let variants = distinct.map(|sql| match is_current(sql) {
                true => node.compiled_code.clone().unwrap_or_default(),
                false => self.placed_sql(node, sql),
            });
            self.nodes[at].variants = variants.collect();
            // With the SQL of both branches at hand, lineage need not doubt what these switches decide.
            for switch in SWITCHES.iter().filter(|_| has_both_branches) {
                self.nodes[at].raw_code = self.nodes[at].raw_code.replace(switch, "either_branch");
            }
        }
    }
}
