//! `min_group`. Each quasi-identifier's mask becomes a `when`, whose condition is that the row is common enough.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use bokashi_mask::{Cells, Mask, MaskMismatch, Operand, Predicate, Test};
use bokashi_policy::{Code, CopySettings, Problem, Tier};

use super::CopyPlan;
use super::groups::{BLANK, Census};
use super::preview::Preview;
use super::subset::digest;
use crate::rows::row_count;
use crate::sample::{RowChoice, RowRequest};
use crate::{ColumnMask, Source, locked};

/// A wider key is most likely all of a table's columns.
const WIDEST_KEY: usize = 3;
const MOST_COLUMNS: usize = 100;

/// What becomes of the rows of one table.
#[derive(Debug, Default)]
pub(super) struct Verdicts {
    decided: OnceLock<Decided>,
    /// Whether a row came that was not counted.
    met_stranger: AtomicBool,
}

#[derive(Debug)]
struct Decided {
    /// In order, each row's identity, and how many columns it loses.
    losses: Vec<(u64, u8)>,
    /// The columns in the order in which they are lost.
    order: Vec<usize>,
    blanked_rows: u64,
}

/// The condition of one quasi-identifier.
#[derive(Debug, Clone)]
pub struct Blanking {
    verdicts: Arc<Verdicts>,
    /// Among its table's quasi-identifiers.
    position: usize,
}

pub(super) struct GroupedTable {
    pub table: usize,
    fewest: u32,
    /// The quasi-identifiers, and then the key, which tells apart rows that are otherwise alike.
    identifying: Vec<usize>,
    /// Each quasi-identifier's own mask, and what blanks it.
    masks: Vec<(ColumnMask, Mask)>,
    verdicts: Arc<Verdicts>,
}

impl Blanking {
    /// Takes the raw cells of its mask's `tested` columns. A row that was not counted keeps nothing.
    pub(crate) fn keeps(&self, tested: &[Cells], row: usize) -> bool {
        let Some(Decided { losses, order, .. }) = self.verdicts.decided.get() else { return false };
        let found = losses.binary_search_by_key(&digest(tested.iter().map(|it| it.get(row))), |it| it.0);
        let found = found.inspect_err(|_| self.verdicts.met_stranger.store(true, Relaxed));
        found.is_ok_and(|at| !order[..losses[at].1.into()].contains(&self.position))
    }
}

fn refusal(plan: &CopyPlan, (table, column): (usize, usize), cause: &str) -> Problem {
    let reason = format!("`min_group` cannot blank it, since {cause}");
    let help =
        "give it a mask such as `nullify`, `redact` or `constant`, or list the table's other columns in `quasi_identifiers`".into();
    plan.survey.columns(table, plan.relations[table].applied).explain(column, MaskMismatch { reason, help })
}

/// Changes the plan's masks, so that every later check sees what they can give.
pub(super) fn prepare(plan: &mut CopyPlan, source: &dyn Source, settings: &CopySettings) -> Result<(), Problem> {
    let Some(fewest) = settings.min_group else { return Ok(()) };
    for table in plan.tables.clone() {
        let tier = plan.relations[table].result;
        if tier == Tier::RAW || !plan.has_rows(table) {
            continue;
        }
        let columns = plan.survey.quasi_identifiers(table, tier, settings)?.columns;
        let name = &plan.survey.catalog.tables[table].name;
        if columns.is_empty() {
            continue;
        } else if !source.capabilities().is_local {
            let problem =
                Code::Unsupported.error(format!("`min_group` cannot run on `{name}`, which its warehouse masks"));
            return Err(problem.help("copy to files without it, and copy those with it"));
        } else if columns.len() > MOST_COLUMNS {
            let problem = Code::TooLarge.error(format!("`{name}` has more than {MOST_COLUMNS} quasi-identifiers"));
            return Err(problem.help("list fewer in `quasi_identifiers`"));
        }
        let masks = columns
            .iter()
            .map(|&at| Ok((plan.relations[table].column_masks[at].clone(), blank(plan, source, (table, at))?)));
        let masks = masks.collect::<Result<_, Problem>>()?;
        let key = Some(plan.identifying_columns(source, table)).filter(|it| it.len() <= WIDEST_KEY).unwrap_or_default();
        let identifying = columns.iter().copied().chain(key.into_iter().filter(|it| !columns.contains(it))).collect();
        let grouped = GroupedTable { table, fewest, identifying, masks, verdicts: Arc::default() };
        grouped.install(plan);
        plan.grouped.push(grouped);
    }
    Ok(())
}

/// NULL, unless the copy keeps a NOT NULL.
fn blank(plan: &CopyPlan, source: &dyn Source, (table, at): (usize, usize)) -> Result<Mask, Problem> {
    let (mask, column) = (&plan.relations[table].column_masks[at].mask, source.schema(table).columns.swap_remove(at));
    // Rows alone go to tables that were made as the source's were.
    let is_rows_only = plan.target.is_rows_only;
    let is_required =
        column.is_required && (is_rows_only || (plan.is_within_engine && source.capabilities().keeps_constraints));
    let can_be_redacted = || {
        let mut column_masks = plan.relations[table].column_masks.clone();
        column_masks[at].mask = Mask::Redact;
        let is_refused = source.fit(table, &column_masks).is_err_and(|all| all.iter().any(|it| it.0 == at));
        Mask::Redact.check(&column.ty, &column.ty).is_ok() && !is_refused
    };
    let cause = match () {
        () if plan.survey.catalog.tables[table].computed.contains(&at) => "it is generated".into(),
        () if matches!(mask, Mask::When { .. } | Mask::Json { .. } | Mask::Sql { .. } | Mask::Scrub(_))
            || mask.by().is_some() =>
        {
            format!("its mask is `{mask}`")
        }
        () if !is_required => return Ok(Mask::Nullify),
        () if is_rows_only && source.columns(table)[at].is_enum => "it is NOT NULL, and has only its own labels".into(),
        () if can_be_redacted() => return Ok(Mask::Redact),
        () => format!("it is NOT NULL, and the type {} has no blank value", column.ty),
    };
    Err(refusal(plan, (table, at), &cause))
}

impl GroupedTable {
    fn install(&self, plan: &mut CopyPlan) {
        let names = &plan.survey.catalog.tables[self.table].columns;
        // Whoever reads only the condition blanks every row.
        let (text, test) = (format!("in a group of {}", self.fewest), Test::IsTrue(Operand::Null));
        let condition = Predicate { text, columns: Vec::new(), test };
        for part in (0..plan.relations.len()).filter(|&it| plan.survey.whole(it) == self.table) {
            // A partition may hold the same columns in another order.
            let own = |&at: &usize| {
                plan.survey.catalog.tables[part].columns.iter().position(|it| *it == names[at]).unwrap_or(at)
            };
            let tested =
                if part == self.table { self.identifying.clone() } else { self.identifying.iter().map(own).collect() };
            for (position, (how, blank)) in self.masks.iter().enumerate() {
                let changed = &mut plan.relations[part].column_masks[tested[position]];
                changed.mask =
                    Mask::When { condition: condition.clone(), branches: [how.mask.clone(), blank.clone()].into() };
                changed.tested.clone_from(&tested);
                changed.blanking = Some(Blanking { verdicts: Arc::clone(&self.verdicts), position });
            }
        }
    }

    /// Counts the groups among the rows that are copied, as they will be once they are masked.
    pub fn decide(&self, plan: &CopyPlan, source: &dyn Source) -> Result<(), Problem> {
        let mut request = RowRequest::new(self.table, self.identifying.clone(), RowChoice::All);
        let columns = plan.survey.columns(self.table, plan.relations[self.table].applied);
        let preview = |((how, _), &at): (&(ColumnMask, Mask), &usize)| {
            Preview::new(source, (&mut request, at), how.clone(), &plan.key).map_err(|it| columns.explain(at, it))
        };
        let previews = self.masks.iter().zip(&self.identifying).map(preview).collect::<Result<Vec<_>, _>>()?;
        let census = Mutex::new(Census::default());
        source.read_copied(plan, &request, &|_, batch| {
            let mut digests = Vec::new();
            for (at, (preview, (_, blank))) in previews.iter().zip(&self.masks).enumerate() {
                let id = (self.table, self.identifying[at]);
                let masked = preview.mask(&Vec::from_iter(batch[at].iter()), &[]);
                let masked =
                    masked.map_err(|bad| refusal(plan, id, &format!("a value is not a valid {}", bad.expected)))?;
                if *blank == Mask::Redact && masked.iter().any(|it| it == Some("")) {
                    return Err(refusal(
                        plan,
                        id,
                        "it is NOT NULL, and its empty texts would stand out among blank ones",
                    ));
                }
                digests.push(Vec::from_iter(
                    masked.iter().map(|it| it.map_or(BLANK, |it| digest([it].into_iter()).max(1))),
                ));
            }
            let mut census = locked(&census);
            for row in 0..row_count(&batch) {
                census.count(
                    digest(batch.iter().map(|it| it.get(row))),
                    &Vec::from_iter(digests.iter().map(|it| it[row])),
                );
            }
            Ok(())
        })?;
        let mut census = std::mem::take(&mut *locked(&census));
        let order = census.settle(self.masks.len(), self.fewest.into());
        let blanked_rows = census.units.iter().filter(|it| it.losses > 0).map(|it| u64::from(it.rows)).sum();
        let losses = census.units.into_iter().map(|it| (it.identity, it.losses)).collect();
        self.verdicts.decided.get_or_init(|| Decided { losses, order, blanked_rows });
        Ok(())
    }

    /// Fails if other rows were copied than were counted.
    pub fn final_check(&self, plan: &CopyPlan) -> Result<(), Problem> {
        let name = &plan.survey.catalog.tables[self.table].name;
        let problem = Code::ChangedMeanwhile.error(format!("`{name}` gave other rows than `min_group` had counted"));
        let help = "run it again; a subset's condition must not be left to chance";
        if self.verdicts.met_stranger.load(Relaxed) { Err(problem.help(help)) } else { Ok(()) }
    }
}

impl CopyPlan<'_> {
    /// The quasi-identifiers that `min_group` holds for, and how many rows lose any. That is not known in a dry run.
    pub fn blanked(&self, table: usize) -> Option<(&[usize], Option<u64>)> {
        let grouped = self.grouped.iter().find(|it| it.table == table)?;
        Some((&grouped.identifying[..grouped.masks.len()], grouped.verdicts.decided.get().map(|it| it.blanked_rows)))
    }
}
