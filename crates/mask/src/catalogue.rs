//! The masks that a policy can name.

use std::fmt;

use crate::{Decimal, Dialect, JsonPath, Predicate, Scrub};

/// A mask and its options. `docs/masks.md` defines each.
#[derive(Debug, Clone, PartialEq)]
pub enum Mask {
    Keep,
    Nullify,
    Redact,
    /// The value as written; each column reads it as its own type.
    Constant(String),
    Partial {
        first: u32,
        last: u32,
        with: String,
    },
    Email,
    Hash {
        length: u32,
        fold: bool,
    },
    Permute,
    Digest {
        algorithm: Algorithm,
        length: u32,
    },
    Truncate(Unit),
    Bucket(Decimal),
    Shift {
        days: u32,
        by: Option<String>,
    },
    Fake {
        kind: String,
        by: Option<String>,
    },
    Template(String),
    Scramble {
        first: u32,
        last: u32,
        /// It stays on the values that have it. It may be empty.
        ending: String,
    },
    Scrub(Scrub),
    /// The first branch where the condition holds, and else the second.
    When {
        condition: Predicate,
        branches: Box<[Mask; 2]>,
    },
    Json {
        paths: Vec<(JsonPath, Mask)>,
        keep_rest: bool,
    },
    Sql {
        default: Option<String>,
        dialects: Vec<(Dialect, String)>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Sha256,
    Sha1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Year,
    Month,
    Day,
}

impl Algorithm {
    pub fn digits(self) -> u32 {
        match self {
            Algorithm::Sha256 => 64,
            Algorithm::Sha1 => 40,
        }
    }
}

impl Unit {
    pub const ALL: [Unit; 3] = [Unit::Year, Unit::Month, Unit::Day];

    pub fn name(self) -> &'static str {
        match self {
            Unit::Year => "year",
            Unit::Month => "month",
            Unit::Day => "day",
        }
    }
}

impl Mask {
    /// Half of the digest: dropping the rest rules out length extension.
    pub const HASH_DIGITS: u32 = 32;
    pub const PARTIAL_FILLER: &str = "****";

    pub fn name(&self) -> &'static str {
        match self {
            Mask::Keep => "keep",
            Mask::Nullify => "nullify",
            Mask::Redact => "redact",
            Mask::Constant(_) => "constant",
            Mask::Partial { .. } => "partial",
            Mask::Email => "email",
            Mask::Hash { .. } => "hash",
            Mask::Permute => "permute",
            Mask::Digest { algorithm: Algorithm::Sha256, .. } => "sha256",
            Mask::Digest { algorithm: Algorithm::Sha1, .. } => "sha1",
            Mask::Truncate(_) => "truncate",
            Mask::Bucket(_) => "bucket",
            Mask::Shift { .. } => "shift",
            Mask::Fake { .. } => "fake",
            Mask::Template(_) => "template",
            Mask::Scramble { .. } => "scramble",
            Mask::Scrub(_) => "scrub",
            Mask::When { .. } => "when",
            Mask::Json { .. } => "json",
            Mask::Sql { .. } => "sql",
        }
    }

    /// The other column of the row that the mask reads.
    pub fn by(&self) -> Option<&str> {
        match self {
            Mask::Shift { by, .. } | Mask::Fake { by, .. } => by.as_deref(),
            _ => None,
        }
    }

    /// The same mask, with this exact name for the other column that it reads.
    pub fn reading(&self, column: &str) -> Mask {
        let mut mask = self.clone();
        if let Mask::Shift { by: Some(by), .. } | Mask::Fake { by: Some(by), .. } = &mut mask {
            *by = format!("`{column}`");
        }
        mask
    }

    pub fn is_keyed(&self) -> bool {
        match self {
            Mask::Hash { .. } | Mask::Permute | Mask::Shift { .. } | Mask::Fake { .. } => true,
            Mask::Template(_) | Mask::Scramble { .. } => true,
            Mask::When { branches, .. } => branches.iter().any(Mask::is_keyed),
            Mask::Json { paths, .. } => paths.iter().any(|(_, mask)| mask.is_keyed()),
            _ => false,
        }
    }

    /// False for those that run only where rows pass through bokashi.
    pub fn has_sql(&self) -> bool {
        !matches!(self, Mask::Json { .. } | Mask::Scramble { .. } | Mask::Scrub(_) | Mask::When { .. })
    }

    /// The masks that a value may get.
    pub fn branches(&self) -> &[Mask] {
        if let Mask::When { branches, .. } = self { &branches[..] } else { std::slice::from_ref(self) }
    }

    pub fn is_digest(&self) -> bool {
        matches!(self, Mask::Hash { .. } | Mask::Digest { .. })
    }

    /// Whether a value that is not NULL can become NULL.
    pub fn can_nullify(&self) -> bool {
        self.branches().contains(&Mask::Nullify) || self.by().is_some()
    }

    fn options(&self) -> Vec<String> {
        let mut options = Vec::new();
        let mut add = |differs: bool, option: String| options.extend(differs.then_some(option));
        match self {
            Mask::Keep | Mask::Nullify | Mask::Redact | Mask::Email | Mask::Permute | Mask::Sql { .. } => {}
            Mask::Scrub(scrub) => scrub.model.iter().for_each(|model| add(true, format!("model {model}"))),
            Mask::When { condition, branches } => {
                add(true, format!("{condition}: {}, else {}", branches[0], branches[1]))
            }
            Mask::Scramble { first, last, ending } => {
                add(!ending.is_empty(), format!("ending {ending:?}"));
                add(*first > 0, format!("first {first}"));
                add(*last > 0, format!("last {last}"));
            }
            Mask::Constant(value) | Mask::Template(value) => add(true, format!("{value:?}")),
            Mask::Partial { first, last, with } => {
                add(*first > 0, format!("first {first}"));
                add(*last > 0, format!("last {last}"));
                add(with != Mask::PARTIAL_FILLER, format!("with {with:?}"));
            }
            Mask::Hash { length, fold } => {
                add(*length != Mask::HASH_DIGITS, format!("length {length}"));
                add(*fold, "fold".into());
            }
            Mask::Digest { algorithm, length } => add(*length != algorithm.digits(), format!("length {length}")),
            Mask::Truncate(unit) => add(true, unit.name().into()),
            Mask::Bucket(size) => add(true, size.to_string()),
            Mask::Shift { days, .. } => add(true, format!("{days} days")),
            Mask::Fake { kind, .. } => add(true, kind.clone()),
            Mask::Json { paths, keep_rest } => {
                paths.iter().for_each(|(path, mask)| add(true, format!("{path} {mask}")));
                add(*keep_rest, "rest keep".into());
            }
        }
        options.extend(self.by().map(|by| format!("by {by}")));
        options
    }
}

/// The name, with the options that differ from their defaults.
impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.options().as_slice() {
            [] => f.write_str(self.name()),
            options => write!(f, "{}({})", self.name(), options.join(", ")),
        }
    }
}
