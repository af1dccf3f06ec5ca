//! The rows and statements of a dump, so that it can be verified as any other copy can.

use std::sync::LazyLock;

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::Batch;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::sql_file::only_within_engine;
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, MaskMismatches, Source, TableInfo, TableSchema, Transfer,
};
use bokashi_mask::{Cells, Dialect, Type};
use bokashi_policy::{Catalog, Code, Extent, Name, Problem, Table, TableName};
use regex::Regex;

use super::{DumpFile, HEADER, INSERT};
use crate::statement::{Quoting, quoted_names, unescaped};

static CONSTANT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"x?'(?:[^'\\]|''|\\.)*'|[^(),;]+").ok());

pub(super) struct Contents {
    file: DumpFile,
    tables: Vec<Table>,
    /// The line that starts the INSERTs of each of those.
    heads: Vec<String>,
    /// The lines that are no rows, with their numbers.
    statements: Vec<(String, String)>,
}

enum Line<'a> {
    Insert(&'a str),
    Row(&'a str),
    Other(&'a str),
}

fn cells(row: &str) -> Vec<Option<String>> {
    let cell = |constant: &str| match constant.as_bytes() {
        b"NULL" => None,
        [b'x', b'\'', digits @ .., b'\''] => Some(format!(r"\x{}", String::from_utf8_lossy(digits))),
        [b'\'', .., b'\''] => Some(unescaped(constant, true)),
        _ => Some(constant.into()),
    };
    CONSTANT.iter().flat_map(|it| it.find_iter(row)).map(|it| cell(it.as_str())).collect()
}

impl DumpFile {
    fn each_line(&self, mut take: impl FnMut(usize, Line) -> Result<(), Problem>) -> Result<(), Problem> {
        let (mut is_among_rows, mut is_past_rows, mut unfinished) = (false, false, String::new());
        self.0.each_line(HEADER, |number, line| {
            let line = std::mem::take(&mut unfinished) + line;
            // A name may have a line break in it.
            if !is_among_rows && !is_past_rows && line.starts_with(INSERT) && line.matches('`').count() % 2 == 1 {
                unfinished = line + "\n";
                return Ok(());
            }
            let text = line.trim_end();
            // Routines and scripts follow the marks, and may have INSERTs of any form.
            is_past_rows |= text.starts_with(crate::destination::marks::CREATE);
            let line = match text {
                row if is_among_rows => Line::Row(row),
                head if !is_past_rows && head.starts_with(INSERT) && head.ends_with(" VALUES") => Line::Insert(head),
                other => Line::Other(other),
            };
            is_among_rows = !matches!(line, Line::Other(_)) && !text.ends_with(';');
            take(number, line)
        })?;
        let problem =
            Code::MalformedFile.error(format!("{self} has a name that never ends")).help("make the copy again");
        if unfinished.is_empty() { Ok(()) } else { Err(problem) }
    }
}

impl Contents {
    pub fn of(file: &DumpFile) -> Result<Contents, Problem> {
        let mut contents =
            Contents { file: file.clone(), tables: Vec::new(), heads: Vec::new(), statements: Vec::new() };
        file.each_line(|number, line| {
            match line {
                Line::Insert(head) if contents.heads.last().is_none_or(|last| last != head) => {
                    let mut names = quoted_names(&Quoting::default().standard(head)).into_iter();
                    let name = TableName::in_schema("", "", &names.next().unwrap_or_default());
                    let name = TableName { schema: None, ..name };
                    contents.tables.push(Table {
                        name,
                        columns: names.map(Name::new).collect(),
                        computed: Vec::new(),
                        is_read: false,
                    });
                    contents.heads.push(head.into());
                }
                Line::Other(text) if !text.is_empty() => {
                    contents.statements.push((format!("line {number}"), text.into()))
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(contents)
    }
}

impl Source for Contents {
    fn capabilities(&self) -> Capabilities {
        Capabilities { is_local: true, ..Capabilities::of_warehouse(Dialect::Mysql) }
    }

    fn extent(&self) -> Extent<'_> {
        Extent::File
    }

    fn catalog(&self) -> Result<Catalog, Problem> {
        Ok(Catalog { tables: self.tables.clone(), ..Catalog::default() })
    }

    fn info(&self, _: usize) -> TableInfo {
        TableInfo::default()
    }

    fn schema(&self, table: usize) -> TableSchema {
        let Table { name, columns, .. } = &self.tables[table];
        TableSchema::new(name.clone(), columns.iter().map(|it| ColumnSchema::new(it.as_str(), Type::TEXT)))
    }

    fn columns(&self, table: usize) -> Vec<SampledColumn> {
        let column = |name: &Name| SampledColumn { is_untyped: true, ..SampledColumn::new(name.as_str(), Type::TEXT) };
        self.tables[table].columns.iter().map(column).collect()
    }

    /// It gives every row, in one pass for all the requests. Each INSERT is a batch.
    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let mut batches: Vec<(usize, Batch)> = Vec::new();
        self.file.each_line(|_, line| {
            if let Line::Row(row) = line {
                let fields = if batches.is_empty() { Vec::new() } else { cells(row) };
                for (at, batch) in &mut batches {
                    for (cells, &column) in batch.iter_mut().zip(&requests[*at].columns) {
                        cells.push(fields.get(column).and_then(Option::as_deref));
                    }
                }
                return Ok(());
            }
            batches.drain(..).try_for_each(|(at, batch)| take(at, batch))?;
            if let Line::Insert(head) = line {
                let wanted = requests.iter().enumerate().filter(|(_, it)| self.heads[it.table] == head);
                batches.extend(wanted.map(|(at, it)| (at, it.columns.iter().map(|_| Cells::default()).collect())));
            }
            Ok(())
        })
    }

    fn definitions(&self) -> Result<Vec<(String, String)>, Problem> {
        Ok(self.statements.clone())
    }

    fn fit(&self, _: usize, _: &[ColumnMask]) -> Result<(), MaskMismatches> {
        Ok(())
    }

    fn is_unchanged(&self, _: usize, _: &[ColumnMask]) -> Result<bool, Problem> {
        Ok(false)
    }

    fn transfer<'a>(&'a self, _: &'a CopyPlan, _: &dyn Connector) -> Result<Box<dyn Transfer + 'a>, Problem> {
        Err(only_within_engine())
    }

    fn export<'a>(&'a self, _: &'a CopyPlan) -> Result<Box<dyn Export + 'a>, Problem> {
        Err(only_within_engine())
    }
}
