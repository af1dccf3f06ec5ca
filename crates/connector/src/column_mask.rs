//! From a table's classes to what a tier does to each of its columns.

use std::sync::Arc;

use bokashi_mask::{Cells, Mask, MaskMismatch, Type};
use bokashi_policy::{Class, Code, Name, Pattern, Policy, Problem, Tier, listed, mask_among, positions_of};

use crate::copy::Blanking;
use crate::{Problems, Watch};

/// What a copy does to one column.
#[derive(Debug, Clone)]
pub struct ColumnMask {
    pub mask: Mask,
    /// The tag's `type`, for sources whose cells are only text.
    pub cell_type: Option<Type>,
    /// The position of the mask's `by` column.
    pub by: Option<usize>,
    /// Whether the policy keeps it from some reader, even if not at this tier.
    pub is_secret: bool,
    /// The positions of the columns in the condition of a `when`.
    pub tested: Vec<usize>,
    /// In a copy, for a column that is clear. An engine shows it each cell that passes through bokashi.
    pub watch: Option<Arc<Watch>>,
    /// Under `min_group`, it decides in place of the condition of the `when`.
    pub blanking: Option<Blanking>,
}

impl ColumnMask {
    /// For a mask that reads no other column.
    pub fn plain(mask: Mask, is_secret: bool) -> ColumnMask {
        ColumnMask { mask, cell_type: None, by: None, is_secret, tested: Vec::new(), watch: None, blanking: None }
    }

    /// The other columns that it reads.
    pub fn inputs(&self) -> Vec<usize> {
        self.by.iter().chain(&self.tested).copied().collect()
    }

    /// What its masker takes as `by`, from the raw cells of its `inputs`.
    pub fn by_cells(&self, mut inputs: Vec<Cells>, rows: usize) -> Cells {
        match &self.mask {
            _ if let Some(blanking) = &self.blanking => {
                (0..rows).map(|row| blanking.keeps(&inputs, row).then_some("t")).collect()
            }
            Mask::When { condition, .. } => (0..rows).map(|row| condition.holds(&inputs, row).then_some("t")).collect(),
            _ => inputs.pop().unwrap_or_default(),
        }
    }
}

/// Why masks do not fit their columns, which go by position.
pub type MaskMismatches = Vec<(usize, MaskMismatch)>;

/// Builds what masks each column that is not kept, or says why some cannot be built.
pub fn maskers<T>(
    column_masks: &[ColumnMask],
    build: impl Fn(usize, &ColumnMask) -> Result<T, MaskMismatch>,
) -> Result<Vec<Option<T>>, MaskMismatches> {
    let (mut maskers, mut mismatches) = (Vec::new(), Vec::new());
    for (column, column_mask) in column_masks.iter().enumerate() {
        match (column_mask.mask != Mask::Keep).then(|| build(column, column_mask)).transpose() {
            Ok(masker) => maskers.push(masker),
            Err(mismatch) => mismatches.push((column, mismatch)),
        }
    }
    if mismatches.is_empty() { Ok(maskers) } else { Err(mismatches) }
}

/// One table's columns, seen at one tier.
pub struct Columns<'a> {
    pub policy: &'a Policy,
    /// Whether the names are headers, which may differ from the policy's in their spaces.
    pub is_file: bool,
    /// The table, for messages.
    pub place: String,
    pub names: &'a [Name],
    pub classes: &'a [Class],
    pub tier: Tier,
}

impl Columns<'_> {
    pub fn mask(&self, column: usize) -> &Mask {
        mask_among(self.policy.mask_for(self.classes[column], self.tier), self.names)
    }

    pub fn needs_key(&self) -> bool {
        (0..self.classes.len()).any(|column| self.mask(column).is_keyed())
    }

    /// A `by` that names no column is noted, and left out.
    pub fn column_masks(&self, problems: &mut Vec<Problem>) -> Vec<ColumnMask> {
        let column_mask = |(column, &class): (usize, &Class)| {
            let mask = self.mask(column).clone();
            let cell_type = if let Class::Tagged(tag) = class { self.policy.tag(tag).cell_type.clone() } else { None };
            let by = self.by_column(&mask).map_err(|problem| problems.push(self.blame(column, problem)));
            let tested =
                if let Mask::When { condition, .. } = &mask { positions_of(condition, self.names).ok() } else { None };
            let (by, tested) = (by.unwrap_or_default(), tested.unwrap_or_default());
            ColumnMask { cell_type, by, tested, ..ColumnMask::plain(mask, self.policy.is_secret(class)) }
        };
        self.classes.iter().enumerate().map(column_mask).collect()
    }

    /// Hands the masks to `prepare`, and notes whatever does not fit.
    pub fn resolve<T>(
        &self,
        problems: &mut Problems,
        prepare: impl FnOnce(Vec<ColumnMask>) -> Result<T, MaskMismatches>,
    ) -> Option<T> {
        let mut unresolved = Vec::new();
        let (column_masks, is_resolved) = (self.column_masks(&mut unresolved), unresolved.is_empty());
        problems.extend(unresolved);
        let prepared = is_resolved.then(|| prepare(column_masks))?;
        prepared
            .map_err(|mismatches| problems.extend(mismatches.into_iter().map(|(column, it)| self.explain(column, it))))
            .ok()
    }

    /// A generated column is computed afresh in a copy, so its own tag masks nothing. Only such a one has `inputs`.
    pub fn recomputed_raw(&self, inputs: impl Fn(usize) -> Vec<usize>) -> Vec<Problem> {
        let is_kept = |&at: &usize| *self.mask(at) == Mask::Keep;
        let masked = (0..self.classes.len()).filter(|at| matches!(self.classes[*at], Class::Tagged(_)) && !is_kept(at));
        let exposed = masked.map(|at| (at, inputs(at))).filter(|(_, it)| !it.is_empty() && it.iter().all(is_kept));
        let explain = |(at, inputs): (usize, Vec<usize>)| {
            let inputs = listed(inputs.iter().map(|&input| &self.names[input]));
            let reason = format!("it is generated from {inputs}, which the copy does not mask");
            self.explain(at, MaskMismatch { reason, help: "tag what it is generated from".into() })
        };
        exposed.map(explain).collect()
    }

    pub fn explain(&self, column: usize, mismatch: MaskMismatch) -> Problem {
        self.blame(column, Code::MaskMismatch.error(mismatch.reason).help(mismatch.help))
    }

    fn blame(&self, column: usize, problem: Problem) -> Problem {
        let problem = problem.within(format!("{}: column `{}`", self.place, self.names[column]));
        match self.classes[column] {
            Class::Tagged(tag) => problem.at(&self.policy.tag(tag).mask(self.tier).span),
            _ => problem,
        }
    }

    fn by_column(&self, mask: &Mask) -> Result<Option<usize>, Problem> {
        let Some(by) = mask.by() else { return Ok(None) };
        let missing = || {
            Code::UnmatchedName
                .error(format!("`by: {by}` does not name one column of this table"))
                .suggest(by, self.names.iter().map(Name::as_str))
        };
        let pattern = Pattern::parse(by)?;
        let mut respelt = (0..self.names.len()).filter(|&at| self.is_file && pattern.matches_unspaced(&self.names[at]));
        let found = pattern.find(self.names).or_else(|| respelt.next().filter(|_| respelt.next().is_none()));
        found.map(Some).ok_or_else(missing)
    }
}
