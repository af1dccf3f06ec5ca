//! The one plan of every copy. Each check that does not depend on an engine stands here.

mod constraints;
mod glance;
mod groups;
mod kept;
mod key_names;
mod learning;
mod mark;
mod min_group;
mod orphans;
mod outgoing;
mod plan;
mod preview;
mod proof;
mod query;
mod refresh;
mod relationships;
mod route;
mod subset;
mod subset_sql;

use std::collections::BTreeMap;
use std::sync::Arc;

use bokashi_mask::{Key, Mask, Recognizer};
use bokashi_policy::{Class, Code, Condition, CopySettings, Policy, Problem, TablePattern, Tier};
pub use constraints::broken_checks;
pub use glance::GLANCE;
pub use kept::KeptTable;
pub use learning::origin_of_names;
pub use mark::{CopyMark, Replaced, dropped};
pub use min_group::Blanking;
pub use orphans::{Orphans, orphans};
pub use plan::plan_copy;
pub use query::{Rows, TableQuery, mismatch};
pub use refresh::{Dependency, Findings, Recipes, Unchanged};
pub use relationships::Relationship;
pub use subset::RowFilter;
pub use subset_sql::share_condition;

use crate::provenance::Circumstances;
use crate::structure::{Fate, Masking};
use crate::{ColumnMask, Connector, Format, MaskMismatches, Overwrite, Provenance, Selection, Survey, Target};

/// Opens a model that a `scrub` names.
pub type OpenModel<'a> = &'a dyn Fn(&str) -> Result<Arc<dyn Recognizer>, Problem>;

/// What the user asked for.
pub struct CopyRequest<'a> {
    pub policy: &'a Policy,
    pub from: &'a dyn Connector,
    pub to: &'a dyn Connector,
    pub tier: Tier,
    /// The tier that the policy says that the destination holds.
    pub holds: Option<Tier>,
    pub only: &'a [TablePattern],
    pub settings: &'a CopySettings,
    /// Whether tables that `only` leaves out stay behind even if others refer to them, where the engine allows it.
    pub is_only_exact: bool,
    /// Its name under `copies`.
    pub name: Option<&'a str>,
    /// The name from which its own key is derived, if it has one.
    pub own_key: Option<&'a str>,
    pub is_rows_only: bool,
    pub after: &'a [(String, String)],
    /// Whether the policy says that the source holds masked rows. That proves nothing.
    pub is_said_to_be_masked: bool,
    pub overwrite: Overwrite,
    pub format: Option<Format>,
    /// From the environment.
    pub key: Option<Key>,
    pub open_model: OpenModel<'a>,
    pub is_dry: bool,
}

/// A copy that nothing in the policy or the source forbids. Only `plan_copy` makes one.
#[non_exhaustive]
pub struct CopyPlan<'a> {
    pub target: Target<'a>,
    pub survey: Survey<'a>,
    pub selection: Selection,
    /// For each of the catalog's tables, partitions and views too.
    pub relations: Vec<RelationPlan<'a>>,
    /// The catalog's position of each table that is copied.
    pub tables: Vec<usize>,
    /// A drawn one, unless `needs_key`.
    pub key: Key,
    pub needs_key: bool,
    /// Whether the destination is of the source's engine.
    pub is_within_engine: bool,
    pub is_dry: bool,
    circumstances: Circumstances,
    /// The tables that pass through on proof.
    proven: Vec<usize>,
    /// Why the first rows could not be looked at. The copy itself most likely fails on the same, and says more.
    unexamined: Option<Problem>,
    /// The tables that `min_group` holds for.
    grouped: Vec<min_group::GroupedTable>,
    /// The tables whose earlier copies stay as they are.
    unchanged: BTreeMap<usize, Unchanged>,
    impressions: glance::Impressions,
}

pub struct RelationPlan<'a> {
    /// Whether any rows of its own are copied.
    pub is_read: bool,
    /// The tier whose masks apply: `raw`, which has none, if it is masked already.
    pub applied: Tier,
    /// The tier whose masks its copy has.
    pub result: Tier,
    pub column_masks: Vec<ColumnMask>,
    /// Those of `copy.subset` that are still to be applied.
    pub conditions: Vec<Condition<'a>>,
    /// What they, and those of the tables above it, come to: by the source's `Subsets`, one or the other.
    pub filter: Option<RowFilter>,
    pub sql_filter: Option<String>,
    /// What to record of its copy.
    pub provenance: Provenance,
}

impl RelationPlan<'_> {
    /// Whether a subset is known to leave out some of its rows.
    pub fn is_narrowed(&self) -> bool {
        !self.conditions.is_empty() || self.filter.is_some() || self.sql_filter.is_some()
    }
}

impl CopyPlan<'_> {
    /// Whether a table or any of its partitions is read.
    pub fn has_rows(&self, table: usize) -> bool {
        self.survey.catalog.tables[table].is_read
    }

    pub fn classes(&self, table: usize) -> &[Class] {
        &self.survey.classification.classes[table]
    }

    /// What the copy's structure may say of a stored column. `masking` is asked only about a masked one.
    pub fn fate(&self, table: usize, column: usize, masking: impl FnOnce(&ColumnMask) -> Masking) -> Fate {
        let (relation, class) = (&self.relations[table], self.classes(table)[column]);
        match self.target.policy.mask_for(class, relation.result) {
            Mask::Keep => Fate::Clear,
            // A table that gives no rows needs no rules.
            _ if class == Class::Unclassified && !relation.is_read && !self.has_rows(self.survey.whole(table)) => {
                Fate::Unknown
            }
            mask => {
                // Only the plan's own `scrub` has learnt anything.
                let own = &relation.column_masks[column];
                let mask = if own.mask == *mask { &own.mask } else { mask };
                let masking = masking(&ColumnMask { mask: mask.clone(), ..own.clone() });
                Fate::Masked(Masking { is_applied: relation.applied != relation.result, ..masking }.into())
            }
        }
    }

    /// Gives an engine's maskers for the table, which `build` makes from its masks.
    pub fn masked<T>(
        &self,
        table: usize,
        build: impl FnOnce(&[ColumnMask]) -> Result<T, MaskMismatches>,
    ) -> Result<T, Problem> {
        let RelationPlan { column_masks, applied, .. } = &self.relations[table];
        build(column_masks).map_err(|mismatches| match mismatches.into_iter().next() {
            Some((column, mismatch)) => self.survey.columns(table, *applied).explain(column, mismatch),
            None => Code::MaskMismatch.error("a mask does not fit its column"),
        })
    }
}
