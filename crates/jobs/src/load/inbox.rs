//! The local files of a load, before and after it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bokashi_connector::real_path;
use bokashi_policy::{Code, Load, Name, Pattern, Problem};
use sha2::{Digest, Sha256};

/// A file as it was when the load began.
pub struct Input {
    pub path: PathBuf,
    pub digest: String,
    stamp: Option<(u64, SystemTime)>,
}

/// The files that match the load's pattern, by name.
pub fn matching(rules: &Load, folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let Some(written) = rules.files.as_ref().filter(|written| !written.starts_with('@')) else { return Ok(Vec::new()) };
    let (within, name) =
        written.rsplit_once('/').map_or(("", &**written), |(_, name)| (&written[..written.len() - name.len()], name));
    if within.contains('*') {
        return Err(Code::InvalidArgument
            .error(format!("`{written}` has a wildcard in a folder's name"))
            .help("name one folder"));
    }
    let (folder, pattern) = (folder.join(within), Pattern::parse(name)?);
    let entries = match fs::read_dir(Path::new(".").join(&folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|cause| unreadable(&folder, cause))?,
    };
    // `~$` starts the lock file of an open workbook.
    let fits = |name: &str| !name.starts_with('.') && !name.starts_with("~$") && pattern.matches(&Name::new(name));
    let names = entries.iter().map(|entry| entry.file_name()).filter(|name| fits(&name.to_string_lossy()));
    let mut paths = Vec::from_iter(names.map(|name| folder.join(name)).filter(|path| path.is_file()));
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path, cause: io::Error) -> Problem {
    Code::CannotRead.error(format!("cannot read {}: {cause}", path.display())).help("check its name and permissions")
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    path.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
}

impl Input {
    pub fn of(path: PathBuf) -> Result<Input, Problem> {
        if path.exists() && !path.is_file() {
            return Err(Code::CannotRead
                .error(format!("{} is not a file", path.display()))
                .help("name the files themselves"));
        }
        let (stamp, mut digest, mut block) = (stamp(&path), Sha256::new(), vec![0; 1 << 18]);
        let mut file = File::open(&path).map_err(|cause| unreadable(&path, cause))?;
        while let length @ 1.. = file.read(&mut block).map_err(|cause| unreadable(&path, cause))? {
            digest.update(&block[..length]);
        }
        Ok(Input { path, digest: const_hex::encode(digest.finalize()), stamp })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Another load of the same file may have purged it.
    pub fn has_changed(&self) -> bool {
        self.path.exists() && stamp(&self.path) != self.stamp
    }

    pub fn is_among(&self, paths: &[PathBuf]) -> bool {
        paths.iter().any(|path| real_path(path) == real_path(&self.path))
    }

    pub fn purge(&self, partly_read: &[PathBuf]) -> Result<(), Problem> {
        let kept = |reason: &dyn std::fmt::Display| {
            Code::NotCleanedUp.warning(format!("{} is loaded, and not purged: {reason}", self.path.display()))
        };
        if self.has_changed() {
            return Err(kept(&"it has changed since").help("load it again"));
        }
        if partly_read.contains(&self.path) {
            return Err(kept(&"what was left out may be rows").help("look at it, and remove it by hand"));
        }
        match fs::remove_file(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(kept(&cause).help("remove it by hand")),
            _ => Ok(()),
        }
    }
}
