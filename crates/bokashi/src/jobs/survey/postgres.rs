//! A PostgreSQL database's columns, classified.

use bokashi_engine::postgres::Source;
use bokashi_policy::{Catalog, Class, Policy, Tier, classify};

use crate::jobs::Problems;
use crate::jobs::treatment::Columns;

pub struct DatabaseSurvey<'a> {
    policy: &'a Policy,
    source: &'a Source,
    catalog: Catalog,
    classes: Vec<Vec<Class>>,
}

impl<'a> DatabaseSurvey<'a> {
    /// `is_read` says which relations' rows the job reads.
    pub fn of(policy: &'a Policy, source: &'a Source, is_read: &[bool], problems: &mut Problems) -> DatabaseSurvey<'a> {
        let catalog = source.describe(is_read);
        let classification = classify(policy, &catalog);
        problems.extend(classification.problems);
        DatabaseSurvey { policy, source, catalog, classes: classification.classes }
    }

    /// Partitions go by their table's name, so that what they all share is said once.
    pub fn columns(&self, relation: usize, tier: Tier) -> Columns<'_> {
        let place = self.source.relations()[self.source.whole(relation)].to_string();
        Columns {
            policy: self.policy,
            place,
            names: &self.catalog.tables[relation].columns,
            classes: &self.classes[relation],
            tier,
        }
    }
}
