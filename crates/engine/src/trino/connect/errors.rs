//! A failed query, without the values that the server's message may quote.

use bokashi_policy::Problem;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueryError {
    message: Option<String>,
    error_name: String,
    error_type: String,
}

impl QueryError {
    /// The message shows only if the query `was_planned` no further than its text.
    pub fn problem(self, query: &str, was_planned: bool) -> Problem {
        match self.message.filter(|_| !was_planned && self.error_type == "USER_ERROR") {
            Some(message) => Problem::error(format!("Trino refused: {message}")),
            None => Problem::error(format!("Trino failed with {}", self.error_name))
                .help(format!("its message may quote a value, so read it in Trino's web UI, under query {query}")),
        }
    }
}
