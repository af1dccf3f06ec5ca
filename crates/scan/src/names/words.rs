//! Splits a name into words, and compiles the patterns that look for them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_automata::meta::{BuildError, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use unicode_normalization::UnicodeNormalization;

/// The words that names run together, as in `billingpostalcode`.
const PARTS: &str = "access account addr address agent alt api applicant assigned attribute auth author bank bill billing birth \
    browser business buyer by card cell city class client code communication company contact count country created cust customer date day \
    default delivery device display domain email emergency emp employee enabled event family fax file first flag full \
    given group guest has hash holder home host id ip is job key last lead line login mail mailing main manager member membership \
    middle mobile modified name nick no num number of office option order other owner parent passwd password patient pay payment person \
    personal phone photo post postal primary private product profile recipient refresh region remote reset return secondary \
    secret sender session ship shipping source staff state status street student tax tel telephone template text title to token \
    town type updated url user verified work zip";
/// No run of `PARTS` in a real name is longer, in bytes.
const LONGEST_RUN: usize = 40;

static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| PARTS.split(' ').collect());
static CASE_BREAKS: LazyLock<Option<regex::Regex>> =
    LazyLock::new(|| regex::Regex::new("([a-z])([A-Z])|([A-Z])([A-Z][a-z]{2})").ok());

/// In lower case, with one space between words, and without the digits that number columns.
pub(super) fn words(name: &str) -> String {
    let narrow = String::from_iter(name.nfkc()).replace("IPv", "Ipv");
    let spaced = CASE_BREAKS.as_ref().map_or(narrow.as_str().into(), |it| it.replace_all(&narrow, "$1$3 $2$4"));
    let spelt = [("ipv4", "ip"), ("ipv6", "ip"), ("last4", "last four"), ("last_4", "last four")];
    let lower = spelt.iter().fold(spaced.to_lowercase(), |text, (from, to)| text.replace(from, to));
    let words = lower.split(|c: char| !(c.is_alphabetic() || c == '〒')).filter(|word| !word.is_empty());
    Vec::from_iter(words.flat_map(|word| parts(word).unwrap_or_else(|| vec![word]))).join(" ")
}

/// Only a word that is made wholly of known ones is split, so `shipment` holds no `ip`.
fn parts(word: &str) -> Option<Vec<&str>> {
    if word.len() > LONGEST_RUN {
        return None;
    } else if KNOWN.contains(word) || word.strip_suffix('s').is_some_and(|it| it.len() > 3 && KNOWN.contains(it)) {
        return Some(vec![word]);
    }
    let mut splits = (2..word.len()).rev().filter_map(|at| word.split_at_checked(at));
    splits.find_map(|(first, rest)| Some([vec![*KNOWN.get(first)?], parts(rest)?].concat()))
}

/// Unicode's word boundaries are slow, and would not part `顧客` from `name`.
pub(super) fn regex(pattern: &str) -> Result<Regex, Box<BuildError>> {
    // Names are short, so a search for literals would only slow the start of each command.
    let config =
        Regex::config().auto_prefilter(false).onepass(false).dfa(false).which_captures(WhichCaptures::Implicit);
    Regex::builder().configure(config).build(&pattern.replace(r"\b", r"(?-u:\b)")).map_err(Box::new)
}

/// The Latin pattern matches whole words, and a space in it is optional. Japanese has no spaces to go by.
pub(super) fn phrases(latin: &str, japanese: &str) -> String {
    let latin = format!(r"\b(?:{})\b", latin.replace(' ', " ?"));
    if japanese.is_empty() { latin } else { format!("{latin}|{japanese}") }
}
