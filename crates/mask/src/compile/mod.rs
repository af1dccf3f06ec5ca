//! Each mask as IR. These definitions are frozen: a mask's output never changes between releases.

pub(crate) mod fake;
pub(crate) mod number;
pub(crate) mod text;
mod time;

use crate::ir::{Expr, Program, Scope, Unary};
use crate::{Conventions, Decimal, Mask, Type, Value, parse_as};

/// Why a mask cannot be applied to a column, and what would work.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct MaskMismatch {
    pub reason: String,
    pub help: String,
}

impl MaskMismatch {
    fn new(reason: impl Into<String>, help: impl Into<String>) -> MaskMismatch {
        MaskMismatch { reason: reason.into(), help: help.into() }
    }

    fn wrong_type(mask: &Mask, ty: &Type) -> MaskMismatch {
        let fitting = match ty {
            Type::Text { .. } => "`hash`, `partial`, `email`, `redact` or `nullify`",
            Type::Integer { .. } if number::can_permute(ty) => "`permute`, `bucket`, `redact` or `nullify`",
            Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double => "`bucket`, `redact` or `nullify`",
            Type::Date | Type::Timestamp | Type::TimestampTz => "`truncate`, `shift`, `redact` or `nullify`",
            Type::Uuid => "`hash`, `redact` or `nullify`",
            Type::Json => "`json`, `redact` or `nullify`",
            Type::Binary => "`scramble`, `redact` or `nullify`",
            Type::Boolean | Type::Time => "`redact` or `nullify`",
            Type::Array(_) | Type::Other(_) => "`nullify`",
        };
        MaskMismatch::new(format!("`{}` does not fit the type {ty}", mask.name()), format!("use {fitting}"))
    }
}

impl Mask {
    /// Whether the mask fits a column of type `ty`, given a `by` column of type `by`.
    pub fn check(&self, ty: &Type, by: &Type) -> Result<(), MaskMismatch> {
        match (self, ty.element()) {
            (Mask::Json { .. }, Type::Json | Type::Text { .. }) => Ok(()),
            (Mask::Scramble { .. } | Mask::Scrub(_), Type::Text { .. }) => Ok(()),
            (Mask::Scramble { .. }, Type::Binary) | (Mask::Scramble { first: 0, last: 0, .. }, Type::Uuid) => Ok(()),
            (Mask::Scrub(_), Type::Json) => Err(MaskMismatch::new(
                "`scrub` takes text, and this is JSON",
                r#"write `{json: {paths: {"$": scrub}}}`, or name the paths that hold prose"#,
            )),
            (Mask::Json { .. } | Mask::Scramble { .. } | Mask::Scrub(_), other) => {
                Err(MaskMismatch::wrong_type(self, other))
            }
            (Mask::When { branches, .. }, _) => branches.iter().try_for_each(|branch| branch.check(ty, by)),
            _ => compile(self, ty, by).map(drop),
        }
    }

    /// What `redact` or `constant` makes of every value of a type other than text.
    pub fn fixed_value(&self, ty: &Type) -> Result<Option<Value>, MaskMismatch> {
        match self {
            Mask::Redact => blank_of(ty).map(Some).ok_or_else(|| MaskMismatch::wrong_type(self, ty)),
            Mask::Constant(written) => parse_as(written, ty, Conventions::default()).map(Some).map_err(|_| {
                MaskMismatch::new(
                    format!("the constant {written:?} is not a value of type {ty}"),
                    "write a constant of that type, or use `redact` or `nullify`",
                )
            }),
            _ => Ok(None),
        }
    }
}

/// `by` is the type of the mask's `by` column, and is ignored if it has none.
pub(crate) fn compile(mask: &Mask, ty: &Type, by: &Type) -> Result<Program, MaskMismatch> {
    let body = match mask {
        Mask::Keep => Expr::Input,
        Mask::Nullify => Expr::Null(ty.clone()),
        _ => mask_value(&Scope::default(), mask, &Expr::Input, ty, by)?,
    };
    let has_own_key = mask.is_keyed() && !matches!(mask, Mask::Hash { .. });
    // A template's fakes are those of `fake`.
    let name = if matches!(mask, Mask::Template(_)) { "fake" } else { mask.name() };
    Ok(Program { body, key_name: has_own_key.then_some(name) })
}

fn mask_value(scope: &Scope, mask: &Mask, value: &Expr, ty: &Type, by: &Type) -> Result<Expr, MaskMismatch> {
    match (mask, ty) {
        _ if !mask.has_sql() => Err(MaskMismatch::new(
            format!("the `{}` mask runs only inside bokashi, in a copy", mask.name()),
            "give this tier a mask that has SQL, such as `hash`, `redact` or `nullify`",
        )),
        (Mask::Sql { .. }, _) => Err(MaskMismatch::new(
            "the `sql` mask needs a database to run it",
            "use a built-in mask such as `partial` for this source",
        )),
        (_, Type::Array(element)) => {
            let variable = scope.fresh();
            let body = mask_value(scope, mask, &Expr::Variable(variable), element, by)?;
            Ok(Expr::EachElement(variable, Box::new(value.clone()), Box::new(body)))
        }
        (Mask::Fake { .. } | Mask::Template(_), _) => {
            fake::fake(scope, mask, value, mask.by().map(|name| group_text(name, by)).transpose()?, ty)
        }
        (_, Type::Text { width, .. }) => text::mask_text(scope, mask, value, ty, *width),
        _ if let Some(constant) = mask.fixed_value(ty)? => Ok(replace(value, constant, ty)),
        (Mask::Hash { length, .. }, Type::Uuid) => text::hash_uuid(scope, value, *length),
        (Mask::Permute, _) if number::can_permute(ty) => Ok(number::permute(scope, value, ty)),
        (Mask::Bucket(size), Type::Integer { .. } | Type::Decimal(_) | Type::Real | Type::Double) => {
            number::bucket(value, *size, ty)
        }
        (Mask::Truncate(unit), Type::Date | Type::Timestamp | Type::TimestampTz) => {
            Ok(time::truncate(value, *unit, ty))
        }
        (Mask::Shift { days, by: name }, Type::Date | Type::Timestamp | Type::TimestampTz) => {
            let group = name.as_ref().map(|name| group_text(name, by)).transpose()?;
            Ok(time::shift(scope, value, *days, group, ty))
        }
        _ => Err(MaskMismatch::wrong_type(mask, ty)),
    }
}

fn group_text(name: &str, by: &Type) -> Result<Expr, MaskMismatch> {
    match by {
        Type::Text { .. } | Type::Integer { .. } | Type::Decimal(Some((_, 0))) | Type::Uuid | Type::Date => {
            Ok(Expr::By.apply(Unary::ToText(by.clone())))
        }
        _ => Err(MaskMismatch::new(
            format!("the `by` column `{name}` has the type {by}, whose text differs between engines"),
            "name a text, integer, UUID or date column",
        )),
    }
}

fn replace(value: &Expr, constant: Value, ty: &Type) -> Expr {
    let is_null = value.apply(Unary::IsNull);
    Expr::case([(is_null, Expr::Null(ty.clone()))], Expr::Literal(constant).cast(ty))
}

/// What `redact` gives for a type other than text.
fn blank_of(ty: &Type) -> Option<Value> {
    Some(match ty {
        Type::Integer { .. } => Value::Integer(0),
        Type::Decimal(_) => Value::Decimal(Decimal::whole(0)),
        Type::Real => Value::Real(0.0),
        Type::Double => Value::Double(0.0),
        Type::Boolean => Value::Boolean(false),
        Type::Date => Value::Date { days: 0 },
        Type::Time => Value::Time { nanos: 0 },
        Type::Timestamp => Value::Timestamp { nanos: 0 },
        Type::TimestampTz => Value::TimestampTz { nanos: 0 },
        Type::Uuid => Value::Uuid(0),
        Type::Json => Value::Text("{}".into()),
        Type::Binary => Value::Binary(Vec::new()),
        Type::Text { .. } | Type::Array(_) | Type::Other(_) => return None,
    })
}

/// A keyed 60-bit number for a text.
fn keyed_number(text: Expr) -> Expr {
    Expr::Key.concat(text).apply(Unary::Sha256Hex).prefix(15).apply(Unary::Hex60)
}
