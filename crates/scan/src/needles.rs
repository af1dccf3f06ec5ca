//! The raw values to look for, and how much a match of each kind proves.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use chrono::{Datelike, NaiveDate};
use foldhash::fast;
use unicode_normalization::UnicodeNormalization;

use crate::codes::is_plain_phrase;

/// In bytes. Of a longer value, the beginning is looked for.
pub(crate) const SHORTEST: usize = 4;
pub(crate) const LONGEST: usize = 127;
/// A value that more rows have is a category, or a default.
const MOST_ROWS: usize = 3;
/// So many different words or numbers are no accident; or the smaller count, if that is half of their column's.
const MANY: [usize; 2] = [20, 8];
/// Of two lists of names with this many pairs, one pair may well be namesakes.
const PAIRS_FOR_A_NAMESAKE: usize = 100_000;
/// Numbers or dates that fill more than one part in so many of their range would match any others.
const SPARSEST: f64 = 20.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Weight {
    /// An email address, a phone number or the like. One is enough, wherever it stands.
    Telling,
    FullName,
    /// It counts in a short text, where most of the column matches.
    Word,
    /// It counts as a whole cell, where nearly all of the column matches.
    Number,
    /// It neither proves a copy nor speaks against one.
    Common,
}

/// What is known of a tagged column besides its values.
#[derive(Clone, Copy, Default)]
pub struct Nature {
    /// People's own, or their logins.
    pub holds_names: bool,
    /// Whether a mask makes up values that could be someone's.
    pub is_faked: bool,
}

/// It keeps only digests, by a key of its own.
#[derive(Default)]
pub struct Needles {
    hasher: RandomState,
    /// By source.
    sources: BTreeMap<usize, Vec<(u64, Weight)>>,
    /// By their first bytes, a bit for each length.
    lengths: HashMap<[u8; SHORTEST], u128, fast::RandomState>,
}

/// The same, ready for look-ups.
pub struct Index {
    hasher: RandomState,
    sorted: Vec<(u64, u32, Weight)>,
    /// By source, how many of its values could prove something.
    counts: BTreeMap<usize, usize>,
    lengths: HashMap<[u8; SHORTEST], u128, fast::RandomState>,
}

pub(crate) fn folded(cell: &str) -> String {
    let text = cell.trim();
    if is_normal(text) { text.to_ascii_lowercase() } else { text.nfkc().flat_map(char::to_lowercase).collect() }
}

/// Whether it has only ASCII, kana and the usual kanji, which have no other form.
pub(crate) fn is_normal(text: &str) -> bool {
    let is_plain = |c| matches!(c, '\0'..='\x7f' | 'ぁ'..='ゖ' | 'ァ'..='ー' | '\u{4e00}'..='\u{9fff}');
    text.is_ascii() || text.chars().all(is_plain)
}

/// Where a value may begin or end. Japanese and Chinese have no spaces, so there it is anywhere.
pub(crate) fn is_boundary(text: &str, at: usize) -> bool {
    let is_letter = |c: char| c < '\u{2e80}' && c.is_alphabetic();
    text.split_at_checked(at).is_some_and(|(before, after)| match (before.chars().next_back(), after.chars().next()) {
        (Some(one), Some(next)) => !(is_letter(one) && is_letter(next) || one.is_numeric() && next.is_numeric()),
        _ => true,
    })
}

/// As much of a value as is looked for.
pub(crate) fn beginning(text: &str) -> Option<&str> {
    (SHORTEST..=text.len().min(LONGEST)).rev().find(|&end| is_boundary(text, end)).map(|end| &text[..end])
}

/// `1@example.com` is not in `shop1@example.com`, nor `ann@` in `jo.ann@`.
pub(crate) fn is_inside_address(text: &str, start: usize, part: &str) -> bool {
    part.contains('@') && text[..start].trim_end_matches(['.', '+']).ends_with(|c: char| c.is_ascii_alphabetic())
}

fn is_address(word: &str) -> bool {
    let is_mailbox = |mailbox: &str| mailbox.ends_with(char::is_alphanumeric);
    word.split_once('@').is_some_and(|(mailbox, domain)| is_mailbox(mailbox) && domain.contains(['.', ':']))
}

/// Those inside a text, an array or a document.
pub(crate) fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"@._+-'".contains(c));
    words.map(|word| word.trim_matches(['.', '\''])).filter(move |word| is_address(word) && *word != text)
}

/// Its digits, if it has nothing else but what separates them.
pub(crate) fn digits(text: &str) -> Option<String> {
    text.chars()
        .all(|c| c.is_ascii_digit() || " +-./()".contains(c))
        .then(|| text.chars().filter(char::is_ascii_digit).collect())
}

/// A Japanese name is often written without its space.
pub(crate) fn unspaced(text: &str) -> Option<String> {
    (text.contains(' ') && text.chars().all(|c| c == ' ' || c >= '\u{2e80}')).then(|| text.replace(' ', ""))
}

/// With its place on a scale, for a number or a date. `None` for a value that anything could hold.
pub(crate) fn weigh(text: &str, Nature { holds_names, is_faked }: Nature) -> Option<(Weight, Option<f64>)> {
    let (length, words) = (text.chars().count(), text.split_whitespace().count());
    let is_varied = is_varied(text);
    if let Some(day) = text.get(..10).filter(|it| it.as_bytes()[4] == b'-').and_then(|it| it.parse::<NaiveDate>().ok())
    {
        let is_midnight = !text[10..].contains(|c| ('1'..='9').contains(&c));
        return Some((Weight::Number, is_midnight.then(|| day.num_days_from_ce().into())));
    }
    if let Some(digits) = digits(text) {
        let is_quantity = text.parse::<f64>().is_ok() && !text.starts_with('+') && !text.starts_with('0');
        let is_telling = if is_quantity {
            digits.len() >= 12 && !text.contains('.')
        } else {
            digits.len() >= 9 && !text.starts_with("0.")
        };
        return match digits.trim_matches('0').len() {
            ..4 => None,
            _ if digits.len() < 6 => None,
            7.. if is_telling && is_varied && !is_faked && !is_moment(&digits) => Some((Weight::Telling, None)),
            _ => Some((Weight::Number, digits.parse().ok())),
        };
    }
    let is_wide = text.chars().any(|c| c >= '\u{2e80}');
    let weight = match () {
        () if is_address(text) => Weight::Telling,
        () if is_faked || !is_varied => Weight::Word,
        () if length >= 8 && text.chars().filter(char::is_ascii_digit).count() >= 3 => Weight::Telling,
        () if holds_names && !is_wide && words > 1 && is_plain_phrase(text) => Weight::Word,
        () if holds_names && (is_wide || (words > 1 && length >= 7) || is_rare_login(text)) => Weight::FullName,
        () if length >= 24 || (length >= 12 && (is_wide || text.starts_with(char::is_numeric))) => Weight::FullName,
        () => Weight::Word,
    };
    Some((weight, None))
}

/// Whether its beginning has four different letters or digits.
fn is_varied(text: &str) -> bool {
    let mut seen = [None; 3];
    let mut is_fourth = |c| match seen.iter_mut().find(|it| it.is_none_or(|it| it == c)) {
        Some(place) => {
            *place = Some(c);
            false
        }
        None => true,
    };
    text.chars().take(32).any(|c| c.is_alphanumeric() && is_fourth(c))
}

/// Such as `kwame_kowalczyk`. Those of programs and offices are also among an application's own words.
fn is_rare_login(text: &str) -> bool {
    let common =
        "admin system bot api test guest user service support anonym moderat default deleted unknown root import";
    let shortest = if text.contains(['_', '.']) { 8 } else { 12 };
    text.len() >= shortest && !common.split(' ').any(|it| text.contains(it))
}

/// Milliseconds since 1970 have 13 digits, and may be in any table.
fn is_moment(digits: &str) -> bool {
    digits.len() == 13 && digits.starts_with('1')
}

impl Needles {
    /// They take the place of any that the source had.
    pub fn set<'a>(&mut self, source: usize, cells: impl Iterator<Item = &'a str>, nature: Nature) {
        let mut counts: HashMap<String, usize, fast::RandomState> = HashMap::default();
        cells.map(folded).filter(|text| !text.is_empty()).for_each(|text| *counts.entry(text).or_default() += 1);
        let rows: usize = counts.values().sum();
        let weighed =
            Vec::from_iter(counts.iter().filter_map(|(text, count)| Some((text, *count, weigh(text, nature)?))));
        let mut places = Vec::from_iter(weighed.iter().filter_map(|(.., (_, place))| *place));
        places.sort_by(f64::total_cmp);
        let range = places.last().zip(places.first()).map_or(0.0, |(last, first)| last - first);
        // A sample of a long series has runs of neighbours, with much room between the runs.
        let neighbours = places.windows(2).filter(|pair| pair[1] - pair[0] == 1.0).count();
        let is_dense = range < places.len() as f64 * SPARSEST || neighbours * 2 > places.len();
        // Countries, ranks and the like are also in tables that list them.
        let is_category = !nature.holds_names && counts.len() * 2 < rows;

        let mut needles = Vec::new();
        for &(text, count, (weight, place)) in &weighed {
            let weight = match weight {
                Weight::Telling if count <= MOST_ROWS || is_address(text) || digits(text).is_some() => weight,
                Weight::Telling | Weight::FullName if count * 100 < rows => weight,
                _ if count > MOST_ROWS || (is_dense && place.is_some()) => Weight::Common,
                Weight::Word | Weight::Number if is_category => Weight::Common,
                _ => weight,
            };
            needles.extend(self.needle(text, weight));
            needles.extend(addresses(text).filter_map(|address| self.needle(address, Weight::Telling)));
            needles.extend(unspaced(text).and_then(|name| self.needle(&name, weight)));
            // A number is often stored without its separators.
            let bare = digits(text).filter(|bare| weight == Weight::Telling && bare != text);
            needles.extend(bare.and_then(|bare| self.needle(&bare, weigh(&bare, nature)?.0)));
        }
        needles.shrink_to_fit();
        self.sources.insert(source, needles);
    }

    /// An empty one for another thread to fill, which `absorb` then takes.
    pub fn sibling(&self) -> Needles {
        Needles { hasher: self.hasher.clone(), ..Needles::default() }
    }

    pub fn absorb(&mut self, sibling: Needles) {
        self.sources.extend(sibling.sources);
        sibling.lengths.into_iter().for_each(|(start, lengths)| *self.lengths.entry(start).or_default() |= lengths);
    }

    fn needle(&mut self, text: &str, weight: Weight) -> Option<(u64, Weight)> {
        let text = beginning(text)?;
        *self.lengths.entry(*text.as_bytes().first_chunk()?).or_default() |= 1 << text.len();
        Some((self.hasher.hash_one(text), weight))
    }

    pub fn index(self) -> Index {
        let proving = |all: &[(u64, Weight)]| all.iter().filter(|(_, weight)| *weight != Weight::Common).count();
        let counts = self.sources.iter().map(|(source, all)| (*source, proving(all))).collect();
        let mut sorted = Vec::with_capacity(self.sources.values().map(Vec::len).sum());
        for (source, all) in self.sources {
            sorted.extend(all.into_iter().map(|(digest, weight)| (digest, source as u32, weight)));
        }
        sorted.sort_unstable();
        Index { hasher: self.hasher, sorted, counts, lengths: self.lengths }
    }
}

/// What a column has of one source.
#[derive(Default)]
struct Matches {
    needles: HashSet<(u64, Weight)>,
    /// How many of its different cells match, and the last that did.
    cells: usize,
    last: Option<usize>,
}

impl Index {
    /// How many values could prove something.
    pub fn count(&self) -> usize {
        self.counts.values().sum()
    }

    /// The sources of which a column has more values than chance would give it, with how many it has.
    pub fn sources_in<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Vec<(usize, usize)> {
        let cells = HashSet::<&str, fast::RandomState>::from_iter(cells.filter(|cell| !cell.is_empty()));
        let mut found: BTreeMap<usize, Matches> = BTreeMap::new();
        for (at, cell) in cells.iter().enumerate() {
            self.find(&folded(cell), |&(digest, source, weight)| {
                let matches = found.entry(source as usize).or_default();
                matches.needles.extend((weight != Weight::Common).then_some((digest, weight)));
                matches.cells += usize::from(matches.last.replace(at) != Some(at));
            });
        }
        found.retain(|source, matches| {
            let (own, count) =
                (self.counts[source], |weight| matches.needles.iter().filter(|it| it.1 == weight).count());
            let is_many = |count: usize| count >= MANY[0] || (count >= MANY[1] && count * 2 >= own);
            let namesakes = (own * cells.len() / PAIRS_FOR_A_NAMESAKE).min(1 + cells.len() / 10);
            count(Weight::Telling) > 0
                || count(Weight::FullName) > namesakes
                || (is_many(count(Weight::Word)) && matches.cells * 2 >= cells.len())
                || (is_many(count(Weight::Number)) && matches.cells * 5 >= cells.len() * 4)
        });
        found.into_iter().map(|(source, matches)| (source, matches.needles.len())).collect()
    }

    fn find(&self, text: &str, mut note: impl FnMut(&(u64, u32, Weight))) {
        let is_short = text.len() < LONGEST && text.split_whitespace().nth(3).is_none();
        for start in (0..text.len()).filter(|&start| is_boundary(text, start)) {
            let mut lengths =
                text.as_bytes()[start..].first_chunk().and_then(|it| self.lengths.get(it)).copied().unwrap_or(0);
            while lengths != 0 {
                let end = start + lengths.trailing_zeros() as usize;
                lengths &= lengths - 1;
                let Some(part) = text.get(start..end).filter(|_| is_boundary(text, end)) else { continue };
                if is_inside_address(text, start, part) {
                    continue;
                }
                let digest = self.hasher.hash_one(part);
                let alike = self.sorted[self.sorted.partition_point(|it| it.0 < digest)..].iter();
                let counts = |(.., weight): &&(u64, u32, Weight)| match weight {
                    Weight::Telling | Weight::FullName => true,
                    Weight::Word | Weight::Common => is_short,
                    Weight::Number => part.len() == text.len(),
                };
                alike.take_while(|it| it.0 == digest).filter(counts).for_each(&mut note);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Nature, Needles};

    const NAMES: Nature = Nature { holds_names: true, is_faked: false };

    fn is_found(source: &[impl AsRef<str>], nature: Nature, column: &[impl AsRef<str>]) -> bool {
        let mut needles = Needles::default();
        needles.set(0, source.iter().map(AsRef::as_ref), nature);
        !needles.index().sources_in(column.iter().map(AsRef::as_ref)).is_empty()
    }

    fn made(count: u32, value: impl Fn(u32) -> String) -> Vec<String> {
        (0..count).map(value).collect()
    }

    #[test]
    fn one_telling_value_is_found_in_any_spelling() {
        for (raw, cell) in [
            ("Ann@Example.com", "wrote to <ANN@EXAMPLE.COM>."),
            ("ann@example.com", "7ann@example.com"),
            ("ann@example.com", "宛先はａｎｎ＠ｅｘａｍｐｌｅ．ｃｏｍです"),
            (r#"{"to": ["ann@example.com"]}"#, "ann@example.com"),
            ("090-1234-5678", "tel:09012345678"),
            ("4111111111111234", "card 4111111111111234"),
            ("Ann Okonkwo", "rang ann okonkwo about the biopsy"),
            ("見本 花子", "本日見本 花子様より"),
            ("12 Baker Street", "deliver to 12 Baker Street, London"),
        ] {
            assert!(is_found(&[raw], NAMES, &[cell, "other"]), "{raw}");
        }
    }

    #[test]
    fn what_any_table_could_hold_is_not() {
        for (raw, cell) in [
            ("ann@example.com", "joann@example.com"),
            ("ann@example.com", "jo.ann@example.com"),
            ("ann@example.com", "*****@example.com"),
            ("Brown", "Brown"),
            ("New York", "New York"),
            ("東京都", "東京都"),
            ("true", "true"),
            ("42", "42"),
            ("1700000123", "1700000123"),
            ("1988-04-12", "1988-04-12"),
            ("000-0000-0000", "000-0000-0000"),
            ("0.123456789012", "0.123456789012"),
        ] {
            assert!(!is_found(&[raw], Nature::default(), &[cell]), "{raw}");
        }
        assert!(!is_found(&["Ann Okonkwo"], Nature { is_faked: true, ..NAMES }, &["Ann Okonkwo"]));
    }

    #[test]
    fn words_and_numbers_count_only_as_a_column() {
        let word = |n: u32| format!("name{}{}", char::from(b'a' + (n % 26) as u8), char::from(b'a' + (n / 26) as u8));
        let names = made(100, word);
        assert!(is_found(&names, NAMES, &made(30, |n| format!("{n}:{}", word(n).to_uppercase()))));
        assert!(!is_found(&names, NAMES, &made(6, word)));
        assert!(!is_found(&names, NAMES, &made(600, word)));
        assert!(!is_found(&names, NAMES, &made(30, |n| format!("a page about {} and more", word(n)))));
        assert!(!is_found(&made(300, |n| word(n % 100)), Nature::default(), &names));

        let (sparse, dense) =
            (made(50, |n| (312_457 + n * 7_919).to_string()), made(50, |n| (312_457 + n).to_string()));
        assert!(is_found(&sparse, NAMES, &sparse) && !is_found(&dense, NAMES, &dense));
        let born = made(40, |n| format!("{}-03-{}", 1950 + n, 10 + n % 9));
        assert!(is_found(&born, NAMES, &born));
        assert!(!is_found(&born, NAMES, &made(360, |n| format!("{}-03-{}", 1950 + n / 9, 10 + n % 9))));
    }
}
