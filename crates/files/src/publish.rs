//! Puts staged files in their places, so that no reader finds old ones beside new ones.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Storage;
use super::durable::sync_folder;
use super::layout::without_partitions;
use super::record::{self, Record};

/// It lies in a folder whose files are being replaced one by one, and stays if that is cut short.
pub(super) const INCOMPLETE: &str = ".bokashi-incomplete";

/// Whether the folder's marker names a table in the subfolder. One in a bucket lists its tables' paths.
pub(super) fn was_cut_short(storage: &Storage, folder: &Path, subfolder: &Path) -> bool {
    let marker = storage.open(&folder.join(INCOMPLETE)).map(io::BufReader::new).ok();
    let tables: Vec<PathBuf> = marker.and_then(|it| serde_json::from_reader(it).ok()).unwrap_or_default();
    let within = without_partitions(subfolder.strip_prefix(folder).unwrap_or(subfolder));
    tables.iter().any(|table| table.starts_with(&within))
}

pub(super) struct Changes<'a> {
    pub folder: &'a Path,
    /// The staging folder.
    pub hidden: &'a Path,
    /// Each staged file, and its path within the folder.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// An earlier copy's files that have no successor of their name.
    pub removed: Vec<PathBuf>,
    /// Of the staged files, and of those that are left alone.
    pub record: Record,
}

pub(super) fn publish(mut changes: Changes) -> io::Result<()> {
    // The record also has the files that are left alone.
    let is_one_file = changes.files.len() == 1 && changes.record.files.len() <= 1 && changes.removed.is_empty();
    changes.stage_record()?;
    for (staged, relative) in &changes.files {
        if let Ok(replaced) = changes.folder.join(relative).metadata() {
            fs::set_permissions(staged, replaced.permissions())?;
        }
    }
    if !changes.folder.exists() {
        return changes.create_folder();
    }
    if is_one_file {
        // In a shared folder such as /tmp the record may be someone else's. Without an entry, the file counts as raw.
        return changes.place_in(changes.folder, |from, to| match fs::rename(from, to) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && to.ends_with(record::FILE_NAME) => Ok(()),
            outcome => outcome,
        });
    }
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    if super::exchange::exchange(&changes).is_ok() {
        return Ok(());
    }
    changes.replace_one_by_one()
}

impl Changes<'_> {
    /// The earlier record's entries stay for the files that stay.
    fn stage_record(&mut self) -> io::Result<()> {
        let mut earlier = Record::of(&Storage::default(), self.folder).files;
        self.removed.iter().for_each(|path| drop(earlier.remove(path)));
        earlier.retain(|path, _| self.folder.join(path).exists());
        earlier.append(&mut self.record.files);
        self.record.files = earlier;
        let staged = self.hidden.join("record");
        let mut file = File::create_new(&staged)?;
        file.write_all(&serde_json::to_vec(&self.record)?)?;
        self.files.push((staged, record::FILE_NAME.into()));
        file.sync_data()
    }

    /// The paths, within the folder, that are written or removed.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(_, relative)| relative).chain(&self.removed).map(PathBuf::as_path)
    }

    pub fn place_in(&self, folder: &Path, place: impl Fn(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
        let subfolders = BTreeSet::from_iter(self.files.iter().flat_map(|(_, relative)| relative.ancestors().skip(1)));
        subfolders.iter().try_for_each(|subfolder| fs::create_dir_all(folder.join(subfolder)))?;
        self.files.iter().try_for_each(|(staged, relative)| place(staged, &folder.join(relative)))?;
        subfolders.iter().for_each(|subfolder| sync_folder(&folder.join(subfolder)));
        Ok(())
    }

    /// The name of an emptied partition's folder would still tell its value.
    pub fn remove_emptied_folders(&self, folder: &Path) {
        for path in &self.removed {
            let mut subfolders = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            let _ = subfolders.try_for_each(|subfolder| fs::remove_dir(folder.join(subfolder)));
        }
    }

    fn create_folder(&self) -> io::Result<()> {
        let (assembled, parent) = (self.hidden.join("copy"), self.folder.parent().unwrap_or(self.folder));
        self.place_in(&assembled, |from, to| fs::rename(from, to))?;
        fs::create_dir_all(parent)?;
        fs::rename(assembled, self.folder)?;
        sync_folder(parent);
        Ok(())
    }

    /// Every old file leaves before a new one arrives. After a failure they come back.
    fn replace_one_by_one(&self) -> io::Result<()> {
        let marker = self.folder.join(INCOMPLETE);
        let was_incomplete = marker.exists();
        File::create(&marker)?;
        sync_folder(self.folder);
        let moves = std::cell::RefCell::new(Vec::new());
        let rename = |from: &Path, to: &Path| {
            fs::rename(from, to).map(|()| moves.borrow_mut().push([from, to].map(Path::to_owned)))
        };
        let old = self.paths().map(|path| self.folder.join(path)).filter(|path| path.symlink_metadata().is_ok());
        let retired = old.enumerate().try_for_each(|(at, path)| rename(&path, &self.hidden.join(format!("old{at}"))));
        let placed = retired.and_then(|()| self.place_in(self.folder, rename));
        match placed {
            Ok(()) => self.remove_emptied_folders(self.folder),
            Err(_) => moves.take().iter().rev().try_for_each(|[from, to]| fs::rename(to, from))?,
        }
        if placed.is_ok() || !was_incomplete {
            fs::remove_file(marker)?;
        }
        placed
    }
}
