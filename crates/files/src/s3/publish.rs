//! Makes a copy's uploads appear. A store has no rename, so the steps are those of a folder that cannot be exchanged:
//! under a marker, every old file leaves before a new one arrives, and after a failure they come back.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use bokashi_connector::{Format, parallel};
use bokashi_policy::{Code, Problem, listed};
use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};

use super::client::Client;
use super::failure::{Action, Failure};
use super::upload::{REQUESTS_AT_ONCE, Upload};
use super::{Snapshot, Uploads};
use crate::layout::{Membership, SUCCESS};
use crate::publish::INCOMPLETE;
use crate::record::{self, Record};
use crate::refresh::version_of_object;
use crate::staging::PREFIX;
use crate::storage::Kind;

/// The store copies no larger object in one request.
const LARGEST_COPY: u64 = 5 << 30;
const RECORD_ATTEMPTS: usize = 20;

/// Takes the versions of the uploads, by their paths within the folder.
type MakeRecord<'a> = &'a (dyn Fn(&HashMap<PathBuf, String>) -> Record + Sync);

struct Publication<'a> {
    snapshot: &'a Snapshot,
    client: &'a Client,
    folder: &'a Path,
    files: &'a [Upload],
    /// Where the old files wait.
    hidden: PathBuf,
    old: Vec<PathBuf>,
    /// Old files that cannot be kept aside, and so stay until the last moment.
    large: Vec<PathBuf>,
    has_touched_large: AtomicBool,
}

fn each<J: Sync>(jobs: &[J], work: impl Fn(&J) -> Result<(), Problem> + Sync) -> Result<(), Problem> {
    parallel::map(jobs, REQUESTS_AT_ONCE, work).map(drop)
}

impl Uploads {
    /// A role that may not remove the marker must not begin a copy that needs one.
    pub fn check_may_remove(&self, folder: &Path) -> Result<(), Problem> {
        self.snapshot.remove(&folder.join(format!("{PREFIX}probe")))
    }

    /// For a file that was named itself. Returns the warnings.
    pub fn publish_file(self, folder: &Path, record: &Record) -> Result<Vec<Problem>, Problem> {
        self.complete()?;
        let unrecorded = |problem: Problem| {
            Code::UnprovenCopy
                .warning(format!("the copy is whole, but has no record: {}", problem.message))
                .help("without one, a copy of this copy is masked again")
        };
        Ok(Vec::from_iter(update_record(&self.snapshot, folder, record, |_| true).err().map(unrecorded)))
    }

    /// `removed` are an earlier copy's files that have no successor, within the folder. Returns the warnings.
    pub fn publish_folder(
        self,
        folder: &Path,
        removed: &[PathBuf],
        record: MakeRecord,
    ) -> Result<Vec<Problem>, Problem> {
        let (snapshot, removed) = (&*self.snapshot, Vec::from_iter(removed.iter().map(|it| folder.join(it))));
        let leaving = self.files.iter().map(|it| &it.path).chain(&removed);
        let size = |path: &PathBuf| snapshot.entry(path).filter(|it| it.kind == Kind::File).map(|it| it.bytes);
        let (old, large): (Vec<_>, Vec<_>) =
            leaving.filter(|it| size(it).is_some()).cloned().partition(|it| size(it) <= Some(LARGEST_COPY));
        let patient = self.patient_client(old.iter().filter_map(size).max().unwrap_or(0))?;
        let moment = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let publication = Publication {
            snapshot,
            client: patient.as_ref().unwrap_or(&snapshot.client),
            folder,
            files: &self.files,
            hidden: folder.join(format!("{PREFIX}{moment}")),
            old,
            large,
            has_touched_large: false.into(),
        };
        publication.run(&removed, record)
    }
}

impl Publication<'_> {
    fn run(&self, removed: &[PathBuf], record: MakeRecord) -> Result<Vec<Problem>, Problem> {
        let (earlier, own) = (self.marked()?, self.tables());
        if let Err(problem) = each(&self.old, |path| self.copy(path, &self.aside(path))) {
            drop(self.remove_asides());
            return Err(problem);
        }
        if let Err(problem) = self.mark(&(&earlier | &own)).and_then(|()| self.replace(removed, record)) {
            if self.restore().and_then(|()| self.mark(&earlier)).is_err() {
                return Err(self.cut_short(problem));
            }
            drop(self.remove_asides());
            return Err(problem);
        }
        if let Err(problem) = each(self.files, |file| self.check_own(file)) {
            // The other copy may have taken the marker away.
            drop(self.mark(&(&earlier | &own)));
            return Err(self.cut_short(problem));
        }
        let unfinished = &earlier - &own;
        self.mark(&unfinished).map_err(|problem| self.cut_short(problem))?;
        if !unfinished.is_empty() {
            drop(self.remove_asides());
            let (folder, tables) = (self.folder.display(), listed(&unfinished));
            let warning = Code::NotCleanedUp
                .warning(format!("an earlier copy into {folder} was cut short, and had these too: {tables}"));
            return Ok(vec![warning.help(format!("run that copy again, or remove them and `{INCOMPLETE}`"))]);
        }
        let remains = |problem: Problem| {
            Code::NotCleanedUp
                .warning(format!("an earlier copy's files remain under `{PREFIX}*`: {}", problem.message))
                .help("remove them, or run the copy again")
        };
        Ok(Vec::from_iter(self.remove_asides().and_then(|()| self.remove_leftovers()).err().map(remains)))
    }

    fn replace(&self, removed: &[PathBuf], record: MakeRecord) -> Result<(), Problem> {
        // Other readers go by `_SUCCESS`, so it leaves first and comes last.
        let (successes, others): (Vec<_>, Vec<_>) = self.old.iter().partition(|it| it.ends_with(SUCCESS));
        [successes, others].iter().try_for_each(|paths| each(paths, |path| self.snapshot.remove(path)))?;
        let (successes, others): (Vec<_>, Vec<_>) = self.files.iter().partition(|it| it.path.ends_with(SUCCESS));
        let (over_large, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| self.large.contains(&it.path));
        each(&others, |file| file.complete(self.client))?;
        self.has_touched_large.store(!self.large.is_empty(), Ordering::Relaxed);
        each(&Vec::from_iter(self.large.iter().filter(|it| removed.contains(it))), |path| self.snapshot.remove(path))?;
        [over_large, successes].iter().try_for_each(|files| each(files, |file| file.complete(self.client)))?;
        let removed = HashSet::<_>::from_iter(removed);
        let version = |file: &Upload| {
            Some((file.path.strip_prefix(self.folder).ok()?.into(), version_of_object(&file.path, file.etag()?)?))
        };
        let record = record(&self.files.iter().filter_map(version).collect());
        update_record(self.snapshot, self.folder, &record, |path| !removed.contains(&self.folder.join(path)))
    }

    /// A store has no lock. But of two copies whose files mix, the one that looks last finds a file of the other.
    fn check_own(&self, file: &Upload) -> Result<(), Problem> {
        let key = self.snapshot.key(&file.path)?;
        let found = match self.client.ask(|store| async move { store.head(&key).await }) {
            Err(failure) if failure.has_status(&[404]) => Some(String::new()),
            Err(failure) => return Err(failure.problem(Action::Read, &file.path, &self.client.host)),
            Ok(object) => object.e_tag,
        };
        match found.zip(file.etag()) {
            Some((found, own)) if found.trim_matches('"') != own.trim_matches('"') => {
                Err(Code::ChangedMeanwhile.error("another job wrote to the folder at the same time"))
            }
            _ => Ok(()),
        }
    }

    fn restore(&self) -> Result<(), Problem> {
        if self.has_touched_large.load(Ordering::Relaxed) {
            return Err(Code::TooLarge.error("an old file was too large to be kept"));
        }
        // An upload may have been completed although its answer was lost. An old file's own key is simply overwritten.
        let old = HashSet::<_>::from_iter(self.old.iter().chain(&self.large));
        let new = Vec::from_iter(self.files.iter().map(|it| &it.path).filter(|it| !old.contains(it)));
        each(&new, |path| self.snapshot.remove(path))?;
        let (successes, others): (Vec<_>, Vec<_>) = self.old.iter().partition(|it| it.ends_with(SUCCESS));
        [others, successes].iter().try_for_each(|paths| each(paths, |path| self.copy(&self.aside(path), path)))
    }

    fn cut_short(&self, problem: Problem) -> Problem {
        let kept =
            format!("; until then the earlier files are under {}/, each ending in `.old`", self.hidden.display());
        let message = format!("{}; the copy into {} was cut short", problem.message, self.folder.display());
        Problem { message, ..problem }
            .help(format!("run it again with `--replace`{}", if self.old.is_empty() { "" } else { &kept }))
    }

    /// Its ending keeps it from a reader's `**/*.csv`.
    fn aside(&self, path: &Path) -> PathBuf {
        self.hidden.join(path.strip_prefix(self.folder).unwrap_or(path)).with_added_extension("old")
    }

    fn remove_asides(&self) -> Result<(), Problem> {
        each(&self.old, |path| self.snapshot.remove(&self.aside(path)))
    }

    /// What copies that were cut short kept aside.
    fn remove_leftovers(&self) -> Result<(), Problem> {
        let is_hidden = |path: &Path| {
            let first = path.strip_prefix(self.folder).ok().and_then(|it| it.iter().next());
            first.is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        };
        let mut leftovers = self.snapshot.walk(self.folder, is_hidden);
        // An empty one looks like the mark of a folder.
        leftovers.retain(|(path, _)| is_hidden(path) && path.extension().is_some_and(|it| it == "old"));
        each(&leftovers, |(path, _)| self.snapshot.remove(path))
    }

    fn copy(&self, from: &Path, to: &Path) -> Result<(), Problem> {
        let (source, target) = (self.snapshot.key(from)?, self.snapshot.key(to)?);
        let copied = self.client.ask(|store| async move { store.copy(&source, &target).await });
        copied.map_err(|failure| failure.problem(Action::Write, to, &self.client.host))
    }

    /// The paths of the tables that are written, within the folder.
    fn tables(&self) -> BTreeSet<String> {
        let files =
            HashSet::<&Path>::from_iter(self.files.iter().filter_map(|it| it.path.strip_prefix(self.folder).ok()));
        let table = |file: &&Path| {
            let stem = file.with_file_name(Format::split(file.file_name()?.to_str()?)?.0);
            let table = Membership::given(&stem, |folder| files.contains(&*folder.join(SUCCESS))).table;
            Some(if table.as_os_str().is_empty() { ".".into() } else { table.display().to_string() })
        };
        files.iter().filter_map(table).collect()
    }

    /// The tables of copies that were cut short. A copy of only some of them must not make the folder look whole.
    fn marked(&self) -> Result<BTreeSet<String>, Problem> {
        let marker = self.folder.join(INCOMPLETE);
        let read = self
            .snapshot
            .entry(&marker)
            .is_some()
            .then_some(self.snapshot.key(&marker)?)
            .map(|key| get(self.client, key));
        let read = read.transpose().map_err(|failure| failure.problem(Action::Read, &marker, &self.client.host))?;
        Ok(read.and_then(|(_, text)| serde_json::from_slice(&text).ok()).unwrap_or_default())
    }

    /// Without tables, the marker goes.
    fn mark(&self, tables: &BTreeSet<String>) -> Result<(), Problem> {
        let marker = self.folder.join(INCOMPLETE);
        if tables.is_empty() {
            return self.snapshot.remove(&marker);
        }
        let (key, text) = (self.snapshot.key(&marker)?, serde_json::json!(tables).to_string());
        let put = self.client.ask(|store| async move { store.put(&key, text.into()).await });
        put.map(drop).map_err(|failure| failure.problem(Action::Write, &marker, &self.client.host))
    }
}

/// A small object as it is now, after its ETag.
fn get(client: &Client, key: Key) -> Result<(Option<String>, Bytes), Failure> {
    client.ask(|store| async move {
        let answer = store.get(&key).await?;
        Ok((answer.meta.e_tag.clone(), answer.bytes().await?))
    })
}

/// Adds to the folder's record, of which those entries stay that `stays` says. Copies into one folder cannot take turns,
/// so each writes only if the record is still the one that it read.
fn update_record(
    snapshot: &Snapshot,
    folder: &Path,
    new: &Record,
    stays: impl Fn(&Path) -> bool,
) -> Result<(), Problem> {
    let (path, client) = (folder.join(record::FILE_NAME), &snapshot.client);
    let key = snapshot.key(&path)?;
    let attempt = |is_conditional: bool| {
        let (mode, mut record) = match get(client, key.clone()) {
            Err(failure) if failure.has_status(&[404]) => (PutMode::Create, Record::default()),
            Err(failure) => return Err(failure),
            Ok((e_tag, text)) => (
                PutMode::Update(UpdateVersion { e_tag, version: None }),
                serde_json::from_slice(&text).unwrap_or_default(),
            ),
        };
        record.files.retain(|path, _| stays(path));
        record.files.extend(new.files.clone());
        let (own, text) = (key.clone(), serde_json::to_vec(&record).map_err(|_| Failure::Unexpected)?);
        let mode = if is_conditional { mode } else { PutMode::Overwrite };
        client.ask(|store| async move { store.put_opts(&own, text.into(), mode.into()).await }).map(drop)
    };
    let has_lost_race =
        |outcome: &Result<(), Failure>| outcome.as_ref().is_err_and(|it| it.has_status(&[304, 409, 412]));
    match (0..RECORD_ATTEMPTS).map(|_| attempt(true)).find(|outcome| !has_lost_race(outcome)) {
        Some(Err(failure)) if !failure.has_status(&[400, 404, 501]) && !matches!(failure, Failure::Unexpected) => {
            Err(failure)
        }
        Some(Ok(())) => Ok(()),
        // Some stores take no conditions, or never find one to hold.
        _ => attempt(false),
    }
    .map_err(|failure| failure.problem(Action::Write, &path, &client.host))
}
