//! Masks that outlive their views, tables and names, and rows that outlive the code that wrote them.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{ColumnChange, Masking, Model, Path, Record, Relation, Strength};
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
        for relation in (0..self.classes.len()).filter(|it| !built.contains(it) && self.masked_at(*it).is_some()) {
            let (mut strengths, mut labels) = (self.strengths(relation), BTreeMap::new());
            for (column, name) in self.inventory.catalog.tables[relation].columns.iter().enumerate() {
                if let Some(masks) = strengths.remove(name.as_str()) {
                    record.masks.insert(self.label(relation, column).into(), masks);
                    labels.insert(name.to_string(), self.label(relation, column).into());
                }
            }
            record
                .labels
                .extend((!labels.is_empty()).then(|| (self.inventory.relations[relation].path.to_string(), labels)));
        }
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

    /// Likewise among the columns that have another name than in their masked view, or whose table has.
    pub(crate) fn follow_renames(
        &self,
        relation: usize,
        views: &BTreeMap<Path, Masking>,
        new: &Masking,
        changes: &mut Vec<ColumnChange>,
    ) {
        let Relation { path, bound_view, .. } = &self.inventory.relations[relation];
        let Some((view, old)) = bound_view.as_ref().and_then(|view| views.get_key_value(view)) else { return };
        // A name that has moved back has gone to another column.
        let has_moved =
            |(at, (was, _)): (usize, &(String, String))| new.columns.iter().skip(at + 1).any(|(name, _)| name == was);
        if old.columns.iter().enumerate().any(has_moved) {
            let in_turn = old.columns.iter().zip(&new.columns);
            let masks = in_turn.filter_map(|((was, _), (name, _))| Some((name.clone(), old.masks.get(was)?.clone())));
            self.mark_weaker(new, masks.collect(), changes);
        }
        let is_gone = |was: &String| *view != self.view_path(path) || new.columns.iter().all(|(name, _)| name != was);
        let is_fresh = |name: &String| *view != self.view_path(path) || old.columns.iter().all(|(was, _)| was != name);
        let in_turn = Vec::from_iter(old.columns.iter().zip(&new.columns).filter(|((was, _), _)| is_gone(was)));
        if old.columns.len() <= new.columns.len() && in_turn.iter().all(|(_, (name, _))| is_fresh(name)) {
            let masks = in_turn
                .into_iter()
                .filter_map(|((was, _), (name, _))| Some((name.clone(), old.masks.get(was)?.clone())));
            return self.mark_weaker(new, masks.collect(), changes);
        }
        // A column has been dropped, so any new name may be that of any column that is gone.
        for (_, masks) in old.masks.iter().filter(|(was, _)| is_gone(was)) {
            let fresh = new.columns.iter().filter(|(name, _)| is_fresh(name));
            self.mark_weaker(new, fresh.map(|(name, _)| (name.clone(), masks.clone())).collect(), changes);
        }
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
            let is_old = keeps_rows.get(&id.table).is_some_and(|keeps_rows| *keeps_rows || is_hidden);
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
            let built = held.built(policy).filter(|it| !held.shows_less_than(policy, *it));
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
