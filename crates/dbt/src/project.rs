//! A compiled dbt project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bokashi_mask::Dialect;
use bokashi_policy::{DbtSettings, Problem, listed};

use crate::manifest::{Macro, Manifest, read_catalog};
use crate::node::Node;
use crate::{freshness, md5};

/// As dbt_snow_mask has it.
pub(crate) const META_KEY: &str = "masking_policy";

/// The macros that a call of each name may run, but for dbt's and bokashi's own.
pub(crate) type MacrosByName<'p> = BTreeMap<&'p str, Vec<&'p Macro>>;

pub struct Project {
    pub(crate) dialect: Dialect,
    pub(crate) nodes: Vec<Node>,
    pub(crate) macros: BTreeMap<String, Macro>,
    pub(crate) settings: DbtSettings,
    /// Where its files are, if that is known.
    pub(crate) folder: Option<PathBuf>,
    adapter: String,
    root_id: Option<String>,
}

impl Project {
    /// With a `folder`, the manifest must be as new as the files there. The catalog is by default the one beside it.
    pub fn read(
        manifest: &Path,
        catalog: Option<&Path>,
        folder: Option<&Path>,
        settings: &DbtSettings,
    ) -> Result<Project, Problem> {
        let Manifest { metadata, nodes, sources, macros } = Manifest::read(manifest)?;
        let adapter = metadata.adapter_type.unwrap_or_default();
        let dialect = Dialect::named(if adapter == "spark" { "databricks" } else { &adapter }).ok_or_else(|| {
            Problem::error(format!(
                "{} is for the adapter `{adapter}`, whose SQL bokashi cannot read",
                manifest.display()
            ))
            .help(format!("it reads that of {}", listed(Dialect::ALL.map(Dialect::name))))
        })?;
        let nodes = sources.into_iter().chain(nodes).map(|(unique_id, node)| node.with_id(unique_id)).collect();
        let (settings, root_id) = (settings.clone(), metadata.project_id);
        let mut project =
            Project { dialect, nodes, macros, settings, folder: folder.map(Into::into), adapter, root_id };
        folder.map_or(Ok(()), |folder| freshness::check(&project, manifest, folder))?;
        project.require_compiled(manifest)?;

        let beside = ["catalog.json", "catalog.json.gz"].map(|name| manifest.with_file_name(name));
        let catalog = catalog.or(beside.iter().find(|path| path.exists()).map(PathBuf::as_path));
        let mut listed = catalog.map(read_catalog).transpose()?.unwrap_or_default();
        for at in 0..project.nodes.len() {
            let node = &project.nodes[at];
            project.nodes[at].listed = project.seed_header(node).or(listed.remove(&node.unique_id));
        }
        Ok(project)
    }

    fn require_compiled(&self, manifest: &Path) -> Result<(), Problem> {
        let has_code = |node: &&Node| node.is_built() && !node.is("seed");
        let lacking = self.nodes.iter().filter(has_code).filter(|node| node.compiled_code.is_none());
        match listed(lacking.map(|node| &node.name)) {
            names if names.is_empty() => Ok(()),
            names => {
                Err(Problem::error(format!("the manifest {} has no compiled SQL for {names}", manifest.display()))
                    .help("run `dbt compile` without `--select`; `dbt parse` and partial runs leave it out"))
            }
        }
    }

    /// The file is newer than any catalog.
    fn seed_header(&self, node: &Node) -> Option<Vec<String>> {
        let folder = self.folder.as_ref().filter(|_| node.is("seed") && self.is_root(&node.package_name))?;
        let delimiter = node.config.delimiter.as_ref().and_then(|it| it.bytes().next()).unwrap_or(b',');
        let path = freshness::path_in(folder, &node.original_file_path);
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_path(path).ok()?;
        Some(reader.headers().ok()?.iter().map(|name| name.trim().into()).collect())
    }

    pub(crate) fn is_root(&self, package: &str) -> bool {
        self.root_id.as_ref() == Some(&md5(package))
    }

    pub(crate) fn meta_key(&self) -> &str {
        self.settings.meta_key.as_deref().unwrap_or(META_KEY)
    }

    /// Those that the node calls, however indirectly, but for dbt's and bokashi's own.
    pub(crate) fn macros_of<'a>(&'a self, node: &'a Node) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(&node.depends_on.macros));
        while let Some(id) = pending.pop() {
            if found.insert(id.as_str()) {
                pending.extend(self.macros.get(id).iter().flat_map(|it| &it.depends_on.macros));
            }
        }
        found.retain(|id| self.macros.get(*id).is_some_and(|it| !self.is_built_in(it)));
        found
    }

    /// The manifest lists only the calls that dbt has seen, so those in other branches and in hooks go by name.
    pub(crate) fn macros_by_name(&self) -> MacrosByName<'_> {
        let mut by_name = MacrosByName::new();
        for it in self.macros.values().filter(|it| !self.is_built_in(it)) {
            let dispatched = it.name.split_once("__").map(|(_, name)| name);
            dispatched.into_iter().chain([it.name.as_str()]).for_each(|name| by_name.entry(name).or_default().push(it));
        }
        by_name
    }

    fn is_built_in(&self, it: &Macro) -> bool {
        let adapter = it.package_name.strip_prefix("dbt_");
        ["dbt", "bokashi"].contains(&it.package_name.as_str())
            || adapter.is_some_and(|it| [&self.adapter, "postgres", "spark"].contains(&it))
    }
}

/// As the folder's `dbt_project.yml` gives it.
pub fn project_name(folder: &Path) -> Option<String> {
    let text = std::fs::read_to_string(folder.join(freshness::PROJECT_FILE)).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix("name:"))?;
    value.split(|c: char| !(c.is_alphanumeric() || c == '_')).find(|word| !word.is_empty()).map(String::from)
}
