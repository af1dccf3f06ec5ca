//! A connection as Snowflake's own tools keep it, in `connections.toml` or `config.toml`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bokashi_policy::{Code, Problem};
use serde_json::json;
use snowflake_connector_rs::{
    AuthConfig, ClientConfig, EndpointConfig, ExternalBrowserConfig, KeyPairConfig, PasswordConfig, QueryConfig,
    SessionConfig,
};
use toml::{Table, Value};

use bokashi_connector::variable;

/// The server's own timeout ends a statement sooner.
const PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);

struct Profile {
    name: String,
    settings: Table,
}

pub(super) fn config(name: &str) -> Result<ClientConfig, Problem> {
    let profile = Profile::find(name)?;
    profile.config().map_err(|problem| problem.within(format!("the connection `{}`", profile.name)))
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

    fn auth(&self) -> Result<AuthConfig, Problem> {
        let token = || match self.file(&["token_file_path"])? {
            Some(token) => Ok(token.trim().to_owned()),
            None => self.get("token").map_or_else(|| self.required("password"), Ok),
        };
        let authenticator = self.get("authenticator").unwrap_or("snowflake".into()).to_lowercase();
        let pem = self.get("private_key_raw").or(self.file(&["private_key_file", "private_key_path"])?);
        Ok(match (authenticator.as_str(), pem) {
            ("externalbrowser", _) => AuthConfig::external_browser(ExternalBrowserConfig::default()),
            ("oauth", _) => AuthConfig::oauth(token()?),
            ("programmatic_access_token", _) => AuthConfig::password(token()?),
            ("snowflake" | "snowflake_jwt", Some(pem)) => {
                AuthConfig::key_pair(match self.get("private_key_file_pwd").or(variable("PRIVATE_KEY_PASSPHRASE")) {
                    Some(passphrase) => KeyPairConfig::from_encrypted_pem(pem, passphrase),
                    None => KeyPairConfig::from_pem(pem),
                })
            }
            ("snowflake_jwt", None) => {
                return Err(Code::InvalidPlace.error("it has no `private_key_file`").help("add it"));
            }
            ("snowflake" | "username_password_mfa", _) => {
                let password = PasswordConfig::new(self.required("password")?);
                AuthConfig::password(self.get("passcode").into_iter().fold(password, PasswordConfig::with_passcode))
            }
            _ => {
                return Err(Code::InvalidPlace
                    .error("bokashi lacks its `authenticator`")
                    .help("use snowflake_jwt, programmatic_access_token, oauth or externalbrowser"));
            }
        })
    }

    fn endpoint(&self) -> Result<EndpointConfig, Problem> {
        let Some(host) = self.get("host") else { return Ok(EndpointConfig::AccountDefault) };
        let (protocol, port) =
            (self.get("protocol").unwrap_or("https".into()), self.get("port").unwrap_or("443".into()));
        if protocol != "https" && !["localhost", "127.0.0.1"].contains(&host.as_str()) {
            return Err(Code::RawValuesExposed
                .error("its `protocol` would send credentials unencrypted")
                .help("use https"));
        }
        let url = url::Url::parse(&format!("{protocol}://{host}:{port}"));
        url.map(EndpointConfig::custom_base_url)
            .map_err(|_| Code::InvalidPlace.error("its `host` or `port` is not valid"))
    }

    fn config(&self) -> Result<ClientConfig, Problem> {
        let mut session = SessionConfig::new()
            .with_session_parameter("QUOTED_IDENTIFIERS_IGNORE_CASE", json!(false))
            .with_session_parameter("AUTOCOMMIT", json!(true))
            .with_session_parameter("ROWS_PER_RESULTSET", json!(0))
            .with_session_parameter("TIMEZONE", json!("UTC"))
            .with_session_parameter("QUERY_TAG", json!("bokashi"));
        session = self.get("role").into_iter().fold(session, SessionConfig::with_role);
        session = self.get("warehouse").into_iter().fold(session, SessionConfig::with_warehouse);
        Ok(ClientConfig::new(self.required("user")?, self.required("account")?, self.auth()?)
            .with_session(session)
            .with_query(QueryConfig::new().with_query_response_timeout(PATIENCE))
            .with_endpoint(self.endpoint()?))
    }
}
