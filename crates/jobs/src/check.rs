//! Checks a policy against its dbt project and a place, at every tier. It reads rows only to try the masks on CHECKs.

use std::path::Path;

use bokashi_connector::copy::broken_checks;
use bokashi_connector::{Connector, ReadOptions, SourceOptions, Survey, TableInfo, TableKind, mark_read};
use bokashi_dbt::package::ClassSnapshot;
use bokashi_policy::{Catalog, Code, Policy, Problem, Severity, defeated_tags, listed};

use super::dbt::{Artifacts, Classified, Classifier, ClassifyScope};
use super::place::Place;
use super::project::Project;
use super::{Problems, Stopped};

/// Returns the number of columns of each table that it checked, if it had any to check. What it finds goes to `problems`.
pub fn check(
    project: &Project,
    place: Option<&Path>,
    options: ReadOptions,
    problems: &mut Problems,
) -> Result<Option<Vec<usize>>, Stopped> {
    let place = problems.require(place.map(|place| Place::resolve(place, project)).transpose())?;
    let targets = place.as_ref().map_or(&[][..], |place| &place.targets);
    let classifier = problems.require(Classifier::open(project, targets, &Artifacts::default()))?;
    match place {
        Some(place) => check_place(&classifier, &*place.connector, options, problems).map(Some),
        None if classifier.dbt.is_none() => {
            problems.extend(defeated_tags(&project.policy));
            Ok(None)
        }
        None => {
            let classified = classifier.classify(Catalog::default(), None, ClassifyScope::NextBuild, problems);
            problems.extend(review(&project.policy, &classified));
            Ok(Some(classified.catalog.nodes.iter().filter(|it| it.is_read).map(|it| it.columns.len()).collect()))
        }
    }
}

fn review(policy: &Policy, Classified { catalog, classification, graph }: &Classified) -> Vec<Problem> {
    let idle = classification.idle.iter().cloned();
    let Some(graph) = graph else { return idle.collect() };
    let stale = ClassSnapshot::of(graph, policy, classification).staleness(graph, policy);
    graph
        .review(catalog, classification)
        .into_iter()
        .chain(graph.review_settings(policy, Some(classification)))
        .chain(stale)
        .chain(idle)
        .collect()
}

/// Someone's scratch table, in a schema that no role or rule touches, needs no rules.
fn leave_out_of_scope(policy: &Policy, catalog: &mut Catalog, masks_in_place: bool, problems: &mut Problems) {
    let is_out = bokashi_access::out_of_scope(policy, catalog, masks_in_place);
    let left_out = catalog.tables.iter_mut().zip(is_out).filter(|(table, is_out)| *is_out && table.is_read);
    let names = listed(Vec::from_iter(left_out.map(|(table, _)| {
        table.is_read = false;
        &table.name
    })));
    problems.extend((!names.is_empty() && matches!(policy.dbt, Ok(None))).then(|| {
        Code::NotExamined
            .warning(format!("not checked, since no role or rule has to do with their schema: {names}"))
            .help("a copy of them would need rules")
    }));
}

fn check_place(
    classifier: &Classifier,
    place: &dyn Connector,
    read: ReadOptions,
    problems: &mut Problems,
) -> Result<Vec<usize>, Stopped> {
    let (policy, with_classes) = (classifier.policy, classifier.dbt.is_none());
    let source =
        problems.require(place.source(&SourceOptions { read, with_classes, ..classifier.source_options() }))?;
    let (mut catalog, infos) = problems.require(source.describe())?;
    problems.extend(source.problems());
    mark_read(&mut catalog, &infos, &Vec::from_iter(infos.iter().map(TableInfo::stores_rows)));
    source
        .masks_in_place()
        .into_iter()
        .for_each(|in_place| leave_out_of_scope(policy, &mut catalog, in_place, problems));
    // dbt builds in no files, so there only what is stored counts.
    let (database, mut latest) = (place.database(), None);
    let reach = if database.is_some() { ClassifyScope::NextBuild } else { ClassifyScope::Stored };
    let classify = &mut |catalog, problems: &mut Problems| {
        let classified = latest.insert(classifier.classify(catalog, database, reach, problems));
        (classified.catalog.clone(), classified.classification.clone())
    };
    let survey = Survey::of(policy, (catalog, infos), classify, problems);
    match latest.filter(|_| database.is_some()) {
        None => problems.extend(survey.classification.idle.clone()),
        Some(classified) => {
            problems.extend(review(policy, &classified));
            if let Some(graph) = &classified.graph {
                let existing_relations = problems.require(source.existing_relations(&graph.built_here()))?;
                problems.extend(graph.against(policy, &existing_relations));
            }
        }
    }
    let tables = &survey.catalog.tables;
    for table in
        (0..survey.infos.len()).filter(|&at| survey.infos[at].stores_rows() && tables[survey.whole(at)].is_read)
    {
        for tier in policy.masked_tiers() {
            survey.columns(table, tier).resolve(problems, |column_masks| source.fit(table, &column_masks));
        }
    }
    problems.extend(survey.idle_conditions(&Vec::from_iter(policy.masked_tiers())));
    if problems.stop_on_error().is_ok() {
        let tier = policy.last_tier();
        let masks = |at: usize| {
            let is_read = survey.infos[at].stores_rows()
                && tables[survey.whole(at)].is_read
                && survey.infos[at].provenance.is_none();
            is_read.then(|| (tier, survey.columns(at, tier).column_masks(&mut Vec::new())))
        };
        let broken = broken_checks(&survey, &*source, &Vec::from_iter((0..survey.infos.len()).map(masks)));
        // Live masks meet no CHECK, so a policy with roles may be for those alone.
        let soften =
            |it: Problem| if policy.roles.is_empty() { it } else { Problem { severity: Severity::Warning, ..it } };
        let broken = problems.require(broken)?;
        problems.extend(broken.into_iter().map(soften));
    }
    let whole = tables.iter().zip(&survey.infos).filter(|(_, info)| info.kind == TableKind::Table);
    Ok(whole.map(|(table, _)| table.columns.len()).collect())
}
