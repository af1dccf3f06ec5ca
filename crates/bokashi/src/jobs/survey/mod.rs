//! Opens a source and classifies its columns.

mod files;
mod postgres;

use bokashi_policy::{Problem, TableName, TablePattern};
pub use files::{FileSurvey, SurveyedFile};
pub use postgres::DatabaseSurvey;

/// The positions of the tables that fit a pattern, which `setting` gave. None is an error.
pub fn matching(setting: &str, pattern: &TablePattern, tables: &[TableName]) -> Result<Vec<usize>, Problem> {
    let found: Vec<usize> = (0..tables.len()).filter(|&index| pattern.matches(&tables[index])).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let names: Vec<String> = tables.iter().map(|table| pattern.spell(table)).collect();
    Err(Problem::error(format!("`{pattern}` of `{setting}` matches no table"))
        .suggest(&pattern.to_string(), names.iter().map(String::as_str)))
}
