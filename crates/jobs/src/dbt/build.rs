//! Compiles, refreshes the package, checks, and runs dbt.
//!
//! Some nodes show their real SQL only in a run. The hooks stop those, and the build goes on once the package has it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bokashi_dbt::package::{CLASSES_FILE, INSTALLED};
use bokashi_dbt::{Compiled, Occasion, RUNS_FILE, Results, Runs};
use bokashi_policy::{Code, DbtSettings, Problem, listed};
use serde::Serialize;

use super::package::{self, package};
use super::program::{Dbt, option};
use super::{Artifacts, DEFAULT_MANIFEST, Surveyed};
use crate::check::check;
use crate::live::sources::open_to_dbt;
use crate::place::Place;
use crate::project::{Project, save};
use crate::{Problems, Stopped};

pub struct Request<'a> {
    pub place: Option<&'a Path>,
    pub program: &'a Path,
    /// For `dbt build`.
    pub arguments: &'a [String],
    pub keeps_stdout: bool,
    /// Is told of each step.
    pub tell: &'a dyn Fn(&str),
}

#[derive(Default, Serialize)]
pub struct Report {
    pub package: String,
    /// What dbt's role was given, so that it can read the project's sources.
    pub granted: Vec<String>,
    /// How often dbt ran.
    pub runs: usize,
    /// The ids of the nodes that failed.
    pub failed: Vec<String>,
}

struct Build<'a> {
    project: &'a Project,
    request: &'a Request<'a>,
    settings: DbtSettings,
    dbt: Dbt<'a>,
    manifest: PathBuf,
    package: PathBuf,
    compiled: Compiled,
    runs: Runs,
}

pub fn build(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let settings = problems.require(project.policy.dbt.clone().and_then(|it| {
        it.ok_or_else(|| {
            Code::InvalidArgument.error("there is no dbt project").help("add `dbt: {project: FOLDER}` to the policy")
        })
    }))?;
    let folder = Path::new(".").join(&project.folder).join(&settings.project);
    let manifest = problems.require(manifest_of(project, request, &folder))?;
    let package = problems.require(bokashi_dbt::package_folder(&folder).ok_or_else(|| {
        Code::InvalidProject.error(format!("the packages.yml of {} does not name the package", folder.display())).help(
            format!(
                "run `bokashi dbt package {} --macros-only`, and add the lines that it prints",
                Path::new(&settings.project).join("bokashi").display()
            ),
        )
    }))?;
    let dbt = Dbt {
        program: request.program,
        folder: &folder,
        target_path: manifest.parent().unwrap_or(&folder).into(),
        arguments: request.arguments,
        prints_to_stderr: request.keeps_stdout,
    };
    let (compiled, runs) = (Compiled::default(), Runs::read(&package));
    Build { project, request, settings, dbt, manifest, package, compiled, runs }.run(problems)
}

/// The one that every other command reads for the place, so that they find this build's.
fn manifest_of(project: &Project, request: &Request, folder: &Path) -> Result<PathBuf, Problem> {
    let names = request.place.map(|place| Place::resolve(place, project)).transpose()?.map(|it| it.targets);
    let targets = project.policy.targets.iter().filter(|(name, _)| names.iter().flatten().any(|it| it == name));
    let own = targets.flat_map(|(_, target)| target).find_map(|target| target.manifest.as_ref());
    let manifest = own.map_or(folder.join(DEFAULT_MANIFEST), |path| project.folder.join(path));
    let misplaced = ["--target-path", "--project-dir"].into_iter().find(|it| option(request.arguments, it).is_some());
    match misplaced {
        Some(name) => Err(Code::InvalidArgument
            .error(format!("the policy decides dbt's `{name}`"))
            .help("leave it out, and set `dbt.project`, or the `manifest` of the target that `--place` names")),
        None if !manifest.ends_with("manifest.json") => Err(Code::InvalidProject
            .error(format!("dbt cannot write the manifest {}", manifest.display()))
            .help("give the target a `manifest` whose file is named manifest.json")),
        None => Ok(manifest),
    }
}

impl Build<'_> {
    fn run(mut self, problems: &mut Problems) -> Result<Report, Stopped> {
        let mut report = Report { package: self.package.display().to_string(), ..Report::default() };
        problems.quietly(|problems| self.write_package(true, problems))?;
        (self.request.tell)("Compiling.");
        let mut compiled = problems.require(self.compile())?;
        // dbt writes a manifest even if a model's query is then denied.
        if let Some((place, parsed)) = self.request.place.zip(self.read().ok()) {
            report.granted = open_to_dbt(self.project, place, &parsed, problems)?;
        }
        if !report.granted.is_empty() {
            report.granted.iter().for_each(|grant| (self.request.tell)(&format!("+ {grant}")));
            compiled = problems.require(self.compile())?;
        }
        problems.require(compiled.map_err(|printed| self.failure("compile", &printed)))?;
        problems.require(self.note_compile())?;
        problems.quietly(|problems| self.refresh(problems))?;

        let is_green = self.run_until_settled(&mut report, problems)?;
        // Only now can dbt compile what the next run of a new incremental model will be.
        if is_green && self.runs.lacks_a_branch() {
            problems.require(self.prepare(&["compile"]).and_then(|()| self.note_compile()))?;
        }
        self.write_package(false, problems)?;
        if !is_green {
            let names = listed(report.failed.iter().filter_map(|id| id.splitn(3, '.').last()));
            let names = if names.is_empty() { names } else { format!(" at {names}") };
            problems
                .add(Code::DbtFailed.error(format!("`dbt build` failed{names}")).help("see what dbt printed above"));
        }
        Ok(report)
    }

    /// Whether every node was built in the end.
    fn run_until_settled(&mut self, report: &mut Report, problems: &mut Problems) -> Result<bool, Stopped> {
        let occasion = if self.dbt.is_full_refresh() { Occasion::FullRun } else { Occasion::Run };
        let (mut earlier, mut taken_in) = (Results::beside(&self.manifest), BTreeSet::new());
        loop {
            let is_green = problems.require(if report.runs == 0 { self.dbt.build() } else { self.dbt.retry() })?;
            report.runs += 1;
            let results = Results::beside(&self.manifest);
            let has_run = results.invocation() != earlier.invocation();
            report.failed = results.failed().filter(|_| has_run).map(String::from).collect();
            problems.require(self.note(occasion))?;
            // A node whose SQL is new each time would never settle.
            let unseen = Vec::from_iter(results.unseen().filter(|id| has_run && taken_in.insert(id.to_string())));
            if is_green || unseen.is_empty() {
                return Ok(is_green);
            }
            let names = listed(unseen.iter().filter_map(|id| id.splitn(3, '.').last()));
            (self.request.tell)(&format!("Taking in the SQL that the run gave {names}, and going on."));
            problems.quietly(|problems| self.refresh(problems))?;
            earlier = results;
        }
    }

    /// With no place, the real columns come from dbt's catalog.
    fn compile(&self) -> Result<Result<(), String>, Problem> {
        let words: &[&str] = if self.request.place.is_some() { &["compile"] } else { &["docs", "generate"] };
        match self.dbt.prepare(words)? {
            // dbt 2 takes `docs generate` and does nothing. In `compile`, the package says that it needs dbt 1.
            Ok(()) if !self.manifest.exists() => self.dbt.prepare(&["compile"]),
            outcome => Ok(outcome),
        }
    }

    fn prepare(&self, words: &[&str]) -> Result<(), Problem> {
        self.dbt.prepare(words)?.map_err(|printed| self.failure(words[0], &printed))
    }

    fn failure(&self, command: &str, printed: &str) -> Problem {
        (self.request.tell)(printed);
        Code::DbtFailed.error(format!("`dbt {command}` failed")).help(match self.request.place {
            None if command == "compile" => {
                "see what dbt printed above. If it may not read a new source, pass `--place`"
            }
            _ => "see what dbt printed above",
        })
    }

    fn read(&self) -> Result<bokashi_dbt::Project, Problem> {
        bokashi_dbt::Project::read_as_it_is(&self.manifest, &self.settings)
    }

    /// Takes in what dbt has just compiled, and leaves a whole manifest.
    fn note(&mut self, occasion: Occasion) -> Result<bokashi_dbt::Project, Problem> {
        let project = self.read()?;
        self.runs.note(&project, occasion);
        self.compiled.complete(&self.manifest)?.map_or(Ok(()), |whole| save(&self.manifest, &whole))?;
        Ok(project)
    }

    /// One compilation shows only the branches that the next run would take, so a second shows the others.
    fn note_compile(&mut self) -> Result<(), Problem> {
        let branching = self.note(Occasion::Compile)?.branching_names();
        if branching.is_empty() {
            return Ok(());
        }
        let whole = std::fs::read_to_string(&self.manifest).map_err(|cause| Code::Internal.error(cause.to_string()))?;
        let words = ["compile", "--full-refresh", "--indirect-selection=empty", "--select"];
        let words = Vec::from_iter(words.into_iter().chain(branching.iter().map(String::as_str)));
        let refreshed = self.prepare(&words).and_then(|()| self.read());
        save(&self.manifest, &whole)?;
        self.runs.note(&refreshed?, Occasion::FullCompile);
        Ok(())
    }

    fn write_package(&self, is_macros_only: bool, problems: &mut Problems) -> Result<(), Stopped> {
        if !is_macros_only {
            problems.require(package::write(&self.package.join(RUNS_FILE), &self.runs.text()).and(self.install()))?;
        }
        let (place, artifacts) = (self.request.place, Artifacts::default());
        package(self.project, &package::Request { folder: &self.package, place, artifacts, is_macros_only }, problems)?;
        problems.require(self.install())
    }

    /// `dbt deps` links a local package where it can, and else copies it.
    fn install(&self) -> Result<(), Problem> {
        let installed = self.dbt.folder.join(INSTALLED);
        let is_same =
            |file: &&str| std::fs::read(installed.join(file)).ok() == std::fs::read(self.package.join(file)).ok();
        match [CLASSES_FILE, "macros/generated/policy.sql", RUNS_FILE].iter().all(is_same) {
            true => Ok(()),
            false => self.prepare(&["deps"]),
        }
    }

    /// Writes the package, and stops on what `check` finds. What only a run can settle is left to the hooks.
    fn refresh(&self, problems: &mut Problems) -> Result<(), Stopped> {
        self.write_package(false, problems)?;
        let mut found = Problems::default();
        let checked = check(self.project, self.request.place, Default::default(), &mut found);
        let mut errors = Vec::from_iter(found.into_vec().into_iter().filter(Problem::is_error));
        if checked.is_ok() && !errors.is_empty() {
            let surveyed = problems.require(Surveyed::of(self.project, self.request.place, &Artifacts::default()))?;
            let (graph, catalog, classification) = surveyed.classify(&mut Problems::default())?;
            let unsettled = graph.unsettled(&catalog, &classification);
            errors.retain(|error| !unsettled.iter().any(|it| it.message == error.message));
        }
        if !errors.is_empty() {
            // The package gave some of them as warnings.
            *problems = Problems::default();
        }
        problems.extend(errors);
        problems.stop_on_error()
    }
}
