//! `trino://USER:PASSWORD@HOST:PORT/CATALOG/SCHEMA`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bokashi_policy::{Code, Problem, parse_duration};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use bokashi_connector::variable;

const PARAMETERS: [&str; 7] = ["ssl", "sslrootcert", "access_token", "rules", "admins", "separate", "wait"];
const WAIT: Duration = Duration::from_secs(90);

/// What live masks must know of the cluster, and cannot ask it.
#[derive(Clone)]
pub(crate) struct LiveSettings {
    /// The file that its `security.config-file` names.
    pub rules: Option<PathBuf>,
    pub admins: BTreeSet<String>,
    /// The catalogs that cannot reach this one's data.
    pub separate: BTreeSet<String>,
    /// For the cluster to read a new file.
    pub wait: Duration,
}

#[derive(Clone)]
pub(super) enum Credential {
    Password(String),
    Token(String),
}

#[derive(Clone)]
pub struct Address {
    /// The coordinator's root.
    pub(super) server: Url,
    written_port: Option<u16>,
    pub(crate) user: Option<String>,
    pub(super) credential: Option<Credential>,
    pub(super) root_certificates: Option<PathBuf>,
    /// In lower case, as Trino holds all names. Either may be empty.
    pub(crate) catalog: String,
    pub(crate) schema: String,
    pub(crate) live: LiveSettings,
    /// The user whom the one who signs in impersonates.
    pub(super) acts_as: Option<String>,
}

fn malformed() -> Problem {
    Code::InvalidPlace
        .error("this is not a Trino place")
        .help("write trino://USER@HOST:PORT/CATALOG/SCHEMA, and percent-encode any of `@:/?#` in a password")
}

impl Address {
    /// Its errors do not quote the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Address, Problem> {
        let url = Url::parse(text).map_err(|_| malformed())?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let names = Vec::from_iter(url.path().split('/').filter(|it| !it.is_empty()).map(decoded));
        // A stray `@` is the end of a password, which would then print as a name.
        if names.len() > 2 || url[Position::BeforePath..].contains(['@', '#']) {
            return Err(malformed());
        }
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            let help = format!("the known ones are {}", PARAMETERS.join(", "));
            return Err(Code::InvalidPlace.error("the Trino URL has an unknown parameter").help(help));
        }
        let parameter = |name| url.query_pairs().find(|(it, _)| it == name).map(|(_, value)| value.into_owned());
        let written = (parameter("access_token").map(Credential::Token))
            .or(url.password().map(|it| Credential::Password(decoded(it))));
        let credential = (written.or(variable("TRINO_ACCESS_TOKEN").map(Credential::Token)))
            .or(variable("TRINO_PASSWORD").map(Credential::Password));
        let root_certificates = parameter("sslrootcert").map(PathBuf::from);
        let is_secure = match parameter("ssl").map(|it| it.to_lowercase().parse()).transpose() {
            Err(_) => {
                return Err(Code::InvalidPlace.error("`ssl` is neither `true` nor `false`").help("write one of them"));
            }
            Ok(Some(false)) if credential.is_some() => {
                return Err(Code::RawValuesExposed
                    .error("a password or a token goes to Trino only over TLS")
                    .help("leave out `ssl=false`, or the credential (TRINO_PASSWORD and TRINO_ACCESS_TOKEN count)"));
            }
            Ok(Some(is_secure)) => is_secure,
            Ok(None) => credential.is_some() || root_certificates.is_some() || matches!(url.port(), Some(443 | 8443)),
        };
        let (scheme, port) = if is_secure { ("https", 443) } else { ("http", 8080) };
        let server = format!("{scheme}://{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(port));
        let name = |at: usize| names.get(at).map(|it| it.to_lowercase()).unwrap_or_default();
        let list = |name| {
            let values = url.query_pairs().filter(|(it, _)| it == name);
            let each = values.flat_map(|(_, it)| Vec::from_iter(it.split(',').map(|it| it.trim().to_owned())));
            BTreeSet::from_iter(each.filter(|it| !it.is_empty()))
        };
        let wait = parameter("wait").map(|it| parse_duration(&it)).transpose().map_err(|_| {
            Code::InvalidPlace.error("`wait` is not a length of time").help("write it as `90s` or `5m`")
        })?;
        Ok(Address {
            live: LiveSettings {
                rules: parameter("rules").map(PathBuf::from),
                admins: list("admins"),
                separate: list("separate").iter().map(|it| it.to_lowercase()).collect(),
                wait: wait.unwrap_or(WAIT),
            },
            acts_as: None,
            server: Url::parse(&server).map_err(|_| malformed())?,
            written_port: url.port(),
            user: Some(decoded(url.username())).filter(|it| !it.is_empty()),
            credential,
            root_certificates,
            catalog: name(0),
            schema: name(1),
        })
    }

    pub(crate) fn seen_from(mut self, folder: &Path) -> Address {
        self.live.rules = self.live.rules.map(|it| folder.join(it));
        self
    }

    pub(crate) fn acting_as(&self, user: &str) -> Address {
        Address { acts_as: Some(user.into()), ..self.clone() }
    }

    pub(crate) fn has_credential(&self) -> bool {
        self.credential.is_some()
    }

    /// A URL without a credential may stand for one with, and so differ in its default port.
    pub(crate) fn is_same_cluster(&self, other: &Address) -> bool {
        (self.server.host(), self.written_port) == (other.server.host(), other.written_port)
            || self.server == other.server
    }

    pub(crate) fn require_schema(&self) -> Result<(), Problem> {
        match self.schema.is_empty() {
            true => {
                Err(Code::InvalidPlace.error(format!("{self} names no schema")).help("end it with /CATALOG/SCHEMA"))
            }
            false => Ok(()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.server.host_str(), self.server.port_or_known_default());
        write!(f, "trino://{}:{}", host.unwrap_or_default(), port.unwrap_or_default())?;
        [&self.catalog, &self.schema].iter().filter(|it| !it.is_empty()).try_for_each(|name| write!(f, "/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Address;

    #[test]
    fn a_credential_or_a_port_asks_for_tls() {
        for (url, server) in [
            ("trino://h/c/s", "http://h:8080/"),
            ("trino://u:p@h/c/s", "https://h/"),
            ("trino://H:8443", "https://h:8443/"),
            ("trino://[::1]:9/c?ssl=TRUE", "https://[::1]:9/"),
            ("trino://h:443?ssl=false", "http://h:443/"),
        ] {
            assert_eq!(Address::parse(url).map(|it| it.server.to_string()).ok().as_deref(), Some(server), "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn fuzz_a_password_never_prints(before in "[0-9a@:/?#%=&\\[ ]{0,4}", after in "[0-9a@:/?#%=&\\] ]{0,4}") {
            let shown = match Address::parse(&format!("trino://u:{before}secret{after}@h/c/s")) {
                Ok(address) => address.to_string(),
                Err(problem) => format!("{problem:?}"),
            };
            prop_assert!(!shown.contains("secret"), "{shown}");
        }
    }
}
