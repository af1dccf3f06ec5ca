//! The record that a database keeps of what was done to it.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// It holds names and counts, and never a cell's value or a secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deed {
    /// `apply`, `remove`, `elevation`, `load`, `copy`, `key` or `read`.
    pub kind: String,
    pub summary: String,
    pub detail: Json,
}

/// The database itself says when and who.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    /// In UTC, as RFC 3339 has it.
    pub at: String,
    pub login: String,
    pub kind: String,
    pub summary: String,
    pub detail: Json,
}

#[derive(Debug, Default)]
pub struct Trail {
    /// The oldest first.
    pub events: Vec<Event>,
    /// Whether what keeps it from being changed is not as bokashi left it.
    pub is_unsealed: bool,
    /// Whether the server writes each read of a relation to its log.
    pub logs_reads: bool,
    /// Whether the connected role can ask the engine itself for those.
    pub has_reads: bool,
    /// Why it cannot, if the engine records them.
    pub without_reads: Option<String>,
}

/// One login's read of one relation.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    /// Spelt as an event's.
    pub at: String,
    pub login: String,
    pub table: String,
    /// `None` if the engine does not say which.
    pub columns: Option<Vec<String>>,
}

impl Deed {
    pub fn new(kind: &str, summary: impl Into<String>, detail: Json) -> Deed {
        Deed { kind: kind.into(), summary: summary.into(), detail }
    }
}
