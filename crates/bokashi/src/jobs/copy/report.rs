//! What a copy did, or would do.

use bokashi_engine::files::Destination;
use bokashi_policy::Class;
use serde::Serialize;

use crate::jobs::treatment::Columns;

#[derive(Serialize)]
pub struct Report {
    pub tier: String,
    pub dry_run: bool,
    pub tables: Vec<TableReport>,
    /// What is in the source folder and is no table.
    pub skipped: Vec<String>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: String,
    pub source: String,
    pub destination: String,
    /// Unknown in a dry run.
    pub rows: Option<u64>,
    /// Whether only its structure is copied.
    pub emptied: bool,
    /// Whether a subset left out some of its rows.
    pub partial: bool,
    /// Whether it shares its storage with its source.
    pub cloned: bool,
    pub columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
pub struct ColumnReport {
    pub column: String,
    /// `clear`, a tag's name, or nothing if no rule covers it.
    pub tag: Option<String>,
    pub mask: String,
}

impl Report {
    pub fn place_in(&mut self, destination: &Destination) {
        for (table, place) in self.tables.iter_mut().zip(&destination.places) {
            table.destination = place.display().to_string();
        }
    }
}

impl TableReport {
    /// Without its destination and its rows, which are known later.
    pub fn new(table: String, source: String, columns: &Columns, emptied: bool) -> TableReport {
        let describe = |(index, &class): (usize, &Class)| ColumnReport {
            column: columns.names[index].to_string(),
            tag: columns.policy.label(class).map(String::from),
            mask: columns.mask(index).to_string(),
        };
        let columns = columns.classes.iter().enumerate().map(describe).collect();
        TableReport {
            table,
            source,
            destination: String::new(),
            rows: None,
            emptied,
            partial: false,
            cloned: false,
            columns,
        }
    }

    /// No mask touches a generated column.
    pub fn note_generated(&mut self, column: usize, is_recomputed: bool) {
        self.columns[column].mask = if is_recomputed { "recomputed" } else { "left out" }.into();
    }
}
