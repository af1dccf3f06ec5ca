//! Whether a condition fits its columns' types.
//!
//! Snowflake converts one side of a comparison as each row comes, and its error then quotes that row's raw value.

use bokashi_mask::{Conventions, Lookup, MaskMismatch, Operand, Predicate, Test, Type, parse_as};

/// Gives the type of a mapping table's column, as that is written.
pub(super) type MappedType<'a> = &'a dyn Fn(&Lookup, &str) -> Option<Type>;

/// Types with the same name here are compared without a conversion that can fail.
fn kind(ty: &Type) -> Option<&'static str> {
    Some(match ty {
        Type::Text { .. } => "text",
        Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double => "a number",
        Type::Boolean => "true or false",
        Type::Date | Type::Timestamp | Type::TimestampTz => "a date",
        Type::Time => "a time",
        Type::Uuid => "a UUID",
        _ => return None,
    })
}

/// `types` are those of its `columns`.
pub(super) fn check(condition: &Predicate, types: &[Type], mapped: MappedType) -> Result<(), MaskMismatch> {
    fits(&condition.test, types, mapped).then_some(()).ok_or_else(|| MaskMismatch {
        reason: format!("the condition `{condition}` does not fit the types of its columns"),
        help: "compare each column with a value of its own type".into(),
    })
}

fn fits(test: &Test, types: &[Type], mapped: MappedType) -> bool {
    let type_of = |operand: &Operand| match operand {
        Operand::Column(at) => types.get(*at).cloned(),
        Operand::Number(_) => Some(Type::Double),
        Operand::Boolean(_) => Some(Type::Boolean),
        Operand::Text(_) | Operand::Reader | Operand::Null => Some(Type::TEXT),
    };
    let suits = |operand: &Operand, ty: Option<Type>| match (operand, ty.filter(|it| kind(it).is_some())) {
        (Operand::Null, _) => true,
        (Operand::Text(text), Some(ty)) => {
            kind(&ty) == Some("text") || parse_as(text, &ty, Conventions::default()).is_ok()
        }
        (_, ty) => ty.is_some_and(|ty| type_of(operand).is_some_and(|own| kind(&own) == kind(&ty))),
    };
    match test {
        Test::IsNull(_) | Test::Like(..) => true,
        Test::IsTrue(operand) => suits(operand, Some(Type::Boolean)),
        Test::Compare(literal @ (Operand::Text(_) | Operand::Null), _, other) | Test::Compare(other, _, literal) => {
            suits(literal, type_of(other))
        }
        Test::In(operand, lookup) => {
            let inner = |filter: &Predicate| {
                let types = filter.columns.iter().map(|it| mapped(lookup, it)).collect::<Option<Vec<_>>>();
                types.is_some_and(|types| fits(&filter.test, &types, mapped))
            };
            suits(operand, mapped(lookup, &lookup.column)) && lookup.filter.as_ref().is_none_or(inner)
        }
        Test::Not(test) => fits(test, types, mapped),
        Test::All(tests) | Test::Any(tests) => tests.iter().all(|it| fits(it, types, mapped)),
    }
}
