//! What dbt's hooks need: they set policies on what they build, and can create none.

use std::borrow::Cow;

use bokashi_access::{GrantOptions, GrantScope, Model, Object, State, USAGE};
use bokashi_policy::Class;

use super::Snapshot;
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
                let sources = (0..columns.len()).filter(|&at| feeds(classes[at]) && columns[at].family().is_some());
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
        let home = &self.live.home;
        let protection = |kind: &str, name: String| (Object::Protection { kind: kind.into(), name }, "APPLY");
        let policies = policies.cloned().chain(FAMILIES.map(|family| self.live.guard_policy(family)));
        let protections = policies
            .map(|name| protection("masking policy", name))
            .chain([CLASS_TAG, SCOPES_TAG].map(|tag| protection("tag", tag.into())));
        let mut needs =
            vec![(Object::Database(home.database.clone()), USAGE), (Object::Schema(home.to_string()), USAGE)];
        needs.extend(protections.filter(|_| model.masks_in_place()));
        for (builder, (object, privilege)) in model.builders().flat_map(|role| needs.iter().map(move |it| (role, it))) {
            let acl = wanted.grants.entry(object.clone()).or_default();
            acl.insert((builder.name.clone(), (*privilege).into()), (GrantScope::WHOLE, GrantOptions::default()));
        }
    }
}
