//! Joins short pieces of texts.

use std::ops::Range;

/// A copy of a fixed length needs no call, and most pieces of a row are shorter.
const STRIDE: usize = 64;
const HALF: usize = STRIDE / 2;

/// It never grows, so that a loop can keep its length in a register.
pub(crate) struct Joined {
    bytes: Vec<u8>,
    length: usize,
}

impl Joined {
    #[inline(always)]
    pub fn of_at_most(bytes: usize) -> Joined {
        Joined { bytes: vec![0; bytes + STRIDE], length: 0 }
    }

    #[inline(always)]
    pub fn append(&mut self, text: &[u8], Range { start, end }: Range<usize>) {
        let (from, to) = (text.get(start..start + STRIDE), self.bytes.get_mut(self.length..self.length + STRIDE));
        match from.zip(to) {
            Some((from, to)) if end - start <= STRIDE => {
                to[..HALF].copy_from_slice(&from[..HALF]);
                if end - start > HALF {
                    to[HALF..].copy_from_slice(&from[HALF..]);
                }
            }
            _ => copy_exactly(&text[start..end], &mut self.bytes[self.length..]),
        }
        self.length += end - start;
    }

    #[inline(always)]
    pub fn append_all(&mut self, text: &[u8]) {
        self.append(text, 0..text.len());
    }

    #[inline(always)]
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(self.length);
        self.bytes
    }
}

/// If it were inlined, the compiler would merge both copies into one call.
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}
