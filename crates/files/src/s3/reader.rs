//! One version of an object, read a block at a time into memory.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};

use super::failure::{Action, Failure};
use super::{Snapshot, key_of};
use crate::storage::Entry;

const BLOCK_BYTES: u64 = 1 << 20;
const MOST_BLOCKS_AHEAD: u64 = 12;
const KEPT_BYTES: usize = 64 << 20;
const KEPT_BLOCKS: usize = 1024;

/// Whoever first needs its bytes waits for them.
type Block = Arc<LazyLock<Result<Bytes, Failure>, Box<dyn FnOnce() -> Result<Bytes, Failure> + Send>>>;

/// The blocks that were last used, since a file is opened several times and Parquet's columns are read side by side.
#[derive(Default)]
pub(super) struct Blocks(Mutex<VecDeque<Kept>>);

struct Kept {
    version: Arc<Version>,
    number: u64,
    bytes: usize,
    block: Block,
}

#[derive(PartialEq)]
struct Version {
    key: Key,
    entry: Entry,
}

struct Object {
    snapshot: Arc<Snapshot>,
    path: PathBuf,
    version: Arc<Version>,
    /// The last block that was wanted, and how many before it were wanted in order.
    run: Mutex<(u64, u64)>,
}

/// Its clones have their own positions.
#[derive(Clone)]
pub struct ObjectReader {
    object: Arc<Object>,
    position: u64,
    /// With its number.
    block: Option<(u64, Bytes)>,
}

impl Blocks {
    fn kept(&self) -> MutexGuard<'_, VecDeque<Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object {
    /// Starts to fetch it, unless it is kept.
    fn request(&self, number: u64) -> Block {
        let mut kept = self.snapshot.client.blocks.kept();
        let at = kept.iter().rposition(|it| it.number == number && it.version == self.version);
        let wanted = at.and_then(|at| kept.remove(at)).unwrap_or_else(|| self.fetch(number));
        let block = wanted.block.clone();
        kept.push_back(wanted);
        while at.is_none() && (kept.len() > KEPT_BLOCKS || kept.iter().map(|it| it.bytes).sum::<usize>() > KEPT_BYTES) {
            kept.pop_front();
        }
        block
    }

    fn fetch(&self, number: u64) -> Kept {
        let (key, Entry { bytes: size, etag, .. }) = (self.version.key.clone(), self.version.entry.clone());
        let range = number * BLOCK_BYTES..size.min((number + 1) * BLOCK_BYTES);
        let bytes = (range.end - range.start) as usize;
        let options = GetOptions { if_match: etag.clone(), range: Some(range.into()), ..GetOptions::default() };
        let pending = self.snapshot.client.start(|store| async move {
            let answer = store.get_opts(&key, options).await?;
            Ok((answer.meta.clone(), answer.bytes().await?))
        });
        let wait = move || match pending.wait() {
            Err(failure) if failure.has_status(&[404, 412, 416]) => Err(Failure::Changed),
            Err(failure) => Err(failure),
            Ok((object, block)) => {
                // Some stores ignore the condition, and some list an ETag without its quotes.
                let has_same_tag =
                    etag.zip(object.e_tag).is_none_or(|(old, new)| old.trim_matches('"') == new.trim_matches('"'));
                if has_same_tag && object.size == size && block.len() == bytes {
                    Ok(block)
                } else {
                    Err(Failure::Changed)
                }
            }
        };
        Kept { version: self.version.clone(), number, bytes, block: Arc::new(LazyLock::new(Box::new(wait))) }
    }

    /// The longer it is read in order, the further ahead it fetches.
    fn blocks_ahead(&self, number: u64) -> u64 {
        let mut run = self.run.lock().unwrap_or_else(PoisonError::into_inner);
        let length = match number.checked_sub(run.0) {
            Some(0) => return 0,
            Some(1) => run.1 + 1,
            _ => 0,
        };
        *run = (number, length);
        (2 * length).min(MOST_BLOCKS_AHEAD)
    }

    /// The cause of a failure stays with the snapshot, since the formats' libraries would take it for damage.
    fn block(&self, number: u64) -> io::Result<Bytes> {
        let failed = || io::Error::other("the object cannot be read");
        if self.snapshot.failure().is_some() {
            return Err(failed());
        }
        let (block, count) = (self.request(number), self.version.entry.bytes.div_ceil(BLOCK_BYTES));
        (number + 1..count.min(number + 1 + self.blocks_ahead(number))).for_each(|next| drop(self.request(next)));
        LazyLock::force(&block).clone().map_err(|failure| {
            self.snapshot.client.blocks.kept().retain(|it| it.version != self.version);
            self.snapshot.fail(Action::Read, &self.path, &failure);
            failed()
        })
    }
}

impl ObjectReader {
    pub(crate) fn open(snapshot: &Arc<Snapshot>, path: &Path, entry: Entry) -> io::Result<ObjectReader> {
        let version = Arc::new(Version { key: key_of(path).ok_or(io::ErrorKind::InvalidFilename)?, entry });
        let object = Object { snapshot: snapshot.clone(), path: path.into(), version, run: Mutex::default() };
        Ok(ObjectReader { object: Arc::new(object), position: 0, block: None })
    }

    pub(crate) fn length(&self) -> u64 {
        self.object.version.entry.bytes
    }

    pub(crate) fn at(&self, position: u64) -> ObjectReader {
        ObjectReader { position, ..self.clone() }
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.length() || buffer.is_empty() {
            return Ok(0);
        }
        let number = self.position / BLOCK_BYTES;
        let block = match self.block.take() {
            Some((held, block)) if held == number => block,
            _ => self.object.block(number)?,
        };
        let read = (&block[(self.position % BLOCK_BYTES) as usize..]).read(buffer)?;
        (self.position, self.block) = (self.position + read as u64, Some((number, block)));
        Ok(read)
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
