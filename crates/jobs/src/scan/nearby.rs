//! Finds the dbt project for a new policy.

use std::path::{Path, PathBuf};

use bokashi_connector::real_path;

const PROJECT_FILE: &str = "dbt_project.yml";
/// Where other people's projects are kept.
const INSTALLED: [&str; 6] = ["dbt_packages", "dbt_modules", "integration_tests", "node_modules", "target", "venv"];
const DEPTH: usize = 2;

/// The projects around a folder, by their paths from it.
#[derive(Default)]
pub struct Nearby {
    /// The one that the folder is in, or else those in it.
    pub own: Vec<String>,
    /// Those in the folders next to it, which may have nothing to do with it.
    pub siblings: Vec<String>,
}

impl Nearby {
    pub fn of(folder: &Path) -> Nearby {
        let folder = real_path(folder);
        let own = match folder.ancestors().position(is_project) {
            Some(0) => vec![".".into()],
            Some(steps) => vec![vec![".."; steps].join("/")],
            None => below(&folder, DEPTH),
        };
        let siblings = folder.parent().filter(|_| own.is_empty()).map(|parent| below(parent, 1)).unwrap_or_default();
        Nearby { own, siblings: siblings.iter().map(|name| format!("../{name}")).collect() }
    }
}

fn is_project(folder: &Path) -> bool {
    folder.join(PROJECT_FILE).is_file()
}

fn below(folder: &Path, depth: usize) -> Vec<String> {
    let mut entries: Vec<PathBuf> = folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    entries.sort();
    let projects = |path: &PathBuf| match path.file_name().and_then(|name| name.to_str()) {
        Some(name) if name.starts_with('.') || INSTALLED.contains(&name) => Vec::new(),
        Some(name) if is_project(path) => vec![name.to_owned()],
        Some(name) if depth > 1 => below(path, depth - 1).iter().map(|inner| format!("{name}/{inner}")).collect(),
        _ => Vec::new(),
    };
    entries.iter().flat_map(projects).collect()
}
