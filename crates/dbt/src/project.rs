//! A compiled dbt project.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bokashi_mask::Dialect;
use bokashi_policy::{Code, DbtSettings, Problem, listed};

use crate::manifest::{COMPILE, Macro, Manifest, read_catalog};
use crate::node::{Node, Shape};
use crate::package::INSTALLED;
use crate::shape::Shaper;
use crate::variables::{self, Variables};
use crate::{Runs, freshness, md5};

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
    pub(crate) variables: Variables,
    pub(crate) shaper: Shaper,
    /// Of the nodes, by id.
    pub(crate) positions: HashMap<String, usize>,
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
        let mut project = Project::read_as_it_is(manifest, settings)?;
        folder.map_or(Ok(()), |folder| freshness::check(&project, manifest, folder))?;
        project.require_compiled(manifest)?;
        project.folder = folder.map(Into::into);
        project.variables = folder.map(variables::read).unwrap_or_default();
        project.recall(folder.map(|it| Runs::read(&it.join(INSTALLED))).unwrap_or_default());

        let beside = ["catalog.json", "catalog.json.gz"].map(|name| manifest.with_file_name(name));
        let catalog = catalog.or(beside.iter().find(|path| path.exists()).map(PathBuf::as_path));
        let mut listed = catalog.map(read_catalog).transpose()?.unwrap_or_default();
        for at in 0..project.nodes.len() {
            let node = &project.nodes[at];
            let (columns, shapes) =
                (project.seed_header(node).or(listed.remove(&node.unique_id)), project.shapes(node));
            (project.nodes[at].listed, project.nodes[at].shapes) = (columns, shapes);
        }
        Ok(project)
    }

    /// Only what the manifest has, which may be the SQL of a few nodes.
    pub fn read_as_it_is(manifest: &Path, settings: &DbtSettings) -> Result<Project, Problem> {
        let Manifest { metadata, nodes, sources, macros } = Manifest::read(manifest)?;
        let adapter = metadata.adapter_type.unwrap_or_default();
        let dialect = Dialect::named(if adapter == "spark" { "databricks" } else { &adapter });
        let dialect = dialect.filter(|it| Dialect::OF_DBT.contains(it)).ok_or_else(|| {
            Code::Unsupported
                .error(format!("{} is for the adapter `{adapter}`, whose SQL bokashi cannot read", manifest.display()))
                .help(format!("it reads that of {}", listed(Dialect::OF_DBT.map(Dialect::name))))
        })?;
        let shaper = Shaper::of(dialect)?;
        let mut nodes = Vec::from_iter(sources.into_iter().chain(nodes).map(|(id, node)| node.with_id(id)));
        for node in nodes.iter_mut().filter(|node| !node.is("test")) {
            node.code_digest = shaper.code_digest(&node.raw_code);
        }
        let positions = nodes.iter().enumerate().map(|(at, node)| (node.unique_id.clone(), at)).collect();
        let (settings, root_id) = (settings.clone(), metadata.project_id);
        Ok(Project {
            dialect,
            nodes,
            macros,
            settings,
            folder: None,
            variables: Variables::new(),
            shaper,
            positions,
            adapter,
            root_id,
        })
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The schema and name of each source.
    pub fn sources(&self) -> BTreeSet<[String; 2]> {
        let addresses = self.nodes.iter().filter(|node| node.is("source")).map(|node| node.address(self.dialect));
        addresses.map(|[_, schema, name]| [schema, name]).collect()
    }

    pub(crate) fn node(&self, id: &str) -> Option<&Node> {
        self.positions.get(id).map(|&at| &self.nodes[at])
    }

    /// The node, and the ephemeral models whose SQL stands inside its own.
    pub(crate) fn inlined_in<'a>(&'a self, node: &'a Node) -> Vec<&'a Node> {
        let (mut all, mut next) = (vec![node], 0);
        while let Some(&child) = all.get(next) {
            let parents = child.depends_on.nodes.iter().filter_map(|id| self.node(id));
            for parent in parents.filter(|it| it.is_ephemeral()) {
                if !all.iter().any(|it| it.unique_id == parent.unique_id) {
                    all.push(parent);
                }
            }
            next += 1;
        }
        all
    }

    /// The ids of the nodes that its SQL may name by `ref`, `source` or `this`.
    pub(crate) fn named_by<'a>(&'a self, node: &'a Node) -> BTreeSet<&'a str> {
        let parents = self.inlined_in(node).into_iter().flat_map(|it| &it.depends_on.nodes);
        parents.chain([&node.unique_id]).filter(|id| self.node(id).is_some()).map(String::as_str).collect()
    }

    /// All the templates that go into its SQL.
    pub(crate) fn code_of<'a>(&'a self, node: &'a Node) -> Vec<&'a str> {
        let nodes = self.inlined_in(node);
        let macros = BTreeSet::from_iter(nodes.iter().flat_map(|it| self.macros_of(it)));
        let macros = macros.into_iter().filter_map(|id| self.macros.get(id)).map(|it| &*it.macro_sql);
        nodes.iter().map(|it| &*it.raw_code).chain(macros).collect()
    }

    pub(crate) fn mentions(&self, node: &Node, words: &[&str]) -> bool {
        self.code_of(node).iter().any(|code| words.iter().any(|word| code.contains(word)))
    }

    /// Each relation that it may name, with what stands for that in any target. A name comes before those that start it.
    fn stand_ins<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a str, String)> {
        let pair = |id: &str| Some((self.node(id)?.relation_name.as_deref()?, format!("\"{id}\"")));
        BTreeSet::from_iter(self.named_by(node).into_iter().filter_map(pair)).into_iter().rev()
    }

    fn portable(&self, node: &Node, sql: &str) -> String {
        self.stand_ins(node).fold(sql.into(), |sql: String, (name, stand_in)| sql.replace(name, &stand_in))
    }

    /// Its compiled SQL, without this target's names.
    pub(crate) fn portable_sql(&self, node: &Node) -> Option<String> {
        node.compiled_code.as_ref().map(|sql| self.portable(node, sql))
    }

    /// With this target's names again.
    pub(crate) fn placed_sql(&self, node: &Node, portable: &str) -> String {
        self.stand_ins(node).fold(portable.into(), |sql: String, (name, stand_in)| sql.replace(&stand_in, name))
    }

    pub(crate) fn outline(&self, portable: &str) -> String {
        self.shaper.outline(&self.shaper.shape(portable))
    }

    fn shapes(&self, node: &Node) -> Vec<Shape> {
        let all = BTreeSet::from_iter(node.compiled_code.iter().chain(&node.variants));
        let tokens = all.into_iter().map(|sql| self.shaper.shape(&self.portable(node, sql)));
        let shape = |tokens: String| Shape { outline_digest: md5(&self.shaper.outline(&tokens)), tokens };
        if node.is_built() && node.has_query() { tokens.map(shape).collect() } else { Vec::new() }
    }

    fn require_compiled(&self, manifest: &Path) -> Result<(), Problem> {
        let has_code = |node: &&Node| node.is_built() && !node.is("seed");
        let lacking = self.nodes.iter().filter(has_code).filter(|node| node.compiled_code.is_none());
        match listed(lacking.map(|node| &node.name)) {
            names if names.is_empty() => Ok(()),
            names => Err(Code::StaleProject
                .error(format!("the manifest {} has no compiled SQL for {names}", manifest.display()))
                .help(format!("{COMPILE}. `dbt parse` and runs with `--select` leave it out"))),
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

    /// Whether it comes from a package.
    pub(crate) fn is_installed(&self, node: &Node) -> bool {
        self.root_id.is_some() && !node.package_name.is_empty() && !self.is_root(&node.package_name)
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
