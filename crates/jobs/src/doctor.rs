//! Whether bokashi can work on a place, tried without changing it.

use std::path::Path;

use bokashi_connector::{Checkup, CheckupResult, ReadOptions, SourceOptions};
use bokashi_mask::Type;
use bokashi_policy::{Code, Problem};
use serde::Serialize;

use crate::place::Place;
use crate::project::Project;
use crate::{conform, live};

#[derive(Serialize)]
pub struct Report {
    pub version: &'static str,
    pub engine: &'static str,
    pub checkups: Vec<Checkup>,
}

impl Report {
    pub fn count(&self, result: CheckupResult) -> usize {
        self.checkups.iter().filter(|it| it.result == result).count()
    }
}

pub fn doctor(project: &Project, place: &Path) -> Result<Report, Problem> {
    let (policy, connector) = (&project.policy, Place::resolve(place, project)?.connector);
    let options =
        SourceOptions { policy, only: &[], read: ReadOptions::default(), with_lineage: false, with_classes: false };
    let (console, source) = (connector.console(), connector.source(&options));
    let unreached = match &console {
        Err(problem) if problem.code != Code::Unsupported => Some(problem.clone()),
        _ => None,
    };
    let is_reached = unreached.is_none();
    let mut checkups =
        Vec::from_iter((console.is_ok() || !is_reached).then(|| {
            Checkup::of("connection", "bokashi can connect and sign in", "no command can run there", unreached)
        }));
    if is_reached {
        let unlisted = source.and_then(|it| {
            it.catalog().and_then(|_| it.problems().into_iter().find(Problem::is_error).map_or(Ok(()), Err))
        });
        checkups.push(Checkup::of(
            "tables",
            "Its tables and their columns can be listed",
            "`scan` and `copy` will stop",
            unlisted.err(),
        ));
        checkups.extend(console.ok().map(|_| masks(project, place)));
        checkups.extend(live::rights_checkup(project, place));
        checkups.extend(connector.checkups(policy)?);
    }
    Ok(Report { version: env!("CARGO_PKG_VERSION"), engine: connector.engine(), checkups })
}

fn masks(project: &Project, place: &Path) -> Checkup {
    // These have the hashes and the plain masks, and are quick.
    let types = Vec::from_iter(["char(6)", "decimal(6,2)"].into_iter().filter_map(Type::parse));
    let problem = conform::conform(project, place, &types).and_then(|report| {
        match report.differences.len() + report.errors.len() {
            0 => Ok(()),
            faults => Err(Code::NotConformant
                .error(format!("{faults} results differ or fail"))
                .help("`bokashi conform` lists them; do not use those masks here")),
        }
    });
    let claim = "Its SQL masks a text and a number as bokashi itself does";
    Checkup::of("masks", claim, "values masked there would not match those masked elsewhere", problem.err())
}
