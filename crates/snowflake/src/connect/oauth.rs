//! Gets an access token from an OAuth server: Snowflake's own, or another.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;
use uuid::Uuid;

use super::browser::Callback;
use super::http::{Http, Retry};
use super::{Account, Failure};

pub(super) struct OAuthClient {
    pub id: String,
    pub secret: String,
    pub token_url: Url,
    pub scope: Option<String>,
    /// For a person: the page on which they agree, and where that sends their browser.
    pub consent: Option<[Url; 2]>,
}

#[derive(Deserialize)]
pub(super) struct OAuthTokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
}

impl OAuthClient {
    pub fn refreshed(&self, http: &Http, token: &str) -> Result<OAuthTokens, Failure> {
        self.exchange(http, &[("grant_type", "refresh_token"), ("refresh_token", token)])
    }

    pub fn authorized(&self, http: &Http, account: &Account) -> Result<OAuthTokens, Failure> {
        let scope = self.scope.as_deref().map(|it| ("scope", it));
        let Some([mut page, mut back]) = self.consent.clone() else {
            return self
                .exchange(http, &Vec::from_iter([("grant_type", "client_credentials")].into_iter().chain(scope)));
        };
        let callback = Callback::listen(back.port().unwrap_or(0))?;
        back.set_port(Some(callback.port)).map_err(|()| Failure::other("its `oauth_redirect_uri` is not valid"))?;
        let (state, verifier) = (Uuid::new_v4().to_string(), format!("{}{}", Uuid::new_v4(), Uuid::new_v4()));
        let (challenge, back) =
            (BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)), back.as_str().trim_end_matches('/'));
        let asked = [("response_type", "code"), ("client_id", &self.id), ("redirect_uri", back), ("state", &state)];
        let proof = [("code_challenge", &*challenge), ("code_challenge_method", "S256")];
        page.query_pairs_mut().extend_pairs(asked).extend_pairs(proof).extend_pairs(scope);
        let fields = callback.after_visit(&page, &account.url, &["code", "error"])?;
        let code = fields.get("code").filter(|_| fields.get("state") == Some(&state));
        let code = code.ok_or_else(|| Failure::rejected("the OAuth server gave no code for this request", None))?;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", back),
            ("code_verifier", &verifier),
        ];
        self.exchange(http, &form)
    }

    fn exchange(&self, http: &Http, form: &[(&str, &str)]) -> Result<OAuthTokens, Failure> {
        let request = |_| http.client.post(self.token_url.clone()).basic_auth(&self.id, Some(&self.secret)).form(form);
        http.json(Retry::IfAnswered, request)
            .map_err(|it| Failure::rejected(it.message, Some("check the `oauth_` keys")))
    }
}
