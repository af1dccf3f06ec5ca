//! Which tables `copy.empty` and `copy.subset` name. An entry that names none would let every row through.

use crate::{Code, CopySettings, Name, Problem, Spanned, TableName, TablePattern, did_you_mean};

/// How much of what a policy describes a source holds.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// Without its `other_schemas`.
    Database {
        name: &'a str,
        other_schemas: &'a [String],
    },
    /// With the names of the folders in it, which people take for schemas.
    Folder(&'a [Name]),
    File,
}

/// An entry of `copy.subset`: its pattern and its SQL.
pub type Condition<'a> = (&'a Spanned<TablePattern>, &'a str);

/// The part of all rows that `5%` keeps, and the condition for further rows in `5% or is_staff`.
pub fn share_of(condition: &str) -> Option<(f64, Option<&str>)> {
    let share = |text: &str| Some(text.trim().strip_suffix(['%', '％'])?.trim().parse::<f64>().ok()? / 100.0);
    let lower = condition.to_ascii_lowercase();
    let halves = |at: usize| (&condition[..at], &condition[at + " or ".len()..]);
    let first = || lower.find(" or ").map(halves).and_then(|(one, rest)| Some((share(one)?, Some(rest))));
    let last = || lower.rfind(" or ").map(halves).and_then(|(rest, one)| Some((share(one)?, Some(rest))));
    share(condition).map(|it| (it, None)).or_else(first).or_else(last)
}

impl CopySettings {
    pub fn empties(&self, table: &TableName) -> bool {
        self.empty.iter().any(|pattern| empties(&pattern.value, table))
    }

    pub fn conditions_for(&self, table: &TableName) -> Vec<Condition<'_>> {
        self.subset.iter().filter(|(it, _)| it.value.matches(table)).map(|(it, sql)| (it, sql.as_str())).collect()
    }

    /// An error for each entry that matches none of the tables, unless it is plainly for another source.
    pub fn unmatched(&self, tables: &[TableName], extent: Extent) -> Vec<Problem> {
        let empty = self.empty.iter().filter(|it| !tables.iter().any(|table| empties(&it.value, table)));
        let subset = self.subset.iter().map(|(pattern, _)| pattern);
        let subset = subset.filter(|it| !tables.iter().any(|table| it.value.matches(table)));
        let entries = empty.map(|it| ("copy.empty", it)).chain(subset.map(|it| ("copy.subset", it)));
        let named = self.quasi_identifiers.iter().map(|(pattern, _)| pattern).filter(|_| self.min_group.is_some());
        let named = named.filter(|it| !tables.iter().any(|table| it.value.matches(table)));
        let entries = entries.chain(named.map(|it| ("copy.quasi_identifiers", it)));
        let explain = |(setting, Spanned { value: pattern, span }): (&str, &Spanned<TablePattern>)| {
            let message = format!("`{pattern}` of `{setting}` matches no table");
            let problem = match (extent, lookalike(pattern, tables)) {
                (Extent::Database { name, other_schemas }, _) if names_one_of(pattern, name, other_schemas) => {
                    return None;
                }
                (_, Some(lookalike)) => Code::UnmatchedName.error(message).help(format!("did you mean `{lookalike}`?")),
                (Extent::Database { name, .. }, None) if !pattern.allows_database(name) => return None,
                (Extent::Database { .. }, None) => Code::UnmatchedName
                    .error(message)
                    .help("correct or remove it; if it is for another database, write `database.schema.table`"),
                (Extent::Folder(inner), None)
                    if pattern.schema().is_some_and(|it| inner.iter().any(|name| it.matches(name))) =>
                {
                    Code::UnmatchedName.error(message).help("a folder is no schema: name each of its tables")
                }
                (Extent::Folder(_), None) if is_about(pattern, tables) => Code::UnmatchedName
                    .error(message)
                    .help("correct or remove it; if it is for a database, write `schema.table`"),
                (Extent::Folder(_) | Extent::File, None) => Code::UnmatchedName.warning(message + " here"),
            };
            Some(problem.at(span))
        };
        entries.filter_map(explain).collect()
    }
}

/// `audit.*` fits every file, since a file belongs to any schema, but must not empty them all.
fn empties(pattern: &TablePattern, table: &TableName) -> bool {
    pattern.matches(table) && !pattern.is_guess_for(table)
}

fn names_one_of(pattern: &TablePattern, database: &str, schemas: &[String]) -> bool {
    pattern.schema().is_some() && schemas.iter().any(|schema| pattern.allows_schema(database, schema))
}

/// Whether it names no schema, or one that some file's name has.
fn is_about(pattern: &TablePattern, files: &[TableName]) -> bool {
    pattern.schema().is_none_or(|schema| files.iter().flat_map(|file| &file.schema).any(|it| schema.matches(it)))
}

/// The table that the pattern would match but for a slip.
fn lookalike(pattern: &TablePattern, tables: &[TableName]) -> Option<String> {
    let is_near =
        |written: String, name: &Name| did_you_mean(written.trim_matches(['`', '*']), [name.as_str()]).is_some();
    let is_alike = |table: &&TableName| match (pattern.table().is_catch_all(), pattern.schema(), &table.schema) {
        (true, Some(schema), Some(own)) => is_near(schema.to_string(), own),
        (true, ..) => false,
        (false, ..) => pattern.resembles(table) || is_near(pattern.table().to_string(), &table.table),
    };
    let names = Vec::from_iter(tables.iter().filter(is_alike).map(|table| pattern.spell(table)));
    let nearest = did_you_mean(&pattern.to_string(), names.iter().map(String::as_str));
    nearest.or(names.first().map(String::as_str)).map(String::from)
}
