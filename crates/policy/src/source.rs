//! Shows problems beside the lines of the policy that they concern.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use regex::{Captures, Regex};

use crate::{Problem, Severity, Span, printable};

/// A policy's text, with any passwords in it blanked out.
#[derive(Debug, Clone, Default)]
pub struct Source {
    name: String,
    text: String,
    /// The line and column at every `STRIDE` bytes, so that no position is counted from the start.
    marks: Vec<(usize, usize)>,
}

const STRIDE: usize = 1024;
/// So many problems are shown with their lines, since drawing them takes a pass over the whole policy.
const QUOTED: usize = 20;

fn advanced(position: (usize, usize), bytes: &[u8]) -> (usize, usize) {
    bytes.iter().fold(position, |(line, column), byte| match byte {
        b'\n' => (line + 1, 1),
        // These go on with a character.
        0x80..0xc0 => (line, column),
        _ => (line, column + 1),
    })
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
        let starts = |at: &mut _, bytes| Some(std::mem::replace(at, advanced(*at, bytes)));
        let marks = text.as_bytes().chunks(STRIDE).chain([&[][..]]).scan((1, 1), starts).collect();
        Source { name: name.into(), text, marks }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Line and column, from 1.
    pub fn position(&self, span: &Span) -> (usize, usize) {
        let at = self.text.floor_char_boundary(span.start);
        let mark = self.marks.get(at / STRIDE).copied().unwrap_or((1, 1));
        advanced(mark, &self.text.as_bytes()[at - at % STRIDE..at])
    }

    /// The first few with the lines that they concern, and the others with their positions.
    pub fn render_all<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>, color: bool) -> Vec<String> {
        let mut placed = 0;
        let render = |problem: &Problem| {
            placed += usize::from(!problem.spans.is_empty());
            self.draw(problem, placed <= QUOTED, color)
        };
        problems.into_iter().map(render).collect()
    }

    fn draw(&self, problem: &Problem, quotes: bool, color: bool) -> String {
        let level = match problem.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(printable(&problem.message)));
        if let Some((line, column)) = problem.spans.first().filter(|_| !quotes).map(|span| self.position(span)) {
            group = group.element(Origin::path(&self.name).line(line).char_column(column));
        } else if !problem.spans.is_empty() {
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
