//! The paths in a column's JSON documents that need more than the mask for all the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::{Kind, values};

/// Objects with at least so many different keys, of which each has few, are maps from something to something.
const FEWEST_MAP_KEYS: usize = 8;

#[derive(Default)]
pub(crate) struct Paths {
    /// To email addresses.
    pub addresses: Vec<String>,
    /// To keys that are data, such as logins.
    pub keys: Vec<String>,
}

impl Paths {
    /// A document that was cut short as it was sampled is passed over.
    pub fn of(documents: &[String]) -> Paths {
        let documents = Vec::from_iter(documents.iter().filter_map(|it| serde_json::from_str::<Json>(it).ok()));
        let mut paths = Paths::default();
        paths.visit("$", &Vec::from_iter(&documents));
        paths
    }

    /// `found` is what the documents have at the path.
    fn visit(&mut self, path: &str, found: &[&Json]) {
        let texts = Vec::from_iter(found.iter().filter_map(|it| it.as_str()).filter(|it| !it.is_empty()));
        let addresses = texts.iter().filter(|it| values::kind_of(it) == Some(Kind::Email)).count();
        let has_depth = found.iter().any(|it| it.is_object());
        self.addresses.extend((addresses * 2 > texts.len() && !has_depth && path != "$").then(|| path.into()));

        let elements = Vec::from_iter(found.iter().filter_map(|it| it.as_array()).flatten());
        (!elements.is_empty()).then(|| self.visit(&format!("{path}[*]"), &elements));

        let objects = Vec::from_iter(found.iter().filter_map(|it| it.as_object()).filter(|it| !it.is_empty()));
        let mut members = BTreeMap::<&str, Vec<&Json>>::new();
        objects.iter().copied().flatten().for_each(|(key, value)| members.entry(key).or_default().push(value));
        let rare = BTreeSet::from_iter(members.iter().filter(|it| it.1.len() * 5 <= objects.len()).map(|it| *it.0));
        let is_map = rare.len() >= FEWEST_MAP_KEYS && rare.len() * 5 >= members.len() * 4;
        if is_map {
            self.keys.push(format!("{path}.*~"));
            return self.visit(&format!("{path}.*"), &Vec::from_iter(members.into_values().flatten()));
        }
        // A path is written into the policy, so it must not spell out anyone's name.
        let is_field = |key: &str| {
            key.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_')
                && (crate::kind_named(key).is_some() || (objects.len() >= 3 && !rare.contains(key)))
                && !key.is_empty()
        };
        let (fields, others): (Vec<_>, Vec<_>) = members.into_iter().partition(|(key, _)| is_field(key));
        fields.into_iter().for_each(|(key, values)| self.visit(&format!("{path}.{key}"), &values));
        let others =
            Vec::from_iter(others.into_iter().flat_map(|it| it.1).filter(|it| it.is_object() || it.is_array()));
        let any_key = format!("{path}.*");
        (!others.is_empty()).then(|| self.visit(&any_key, &others));
        // Unless a name follows it, the wildcard would take in the fields too.
        self.addresses.retain(|it| it.trim_end_matches("[*]") != any_key);
    }
}
