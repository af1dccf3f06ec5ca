//! A text as words. Values are compared by their letters alone, so that spaces and hyphens do not matter.

use std::ops::Range;

use unicode_normalization::char::decompose_canonical;

use super::narrow::Narrow;

/// They part the numbers of a Japanese address, as hyphens do.
const COUNTERS: [&str; 4] = ["丁目", "番地", "番", "号"];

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

fn usual_kanji(c: char) -> char {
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
            let Some(first) = rest.chars().next() else { break };
            let mut length = first.len_utf8();
            let script = match first {
                '0'..='9' => {
                    length = rest.bytes().take_while(u8::is_ascii_digit).count();
                    letters.push_str(&rest[..length]);
                    let counter = COUNTERS.iter().find(|it| length <= 4 && rest[length..].starts_with(**it));
                    length += counter.map_or(0, |it| it.len());
                    Script::Digit
                }
                'ぁ'..='ゖ' => {
                    letters.extend(char::from_u32(u32::from(first) + 0x60));
                    Script::Hiragana
                }
                'ァ'..='ヴ' | 'ー' | '가'..='힣' => {
                    letters.push(first);
                    Script::Katakana
                }
                '々' | 'ヶ' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' => {
                    letters.push(usual_kanji(first));
                    Script::Kanji
                }
                _ if is_latin(first) => {
                    length = push_latin(rest, letters);
                    if first.is_uppercase() {
                        let is_title = length == first.len_utf8() || rest[..length].contains(char::is_lowercase);
                        case = if is_title { Case::Title } else { Case::Upper };
                    }
                    Script::Latin
                }
                _ => {
                    at += length;
                    continue;
                }
            };
            let [start, end, from, to] = [at, at + length, from, letters.len()].map(|it| it as u32);
            words.push(Word { start, end, from, to, script, case, is_addressed: false });
            at += length;
        }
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
        self.letters.as_bytes()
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

/// Takes the word at the start of a text, and returns its length.
#[inline]
fn push_latin(text: &str, letters: &mut String) -> usize {
    let (ascii, from) = (text.bytes().take_while(u8::is_ascii_alphabetic).count(), letters.len());
    letters.push_str(&text[..ascii]);
    letters[from..].make_ascii_lowercase();
    if text.as_bytes().get(ascii).is_none_or(u8::is_ascii) {
        return ascii;
    }
    let rest = &text[ascii..];
    let rest = &rest[..rest.find(|c| !is_latin(c)).unwrap_or(rest.len())];
    for c in rest.chars().flat_map(char::to_lowercase).filter(|c| is_latin(*c)) {
        let mut base = None;
        decompose_canonical(c, |part| base = base.or(Some(part)));
        match base.and_then(plain_spelling) {
            Some(spelling) => letters.push_str(spelling),
            None => letters.extend(base),
        }
    }
    ascii + rest.len()
}
