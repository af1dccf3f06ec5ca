//! What the page asks of the server.

mod elevations;
mod loads;
mod refusal;
mod session;
mod trail;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use bokashi_connector::load::Operator;
use bokashi_jobs::Place;
use bokashi_jobs::project::Project;
use bokashi_policy::{Code, Problem, Reason};
pub(super) use refusal::Refusal;

use super::Site;
use super::logins::Ticket;

const COOKIE: &str = "bokashi=";
const TOKEN: &str = "x-bokashi-token";

/// Someone who is signed in. A handler that takes one is closed to everyone else.
struct Visitor {
    site: Arc<Site>,
    ticket: Ticket,
    login: Arc<dyn Operator>,
}

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/sign-in", get(session::sign_in_form).post(session::sign_in))
        .route("/api/sign-out", post(session::sign_out))
        .route("/api/session", get(session::describe))
        .route("/api/loads", get(loads::list))
        .route("/api/upload", post(loads::upload))
        .route("/api/elevations", get(elevations::list).post(elevations::ask))
        .route("/api/elevations/{id}/approve", post(elevations::approve))
        .route("/api/elevations/{id}/end", post(elevations::end))
        .route("/api/audit", get(trail::events))
        .route("/api/audit/access", get(trail::access))
}

fn ticket(headers: &HeaderMap) -> Ticket {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let cookie = text(header::COOKIE.as_str()).split(';').find_map(|pair| pair.trim().strip_prefix(COOKIE));
    Ticket { cookie: cookie.unwrap_or_default().into(), token: text(TOKEN).into() }
}

fn unauthorized(cause: &str, reason: Reason) -> Refusal {
    Refusal(StatusCode::UNAUTHORIZED, Code::SignInFailed.error(cause).because(reason))
}

/// The work goes on if the browser leaves.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Code::Internal.error("bokashi stopped on an internal fault"))
}

impl FromRequestParts<Arc<Site>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Visitor, Refusal> {
        let ticket = ticket(&parts.headers);
        let login =
            site.logins.resume(&ticket).ok_or_else(|| unauthorized("the session has ended", Reason::SessionEnded))?;
        Ok(Visitor { site: site.clone(), ticket, login })
    }
}

impl Visitor {
    fn served(&self) -> (&Project, &Place) {
        (&self.site.settings.project, &self.site.settings.place)
    }

    /// For work in the database. If that no longer takes the session's password, the session ends.
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Visitor) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        blocking(move || {
            work(&self).map_err(|Refusal(status, problem)| {
                if problem.code == Code::SignInFailed {
                    self.site.logins.end(&self.ticket);
                    return unauthorized("the database no longer accepts this sign-in", Reason::SignInOutdated);
                }
                refusal::log(Some(self.login.user()), &problem);
                Refusal(status, problem)
            })
        })
        .await?
    }
}
