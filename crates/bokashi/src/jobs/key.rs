//! Finds the masking key.

use std::env::var_os;

use bokashi_engine::postgres::Source;
use bokashi_engine::{agreed_key, key_for_one_run};
use bokashi_mask::{Key, KeyError};
use bokashi_policy::Problem;

use super::{Problems, Stopped};

const PEPPER: &str = "BOKASHI_PEPPER";
const KEY: &str = "BOKASHI_KEY";

/// A variable that is set but empty is an error: it is usually a secret that failed to load.
pub fn given() -> Result<Option<Key>, Problem> {
    let invalid = |name: &'static str, help: &'static str| {
        move |cause: KeyError| Problem::error(cause.to_string()).within(name).help(help)
    };
    let from_pepper = var_os(PEPPER).map(|pepper| Key::from_pepper(pepper.as_encoded_bytes()));
    let from_pepper =
        from_pepper.transpose().map_err(invalid(PEPPER, "make one with `openssl rand -hex 32`, and keep it secret"))?;
    let direct = var_os(KEY).map(|digits| Key::from_hex(&digits.to_string_lossy()));
    let direct = direct.transpose().map_err(invalid(KEY, "any other secret text belongs in BOKASHI_PEPPER"))?;
    match (from_pepper, direct) {
        (Some(one), Some(other)) if one != other => {
            Err(Problem::error(format!("{PEPPER} and {KEY} give different keys")).help("unset one of them"))
        }
        (one, other) => Ok(one.or(other)),
    }
}

pub fn drawn() -> Result<Key, Problem> {
    Key::random().map_err(|cause| Problem::error(cause.to_string()).help(format!("set {PEPPER}")))
}

/// The given key, else the database's own, else one drawn for this run. `is_used` says whether any
/// mask needs it.
pub fn for_copy(database: Option<&Source>, is_used: bool, problems: &mut Problems) -> Result<Key, Stopped> {
    let given = problems.require(given())?;
    let readable = database.filter(|database| is_used && (given.is_none() || database.may_read_key()));
    let stored = problems.require(readable.map_or(Ok(None), Source::stored_key))?;
    match problems.require(agreed_key(given, stored))? {
        Some(key) => Ok(key),
        None => {
            problems.extend(is_used.then(key_for_one_run));
            problems.require(drawn())
        }
    }
}
