//! Puts what an engine found in the staged rows into the file's own lines and headers.

use bokashi_connector::load::{Field, StagedFlaw, mask_of_stored};
use bokashi_policy::{Code, FirstRow, Name, Problem, Reason, listed, texts};

use super::Sheet;
use super::cell::{looks_masked, malformed};

pub(super) struct Explained {
    pub sheet: usize,
    pub line: usize,
    /// Of the header, if one column alone is at fault.
    pub position: Option<usize>,
    pub problem: Problem,
}

/// `place_of` gives a staged row's sheet and line.
pub(super) fn explain(
    flaw: StagedFlaw,
    sheets: &[Sheet],
    (fields, key): (&[Field], &[Name]),
    place_of: &dyn Fn(u64) -> (usize, usize),
) -> Explained {
    let positions = |row, columns: &[String]| {
        let sheet = &sheets[place_of(row).0];
        let mut found = Vec::from_iter(columns.iter().filter_map(|it| sheet.position_of(&Name::new(it))));
        found.sort_unstable();
        found.dedup();
        found
    };
    let headers = |row, columns: &[String]| {
        texts(positions(row, columns).into_iter().map(|at| &sheets[place_of(row).0].table.columns[at]))
    };
    let earlier = |row, first| {
        let (sheet, line) = place_of(first);
        let other = (sheet != place_of(row).0).then(|| &sheets[sheet]);
        let words = format!("line {line}{}", other.map(|it| format!(" of {}", it.name())).unwrap_or_default());
        (words, FirstRow { line, sheet: other.and_then(Sheet::tab).map(String::from) })
    };
    let (row, columns, problem) = match flaw {
        StagedFlaw::Type { row, column, expected } => (row, vec![column], malformed(&expected)),
        StagedFlaw::Cell { row, column, cause, help } => {
            (row, vec![column], Problem { help, ..Code::ConstraintViolated.error(cause) })
        }
        StagedFlaw::Sign { row, column } => (row, vec![column], looks_masked()),
        StagedFlaw::Masked { row, column } => {
            let cause = match fields.iter().any(|it| it.name.as_str() == column && it.signs.is_inexact) {
                true => "the cell may be what `scrub` or `scramble` made of the stored value",
                false => "the cell is what a mask shows of the stored value",
            };
            (row, vec![column], mask_of_stored(cause))
        }
        StagedFlaw::Twin { row } => (row, Vec::new(), mask_of_stored("the row is what the masks show of a stored row")),
        StagedFlaw::Check { row, name, columns } => {
            let named = headers(row, &columns);
            let several = if named.len() > 1 { format!(" on {}", listed(&named)) } else { String::new() };
            let problem = Code::ConstraintViolated.error(format!("the row breaks the table's rule `{name}`{several}"));
            let reason = (!named.is_empty()).then_some(Reason::BreaksRule { columns: named });
            (row, columns, problem.help("correct it").because(reason))
        }
        StagedFlaw::Clash { row, first } => {
            let (words, first) = earlier(row, first);
            let problem = Code::DuplicateKey.error(format!("{words} has the same key and other values"));
            let reason = Reason::SameKey { columns: headers(row, &texts(key)), first };
            (row, Vec::new(), problem.help("keep one of the two rows").because(reason))
        }
        StagedFlaw::Repeat { row, first, columns } => {
            let ((words, first), named) = (earlier(row, first), headers(row, &columns));
            let problem =
                Code::DuplicateKey.error(format!("{words} has the same {}, which must be unique", listed(&named)));
            let reason = Reason::SameValue { columns: named, first };
            (row, columns, problem.help("correct or remove one of the two rows").because(reason))
        }
    };
    let ((sheet, line), positions) = (place_of(row), positions(row, &columns));
    Explained { sheet, line, position: positions.first().copied().filter(|_| positions.len() == 1), problem }
}
