//! Replaces a folder in one step: its successor is assembled beside it, and the two trade places.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, getxattr, renameat_with};
use walkdir::{DirEntry, WalkDir};

use super::durable::sync_folder;
use super::publish::{Changes, INCOMPLETE};
use super::staging::StagingDir;

/// A failure has changed nothing. It is to be expected of a mount point, and of a folder that is not only a copy's.
pub(super) fn exchange(changes: &Changes) -> io::Result<()> {
    let folder = changes.folder;
    // The shell that ran the copy would be left in the removed folder.
    let parent = folder.parent().filter(|_| !std::env::current_dir().is_ok_and(|it| it.starts_with(folder)));
    let parent = parent.ok_or_else(unsuited)?;
    let beside = StagingDir::near(parent).map_err(|_| unsuited())?;
    let successor = beside.path().join("copy");

    let replaced = HashSet::<&Path>::from_iter(changes.paths().chain([Path::new(INCOMPLETE)]));
    let recorded = changes.record.files.keys().map(PathBuf::as_path);
    let own_folders = HashSet::<&Path>::from_iter(changes.paths().chain(recorded).flat_map(Path::ancestors));
    let mut seen = HashSet::new();
    for entry in contents(folder, changes.hidden) {
        let (entry, relative) = entry?;
        let metadata = entry.metadata()?;
        seen.insert(metadata.ino());
        match metadata.is_dir() {
            true if !own_folders.contains(&*relative) => return Err(unsuited()),
            true => create_like(&successor.join(relative), entry.path())?,
            // What is written through a link would not be part of the exchange.
            false if own_folders.contains(&*relative) && entry.path().is_dir() => return Err(unsuited()),
            false if replaced.contains(&*relative) => {}
            false => fs::hard_link(entry.path(), successor.join(relative))?,
        }
    }
    changes.place_in(&successor, |from, to| fs::hard_link(from, to))?;
    changes.remove_emptied_folders(&successor);
    renameat_with(CWD, &successor, CWD, folder, RenameFlags::EXCHANGE)?;
    sync_folder(parent);

    // Whatever someone saved there in the last moment follows.
    for (entry, relative) in contents(&successor, changes.hidden).flatten() {
        if entry.metadata().is_ok_and(|metadata| !seen.contains(&metadata.ino())) {
            let _ = fs::rename(entry.path(), folder.join(relative));
        }
    }
    Ok(())
}

fn unsuited() -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// The folder and all in it but the staging folder, each with its path within it.
fn contents(folder: &Path, hidden: &Path) -> impl Iterator<Item = io::Result<(DirEntry, PathBuf)>> {
    let entries = WalkDir::new(folder).into_iter().filter_entry(|it| Some(it.file_name()) != hidden.file_name());
    entries.map(move |entry| {
        let entry = entry?;
        let relative = entry.path().strip_prefix(folder).map_err(|_| unsuited())?.to_owned();
        Ok((entry, relative))
    })
}

/// Nobody may gain or lose access by the exchange.
fn create_like(new: &Path, old: &Path) -> io::Result<()> {
    fs::create_dir(new)?;
    let has_acl = |path: &Path| {
        ["system.posix_acl_access", "system.posix_acl_default"]
            .into_iter()
            .any(|name| getxattr(path, name, &mut [0u8; 0]).is_ok())
    };
    if has_acl(old) || has_acl(new) {
        return Err(unsuited());
    }
    let metadata = old.metadata()?;
    chown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    fs::set_permissions(new, metadata.permissions())
}
