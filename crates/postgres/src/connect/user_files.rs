//! libpq's files in the user's home: passwords and services.

use std::fs;
use std::path::{Path, PathBuf};

use bokashi_policy::{Code, Problem};

use super::conninfo::{Conninfo, is_default_socket};
use bokashi_connector::variable;

pub(super) fn in_home(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(name)
}

/// From the first line of the password file that fits one server.
pub(super) fn password(server: &Conninfo) -> Option<String> {
    let path = server.get("passfile").map_or_else(|| in_home(".pgpass"), PathBuf::from);
    let text = fs::read_to_string(&path).ok().filter(|_| is_private(&path))?;
    let host = server.get("host").filter(|host| !is_default_socket(host)).unwrap_or("localhost");
    let wanted = [host, server.get("port").unwrap_or("5432"), server.database(), server.get("user")?];
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let mut fitting =
        lines.filter(|fields| fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted));
    fitting.find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// libpq ignores a password file that others can read.
fn is_private(path: &Path) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 == 0);
    #[cfg(not(unix))]
    return path.is_file();
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut rest) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = rest.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(rest.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

pub(super) fn service(name: &str) -> Result<Vec<(String, String)>, Problem> {
    let own = variable("PGSERVICEFILE").map_or_else(|| in_home(".pg_service.conf"), PathBuf::from);
    let system = variable("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf"));
    let section = |text: String| {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.find(|line| *line == format!("[{name}]"))?;
        let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        Some(pairs.map(|(name, value)| (name.trim().to_owned(), value.to_owned())).collect())
    };
    let found = [own].into_iter().chain(system).filter_map(|path| fs::read_to_string(path).ok()).find_map(section);
    found.ok_or_else(|| {
        Code::InvalidPlace
            .error(format!("there is no connection service `{name}`"))
            .help("define it in ~/.pg_service.conf")
    })
}
