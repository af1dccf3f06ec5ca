//! What each role's patterns come to in one place.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::{Inventory, Kind, LiveRole, Relation, SELECT, WRITES};
use bokashi_policy::{Code, Problem, Spanned, TablePattern, did_you_mean};

#[derive(Debug, Clone, Default)]
pub struct Rights<'p> {
    /// Privileges, by the relation's position.
    pub relations: BTreeMap<usize, BTreeSet<&'p str>>,
    /// Privileges on all of a schema's tables, whichever there will be.
    pub future: BTreeMap<String, BTreeSet<&'p str>>,
    /// The schemas in which it may create.
    pub creates: BTreeSet<String>,
    /// Every schema that its patterns match, even one that is empty as yet.
    pub schemas: BTreeSet<String>,
    /// The schemas in which dbt builds something that it may read.
    pub expects: BTreeSet<String>,
}

impl<'p> Rights<'p> {
    pub fn has(&self, relation: usize, privilege: &str) -> bool {
        self.relations.get(&relation).is_some_and(|privileges| privileges.contains(privilege))
    }

    /// From the role's own patterns alone. `known` are the privileges that a table can have.
    pub(crate) fn own(
        role: &LiveRole<'p>,
        inventory: &Inventory,
        known: &[&str],
        problems: &mut Vec<Problem>,
    ) -> Rights<'p> {
        let (mut rights, rules) = (Rights::default(), role.rules);
        // A wildcard gives nothing but SELECT on a view, through which a write would reach its table.
        let mut give = |pattern: &Spanned<TablePattern>, privileges: &[&'p str]| {
            let matched = matching(&pattern.value, inventory);
            let expected = inventory.expected().filter(|(_, name)| pattern.value.matches(name));
            let expected = BTreeSet::from_iter(expected.map(|(path, _)| path.schema.clone()));
            if matched.is_empty() && expected.is_empty() {
                problems.extend(unmatched(role, pattern, inventory));
            }
            rights.schemas.extend(expected.iter().cloned());
            rights.expects.extend(expected.into_iter().filter(|_| privileges.contains(&SELECT)));
            for schema in inventory.schemas.iter().filter(|it| names_schema(&pattern.value, inventory, it)) {
                rights.schemas.insert(schema.clone());
                if pattern.value.has_all_of(&inventory.database, schema) {
                    rights.future.entry(schema.clone()).or_default().extend(privileges);
                }
            }
            for relation in matched {
                let is_read_only = inventory.relations[relation].kind == Kind::View && !pattern.value.is_exact();
                let given = privileges.iter().filter(|privilege| !is_read_only || **privilege == SELECT);
                rights.relations.entry(relation).or_default().extend(given);
                rights.schemas.insert(inventory.relations[relation].path.schema.clone());
            }
        };
        rules.read.iter().for_each(|pattern| give(pattern, &[SELECT]));
        rules.write.iter().for_each(|pattern| give(pattern, &[&[SELECT][..], &WRITES].concat()));
        for (pattern, privileges) in &rules.privileges {
            give(pattern, &Vec::from_iter(privileges.iter().map(String::as_str)));
        }
        for (pattern, privileges) in
            rules.privileges.iter().filter(|it| it.0.value.allows_database(&inventory.database))
        {
            problems.extend(privileges.iter().filter(|it| !known.contains(&it.as_str())).map(|privilege| {
                let problem =
                    Code::UnknownName.error(format!("this database has no privilege `{privilege}` on a table"));
                problem.at(&pattern.span).suggest(privilege, known.iter().copied())
            }));
        }
        // A slip here would leave the table readable.
        problems.extend(
            rules
                .excluded
                .iter()
                .filter(|it| !is_known(&it.value, inventory))
                .filter_map(|it| unmatched(role, it, inventory)),
        );
        for pattern in &rules.create {
            let fits = |schema: &&String| pattern.value.allows_schema(&inventory.database, schema);
            rights.creates.extend(inventory.schemas.iter().filter(fits).cloned());
            problems.extend(unmatched(role, pattern, inventory).filter(Problem::is_error));
        }
        rights.schemas.extend(rights.creates.iter().cloned());
        rights
    }

    pub(crate) fn absorb(&mut self, other: &Rights<'p>) {
        for (&relation, privileges) in &other.relations {
            self.relations.entry(relation).or_default().extend(privileges);
        }
        for (schema, privileges) in &other.future {
            self.future.entry(schema.clone()).or_default().extend(privileges);
        }
        self.expects.extend(other.expects.iter().cloned());
        self.creates.extend(other.creates.iter().cloned());
        self.schemas.extend(other.schemas.iter().cloned());
    }
}

pub(crate) fn names_schema(pattern: &TablePattern, inventory: &Inventory, schema: &str) -> bool {
    pattern.schema().is_some() && pattern.allows_schema(&inventory.database, schema)
}

/// Whether it matches a table that is here, or that dbt will build.
pub(crate) fn is_known(pattern: &TablePattern, inventory: &Inventory) -> bool {
    !matching(pattern, inventory).is_empty() || inventory.expected().any(|(_, name)| pattern.matches(&name))
}

fn matching(pattern: &TablePattern, inventory: &Inventory) -> Vec<usize> {
    let tables = inventory.catalog.tables.iter().zip(&inventory.relations).enumerate();
    let schemas = LazyCell::new(|| HashSet::<&String>::from_iter(&inventory.schemas));
    let matched = tables.filter(|(_, (table, it))| pattern.matches(&table.name) && schemas.contains(&it.path.schema));
    // A grant on a partition would go round its table's row security.
    let is_open = |relation: &Relation| {
        (pattern.is_exact() || !(relation.kind == Kind::Partition && relation.checks_reader))
            && !relation.ancestors.iter().any(|&it| pattern.excludes(&inventory.catalog.tables[it].name))
    };
    matched.filter(|(_, (_, relation))| is_open(relation)).map(|(index, _)| index).collect()
}

/// A table may be missing while it is rebuilt, so that is an error only if it looks misspelt.
pub(crate) fn unmatched(role: &LiveRole, pattern: &Spanned<TablePattern>, inventory: &Inventory) -> Option<Problem> {
    let (written, span) = (&pattern.value, &pattern.span);
    if !written.allows_database(&inventory.database) {
        return Some(
            Code::UnmatchedName
                .warning(format!("`{written}` is for another database, and gives nothing here"))
                .at(span),
        );
    }
    if let Some(schema) =
        written.schema().filter(|_| !inventory.schemas.iter().any(|it| names_schema(written, inventory, it)))
    {
        let problem = Code::UnmatchedName
            .error(format!("the role `{}` names the schema `{schema}`, which is not here", role.key));
        let nearest = did_you_mean(&schema.to_string(), inventory.schemas.iter().map(String::as_str));
        let help =
            "create it, or limit the role with `targets`; a pattern names the tables' schema, not their masked views'";
        return Some(problem.at(span).help(nearest.map_or(help.into(), |it| format!("did you mean `{it}`?"))));
    }
    let message = format!("`{written}` of the role `{}` matches no table", role.key);
    let tables = inventory.catalog.tables.iter().zip(&inventory.relations);
    let near =
        tables.filter(|(_, it)| written.is_exact() && written.allows_schema(&inventory.database, &it.path.schema));
    let spellings: Vec<(&str, String)> =
        near.map(|(table, it)| (it.path.name.as_str(), written.spell(&table.name))).collect();
    let nearest = did_you_mean(&written.table().to_string(), spellings.iter().map(|(name, _)| *name));
    Some(match spellings.iter().find(|(name, _)| Some(*name) == nearest) {
        Some((_, spelling)) => Code::UnmatchedName.error(message).at(span).help(format!("did you mean `{spelling}`?")),
        None if inventory.schemas.contains(&written.to_string()) => {
            Code::UnmatchedName.error(message).at(span).help(format!("for all of that schema, write `{written}.*`"))
        }
        None => Code::UnmatchedName.warning(message).at(span),
    })
}
