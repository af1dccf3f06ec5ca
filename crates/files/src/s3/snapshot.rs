//! What a job has seen of a bucket. Each path is asked about once, so that the job's decisions agree.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bokashi_connector::Format;
use bokashi_policy::Problem;
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};

use super::client::{Client, Pending};
use super::failure::{Action, Failure};
use super::upload::REQUESTS_AT_ONCE;
use super::{SCHEME, bucket_of, key_of};
use crate::layout::SUCCESS;
use crate::storage::{Entry, Kind};

const FOLDER: Entry = Entry { kind: Kind::Folder, bytes: 0, modified: None, etag: None };

pub(crate) struct Snapshot {
    pub(super) client: Arc<Client>,
    bucket: PathBuf,
    /// The object or prefix that the user named.
    place: PathBuf,
    known: Mutex<Known>,
    failure: OnceLock<Problem>,
}

#[derive(Default)]
struct Known {
    /// Paths sort by their parts, so a folder's contents follow it.
    entries: BTreeMap<PathBuf, Option<Entry>>,
    /// All that is in these is among the entries.
    listed: Vec<PathBuf>,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

fn file(object: &ObjectMeta) -> Entry {
    Entry { kind: Kind::File, bytes: object.size, modified: None, etag: object.e_tag.clone() }
}

fn as_prefix(key: &Key) -> String {
    if key.as_ref().is_empty() { String::new() } else { format!("{key}/") }
}

impl Snapshot {
    pub fn of(place: &Path) -> Result<Snapshot, Problem> {
        let name = bucket_of(place)?;
        let (client, bucket) = (Client::of(name)?, format!("{SCHEME}{name}").into());
        Ok(Snapshot { client, bucket, place: place.into(), known: Mutex::default(), failure: OnceLock::new() })
    }

    /// The first request that failed.
    pub fn failure(&self) -> Option<Problem> {
        self.failure.get().cloned()
    }

    /// A role may be confined to the place. What it cannot see around that counts as absent, as on a disk.
    pub(super) fn fail(&self, action: Action, path: &Path, failure: &Failure) {
        if path.starts_with(&self.place) || !failure.is_denied() {
            self.failure.get_or_init(|| failure.problem(action, path, &self.client.host));
        }
    }

    /// After one failure nothing more is asked, since each request would wait out its retries.
    fn asking<T>(&self, path: &Path, ask: impl FnOnce(Key) -> Result<T, Failure>) -> Option<T> {
        let key = key_of(path).filter(|_| self.failure.get().is_none())?;
        ask(key).inspect_err(|failure| self.fail(Action::List, path, failure)).ok()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// So that the next questions are about the present.
    pub fn forget(&self) {
        *self.known() = Known::default();
    }

    /// Refuses a name that no key can have.
    pub fn check_name(&self, path: &Path) -> Result<(), Problem> {
        self.key(path).map(drop)
    }

    pub(super) fn key(&self, path: &Path) -> Result<Key, Problem> {
        key_of(path).ok_or_else(|| Failure::BadKey.problem(Action::Write, &self.place, &self.client.host))
    }

    /// On Windows a part of a key could be a drive, or have backslashes, and so lead out of a copy's folder.
    fn path_of(&self, key: &Key) -> Result<PathBuf, Failure> {
        let is_name = |part: &str| Path::new(part).file_name().is_some_and(|name| name == part);
        let is_plain = key.parts().all(|part| is_name(part.as_ref()));
        is_plain.then(|| self.bucket.join(key.as_ref())).ok_or(Failure::BadKey)
    }

    pub fn entry(&self, path: &Path) -> Option<Entry> {
        let mut known = self.known();
        if !known.entries.contains_key(path) && !known.listed.iter().any(|it| path.starts_with(it)) {
            let may_be_object = !path.to_string_lossy().ends_with('/');
            known.entries.insert(path.into(), self.asking(path, |key| self.look_up(key, may_be_object)).flatten());
        }
        known.entries.get(path).cloned().flatten()
    }

    fn look_up(&self, key: Key, may_be_object: bool) -> Result<Option<Entry>, Failure> {
        let (is_bucket, mut is_unsure) = (key.as_ref().is_empty(), false);
        if may_be_object && !is_bucket {
            let own = key.clone();
            match self.client.ask(|store| async move { store.head(&own).await }) {
                Ok(object) => return Ok(Some(file(&object))),
                // The answer to HEAD has no body, so only a listing tells why it was refused.
                Err(Failure::Refused(status, _)) if status < 500 => is_unsure = status != 404,
                Err(failure) => return Err(failure),
            }
        }
        let first = |prefix| {
            let page = self.page(prefix, PaginatedListOptions { max_keys: Some(1), ..Default::default() });
            page.map(|page| page.result.objects.into_iter().next())
        };
        if first(as_prefix(&key))?.is_some() || is_bucket {
            return Ok(Some(FOLDER));
        }
        match is_unsure.then(|| first(key.to_string())).transpose() {
            // A role that is confined to this very prefix.
            Err(failure) if failure.is_denied() => Ok(None),
            found => Ok(found?.flatten().filter(|it| it.location == key).as_ref().map(file)),
        }
    }

    fn page(&self, prefix: String, options: PaginatedListOptions) -> Result<PaginatedListResult, Failure> {
        self.client
            .ask(|store| async move { store.list_paginated(Some(&*prefix).filter(|it| !it.is_empty()), options).await })
    }

    /// All that is below the key, or only what lies directly in it.
    fn list(&self, key: &Key, is_deep: bool) -> Result<Vec<(PathBuf, Entry)>, Failure> {
        let (mut found, mut page_token) = (Vec::new(), None);
        loop {
            let delimiter = (!is_deep).then_some("/".into());
            let page =
                self.page(as_prefix(key), PaginatedListOptions { delimiter, page_token, ..Default::default() })?;
            let ListResult { objects, common_prefixes, .. } = page.result;
            let entries = objects.chunks(REQUESTS_AT_ONCE).flat_map(|objects| self.listed_entries(objects, key));
            let objects = objects.iter().map(|it| &it.location).zip(entries);
            for (key, entry) in objects.chain(common_prefixes.iter().map(|it| (it, FOLDER))) {
                found.push((self.path_of(key)?, entry));
            }
            page_token = page.page_token.filter(|it| !it.is_empty());
            if page_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// Consoles and Hadoop leave an empty object for each folder, and the library drops the slash that ends its key.
    /// Spark names folders like files, so the store is asked about each empty object whose name could matter.
    fn listed_entries(&self, objects: &[ObjectMeta], folder: &Key) -> Vec<Entry> {
        let begin = |object: &ObjectMeta| {
            let (key, name) = (object.location.clone(), object.location.filename().unwrap_or_default());
            match () {
                () if key == *folder => (FOLDER, None),
                () if object.size > 0 || name == SUCCESS => (file(object), None),
                () if name.starts_with(['_', '.']) || Format::split(name).is_some() => {
                    (file(object), Some(self.client.start(|store| async move { store.head(&key).await })))
                }
                () => (FOLDER, None),
            }
        };
        let settle = |(listed, asked): (Entry, Option<Pending<ObjectMeta>>)| match asked.map(Pending::wait) {
            Some(Ok(object)) => file(&object),
            Some(Err(failure)) if failure.has_status(&[404]) => FOLDER,
            _ => listed,
        };
        Vec::from_iter(objects.iter().map(begin)).into_iter().map(settle).collect()
    }

    /// Lists all that is in the folder, so that no question about it needs a request.
    pub fn survey(&self, folder: &Path) {
        let mut known = self.known();
        if known.listed.iter().any(|it| folder.starts_with(it)) {
            return;
        }
        known.listed.push(folder.into());
        for (path, entry) in self.asking(folder, |key| self.list(&key, true)).unwrap_or_default() {
            for above in path.ancestors().skip(1).take_while(|it| it.starts_with(folder)) {
                // An object with data may share its key with a prefix.
                let above = known.entries.entry(above.into()).or_default();
                *above = above.take().filter(|it| it.bytes > 0).or(Some(FOLDER));
            }
            known.entries.insert(path, Some(entry));
        }
    }

    pub fn walk(&self, root: &Path, enters: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Kind)> {
        self.survey(root);
        let (known, mut found, mut passed_over) = (self.known(), Vec::new(), None::<&Path>);
        let below = known.entries.range(root.to_owned()..).take_while(|(path, _)| path.starts_with(root));
        for (path, entry) in below.filter_map(|(path, entry)| Some((path, entry.as_ref()?))) {
            if path != root && !passed_over.is_some_and(|it| path.starts_with(it)) {
                passed_over = (!enters(path)).then_some(path);
                found.push((path.clone(), entry.kind));
            }
        }
        found
    }

    pub fn names_in(&self, folder: &Path) -> Vec<OsString> {
        let is_listed = self.known().listed.iter().any(|it| folder.starts_with(it));
        let paths = if is_listed {
            Vec::from_iter(self.walk(folder, |_| false).into_iter().map(|(path, _)| path))
        } else {
            let found = self.asking(folder, |key| self.list(&key, false)).unwrap_or_default();
            let paths = found.iter().map(|(path, _)| path.clone()).filter(|path| path != folder).collect();
            let mut known = self.known();
            for (path, entry) in found {
                known.entries.entry(path).or_insert(Some(entry));
            }
            paths
        };
        paths.iter().filter_map(|path| path.file_name().map(OsString::from)).collect()
    }

    pub fn remove(&self, path: &Path) -> Result<(), Problem> {
        let key = self.key(path)?;
        match self.client.ask(|store| async move { store.delete(&key).await }) {
            Err(Failure::Refused(404, code)) if code != "NoSuchBucket" => Ok(()),
            outcome => outcome.map_err(|failure| failure.problem(Action::Remove, path, &self.client.host)),
        }
    }
}
