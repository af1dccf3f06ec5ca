//! What can be wrong in a text file, and what to tell the user.

use bokashi_mask::{BadCell, Cells, Unreadable};
use bokashi_policy::{Code, Name, Problem, Reason};

use super::Table;
use super::chunks::MAX_RECORD_BYTES;
use super::header::SAMPLE_BYTES;
use crate::Rows;

#[derive(Debug)]
pub(super) enum Fault {
    /// After this many lines of a chunk, whose own position only the writer knows.
    At(usize, Cause),
    /// The same, for a value that the destination cannot take.
    Unfit(usize, Problem),
    Other(Problem),
}

#[derive(Debug, PartialEq)]
pub(super) enum Cause {
    Undecodable,
    UnclosedQuote,
    TextAfterQuote,
    Ragged {
        cells: usize,
        expected: usize,
    },
    TooLong,
    RunawayQuote,
    LooksLikeUtf8,
    Empty,
    CodeFence,
    Json,
    HeaderTooLong,
    /// In the line that `--header-row` gives.
    NothingThere,
    NoHeader,
    UnprovenHeader,
    DoubtfulHeader {
        rival: usize,
    },
    SecondHeader,
    DuplicateHeader(Name),
    ValueWithoutHeader {
        position: usize,
    },
    BadCell(Name, BadCell),
}

pub(crate) fn undecodable() -> Problem {
    Cause::Undecodable.problem()
}

pub(crate) fn bad_cell(column: Name, cell: BadCell) -> Problem {
    Cause::BadCell(column, cell).problem()
}

impl Fault {
    pub fn explain(self, lines_before: usize, is_sheet: bool) -> Problem {
        let (lines, problem) = match self {
            Fault::Other(problem) => return problem,
            Fault::At(lines, cause) => (lines, cause.problem()),
            Fault::Unfit(lines, problem) => (lines, problem),
        };
        let line = lines_before + lines + 1;
        problem.within(format!("{} {line}", if is_sheet { "row" } else { "line" })).on_line(Some(line))
    }

    /// A piece that holds this fault alone.
    pub fn into_rows(self, table: &Table) -> Result<Rows, Problem> {
        match self {
            Fault::Other(problem) | Fault::Unfit(_, problem) => Err(problem),
            Fault::At(line, cause) => Ok(Rows {
                columns: table.header.columns.iter().map(|_| Cells::default()).collect(),
                lines: Vec::new(),
                faults: vec![(line, cause.problem())],
                is_cut_short: true,
                line_count: 0,
            }),
        }
    }
}

impl Cause {
    /// Whether it is unknown where the next record starts, or what its cells are.
    pub fn ends_reading(&self) -> bool {
        !matches!(self, Cause::Ragged { .. } | Cause::ValueWithoutHeader { .. })
    }

    pub fn problem(self) -> Problem {
        let (reason, (message, help)) = (self.reason(), self.words());
        Code::MalformedFile.error(message).help(help).because(reason)
    }

    fn reason(&self) -> Option<Reason> {
        Some(match self {
            Cause::Undecodable => Reason::Undecodable,
            Cause::LooksLikeUtf8 => Reason::LooksLikeUtf8,
            Cause::UnclosedQuote | Cause::TextAfterQuote | Cause::RunawayQuote => Reason::UnclosedQuote,
            Cause::Ragged { expected, .. } => Reason::RaggedRow { count: *expected },
            Cause::Empty => Reason::EmptyFile,
            Cause::CodeFence | Cause::Json => Reason::NotATable,
            Cause::NothingThere | Cause::NoHeader | Cause::UnprovenHeader => Reason::NoHeader,
            Cause::DoubtfulHeader { .. } => Reason::DoubtfulHeader,
            Cause::SecondHeader => Reason::SecondHeader,
            Cause::DuplicateHeader(name) => Reason::RepeatedHeader { header: name.to_string() },
            Cause::ValueWithoutHeader { position } => Reason::ValueWithoutHeader { position: *position },
            Cause::TooLong | Cause::HeaderTooLong | Cause::BadCell(..) => return None,
        })
    }

    fn words(self) -> (String, &'static str) {
        const QUOTING: &str = "close the quote; inside a quoted cell, write a quote as \"\"";
        match self {
            Cause::Undecodable => (
                "these bytes are not text in the file's encoding".into(),
                "name the encoding, such as `--encoding cp932` for Shift_JIS, or a load's `encoding`; the default is UTF-8",
            ),
            Cause::UnclosedQuote => ("a quote opens here and is never closed".into(), QUOTING),
            Cause::TextAfterQuote => ("a quote opens here and is not closed at the end of a cell".into(), QUOTING),
            Cause::Ragged { cells, expected } => (
                format!("the row has {cells} cell{} and the header has {expected}", if cells == 1 { "" } else { "s" }),
                "put quotes around a cell that holds a separator or a line break, and remove any footer",
            ),
            Cause::TooLong => (
                format!("the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20),
                "look for an unclosed quote; Parquet can hold larger values",
            ),
            Cause::RunawayQuote => (
                "a quote opens here and closes in a later line, and what it encloses looks like rows".into(),
                "close the quote, or write it as \"\" inside a quoted cell; if this is one cell, save the table as xlsx or Parquet",
            ),
            Cause::LooksLikeUtf8 => (
                "this is UTF-8, which the encoding that was named would garble".into(),
                "leave out `--encoding` or the load's `encoding`, or save the file as UTF-8 with a byte-order mark, which works beside files in another encoding",
            ),
            Cause::Empty => {
                ("there is no header: the file is empty".into(), "export it again, or leave it out with `--only`")
            }
            Cause::CodeFence => (
                "this is a Markdown code fence, and no part of a table".into(),
                "remove the lines of backticks above and below the table",
            ),
            Cause::Json => (
                "this is JSON, and no header".into(),
                "save it as .jsonl, with an object on each line and nothing above the first",
            ),
            Cause::HeaderTooLong => (
                format!("the header does not end within the limit of {} MiB", SAMPLE_BYTES >> 20),
                "look for an unclosed quote or missing line breaks; Parquet can hold more columns",
            ),
            Cause::NothingThere => (
                "there is no header: no row with text starts here".into(),
                "give the header's number with `--header-row`, counting from 1",
            ),
            Cause::NoHeader => (
                "there is no header: this holds what looks like data".into(),
                "add a row of column names; if there is one, give its number with `--header-row`",
            ),
            Cause::UnprovenHeader => (
                "there is no header for sure: this could be data or a title, which would be copied unmasked as names"
                    .into(),
                "add a row of column names; if there is one, name its columns in the policy, or give its number with `--header-row`",
            ),
            Cause::DoubtfulHeader { rival } => (
                format!("this could be the header or a row, and would be left out as a title above number {rival}"),
                "give the header's number with `--header-row`, or remove what is above it",
            ),
            Cause::SecondHeader => (
                "this is another header, with other columns or in another order".into(),
                "put each table in a file or sheet of its own",
            ),
            Cause::DuplicateHeader(name) => (format!("the header has `{name}` twice"), "rename one of the columns"),
            Cause::ValueWithoutHeader { position } => {
                (format!("cell {position} has a value, but its column has no name"), "name the column in the header")
            }
            Cause::BadCell(column, BadCell { expected, cause, .. }) => {
                let (what, help) = match cause {
                    Unreadable::Malformed => (
                        format!("is not a valid {expected}"),
                        "correct or empty the cell, or use a mask for text such as `redact`",
                    ),
                    Unreadable::OutOfRange => {
                        (format!("does not fit the type {expected}"), "correct the cell, or the tag's `type`")
                    }
                    Unreadable::AmbiguousDate => (
                        "is ambiguous: day or month could come first".into(),
                        "pass `--date-order dmy` or `--date-order mdy`",
                    ),
                    Unreadable::AmbiguousNumber => (
                        "is ambiguous: its mark could set off decimals or thousands".into(),
                        "pass `--decimal-mark comma` or `--decimal-mark point`",
                    ),
                };
                (format!("the value of `{column}` {what}"), help)
            }
        }
    }
}
