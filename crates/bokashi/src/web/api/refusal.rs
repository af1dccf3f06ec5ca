//! A problem as the page gets it, and as the administrator does.

use std::io::Write;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bokashi_policy::{Code, Particulars, Problem, Reason, printable};
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

pub(in crate::web) struct Refusal(pub StatusCode, pub Problem);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "problems": [described(&self.1)] }))).into_response()
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Refusal {
        let status = match problem.code {
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            _ => StatusCode::BAD_GATEWAY,
        };
        Refusal(status, problem)
    }
}

/// The page builds its own sentence from the reason, or else from the code. `message` and `help` are for programs' logs.
pub(super) fn described(problem: &Problem) -> Value {
    let Particulars { reason, sheet, line } = problem.particulars.as_deref().cloned().unwrap_or_default();
    json!({
        "is_error": problem.is_error(), "code": problem.code, "reason": reason, "sheet": sheet, "line": line,
        "message": problem.message, "help": problem.help,
    })
}

/// Where the page sends the operator to their administrator, this is what that person finds.
pub(super) fn log(user: Option<&str>, problem: &Problem) {
    use Reason::{MasksPending, NoSuchTable, NotLent, NotPending, Unreachable};
    if !matches!(
        problem.reason(),
        None | Some(Unreachable | NoSuchTable { .. } | MasksPending { .. } | NotLent | NotPending)
    ) {
        return;
    }
    let now = DateTime::<Utc>::from(std::time::SystemTime::now()).to_rfc3339_opts(SecondsFormat::Secs, true);
    let help = problem.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    let line = format!("{now}  {}  {}{help}", user.unwrap_or("-"), problem.message);
    let _ = writeln!(std::io::stderr(), "{}", printable(&line));
}
