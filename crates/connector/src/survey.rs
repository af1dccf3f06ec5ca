//! A source's tables, each column with its class.

use bokashi_policy::{Catalog, Classification, Code, ColumnId, Policy, Problem, TableName, TablePattern, Tier};
use bokashi_scan::{Kind, Nature, kind_named};

use crate::sample::SampledColumn;
use crate::{Columns, Problems, Source, TableInfo, TableKind};

/// Classifies by the policy and its dbt project, which may add to the catalog.
pub type Classify<'a> = &'a mut dyn FnMut(Catalog, &mut Problems) -> (Catalog, Classification);

pub struct Survey<'a> {
    pub policy: &'a Policy,
    pub catalog: Catalog,
    pub classification: Classification,
    /// For each of the catalog's tables.
    pub infos: Vec<TableInfo>,
}

impl<'a> Survey<'a> {
    /// The catalog says which tables are read, and so need rules.
    pub fn of(
        policy: &'a Policy,
        (mut catalog, infos): (Catalog, Vec<TableInfo>),
        classify: Classify,
        problems: &mut Problems,
    ) -> Survey<'a> {
        let doubt = |at: usize| Some((at, infos[at].file.as_ref()?.doubt_about_header.clone()?));
        let doubts = Vec::from_iter((0..infos.len()).filter_map(doubt));
        // A first row that may be data passes only where all is clear. This trial's problems could quote it.
        if !doubts.is_empty() {
            let (_, Classification { classes, .. }) = classify(catalog.clone(), &mut Problems::default());
            let tagging = policy.rules.iter().filter(|rules| rules.columns.iter().any(|rule| rule.tag.is_some()));
            let tagged = Vec::from_iter(tagging.map(|rules| &rules.table.value).filter(|table| table.is_exact()));
            for (at, doubt) in doubts {
                let table = &mut catalog.tables[at];
                // A rule for this very table expects personal data in it, which columns without names would hide.
                let is_tagged = || tagged.iter().any(|pattern| pattern.matches(&table.name));
                if classes[at].iter().any(|&class| policy.is_secret(class)) || is_tagged() {
                    problems.add(doubt);
                    (table.columns, table.is_read) = (Vec::new(), false);
                }
            }
        }
        let (catalog, classification) = classify(catalog, problems);
        Survey { policy, catalog, classification, infos }
    }

    pub fn idle_conditions(&self, tiers: &[Tier]) -> Vec<Problem> {
        self.policy.idle_conditions(&Vec::from_iter(&self.catalog.tables), &self.classification.classes, tiers)
    }

    /// What a search for a tagged column's raw values must know of it.
    pub fn nature(&self, id: ColumnId, sampled: &SampledColumn) -> Nature {
        let names = [self.policy.label(self.classification.of(id)).unwrap_or_default(), sampled.name.as_str()];
        Nature {
            holds_names: names.into_iter().any(|it| kind_named(it).is_some_and(Kind::names_people)),
            is_faked: false,
        }
    }

    /// The table that a partition is part of, or else the table itself.
    pub fn whole(&self, table: usize) -> usize {
        if let TableKind::Partition(whole) = self.infos[table].kind { whole } else { table }
    }

    /// Partitions go by their table's name, so that what they all share is said once.
    pub fn columns(&self, table: usize, tier: Tier) -> Columns<'_> {
        let file = self.infos[table].file.as_ref();
        Columns {
            policy: self.policy,
            is_file: file.is_some(),
            place: file.map_or_else(|| self.catalog.tables[self.whole(table)].name.to_string(), |it| it.label.clone()),
            names: &self.catalog.tables[table].columns,
            classes: &self.classification.classes[table],
            tier,
        }
    }
}

impl dyn Source + '_ {
    /// Its catalog, and what else is known of each table in that.
    pub fn describe(&self) -> Result<(Catalog, Vec<TableInfo>), Problem> {
        let catalog = self.catalog()?;
        let infos = (0..catalog.tables.len()).map(|table| self.info(table)).collect();
        Ok((catalog, infos))
    }
}

/// `is_read` says whose own rows are read. In the catalog a table answers for its partitions, which have its columns.
pub fn mark_read(catalog: &mut Catalog, infos: &[TableInfo], is_read: &[bool]) {
    for (table, info) in infos.iter().enumerate().filter(|(table, _)| is_read[*table]) {
        let whole = &mut catalog.tables[if let TableKind::Partition(whole) = info.kind { whole } else { table }];
        // A file without columns could not be opened.
        whole.is_read = info.file.is_none() || !whole.columns.is_empty();
    }
}

/// The positions of the tables that fit a pattern of `--only`. None is an error.
pub fn matching<'t>(
    pattern: &TablePattern,
    tables: impl Iterator<Item = (usize, &'t TableName)> + Clone,
) -> Result<Vec<usize>, Problem> {
    let found = Vec::from_iter(tables.clone().filter(|(_, name)| pattern.matches(name)).map(|(at, _)| at));
    if !found.is_empty() {
        return Ok(found);
    }
    let names = Vec::from_iter(tables.map(|(_, name)| pattern.spell(name)));
    Err(Code::UnmatchedName
        .error(format!("`{pattern}` of `--only` matches no table"))
        .suggest(&pattern.to_string(), names.iter().map(String::as_str)))
}
