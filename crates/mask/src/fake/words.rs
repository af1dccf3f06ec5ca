//! The word lists. They are frozen, order included: a change would change the masks' results.

use std::sync::LazyLock;

#[derive(Debug, Clone, Copy)]
pub(crate) enum List {
    /// Kanji, hiragana, romaji.
    JaFamily,
    /// Kanji, hiragana. Men and women take turns, here and in `EnGiven`.
    JaGiven,
    /// Postal code, prefecture to town, area code.
    JaPlace,
    JaTrade,
    EnFamily,
    EnGiven,
    /// ZIP code, city, state, area code.
    EnPlace,
    EnStreet,
    EnTrade,
    /// Those that are reserved for examples.
    Domain,
    JaMobile,
    EnSentence,
    JaSentence,
}

impl List {
    pub fn field(self, field: usize) -> Vec<String> {
        static LISTS: LazyLock<[Vec<Vec<&str>>; 13]> = LazyLock::new(|| {
            let texts = [
                include_str!("words/ja_family.txt"),
                include_str!("words/ja_given.txt"),
                include_str!("words/ja_place.txt"),
                include_str!("words/ja_trade.txt"),
                include_str!("words/en_family.txt"),
                include_str!("words/en_given.txt"),
                include_str!("words/en_place.txt"),
                include_str!("words/en_street.txt"),
                include_str!("words/en_trade.txt"),
                "example.com\nexample.net\nexample.org",
                "070\n080\n090",
                include_str!("words/en_sentence.txt"),
                include_str!("words/ja_sentence.txt"),
            ];
            texts.map(|text| text.lines().map(|line| line.split(',').collect()).collect())
        });
        LISTS[self as usize].iter().filter_map(|entry| entry.get(field)).map(|word| word.to_string()).collect()
    }
}

pub(super) fn katakana(hiragana: &str) -> String {
    hiragana.chars().filter_map(|c| char::from_u32(u32::from(c) + 0x60)).collect()
}

/// Common family and given names, for telling that a column holds names.
pub fn known_names() -> [Vec<String>; 2] {
    let all = |ja: List, en: List| {
        let kana = ja.field(1);
        [ja.field(0), ja.field(2), en.field(0), kana.iter().map(|it| katakana(it)).collect(), kana].concat()
    };
    [all(List::JaFamily, List::EnFamily), all(List::JaGiven, List::EnGiven)]
}
