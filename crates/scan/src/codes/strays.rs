//! Finds the few personal values in a column of codes, labels or figures.

use std::collections::HashMap;

use regex::Regex;

use super::full_names::{Spelling, spelling};
use super::identifiers::without_namespace;
use super::is_unknown_code;
use crate::harmless::{REPEATS, is_plain_figure, own_form};
use crate::{Finding, Kind, Subject, names, values};

/// So many labels show that a catalogue is given to brands or foreign words.
const FEWEST_FOR_A_HABIT: usize = 3;
/// A column with more different values is judged on the first so many.
const MOST_VALUES: usize = 500_000;

/// The cells of one text column that looks harmless.
#[derive(Default)]
pub struct Strays {
    /// How many rows have each value that is more than a figure.
    rows: HashMap<String, u64>,
}

impl Strays {
    pub fn note(&mut self, cell: &str) {
        if let Some(rows) = self.rows.get_mut(cell) {
            *rows += 1;
        } else if self.rows.len() < MOST_VALUES && !cell.trim().is_empty() && !is_plain_figure(cell.trim()) {
            self.rows.insert(cell.into(), 1);
        }
    }

    /// `None` if the column may stay clear.
    pub fn finding(&self, subject: &Subject) -> Option<Finding> {
        let held = |kind: &Kind| self.rows.keys().any(|it| values::holds(*kind, it));
        if let Some(kind) = [Kind::Phone, Kind::Address].into_iter().find(held) {
            return Some(Finding::unproven(format!("a few of its values hold {}", kind.plural())));
        }
        let is_catalogue = names::is_catalogue(subject);
        let has_form = |form: &&Regex| subject.values.iter().all(|it| form.is_match(it));
        if let Some(form) = own_form(subject.column).filter(|it| !is_catalogue && has_form(it)) {
            let breaks_form = self.rows.keys().any(|it| !form.is_match(it));
            return breaks_form.then(|| Finding::unproven("one of its values has another form than the rest"));
        }
        if self.may_name_someone(subject, is_catalogue) {
            return Some(Finding::unproven("one of its values may have a person's name"));
        }
        // A product or a place has a name of its own, but it takes several rows to make a word a code.
        let is_rare_word = |(value, rows): (&String, &u64)| *rows < REPEATS && is_unknown_code(value);
        (!is_catalogue && !names::is_geographic(subject.column) && self.rows.iter().any(is_rare_word))
            .then(|| Finding::unproven("one of its values is a rare, unknown word, and may be a name"))
    }

    fn may_name_someone(&self, subject: &Subject, is_catalogue: bool) -> bool {
        let spellings = Vec::from_iter(self.rows.keys().map(|it| spelling(without_namespace(&values::narrow(it)))));
        let count = |wanted| spellings.iter().filter(|it| **it == wanted).count();
        let (names, pairs) = (count(Spelling::FullName), count(Spelling::ProperNouns));
        let is_habit = pairs >= FEWEST_FOR_A_HABIT && count(Spelling::ProperNoun) >= pairs;
        // A few films, brands and towns of any long list are named after someone.
        match () {
            () if is_catalogue && names::is_published(subject) => names * 10 > spellings.len().max(10),
            () if is_catalogue && names::lists_places(subject) => {
                names > if is_habit { spellings.len() / 50 } else { 0 }
            }
            () => names > 0 || (pairs > 0 && !is_habit),
        }
    }
}
