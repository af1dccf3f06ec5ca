//! The relations that a project names, and which of a place's they are.

use std::collections::{BTreeMap, HashMap};

use bokashi_policy::{Catalog, Name, TableName};

use crate::Project;
use crate::node::Node;

/// The name of a column that no table has.
const PROBE: &str = "bokashi probe";

pub(crate) fn folded(name: &str) -> String {
    Name::new(name).folded().into()
}

/// One relation, or an ephemeral model.
pub(crate) struct Subject<'p> {
    /// Several sources, and a seed or a model, can name one relation. A table that SQL names outright has none.
    pub nodes: Vec<&'p Node>,
    pub address: [String; 3],
    /// Whether it is, or will be, in the place.
    pub is_here: bool,
    /// Its position among the place's tables.
    pub placed: Option<usize>,
    is_probed: bool,
}

impl<'p> Subject<'p> {
    /// The node that makes it.
    pub fn maker(&self) -> Option<&'p Node> {
        self.nodes.iter().copied().find(|node| !node.is("source"))
    }

    pub fn built(&self) -> Option<&'p Node> {
        self.maker().filter(|node| node.is_built())
    }

    /// The node whose code gives its columns.
    pub fn model(&self) -> Option<&'p Node> {
        self.maker().filter(|node| !node.is("seed"))
    }

    pub fn name(&self) -> TableName {
        let [database, schema, name] = &self.address;
        TableName::in_schema(database, schema, name)
    }

    /// Its real columns, if the place, the catalog or a seed's file has them.
    pub fn listed(&self, catalog: &Catalog) -> Option<Vec<String>> {
        let placed = self.placed.map(|table| Vec::from_iter(catalog.tables[table].columns.iter().map(Name::to_string)));
        let stored = self.maker().into_iter().chain(self.nodes.iter().copied()).find_map(|node| node.listed.clone());
        let mut listed = match (placed, stored) {
            (Some(mut placed), Some(file)) if self.maker().is_some_and(|node| node.is("seed")) => {
                let is_new = |name: &String| !placed.iter().any(|it| folded(it) == folded(name));
                let added: Vec<String> = file.into_iter().filter(is_new).collect();
                placed.extend(added);
                Some(placed)
            }
            (placed, stored) => placed.or(stored),
        }?;
        listed.extend((self.is_probed && self.model().is_none()).then(|| PROBE.into()));
        Some(listed)
    }
}

/// A place's tables, by what a project could call them.
pub(crate) struct Place<'c> {
    catalog: &'c Catalog,
    by_name: HashMap<[String; 2], Vec<usize>>,
    database: Option<String>,
    /// The project's main database, if the manifest was compiled for another target and never names this one.
    stands_for: Option<String>,
    is_probing: bool,
}

impl<'c> Place<'c> {
    pub fn of(catalog: &'c Catalog, database: Option<&str>, project: &Project) -> Place<'c> {
        let mut by_name: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, table) in catalog.tables.iter().enumerate().filter(|(_, table)| !table.columns.is_empty()) {
            let key = table.name.schema.as_ref().map(|schema| [schema, &table.name.table].map(|it| it.folded().into()));
            key.into_iter().for_each(|key| by_name.entry(key).or_default().push(index));
        }
        let mut built: BTreeMap<String, usize> = BTreeMap::new();
        for node in &project.nodes {
            let [database, ..] = node.address(project.dialect);
            *built.entry(folded(&database)).or_default() += usize::from(node.is_built());
        }
        let database = database.map(folded);
        let is_named = database.as_ref().is_some_and(|it| built.contains_key(it));
        let is_some_place = database.is_some() || !catalog.tables.is_empty();
        let main = built.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name);
        Place { catalog, by_name, database, stands_for: main.filter(|_| is_some_place && !is_named), is_probing: false }
    }

    /// As if each source and seed had gained a column.
    pub fn probing(self) -> Place<'c> {
        Place { is_probing: true, ..self }
    }

    pub fn subject<'p>(&self, nodes: Vec<&'p Node>, address: [String; 3]) -> Subject<'p> {
        let [database, schema, name] = address.each_ref().map(|part| folded(part));
        let is_here = [&self.database, &self.stands_for].iter().any(|it| it.as_ref() == Some(&database));
        let mut subject = Subject { nodes, address, is_here, placed: None, is_probed: self.is_probing };
        let may_be_here = match subject.maker() {
            Some(node) => is_here && !node.is_ephemeral(),
            None => is_here || self.stands_for.is_some(),
        };
        let found = self.by_name.get(&[schema, name]).filter(|_| may_be_here).map_or(&[][..], Vec::as_slice);
        let is_spelt_so = |table: &&usize| {
            let name = &self.catalog.tables[**table].name;
            name.table.as_str() == subject.address[2] && name.schema.iter().all(|it| it.as_str() == subject.address[1])
        };
        // dbt spells what it builds exactly, so a table in other letter case is another table.
        let loosely =
            found.first().filter(|_| found.len() == 1 && (subject.maker().is_none() || self.database.is_none()));
        subject.placed = found.iter().find(is_spelt_so).or(loosely).copied();
        if let Some(name) = subject.placed.map(|table| &self.catalog.tables[table].name) {
            subject.address[1..]
                .clone_from_slice(&[name.schema.iter().map(Name::as_str).collect(), name.table.to_string()]);
        }
        subject
    }

    /// A test counts only if it has stored its failures here.
    pub fn subjects<'p>(&self, project: &'p Project) -> Vec<Subject<'p>> {
        let mut groups: BTreeMap<([String; 3], Option<&str>), Vec<&Node>> = BTreeMap::new();
        for node in
            project.nodes.iter().filter(|it| it.is_built() || it.is_ephemeral() || it.is("source") || it.is("test"))
        {
            let own = node.is_ephemeral().then_some(node.unique_id.as_str());
            groups.entry((node.address(project.dialect), own)).or_default().push(node);
        }
        let subjects = groups.into_iter().map(|((address, _), nodes)| self.subject(nodes, address));
        subjects.filter(|it| it.placed.is_some() || !it.maker().is_some_and(|node| node.is("test"))).collect()
    }
}
