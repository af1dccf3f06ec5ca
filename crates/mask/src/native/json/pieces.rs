//! Takes a JSON value apart one level at a time, and leaves each part as text. A tree would be 40 times its size.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) type Members<'a> = IndexMap<Cow<'a, str>, &'a str>;

/// The one value that the text holds, without the space around it.
pub(super) fn document(text: &str) -> serde_json::Result<&str> {
    serde_json::from_str::<&RawValue>(text).map(RawValue::get)
}

/// Of a string that one of the other functions gave, and so has checked.
pub(super) fn string(value: &str) -> serde_json::Result<Cow<'_, str>> {
    match value.get(1..value.len() - 1).filter(|text| !text.contains('\\')) {
        Some(plain) => Ok(plain.into()),
        None => serde_json::from_str::<Text>(value).map(|text| text.0),
    }
}

/// A key that comes twice keeps its first place and its last value. Also tells whether any did.
pub(super) fn members(object: &str) -> serde_json::Result<(Members<'_>, bool)> {
    let mut reader = serde_json::Deserializer::from_str(object);
    let members = reader.deserialize_map(MemberVisitor)?;
    reader.end().map(|()| members)
}

pub(super) fn for_each_element<'a, E: From<serde_json::Error>>(
    array: &'a str,
    visit: impl FnMut(&'a str) -> Result<(), E>,
) -> Result<(), E> {
    let mut reader = serde_json::Deserializer::from_str(array);
    reader.deserialize_seq(ElementVisitor(visit))??;
    Ok(reader.end()?)
}

struct MemberVisitor;

impl<'a> Visitor<'a> for MemberVisitor {
    type Value = (Members<'a>, bool);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut has_repeats) = (Members::new(), false);
        while let Some((Text(key), value)) = object.next_entry::<Text, &RawValue>()? {
            has_repeats |= members.insert(key, value.get()).is_some();
        }
        Ok((members, has_repeats))
    }
}

struct ElementVisitor<F>(F);

impl<'a, E, F: FnMut(&'a str) -> Result<(), E>> Visitor<'a> for ElementVisitor<F> {
    type Value = Result<(), E>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<Self::Value, A::Error> {
        while let Some(element) = array.next_element::<&RawValue>()? {
            if let Err(stop) = self.0(element.get()) {
                return IgnoredAny.visit_seq(array).map(|_| Err(stop));
            }
        }
        Ok(Ok(()))
    }
}
