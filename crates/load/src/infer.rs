//! Chooses the types of a table that a load creates.

use bokashi_mask::{Type, Unreadable};
use bokashi_policy::{Name, Problem};

use super::Sheet;
use super::cell::Spelt;
use super::sheet::RowKind;
use bokashi_connector::load::totals::RowText;
use bokashi_files::Rows;

/// The narrowest first. Text fits whatever is left.
static CANDIDATES: [Type; 6] =
    [Type::BIGINT, Type::Decimal(None), Type::Boolean, Type::Date, Type::Timestamp, Type::TimestampTz];
/// A spreadsheet holds no more as a number, so a longer one is a code.
const MOST_DIGITS: usize = 15;

/// For each candidate, whether every value so far fits. `None` before the first value.
type Fits = Option<[bool; CANDIDATES.len()]>;

/// For each column, the narrowest type that loses nothing of any value.
pub fn infer(sheets: &[Sheet], columns: &[Name]) -> Result<Vec<Type>, Problem> {
    let mut fits: Vec<Fits> = vec![None; columns.len()];
    for sheet in sheets {
        let positions = Vec::from_iter(columns.iter().map(|column| sheet.position_of(column)));
        let of_piece = |_, rows: Rows| {
            let mut text = RowText::default();
            let data = (0..rows.lines.len()).filter(|&row| sheet.kind_of(&rows, row, &mut text) == RowKind::Data);
            let data = Vec::from_iter(data);
            let of_column = |position: &Option<usize>| {
                let cells = &rows.columns[(*position)?];
                let values = data.iter().filter_map(|&row| cells.get(row)).map(str::trim).filter(|it| !it.is_empty());
                values.fold(None, |fits, text| narrowed(fits, |at| is_a(&CANDIDATES[at], text, &sheet.spelt)))
            };
            Vec::from_iter(positions.iter().map(of_column))
        };
        sheet.table.read(&of_piece, &mut |_, found: Vec<Fits>| {
            for (known, found) in fits.iter_mut().zip(found) {
                *known = found.map_or(*known, |found| narrowed(*known, |at| found[at]));
            }
            Ok(true)
        })?;
    }
    let choose = |fits: Fits| fits?.into_iter().zip(&CANDIDATES).find_map(|(fits, ty)| fits.then(|| ty.clone()));
    Ok(fits.into_iter().map(|fits| choose(fits).unwrap_or(Type::TEXT)).collect())
}

fn narrowed(known: Fits, fits: impl Fn(usize) -> bool) -> Fits {
    Some(std::array::from_fn(|at| known.is_none_or(|known| known[at]) && fits(at)))
}

fn is_a(ty: &Type, text: &str, spelt: &Spelt) -> bool {
    let is_plausible = match ty {
        Type::Boolean => ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)),
        Type::Integer { .. } | Type::Decimal(_) => {
            let digits = text.trim_start_matches(['-', '¥', '$', '€', '£']).as_bytes();
            let has_leading_zero = matches!(digits, [b'0', b'0'..=b'9', ..]);
            !has_leading_zero
                && digits.iter().all(|byte| b"0123456789,.".contains(byte))
                && digits.iter().filter(|byte| byte.is_ascii_digit()).count() <= MOST_DIGITS
                && digits.iter().filter(|byte| **byte == b'.').count() <= 1
                && (*ty != Type::BIGINT || !text.contains('.'))
        }
        Type::Date => !text.contains([':', '時']),
        _ => true,
    };
    // What is ambiguous is asked about, and not stored as text.
    is_plausible
        && matches!(spelt.parse(text, ty), Ok(_) | Err(Unreadable::AmbiguousDate | Unreadable::AmbiguousNumber))
}
