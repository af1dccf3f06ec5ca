//! The `json` mask.
//!
//! Paths match loosely, as in SQL/JSON's lax mode, and ignore letter case: a document whose shape
//! differs a little from the path's must not escape its mask.

use serde_json::Value as Json;

use super::{BadCell, CellMasker, Cells};
use crate::json_path::Step;
use crate::{Conventions, JsonPath, Key, Mask, Misfit, Unreadable};

pub(super) struct JsonMasker {
    rules: Vec<Rule>,
    keeps_rest: bool,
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
    ) -> Result<JsonMasker, Misfit> {
        let rule = |(path, mask): &(JsonPath, Mask)| {
            Ok(Rule { path: path.clone(), mask: mask.clone(), masker: CellMasker::new(mask, None, key, conventions)? })
        };
        Ok(JsonMasker { rules: paths.iter().map(rule).collect::<Result<_, _>>()?, keeps_rest })
    }

    pub fn mask(&self, cells: &[Option<&str>]) -> Result<Cells, BadCell> {
        let start: Vec<Progress> = (0..self.rules.len()).map(|rule| (rule, 0)).collect();
        let mut masked = Cells::default();
        for (row, cell) in cells.iter().enumerate() {
            let Some(text) = cell.filter(|text| !text.is_empty()) else {
                masked.push(*cell);
                continue;
            };
            let malformed = |_| BadCell {
                row,
                expected: "JSON document of at most 127 levels".into(),
                cause: Unreadable::Malformed,
            };
            let mut document = serde_json::from_str(text).map_err(malformed)?;
            self.walk(&mut document, start.clone(), None).map_err(|bad| BadCell { row, ..bad })?;
            masked.push(Some(&document.to_string()));
        }
        Ok(masked)
    }

    fn step(&self, (rule, matched): Progress) -> Option<&Step> {
        self.rules[rule].path.steps.get(matched)
    }

    /// `inherited` is the rule of the nearest container that a path ends at.
    fn walk(&self, value: &mut Json, mut active: Vec<Progress>, inherited: Option<&Rule>) -> Result<(), BadCell> {
        // `..` may stand for no step, and a value that is no array stands for an array of itself.
        let mut next = 0;
        while let Some(&(rule, matched)) = active.get(next) {
            let is_skipped = match self.step((rule, matched)) {
                Some(Step::Descend) => true,
                Some(Step::Any | Step::Index(0)) => !value.is_array(),
                _ => false,
            };
            active.extend((is_skipped && !active.contains(&(rule, matched + 1))).then_some((rule, matched + 1)));
            next += 1;
        }
        let ended =
            active.iter().filter(|progress| self.step(**progress).is_none()).map(|(rule, _)| &self.rules[*rule]);
        let rule = ended.max_by_key(|rule| (rule.path.specificity(), rule.mask != Mask::Keep)).or(inherited);
        match value {
            Json::Object(members) => members.iter_mut().try_for_each(|(key, member)| {
                let key = if active.is_empty() { String::new() } else { key.to_lowercase() };
                self.walk(
                    member,
                    self.advance(&active, |step| matches!(step, Step::Key(name) if *name == key).then_some(1)),
                    rule,
                )
            }),
            Json::Array(elements) => elements.iter_mut().enumerate().try_for_each(|(index, element)| {
                // A key is looked for in each element.
                let moves = |step: &Step| {
                    if matches!(step, Step::Key(_)) { Some(0) } else { (*step == Step::Index(index)).then_some(1) }
                };
                self.walk(element, self.advance(&active, moves), rule)
            }),
            leaf => {
                match rule {
                    Some(rule) => *leaf = rule.mask_leaf(leaf)?,
                    None if self.keeps_rest => {}
                    None => *leaf = Json::Null,
                }
                Ok(())
            }
        }
    }

    /// The progress of each path inside one child. `moves` decides for keys and indexes.
    fn advance(&self, active: &[Progress], moves: impl Fn(&Step) -> Option<usize>) -> Vec<Progress> {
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
    fn mask_leaf(&self, leaf: &Json) -> Result<Json, BadCell> {
        let text = match (&self.mask, leaf) {
            (Mask::Keep, _) | (_, Json::Null) => return Ok(leaf.clone()),
            (Mask::Redact, Json::Number(_)) => return Ok(0.into()),
            (Mask::Redact, Json::Bool(_)) => return Ok(false.into()),
            (Mask::Constant(_), Json::Bool(_)) => leaf.to_string(),
            (_, Json::Bool(_)) => return Ok(Json::Null),
            (_, Json::String(text)) => text.clone(),
            _ => leaf.to_string(),
        };
        let at_path = |bad: BadCell| BadCell { expected: format!("{} at {}", bad.expected, self.path), ..bad };
        let masked = self.masker.mask(&[Some(&text)], &[]).map_err(at_path)?;
        let Some(masked) = masked.get(0) else { return Ok(Json::Null) };
        let keeps_kind = !leaf.is_string() && matches!(self.mask, Mask::Permute | Mask::Bucket(_) | Mask::Constant(_));
        let typed = keeps_kind.then(|| serde_json::from_str::<Json>(masked).ok()).flatten();
        Ok(typed
            .filter(|typed| std::mem::discriminant(typed) == std::mem::discriminant(leaf))
            .unwrap_or_else(|| masked.into()))
    }
}
