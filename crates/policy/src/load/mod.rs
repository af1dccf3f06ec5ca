//! A load's settings, and what they come to for a table.

mod masked_values;

use std::collections::HashMap;

use bokashi_mask::{DateOrder, DecimalMark};
pub use masked_values::MaskedValuePatterns;

use crate::{Code, Path, Reason};
use crate::{Name, Problem, TableName, TablePattern, did_you_mean, listed};

#[derive(Debug, Clone, Default)]
pub struct Load {
    pub table: Option<TablePattern>,
    /// A folder or an `@stage`, and a pattern for the names in it.
    pub files: Option<String>,
    pub key: Vec<String>,
    pub purge: bool,
    pub operators: Vec<String>,
    pub create: bool,
    /// A header, and its column. `None` leaves it out.
    pub columns: Vec<(Name, Option<Name>)>,
    pub encoding: Option<String>,
    pub date_format: Option<DateFormat>,
    pub decimal_mark: Option<DecimalMark>,
    /// For the times that have none.
    pub timezone: Option<String>,
    /// The columns whose raw values can look like masked ones.
    pub may_look_masked: Vec<Name>,
    /// The columns whose values may lose digits, or their time of day, to fit.
    pub may_round: Vec<Name>,
    /// Whether a row that looks like a total or a note is loaded, or passed over. By default it is a flaw.
    pub loads_totals: Option<bool>,
    pub as_caller: bool,
    /// A role of the policy.
    pub secondary_role: Option<String>,
}

/// Of `YYYY` or `YY`, `MM`, `DD` and punctuation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DateFormat(String);

/// Where a load's table is, or is to be.
#[derive(Debug, PartialEq, Eq)]
pub enum LoadTable {
    At(usize),
    Missing(Path),
}

impl Load {
    /// `spell` gives a new name as the engine's catalog would hold it.
    pub fn find<'n>(
        &self,
        database: &str,
        tables: impl Iterator<Item = &'n TableName> + Clone,
        spell: fn(&str) -> String,
    ) -> Result<LoadTable, Problem> {
        let pattern =
            self.table.as_ref().ok_or_else(|| Code::InvalidPolicy.error("it names no table").help("add `table`"))?;
        let fitting = Vec::from_iter(tables.clone().enumerate().filter(|(_, name)| pattern.matches(name)));
        match (&fitting[..], pattern.schema()) {
            ([(index, _)], _) => Ok(LoadTable::At(*index)),
            ([_, ..], _) => {
                let names = listed(fitting.iter().map(|(_, name)| name));
                Err(Code::AmbiguousName
                    .error(format!("`{pattern}` fits {names}"))
                    .help("write its schema too; backticks match letter case exactly"))
            }
            ([], Some(schema)) if self.create && pattern.allows_database(database) => {
                let beside = tables.filter_map(|name| name.schema.as_ref()).find(|name| schema.matches(name));
                let schema = beside.map_or_else(|| schema.spelt(spell), ToString::to_string);
                Ok(LoadTable::Missing(Path { schema, name: pattern.table().spelt(spell) }))
            }
            ([], _) => {
                let names = Vec::from_iter(tables.map(|name| pattern.spell(name)));
                let nearest = did_you_mean(&pattern.to_string(), names.iter().map(String::as_str));
                let help = "create it, or give the load `create: true` and a table with its schema";
                Err(Code::UnmatchedName
                    .warning(format!("there is no table `{pattern}`"))
                    .because(Reason::NoSuchTable { table: pattern.to_string().replace('`', "") })
                    .help(nearest.map_or(help.into(), |it| format!("did you mean `{it}`?"))))
            }
        }
    }

    pub fn lets_look_masked(&self, column: &Name) -> bool {
        column_named(column, self.may_look_masked.iter()).is_some()
    }

    pub fn lets_round(&self, column: &Name) -> bool {
        column_named(column, self.may_round.iter()).is_some()
    }

    /// The column that a header stands for, or `None` if it is to be left out.
    pub fn column_for<'a>(&'a self, header: &'a Name) -> Option<&'a Name> {
        let mapped = self.columns.iter().find(|(written, _)| written.folded() == header.folded());
        mapped.map_or(Some(header), |(_, column)| column.as_ref())
    }

    /// The header that files are expected to have for a column.
    pub fn header_for<'a>(&'a self, column: &'a Name) -> &'a Name {
        let is_its = |mapped: &Name| column_named(mapped, [column].into_iter()).is_some();
        let mapping = self.columns.iter().find(|(_, mapped)| mapped.as_ref().is_some_and(is_its));
        mapping.map_or(column, |(header, _)| header)
    }
}

/// Finds the one name that is meant: exactly, in any case, or else with other spaces.
pub struct ColumnIndex([HashMap<String, Option<usize>>; 3]);

impl ColumnIndex {
    const WAYS: [fn(&Name) -> String; 3] =
        [Name::to_string, |name| name.folded().into(), |name| name.folded().replace([' ', '_', '-'], "")];

    pub fn of<'n>(names: impl Iterator<Item = &'n Name> + Clone) -> ColumnIndex {
        ColumnIndex(ColumnIndex::WAYS.map(|way| {
            let mut positions = HashMap::new();
            for (position, name) in names.clone().enumerate() {
                positions.entry(way(name)).and_modify(|shared| *shared = None).or_insert(Some(position));
            }
            positions
        }))
    }

    pub fn find(&self, wanted: &Name) -> Option<usize> {
        ColumnIndex::WAYS.iter().zip(&self.0).find_map(|(way, positions)| *positions.get(&way(wanted))?)
    }
}

/// For one name. `ColumnIndex` is for many.
pub fn column_named<'n>(wanted: &Name, names: impl Iterator<Item = &'n Name> + Clone) -> Option<usize> {
    ColumnIndex::of(names).find(wanted)
}

impl DateFormat {
    pub(crate) fn parse(written: &str) -> Result<DateFormat, Problem> {
        let spelt = [("%Y", "YYYY"), ("%y", "YY"), ("%m", "MM"), ("%d", "DD")]
            .into_iter()
            .fold(written.to_owned(), |text, (short, long)| text.replace(short, long))
            .to_uppercase();
        let rest = ["YYYY", "YY", "MM", "DD"].into_iter().fold(spelt.clone(), |text, part| text.replace(part, ""));
        let is_whole = ["MM", "DD"].iter().all(|part| spelt.matches(part).count() == 1)
            && (spelt.contains("YYYY") || spelt.matches("YY").count() == 1)
            && spelt.matches('Y').count() <= 4;
        match is_whole && rest.chars().all(|c| "/-. 年月日".contains(c)) {
            true => Ok(DateFormat(spelt)),
            false => Err(Code::InvalidPolicy
                .error("this is not a date's format")
                .help("write `DD/MM/YYYY` or `YY.MM.DD`, say")),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same format with that order. `None` if its dates start with a year that could be taken for a day.
    pub fn in_order(&self, order: DateOrder) -> Option<DateFormat> {
        match self.order() {
            Some(own) if own != order => {
                let swap = |c| match c {
                    'D' => 'M',
                    'M' => 'D',
                    _ => c,
                };
                Some(DateFormat(self.0.chars().map(swap).collect()))
            }
            None if !self.0.starts_with("YYYY") => None,
            _ => Some(self.clone()),
        }
    }

    /// Of the dates that end with their year.
    pub fn order(&self) -> Option<DateOrder> {
        match self.0.chars().next() {
            Some('D') => Some(DateOrder::DayFirst),
            Some('M') => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}
