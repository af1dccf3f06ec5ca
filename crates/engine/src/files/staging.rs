//! Keeps a copy out of sight until all of it is written.

use std::fs::{self, DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};

use bokashi_policy::Problem;
use tempfile::TempDir;

use super::destination::real_path;
use super::record::{self, Provenance, Record};
use super::{Destination, unwritable};

const PREFIX: &str = ".bokashi-partial-";
const LOCK: &str = "lock";

/// A hidden folder on a destination's file system. Dropping it removes it.
pub(crate) struct Aside {
    /// Held while this process lives, so that another can tell a leftover from work in progress.
    _lock: File,
    hidden: TempDir,
}

pub struct Staging<'a> {
    destination: &'a Destination,
    folder: PathBuf,
    hidden: Aside,
    record: Option<Record>,
}

impl Aside {
    /// The folder need not exist.
    pub fn near(folder: &Path) -> Result<Aside, Problem> {
        let nearest = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
        remove_leftovers(nearest);
        let create = || {
            let hidden = tempfile::Builder::new().prefix(PREFIX).tempdir_in(nearest)?;
            let lock = File::create(hidden.path().join(LOCK))?;
            lock.lock()?;
            io::Result::Ok(Aside { _lock: lock, hidden })
        };
        create().map_err(|cause| unwritable(cause).within(nearest.display()))
    }

    pub fn path(&self) -> &Path {
        self.hidden.path()
    }
}

impl<'a> Staging<'a> {
    pub fn begin(destination: &'a Destination) -> Result<Staging<'a>, Problem> {
        let folder = real_path(&destination.folder);
        Ok(Staging { destination, hidden: Aside::near(&folder)?, folder, record: None })
    }

    /// Without an extension, so that no reader's `**/*.csv` finds half a file.
    fn path_of(&self, output: usize) -> PathBuf {
        self.hidden.path().join(output.to_string())
    }

    /// Opens the file that becomes the destination's output at this position.
    pub fn create(&self, output: usize) -> Result<File, Problem> {
        File::create_new(self.path_of(output)).map_err(unwritable)
    }

    /// Notes, in a destination that is a folder, that this finished output is a table masked to `tier`.
    pub fn record(&mut self, output: usize, tier: &str, types: Vec<String>) -> Result<(), Problem> {
        if self.destination.is_folder {
            let provenance = Provenance::new(&self.path_of(output), tier, types).map_err(unwritable)?;
            let name = self.destination.outputs[output].relative.to_string_lossy().into();
            self.record.get_or_insert_with(|| Record::of(&self.folder)).files.insert(name, provenance);
        }
        Ok(())
    }

    /// A new folder appears in one rename. In an existing one, each file appears in its own.
    pub fn commit(self) -> Result<(), Problem> {
        self.destination.check_outputs()?;
        let publish = || {
            if self.folder.exists() {
                return self.move_into(&self.folder);
            }
            let assembled = self.hidden.path().join("copy");
            fs::create_dir(&assembled)?;
            self.move_into(&assembled)?;
            self.folder.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::rename(assembled, &self.folder)
        };
        publish().map_err(|cause| unwritable(cause).within(self.folder.display()))
    }

    fn move_into(&self, folder: &Path) -> io::Result<()> {
        let mut paths: Vec<PathBuf> =
            self.destination.outputs.iter().map(|output| folder.join(&output.relative)).collect();
        if let Some(record) = &self.record {
            fs::write(self.path_of(paths.len()), serde_json::to_vec(record)?)?;
            paths.push(folder.join(record::FILE_NAME));
        }
        // Whatever can fail for want of space comes before the first rename.
        for (index, path) in paths.iter().enumerate() {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            if let Ok(replaced) = path.metadata() {
                fs::set_permissions(self.path_of(index), replaced.permissions())?;
            }
        }
        paths.iter().enumerate().try_for_each(|(index, path)| fs::rename(self.path_of(index), path))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_staging(entry: &DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(PREFIX)
}

pub(super) fn holds_anything(folder: &Path) -> bool {
    entries(folder).any(|entry| !is_staging(&entry))
}

/// Removes what killed runs left. It holds only masked rows, so a failure here is harmless.
fn remove_leftovers(folder: &Path) {
    for entry in entries(folder).filter(is_staging) {
        if File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
