//! What a FROM, TO or PLACE argument means.

use std::path::Path;

pub use bokashi_engine::Location;
use bokashi_policy::{Problem, Tier};

use super::project::Project;

pub struct Place {
    pub location: Location,
    /// As the argument or its target spells it, perhaps with a password.
    pub written: String,
    /// The tier to which the policy says that its rows are masked.
    pub holds: Option<Tier>,
    /// The target that was named; or else every target that is this place.
    pub targets: Vec<String>,
    /// Starts the names of the roles of the first of those targets that has a prefix.
    pub role_prefix: String,
}

impl Place {
    /// A target's name wins over a file of that name, which `./name` still reaches.
    pub fn resolve(argument: &Path, project: &Project) -> Result<Place, Problem> {
        let targets = &project.policy.targets;
        let named = targets.iter().find(|(name, _)| argument.as_os_str() == name.as_str());
        let (location, written) = match named {
            Some((name, target)) => {
                let url = &target.as_ref().map_err(Problem::clone)?.url;
                let location = Location::parse(url.as_ref(), &project.folder);
                (location.map_err(|problem| problem.within(format!("the target `{name}`")))?, url.clone())
            }
            None => (Location::parse(argument, Path::new(""))?, argument.to_string_lossy().into()),
        };
        // What a target holds goes for everything inside it, however that is named.
        let enclosing = targets.iter().filter_map(|(name, target)| {
            let target = target.as_ref().ok()?;
            Some((Location::parse(target.url.as_ref(), &project.folder).ok()?.encloses(&location)?, name, target.holds))
        });
        let holds = enclosing.clone().filter_map(|(fit, _, holds)| Some((fit, holds?))).max().map(|(_, tier)| tier);
        let names = match named {
            Some((name, _)) => vec![name.clone()],
            None => enclosing.map(|(_, name, _)| name.clone()).collect(),
        };
        let own = targets.iter().filter(|(name, _)| names.contains(name)).flat_map(|(_, target)| target);
        let role_prefix = own.filter_map(|target| target.role_prefix.clone()).next().unwrap_or_default();
        Ok(Place { location, written, holds, targets: names, role_prefix })
    }
}
