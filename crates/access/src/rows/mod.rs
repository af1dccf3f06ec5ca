//! Which rows each role reads.
//!
//! A masked view gives a row only to the holders of a carrier, so whoever loses one is left with fewer rows.

mod conditions;
mod lineage;
mod policies;
mod refusals;

use std::collections::{BTreeMap, BTreeSet};

use bokashi_policy::{RowRule, TableName, TablePattern};
pub use conditions::MYSQL_READER;
pub use policies::{RowFilter, RowPolicies};

use crate::{Carried, Carrier, LiveRole, Model, Path};

/// The rows that a role's own keys give of the tables of one pattern that it reads.
#[derive(Debug)]
pub(crate) struct RowGrant<'p> {
    pub carrier: String,
    pub pattern: &'p TablePattern,
    pub rules: &'p [RowRule],
    /// Whether a table without an entry is given whole. On an inherited pattern, the parent has the say there.
    pub is_own: bool,
}

/// By their text, the entries of which a reader has the union. All rows of a table without an entry are `None`.
pub type RowRules<'p> = BTreeMap<&'p str, Option<&'p RowRule>>;

/// The most specific for any of these names of a table.
fn rule_for<'p>(rules: &'p [RowRule], names: &[TableName]) -> Option<&'p RowRule> {
    rules.iter().find(|rule| names.iter().any(|name| rule.tables.value.matches(name)))
}

impl<'p> RowGrant<'p> {
    /// `names` are the table's, and then those of the tables that it is a part of.
    fn on(&self, names: &[TableName]) -> Option<(&'p str, Option<&'p RowRule>)> {
        let is_read = self.pattern.matches(names.first()?) && !names.iter().any(|it| self.pattern.excludes(it));
        let rule = is_read.then(|| rule_for(self.rules, names))?;
        (rule.is_some() || self.is_own).then(|| (rule.map_or(RowRule::ALL, RowRule::text), rule))
    }

    pub fn described(&self) -> Carrier {
        let rows = self.rules.iter().map(|it| [it.tables.value.to_string(), it.text().into()]).collect();
        Carrier::new(Carried::Rows { rows }, Some(self.pattern))
    }
}

impl<'p> Model<'p> {
    pub(crate) fn resolve_rows(&mut self) {
        let lent = Vec::from_iter((0..self.roles.len()).flat_map(|role| self.lent_patterns(role)));
        if (lent.is_empty() && !self.roles.iter().any(LiveRole::has_conditions)) || self.is_masked_copy() {
            return;
        }
        self.row_grants = (0..self.roles.len()).map(|role| self.row_grants_of(role)).collect();
        let is_filtered = |&relation: &usize| {
            let names = self.names_of(relation);
            self.row_grants.iter().flatten().filter_map(|it| it.on(&names)).any(|(text, _)| text != RowRule::ALL)
                || lent.iter().any(|it| it.matches(&names[0]))
        };
        self.filtered = (0..self.classes.len()).filter(is_filtered).collect();
    }

    fn row_grants_of(&self, index: usize) -> Vec<RowGrant<'p>> {
        let (role, rules) = (&self.roles[index], &self.roles[index].rules.rows[..]);
        let entries =
            String::from_iter(rules.iter().map(|it| format!("{}={};", it.tables.value.canonical(), it.text())));
        let sources = role.lineage.iter().filter(|&&held| held == index || !rules.is_empty());
        let patterns = sources.flat_map(|&held| self.roles[held].read_patterns().map(move |it| (it, held == index)));
        let grant = |(pattern, is_own): (&'p TablePattern, bool)| {
            let carrier = self.carrier_name("rows", &[&pattern.canonical(), &entries, &is_own.to_string()]);
            RowGrant { carrier, pattern, rules, is_own }
        };
        patterns.map(grant).collect()
    }

    /// Its own, and those of the tables that it is a part of.
    pub(crate) fn names_of(&self, relation: usize) -> Vec<TableName> {
        let all = [&relation].into_iter().chain(&self.inventory.relations[relation].ancestors);
        all.map(|&it| self.inventory.catalog.tables[it].name.clone()).collect()
    }

    fn row_rules(&self, roles: &[usize], names: &[TableName]) -> impl Iterator<Item = (&'p str, Option<&'p RowRule>)> {
        let held = roles.iter().flat_map(|&role| &self.roles[role].lineage);
        held.filter_map(|&role| self.row_grants.get(role)).flatten().filter_map(|it| it.on(names))
    }

    /// Whether some role reads only a part of its rows, or none until it is elevated.
    pub fn is_filtered(&self, relation: usize) -> bool {
        self.filtered.contains(&relation)
    }

    /// The conditions of which the roles together read the union. `None` if they read all rows.
    pub fn rows_of(&self, roles: &[usize], relation: usize) -> Option<RowRules<'p>> {
        let rules =
            self.is_filtered(relation).then(|| RowRules::from_iter(self.row_rules(roles, &self.names_of(relation))));
        rules.filter(|it| !it.contains_key(RowRule::ALL))
    }

    /// For each condition of the relation's masked view, and for `all`: the carriers whose holders read those rows.
    pub fn row_filters(&self, relation: usize) -> BTreeMap<&'p str, (Option<&'p RowRule>, BTreeSet<String>)> {
        let (names, mut filters) = (self.names_of(relation), BTreeMap::<_, (_, BTreeSet<_>)>::new());
        for grant in self.row_grants.iter().flatten().filter(|_| self.is_filtered(relation)) {
            if let Some((text, rule)) = grant.on(&names) {
                filters.entry(text).or_insert((rule, BTreeSet::new())).1.insert(grant.carrier.clone());
            }
        }
        filters
    }

    /// Whether a masked view can apply the relation's own checks of its reader. dbt's hooks make no such view.
    pub(crate) fn can_have_view(&self, relation: usize) -> bool {
        let described = &self.inventory.relations[relation];
        !described.checks_reader || (!described.row_ids.is_empty() && !self.is_built(relation))
    }

    pub fn is_built(&self, relation: usize) -> bool {
        self.inventory.nodes().any(|node| node.path.is_some() && node.relation == Some(relation))
    }

    pub fn is_row_function(path: &Path) -> bool {
        path.name.starts_with("rows_")
    }

    /// The function through which the table's masked view asks which rows its row security shows to the reader.
    pub fn row_function_of(table: &Path) -> Path {
        let name = format!("rows_{}", crate::carriers::digits(&format!("{}\0{}", table.schema, table.name)));
        Path { schema: crate::FUNCTION_SCHEMA.into(), name }
    }
}
