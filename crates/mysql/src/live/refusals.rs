//! What a policy may ask for, and MySQL cannot do safely.

use std::collections::BTreeSet;

use bokashi_access::Model;
use bokashi_mask::{Conventions, Mask, Operand, Predicate, Test, Type, parse_as};
use bokashi_policy::{Code, Pattern, Problem, Span};

use super::read::Snapshot;
use crate::catalog::{Column, Kind, Table};
use crate::load::refuse_operators;

/// The server converts between these as it compares, with a warning that quotes the value.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Text,
    Number,
    Date,
    Time,
    Other,
}

fn family(column: &Column) -> Family {
    match column.kind {
        Kind::Text | Kind::Labels => Family::Text,
        Kind::Integer | Kind::Year | Kind::Bit | Kind::Decimal | Kind::Float | Kind::Double => Family::Number,
        Kind::Date | Kind::Datetime | Kind::Timestamp => Family::Date,
        Kind::Time => Family::Time,
        Kind::Json | Kind::Uuid | Kind::Address | Kind::Bytes | Kind::Opaque => Family::Other,
    }
}

fn named<'t>(table: &'t Table, written: &str) -> Option<&'t Column> {
    Pattern::parse(written).ok()?.find(&table.names()).map(|at| &table.columns[at])
}

impl Snapshot<'_> {
    pub fn refusals(&self, model: &Model) -> Vec<Problem> {
        let unsupported = |what: String| Code::Unsupported.error(format!("{what}, which MySQL does not support"));
        let mut problems = Vec::from_iter(model.inventory.dbt.as_ref().map(|_| {
            unsupported("the policy has `dbt`, and so asks for dbt's hooks".into())
                .help("govern this database by a policy without it")
        }));
        for role in &model.roles {
            let help = "remove it, or keep the role from this database with `targets`";
            let asked = [
                ("on_request", role.rules.on_request.as_ref().map(|it| &it.span)),
                ("create", role.rules.create.first().map(|it| &it.span)),
            ];
            problems.extend(asked.into_iter().filter_map(|(key, span)| {
                Some(unsupported(format!("the role `{}` has `{key}`", role.key)).at(span?).help(help))
            }));
        }
        let loads = model.resolved_loads(&mut Vec::new());
        problems.extend(loads.iter().filter_map(|load| refuse_operators(load.name, load.rules).err()));
        for index in (0..model.classes.len()).filter(|&it| model.view_of(it).is_some()) {
            let filters = model.row_filters(index).into_values().filter_map(|(rule, _)| rule?.condition.as_ref());
            let mut conditions = Vec::<(&Predicate, &Span)>::from_iter(filters.map(|it| (&it.value, &it.span)));
            for tag in BTreeSet::from_iter(model.classes[index].iter().filter_map(|it| it.tag())) {
                let masks = model.tiers().into_iter().map(|tier| model.policy.tag(tag).mask(tier));
                conditions.extend(masks.filter_map(|it| {
                    if let Mask::When { condition, .. } = &it.value { Some((condition, &it.span)) } else { None }
                }));
            }
            let table = self.relation(index);
            problems.extend(conditions.into_iter().filter(|(it, _)| !self.compares_alike(model, table, it, &it.test)).map(|(_, span)| {
                let problem = format!("this condition compares values of different types in `{}`, and MySQL's warnings would quote them", table.name);
                Code::InvalidPolicy.error(problem).at(span).help("compare each column with a value of its own type")
            }));
        }
        problems
    }

    /// A name that the table lacks is refused elsewhere.
    fn compares_alike(&self, model: &Model, table: &Table, condition: &Predicate, test: &Test) -> bool {
        let family_of = |operand: &Operand| match operand {
            Operand::Column(at) => named(table, &condition.columns[*at]).map(family),
            Operand::Text(_) | Operand::Reader => Some(Family::Text),
            Operand::Number(_) | Operand::Boolean(_) => Some(Family::Number),
            Operand::Null => None,
        };
        let reads_as = |operand: &Operand, family: Option<Family>| {
            let ty = match family {
                Some(Family::Number) => Type::Double,
                Some(Family::Date) => Type::Timestamp,
                Some(Family::Time) => Type::Time,
                _ => return false,
            };
            matches!(operand, Operand::Text(text) if parse_as(text, &ty, Conventions::default()).is_ok())
        };
        let are_alike = |one: Option<Family>, other: Option<Family>| {
            one.zip(other).is_none_or(|(one, other)| one == other && one != Family::Other)
        };
        match test {
            Test::IsNull(_) => true,
            Test::IsTrue(operand) => are_alike(family_of(operand), Some(Family::Number)),
            Test::Like(operand, _) => family_of(operand) != Some(Family::Other),
            Test::Compare(left, _, right) => {
                are_alike(family_of(left), family_of(right))
                    || reads_as(left, family_of(right))
                    || reads_as(right, family_of(left))
            }
            Test::In(operand, lookup) => {
                let Ok((_, Some(mapping))) = model.mapping(lookup) else { return true };
                let mapping = self.relation(mapping);
                // There a TIMESTAMP would be in the reader's zone.
                let is_zoned = |name: &String| named(mapping, name).is_some_and(|it| it.kind == Kind::Timestamp);
                are_alike(family_of(operand), named(mapping, &lookup.column).map(family))
                    && !is_zoned(&lookup.column)
                    && lookup
                        .filter
                        .iter()
                        .all(|it| !it.columns.iter().any(is_zoned) && self.compares_alike(model, mapping, it, &it.test))
            }
            Test::Not(inner) => self.compares_alike(model, table, condition, inner),
            Test::All(tests) | Test::Any(tests) => {
                tests.iter().all(|it| self.compares_alike(model, table, condition, it))
            }
        }
    }
}
