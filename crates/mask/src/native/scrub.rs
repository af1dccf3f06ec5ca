//! The `scrub` mask on a batch of text.

use super::{BadCell, Cells};
use crate::{Scrub, Unreadable};

pub(super) fn apply(scrub: &Scrub, width: Option<u32>, cells: &[Option<&str>]) -> Result<Cells, BadCell> {
    let bytes: usize = cells.iter().flatten().map(|it| it.len()).sum();
    let mut scrubbed = Cells::with_capacity(cells.len(), bytes + bytes / 8);
    for (row, cell) in cells.iter().enumerate() {
        let Some(text) = cell.filter(|text| !text.is_empty()) else {
            scrubbed.push(*cell);
            continue;
        };
        let mut outcome = Ok(());
        scrubbed.push_with(|out| {
            let start = out.len();
            outcome = match &scrub.redactor {
                Some(redactor) => redactor.redact(text, out),
                None => Err("text for `scrub`, which runs only in a copy".into()),
            };
            if let Some((end, _)) = width.and_then(|width| out[start..].char_indices().nth(width as usize)) {
                out.truncate(start + end);
            }
        });
        outcome.map_err(|expected| BadCell { row, expected, cause: Unreadable::Malformed })?;
    }
    Ok(scrubbed)
}
