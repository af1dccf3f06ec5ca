//! A relation that keeps its rows holds what earlier code wrote, and a new tag must reach that too.

use std::collections::{BTreeSet, HashMap};

use bokashi_policy::{Catalog, Class, Classification, Code, ColumnId, Derivation, Problem, listed};

use crate::Graph;
use crate::node::Node;
use crate::tracing::Traced;

impl Graph<'_> {
    /// Adds to the lineage each column that the hooks recorded, and that today's code no longer reads.
    pub(crate) fn add_former_sources(&self, catalog: &mut Catalog) {
        let mut by_name = HashMap::<String, Vec<usize>>::new();
        for index in (0..catalog.tables.len() + catalog.nodes.len()).filter(|_| !catalog.recorded_sources.is_empty()) {
            by_name.entry(catalog.table(index).name.to_string().to_lowercase()).or_default().push(index);
        }
        let position = |catalog: &Catalog, id: ColumnId| catalog.derivations.binary_search_by_key(&id, |it| it.0).ok();
        let mut additions = Vec::new();
        for (id, recorded) in &catalog.recorded_sources {
            let Some(at) = position(catalog, *id) else { continue };
            let (mut current, mut pending) = (BTreeSet::from([*id]), vec![at]);
            while let Some(next) = pending.pop() {
                let sources = catalog.derivations[next].1.sources.iter().filter(|(_, way)| *way != Derivation::Counted);
                pending
                    .extend(sources.filter(|(it, _)| current.insert(*it)).filter_map(|(it, _)| position(catalog, *it)));
            }
            for (table, names) in recorded {
                let named = by_name.get(table).into_iter().flatten().flat_map(|&table| {
                    let columns = catalog.table(table).columns.iter().enumerate();
                    columns.map(move |(column, name)| (name.as_str().to_lowercase(), ColumnId { table, column }))
                });
                let named = Vec::from_iter(named.filter(|(name, _)| names.contains(name)));
                // A relation is there twice if it is both a node and a table.
                let is_current = |name: &String| named.iter().any(|(other, it)| other == name && current.contains(it));
                additions.extend(named.iter().filter(|(name, _)| !is_current(name)).map(|(_, source)| (at, *source)));
            }
        }
        for (at, source) in additions {
            catalog.derivations[at].1.sources.push((source, Derivation::Former));
        }
    }

    /// Names the columns that are withheld for what earlier code put in them.
    pub fn withheld_for_earlier_rows(&self, catalog: &Catalog, classification: &Classification) -> Option<Problem> {
        let is_personal = |(source, way): &(ColumnId, Derivation)| {
            *way == Derivation::Former && classification.of(*source).is_personal()
        };
        let withheld = catalog.derivations.iter().filter(|(_, origin)| origin.sources.iter().any(is_personal));
        let withheld = withheld.filter(|(id, _)| classification.of(*id) == Class::Derived);
        let names = Some(listed(withheld.map(|(id, _)| catalog.describe(*id)))).filter(|names| !names.is_empty())?;
        let problem =
            format!("{names}: held back below tier `raw`, since earlier code put a tagged column's values there");
        Some(Code::HeldBack.warning(problem).help("rebuild with `--full-refresh`, or give each a tag in its own YAML"))
    }

    /// Names the nodes below a new tag whose rows are older than the hooks' records.
    pub fn older_than_tags(&self, retagged: &BTreeSet<&str>, catalog: &Catalog) -> Option<Problem> {
        let is_retagged = |it: &Traced| it.subject.nodes.iter().any(|node| retagged.contains(&*node.unique_id));
        let retagged = (0..self.relations.len()).filter(|&it| is_retagged(&self.relations[it]));
        let subjects = self.descendants(retagged.collect()).into_iter().map(|it| &self.relations[it].subject);
        let is_unrecorded = |table: usize| catalog.recorded_sources.iter().all(|(id, _)| id.table != table);
        let keeping =
            subjects.filter(|it| it.placed.is_some_and(is_unrecorded) && it.built().is_some_and(Node::keeps_rows));
        let names = Some(listed(keeping.map(|it| it.name()))).filter(|names| !names.is_empty())?;
        let problem = format!("a new tag masks only what today's code derives, but earlier rows stay in {names}");
        let help = "if earlier code put the tagged values in another column there, tag that too, or run a full refresh";
        Some(Code::Widening.warning(problem).help(help))
    }
}
