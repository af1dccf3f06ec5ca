//! The relations that are made from a filtered one, and so may show its hidden rows.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{RowRule, TableName};

use super::rule_for;
use crate::{Kind, Model, Path};

/// What is made from what, among the relations that are here and those that dbt will build.
pub(crate) struct Descent<'m> {
    model: &'m Model<'m>,
    /// Each one's `Model::names_of`.
    pub names: BTreeMap<&'m Path, Vec<TableName>>,
    heirs: BTreeMap<&'m Path, Vec<&'m Path>>,
    /// Those that may be made from anything.
    unfollowed: BTreeSet<&'m Path>,
}

impl<'m> Descent<'m> {
    pub fn of(model: &'m Model<'m>) -> Descent<'m> {
        let (inventory, mut heirs) = (&model.inventory, BTreeMap::<_, Vec<_>>::new());
        let mut names = BTreeMap::from_iter(inventory.expected().map(|(path, name)| (path, vec![name])));
        for (index, relation) in inventory.relations.iter().enumerate() {
            names.insert(&relation.path, model.names_of(index));
            let path = |at: &usize| &inventory.relations[*at].path;
            relation.made_from.iter().for_each(|it| heirs.entry(path(it)).or_default().push(&relation.path));
            heirs.entry(&relation.path).or_default().extend(relation.ancestors.iter().map(path));
        }
        for node in inventory.nodes() {
            node.made_from.iter().for_each(|source| heirs.entry(source).or_default().extend(&node.path));
        }
        // The tables of dbt's stored test failures are no nodes.
        let derived = inventory.catalog.derivations.iter();
        let pairs = BTreeSet::from_iter(
            derived.flat_map(|(id, it)| it.sources.iter().map(|(source, _)| (source.table, id.table))),
        );
        for (source, heir) in pairs
            .into_iter()
            .filter_map(|(source, heir)| inventory.relations.get(source).zip(inventory.relations.get(heir)))
        {
            heirs.entry(&source.path).or_default().push(&heir.path);
        }
        let unknown = inventory.catalog.derivations.iter().filter(|(_, origin)| origin.unknown.is_some());
        let unknown = BTreeSet::from_iter(unknown.map(|(id, _)| id.table)).into_iter();
        let unfollowed = unknown.filter_map(|at| inventory.relations.get(at).filter(|it| it.kind == Kind::View));
        Descent { model, names, heirs, unfollowed: unfollowed.map(|it| &it.path).collect() }
    }

    /// Each relation with rows that are hidden from whoever has just these roles, and each that is made from one.
    /// With each goes the filtered one, and the entry that filters it.
    pub fn hidden_from(&self, roles: &[usize]) -> BTreeMap<&'m Path, (&'m Path, &'m RowRule)> {
        let model = self.model;
        let held = BTreeSet::from_iter(roles.iter().flat_map(|&role| &model.roles[role].lineage));
        let filter = |(&path, names): (&&'m Path, &Vec<TableName>)| {
            let mut rules = held.iter().filter_map(|&&role| rule_for(&model.roles[role].rules.rows, names));
            let rule = rules.find(|it| it.condition.is_some())?;
            model.row_rules(roles, names).all(|(text, _)| text != RowRule::ALL).then_some((path, (path, rule)))
        };
        let mut found = BTreeMap::from_iter(self.names.iter().filter_map(filter));
        let mut pending = Vec::from_iter(found.clone());
        while let Some((path, origin)) = pending.pop() {
            for &heir in self.heirs.get(path).into_iter().flatten().chain(&self.unfollowed) {
                if !found.contains_key(heir) {
                    found.insert(heir, origin);
                    pending.push((heir, origin));
                }
            }
        }
        found
    }
}
