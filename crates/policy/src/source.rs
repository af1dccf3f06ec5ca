//! Shows problems beside the lines of the policy that they concern.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::{Captures, Regex};

use crate::{Problem, Severity, Span, printable};

/// A policy's text, with any passwords in it blanked out.
#[derive(Debug, Clone, Default)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Source {
        let passwords = Regex::new(r#"(?i)(://[^:@/\s]*:)(\S+)(@)|((?:password|token|secret)=)([^\s&"']+)"#);
        let blank = |found: &Captures| {
            let part = |index| found.get(index).map_or("", |part| part.as_str());
            let secret = [part(2), part(5)].concat();
            let is_variable = secret.starts_with("${") && secret.ends_with('}');
            // As many bytes as before, so that spans still hold.
            let shown = if is_variable { secret } else { "*".repeat(secret.len()) };
            [part(1), part(4), &shown, part(3)].concat()
        };
        let text = passwords.map(|passwords| passwords.replace_all(text, blank).into_owned()).unwrap_or_default();
        Source { name: name.into(), text }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Line and column, from 1.
    pub fn position(&self, span: &Span) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(span.start)];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }

    pub fn render(&self, problem: &Problem, color: bool) -> String {
        let level = match problem.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(printable(&problem.message)));
        if !problem.spans.is_empty() {
            let marks = problem.spans.iter().enumerate().map(|(index, span)| {
                let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                kind.span(self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end))
            });
            group = group.element(Snippet::source(&self.text).path(&self.name).annotations(marks));
        }
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let help = problem.help.as_deref().map(|help| format!("\n  help: {}", printable(help)));
        renderer.render(&[group]) + &help.unwrap_or_default()
    }
}
