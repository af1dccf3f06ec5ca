//! The jobs on a place whose roles, grants and live masks the policy governs.

pub mod access;
mod access_plan;
pub mod apply;
pub mod audit;
pub mod elevate;
pub mod key;
pub mod plan;
pub mod remove;
mod revoke;
pub mod sources;
pub mod verify;

use std::path::Path;

use bokashi_access::Setting;
use bokashi_connector::live::AccessControl;
use bokashi_connector::load::Operator;
use bokashi_connector::{Checkup, Problems};
use bokashi_mask::Key;
use bokashi_policy::{Code, Policy, Problem, listed};

use super::dbt::{Artifacts, Classifier};
use super::place::Place;
use super::project::Project;
use access_plan::AccessPlan;

/// An open place.
struct Site<'p> {
    policy: &'p Policy,
    /// Without a password.
    name: String,
    live: Box<dyn AccessControl + 'p>,
    setting: Setting,
    classifier: Classifier<'p>,
    awaits_migration: bool,
}

impl<'p> Site<'p> {
    fn open(project: &'p Project, place: &Path) -> Result<Site<'p>, Problem> {
        let mut site = Site::connect(project, place, false)?;
        site.open_dbt(project)?;
        Ok(site)
    }

    /// It classifies nothing, and so needs no manifest.
    fn for_key(project: &'p Project, place: &Path) -> Result<Site<'p>, Problem> {
        Site::connect(project, place, false)
    }

    fn open_dbt(&mut self, project: &'p Project) -> Result<(), Problem> {
        self.classifier = Classifier::open(project, self.setting.target.as_slice(), &Artifacts::default())?;
        Ok(())
    }

    /// As yet without the dbt project. If it `adopts`, others' masking policies give way to the policy's.
    fn connect(project: &'p Project, place: &Path, adopts: bool) -> Result<Site<'p>, Problem> {
        let place = Place::resolve(place, project)?;
        if place.targets.len() > 1 {
            return Err(Code::InvalidArgument
                .error(format!("{} are all this database", listed(&place.targets)))
                .help("name one of these targets instead of the URL"));
        }
        Ok(Site::of(&project.policy, &place, place.connector.live(&project.policy, adopts)?))
    }

    /// Opens it to `work` with the login of someone who has signed in to the page, and never with the place's own.
    fn as_operator<T>(
        (project, place): (&'p Project, &Place),
        operator: &dyn Operator,
        mut work: impl FnMut(Site<'p>) -> T,
    ) -> Result<T, Problem> {
        let (policy, mut outcome) = (&project.policy, None);
        operator.with_access(policy, &mut |live| outcome = Some(work(Site::of(policy, place, live))))?;
        outcome.ok_or_else(|| Code::Internal.error("the engine did not open the database"))
    }

    fn of(policy: &'p Policy, place: &Place, live: Box<dyn AccessControl + 'p>) -> Site<'p> {
        let setting = Setting {
            target: place.targets.first().cloned(),
            role_prefix: place.role_prefix.clone(),
            holds: place.holds,
            tier_prefix: live.tier_prefix(),
            platform: live.platform(),
            released: Vec::new(),
        };
        let name = place.connector.to_string();
        Site { policy, name, live, setting, classifier: Classifier { policy, dbt: None }, awaits_migration: false }
    }

    /// The stored key if this role may read it, else the given one.
    fn key(&self) -> Result<Option<Key>, Problem> {
        let stored = if self.live.may_read_key()? { self.live.stored_key()? } else { None };
        bokashi_connector::agreed_key(super::key::given()?, stored)
    }
}

/// For `doctor`. `None` for a place that has no roles.
pub(crate) fn rights_checkup(project: &Project, place: &Path) -> Option<Checkup> {
    let (name, claim) = ("rights", "The connected role may make the changes that the policy asks for");
    let (site, mut problems) = (Site::open(project, place), Problems::default());
    let plan = match &site {
        Err(problem) if [Code::Unsupported, Code::InvalidPlace].contains(&problem.code) => return None,
        _ if project.policy.roles.is_empty() => {
            return Some(Checkup::not_checked(name, claim, "the policy has no roles"));
        }
        site => site.as_ref().ok().and_then(|site| AccessPlan::read(site, &mut problems).ok()),
    };
    // A policy's faults may quote it, and it may spell values.
    Some(plan.map_or(Checkup::not_checked(name, claim, "`bokashi plan` stops, and says why"), |plan| {
        Checkup::of(name, claim, "`apply` will refuse", plan.obstacles().into_iter().find(Problem::is_error))
    }))
}
