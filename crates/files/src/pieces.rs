//! Appends short pieces of a text.

use std::ops::Range;

/// A copy of a fixed length needs no call, and most pieces of a row are shorter.
const STRIDE: usize = 64;

/// The room that `append` may use beyond what it appends.
pub(crate) const SLACK: usize = STRIDE;

#[inline(always)]
pub(crate) fn append(out: &mut Vec<u8>, text: &[u8], piece: Range<usize>) {
    match text.get(piece.start..).and_then(<[u8]>::first_chunk::<STRIDE>) {
        Some(more) if piece.len() <= STRIDE => {
            let end = out.len() + piece.len();
            out.extend_from_slice(more);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&text[piece]),
    }
}
