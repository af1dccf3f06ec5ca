//! The ways in which a user proves who they are.

use std::sync::Mutex;

use aws_lc_rs::signature::RsaKeyPair;
use bokashi_connector::locked;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::browser::Callback;
use super::http::{Reply, Retry};
use super::login::{Login, Tokens};
use super::oauth::OAuthClient;
use super::token_cache::CachedToken;
use super::{Failure, key_pair};

pub(super) enum Credential {
    /// A passcode serves once.
    Password {
        password: String,
        passcode: Mutex<Option<String>>,
        keeps_token: bool,
    },
    KeyPair(Box<RsaKeyPair>),
    OAuthToken(String),
    /// A workload's OpenID Connect token.
    Workload(String),
    Browser {
        keeps_token: bool,
    },
    OAuth {
        client: Box<OAuthClient>,
        keeps_token: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SingleSignOn {
    sso_url: String,
    proof_key: String,
}

impl Login {
    pub(super) fn authenticate(&self) -> Result<Tokens, Failure> {
        let by_token = |kind: &str, token: &str| self.present(json!({ "AUTHENTICATOR": kind, "TOKEN": token }), None);
        let cached = |kind: &str, is_kept: &bool| CachedToken::of(&self.account, &self.user, kind, *is_kept);
        match &self.credential {
            Credential::KeyPair(key) => by_token("SNOWFLAKE_JWT", &key_pair::token(key, &self.account, &self.user)?),
            Credential::OAuthToken(token) => by_token("OAUTH", token),
            Credential::Workload(token) => {
                self.present(json!({ "AUTHENTICATOR": "WORKLOAD_IDENTITY", "PROVIDER": "OIDC", "TOKEN": token }), None)
            }
            Credential::Password { password, passcode, keeps_token } => {
                let asks = keeps_token.then_some("CLIENT_REQUEST_MFA_TOKEN");
                let again = |token| self.present(json!({ "PASSWORD": password, "TOKEN": token }), asks);
                let first = || {
                    let fields = match locked(passcode).take() {
                        Some(code) => {
                            json!({ "PASSWORD": password, "EXT_AUTHN_DUO_METHOD": "passcode", "PASSCODE": code })
                        }
                        None => json!({ "PASSWORD": password }),
                    };
                    self.present(fields, asks)
                };
                sparing_the_prompt(&cached("mfa", keeps_token), again, first)
            }
            Credential::Browser { keeps_token } => {
                let again = |token: String| by_token("ID_TOKEN", &token);
                sparing_the_prompt(&cached("id", keeps_token), again, || self.by_browser(*keeps_token))
            }
            Credential::OAuth { client, keeps_token } => {
                let with = |given: super::oauth::OAuthTokens| {
                    Ok(Tokens { for_next_time: given.refresh_token, ..by_token("OAUTH", &given.access_token)? })
                };
                let cache = cached(&format!("oauth {} {:?}", client.token_url, client.scope), keeps_token);
                let again = |token: String| with(client.refreshed(&self.http, &token)?);
                sparing_the_prompt(&cache, again, || with(client.authorized(&self.http, &self.account)?))
            }
        }
    }

    fn by_browser(&self, keeps_token: bool) -> Result<Tokens, Failure> {
        let (callback, account) = (Callback::listen(0)?, &self.account);
        let data = json!({
            "ACCOUNT_NAME": account.name,
            "LOGIN_NAME": self.user,
            "CLIENT_ENVIRONMENT": { "APPLICATION": "bokashi" },
            "AUTHENTICATOR": "EXTERNALBROWSER",
            "BROWSER_MODE_REDIRECT_PORT": callback.port.to_string(),
        });
        let request = |_| self.post("/session/authenticator-request").json(&json!({ "data": data }));
        let Reply { success, message, data, .. } = self.http.json::<Reply<Json>>(Retry::IfAnswered, request)?;
        let started = data.filter(|_| success).and_then(|it| serde_json::from_value(it).ok());
        let SingleSignOn { sso_url, proof_key } =
            started.ok_or_else(|| Failure::rejected(message.unwrap_or_default(), None))?;
        let page = sso_url.parse().map_err(|_| Failure::unexpected())?;
        let fields = callback.after_visit(&page, &account.url, &["token"])?;
        let may_keep = keeps_token && fields.get("consent").is_none_or(|it| it != "false");
        let proof = json!({ "AUTHENTICATOR": "EXTERNALBROWSER", "TOKEN": fields.get("token"), "PROOF_KEY": proof_key });
        self.present(proof, may_keep.then_some("CLIENT_STORE_TEMPORARY_CREDENTIAL"))
    }
}

/// Signs in `again` with the token that an earlier sign-in left, or else as the `first` time.
fn sparing_the_prompt(
    cache: &CachedToken,
    again: impl FnOnce(String) -> Result<Tokens, Failure>,
    first: impl FnOnce() -> Result<Tokens, Failure>,
) -> Result<Tokens, Failure> {
    let tokens = match cache.read().map(again) {
        Some(Err(failure)) if failure.is_wrong_credential() => {
            cache.forget();
            first()
        }
        outcome => outcome.unwrap_or_else(first),
    }?;
    tokens.for_next_time.iter().for_each(|token| _ = cache.keep(token));
    Ok(tokens)
}
