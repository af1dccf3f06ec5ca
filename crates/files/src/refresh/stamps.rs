//! Notices a file that changes on the disk while a job uses it. A stamp only ever voids a proof, and never is one.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bokashi_connector::locked;

/// Two changes within so long may get the same time: by the kernel's tick, and where times are in whole seconds.
const TICKS: [Duration; 2] = [Duration::from_millis(30), Duration::from_secs(3)];

/// Those of the files as they were first opened.
#[derive(Debug, Default)]
pub(crate) struct Stamps(Mutex<HashMap<PathBuf, (Option<Stamp>, Motion)>>);

/// What a file has done since it was first opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    Still,
    /// Its stamp is the same, but might be so after a change too.
    Unknown,
    Moved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    modified: Option<SystemTime>,
    /// Its device and inode, and the time of its last change, which no program can set back.
    inode: Option<(u64, u64, Duration)>,
}

impl Stamp {
    fn of(metadata: Metadata) -> Stamp {
        Stamp { bytes: metadata.len(), modified: metadata.modified().ok(), inode: inode_of(&metadata) }
    }

    fn will_show_changes(&self, now: Duration) -> bool {
        let is_past = |changed: Duration| now.saturating_sub(changed) > TICKS[usize::from(changed.subsec_nanos() == 0)];
        self.inode.is_some_and(|(.., changed)| is_past(changed))
    }
}

#[cfg(unix)]
fn inode_of(metadata: &Metadata) -> Option<(u64, u64, Duration)> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some((metadata.dev(), metadata.ino(), changed))
}

#[cfg(not(unix))]
fn inode_of(_: &Metadata) -> Option<(u64, u64, Duration)> {
    None
}

impl Stamps {
    /// Every opening counts, since a link may lead to another file for a while.
    pub fn note(&self, path: &Path, opened: &File) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let stamp = opened.metadata().ok().map(Stamp::of);
        let motion = if stamp.is_some_and(|it| it.will_show_changes(now)) { Motion::Still } else { Motion::Unknown };
        let mut all = locked(&self.0);
        let (first, motion) = all.entry(path.into()).or_insert((stamp, motion));
        if *first != stamp {
            *motion = Motion::Moved;
        }
    }

    pub fn motion(&self, path: &Path) -> Motion {
        // A network's file system tells the present only as a file is opened.
        let now = File::open(path).and_then(|file| file.metadata()).ok().map(Stamp::of);
        locked(&self.0).get(path).filter(|(first, _)| *first == now).map_or(Motion::Moved, |(_, motion)| *motion)
    }
}
