//! Opens a source's files and classifies their columns.

use std::path::Path;

use bokashi_engine::Treatment;
use bokashi_engine::files::{FileTable, Listing, MaskedTable, ReadOptions, SourceFile};
use bokashi_mask::{Key, Mask};
use bokashi_policy::{Catalog, Class, Name, Pattern, Policy, Problem, Table, TablePattern, Tier, classify};

use super::{Problems, Stopped};

pub struct Survey {
    pub listing: Listing,
    /// The tables that the job reads.
    pub tables: Vec<Classified>,
}

pub struct Classified {
    pub table: FileTable,
    pub classes: Vec<Class>,
}

impl Survey {
    /// Notes every problem that it finds, and stops only if it cannot list the source.
    pub fn of(
        policy: &Policy,
        path: &Path,
        only: &[TablePattern],
        options: ReadOptions,
        problems: &mut Problems,
    ) -> Result<Survey, Stopped> {
        let mut listing = problems.require(Listing::of(path))?;
        problems.extend(std::mem::take(&mut listing.problems));
        problems.extend(only.iter().filter_map(|pattern| matches_nothing(pattern, &listing.tables)));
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
            is_read: table.is_some(),
        });
        let classification = classify(policy, &Catalog { tables: entries.collect(), links: Vec::new() });
        problems.extend(classification.problems);
        let tables = opened
            .into_iter()
            .zip(classification.classes)
            .filter_map(|(table, classes)| Some(Classified { table: table?, classes }));
        Ok(Survey { listing, tables: tables.collect() })
    }
}

fn matches_nothing(pattern: &TablePattern, files: &[SourceFile]) -> Option<Problem> {
    (!files.iter().any(|file| pattern.matches(&file.name))).then(|| {
        let names: Vec<String> = files.iter().map(|file| file.name.to_string()).collect();
        Problem::error(format!("`--only {pattern}` matches no table"))
            .suggest(&pattern.to_string(), names.iter().map(String::as_str))
    })
}

impl Classified {
    /// The table as the tier sees it, unless a mask does not fit its column.
    pub fn mask(&self, policy: &Policy, tier: Tier, key: &Key, problems: &mut Problems) -> Option<MaskedTable<'_>> {
        let blame = |column: usize, problem: Problem| {
            let problem = problem.within(format!("{}: column `{}`", self.table.file, self.table.columns[column]));
            match self.classes[column] {
                Class::Tagged(tag) => problem.at(&policy.tag(tag).mask(tier).span),
                _ => problem,
            }
        };
        let mut treatments = Vec::new();
        for (column, &class) in self.classes.iter().enumerate() {
            let mask = policy.mask_for(class, tier).clone();
            let cell_type = if let Class::Tagged(tag) = class { policy.tag(tag).cell_type.clone() } else { None };
            match by_column(&mask, &self.table.columns) {
                Ok(by) => treatments.push(Treatment { mask, cell_type, by }),
                Err(problem) => problems.add(blame(column, problem)),
            }
        }
        let masked = (treatments.len() == self.classes.len()).then(|| self.table.mask(&treatments, key))?;
        let explain = |(column, misfit): (usize, bokashi_mask::Misfit)| {
            blame(column, Problem::error(misfit.reason).help(misfit.help))
        };
        masked.map_err(|misfits| problems.extend(misfits.into_iter().map(explain))).ok()
    }
}

fn by_column(mask: &Mask, columns: &[Name]) -> Result<Option<usize>, Problem> {
    let Some(by) = mask.by() else { return Ok(None) };
    let missing = || {
        Problem::error(format!("`by: {by}` does not name one column of this table"))
            .suggest(by, columns.iter().map(Name::as_str))
    };
    Pattern::parse(by)?.find(columns).map(Some).ok_or_else(missing)
}
