//! What the page asks of the server.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bokashi_connector::load::{Operator, SignIn};
use bokashi_policy::{Code, Problem};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Site;
use super::logins::Ticket;
use super::upload::Upload;
use bokashi_jobs::Problems;
use bokashi_jobs::load::{self, Report, Request};

const COOKIE: &str = "bokashi=";
const TOKEN: &str = "x-bokashi-token";
/// PostgreSQL cuts a longer name short, so each would be another way to try the same user.
const LONGEST_USER: usize = 63;

pub(super) struct Refusal(pub StatusCode, pub Problem);

#[derive(Deserialize)]
pub(super) struct Credentials {
    user: String,
    password: String,
    passcode: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct UploadQuery {
    load: String,
    file: String,
    /// Else it is a preview.
    #[serde(default)]
    commit: bool,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "problems": [described(&self.1, &str::to_owned)] }))).into_response()
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Refusal {
        Refusal(StatusCode::BAD_GATEWAY, problem)
    }
}

fn described(problem: &Problem, shown: &dyn Fn(&str) -> String) -> Value {
    json!({ "is_error": problem.is_error(), "code": problem.code, "message": shown(&problem.message), "help": problem.help })
}

fn unauthorized(cause: &str) -> Refusal {
    Refusal(StatusCode::UNAUTHORIZED, Code::SignInFailed.error(cause))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Code::Internal.error("bokashi stopped on an internal fault"))?
}

fn ticket(headers: &HeaderMap) -> Ticket {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let cookie = text(header::COOKIE.as_str()).split(';').find_map(|pair| pair.trim().strip_prefix(COOKIE));
    Ticket { cookie: cookie.unwrap_or_default().into(), token: text(TOKEN).into() }
}

fn login(site: &Site, headers: &HeaderMap) -> Result<Arc<dyn Operator>, Refusal> {
    site.logins.resume(&ticket(headers)).ok_or_else(|| unauthorized("the session has ended"))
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
    let wrong = || unauthorized("the user name or the password is wrong");
    if !(1..=LONGEST_USER).contains(&user.len()) || user.contains('\0') || password.is_empty() {
        return Err(wrong());
    }
    // On Snowflake each letter case is another way to try the same user.
    let throttled = user.trim().to_lowercase();
    if !site.logins.may_try(&throttled, peer.ip()) {
        let problem = Code::SignInFailed.error("there were too many attempts").help("wait five minutes");
        return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, problem));
    }
    let database = site.settings.database.clone();
    let login = match blocking(move || {
        Ok(database.sign_in(&user, &password, passcode.as_deref().filter(|it| !it.is_empty()))?)
    })
    .await?
    {
        SignIn::Accepted(login) => login,
        SignIn::Rejected => return Err(wrong()),
        SignIn::Unchallenged => {
            return Err(unauthorized("the database asks this user for no password, so anyone could be them"));
        }
    };
    let Ticket { cookie, token } =
        site.logins.begin(&throttled, login).map_err(|cause| Code::RawValuesExposed.error(cause.to_string()))?;
    let is_secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!("{COOKIE}{cookie}; HttpOnly; SameSite=Strict{}", if is_secure { "; Secure" } else { "" });
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "token": token }))).into_response())
}

pub(super) async fn sign_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Json<Value> {
    site.logins.end(&ticket(&headers));
    Json(json!({}))
}

pub(super) async fn loads(State(site): State<Arc<Site>>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    let login = login(&site, &headers)?;
    blocking(move || {
        let mut own = Vec::new();
        for (name, history) in login.loads()? {
            let Ok(rules) = site.settings.project.policy.load(&name) else { continue };
            let table = rules.table.as_ref().map(ToString::to_string);
            own.push(json!({ "name": name, "table": table, "history": history }));
        }
        Ok(Json(json!({ "user": login.user(), "loads": own, "upload_megabytes": site.settings.upload_megabytes })))
    })
    .await
}

/// The file comes again for the load itself, so nothing is kept in between.
pub(super) async fn upload(
    State(site): State<Arc<Site>>,
    Query(order): Query<UploadQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let login = login(&site, &headers)?;
    let turn = site.uploads.clone().acquire_owned().await;
    let upload = Upload::receive(&order.file, body, site.settings.upload_megabytes).await?;
    blocking(move || {
        let (settings, _turn) = (&site.settings, turn);
        let (name, files, is_dry) = (&order.load, std::slice::from_ref(&upload.path), !order.commit);
        let rules = settings.project.policy.load(name).ok();
        let Some(mut loader) = rules.map(|rules| login.loader(name, rules, is_dry)).transpose()?.flatten() else {
            return Err(Refusal(StatusCode::FORBIDDEN, Code::PermissionDenied.error("this is not one of your loads")));
        };
        let request = Request { name, files, options: Default::default(), is_dry };
        let mut problems = Problems::default();
        // The server's own key must not enter an operator's session.
        let mut report = load::run(&settings.project, (&settings.targets, None), &mut *loader, &request, &mut problems)
            .unwrap_or_else(|_| Report::unloaded(&request));
        let (is_ok, mut problems) = (problems.stop_on_error().is_ok(), problems.into_vec());
        problems.retain(|problem| !report.bad_rows.iter().any(|flaw| flaw.problem() == *problem));
        report.files.clear();
        for flaw in &mut report.bad_rows {
            (flaw.file, flaw.cause) = (upload.shown(&flaw.file), upload.shown(&flaw.cause));
        }
        let problems = Vec::from_iter(problems.iter().map(|problem| described(problem, &|text| upload.shown(text))));
        Ok(Json(json!({ "ok": is_ok, "report": report, "problems": problems })))
    })
    .await
}
