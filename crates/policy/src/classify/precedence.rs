//! Which of the rules that match a column wins.

use crate::index::PlacedRule;
use crate::{Class, Code, ColumnRule, Name, Policy, Problem, Table};

/// The rule that decided a column.
#[derive(Debug, Clone, Copy)]
pub(super) struct Verdict<'p> {
    pub rule: &'p ColumnRule,
    /// Whether the rule names both its table and its column exactly.
    pub is_exact: bool,
}

impl<'p> Verdict<'p> {
    pub fn by(&PlacedRule { table, rule, .. }: &PlacedRule<'p>) -> Verdict<'p> {
        Verdict { rule, is_exact: table.is_exact() && rule.column.value.is_exact() }
    }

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

pub(super) struct Decision<'p> {
    pub winner: PlacedRule<'p>,
    /// The tag's rule that would win but for a `clear` list.
    pub defeated: Option<PlacedRule<'p>>,
}

pub(super) fn decide<'p>(
    policy: &Policy,
    rules: &[PlacedRule<'p>],
    table: &Table,
    column: &Name,
    problems: &mut Vec<Problem>,
) -> Option<Decision<'p>> {
    let rank = |it: &&PlacedRule| {
        (Verdict::by(it).is_firm(), it.rule.column.value.specificity(), it.table.specificity_for(&table.name))
    };
    let winner = rules.iter().max_by_key(rank)?;
    // A file belongs to any schema, so a `clear` for one schema must not undo another's tag.
    let is_contested = |other: &PlacedRule| {
        table.name.schema.is_none() && winner.rule.tag.is_none() && winner.table.is_for_another_schema_than(other.table)
    };
    let mut rivals = rules.iter().filter(|it| it.rule.tag != winner.rule.tag);
    let Some(rival) = rivals.find(|it| rank(it) == rank(&winner) || is_contested(it)) else {
        let unlisted = || rules.iter().filter(|it| !it.rule.is_listed).max_by_key(rank);
        let defeated = winner.rule.is_listed.then(unlisted).flatten().filter(|it| it.rule.tag.is_some());
        return Some(Decision { winner: *winner, defeated: defeated.copied() });
    };
    let [one, other] = [rival, winner].map(|it| Verdict::by(it).label(policy));
    let message = format!("`{}.{column}` is both `{one}` and `{other}`, and neither rule wins", table.name);
    let help = match Verdict::by(winner).is_exact {
        true if table.name.schema.is_none() => "remove one, or name the file `schema.table` to say which is meant",
        true => "remove one of them",
        false => "add a rule with the exact table and column",
    };
    problems.push(
        Code::ConflictingRules.error(message).at(&winner.rule.column.span).at(&rival.rule.column.span).help(help),
    );
    Some(Decision { winner: *winner, defeated: None })
}
