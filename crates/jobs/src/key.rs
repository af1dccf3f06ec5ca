//! Finds the masking key.

use std::env::var_os;

use bokashi_mask::{Key, KeyError};
use bokashi_policy::{Code, Problem};

const PEPPER: &str = "BOKASHI_PEPPER";
const KEY: &str = "BOKASHI_KEY";

/// A variable that is set but empty is an error: it is usually a secret that failed to load.
pub fn given() -> Result<Option<Key>, Problem> {
    let invalid = |name: &'static str, help: &'static str| {
        move |cause: KeyError| Code::InvalidKey.error(cause.to_string()).within(name).help(help)
    };
    let from_pepper = var_os(PEPPER).map(|pepper| Key::from_pepper(pepper.as_encoded_bytes()));
    let from_pepper =
        from_pepper.transpose().map_err(invalid(PEPPER, "make one with `openssl rand -hex 32`, and keep it secret"))?;
    let direct = var_os(KEY).map(|digits| Key::from_hex(&digits.to_string_lossy()));
    let direct = direct.transpose().map_err(invalid(KEY, "any other secret text belongs in BOKASHI_PEPPER"))?;
    match (from_pepper, direct) {
        (Some(one), Some(other)) if one != other => {
            Err(Code::KeyMismatch.error(format!("{PEPPER} and {KEY} give different keys")).help("unset one of them"))
        }
        (one, other) => Ok(one.or(other)),
    }
}
