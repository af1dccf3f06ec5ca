//! One SHA-256 block for 16 messages at once, on x86.
//!
//! The multi-buffer libraries cannot resume from a saved state, so they would hash the key block
//! again for each value.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86 has a backend"))]

use std::array::from_fn;

use super::sha::{Block, State};

pub(super) const LANES: usize = 16;

/// One word of each lane. Loops over it compile to single vector instructions.
pub(super) type Word = [u32; LANES];
/// Gives the first four words of each lane's digest.
pub(super) type Compress = fn(&State, &[Block; LANES]) -> [Word; 4];

pub(super) const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5, 0xd807aa98,
    0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786,
    0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8,
    0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13,
    0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819,
    0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a,
    0x5b9cca4f, 0x682e6ff3, 0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
    0xc67178f2,
];

/// The backends that this processor can run, fastest first.
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "calls code for a processor feature once it has been detected")]
pub(super) fn available() -> Vec<Compress> {
    #[target_feature(enable = "avx512f,avx512bw")]
    fn avx512(start: &State, blocks: &[Block; LANES]) -> [Word; 4] {
        compress(start, blocks)
    }
    #[target_feature(enable = "avx2")]
    fn avx2(start: &State, blocks: &[Block; LANES]) -> [Word; 4] {
        compress(start, blocks)
    }
    let mut backends: Vec<Compress> = Vec::new();
    if is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1") {
        // SAFETY: both features were detected on the line above.
        backends.push(|start, blocks| unsafe { super::sha_pairs::compress(start, blocks) });
    }
    if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw") {
        // SAFETY: both features were detected on the line above.
        backends.push(|start, blocks| unsafe { avx512(start, blocks) });
    }
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the feature was detected on the line above.
        backends.push(|start, blocks| unsafe { avx2(start, blocks) });
    }
    backends
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn available() -> Vec<Compress> {
    Vec::new()
}

#[inline(always)]
fn compress(start: &State, blocks: &[Block; LANES]) -> [Word; 4] {
    let mut schedule = [[0; LANES]; 64];
    for (lane, block) in blocks.iter().enumerate() {
        for (word, bytes) in schedule.iter_mut().zip(block.as_chunks().0) {
            word[lane] = u32::from_be_bytes(*bytes);
        }
    }
    for t in 16..64 {
        let (known, rest) = schedule.split_at_mut(t);
        for (lane, word) in rest[0].iter_mut().enumerate() {
            let (x, y) = (known[t - 15][lane], known[t - 2][lane]);
            *word = (x.rotate_right(7) ^ x.rotate_right(18) ^ (x >> 3))
                .wrapping_add(y.rotate_right(17) ^ y.rotate_right(19) ^ (y >> 10))
                .wrapping_add(known[t - 16][lane])
                .wrapping_add(known[t - 7][lane]);
        }
    }
    let mut state: [Word; 8] = start.map(|word| [word; LANES]);
    for (words, constants) in schedule.as_chunks::<8>().0.iter().zip(ROUND_CONSTANTS.as_chunks::<8>().0) {
        for lane in 0..LANES {
            let mut working: State = from_fn(|index| state[index][lane]);
            for step in 0..8 {
                working = round(working, words[step][lane].wrapping_add(constants[step]));
            }
            for (word, value) in state.iter_mut().zip(working) {
                word[lane] = value;
            }
        }
    }
    from_fn(|index| state[index].map(|word| word.wrapping_add(start[index])))
}

#[inline(always)]
fn round([a, b, c, d, e, f, g, h]: State, input: u32) -> State {
    let t1 = (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
        .wrapping_add((e & f) ^ (!e & g))
        .wrapping_add(h)
        .wrapping_add(input);
    let t2 = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22)).wrapping_add((a & b) ^ (a & c) ^ (b & c));
    [t1.wrapping_add(t2), a, b, c, d.wrapping_add(t1), e, f, g]
}
