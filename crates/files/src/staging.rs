//! Keeps a copy out of sight until all of it is written.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bokashi_policy::{Name, Problem};
use tempfile::TempDir;

use super::durable::Flusher;
use super::publish::{Changes, publish};
use super::record::{PartitionTerms, Record, RecordedFile};
use super::refresh::Seals;
use super::s3::Uploads;
use super::workbook::Book;
use super::{Destination, Format, Output, Storage, unwritable};
use bokashi_connector::{Provenance, Target, real_path};

pub(super) const PREFIX: &str = ".bokashi-partial-";
const LOCK: &str = "lock";

/// A hidden folder on a destination's file system. Dropping it removes it.
pub struct StagingDir {
    /// Held while this process lives, so that another can tell a leftover from work in progress.
    _lock: File,
    hidden: TempDir,
}

pub struct Staging<'a> {
    destination: &'a Destination,
    stage: Stage,
    record: Record,
}

/// What a file's record says of its table.
pub(crate) struct Description<'a> {
    pub provenance: &'a Provenance,
    /// In PostgreSQL.
    pub types: &'a [String],
    pub columns: &'a [Name],
    pub terms: Option<PartitionTerms>,
}

/// Is shown the destination as it is just before the copy appears. An error leaves it so.
type LastLook<'a> = &'a dyn Fn(&Storage) -> Result<(), Problem>;

enum Stage {
    Disk(StagedFiles),
    Bucket(Uploads),
}

struct StagedFiles {
    folder: PathBuf,
    hidden: StagingDir,
    flusher: Flusher,
    /// Each staged file, and its path within the folder.
    files: Vec<(PathBuf, PathBuf)>,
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
        let stage = match destination.storage.bucket().map(Uploads::new) {
            Some(uploads) if destination.is_folder => {
                uploads.check_may_remove(&destination.folder).map(|()| Stage::Bucket(uploads))?
            }
            Some(uploads) => Stage::Bucket(uploads),
            None => {
                let folder = real_path(&destination.folder);
                let (hidden, flusher) =
                    (StagingDir::near(&folder)?, Flusher::start(destination.outputs.len()).map_err(unwritable)?);
                Stage::Disk(StagedFiles { hidden, folder, flusher, files: Vec::new() })
            }
        };
        Ok(Staging { destination, stage, record: Record::default() })
    }

    /// Also returns the file's size and its CRC-32.
    fn stage<T>(
        &mut self,
        relative: &Path,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<(T, (u64, u32)), Problem> {
        match &mut self.stage {
            Stage::Bucket(uploads) => uploads.write(&self.destination.folder.join(relative), fill),
            Stage::Disk(StagedFiles { hidden, flusher, files, .. }) => {
                // It has no extension, so that no reader's `**/*.csv` finds half a file.
                let staged = hidden.path().join(files.len().to_string());
                let mut file = flusher.create(&staged).map_err(unwritable)?;
                let filled = fill(&mut file)?;
                files.push((staged, relative.into()));
                Ok((filled, file.finish()))
            }
        }
    }

    /// Stages the output, which `fill` writes.
    pub(crate) fn write<T>(
        &mut self,
        Output { relative, format, .. }: &Output,
        Description { provenance, types, columns, terms }: Description,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        let (filled, checksum) = self.stage(relative, fill)?;
        let keys = columns
            .iter()
            .filter(|_| matches!(format, Format::JsonLines { .. }))
            .map(|it| it.as_str().into())
            .collect();
        let recorded =
            RecordedFile { provenance: provenance.clone(), types: types.into(), keys, terms, checksum, seal: None };
        // JSON cannot hold a name that is not Unicode.
        self.record.files.extend(relative.to_str().map(|name| (name.into(), recorded)));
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
        self.write(output, Description { provenance: &provenance, types: &[], columns: &[], terms: None }, |file| {
            fill(&mut book).and_then(|filled| book.save(file).map(|()| filled))
        })
    }

    /// Where the last file lies, if that is on the disk.
    pub fn last_staged(&self) -> Option<&Path> {
        let Stage::Disk(staged) = &self.stage else { return None };
        staged.files.last().map(|(path, _)| path.as_path())
    }

    /// Makes an earlier copy's file part of this one, where it lies.
    pub fn keep(&mut self, relative: &Path, recorded: &RecordedFile) {
        self.record.files.insert(relative.into(), recorded.unsealed());
    }

    /// Returns the warnings.
    pub fn commit(self) -> Result<Vec<Problem>, Problem> {
        self.commit_sealed(None, &|_| Ok(()))
    }

    pub fn commit_sealed(mut self, seals: Option<Seals>, last_look: LastLook) -> Result<Vec<Problem>, Problem> {
        let destination = self.destination;
        for marker in &destination.markers {
            self.stage(marker, |_| Ok(()))?;
        }
        let sealed = |uploaded: &HashMap<PathBuf, String>| {
            let mut record = self.record.clone();
            seals.iter().for_each(|it| it.put_on(&mut record, uploaded));
            record
        };
        let mut uploads = match self.stage {
            Stage::Disk(files) => {
                return files.commit(destination, sealed(&HashMap::new()), last_look).map(|()| Vec::new());
            }
            Stage::Bucket(uploads) => uploads,
        };
        uploads.finish()?;
        let removed = destination.last_check(&self.record, last_look)?;
        match destination.is_folder {
            true => uploads.publish_folder(&destination.folder, &removed, &sealed),
            false => uploads.publish_file(&destination.folder, &self.record),
        }
    }
}

impl Destination {
    /// It may have changed while the rows were written. Returns the earlier copy's files that are to go.
    fn last_check(&self, record: &Record, last_look: LastLook) -> Result<Vec<PathBuf>, Problem> {
        self.look_again();
        let removed = self.check_vacant().and_then(|()| last_look(&self.storage)).and_then(|()| self.superseded());
        self.storage.checked(removed.and_then(|removed| self.check_other_partitions(record).map(|()| removed)))
    }
}

impl StagedFiles {
    fn commit(self, destination: &Destination, record: Record, last_look: LastLook) -> Result<(), Problem> {
        let StagedFiles { folder, hidden, flusher, files } = self;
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
        let removed = destination.last_check(&record, last_look)?;
        publish(Changes { folder: &folder, hidden: hidden.path(), files, removed, record })
            .map_err(|cause| unwritable(cause).within(folder.display()))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_staging(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with(PREFIX)
}

pub(super) fn holds_anything(storage: &Storage, folder: &Path) -> bool {
    storage.names_in(folder).unwrap_or_default().iter().any(|name| !is_staging(name))
}

/// Removes what killed runs left. It holds only copies, so a failure here loses nothing.
fn remove_leftovers(folder: &Path) {
    for entry in entries(folder).filter(|it| is_staging(&it.file_name())) {
        if File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
