//! A file, or a sheet of one, whose headers have been matched to columns.

use std::path::Path;

use bokashi_policy::{Load, Mention, Name, Problem, column_named, listed};

use super::Field;
use super::cell::Spelt;
use crate::files::{FileTable, Listing, ReadOptions};

/// How a load reads its files.
pub struct Reading<'a> {
    pub rules: &'a Load,
    pub options: ReadOptions,
    /// How plainly a name is one of the table's columns.
    pub mention: &'a dyn Fn(&Name) -> Mention,
}

pub struct Sheet {
    pub(super) table: FileTable,
    /// Whether its file may hold rows that are not loaded.
    pub is_part: bool,
    pub(super) spelt: Spelt,
    /// Each header that is not left out: its position, and the column that it stands for.
    wanted: Vec<(usize, Name)>,
}

impl Sheet {
    /// Of a workbook, those sheets that have any of the table's columns.
    pub fn open_all(path: &Path, reading: &Reading, warnings: &mut Vec<Problem>) -> Result<Vec<Sheet>, Problem> {
        let listing = Listing::of(path)?;
        listing.problems.iter().find(|it| it.is_error()).cloned().map_or(Ok(()), Err)?;
        let mention = |header: &Name| reading.rules.column_for(header).map_or(Mention::Exact, reading.mention);
        let is_meant = |table: &FileTable| table.columns.iter().any(|it| mention(it) != Mention::None);
        let mut tables = Vec::new();
        for file in &listing.tables {
            let table = FileTable::open(file, reading.options, &mention)?;
            if table.provenance.as_ref().is_some_and(crate::Provenance::is_masked) {
                let problem = Problem::error(format!("{file}: the file is a masked copy"));
                return Err(problem.help("use a file from the original system"));
            }
            tables.push(table);
        }
        if tables.iter().any(is_meant) {
            let others = tables.extract_if(.., |table| !is_meant(table));
            let left_out = |it: FileTable| format!("{} is left out: it has none of the table's columns", it.file);
            warnings.extend(others.map(|it| Problem::warning(left_out(it))));
        }
        if let Some(table) = tables.iter().find(|table| table.has_unsaved_formulas()) {
            let problem = Problem::error("a formula has no saved value").within(&table.file);
            return Err(problem.help("open the workbook in a spreadsheet, and save it"));
        }
        let is_part = tables.len() < listing.tables.len() || tables.iter().any(FileTable::has_wide_title);
        let sheet = |mut table: FileTable| {
            warnings.append(&mut table.warnings);
            let wanted = table.columns.iter().enumerate();
            let wanted = wanted.filter_map(|(at, header)| Some((at, reading.rules.column_for(header)?.clone())));
            let spelt = Spelt::new(table.conventions(), reading.rules.date_format.as_ref());
            Sheet { wanted: wanted.collect(), is_part, spelt, table }
        };
        Ok(tables.into_iter().map(sheet).collect())
    }

    pub fn name(&self) -> String {
        self.table.file.to_string()
    }

    pub fn path(&self) -> &Path {
        &self.table.file.path
    }

    pub fn columns(&self) -> impl Iterator<Item = &Name> {
        self.wanted.iter().map(|(_, column)| column)
    }

    /// For each field, the position of its header.
    pub fn positions(&self, fields: &[Field]) -> Result<Vec<Option<usize>>, Problem> {
        let (mut positions, mut unknown) = (vec![None; fields.len()], Vec::new());
        let names = || fields.iter().map(|field| &field.name);
        for (position, column) in &self.wanted {
            match column_named(column, names()) {
                None => unknown.push(column),
                Some(field) if positions[field].replace(*position).is_some() => {
                    let problem = Problem::error(format!("two headers stand for the column `{}`", fields[field].name));
                    return Err(problem.within(self.name()).help("remove one of them"));
                }
                Some(_) => {}
            }
        }
        let Some(first) = unknown.first() else { return Ok(positions) };
        // What names no column may be a row of data, and is not shown.
        let problem = match unknown.len() * 2 > self.wanted.len() {
            true => Problem::error(format!("the header does not fit the table, whose columns are {}", listed(names()))),
            false => Problem::error(format!("the table has no column {}", listed(&unknown))),
        };
        let nearest = bokashi_policy::did_you_mean(first.as_str(), names().map(Name::as_str));
        let help = "correct the header, or map it under the load's `columns`";
        Err(problem.within(self.name()).help(nearest.map_or(help.into(), |it| format!("did you mean `{it}`?"))))
    }

    pub(super) fn position_of(&self, column: &Name) -> Option<usize> {
        column_named(column, self.wanted.iter().map(|(_, name)| name)).map(|at| self.wanted[at].0)
    }
}
