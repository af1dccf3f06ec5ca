//! Requests to Snowflake, repeated where that is safe.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::Failure;

/// The server answers within 45 seconds, however long a statement runs, and a sign-in waits two minutes for a push.
const PATIENCE: Duration = Duration::from_secs(150);
/// The pauses double, and come to about a minute.
const RETRIES: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// After which failures a request may be sent again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retry {
    Always,
    /// Only where the server cannot have acted on it.
    IfUnread,
    /// Only where the server asks for it. A host that never answered is not waited for.
    IfAnswered,
    Never,
}

/// What the server wraps each answer in.
#[derive(Deserialize)]
pub(super) struct Reply<T> {
    pub success: bool,
    pub code: Option<String>,
    pub message: Option<String>,
    pub data: Option<T>,
}

#[derive(Clone)]
pub(super) struct Http {
    pub client: Client,
}

/// It is never dropped, since the page's server may end a session inside a runtime of its own.
pub(super) fn wait_for<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| tokio::runtime::Builder::new_current_thread().enable_all().build());
    Ok(runtime.as_ref().map_err(Failure::other)?.block_on(work))
}

impl Http {
    pub fn new() -> Result<Http, Failure> {
        // A redirect would carry a credential to a server that the user did not name.
        let builder = Client::builder().redirect(redirect::Policy::none()).read_timeout(PATIENCE);
        let builder = builder.connect_timeout(PATIENCE / 5).user_agent(concat!("bokashi/", env!("CARGO_PKG_VERSION")));
        Ok(Http { client: builder.build().map_err(unreached)? })
    }

    /// `request` is given the number of earlier attempts.
    pub fn bytes(&self, retry: Retry, request: impl Fn(u32) -> RequestBuilder) -> Result<Bytes, Failure> {
        let mut attempts = 0;
        loop {
            let (failure, pause) = match wait_for(attempt(request(attempts), retry))? {
                Ok(body) => return Ok(body),
                Err(setback) => setback,
            };
            let Some(asked) = pause.filter(|_| attempts < RETRIES) else { return Err(failure) };
            std::thread::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << attempts)).min(LONGEST_PAUSE));
            attempts += 1;
        }
    }

    pub fn json<T: DeserializeOwned>(
        &self,
        retry: Retry,
        request: impl Fn(u32) -> RequestBuilder,
    ) -> Result<T, Failure> {
        serde_json::from_slice(&self.bytes(retry, request)?).map_err(|_| Failure::unexpected())
    }
}

/// With a failure comes whether to try again, and the pause that the server names.
async fn attempt(request: RequestBuilder, retry: Retry) -> Result<Bytes, (Failure, Option<Option<Duration>>)> {
    let broken = |cause: reqwest::Error| {
        let goes_on = retry == Retry::Always || (retry == Retry::IfUnread && cause.is_connect());
        (unreached(cause), goes_on.then_some(None))
    };
    let response = request.send().await.map_err(broken)?;
    let status = response.status();
    if status.is_success() {
        return response.bytes().await.map_err(broken);
    }
    let goes_on = match retry {
        Retry::Never => false,
        _ if status == StatusCode::TOO_MANY_REQUESTS => true,
        Retry::IfUnread => false,
        Retry::Always | Retry::IfAnswered => status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT,
    };
    let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    Err((Failure::http(response.url().host_str(), status), goes_on.then_some(asked.map(Duration::from_secs))))
}

/// The URL is left out, since that of a result holds a signature.
fn unreached(failure: reqwest::Error) -> Failure {
    let (host, failure) = (failure.url().and_then(|it| it.host_str().map(String::from)), failure.without_url());
    let cause = std::iter::successors(Some(&failure as &dyn Error), |&it| it.source()).last().unwrap_or(&failure);
    Failure::unreached(format!("cannot reach {}: {cause}", host.as_deref().unwrap_or("Snowflake")))
}
