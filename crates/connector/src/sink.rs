//! The destination of a copy, which gets it whole or not at all.

use std::collections::HashSet;

use bokashi_mask::Type;
use bokashi_policy::{Code, Policy, Problem, Tier, listed};

use crate::copy::KeptTable;
use crate::rows::TableRows;
use crate::{ColumnSchema, Format, Progress, Provenance, TableSchema};

/// What the user allows a copy to overwrite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    Nothing,
    EarlierCopy,
    Everything,
}

/// What every destination is told of a copy.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub policy: &'a Policy,
    /// The most revealing among its tables.
    pub tier: Tier,
    pub overwrite: Overwrite,
    pub format: Option<Format>,
    /// Whether no table was left out, so that those which the source no longer has are to go.
    pub is_whole: bool,
    /// Whether the destination has the tables already, and takes only their rows.
    pub is_rows_only: bool,
    /// Scripts to run in the destination before the copy can be seen, each after its name.
    pub after: &'a [(String, String)],
}

/// A copy from another engine.
pub struct SinkOptions<'a> {
    pub target: Target<'a>,
    /// Their foreign keys name their parents by position here.
    pub tables: Vec<(TableSchema, Provenance)>,
    /// The source, without secrets, by which a later copy knows its own tables.
    pub origin: String,
    /// Whether any column that the policy keeps from some reader arrives as it is.
    pub has_raw_values: bool,
}

/// A destination that nothing forbids.
pub trait Sink {
    /// Where each table will be, for the report.
    fn places(&self) -> Vec<String>;
    /// What will not carry over. It is known before a row moves.
    fn warnings(&self) -> Vec<Problem>;
    /// The tables of earlier copies that will stay beside this one.
    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(Vec::new())
    }
    /// Takes the rows of each table.
    fn write(self: Box<Self>, tables: &[Box<dyn TableRows + '_>], monitor: Monitor) -> Result<Written, Problem>;
}

/// A copy that nothing forbids, by either route.
pub trait Transfer {
    /// Where each table will be, for the report.
    fn places(&self) -> Vec<String>;
    /// Whether the table will share its storage with its source.
    fn is_clone(&self, _table: usize) -> bool {
        false
    }
    /// What will not carry over. It is known before a row moves.
    fn warnings(&self) -> Vec<Problem>;
    /// The tables of earlier copies that will stay beside this one.
    fn kept_tables(&self) -> Result<Vec<KeptTable>, Problem> {
        Ok(Vec::new())
    }
    fn run(self: Box<Self>, monitor: Monitor) -> Result<Written, Problem>;
}

#[derive(Clone, Copy)]
pub struct Monitor<'a> {
    pub progress: Progress<'a>,
    /// It must run when every row is written and none can be seen yet. An error undoes the copy.
    pub final_check: &'a dyn Fn() -> Result<(), Problem>,
}

#[derive(Default)]
pub struct Written {
    pub tables: Vec<Copied>,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Copied {
    pub rows: u64,
    /// Whether rows were left out for another table's sake.
    pub is_partial: bool,
}

/// A table of made-up rows.
pub struct NewTable<'a> {
    /// The names are as the user typed them.
    pub schema: &'a TableSchema,
    pub rows: &'a dyn TableRows,
    /// Whether a file may be overwritten. A table never is.
    pub replaces_file: bool,
}

impl SinkOptions<'_> {
    /// Refuses tables, and columns of a table, that would share a name. `stored` gives a name as the engine compares it.
    pub fn check_names(
        &self,
        engine: &str,
        stored: impl Fn(&str) -> String,
        path: impl Fn(&TableSchema) -> String,
    ) -> Result<(), Problem> {
        let refuse_repeats = |names: Vec<String>| {
            let mut seen = HashSet::new();
            names.iter().find(|name| name.is_empty() || !seen.insert(stored(name))).map_or(Ok(()), |name| {
                Err(Code::InvalidName
                    .error(format!("the name `{name}` is empty, or {engine} would take it for another"))
                    .help("rename it, or leave its table out with `--only`"))
            })
        };
        refuse_repeats(self.tables.iter().map(|(table, _)| path(table)).collect())?;
        self.tables.iter().try_for_each(|(table, _)| {
            refuse_repeats(table.columns.iter().map(|it| it.name.to_string()).collect())
                .map_err(|it| it.within(&table.name))
        })
    }

    /// Names the columns whose types the destination lacks. `is_text` says whether it stores a column as text.
    pub fn stored_as_text(&self, is_text: impl Fn(&ColumnSchema) -> bool) -> Option<Problem> {
        self.held_as_text(|_, _, column| is_text(column))
    }

    /// The same, where `is_text` is also given the positions of the table and of the column.
    pub fn held_as_text(&self, is_text: impl Fn(usize, usize, &ColumnSchema) -> bool) -> Option<Problem> {
        let names = listed(self.tables.iter().enumerate().flat_map(|(index, (table, _))| {
            let is_text = &is_text;
            let columns = table.columns.iter().enumerate().filter(|(_, it)| !matches!(it.ty, Type::Text { .. }));
            let changed = columns.filter(move |(at, column)| is_text(index, *at, column));
            changed.map(move |(_, column)| format!("{}.{} ({})", table.name, column.name, column.ty))
        }));
        (!names.is_empty())
            .then(|| Code::TypeChanged.warning(format!("stored as text, for want of their types: {names}")))
    }
}

impl Written {
    pub fn of(rows: impl IntoIterator<Item = u64>, warnings: Vec<Problem>) -> Written {
        Written { tables: rows.into_iter().map(|rows| Copied { rows, is_partial: false }).collect(), warnings }
    }
}

impl Target<'_> {
    pub fn tier_name(&self) -> &str {
        self.policy.tier_name(self.tier)
    }

    /// The names of the tiers that show more than the copy's.
    pub fn wider_tiers(&self) -> &[String] {
        self.policy.tiers_above(self.tier)
    }
}

/// Made-up rows never join real ones, and never take their place.
pub fn table_exists(table: &str) -> Problem {
    Code::DestinationExists.error(format!("`{table}` exists")).help("drop it, or name another with `--table`")
}

/// Names the keys that a destination's engine cannot have.
pub fn unsupported_keys(engine: &str, keys: &[String]) -> Option<Problem> {
    (!keys.is_empty()).then(|| Code::NotCopied.warning(format!("{engine} cannot have these keys: {}", listed(keys))))
}
