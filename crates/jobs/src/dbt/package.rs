//! Writes the dbt package.

use std::path::Path;

use bokashi_dbt::package::{CLASSES_FILE, ClassSnapshot, files};
use bokashi_mask::Dialect;
use bokashi_policy::{Code, Problem, Severity};
use serde::Serialize;

use super::{Artifacts, Surveyed};
use crate::project::{Project, save};
use crate::{Problems, Stopped};

pub struct Request<'a> {
    pub folder: &'a Path,
    pub place: Option<&'a Path>,
    pub artifacts: Artifacts,
    /// Whether to keep the classes that the folder has, for a project that cannot compile without the new macros.
    pub is_macros_only: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub folder: String,
    pub nodes: usize,
    pub masked_columns: usize,
    /// What to add to these files of the project.
    pub packages_yml: String,
    pub dbt_project_yml: String,
    /// Whether each file has that already.
    pub is_in_packages_yml: bool,
    pub is_in_dbt_project_yml: bool,
}

pub fn package(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let (policy, folder) = (&project.policy, request.folder);
    let earlier = std::fs::read_to_string(folder.join(CLASSES_FILE)).ok();
    if earlier.is_none() && holds_files(folder) {
        let problem = Code::DestinationExists.error(format!("{} holds other files than the package", folder.display()));
        return Err(problems.stop(problem.help("name a new folder")));
    }
    let settings = problems.require(policy.dbt.clone())?;
    let earlier = earlier.as_deref().and_then(ClassSnapshot::parse).unwrap_or_default();
    let (snapshot, dialect) =
        match request.is_macros_only || (settings.is_none() && request.artifacts.manifest.is_none()) {
            true => (earlier, None),
            false => {
                let (mut snapshot, dialect) = freeze(project, request, problems)?;
                snapshot.keep_shapes_of(&earlier);
                (snapshot, Some(dialect))
            }
        };
    let (nodes, masked_columns) = snapshot.summary();
    problems.extend((nodes == 0 && !request.is_macros_only).then(|| {
        Code::InvalidProject
            .warning("the package knows no model, so its hooks would stop every node")
            .help("with `dbt` in the policy, run `dbt compile` and then this command")
    }));
    for (name, text) in problems.require(files(policy, &snapshot))? {
        problems.require(write(&folder.join(name), &text))?;
    }
    let root = settings.map(|it| project.folder.join(it.project)).unwrap_or_default();
    let real = |path: &Path| path.canonicalize().ok();
    Ok(Report {
        is_in_packages_yml: bokashi_dbt::local_packages(&root).iter().any(|it| real(it) == real(folder)),
        is_in_dbt_project_yml: bokashi_dbt::is_wired(&root, dialect == Some(Dialect::Postgres)),
        folder: folder.display().to_string(),
        nodes,
        masked_columns,
        packages_yml: format!("packages:\n  - local: {}\n", serde_json::json!(relative(folder, &root))),
        dbt_project_yml: wiring(&bokashi_dbt::project_name(&root).unwrap_or("YOUR_PROJECT".into()), dialect),
    })
}

fn freeze(project: &Project, request: &Request, problems: &mut Problems) -> Result<(ClassSnapshot, Dialect), Stopped> {
    let with_way_out = |problem: Problem| match (problem.code, &problem.help) {
        (Code::StaleProject, Some(help)) => {
            let help = format!("{help}. If that needs the package's macros, first pass `--macros-only`");
            problem.help(help)
        }
        _ => problem,
    };
    let surveyed = problems.require(Surveyed::of(project, request.place, &request.artifacts).map_err(with_way_out))?;
    let (graph, catalog, classification) = surveyed.classify(problems)?;
    problems.extend(graph.beyond_hooks(&project.policy, &catalog, &classification));
    problems.stop_on_error()?;
    // The hooks stop a node with unknown columns, so it need not hold up the rest.
    let review = graph.review(&catalog, &classification).into_iter();
    problems.extend(review.map(|problem| Problem { severity: Severity::Warning, ..problem }));
    let place = (&catalog, surveyed.database.as_deref());
    Ok((ClassSnapshot::for_hooks(&graph, &project.policy, place, &classification), graph.dialect()))
}

/// dbt parses anew whatever is written, so a file that is right already is left alone.
pub(super) fn write(path: &Path, text: &str) -> Result<(), Problem> {
    if std::fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|cause| {
        Code::CannotWrite.error(format!("cannot write {}: {cause}", path.display())).help("choose another folder")
    })?;
    save(path, text)
}

/// A run that could not write its first file leaves only folders.
fn holds_files(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| !entry.file_type().is_ok_and(|it| it.is_dir()) || holds_files(&entry.path()))
}

pub(crate) fn relative(folder: &Path, root: &Path) -> String {
    let [folder, root] = [folder, root].map(|path| bokashi_connector::real_path(&Path::new(".").join(path)));
    let shared = folder.components().zip(root.components()).take_while(|(one, other)| one == other).count();
    let down = folder.components().skip(shared).map(|part| part.as_os_str().to_string_lossy());
    Vec::from_iter(root.components().skip(shared).map(|_| "..".into()).chain(down)).join("/")
}

fn wiring(project: &str, dialect: Option<Dialect>) -> String {
    let hooks = |kind| {
        format!(
            "{kind}:\n  +pre-hook: \"{{{{ bokashi.before_build() }}}}\"\n  +post-hook: \"{{{{ bokashi.after_build() }}}}\"\n"
        )
    };
    let dispatch = format!(
        "dispatch: # only on PostgreSQL\n  - macro_namespace: dbt\n    search_order: [{project}, bokashi, dbt]\n"
    );
    let dispatch = dialect.is_none_or(|dialect| dialect == Dialect::Postgres).then_some(dispatch);
    ["models", "seeds", "snapshots"].map(hooks).into_iter().chain(dispatch).collect()
}
