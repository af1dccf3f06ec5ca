//! Finds the columns that look personal, and starts or adds to a policy.

mod look;
mod propose;

use std::path::Path;

use bokashi_engine::files::ReadOptions;
use bokashi_policy::{Catalog, Class, Policy, Problem, TablePattern, amend, classify};
use bokashi_scan::Kind;
use look::Look;
use propose::{Proposal, Proposer, tag_line};
use serde::Serialize;

use super::dbt::{Artifacts, Classified, Classifier, Reach};
use super::place::Place;
use super::project::{Project, save};
use super::{Problems, Stopped};

const TEMPLATE: &str = include_str!("template.yml");

pub struct Request<'a> {
    pub place: &'a Path,
    pub only: &'a [String],
    pub options: ReadOptions,
    /// The policy's file and text, if the proposals are to be added to it.
    pub write: Option<(&'a Path, &'a str)>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub columns: Vec<ColumnReport>,
    /// How many columns got a rule.
    pub added: usize,
}

#[derive(Debug, Serialize)]
pub struct ColumnReport {
    pub table: String,
    pub column: String,
    pub tag: String,
    pub kind: Option<&'static str>,
    pub confidence: Option<f64>,
    pub reason: Option<String>,
    pub review: bool,
    /// What the policy said of it before.
    pub policy: Option<String>,
}

pub fn scan(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let (policy, place) = (&project.policy, problems.require(Place::resolve(request.place, project))?);
    let only =
        problems.require(request.only.iter().map(|it| TablePattern::parse(it)).collect::<Result<Vec<_>, _>>())?;
    let classifier = problems.require(Classifier::open(project, &place.targets, &Artifacts::default()))?;
    let look = Look::at(&place.location, policy, (&only, request.options), problems);
    let look = problems.require(look)?;
    problems.stop_on_error()?;
    // What is wrong with the rules themselves is for `check`.
    let Classified { catalog, classification, .. } =
        classifier.classify(look.catalog.clone(), look.database.as_deref(), Reach::Stored, &mut Problems::default());
    let mut proposer = Proposer::new(policy);
    let proposals = proposer.propose(&look);

    let mut report = Report::default();
    for Proposal { id, finding, tag, is_doubtful } in &proposals {
        let (table, class) = (&catalog.tables[id.table], classification.of(*id));
        let contradicted = finding.as_ref().filter(|it| it.is_sure() && class == Class::Clear);
        problems.extend(contradicted.map(|it| {
            Problem::error(format!("the policy calls `{}` clear, but {}", catalog.describe(*id), it.reason))
                .help("give it a tag; if it is not personal, give it one whose mask is `keep`")
        }));
        report.columns.push(ColumnReport {
            table: table.name.to_string(),
            column: table.columns[id.column].to_string(),
            tag: tag.clone().unwrap_or("clear".into()),
            kind: finding.as_ref().map(|it| it.kind.tag()),
            confidence: finding.as_ref().map(|it| f64::from(it.confidence) / 100.0),
            reason: finding.as_ref().map(|it| it.reason.clone()),
            review: *is_doubtful,
            policy: policy.label(class).map(String::from),
        });
    }
    if let Some((path, text)) = request.write {
        let additions = proposer.additions(&catalog, &proposals, &classification.classes);
        report.added = additions.iter().filter(|it| it.path.len() > 1).count();
        let amended = problems.require(amend(text, &additions))?;
        let reread =
            Project::parse(path, &amended).0.filter(|it| only_adds([policy, &it.policy], &catalog, &proposals));
        let unsafe_to_write = Problem::error("the proposals would contradict the policy, so nothing was written")
            .help("spell out its anchors and aliases, tag what it wrongly clears, or add the rules by hand");
        problems.require(reread.ok_or(unsafe_to_write).and_then(|_| save(path, &amended)))?;
    }
    Ok(report)
}

/// Whether every column has a class, none has lost its tag, and no rule contradicts another.
fn only_adds([old, new]: [&Policy; 2], catalog: &Catalog, proposals: &[Proposal]) -> bool {
    let (before, after) = (classify(old, catalog), classify(new, catalog));
    let is_kept = |it: &Proposal| match (old.label(before.of(it.id)), new.label(after.of(it.id))) {
        (None | Some("clear"), new) => new.is_some(),
        (old, new) => old == new,
    };
    let is_old = |problem: &Problem| before.problems.iter().any(|it| it.message == problem.message);
    proposals.iter().all(is_kept) && after.problems.iter().filter(|it| it.is_error()).all(is_old)
}

/// Writes a new policy, from a scan if there is a place.
pub fn init(path: &Path, scanned: Option<Request>, problems: &mut Problems) -> Result<Report, Stopped> {
    if path.exists() {
        let problem = Problem::error(format!("{} exists", path.display()));
        return Err(
            problems.stop(problem.help("add to it with `bokashi scan PLACE --write`, or name another with `--policy`"))
        );
    }
    let project = Project::parse(path, TEMPLATE).0.ok_or(Stopped)?;
    if let Some(request) = scanned {
        return scan(&project, &Request { write: Some((path, TEMPLATE)), ..request }, problems);
    }
    let usual =
        [Kind::Name, Kind::Email, Kind::Phone, Kind::PostalCode, Kind::Address, Kind::BirthDate, Kind::IdNumber];
    let tags = usual.map(|kind| tag_line(&project.policy, kind.tag(), &kind.usual_masks()));
    problems.require(amend(TEMPLATE, &tags).and_then(|text| save(path, &text))).map(|()| Report::default())
}
