//! Tells a person's full name inside a short label, such as a product's name or a code.

use std::collections::HashSet;
use std::sync::LazyLock;

use bokashi_mask::known_names;

use super::{is_dictionary_word, is_familiar, is_spelt_as_name};
use crate::is_japanese;

const TITLES: [&str; 5] = ["mr", "mrs", "ms", "miss", "dr"];
const HONORIFICS: [&str; 5] = ["様", "さま", "さん", "殿", "先生"];
/// With an honorific after them, these endings make a word that names nobody, as `お客様` and `水玉模様` do.
const NOBODIES: &str = "客者社店員屋皆各仕同模多王神姫子母父兄姉奥人名文異宮御神寺嬢くた";
/// These family names are prefectures too, and so stand before what is grown there.
const PREFECTURES: [&str; 8] = ["宮崎", "千葉", "石川", "山口", "福島", "福井", "秋田", "長野"];
/// They start the name of a place or a feast, which is often a person's after that.
const PLACE_WORDS: [&str; 11] = ["san", "santa", "santo", "saint", "st", "sao", "los", "las", "port", "fort", "mount"];
/// A Japanese family or given name has at most so many characters.
const LONGEST_PART: usize = 4;

/// The family names, and the given ones.
static KNOWN: LazyLock<[HashSet<String>; 2]> = LazyLock::new(|| {
    let [families, mut givens] = known_names();
    givens.extend(include_str!("../prose/words/given_names.txt").split_whitespace().chain(["taro"]).map(String::from));
    [families, givens].map(|names| names.iter().map(|it| it.to_lowercase()).collect())
});

/// It includes words that are only sometimes a name, such as `page`.
pub(super) fn is_known_name(lower: &str) -> bool {
    static ALSO_NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("../prose/words/also_names.txt").split_whitespace().collect());
    ALSO_NAMES.contains(lower) || KNOWN.iter().any(|names| names.contains(lower))
}

/// The most that a label's spelling shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spelling {
    Plain,
    /// A word that no dictionary has, as in `Nikon Camera`.
    ProperNoun,
    /// Two such words side by side, as in `Ngozi Okonkwo`, but also in `Sony Bravia`.
    ProperNouns,
    FullName,
}

struct Word<'a> {
    text: &'a str,
    is_family: bool,
    is_given: bool,
    is_unknown: bool,
}

impl<'a> Word<'a> {
    fn of(text: &'a str) -> Word<'a> {
        let ([families, givens], lower) = (&*KNOWN, text.to_lowercase());
        let is_unknown = text.chars().count() >= 3 && !is_dictionary_word(&lower);
        Word { text, is_family: families.contains(&lower), is_given: givens.contains(&lower), is_unknown }
    }

    /// Where letter case says nothing, as in a slug, a short word is more often an abbreviation.
    fn is_proper_noun(&self) -> bool {
        let has_one_case = !self.text.contains(char::is_uppercase) || !self.text.contains(char::is_lowercase);
        self.is_unknown && (is_spelt_as_name(self.text) || (has_one_case && self.text.chars().count() >= 5))
    }

    fn is_one_of(&self, words: &[&str]) -> bool {
        words.iter().any(|it| it.eq_ignore_ascii_case(self.text))
    }
}

pub(super) fn spelling(label: &str) -> Spelling {
    if is_japanese(label) && has_japanese_name(label) {
        return Spelling::FullName;
    }
    let is_letter = |c: char| c.is_alphabetic() && c < '\u{2e80}';
    let phrases = label.split(|c| !is_letter(c) && !" ,._-".contains(c));
    // A middle initial is passed over.
    let words = |phrase: &'_ str| {
        let words = phrase.split(|c| !is_letter(c)).filter(|it| it.chars().count() > 1);
        phrase_spelling(&Vec::from_iter(words.map(Word::of)), label.contains('/') && phrase.contains('_'))
    };
    phrases.map(words).max().unwrap_or(Spelling::Plain)
}

fn phrase_spelling(words: &[Word], is_time_zone: bool) -> Spelling {
    let at_word = |at: usize| {
        let (word, before) = (&words[at], at.checked_sub(1).map(|it| &words[it]));
        let Some(before) = before.filter(|it| is_full_name(it, word) || (it.is_proper_noun() && !is_time_zone)) else {
            return if word.is_proper_noun() { Spelling::ProperNoun } else { Spelling::Plain };
        };
        let is_dedicated = at >= 2 && words[at - 2].is_one_of(&["for", "by", "to", "from"]);
        match () {
            () if before.is_given && word.is_family => Spelling::FullName,
            () if at <= 2 && words[0].is_one_of(&PLACE_WORDS) => Spelling::ProperNoun,
            () if is_full_name(before, word) || (word.is_proper_noun() && is_dedicated) => Spelling::FullName,
            () if word.is_proper_noun() => Spelling::ProperNouns,
            () => Spelling::Plain,
        }
    };
    (0..words.len()).map(at_word).max().unwrap_or(Spelling::Plain)
}

/// In any letter case. Many family names are colours or trades too, and those show nothing beside a brand.
fn is_full_name(one: &Word, next: &Word) -> bool {
    let is_plain_family = |it: &Word| it.is_family && it.is_unknown;
    (one.is_given && (next.is_family || next.is_unknown))
        || (one.is_family && next.is_given && (one.is_unknown || next.is_unknown))
        || (one.is_unknown && is_plain_family(next))
        || (one.is_one_of(&TITLES) && (next.is_family || next.is_proper_noun()))
}

/// Japanese may have no space, so both halves must be known, unless a space or an honorific marks the name.
fn has_japanese_name(label: &str) -> bool {
    let [families, givens] = &*KNOWN;
    let is_honoured = |(at, _): (usize, &str)| {
        let before = label[..at].trim_end();
        let is_name_like = |c: char| is_japanese(c.encode_utf8(&mut [0; 4])) && !('ぁ'..='ゖ').contains(&c);
        let last = Vec::from_iter(before.chars().rev().take_while(|c| is_name_like(*c)).take(2));
        last.len() == 2 && !NOBODIES.contains(last[0])
    };
    let starts_with_both = |text: &str| {
        let mut families = beginnings(text).filter(|it| families.contains(*it));
        families.any(|it| beginnings(text[it.len()..].trim_start()).any(|it| givens.contains(it)))
    };
    let words = Vec::from_iter(label.split_whitespace());
    let could_be_part = |it: &str| is_japanese(it) && it.chars().count() <= LONGEST_PART && !is_familiar(it);
    let is_spaced = |pair: &[&str]| {
        (families.contains(pair[0]) && !PREFECTURES.contains(&pair[0]) && could_be_part(pair[1]))
            || (could_be_part(pair[0]) && givens.contains(pair[1]))
    };
    HONORIFICS.iter().any(|it| label.match_indices(it).any(is_honoured))
        || label.char_indices().any(|(at, _)| starts_with_both(&label[at..]))
        || words.windows(2).any(is_spaced)
}

/// One character is no evidence, since most names of one are everyday words too.
fn beginnings(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.char_indices().map(|(at, c)| at + c.len_utf8()).take(LONGEST_PART + 1).skip(1);
    ends.map(|end| &text[..end]).filter(|it| !it.is_ascii())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Spelling::*;
    use super::*;

    #[track_caller]
    fn expect(expected: Spelling, labels: &str) {
        let others = labels.split('|').map(|it| (it, spelling(it))).filter(|(_, found)| *found != expected);
        assert_eq!(Vec::from_iter(others), []);
    }

    #[test]
    fn a_full_name_is_found_in_any_case_and_order() {
        expect(FullName, "John Smith|Mug (Priya Okonkwo)|PRIYA A. OKONKWO|mug-priya-okonkwo|Smith, Priya|Mrs Okonkwo");
        expect(FullName, "Gift for Ngozi Okonkwo|Yamada Taro|Haruto Suzuki");
        expect(FullName, "Wall Mount - Priya Okonkwo|Santa John Smith");
        expect(FullName, "山田太郎|名入れ 佐藤 直子|纐纈様専用|纐纈 太郎|鈴木 颯馬");
    }

    #[test]
    fn two_unknown_words_may_be_a_name_or_a_brand() {
        expect(
            ProperNouns,
            "Ngozi Okonkwo|Sony Bravia|Mug, Chukwuemeka Adeyemi|mug_ngozi_okonkwo|CUSTOM-NGOZI-OKONKWO",
        );
        expect(ProperNoun, "Nikon Camera|Sony Black|Chef Anton's Cajun Seasoning|Asia/Kuala_Lumpur");
    }

    #[test]
    fn ordinary_labels_name_nobody() {
        expect(Plain, "Espresso Grinder|Dr Pepper|m.room.message|SKU-TSH-BLU|Hong Kong|");
        expect(
            Plain,
            "水玉模様のマグカップ|お子様ランチ|具だくさんスープ|特別仕様|山田錦 純米酒|宮崎 マンゴー|たくさん",
        );
    }

    proptest! {
        #[test]
        fn a_name_is_found_whatever_stands_before_it(before in "\\PC{0,20}") {
            let (english, japanese) = (format!("{before} John Smith"), format!("{before}山田太郎"));
            prop_assert_eq!([spelling(&english), spelling(&japanese)], [FullName; 2]);
        }
    }
}
