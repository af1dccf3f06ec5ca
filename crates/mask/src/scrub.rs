//! The `scrub` mask. It knows nothing by itself: a copy gives it what it has learnt from its source.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{JsonPath, Mask};

/// Finds the personal data in prose.
pub trait Redactor: Send + Sync {
    /// Appends the text with its personal data replaced, these `names` among it. An error says what the text should have been.
    fn redact(&self, text: &str, names: &[Range<usize>], out: &mut String) -> Result<(), String>;
}

/// A language model.
pub trait Recognizer: Send + Sync {
    /// For each text, the bytes that are people's names. `None` if it fails.
    fn people(&self, texts: &[&str]) -> Option<Vec<Vec<Range<usize>>>>;
}

/// By the names that the policy gives them.
pub type Recognizers = BTreeMap<String, Arc<dyn Recognizer>>;

#[derive(Clone, Default)]
pub struct Scrub {
    pub(crate) model: Option<String>,
    /// Without one, a masker can be built, to see that the mask fits, but it refuses every text.
    pub(crate) redactor: Option<Arc<dyn Redactor>>,
    pub(crate) recognizer: Option<Arc<dyn Recognizer>>,
}

impl Scrub {
    pub fn new(model: Option<String>) -> Scrub {
        Scrub { model, ..Scrub::default() }
    }
}

/// Two are the same mask whatever they have learnt.
impl PartialEq for Scrub {
    fn eq(&self, other: &Scrub) -> bool {
        self.model == other.model
    }
}

impl fmt::Debug for Scrub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrub").field("model", &self.model).finish_non_exhaustive()
    }
}

impl Mask {
    /// Whether it is `scrub`, or has that in a branch or at a path.
    pub fn scrubs(&self) -> bool {
        match self {
            Mask::Scrub(_) => true,
            Mask::When { branches, .. } => branches.iter().any(Mask::scrubs),
            Mask::Json { paths, .. } => paths.iter().any(|(_, mask)| mask.scrubs()),
            _ => false,
        }
    }

    /// Those that its `scrub`s name.
    pub fn models(&self) -> Vec<&str> {
        match self {
            Mask::Scrub(scrub) => Vec::from_iter(scrub.model.as_deref()),
            Mask::When { branches, .. } => branches.iter().flat_map(Mask::models).collect(),
            Mask::Json { paths, .. } => paths.iter().flat_map(|(_, mask)| mask.models()).collect(),
            _ => Vec::new(),
        }
    }

    /// Gives each `scrub` in it the means to run.
    pub fn equip(&mut self, redactor: &Arc<dyn Redactor>, models: &Recognizers) {
        match self {
            Mask::Scrub(scrub) => {
                scrub.redactor = Some(Arc::clone(redactor));
                scrub.recognizer = scrub.model.as_ref().and_then(|name| models.get(name)).cloned();
            }
            Mask::When { branches, .. } => branches.iter_mut().for_each(|it| it.equip(redactor, models)),
            Mask::Json { paths, .. } => paths.iter_mut().for_each(|(_, it)| it.equip(redactor, models)),
            _ => {}
        }
    }

    /// The same mask with `keep` for `scrub`, and with paths that do not report what they meet to this one's.
    pub fn without_scrub(&self) -> Mask {
        match self {
            Mask::Scrub(_) => Mask::Keep,
            Mask::When { condition, branches } => Mask::When {
                condition: condition.clone(),
                branches: branches.each_ref().map(Mask::without_scrub).into(),
            },
            Mask::Json { paths, keep_rest } => {
                let apart = |(path, mask): &(JsonPath, Mask)| (path.apart(), mask.without_scrub());
                Mask::Json { paths: paths.iter().map(apart).collect(), keep_rest: *keep_rest }
            }
            mask => mask.clone(),
        }
    }
}
