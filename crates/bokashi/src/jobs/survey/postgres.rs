//! A PostgreSQL database's columns, classified.

use bokashi_engine::postgres::Source;
use bokashi_mask::Mask;
use bokashi_policy::{Class, Policy, Tier};

use crate::jobs::dbt::{Classified, Classifier, Reach};
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped};

pub struct DatabaseSurvey<'a> {
    policy: &'a Policy,
    source: &'a Source,
    pub classified: Classified<'a>,
}

impl<'a> DatabaseSurvey<'a> {
    /// `is_read` says which relations' rows the job reads.
    pub fn of(
        classifier: &'a Classifier,
        source: &'a Source,
        (is_read, reach): (&[bool], Reach),
        problems: &mut Problems,
    ) -> Result<DatabaseSurvey<'a>, Stopped> {
        let catalog = problems.require(classifier.describe(source, is_read))?;
        let classified = classifier.classify(catalog, Some(source.server().database()), reach, problems);
        Ok(DatabaseSurvey { policy: classifier.policy, source, classified })
    }

    /// `None` for a column that needs no rule, since its table gives no rows.
    pub fn masks(&self, relation: usize, tier: Tier, is_read: &[bool]) -> Vec<Option<Mask>> {
        let needs_rules = tier == Tier::RAW || self.source.family(relation).into_iter().any(|it| is_read[it]);
        let classes = self.classified.classification.classes[relation].iter();
        classes
            .map(|&it| (needs_rules || it != Class::Unclassified).then(|| self.policy.mask_for(it, tier).clone()))
            .collect()
    }

    /// Partitions go by their table's name, so that what they all share is said once.
    pub fn columns(&self, relation: usize, tier: Tier) -> Columns<'_> {
        let place = self.source.relations()[self.source.whole(relation)].to_string();
        Columns {
            policy: self.policy,
            is_file: false,
            place,
            names: &self.classified.catalog.tables[relation].columns,
            classes: &self.classified.classification.classes[relation],
            tier,
        }
    }
}
