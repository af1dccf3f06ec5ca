//! What a FROM, TO or PLACE argument means.

use std::path::{Path, PathBuf};

use bokashi_engine::files::real_path;
use bokashi_engine::postgres::Conninfo;
use bokashi_engine::snowflake::Address;
use bokashi_policy::{Problem, Tier};

use super::project::Project;

pub struct Place {
    pub location: Location,
    /// The tier to which the policy says that its rows are masked.
    pub holds: Option<Tier>,
    /// The target that was named; or else every target that is this place.
    pub targets: Vec<String>,
}

pub enum Location {
    Files(PathBuf),
    Postgres(Conninfo),
    Snowflake(Address),
}

impl Place {
    /// A target's name wins over a file of that name, which `./name` still reaches.
    pub fn resolve(argument: &Path, project: &Project) -> Result<Place, Problem> {
        let targets = &project.policy.targets;
        let named = targets.iter().find(|(name, _)| argument.as_os_str() == name.as_str());
        let location = match named {
            Some((name, target)) => {
                let url = &target.as_ref().map_err(Problem::clone)?.url;
                Location::parse(url.as_ref(), &project.folder)
                    .map_err(|problem| problem.within(format!("the target `{name}`")))?
            }
            None => Location::parse(argument, Path::new(""))?,
        };
        // What a target holds goes for everything inside it, however that is named.
        let enclosing = targets.iter().filter_map(|(name, target)| {
            let target = target.as_ref().ok()?;
            Some((Location::parse(target.url.as_ref(), &project.folder).ok()?.encloses(&location)?, name, target.holds))
        });
        let holds = enclosing.clone().filter_map(|(fit, _, holds)| Some((fit, holds?))).max().map(|(_, tier)| tier);
        let targets = match named {
            Some((name, _)) => vec![name.clone()],
            None => enclosing.map(|(_, name, _)| name.clone()).collect(),
        };
        Ok(Place { location, holds, targets })
    }
}

impl Location {
    fn parse(place: &Path, folder: &Path) -> Result<Location, Problem> {
        let text = place.to_string_lossy();
        // Only the scheme is shown: the rest may hold a password.
        let kind = match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => return Conninfo::parse(&text).map(Location::Postgres),
            Some(("snowflake", _)) => return Address::parse(&text).map(Location::Snowflake),
            Some((scheme, _)) => format!("{scheme}://"),
            None if place.extension().is_some_and(|extension| extension == "duckdb") => ".duckdb".into(),
            None if text.is_empty() || text.contains("password=") => {
                return Err(Problem::error("this is not a place")
                    .help("give a postgres:// or snowflake:// URL, a file, a folder or a target's name"));
            }
            None => return Ok(Location::Files(folder.join(place))),
        };
        Err(Problem::error(format!("this release cannot open {kind} places"))
            .help("export the tables to files, or mask them in SQL with `bokashi sql`"))
    }

    /// If it is or holds the other, a number that is greater the closer it fits.
    fn encloses(&self, other: &Location) -> Option<usize> {
        match (self, other) {
            (Location::Files(root), Location::Files(path)) => {
                let root = real_path(root);
                real_path(path).starts_with(&root).then(|| root.components().count())
            }
            (Location::Postgres(one), Location::Postgres(other)) => one.is_same_database(other).then_some(0),
            (Location::Snowflake(one), Location::Snowflake(other)) => one.encloses(other),
            _ => None,
        }
    }
}
