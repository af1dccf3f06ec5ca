//! What is certainly personal, found quickly enough to look at every cell of a copy.

use std::ops::Range;

use crate::Kind;
use crate::shapes::is_valid;
use crate::values::{holds, narrow};

/// Each byte adds to one of these counts.
const DIGIT: u64 = 1;
const LETTER: u64 = 1 << 20;
const AT_SIGN: u64 = 1 << 40;
/// The first byte of the full-width forms.
const WIDE: u64 = 1 << 52;
/// Of a longer cell the counts could overflow, so it is examined in any case.
const LONGEST_COUNTED: usize = 4000;
const SHORTEST: usize = "a@b.cd".len();
const SHORTEST_NUMBER: u64 = 12;
const SHORTEST_TOKEN: u64 = 18;

const WEIGHTS: [u64; 256] = {
    let (mut weights, mut byte) = ([0; 256], 0);
    while byte < 256 {
        weights[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'A'..=b'Z' | b'a'..=b'z' => LETTER,
            b'@' | b'%' => AT_SIGN,
            0xef => WIDE,
            _ => 0,
        };
        byte += 1;
    }
    weights
};

/// What some cells of one column have shown. It keeps no value.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    cells: u64,
    /// One of these is enough.
    shape: Option<Kind>,
    /// Card numbers and My Numbers, each bare and in groups.
    numbers: [Tally; 4],
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    /// Those of the right length, and those among them with the right check digit.
    candidates: u64,
    valid: u64,
    /// The candidates that are all of their cell.
    whole: u64,
}

/// Its separators leave no room for anything that is looked for.
#[inline(always)]
fn is_timestamp(cell: &[u8]) -> bool {
    let is_fraction = |it: &u8| matches!(it, b'0'..=b'9' | b'.' | b':' | b'+' | b'-' | b'Z');
    matches!(cell, [_, _, _, _, b'-' | b'/', _, _, b'-' | b'/', _, _, _, _, _, b':', _, _, b':', _, _, rest @ ..]
        if rest.len() <= 13 && rest.iter().all(is_fraction))
}

/// A one in each byte of a word.
const EACH: u64 = u64::MAX / 255;

/// Not zero if one of the word's bytes is this one.
#[inline]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    let apart = word ^ (EACH * u64::from(byte));
    apart.wrapping_sub(EACH) & !apart & (EACH * 0x80)
}

/// Whether it has no byte from `%` to the end of ASCII, and no full-width form. It looks at eight bytes at once.
#[inline]
fn is_all_wide_letters(cell: &[u8]) -> bool {
    let suspects = |bytes: &[u8; 8]| {
        let word = u64::from_ne_bytes(*bytes);
        (((word & (EACH * 0x7f)) + EACH * 0x5b) & !word & (EACH * 0x80)) | bytes_equal(word, 0xef)
    };
    let Some(last) = cell.last_chunk() else { return false };
    if cell.len() > 32 {
        return suspects(last) == 0 && cell.as_chunks().0.iter().all(|it| suspects(it) == 0);
    }
    // Words that overlap spare a loop, whose end would be mispredicted.
    let word = |at: usize| suspects(cell[at.min(cell.len() - 8)..].first_chunk().unwrap_or(last));
    word(0) | word(8) | word(16) | suspects(last) == 0
}

/// Whether it is too short for a number or a token, and has no sign of an address.
#[inline]
fn is_short_and_plain(cell: &[u8]) -> bool {
    let word = |bytes: &[u8; 4]| u64::from(u32::from_ne_bytes(*bytes));
    let (Some(first), Some(last)) = (cell.first_chunk(), cell.last_chunk()) else { return true };
    let middle = cell[cell.len() / 2 - 2..].first_chunk().unwrap_or(first);
    let signs = |word: u64| [b'@', b'%', 0xef].into_iter().fold(0, |found, byte| found | bytes_equal(word, byte));
    cell.len() < SHORTEST_NUMBER as usize && signs(word(first) << 32 | word(last)) | signs(word(middle)) == 0
}

#[inline(always)]
fn is_harmless(cell: &[u8]) -> bool {
    cell.len() < SHORTEST
        || (!cell[0].is_ascii() && is_all_wide_letters(cell))
        || is_timestamp(cell)
        || is_short_and_plain(cell)
}

/// So many bytes of a cell are looked at at once.
const WINDOW: usize = 32;

/// By a cell's length, which bytes of its window are its own.
const INSIDE: [[u8; WINDOW]; WINDOW + 1] = {
    let (mut inside, mut at) = ([[0; WINDOW]; WINDOW + 1], 0);
    while at < (WINDOW + 1) * WINDOW {
        inside[at / WINDOW][at % WINDOW] = if at % WINDOW < at / WINDOW { 0xff } else { 0 };
        at += 1;
    }
    inside
};

/// How many cells there are, if all are short and none has a letter, a sign or room for a long number.
///
/// It lays the cells on top of each other, so that each costs a few vector instructions and no branch.
#[inline(always)]
fn count_if_plain(text: &[u8], cells: impl Iterator<Item = Range<usize>>) -> Option<u64> {
    let (mut suspects, mut digits, mut count) = ([0u8; WINDOW], [0u8; WINDOW], 0);
    let mut is_end_plain = true;
    for Range { start, end } in cells {
        count += 1;
        if end - start < SHORTEST {
            continue;
        }
        let inside = INSIDE.get(end - start)?;
        let Some(window) = text.get(start..).and_then(<[u8]>::first_chunk::<WINDOW>) else {
            is_end_plain &= is_harmless(&text[start..end]);
            continue;
        };
        for at in 0..WINDOW {
            let (byte, all) = (window[at] & inside[at], |is_so: bool| u8::from(is_so).wrapping_neg());
            suspects[at] |= all(byte.cast_signed() >= b'@'.cast_signed()) | all(byte | 1 == b'%') | all(byte == 0xef);
            digits[at] |= all(byte.is_ascii_digit());
        }
    }
    // A long number's digits come in runs of four or more.
    let in_runs = digits.split(|it| *it == 0).map(<[u8]>::len).filter(|run| *run >= 4).sum::<usize>();
    (is_end_plain && suspects == [0; WINDOW] && in_runs < SHORTEST_NUMBER as usize).then_some(count)
}

impl Evidence {
    /// The same as `of`, but quicker, since it may read past a cell's end.
    #[inline(always)]
    pub fn within(text: &[u8], cells: impl Iterator<Item = Range<usize>> + Clone) -> Evidence {
        match count_if_plain(text, cells.clone()) {
            Some(cells) => Evidence { cells, ..Evidence::default() },
            None => Evidence::of(cells.map(|cell| &text[cell])),
        }
    }

    #[inline]
    pub fn of<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Evidence {
        let (mut evidence, mut count) = (Evidence::default(), 0);
        cells.inspect(|_| count += 1).filter(|cell| !is_harmless(cell)).for_each(|cell| evidence.weigh(cell));
        Evidence { cells: count, ..evidence }
    }

    pub fn note(&mut self, cell: &[u8]) {
        self.cells += 1;
        if !is_harmless(cell) {
            self.weigh(cell);
        }
    }

    #[inline(never)]
    fn weigh(&mut self, cell: &[u8]) {
        if self.shape.is_some() {
            return;
        }
        let sum = cell.iter().fold(0, |sum: u64, byte| sum.wrapping_add(WEIGHTS[usize::from(*byte)]));
        let (digits, letters, wide) = (sum % LETTER, sum % AT_SIGN / LETTER, sum / WIDE);
        let is_suspect =
            digits + wide >= SHORTEST_NUMBER || digits + letters >= SHORTEST_TOKEN || sum % WIDE >= AT_SIGN;
        if is_suspect || cell.len() > LONGEST_COUNTED || (wide > 0 && cell.windows(3).any(|it| it == "＠".as_bytes()))
        {
            self.examine(cell, wide > 0 || cell.len() > LONGEST_COUNTED);
        }
    }

    fn examine(&mut self, cell: &[u8], may_be_wide: bool) {
        let narrowed = may_be_wide.then(|| narrow(&String::from_utf8_lossy(cell)));
        let cell = narrowed.as_ref().map_or(cell, String::as_bytes);
        let has = |kind| holds(kind, &String::from_utf8_lossy(cell));
        let may_be_token = || {
            cell.contains(&b'$')
                || cell.windows(3).any(|it| matches!(it, b"eyJ" | b"AKI" | [b'g', b'h', _] | b"sk_" | b"xox" | b"---"))
                || cell.windows(4).any(|it| matches!(it, b"_pat" | b"glpa" | b"AIza" | b"sk-a" | b"sk-p"))
        };
        let is_address = memchr::memchr2(b'@', b'%', cell).is_some() && has(Kind::Email);
        let token = || (may_be_token() && has(Kind::Credential)).then_some(Kind::Credential);
        self.shape = is_address.then_some(Kind::Email).or_else(token);
        let mut at = 0;
        while let Some(start) = cell[at..].iter().position(u8::is_ascii_digit).map(|it| at + it) {
            at = self.note_number(cell, start);
        }
    }

    /// Takes digits with single spaces or hyphens between them, and returns where they end.
    fn note_number(&mut self, cell: &[u8], start: usize) -> usize {
        let is_digit = |at: usize| cell.get(at).is_some_and(u8::is_ascii_digit);
        let run = |from: usize| (from..).take_while(|&at| is_digit(at)).count();
        let (first, mut end) = (run(start), start + run(start));
        let mut digits = first;
        // Groups have four digits or more, so that a date or a further number after the last is none.
        while first == 4 && digits < 16 && matches!(cell.get(end), Some(b' ' | b'-')) && run(end + 1) >= 4 {
            (digits, end) = (digits + run(end + 1), end + 1 + run(end + 1));
        }
        // Part of a longer code, or of a decimal number, is neither.
        let is_joined = |next: Option<&u8>, beyond: Option<&u8>| match next {
            Some(b'-' | b'_' | b'.') => beyond.is_some_and(u8::is_ascii_hexdigit),
            next => next.is_some_and(u8::is_ascii_alphanumeric),
        };
        let before = |back: usize| cell.get(start.checked_sub(back)?);
        let kind = match (digits, &cell[start..]) {
            (12, _) => Kind::IdNumber,
            (14..=16, [b'3', b'0' | b'4'..=b'8', ..]) => Kind::CardNumber,
            (16, [b'4', ..] | [b'5', b'1'..=b'5', ..] | [b'2', b'2'..=b'7', ..] | [b'6', b'0' | b'2' | b'5', ..]) => {
                Kind::CardNumber
            }
            _ => return end,
        };
        if !is_joined(before(1), before(2)) && !is_joined(cell.get(end), cell.get(end + 1)) {
            let tally = &mut self.numbers[2 * usize::from(kind == Kind::IdNumber) + usize::from(digits > first)];
            tally.candidates += 1;
            tally.valid += u64::from(is_valid(kind, &String::from_utf8_lossy(&cell[start..end])));
            tally.whole += u64::from(end - start == cell.len());
        }
        end
    }

    pub fn absorb(&mut self, other: &Evidence) {
        (self.cells, self.shape) = (self.cells + other.cells, self.shape.or(other.shape));
        for (own, more) in self.numbers.iter_mut().zip(other.numbers) {
            (own.candidates, own.valid, own.whole) =
                (own.candidates + more.candidates, own.valid + more.valid, own.whole + more.whole);
        }
    }

    /// What no further cell could explain away.
    pub fn so_far(&self) -> Option<Kind> {
        self.shape
    }

    /// One number in ten has a right check digit by chance, so most of a column's must.
    pub fn in_all(&self) -> Option<Kind> {
        let is_telling = |it: &Tally| it.valid * 2 > it.candidates && (it.valid >= 3 || it.whole < self.cells);
        let number =
            self.numbers.iter().position(is_telling).map(|at| if at < 2 { Kind::CardNumber } else { Kind::IdNumber });
        self.shape.or(number)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{Evidence, Kind};

    const CELL: &str = "([0-9]{1,4}|[- :.$%@]|1234 5678 9018|4111111111111111|a@b.jp|１２３４|＠|山|z){0,5}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_cells_show_the_same_within_a_text(one in CELL, next in CELL, spaces in 0..40usize) {
            let text = format!("{one}{next}{:spaces$}", "");
            let within = Evidence::within(text.as_bytes(), [0..one.len(), one.len()..one.len() + next.len()].into_iter());
            let apart = Evidence::of([&one, &next].map(String::as_bytes).into_iter());
            prop_assert_eq!(format!("{within:?}"), format!("{apart:?}"));
        }
    }

    fn found(cells: &[impl AsRef<str>]) -> Option<Kind> {
        let mut evidence = Evidence::default();
        cells.iter().for_each(|cell| evidence.note(cell.as_ref().as_bytes()));
        evidence.in_all()
    }

    #[test]
    fn one_cell_among_others_is_enough() {
        for (cell, kind) in [
            ("write to Ann@Example.com.", Kind::Email),
            ("宛先ａｎｎ＠ｅｘａｍｐｌｅ．ｊｐ", Kind::Email),
            ("?to=ann%40example.com", Kind::Email),
            ("4111111111111111", Kind::CardNumber),
            ("2024-01-05 09:30:00 a@example.jp", Kind::Email),
            ("あいうえおa@b.jpかきくけこ", Kind::Email),
            ("card 4111 1111 1111 1111 12/27", Kind::CardNumber),
            ("番号は１２３４－５６７８－９０１８です", Kind::IdNumber),
            ("ghp_16C7e42F292c6912E7710c838347Ae178B4a", Kind::Credential),
        ] {
            assert_eq!(found(&["fine", cell]), Some(kind), "{cell}");
        }
    }

    #[test]
    fn a_short_address_is_found_wherever_its_sign_stands() {
        for (before, after) in (1..7).flat_map(|before| (1..7).map(move |after| (before, after))) {
            assert_eq!(found(&[format!("{}@{}.jp", "a".repeat(before), "b".repeat(after))]), Some(Kind::Email));
        }
    }

    #[test]
    fn lookalikes_are_not() {
        for cell in [
            "icon@2x.png",
            "left-pad@1.3.0",
            "0.123456789018",
            "9b2d4c1e-0a7f-4d3b-8c5e-123456789018",
            "2024-01-05 09:30:00",
        ] {
            assert_eq!(found(&["fine", cell]), None, "{cell}");
        }
        for first in [123_456_789_000u64, 4_111_111_111_111_100] {
            assert_eq!(found(&Vec::from_iter((first..first + 100).map(|it| format!("parcel {it}")))), None);
        }
    }
}
