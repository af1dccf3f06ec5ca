//! Finds the columns that look personal, and starts or adds to a policy.

mod init;
mod look;
mod nearby;
mod propose;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bokashi_connector::{ReadOptions, SourceOptions};
use bokashi_policy::{Catalog, Class, Code, ColumnId, Policy, Problem, Severity, TablePattern, amend};
pub use init::{Dbt, init};
use look::Look;
use propose::{Proposal, Proposer};
use serde::Serialize;

use super::dbt::{Artifacts, Classified, Classifier, ClassifyScope};
use super::place::Place;
use super::project::{Project, save};
use super::{Problems, Stopped};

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
    judge(&classifier, &look, request.write, problems)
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

/// `write` is the policy's file and text, if the proposals are to be added to it.
fn judge(
    classifier: &Classifier,
    look: &Look,
    write: Option<(&Path, &str)>,
    problems: &mut Problems,
) -> Result<Report, Stopped> {
    let policy = classifier.policy;
    let (Classified { catalog, classification, .. }, _) = classified(classifier, policy, look);
    let (mut proposer, decider) = (Proposer::new(policy), deciders(&catalog));
    let proposals = proposer.propose(look, &catalog);

    let mut report = Report::default();
    for Proposal { id, finding, tag, is_doubtful } in &proposals {
        let (table, class) = (&catalog.tables[id.table], classification.of(*id));
        let by_lineage = decider(*id) == Decider::Lineage;
        let contradicted = finding.as_ref().filter(|it| it.is_sure() && class == Class::Clear);
        problems.extend(contradicted.map(|it| contradiction(&catalog, *id, &it.reason, by_lineage)));
        report.columns.push(ColumnReport {
            table: table.name.to_string(),
            column: table.columns[id.column].to_string(),
            tag: tag.clone().unwrap_or("clear".into()),
            kind: finding.as_ref().map(|it| it.kind.tag()),
            confidence: finding.as_ref().map(|it| f64::from(it.confidence) / 100.0),
            reason: finding.as_ref().map(|it| it.reason.clone()),
            review: *is_doubtful,
            policy: policy.label(class).map(String::from),
            by_lineage,
        });
    }
    if let Some((path, text)) = write {
        let (amended, added) = with_rules(classifier, look, (&proposer, &proposals), (path, text), problems)?;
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

/// The policy's text with a rule for each column that needs one, and the number of those rules.
fn with_rules(
    classifier: &Classifier,
    look: &Look,
    (proposer, proposals): (&Proposer, &[Proposal]),
    (path, text): (&Path, &str),
    problems: &mut Problems,
) -> Result<(String, usize), Stopped> {
    let unsafe_to_write = Code::ConflictingRules
        .error("the proposals would contradict the policy, so nothing was written")
        .help("spell out its anchors and aliases, tag what it wrongly clears, or add the rules by hand");
    let (before, known) = classified(classifier, classifier.policy, look);
    let (decider, mut policy) = (deciders(&before.catalog), classifier.policy.clone());
    let (mut text, mut added, mut after) = (text.to_owned(), 0, None);
    // What a namesake needs depends on the rules for the sources.
    for round in [Decider::Rule, Decider::Namesake] {
        let classes = &after.as_ref().map_or(&before, |(classified, _)| classified).classification;
        let open = proposals.iter().filter(|it| decider(it.id) == round && classes.of(it.id) == Class::Unclassified);
        let additions = proposer.additions(&policy, &before.catalog, open.collect());
        if !additions.is_empty() {
            added += additions.iter().filter(|it| it.path.len() > 1).count();
            text = problems.require(amend(&text, &additions))?;
            policy = problems.require(Project::parse(path, &text, &[]).0.ok_or(unsafe_to_write.clone()))?.policy;
            after = Some(classified(classifier, &policy, look));
        }
    }
    let Some((after, found)) = after else { return Ok((text, 0)) };
    let classes = |it: &Proposal| [&before, &after].map(|classified| classified.classification.of(it.id));
    // Every column that needs a rule has a class, none has lost its tag, and no rule contradicts another.
    let is_kept = |it: &Proposal| match (classifier.policy.label(classes(it)[0]), policy.label(classes(it)[1])) {
        _ if decider(it.id) == Decider::Lineage => true,
        (None | Some("clear" | "derived"), new) => new.is_some(),
        (old, new) => old == new,
    };
    let known = HashSet::<_>::from_iter(known.iter().map(|it| &it.message));
    let (waiting, others): (Vec<_>, Vec<_>) =
        found.into_iter().filter(Problem::is_error).partition(Problem::asks_for_rules);
    let caused = Vec::from_iter(others.into_iter().filter(|it| !known.contains(&it.message)));
    if !proposals.iter().all(is_kept) || !caused.is_empty() {
        // Their places are in a text that is not saved.
        problems.extend(caused.into_iter().map(|it| Problem { spans: Vec::new(), ..it }));
        return Err(problems.stop(unsafe_to_write));
    }
    let newly_clear = proposals.iter().filter(|it| classes(it) == [Class::Unclassified, Class::Clear]);
    let doubted = newly_clear.filter_map(|it| Some((it.id, it.finding.as_ref().filter(|finding| finding.is_sure())?)));
    let doubted = doubted.map(|(id, finding)| contradiction(&before.catalog, id, &finding.reason, true));
    problems.extend(doubted.chain(waiting).map(|it| Problem { severity: Severity::Warning, ..it }));
    Ok((text, added))
}
