//! Masks that outlive their views, tables and names, and rows that outlive the code that wrote them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{ColumnChange, Kind, Masking, Model, Path, ProtectedRelation, Record, Strength};
use bokashi_policy::{Class, Code, ColumnId, Problem, listed};

const UNCLASSIFIED: &str = "unclassified";
/// Starts the label of a column that one of dbt's hooks hid, since the package could not vouch for its rows.
pub const HIDDEN: &str = "hidden:";

impl Model<'_> {
    fn label(&self, relation: usize, column: usize) -> &str {
        self.policy.label(self.classes[relation][column]).unwrap_or(UNCLASSIFIED)
    }

    /// Fills in what the next `apply` compares with, if a view or a table has been dropped with its masks by then.
    pub(crate) fn remember(&self, record: &mut Record) {
        let platform = self.setting.platform;
        // Where dbt's hooks mask what they build, they keep their own record.
        let hooks_mask = platform.masks_in_place || platform.views_bind_tables;
        let built = self.inventory.nodes().filter(|it| hooks_mask && it.path.is_some()).filter_map(|it| it.relation);
        let built = HashSet::<usize>::from_iter(built);
        for relation in (0..self.classes.len()).filter(|it| !built.contains(it)) {
            let (is_masked, protection) = (self.masked_at(relation).is_some(), self.protection_of(relation));
            // A table's many partitions share its labels.
            let mut held = protection.iter().flat_map(|(_, it)| it.labels.values());
            let adds_masks = is_masked || held.any(|label| !record.masks.contains_key(label));
            record.protected.extend(protection);
            if !adds_masks {
                continue;
            }
            let (mut strengths, mut labels) = (self.strengths(relation), BTreeMap::new());
            for (column, name) in self.inventory.catalog.tables[relation].columns.iter().enumerate() {
                if let Some(masks) = strengths.remove(name.as_str()) {
                    record.masks.insert(self.label(relation, column).into(), masks);
                    labels.insert(name.to_string(), self.label(relation, column).into());
                }
            }
            if is_masked && !labels.is_empty() {
                record.labels.insert(self.inventory.relations[relation].path.to_string(), labels);
            }
        }
    }

    fn protection_of(&self, relation: usize) -> Option<(u32, ProtectedRelation)> {
        let described = &self.inventory.relations[relation];
        let (id, numbers) = described.ids.as_ref().filter(|_| self.schemas.contains(&described.path.schema))?;
        let secret = numbers.iter().enumerate().filter(|(column, _)| self.is_secret(relation, *column));
        let labels = BTreeMap::from_iter(secret.map(|(column, number)| (*number, self.label(relation, column).into())));
        let family = || [&relation].into_iter().chain(&described.ancestors).filter(|it| self.is_filtered(**it));
        let is_held = |role: usize| family().any(|&it| self.can_read(role, it) && self.rows_of(&[role], it).is_some());
        let held = self.roles.iter().enumerate().filter(|(role, _)| is_held(*role));
        let filtered_for = BTreeSet::from_iter(held.map(|(_, role)| role.name.clone()));
        let names = if filtered_for.is_empty() { Vec::new() } else { self.names_of(relation) };
        let names = names.iter().map(ToString::to_string).collect();
        let can_wait = described.kind == Kind::Partition && filtered_for.is_empty();
        (!labels.is_empty() || !filtered_for.is_empty())
            .then_some((*id, ProtectedRelation { labels, filtered_for, names, can_wait }))
    }

    pub(crate) fn recorded<'r>(&self, relation: usize, record: &'r Record) -> Option<&'r ProtectedRelation> {
        record.protected.get(&self.inventory.relations[relation].ids.as_ref()?.0)
    }

    /// The relations of which a role read some rows and will read all, for want of any filter or by another name.
    pub(crate) fn lifted_filters(&self, record: &Record) -> Vec<Path> {
        let is_lifted = |&relation: &usize| {
            let Some(old) = self.recorded(relation, record) else { return false };
            let is_renamed = || !self.names_of(relation).iter().map(ToString::to_string).eq(old.names.iter().cloned());
            let mut held = (0..self.roles.len()).filter(|&role| old.filtered_for.contains(&self.roles[role].name));
            held.any(|role| self.can_read(role, relation) && self.rows_of(&[role], relation).is_none())
                && (!self.is_filtered(relation) || is_renamed())
        };
        let path = |relation: usize| self.view_of(relation).unwrap_or(self.inventory.relations[relation].path.clone());
        (0..self.classes.len()).filter(is_lifted).map(path).collect()
    }

    /// Marks the `changes` that show more than the last `apply` did, among the columns that have no `old` masks.
    pub fn recall(
        &self,
        relation: usize,
        record: &Record,
        (old, new): (&Masking, &Masking),
        changes: &mut Vec<ColumnChange>,
    ) {
        let labels = record.labels.get(&self.inventory.relations[relation].path.to_string());
        let masks_of = |label: &str| record.masks.get(label).or_else(|| record.dbt.as_ref()?.masks.get(label));
        let is_lost = |name: &str| {
            let is_in = |masking: &Masking| masking.columns.iter().any(|(column, _)| column == name);
            is_in(new) && !old.masks.contains_key(name) && (!is_in(old) || old.fingerprint.is_none())
        };
        let mut masks: BTreeMap<String, BTreeMap<String, Strength>> = BTreeMap::new();
        for (column, name) in self.inventory.catalog.tables[relation].columns.iter().enumerate() {
            let was = labels.and_then(|it| it.get(name.as_str())).map_or(self.label(relation, column), String::as_str);
            masks.extend(masks_of(was).filter(|_| is_lost(name.as_str())).map(|it| (name.to_string(), it.clone())));
        }
        self.mark_weaker(new, masks, changes);
    }

    /// Likewise among the columns that have another name than at the last `apply`, or whose table has.
    pub(crate) fn follow_renames(
        &self,
        relation: usize,
        record: &Record,
        (old, new): (&Masking, &Masking),
        changes: &mut Vec<ColumnChange>,
    ) {
        let Some(ProtectedRelation { labels, .. }) = self.recorded(relation, record) else { return };
        let numbers = self.inventory.relations[relation].ids.iter().flat_map(|(_, numbers)| numbers);
        let earlier = numbers.zip(&self.inventory.catalog.tables[relation].columns).filter_map(|(number, name)| {
            let masks = record.masks.get(labels.get(number)?)?;
            (old.masks.get(name.as_str()) != Some(masks)).then(|| (name.to_string(), masks.clone()))
        });
        self.mark_weaker(new, earlier.collect(), changes);
    }

    /// `masks` are the earlier ones, by column and then by tier.
    fn mark_weaker(
        &self,
        new: &Masking,
        masks: BTreeMap<String, BTreeMap<String, Strength>>,
        changes: &mut Vec<ColumnChange>,
    ) {
        let earlier = Masking { columns: new.columns.clone(), masks, ..Masking::default() };
        for weaker in new.changes_from(&earlier, self.policy).into_iter().filter(|it| it.is_weaker) {
            changes.retain(|it| it.column != weaker.column || (it.tier != weaker.tier && weaker.tier.is_some()));
            changes.push(weaker);
        }
    }

    /// A column whose rows earlier code may have written keeps the class that they were built with, until it is released.
    pub(crate) fn hold_earlier_rows(&mut self) -> Vec<Problem> {
        let (policy, catalog) = (self.policy, &self.inventory.catalog);
        let nodes = self.inventory.nodes().filter(|node| node.path.is_some());
        let keeps_rows = HashMap::<usize, bool>::from_iter(nodes.filter_map(|it| Some((it.relation?, it.keeps_rows))));
        let mut released = Vec::new();
        for (id, held) in &catalog.held {
            let is_hidden = held.label.as_ref().is_some_and(|label| label.starts_with(HIDDEN));
            // There the masks change before a build, so they must suit both its rows and the earlier ones.
            let awaits_build = self.setting.platform.has_rules_file;
            let is_old = keeps_rows.get(&id.table).is_some_and(|keeps_rows| *keeps_rows || is_hidden || awaits_build);
            if !is_old
                || self.masked_at(id.table).is_none()
                || !held.is_weakened_by(policy, self.classes[id.table][id.column])
            {
                continue;
            }
            if self.setting.released.iter().any(|name| self.is_named(name, *id)) {
                released.push(*id);
                continue;
            }
            let built = held.built(policy).filter(|it| !awaits_build && !held.shows_less_than(policy, *it));
            self.classes[id.table][id.column] = built.unwrap_or(Class::Derived);
            self.held.insert(*id);
        }
        let names = Vec::from_iter(self.held.iter().chain(&released).map(|id| catalog.describe(*id)));
        // One that has been released already is no error, so that the same command can be run again.
        let columns = || {
            keeps_rows
                .keys()
                .flat_map(|&table| (0..self.classes[table].len()).map(move |column| ColumnId { table, column }))
        };
        let unknown = self.setting.released.iter().filter(|name| !columns().any(|id| self.is_named(name, id)));
        let mut problems = Vec::from_iter(unknown.map(|name| {
            let problem = Code::InvalidArgument.error(format!("`--release {name}` names no column of a dbt model"));
            problem.help("leave it out").suggest(name, names.iter().map(String::as_str))
        }));
        problems.extend(self.held.first().map(|first| {
            let names = listed(self.held.iter().map(|id| catalog.describe(*id)));
            Code::HeldBack
                .warning(format!(
                    "{names}: held back below tier `raw`, since earlier code may have written other data there"
                ))
                .help(format!(
                    "rebuild with `--full-refresh`, or release each whose rows are harmless: `apply --release {}`",
                    catalog.describe(*first)
                ))
        }));
        self.released = released;
        problems
    }

    fn is_named(&self, written: &str, id: ColumnId) -> bool {
        let name = self.inventory.catalog.describe(id);
        name == written || name == Vec::from_iter(written.split('.').map(self.setting.platform.spell)).join(".")
    }

    /// Those that were released, as `Change::weakened` names them.
    pub fn released_columns(&self) -> Vec<String> {
        let name = |id: &ColumnId| {
            Some(format!(
                "{}.{}",
                self.masked_at(id.table)?,
                self.inventory.catalog.tables[id.table].columns[id.column]
            ))
        };
        self.released.iter().filter_map(name).collect()
    }
}
