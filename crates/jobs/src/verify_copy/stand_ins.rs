//! What `scrub` may have put into a text. A fake that it wrote there can be another real person's name by chance.

use std::collections::BTreeSet;
use std::ops::Range;

use bokashi_mask::Mask;
use bokashi_scan::information;
use bokashi_scan::prose::is_left_alone;
use regex::Regex;

use super::hunt::Tagged;
use super::pairs::Pairs;

/// In bytes. A longer match may be only the beginning of a value, such as a template's.
const LONGEST: usize = 100;
/// A scrambled value is taken for chance unless that is less likely than one in a hundred.
const SPARE_BITS: f64 = 7.0;

pub struct StandIns {
    fakes: Vec<Regex>,
    /// A value with less information may be what `scramble` or `permute` made of another.
    guessable_bits: f64,
    /// The same for a part of a name.
    guessable_name_bits: f64,
    /// It has every word of every fake and constant, in lower case. `scrub` may write only a piece of one.
    vocabulary: String,
}

pub fn innermost(mask: &Mask) -> Vec<&Mask> {
    match mask {
        Mask::Json { paths, .. } => paths.iter().map(|(_, it)| it).collect(),
        Mask::When { branches, .. } => branches.iter().flat_map(innermost).collect(),
        mask => vec![mask],
    }
}

impl StandIns {
    pub fn of(pairs: &Pairs, tagged: &[Tagged]) -> StandIns {
        let (mut patterns, mut shuffled, mut shuffled_words) = (BTreeSet::new(), 0.0, 0.0);
        for column in tagged {
            let masks = pairs.mask(column.id).map(innermost).unwrap_or_default();
            let is_shuffled = masks.iter().any(|it| matches!(it, Mask::Scramble { .. } | Mask::Permute));
            shuffled += if is_shuffled { column.rare as f64 } else { 0.0 };
            let is_scrambled = masks.iter().any(|it| matches!(it, Mask::Scramble { .. }));
            shuffled_words += if is_scrambled { column.sampled.filled as f64 } else { 0.0 };
        }
        let columns = pairs.source_tables().flat_map(|table| {
            (0..pairs.survey.catalog.tables[table].columns.len())
                .map(move |column| bokashi_policy::ColumnId { table, column })
        });
        for mask in columns.filter_map(|id| pairs.mask(id)).flat_map(innermost) {
            patterns.extend(mask.made_up_pattern());
            match mask {
                Mask::Constant(text) => _ = patterns.insert(regex::escape(text)),
                Mask::Partial { first, last, with } if !with.is_empty() => {
                    patterns.insert(format!(".{{0,{first}}}{}.{{0,{last}}}", regex::escape(with)));
                }
                _ => {}
            }
            // Either half of a fake name may stand alone.
            if let Mask::Fake { kind, .. } = mask
                && let Some(language) = kind.strip_suffix(".name")
            {
                let half = |half| Mask::Fake { kind: format!("{language}.{half}_name"), by: None }.made_up_pattern();
                patterns.extend(["given", "family"].into_iter().filter_map(half));
            }
        }
        let names = tagged.iter().filter(|it| it.names.is_some()).map(|it| it.sampled.distinct() as f64).sum::<f64>();
        StandIns {
            vocabulary: Vec::from_iter(patterns.iter().map(|it| it.to_lowercase())).join("\n"),
            guessable_name_bits: f64::log2(shuffled_words * names) + SPARE_BITS,
            fakes: patterns.iter().filter_map(|it| Regex::new(&format!("(?i){it}")).ok()).collect(),
            // Each of those values may be mentioned, and may hit on each other.
            guessable_bits: if shuffled > 0.0 { 2.0 * f64::log2(shuffled) + SPARE_BITS } else { 0.0 },
        }
    }

    /// For each byte of the text, whether it is part of a fake.
    pub fn in_text(&self, text: &str) -> Vec<bool> {
        let mut is_fake = vec![false; text.len()];
        self.fakes.iter().flat_map(|it| it.find_iter(text)).for_each(|it| is_fake[it.range()].fill(true));
        is_fake
    }

    pub fn cover(&self, (text, is_fake): (&str, &[bool]), part: Range<usize>) -> bool {
        let value = &text[part.clone()];
        is_all_fake(value, &is_fake[part])
            || value.len() > LONGEST
            || information(value) < self.guessable_bits
            || is_left_alone(value)
    }

    /// Likewise, for a part of a name.
    pub fn cover_name(&self, (text, is_fake): (&str, &[bool]), part: Range<usize>) -> bool {
        let name = &text[part.clone()];
        is_all_fake(name, &is_fake[part])
            || information(name) < self.guessable_name_bits
            || self.vocabulary.contains(&name.to_lowercase())
    }
}

fn is_all_fake(value: &str, is_fake: &[bool]) -> bool {
    value.char_indices().all(|(at, c)| is_fake[at] || !c.is_alphanumeric())
}
