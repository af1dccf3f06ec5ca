//! A session's tokens: getting them, renewing them, and giving them up.

use std::sync::Mutex;
use std::time::Duration;

use bokashi_connector::locked;
use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, AUTHORIZATION};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::credential::Credential;
use super::http::{Http, Reply, Retry};
use super::{Account, Failure};

/// The session's token lasts an hour, and the master token gets another.
const TOKEN_EXPIRED: &str = "390112";
/// With these the session itself is gone, and so are its temporary tables.
const SESSION_GONE: [&str; 7] = ["390104", "390110", "390111", TOKEN_EXPIRED, "390113", "390114", "390115"];
const RENEWALS_FOR_A_REQUEST: usize = 8;

/// Who signs in where, and how.
pub(super) struct Login {
    pub http: Http,
    pub account: Account,
    pub user: String,
    pub credential: Credential,
}

pub(super) struct Tokens {
    pub session: String,
    pub master: String,
    /// One that spares the next sign-in its prompt.
    pub for_next_time: Option<String>,
}

/// One session of the server.
pub(super) struct ServerSession {
    pub http: Http,
    pub account: Account,
    tokens: Mutex<Tokens>,
}

fn with_token(request: RequestBuilder, token: &str) -> RequestBuilder {
    request.header(AUTHORIZATION, format!("Snowflake Token=\"{token}\""))
}

fn text(data: &Json, field: &str) -> Option<String> {
    data[field].as_str().filter(|it| !it.is_empty()).map(String::from)
}

impl Failure {
    pub(super) fn has_lost_session(&self) -> bool {
        SESSION_GONE.contains(&self.code.as_str())
    }
}

impl Login {
    pub fn open(&self) -> Result<ServerSession, Failure> {
        Ok(ServerSession {
            tokens: self.authenticate()?.into(),
            http: self.http.clone(),
            account: self.account.clone(),
        })
    }

    pub(super) fn post(&self, path: &str) -> RequestBuilder {
        self.http.client.post(self.account.at(path)).header(ACCEPT, "application/json")
    }

    /// `asks` is the parameter by which to ask for a token for the next time.
    pub(super) fn present(&self, mut data: Json, asks: Option<&str>) -> Result<Tokens, Failure> {
        let mut parameters = json!({
            "QUOTED_IDENTIFIERS_IGNORE_CASE": false,
            "AUTOCOMMIT": true,
            "ROWS_PER_RESULTSET": 0,
            "TIMEZONE": "UTC",
            "QUERY_TAG": "bokashi",
        });
        asks.iter().for_each(|name| parameters[*name] = true.into());
        (data["ACCOUNT_NAME"], data["LOGIN_NAME"]) = (json!(self.account.name), json!(self.user));
        data["SESSION_PARAMETERS"] = parameters;
        let (account, id) = (&self.account, Some(Uuid::new_v4().to_string()));
        let query = [("roleName", &account.role), ("warehouse", &account.warehouse), ("request_id", &id)];
        let send = |data: &Json| {
            let request = |_| self.post("/session/v1/login-request").query(&query).json(&json!({ "data": data }));
            self.http.json::<Reply<Json>>(Retry::IfAnswered, request)
        };
        let mut reply = send(&data)?;
        // The second factor is a push to the user's phone, for which the next request waits.
        for (step, method) in [("EXT_AUTHN_DUO_", "push"), ("EXT_AUTHN_SUCCESS", "push")] {
            if let Some(pending) =
                reply.data.as_ref().filter(|it| text(it, "nextAction").is_some_and(|it| it.starts_with(step)))
            {
                let mut body = json!({ "data": data, "inFlightCtx": pending["inFlightCtx"] });
                body["data"]["EXT_AUTHN_DUO_METHOD"] = method.into();
                reply = self
                    .http
                    .json(Retry::Never, |_| self.post("/session/v1/login-request").query(&query).json(&body))?;
            }
        }
        let given = reply.data.filter(|_| reply.success).unwrap_or_default();
        let for_next_time = text(&given, "idToken").or(text(&given, "mfaToken"));
        let message = reply.message.unwrap_or_default();
        let help = message.contains("MFA").then_some("give a `passcode`, or sign in with a key pair, which needs none");
        let session = text(&given, "token").ok_or_else(|| Failure::rejected(&message, help))?;
        Ok(Tokens { session, master: text(&given, "masterToken").unwrap_or_default(), for_next_time })
    }
}

impl ServerSession {
    /// Renews the token whenever it has expired, which leaves the session and its statements as they are.
    pub fn ask<T: DeserializeOwned>(
        &self,
        retry: Retry,
        request: impl Fn(u32) -> RequestBuilder,
    ) -> Result<Reply<T>, Failure> {
        let mut renewals = 0;
        loop {
            let token = locked(&self.tokens).session.clone();
            let signed = |attempts| with_token(request(attempts), &token).header(ACCEPT, "application/snowflake");
            let reply: Reply<T> = self.http.json(retry, signed)?;
            if reply.code.as_deref() != Some(TOKEN_EXPIRED)
                || renewals == RENEWALS_FOR_A_REQUEST
                || !self.renew(&token)?
            {
                return Ok(reply);
            }
            renewals += 1;
        }
    }

    /// Says whether there is a newer token than the `expired` one.
    fn renew(&self, expired: &str) -> Result<bool, Failure> {
        let mut tokens = locked(&self.tokens);
        if tokens.session != expired {
            return Ok(true);
        }
        let (body, id) = (json!({ "oldSessionToken": expired, "requestType": "RENEW" }), Uuid::new_v4().to_string());
        let request = |_| {
            let request = self.http.client.post(self.account.at("/session/token-request")).query(&[("requestId", &id)]);
            with_token(request, &tokens.master).header(ACCEPT, "application/json").json(&body)
        };
        let given = self.http.json::<Reply<Json>>(Retry::Always, request)?.data.unwrap_or_default();
        let Some(session) = text(&given, "sessionToken") else { return Ok(false) };
        (tokens.session, tokens.master) = (session, text(&given, "masterToken").unwrap_or(tokens.master.clone()));
        Ok(true)
    }
}

/// The server then drops the session's temporary tables and stages.
impl Drop for ServerSession {
    fn drop(&mut self) {
        let request = |_| {
            let request = self.http.client.post(self.account.at("/session")).query(&[("delete", "true")]);
            request.json(&json!({})).timeout(Duration::from_secs(5))
        };
        // A thread of the page's server may not wait for a request itself.
        std::thread::scope(|scope| drop(scope.spawn(|| self.ask::<Json>(Retry::Never, request)).join()));
    }
}
