//! A failed query, without the values that the server's message may quote.

use bokashi_policy::{Code, Problem};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueryError {
    message: Option<String>,
    error_name: String,
    error_type: String,
}

/// Why the server refused or gave up a query.
pub(crate) struct Refusal {
    /// Such as `PERMISSION_DENIED`.
    pub name: String,
    pub problem: Problem,
}

impl QueryError {
    pub fn refusal(self, query: &str, has_met_values: bool) -> Refusal {
        Refusal { name: self.error_name.clone(), problem: self.problem(query, has_met_values) }
    }

    /// The message shows only if the query has met no value.
    fn problem(self, query: &str, has_met_values: bool) -> Problem {
        match self.message.filter(|_| !has_met_values && self.error_type == "USER_ERROR") {
            Some(message) => Code::EngineError.error(format!("Trino refused: {message}")),
            None => Code::EngineError
                .error(format!("Trino failed with {}", self.error_name))
                .help(format!("its message may quote a value, so read it in Trino's web UI, under query {query}")),
        }
    }
}
