//! Replaces a small file in one step.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use bokashi_policy::{Code, Problem};

/// The file is written whole or not at all, and an old one keeps its permissions, and its owner if that is allowed.
pub fn save(path: &Path, text: &str) -> Result<(), Problem> {
    let write = || -> std::io::Result<()> {
        let (real, old) = (path.canonicalize().unwrap_or(path.into()), path.metadata().ok());
        // A device or a pipe cannot be replaced.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return std::fs::write(path, text);
        }
        let folder = real.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut new = tempfile::Builder::new().make_in(folder, |aside| File::create_new(aside))?;
        #[cfg(unix)]
        if let Some(old) = &old {
            use std::os::unix::fs::{MetadataExt, fchown};
            let give = |user| fchown(new.as_file(), user, Some(old.gid()));
            drop(give(Some(old.uid())).or_else(|_| give(None)));
        }
        old.into_iter().try_for_each(|old| new.as_file().set_permissions(old.permissions()))?;
        new.as_file_mut().write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        Ok(new.persist(real).map(drop)?)
    };
    write().map_err(|cause| {
        Code::CannotWrite
            .error(format!("cannot write {}: {cause}", path.display()))
            .help("check its folder, its permissions and the free space")
    })
}
