//! Which tables a copy wrote, and so which the next may replace.

use bokashi_policy::{Code, Problem, listed};
use serde::{Deserialize, Serialize};

use super::KeptTable;
use crate::marks::Mark;
use crate::{Overwrite, Provenance, Target};

/// On each table that `copy` wrote.
#[derive(Serialize, Deserialize)]
pub struct CopyMark {
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The source's schema.
    pub from: String,
    /// Its own name, so that the mark is void on a clone, which takes the comment along.
    pub table: String,
    /// A digest of their names.
    pub columns: String,
    /// The engine's digest of the rows of the masked columns. Format 1 has none, and so proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
}

impl Mark for CopyMark {
    const PREFIX: &str = "bokashi copy: ";
}

impl CopyMark {
    pub fn digest_of<'a>(columns: impl Iterator<Item = &'a String>) -> String {
        crate::digest(&serde_json::json!(Vec::from_iter(columns)).to_string())
    }

    /// Whether the table has the columns, and the masked ones the rows, that the copy wrote.
    pub fn proves<E>(
        &self,
        columns: &str,
        checksum: impl FnOnce(&Provenance) -> Result<Option<String>, E>,
    ) -> Result<bool, E> {
        Ok(self.columns == columns && self.checksum.is_some() && self.checksum == checksum(&self.provenance)?)
    }

    /// The comment of the copy of a table that has this one.
    pub fn added_to(&self, comment: Option<&str>) -> String {
        Vec::from_iter(CopyMark::other_lines(comment).chain([&*self.line()])).join("\n")
    }

    /// What people wrote in a comment.
    pub fn other_lines(comment: Option<&str>) -> impl Iterator<Item = &str> {
        comment.into_iter().flat_map(str::lines).filter(|line| !line.starts_with(CopyMark::PREFIX))
    }
}

/// What stands where a copy would put a table.
pub struct Replaced {
    pub name: String,
    pub is_table: bool,
    pub is_copy: bool,
}

impl Overwrite {
    /// A copy that `was_interrupted` may be run again as it was typed.
    pub fn check(self, replaced: &[Replaced], was_interrupted: bool, database: &str) -> Result<(), Problem> {
        let others = listed(replaced.iter().filter(|it| !it.is_table).map(|it| &it.name));
        let unmarked = listed(replaced.iter().filter(|it| !it.is_copy).map(|it| &it.name));
        let (problem, help) = match self {
            _ if !others.is_empty() => (format!("{others} are not plain tables"), "drop or rename them".into()),
            Overwrite::Everything => return Ok(()),
            _ if !unmarked.is_empty() => (
                format!("the copy would erase what no copy wrote: {unmarked}"),
                format!("rename them, or pass `--replace --destroy {database}` to replace them"),
            ),
            Overwrite::Nothing if !replaced.is_empty() && !was_interrupted => {
                ("it holds an earlier copy".into(), "pass `--replace`, which replaces only what a copy wrote".into())
            }
            _ => return Ok(()),
        };
        Err(Code::DestinationExists.error(problem).help(help))
    }
}

/// Tells of an earlier copy's tables that this one drops.
pub fn dropped(tables: &[impl std::fmt::Display]) -> Option<Problem> {
    let message = format!("dropped from the copy, since the source no longer has them: {}", listed(tables));
    (!tables.is_empty()).then(|| Code::Dropped.warning(message))
}

impl Target<'_> {
    /// Refuses to leave an earlier copy's tables, if they show more than this copy's tier.
    pub fn check_beside(&self, kept: &[KeptTable]) -> Result<(), Problem> {
        let wider = kept.iter().filter(|it| self.wider_tiers().contains(&it.provenance.tier));
        let wider = listed(wider.map(|it| &it.label));
        let problem =
            Code::TierMismatch.error(format!("an earlier copy left these, which show more than this tier: {wider}"));
        if wider.is_empty() { Ok(()) } else { Err(problem.help("drop them, or copy to another schema")) }
    }
}
