//! How to tell that a file was exported through the masks.

use std::collections::BTreeMap;

use bokashi_mask::Mask;
use serde::{Deserialize, Serialize};

use crate::{Class, Load, Name, Policy};

/// A shorter digest is too like a raw code.
const SHORTEST_DIGEST: u32 = 8;
/// A raw number is never so long.
const LONGER_THAN_NUMBERS: u32 = 20;
/// What `scrub` puts in brackets.
const PLACEHOLDERS: &str = "name|email|phone|address|postal_code|birth_date|id_number|card_number|bank_account\
    |ip_address|credential|username|url|masked";

/// Regular expressions, in the syntax that POSIX and Rust share, that must match a whole value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MaskedValuePatterns {
    /// For a cell of a text column, as it is written. One such cell is enough.
    pub cell: Vec<String>,
    /// Whether an engine may refuse a change without knowing that it is a mask's result.
    #[serde(skip)]
    pub is_inexact: bool,
}

impl MaskedValuePatterns {
    pub fn of(policy: &Policy, class: Class) -> MaskedValuePatterns {
        // These are nobody's data, in whichever column.
        let mut signs =
            MaskedValuePatterns { cell: vec![r"\*{3}MASKED\*{3}".into(), r"\*{5}@.*".into()], is_inexact: false };
        if class.is_personal() {
            policy
                .masked_tiers()
                .for_each(|tier| signs.absorb(&MaskedValuePatterns::of_mask(policy.mask_for(class, tier))));
        }
        signs
    }

    /// Of each personal column that the load does not exempt.
    pub fn by_column(
        policy: &Policy,
        rules: &Load,
        columns: &[Name],
        classes: &[Class],
    ) -> BTreeMap<String, MaskedValuePatterns> {
        let personal =
            columns.iter().zip(classes).filter(|(it, class)| class.is_personal() && !rules.lets_look_masked(it));
        personal.map(|(column, class)| (column.to_string(), MaskedValuePatterns::of(policy, *class))).collect()
    }

    pub fn of_mask(mask: &Mask) -> MaskedValuePatterns {
        let cell = match mask {
            // A narrow column cuts the text short.
            Mask::Redact => vec![r"\*{3}(M[ASKED]*\**)?".into()],
            // Other tools hash addresses, and no address is a digest.
            Mask::Email => vec![r"\*{5}".into(), "[0-9a-fA-F]{32}|[0-9a-fA-F]{40}|[0-9a-fA-F]{64}".into()],
            Mask::Partial { first, last, with } if !with.chars().all(char::is_alphanumeric) => {
                let (first, last, with) = (first.min(&255), last.min(&255), escaped(with));
                vec![format!(".{{{first}}}{with}.{{{last}}}|{with}")]
            }
            Mask::Hash { length, .. } | Mask::Digest { length, .. } if *length >= SHORTEST_DIGEST => {
                vec![digest(*length)]
            }
            _ if mask.scrubs() => vec![format!(r".*\[({PLACEHOLDERS})\].*")],
            _ => Vec::new(),
        };
        MaskedValuePatterns { cell, is_inexact: mask.scrubs() || mask.branches().iter().any(scrambles) }
    }

    pub fn absorb(&mut self, other: &MaskedValuePatterns) {
        self.cell.extend(other.cell.iter().cloned());
        self.cell.sort();
        self.cell.dedup();
        self.is_inexact |= other.is_inexact;
    }
}

fn scrambles(mask: &Mask) -> bool {
    match mask {
        Mask::Json { paths, .. } => paths.iter().any(|(_, mask)| scrambles(mask)),
        mask => matches!(mask, Mask::Scramble { .. }),
    }
}

fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A short one must have a letter, or a phone number could pass for it.
fn digest(length: u32) -> String {
    let with_first_letter_at = |at: u32| format!("[0-9]{{{at}}}[a-f][0-9a-f]{{{}}}", length - at - 1);
    match length >= LONGER_THAN_NUMBERS {
        true => format!("[0-9a-f]{{{length}}}"),
        false => Vec::from_iter((0..length).map(with_first_letter_at)).join("|"),
    }
}
