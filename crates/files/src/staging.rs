//! Keeps a copy out of sight until all of it is written.

use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bokashi_policy::{Name, Problem};
use tempfile::TempDir;

use super::durable::Flusher;
use super::publish::{Changes, publish};
use super::record::{Record, RecordedFile};
use super::workbook::Book;
use super::{Destination, Output, unwritable};
use bokashi_connector::{Provenance, Target, real_path};

const PREFIX: &str = ".bokashi-partial-";
const LOCK: &str = "lock";

/// A hidden folder on a destination's file system. Dropping it removes it.
pub struct StagingDir {
    /// Held while this process lives, so that another can tell a leftover from work in progress.
    _lock: File,
    hidden: TempDir,
}

pub struct Staging<'a> {
    destination: &'a Destination,
    folder: PathBuf,
    hidden: StagingDir,
    flusher: Flusher,
    /// Each staged file, and its path within the folder.
    files: Vec<(PathBuf, PathBuf)>,
    record: Record,
}

impl StagingDir {
    /// The folder need not exist.
    pub fn near(folder: &Path) -> Result<StagingDir, Problem> {
        let nearest = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
        remove_leftovers(nearest);
        let create = || {
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let hidden = builder.prefix(PREFIX).tempdir_in(nearest)?;
            let lock = File::create(hidden.path().join(LOCK))?;
            lock.lock()?;
            io::Result::Ok(StagingDir { _lock: lock, hidden })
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
        let (hidden, flusher) = (StagingDir::near(&folder)?, Flusher::start().map_err(unwritable)?);
        Ok(Staging { destination, hidden, folder, flusher, files: Vec::new(), record: Record::default() })
    }

    /// It has no extension, so that no reader's `**/*.csv` finds half a file.
    fn next_path(&self) -> PathBuf {
        self.hidden.path().join(self.files.len().to_string())
    }

    /// Stages the output, which `fill` writes. Its record has the table's provenance and its types in PostgreSQL.
    pub fn write<T>(
        &mut self,
        Output { relative, .. }: &Output,
        (provenance, types): (&Provenance, &[String]),
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let staged = self.next_path();
        let mut file = self.flusher.create(&staged).map_err(unwritable)?;
        let filled = fill(&mut file)?;
        let recorded = RecordedFile { provenance: provenance.clone(), types: types.into(), checksum: file.finish() };
        // JSON cannot hold a name that is not Unicode.
        self.record.files.extend(relative.to_str().map(|name| (name.into(), recorded)));
        self.files.push((staged, relative.clone()));
        Ok(filled)
    }

    /// Stages a workbook, to which `fill` adds a sheet for each of the `tables`.
    pub fn write_sheets<T>(
        &mut self,
        (output, target): (&Output, Target),
        tables: &[(&Provenance, Vec<Name>)],
        fill: impl FnOnce(&mut Book) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let (provenance, mut book) =
            (Provenance::shared(target.policy.tier_name(target.tier), tables), Book::default());
        self.write(output, (&provenance, &[]), |file| {
            fill(&mut book).and_then(|filled| book.save(file).map(|()| filled))
        })
    }

    pub fn commit(mut self) -> Result<(), Problem> {
        for marker in &self.destination.markers {
            let staged = self.next_path();
            File::create_new(&staged).map_err(unwritable)?;
            self.files.push((staged, marker.clone()));
        }
        let Staging { destination, folder, hidden, flusher, files, record } = self;
        flusher.finish().map_err(unwritable)?;
        if destination.is_standard_output {
            let mut out = io::stdout().lock();
            let sent = files.iter().try_for_each(|(staged, _)| io::copy(&mut File::open(staged)?, &mut out).map(drop));
            // A reader such as `head` may leave early.
            let failure = sent.and_then(|()| out.flush()).err().filter(|it| it.kind() != io::ErrorKind::BrokenPipe);
            return failure.map_or(Ok(()), |cause| Err(unwritable(cause)));
        }
        // Copies into one folder take turns with its record.
        let _turn = File::open(&folder).and_then(|folder| folder.lock().map(|()| folder));
        destination.check_vacant()?;
        let removed = destination.superseded()?;
        destination.check_other_partitions(&record)?;
        publish(Changes { folder: &folder, hidden: hidden.path(), files, removed, record })
            .map_err(|cause| unwritable(cause).within(folder.display()))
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

/// Removes what killed runs left. It holds only copies, so a failure here loses nothing.
fn remove_leftovers(folder: &Path) {
    for entry in entries(folder).filter(is_staging) {
        if File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
