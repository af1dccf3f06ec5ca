//! Which schemas and tables are the policy's business.

use std::collections::{BTreeSet, HashSet};

use crate::rights::names_schema;
use crate::{Kind, Model};
use bokashi_policy::{Catalog, Class, Code, Name, Policy, Problem, TableName, classify, listed};

impl Model<'_> {
    /// Whether the policy's roles hold exactly what it gives on the relation.
    pub fn governs(&self, relation: usize) -> bool {
        let schema = &self.inventory.relations[relation].path.schema;
        self.schemas.contains(schema) && (!self.unclaimed.contains(schema) || self.has_secrets(relation))
    }

    /// A `clear` list for someone's scratch table is no reason to take over its schema.
    pub(crate) fn leave_clear_schemas(&mut self) {
        let inventory = &self.inventory;
        let is_only_cleared = |schema: &&String| {
            let entries = self.policy.entries_for_schema(&Name::new(*schema));
            let mut rules =
                entries.filter(|it| names_schema(&it.table.value, inventory, schema)).flat_map(|it| &it.columns);
            rules.all(|rule| rule.tag.is_none()) && !inventory.guarded.contains(*schema)
        };
        let mut clear = BTreeSet::from_iter(self.unclaimed.iter().filter(is_only_cleared).cloned());
        if clear.is_empty() {
            return;
        }
        let classes = classify(self.policy, &inventory.catalog).classes;
        let personal = (0..inventory.relations.len()).filter(|&it| classes[it].iter().any(|class| class.is_personal()));
        let of_dbt = inventory.nodes().filter_map(|node| node.relation);
        for relation in personal.chain(of_dbt) {
            clear.remove(&inventory.relations[relation].path.schema);
        }
        self.schemas.retain(|schema| !clear.contains(schema));
        self.unclaimed.retain(|schema| !clear.contains(schema));
    }

    /// In a target that `holds` a masked copy: the tables that may be raw, since `copy` did not write them.
    pub(crate) fn find_unproved(&mut self) {
        let inventory = &self.inventory;
        let built =
            HashSet::<usize>::from_iter(inventory.nodes().filter(|it| it.path.is_some()).filter_map(|it| it.relation));
        let is_foreign = |&relation: &usize| {
            let described = &inventory.relations[relation];
            // What a role of the policy builds here is made of what it reads here.
            let mut roles = self.roles.iter().zip(&self.rights);
            let is_made_here =
                roles.any(|(role, it)| role.name == described.owner && it.creates.contains(&described.path.schema));
            inventory.catalog.tables[relation].is_read
                && !(described.kind == Kind::View || described.is_copied || is_made_here || built.contains(&relation))
        };
        let foreign = Vec::from_iter((0..inventory.relations.len()).filter(is_foreign));
        if foreign.is_empty() {
            return;
        }
        let classes = classify(self.policy, &inventory.catalog).classes;
        let is_copy = inventory.relations.iter().any(|it| it.is_copied && self.schemas.contains(&it.path.schema));
        let may_be_raw = |class: &Class| class.is_personal() || (!is_copy && *class == Class::Unclassified);
        self.unproved = foreign.into_iter().filter(|&relation| classes[relation].iter().any(may_be_raw)).collect();
    }

    /// In a masked copy: whether the relation is a table that `copy` did not write, or a view that may read one.
    pub fn may_be_raw(&self, relation: usize) -> bool {
        self.unproved.contains(&relation)
            || (!self.unproved.is_empty() && self.inventory.relations[relation].kind == Kind::View)
    }

    /// Why `holds` cannot be believed.
    pub fn unproved_copy(&self) -> Option<Problem> {
        let names = listed(self.unproved.iter().map(|&relation| &self.inventory.relations[relation].path));
        let problem = Code::UnprovenCopy.error(format!(
            "`holds` cannot be taken on trust: `copy` did not write {names}, and roles would read whatever is there unmasked"
        ));
        (!names.is_empty()).then(|| problem.help("run `bokashi copy --replace` to this target, or remove its `holds`"))
    }
}

/// For each of the catalog's tables: whether the policy has roles, and neither they nor its rules have to do with
/// that table's schema.
pub fn out_of_scope(policy: &Policy, catalog: &Catalog, masks_in_place: bool) -> Vec<bool> {
    let roles = || policy.roles.iter().flat_map(|(_, role)| role);
    let is_concerned = |name: &TableName| {
        let named = roles().flat_map(|it| it.read.iter().chain(&it.write).chain(it.privileges.iter().map(|it| &it.0)));
        // There, every table of a governed schema needs rules.
        let created = roles().flat_map(|role| &role.create).filter(|_| masks_in_place);
        let entries = policy.entries_for(name).into_iter().map(|entry| &policy.rules[entry].table.value);
        named.chain(created).any(|it| it.value.matches(name))
            || entries.into_iter().any(|it| it.schema().is_some() || !it.table().is_catch_all())
    };
    let mut concerned = HashSet::new();
    for name in catalog.tables.iter().map(|table| &table.name) {
        if !concerned.contains(&name.schema) && is_concerned(name) {
            concerned.insert(&name.schema);
        }
    }
    let is_out = |name: &TableName| !policy.roles.is_empty() && !concerned.contains(&name.schema);
    catalog.tables.iter().map(|table| is_out(&table.name)).collect()
}
