//! Puts masked cells between the runs of bytes that stay as they are.

use super::scan::{Record, Records};
use crate::pieces::Joined;

/// A column's position in a record, its new cells end to end, and their bounds.
type Replacement<'a> = (usize, &'a [u8], &'a [usize]);

#[inline(always)]
fn room_for(text: &[u8], columns: &[Replacement]) -> Joined {
    Joined::of_at_most(text.len() + columns.iter().map(|(_, cells, _)| cells.len()).sum::<usize>())
}

/// Only these `rows` are written. With `is_spaced`, the space after a separator stays.
#[inline(always)]
pub(super) fn some(
    text: &[u8],
    (found, rows): (&Records, &[Record]),
    columns: &[Replacement],
    is_spaced: bool,
) -> Vec<u8> {
    let (mut out, mut untouched) = (room_for(text, columns), 0..0);
    for (index, row) in rows.iter().enumerate() {
        if untouched.end != row.span().start {
            out.append(text, untouched);
            untouched = row.span();
        }
        for &(position, cells, bounds) in columns {
            let raw = found.cell(row, position);
            let is_padded = is_spaced && position > 0 && text[raw.clone()].starts_with(b" ");
            out.append(text, untouched.start..raw.start + usize::from(is_padded));
            out.append(cells, bounds[index]..bounds[index + 1]);
            untouched.start = raw.end;
        }
        untouched.end = row.span().end;
    }
    out.append(text, untouched);
    out.finish()
}

/// The usual case, which is a quarter quicker: every record is written, and every new cell follows a separator.
#[inline(always)]
pub(super) fn all<'a>(text: &[u8], records: impl Iterator<Item = &'a [u32]>, columns: &[Replacement]) -> Vec<u8> {
    let (mut out, mut copied_to) = (room_for(text, columns), 0);
    for (index, ends) in records.enumerate() {
        for &(position, cells, bounds) in columns {
            let (raw, new) = (&ends[position - 1..position + 1], &bounds[index..index + 2]);
            out.append(text, copied_to..raw[0] as usize + 1);
            out.append(cells, new[0]..new[1]);
            copied_to = raw[1] as usize;
        }
    }
    out.append(text, copied_to..text.len());
    out.finish()
}
