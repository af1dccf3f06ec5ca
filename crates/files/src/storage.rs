//! Where files lie: on a disk, or in a bucket. An object's path is its URL, and a prefix is a folder.
//!
//! A question such as `exists` cannot fail. A bucket remembers a request that did, and `checked` reports it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bokashi_policy::Problem;
use walkdir::WalkDir;

use crate::refresh::{Motion, Stamps};
use crate::s3::{self, ObjectReader, Snapshot};

/// By default, the disk.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    bucket: Option<Arc<Snapshot>>,
    stamps: Arc<Stamps>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// Such as a pipe.
    Other,
}

/// What lies at a path. It differs once a file has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub bytes: u64,
    pub(crate) modified: Option<SystemTime>,
    pub(crate) etag: Option<String>,
}

pub enum Reader {
    File(File),
    Object(ObjectReader),
}

/// An entry of a folder, or one that cannot be listed and the reason.
pub(crate) type Walked = Result<(PathBuf, Kind), (PathBuf, String)>;

/// The same for every name of a file.
pub fn real_path(path: &Path) -> PathBuf {
    if s3::is_url(path) { path.into() } else { bokashi_connector::real_path(path) }
}

impl Kind {
    fn of(ty: fs::FileType) -> Kind {
        match () {
            () if ty.is_dir() => Kind::Folder,
            () if ty.is_file() => Kind::File,
            () => Kind::Other,
        }
    }
}

impl Storage {
    /// That of a place. A bucket's objects stay as they are first seen, and reading one that has changed since fails.
    pub fn of(place: &Path) -> Result<Storage, Problem> {
        let bucket = s3::is_url(place).then(|| Snapshot::of(place).map(Arc::new)).transpose()?;
        Ok(Storage { bucket, stamps: Arc::default() })
    }

    pub(crate) fn bucket(&self) -> Option<&Arc<Snapshot>> {
        self.bucket.as_ref()
    }

    /// An outcome counts only if every request behind it was answered.
    pub fn checked<T>(&self, outcome: Result<T, Problem>) -> Result<T, Problem> {
        self.bucket().and_then(|it| it.failure()).map_or(outcome, Err)
    }

    /// It follows links.
    pub fn entry(&self, path: &Path) -> io::Result<Entry> {
        let Some(bucket) = self.bucket() else {
            let (metadata, etag) = (path.metadata()?, None);
            let (kind, bytes, modified) = (Kind::of(metadata.file_type()), metadata.len(), metadata.modified().ok());
            return Ok(Entry { kind, bytes, modified, etag });
        };
        bucket.entry(path).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no such object or prefix"))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.entry(path).is_ok()
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.entry(path).is_ok_and(|it| it.kind == Kind::File)
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.entry(path).is_ok_and(|it| it.kind == Kind::Folder)
    }

    /// A broken link counts too.
    pub(crate) fn is_taken(&self, path: &Path) -> bool {
        if self.bucket.is_some() { self.exists(path) } else { path.symlink_metadata().is_ok() }
    }

    /// The names of what lies directly in the folder.
    pub fn names_in(&self, folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
        match self.bucket() {
            Some(bucket) => Ok(bucket.names_in(folder)),
            None => fs::read_dir(Path::new(".").join(folder))?.map(|entry| Ok(entry?.file_name())).collect(),
        }
    }

    /// All below `root`, by name, each folder before what is in it. It lists every folder, but only `enters` some.
    pub(crate) fn walk(&self, root: &Path, enters: impl Fn(&Path) -> bool) -> Vec<Walked> {
        if let Some(bucket) = self.bucket() {
            return bucket.walk(root, enters).into_iter().map(Ok).collect();
        }
        let mut entries = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        let next = || {
            let walked = entries.next()?.map(|entry| (Kind::of(entry.file_type()), entry.into_path()));
            if walked.as_ref().is_ok_and(|(kind, path)| *kind == Kind::Folder && !enters(path)) {
                entries.skip_current_dir();
            }
            Some(walked.map(|(kind, path)| (path, kind)).map_err(|cause| {
                let reason = cause.io_error().map_or("it links to a folder above it".into(), ToString::to_string);
                (cause.path().unwrap_or(root).into(), reason)
            }))
        };
        std::iter::from_fn(next).collect()
    }

    pub fn open(&self, path: &Path) -> io::Result<Reader> {
        match self.bucket() {
            Some(bucket) => ObjectReader::open(bucket, path, self.entry(path)?).map(Reader::Object),
            None => File::open(path).inspect(|file| self.stamps.note(path, file)).map(Reader::File),
        }
    }

    /// Since the file was first opened. An object is only ever read as it was first seen.
    pub(crate) fn motion(&self, path: &Path) -> Motion {
        if self.bucket.is_some() { Motion::Still } else { self.stamps.motion(path) }
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        match self.bucket() {
            Some(bucket) => bucket.remove(path).map_err(|problem| io::Error::other(problem.message)),
            None => fs::remove_file(path),
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Reader::File(file) => file.read(buffer),
            Reader::Object(object) => object.read(buffer),
        }
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Reader::File(file) => file.seek(to),
            Reader::Object(object) => object.seek(to),
        }
    }
}
