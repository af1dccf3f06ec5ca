//! Looks at eight bytes at once. A loop over each would be mispredicted at the end of every word.

/// A one in each byte.
const EACH: u64 = u64::MAX / 255;
const HIGH_BITS: u64 = EACH * 0x80;

/// The first is the lowest, and zeros follow the last.
#[inline]
pub(super) fn first(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes.iter().rfold(0, |all, byte| all << 8 | u64::from(*byte)),
    }
}

/// Only so many of them, which must be at least one.
#[inline]
pub(super) fn cut(eight: u64, count: usize) -> u64 {
    eight & u64::MAX >> (64 - 8 * count.min(8))
}

/// The high bit of each that lies in this range of ASCII.
#[inline]
pub(super) fn between(eight: u64, lowest: u8, highest: u8) -> u64 {
    let from = |lowest: u8| (eight & !HIGH_BITS) + EACH * u64::from(0x80 - lowest);
    from(lowest) & !from(highest + 1) & !eight & HIGH_BITS
}

#[inline]
pub(super) fn letters(eight: u64) -> u64 {
    between(eight | (EACH * 0x20), b'a', b'z')
}

#[inline]
pub(super) fn digits(eight: u64) -> u64 {
    between(eight, b'0', b'9')
}

/// How many bytes at the start get their high bit from `marks`. A zero must not.
#[inline]
pub(super) fn run(bytes: &[u8], marks: impl Fn(u64) -> u64) -> usize {
    let mut length = 0;
    loop {
        let more = (!marks(first(&bytes[length..])) & HIGH_BITS).trailing_zeros() as usize / 8;
        length += more;
        if more < 8 {
            return length;
        }
    }
}
