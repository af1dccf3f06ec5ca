//! What tells one content of a file from any other: a hash of its bytes, or an object's ETag.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use blake3::{Hash, Hasher};
use bokashi_connector::{locked, parallel};

use super::stamps::Motion;
use crate::{Kind, Storage};

/// A file is hashed in pieces, so that all cores share even one.
const PIECE_BYTES: u64 = 1 << 20;

/// Each file's version, as it was first asked for. None is keyed, so none may be stored.
pub(super) struct Versions {
    pub storage: Storage,
    known: Mutex<HashMap<PathBuf, Option<String>>>,
}

impl Versions {
    pub fn within(storage: Storage) -> Versions {
        Versions { storage, known: Mutex::default() }
    }

    pub fn learn<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) {
        let mut known = locked(&self.known);
        let new = BTreeSet::from_iter(paths.into_iter().filter(|it| !known.contains_key(*it)));
        let new = Vec::from_iter(new.into_iter().map(PathBuf::as_path));
        known.extend(new.iter().map(|it| it.to_path_buf()).zip(present_versions(&self.storage, &new)));
    }

    /// It must have been learnt.
    pub fn of(&self, path: &Path) -> Option<String> {
        locked(&self.known).get(path).cloned().flatten()
    }

    /// Whether every reading of the file so far has been of that version. An object's reader sees to that itself.
    pub fn has_lasted(&self, path: &Path) -> bool {
        match self.storage.motion(path) {
            Motion::Still => true,
            Motion::Unknown => self.is_current(&self.storage, path),
            Motion::Moved => false,
        }
    }

    pub fn is_current(&self, present: &Storage, path: &Path) -> bool {
        self.of(path).is_some_and(|version| Some(version) == present_version(present, path))
    }
}

pub(crate) fn present_version(storage: &Storage, path: &Path) -> Option<String> {
    present_versions(storage, &[path]).pop().flatten()
}

fn present_versions(storage: &Storage, paths: &[&Path]) -> Vec<Option<String>> {
    let entries = Vec::from_iter(paths.iter().map(|path| storage.entry(path).ok().filter(|it| it.kind == Kind::File)));
    if storage.bucket().is_some() {
        let version = |(path, entry): (&&Path, Option<crate::Entry>)| version_of_object(path, &entry?.etag?);
        return paths.iter().zip(entries).map(version).collect();
    }
    let counts = Vec::from_iter(entries.iter().map(|it| it.as_ref().map_or(0, |it| it.bytes / PIECE_BYTES + 1)));
    let pieces = paths.iter().zip(&counts).flat_map(|(path, &count)| (0..count).map(move |number| (*path, number)));
    let hashes = parallel::each(&Vec::from_iter(pieces), parallel::cores(), |&(path, number)| {
        hash_piece(storage, path, number).ok()
    });
    let mut hashes = hashes.into_iter();
    let version = |&count: &u64| {
        let own = Vec::from_iter(hashes.by_ref().take(count as usize)).into_iter().collect::<Option<Vec<Hash>>>()?;
        (count > 0).then(|| blake3::hash(&Vec::from_iter(own.iter().flat_map(Hash::as_bytes).copied())).to_string())
    };
    counts.iter().map(version).collect()
}

fn hash_piece(storage: &Storage, path: &Path, number: u64) -> io::Result<Hash> {
    let mut file = storage.open(path)?;
    file.seek(SeekFrom::Start(number * PIECE_BYTES))?;
    Ok(Hasher::new().update_reader(file.take(PIECE_BYTES))?.finalize())
}

/// S3's ETags are 32 hex digits, and perhaps a count of parts. A store that gives anything else may have made it from a
/// time, or may give the same for all.
pub(crate) fn version_of_object(url: &Path, etag: &str) -> Option<String> {
    let etag = etag.trim_matches('"');
    let digits = etag.split_once('-').map_or(etag, |(digits, _)| digits);
    let is_digest =
        digits.len() == 32 && digits.bytes().all(|it| it.is_ascii_hexdigit()) && !digits.starts_with("00000000");
    is_digest.then(|| format!("{:?}", (Vec::from_iter(url), etag)))
}
