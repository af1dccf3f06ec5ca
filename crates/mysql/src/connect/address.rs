//! A URL, filled in from the option files and the environment.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bokashi_connector::variable;
use bokashi_policy::{Code, Problem, listed};
use mysql::{ClientIdentity, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::option_files::{self, Options};

const PARAMETERS: [&str; 9] = [
    "ssl-mode",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "socket",
    "connect-timeout",
    "enable-cleartext-plugin",
    "server-public-key-path",
    "defaults-file",
];
/// To pass over one of these would trust a server that the client would not.
const UNSUPPORTED: [&str; 5] = ["ssl-capath", "ssl-crl", "ssl-crlpath", "ssl-fp", "ssl-fplist"];
const USUAL_SOCKETS: [&str; 3] = ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock"];
/// The protocol's own limit on a row.
const LARGEST_PACKET: usize = 1 << 30;

#[derive(Clone)]
pub(crate) struct Address {
    host: String,
    port: u16,
    socket: Option<String>,
    pub user: String,
    password: Option<String>,
    pub database: String,
    pub(super) tls: Tls,
    pub(super) timeout: Duration,
    options: Options,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tls {
    Disabled,
    Preferred,
    Required,
    /// The driver also trusts the public authorities, so the server's name is always checked.
    Verified,
}

/// It never quotes the URL, any part of which may be a misplaced password.
fn invalid(cause: &str) -> Problem {
    Code::InvalidPlace
        .error(format!("the MySQL URL {cause}"))
        .help("write mysql://USER@HOST:PORT/DATABASE, with any `/`, `?`, `#` or `@` of a password percent-encoded")
}

fn decoded(part: &str) -> Option<String> {
    Some(percent_decode_str(part).decode_utf8_lossy().into_owned()).filter(|it| !it.is_empty())
}

fn is_on(options: &Options, name: &str) -> Option<bool> {
    let value = options.get(name)?.as_deref().unwrap_or("1");
    Some(!["0", "off", "false"].iter().any(|it| it.eq_ignore_ascii_case(value)))
}

fn value(options: &Options, name: &str) -> Option<String> {
    options.get(name)?.clone().filter(|it| !it.is_empty())
}

impl Tls {
    fn of(options: &Options) -> Result<Tls, Problem> {
        if let Some(name) = UNSUPPORTED.into_iter().find(|name| value(options, name).is_some()) {
            let problem = Code::Unsupported.error(format!("bokashi cannot honour the option `{name}`"));
            return Err(problem.help(format!("use `ssl-ca`, and put `{name}=` under `[bokashi]` in ~/.my.cnf")));
        }
        let verifies = is_on(options, "ssl-verify-server-cert").unwrap_or(value(options, "ssl-ca").is_some());
        Ok(match value(options, "ssl-mode").map(|it| it.to_ascii_lowercase().replace('-', "_")).as_deref() {
            Some("disabled") => Tls::Disabled,
            Some("preferred") => Tls::Preferred,
            Some("required") => Tls::Required,
            Some("verify_ca" | "verify_identity") => Tls::Verified,
            Some(_) => {
                return Err(Code::InvalidPlace
                    .error("the `ssl-mode` is unknown")
                    .help("the choices are DISABLED, PREFERRED, REQUIRED, VERIFY_CA and VERIFY_IDENTITY"));
            }
            None if is_on(options, "ssl") == Some(false) => Tls::Disabled,
            None if verifies => Tls::Verified,
            None if is_on(options, "ssl") == Some(true)
                || ["ssl-ca", "ssl-cert"].iter().any(|it| value(options, it).is_some()) =>
            {
                Tls::Required
            }
            None => Tls::Preferred,
        })
    }
}

impl Address {
    pub fn parse(text: &str) -> Result<Address, Problem> {
        let url = Url::parse(text).map_err(|_| invalid("is malformed"))?;
        let has_stray_password = url.path().contains('@') || url.query().is_some_and(|it| it.contains('@'));
        if url.fragment().is_some() || has_stray_password || url.path().matches('/').count() > 1 {
            return Err(invalid("is malformed"));
        }
        let mut given = Options::new();
        url.query_pairs().for_each(|(name, value)| option_files::set(&mut given, &name, Some(value.into())));
        if given.keys().any(|name| !PARAMETERS.contains(&name.as_str())) {
            return Err(invalid("has an unknown parameter").help(format!("the choices are {}", listed(PARAMETERS))));
        }
        let mut options = option_files::read(value(&given, "defaults-file").as_deref())?;
        let names_socket = given.contains_key("socket");
        options.extend(given);

        let setting = |name: &str, fallback: &str| value(&options, name).or_else(|| variable(fallback));
        let host = match url.host() {
            Some(Host::Ipv6(address)) => Some(address.to_string()),
            host => host.and_then(|it| decoded(&it.to_string())),
        };
        let host = host.or_else(|| setting("host", "MYSQL_HOST")).unwrap_or("localhost".into());
        let port = setting("port", "MYSQL_TCP_PORT").map(|it| it.parse()).filter(|_| url.port().is_none()).transpose();
        let port = port.map_err(|_| Code::InvalidPlace.error("the option `port` is no number").help("correct it"))?;
        let is_tcp =
            url.port().is_some() || value(&options, "protocol").is_some_and(|it| it.eq_ignore_ascii_case("tcp"));
        let usual = || USUAL_SOCKETS.into_iter().find(|it| Path::new(it).exists()).map(String::from);
        let has_socket = names_socket || (host == "localhost" && !is_tcp);
        let timeout = value(&options, "connect-timeout").and_then(|it| it.parse().ok()).filter(|it| *it > 0);
        Ok(Address {
            socket: has_socket.then(|| setting("socket", "MYSQL_UNIX_PORT").or_else(usual)).flatten(),
            host,
            port: url.port().or(port).unwrap_or(3306),
            user: decoded(url.username()).or(value(&options, "user")).or(whoami::username().ok()).unwrap_or_default(),
            password: url.password().and_then(decoded).or_else(|| setting("password", "MYSQL_PWD")),
            database: decoded(url.path().trim_start_matches('/')).ok_or_else(|| invalid("names no database"))?,
            tls: Tls::of(&options)?,
            timeout: Duration::from_secs(timeout.unwrap_or(30)),
            options,
        })
    }

    pub fn used_by(&self, user: &str, password: &str) -> Address {
        Address { user: user.into(), password: Some(password.into()), ..self.clone() }
    }

    /// As far as the names tell. A copy also asks the servers.
    pub fn is_same_database(&self, other: &Address) -> bool {
        let host = |it: &Address| match it.host.to_ascii_lowercase() {
            name if ["127.0.0.1", "::1"].contains(&name.as_str()) => "localhost".into(),
            name => name,
        };
        let sockets_agree = self.socket.is_none() || other.socket.is_none() || self.socket == other.socket;
        (host(self), self.port, &self.database) == (host(other), other.port, &other.database) && sockets_agree
    }

    /// No handler of local files is ever set, so a server that asks for one gets nothing.
    pub(super) fn driver_options(&self, uses_tls: bool) -> Result<OptsBuilder, Problem> {
        let file = |name: &str| match value(&self.options, name).map(PathBuf::from) {
            Some(path) if std::fs::File::open(&path).is_err() => Err(Code::CannotRead
                .error(format!("cannot read {}, which `{name}` names", path.display()))
                .help("check its path and its permissions")),
            path => Ok(path),
        };
        let (certificate, key) = (file("ssl-cert")?, file("ssl-key")?);
        let identity = certificate.map(|it| ClientIdentity::new(it.clone(), key.unwrap_or(it)));
        let tls = SslOpts::default()
            .with_root_cert_path(file("ssl-ca")?)
            .with_client_identity(identity)
            .with_danger_accept_invalid_certs(self.tls != Tls::Verified);
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        // That plugin sends the password as it is.
        let is_private = self.socket.is_some() || (uses_tls && self.tls != Tls::Preferred);
        Ok(OptsBuilder::new()
            .ip_or_hostname(Some(host))
            .tcp_port(self.port)
            .socket(self.socket.clone())
            .prefer_socket(false)
            .user(Some(&self.user))
            .pass(self.password.clone())
            .ssl_opts((uses_tls && self.socket.is_none()).then_some(tls))
            .server_key_path(file("server-public-key-path")?)
            .enable_cleartext_plugin(is_private && is_on(&self.options, "enable-cleartext-plugin") == Some(true))
            .tcp_connect_timeout(Some(self.timeout))
            .tcp_keepalive_time_ms(Some(30_000))
            .max_allowed_packet(Some(LARGEST_PACKET)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { user, host, port, database, .. } = self;
        match &self.socket {
            Some(socket) => write!(f, "mysql://{user}@localhost/{database}?socket={socket}"),
            None if host.contains(':') => write!(f, "mysql://{user}@[{host}]:{port}/{database}"),
            None => write!(f, "mysql://{user}@{host}:{port}/{database}"),
        }
    }
}
