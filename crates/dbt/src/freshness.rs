//! Whether a manifest still describes the project's files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bokashi_policy::{Code, Problem, listed};
use walkdir::WalkDir;

use crate::manifest::COMPILE;
use crate::{Project, normalized};

pub(crate) const PROJECT_FILE: &str = "dbt_project.yml";

/// A manifest from Windows has backslashes.
pub(crate) fn path_in(folder: &Path, relative: &str) -> PathBuf {
    folder.join(relative.replace('\\', "/"))
}

/// Code is compared with the manifest's. It keeps no YAML, so that, like a new file, goes by its time.
pub(crate) fn check(project: &Project, manifest: &Path, folder: &Path) -> Result<(), Problem> {
    if !folder.join(PROJECT_FILE).exists() {
        return Err(Code::InvalidProject
            .error(format!("{} has no {PROJECT_FILE}", folder.display()))
            .help("correct `dbt.project`"));
    }
    let nodes = project.nodes.iter().map(|it| (&it.package_name, &it.original_file_path, &it.raw_code, it.is("model")));
    let macros = project.macros.values().map(|it| (&it.package_name, &it.original_file_path, &it.macro_sql, false));
    let mut code: BTreeMap<PathBuf, Vec<(&String, bool)>> = BTreeMap::new();
    let mut folders = BTreeSet::new();
    for (_, file, text, is_whole) in nodes.chain(macros).filter(|(package, ..)| project.is_root(package)) {
        folders.extend(file.split_once(['/', '\\']).map(|(top, _)| top).filter(|top| !top.starts_with('.')));
        code.entry(path_in(folder, file)).or_default().push((text, is_whole));
    }
    code.retain(|path, _| has_extension(path, &["sql", "py"]));
    let differs = |(path, pieces): &(&PathBuf, &Vec<(&String, bool)>)| {
        let Ok(text) = std::fs::read_to_string(path).map(|text| normalized(&text)) else { return true };
        let has = |(piece, is_whole): &(&String, bool)| match is_whole {
            true => text == normalized(piece) || project.shaper.code_digest(&text) == project.shaper.code_digest(piece),
            false => {
                text.contains(&normalized(piece)) || project.shaper.code(&text).contains(&project.shaper.code(piece))
            }
        };
        !pieces.iter().all(has)
    };
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let (written, files) = (modified(manifest), folders.into_iter().flat_map(|top| WalkDir::new(folder.join(top))));
    let others = files.flatten().map(|entry| entry.into_path()).chain([folder.join(PROJECT_FILE)]);
    let others = others.filter(|path| has_extension(path, &["sql", "py", "yml", "yaml"]) && !code.contains_key(path));
    let changed = code.iter().filter(differs).map(|(path, _)| path.clone());
    let changed = BTreeSet::from_iter(changed.chain(others.filter(|path| modified(path) > written)));
    match listed(changed.iter().map(|path| path.strip_prefix(folder).unwrap_or(path).display())) {
        names if names.is_empty() => Ok(()),
        names => Err(Code::StaleProject
            .error(format!("the manifest {} is stale: {names} changed since it was written", manifest.display()))
            .help(COMPILE)),
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
}
