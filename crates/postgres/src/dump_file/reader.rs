//! The rows and statements of a dump, so that it can be verified as any other copy can.

use bokashi_connector::copy::CopyPlan;
use bokashi_connector::rows::SMALL_BATCH_BYTES;
use bokashi_connector::sample::{RowRequest, SampledColumn, TakeRows};
use bokashi_connector::sql_file::only_within_engine;
use bokashi_connector::structure::{Kind, tokens};
use bokashi_connector::{
    Capabilities, ColumnMask, ColumnSchema, Connector, Export, MaskMismatches, Source, TableInfo, TableSchema, Transfer,
};
use bokashi_mask::{Cells, Dialect, Type};
use bokashi_policy::{Catalog, Extent, Name, Problem, Table, TableName};

use super::{DumpFile, HEADER};
use crate::escapes::unescape;

pub(super) struct Contents {
    file: DumpFile,
    /// One for each COPY.
    tables: Vec<Table>,
    /// The lines that are no rows, with their numbers.
    statements: Vec<(String, String)>,
}

enum Line<'a> {
    Copy(Box<Table>),
    Row(&'a str),
    EndOfRows,
    Other(&'a str),
}

fn copied_table(line: &str) -> Option<Table> {
    let head = line.strip_prefix("COPY ")?.strip_suffix(" FROM stdin;")?;
    let mut names = tokens(head).into_iter().filter(|it| it.kind == Kind::Name).map(|it| it.value());
    let name = TableName::in_schema("", &names.next()?, &names.next()?);
    Some(Table { name, columns: names.map(Name::new).collect(), computed: Vec::new(), is_read: false })
}

impl DumpFile {
    fn each_line(&self, mut take: impl FnMut(usize, Line) -> Result<(), Problem>) -> Result<(), Problem> {
        let mut is_among_rows = false;
        self.0.each_line(HEADER, |number, line| {
            let line = match line {
                "\\." if is_among_rows => Line::EndOfRows,
                row if is_among_rows => Line::Row(row),
                other => copied_table(other).map_or(Line::Other(other), |it| Line::Copy(it.into())),
            };
            is_among_rows = matches!(line, Line::Copy(_) | Line::Row(_));
            take(number, line)
        })
    }
}

impl Contents {
    pub fn of(file: &DumpFile) -> Result<Contents, Problem> {
        let (mut tables, mut statements) = (Vec::new(), Vec::new());
        file.each_line(|number, line| {
            match line {
                Line::Copy(table) => tables.push(*table),
                Line::Other(text) if !text.is_empty() => statements.push((format!("line {number}"), text.into())),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Contents { file: file.clone(), tables, statements })
    }
}

impl Source for Contents {
    fn capabilities(&self) -> Capabilities {
        Capabilities { is_local: true, ..Capabilities::of_warehouse(Dialect::Postgres) }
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

    /// It gives every row, in one pass for all the requests.
    fn read(&self, requests: &[RowRequest], take: TakeRows) -> Result<(), Problem> {
        let (mut tables, mut current, mut batch, mut bytes) = (0.., None, Vec::<Cells>::new(), 0);
        self.file.each_line(|_, line| {
            if let Line::Copy(_) = line {
                current = tables.next().and_then(|table| requests.iter().position(|it| it.table == table));
            }
            let Some(at) = current else { return Ok(()) };
            if let Line::Row(row) = line {
                let fields = Vec::from_iter(row.split('\t'));
                batch.resize_with(requests[at].columns.len(), Cells::default);
                for (cells, &column) in batch.iter_mut().zip(&requests[at].columns) {
                    let mut text = Vec::new();
                    let field =
                        fields.get(column).filter(|it| **it != "\\N").inspect(|it| unescape(it.as_bytes(), &mut text));
                    cells.push(field.map(|_| String::from_utf8_lossy(&text)).as_deref());
                }
                bytes += row.len() + 1;
            }
            if bytes > 0 && (bytes >= SMALL_BATCH_BYTES || matches!(line, Line::EndOfRows)) {
                bytes = 0;
                take(at, std::mem::take(&mut batch))?;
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
