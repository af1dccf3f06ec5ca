//! A connection as Snowflake's own tools keep it, in `connections.toml` or `config.toml`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bokashi_connector::variable;
use bokashi_policy::{Code, Problem};
use toml::{Table, Value};
use url::Url;

use super::credential::Credential;
use super::http::Http;
use super::key_pair;
use super::login::Login;
use super::oauth::OAuthClient;

/// The OAuth client that every account has, for programs on a person's own machine.
const LOCAL_APPLICATION: &str = "LOCAL_APPLICATION";

struct Profile {
    name: String,
    settings: Table,
}

/// A connection without its user and their credential.
#[derive(Clone)]
pub(crate) struct Account {
    pub(super) url: Url,
    /// Without its region and its cloud.
    pub(super) name: String,
    pub role: Option<String>,
    pub warehouse: Option<String>,
}

impl Account {
    pub fn of(connection: &str) -> Result<Account, Problem> {
        Profile::read(connection, Profile::account)
    }

    /// Whatever the path is, the URL is this account's.
    pub(super) fn at(&self, path: &str) -> Url {
        self.url.join(path).ok().filter(|url| url.origin() == self.url.origin()).unwrap_or_else(|| self.url.clone())
    }
}

pub(super) fn login(connection: &str) -> Result<Login, Problem> {
    Profile::read(connection, |profile| {
        let account = profile.account()?;
        let credential = profile.credential(&account)?;
        // The token says who it is.
        let is_named =
            matches!(credential, Credential::Workload(_) | Credential::OAuth { .. } | Credential::OAuthToken(_));
        let user = if is_named { profile.get("user").unwrap_or_default() } else { profile.required("user")? };
        Ok(Login { http: Http::new()?, account, user, credential })
    })
}

fn encrypted(url: &str, keys: &str) -> Result<Url, Problem> {
    let url = Url::parse(url).map_err(|_| Code::InvalidPlace.error(format!("its {keys} is not valid")))?;
    match url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1")) {
        true => Ok(url),
        false => Err(Code::RawValuesExposed
            .error(format!("its {keys} would send credentials unencrypted"))
            .help("use https")),
    }
}

fn folder() -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default();
    let usual = match std::env::consts::OS {
        "macos" => home.join("Library/Application Support"),
        "windows" => home.join("AppData/Local"),
        _ => variable("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from),
    };
    let dotted = Some(home.join(".snowflake")).filter(|folder| folder.exists());
    variable("SNOWFLAKE_HOME").map(PathBuf::from).or(dotted).unwrap_or(usual.join("snowflake"))
}

fn read(path: &Path) -> Result<String, Problem> {
    std::fs::read_to_string(path)
        .map_err(|cause| Code::CannotRead.error(format!("cannot read {}: {cause}", path.display())))
}

/// Empty if there is no such file. The parser's message would quote the line, and so perhaps a password.
fn table_in(path: &Path) -> Result<Table, Problem> {
    let text = if path.exists() { read(path)? } else { String::new() };
    text.parse().map_err(|cause: toml::de::Error| {
        let line = 1 + text.bytes().take(cause.span().map_or(0, |span| span.start)).filter(|&it| it == b'\n').count();
        Code::InvalidPlace
            .error(format!("{}, line {line}, is not valid TOML", path.display()))
            .help("put text in quotes")
    })
}

impl Profile {
    fn read<T>(name: &str, part: impl FnOnce(&Profile) -> Result<T, Problem>) -> Result<T, Problem> {
        let profile = Profile::find(name)?;
        part(&profile).map_err(|problem| problem.within(format!("the connection `{}`", profile.name)))
    }

    fn find(name: &str) -> Result<Profile, Problem> {
        let (path, general) = (folder().join("connections.toml"), table_in(&folder().join("config.toml"))?);
        let mut all = general.get("connections").and_then(Value::as_table).cloned().unwrap_or_default();
        all.extend(table_in(&path)?);
        let name = (Some(name.to_owned()).filter(|name| !name.is_empty()))
            .or_else(|| variable("SNOWFLAKE_DEFAULT_CONNECTION_NAME"))
            .or_else(|| Some(general.get("default_connection_name")?.as_str()?.into()))
            .unwrap_or("default".into());
        let settings = all.get(&name).and_then(Value::as_table).cloned();
        let profile = Profile { name, settings: settings.clone().unwrap_or_default() };
        match settings.is_some() || profile.overriding("account").is_some() {
            true => Ok(profile),
            false => Err(Code::InvalidPlace
                .error(format!("{} has no connection `{}`", path.display(), profile.name))
                .help("add it, or set SNOWFLAKE_HOME to the folder of that file")
                .suggest(&profile.name, all.keys().map(String::as_str))),
        }
    }

    fn overriding(&self, key: &str) -> Option<String> {
        variable(&format!("SNOWFLAKE_CONNECTIONS_{}_{key}", self.name).to_uppercase())
    }

    fn get(&self, key: &str) -> Option<String> {
        let written = || self.settings.get(key).map(|value| value.as_str().map_or(value.to_string(), String::from));
        self.overriding(key).or_else(written).or_else(|| variable(&format!("SNOWFLAKE_{}", key.to_uppercase())))
    }

    fn required(&self, key: &str) -> Result<String, Problem> {
        self.get(key)
            .ok_or_else(|| Code::InvalidPlace.error(format!("it has no `{key}`")).help("add it to connections.toml"))
    }

    /// The text of the file that one of the keys names.
    fn file(&self, keys: &[&str]) -> Result<Option<String>, Problem> {
        let expand = |path: String| match path.strip_prefix("~/") {
            Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
            None => path.into(),
        };
        keys.iter().find_map(|key| self.get(key)).map(|path| read(&expand(path))).transpose()
    }

    fn account(&self) -> Result<Account, Problem> {
        let written = self.required("account")?;
        let name = written.split('.').next().unwrap_or_default().to_owned();
        let top = if written.contains(".cn-") { "cn" } else { "com" };
        let host = self.get("host").unwrap_or(format!("{}.snowflakecomputing.{top}", written.replace('_', "-")));
        let (protocol, port) =
            (self.get("protocol").unwrap_or("https".into()), self.get("port").unwrap_or("443".into()));
        let url = encrypted(&format!("{protocol}://{host}:{port}"), "`account`, `protocol`, `host` or `port`")?;
        Ok(Account { url, name, role: self.get("role"), warehouse: self.get("warehouse") })
    }

    fn credential(&self, account: &Account) -> Result<Credential, Problem> {
        let token = || match self.file(&["token_file_path"])? {
            Some(token) => Ok(token.trim().to_owned()),
            None => self.get("token").map_or_else(|| self.required("password"), Ok),
        };
        let allows = |key| self.get(key).is_none_or(|it| !it.eq_ignore_ascii_case("false"));
        let keeps_token = allows("client_store_temporary_credential");
        let authenticator = self.get("authenticator").unwrap_or("snowflake".into()).to_lowercase();
        let pem = self.get("private_key_raw").or(self.file(&["private_key_file", "private_key_path"])?);
        let is_oidc = self.get("workload_identity_provider").is_some_and(|it| it.eq_ignore_ascii_case("oidc"));
        Ok(match (authenticator.as_str(), pem) {
            ("externalbrowser", _) => Credential::Browser { keeps_token },
            ("oauth", _) => Credential::OAuthToken(token()?),
            ("oauth_client_credentials", _) => {
                Credential::OAuth { client: self.oauth(account, false)?, keeps_token: false }
            }
            ("oauth_authorization_code", _) => Credential::OAuth { client: self.oauth(account, true)?, keeps_token },
            ("workload_identity", _) if is_oidc => Credential::Workload(token()?),
            ("workload_identity", _) => {
                return Err(Code::Unsupported.error("bokashi asks no cloud who it is").help(
                    "set `workload_identity_provider = \"OIDC\"`, and give the platform's token by `token_file_path`",
                ));
            }
            ("programmatic_access_token", _) => {
                Credential::Password { password: token()?, passcode: Mutex::default(), keeps_token: false }
            }
            ("snowflake" | "snowflake_jwt", Some(pem)) => {
                let passphrase = self.get("private_key_file_pwd").or(variable("PRIVATE_KEY_PASSPHRASE"));
                Credential::KeyPair(key_pair::read(&pem, passphrase.as_deref())?.into())
            }
            ("snowflake_jwt", None) => {
                return Err(Code::InvalidPlace.error("it has no `private_key_file`").help("add it"));
            }
            ("snowflake" | "username_password_mfa", _) => Credential::Password {
                password: self.required("password")?,
                passcode: self.get("passcode").into(),
                keeps_token: keeps_token && allows("client_request_mfa_token"),
            },
            _ => {
                return Err(Code::InvalidPlace.error("bokashi lacks its `authenticator`").help(
                    "use snowflake_jwt, programmatic_access_token, externalbrowser, workload_identity or an OAuth one",
                ));
            }
        })
    }

    fn oauth(&self, account: &Account, is_for_person: bool) -> Result<Box<OAuthClient>, Problem> {
        let url = |key: &str, usual: Url| self.get(key).map_or(Ok(usual), |it| encrypted(&it, &format!("`{key}`")));
        let is_built_in = is_for_person && self.get("oauth_client_id").is_none();
        let part = |key| if is_built_in { Ok(LOCAL_APPLICATION.into()) } else { self.required(key) };
        let page = url("oauth_authorization_url", account.at("/oauth/authorize"))?;
        let back =
            encrypted(&self.get("oauth_redirect_uri").unwrap_or("http://127.0.0.1".into()), "`oauth_redirect_uri`")?;
        Ok(Box::new(OAuthClient {
            id: part("oauth_client_id")?,
            secret: part("oauth_client_secret")?,
            token_url: url("oauth_token_request_url", account.at("/oauth/token-request"))?,
            scope: self.get("oauth_scope").or(account.role.as_ref().map(|role| format!("session:role:{role}"))),
            consent: is_for_person.then_some([page, back]),
        }))
    }
}
