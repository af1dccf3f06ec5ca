//! A condition on a row's raw cells, with SQL's three values.

use std::cmp::Ordering;
use std::fmt;

use crate::spelling::parse_moment;
use crate::{Cells, Conventions, NANOS_PER_DAY, Type, Value, parse_as};

#[derive(Debug, Clone, PartialEq)]
pub struct Predicate {
    pub text: String,
    /// As they are written. `Operand::Column` counts in these.
    pub columns: Vec<String>,
    pub test: Test,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    IsTrue(Operand),
    IsNull(Operand),
    /// It holds if the first compares to the second in one of these ways.
    Compare(Operand, Vec<Ordering>, Operand),
    Like(Operand, String),
    /// Only a database can decide it.
    In(Operand, Box<Lookup>),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

/// `select column from table where filter`. The names are as they are written, and none is the outer row's.
#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub table: String,
    pub column: String,
    pub filter: Option<Predicate>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    Column(usize),
    Text(String),
    Number(String),
    Boolean(bool),
    Null,
    /// `current_user`.
    Reader,
}

impl Predicate {
    /// Takes the cells of its `columns`. NULL counts as false.
    pub fn holds(&self, cells: &[Cells], row: usize) -> bool {
        self.test.truth(&|column| cells.get(column)?.get(row)) == Some(true)
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

type Row<'a> = &'a dyn Fn(usize) -> Option<&'a str>;

impl Test {
    fn truth<'a>(&'a self, row: Row<'a>) -> Option<bool> {
        let decided_by = |tests: &'a [Test], decisive: bool| {
            let mut outcome = Some(!decisive);
            for test in tests {
                match test.truth(row) {
                    Some(truth) if truth == decisive => return Some(decisive),
                    Some(_) => {}
                    None => outcome = None,
                }
            }
            outcome
        };
        match self {
            Test::IsTrue(operand) => boolean(operand.text(row)?),
            Test::IsNull(operand) => Some(operand.text(row).is_none()),
            Test::Compare(left, orders, right) => Some(orders.contains(&compare(left, right, row)?)),
            Test::Like(operand, pattern) => Some(is_like(operand.text(row)?, pattern)),
            Test::In(..) => None,
            Test::Not(test) => test.truth(row).map(|truth| !truth),
            Test::All(tests) => decided_by(tests, false),
            Test::Any(tests) => decided_by(tests, true),
        }
    }
}

impl Operand {
    fn text<'a>(&'a self, row: Row<'a>) -> Option<&'a str> {
        match self {
            Operand::Column(column) => row(*column),
            Operand::Text(text) | Operand::Number(text) => Some(text),
            Operand::Boolean(truth) => Some(if *truth { "true" } else { "false" }),
            Operand::Null | Operand::Reader => None,
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    parse_as(text, &Type::Boolean, Conventions::default()).ok().map(|it| it == Value::Boolean(true))
}

fn numbers(texts: [&str; 2]) -> Option<Ordering> {
    let exact = |text| match parse_as(text, &Type::Decimal(None), Conventions::default()) {
        Ok(Value::Decimal(number)) => Some(number),
        _ => None,
    };
    let (one, other) = (exact(texts[0])?, exact(texts[1])?);
    let scale = one.scale.max(other.scale);
    Some(one.rescale(scale)?.units.cmp(&other.rescale(scale)?.units))
}

fn moment(text: &str) -> Option<i128> {
    match parse_moment(text, Conventions::default()).ok().filter(|_| !text.bytes().all(|it| it.is_ascii_digit()))? {
        Value::Date { days } => Some(i128::from(days) * NANOS_PER_DAY),
        Value::Timestamp { nanos } | Value::TimestampTz { nanos } => Some(nanos),
        _ => None,
    }
}

/// Cells are text, so a literal says how to read them. One that cannot be read so is NULL.
fn compare<'a>(left: &'a Operand, right: &'a Operand, row: Row<'a>) -> Option<Ordering> {
    let (one, other) = (left.text(row)?, right.text(row)?);
    let moments = || Some(moment(one)?.cmp(&moment(other)?));
    match (left, right) {
        (Operand::Number(_), _) | (_, Operand::Number(_)) => numbers([one, other]),
        (Operand::Boolean(_), _) | (_, Operand::Boolean(_)) => Some(boolean(one)?.cmp(&boolean(other)?)),
        (Operand::Text(text), _) | (_, Operand::Text(text)) if moment(text).is_some() => moments(),
        (Operand::Text(_), _) | (_, Operand::Text(_)) => Some(one.cmp(other)),
        _ => numbers([one, other]).or_else(moments).or(Some(one.cmp(other))),
    }
}

/// `%` stands for any text, and `_` for one character.
fn is_like(text: &str, pattern: &str) -> bool {
    let (text, pattern) = (Vec::from_iter(text.chars()), Vec::from_iter(pattern.chars()));
    let (mut at, mut next, mut retry) = (0, 0, None);
    while at < text.len() {
        match (pattern.get(next), retry) {
            (Some('%'), _) => (next, retry) = (next + 1, Some((at, next + 1))),
            (Some(&c), _) if c == '_' || c == text[at] => (at, next) = (at + 1, next + 1),
            (_, Some((from, after))) => (at, next, retry) = (from + 1, after, Some((from + 1, after))),
            (_, None) => return false,
        }
    }
    pattern[next..].iter().all(|c| *c == '%')
}
