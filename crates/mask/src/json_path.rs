//! Paths into JSON documents, such as `$.contacts[*].email`.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonPath {
    written: String,
    pub(crate) steps: Vec<Step>,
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
        let (mut steps, mut rest) = (Vec::new(), written.strip_prefix('$')?);
        while !rest.is_empty() {
            if rest.starts_with("..") {
                steps.push(Step::Descend);
                rest = &rest[if rest.starts_with("..[") { 2 } else { 1 }..];
            }
            let (step, after) = Step::parse(rest)?;
            steps.push(step);
            rest = after;
        }
        Some(JsonPath { written: written.into(), steps })
    }

    /// Greater is more specific: more names and indexes, then more steps of any kind.
    pub(crate) fn specificity(&self) -> (usize, usize) {
        let count = |test: fn(&&Step) -> bool| self.steps.iter().filter(test).count();
        (count(|step| matches!(step, Step::Key(_) | Step::Index(_))), count(|step| **step != Step::Descend))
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
