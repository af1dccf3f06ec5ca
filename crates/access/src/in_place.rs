//! What is particular to masks that sit on the tables themselves.

use std::collections::BTreeSet;

use crate::{InPlace, Kind, Model, Path, SELECT};
use bokashi_policy::{Class, TablePattern, Tier};

impl Model<'_> {
    pub fn masks_in_place(&self) -> bool {
        self.setting.platform.masks_in_place && !self.is_masked_copy() && !self.roles.is_empty()
    }

    /// Rules in a file are for a view's owner where the view reads its tables, so each view needs its own.
    pub(crate) fn views_inherit_masks(&self) -> bool {
        self.masks_in_place() && !self.setting.platform.has_rules_file
    }

    /// Whether bokashi puts its masks on the relation itself.
    pub fn is_masked_in_place(&self, relation: usize) -> bool {
        self.masks_in_place() && self.schemas.contains(&self.inventory.relations[relation].path.schema)
    }

    /// The views that read only tables that are masked in place, and those tables.
    fn views_of_masked_tables(&self) -> Vec<(usize, Vec<usize>)> {
        let models =
            BTreeSet::from_iter(self.inventory.nodes().filter(|it| !it.is_source).filter_map(|it| it.relation));
        let others = self.inventory.relations.iter().enumerate().filter(|(view, _)| !models.contains(view));
        let views = others.filter_map(|(view, it)| Some((view, it.reads.clone()?)));
        views
            .filter(|(_, tables)| self.masks_in_place() && tables.iter().all(|&it| self.is_masked_in_place(it)))
            .collect()
    }

    /// A mask in place hides an unclassified column from everyone, so each needs a rule, whoever reads it.
    pub(crate) fn ask_for_rules(&mut self) {
        for relation in 0..self.classes.len() {
            self.inventory.catalog.tables[relation].is_read |= self.is_masked_in_place(relation);
        }
        for (view, _) in self.views_of_masked_tables() {
            let table = &mut self.inventory.catalog.tables[view];
            table.computed = (0..table.columns.len()).collect();
        }
    }

    /// Such a view is computed from what its reader may see. To mask it too would hash twice.
    pub(crate) fn find_inheriting_views(&mut self) {
        let plain = self.views_of_masked_tables().into_iter().filter(|(view, tables)| {
            let is_inherited = |class: &Class| tables.iter().any(|&table| self.classes[table].contains(class));
            self.classes[*view].iter().filter(|class| class.is_personal()).all(is_inherited)
        });
        let inheriting: BTreeSet<usize> = plain.map(|(view, _)| view).chain(self.inheriting_models()).collect();
        inheriting.iter().for_each(|&view| self.classes[view].fill(Class::Clear));
        self.inheriting = inheriting;
    }

    /// By their lineage, as the hooks decide it.
    fn inheriting_models(&self) -> impl Iterator<Item = usize> {
        self.inventory.nodes().filter(|_| self.views_inherit_masks()).filter_map(|node| {
            let ((reads, inner), own) = (node.view.as_ref()?, &self.classification.as_ref()?.own);
            let inherits = reads.iter().all(|path| self.schemas.contains(&path.schema))
                && !node.columns.iter().chain(inner).any(|column| own.contains(column));
            node.relation.filter(|&relation| inherits && self.inventory.relations[relation].kind == Kind::View)
        })
    }

    /// Whether the view shows whatever its tables' masks let through.
    pub fn inherits_masks(&self, relation: usize) -> bool {
        self.inheriting.contains(&relation)
    }

    /// Whether some of its columns are as other relations' masks show them to its reader.
    pub fn passes_masks_on(&self, relation: usize) -> bool {
        self.inherits_masks(relation) || !self.inventory.relations[relation].masked_views_read.is_empty()
    }

    /// The secret columns that cannot have bokashi's mask, and why not.
    pub fn unmaskable(&self, relation: usize) -> impl Iterator<Item = (usize, &str)> {
        let columns = self.inventory.relations[relation].unmaskable.iter();
        let secret =
            columns.filter(move |(column, _)| self.is_masked_in_place(relation) && self.is_secret(relation, **column));
        secret.map(|(column, reason)| (*column, reason.as_str()))
    }

    /// Whether it is kept from roles below `raw`, for a column that cannot be masked.
    pub(crate) fn is_withheld(&self, relation: usize) -> bool {
        let tables =
            self.inventory.relations[relation].reads.iter().flatten().filter(|_| self.inherits_masks(relation));
        tables.chain([&relation]).any(|&it| self.unmaskable(it).next().is_some())
    }

    /// Where a reader finds the relation's own masks.
    pub fn masked_at(&self, relation: usize) -> Option<Path> {
        let is_here = self.is_masked_in_place(relation) && !self.inherits_masks(relation);
        if is_here { Some(self.inventory.relations[relation].path.clone()) } else { self.view_of(relation) }
    }

    /// Whether the role may read the relation, in place or through its view.
    pub fn can_read(&self, role: usize, relation: usize) -> bool {
        self.rights[role].has(relation, SELECT)
            && (self.in_place(role, relation) != InPlace::Nothing || self.view_of(relation).is_some())
    }

    /// Those of the role's privileges on a whole schema that are safe on tables that nobody has classified. Below
    /// `raw` none is, since such a table keeps its grants when it is moved to where nothing hides it.
    pub(crate) fn future_privileges<'a>(&self, role: usize, schema: &str, all: &BTreeSet<&'a str>) -> Vec<&'a str> {
        let is_raw_there = |&held: &usize| {
            let has_all =
                |scope: &Vec<&TablePattern>| scope.iter().any(|it| it.has_all_of(&self.inventory.database, schema));
            self.roles[held].rules.tier == Some(Tier::RAW) && self.roles[held].scope.as_ref().is_none_or(has_all)
        };
        let sees_all = self.roles[role].lineage.iter().any(is_raw_there) || self.is_masked_copy();
        // A new table has no row filter.
        let is_filtered = self.roles[role].lineage.iter().any(|&held| self.roles[held].has_conditions());
        all.iter().filter(|_| self.setting.platform.has_future_grants && sees_all && !is_filtered).copied().collect()
    }
}
