//! Connection parameters: the URL's, then a service's, then the `PG*` variables', then defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use bokashi_policy::{Code, Problem};
use percent_encoding::percent_decode_str;

use super::user_files;
use bokashi_connector::variable;

/// The parameters that are understood, and their variables.
const PARAMETERS: [(&str, &str); 17] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// Ignoring one of these would make a connection less safe than the user asked.
const UNSUPPORTED_VARIABLES: [&str; 4] = ["PGSSLCRL", "PGSSLCRLDIR", "PGREQUIREAUTH", "PGREQUIREPEER"];
/// Where Debian's and Red Hat's builds put the socket, and where the others do.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// It prints without its password.
#[derive(Clone)]
pub struct Conninfo(BTreeMap<&'static str, String>);

impl Conninfo {
    pub fn parse(url: &str) -> Result<Conninfo, Problem> {
        let mut info = Conninfo(BTreeMap::new());
        for (name, value) in url_parameters(url)? {
            info.default_to(&name, value)?;
        }
        if let Some(service) = info.get("service").map(String::from).or_else(|| variable("PGSERVICE")) {
            user_files::service(&service)?.into_iter().try_for_each(|(name, value)| info.default_to(&name, value))?;
        }
        for (name, value) in PARAMETERS.into_iter().filter_map(|(name, from)| Some((name, variable(from)?))) {
            info.default_to(name, value)?;
        }
        if let Some(name) = UNSUPPORTED_VARIABLES.into_iter().find(|name| variable(name).is_some()) {
            return Err(Code::InvalidPlace.error(format!("bokashi cannot honour {name}")).help("unset it"));
        }
        info.default_to("user", whoami::username().unwrap_or_default())?;
        info.default_to("dbname", info.get("user").unwrap_or_default().into())?;
        info.default_to("application_name", "bokashi".into())?;
        Ok(info)
    }

    /// From the URL alone, less whatever could prove who this process is.
    pub fn without_credentials(url: &str) -> Result<Conninfo, Problem> {
        // An empty path names no file, where a missing one would mean the usual file.
        let mut info = Conninfo(["passfile", "sslcert", "sslkey"].map(|name| (name, String::new())).into());
        for (name, value) in url_parameters(url)?.into_iter().filter(|(name, _)| name != "user" && name != "password") {
            info.default_to(&name, value)?;
        }
        if info.get("dbname").is_none() || info.get("service").is_some() {
            return Err(Code::InvalidPlace
                .error("`serve` reads neither PG* variables nor services")
                .help("write the host and the database in the URL"));
        }
        info.default_to("application_name", "bokashi".into())?;
        Ok(info)
    }

    pub(super) fn with(&self, name: &'static str, value: &str) -> Conninfo {
        let mut info = self.clone();
        info.0.insert(name, value.into());
        info
    }

    pub fn user(&self) -> &str {
        self.get("user").unwrap_or_default()
    }

    fn default_to(&mut self, name: &str, value: String) -> Result<(), Problem> {
        let known = PARAMETERS.map(|(name, _)| name);
        // The name is not shown: it may be the rest of a password that holds `?` or `&`.
        let unknown =
            || Code::InvalidPlace.error("the URL or service has an unknown connection parameter").suggest(name, known);
        let name = known.into_iter().find(|candidate| *candidate == name).ok_or_else(unknown)?;
        if !value.is_empty() {
            self.0.entry(name).or_insert(value);
        }
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn database(&self) -> &str {
        self.get("dbname").unwrap_or_default()
    }

    /// As far as the names tell.
    pub fn is_same_database(&self, other: &Conninfo) -> bool {
        let address =
            |info: &Conninfo| ["host", "hostaddr", "port", "dbname"].map(|name| info.get(name).map(String::from));
        self.servers().iter().map(address).eq(other.servers().iter().map(address))
    }

    /// The same server and login, for another database.
    pub(crate) fn with_database(&self, name: &str) -> Conninfo {
        let mut info = self.clone();
        // A line of .pgpass for this database then serves its siblings too.
        info.0.extend(self.password().map(|password| ("password", password)));
        info.0.insert("dbname", name.into());
        info
    }

    pub(super) fn password(&self) -> Option<String> {
        self.get("password").map(String::from).or_else(|| user_files::password(self))
    }

    /// One for each server to try, in order.
    pub(super) fn servers(&self) -> Vec<Conninfo> {
        let list = |name| self.get(name).unwrap_or_default().split(',').collect::<Vec<_>>();
        let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let server = |index: usize| {
            let pick = |list: &[&str]| list.get(index).filter(|item| !item.is_empty()).map(|item| item.to_string());
            let port = pick(&ports)
                .or(self.get("port").filter(|_| ports.len() == 1).map(String::from))
                .unwrap_or("5432".into());
            let host = pick(&hosts).or(pick(&addresses)).unwrap_or_else(|| default_host(&port).into());
            let mut info = self.clone();
            info.0.remove("hostaddr");
            info.0.extend(
                [("host", host), ("port", port)].into_iter().chain(pick(&addresses).map(|it| ("hostaddr", it))),
            );
            info
        };
        (0..hosts.len().max(addresses.len())).map(server).collect()
    }

    /// Points a libpq program at the same place, without a password on its command line.
    pub(crate) fn export_to(&self, command: &mut std::process::Command) {
        for (name, variable) in PARAMETERS {
            match self.get(name).filter(|_| name != "service") {
                Some(value) => command.env(variable, value),
                None => command.env_remove(variable),
            };
        }
        command.envs(self.password().map(|password| ("PGPASSWORD", password)));
        let options = self.get("options").unwrap_or_default();
        command.env("PGOPTIONS", format!("{options} -c standard_conforming_strings=on"));
    }
}

impl fmt::Display for Conninfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |name| self.get(name).unwrap_or_default();
        write!(f, "postgres://{}@{}", part("user"), part("host").replace('/', "%2F"))?;
        self.get("port").iter().try_for_each(|port| write!(f, ":{port}"))?;
        write!(f, "/{}", self.database())
    }
}

fn default_host(port: &str) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(if cfg!(unix) { SOCKET_FOLDERS[0] } else { "localhost" })
}

pub(super) fn is_default_socket(host: &str) -> bool {
    SOCKET_FOLDERS.contains(&host)
}

/// The query's parameters come first, as they win. No error quotes the URL.
fn url_parameters(url: &str) -> Result<Vec<(String, String)>, Problem> {
    let malformed = || {
        Code::InvalidPlace
            .error("the URL is malformed")
            .help("write postgres://user:password@host:port/database, with %-escapes for @ / ? & in a part")
    };
    let rest = url.split_once("://").ok_or_else(malformed)?.1;
    let (login, rest) = match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers
        .split(',')
        .map(|server| match server.strip_prefix('[').and_then(|it| it.split_once(']')) {
            Some((address, port)) => (address, port.trim_start_matches(':')),
            None => server.split_once(':').unwrap_or((server, "")),
        })
        .unzip();
    // Each means that a password with `@` or `/` in it has been taken for a host, a port or a database.
    if login.contains("password=")
        || database.contains('@')
        || !ports.concat().bytes().all(|byte| byte.is_ascii_digit())
    {
        return Err(malformed());
    }
    let (hosts, ports) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
    let in_query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let in_place = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let decode = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let pairs =
        in_query.chain(in_place.map(Some)).map(|pair| pair.and_then(|(name, value)| decode(name).zip(decode(value))));
    pairs.collect::<Option<_>>().ok_or_else(malformed)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PART: &str = r"[0-9a山@:/?#%=&,\[\] ]{0,5}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_escaped_parts_read_back(user in PART, password in PART, database in PART) {
            let [u, p, d] = [&user, &password, &database].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            let found = BTreeMap::from_iter(url_parameters(&format!("postgres://{u}:{p}@[::1]:9,h/{d}")).unwrap());
            let parts = ["user", "password", "dbname", "host", "port"].map(|name| &*found[name]);
            prop_assert_eq!(parts, [&user, &password, &database, "::1,h", "9,"]);
        }

        #[test]
        fn fuzz_a_password_never_prints(before in PART, after in PART, is_in_query: bool) {
            let url = match is_in_query {
                true => format!("postgres://h?password={before}secret{after}"),
                false => format!("postgres://u:{before}secret{after}@h/d"),
            };
            let shown = match Conninfo::parse(&url) {
                Ok(info) => String::from_iter(info.servers().iter().map(Conninfo::to_string)),
                Err(problem) => format!("{problem:?}"),
            };
            prop_assert!(!shown.contains("secret"), "{shown}");
        }
    }
}
