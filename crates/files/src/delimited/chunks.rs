//! Cuts a stream into chunks of whole records, looking only at its quotes.

use std::io::Read;

use super::fault::{Cause, Fault};
use crate::unreadable;

pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;

pub(super) struct Chunks<R> {
    /// `None` once it has ended or failed.
    input: Option<R>,
    separator: u8,
    size: usize,
    /// The start of a record that the last chunk did not finish.
    carried: Vec<u8>,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R, separator: u8, size: usize) -> Chunks<R> {
        Chunks { input: Some(input), separator, size, carried: Vec::new() }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<Vec<u8>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut input = self.input.take()?;
        let mut chunk = std::mem::take(&mut self.carried);
        while chunk.len() <= MAX_RECORD_BYTES {
            let wanted = self.size.max(chunk.len()).min(MAX_RECORD_BYTES + 1 - chunk.len());
            match fill(&mut input, &mut chunk, wanted) {
                Err(cause) => return Some(Err(Fault::Other(unreadable(cause)))),
                Ok(read) if read < wanted => return (!chunk.is_empty()).then_some(Ok(chunk)),
                Ok(_) => {}
            }
            if let Some(end) = last_record_end(&chunk, self.separator) {
                (self.carried, self.input) = (chunk.split_off(end), Some(input));
                return Some(Ok(chunk));
            }
        }
        Some(Err(Fault::At(0, Cause::TooLong)))
    }
}

fn fill(input: &mut impl Read, chunk: &mut Vec<u8>, wanted: usize) -> std::io::Result<usize> {
    chunk.reserve_exact(wanted);
    input.take(wanted as u64).read_to_end(chunk)
}

/// Follows the same rules as `scan`, which reports any text that breaks them.
fn last_record_end(text: &[u8], separator: u8) -> Option<usize> {
    // A final CR may be half of a CRLF.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let mut unquoted = Vec::new();
    let (mut since, mut quoted) = (0, false);
    for at in memchr::memchr_iter(b'"', text) {
        if quoted {
            (since, quoted) = (at + 1, false);
        } else if at == since || [separator, b'\n', b'\r'].contains(&text[at - 1]) {
            // At `since` it is either the first byte or the second half of an escaped quote.
            unquoted.push(since..at);
            quoted = true;
        }
    }
    unquoted.extend((!quoted).then_some(since..text.len()));
    unquoted.into_iter().rev().find_map(|range| Some(range.start + memchr::memrchr2(b'\n', b'\r', &text[range])? + 1))
}
