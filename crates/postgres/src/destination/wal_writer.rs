//! Has the server's WAL writer do its share of a long COPY.
//!
//! It sleeps until a transaction commits, or for 200 ms. A COPY fills the WAL buffers long before that, and then stops
//! to write and sync them itself.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use crate::connect::Session;

/// A quarter of the WAL buffers at the default settings.
const INTERVAL_BYTES: usize = 1 << 20;
/// Its commit writes a record and waits for nothing.
const EMPTY_TRANSACTION: &str = "select pg_current_xact_id()";

pub(crate) struct WalWriter {
    alarm: SyncSender<()>,
    bytes: AtomicUsize,
}

impl WalWriter {
    /// `idle` is a session on the same server, outside any transaction.
    pub(super) fn woken_through<T>(idle: Option<&Session>, work: impl FnOnce(&WalWriter) -> T) -> T {
        let (alarm, rings) = sync_channel(1);
        thread::scope(|scope| {
            // If it fails, the copy is only slower.
            idle.map(|idle| scope.spawn(move || rings.into_iter().try_for_each(|()| idle.execute(EMPTY_TRANSACTION))));
            let writer = WalWriter { alarm, bytes: AtomicUsize::new(0) };
            work(&writer)
        })
    }

    /// Takes note of rows that were sent. It never waits.
    pub fn note(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Ordering::Relaxed) % INTERVAL_BYTES + bytes >= INTERVAL_BYTES {
            let _ = self.alarm.try_send(());
        }
    }
}
