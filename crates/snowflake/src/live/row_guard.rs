//! The second tag on each governed schema, whose row access policy closes the tables that `apply` has not seen.
//!
//! It takes no column, so it holds whatever their types are. A table's own row access policy takes its place, and so it
//! also closes a table that a rebuild has left without that one.

use bokashi_access::{MaskPolicy, Model};
use bokashi_policy::Tier;

use super::{Database, Snapshot};
use crate::admin_schema::{ROW_GUARD_SUFFIX, SCOPES_TAG, SEEN};
use crate::catalog::Unfiltered;
use crate::{literal, qualified};
use bokashi_connector::digest;

/// Tags take row access policies only as a preview. To waive this probe is to do without them.
const PROBE: &str = "row_guard_closes_new_tables";

/// The tag's value on the schema, and the word among the scopes of each table that has been seen there.
pub(super) fn seen_in(schema: &str) -> String {
    format!("{SEEN}{:.8}", digest(schema))
}

impl Database<'_> {
    pub(super) fn has_row_guard(&self) -> bool {
        !self.settings.waived_probes.iter().any(|it| it == PROBE)
    }

    /// A tag cannot have both masking policies and a row access policy.
    pub(super) fn row_guard_tag(&self) -> String {
        format!("{}{ROW_GUARD_SUFFIX}", self.guard_tag())
    }

    pub(super) fn row_guard_policy(&self) -> String {
        self.guard_policy("ROWS")
    }
}

impl Snapshot<'_> {
    /// A clone of a table from another schema may stand where a filtered one stood, so filtered roles get none of it.
    pub(super) fn wanted_row_guard(&self, model: &Model, unfiltered: Option<&Unfiltered>, comment: &str) -> MaskPolicy {
        let value = |tag: &str| format!("system$get_tag_on_current_table({})", literal(&self.live.home.object(tag)));
        let (scopes, here) = (value(SCOPES_TAG), value(&self.live.row_guard_tag()));
        let is_open = format!("contains({scopes}, '{SEEN}') or {}", self.has_tier(model, Tier::RAW, None));
        let body = match unfiltered {
            Some(unfiltered) => format!("contains({scopes}, {here})\n    or (({is_open}) and ({}))", unfiltered.sql()),
            None => is_open,
        };
        MaskPolicy { body, comment: comment.into(), is_guard_s: true, ..MaskPolicy::default() }
    }

    /// Whether all whom its grants let in may have all its rows: it has no filter, and no secret is without a mask.
    pub(super) fn is_opened(&self, model: &Model, relation: usize) -> bool {
        let is_bare = |(at, _)| {
            let column = &self.catalog.tables[relation].columns[at];
            !self.guard.covers(column) && column.foreign_policies(self.live.name()).next().is_none()
        };
        !model.is_filtered(relation) && !model.unmaskable(relation).any(is_bare)
    }

    pub(super) fn lacks_row_guard_policy(&self) -> bool {
        self.live.has_row_guard() && !self.guard.policies.contains(&self.live.row_guard_policy())
    }

    pub(super) fn attach_row_guard_policy(&self) -> Option<String> {
        let [tag, policy] =
            [self.live.row_guard_tag(), self.live.row_guard_policy()].map(|it| self.live.home.object(&it));
        self.lacks_row_guard_policy().then(|| format!("alter tag {tag} set row access policy {policy}"))
    }

    /// `None` if the schema's tag is as it should be.
    pub(super) fn row_guard_schema(&self, schema: &str, is_guarded: bool) -> Option<String> {
        let wanted = (is_guarded && self.live.has_row_guard()).then(|| seen_in(schema));
        let tag = self.live.home.object(&self.live.row_guard_tag());
        let clause = match &wanted {
            _ if wanted.as_ref() == self.guard.row_guarded.get(schema) => return None,
            Some(value) => format!("set tag {tag} = {}", literal(value)),
            None => format!("unset tag {tag}"),
        };
        Some(format!("alter schema {} {clause}", qualified([self.live.name(), schema])))
    }
}
