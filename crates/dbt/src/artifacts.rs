//! What dbt leaves in its target folder over the several calls of one build.

use std::collections::BTreeMap;
use std::path::Path;

use bokashi_policy::Problem;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::manifest::{or_default, read_json};

/// The hooks say this of a node that they stop only because it compiled to new SQL.
const UNSEEN_SQL: &str = "SQL that the package has not seen";

/// `run_results.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Results {
    metadata: Invocation,
    results: Vec<NodeResult>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Invocation {
    invocation_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeResult {
    unique_id: String,
    status: String,
    #[serde(deserialize_with = "or_default")]
    message: String,
    #[serde(deserialize_with = "or_default")]
    compiled_code: String,
}

impl Results {
    /// Those of the last call that got as far as running, if any did.
    pub fn beside(manifest: &Path) -> Results {
        read_json(&manifest.with_file_name("run_results.json")).unwrap_or_default()
    }

    pub fn invocation(&self) -> &str {
        &self.metadata.invocation_id
    }

    fn failures(&self) -> impl Iterator<Item = &NodeResult> {
        self.results.iter().filter(|it| ["error", "fail", "partial success"].contains(&it.status.as_str()))
    }

    /// The ids of the nodes that failed.
    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.failures().map(|it| it.unique_id.as_str())
    }

    /// The ids of those that can run once the package has seen their SQL. A microbatch does not pass on its message.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        let is_batched = |it: &NodeResult| it.message == "ERROR" && it.compiled_code.is_empty();
        self.failures().filter(move |it| it.message.contains(UNSEEN_SQL) || is_batched(it)).map(|it| &*it.unique_id)
    }
}

/// Each node's latest compiled SQL. dbt leaves out of the manifest that of the nodes which a call did not reach.
#[derive(Default)]
pub struct Compiled(BTreeMap<String, String>);

impl Compiled {
    /// Notes the SQL that the manifest has. Returns its text with the rest filled in, if some was missing.
    pub fn complete(&mut self, manifest: &Path) -> Result<Option<String>, Problem> {
        let (mut whole, mut was_partial): (Json, _) = (read_json(manifest)?, false);
        let nodes = whole.get_mut("nodes").and_then(Json::as_object_mut).into_iter().flatten();
        for (id, node) in nodes.filter_map(|(id, node)| Some((id, node.as_object_mut()?))) {
            if let Some(sql) = node.get("compiled_code").and_then(Json::as_str) {
                self.0.insert(id.clone(), sql.into());
            } else if let Some(sql) = self.0.get(id) {
                node.insert("compiled_code".into(), sql.as_str().into());
                was_partial = true;
            }
        }
        Ok(was_partial.then(|| whole.to_string()))
    }
}
