//! Snowflake's errors, stripped of the values that they may quote.

use bokashi_policy::{Code, Problem};
use snowflake_connector_rs::{Error, ErrorKind};

#[derive(Debug)]
pub(crate) struct Failure {
    code: String,
    pub message: String,
}

impl Failure {
    pub fn other(cause: impl std::fmt::Display) -> Failure {
        Failure { code: String::new(), message: cause.to_string() }
    }

    /// Snowflake does not tell what is missing from what is hidden.
    pub fn is_denied(&self) -> bool {
        ["002003", "002043", "003001", "003013"].contains(&self.code.as_str())
    }

    pub fn lacks_warehouse(&self) -> bool {
        self.code == "000606"
    }

    /// Its query no longer compiles, or no longer fits its columns, so nobody can read it.
    pub fn is_invalid_view(&self) -> bool {
        ["002037", "002057"].contains(&self.code.as_str())
    }

    /// Or may not call it.
    pub fn lacks_routine(&self) -> bool {
        ["002140", "002141"].contains(&self.code.as_str())
    }

    pub fn is_timeout(&self) -> bool {
        self.code == "000630"
    }

    pub fn lacks_column(&self) -> bool {
        self.code == "000904"
    }

    /// For a statement with cells in its text, which even an error in compiling it may quote.
    pub fn without_text(self) -> Failure {
        if !self.code.starts_with("00") || self.is_denied() || self.lacks_warehouse() {
            return self;
        }
        Failure { message: format!("Snowflake raised error {}; its message may quote a value", self.code), ..self }
    }

    /// Whether the server answered, and refused.
    pub fn is_refusal(&self) -> bool {
        !self.code.is_empty()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let code = error.snowflake_code().unwrap_or_default().to_owned();
        let query = error.query_id().map(|id| format!(", query {id}")).unwrap_or_default();
        // These arise while a statement is compiled, before it meets a row.
        let is_about_statement = ["00", "09"].iter().any(|class| code.starts_with(class));
        let message = match error.kind() {
            ErrorKind::Server if is_about_statement => {
                error.snowflake_message().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
            }
            ErrorKind::Server if code == "100078" => format!("a value is too long for its column (code {code}{query})"),
            ErrorKind::Server => format!("Snowflake raised error {code}{query}; its message may quote a value"),
            ErrorKind::Config | ErrorKind::Auth | ErrorKind::Timeout => error.to_string(),
            ErrorKind::Network => "Snowflake cannot be reached, or refused the request".into(),
            ErrorKind::SessionExpired => format!("the session expired{query}"),
            ErrorKind::Cancelled => format!("the statement was cancelled{query}"),
            _ => format!("Snowflake's answer has an unexpected form{query}"),
        };
        Failure { code: if error.is_server() { code } else { String::new() }, message }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        let help = match () {
            () if failure.is_denied() => "check the name, and that the connection's role has the right",
            () if failure.lacks_warehouse() => "give the connection a `warehouse` that its role may use",
            () if failure.message.contains("Unsupported feature") => {
                "on Standard edition, write `snowflake: {edition: standard}`"
            }
            () => return Code::EngineError.error(failure.message),
        };
        (if failure.is_denied() { Code::PermissionDenied } else { Code::EngineError }).error(failure.message).help(help)
    }
}
