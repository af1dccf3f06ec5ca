//! The row filters that would not hold, and the ways round those that do.

use std::collections::{BTreeMap, BTreeSet};

use bokashi_mask::Predicate;
use bokashi_policy::{Code, Problem, RowRule, Severity, Spanned, listed};

use super::lineage::Descent;
use super::{RowRules, rule_for};
use crate::rights::{is_known, unmatched};
use crate::{
    Finding, FindingKind, Kind, LiveRole, Model, Object, Observed, Path, RoleGraph, SELECT, State, WRITES, shown,
};

impl Model<'_> {
    pub(crate) fn row_refusals(&self) -> Vec<Problem> {
        let mut problems = Vec::from_iter((0..self.roles.len()).flat_map(|role| self.idle_rows(role)));
        if self.row_grants.is_empty() {
            return problems;
        }
        let descent = Descent::of(self);
        for role in 0..self.roles.len() {
            problems.extend(self.unfiltered_heirs(role, &descent));
            problems.extend(self.defeated_rows(role, &descent));
            problems.extend(self.emptied_view(role));
        }
        for &relation in &self.filtered {
            let conditions = self.row_filters(relation).into_values().filter_map(|(rule, _)| rule?.condition.as_ref());
            problems.extend(conditions.filter_map(|it| self.unfit_condition(it, relation)));
        }
        problems
    }

    /// The entries that would filter nothing.
    fn idle_rows(&self, index: usize) -> Vec<Problem> {
        let role @ LiveRole { key, rules, scope, .. } = &self.roles[index];
        let Some(first) = rules.rows.iter().find(|it| it.condition.is_some()) else { return Vec::new() };
        let refuse =
            |problem: String, help: &str| vec![Code::InvalidPolicy.error(problem).at(&first.tables.span).help(help)];
        if self.is_masked_copy() {
            let problem = format!("the role `{key}` has `rows`, which a target with `holds` does not filter");
            return refuse(problem, "limit the role with `targets`");
        }
        if scope.is_none() {
            return refuse(
                format!("the role `{key}` reads nothing, so its `rows` would hide nothing"),
                "give it `read`",
            );
        }
        let unknown = rules.rows.iter().filter(|it| !is_known(&it.tables.value, &self.inventory));
        let problem = |rule: &RowRule| {
            let problem = unmatched(role, &rule.tables, &self.inventory)?;
            let is_risky = rule.condition.is_some() && rule.tables.value.allows_database(&self.inventory.database);
            let help = problem.help.clone().unwrap_or("correct it, or remove the entry".into());
            Some(if is_risky { Problem { severity: Severity::Error, ..problem.help(help) } } else { problem })
        };
        unknown.filter_map(problem).collect()
    }

    fn unfiltered_heirs(&self, role: usize, descent: &Descent) -> Option<Problem> {
        let is_unsaid = |path: &Path| {
            let names = descent.names.get(path).map_or(&[][..], Vec::as_slice);
            let whole = Vec::from_iter(self.row_rules(&[role], names).filter(|(text, _)| *text == RowRule::ALL));
            !whole.is_empty() && whole.iter().all(|(_, rule)| rule.is_none())
        };
        let heirs = Vec::from_iter(descent.hidden_from(&[role]).into_iter().filter(|(path, _)| is_unsaid(path)));
        let (first, (origin, rule)) = heirs.first()?;
        let problem = Code::UnsafeGrant.error(format!(
            "the role `{}` would read all rows of {}, which may show what it must not see of `{origin}`",
            self.roles[role].key,
            listed(heirs.iter().map(|(path, _)| path))
        ));
        Some(
            problem
                .at(&rule.tables.span)
                .help(format!("give each a condition under its `rows`, or else `{first}: all`")),
        )
    }

    /// Where the role has a condition, and yet another way to the other rows.
    fn defeated_rows(&self, index: usize, descent: &Descent) -> Option<Problem> {
        let LiveRole { key, name, rules, lineage, .. } = &self.roles[index];
        let inherited = descent.names.iter().find_map(|(path, names)| {
            let rule = rule_for(&rules.rows, names).filter(|it| it.condition.is_some())?;
            let reads_all = |&&held: &&usize| {
                self.row_grants[held].iter().filter_map(|it| it.on(names)).any(|it| it.0 == RowRule::ALL)
            };
            let parent = self.roles[*lineage.iter().find(reads_all)?].key;
            let problem =
                format!("the role `{key}` has a condition on `{path}`, yet reads all its rows through `{parent}`");
            Some(
                Code::UnsafeGrant
                    .error(problem)
                    .at(&rule.tables.span)
                    .help(format!("give it its own `read` in place of `{parent}`")),
            )
        });
        let restricted =
            self.filtered.iter().filter_map(|&it| Some((it, self.rows_of(&[index], it)?.into_values().next()??)));
        let beyond = restricted.filter_map(|(relation, rule)| {
            let described = &self.inventory.relations[relation];
            let privileges = self.rights[index].relations.get(&relation).into_iter().flatten();
            let (how, help) = match privileges.into_iter().find(|it| **it != SELECT) {
                _ if described.owner == *name => ("it owns that".into(), "give the table to another role"),
                Some(privilege) => (format!("{privilege} would reach them all"), "let it only read that table"),
                None if !self.can_have_view(relation) => (
                    "a masked view would not apply that one's own checks of its reader".into(),
                    "filter it there, and say `all` here",
                ),
                None => return None,
            };
            let problem = format!("the role `{key}` cannot be held to some rows of `{}`: {how}", described.path);
            Some(Code::UnsafeGrant.error(problem).at(&rule.tables.span).help(help))
        });
        inherited.into_iter().chain(beyond).next()
    }

    /// A filter also binds those who read its table, or the masked view, through a view.
    fn emptied_view(&self, role: usize) -> Option<Problem> {
        let relations = &self.inventory.relations;
        let sources = |view: usize| match self.masks_in_place() {
            true => relations[view].reads.as_deref().unwrap_or_default(),
            false => &relations[view].masked_views_read,
        };
        let read = self.own_rights[role].relations.keys();
        let mut behind = read.flat_map(|&view| sources(view).iter().map(move |&table| (view, table)));
        let (view, table) = behind.find(|&(_, table)| self.rows_of(&[role], table).is_some_and(|it| it.is_empty()))?;
        let (key, view, table) = (self.roles[role].key, &relations[view].path, &relations[table].path);
        let problem =
            format!("the role `{key}` reads the view `{view}`, but would get no rows there of the filtered `{table}`");
        Some(Code::AccessGap.error(problem).help(format!("add `{table}` to its `read`, or make `{view}` a table")))
    }

    fn unfit_condition(
        &self,
        Spanned { value: condition, span }: &Spanned<Predicate>,
        relation: usize,
    ) -> Option<Problem> {
        let path = &self.inventory.relations[relation].path;
        if let Err(problem) = self.condition_sql(condition, relation, None) {
            let or = format!("if all its rows may be read, add `{path}: all`");
            let help = problem.help.as_ref().map_or(or.clone(), |help| format!("{help} Or, {or}"));
            return Some(problem.at(span).help(help));
        }
        self.mappings(condition).into_iter().filter_map(|(_, position)| position).find_map(|mapping| {
            let (table, roles) =
                (&self.inventory.relations[mapping], || self.roles.iter().zip(&self.rights).enumerate());
            let is_bound = |role| self.rows_of(&[role], relation).is_some_and(|it| it.contains_key(&*condition.text));
            let mut writers = roles().filter(|(_, (_, rights))| {
                rights.relations.get(&mapping).is_some_and(|it| it.iter().any(|it| *it != SELECT))
            });
            let builder = self.builder_of(relation).filter(|it| it.name != table.owner);
            let mut blind = roles().filter(|(at, (role, _))| {
                builder.is_some_and(|it| it.name == role.name) && self.in_place(*at, mapping) != crate::InPlace::Whole
            });
            let (problem, help) = match (writers.find(|(role, _)| is_bound(*role)), blind.next()) {
                (Some((_, (role, _))), _) => (
                    format!("the role `{}` could give itself rows, by writing to `{}`", role.key, table.path),
                    "let it only read that table",
                ),
                (None, Some((_, (role, _)))) => (
                    format!(
                        "the role `{}` owns the masked view of `{path}`, and cannot read `{}`",
                        role.key, table.path
                    ),
                    "add that to its `read`",
                ),
                (None, None) => return None,
            };
            Some(Code::UnsafeGrant.error(problem).at(span).help(help))
        })
    }

    /// The relations that dbt does not build, and that show rows which are hidden from the role.
    pub(crate) fn hiding_rows_from(&self, role: usize) -> Vec<[String; 2]> {
        let built = BTreeSet::from_iter(self.inventory.expected().map(|(path, _)| path));
        let hidden = Descent::of(self).hidden_from(&[role]).into_keys().filter(|it| !built.contains(it));
        hidden.map(|it| [it.schema.clone(), it.name.clone()]).collect()
    }

    /// The mapping tables of these roles' conditions that one of the `held` may change, each with that one.
    fn written_mappings<'s>(
        &'s self,
        roles: &[usize],
        held: &BTreeSet<&str>,
        states: [&'s State; 2],
        observed: &'s Observed,
    ) -> Vec<(&'s Path, &'s String)> {
        let rules = RowRules::from_iter(self.filtered.iter().filter_map(|&it| self.rows_of(roles, it)).flatten());
        let conditions = rules.into_values().filter_map(|rule| rule?.condition.as_ref());
        let writers = |(path, _): (&'s Path, _)| {
            let object = Object::Relation(path.clone());
            let acl = Vec::from_iter(states.iter().filter_map(|it| it.grants.get(&object)).flat_map(|it| it.keys()));
            let granted = acl
                .into_iter()
                .filter(|(_, privilege)| WRITES.contains(&privilege.as_str()))
                .map(|(grantee, _)| grantee);
            granted.chain(observed.owners.get(&object)).map(move |way| (path, way))
        };
        conditions
            .flat_map(|it| self.mappings(&it.value))
            .flat_map(writers)
            .filter(|(_, way)| held.contains(way.as_str()))
            .collect()
    }

    /// The rights from outside the policy by which someone reads rows that their roles hide.
    pub(crate) fn ways_round_rows(&self, wanted: &State, observed: &Observed) -> Vec<Finding> {
        if self.row_grants.is_empty() {
            return Vec::new();
        }
        let (descent, holdings) = (Descent::of(self), RoleGraph::applied(wanted.memberships.keys(), observed));
        let logins = self.logins(observed);
        let roles = self.roles.iter().enumerate().map(|(at, role)| (role.name.as_str(), vec![at]));
        let holders = roles.chain(logins.iter().map(|it| (it.name.as_str(), Vec::from_iter(it.roles()))));
        let keeper = observed.owners.get(&Object::Database(self.inventory.database.clone()));
        // A filter on a table itself holds whoever has a grant, and through any view.
        let relations = self.inventory.relations.iter().enumerate().filter(|_| self.masks_in_place());
        let bound = relations.filter(|(at, it)| self.is_filtered(*at) || it.kind == Kind::View);
        let bound = BTreeSet::from_iter(bound.map(|(_, it)| &it.path));
        let (mut known, mut found) = (BTreeMap::new(), BTreeMap::new());
        for (holder, roles) in holders {
            let principals =
                Vec::from_iter(holdings.all(holder).into_iter().filter_map(|it| observed.principals.get(it)));
            if principals.iter().any(|it| it.is_superuser || Some(&it.name) == keeper || it.name == observed.operator) {
                continue;
            }
            let held = holdings.all(holder);
            for (path, way) in self.written_mappings(&roles, &held, [wanted, &observed.state], observed) {
                let message = format!(
                    "`{holder}` can give itself rows, through the rights of `{}` on the mapping table `{path}`",
                    shown(way)
                );
                let finding =
                    Finding { kind: FindingKind::Rows, role: shown(way).into(), object: path.to_string(), message };
                found.entry((way, path)).or_insert(finding);
            }
            for (&path, (origin, _)) in known.entry(roles).or_insert_with_key(|roles| descent.hidden_from(roles)).iter()
            {
                let object = Object::Relation(path.clone());
                let is_wanted = |key| wanted.grants.get(&object).and_then(|acl| acl.get(key)).map(|(reach, _)| reach);
                let acl = observed.state.grants.get(&object).into_iter().flatten();
                let granted = acl
                    .filter(|(key, (reach, _))| key.1 == SELECT && !is_wanted(*key).is_some_and(|it| it.covers(reach)));
                let is_bound = observed.powerless_views.contains(path) || bound.contains(path);
                let granted = granted.map(|((grantee, _), _)| grantee).filter(|_| !is_bound);
                let all_readers = principals.iter().filter(|it| it.reads_everything).map(|it| &it.name);
                let ways = granted.chain(observed.owners.get(&object)).chain(all_readers);
                for way in ways.filter(|it| held.contains(it.as_str())) {
                    let message = format!(
                        "`{holder}` can read rows of `{origin}` that its roles hide, through the rights of `{}` on `{path}`",
                        shown(way)
                    );
                    let finding =
                        Finding { kind: FindingKind::Rows, role: shown(way).into(), object: path.to_string(), message };
                    found.entry((way, path)).or_insert(finding);
                }
            }
        }
        found.into_values().collect()
    }
}
