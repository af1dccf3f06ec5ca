//! Reads the texts that look harmless again, since a sample keeps too few values to show a stray name.

use std::sync::Mutex;

use bokashi_connector::locked;
use bokashi_connector::sample::{RowChoice, RowRequest};
use bokashi_policy::Problem;
use bokashi_scan::{Strays, is_catalogue};

use super::look::{DEPTH, Look, Looked};

/// The values of so many tables are in memory at once.
const TABLES_AT_ONCE: usize = 16;

pub fn doubt_strays(look: &mut Look) -> Result<(), Problem> {
    for tables in look.tables.chunks_mut(TABLES_AT_ONCE) {
        let requests = Vec::from_iter(tables.iter().map(request));
        let tallies = |it: &RowRequest| Vec::from_iter(it.columns.iter().map(|_| Mutex::new(Strays::default())));
        let strays = Vec::from_iter(requests.iter().map(tallies));
        look.source.read_open(&requests, &|at, batch| {
            for (cells, strays) in batch.iter().zip(&strays[at]) {
                let mut strays = locked(strays);
                cells.iter().flatten().for_each(|cell| strays.note(cell));
            }
            Ok(())
        })?;
        for ((table, request), strays) in tables.iter_mut().zip(&requests).zip(&strays) {
            for (&column, strays) in request.columns.iter().zip(strays) {
                table.findings[column] = locked(strays).finding(&table.subject(column));
            }
        }
    }
    Ok(())
}

/// Each row of a catalogue says something new, so more of them are read.
fn request(table: &Looked) -> RowRequest {
    let is_stored_text = |&column: &usize| !table.columns[column].is_enum && !table.columns[column].is_generated;
    let columns = Vec::from_iter(table.harmless_texts().filter(is_stored_text));
    let depth = if columns.iter().any(|&it| is_catalogue(&table.subject(it))) { 10 * DEPTH } else { DEPTH };
    RowRequest::new(table.index, columns, RowChoice::Spread(depth))
}
