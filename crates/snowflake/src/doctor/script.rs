//! The form of probes.toml.

use bokashi_policy::{Code, Problem};
use serde::Deserialize;

use super::Feature;
use crate::connect::Failure;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    pub feature: Option<Feature>,
    #[serde(default)]
    pub needs_enterprise: bool,
    #[serde(default)]
    pub setup: Vec<Step>,
    pub probes: Vec<Probe>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Probe {
    pub name: String,
    /// Whether its failure would leak or corrupt.
    #[serde(default)]
    pub is_vital: bool,
    pub claim: String,
    pub effect: String,
    pub remedy: String,
    pub steps: Vec<Step>,
    /// Statements that run however it went.
    #[serde(default)]
    pub finally: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Step {
    Plain(String),
    Checked(Box<Checked>),
}

/// In each text, `{name}` stands for one of the scratch objects, or for what an earlier step kept.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Checked {
    pub sql: String,
    /// In place of `sql`: JavaScript that the reader calls, and that runs with its owner's rights.
    pub procedure: Option<String>,
    pub as_reader: bool,
    /// So many times, side by side.
    pub at_once: usize,
    /// Runs with the first cell of each row as `{cell}`. Its rows count too, unless it is refused.
    pub for_each: Option<String>,
    /// The first cell.
    pub gives: Option<String>,
    pub rows: Option<usize>,
    /// A text that some cell has.
    pub has: Option<String>,
    /// A pattern that no cell has.
    pub lacks: Option<String>,
    pub fails: Option<Refusal>,
    /// A text that its error must not quote.
    pub fails_without: Option<String>,
    /// Whether a refusal passes the probe, since there is then nothing to fear.
    pub may_fail: bool,
    /// A name for the first cell.
    pub keep: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Refusal {
    Denied,
    NoRoutine,
    NoColumn,
    InvalidView,
}

impl Refusal {
    pub fn is(self, failure: &Failure) -> bool {
        match self {
            Refusal::Denied => failure.is_denied(),
            Refusal::NoRoutine => failure.lacks_routine(),
            Refusal::NoColumn => failure.lacks_column(),
            Refusal::InvalidView => failure.is_invalid_view(),
        }
    }
}

impl Step {
    pub fn checked(&self) -> Checked {
        match self {
            Step::Plain(sql) => Checked { sql: sql.clone(), ..Checked::default() },
            Step::Checked(step) => (**step).clone(),
        }
    }
}

pub(super) fn groups() -> Result<Vec<Group>, Problem> {
    #[derive(Deserialize)]
    struct File {
        groups: Vec<Group>,
    }
    let file = toml::from_str::<File>(include_str!("probes.toml"));
    file.map(|it| it.groups)
        .map_err(|cause| Code::Internal.error(format!("the built-in probes cannot be read: {cause}")))
}
