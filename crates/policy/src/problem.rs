//! What every job reports: a cause, a place and a way out. Never a cell's value or a secret.

use std::fmt::Display;

use crate::{Code, Particulars, Reason};

/// Only so many problems of a run get a suggestion, since each compares its name with every known one.
pub(crate) const SUGGESTIONS: usize = 20;

/// Bytes of the policy file.
pub type Span = std::ops::Range<usize>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    /// The places in the policy that it concerns, the main one first.
    pub spans: Vec<Span>,
    pub particulars: Option<Box<Particulars>>,
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Problem {
        let (help, spans, particulars) = Default::default();
        Problem { severity: Severity::Error, code: self, message: message.into(), help, spans, particulars }
    }

    pub fn warning(self, message: impl Into<String>) -> Problem {
        Problem { severity: Severity::Warning, ..self.error(message) }
    }
}

impl Problem {
    pub fn at(mut self, span: &Span) -> Problem {
        self.spans.push(span.clone());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Problem {
        self.help = Some(help.into());
        self
    }

    pub fn because(mut self, reason: impl Into<Option<Reason>>) -> Problem {
        self.particulars.get_or_insert_default().reason = reason.into();
        self
    }

    pub fn in_sheet(mut self, sheet: Option<&str>) -> Problem {
        self.particulars.get_or_insert_default().sheet = sheet.map(String::from);
        self
    }

    pub fn on_line(mut self, line: Option<usize>) -> Problem {
        self.particulars.get_or_insert_default().line = line;
        self
    }

    pub fn reason(&self) -> Option<&Reason> {
        self.particulars.as_ref()?.reason.as_ref()
    }

    /// Suggests the nearest of the known names, or else lists them.
    pub fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Problem {
        let known: Vec<&str> = known.into_iter().collect();
        match did_you_mean(name, known.iter().copied()) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("the choices are {}", listed(known))),
        }
    }

    /// Puts the place before the message.
    pub fn within(mut self, place: impl Display) -> Problem {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Whether it says no more than that some columns are unclassified.
    pub fn asks_for_rules(&self) -> bool {
        self.code == Code::Unclassified
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The known name that `name` is most likely a misspelling of.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 200;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let name = name.to_lowercase();
    let tolerance = (name.chars().count() / 3).max(1);
    let distance = |candidate: &str| strsim::osa_distance(&name, &candidate.to_lowercase());
    let scored = known.into_iter().filter(|candidate| candidate.len() <= LONGEST_NAME).map(|it| (distance(it), it));
    scored.filter(|(distance, _)| *distance <= tolerance).min_by_key(|(distance, _)| *distance).map(|(_, it)| it)
}

/// Names in backticks, with a long list cut short.
pub fn listed<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 40;
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The text with control characters escaped, so that a name cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
