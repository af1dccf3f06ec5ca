//! A file that many threads read at once.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::Reader;
use crate::s3::ObjectReader;

#[derive(Clone)]
pub(super) struct SharedFile {
    file: Shared,
    length: u64,
    buffer: usize,
}

#[derive(Clone)]
enum Shared {
    /// Clones of a `File` share one position, so each read seeks under a lock.
    File(Arc<Mutex<File>>),
    Object(ObjectReader),
}

impl Shared {
    fn read_at(&self, position: u64, read: impl FnOnce(&mut dyn Read) -> io::Result<usize>) -> io::Result<usize> {
        match self {
            Shared::File(file) => {
                let mut file = file.lock().map_err(|_| io::Error::other("another reader failed"))?;
                file.seek(SeekFrom::Start(position))?;
                read(&mut *file)
            }
            Shared::Object(object) => read(&mut object.at(position)),
        }
    }
}

impl SharedFile {
    pub fn new(file: Reader) -> io::Result<SharedFile> {
        let (length, file) = match file {
            Reader::File(file) => (file.metadata()?.len(), Shared::File(Arc::new(Mutex::new(file)))),
            Reader::Object(object) => (object.length(), Shared::Object(object)),
        };
        Ok(SharedFile { length, file, buffer: 1 << 10 })
    }

    /// For long reads, where the default suits page headers.
    pub fn with_buffer(&self, buffer: usize) -> SharedFile {
        SharedFile { buffer, ..self.clone() }
    }
}

pub(super) struct Cursor {
    file: Shared,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(self.position, |file| file.read(buffer)).inspect(|&read| self.position += read as u64)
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
        if self.file.read_at(position, |file| file.take(length as u64).read_to_end(&mut bytes))? < length {
            return Err(ParquetError::EOF("the file has become shorter".into()));
        }
        Ok(bytes.into())
    }
}
