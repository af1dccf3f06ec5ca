//! The loads that are under way, and each user's last, so that a page which was reloaded can show what became of them.

use std::sync::{Arc, Mutex};

use bokashi_connector::locked;
use serde::Serialize;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Attempts(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    count: u64,
    records: Vec<Record>,
}

#[derive(Clone, Serialize)]
pub(super) struct Record {
    id: u64,
    #[serde(skip)]
    user: String,
    load: String,
    file: String,
    /// Whether the whole file came. If not, nothing was loaded.
    has_arrived: bool,
    is_over: bool,
    /// The answer to the upload, which holds no value.
    outcome: Option<Value>,
}

/// It is under way until it is dropped.
pub(super) struct Attempt {
    id: u64,
    known: Arc<Mutex<Known>>,
}

impl Attempts {
    pub fn begin(&self, user: &str, load: &str, file: &str) -> Attempt {
        let mut known = locked(&self.0);
        known.records.retain(|it| !(it.is_over && it.user == user));
        known.count += 1;
        let (id, [user, load, file]) = (known.count, [user, load, file].map(String::from));
        known.records.push(Record { id, user, load, file, has_arrived: false, is_over: false, outcome: None });
        Attempt { id, known: self.0.clone() }
    }

    /// The oldest first.
    pub fn of(&self, user: &str) -> Vec<Record> {
        locked(&self.0).records.iter().filter(|it| it.user == user).cloned().collect()
    }
}

impl Attempt {
    fn change(&self, change: impl FnOnce(&mut Record)) {
        if let Some(record) = locked(&self.known).records.iter_mut().find(|it| it.id == self.id) {
            change(record);
        }
    }

    pub fn note_arrival(&self) {
        self.change(|record| record.has_arrived = true);
    }

    pub fn finish(self, outcome: Value) {
        self.change(|record| record.outcome = Some(outcome));
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.change(|record| record.is_over = true);
    }
}
