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
}

fn innermost(mask: &Mask) -> Vec<&Mask> {
    match mask {
        Mask::Json { paths, .. } => paths.iter().map(|(_, it)| it).collect(),
        mask => mask.branches().iter().collect(),
    }
}

impl StandIns {
    pub fn of(pairs: &Pairs, tagged: &[Tagged]) -> StandIns {
        let (mut patterns, mut shuffled) = (BTreeSet::new(), 0.0);
        for column in tagged {
            let masks = pairs.mask(column.id).map(innermost).unwrap_or_default();
            let is_shuffled = masks.iter().any(|it| matches!(it, Mask::Scramble { .. } | Mask::Permute));
            shuffled += if is_shuffled { column.rare as f64 } else { 0.0 };
        }
        let columns = pairs.source_tables().flat_map(|table| {
            (0..pairs.survey.catalog.tables[table].columns.len())
                .map(move |column| bokashi_policy::ColumnId { table, column })
        });
        for mask in columns.filter_map(|id| pairs.mask(id)).flat_map(innermost) {
            patterns.extend(mask.made_up_pattern());
            // Either half of a fake name may stand alone.
            if let Mask::Fake { kind, .. } = mask
                && let Some(language) = kind.strip_suffix(".name")
            {
                let half = |half| Mask::Fake { kind: format!("{language}.{half}_name"), by: None }.made_up_pattern();
                patterns.extend(["given", "family"].into_iter().filter_map(half));
            }
        }
        StandIns {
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
        value.char_indices().all(|(at, c)| is_fake[part.start + at] || !c.is_alphanumeric())
            || value.len() > LONGEST
            || information(value) < self.guessable_bits
            || is_left_alone(value)
    }
}
