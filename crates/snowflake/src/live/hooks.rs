//! What dbt's hooks need: they set policies on what they build, and can create none.

use std::borrow::Cow;

use bokashi_access::{Model, Object, State};
use bokashi_policy::Class;

use super::Snapshot;
use super::loads::give;
use crate::admin_schema::{CLASS_TAG, SCOPES_TAG};
use crate::catalog::{Column, FAMILIES, Table};
use bokashi_access::MaskPolicy;

fn widened(table: &Table) -> Table {
    Table { columns: table.columns.iter().map(Column::widened).collect(), ..table.clone() }
}

impl Snapshot<'_> {
    /// Snowflake gives each expression's text a width of its own, so in dbt's relations one policy serves them all.
    pub(super) fn as_masked(&self, relation: usize) -> Cow<'_, Table> {
        let table = &self.catalog.tables[relation];
        if self.built.contains(&relation) && !self.live.home.is_standard {
            Cow::Owned(widened(table))
        } else {
            Cow::Borrowed(table)
        }
    }

    /// The guard's policies exist for every type, so in dbt's relations they serve for whatever is NULL below `raw`.
    pub(super) fn hiding_policy(&self, relation: usize, class: Class, column: &Column) -> Option<String> {
        let is_hidden = self.built.contains(&relation) && matches!(class, Class::Derived | Class::Unclassified);
        column.family().filter(|_| is_hidden).map(|family| self.live.guard_policy(family))
    }

    /// For each class that dbt's relations will have: a policy for text, and for each type that its sources have here.
    pub(super) fn spare_policies(&self, model: &Model) -> Vec<(String, MaskPolicy)> {
        let mut spare = Vec::new();
        for class in
            model.built_classes().into_iter().filter(|class| model.masks_in_place() && *class != Class::Derived)
        {
            let feeds =
                |source: Class| source == class || matches!((source, class), (Class::Tagged(_), Class::Masked(_)));
            spare.extend(self.define(model, class, &[Column::text()], 0));
            for (table, classes) in
                self.catalog.tables.iter().zip(&model.classes).filter(|(_, it)| it.iter().copied().any(feeds))
            {
                let columns = widened(table).columns;
                let sources = (0..columns.len()).filter(|&at| feeds(classes[at]) && self.guard.covers(&columns[at]));
                spare.extend(sources.filter_map(|at| self.define(model, class, &columns, at)));
            }
        }
        spare.into_iter().map(|(name, definition, _)| (name, definition)).collect()
    }

    pub(super) fn equip_builders<'a>(
        &self,
        model: &Model,
        wanted: &mut State,
        policies: impl Iterator<Item = &'a String>,
    ) {
        let built = self.built.iter().flat_map(|&relation| &self.catalog.tables[relation].columns);
        let families = FAMILIES.into_iter().chain(built.filter(|it| self.guard.covers(it)).filter_map(Column::family));
        let policies = policies.cloned().chain(families.map(|family| self.live.guard_policy(family)));
        let tags = [CLASS_TAG, SCOPES_TAG].map(|tag| ("tag", tag.into()));
        self.let_builders_apply(model, wanted, policies.map(|name| ("masking policy", name)).chain(tags));
        model.builders().for_each(|builder| self.open_home(wanted, &builder.name));
    }

    /// Each is a kind of policy or tag, and its name.
    pub(super) fn let_builders_apply(
        &self,
        model: &Model,
        wanted: &mut State,
        protections: impl Iterator<Item = (&'static str, String)>,
    ) {
        for (kind, name) in protections.filter(|_| model.masks_in_place()) {
            let object = Object::Protection { kind: kind.into(), name };
            model.builders().for_each(|builder| give(wanted, &builder.name, object.clone(), "APPLY"));
        }
    }
}
