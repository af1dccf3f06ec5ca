//! Signing in and out.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bokashi_connector::load::SignIn;
use bokashi_policy::{Code, Reason};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{COOKIE, Refusal, Site, Ticket, Visitor, blocking, elevations, refusal, ticket, unauthorized};

/// PostgreSQL cuts a longer name short, so each would be another way to try the same user.
const LONGEST_USER: usize = 63;

#[derive(Deserialize)]
pub(super) struct Credentials {
    user: String,
    password: String,
    passcode: Option<String>,
}

pub(super) async fn sign_in_form(State(site): State<Arc<Site>>) -> Json<Value> {
    Json(json!({ "takes_passcode": site.settings.database.takes_passcode() }))
}

pub(super) async fn sign_in(
    State(site): State<Arc<Site>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(Credentials { user, password, passcode }): Json<Credentials>,
) -> Result<Response, Refusal> {
    let wrong = || unauthorized("the user name or the password is wrong", Reason::WrongPassword);
    if !(1..=LONGEST_USER).contains(&user.len()) || user.contains('\0') || password.is_empty() {
        return Err(wrong());
    }
    // On Snowflake each letter case is another way to try the same user.
    let throttled = user.trim().to_lowercase();
    if !site.logins.may_try(&throttled, peer.ip()) {
        let problem = Code::SignInFailed.error("there were too many attempts").help("wait five minutes");
        return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, problem.because(Reason::TooManyAttempts)));
    }
    let (database, passcode) = (site.settings.database.clone(), passcode.filter(|it| !it.is_empty()));
    let login = match blocking(move || database.sign_in(&user, &password, passcode.as_deref())).await? {
        Ok(SignIn::Accepted(login)) => login,
        Ok(SignIn::Rejected) => return Err(wrong()),
        Ok(SignIn::Unchallenged) => {
            let cause = "the database asks this user for no password, so anyone could be them";
            return Err(unauthorized(cause, Reason::NoPasswordAsked));
        }
        Err(problem) => {
            site.logins.forgive(&throttled, peer.ip());
            refusal::log(None, &problem);
            // Someone who is not signed in learns nothing of the server from its errors.
            let problem = Code::CannotConnect.error("the database cannot be reached").help("try again later");
            return Err(problem.because(Reason::Unreachable).into());
        }
    };
    let begun = site.logins.begin(&throttled, login, &ticket(&headers).cookie);
    let Ticket { cookie, token } = begun.map_err(|cause| Code::Internal.error(cause.to_string()))?;
    let is_secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!("{COOKIE}{cookie}; HttpOnly; SameSite=Strict{}", if is_secure { "; Secure" } else { "" });
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "token": token }))).into_response())
}

pub(super) async fn sign_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Json<Value> {
    site.logins.end(&ticket(&headers));
    Json(json!({}))
}

/// It asks nothing of the database, so it is answered while a load keeps the user's session busy.
pub(super) async fn describe(Visitor { site, login, .. }: Visitor) -> Json<Value> {
    let (user, roles) = (login.user(), elevations::roles(&site.settings.project.policy));
    Json(json!({ "user": user, "roles_on_request": roles, "attempts": site.attempts.of(user) }))
}
