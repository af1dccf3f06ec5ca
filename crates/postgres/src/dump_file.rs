//! The syntax of a `.sql` or `.sql.gz` file, which `psql` restores.

use bokashi_connector::sql_file::{DumpSyntax, Line, SqlFile, TakeLine};
use bokashi_connector::structure::{Kind, tokens};
use bokashi_mask::{Cells, Dialect};
use bokashi_policy::{Problem, TableName};

use crate::escapes::unescape;

/// The first line, by which a later copy knows that it may replace the file.
pub(crate) const HEADER: &str = "-- A copy by bokashi. Restore it into an empty database with psql.";

pub(crate) static SYNTAX: DumpSyntax =
    DumpSyntax { engine: "PostgreSQL", dialect: Dialect::Postgres, each_line, names, add_cells };

fn each_line(file: &SqlFile, take: TakeLine) -> Result<(), Problem> {
    let mut is_among_rows = false;
    file.each_line(HEADER, |number, line| {
        let line = match line {
            "\\." if is_among_rows => Line::Other(""),
            row if is_among_rows => Line::Row(row),
            head if names(head).is_some() => Line::Head(head),
            other => Line::Other(other),
        };
        is_among_rows = !matches!(line, Line::Other(_));
        take(number, line)
    })
}

fn names(line: &str) -> Option<(TableName, Vec<String>)> {
    let head = line.strip_prefix("COPY ")?.strip_suffix(" FROM stdin;")?;
    let mut names = tokens(head).into_iter().filter(|it| it.kind == Kind::Name).map(|it| it.value());
    Some((TableName::in_schema("", &names.next()?, &names.next()?), names.collect()))
}

fn add_cells(row: &str, columns: &[usize], batch: &mut [Cells]) {
    let fields = Vec::from_iter(row.split('\t'));
    for (cells, &column) in batch.iter_mut().zip(columns) {
        let mut text = Vec::new();
        let field = fields.get(column).filter(|it| **it != "\\N").inspect(|it| unescape(it.as_bytes(), &mut text));
        cells.push(field.map(|_| String::from_utf8_lossy(&text)).as_deref());
    }
}
