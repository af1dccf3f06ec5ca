//! YAML as a tree that remembers where each node stands.
//!
//! Serde would stop at the first problem; a tree lets `read` report them all.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError};

use crate::{Code, Problem, Span};

/// Counted with aliases expanded.
const MAX_NODES: usize = 2_000_000;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Null,
    /// As written: what it means depends on where it stands, so `no` and `007` stay text.
    Scalar(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

pub(crate) fn parse(text: &str) -> Result<Node, Problem> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_problem(text, &error))?;
        builder.accept(event, span.byte_range().unwrap_or_default())?;
    }
    Ok(builder.root.unwrap_or(Node { span: 0..0, content: Content::Null }))
}

#[derive(Default)]
struct Builder {
    open: Vec<Collection>,
    /// Each anchored node, and how many nodes it holds.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
    root: Option<Node>,
}

struct Collection {
    start: usize,
    anchor: usize,
    nodes_before: usize,
    children: Vec<Node>,
}

impl Builder {
    fn accept(&mut self, event: Event, span: Span) -> Result<(), Problem> {
        match event {
            Event::Scalar { tag: Some(_), .. }
            | Event::SequenceStart { tag: Some(_), .. }
            | Event::MappingStart { tag: Some(_), .. } => Err(Code::InvalidPolicy
                .error("YAML tags have no meaning in a policy")
                .at(&span)
                .help("quote text that starts with `!`")),
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null =
                    matches!(style, ScalarStyle::Plain { .. }) && ["", "~", "null", "Null", "NULL"].contains(&&*value);
                let content = if is_null { Content::Null } else { Content::Scalar(value.into()) };
                self.add(Node { span, content }, anchor_id, self.nodes)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Collection {
                    start: span.start,
                    anchor: anchor_id,
                    nodes_before: self.nodes,
                    children: Vec::new(),
                });
                Ok(())
            }
            Event::SequenceEnd { .. } => self.close(&span, |children| Content::List(children.into())),
            Event::MappingEnd { .. } => self.close(&span, |children| {
                Content::Map(children.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
            }),
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, size) = anchored
                    .ok_or_else(|| Code::InvalidPolicy.error("an alias stands inside its own anchor").at(&span))?;
                self.nodes += size;
                self.add(Node { span, ..node }, 0, self.nodes)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, end: &Span, content: impl FnOnce(Vec<Node>) -> Content) -> Result<(), Problem> {
        let Some(collection) = self.open.pop() else { return Ok(()) };
        // A block collection ends where the next thing starts, which may be lines later.
        let last = collection.children.last().filter(|_| end.is_empty()).map_or(end.end, |child| child.span.end);
        let node = Node { span: collection.start..last.max(collection.start), content: content(collection.children) };
        self.add(node, collection.anchor, collection.nodes_before)
    }

    fn add(&mut self, node: Node, anchor: usize, nodes_before: usize) -> Result<(), Problem> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            let problem = Code::InvalidPolicy.error(format!("the policy has more than {MAX_NODES} values"));
            return Err(problem.at(&node.span).help("cover many columns with one pattern"));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.nodes - nodes_before));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if self.root.is_none() => self.root = Some(node),
            None => {
                return Err(Code::InvalidPolicy
                    .error("a policy is one YAML document")
                    .at(&node.span)
                    .help("remove the `---` above"));
            }
        }
        Ok(())
    }
}

fn syntax_problem(text: &str, error: &ScanError) -> Problem {
    let at = text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let problem = Code::InvalidPolicy
        .error(format!("this is not valid YAML: {}", error.info()))
        .at(&(at..text.ceil_char_boundary(at + 1)));
    let (before, after) = text.split_at(at);
    let line_before = before.rsplit('\n').next().unwrap_or_default();
    let line_after = after.lines().next().unwrap_or_default();
    let needs_quotes = ["*", "@", "`"].into_iter().find(|sign| line_after.starts_with(sign));
    match needs_quotes.or([line_before, line_after].concat().contains("${").then_some("${")) {
        Some("${") => problem.help("YAML needs quotes around text with `${` inside { } or [ ]: write \"${NAME}\""),
        Some(sign) => {
            problem.help(format!("YAML needs quotes around text that starts with {sign}: write \"{sign}...\""))
        }
        None if line_before.contains('\u{3000}') || line_after.contains('\u{3000}') => {
            problem.help("this line has a full-width space, which YAML does not count as a space")
        }
        None => problem,
    }
}
