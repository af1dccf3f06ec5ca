//! Paths into JSON documents, such as `$.contacts[*].email`.

use std::sync::{Arc, OnceLock};

use crate::Mask;

#[derive(Debug, Clone)]
pub struct JsonPath {
    written: String,
    /// For a path to keys, they lead to the object.
    pub(crate) steps: Vec<Step>,
    /// Whether it ends with `.*~`, and so means an object's keys.
    pub(crate) is_for_keys: bool,
    /// Its clones share them, so that the policy's own path knows what every table's masker met.
    pub(crate) sightings: Arc<Sightings>,
}

/// What documents have shown of a path. Each place is that of a leaf that stayed raw while it had matched nothing.
#[derive(Debug, Default)]
pub(crate) struct Sightings {
    pub is_met: OnceLock<()>,
    /// Whether any leaf did.
    pub is_tried: OnceLock<()>,
    /// Below a key that resembles its last.
    pub namesake: OnceLock<String>,
    /// With more in it than a plain word or a small number.
    pub free_text: OnceLock<String>,
}

/// A path that matched nothing, while its mask kept values that no path names.
#[derive(Debug)]
pub struct Miss {
    path: String,
    /// The place of a leaf that it may have been meant for. Without one, it may just be rare.
    kept: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    /// In lower case.
    Key(String),
    Index(usize),
    /// Every member or element.
    Any,
    /// `..`: the next step may match at any depth.
    Descend,
}

impl JsonPath {
    pub fn parse(written: &str) -> Option<JsonPath> {
        let is_for_keys = written.ends_with(".*~");
        let (mut steps, mut rest) =
            (Vec::new(), written[..written.len() - usize::from(is_for_keys)].strip_prefix('$')?);
        while !rest.is_empty() {
            if rest.starts_with("..") {
                steps.push(Step::Descend);
                rest = &rest[if rest.starts_with("..[") { 2 } else { 1 }..];
            }
            let (step, after) = Step::parse(rest)?;
            steps.push(step);
            rest = after;
        }
        steps.truncate(steps.len() - usize::from(is_for_keys));
        Some(JsonPath { written: written.into(), steps, is_for_keys, sightings: Arc::default() })
    }

    /// The same path, with sightings of its own.
    pub(crate) fn apart(&self) -> JsonPath {
        JsonPath { sightings: Arc::default(), ..self.clone() }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
    }

    /// Greater is more specific: more names and indexes, then more steps of any kind.
    pub(crate) fn specificity(&self) -> (usize, usize) {
        let count = |test: fn(&&Step) -> bool| self.steps.iter().filter(test).count();
        (count(|step| matches!(step, Step::Key(_) | Step::Index(_))), count(|step| **step != Step::Descend))
    }
}

impl PartialEq for JsonPath {
    fn eq(&self, other: &JsonPath) -> bool {
        self.written == other.written
    }
}

impl Mask {
    /// The paths that matched nothing in all the documents that this mask has seen.
    pub fn missed_paths(&self) -> Vec<Miss> {
        let Mask::Json { paths, .. } = self else { return Vec::new() };
        let masking = || paths.iter().filter(|(_, mask)| *mask != Mask::Keep).map(|(path, _)| path);
        let is_unmet = |path: &&JsonPath| path.sightings.is_met.get().is_none();
        let masked_nothing = masking().all(|path| is_unmet(&path));
        let miss = |path: &JsonPath| {
            let Sightings { is_tried, namesake, free_text, .. } = &*path.sightings;
            let kept = namesake.get().or(free_text.get().filter(|_| masked_nothing)).cloned();
            is_tried.get().map(|()| Miss { path: path.to_string(), kept })
        };
        masking().filter(is_unmet).filter_map(miss).collect()
    }
}

impl Miss {
    pub(crate) fn of(path: &JsonPath, kept: String) -> Miss {
        Miss { path: path.to_string(), kept: Some(kept) }
    }

    pub fn may_leak(&self) -> bool {
        self.kept.is_some()
    }

    pub fn reason(&self) -> String {
        let kept = self.kept.as_ref().map(|kept| format!(", and `{kept}` would stay raw"));
        format!("the path `{}` matches nothing{}", self.path, kept.unwrap_or_default())
    }

    pub fn help(&self) -> String {
        match &self.kept {
            Some(kept) => format!("correct the path, or add \"{kept}\" to `paths`, with a mask or `keep`"),
            None => "correct it, unless these documents just lack it".into(),
        }
    }
}

impl Step {
    fn parse(text: &str) -> Option<(Step, &str)> {
        if let Some(rest) = text.strip_prefix("[*]").or(text.strip_prefix(".*")) {
            return Some((Step::Any, rest));
        }
        let quotes = [("['", "']"), ("[\"", "\"]"), (".\"", "\"")];
        if let Some((key, rest)) =
            quotes.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close))
        {
            return Some((Step::Key(key.to_lowercase()), rest));
        }
        if let Some((index, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            return Some((Step::Index(index.parse().ok()?), rest));
        }
        let text = text.strip_prefix('.')?;
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        (!key.is_empty() && !key.contains(['*', ']', '"', '\'', ' '])).then(|| (Step::Key(key.to_lowercase()), rest))
    }
}

impl std::fmt::Display for JsonPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.written)
    }
}
