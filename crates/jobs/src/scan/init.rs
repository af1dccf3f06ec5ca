//! Starts a policy.

use std::path::Path;

use bokashi_connector::Engines;
use bokashi_policy::{Code, Policy, Problem, amend, listed, scalar};
use bokashi_scan::Kind;

use super::look::Look;
use super::nearby::Nearby;
use super::propose::tag_line;
use super::{Report, Request, judge, look_at};
use crate::dbt::package::relative;
use crate::dbt::{Artifacts, Classifier, ClassifyScope};
use crate::place::Place;
use crate::project::{Project, save};
use crate::{Problems, Stopped};

const TEMPLATE: &str = include_str!("template.yml");

/// Which dbt project the policy is for.
pub enum Dbt<'a> {
    Nearby,
    /// By its path from the working directory.
    At(&'a Path),
    None,
}

/// The text of a policy without rules.
struct Draft {
    text: String,
    project: Project,
    dbt: Option<String>,
}

impl Draft {
    fn new(path: &Path, dbt: Option<&str>) -> Result<Draft, Stopped> {
        let entry = dbt.map(|folder| {
            let comment = "# Its models take their masks from their sources by lineage, so they need no rules.";
            format!("\n{comment}\ndbt: {{ project: {} }}\n", scalar(folder))
        });
        let text = TEMPLATE.replacen("version: 1\n", &format!("version: 1\n{}", entry.unwrap_or_default()), 1);
        Ok(Draft { project: Project::parse(path, &text, &[]).0.ok_or(Stopped)?, text, dbt: dbt.map(String::from) })
    }

    fn classifier(&self) -> Result<Classifier<'_>, Problem> {
        Classifier::open(&self.project, &[], &Artifacts::default())
    }

    /// Whether the place holds any of its project's models.
    fn builds_in(&self, look: &Look) -> bool {
        let (mut catalog, database) = (look.catalog.clone(), look.database.as_deref());
        self.classifier().is_ok_and(|classifier| {
            let graph = classifier.annotate(&mut catalog, database, ClassifyScope::Stored, &mut Problems::default());
            graph.is_some_and(|graph| graph.has_built_models())
        })
    }
}

/// Writes a new policy, from a scan if there is a place.
pub fn init(
    path: &Path,
    scanned: Option<Request>,
    (dbt, engines): (Dbt, Engines),
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    if path.exists() {
        let problem = Code::DestinationExists.error(format!("{} exists", path.display()));
        return Err(
            problems.stop(problem.help("add to it with `bokashi scan PLACE --write`, or name another with `--policy`"))
        );
    }
    let (mut bare, folder) = (Draft::new(path, None)?, path.parent().unwrap_or(Path::new("")));
    bare.project.engines = engines;
    let nearby = match dbt {
        Dbt::Nearby => Nearby::of(folder),
        Dbt::At(project) => Nearby {
            own: vec![Some(relative(project, folder)).filter(|it| !it.is_empty()).unwrap_or(".".into())],
            siblings: Vec::new(),
        },
        Dbt::None => Nearby::default(),
    };
    let look = |request: &Request, problems: &mut Problems| {
        let place = problems.require(Place::resolve(request.place, &bare.project))?;
        let has_dbt = !nearby.own.is_empty() || !nearby.siblings.is_empty();
        look_at(&place, &bare.project.policy, (request, has_dbt), problems)
    };
    let look = scanned.as_ref().map(|request| look(request, problems)).transpose()?;
    let draft = chosen(path, &nearby, look.as_ref(), problems)?;
    let Some((look, request)) = look.zip(scanned) else {
        problems.require(with_usual_tags(&draft.project.policy, &draft.text).and_then(|text| save(path, &text)))?;
        return Ok(Report { dbt: draft.dbt, ..Report::default() });
    };
    let draft = match draft.classifier().err().map(with_way_out) {
        // Files need have nothing to do with a project that happens to be near.
        Some(problem) if look.database.is_none() && matches!(dbt, Dbt::Nearby) => {
            let left =
                Code::InvalidProject.warning(format!("the policy leaves out the dbt project: {}", problem.message));
            problems.add(left.help("if these files come from it, run `dbt compile` and start again"));
            bare
        }
        Some(problem) => return Err(problems.stop(problem)),
        None => draft,
    };
    let classifier = problems.require(draft.classifier())?;
    Ok(Report {
        dbt: draft.dbt.clone(),
        ..judge(&classifier, &look, &Request { write: Some((path, &draft.text)), ..request }, problems)?
    })
}

/// The project's own advice, and how to do without it.
fn with_way_out(problem: Problem) -> Problem {
    let help = format!("{}; or pass `--no-dbt`, or `--dbt FOLDER`", problem.help.as_deref().unwrap_or_default());
    problem.help(help)
}

/// A project that builds in the place comes first.
fn chosen(path: &Path, nearby: &Nearby, look: Option<&Look>, problems: &mut Problems) -> Result<Draft, Stopped> {
    let builds_here = |folder: &&String| {
        look.is_some_and(|look| Draft::new(path, Some(folder)).is_ok_and(|draft| draft.builds_in(look)))
    };
    let building = match &nearby.own[..] {
        [_] => Vec::new(),
        own => Vec::from_iter(own.iter().chain(&nearby.siblings).filter(builds_here).cloned()),
    };
    match if building.is_empty() { &nearby.own[..] } else { &building } {
        [] => Draft::new(path, None),
        [only] => Draft::new(path, Some(only)),
        several => Err(problems.stop(
            Code::InvalidArgument
                .error(format!("there are several dbt projects here: {}", listed(several)))
                .help("name one with `--dbt FOLDER`, or pass `--no-dbt`"),
        )),
    }
}

fn with_usual_tags(policy: &Policy, text: &str) -> Result<String, Problem> {
    let usual =
        [Kind::Name, Kind::Email, Kind::Phone, Kind::PostalCode, Kind::Address, Kind::BirthDate, Kind::IdNumber];
    amend(text, &usual.map(|kind| tag_line(policy, kind.tag(), &kind.usual_masks())))
}
