//! A text without its escapes, its wide forms and its invisible characters, and the way back to the original.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{compose, is_combining_mark};

use super::eight;

const ENTITIES: [(&str, char); 6] =
    [("&nbsp;", ' '), ("&amp;", '&'), ("&apos;", '\''), ("&quot;", '"'), ("&lt;", '<'), ("&gt;", '>')];

#[derive(Default)]
pub(super) struct Narrow {
    pub text: String,
    /// Each part of `text` that differs from the original, and what it was there.
    edits: Vec<[Range<usize>; 2]>,
}

/// Whether NFKC surely leaves it alone.
#[inline]
const fn is_plain(c: char) -> bool {
    matches!(c, 'ぁ'..='ゖ' | 'ァ'..='・' | '一'..='\u{9fff}' | '、'..='〒' | 'À'..='ı' | 'Α'..='ώ' | 'Ѐ'..='џ' | '가'..='힣')
}

/// How many bytes at the start are ASCII without an escape, or the usual Japanese.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    let is_plain =
        |it| eight::between(it, 1, 0x7f) & !eight::between(it, b'%', b'&') & !eight::between(it, b'\\', b'\\');
    let mut at = 0;
    loop {
        let start = at;
        at += eight::run(&bytes[at..], is_plain);
        while japanese_code(&bytes[at..]).is_some_and(|it| PLAIN_CODES[it.min(0x100)]) {
            at += 3;
        }
        if at == start {
            return at;
        }
    }
}

/// For a character of the kana's blocks or of the usual kanji's, how far it lies past the first of those.
#[inline]
pub(super) fn japanese_code(bytes: &[u8]) -> Option<usize> {
    let &[first @ 0xe3..=0xe9, second, third, ..] = bytes else { return None };
    let code = usize::from(first - 0xe3) << 12 | usize::from(second & 0x3f) << 6 | usize::from(third & 0x3f);
    (!(0x100..0x1e00).contains(&code)).then_some(code)
}

/// By `japanese_code`. The last stands for all kanji.
const PLAIN_CODES: [bool; 0x101] = {
    let (mut all, mut code) = ([true; 0x101], 0);
    while code < 0x100 {
        all[code as usize] = matches!(char::from_u32(0x3000 + code), Some(c) if is_plain(c));
        code += 1;
    }
    all
};

fn hex(digits: Option<&str>) -> Option<u32> {
    u32::from_str_radix(digits.filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?, 16).ok()
}

/// The character that an escape of JSON stands for, and the escape's length.
fn backslashed(rest: &str, is_document: bool) -> Option<(char, usize)> {
    let unit = |at: usize| hex(rest.get(at..)?.strip_prefix(r"\u")?.get(..4)).map(|it| it as u16);
    match rest.as_bytes() {
        // Elsewhere `\tom` may be part of a path.
        [_, b'n' | b'r' | b't', next @ ..] if is_document || !next.first().is_some_and(u8::is_ascii_lowercase) => {
            Some(('\n', 2))
        }
        [_, b'/', ..] => Some(('/', 2)),
        _ => char::decode_utf16([unit(0)?, unit(6).unwrap_or(0)]).next()?.ok().map(|c| (c, 6 * c.len_utf16())),
    }
}

/// Likewise for a URL's. Nothing escapes a letter or a digit, so `5%30` stays.
fn percent_encoded(rest: &str) -> Option<(char, usize)> {
    let byte = |at: usize| hex(rest.get(3 * at..)?.strip_prefix('%')?.get(..2)).map(|it| it as u8);
    let length = (byte(0)?.leading_ones() as usize).clamp(1, 4);
    let bytes = (0..length).map(byte).collect::<Option<Vec<_>>>()?;
    let c = std::str::from_utf8(&bytes).ok()?.chars().next()?;
    (!c.is_ascii_alphanumeric() && (!c.is_control() || "\r\n".contains(c))).then_some((c, 3 * length))
}

/// Likewise for HTML's.
fn entity(rest: &str) -> Option<(char, usize)> {
    let Some(number) = rest.strip_prefix("&#") else {
        return ENTITIES.iter().find(|(name, _)| rest.starts_with(name)).map(|(name, c)| (*c, name.len()));
    };
    let digits = &number[..number.bytes().take(8).position(|it| it == b';')?];
    let code = if digits.starts_with(['x', 'X']) { hex(digits.get(1..)) } else { digits.parse().ok() };
    Some((char::from_u32(code?)?, digits.len() + "&#;".len()))
}

impl Narrow {
    pub fn read(&mut self, original: &str) {
        self.text.clear();
        self.edits.clear();
        let (bytes, is_document) = (original.as_bytes(), original.starts_with(['{', '[', '"']));
        let (mut at, mut copied_to) = (0, 0);
        loop {
            at += plain_length(&bytes[at..]);
            let rest = &original[at..];
            let Some(first) = rest.chars().next() else { break };
            let changed = match first {
                '\\' => backslashed(rest, is_document),
                '%' => percent_encoded(rest),
                '&' => entity(rest),
                _ if is_plain(first) => None,
                _ => Some((first, first.len_utf8())),
            };
            let Some((c, length)) = changed else {
                at += first.len_utf8();
                continue;
            };
            self.text.push_str(&original[copied_to..at]);
            let start = self.text.len();
            self.push(c);
            self.edits.push([start..self.text.len(), at..at + length]);
            at += length;
            copied_to = at;
        }
        self.text.push_str(&original[copied_to..]);
    }

    fn push(&mut self, c: char) {
        let last = self.text.chars().next_back();
        match c {
            '\0' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {}
            '！'..='～' => self.text.push(char::from((u32::from(c) - 0xfee0) as u8)),
            '’' | '‘' => self.text.push('\''),
            '‐'..='―' | '−' => self.text.push('-'),
            'ー' | 'ｰ' => self.text.push(if last.is_some_and(|it| it.is_ascii_digit()) { '-' } else { 'ー' }),
            // A voiced kana is as long as the plain one, so the earlier edits hold.
            '\u{3099}' | '゛' | 'ﾞ' | '\u{309a}' | '゜' | 'ﾟ' => {
                let mark = if "\u{3099}゛ﾞ".contains(c) { '\u{3099}' } else { '\u{309a}' };
                if let Some(voiced) = last.and_then(|it| compose(it, mark)) {
                    self.text.pop();
                    self.text.push(voiced);
                }
            }
            _ if c.is_ascii() || is_plain(c) => self.text.push(c),
            _ => self.text.extend(std::iter::once(c).nfkc().filter(|it| !is_combining_mark(*it))),
        }
    }

    /// Where a part of `text` stands in the original. It takes in the marks that follow its last letter.
    pub fn original(&self, part: &Range<usize>) -> Range<usize> {
        let after = |[narrow, original]: &[Range<usize>; 2], at: usize| original.end + at.saturating_sub(narrow.end);
        let start = match self.edits[..self.edits.partition_point(|[it, _]| it.start <= part.start)].last() {
            Some([narrow, original]) if part.start < narrow.end => original.start,
            edit => edit.map_or(part.start, |it| after(it, part.start)),
        };
        let before = self.edits.partition_point(|[it, _]| it.start < part.end || it.end == part.end);
        start..self.edits[..before].last().map_or(part.end, |it| after(it, part.end))
    }
}
