//! Which tables a copy wrote, and so which the next may replace.

use bokashi_policy::{Problem, listed};
use serde::{Deserialize, Serialize};

use crate::Overwrite;
use crate::marks::Mark;

/// On each table that `copy` wrote.
#[derive(Serialize, Deserialize)]
pub(crate) struct CopyMark {
    pub tier: String,
    /// The source's schema.
    pub from: String,
    /// Its own name, so that the mark is void on a clone, which takes the comment along.
    pub table: String,
    /// A digest of their names.
    pub columns: String,
}

impl Mark for CopyMark {
    const PREFIX: &str = "bokashi copy: ";
}

impl CopyMark {
    pub fn digest_of<'a>(columns: impl Iterator<Item = &'a String>) -> String {
        crate::digest(&serde_json::json!(Vec::from_iter(columns)).to_string())
    }

    /// The comment of the copy of a table that has this one.
    pub fn added_to(&self, comment: Option<&str>) -> String {
        let own_lines = comment.iter().flat_map(|it| it.lines()).filter(|line| !line.starts_with(CopyMark::PREFIX));
        own_lines.map(String::from).chain([self.line()]).collect::<Vec<_>>().join("\n")
    }
}

/// What stands where a copy would put a table.
pub(crate) struct Replaced {
    pub name: String,
    pub is_table: bool,
    pub is_copy: bool,
}

impl Overwrite {
    /// A copy that `was_interrupted` may be run again as it was typed.
    pub(crate) fn check(self, replaced: &[Replaced], was_interrupted: bool, database: &str) -> Result<(), Problem> {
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
        Err(Problem::error(problem).help(help))
    }
}

/// Tells of an earlier copy's tables that this one drops.
pub(crate) fn dropped(tables: &[impl std::fmt::Display]) -> Option<Problem> {
    let message = format!("dropped from the copy, since the source no longer has them: {}", listed(tables));
    (!tables.is_empty()).then(|| Problem::warning(message))
}
