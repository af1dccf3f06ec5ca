//! `bokashi dbt`.

use std::io::Write;
use std::path::PathBuf;

use bokashi_policy::printable;

use super::Context;
use super::output::{Outcome, counted};
use bokashi_jobs::Stopped;
use bokashi_jobs::dbt::Artifacts;
use bokashi_jobs::dbt::build::{self, build};
use bokashi_jobs::dbt::package::{self, package};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Write the dbt package that keeps this policy's masks and grants in place during a build
    Package {
        /// The folder in which to write the package
        dir: PathBuf,
        #[command(flatten)]
        inputs: Inputs,
        /// Update only the macros, and keep the package's record of which columns are personal
        #[arg(long, conflicts_with_all = ["manifest", "catalog", "place"])]
        macros_only: bool,
    },
    /// Compile, refresh the package, check, and run `dbt build`
    Build {
        /// The database that dbt builds in, as a URL or a target's name [default: read dbt's catalog]
        #[arg(long)]
        place: Option<PathBuf>,
        /// The dbt program to run
        #[arg(long, value_name = "PROGRAM", default_value = "dbt")]
        dbt: PathBuf,
        /// Options for `dbt build`
        #[arg(last = true, value_name = "ARGS")]
        arguments: Vec<String>,
    },
}

/// Where a project's nodes and their real columns are read.
#[derive(clap::Args)]
pub struct Inputs {
    /// dbt's manifest.json [default: the target's, else the project's]
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// dbt's catalog.json [default: the one beside the manifest]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// A database's URL or a target's name, to read columns and foreign keys from
    #[arg(long)]
    pub place: Option<PathBuf>,
}

impl Inputs {
    pub fn artifacts(&self) -> Artifacts {
        Artifacts { manifest: self.manifest.clone(), catalog: self.catalog.clone() }
    }
}

pub fn run(arguments: Arguments, context: &mut Context) -> Result<Outcome, Stopped> {
    let project = context.project()?;
    match arguments {
        Arguments::Package { dir, inputs, macros_only } => {
            let (place, artifacts) = (inputs.place.as_deref(), inputs.artifacts());
            let request = package::Request { folder: &dir, place, artifacts, is_macros_only: macros_only };
            let report = package(&project, &request, &mut context.problems)?;
            Ok(Outcome::new(written(&report), &report))
        }
        Arguments::Build { place, dbt, arguments } => {
            let tell = |step: &str| drop(writeln!(anstream::stderr(), "{step}"));
            let (place, keeps_stdout) = (place.as_deref(), context.is_json);
            let request = build::Request { place, program: &dbt, arguments: &arguments, keeps_stdout, tell: &tell };
            let report = build(&project, &request, &mut context.problems)?;
            let text = match context.problems.stop_on_error() {
                Ok(()) => "The build succeeded.",
                Err(Stopped) => "The build failed.",
            };
            Ok(Outcome::new(text.into(), &report))
        }
    }
}

fn written(report: &package::Report) -> String {
    let mut parts = vec![format!(
        "Wrote {}: {}, with {} to mask.",
        printable(&report.folder),
        counted(report.nodes, "node"),
        counted(report.masked_columns, "column"),
    )];
    if !report.is_in_packages_yml {
        parts.push(format!("Add to packages.yml, and run `dbt deps`:\n\n{}", report.packages_yml.trim_end()));
    }
    if !report.is_in_dbt_project_yml {
        parts.push(format!("Add to dbt_project.yml:\n\n{}", report.dbt_project_yml.trim_end()));
    }
    parts.join("\n\n")
}
