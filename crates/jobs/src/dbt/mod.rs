//! The policy's dbt project, and the jobs on it.

pub mod build;
pub mod lineage;
pub mod package;
mod program;

use std::path::{Path, PathBuf};

use bokashi_connector::SourceOptions;
pub use bokashi_dbt::ClassifyScope;
use bokashi_dbt::Graph;
use bokashi_policy::{Catalog, Classification, Code, Policy, Problem, classify};

use super::place::Place;
use super::project::Project;
use super::{Problems, Stopped};

const DEFAULT_MANIFEST: &str = "target/manifest.json";

/// What the command line names in place of the policy's.
#[derive(Default)]
pub struct Artifacts {
    pub manifest: Option<PathBuf>,
    pub catalog: Option<PathBuf>,
}

/// The policy, with its dbt project if it has one. Every job classifies through this.
pub struct Classifier<'p> {
    pub policy: &'p Policy,
    pub dbt: Option<bokashi_dbt::Project>,
}

/// A catalog with a class for each column.
pub struct Classified<'a> {
    pub catalog: Catalog,
    pub classification: Classification,
    pub graph: Option<Graph<'a>>,
}

impl<'p> Classifier<'p> {
    /// `targets` are those of the place.
    pub fn open(project: &'p Project, targets: &[String], artifacts: &Artifacts) -> Result<Classifier<'p>, Problem> {
        let (policy, settings) = (&project.policy, project.policy.dbt.clone()?);
        let named = policy.targets.iter().filter(|(name, _)| targets.contains(name)).flat_map(|(_, target)| target);
        let own = named.filter_map(|target| target.manifest.as_ref()).map(|path| project.folder.join(path)).next();
        // A manifest from the command line may be of any project.
        let folder =
            settings.as_ref().filter(|_| artifacts.manifest.is_none()).map(|it| project.folder.join(&it.project));
        let manifest = artifacts.manifest.clone().or(own).or(folder.as_ref().map(|it| it.join(DEFAULT_MANIFEST)));
        let (catalog, settings) = (artifacts.catalog.as_deref(), settings.unwrap_or_default());
        let read = |manifest: PathBuf| bokashi_dbt::Project::read(&manifest, catalog, folder.as_deref(), &settings);
        Ok(Classifier { policy, dbt: manifest.map(read).transpose()? })
    }

    /// Adds the project's tags and lineage. `database` is `None` for files, and with no place.
    pub fn annotate(
        &self,
        catalog: &mut Catalog,
        database: Option<&str>,
        reach: ClassifyScope,
        problems: &mut Problems,
    ) -> Option<Graph<'_>> {
        let mut graph = self.dbt.as_ref()?.annotate(self.policy, catalog, database, reach);
        problems.extend(std::mem::take(&mut graph.problems));
        Some(graph)
    }

    pub fn classify(
        &self,
        mut catalog: Catalog,
        database: Option<&str>,
        reach: ClassifyScope,
        problems: &mut Problems,
    ) -> Classified<'_> {
        let graph = self.annotate(&mut catalog, database, reach, problems);
        let mut classification = classify(self.policy, &catalog);
        problems.extend(std::mem::take(&mut classification.problems));
        if let Some(graph) = graph.as_ref().filter(|_| reach == ClassifyScope::Stored) {
            problems.extend(graph.behind_manifest(self.policy, &catalog, &classification.classes));
        }
        Classified { catalog, classification, graph }
    }

    /// For all of a place's tables, without the classes that were last applied.
    pub fn source_options(&self) -> SourceOptions<'p> {
        let (policy, with_lineage) = (self.policy, self.dbt.is_some());
        SourceOptions { policy, only: &[], read: Default::default(), with_lineage, with_classes: false }
    }
}

/// The dbt project, with the real columns of a place if one is named.
struct Surveyed<'p> {
    classifier: Classifier<'p>,
    catalog: Catalog,
    database: Option<String>,
}

impl<'p> Surveyed<'p> {
    fn of(project: &'p Project, place: Option<&Path>, artifacts: &Artifacts) -> Result<Surveyed<'p>, Problem> {
        let place = place.map(|place| Place::resolve(place, project)).transpose()?;
        let classifier = Classifier::open(project, place.as_ref().map_or(&[], |it| &it.targets), artifacts)?;
        if classifier.dbt.is_none() {
            return Err(Code::InvalidArgument
                .error("there is no dbt project")
                .help("add `dbt: {project: FOLDER}` to the policy, or pass `--manifest`"));
        }
        let Some(Place { connector, .. }) = place else {
            return Ok(Surveyed { classifier, catalog: Catalog::default(), database: None });
        };
        let in_files =
            || Code::Unsupported.error("dbt does not build in files").help("name a database, or leave the place out");
        let database = Some(connector.database().ok_or_else(in_files)?.into());
        let catalog = connector.source(&classifier.source_options())?.catalog()?;
        Ok(Surveyed { classifier, catalog, database })
    }

    fn classify(&self, problems: &mut Problems) -> Result<(Graph<'_>, Catalog, Classification), Stopped> {
        let Classified { catalog, classification, graph } = self.classifier.classify(
            self.catalog.clone(),
            self.database.as_deref(),
            ClassifyScope::NextBuild,
            problems,
        );
        Ok((graph.ok_or(Stopped)?, catalog, classification))
    }
}
