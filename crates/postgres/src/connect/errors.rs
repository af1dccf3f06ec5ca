//! A server's errors, stripped of the values that they may quote.

use std::error::Error as _;

use bokashi_policy::{Code, Problem};
use tokio_postgres::error::SqlState;

/// Classes of SQLSTATE whose main message names objects and never a row's values.
const ABOUT_THE_SERVER: [&str; 9] = ["08", "23", "25", "28", "3D", "40", "53", "55", "57"];
/// These do so too, unless they arise from a row, as when its text is cast to `regclass`.
const ABOUT_THE_STATEMENT: [&str; 7] = ["0A", "22023", "2B", "3F", "42", "54", "58"];

#[derive(Debug)]
pub(crate) struct Failure {
    pub code: Option<SqlState>,
    pub message: String,
}

impl Failure {
    pub fn is(&self, code: &SqlState) -> bool {
        self.code.as_ref() == Some(code)
    }

    /// For an error raised while rows were being read or written. A copy has two servers, so `side` says which was lost.
    pub(super) fn among_rows(error: tokio_postgres::Error, side: &str) -> Failure {
        let mut failure = Failure::new(&error, &[]);
        if failure.code.is_none() || failure.is(&SqlState::ADMIN_SHUTDOWN) || failure.is(&SqlState::CRASH_SHUTDOWN) {
            failure.message = format!("the connection to the {side} was lost: {}", failure.message);
        }
        failure
    }

    /// For an error of which only the code is known.
    pub fn of_code(code: &str) -> Failure {
        Failure { code: Some(SqlState::from_code(code)), message: withheld(code) }
    }

    pub fn other(cause: impl std::fmt::Display) -> Failure {
        Failure { code: None, message: cause.to_string() }
    }

    fn new(error: &tokio_postgres::Error, also_safe: &[&str]) -> Failure {
        let Some(server) = error.as_db_error() else {
            return Failure::other(error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}")));
        };
        let is_safe = ABOUT_THE_SERVER.iter().chain(also_safe).any(|class| server.code().code().starts_with(class));
        // A function can raise any code with any text.
        let is_from_a_function = server.routine() == Some("exec_stmt_raise");
        let message =
            if is_safe && !is_from_a_function { server.message().into() } else { withheld(server.code().code()) };
        Failure { code: Some(server.code().clone()), message }
    }
}

fn withheld(code: &str) -> String {
    let kind = match code {
        "22001" => "a value is too long for its type",
        "22003" => "a number is out of range",
        "22012" => "division by zero",
        "22021" | "22P05" => "a character does not exist in the encoding",
        "22007" | "22008" | "22P02" | "22P03" => "a value is not valid for its type",
        "42501" => "permission denied",
        "P0001" => "a function raised an exception",
        _ => "the server raised an error",
    };
    format!("{kind} (SQLSTATE {code}; its message is withheld, since it may quote a value)")
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Failure {
        Failure::new(&error, &ABOUT_THE_STATEMENT)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        let state = failure.code.as_ref().map(SqlState::code);
        let code = match state.unwrap_or_default() {
            "42501" => Code::PermissionDenied,
            "55P03" | "40P01" => Code::Locked,
            "57014" => Code::Cancelled,
            class if class.starts_with("08") => Code::CannotConnect,
            class if class.starts_with("22") => Code::InvalidValue,
            class if class.starts_with("23") => Code::ConstraintViolated,
            class if class.starts_with("28") => Code::SignInFailed,
            _ => Code::EngineError,
        };
        let help = match state {
            Some("23505" | "23P01") => "masked values collide; use `hash` or `permute` at full length",
            Some("23514" | "23502" | "23503") => {
                "if a masked value breaks it, choose a mask whose results fit, such as `constant` or `sql`; if it reads \
                another table, copy that table's rows too"
            }
            Some("22021" | "22P05") => "copy to a new database, which gets the source's encoding",
            Some("40001") if failure.message.contains("recovery") => {
                "set `hot_standby_feedback`, or raise `max_standby_streaming_delay`, on the standby"
            }
            Some("28P01" | "28000") => "check the user, its password (PGPASSWORD or a private ~/.pgpass) and `sslmode`",
            Some("42501") => "grant that right, or connect as a role that has it",
            Some("53200") => "for many tables, raise the server's max_locks_per_transaction",
            Some("55P03") => "another session holds a lock; end it, or try again later",
            _ => return code.error(failure.message),
        };
        code.error(failure.message).help(help)
    }
}
