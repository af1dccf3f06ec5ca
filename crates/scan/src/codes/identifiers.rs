//! Tells a program's own names for things, such as `CreateTicket`, `ENTRY_BLOCKED` and `Shop::Order`.

use std::sync::LazyLock;

use regex::Regex;

use super::full_names::is_known_name;
use super::{FEWEST_LETTERS, is_dictionary_word, is_familiar, is_plain_phrase};

struct Patterns {
    /// What stands before a class's own name, where any word may be a product's.
    namespace: Regex,
    word: Regex,
    /// What no person and no sentence is spelt with.
    joint: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    Ok(Patterns {
        namespace: Regex::new(r"^(?:(?:com|org|net|io)\.(?:[a-z][a-z0-9]*\.)+|[A-Z][A-Za-z]*::)")?,
        word: Regex::new("[A-Z]?[a-z]+|[A-Z]+")?,
        joint: Regex::new("[a-z][A-Z]|[A-Z]_[A-Z]|::")?,
    })
});

pub(super) fn without_namespace(value: &str) -> &str {
    &value[PATTERNS.as_ref().ok().and_then(|it| it.namespace.find(value)).map_or(0, |it| it.end())..]
}

/// Whether all are made of English words, and most are joined as programmers join them and have an everyday one.
pub(crate) fn are_identifiers(values: &[&str]) -> bool {
    let Ok(Patterns { word, joint, .. }) = &*PATTERNS else { return false };
    let words =
        |value: &str| Vec::from_iter(word.find_iter(without_namespace(value)).map(|it| it.as_str().to_lowercase()));
    let is_english =
        |it: &String| is_familiar(it) || (!is_known_name(it) && (it.len() < FEWEST_LETTERS || is_dictionary_word(it)));
    let is_identifier = |value: &&str| {
        value.chars().all(|c| c.is_ascii_alphanumeric() || "_.:$,-".contains(c))
            && value.matches(char::is_numeric).count() <= 1
            && words(value).iter().all(is_english)
    };
    let is_telling = |value: &&&str| joint.is_match(value) && words(value).iter().any(|it| is_plain_phrase(it));
    values.iter().all(is_identifier) && values.iter().filter(is_telling).count() * 2 > values.len()
}

#[cfg(test)]
mod tests {
    use super::are_identifiers;

    #[test]
    fn a_programs_names_are_told_from_peoples_and_from_secrets() {
        assert!(are_identifiers(&["RT::Ticket", "RT::Queue-RT::Ticket", "com.zorblat.billing.AccountEvent", "Notify"]));
        assert!(are_identifiers(&["ENT_BLOCKED", "__CLEAR__OVERDUE_STATE__", "OD1"]));
        for other in ["JohnSmith", "PRIYA_OKONKWO", "OpenSesame2024", "Close ticket", "Shop::Okonkwo"] {
            assert!(!are_identifiers(&["CreateTicket", "CloseTicket", other]), "{other}");
        }
    }
}
