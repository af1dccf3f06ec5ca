//! Adds entries to a policy's text, and leaves every other byte where it is.

use std::collections::HashMap;

use crate::yaml::{self, Content, Node};
use crate::{Problem, Span};

/// In characters.
const LONGEST_LINE: usize = 100;

/// One line for `tags`, or for a table under `columns` or `clear`.
pub struct Addition {
    /// The keys above it.
    pub path: Vec<String>,
    /// `key: value`, or a list's item.
    pub yaml: String,
    pub is_item: bool,
    pub comment: Option<String>,
}

/// A text as a YAML scalar that the policy reads back as it is.
pub fn scalar(text: &str) -> String {
    let is_word = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    let is_plain =
        text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    let escaped = text
        .replace("${", "$${")
        .chars()
        .map(|c| match c {
            '"' | '\\' => format!("\\{c}"),
            c if c.is_control() || "\u{2028}\u{2029}\u{feff}".contains(c) => format!("\\u{:04x}", u32::from(c)),
            c => c.into(),
        })
        .collect::<String>();
    if is_plain && !is_word { escaped } else { format!("\"{escaped}\"") }
}

/// The caller must check what the result means: an anchor would carry an addition elsewhere.
pub fn amend(text: &str, additions: &[Addition]) -> Result<String, Problem> {
    let root = yaml::parse(text)?;
    let mut edits = Editor { text, line_break: if text.contains("\r\n") { "\r\n" } else { "\n" }, edits: Vec::new() };
    edits.add(&root, 0, &Vec::from_iter(additions), 0);
    edits.edits.sort_by_key(|(span, _)| span.start);
    let (mut amended, mut copied) = (String::new(), 0);
    for (span, new) in edits.edits {
        amended.extend([&text[copied..span.start.max(copied)], &new]);
        copied = span.end.max(copied);
    }
    Ok(amended + &text[copied..])
}

struct Editor<'t> {
    text: &'t str,
    line_break: &'static str,
    edits: Vec<(Span, String)>,
}

/// Those that go below each next key, in the order in which the keys first come.
fn by_key<'a>(additions: &[&'a Addition], depth: usize) -> Vec<(&'a str, Vec<&'a Addition>)> {
    let (mut groups, mut positions) = (Vec::<(&str, Vec<&Addition>)>::new(), HashMap::new());
    for (key, addition) in additions.iter().filter_map(|it| Some((it.path.get(depth)?, *it))) {
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, group)) => group.push(addition),
            None => groups.push((key, vec![addition])),
        }
    }
    groups
}

fn in_flow(additions: &[&Addition], depth: usize) -> String {
    let own = additions.iter().filter(|it| it.path.len() == depth).map(|it| it.yaml.clone());
    let below = by_key(additions, depth)
        .into_iter()
        .map(|(key, group)| format!("{}: {}", scalar(key), bracketed(&group, depth + 1)));
    Vec::from_iter(own.chain(below)).join(", ")
}

fn is_list(additions: &[&Addition], depth: usize) -> bool {
    additions.iter().all(|it| it.is_item && it.path.len() == depth)
}

fn bracketed(additions: &[&Addition], depth: usize) -> String {
    let inner = in_flow(additions, depth);
    if is_list(additions, depth) { format!("[{inner}]") } else { format!("{{ {inner} }}") }
}

/// The lines of a list's items after `start`, short enough for a change to be reviewed.
fn wrapped<'a>(start: String, items: impl Iterator<Item = &'a str>, indent: &str) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), start);
    for item in items {
        let is_first = line.ends_with('[');
        if !is_first && line.chars().count() + item.chars().count() + 3 > LONGEST_LINE {
            lines.push(std::mem::replace(&mut line, indent.into()) + ",");
        } else if !is_first {
            line.push_str(", ");
        }
        line.push_str(item);
    }
    lines.into_iter().chain([line]).collect()
}

fn in_block(additions: &[&Addition], depth: usize, indent: &str) -> Vec<String> {
    let line = |it: &&Addition| {
        let comment = it.comment.as_ref().map(|comment| format!(" # {comment}")).unwrap_or_default();
        format!("{indent}{}{}{comment}", if it.is_item { "- " } else { "" }, it.yaml)
    };
    let mut lines = Vec::from_iter(additions.iter().filter(|it| it.path.len() == depth).map(line));
    for (key, group) in by_key(additions, depth) {
        match is_list(&group, depth + 1) {
            true => {
                let (start, items) = (format!("{indent}{}: [", scalar(key)), group.iter().map(|it| it.yaml.as_str()));
                lines.extend(wrapped(start, items, &format!("{indent}  ")));
                lines.last_mut().into_iter().for_each(|line| line.push(']'));
            }
            false => {
                lines.extend((depth == 0).then(String::new).into_iter().chain([format!("{indent}{}:", scalar(key))]));
                lines.extend(in_block(&group, depth + 1, &format!("{indent}  ")));
            }
        }
    }
    lines
}

impl Editor<'_> {
    fn start_of_line(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |at| at + 1)
    }

    fn indent_at(&self, at: usize) -> &str {
        let line = &self.text[self.start_of_line(at)..];
        &line[..line.len() - line.trim_start_matches(' ').len()]
    }

    fn insert_lines_after(&mut self, at: usize, lines: Vec<String>) {
        // A block scalar ends after its line break.
        let at = self.text[..at].trim_end().len();
        let end = self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |length| at + length);
        self.edits.push((end..end, lines.iter().flat_map(|line| [self.line_break, line]).collect()));
    }

    /// A comment cannot stand inside brackets on one line, so it goes above.
    fn comment_above(&mut self, at: usize, additions: &[&Addition]) {
        let (start, indent) = (self.start_of_line(at), self.indent_at(at));
        let line = |it: &&Addition| Some(format!("{indent}# {}: {}{}", it.yaml, it.comment.as_ref()?, self.line_break));
        let lines = additions.iter().filter_map(line).collect();
        self.edits.push((start..start, lines));
    }

    /// `key_at` is where the node's own key starts.
    fn add(&mut self, node: &Node, key_at: usize, additions: &[&Addition], depth: usize) {
        let mut new = Vec::from_iter(additions.iter().copied().filter(|it| it.path.len() == depth));
        let pairs = if let Content::Map(pairs) = &node.content { &pairs[..] } else { &[] };
        let by_name = HashMap::<&str, _>::from_iter(pairs.iter().filter_map(|pair| match &pair.0.content {
            Content::Scalar(name) => Some((&**name, pair)),
            _ => None,
        }));
        for (key, group) in by_key(additions, depth) {
            match by_name.get(key) {
                Some((key, value)) if matches!(value.content, Content::Null) && !self.is_flow(node) => {
                    let written = &self.text[value.span.clone()];
                    self.edits.extend(["~", "null"].contains(&written).then(|| (value.span.clone(), String::new())));
                    let lines = in_block(&group, depth + 1, &format!("{}  ", self.indent_at(key.span.start)));
                    self.insert_lines_after(key.span.end, lines);
                }
                Some((key, value)) => self.add(value, key.span.start, &group, depth + 1),
                None => new.extend(group),
            }
        }
        let ends = match &node.content {
            _ if new.is_empty() => return,
            Content::Map(pairs) => {
                pairs.first().map(|it| it.0.span.start).zip(pairs.last().map(|it| it.1.span.end.max(it.0.span.end)))
            }
            Content::List(items) => items.first().map(|it| it.span.start).zip(items.last().map(|it| it.span.end)),
            Content::Scalar(_) | Content::Null => None,
        };
        let edit = match (ends, &node.content) {
            (Some((first, last)), _) if !self.is_flow(node) => {
                return self.insert_lines_after(last, in_block(&new, depth, self.indent_at(first)));
            }
            (Some((_, last)), Content::List(_)) => {
                let (start, indent) =
                    (&self.text[self.start_of_line(last)..last], format!("{}  ", self.indent_at(key_at)));
                let lines = wrapped(start.into(), new.iter().map(|it| it.yaml.as_str()), &indent).join(self.line_break);
                (last..last, lines[start.len()..].into())
            }
            (Some((_, last)), _) => (last..last, format!(", {}", in_flow(&new, depth))),
            (None, Content::Scalar(_)) => {
                (node.span.clone(), format!("[{}, {}]", &self.text[node.span.clone()], in_flow(&new, depth)))
            }
            (None, _) => (node.span.clone(), bracketed(&new, depth)),
        };
        self.comment_above(key_at, &new);
        self.edits.push(edit);
    }

    fn is_flow(&self, node: &Node) -> bool {
        self.text[node.span.start..].starts_with(['{', '['])
    }
}
