//! Requests to the coordinator, repeated where the protocol allows.

use std::error::Error;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bokashi_policy::{Code, Problem};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, Method, RequestBuilder, StatusCode, redirect};
use tokio::runtime::Runtime;
use url::Url;

use super::address::{Address, Credential};

/// The server answers each poll within seconds, however long its query runs.
const PATIENCE: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Transport {
    address: Address,
    client: Client,
    runtime: Runtime,
}

/// An attempt that failed, and may be made again after a pause, which the server may name.
struct TransientFailure(Problem, Option<Duration>);

impl Transport {
    pub fn open(address: &Address) -> Result<Transport, Problem> {
        // A redirect would carry the query, or a credential, to a server that the user did not name.
        let mut builder = Client::builder().redirect(redirect::Policy::none()).read_timeout(PATIENCE);
        if let Some(path) = &address.root_certificates {
            let read = std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
            builder = builder.tls_certs_only(read.filter(|it| !it.is_empty()).ok_or_else(|| {
                Code::CannotRead
                    .error(format!("cannot read a certificate from {}", path.display()))
                    .help("give `sslrootcert` a PEM file")
            })?);
        }
        let client = builder.connect_timeout(PATIENCE / 4).build().map_err(|cause| unreached(address, &cause))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Transport { address: address.clone(), client, runtime: runtime.map_err(|it| unreached(address, &it))? })
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let user = || self.address.user.clone().or_else(|| whoami::username().ok()).unwrap_or_default();
        let request = self.client.request(method, url);
        let (request, named) = match &self.address.credential {
            Some(Credential::Token(token)) => (request.bearer_auth(token), self.address.user.clone()),
            Some(Credential::Password(password)) => (request.header(AUTHORIZATION, basic(&user(), password)), None),
            None => (request, Some(user())),
        };
        match self.address.acts_as.clone().or(named) {
            Some(user) => request.header("X-Trino-User", user),
            None => request,
        }
    }

    /// Sending it twice is safe, since a query starts only with its first poll.
    pub fn submit(&self, sql: &str, headers: &HeaderMap, gives_up: &dyn Fn() -> bool) -> Result<Bytes, Problem> {
        let mut url = self.address.server.clone();
        url.set_path("v1/statement");
        self.repeat(|| self.request(Method::POST, url.clone()).headers(headers.clone()).body(sql.to_owned()), gives_up)
    }

    pub fn poll(&self, next: &Url, gives_up: &dyn Fn() -> bool) -> Result<Bytes, Problem> {
        self.repeat(|| self.request(Method::GET, next.clone()), gives_up)
    }

    /// Failing that, the server abandons a query that nobody polls.
    pub fn cancel(&self, next: &Url) {
        self.tell(Method::DELETE, next);
    }

    /// Tells the server at each `interval` that the query is still wanted, for as long as `work` takes.
    pub fn keeping_alive<T>(&self, next: &Url, interval: Duration, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    self.tell(Method::HEAD, next);
                }
            });
            work()
        })
    }

    fn tell(&self, method: Method, next: &Url) {
        drop(self.runtime.block_on(async { self.request(method, next.clone()).timeout(LONGEST_PAUSE).send().await }));
    }

    pub fn locate(&self, next: &str) -> Result<Url, Problem> {
        Url::parse(next).ok().filter(|url| url.origin() == self.address.server.origin()).ok_or_else(|| {
            Code::RawValuesExposed
                .error(format!("{} says that its results are at another address", self.address))
                .help("if it is behind a proxy, set `http-server.process-forwarded=true` on the coordinator")
        })
    }

    fn repeat(&self, request: impl Fn() -> RequestBuilder, gives_up: &dyn Fn() -> bool) -> Result<Bytes, Problem> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let TransientFailure(problem, asked) = match self.runtime.block_on(self.attempt(request()))? {
                Ok(body) => return Ok(body),
                Err(setback) => setback,
            };
            let wait = asked.unwrap_or(pause).max(FIRST_PAUSE);
            if gives_up() || start.elapsed().saturating_add(wait) > PATIENCE {
                return Err(problem);
            }
            std::thread::sleep(wait);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Result<Bytes, TransientFailure>, Problem> {
        let request = request.build().map_err(|_| {
            Code::InvalidPlace
                .error("the user's name or the token holds a character that HTTP forbids")
                .help("check them")
        })?;
        // A page is sent again until the next is asked for. A server that never answered is not waited for.
        let is_poll = request.method() == Method::GET;
        let broken = |cause: reqwest::Error| {
            let problem = unreached(&self.address, &cause.without_url());
            if is_poll { Ok(Err(TransientFailure(problem, None))) } else { Err(problem) }
        };
        let response = match self.client.execute(request).await {
            Ok(response) => response,
            Err(cause) => return broken(cause),
        };
        let refusal = Code::CannotConnect.error(format!("{} answered HTTP {}", self.address, response.status()));
        match response.status() {
            StatusCode::OK => response.bytes().await.map_or_else(broken, |body| {
                // A coordinator under load sends this, and has the page when it is asked again.
                let empty =
                    || Code::Internal.error(format!("{} gave an empty answer", self.address)).help("try again later");
                Ok(if body.is_empty() { Err(TransientFailure(empty(), None)) } else { Ok(body) })
            }),
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => {
                let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                Ok(Err(TransientFailure(refusal.help("try again later"), asked.map(Duration::from_secs))))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(refusal.help("check the user, and set TRINO_PASSWORD or TRINO_ACCESS_TOKEN"))
            }
            _ => Err(refusal.help("check that this is a Trino coordinator, and that it is still running")),
        }
    }
}

/// Trino reads it as ISO-8859-1, so only a gateway in front of it can take any other character.
fn basic(user: &str, password: &str) -> String {
    let login = format!("{user}:{password}");
    let latin1: Result<Vec<u8>, _> = login.chars().map(u8::try_from).collect();
    format!("Basic {}", BASE64_STANDARD.encode(latin1.unwrap_or(login.into_bytes())))
}

fn unreached(address: &Address, failure: &(dyn Error + 'static)) -> Problem {
    let cause = std::iter::successors(Some(failure), |&it| it.source()).last().unwrap_or(failure);
    Code::CannotConnect.error(format!("cannot reach {address}: {cause}")).help(match address.server.scheme() {
        "https" => "check the host and the port; `?sslrootcert=FILE` names a private authority",
        _ => "check the host and the port; `?ssl=true` turns TLS on",
    })
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_server_hears_of_a_query_while_its_page_is_being_written() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = server.local_addr().unwrap();
        let transport = Transport::open(&Address::parse(&format!("trino://tester@{host}/c/s")).unwrap()).unwrap();
        let next = transport.locate(&format!("http://{host}/next")).unwrap();
        let request = |_| BufReader::new(server.accept().unwrap().0).lines().next().unwrap().unwrap();
        let heard = transport.keeping_alive(&next, Duration::from_millis(10), || [1, 2].map(request));
        assert_eq!(heard, ["HEAD /next HTTP/1.1"; 2]);
    }
}
