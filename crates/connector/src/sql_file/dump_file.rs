//! A dump as a place. An engine gives only its syntax.

use std::fmt::{self, Display};

use bokashi_mask::{Cells, Dialect};
use bokashi_policy::{Problem, TableName};

use super::contents::Contents;
use super::{SqlFile, only_within_engine};
use crate::{Connector, NewTable, Sink, SinkOptions, Source, SourceOptions};

pub enum Line<'a> {
    /// It names the table and the columns of the rows that follow.
    Head(&'a str),
    Row(&'a str),
    Other(&'a str),
}

/// Takes a line with its number.
pub type TakeLine<'a> = &'a mut dyn FnMut(usize, Line) -> Result<(), Problem>;

type TableAndColumns = (TableName, Vec<String>);

pub struct DumpSyntax {
    pub engine: &'static str,
    pub dialect: Dialect,
    pub each_line: fn(&SqlFile, TakeLine) -> Result<(), Problem>,
    /// Reads a `Line::Head`.
    pub names: fn(&str) -> Option<TableAndColumns>,
    /// Adds the cells that a `Line::Row` has at these positions.
    pub add_cells: fn(&str, &[usize], &mut [Cells]),
}

#[derive(Clone)]
pub struct DumpFile {
    pub file: SqlFile,
    pub syntax: &'static DumpSyntax,
}

impl Display for DumpFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}

impl Connector for DumpFile {
    fn engine(&self) -> &'static str {
        self.syntax.engine
    }

    fn database(&self) -> Option<&str> {
        None
    }

    fn encloses(&self, other: &dyn Connector) -> Option<usize> {
        self.file.is_same(other.as_sql_file()?).then_some(0)
    }

    fn source(&self, _: &SourceOptions) -> Result<Box<dyn Source>, Problem> {
        Ok(Box::new(Contents::of(self)?))
    }

    fn sink<'a>(&self, _: SinkOptions<'a>) -> Result<Box<dyn Sink + 'a>, Problem> {
        Err(only_within_engine())
    }

    fn add_table(&self, _: &NewTable) -> Result<(), Problem> {
        Err(only_within_engine())
    }

    fn as_sql_file(&self) -> Option<&SqlFile> {
        Some(&self.file)
    }

    fn runs_scripts(&self) -> bool {
        true
    }
}
