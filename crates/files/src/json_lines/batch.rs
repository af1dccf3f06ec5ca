//! A chunk's objects, with each value as the file spells it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use bokashi_mask::{Cells, Type};
use bokashi_policy::{Code, Problem};

use super::members::Reader;
use super::{Chunk, MAX_KEYS, Table, too_many_keys};
use crate::delimited::{undecodable, validate};
use crate::{Rows, changed_meanwhile};

pub(super) const ONE_TO_A_LINE: &str = "write each object on a line of its own, as `jq -c '.[]'` does with an array";

pub(super) struct Fault {
    /// How many of its chunk's lines come before it.
    lines: Option<usize>,
    problem: Box<Problem>,
}

impl Fault {
    pub fn at(lines: usize, problem: Problem) -> Fault {
        Fault { lines: Some(lines), problem: problem.into() }
    }

    pub fn anywhere(problem: Problem) -> Fault {
        Fault { lines: None, problem: problem.into() }
    }

    pub fn explain(self, lines_before: usize) -> Problem {
        self.lines.into_iter().fold(*self.problem, |it, lines| it.within(format!("line {}", lines_before + lines + 1)))
    }
}

/// What a key's values are, apart from null.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Kinds(u8);

impl Kinds {
    const TEXT: Kinds = Kinds(1);
    const BOOLEAN: Kinds = Kinds(2);
    const NESTED: Kinds = Kinds(4);
    const INTEGER: Kinds = Kinds(8);
    const DOUBLE: Kinds = Kinds(16);
    /// A number that a double would round.
    const LONG: Kinds = Kinds(32);
    const NUMBER: Kinds = Kinds(8 | 16 | 32);

    #[inline]
    pub fn of(raw: &str) -> Kinds {
        match raw.as_bytes().first() {
            Some(b'"') => Kinds::TEXT,
            Some(b't' | b'f') => Kinds::BOOLEAN,
            Some(b'{' | b'[') => Kinds::NESTED,
            Some(b'n') | None => Kinds::default(),
            _ if raw.len() <= 15 && raw.bytes().all(|it| it.is_ascii_digit()) => Kinds::INTEGER,
            _ => Kinds::of_number(raw),
        }
    }

    fn of_number(raw: &str) -> Kinds {
        let kind = if raw.parse::<i64>().is_ok() { Kinds::INTEGER } else { Kinds::DOUBLE };
        Kinds(kind.0 | if fits_double(raw) { 0 } else { Kinds::LONG.0 })
    }

    pub fn add(&mut self, other: Kinds) {
        self.0 |= other.0;
    }

    pub fn has_nested(self) -> bool {
        self.0 & Kinds::NESTED.0 != 0
    }

    pub fn is_like(self, other: Kinds) -> bool {
        self == other || [self, other].iter().all(|it| it.0 & Kinds::NUMBER.0 != 0)
    }

    /// `None` if it has only nulls.
    pub fn ty(self) -> Option<Type> {
        let is_among = |allowed: u8| self.0 & !allowed == 0;
        (self.0 != 0).then(|| match self {
            Kinds::BOOLEAN => Type::Boolean,
            Kinds::NESTED => Type::Json,
            _ if is_among(Kinds::INTEGER.0 | Kinds::LONG.0) => Type::BIGINT,
            _ if is_among(Kinds::INTEGER.0 | Kinds::DOUBLE.0) => Type::Double,
            _ if is_among(Kinds::NUMBER.0) => Type::Decimal(None),
            _ => Type::TEXT,
        })
    }
}

/// Whether the double that is nearest to it is spelt with the same digits.
fn fits_double(number: &str) -> bool {
    let digits = |text: &str| {
        text.split(['e', 'E']).next().unwrap_or_default().replace(['.', '-'], "").trim_matches('0').to_owned()
    };
    (number.len() <= 15 && !number.contains(['e', 'E']))
        || number.parse::<f64>().is_ok_and(|it| digits(&format!("{it:e}")) == digits(number))
}

/// Hands over each line that is not blank, with the number of lines before it. The library's messages quote values.
fn each_object<'a>(
    chunk: &'a Chunk,
    mut take: impl FnMut(usize, &'a str, &Reader<'a>) -> Result<(), Problem>,
) -> Result<(), Fault> {
    let text = validate(&chunk.bytes, chunk.is_transcoded)
        .map_err(|at| Fault::at(memchr::memchr_iter(b'\n', &chunk.bytes[..at]).count(), undecodable()))?;
    let (mut reader, mut start) = (Reader::default(), 0);
    for (lines, end) in memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]).enumerate() {
        let (line, rest) = (&text[start..end], &text[std::mem::replace(&mut start, end)..]);
        if !line.starts_with('{') && line.trim().is_empty() {
            continue;
        }
        let parsed = reader.read(rest, line.len()).map_err(|cause| {
            let (what, help) = match () {
                () if cause.is_data() => ("this is not a JSON object".into(), ONE_TO_A_LINE),
                () if cause.is_eof() || cause.line() > 1 => {
                    ("the object does not end on this line".into(), ONE_TO_A_LINE)
                }
                () => (
                    format!("this is not valid JSON from byte {} on", cause.column()),
                    "a line holds one object, with no comments, NaN or trailing commas",
                ),
            };
            Code::MalformedFile.error(what).help(help)
        });
        parsed.and_then(|()| take(lines, line, &reader)).map_err(|problem| Fault::at(lines, problem))?;
    }
    Ok(())
}

/// Most objects have their keys in the same order, so the position after the last is tried first.
fn next_if_named(order: &[usize], is_named: impl Fn(usize) -> bool) -> Option<usize> {
    Some(order.last().map_or(0, |last| last + 1)).filter(|next| is_named(*next))
}

/// In the order in which they first appear.
pub(super) fn keys_of(_: usize, chunk: &Chunk) -> Result<Vec<(String, Kinds)>, Fault> {
    let (mut keys, mut positions) = (Vec::<(String, Kinds)>::new(), HashMap::new());
    let (mut last_lines, mut order) = (Vec::new(), Vec::new());
    each_object(chunk, |lines, _, Reader { members, has_same_keys, .. }| {
        if !has_same_keys {
            order.clear();
            for (key, _) in members {
                let position = next_if_named(&order, |at| keys.get(at).is_some_and(|(it, _)| it == key))
                    .unwrap_or_else(|| *positions.entry(key.to_string()).or_insert(keys.len()));
                if position == keys.len() {
                    keys.push((key.to_string(), Kinds::default()));
                    last_lines.push(None);
                }
                if last_lines[position].replace(lines) == Some(lines) {
                    return Err(Code::MalformedFile
                        .error("the object has one key twice")
                        .help("remove one of the two"));
                }
                order.push(position);
            }
        }
        members.iter().zip(&order).for_each(|((_, raw), &position)| keys[position].1.add(Kinds::of(raw)));
        if keys.len() > MAX_KEYS { Err(too_many_keys()) } else { Ok(()) }
    })?;
    Ok(keys)
}

/// A string without its quotes and escapes, and any other value as it is spelt.
fn text_of(raw: &str) -> Result<Option<Cow<'_, str>>, Problem> {
    Ok(match raw.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        // Whatever looks for personal data must see the characters themselves.
        None if raw.contains("\\u")
            && let Ok(document) = serde_json::from_str::<serde_json::Value>(raw) =>
        {
            Some(document.to_string().into())
        }
        None => Some(raw.into()).filter(|_| raw != "null"),
        Some(plain) if memchr::memchr(b'\\', plain.as_bytes()).is_none() => Some(plain.into()),
        Some(_) => Some(Cow::Owned(serde_json::from_str(raw).map_err(|_| {
            Code::MalformedFile.error("a string holds half of a surrogate pair").help("correct its `\\u` escapes")
        })?)),
    })
}

pub(super) struct Row<'a> {
    /// How many of the chunk's lines come before it.
    pub lines: usize,
    pub line: &'a str,
    /// Where its values start among the batch's.
    first_value: usize,
}

pub(super) struct Batch<'a> {
    pub rows: Vec<Row<'a>>,
    pub bytes: &'a [u8],
    /// By row and column, as slices of the line. An absent one is `None`.
    values: Vec<Option<&'a str>>,
    has_escapes: bool,
    width: usize,
}

impl<'a> Batch<'a> {
    pub fn read(chunk: &'a Chunk, table: &Table) -> Result<Batch<'a>, Fault> {
        let (mut rows, mut all_values, width) = (Vec::new(), Vec::new(), table.keys.len());
        let mut order = Vec::new();
        each_object(chunk, |lines, line, Reader { members, has_same_keys, .. }| {
            if !has_same_keys {
                order.clear();
                for (key, _) in members {
                    let next = next_if_named(&order, |at| table.keys.get(at).is_some_and(|it| it == key));
                    order.push(next.or_else(|| table.positions.get(&**key).copied()).ok_or_else(changed_meanwhile)?);
                }
            }
            let first_value = all_values.len();
            all_values.resize(first_value + width, None);
            let values = &mut all_values[first_value..];
            for ((_, raw), &at) in members.iter().zip(&order) {
                let is_new_kind = matches!(raw.as_bytes(), [b'{' | b'[', ..]) && !table.kinds[at].has_nested();
                if values[at].replace(*raw).is_some() || is_new_kind {
                    return Err(changed_meanwhile());
                }
            }
            rows.push(Row { lines, line, first_value });
            Ok(())
        })?;
        let has_escapes = memchr::memchr(b'\\', &chunk.bytes).is_some();
        Ok(Batch { rows, bytes: &chunk.bytes, values: all_values, has_escapes, width })
    }

    /// As the line spells it.
    #[inline]
    pub fn value(&self, row: &Row, column: usize) -> Option<&'a str> {
        self.values[row.first_value + column]
    }

    /// Where a part of one of its lines lies.
    #[inline]
    pub fn span(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        start..start + part.len()
    }

    /// The column's texts, unless some value of the batch has an escape.
    pub fn plain_texts(&self, column: usize) -> Option<impl Iterator<Item = Option<&'a str>> + Clone> {
        let text = move |row| match self.value(row, column)? {
            raw if raw.starts_with('"') => raw.get(1..raw.len() - 1),
            raw => Some(raw).filter(|_| !raw.starts_with('n')),
        };
        (!self.has_escapes).then(|| self.rows.iter().map(text))
    }

    pub fn texts(&self, column: usize) -> Result<Vec<Option<Cow<'a, str>>>, Fault> {
        if let Some(texts) = self.plain_texts(column) {
            return Ok(texts.map(|it| it.map(Cow::Borrowed)).collect());
        }
        let text = |row| text_of(self.value(row, column).unwrap_or("null")).map_err(|it| Fault::at(row.lines, it));
        self.rows.iter().map(text).collect()
    }

    pub fn cells(&self, column: usize) -> Result<Cells, Fault> {
        Ok(self.texts(column)?.iter().map(Option::as_deref).collect())
    }

    pub fn all_cells(&self, columns: impl IntoIterator<Item = usize>) -> Result<Vec<Cells>, Fault> {
        columns.into_iter().map(|column| self.cells(column)).collect()
    }

    pub fn into_rows(self) -> Result<Rows, Fault> {
        Ok(Rows {
            columns: self.all_cells(0..self.width)?,
            lines: self.rows.iter().map(|row| row.lines).collect(),
            faults: Vec::new(),
            is_cut_short: false,
            line_count: memchr::memchr_iter(b'\n', self.bytes).count(),
        })
    }
}
