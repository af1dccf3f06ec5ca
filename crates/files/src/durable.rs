//! Files that are on the disk before they are renamed into place.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use flate2::Crc;

/// The disk is set to work after so many bytes, so that little is left to wait for at the end.
const FLUSH_BYTES: u64 = 4 << 20;
/// So many finished files may wait, each with an open descriptor.
const QUEUE: usize = 32;

/// A journal commits the files of all that wait at once, which many small files would otherwise each pay for.
const THREADS: usize = 8;

/// Forces files to disk on threads of its own, while the next rows are masked.
pub(super) struct Flusher {
    queue: SyncSender<File>,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

pub(super) struct DurableFile<'a> {
    file: File,
    flusher: &'a Flusher,
    length: u64,
    flushed: u64,
    crc: Crc,
}

impl Flusher {
    pub fn start(file_count: usize) -> io::Result<Flusher> {
        let (queue, files) = sync_channel::<File>(QUEUE);
        let start = |files: Arc<Mutex<Receiver<File>>>| {
            let next = move || files.lock().ok()?.recv().ok();
            std::thread::Builder::new().spawn(|| std::iter::from_fn(next).try_for_each(|file| file.sync_data()))
        };
        let threads = std::iter::repeat_n(Arc::new(Mutex::new(files)), THREADS.min(file_count + 1)).map(start);
        Ok(Flusher { queue, threads: threads.collect::<Result<_, _>>()? })
    }

    pub fn create(&self, path: &Path) -> io::Result<DurableFile<'_>> {
        Ok(DurableFile { file: File::create_new(path)?, flusher: self, length: 0, flushed: 0, crc: Crc::new() })
    }

    /// Waits for the disk, and reports its first failure.
    pub fn finish(self) -> io::Result<()> {
        drop(self.queue);
        let lost = |_| Err(io::Error::other("the files were not forced to disk"));
        self.threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(lost))
    }

    fn flush(&self, file: File) {
        // A thread ends early only on a failure, which `finish` reports.
        let _ = self.queue.send(file);
    }
}

impl DurableFile<'_> {
    /// Returns its size and its CRC-32.
    pub fn finish(self) -> (u64, u32) {
        self.flusher.flush(self.file);
        (self.length, self.crc.sum())
    }
}

impl Write for DurableFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.crc.update(&bytes[..written]);
        self.length += written as u64;
        if self.length - self.flushed >= FLUSH_BYTES {
            self.flushed = self.length;
            self.flusher.flush(self.file.try_clone()?);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes the folder's renames last. Some systems cannot, and then keep them in order by themselves.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
