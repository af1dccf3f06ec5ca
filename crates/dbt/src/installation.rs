//! How far a project's own files already name the package.

use std::path::{Path, PathBuf};

use granit_parser::{Event, Parser};

use crate::freshness::PROJECT_FILE;
use crate::package::CLASSES_FILE;

/// The keys and values of a YAML file, in their order, and so without its comments.
fn scalars(path: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok);
    let scalar = |(event, _)| if let Event::Scalar { value, .. } = event { Some(value.into_owned()) } else { None };
    events.filter_map(scalar).collect()
}

/// The folders of its local packages.
pub fn local_packages(project: &Path) -> Vec<PathBuf> {
    let all = ["packages.yml", "dependencies.yml"].map(|name| scalars(&project.join(name))).concat();
    all.windows(2).filter(|pair| pair[0] == "local").map(|pair| project.join(&pair[1])).collect()
}

/// The one among them that is the package, or is named so and yet to be written.
pub fn package_folder(project: &Path) -> Option<PathBuf> {
    let all = local_packages(project);
    let written = all.iter().find(|folder| folder.join(CLASSES_FILE).exists());
    written.or(all.iter().find(|folder| folder.ends_with("bokashi"))).cloned()
}

/// Whether its `dbt_project.yml` has the hooks, and if it `needs_dispatch`, that too.
pub fn is_wired(project: &Path, needs_dispatch: bool) -> bool {
    let all = scalars(&project.join(PROJECT_FILE));
    let mut dispatch = all.iter().skip_while(|it| *it != "dispatch");
    ["bokashi.before_build", "bokashi.after_build"].iter().all(|hook| all.iter().any(|it| it.contains(hook)))
        && (!needs_dispatch || dispatch.any(|it| it == "bokashi"))
}
