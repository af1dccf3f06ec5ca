//! Tells a path that is misspelt from one that is only rare, by what the mask leaves raw where the path finds nothing.

use super::Rule;
use super::keys::{self, Likeness};
use super::walk::Place;
use crate::json_path::Miss;

/// What the rules have met in one document.
pub(super) struct Misses<'m> {
    rules: &'m [Rule],
    /// For each rule. One that masks no value has nothing to miss.
    is_met: Vec<bool>,
    /// For each rule: a kept leaf that it must have been meant for, if it meets no other.
    suspects: Vec<Option<String>>,
}

impl Rule {
    fn masks_values(&self) -> bool {
        !self.keeps() && !self.path.is_for_keys
    }
}

impl<'m> Misses<'m> {
    pub fn new(rules: &'m [Rule]) -> Misses<'m> {
        Misses {
            rules,
            is_met: rules.iter().map(|rule| !rule.masks_values()).collect(),
            suspects: vec![None; rules.len()],
        }
    }

    pub fn meet(&mut self, rule: usize) {
        self.is_met[rule] = true;
        self.rules[rule].path.sightings.is_met.get_or_init(|| ());
    }

    /// Notes a leaf that stays raw though no path names it. `awaiting` is a rule that expected an object there.
    pub fn keep(&mut self, text: &str, place: &Place, awaiting: Option<usize>) -> Result<(), Miss> {
        let is_personal = std::cell::LazyCell::new(|| keys::is_personal(text));
        if let Some(rule) = awaiting.filter(|_| *is_personal) {
            return Err(Miss::of(&self.rules[rule].path, spelt(place)));
        }
        for (at, rule) in self.rules.iter().enumerate().filter(|(at, _)| !self.is_met[*at]) {
            let likenesses = || place.keys().flat_map(|key| &key.resembles).filter(|(rule, _)| *rule == at);
            if self.suspects[at].is_none() && (likenesses().any(|it| it.1 == Likeness::Misspelling) || *is_personal) {
                self.suspects[at] = Some(spelt(place));
            }
            let sightings = &rule.path.sightings;
            if sightings.is_met.get().is_none() {
                sightings.is_tried.get_or_init(|| ());
                if likenesses().next().is_some() {
                    sightings.namesake.get_or_init(|| spelt(place));
                } else if sightings.free_text.get().is_none() && !keys::is_field_name(text) {
                    sightings.free_text.get_or_init(|| spelt(place));
                }
            }
        }
        Ok(())
    }

    pub fn end_document(&mut self) -> Result<(), Miss> {
        for ((rule, is_met), suspect) in self.rules.iter().zip(&mut self.is_met).zip(&mut self.suspects) {
            if let (false, Some(kept)) = (std::mem::replace(is_met, !rule.masks_values()), suspect.take()) {
                return Err(Miss::of(&rule.path, kept));
            }
        }
        Ok(())
    }
}

/// As a path, with `*` for each key that may be data.
fn spelt(place: &Place) -> String {
    let steps = Vec::from_iter(place.keys().map(|key| match &key.lower {
        _ if !key.is_field_name => ".*".into(),
        name if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_') => format!(".{name}"),
        name => format!("['{name}']"),
    }));
    steps.into_iter().rev().fold("$".into(), |path, step| path + &step)
}
