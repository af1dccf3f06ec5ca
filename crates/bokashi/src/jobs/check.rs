//! Checks a policy against a place, at every tier, without reading rows.

use std::path::Path;

use bokashi_engine::files::ReadOptions;
use bokashi_engine::postgres::{Relation, Source};
use bokashi_engine::snowflake;
use bokashi_policy::{Classification, classify};

use super::place::{Location, Place};
use super::project::Project;
use super::survey::{DatabaseSurvey, FileSurvey};
use super::treatment::Columns;
use super::{Problems, Stopped, key};

/// Returns the number of columns of each table that it checked. What it finds goes to `problems`.
pub fn check_place(
    project: &Project,
    place: &Path,
    options: ReadOptions,
    problems: &mut Problems,
) -> Result<Vec<usize>, Stopped> {
    let policy = &project.policy;
    let key = problems.require(key::drawn())?;
    match problems.require(Place::resolve(place, project))?.location {
        Location::Files(path) => {
            let survey = FileSurvey::of(policy, &path, &[], options, problems)?;
            for (file, tier) in survey.files.iter().flat_map(|file| policy.masked_tiers().map(move |tier| (file, tier)))
            {
                file.columns(policy, tier).treat(problems, |treatments| file.table.mask(&treatments, &key));
            }
            Ok(survey.files.iter().map(|file| file.table.columns.len()).collect())
        }
        Location::Snowflake(address) => {
            let source = problems.require(snowflake::Source::open(&address, policy))?;
            let mut catalog = source.describe();
            catalog.tables.iter_mut().for_each(|table| table.is_read = true);
            let Classification { classes, problems: found } = classify(policy, &catalog);
            problems.extend(found);
            for (index, (table, classes)) in catalog.tables.iter().zip(&classes).enumerate() {
                for tier in policy.masked_tiers() {
                    let columns =
                        Columns { policy, place: table.name.to_string(), names: &table.columns, classes, tier };
                    columns.treat(problems, |treatments| source.select(index, &treatments, snowflake::Rows::All));
                }
            }
            Ok(classes.iter().map(Vec::len).collect())
        }
        Location::Postgres(info) => {
            let source =
                problems.require(policy.key_table.clone().and_then(|key_table| Source::open(&info, &key_table)))?;
            let is_read: Vec<bool> = source.relations().iter().map(Relation::stores_rows).collect();
            let survey = DatabaseSurvey::of(policy, &source, &is_read, problems);
            for table in (0..is_read.len()).filter(|&table| is_read[table]) {
                for tier in policy.masked_tiers() {
                    survey.columns(table, tier).treat(problems, |treatments| source.mask(table, treatments, &key));
                }
            }
            Ok(source.relations().iter().filter(|it| it.is_whole_table()).map(|table| table.columns.len()).collect())
        }
    }
}
