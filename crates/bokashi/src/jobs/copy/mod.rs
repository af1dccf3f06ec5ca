//! A copy that holds what one tier may see.

mod from_files;
mod from_postgres;
mod from_warehouse;
mod glance;
mod proof;
mod report;

use std::path::PathBuf;

use bokashi_engine::Overwrite;
use bokashi_engine::files::{Format, ReadOptions, WriteOptions};
use bokashi_policy::{CopySettings, Policy, Problem, TablePattern, Tier};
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
    /// What the policy says that the source holds. It proves nothing.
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
    let report = match from.location {
        Location::Warehouse(place) => from_warehouse::copy(&job, &*place, problems),
        Location::Files(path) => from_files::copy(&job, &path, problems),
        Location::Postgres(info) => from_postgres::copy(&job, &info, problems),
    }?;
    problems.extend(missed_paths(job.policy));
    Ok(report)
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

    fn write_options(&self, report: &Report) -> WriteOptions {
        let wider_tiers = self.policy.tiers_above(self.policy.tier(&report.tier).unwrap_or(self.tier)).into();
        WriteOptions { format: self.request.format, may_replace: self.request.replace, wider_tiers }
    }

    /// Only the last row can show that a JSON path matches nothing.
    fn final_check(&self) -> Result<(), Problem> {
        missed_paths(self.policy).into_iter().find(Problem::is_error).map_or(Ok(()), Err)
    }

    fn advance(&self) -> impl Fn(u64) + Sync {
        |bytes| self.watcher.advance(bytes)
    }
}

/// The JSON paths that matched nothing in all the rows masked so far.
fn missed_paths(policy: &Policy) -> Vec<Problem> {
    let masks = policy.tags.iter().flat_map(|tag| policy.masked_tiers().map(move |tier| (tag, tag.mask(tier))));
    let problems = masks.flat_map(|(tag, mask)| {
        mask.value.missed_paths().into_iter().map(move |miss| {
            let problem = if miss.may_leak() { Problem::error(miss.reason()) } else { Problem::warning(miss.reason()) };
            problem.within(format!("the tag `{}`", tag.name)).at(&mask.span).help(miss.help())
        })
    });
    problems.collect()
}
