//! A given or a family name that stands alone in a text. Strangers and things have such names too, so a match must be
//! more than chance.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Mutex;

use bokashi_connector::copy::origin_of_names;
use bokashi_connector::locked;
use bokashi_mask::{Mask, Type};
use bokashi_policy::ColumnId;
use bokashi_scan::Sieve;
use bokashi_scan::prose::{Origin, mentions};

use super::hunt::Tagged;
use super::pairs::Pairs;
use super::stand_ins::{StandIns, innermost};

/// A column keeps so many different names. More would change no verdict, and they are a fair sample.
const MOST_NAMES: usize = 10_000;
/// About so many uncommon names are in use, which gives the chance that a stranger has one of the source's.
const NAMES_IN_USE: f64 = 100_000.0;
/// The logarithm of the odds against chance, by Chernoff's bound, from which matches count.
const ODDS: f64 = 3.0;
/// So many matches count in a source of any size, if they are most of the people whom a column names.
const MANY: usize = 20;

/// The search in one column of the copy.
pub struct LoneNames {
    /// Whether `scrub` has read all of each text. It replaces the source's names whoever is meant, so one is enough.
    is_scrubbed: bool,
    has_stand_ins: bool,
    /// A scrubbed text is cut to it, and a part of a word may be someone's name.
    width: Option<u32>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The digests of the names that count.
    people: HashSet<u64>,
    /// Those that may be the source's.
    candidates: HashSet<u64>,
}

/// How to part the values of a source's column, if they are names.
pub fn origin(pairs: &Pairs, id: ColumnId, name: &str) -> Option<Origin> {
    let class = pairs.survey.classification.of(id);
    origin_of_names(pairs.mask(id)?, name, class.tag().and_then(|_| pairs.survey.policy.label(class)))
}

/// Whether a half of what it gives can be a half of the name.
fn keeps_ends(mask: &Mask) -> bool {
    innermost(mask).into_iter().any(|it| match it {
        Mask::Partial { first, last, .. } | Mask::Scramble { first, last, .. } => *first > 0 || *last > 0,
        _ => false,
    })
}

impl LoneNames {
    /// `None` unless the column holds the source's own text.
    pub fn of(pairs: &Pairs, id: ColumnId) -> Option<LoneNames> {
        let Some(origin) = pairs.origin(id) else {
            return (!pairs.infos[id.table].is_materialized).then(|| LoneNames::under(&Mask::Keep, None));
        };
        let mask = pairs.mask(origin).filter(|it| **it == Mask::Keep || it.scrubs())?;
        let width = match pairs.source.columns(origin.table).get(origin.column)?.ty.element() {
            Type::Text { width, .. } => width.filter(|_| mask.scrubs()),
            _ => None,
        };
        Some(LoneNames::under(mask, width))
    }

    fn under(mask: &Mask, width: Option<u32>) -> LoneNames {
        let is_scrubbed = mask.branches().iter().all(|it| matches!(it, Mask::Scrub(_) | Mask::Nullify | Mask::Redact));
        LoneNames { is_scrubbed, has_stand_ins: mask.scrubs(), width, seen: Mutex::default() }
    }

    pub fn search<'a>(&self, cells: impl Iterator<Item = &'a str>, sieve: &Sieve, stand_ins: Option<&StandIns>) {
        if locked(&self.seen).people.len() >= MOST_NAMES {
            return;
        }
        // Nothing shows a lone word to be a person's name.
        let is_prose = |cell: &str| cell.bytes().any(|it| it >= b'A') && (cell.contains(' ') || !cell.is_ascii());
        let mut found = Vec::new();
        for cell in cells.filter(|cell| self.is_scrubbed || is_prose(cell)) {
            let is_cut = self.width.is_some_and(|width| cell.chars().count() >= width as usize);
            let fakes = OnceCell::new();
            for mention in mentions(cell).into_iter().filter(|it| !(is_cut && it.span.end == cell.len())) {
                let is_candidate = sieve.may_have(mention.digest);
                let is_made_up = |all: &StandIns| {
                    all.cover_name((cell, fakes.get_or_init(|| all.in_text(cell))), mention.span.clone())
                };
                if (if self.is_scrubbed { is_candidate } else { mention.is_person })
                    && !stand_ins.filter(|_| self.has_stand_ins).is_some_and(is_made_up)
                {
                    found.push((mention.digest, is_candidate));
                }
            }
        }
        let mut seen = locked(&self.seen);
        for (digest, is_candidate) in found {
            if seen.people.len() < MOST_NAMES {
                seen.people.insert(digest);
                seen.candidates.extend(is_candidate.then_some(digest));
            }
        }
    }

    pub fn candidates(&self) -> Vec<u64> {
        locked(&self.seen).candidates.iter().copied().collect()
    }

    /// How many of these parts of a source's names it has, unless chance explains them.
    pub fn finds(&self, pairs: &Pairs, source: &Tagged, parts: &HashSet<u64>) -> Option<usize> {
        let seen = locked(&self.seen);
        let (shared, people) = (seen.candidates.intersection(parts).count(), seen.people.len());
        if shared == 0 || (self.has_stand_ins && pairs.mask(source.id).is_some_and(keeps_ends)) {
            return None;
        }
        let (hits, chance) = (shared as f64, f64::min(source.sampled.distinct() as f64 / NAMES_IN_USE, 1.0));
        let expected = chance * people as f64;
        let is_beyond_chance = hits > expected && hits * (hits / expected).ln() - hits + expected > ODDS;
        (self.is_scrubbed || is_beyond_chance || (shared >= MANY && shared * 2 > people)).then_some(shared)
    }
}
