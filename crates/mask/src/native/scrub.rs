//! The `scrub` mask on a batch of text.

use std::ops::Range;

use super::{BadCell, Cells};
use crate::{Scrub, Unreadable};

/// In bytes. A model takes minutes over so much.
const LONGEST_FOR_A_MODEL: usize = 1 << 20;

fn bad(row: usize, expected: impl Into<String>) -> BadCell {
    BadCell { row, expected: expected.into(), cause: Unreadable::Malformed }
}

/// For each cell, if the mask has a model.
fn names(scrub: &Scrub, cells: &[Option<&str>]) -> Result<Vec<Vec<Range<usize>>>, BadCell> {
    if scrub.model.is_none() || cells.iter().flatten().all(|it| it.is_empty()) {
        return Ok(Vec::new());
    }
    let texts = Vec::from_iter(cells.iter().map(|it| it.unwrap_or_default()));
    if let Some(row) = texts.iter().position(|it| it.len() > LONGEST_FOR_A_MODEL) {
        return Err(bad(row, "text for `scrub`, whose model takes at most 1 MiB in a cell"));
    }
    scrub.recognizer.as_ref().and_then(|it| it.people(&texts)).ok_or_else(|| bad(0, "text for the model of `scrub`"))
}

pub(super) fn apply(scrub: &Scrub, width: Option<u32>, cells: &[Option<&str>]) -> Result<Cells, BadCell> {
    let bytes: usize = cells.iter().flatten().map(|it| it.len()).sum();
    let mut scrubbed = Cells::with_capacity(cells.len(), bytes + bytes / 8);
    let names = names(scrub, cells)?;
    for (row, cell) in cells.iter().enumerate() {
        let Some(text) = cell.filter(|text| !text.is_empty()) else {
            scrubbed.push(*cell);
            continue;
        };
        let mut outcome = Ok(());
        scrubbed.push_with(|out| {
            let start = out.len();
            outcome = match &scrub.redactor {
                Some(redactor) => redactor.redact(text, names.get(row).map_or(&[], Vec::as_slice), out),
                None => Err("text for `scrub`, which runs only in a copy".into()),
            };
            if let Some((end, _)) = width.and_then(|width| out[start..].char_indices().nth(width as usize)) {
                out.truncate(start + end);
            }
        });
        outcome.map_err(|expected| bad(row, expected))?;
    }
    Ok(scrubbed)
}
