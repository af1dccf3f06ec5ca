//! Writes a document as it reads it, with its leaves and keys masked.

use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use serde_json::Value as Json;

use super::keys::{self, Likeness};
use super::misses::Misses;
use super::pieces::{self, Members};
use super::{BadCell, JsonMasker, Progress, Rule};
use crate::compile::text::REDACTED;
use crate::json_path::{Miss, Step};

pub(super) const LEVELS: usize = 127;
/// How often a document is followed into a string. Each time doubles its backslashes.
const ENCODINGS: usize = 4;
const REMEMBERED_KEYS: usize = 2048;
/// A longer key is no misspelling.
const LONGEST_COMPARED: usize = 100;

pub(super) enum Stop {
    Malformed,
    Leaf(BadCell),
    Missed(Miss),
}

impl From<serde_json::Error> for Stop {
    fn from(_: serde_json::Error) -> Stop {
        Stop::Malformed
    }
}

/// What is known of a key, wherever it stands.
pub(super) struct KeyFacts {
    pub lower: String,
    pub is_field_name: bool,
    is_named: bool,
    is_personal: bool,
    /// The rules whose last key it resembles.
    pub resembles: Vec<(usize, Likeness)>,
}

/// Where a value stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'a> {
    /// The nearest key above it, and that key's object.
    member: Option<(&'a KeyFacts, &'a Place<'a>)>,
    /// That of the nearest value that a path ends at.
    rule: Option<&'a Rule>,
    /// For the keys of the objects in an array.
    key_rule: Option<&'a Rule>,
    level: usize,
    encodings: usize,
}

impl Place<'_> {
    /// The nearest first.
    pub fn keys(&self) -> impl Iterator<Item = &KeyFacts> {
        std::iter::successors(self.member, |(_, object)| object.member).map(|(key, _)| key)
    }

    /// Whether a path keeps this very field, as against all that lies below another.
    fn is_reviewed(&self) -> bool {
        let field = self.keys().find(|key| key.is_field_name).map(|key| key.lower.as_str());
        self.rule.is_some_and(|rule| rule.path.keys().last() == field)
    }
}

pub(super) struct Walk<'m> {
    masker: &'m JsonMasker,
    known_keys: HashMap<String, Rc<KeyFacts>>,
    misses: Misses<'m>,
    /// How many leaves and keys have been masked or dropped.
    changes: usize,
}

impl<'m> Walk<'m> {
    pub fn new(masker: &'m JsonMasker) -> Walk<'m> {
        Walk { masker, known_keys: HashMap::new(), misses: Misses::new(&masker.rules), changes: 0 }
    }

    pub fn document(&mut self, text: &str, out: &mut String) -> Result<(), Stop> {
        let start = Vec::from_iter((0..self.masker.rules.len()).map(|rule| (rule, 0)));
        // An object or an array is checked as it is taken apart.
        let value = if text.starts_with(['{', '[']) { text } else { pieces::document(text)? };
        self.value(value, &start, Place::default(), out)?;
        self.misses.end_document().map_err(Stop::Missed)
    }

    fn value(&mut self, value: &str, arrived: &[Progress], place: Place, out: &mut String) -> Result<(), Stop> {
        let masker = self.masker;
        let active = masker.with_skips(arrived, value.starts_with('['));
        active.iter().filter(|it| masker.step(**it).is_none()).for_each(|(rule, _)| self.misses.meet(*rule));
        let (rule, key_rule) =
            (masker.ended(&active, false).or(place.rule), masker.ended(&active, true).or(place.key_rule));
        let here = Place { rule, key_rule, ..place };
        match (value.as_bytes().first(), rule) {
            (Some(b'{' | b'['), _) if place.level == LEVELS => return Err(Stop::Malformed),
            (Some(b'{'), _) => self.object(value, &active, Place { level: place.level + 1, ..here }, out)?,
            (Some(b'['), _) => self.array(value, &active, Place { level: place.level + 1, ..here }, out)?,
            _ if self.keeps(&here) => self.kept_leaf(value, (arrived, &active), here, out)?,
            (_, Some(rule)) => {
                self.changes += usize::from(value != "null");
                push(out, &rule.mask_leaf(serde_json::from_str(value)?).map_err(Stop::Leaf)?);
            }
            (_, None) => out.push_str("null"),
        }
        Ok(())
    }

    fn keeps(&self, place: &Place) -> bool {
        place.rule.map_or(self.masker.keeps_rest, Rule::keeps)
    }

    fn array(&mut self, array: &str, active: &[Progress], place: Place, out: &mut String) -> Result<(), Stop> {
        let mut index = 0;
        out.push('[');
        pieces::for_each_element(array, |element| {
            // A key is looked for in each element.
            let moves = |step: &Step| match step {
                Step::Key(_) => Some(0),
                step => (*step == Step::Index(index)).then_some(1),
            };
            let inside = self.masker.advance(active, moves);
            out.extend((index > 0).then_some(','));
            index += 1;
            self.value(element, &inside, place, out)
        })?;
        out.push(']');
        Ok(())
    }

    fn object(&mut self, object: &str, active: &[Progress], place: Place, out: &mut String) -> Result<(), Stop> {
        let ((members, has_repeats), mut taken) = (pieces::members(object)?, HashMap::new());
        self.changes += usize::from(has_repeats);
        out.push('{');
        for (position, (key, member)) in members.iter().enumerate() {
            let facts = self.facts_of(key);
            let moves = |step: &Step| matches!(step, Step::Key(name) if *name == facts.lower).then_some(1);
            let inside = self.masker.advance(active, moves);
            let masked = self.masked_key(key, &facts, &place).map(|masked| unique(masked, &members, &mut taken));
            self.changes += usize::from(masked.is_some());
            out.extend((position > 0).then_some(','));
            push_string(out, masked.as_deref().unwrap_or(key));
            out.push(':');
            self.value(member, &inside, Place { member: Some((&facts, &place)), key_rule: None, ..place }, out)?;
        }
        out.push('}');
        Ok(())
    }

    fn facts_of(&mut self, key: &str) -> Rc<KeyFacts> {
        if let Some(facts) = self.known_keys.get(key) {
            return facts.clone();
        }
        let lower = key.to_lowercase();
        let is_named = self.masker.named_keys.contains(&lower);
        let is_field_name = is_named || keys::is_field_name(key);
        let compared = self.masker.rules.iter().enumerate().filter(|_| key.len() <= LONGEST_COMPARED);
        let resembles = compared.filter_map(|(at, rule)| Some((at, keys::likeness(rule.path.keys().last()?, key)?)));
        let is_personal = !is_field_name && keys::is_personal(key);
        let facts = Rc::new(KeyFacts { resembles: resembles.collect(), lower, is_field_name, is_named, is_personal });
        if self.known_keys.len() < REMEMBERED_KEYS && is_field_name {
            self.known_keys.insert(key.into(), facts.clone());
        }
        facts
    }

    /// `None` if it stays. Where values are kept, so are the keys that are not surely personal.
    fn masked_key(&self, key: &str, facts: &KeyFacts, object: &Place) -> Option<String> {
        let is_data = match object.key_rule {
            _ if facts.is_named => false,
            Some(rule) => !rule.keeps(),
            None if self.keeps(object) => facts.is_personal,
            None => !facts.is_field_name,
        };
        let masked = || object.key_rule.or(object.rule).filter(|rule| !rule.keeps())?.mask_key(key);
        is_data.then(|| masked().unwrap_or_else(|| REDACTED.into()))
    }

    fn kept_leaf(
        &mut self,
        leaf: &str,
        (arrived, active): (&[Progress], &[Progress]),
        place: Place,
        out: &mut String,
    ) -> Result<(), Stop> {
        let string = leaf.starts_with('"').then(|| pieces::string(leaf)).transpose()?;
        match &string {
            Some(text) if text.trim_start().starts_with(['{', '[', '"']) => {
                if self.inner_document(text, (arrived, active), place, out)? {
                    return Ok(());
                }
                push_string(out, text);
            }
            Some(text) if leaf.contains('\\') => push_string(out, text),
            None if leaf.contains(['E', 'e', '-']) => push(out, &serde_json::from_str(leaf)?),
            _ => out.push_str(leaf),
        }
        if !["null", "true", "false", "\"\""].contains(&leaf) && !place.is_reviewed() {
            let awaiting = active.iter().find(|progress| self.awaits_field(**progress, &place)).map(|(rule, _)| *rule);
            self.misses.keep(string.as_deref().unwrap_or(leaf), &place, awaiting).map_err(Stop::Missed)?;
        }
        Ok(())
    }

    /// Whether a masking path has come as far as this leaf, and expects an object in its place.
    fn awaits_field(&self, (rule, matched): Progress, place: &Place) -> bool {
        let Rule { path, .. } = &self.masker.rules[rule];
        let has_come = path.steps[..matched].iter().any(|step| matches!(step, Step::Key(_))) || place.member.is_none();
        let is_loose = matched > 0 && path.steps[matched - 1] == Step::Descend;
        has_come
            && !is_loose
            && !self.masker.rules[rule].keeps()
            && matches!(path.steps.get(matched), Some(Step::Key(_)))
    }

    /// Masks a document that is stored as a string. If the text is none, it writes nothing and says so.
    fn inner_document(
        &mut self,
        text: &str,
        (arrived, active): (&[Progress], &[Progress]),
        place: Place,
        out: &mut String,
    ) -> Result<bool, Stop> {
        let (before, mut masked) = (self.changes, String::new());
        let walked = match pieces::document(text) {
            Ok(inner) if place.encodings < ENCODINGS => {
                self.value(inner, arrived, Place { encodings: place.encodings + 1, ..place }, &mut masked)
            }
            _ => Err(Stop::Malformed),
        };
        match walked {
            Ok(()) => push_string(out, if self.changes > before { &masked } else { text }),
            // It is cut short or in another notation, and holds what a path would mask.
            Err(Stop::Malformed) if self.names_masked_key(text, active) => {
                self.changes += 1;
                out.push_str("null");
            }
            Err(Stop::Malformed) => return Ok(false),
            Err(stop) => return Err(stop),
        }
        Ok(true)
    }

    fn names_masked_key(&self, text: &str, active: &[Progress]) -> bool {
        let is_key = |lower: &str, name: &str| {
            lower.match_indices(name).any(|(at, _)| lower[at + name.len()..].starts_with(['"', '\'', '\\', ':', '=']))
        };
        let mut awaited = active.iter().filter(|(rule, _)| !self.masker.rules[*rule].keeps());
        awaited.any(|it| matches!(self.masker.step(*it), Some(Step::Key(name)) if is_key(&text.to_lowercase(), name)))
    }
}

/// Keys that mask alike are numbered, so that no member is lost. `taken` has the last number of each.
fn unique(masked: String, members: &Members, taken: &mut HashMap<String, usize>) -> String {
    let (mut number, mut candidate) = (taken.get(&masked).copied().unwrap_or(1), masked.clone());
    while taken.contains_key(&candidate) || members.contains_key(&*candidate) {
        number += 1;
        candidate = format!("{masked}#{number}");
    }
    // Only a mask that shows a `#` can give another key's numbered form.
    if masked.contains('#') {
        taken.insert(candidate.clone(), 1);
    }
    taken.insert(masked, number);
    candidate
}

fn push(out: &mut String, value: &Json) {
    // Writing to a String cannot fail.
    let _ = write!(out, "{value}");
}

fn push_string(out: &mut String, text: &str) {
    match text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        true => push(out, &text.into()),
        false => out.extend(["\"", text, "\""]),
    }
}
