//! The masks that would break a constraint, in a copy that keeps its source's.

use bokashi_mask::{Mask, MaskMismatch, Type};
use bokashi_policy::{ColumnId, Problem, Severity, Tier};

use super::{CopyPlan, Relationship};
use crate::trial::CheckTrial;
use crate::{ColumnMask, Source, Survey, TableSchema, UniqueKey};

/// A digest is refused on a unique column if a collision is likelier than this.
const TOLERATED_RISK: f64 = 0.01;
/// Assumed of a table that is smaller, or was never analysed.
const FEWEST_ROWS: f64 = 100.0;

/// A table, and what a copy does to it.
pub(super) struct Constrained<'a> {
    pub schema: TableSchema,
    pub column_masks: &'a [ColumnMask],
}

/// What would go wrong in a copy that has its source's structure.
pub(super) fn broken(plan: &CopyPlan, source: &dyn Source) -> Vec<Problem> {
    let gives_rows = |table: usize| plan.relations[table].is_read || plan.has_rows(plan.survey.whole(table));
    let constrained = |table: usize| {
        gives_rows(table)
            .then(|| Constrained { schema: source.schema(table), column_masks: &plan.relations[table].column_masks })
    };
    let (all, mut problems) = (Vec::from_iter((0..plan.relations.len()).map(constrained)), Vec::new());
    for (at, table) in all.iter().enumerate().filter_map(|(at, table)| Some((at, table.as_ref()?))) {
        let (relation, schema) = (&plan.relations[at], &table.schema);
        let columns = plan.survey.columns(at, relation.applied);
        problems.extend(columns.recomputed_raw(|column| schema.columns[column].generated_from.clone()));
        if source.capabilities().keeps_constraints {
            let own = relation.is_read.then(|| nulls(table).chain(collisions(table))).into_iter().flatten();
            let keys = schema
                .foreign_keys
                .iter()
                .filter_map(|key| table.disagreement(all[key.parent].as_ref()?, &key.columns));
            problems.extend(own.chain(keys).map(|(column, mismatch)| columns.explain(column, mismatch)));
        }
    }
    problems
}

/// A `when` would give the two ends of one of the policy's references different values.
pub(super) fn broken_references(plan: &CopyPlan) -> Vec<Problem> {
    let check = |Relationship { child, parent, .. }: Relationship| {
        let [own, theirs] =
            [&child, &parent].map(|(table, columns)| (&plan.relations[*table].column_masks[columns[0]], columns[0]));
        let tests_others = |(how, at): (&ColumnMask, usize)| how.tested.iter().any(|it| *it != at);
        let differ = own.0.tested.len() != theirs.0.tested.len() || tests_others(own) || tests_others(theirs);
        let name = plan.survey.catalog.describe(ColumnId { table: parent.0, column: theirs.1 });
        let reason = format!("it references {name}, which would not be masked by the same row's condition");
        let columns = plan.survey.columns(child.0, plan.relations[child.0].applied);
        differ.then(|| columns.explain(own.1, mismatch(reason, "give a key a mask without `when`")))
    };
    plan.references().into_iter().filter_map(check).collect()
}

/// Names each column whose masked values a CHECK refuses. `masks` has the tier and the masks of each table that is read.
pub fn broken_checks(
    survey: &Survey,
    source: &dyn Source,
    masks: &[Option<(Tier, Vec<ColumnMask>)>],
) -> Result<Vec<Problem>, Problem> {
    let mask_of = |table: usize, column: usize| {
        masks[table].as_ref().map_or(ColumnMask::plain(Mask::Keep, false), |it| it.1[column].clone())
    };
    let is_masked = |table, column| mask_of(table, column).mask != Mask::Keep;
    let (trial, mut problems) = (CheckTrial::of(source, is_masked)?, Vec::new());
    for check in trial.broken(mask_of)? {
        let columns = survey.columns(check.table, masks[check.table].as_ref().map_or(Tier::RAW, |it| it.0));
        problems.extend(check.inputs.iter().filter(|it| is_masked(check.table, it.column)).map(|input| {
            let reason = format!("`{}` gives values that break the CHECK `{}`", columns.mask(input.column), check.name);
            let (reason, severity) = match check.is_lifted {
                true => (reason + ", which a copy leaves out", Severity::Warning),
                false => (reason, Severity::Error),
            };
            let problem = columns.explain(
                input.column,
                mismatch(reason, "use `scramble`, or a `fake` or a `template` of the right form"),
            );
            Problem { code: bokashi_policy::Code::ConstraintViolated, severity, ..problem }
        }));
    }
    Ok(problems)
}

impl Constrained<'_> {
    /// Whether a value can become NULL.
    pub fn may_nullify(&self, column: usize) -> bool {
        let ColumnMask { mask, by, .. } = &self.column_masks[column];
        mask.branches().contains(&Mask::Nullify) || by.is_some_and(|by| !self.schema.columns[by].is_required)
    }

    /// A key cannot be broken if its masks merge no values, or if some of its columns are unique by themselves and stay so.
    pub fn keeps_unique(&self, key: &UniqueKey) -> bool {
        let is_lossless = |key: &UniqueKey| !key.columns.iter().any(|&column| merges_values(self, column, key));
        let implies = |other: &UniqueKey| {
            !other.is_partial && !other.has_expression && other.columns.iter().all(|it| key.columns.contains(it))
        };
        is_lossless(key)
            || !key.has_expression && self.schema.unique_keys.iter().any(|it| implies(it) && is_lossless(it))
    }

    /// `pairs` are a foreign key's columns here and there. Both have one tag by now, but one tag can still give them
    /// different results.
    pub fn disagreement(&self, parent: &Constrained, pairs: &[(usize, usize)]) -> Option<(usize, MaskMismatch)> {
        pairs.iter().find_map(|&(below, above)| {
            let (own, theirs) = (&self.column_masks[below], &parent.column_masks[above]);
            let (column, referenced) = (&self.schema.columns[below], &parent.schema.columns[above]);
            let (cause, help) = match &own.mask {
                Mask::Nullify => return None,
                _ if own.tested.iter().any(|it| *it != below) || theirs.tested.iter().any(|it| *it != above) => {
                    ("would not be masked by the same row's condition".into(), "give a key a mask without `when`")
                }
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
            Some((
                below,
                mismatch(format!("it references {}.{}, which {cause}", parent.schema.name, referenced.name), help),
            ))
        })
    }
}

fn mismatch(reason: String, help: impl Into<String>) -> MaskMismatch {
    MaskMismatch { reason, help: help.into() }
}

fn nulls(table: &Constrained) -> impl Iterator<Item = (usize, MaskMismatch)> {
    let columns = &table.schema.columns;
    let required = table.column_masks.iter().enumerate().filter(|(index, _)| columns[*index].is_required);
    required.filter_map(|(index, column_mask)| match (&column_mask.mask, column_mask.by.map(|by| &columns[by])) {
        (mask, _) if mask.branches().contains(&Mask::Nullify) => Some((
            index,
            mismatch(
                "it is NOT NULL, and would be NULL at this tier".into(),
                "give it a mask such as `redact`, `constant` or `hash`",
            ),
        )),
        (mask, Some(by)) if !by.is_required => {
            let reason = format!("it is NOT NULL, and `{}` gives NULL where `{}` is NULL", mask.name(), by.name);
            Some((index, mismatch(reason, "name a NOT NULL column in `by`")))
        }
        _ => None,
    })
}

fn collisions(table: &Constrained) -> Vec<(usize, MaskMismatch)> {
    let explain = |index: &UniqueKey, column: usize| {
        let help = match table.schema.columns[column].ty.element() {
            Type::Text { width: Some(width @ ..32), .. } => {
                format!("use `scramble` or `{{hash: {{length: {width}}}}}`, or leave the rows out with `copy.empty`")
            }
            Type::Text { .. } | Type::Uuid => "use `hash`, at full length and without `fold`".into(),
            Type::Integer { .. } => "use `permute`".into(),
            _ => "use `nullify`, a `sql` mask, or a `shift` whose `by` is in the same index".into(),
        };
        (
            column,
            mismatch(
                format!(
                    "`{}` can give two rows the same value, which the index `{}` forbids",
                    table.column_masks[column].mask, index.name
                ),
                help,
            ),
        )
    };
    let at_risk = table.schema.unique_keys.iter().filter(|index| !table.keeps_unique(index));
    let columns = at_risk.flat_map(|index| index.columns.iter().map(move |&column| (index, column)));
    columns
        .filter(|(index, column)| merges_values(table, *column, index))
        .map(|(index, column)| explain(index, column))
        .collect()
}

fn merges_values(table: &Constrained, at: usize, index: &UniqueKey) -> bool {
    let (ColumnMask { mask, by, .. }, column) = (&table.column_masks[at], &table.schema.columns[at]);
    let rows = table.schema.estimated_rows.max(FEWEST_ROWS);
    let is_short = |digits: u32| rows * rows / 2.0 / 16f64.powi(digits as i32) > TOLERATED_RISK;
    let merges = |mask: &Mask| match mask {
        Mask::Keep | Mask::Permute | Mask::Scramble { .. } | Mask::Sql { .. } => false,
        Mask::Nullify => index.nulls_collide,
        // An expression is most likely `lower(..)`, under which folded values are distinct already.
        Mask::Hash { length, fold } => is_short(*length) || (*fold && !index.has_expression && !column.ignores_case),
        Mask::Digest { length, .. } => is_short(*length),
        Mask::Shift { .. } => !by.is_some_and(|by| index.columns.contains(&by)),
        mask => mask.token_digits().is_none_or(is_short),
    };
    // Each branch may keep its own values apart, and yet give one that the other does too.
    let is_dense = |mask: &Mask| matches!(mask, Mask::Permute | Mask::Scramble { .. });
    let may_cross = mask.branches().len() > 1 && !mask.can_nullify() && mask.branches().iter().any(is_dense);
    may_cross || mask.branches().iter().any(merges)
}
