//! Finds the columns that look personal, and starts or adds to a policy.

mod choose;
mod init;
mod look;
mod namesakes;
mod nearby;
mod outside_keys;
mod propose;
mod references;
mod rules;
mod strays;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bokashi_connector::{ReadOptions, SourceOptions};
use bokashi_policy::{Catalog, Class, Code, ColumnId, Link, Policy, Problem, TablePattern};
use bokashi_scan::Kind;
pub use init::{Dbt, init};
use look::Look;
use propose::{Proposal, Proposer};
use references::Undeclared;
use serde::Serialize;

use super::dbt::{Artifacts, Classified, Classifier, ClassifyScope};
use super::place::Place;
use super::project::{Project, save};
use super::{Problems, Stopped};

pub struct Request<'a> {
    pub place: &'a Path,
    pub only: &'a [String],
    pub options: ReadOptions,
    /// Whether every mask must run in SQL, as live masks do.
    pub is_for_live_masks: bool,
    /// The policy's file and text, if the proposals are to be added to it.
    pub write: Option<(&'a Path, &'a str)>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub columns: Vec<ColumnReport>,
    /// How many columns got a rule.
    pub added: usize,
    /// How many rules went, since their columns have.
    pub removed: usize,
    /// The foreign keys that neither the place nor the policy declares.
    pub references: Vec<ReferenceReport>,
    /// The folder of the dbt project that a new policy names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dbt: Option<String>,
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
    /// Whether it is a dbt model's, and so gets no rule.
    pub by_lineage: bool,
}

#[derive(Debug, Serialize)]
pub struct ReferenceReport {
    pub from: String,
    pub to: String,
}

/// What gives a column its class.
#[derive(Clone, Copy, PartialEq)]
enum Decider {
    Rule,
    /// It is named like a dbt node of another schema, which can mask it and cannot clear it.
    Namesake,
    Lineage,
}

fn deciders(catalog: &Catalog) -> impl Fn(ColumnId) -> Decider {
    let origins = HashMap::<_, _>::from_iter(catalog.derivations.iter().map(|(id, origin)| (*id, origin)));
    move |id| match origins.get(&id) {
        None => Decider::Rule,
        Some(origin) if origin.is_guess => Decider::Namesake,
        // The file of a source or a seed shares its rules with that node.
        Some(origin)
            if catalog.table(id.table).name.is_file()
                && !origin.sources.iter().any(|it| origins.contains_key(&it.0)) =>
        {
            Decider::Rule
        }
        Some(_) => Decider::Lineage,
    }
}

pub fn scan(project: &Project, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let place = problems.require(Place::resolve(request.place, project))?;
    let classifier = problems.require(Classifier::open(project, &place.targets, &Artifacts::default()))?;
    let look = look_at(&place, &project.policy, (request, classifier.dbt.is_some()), problems)?;
    let Some((path, text)) = request.write else { return judge(&classifier, &look, request, problems) };
    let (pruned, removed) = problems.require(rules::without_dropped(&project.policy, &look, text))?;
    let unsafe_to_write =
        Code::ConflictingRules.error("the rules for dropped columns cannot be taken out").help("remove them by hand");
    let project = problems.require(Project::parse(path, &pruned, project.engines).0.ok_or(unsafe_to_write))?;
    let classifier = Classifier { policy: &project.policy, ..classifier };
    Ok(Report {
        removed,
        ..judge(&classifier, &look, &Request { write: Some((path, &pruned)), ..*request }, problems)?
    })
}

fn look_at(
    place: &Place,
    policy: &Policy,
    (request, has_dbt): (&Request, bool),
    problems: &mut Problems,
) -> Result<Look, Stopped> {
    let only =
        problems.require(request.only.iter().map(|it| TablePattern::parse(it)).collect::<Result<Vec<_>, _>>())?;
    let options =
        SourceOptions { policy, only: &only, read: request.options, with_lineage: has_dbt, with_classes: false };
    let look = Look::at(&*place.connector, &options, problems);
    let look = problems.require(look)?;
    problems.stop_on_error().map(|()| look)
}

/// With the problems of the rules, which are for `check` unless the scan has caused them.
fn classified(classifier: &Classifier, policy: &Policy, look: &Look) -> (Classified<'static>, Vec<Problem>) {
    let (mut catalog, database) = (look.catalog.clone(), look.database.as_deref());
    classifier.dbt.iter().for_each(|dbt| drop(dbt.annotate(policy, &mut catalog, database, ClassifyScope::Stored)));
    let mut classification = bokashi_policy::classify(policy, &catalog);
    let problems = std::mem::take(&mut classification.problems);
    (Classified { catalog, classification, graph: None }, problems)
}

fn judge(classifier: &Classifier, look: &Look, request: &Request, problems: &mut Problems) -> Result<Report, Stopped> {
    let policy = classifier.policy;
    let (Classified { catalog, classification, .. }, _) = classified(classifier, policy, look);
    let (mut proposer, decider) = (Proposer::new(policy), deciders(&catalog));
    let stated = Vec::from_iter(policy.references_in(&look.catalog, &mut Vec::new()).into_iter().map(|(link, _)| link));
    // A column that has a class has been decided on, and a key that is clear must not clear another.
    let is_new = |it: &Link| {
        [it.child, it.parent].iter().all(|id| decider(*id) == Decider::Rule)
            && classification.of(it.child) == Class::Unclassified
            && classification.of(it.parent) != Class::Clear
            && stated.iter().all(|known| known.child != it.child)
    };
    let Undeclared { references, overlaps } = references::undeclared(look);
    let [references, overlaps] = [references, overlaps].map(|all| Vec::from_iter(all.into_iter().filter(is_new)));
    let is_live = request.is_for_live_masks || !policy.roles.is_empty() || classifier.dbt.is_some();
    let (links, stand_ins) = (
        [&look.catalog.links[..], &stated, &references, &overlaps].concat(),
        look.source.capabilities().is_local && !is_live,
    );
    let mut proposals = proposer.propose(look, &problems.require(choose::groups(look, &catalog, &links, stand_ins))?);
    let overlapping = HashSet::<_>::from_iter(overlaps.iter().map(|it| it.child));
    proposals.iter_mut().for_each(|it| it.is_doubtful |= it.tag.is_some() && overlapping.contains(&it.id));

    let reference = |it: &Link| ReferenceReport { from: catalog.describe(it.child), to: catalog.describe(it.parent) };
    let mut report = Report { references: references.iter().map(reference).collect(), ..Report::default() };
    for Proposal { id, finding, tag, is_doubtful } in &proposals {
        let (table, class) = (&catalog.tables[id.table], classification.of(*id));
        let by_lineage = decider(*id) == Decider::Lineage;
        let contradicted = finding.as_ref().filter(|it| it.is_sure() && class == Class::Clear);
        problems.extend(contradicted.map(|it| contradiction(&catalog, *id, &it.reason, by_lineage)));
        report.columns.push(ColumnReport {
            table: table.name.to_string(),
            column: table.columns[id.column].to_string(),
            tag: tag.clone().unwrap_or("clear".into()),
            kind: finding.as_ref().map(|it| it.kind).filter(|it| *it != Kind::Unknown).map(Kind::tag),
            confidence: finding.as_ref().map(|it| f64::from(it.confidence) / 100.0),
            reason: finding.as_ref().map(|it| it.reason.clone()),
            review: *is_doubtful,
            policy: policy.label(class).map(String::from),
            by_lineage,
        });
    }
    if let Some((path, text)) = request.write {
        let (amended, added) =
            rules::with_rules(classifier, (look, &references), (&proposer, &proposals), (path, text), problems)?;
        problems.require(save(path, &amended))?;
        report.added = added;
    }
    Ok(report)
}

fn contradiction(catalog: &Catalog, id: ColumnId, reason: &str, by_lineage: bool) -> Problem {
    let help = if by_lineage { "tag what it is made of, or itself" } else { "give it a tag" };
    Code::LooksPersonal
        .error(format!("the policy calls `{}` clear, but {reason}", catalog.describe(id)))
        .help(format!("{help}; if it is not personal, give it one whose mask is `keep`"))
}
