//! Checks a policy against its dbt project and a place, at every tier, without reading rows.

use std::path::Path;

use bokashi_dbt::package::Frozen;
use bokashi_engine::files::ReadOptions;
use bokashi_engine::postgres::{Relation, Source};
use bokashi_engine::warehouse::Rows;
use bokashi_policy::access::Occupant;
use bokashi_policy::{Catalog, Policy, Problem, Table, defeated_tags, listed};

use super::dbt::{Artifacts, Classified, Classifier, Reach};
use super::place::{Location, Place};
use super::project::Project;
use super::survey::{DatabaseSurvey, FileSurvey, SurveyedFile};
use super::treatment::Columns;
use super::{Problems, Stopped, key};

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
        Some(place) => check_place(&classifier, place.location, options, problems).map(Some),
        None if classifier.dbt.is_none() => {
            problems.extend(defeated_tags(&project.policy));
            Ok(None)
        }
        None => {
            let classified = classifier.classify(Catalog::default(), None, Reach::NextBuild, problems);
            problems.extend(review(&project.policy, &classified));
            Ok(Some(classified.catalog.nodes.iter().filter(|it| it.is_read).map(|it| it.columns.len()).collect()))
        }
    }
}

fn review(policy: &Policy, Classified { catalog, classification, graph }: &Classified) -> Vec<Problem> {
    let idle = classification.idle.iter().cloned();
    let Some(graph) = graph else { return idle.collect() };
    let stale = Frozen::of(graph, policy, classification).staleness(graph, policy);
    graph
        .review(catalog, classification)
        .into_iter()
        .chain(graph.review_settings(policy, Some(classification)))
        .chain(stale)
        .chain(idle)
        .collect()
}

/// `occupants` gives the place's relations of these schemas and names.
fn review_in_place(
    policy: &Policy,
    classified: &Classified,
    occupants: impl FnOnce(&[[&str; 2]]) -> Result<Vec<Occupant>, Problem>,
    problems: &mut Problems,
) -> Result<(), Stopped> {
    problems.extend(review(policy, classified));
    let Some(graph) = &classified.graph else { return Ok(()) };
    let occupants = problems.require(occupants(&graph.built_here()))?;
    problems.extend(graph.against(policy, &occupants));
    Ok(())
}

fn idle_rules(classifier: &Classifier, survey: &FileSurvey) -> Vec<Problem> {
    let tables = survey.files.iter().map(|SurveyedFile { table, .. }| Table {
        name: table.file.name.clone(),
        columns: table.columns.clone(),
        computed: Vec::new(),
        is_read: true,
    });
    let catalog = Catalog { tables: tables.collect(), ..Catalog::default() };
    classifier.classify(catalog, None, Reach::Stored, &mut Problems::default()).classification.idle
}

/// For each table, whether it needs rules. Someone's scratch table, in a schema that no role or rule touches, does not.
fn in_scope(policy: &Policy, catalog: &Catalog, masks_in_place: bool, problems: &mut Problems) -> Vec<bool> {
    let is_out = policy.is_out_of_scope(catalog, masks_in_place);
    let left_out = catalog.tables.iter().zip(&is_out).filter(|(table, is_out)| **is_out && table.is_read);
    let names = listed(left_out.map(|(table, _)| &table.name));
    problems.extend((!names.is_empty() && matches!(policy.dbt, Ok(None))).then(|| {
        Problem::warning(format!("not checked, since no role or rule has to do with their schema: {names}"))
            .help("a copy of them would need rules")
    }));
    is_out.into_iter().map(|is_out| !is_out).collect()
}

fn check_place(
    classifier: &Classifier,
    location: Location,
    options: ReadOptions,
    problems: &mut Problems,
) -> Result<Vec<usize>, Stopped> {
    let (policy, key) = (classifier.policy, problems.require(key::drawn())?);
    match location {
        Location::Files(path) => {
            let survey = FileSurvey::of(classifier, &path, &[], options, problems)?;
            for (file, tier) in survey.files.iter().flat_map(|file| policy.masked_tiers().map(move |tier| (file, tier)))
            {
                file.columns(policy, tier).treat(problems, |treatments| file.table.mask(&treatments, &key));
            }
            problems.extend(idle_rules(classifier, &survey));
            Ok(survey.files.iter().map(|file| file.table.columns.len()).collect())
        }
        Location::Warehouse(place) => {
            let source = problems.require(place.source(policy))?;
            let mut catalog = source.describe(classifier.dbt.is_none());
            catalog.tables.iter_mut().for_each(|table| table.is_read = true);
            let masks_in_place = policy.snowflake.as_ref().is_ok_and(|it| !it.is_standard);
            let is_checked = in_scope(policy, &catalog, masks_in_place, problems);
            catalog.tables.iter_mut().zip(is_checked).for_each(|(table, is_checked)| table.is_read = is_checked);
            let classified = classifier.classify(catalog, Some(place.database()), Reach::NextBuild, problems);
            review_in_place(policy, &classified, |names| source.occupants(names), problems)?;
            let tables = &classified.catalog.tables;
            for (index, (table, classes)) in tables.iter().zip(&classified.classification.classes).enumerate() {
                for tier in policy.masked_tiers() {
                    let columns = Columns {
                        policy,
                        is_file: false,
                        place: table.name.to_string(),
                        names: &table.columns,
                        classes,
                        tier,
                    };
                    columns.treat(problems, |treatments| source.select(index, &treatments, Rows::All));
                }
            }
            Ok(tables.iter().map(|table| table.columns.len()).collect())
        }
        Location::Postgres(info) => {
            let source =
                problems.require(policy.key_table.clone().and_then(|key_table| Source::open(&info, &key_table)))?;
            let stores_rows: Vec<bool> = source.relations().iter().map(Relation::stores_rows).collect();
            let is_checked = in_scope(policy, &source.describe(&stores_rows), false, problems);
            let is_read =
                Vec::from_iter(stores_rows.iter().zip(is_checked).map(|(stores, is_checked)| *stores && is_checked));
            let survey = DatabaseSurvey::of(classifier, &source, (&is_read, Reach::NextBuild), problems)?;
            review_in_place(policy, &survey.classified, |_| source.occupants(), problems)?;
            for table in (0..is_read.len()).filter(|&table| is_read[table]) {
                for tier in policy.masked_tiers() {
                    survey.columns(table, tier).treat(problems, |treatments| source.mask(table, treatments, &key));
                }
            }
            Ok(source.relations().iter().filter(|it| it.is_whole_table()).map(|table| table.columns.len()).collect())
        }
    }
}
