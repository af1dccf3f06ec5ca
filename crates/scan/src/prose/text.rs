//! A text as words. Values are compared by their letters alone, so that spaces and hyphens do not matter.

use std::ops::Range;

use unicode_normalization::char::decompose_canonical;

use super::eight;
use super::lexicon::Form;
use super::narrow::{Narrow, japanese_code};

/// They part the numbers of a Japanese address, as hyphens do.
const COUNTERS: [&str; 4] = ["丁目", "番地", "番", "号"];

/// It follows the letters, so that eight bytes can be read from any of them.
const PADDING: &str = "\0\0\0\0\0\0\0\0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Script {
    Digit,
    /// Any that is written with spaces.
    Latin,
    Kanji,
    Hiragana,
    Katakana,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Lower,
    Title,
    Upper,
}

/// A run of digits or of Latin letters, or one Japanese character.
#[derive(Clone, Copy)]
pub(super) struct Word {
    start: u32,
    end: u32,
    /// Where its letters start and end.
    pub from: u32,
    pub to: u32,
    pub script: Script,
    pub case: Case,
    /// Whether a title or a greeting shows it to be a name, or the end of one.
    pub is_addressed: bool,
}

#[derive(Default)]
pub(super) struct Text {
    pub narrow: Narrow,
    pub words: Vec<Word>,
    /// In lower case and without accents, with katakana for hiragana and one form of each kanji.
    letters: String,
}

impl Word {
    pub fn start(&self) -> usize {
        self.start as usize
    }

    pub fn end(&self) -> usize {
        self.end as usize
    }

    pub fn is_japanese(&self) -> bool {
        !matches!(self.script, Script::Digit | Script::Latin)
    }

    pub fn is_capitalised(&self) -> bool {
        self.case != Case::Lower
    }
}

const fn usual_kanji(c: char) -> char {
    match c {
        '髙' => '高',
        '﨑' | '嵜' => '崎',
        '齋' | '齊' | '斎' => '斉',
        '邊' | '邉' => '辺',
        '澤' => '沢',
        '濱' | '濵' => '浜',
        '廣' => '広',
        '𠮷' => '吉',
        'ヶ' => 'ケ',
        _ => c,
    }
}

/// For a character that is a word by itself: its script, and the letter that stands for it.
const fn lone_letter(c: char) -> Option<(Script, char)> {
    match (c, char::from_u32(c as u32 + 0x60)) {
        ('ぁ'..='ゖ', Some(katakana)) => Some((Script::Hiragana, katakana)),
        ('ァ'..='ヴ' | 'ー' | '가'..='힣', _) => Some((Script::Katakana, c)),
        ('々' | 'ヶ' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}', _) => {
            Some((Script::Kanji, usual_kanji(c)))
        }
        _ => None,
    }
}

/// The same by `japanese_code`, since the script changes too often for a branch.
static LONE_LETTERS: [Option<(Script, u16)>; 0x7000] = {
    let (mut all, mut code) = ([None; 0x7000], 0);
    while code < 0x7000 {
        if let Some(c) = char::from_u32(0x3000 + code)
            && let Some((script, letter)) = lone_letter(c)
        {
            all[code as usize] = Some((script, letter as u16));
        }
        code += 1;
    }
    all
};

/// For the letters that Unicode does not part into a base and an accent.
fn plain_spelling(c: char) -> Option<&'static str> {
    Some(match c {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'ς' => "σ",
        _ => return None,
    })
}

#[inline]
fn is_latin(c: char) -> bool {
    c < '\u{2e80}' && c.is_alphabetic()
}

impl Text {
    pub fn of(original: &str) -> Text {
        let mut text = Text::default();
        text.read(original);
        text
    }

    pub fn read(&mut self, original: &str) {
        self.narrow.read(original);
        let Text { narrow: Narrow { text, .. }, words, letters } = self;
        words.clear();
        letters.clear();
        let (bytes, mut at) = (text.as_bytes(), 0);
        while let Some(&byte) = bytes.get(at) {
            if byte.is_ascii() && !byte.is_ascii_alphanumeric() {
                at += 1;
                continue;
            }
            let (rest, from, mut case) = (&text[at..], letters.len(), Case::Lower);
            let (script, length) = if byte.is_ascii_alphabetic() {
                let length = push_latin(rest, letters);
                if byte.is_ascii_uppercase() {
                    case = case_of(&rest[..length]);
                }
                (Script::Latin, length)
            } else if byte.is_ascii_digit() {
                (Script::Digit, push_number(rest, letters))
            } else if let Some((script, letter)) = japanese_code(rest.as_bytes()).and_then(|it| LONE_LETTERS[it]) {
                letters.push(char::from_u32(letter.into()).unwrap_or_default());
                (script, 3)
            } else {
                let Some(first) = rest.chars().next() else { break };
                if let Some((script, letter)) = lone_letter(first) {
                    letters.push(letter);
                    (script, first.len_utf8())
                } else if is_latin(first) {
                    let length = push_latin(rest, letters);
                    if first.is_uppercase() {
                        case = case_of(&rest[..length]);
                    }
                    (Script::Latin, length)
                } else {
                    at += first.len_utf8();
                    continue;
                }
            };
            let [start, end, from, to] = [at, at + length, from, letters.len()].map(|it| it as u32);
            words.push(Word { start, end, from, to, script, case, is_addressed: false });
            at += length;
        }
        letters.make_ascii_lowercase();
        letters.push_str(PADDING);
    }

    pub fn as_str(&self) -> &str {
        &self.narrow.text
    }

    pub fn all(&self) -> Range<usize> {
        0..self.words.len()
    }

    /// Of some words, which must be at least one.
    #[inline]
    pub fn letters(&self, words: Range<usize>) -> &str {
        &self.letters[self.words[words.start].from as usize..self.words[words.end - 1].to as usize]
    }

    #[inline]
    pub fn all_letters(&self) -> &[u8] {
        &self.letters.as_bytes()[..self.letters.len().saturating_sub(PADDING.len())]
    }

    /// The letters from this one on.
    #[inline]
    pub fn eight_letters(&self, from: u32) -> u64 {
        eight::first(&self.letters.as_bytes()[from as usize..])
    }

    /// Of so many bytes of the letters, which must be at least one.
    #[inline]
    pub fn digest(&self, form: Form, from: u32, length: usize) -> u64 {
        match length {
            ..=8 => form.short_digest(eight::cut(self.eight_letters(from), length)),
            _ => form.digest(&self.letters.as_bytes()[from as usize..][..length]),
        }
    }

    /// The letters of one word, or none past the end.
    pub fn word(&self, at: usize) -> &str {
        if at < self.words.len() { self.letters(at..at + 1) } else { "" }
    }

    pub fn span(&self, words: Range<usize>) -> Range<usize> {
        self.words[words.start].start()..self.words[words.end - 1].end()
    }

    /// What stands between a word and the one before it, or between the last and the end.
    #[inline]
    pub fn gap(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |it| self.words[it].end());
        &self.as_str()[start..self.words.get(at).map_or(self.as_str().len(), Word::start)]
    }

    /// The words that reach into a part of the text.
    pub fn words_in(&self, span: &Range<usize>) -> Range<usize> {
        let first = self.words.partition_point(|it| it.end() <= span.start);
        first..self.words.partition_point(|it| it.start() < span.end).max(first)
    }

    /// How far the characters of one script go, with nothing between them, on each side of some words.
    pub fn run_around(&self, words: &Range<usize>, most: usize) -> [usize; 2] {
        let goes_on = |at: &usize| self.words[*at].script == self.words[at - 1].script && self.gap(*at).is_empty();
        let before = (1..=words.start).rev().take(most).take_while(goes_on).count();
        [before, (words.end..self.words.len()).take(most).take_while(goes_on).count()]
    }

    /// A part of the text with so many more bytes on each side, in whole characters.
    pub fn widened(&self, span: &Range<usize>, [before, after]: [usize; 2]) -> Range<usize> {
        let text = self.as_str();
        text.floor_char_boundary(span.start.saturating_sub(before))..text.ceil_char_boundary(span.end + after)
    }
}

/// Of a word that starts with a capital.
#[inline]
fn case_of(word: &str) -> Case {
    let mut later = word.chars().skip(1).peekable();
    if later.peek().is_none() || later.any(char::is_lowercase) { Case::Title } else { Case::Upper }
}

/// Takes so many bytes. To copy a fixed count and drop the excess spares a call.
#[inline(always)]
fn push_start(text: &str, length: usize, letters: &mut String) {
    let end = letters.len() + length;
    match text.get(..16) {
        Some(start) if length <= 16 => letters.push_str(start),
        _ => letters.push_str(&text[..length]),
    }
    letters.truncate(end);
}

/// Takes the digits at the start of a text, and returns their length with that of their counter.
#[inline]
fn push_number(text: &str, letters: &mut String) -> usize {
    let length = eight::run(text.as_bytes(), eight::digits);
    push_start(text, length, letters);
    if text.as_bytes().get(length).is_none_or(u8::is_ascii) || length > 4 {
        return length;
    }
    length + COUNTERS.iter().find(|it| text[length..].starts_with(**it)).map_or(0, |it| it.len())
}

/// Takes the word at the start of a text, and returns its length. ASCII is left in its case.
#[inline(always)]
fn push_latin(text: &str, letters: &mut String) -> usize {
    let ascii = eight::run(text.as_bytes(), eight::letters);
    push_start(text, ascii, letters);
    if text.as_bytes().get(ascii).is_none_or(u8::is_ascii) {
        ascii
    } else {
        ascii + push_accented(&text[ascii..], letters)
    }
}

fn push_accented(rest: &str, letters: &mut String) -> usize {
    let rest = &rest[..rest.find(|c| !is_latin(c)).unwrap_or(rest.len())];
    for c in rest.chars().flat_map(char::to_lowercase).filter(|c| is_latin(*c)) {
        let mut base = None;
        decompose_canonical(c, |part| base = base.or(Some(part)));
        match base.and_then(plain_spelling) {
            Some(spelling) => letters.push_str(spelling),
            None => letters.extend(base),
        }
    }
    rest.len()
}
