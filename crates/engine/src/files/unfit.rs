//! Values that a destination would refuse without saying where, or would silently change.

use bokashi_mask::{Cells, Type};
use bokashi_policy::{Name, Problem};

use super::sink::Encode;

/// The first row that `encode` refuses, and why. It is for a batch that was refused as a whole.
pub(super) fn first_row(columns: &[Cells], encode: Encode) -> Option<(usize, Problem)> {
    let refusal = |end| encode(columns.iter().map(|cells| cells.iter().take(end).collect()).collect()).err();
    let rows = Vec::from_iter(0..columns.first()?.iter().len());
    let row = rows.partition_point(|row| refusal(row + 1).is_none());
    Some((row, refusal(row + 1)?))
}

pub(super) fn for_postgres(cells: &Cells, ty: &Type, column: &Name) -> Result<(), Problem> {
    const NUL: (&str, &str) = ("a NUL character, which PostgreSQL cannot store", "remove it, or mask the column");
    const NANOSECONDS: (&str, &str) = (
        "nanoseconds, which PostgreSQL would round",
        "round the column to microseconds in the source, or give it the mask `truncate`",
    );
    let (is_unfit, (what, help)): (fn(&str) -> bool, _) = match ty {
        Type::Time | Type::Timestamp | Type::TimestampTz => (has_nanoseconds, NANOSECONDS),
        Type::Json | Type::Array(_) | Type::Other(_) if cells.text().contains("\\u0000") => (has_escaped_nul, NUL),
        _ if cells.text().contains('\0') => (|cell| cell.contains('\0'), NUL),
        _ => return Ok(()),
    };
    if cells.iter().flatten().any(is_unfit) {
        return Err(Problem::error(format!("the value of `{column}` has {what}")).help(help));
    }
    Ok(())
}

fn has_nanoseconds(time: &str) -> bool {
    time.split_once('.').is_some_and(|(_, fraction)| fraction.bytes().take_while(u8::is_ascii_digit).count() > 6)
}

fn has_escaped_nul(json: &str) -> bool {
    json.split("\\\\").any(|part| part.contains("\\u0000"))
}

/// A workbook tells text from formulas. A text file cannot, and the spreadsheet that opens it would run this.
pub(super) fn for_spreadsheets(cells: &Cells, column: &Name) -> Result<(), Problem> {
    if cells.iter().flatten().any(reads_as_formula) {
        return Err(Problem::error(format!("the text in `{column}` would be a formula in a CSV or TSV file"))
            .help("pass `--format parquet`, or remove the sign at its start"));
    }
    Ok(())
}

fn reads_as_formula(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(['=', '+', '-', '@']) else { return false };
    // A phone number, a list's item and a user's handle start likewise, but call no function and no program.
    let word = rest.split(char::is_whitespace).next().unwrap_or_default();
    let calls = word.match_indices(['(', '|']).any(|(at, _)| word[..at].ends_with(|c: char| c.is_ascii_alphabetic()));
    let is_operand = |c: char| c.is_ascii_alphanumeric() || c == '"';
    calls || (text.starts_with('=') && rest.trim_start_matches([' ', '(', '+', '-', '$', '@']).starts_with(is_operand))
}
