//! Manages the key that a place stores.

use std::path::Path;
use std::time::Duration;

use bokashi_mask::Key;
use bokashi_policy::Problem;

use super::Site;
use crate::jobs::key::{agreed, drawn, given};
use crate::jobs::project::Project;

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The stored key, and whether it is new.
pub fn init(project: &Project, place: &Path) -> Result<(Key, bool), Problem> {
    let Site { live, .. } = Site::open(project, place)?;
    live.begin(LOCK_TIMEOUT)?;
    let stored = live.stored_key()?;
    let is_new = stored.is_none();
    let key = agreed(given()?, stored)?.map_or_else(drawn, Ok)?;
    if is_new {
        live.store_key(&key)?;
    }
    live.commit()?;
    Ok((key, is_new))
}

/// The old key and the new. `ask` is told the place.
pub fn rotate(
    project: &Project,
    place: &Path,
    ask: impl Fn(&str) -> Result<(), Problem>,
) -> Result<(Key, Key), Problem> {
    let site = Site::open(project, place)?;
    let (old, new) = (stored_in(&site)?, given()?.map_or_else(drawn, Ok)?);
    if old == new {
        return Err(Problem::error("the key in the environment is the one that is stored already")
            .help("set BOKASHI_PEPPER to the new secret, or unset it and BOKASHI_KEY to have one drawn"));
    }
    ask(&site.name)?;
    site.live.begin(LOCK_TIMEOUT)?;
    site.live.store_key(&new)?;
    site.live.commit()?;
    Ok((old, new))
}

pub fn stored(project: &Project, place: &Path) -> Result<Key, Problem> {
    stored_in(&Site::open(project, place)?)
}

/// Why the key in the environment would not do for this place.
pub fn mismatch(stored: &Key) -> Option<Problem> {
    given().and_then(|given| agreed(given, Some(stored.clone()))).err()
}

fn stored_in(site: &Site) -> Result<Key, Problem> {
    let missing = || Problem::error(format!("{} stores no key", site.name)).help("run `bokashi key init`");
    site.live.stored_key()?.ok_or_else(missing)
}
