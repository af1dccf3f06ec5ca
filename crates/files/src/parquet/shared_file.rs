//! A file that many threads read at once.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

/// Clones of a `File` share one position, so each read seeks under a lock.
#[derive(Clone)]
pub(super) struct SharedFile {
    file: Arc<Mutex<File>>,
    length: u64,
    buffer: usize,
}

impl SharedFile {
    pub fn open(path: &Path) -> io::Result<SharedFile> {
        let file = File::open(path)?;
        Ok(SharedFile { length: file.metadata()?.len(), file: Arc::new(Mutex::new(file)), buffer: 1 << 10 })
    }

    /// For long reads, where the default suits page headers.
    pub fn with_buffer(&self, buffer: usize) -> SharedFile {
        SharedFile { buffer, ..self.clone() }
    }
}

pub(super) struct Cursor {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().map_err(|_| io::Error::other("another reader failed"))?;
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&read| self.position += read as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Cursor>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(self.buffer, Cursor { file: self.file.clone(), position }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes, ParquetError> {
        if position.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".into()));
        }
        let mut bytes = Vec::with_capacity(length);
        let mut file = self.file.lock().map_err(|_| io::Error::other("another reader failed"))?;
        file.seek(SeekFrom::Start(position))?;
        if file.by_ref().take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(ParquetError::EOF("the file has become shorter".into()));
        }
        Ok(bytes.into())
    }
}
