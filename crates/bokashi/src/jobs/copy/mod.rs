//! A copy that holds what one tier may see.

mod from_files;
mod from_postgres;
mod from_warehouse;
mod report;

use std::fmt::Display;
use std::path::PathBuf;

use bokashi_engine::Overwrite;
use bokashi_engine::files::{Format, ReadOptions};
use bokashi_policy::{CopySettings, Policy, Problem, TablePattern, Tier, listed};
pub use report::{ColumnReport, Report, TableReport};

use super::dbt::{Artifacts, Classifier};
use super::place::{Location, Place};
use super::project::Project;
use super::{Problems, Stopped};

pub struct Request {
    pub from: PathBuf,
    pub to: PathBuf,
    pub tier: Option<String>,
    pub only: Vec<String>,
    pub format: Option<Format>,
    pub replace: bool,
    pub destroy: Option<String>,
    pub dry_run: bool,
    pub read: ReadOptions,
}

/// Is told how far a copy has come, in bytes of the source.
pub trait Watcher: Sync {
    fn begin(&self, bytes: u64);
    fn advance(&self, bytes: u64);
}

/// A request, with everything that needs no source settled.
struct Job<'a> {
    policy: &'a Policy,
    classifier: Classifier<'a>,
    request: &'a Request,
    watcher: &'a dyn Watcher,
    /// What the policy says that the source holds.
    source_holds: Option<Tier>,
    to: Location,
    tier: Tier,
    only: Vec<TablePattern>,
    settings: CopySettings,
    overwrite: Overwrite,
}

pub fn copy(
    project: &Project,
    request: &Request,
    watcher: &dyn Watcher,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let from = problems.require(Place::resolve(&request.from, project))?;
    let job = problems.require(Job::new(project, request, watcher, &from))?;
    match from.location {
        Location::Warehouse(place) => from_warehouse::copy(&job, &*place, problems),
        Location::Files(path) => from_files::copy(&job, &path, problems),
        Location::Postgres(info) => from_postgres::copy(&job, &info, problems),
    }
}

impl<'a> Job<'a> {
    fn new(
        project: &'a Project,
        request: &'a Request,
        watcher: &'a dyn Watcher,
        from: &Place,
    ) -> Result<Job<'a>, Problem> {
        let policy = &project.policy;
        let to = Place::resolve(&request.to, project)?;
        let tier =
            request.tier.as_deref().map_or(Ok(to.holds.unwrap_or(policy.last_tier())), |name| policy.tier(name))?;
        if let Some(allowed) = to.holds.filter(|&allowed| tier < allowed) {
            let message = format!(
                "the destination holds `{}`, and `{}` shows more",
                policy.tier_name(allowed),
                policy.tier_name(tier)
            );
            return Err(Problem::error(message).help("leave out `--tier`"));
        }
        let overwrite = match (&to.location, &request.destroy) {
            (Location::Postgres(_) | Location::Warehouse(_), _) if request.format.is_some() => {
                return Err(Problem::error("`--format` is for files").help("leave it out"));
            }
            (Location::Postgres(info), Some(name)) if name == info.database() => Overwrite::Everything,
            (Location::Warehouse(place), Some(name)) if name.eq_ignore_ascii_case(place.database()) => {
                Overwrite::Everything
            }
            (_, Some(name)) => {
                return Err(Problem::error(format!("`--destroy {name}` does not name the destination's database"))
                    .help("check FROM and TO"));
            }
            (_, None) if request.replace => Overwrite::EarlierCopy,
            (_, None) => Overwrite::Nothing,
        };
        let only = request.only.iter().map(|pattern| TablePattern::parse(pattern)).collect::<Result<_, _>>()?;
        Ok(Job {
            policy,
            request,
            watcher,
            classifier: Classifier::open(project, &from.targets, &Artifacts::default())?,
            source_holds: from.holds,
            to: to.location,
            tier,
            only,
            settings: policy.copy.clone()?,
            overwrite,
        })
    }

    /// The tier to which a table is masked already: the one that a copy `recorded` for it, else the
    /// policy's word for its place. Such a table is never masked again.
    fn masked_to(&self, recorded: Option<&str>) -> Result<Option<Tier>, Problem> {
        let recorded = recorded
            .map(|name| self.policy.tier(name).map_err(|problem| problem.within("the source is a copy")))
            .transpose()?;
        match recorded.or(self.source_holds).filter(|&held| held != Tier::RAW) {
            Some(held) if held < self.tier => {
                let [held, wanted] = [held, self.tier].map(|tier| self.policy.tier_name(tier));
                let message =
                    format!("the source is a `{held}` copy and is never masked again, so it cannot give `{wanted}`");
                Err(Problem::error(message).help(format!("copy from the raw data, or pass `--tier {held}`")))
            }
            held => Ok(held),
        }
    }

    /// Takes the tables of which no copy left a record.
    fn taken_on_trust(&self, unrecorded: impl Iterator<Item = impl Display>) -> Option<Problem> {
        let held = self.policy.tier_name(self.source_holds.filter(|&held| held != Tier::RAW)?);
        let names = Some(listed(unrecorded)).filter(|names| !names.is_empty())?;
        let warning = Problem::warning(format!("not masked, since the source's target says `holds: {held}`: {names}"));
        Some(warning.help("move raw data out of that place before you copy it"))
    }

    /// The tier whose masks apply to a table: `raw`, which has none, if it is masked already.
    fn applied(&self, masked_to: Option<Tier>) -> Tier {
        if masked_to.is_some() { Tier::RAW } else { self.tier }
    }

    fn is_masking(&self, masked_to: Option<Tier>) -> bool {
        self.applied(masked_to) != Tier::RAW
    }

    /// The most revealing tier among the tables of the copy.
    fn resulting_tier(&self, masked_to: impl IntoIterator<Item = Option<Tier>>) -> &str {
        self.policy.tier_name(masked_to.into_iter().map(|held| held.unwrap_or(self.tier)).min().unwrap_or(self.tier))
    }

    fn advance(&self) -> impl Fn(u64) + Sync {
        |bytes| self.watcher.advance(bytes)
    }
}
