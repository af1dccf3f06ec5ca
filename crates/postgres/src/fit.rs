//! How a mask meets a column's type, the same for copies and for live masks.

use bokashi_mask::{CellMasker, Conventions, Dialect, Ident, Key, Mask, MaskMismatch, SqlError, Type, render};

use super::catalog::{Column, Relation};
use super::ident;
use bokashi_connector::ColumnMask;
use bokashi_connector::structure::is_commonplace;

pub(super) enum Fit {
    Null,
    /// The user's own expression.
    Sql(String),
    /// The text that replaces every value of a column that is not text. The values need no parsing
    /// then, so NaN and types that masks do not know work too.
    Constant(String),
    /// The mask of an enum's label as text, which is none of its labels; or of an IP address as text.
    Relabelled,
    /// The mask as it is defined. Values that are equal as citext must stay equal, so where it
    /// `is_folded`, the server lower-cases them first.
    Defined {
        is_folded: bool,
    },
}

impl Fit {
    pub fn of(column: &Column, column_mask: &ColumnMask, relation: &Relation) -> Result<Fit, MaskMismatch> {
        let (mask, ty) = (&column_mask.mask, column.element_type());
        match mask {
            Mask::Nullify => return Ok(Fit::Null),
            Mask::Sql { .. } => return user_sql(mask, column).map(Fit::Sql),
            Mask::Fake { by: None, .. } | Mask::Template(_) if column.is_ip_address() => return Ok(Fit::Relabelled),
            _ if relabels(mask, column) => return Ok(Fit::Relabelled),
            _ => {}
        }
        if let Some(constant) = constant(mask, column, &ty)? {
            return Ok(Fit::Constant(constant));
        }
        mask.check(&ty, &column_mask.by.map_or(Type::TEXT, |by| relation.columns[by].full_type()))?;
        Ok(Fit::Defined { is_folded: column.ignores_case() && mask.is_digest() })
    }
}

/// `redact` gives an enum's first label only if that cannot be someone's.
pub(super) fn relabels(mask: &Mask, column: &Column) -> bool {
    column.labels.as_ref().is_some_and(|labels| match mask {
        Mask::Redact => !labels.first().is_some_and(|label| is_commonplace(label)),
        Mask::Partial { .. } | Mask::Email | Mask::Hash { .. } | Mask::Digest { .. } | Mask::Fake { by: None, .. } => {
            true
        }
        Mask::Template(_) | Mask::Scramble { .. } => true,
        _ => false,
    })
}

/// What the server reads for a mask that is applied as it is defined.
pub(super) fn input(column: &Column, is_folded: bool) -> String {
    let name = ident(&column.name);
    if is_folded { format!("lower(cast({name} as text))") } else { name.to_string() }
}

pub(super) fn masker(mask: &Mask, ty: &Type, key: &Key) -> Result<CellMasker, MaskMismatch> {
    CellMasker::new(mask, Some(ty), key, Conventions::default())
}

fn user_sql(mask: &Mask, column: &Column) -> Result<String, MaskMismatch> {
    let target = bokashi_mask::Column { name: Ident::exact(&column.name), ty: column.full_type(), by_type: Type::TEXT };
    let missing = |cause: SqlError| MaskMismatch { reason: cause.to_string(), help: "add one of them".into() };
    Ok(render(mask, &target, &[], Dialect::Postgres).map_err(missing)?.to_string())
}

fn constant(mask: &Mask, column: &Column, ty: &Type) -> Result<Option<String>, MaskMismatch> {
    match (mask, &column.labels, ty) {
        (Mask::Redact, Some(labels), _) => Ok(labels.first().cloned()),
        (Mask::Constant(label), Some(labels), _) if !labels.contains(label) => Err(MaskMismatch {
            reason: format!("the constant {label:?} is not a label of the enum {ty}"),
            help: format!("use one of {}", bokashi_policy::listed(labels)),
        }),
        (Mask::Constant(text), _, Type::Other(_)) => Ok(Some(text.clone())),
        (_, _, Type::Text { .. }) => Ok(None),
        _ => Ok(mask.fixed_value(ty)?.map(|value| value.to_string())),
    }
}
