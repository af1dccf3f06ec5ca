//! The jobs on a place whose roles, grants and live masks the policy governs.

pub mod access;
pub mod apply;
mod governed;
pub mod key;
pub mod plan;
pub mod verify;

use std::path::Path;

use bokashi_engine::postgres::Live;
use bokashi_mask::Key;
use bokashi_policy::access::Setting;
use bokashi_policy::{Policy, Problem, listed};

use super::place::{Location, Place};
use super::project::Project;
use super::{Problems, Stopped};
use governed::Governed;

/// An open place.
struct Site<'p> {
    policy: &'p Policy,
    /// Without a password.
    name: String,
    live: Live,
    setting: Setting,
}

impl<'p> Site<'p> {
    fn open(project: &'p Project, place: &Path) -> Result<Site<'p>, Problem> {
        let (policy, Place { location, holds, mut targets }) = (&project.policy, Place::resolve(place, project)?);
        let Location::Postgres(info) = location else {
            return Err(Problem::error(format!("`{}` is not a database: files have no roles", place.display()))
                .help("give a postgres:// URL or a target's name; for files, make a masked copy with `bokashi copy`"));
        };
        if targets.len() > 1 {
            return Err(Problem::error(format!("{} are all this database", listed(&targets)))
                .help("name one of these targets instead of the URL"));
        }
        let target = targets.pop();
        let settings = policy.targets.iter().find(|(name, _)| Some(name) == target.as_ref());
        let role_prefix = settings.and_then(|(_, it)| it.as_ref().ok()?.role_prefix.clone()).unwrap_or_default();
        let live = Live::open(&info, &policy.key_table.clone()?)?;
        let setting = Setting { target, role_prefix, holds, tier_prefix: live.tier_prefix() };
        Ok(Site { policy, name: info.to_string(), live, setting })
    }

    /// Outside any transaction.
    fn observe(&self, problems: &mut Problems) -> Result<Governed<'_>, Stopped> {
        let governed = self.live.reading(|| Governed::read(self, problems));
        problems.require(governed)?
    }

    /// The stored key if this role may read it, else the given one.
    fn key(&self) -> Result<Option<Key>, Problem> {
        let stored = if self.live.may_read_key()? { self.live.stored_key()? } else { None };
        super::key::agreed(super::key::given()?, stored)
    }
}
