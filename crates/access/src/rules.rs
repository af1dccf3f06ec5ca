//! The model without a place, in which each of the policy's rules stands for the columns that it would match.

use std::collections::{HashMap, HashSet};

use crate::{Inventory, Model, Path, Relation, Setting};
use bokashi_policy::{Class, Name, Pattern, Policy, Problem, Table, TablePattern, TagId, Tier, Unclassified};

/// Stands for the columns of which only a place, or dbt's lineage, can tell whether they are personal.
const OTHER_COLUMNS: &str = "(any other)";

/// What a set of roles sees of the tables that a pattern stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bound {
    /// The most revealing on any of them.
    pub tier: Option<Tier>,
    /// Whether they read all of them at that tier.
    pub is_exact: bool,
}

impl<'p> Model<'p> {
    pub fn of_rules(policy: &'p Policy, setting: Setting) -> Result<Model<'p>, Problem> {
        let of_rules = policy.rules.iter().flat_map(|rules| rules.columns.iter().map(move |it| (&rules.table, it)));
        let of_rules = of_rules.map(|(table, rule)| {
            (&table.value, rule.column.value.as_name(), rule.tag.map_or(Class::Clear, Class::Tagged))
        });
        let has_others = policy.unclassified == Unclassified::Keep || !matches!(policy.dbt, Ok(None));
        let roles = policy.roles.iter().flat_map(|(_, role)| role).filter(|_| has_others);
        let read = roles.flat_map(|role| role.read.iter().chain(&role.write));
        let others = read.map(|it| (&it.value, Name::new(OTHER_COLUMNS), Class::Unclassified));

        let (mut inventory, mut classes, mut stand_ins) = (Inventory::default(), Vec::<Vec<Class>>::new(), Vec::new());
        let (mut positions, mut schemas) = (HashMap::new(), HashSet::new());
        for (pattern, column, class) in of_rules.chain(others) {
            let name = pattern.as_name();
            let index = *positions.entry(name.clone()).or_insert(classes.len());
            if index == classes.len() {
                let schema = name.schema.as_ref().map_or("*".into(), ToString::to_string);
                inventory.schemas.extend(schemas.insert(schema.clone()).then(|| schema.clone()));
                let path = Path { schema, name: name.table.to_string() };
                inventory.relations.push(Relation { path, ..Relation::default() });
                inventory.catalog.tables.push(Table {
                    name,
                    columns: Vec::new(),
                    computed: Vec::new(),
                    is_read: false,
                });
                classes.push(Vec::new());
                stand_ins.push(pattern);
            }
            if class != Class::Unclassified || classes[index].last() != Some(&class) {
                inventory.catalog.tables[index].columns.push(column);
                classes[index].push(class);
            }
        }
        Ok(Model { classes, stand_ins, ..Model::all_clear(policy, setting, inventory, &mut Vec::new())? })
    }

    /// For a model of rules: whether the column's rule may cover a column of the `tables` that `name` matches.
    pub fn stands_for(&self, relation: usize, column: usize, tables: &TablePattern, name: &Pattern) -> bool {
        let rule = &self.inventory.catalog.tables[relation].columns[column];
        self.stand_ins.get(relation).is_some_and(|own| own.may_overlap(tables))
            && (self.classes[relation][column] == Class::Unclassified
                || name.matches(rule)
                || Pattern::parse(rule.as_str()).is_ok_and(|rule| rule.matches(&name.as_name())))
    }

    /// For a model of rules. `None` if the roles read none of the tables that the relation stands for.
    pub fn bound(&self, roles: &[usize], relation: usize, tag: Option<TagId>) -> Option<Bound> {
        let tables = self.stand_ins.get(relation)?;
        let held = || roles.iter().flat_map(|&role| &self.roles[role].lineage).map(|&role| &self.roles[role]);
        let sight = |fits: fn(&TablePattern, &TablePattern) -> bool| {
            let is_in = |scope: &Vec<&TablePattern>| scope.iter().any(|pattern| fits(pattern, tables));
            let tier = held()
                .filter(|role| role.scope.as_ref().is_none_or(is_in))
                .filter_map(|it| it.rules.tier_for(tag))
                .min();
            held().flat_map(|role| role.read_patterns()).any(|pattern| fits(pattern, tables)).then_some(tier)
        };
        let tier = sight(|own, tables| own.may_overlap(tables) && !own.except().iter().any(|it| it.includes(tables)))?;
        Some(Bound { tier, is_exact: sight(TablePattern::includes) == Some(tier) })
    }
}
