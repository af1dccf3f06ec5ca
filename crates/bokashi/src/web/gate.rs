//! Keeps other sites from using the page through an operator's browser.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bokashi_policy::{Code, Problem};
use url::Url;

use super::Site;

const ALWAYS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
        form-action 'none'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
];

const WRONG_ADDRESS: &str = "This is not the page's address. Ask your administrator for the right one.\n\
    このアドレスではページを開けません。正しいアドレスを管理者に確認してください。\n";

/// The addresses under which the page may be opened, such as `http://localhost:8080`.
pub struct Origins(Vec<String>);

impl Origins {
    pub fn new(bound: SocketAddr, public: Option<&Url>) -> Result<Origins, Problem> {
        if public.is_some_and(|url| !["http", "https"].contains(&url.scheme())) {
            return Err(Code::InvalidArgument.error("`--url` is not a page's address").help("write https://HOST"));
        }
        if public.is_none() && !bound.ip().is_loopback() {
            let problem = Code::InvalidArgument
                .error(format!("other machines can reach {}, under a name that is unknown", bound.ip()));
            return Err(problem.help("give the address that people will open with `--url`"));
        }
        let local = [bound.to_string(), format!("localhost:{}", bound.port())];
        let local = local.iter().filter_map(|host| Url::parse(&format!("http://{host}")).ok());
        Ok(Origins(public.cloned().into_iter().chain(local).map(|url| url.origin().ascii_serialization()).collect()))
    }

    /// The one to tell people.
    pub fn main(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }
}

/// Another host's name means that someone's DNS points at this machine.
pub(super) async fn check(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let (known, headers) = (&site.settings.origins.0, request.headers());
    let is = |name, expected: &str| {
        headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(expected.as_bytes()))
    };
    let has_host = known.iter().filter_map(|origin| origin.split_once("://")).any(|(_, host)| is(header::HOST, host));
    let has_origin =
        [Method::GET, Method::HEAD].contains(request.method()) || known.iter().any(|it| is(header::ORIGIN, it));
    let mut response = match has_host && has_origin {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, WRONG_ADDRESS).into_response(),
    };
    response.headers_mut().extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
