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

/// Reads one line after another. Most repeat the last one's keys, which then need only be compared.
#[derive(Default)]
pub(super) struct Reader<'a> {
    pub members: Members<'a>,
    /// Whether the members have the keys that they had before the last `read`.
    pub has_same_keys: bool,
    /// What stood before each value, from the end of the value before it.
    leads: Vec<Lead<'a>>,
}

struct Lead<'a> {
    text: &'a [u8],
    /// Its first 16 bytes, and a bit for each of those that it has.
    start: (u8x16, u32),
}

impl<'a> Lead<'a> {
    fn new(text: &'a [u8]) -> Lead<'a> {
        let start = u8x16::from_array(std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)));
        Lead { text, start: (start, (1 << text.len().min(16)) - 1) }
    }

    #[inline(always)]
    fn begins(&self, rest: &[u8]) -> bool {
        let (start, inside) = self.start;
        match rest.first_chunk().filter(|_| self.text.len() <= 16) {
            Some(block) => u8x16::from_array(*block).simd_eq(start).to_bitmask() & inside == inside,
            None => rest.starts_with(self.text),
        }
    }
}

impl<'a> Reader<'a> {
    /// The line is the first `length` bytes of `text`.
    #[inline]
    pub fn read(&mut self, text: &'a str, length: usize) -> serde_json::Result<()> {
        self.has_same_keys = self.read_alike(text, length).is_some();
        if self.has_same_keys {
            return Ok(());
        }
        self.members.clear();
        self.leads.clear();
        if self.read_plain(text, length).is_some() {
            return Ok(());
        }
        self.leads.clear();
        parse(&text[..length], &mut self.members)
    }

    #[inline(always)]
    fn read_alike(&mut self, text: &'a str, length: usize) -> Option<()> {
        let mut end = 0;
        for (lead, (_, value)) in self.leads.iter().zip(&mut self.members) {
            let start = lead.begins(text.as_bytes().get(end..)?).then_some(end + lead.text.len())?;
            end = value_end(text, start, length)?;
            *value = text.get(start..end)?;
        }
        (end > 0 && ends_object(text.as_bytes().get(end..length)?)).then_some(())
    }

    /// Takes the lines that programs write, several times as fast as the parser, which has the last word on any other.
    fn read_plain(&mut self, text: &'a str, length: usize) -> Option<()> {
        let bytes = text.as_bytes();
        let past_space = |at: usize| at + usize::from(bytes.get(at) == Some(&b' '));
        let (mut at, mut end) = (bytes.starts_with(b"{").then_some(1)?, 0);
        loop {
            let key_end = string_end(bytes, at)?;
            let key = text.get(at + 1..key_end - 1)?;
            let is_trim = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
            let is_plain = (is_trim(key.as_bytes().first()) && is_trim(key.as_bytes().last())) || key.trim() == key;
            let start = (is_plain && bytes.get(key_end) == Some(&b':')).then(|| past_space(key_end + 1))?;
            self.leads.push(Lead::new(&bytes[end..start]));
            end = value_end(text, start, length)?;
            self.members.push((key.into(), text.get(start..end)?));
            match bytes.get(end..length)? {
                [b',', ..] => at = past_space(end + 1),
                rest => return ends_object(rest).then_some(()),
            }
        }
    }
}

fn parse<'a>(line: &'a str, members: &mut Members<'a>) -> serde_json::Result<()> {
    members.clear();
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.deserialize_map(Gather(members)).and_then(|()| parser.end())
}

fn ends_object(rest: &[u8]) -> bool {
    matches!(rest, b"}" | b"}\n" | b"}\r\n")
}

#[inline(always)]
fn value_end(text: &str, start: usize, length: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    string_end(bytes, start)
        .or_else(|| integer_end(bytes, start))
        .or_else(|| parsed_end(text.get(start..length)?).map(|it| start + it))
}

#[inline(never)]
fn parsed_end(rest: &str) -> Option<usize> {
    let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?;
    (value.get().as_ptr() == rest.as_ptr()).then_some(value.get().len())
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
        fn fuzz_a_plain_line_reads_as_in_the_parser(one in LINE, other in LINE) {
            let lines = [&one, &one, &other, &other, &one].map(String::as_str);
            let (text, mut reader, mut start) = (lines.concat(), Reader::default(), 0);
            for line in lines {
                let mut expected = Members::new();
                let outcome = reader.read(&text[start..], line.len()).ok().map(|()| reader.members.clone());
                prop_assert_eq!(outcome, parse(line, &mut expected).ok().map(|()| expected));
                start += line.len();
            }
        }
    }
}
