//! What a FROM, TO or PLACE argument means.

use std::path::Path;
use std::sync::Arc;

use bokashi_connector::{Connector, Engines};
use bokashi_policy::{Code, NamedCopy, Problem, Tier};

use super::project::Project;

pub struct Place {
    pub connector: Arc<dyn Connector>,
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
        Place::resolve_from(Path::new(""), argument, project)
    }

    /// One end of a named copy. One within Snowflake may be written as `DATABASE.SCHEMA`, on the targets' connection.
    pub fn of_named_copy(copy: &NamedCopy, written: &str, project: &Project) -> Result<Place, Problem> {
        let Project { policy, folder, .. } = project;
        let is_bare = |it: &str| !it.contains(['/', ':']) && policy.targets.iter().all(|(name, _)| name != it);
        let has_home = policy.snowflake.as_ref().is_ok_and(|it| it.home.is_some());
        let is_within = !copy.operators.is_empty() || (is_bare(&copy.from) && !folder.join(&copy.from).exists());
        if !(has_home && is_within && is_bare(written)) {
            return Place::resolve_from(folder, written.as_ref(), project);
        }
        let mut urls =
            policy.targets.iter().flat_map(|(_, it)| it).filter_map(|it| it.url.strip_prefix("snowflake://"));
        let connection = urls.next().and_then(|it| it.split('/').next()).unwrap_or_default();
        Place::resolve(format!("snowflake://{connection}/{}", written.replace('.', "/")).as_ref(), project)
    }

    /// A path is relative to `folder`.
    fn resolve_from(folder: &Path, argument: &Path, project: &Project) -> Result<Place, Problem> {
        let targets = &project.policy.targets;
        let named = targets.iter().find(|(name, _)| argument.as_os_str() == name.as_str());
        let open_target = |url: &str| open(project.engines, url.as_ref(), &project.folder);
        let connector = match named {
            Some((name, target)) => open_target(&target.as_ref().map_err(Problem::clone)?.url)
                .map_err(|problem| problem.within(format!("the target `{name}`")))?,
            None => open(project.engines, argument, folder)?,
        };
        // What a target holds goes for everything inside it, however that is named.
        let enclosing = targets.iter().filter_map(|(name, target)| {
            let target = target.as_ref().ok()?;
            Some((open_target(&target.url).ok()?.encloses(&*connector)?, name, target.holds))
        });
        let holds = enclosing.clone().filter_map(|(fit, _, holds)| Some((fit, holds?))).max().map(|(_, tier)| tier);
        let names = match named {
            Some((name, _)) => vec![name.clone()],
            None => enclosing.map(|(_, name, _)| name.clone()).collect(),
        };
        let own = targets.iter().filter(|(name, _)| names.contains(name)).flat_map(|(_, target)| target);
        let role_prefix = own.filter_map(|target| target.role_prefix.clone()).next().unwrap_or_default();
        Ok(Place { connector, holds, targets: names, role_prefix })
    }
}

/// A path is relative to `folder`.
fn open(engines: Engines, place: &Path, folder: &Path) -> Result<Arc<dyn Connector>, Problem> {
    let text = place.to_string_lossy();
    let scheme = text.split_once("://").map(|(scheme, _)| scheme);
    // Such a text would otherwise become a folder's name.
    let is_mistyped = ["password=", "dbname="].iter().any(|keyword| text.contains(keyword))
        || text.split_once(':').is_some_and(|(word, _)| ["jdbc", "arn"].contains(&word) || is_scheme(engines, word));
    if scheme.is_none() && (text.is_empty() || is_mistyped) {
        return Err(Code::InvalidPlace
            .error("this is not a place")
            .help("give a postgres://, mysql://, snowflake://, trino:// or s3:// URL, a path or a target's name"));
    }
    // Only the scheme is shown: the rest may hold a password.
    engines.iter().find_map(|open| open(place, folder).transpose()).unwrap_or_else(|| {
        let scheme = scheme.unwrap_or_default();
        let help = match scheme.trim().to_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => "start it with s3://",
            _ => "export the tables to files, or mask them in SQL with `bokashi sql`",
        };
        Err(Code::InvalidPlace.error(format!("bokashi cannot open {scheme}:// places")).help(help))
    })
}

fn is_scheme(engines: Engines, word: &str) -> bool {
    engines.iter().any(|open| !matches!(open(format!("{word}://").as_ref(), Path::new("")), Ok(None)))
}
