//! `my.cnf`, as the `mysql` client reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bokashi_connector::variable;
use bokashi_policy::{Code, Problem};

const GROUPS: [&str; 6] = ["client", "client-server", "client-mariadb", "mysql", "mariadb-client", "bokashi"];
/// The client's own limit on includes.
const DEEPEST: usize = 10;

/// By their names, with `-` for `_`. One that is only named has no value.
pub(super) type Options = BTreeMap<String, Option<String>>;

/// A later file overrides an earlier one. `only` takes the place of them all.
pub(super) fn read(only: Option<&str>) -> Result<Options, Problem> {
    let mut options = Options::new();
    if let Some(file) = only {
        return add_file(file.as_ref(), 0, &mut options).map(|()| options);
    }
    let own = [("MYSQL_HOME", "my.cnf"), ("MARIADB_HOME", "my.cnf"), ("HOME", ".my.cnf")];
    let own = own.into_iter().filter_map(|(folder, name)| Some(Path::new(&variable(folder)?).join(name)));
    for file in ["/etc/my.cnf", "/etc/mysql/my.cnf"].map(PathBuf::from).into_iter().chain(own) {
        add_if_readable(&file, 0, &mut options)?;
    }
    Ok(options)
}

fn add_if_readable(file: &Path, depth: usize, options: &mut Options) -> Result<(), Problem> {
    if file.is_file() && std::fs::File::open(file).is_ok() { add_file(file, depth, options) } else { Ok(()) }
}

fn add_file(file: &Path, depth: usize, options: &mut Options) -> Result<(), Problem> {
    let refusal = |cause: &dyn std::fmt::Display| Code::CannotRead.error(format!("{}: {cause}", file.display()));
    let bytes = std::fs::read(file).map_err(|cause| refusal(&cause).help("check its path and its permissions"))?;
    if is_open_to_all(file) {
        return Err(refusal(&"anyone may write this option file").help("run `chmod go-w` on it"));
    }
    if depth > DEEPEST {
        return Err(refusal(&"its includes go round in a circle").help("remove one"));
    }
    let mut is_wanted = false;
    for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(folder) = line.strip_prefix("!includedir") {
            let mut files = Vec::from_iter(std::fs::read_dir(folder.trim()).into_iter().flatten().flatten());
            files.sort_by_key(std::fs::DirEntry::file_name);
            for path in files.iter().map(|it| it.path()).filter(|it| it.extension().is_some_and(|it| it == "cnf")) {
                add_if_readable(&path, depth + 1, options)?;
            }
        } else if let Some(included) = line.strip_prefix("!include") {
            add_if_readable(included.trim().as_ref(), depth + 1, options)?;
        } else if let Some(group) = line.strip_prefix('[') {
            let name = group.split(']').next().unwrap_or_default().trim();
            is_wanted = GROUPS.iter().any(|it| it.eq_ignore_ascii_case(name));
        } else if is_wanted && !line.is_empty() && !line.starts_with(['#', ';']) {
            let line = without_comment(line);
            let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value)));
            set(options, name, value.map(|it| unquoted(it.trim())));
        }
    }
    Ok(())
}

/// `skip-ssl` is `ssl = 0`, and `loose-` only tells other programs not to mind an option.
pub(super) fn set(options: &mut Options, name: &str, value: Option<String>) {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    let name = name.trim_start_matches("loose-");
    match name.strip_prefix("skip-").or(name.strip_prefix("disable-")) {
        Some(name) => options.insert(name.into(), Some("0".into())),
        None => options.insert(name.into(), value),
    };
}

#[cfg(unix)]
fn is_open_to_all(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o002 != 0)
}

#[cfg(not(unix))]
fn is_open_to_all(_: &Path) -> bool {
    false
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, c) in line.char_indices() {
        match (c, quote) {
            ('#', None) => return &line[..at],
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && c == '\\' && !is_escaped;
    }
    line
}

fn unquoted(value: &str) -> String {
    let inside = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let (mut text, mut rest) = (String::new(), inside.unwrap_or(value).chars());
    while let Some(c) = rest.next() {
        match (c == '\\').then(|| rest.next()).flatten() {
            None => text.push(c),
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some('r') => text.push('\r'),
            Some('b') => text.push('\x08'),
            Some('s') => text.push(' '),
            Some(escaped @ ('\\' | '"' | '\'')) => text.push(escaped),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}
