//! The syntax by which a dump is read.

use std::sync::LazyLock;

use bokashi_connector::sql_file::{DumpSyntax, Line, SqlFile, TakeLine};
use bokashi_mask::{Cells, Dialect};
use bokashi_policy::{Code, Problem, TableName};
use regex::Regex;

use super::{HEADER, INSERT};
use crate::statement::{Quoting, quoted_names, unescaped};

pub(crate) static SYNTAX: DumpSyntax =
    DumpSyntax { engine: crate::ENGINE, dialect: Dialect::Mysql, each_line, names, add_cells };

static CONSTANT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"x?'(?:[^'\\]|''|\\.)*'|[^(),;]+").ok());

fn each_line(file: &SqlFile, take: TakeLine) -> Result<(), Problem> {
    let (mut is_among_rows, mut is_past_rows, mut unfinished) = (false, false, String::new());
    file.each_line(HEADER, |number, line| {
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
            head if !is_past_rows && head.starts_with(INSERT) && head.ends_with(" VALUES") => Line::Head(head),
            other => Line::Other(other),
        };
        is_among_rows = !matches!(line, Line::Other(_)) && !text.ends_with(';');
        take(number, line)
    })?;
    let problem = Code::MalformedFile.error(format!("{file} has a name that never ends")).help("make the copy again");
    if unfinished.is_empty() { Ok(()) } else { Err(problem) }
}

fn names(head: &str) -> Option<(TableName, Vec<String>)> {
    let mut names = quoted_names(&Quoting::default().standard(head)).into_iter();
    let name = TableName::in_schema("", "", &names.next().unwrap_or_default());
    Some((TableName { schema: None, ..name }, names.collect()))
}

fn add_cells(row: &str, columns: &[usize], batch: &mut [Cells]) {
    let cell = |constant: &str| match constant.as_bytes() {
        b"NULL" => None,
        [b'x', b'\'', digits @ .., b'\''] => Some(format!(r"\x{}", String::from_utf8_lossy(digits))),
        [b'\'', .., b'\''] => Some(unescaped(constant, true)),
        _ => Some(constant.into()),
    };
    let constants = Vec::from_iter(CONSTANT.iter().flat_map(|it| it.find_iter(row)));
    for (cells, &column) in batch.iter_mut().zip(columns) {
        cells.push(constants.get(column).and_then(|it| cell(it.as_str())).as_deref());
    }
}
