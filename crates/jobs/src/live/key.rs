//! Manages the key that a place stores.

use std::path::Path;
use std::time::Duration;

use bokashi_connector::agreed_key;
use bokashi_connector::trail::Deed;
use bokashi_mask::Key;
use bokashi_policy::{Code, Problem};

use serde_json::json;

use super::Site;
use super::audit::unrecorded;
use crate::key::given;
use crate::project::Project;
use crate::{Problems, Stopped};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The stored key, and whether it is new.
pub fn init(project: &Project, place: &Path) -> Result<(Key, bool), Problem> {
    let site = Site::for_key(project, place)?;
    site.live.begin(LOCK_TIMEOUT)?;
    let stored = site.live.stored_key()?;
    let is_new = stored.is_none();
    let key = agreed_key(given()?, stored)?;
    if is_new {
        site.live.store_key(key.as_ref())?;
        record(&site, "init", "stored a key")?;
    }
    site.live.commit()?;
    Ok((stored_in(&site)?, is_new))
}

/// The old key and the new. `ask` is told the place.
pub fn rotate(
    project: &Project,
    place: &Path,
    ask: impl Fn(&str) -> Result<(), Problem>,
) -> Result<(Key, Key), Problem> {
    let site = Site::for_key(project, place)?;
    let (old, new) = (stored_in(&site)?, given()?);
    if Some(&old) == new.as_ref() {
        return Err(Code::KeyMismatch
            .error("the key in the environment is the one that is stored already")
            .help("set BOKASHI_PEPPER to the new secret, or unset it and BOKASHI_KEY to have one drawn"));
    }
    ask(&site.name)?;
    site.live.begin(LOCK_TIMEOUT)?;
    site.live.store_key(new.as_ref())?;
    record(&site, "rotate", "rotated the key")?;
    site.live.commit()?;
    Ok((old, stored_in(&site)?))
}

pub fn stored(project: &Project, place: &Path) -> Result<Key, Problem> {
    stored_in(&Site::for_key(project, place)?)
}

/// As `stored`, for a key that is to be shown.
pub fn export(project: &Project, place: &Path, problems: &mut Problems) -> Result<Key, Stopped> {
    let site = problems.require(Site::for_key(project, place))?;
    let key = problems.require(stored_in(&site))?;
    let recorded = site.live.begin_anyway(LOCK_TIMEOUT).and_then(|()| record(&site, "export", "exported the key"));
    problems.extend(unrecorded(recorded.and_then(|()| site.live.commit())));
    Ok(key)
}

fn record(site: &Site, command: &str, summary: &str) -> Result<(), Problem> {
    site.live.record(&Deed::new("key", summary, json!({ "command": command })))
}

/// Why the key in the environment would not do for this place.
pub fn mismatch(stored: &Key) -> Option<Problem> {
    given().and_then(|given| agreed_key(given, Some(stored.clone()))).err()
}

fn stored_in(site: &Site) -> Result<Key, Problem> {
    let missing = || Code::NoKey.error(format!("{} stores no key", site.name)).help("run `bokashi key init`");
    site.live.stored_key()?.ok_or_else(missing)
}
