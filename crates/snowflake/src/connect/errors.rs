//! Snowflake's errors, stripped of the values that they may quote.

use bokashi_policy::{Code, Problem};
use reqwest::StatusCode;

pub(crate) struct Failure {
    /// The server's, if it refused a statement.
    pub code: String,
    pub message: String,
    kind: Code,
    help: Option<&'static str>,
    /// The server's own words, which may quote a value.
    withheld: String,
}

impl Failure {
    pub fn other(cause: impl std::fmt::Display) -> Failure {
        Failure {
            code: String::new(),
            message: cause.to_string(),
            kind: Code::EngineError,
            help: None,
            withheld: String::new(),
        }
    }

    pub(super) fn unexpected() -> Failure {
        Failure::other("Snowflake's answer has an unexpected form")
    }

    pub(super) fn unreached(cause: String) -> Failure {
        let help = Some("check the connection's `account` and `host`, and the network");
        Failure { kind: Code::CannotConnect, help, ..Failure::other(cause) }
    }

    pub(super) fn http(host: Option<&str>, status: StatusCode) -> Failure {
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let failure = Failure::unreached(format!("{} answered HTTP {status}", host.unwrap_or("Snowflake")));
        Failure { help: if is_passing { Some("try again later") } else { failure.help }, ..failure }
    }

    pub(super) fn rejected(cause: impl std::fmt::Display, help: Option<&'static str>) -> Failure {
        Failure { kind: Code::SignInFailed, help, ..Failure::other(format!("authentication rejected: {cause}")) }
    }

    /// The server's answer to a statement.
    pub(super) fn refused(code: String, message: &str, query: Option<&str>) -> Failure {
        let query = query.map(|id| format!(", query {id}")).unwrap_or_default();
        let shown = match code.as_str() {
            // These arise while a statement is compiled, before it meets a row.
            _ if ["00", "09", "39"].iter().any(|class| code.starts_with(class)) => {
                Vec::from_iter(message.split_whitespace()).join(" ")
            }
            "100078" => format!("a value is too long for its column (code {code}{query})"),
            _ => format!("Snowflake raised error {code}{query}; its message may quote a value"),
        };
        Failure { code, withheld: message.into(), ..Failure::other(shown) }
    }

    /// The sentence that a procedure of bokashi's own threw, if it starts with this word.
    pub fn thrown(&self, word: &str) -> Option<&str> {
        Some(self.withheld.split_once(&format!("Uncaught {word}: "))?.1.split_once(". in ")?.0)
    }

    /// For a statement that met only made-up values.
    pub fn in_full(&self) -> String {
        let words = Vec::from_iter(self.withheld.split_whitespace()).join(" ");
        if words.is_empty() { self.message.clone() } else { format!("error {}: {words:.300}", self.code) }
    }

    /// For a statement with cells in its text, which even an error in compiling it may quote.
    pub fn without_text(self) -> Failure {
        if !self.code.starts_with("00") || self.is_denied() || self.lacks_warehouse() {
            return self;
        }
        Failure { message: format!("Snowflake raised error {}; its message may quote a value", self.code), ..self }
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

    /// The session's token is restricted to one role.
    pub fn is_pinned(&self) -> bool {
        self.code == "003107"
    }

    /// Whether the server answered, and refused.
    pub fn is_refusal(&self) -> bool {
        !self.code.is_empty()
    }

    pub fn is_wrong_credential(&self) -> bool {
        self.kind == Code::SignInFailed
    }

    /// For `or_else`, where what may not be seen counts as nothing.
    pub fn or_none<T: Default>(self) -> Result<T, Failure> {
        if self.is_denied() { Ok(T::default()) } else { Err(self) }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        let help = match () {
            () if failure.is_denied() => Some("check the name, and that the connection's role has the right"),
            () if failure.lacks_warehouse() => Some("give the connection a `warehouse` that its role may use"),
            () if failure.is_pinned() => {
                Some("the token is restricted to one role; sign in with a key pair, or with a token that is not")
            }
            () if failure.message.contains("Unsupported feature") => {
                Some("on Standard edition, write `snowflake: {edition: standard}`")
            }
            () => failure.help,
        };
        let kind = if failure.is_denied() || failure.is_pinned() { Code::PermissionDenied } else { failure.kind };
        help.into_iter().fold(kind.error(failure.message), Problem::help)
    }
}
