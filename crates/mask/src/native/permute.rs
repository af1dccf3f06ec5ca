//! The fast path for `permute`: each round hashes the whole batch at once.

use super::Cells;
use super::sha::KeyedSha;
use crate::Value;
use crate::compile::number::{BANDS, Band, ROUNDS, round_modulus, round_prefix};

pub(super) fn permute_all(sha: &KeyedSha, values: &mut [Value]) {
    for band in BANDS {
        let in_band = |number: i64| (0..band.highs * band.lows).contains(&(mirror(number, number) - band.base));
        let numbers = values.iter_mut().filter_map(|value| match value {
            Value::Integer(number) if in_band(*number) => Some(number),
            _ => None,
        });
        permute_band(sha, band, numbers.collect());
    }
}

/// `-1 - number` if `sign` is negative.
fn mirror(number: i64, sign: i64) -> i64 {
    if sign < 0 { !number } else { number }
}

fn permute_band(sha: &KeyedSha, band: Band, numbers: Vec<&mut i64>) {
    let offsets = numbers.iter().map(|number| mirror(**number, **number) - band.base);
    let mut halves: Vec<(i64, i64)> = offsets.map(|offset| (offset / band.lows, offset % band.lows)).collect();
    for round in 0..ROUNDS {
        let (prefix, modulus) = (round_prefix(band, round), round_modulus(band, round));
        let mut messages = Cells::with_capacity(halves.len(), halves.len() * 24);
        for (_, other) in &halves {
            messages.push_with(|out| out.extend([&prefix, itoa::Buffer::new().format(*other)]));
        }
        let digests = sha.half_digests(&messages.iter().flatten().map(str::as_bytes).collect::<Vec<_>>());
        for ((target, other), digest) in halves.iter_mut().zip(digests) {
            let first_60_bits = (u128::from_be_bytes(digest) >> 68) as i64;
            (*target, *other) = (*other, (*target + first_60_bits) % modulus);
        }
    }
    for (number, (high, low)) in numbers.into_iter().zip(halves) {
        *number = mirror(band.base + high * band.lows + low, *number);
    }
}
