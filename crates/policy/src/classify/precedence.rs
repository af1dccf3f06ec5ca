//! Which of the rules that match a column wins.

use crate::pattern::Specificity;
use crate::{Class, ColumnRule, Name, Policy, Problem, Table, TablePattern, TableRules};

/// The rule that decided a column.
#[derive(Debug, Clone, Copy)]
pub(super) struct Verdict<'p> {
    pub rule: &'p ColumnRule,
    /// Whether the rule names both its table and its column exactly.
    pub is_exact: bool,
}

impl Verdict<'_> {
    pub fn class(&self) -> Class {
        self.rule.tag.map_or(Class::Clear, Class::Tagged)
    }

    /// A `clear` through a wildcard gives way to any tag.
    pub fn is_firm(&self) -> bool {
        self.rule.tag.is_some() || self.is_exact
    }

    pub fn label<'a>(&self, policy: &'a Policy) -> &'a str {
        self.rule.tag.map_or("clear", |id| &policy.tag(id).name)
    }
}

pub(super) fn decide<'p>(
    policy: &Policy,
    applicable: &[&'p TableRules],
    table: &Table,
    column: &Name,
    problems: &mut Vec<Problem>,
) -> Option<Verdict<'p>> {
    let mut ranked: Vec<((bool, Specificity, Specificity), Verdict, &TablePattern)> = Vec::new();
    for rules in applicable {
        for rule in rules.columns.iter().filter(|rule| rule.column.value.matches(column)) {
            let verdict = Verdict { rule, is_exact: rules.table.value.is_exact() && rule.column.value.is_exact() };
            let rank =
                (verdict.is_firm(), rule.column.value.specificity(), rules.table.value.specificity_for(&table.name));
            ranked.push((rank, verdict, &rules.table.value));
        }
    }
    let &(best, winner, pattern) = ranked.iter().max_by_key(|(rank, ..)| *rank)?;
    // A file belongs to any schema, so a `clear` for one schema must not undo another's tag.
    let is_contested = |other| {
        table.name.schema.is_none() && winner.class() == Class::Clear && pattern.is_for_another_schema_than(other)
    };
    let mut rivals = ranked.iter().filter(|(rank, _, other)| *rank == best || is_contested(other));
    if let Some((_, rival, _)) = rivals.find(|(_, rival, _)| rival.class() != winner.class()) {
        let (one, other) = (rival.label(policy), winner.label(policy));
        let message = format!("`{}.{column}` is both `{one}` and `{other}`, and neither rule wins", table.name);
        let help = match winner.is_exact {
            true if table.name.schema.is_none() => "remove one, or name the file `schema.table` to say which is meant",
            true => "remove one of them",
            false => "add a rule with the exact table and column",
        };
        problems.push(Problem::error(message).at(&winner.rule.column.span).at(&rival.rule.column.span).help(help));
    }
    Some(winner)
}
