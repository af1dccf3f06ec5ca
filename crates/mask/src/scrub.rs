//! The `scrub` mask. It knows nothing by itself: a copy gives it what it has learnt from its source.

use std::fmt;
use std::sync::Arc;

use crate::{JsonPath, Mask};

/// Finds the personal data in prose.
pub trait Redactor: Send + Sync {
    /// Appends the text with its personal data replaced. An error says what the text should have been.
    fn redact(&self, text: &str, out: &mut String) -> Result<(), String>;
}

#[derive(Clone, Default)]
pub struct Scrub {
    /// Without one, a masker can be built, to see that the mask fits, but it refuses every text.
    pub(crate) redactor: Option<Arc<dyn Redactor>>,
}

/// Two are the same mask whatever they have learnt.
impl PartialEq for Scrub {
    fn eq(&self, _: &Scrub) -> bool {
        true
    }
}

impl fmt::Debug for Scrub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrub").finish_non_exhaustive()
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

    /// Gives each `scrub` in it the means to run.
    pub fn equip(&mut self, redactor: &Arc<dyn Redactor>) {
        match self {
            Mask::Scrub(scrub) => scrub.redactor = Some(Arc::clone(redactor)),
            Mask::When { branches, .. } => branches.iter_mut().for_each(|it| it.equip(redactor)),
            Mask::Json { paths, .. } => paths.iter_mut().for_each(|(_, it)| it.equip(redactor)),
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
