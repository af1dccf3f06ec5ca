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
        let settings =
            policy.copy.iter().flat_map(|it| it.empty.iter().chain(it.subset.iter().map(|(table, _)| table)));
        let patterns = policy.rules.iter().map(|rules| &rules.table).chain(settings).map(|pattern| &pattern.value);
        listing.separate_named_parts(patterns.chain(only));
        let names: Vec<TableName> = listing.tables.iter().map(|file| file.name.clone()).collect();
        problems.extend(only.iter().filter_map(|pattern| matching("--only", pattern, &names).err()));
        let mut open = |file: &SourceFile| {
            let table = FileTable::open(file, options, &|column| policy.mention(&file.name, column));
            problems.require(table.and_then(|table| table.check_formulas().map(|()| table))).ok()
        };
        let is_selected = |file: &SourceFile| only.is_empty() || only.iter().any(|pattern| pattern.matches(&file.name));
        let mut opened = Vec::from_iter(listing.tables.iter().map(|file| is_selected(file).then(|| open(file))?));
        let classify = |opened: &[Option<FileTable>], problems: &mut Problems| {
            let entries = listing.tables.iter().zip(opened).map(|(file, table)| Table {
                name: file.name.clone(),
                columns: table.as_ref().map(|table| table.columns.clone()).unwrap_or_default(),
                computed: Vec::new(),
                is_read: table.is_some(),
            });
            let catalog = Catalog { tables: entries.collect(), ..Catalog::default() };
            classifier.classify(catalog, None, Reach::Stored, problems)
        };

        // A first row that may be data passes only where all is clear. This trial's problems could quote it.
        let doubts = Vec::from_iter(opened.iter().map(|table| table.as_ref()?.doubt_about_header()));
        if doubts.iter().any(Option::is_some) {
            let classes = classify(&opened, &mut Problems::default()).classification.classes;
            let tagging = policy.rules.iter().filter(|rules| rules.columns.iter().any(|rule| rule.tag.is_some()));
            let tagged = Vec::from_iter(tagging.map(|rules| &rules.table.value).filter(|table| table.is_exact()));
            for (at, doubt) in doubts.into_iter().enumerate().filter_map(|(at, doubt)| Some((at, doubt?))) {
                // A rule for this very table expects personal data in it, which columns without names would hide.
                let is_tagged = || tagged.iter().any(|table| table.matches(&names[at]));
                if classes[at].iter().any(|&class| policy.is_secret(class)) || is_tagged() {
                    problems.add(doubt);
                    opened[at] = None;
                }
            }
        }
        problems.extend(opened.iter().flatten().flat_map(|table| table.warnings.iter().cloned()));
        let Classified { catalog, classification, .. } = classify(&opened, problems);
        let files =
            opened.into_iter().zip(&classification.classes).enumerate().filter_map(|(position, (table, classes))| {
                Some(SurveyedFile { position, table: table?, classes: classes.clone() })
            });
        Ok(FileSurvey { listing, files: files.collect(), catalog, classification })
    }
}

impl SurveyedFile {
    pub fn columns<'a>(&'a self, policy: &'a Policy, tier: Tier) -> Columns<'a> {
        Columns {
            policy,
            is_file: true,
            place: self.table.file.to_string(),
            names: &self.table.columns,
            classes: &self.classes,
            tier,
        }
    }
}
