//! The cells of a copy that a mask has made up.

use bokashi_mask::Mask;
use regex::Regex;

/// Which of a column's cells a mask may have made up, so that they can be someone's by chance.
pub enum MadeUp {
    None,
    Matching(Regex),
    /// Some parts of each, by `scrub`.
    Parts,
    All,
}

impl MadeUp {
    pub fn under(mask: Option<&Mask>) -> MadeUp {
        match mask {
            Some(mask) if mask.scrubs() => MadeUp::Parts,
            Some(Mask::Keep | Mask::Nullify | Mask::Redact | Mask::Partial { .. } | Mask::Email) => MadeUp::None,
            Some(mask @ (Mask::Fake { .. } | Mask::Template(_))) => {
                let pattern = mask.made_up_pattern().and_then(|it| Regex::new(&format!("^(?:{it}) *$")).ok());
                pattern.map_or(MadeUp::All, MadeUp::Matching)
            }
            Some(Mask::Hash { .. } | Mask::Digest { .. }) => {
                Regex::new(r"^[0-9a-f{},\[\]\x22 -]*$").map_or(MadeUp::All, MadeUp::Matching)
            }
            _ => MadeUp::All,
        }
    }

    pub fn covers(&self, cell: &str) -> bool {
        match self {
            MadeUp::None => false,
            MadeUp::Matching(pattern) => pattern.is_match(cell),
            MadeUp::Parts | MadeUp::All => true,
        }
    }
}
