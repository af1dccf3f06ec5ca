//! What a reader gets of a column, in words for a person.

use bokashi_jobs::live::access::{CLEAR, COPY, INHERITED, NULL, RAW, UNKNOWN, UP_TO};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shade {
    /// In all rows or in some.
    Raw,
    Unknown,
    Masked,
    Null,
    Clear,
    Copy,
}

pub fn shade(sees: &str) -> Shade {
    match sees.trim_start_matches(UP_TO) {
        RAW => Shade::Raw,
        UNKNOWN | INHERITED => Shade::Unknown,
        NULL => Shade::Null,
        CLEAR => Shade::Clear,
        COPY => Shade::Copy,
        mask if mask.starts_with("when(") && (mask.contains(": keep, else ") || mask.contains("else keep)")) => {
            Shade::Raw
        }
        _ => Shade::Masked,
    }
}

/// A mask's bare name, such as `email`, would read as what is seen.
pub fn in_words(sees: &str) -> String {
    let (bound, word) = sees.strip_prefix(UP_TO).map_or(("", sees), |word| (UP_TO, word));
    match shade(word) {
        Shade::Masked => format!("{bound}masked: {word}"),
        Shade::Raw if word != RAW => format!("{bound}raw in some rows: {word}"),
        _ => sees.into(),
    }
}
