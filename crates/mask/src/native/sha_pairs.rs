//! One SHA-256 block for two messages at once, on x86's SHA instructions.
//!
//! Each round waits for the one before, so one message alone leaves the unit idle half of the time.

use std::arch::x86_64::*;

use super::lanes::{LANES, ROUND_CONSTANTS, Word};
use super::sha::{Block, State};

#[target_feature(enable = "sha,sse4.1")]
pub(super) fn compress(start: &State, blocks: &[Block; LANES]) -> [Word; 4] {
    let vector = |[a, b, c, d]: [u32; 4]| _mm_set_epi32(a as i32, b as i32, c as i32, d as i32);
    let [a, b, c, d, e, f, g, h] = *start;
    let (start_abef, start_cdgh) = (vector([a, b, e, f]), vector([c, d, g, h]));
    let big_endian = vector([0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203]);
    let words = |block: &Block, quarter: usize| {
        let bytes = i128::from_le_bytes(block.as_chunks().0[quarter]);
        _mm_shuffle_epi8(_mm_set_epi64x((bytes >> 64) as i64, bytes as i64), big_endian)
    };
    let mut digests = [[0; LANES]; 4];
    for (index, pair) in blocks.as_chunks::<2>().0.iter().enumerate() {
        let schedule = |block| [words(block, 0), words(block, 1), words(block, 2), words(block, 3)];
        let (mut schedules, mut states) = ([schedule(&pair[0]), schedule(&pair[1])], [(start_abef, start_cdgh); 2]);
        for (step, &[k0, k1, k2, k3]) in ROUND_CONSTANTS.as_chunks().0.iter().enumerate() {
            for (schedule, (abef, cdgh)) in schedules.iter_mut().zip(&mut states) {
                let [w0, w1, w2, w3] = *schedule;
                let input = _mm_add_epi32(w0, vector([k3, k2, k1, k0]));
                *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, input);
                *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32(input, 0x0e));
                let next = || {
                    _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(w0, w1), _mm_alignr_epi8(w3, w2, 4)), w3)
                };
                *schedule = [w1, w2, w3, if step < 12 { next() } else { w0 }];
            }
        }
        for (lane, (abef, cdgh)) in (2 * index..).zip(states) {
            let (abef, cdgh) = (_mm_add_epi32(abef, start_abef), _mm_add_epi32(cdgh, start_cdgh));
            digests[0][lane] = _mm_extract_epi32(abef, 3) as u32;
            digests[1][lane] = _mm_extract_epi32(abef, 2) as u32;
            digests[2][lane] = _mm_extract_epi32(cdgh, 3) as u32;
            digests[3][lane] = _mm_extract_epi32(cdgh, 2) as u32;
        }
    }
    digests
}
