//! The `json` mask.
//!
//! Paths match loosely, as in SQL/JSON's lax mode, and ignore letter case: a document whose shape
//! differs a little from the path's must not escape its mask.

mod keys;
mod misses;
mod pieces;
mod walk;

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value as Json;
use walk::{Stop, Walk};

use super::{BadCell, CellMasker, Cells};
use crate::json_path::Step;
use crate::{Conventions, JsonPath, Key, Mask, MaskMismatch, Unreadable};

pub(super) struct JsonMasker {
    rules: Vec<Rule>,
    keeps_rest: bool,
    /// The keys that the paths spell out, in lower case.
    named_keys: HashSet<String>,
}

struct Rule {
    path: JsonPath,
    mask: Mask,
    masker: CellMasker,
}

/// A rule, and how many steps of its path have been matched.
type Progress = (usize, usize);

impl JsonMasker {
    pub fn new(
        paths: &[(JsonPath, Mask)],
        keeps_rest: bool,
        key: &Key,
        conventions: Conventions,
    ) -> Result<JsonMasker, MaskMismatch> {
        let rule = |(path, mask): &(JsonPath, Mask)| {
            Ok(Rule { path: path.clone(), mask: mask.clone(), masker: CellMasker::new(mask, None, key, conventions)? })
        };
        let named_keys = paths.iter().flat_map(|(path, _)| path.keys()).map(String::from).collect();
        Ok(JsonMasker { rules: paths.iter().map(rule).collect::<Result<_, _>>()?, keeps_rest, named_keys })
    }

    pub fn mask(&self, cells: &[Option<&str>]) -> Result<Cells, BadCell> {
        let (mut masked, mut walk) = (Cells::default(), Walk::new(self));
        for (row, cell) in cells.iter().enumerate() {
            let Some(text) = cell.filter(|text| !text.is_empty()) else {
                masked.push(*cell);
                continue;
            };
            let mut walked = Ok(());
            masked.push_with(|out| walked = walk.document(text, out));
            let malformed = |expected| BadCell { row, expected, cause: Unreadable::Malformed };
            walked.map_err(|stop| match stop {
                Stop::Malformed => malformed(format!("JSON document of at most {} levels", walk::LEVELS)),
                Stop::Missed(miss) => malformed(format!("document for its mask: {}; {}", miss.reason(), miss.help())),
                Stop::Leaf(bad) => BadCell { row, ..bad },
            })?;
        }
        Ok(masked)
    }

    fn step(&self, (rule, matched): Progress) -> Option<&Step> {
        self.rules[rule].path.steps.get(matched)
    }

    /// `..` may stand for no step, and a value that is no array stands for an array of itself.
    fn with_skips<'a>(&self, active: &'a [Progress], is_array: bool) -> Cow<'a, [Progress]> {
        let (mut active, mut next) = (Cow::from(active), 0);
        while let Some(&(rule, matched)) = active.get(next) {
            let keeps_keys = self.rules[rule].path.is_for_keys && self.rules[rule].keeps();
            let is_skipped = match self.step((rule, matched)) {
                Some(Step::Descend) => true,
                Some(Step::Any | Step::Index(0)) => !is_array && !keeps_keys,
                _ => false,
            };
            if is_skipped && !active.contains(&(rule, matched + 1)) {
                active.to_mut().push((rule, matched + 1));
            }
            next += 1;
        }
        active
    }

    /// The rule that wins among those whose paths end here.
    fn ended(&self, active: &[Progress], for_keys: bool) -> Option<&Rule> {
        let ended =
            active.iter().filter(|progress| self.step(**progress).is_none()).map(|(rule, _)| &self.rules[*rule]);
        ended
            .filter(|rule| rule.path.is_for_keys == for_keys)
            .max_by_key(|rule| (rule.path.specificity(), !rule.keeps()))
    }

    /// The progress of each path inside one child. `moves` decides for keys and indexes.
    fn advance(&self, active: &[Progress], moves: impl Fn(&Step) -> Option<usize>) -> Vec<Progress> {
        if active.is_empty() {
            return Vec::new();
        }
        let step_on = |&(rule, matched): &Progress| match self.step((rule, matched))? {
            Step::Descend => Some((rule, matched)),
            Step::Any => Some((rule, matched + 1)),
            step => Some((rule, matched + moves(step)?)),
        };
        let mut next: Vec<Progress> = active.iter().filter_map(step_on).collect();
        next.sort_unstable();
        next.dedup();
        next
    }
}

impl Rule {
    fn keeps(&self) -> bool {
        matches!(self.mask, Mask::Keep)
    }

    fn mask_leaf(&self, leaf: Json) -> Result<Json, BadCell> {
        let kind = std::mem::discriminant(&leaf);
        let keeps_kind = !leaf.is_string()
            && matches!(self.mask, Mask::Permute | Mask::Bucket(_) | Mask::Constant(_) | Mask::Scrub(_));
        let text = match (&self.mask, leaf) {
            (Mask::Redact, Json::Number(_)) => return Ok(0.into()),
            (Mask::Redact | Mask::Scramble { .. }, Json::Bool(_)) => return Ok(false.into()),
            (Mask::Scramble { .. }, Json::Number(number)) => return Ok(self.scrambled(&number.to_string())),
            (Mask::Constant(_) | Mask::Scrub(_), Json::Bool(flag)) => flag.to_string(),
            (_, Json::Null | Json::Bool(_)) => return Ok(Json::Null),
            (_, Json::String(text)) => text,
            (_, number) => number.to_string(),
        };
        let at_path = |bad: BadCell| BadCell { expected: format!("{} at {}", bad.expected, self.path), ..bad };
        let masked = self.masker.mask(&[Some(&text)], &[]).map_err(at_path)?;
        let Some(masked) = masked.get(0) else { return Ok(Json::Null) };
        let typed = keeps_kind.then(|| serde_json::from_str::<Json>(masked).ok()).flatten();
        Ok(typed.filter(|typed| std::mem::discriminant(typed) == kind).unwrap_or_else(|| masked.into()))
    }

    /// A number of JSON cannot start with a zero, or have any letter but its `e`.
    fn scrambled(&self, number: &str) -> Json {
        let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
        let masked = self.mask_key(digits).unwrap_or_default();
        let digits = masked.trim_start_matches('0');
        let zero = if digits.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "0" };
        serde_json::from_str(&format!("{sign}{zero}{digits}")).unwrap_or(0.into())
    }

    /// `None` if the mask gives no text for it.
    fn mask_key(&self, key: &str) -> Option<String> {
        self.masker.mask(&[Some(key)], &[]).ok()?.get(0).map(String::from)
    }
}
