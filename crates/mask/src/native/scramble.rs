//! The `scramble` mask: a keyed one-to-one map among texts of one pattern. docs/masks.md defines it.

use std::ops::{Range, RangeInclusive};

use aes::Aes256;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use fpe::ff1::FF1;
use sha2::{Digest, Sha256};

use super::Cells;
use super::bits::Bits;
use crate::Key;

type Ranges = &'static [RangeInclusive<u32>];

/// A character moves within the first of these that has it. An upper-case letter of ASCII moves as its lower case does.
const CLASSES: [Ranges; 15] = [
    &[0x30..=0x39],
    &[0x61..=0x7a],
    &[0xc0..=0xd6, 0xd8..=0xde],
    &[0xdf..=0xf6, 0xf8..=0xff],
    &[0x410..=0x42f],
    &[0x430..=0x44f],
    &[0x3041..=0x3096],
    &[0x30a1..=0x30fa],
    &[0x4e00..=0x9fa5],
    &[0xac00..=0xd7a3],
    &[0xff10..=0xff19],
    &[0xff21..=0xff3a],
    &[0xff41..=0xff5a],
    &[0xff66..=0xff6f, 0xff71..=0xff9d],
    &[0x400..=0x40f, 0x450..=0x47f],
];
/// Punctuation, spaces and symbols, which stay.
const KEPT: Ranges = &[0..=0xff, 0x2000..=0x2bff, 0x3000..=0x30ff, 0xfe00..=0xffff];
/// Any other character moves among those of its block that no class has.
const BLOCK: u32 = 128;
/// FF1 is defined for no smaller domain than a million.
const FEWEST_BITS: u32 = 20;
const SHUFFLE_ROUNDS: u8 = 128;
/// The most bytes whose number of spellings is below 2¹²⁸.
const RUN_OF_BYTES: usize = 15;

pub(super) struct Scrambler {
    first: usize,
    last: usize,
    ending: String,
    cipher: Option<FF1<Aes256>>,
    shuffler: Aes256,
}

enum Class {
    Listed(Ranges),
    Block(Vec<u32>),
}

impl Class {
    fn of(c: char) -> Option<Class> {
        let has = |ranges: Ranges, code: u32| ranges.iter().any(|it| it.contains(&code));
        let listed = |code| CLASSES.into_iter().find(|it| has(it, code));
        let code = u32::from(c.to_ascii_lowercase());
        let block = || (code / BLOCK * BLOCK..).take(BLOCK as usize).filter(|&it| listed(it).is_none()).collect();
        listed(code).map(Class::Listed).or_else(|| (!has(KEPT, code)).then(|| Class::Block(block())))
    }

    fn of_hex_digit(c: char) -> Option<Class> {
        if c.is_ascii_alphabetic() { Some(Class::Listed(&[0x61..=0x66])) } else { Class::of(c) }
    }

    fn size(&self) -> u32 {
        match self {
            Class::Listed(ranges) => ranges.iter().map(|it| it.end() - it.start() + 1).sum(),
            Class::Block(codes) => codes.len() as u32,
        }
    }

    fn rank(&self, c: char) -> u32 {
        let code = u32::from(c.to_ascii_lowercase());
        match self {
            Class::Listed(ranges) => ranges.iter().map(|it| code.clamp(*it.start(), it.end() + 1) - it.start()).sum(),
            Class::Block(codes) => codes.partition_point(|it| *it < code) as u32,
        }
    }

    fn member(&self, rank: u32) -> char {
        let code = match self {
            Class::Listed(ranges) => {
                let mut rest = rank;
                ranges.iter().find_map(|it| {
                    let code = it.start() + rest;
                    rest = code.saturating_sub(it.end() + 1);
                    it.contains(&code).then_some(code)
                })
            }
            Class::Block(codes) => codes.get(rank as usize).copied(),
        };
        code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER)
    }
}

impl Scrambler {
    pub fn new(kept: [u32; 2], ending: &str, key: &Key) -> Scrambler {
        let key = key.derive("scramble");
        let cipher = FF1::new(&Sha256::digest(key.expose()), 2).ok();
        let shuffler = Aes256::new(&<[u8; 32]>::from(Sha256::digest(key.derive("shuffle").expose())).into());
        let [first, last] = kept.map(|it| it as usize);
        Scrambler { first, last, ending: ending.into(), cipher, shuffler }
    }

    pub fn apply(&self, cells: &[Option<&str>], is_padded: bool) -> Cells {
        let mut masked = Cells::with_capacity(cells.len(), cells.len() * 24);
        cells.iter().for_each(|cell| {
            masked.push(
                cell.and_then(|text| self.scramble(if is_padded { text.trim_end_matches(' ') } else { text }))
                    .as_deref(),
            )
        });
        masked
    }

    /// A value keeps its `ending`, and a UUID stays one. Any other goes round again if it would look like those, which
    /// keeps the map one-to-one.
    fn scramble(&self, text: &str) -> Option<String> {
        let again = |it: &str| self.in_classes(it, Class::of);
        let is_special = |it: &str| is_uuid(it) || self.split(it).is_some();
        match self.split(text) {
            Some((start, ending)) => again(start).map(|it| it + ending),
            None if is_uuid(text) => self.in_classes(text, Class::of_hex_digit),
            None => std::iter::successors(again(text), |it| again(it)).find(|it| !is_special(it)),
        }
    }

    fn split<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let (start, end) = text.split_at_checked(text.len().checked_sub(self.ending.len())?)?;
        (!end.is_empty() && end.eq_ignore_ascii_case(&self.ending) && !is_uuid(text)).then_some((start, end))
    }

    fn in_classes(&self, text: &str, class_of: fn(char) -> Option<Class>) -> Option<String> {
        let mut chars = Vec::from_iter(text.chars());
        let moving = self.moving(chars.len());
        let places = Vec::from_iter(moving.filter_map(|at| Some((at, class_of(chars[at])?))));
        let mut pattern = Vec::from_iter(chars.iter().map(char::to_ascii_lowercase));
        places.iter().for_each(|(at, class)| pattern[*at] = class.member(0));
        // `@ann` and `ann` are one person.
        let pattern = Sha256::new_with_prefix(String::from_iter(pattern).trim_matches(|c| Class::of(c).is_none()));

        let runs = runs(&places);
        let mut numbers = Vec::from_iter(runs.iter().map(|run| {
            let digit = |number, (at, class): &(usize, Class)| {
                number * u128::from(class.size()) + u128::from(class.rank(chars[*at]))
            };
            run.iter().fold(0, digit)
        }));
        self.mix(&mut numbers, |at| size(runs[at]), &pattern)?;
        for (run, mut number) in runs.into_iter().zip(numbers) {
            for (at, class) in run.iter().rev() {
                let (c, size) = (class.member((number % u128::from(class.size())) as u32), u128::from(class.size()));
                (chars[*at], number) =
                    (if chars[*at].is_ascii_uppercase() { c.to_ascii_uppercase() } else { c }, number / size);
            }
        }
        Some(String::from_iter(chars))
    }

    /// Other bytes, of the same length.
    pub fn of_bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = bytes.to_vec();
        let pattern = Sha256::new_with_prefix(format!("\0bytes:{}", bytes.len()));
        let moving = self.moving(bytes.len());
        let mut runs = Vec::from_iter(bytes[moving].chunks_mut(RUN_OF_BYTES));
        let number = |run: &&mut [u8]| run.iter().fold(0, |number, byte| number << 8 | u128::from(*byte));
        let mut numbers = Vec::from_iter(runs.iter().map(number));
        self.mix(&mut numbers, |at| Some(1 << (8 * runs[at].len())), &pattern)?;
        for (run, number) in runs.iter_mut().zip(numbers) {
            run.copy_from_slice(&number.to_be_bytes()[16 - run.len()..]);
        }
        Some(bytes)
    }

    fn moving(&self, length: usize) -> Range<usize> {
        if length <= self.first + self.last { 0..length } else { self.first..length - self.last }
    }

    /// Each run's number depends on the one before it. A second pass carries the last one's to the first.
    fn mix(&self, numbers: &mut [u128], size: impl Fn(usize) -> Option<u128>, pattern: &Sha256) -> Option<()> {
        let count = numbers.len();
        for pass in 0..count.min(2) {
            for at in 0..count {
                let before = if count > 1 { numbers[(at + count - 1) % count] } else { 0 };
                let tweak = pattern.clone().chain_update(format!(":{pass}:{at}:{before}")).finalize();
                numbers[at] = self.permute(numbers[at], size(at)?, &tweak[..16])?;
            }
        }
        Some(())
    }

    /// FF1 on the number's bits, again and again until the result is below `size`.
    fn permute(&self, mut number: u128, size: u128, tweak: &[u8]) -> Option<u128> {
        let bits = (size - 1).checked_ilog2().map_or(0, |it| it + 1);
        if bits < FEWEST_BITS {
            return Some(self.shuffle(number as u32, size as u32, tweak).into());
        }
        loop {
            number = self.cipher.as_ref()?.encrypt(tweak, &Bits { value: number, count: bits as usize }).ok()?.value;
            if number < size {
                return Some(number);
            }
        }
    }

    /// The swap-or-not shuffle of Hoang, Morris and Rogaway.
    fn shuffle(&self, mut number: u32, size: u32, tweak: &[u8]) -> u32 {
        let drawn = |round: u8, input: u32| {
            let mut block = [round; 16];
            block[1..12].copy_from_slice(&tweak[..11]);
            block[12..].copy_from_slice(&input.to_be_bytes());
            let mut block = block.into();
            self.shuffler.encrypt_block(&mut block);
            u128::from_be_bytes(block.into()) as u64
        };
        for round in 0..SHUFFLE_ROUNDS {
            let partner = ((drawn(round, u32::MAX) % u64::from(size)) as u32 + size - number) % size;
            if drawn(round, number.max(partner)) & 1 == 1 {
                number = partner;
            }
        }
        number
    }
}

fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

/// How many texts a run can spell, if that is below 2¹²⁸.
fn size(run: &[(usize, Class)]) -> Option<u128> {
    run.iter().try_fold(1u128, |size, (_, class)| size.checked_mul(class.size().into()))
}

/// Each is as long as `size` allows.
fn runs(places: &[(usize, Class)]) -> Vec<&[(usize, Class)]> {
    let mut size = places.first().map_or(1, |(_, class)| u128::from(class.size()));
    let runs = places.chunk_by(|_, (_, class)| {
        let longer = size.checked_mul(class.size().into());
        size = longer.unwrap_or(class.size().into());
        longer.is_some()
    });
    runs.collect()
}
