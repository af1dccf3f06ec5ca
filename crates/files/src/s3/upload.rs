//! A copy's files as multipart uploads to their own keys. No reader sees one until it is completed.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use bokashi_connector::parallel;
use bokashi_policy::{Code, Problem};
use flate2::Crc;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Snapshot;
use super::client::{Client, Pending};
use super::failure::Action;

/// S3's limit.
const MOST_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 4;
pub(super) const REQUESTS_AT_ONCE: usize = 16;

/// The first signal lets the uploads be aborted, and a second ends the process.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        // If it cannot be caught, it ends the process as usual.
        drop(signal_hook::flag::register_conditional_default(signal, Arc::clone(&flag)));
        drop(signal_hook::flag::register(signal, Arc::clone(&flag)));
    }
    flag
});

/// Dropping it aborts those that were not completed.
pub(crate) struct Uploads {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) files: Vec<Upload>,
    /// In order, each with the position of its file.
    under_way: VecDeque<(usize, Pending<PartId>)>,
}

pub(super) struct Upload {
    pub path: PathBuf,
    pub bytes: u64,
    key: Key,
    id: String,
    parts: Vec<PartId>,
    /// Once it is complete, with the object's ETag.
    completed: OnceLock<Option<String>>,
}

/// Writes the last of the uploads.
struct PartWriter<'a> {
    uploads: &'a mut Uploads,
    part: Vec<u8>,
    number: usize,
    crc: Crc,
    /// The formats' libraries would reword it.
    failure: Option<Problem>,
}

/// Parts grow, so that a small file needs little memory and a large one still fits.
fn part_bytes(number: usize) -> usize {
    (8 << 20) << (number / 1000).saturating_sub(1).min(4)
}

fn check_interrupted() -> Result<(), Problem> {
    if IS_INTERRUPTED.load(Ordering::Relaxed) { Err(Code::Cancelled.error("the copy was interrupted")) } else { Ok(()) }
}

impl Uploads {
    pub fn new(snapshot: &Arc<Snapshot>) -> Uploads {
        Uploads { snapshot: snapshot.clone(), files: Vec::new(), under_way: VecDeque::new() }
    }

    /// Uploads what `fill` writes. Also returns its size and its CRC-32.
    pub fn write<T>(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, Problem>,
    ) -> Result<(T, (u64, u32)), Problem> {
        check_interrupted()?;
        let (client, key) = (&self.snapshot.client, self.snapshot.key(path)?);
        let own = key.clone();
        let id = client.ask(|store| async move { store.create_multipart(&own).await });
        let id = id.map_err(|failure| failure.problem(Action::Write, path, &client.host))?;
        self.files.push(Upload { path: path.into(), bytes: 0, key, id, parts: Vec::new(), completed: OnceLock::new() });
        let mut writer = PartWriter { uploads: self, part: Vec::new(), number: 0, crc: Crc::new(), failure: None };
        let filled = fill(&mut writer);
        let filled = writer.failure.take().map_or(filled, Err)?;
        if !writer.part.is_empty() || writer.number == 0 {
            writer.send()?;
        }
        let crc = writer.crc.sum();
        Ok((filled, (self.files.last().map_or(0, |it| it.bytes), crc)))
    }

    /// Waits until all parts have arrived.
    pub fn finish(&mut self) -> Result<(), Problem> {
        self.wait_until(0).and_then(|()| check_interrupted())
    }

    fn wait_until(&mut self, left: usize) -> Result<(), Problem> {
        while self.under_way.len() > left
            && let Some((file, part)) = self.under_way.pop_front()
        {
            let (file, host) = (&mut self.files[file], &self.snapshot.client.host);
            let part = part.wait().map_err(|failure| failure.problem(Action::Write, &file.path, host))?;
            file.parts.push(part);
        }
        Ok(())
    }

    /// Makes each file appear, one after the other.
    pub fn complete(&self) -> Result<(), Problem> {
        let patient = self.patient_client(0)?;
        self.files.iter().try_for_each(|file| file.complete(patient.as_ref().unwrap_or(&self.snapshot.client)))
    }

    /// One with a long time limit, if these files, or the largest that they replace, need that.
    pub(super) fn patient_client(&self, replaced_bytes: u64) -> Result<Option<Client>, Problem> {
        let largest = self.files.iter().map(|it| it.bytes).fold(replaced_bytes, u64::max);
        (largest > 1 << 30).then(|| self.snapshot.client.patient()).transpose()
    }
}

impl Upload {
    pub fn complete(&self, client: &Client) -> Result<(), Problem> {
        let (key, id, parts) = (self.key.clone(), self.id.clone(), self.parts.clone());
        let completed = client.ask(|store| async move { store.complete_multipart(&key, &id, parts).await });
        let completed = completed.map_err(|failure| failure.problem(Action::Write, &self.path, &client.host))?;
        self.completed.get_or_init(|| completed.e_tag);
        Ok(())
    }

    pub fn etag(&self) -> Option<&str> {
        self.completed.get()?.as_deref()
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        // A part that arrived after the abort could stay.
        self.under_way.drain(..).for_each(|(_, part)| drop(part.wait()));
        let (client, is_open) = (&self.snapshot.client, |it: &&Upload| it.completed.get().is_none());
        // Without a connection they stay, unseen, until the bucket's lifecycle rule removes them.
        drop(parallel::map(&Vec::from_iter(self.files.iter().filter(is_open)), REQUESTS_AT_ONCE, |file| {
            let (key, id) = (file.key.clone(), file.id.clone());
            match client.ask(|store| async move { store.abort_multipart(&key, &id).await }) {
                Err(failure) if failure.has_status(&[404]) => Ok(()),
                outcome => outcome,
            }
        }));
    }
}

impl PartWriter<'_> {
    fn send(&mut self) -> Result<(), Problem> {
        if self.number == MOST_PARTS {
            let most = (0..MOST_PARTS).map(|it| part_bytes(it) as u64).sum::<u64>() >> 30;
            return Err(Code::TooLarge
                .error(format!("an object holds at most {most} GiB"))
                .help("write a compressed format"));
        }
        self.uploads.wait_until(PARTS_AT_ONCE - 1)?;
        let Uploads { snapshot, files, under_way } = &mut *self.uploads;
        let (position, part, number) = (files.len() - 1, std::mem::take(&mut self.part), self.number);
        let (key, id) = (files[position].key.clone(), files[position].id.clone());
        files[position].bytes += part.len() as u64;
        let sent = snapshot.client.start(|store| async move { store.put_part(&key, &id, number, part.into()).await });
        under_way.push_back((position, sent));
        self.number += 1;
        Ok(())
    }

    fn take(&mut self, bytes: &[u8]) -> Result<usize, Problem> {
        self.failure.clone().map_or_else(check_interrupted, Err)?;
        if self.part.len() == part_bytes(self.number) {
            self.send()?;
            self.part.reserve_exact(part_bytes(self.number));
        }
        let taken = &bytes[..bytes.len().min(part_bytes(self.number) - self.part.len())];
        self.crc.update(taken);
        self.part.extend_from_slice(taken);
        Ok(taken.len())
    }
}

impl Write for PartWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.take(bytes).map_err(|problem| io::Error::other(self.failure.insert(problem).message.clone()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
