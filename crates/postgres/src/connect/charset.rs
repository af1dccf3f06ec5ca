//! Text of a database that is not in UTF-8.
//!
//! The server's own conversion loses some: SQL_ASCII holds any bytes, and EUC_JP has user-defined characters and two
//! codes for one sign. Here such a code becomes a private-use character, which turns back into the same bytes.

use std::collections::HashMap;

/// Where the characters that stand for whole codes start, and where those for single bytes do.
const FIRST_CODE: u32 = 0xF_0000;
const FIRST_BYTE: u32 = 0x10_FF00;

pub(crate) const UTF8: &str = "UTF8";
/// The server knows nothing of such text. What is valid UTF-8 in it is read as that.
pub(crate) const SQL_ASCII: &str = "SQL_ASCII";

pub(crate) struct Charset {
    pub name: String,
    characters: HashMap<Vec<u8>, Character>,
    codes: HashMap<char, Vec<u8>>,
}

struct Character {
    /// The one that leads back to the code.
    exact: char,
    /// As the server converts it, if it can.
    nearest: String,
}

impl Charset {
    /// `listing` is what `characters.sql` gives.
    pub(super) fn new(name: &str, listing: &str) -> Charset {
        let entry = |(entry, number): (&str, u32)| {
            let mut parts = entry.split(':');
            let code = const_hex::decode(parts.next()?).ok()?;
            let text = String::from_utf8(const_hex::decode(parts.next()?).ok()?).ok()?;
            let exact = text.parse().ok().filter(|_| parts.next() == Some("t")).or(char::from_u32(number))?;
            Some((code, Character { exact, nearest: if text.is_empty() { exact.into() } else { text } }))
        };
        let characters = HashMap::<_, _>::from_iter(listing.split(',').zip(FIRST_CODE..).filter_map(entry));
        let codes = characters.iter().map(|(code, character)| (character.exact, code.clone())).collect();
        Charset { name: name.into(), characters, codes }
    }

    /// Whether decoded text has something that UTF-8 cannot say.
    pub fn is_untranslatable(text: &str) -> bool {
        !text.is_ascii() && text.chars().any(|c| u32::from(c) >= FIRST_CODE)
    }

    /// If it `is_exact`, `encode` gives the same bytes back.
    pub fn decode(&self, bytes: &[u8], is_exact: bool) -> String {
        let mut text = String::with_capacity(bytes.len() + bytes.len() / 2);
        let mut rest = bytes;
        while let Some(&lead) = rest.first() {
            if lead.is_ascii() {
                text.push(lead.into());
                rest = &rest[1..];
                continue;
            }
            let code;
            (code, rest) = rest.split_at(self.width(rest).min(rest.len()));
            match (self.characters.get(code), str::from_utf8(code)) {
                (Some(character), _) if is_exact => text.push(character.exact),
                (Some(character), _) => text.push_str(&character.nearest),
                (None, Ok(utf8)) if self.name == SQL_ASCII && !Charset::is_untranslatable(utf8) => text.push_str(utf8),
                _ => text.extend(code.iter().filter_map(|&byte| char::from_u32(FIRST_BYTE + u32::from(byte)))),
            }
        }
        text
    }

    /// Of the first character, which is not ASCII.
    fn width(&self, bytes: &[u8]) -> usize {
        match (self.name.as_str(), bytes) {
            (SQL_ASCII, _) => {
                let start = bytes[..bytes.len().min(4)].utf8_chunks().next();
                start.and_then(|it| it.valid().chars().next()).map_or(1, char::len_utf8)
            }
            ("EUC_TW", [0x8e, ..]) => 4,
            (name, [0x8f, ..]) if name.starts_with("EUC") => 3,
            (name, _) if name.starts_with("EUC") => 2,
            _ => 1,
        }
    }

    /// `None` if the encoding lacks one of its characters.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(text.len());
        for c in text.chars() {
            match u32::from(c) {
                byte @ ..0x80 => bytes.push(byte as u8),
                escaped @ FIRST_BYTE.. => bytes.push((escaped - FIRST_BYTE) as u8),
                _ if self.name == SQL_ASCII => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => bytes.extend_from_slice(self.codes.get(&c)?),
            }
        }
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A letter, a sign with two codes, and a user-defined character.
    const LISTING: &str = "a2e2:e28992:t,a4a2:e38182:t,adf0:e28992:f,f5a1::f";

    #[test]
    fn only_exact_text_keeps_two_codes_apart() {
        let charset = Charset::new("EUC_JP", LISTING);
        assert_eq!(charset.decode(b"a\xa4\xa2\xa2\xe2\xad\xf0", false), "aあ≒≒");
        assert!(Charset::is_untranslatable(&charset.decode(b"\xad\xf0", true)));
        assert!(Charset::is_untranslatable(&charset.decode(b"\xf5\xa1", false)));
        assert_eq!(charset.encode("é"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_any_bytes_come_back(
            bytes in prop::collection::vec(prop::sample::select(&b"a\x80\x8f\xa1\xa2\xa4\xad\xbf\xc3\xe2\xf0\xf4\xf5"[..]), 0..9),
            (name, listing) in prop::sample::select(&[("EUC_JP", LISTING), (SQL_ASCII, "")][..]),
        ) {
            let charset = Charset::new(name, listing);
            prop_assert_eq!(charset.encode(&charset.decode(&bytes, true)), Some(bytes));
        }
    }
}
