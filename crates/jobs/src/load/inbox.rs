//! The files of a load, on a disk or in a bucket, before and after it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bokashi_load::{Entry, Kind, Storage, check_whole, is_url, real_path};
use bokashi_policy::{Code, Load, Name, Pattern, Problem};
use sha2::{Digest, Sha256};

/// A file as it was when the load began.
pub struct Input {
    pub path: PathBuf,
    pub digest: String,
    entry: Entry,
}

/// The files that match the load's pattern, by name. A bucket is not asked if none of the `named` files could be in it.
pub fn matching(rules: &Load, folder: &Path, named: &[PathBuf]) -> Result<Vec<PathBuf>, Problem> {
    let Some(written) = rules.files.as_ref().filter(|written| !written.starts_with('@')) else { return Ok(Vec::new()) };
    let (within, name) =
        written.rsplit_once('/').map_or(("", &**written), |(_, name)| (&written[..written.len() - name.len()], name));
    let is_in_bucket = is_url(within.as_ref());
    // The pattern is not shown, since a URL may hold a secret.
    let refuse = |cause: &str, help| Err(Code::InvalidArgument.error(format!("the load's `files` {cause}")).help(help));
    match () {
        () if !is_in_bucket && (written.contains("://") || written.starts_with("s3:")) => {
            return refuse("is a URL that cannot be read", "write s3://BUCKET/PREFIX/PATTERN, or a local path");
        }
        () if within.contains('*') => return refuse("has a wildcard in a folder's name", "name one folder"),
        () if name.is_empty() => return refuse("names a folder", "end it with a pattern, such as `*.csv`"),
        () => {}
    }
    if is_in_bucket && !named.is_empty() && !named.iter().any(|it| is_url(it)) {
        return Ok(Vec::new());
    }
    // Options would follow the pattern.
    Storage::of(written.as_ref())?;
    let (folder, pattern) = (if is_in_bucket { within.into() } else { folder.join(within) }, Pattern::parse(name)?);
    let storage = Storage::of(&folder)?;
    let names = match storage.names_in(&folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|cause| unreadable(&folder, cause))?,
    };
    // `~$` starts the lock file of an open workbook.
    let fits = |name: &str| !name.starts_with('.') && !name.starts_with("~$") && pattern.matches(&Name::new(name));
    let names = names.iter().filter(|name| fits(&name.to_string_lossy()));
    let mut paths = Vec::from_iter(names.map(|name| folder.join(name)).filter(|path| storage.is_file(path)));
    paths.sort();
    storage.checked(if named.is_empty() { check_whole(&storage, &folder).map(|()| paths) } else { Ok(paths) })
}

fn unreadable(path: &Path, cause: io::Error) -> Problem {
    Code::CannotRead.error(format!("cannot read {}: {cause}", path.display())).help("check its name and permissions")
}

impl Input {
    pub fn of(path: PathBuf) -> Result<Input, Problem> {
        let storage = Storage::of(&path)?;
        storage.checked(Input::read(&storage, path))
    }

    fn read(storage: &Storage, path: PathBuf) -> Result<Input, Problem> {
        let entry = storage.entry(&path).map_err(|cause| unreadable(&path, cause))?;
        if entry.kind != Kind::File {
            return Err(Code::CannotRead
                .error(format!("{} is not a file", path.display()))
                .help("name the files themselves"));
        }
        let (mut digest, mut block) = (Sha256::new(), vec![0; 1 << 18]);
        let mut file = storage.open(&path).map_err(|cause| unreadable(&path, cause))?;
        while let length @ 1.. = file.read(&mut block).map_err(|cause| unreadable(&path, cause))? {
            digest.update(&block[..length]);
        }
        Ok(Input { path, digest: const_hex::encode(digest.finalize()), entry })
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Another load of the same file may have purged it.
    pub fn has_changed(&self) -> Result<bool, Problem> {
        let storage = Storage::of(&self.path)?;
        storage.checked(Ok(storage.entry(&self.path).is_ok_and(|entry| entry != self.entry)))
    }

    pub fn is_among(&self, paths: &[PathBuf]) -> bool {
        paths.iter().any(|path| real_path(path) == real_path(&self.path))
    }

    pub fn purge(&self, partly_read: &[PathBuf]) -> Result<(), Problem> {
        let kept = |reason: &dyn std::fmt::Display| {
            Code::NotCleanedUp.warning(format!("{} is loaded, and not purged: {reason}", self.path.display()))
        };
        if self.has_changed().map_err(|problem| kept(&problem.message).help("remove it by hand"))? {
            return Err(kept(&"it has changed since").help("load it again"));
        }
        if partly_read.contains(&self.path) {
            return Err(kept(&"what was left out may be rows").help("look at it, and remove it by hand"));
        }
        match Storage::of(&self.path)?.remove(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(kept(&cause).help("remove it by hand")),
            _ => Ok(()),
        }
    }
}
