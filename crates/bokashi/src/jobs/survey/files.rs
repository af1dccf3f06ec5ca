//! Files' columns, classified.

use std::path::Path;

use bokashi_engine::files::{FileTable, Listing, ReadOptions, SourceFile};
use bokashi_policy::{Catalog, Class, Policy, Table, TableName, TablePattern, Tier, classify};

use super::matching;
use crate::jobs::treatment::Columns;
use crate::jobs::{Problems, Stopped};

pub struct FileSurvey {
    pub listing: Listing,
    /// The tables that the job reads.
    pub files: Vec<SurveyedFile>,
}

pub struct SurveyedFile {
    pub table: FileTable,
    pub classes: Vec<Class>,
}

impl FileSurvey {
    /// Notes every problem that it finds, and stops only if it cannot list the source.
    pub fn of(
        policy: &Policy,
        path: &Path,
        only: &[TablePattern],
        options: ReadOptions,
        problems: &mut Problems,
    ) -> Result<FileSurvey, Stopped> {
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
        let classification = classify(policy, &Catalog { tables: entries.collect(), ..Catalog::default() });
        problems.extend(classification.problems);
        let tables = opened
            .into_iter()
            .zip(classification.classes)
            .filter_map(|(table, classes)| Some(SurveyedFile { table: table?, classes }));
        Ok(FileSurvey { listing, files: tables.collect() })
    }
}

impl SurveyedFile {
    pub fn columns<'a>(&'a self, policy: &'a Policy, tier: Tier) -> Columns<'a> {
        Columns { policy, place: self.table.file.to_string(), names: &self.table.columns, classes: &self.classes, tier }
    }
}
