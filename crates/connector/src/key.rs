//! Which key a job uses.

use bokashi_mask::Key;
use bokashi_policy::{Code, Problem};

/// The key that both name, or that only one has.
pub fn agreed_key(given: Option<Key>, stored: Option<Key>) -> Result<Option<Key>, Problem> {
    match (given, stored) {
        (Some(given), Some(stored)) if given != stored => Err(other_key()),
        (given, stored) => Ok(given.or(stored)),
    }
}

pub fn other_key() -> Problem {
    Code::KeyMismatch
        .error("the key in the environment differs from the one that the database stores")
        .help("unset BOKASHI_PEPPER and BOKASHI_KEY, or set the database's; `bokashi key rotate` replaces it")
}

pub fn key_for_one_run() -> Problem {
    Code::NoKey
        .warning("no key is set, so this run draws its own: keyed masks will give other values next time")
        .help("set BOKASHI_PEPPER to a secret of 16 bytes or more")
}

pub fn drawn() -> Result<Key, Problem> {
    Key::random().map_err(|cause| Code::NoKey.error(cause.to_string()).help("set BOKASHI_PEPPER"))
}

/// The agreed key, or else one that is drawn for this run, with a warning.
pub fn agreed_or_drawn(given: Option<Key>, stored: Option<Key>) -> Result<(Key, Option<Problem>), Problem> {
    agreed_key(given, stored)?.map_or_else(|| Ok((drawn()?, Some(key_for_one_run()))), |key| Ok((key, None)))
}
