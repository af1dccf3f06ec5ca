//! Files' columns, classified.

use std::path::Path;

use bokashi_engine::files::{FileTable, Listing, ReadOptions, SourceFile};
use bokashi_policy::{Catalog, Class, Classification, Policy, Table, TableName, TablePattern, Tier};

use super::matching;
use crate::jobs::dbt::{Classified, Classifier, Reach};
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped};

pub struct FileSurvey {
    pub listing: Listing,
    /// The tables that the job reads.
    pub files: Vec<SurveyedFile>,
    pub catalog: Catalog,
    pub classification: Classification,
}

pub struct SurveyedFile {
    /// In the listing and the catalog.
    pub position: usize,
    pub table: FileTable,
    pub classes: Vec<Class>,
}

impl FileSurvey {
    /// Notes every problem that it finds, and stops only if it cannot list the source.
    pub fn of(
        classifier: &Classifier,
        path: &Path,
        only: &[TablePattern],
        options: ReadOptions,
        problems: &mut Problems,
    ) -> Result<FileSurvey, Stopped> {
        let policy = classifier.policy;
        let mut listing = problems.require(Listing::of(path))?;
        problems.extend(std::mem::take(&mut listing.problems));
        let names: Vec<TableName> = listing.tables.iter().map(|file| file.name.clone()).collect();
        problems.extend(only.iter().filter_map(|pattern| matching("--only", pattern, &names).err()));
        let mut open = |file: &SourceFile| {
            let table =
                problems.require(FileTable::open(file, options, &|column| policy.mention(&file.name, column))).ok()?;
            problems.extend(table.warnings.iter().cloned());
            Some(table)
        };
        let is_selected = |file: &SourceFile| only.is_empty() || only.iter().any(|pattern| pattern.matches(&file.name));
        let opened: Vec<Option<FileTable>> =
            listing.tables.iter().map(|file| is_selected(file).then(|| open(file))?).collect();

        let entries = listing.tables.iter().zip(&opened).map(|(file, table)| Table {
            name: file.name.clone(),
            columns: table.as_ref().map(|table| table.columns.clone()).unwrap_or_default(),
            computed: Vec::new(),
            is_read: table.is_some(),
        });
        let catalog = Catalog { tables: entries.collect(), ..Catalog::default() };
        let Classified { catalog, classification, .. } = classifier.classify(catalog, None, Reach::Stored, problems);
        let files =
            opened.into_iter().zip(&classification.classes).enumerate().filter_map(|(position, (table, classes))| {
                Some(SurveyedFile { position, table: table?, classes: classes.clone() })
            });
        Ok(FileSurvey { listing, files: files.collect(), catalog, classification })
    }
}

impl SurveyedFile {
    pub fn columns<'a>(&'a self, policy: &'a Policy, tier: Tier) -> Columns<'a> {
        Columns { policy, place: self.table.file.to_string(), names: &self.table.columns, classes: &self.classes, tier }
    }
}
