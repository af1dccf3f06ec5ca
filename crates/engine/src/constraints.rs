//! The masks that would break a constraint, in a copy that keeps its source's.

use bokashi_mask::{Mask, Misfit, Type};

use crate::Treatment;

/// A digest is refused on a unique column if a collision is likelier than this.
const TOLERATED_RISK: f64 = 0.01;
/// Assumed of a table that is smaller, or was never analysed.
const FEWEST_ROWS: f64 = 100.0;

/// A table, and what a copy does to it.
pub(crate) struct Constrained<'a> {
    pub name: String,
    /// An estimate.
    pub rows: f64,
    pub columns: Vec<Slot<'a>>,
    pub treatments: &'a [Treatment],
}

pub(crate) struct Slot<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub is_required: bool,
    /// Whether its digests are taken of its lower case.
    pub ignores_case: bool,
}

/// A unique index, or an exclusion constraint's.
pub(crate) struct Unique {
    pub name: String,
    /// Those in its expressions too.
    pub columns: Vec<usize>,
    pub has_expression: bool,
    pub is_partial: bool,
    pub nulls_collide: bool,
}

impl Constrained<'_> {
    /// Against NOT NULL and the indexes.
    pub fn misfits(&self, indexes: &[Unique]) -> Vec<(usize, Misfit)> {
        nulls(self).chain(collisions(self, indexes)).collect()
    }

    /// `pairs` are a foreign key's columns here and there. Both have one tag by now, but one tag can still give them
    /// different results.
    pub fn disagreement(&self, parent: &Constrained, pairs: &[(usize, usize)]) -> Option<(usize, Misfit)> {
        pairs.iter().find_map(|&(below, above)| {
            let (own, theirs) = (&self.treatments[below], &parent.treatments[above]);
            let (column, referenced) = (&self.columns[below], &parent.columns[above]);
            let (cause, help) = match &own.mask {
                Mask::Nullify => return None,
                mask if *mask != theirs.mask => (
                    format!("gets `{}` while this gets `{mask}`", theirs.mask),
                    "give both the same tag, or clear both",
                ),
                _ if own.by.zip(theirs.by).is_some_and(|by| !pairs.contains(&by)) => {
                    ("would be masked by another `by`".into(), "name a column of the same foreign key in `by`")
                }
                Mask::Hash { fold: false, .. } | Mask::Digest { .. }
                    if column.ignores_case != referenced.ignores_case =>
                {
                    (
                        "differs from it in ignoring letter case, so their digests would differ".into(),
                        "use `{hash: {fold: true}}`",
                    )
                }
                _ => return None,
            };
            Some((below, misfit(format!("it references {}.{}, which {cause}", parent.name, referenced.name), help)))
        })
    }
}

fn misfit(reason: String, help: impl Into<String>) -> Misfit {
    Misfit { reason, help: help.into() }
}

fn nulls(table: &Constrained) -> impl Iterator<Item = (usize, Misfit)> {
    let columns = &table.columns;
    let required = table.treatments.iter().enumerate().filter(|(index, _)| columns[*index].is_required);
    required.filter_map(|(index, treatment)| match (&treatment.mask, treatment.by.map(|by| &columns[by])) {
        (Mask::Nullify, _) => Some((
            index,
            misfit(
                "it is NOT NULL, and would be NULL at this tier".into(),
                "give it a mask such as `redact`, `constant` or `hash`",
            ),
        )),
        (mask, Some(by)) if !by.is_required => {
            let reason = format!("it is NOT NULL, and `{}` gives NULL where `{}` is NULL", mask.name(), by.name);
            Some((index, misfit(reason, "name a NOT NULL column in `by`")))
        }
        _ => None,
    })
}

fn collisions(table: &Constrained, indexes: &[Unique]) -> Vec<(usize, Misfit)> {
    let lossy = |index: &Unique| -> Vec<usize> {
        index.columns.iter().copied().filter(|&column| merges_values(table, column, index)).collect()
    };
    // An index cannot be broken if some of its columns are unique by themselves, and stay so.
    let is_implied = |index: &Unique| {
        let mut narrower =
            indexes.iter().filter(|other| !other.is_partial && !other.has_expression && !index.has_expression);
        narrower
            .any(|other| other.columns.iter().all(|column| index.columns.contains(column)) && lossy(other).is_empty())
    };
    let explain = |index: &Unique, column: usize| {
        let help = match table.columns[column].ty.element() {
            Type::Text { width: Some(width @ ..32), .. } => {
                format!("use `{{hash: {{length: {width}}}}}` or a `sql` mask, or leave the rows out with `copy.empty`")
            }
            Type::Text { .. } | Type::Uuid => "use `hash`, at full length and without `fold`".into(),
            Type::Integer { .. } => "use `permute`".into(),
            _ => "use `nullify`, a `sql` mask, or a `shift` whose `by` is in the same index".into(),
        };
        (
            column,
            misfit(
                format!(
                    "`{}` can give two rows the same value, which the index `{}` forbids",
                    table.treatments[column].mask, index.name
                ),
                help,
            ),
        )
    };
    let at_risk = indexes.iter().filter(|index| !is_implied(index));
    at_risk.flat_map(|index| lossy(index).into_iter().map(|column| explain(index, column))).collect()
}

fn merges_values(table: &Constrained, at: usize, index: &Unique) -> bool {
    let (Treatment { mask, by, .. }, column) = (&table.treatments[at], &table.columns[at]);
    let rows = table.rows.max(FEWEST_ROWS);
    let is_short = |digits: u32| rows * rows / 2.0 / 16f64.powi(digits as i32) > TOLERATED_RISK;
    match mask {
        Mask::Keep | Mask::Permute | Mask::Sql { .. } => false,
        Mask::Nullify => index.nulls_collide,
        // An expression is most likely `lower(..)`, under which folded values are distinct already.
        Mask::Hash { length, fold } => is_short(*length) || (*fold && !index.has_expression && !column.ignores_case),
        Mask::Digest { length, .. } => is_short(*length),
        Mask::Fake { kind, .. } if kind.ends_with(".email") => is_short(bokashi_mask::TOKEN_DIGITS),
        Mask::Shift { .. } => !by.is_some_and(|by| index.columns.contains(&by)),
        _ => true,
    }
}
