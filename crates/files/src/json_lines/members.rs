//! Finds an object's members, with each value as the line spells it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use wide::u8x16;

pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Unlike a map, it keeps a key that comes twice.
struct Gather<'m, 'a>(&'m mut Members<'a>);

impl<'a> Visitor<'a> for Gather<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Key(key), value)) = map.next_entry::<Key, &RawValue>()? {
            // As in a header, spaces around a name are no part of it.
            self.0.push((if key.trim().len() < key.len() { key.trim().to_owned().into() } else { key }, value.get()));
        }
        Ok(())
    }
}

/// The line is the first `length` bytes of `text`.
pub(super) fn read<'a>(text: &'a str, length: usize, members: &mut Members<'a>) -> serde_json::Result<()> {
    members.clear();
    if read_plain(text, length, members).is_some() { Ok(()) } else { parse(&text[..length], members) }
}

fn parse<'a>(line: &'a str, members: &mut Members<'a>) -> serde_json::Result<()> {
    members.clear();
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.deserialize_map(Gather(members)).and_then(|()| parser.end())
}

/// Takes the lines that programs write, several times as fast as the parser, which has the last word on any other.
#[inline]
fn read_plain<'a>(text: &'a str, length: usize, members: &mut Members<'a>) -> Option<()> {
    let bytes = text.as_bytes();
    let past_space = |at: usize| at + usize::from(bytes.get(at) == Some(&b' '));
    let mut at = bytes.starts_with(b"{").then_some(1)?;
    loop {
        let key_end = string_end(bytes, at)?;
        let key = text.get(at + 1..key_end - 1)?;
        let is_trim = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
        let is_plain = (is_trim(key.as_bytes().first()) && is_trim(key.as_bytes().last())) || key.trim() == key;
        let start = (is_plain && bytes.get(key_end) == Some(&b':')).then(|| past_space(key_end + 1))?;
        let end = string_end(bytes, start).or_else(|| integer_end(bytes, start)).or_else(|| {
            let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text.get(start..length)?));
            value.ok().filter(|it| it.get().as_ptr() == bytes[start..].as_ptr()).map(|it| start + it.get().len())
        })?;
        members.push((key.into(), text.get(start..end)?));
        match bytes.get(end..length)? {
            [b',', ..] => at = past_space(end + 1),
            b"}" | b"}\n" | b"}\r\n" => return Some(()),
            _ => return None,
        }
    }
}

/// For a string without escapes.
#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = (bytes.get(start) == Some(&b'"')).then_some(start + 1)?;
    loop {
        let block = u8x16::from_array(*bytes.get(at..)?.first_chunk()?);
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        let stops = (is(b'"') | is(b'\\') | block.min(u8x16::splat(0x1f)).simd_eq(block)).to_bitmask();
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            return (bytes[at] == b'"').then_some(at + 1);
        }
        at += 16;
    }
}

#[inline]
fn integer_end(bytes: &[u8], start: usize) -> Option<usize> {
    let rest = bytes.get(start..)?;
    let digits = rest.iter().position(|it| !it.is_ascii_digit())?;
    ((digits == 1 || (digits > 1 && rest[0] != b'0')) && matches!(rest[digits], b',' | b'}')).then_some(start + digits)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LINE: &str = r#"\{((\"(a|山| a|\\n|)\"|a): {0,2}(\"(b{0,20}|\\\"|\\u00e9|\t|\\x)\"|0|07|12|-1\.5e3|null|\[1, \{\}\]|tru|\[)(,|, |,| ,|)){0,3}\"z\":1\}(|\r| |x)\n"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_a_plain_line_reads_as_in_the_parser(line in LINE) {
            let text = format!("{line}{line}{line}");
            let (mut found, mut expected) = (Members::new(), Members::new());
            let outcome = read(&text, line.len(), &mut found).ok().map(|()| found);
            prop_assert_eq!(outcome, parse(&line, &mut expected).ok().map(|()| expected));
        }
    }
}
