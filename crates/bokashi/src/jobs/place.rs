//! What a FROM, TO or PLACE argument means.

use std::path::{Path, PathBuf};

use bokashi_engine::files::real_path;
use bokashi_policy::{Problem, Tier};

use super::project::Project;

pub struct Place {
    pub path: PathBuf,
    /// The tier to which its rows are masked already.
    pub holds: Option<Tier>,
}

impl Place {
    /// A target's name wins over a file of that name, which `./name` still reaches.
    pub fn resolve(argument: &Path, project: &Project) -> Result<Place, Problem> {
        let targets = &project.policy.targets;
        let path = match targets.iter().find(|(name, _)| argument.as_os_str() == name.as_str()) {
            Some((_, target)) => {
                project.folder.join(files_only(Path::new(&target.as_ref().map_err(Problem::clone)?.url))?)
            }
            None => files_only(argument)?.into(),
        };
        // What a target holds goes for every path inside it, however that is spelt.
        let known = targets.iter().flat_map(|(_, target)| target);
        let roots = known.filter_map(|target| Some((real_path(&project.folder.join(&target.url)), target.holds?)));
        let innermost = roots.filter(|(root, _)| real_path(&path).starts_with(root)).max();
        Ok(Place { path, holds: innermost.map(|(_, tier)| tier) })
    }
}

fn files_only(place: &Path) -> Result<&Path, Problem> {
    let text = place.to_string_lossy();
    // Only the scheme is shown: the rest may hold a password.
    let kind = match text.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://"),
        None if place.extension().is_some_and(|extension| extension == "duckdb") => ".duckdb".into(),
        None if text.is_empty() => {
            return Err(Problem::error("the place is empty").help("give a file, a folder or a target's name"));
        }
        None => return Ok(place),
    };
    Err(Problem::error(format!("this release cannot open {kind} places"))
        .help("export the tables to files, or mask them in SQL with `bokashi sql`"))
}
