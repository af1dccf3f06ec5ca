//! Text that a spreadsheet would run.

use bokashi_mask::Cells;
use bokashi_policy::{Code, Name, Problem};

/// A workbook tells text from formulas. A text file cannot, and the spreadsheet that opens it would run this.
pub(super) fn for_spreadsheets(cells: &Cells, column: &Name) -> Result<(), Problem> {
    if cells.iter().flatten().any(reads_as_formula) {
        return Err(Code::InvalidValue
            .error(format!("the text in `{column}` would be a formula in a CSV or TSV file"))
            .help("pass `--format xlsx` or `--format parquet`, or remove the sign at its start"));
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
