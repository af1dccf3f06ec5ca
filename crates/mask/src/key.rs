//! The masking key, K.

use std::fmt;

use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

const MIN_PEPPER_BYTES: usize = 16;

/// 64 lower-case hex digits: exactly one SHA-256 block. It cannot be printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(Zeroizing<String>);

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the pepper is shorter than {MIN_PEPPER_BYTES} bytes")]
    ShortPepper,
    #[error("the key is not 64 hex digits")]
    Malformed,
    #[error("the system gave no random bytes for a key: {0}")]
    NoRandomness(#[from] getrandom::Error),
}

impl Key {
    pub fn from_pepper(pepper: &[u8]) -> Result<Key, KeyError> {
        if pepper.len() < MIN_PEPPER_BYTES {
            return Err(KeyError::ShortPepper);
        }
        Ok(Key::digest_of(pepper))
    }

    pub fn from_hex(digits: &str) -> Result<Key, KeyError> {
        if digits.len() != 64 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(KeyError::Malformed);
        }
        Ok(Key(Zeroizing::new(digits.to_ascii_lowercase())))
    }

    pub fn random() -> Result<Key, KeyError> {
        let mut pepper = Zeroizing::new([0; 32]);
        getrandom::fill(pepper.as_mut())?;
        Ok(Key::digest_of(pepper.as_ref()))
    }

    /// Public, so that it may stand in SQL text.
    pub(crate) fn for_trials() -> Key {
        Key::digest_of(b"bokashi's public test pepper")
    }

    fn digest_of(bytes: &[u8]) -> Key {
        Key(Zeroizing::new(const_hex::encode(Sha256::digest(bytes))))
    }

    /// The key of one mask, so that its output says nothing about another's.
    pub(crate) fn derive(&self, mask: &str) -> Key {
        Key::digest_of(Zeroizing::new([mask, ":", self.expose()].concat()).as_bytes())
    }

    /// The key of a copy that is to join with no other.
    pub fn of_copy(&self, name: &str) -> Key {
        self.derive(&format!("copy:{name}"))
    }

    /// Tells keys apart, and says nothing of them.
    pub fn fingerprint(&self) -> String {
        self.derive("fingerprint").expose()[..16].into()
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
