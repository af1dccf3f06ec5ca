//! Follows a template's statements, down all their branches at once.

use std::collections::HashMap;

use super::Fetches;
use super::call::Arguments;
use super::value::{Queries, Value};
use crate::jinja::{Piece, closing, names, pieces, word_at};

const MAX_STEPS: usize = 500_000;
const MAX_DEPTH: usize = 150;

pub(super) type Variables = HashMap<String, Value>;

/// One call of a macro, or the template itself.
#[derive(Default)]
pub(super) struct Frame {
    pub variables: Variables,
    pub returned: Vec<Value>,
}

pub(super) struct Walk<'a, 'p> {
    pub fetches: &'a Fetches<'p>,
    /// The outline of each query's SQL.
    pub queries: Vec<String>,
    /// What has been added to each list, mapping and namespace.
    pub containers: Vec<Option<Value>>,
    /// By the names of their statements.
    pub results: Variables,
    /// Those that the template itself defines, by name: the signature and the body.
    pub local_macros: HashMap<&'p str, (&'p str, Vec<Piece<'p>>)>,
    /// The signatures of the macros that are running.
    pub calls: Vec<&'p str>,
    pub frame: Frame,
    /// The queries whose results decide whether the current statement runs.
    pub deciding: Queries,
    steps: usize,
    depth: usize,
}

/// A tag's first word and the rest, and the pieces up to the block's next tag.
type Branch<'s, 'p> = (&'p str, &'p str, &'s [Piece<'p>]);

fn opens_block(word: &str, code: &str) -> bool {
    ["if", "for", "macro", "call", "filter", "with"].contains(&word) || (word == "set" && closing(code, "=").is_none())
}

/// Those of the block that a tag opens, and the pieces after its end.
fn branches<'s, 'p>(mut tag: (&'p str, &'p str), pieces: &'s [Piece<'p>]) -> (Vec<Branch<'s, 'p>>, &'s [Piece<'p>]) {
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, piece) in pieces.iter().enumerate() {
        let Piece::Statement(word, code) = *piece else { continue };
        let is_end = word.starts_with("end") && word != "endraw";
        if depth == 0 && (is_end || matches!(word, "elif" | "else")) {
            found.push((tag.0, tag.1, &pieces[start..at]));
            (tag, start) = ((word, code), at + 1);
            if is_end {
                return (found, &pieces[start..]);
            }
        }
        depth = depth + usize::from(opens_block(word, code)) - usize::from(is_end);
    }
    found.push((tag.0, tag.1, &pieces[start..]));
    (found, &[])
}

/// The signature and the body of the first macro in a text.
pub(super) fn definition(text: &str) -> Option<(&str, Vec<Piece<'_>>)> {
    let pieces = pieces(text);
    let at = pieces.iter().position(|it| matches!(it, Piece::Statement("macro", _)))?;
    let Piece::Statement(word, code) = pieces[at] else { return None };
    branches((word, code), &pieces[at + 1..]).0.first().map(|(.., body)| (code, body.to_vec()))
}

impl<'a, 'p> Walk<'a, 'p> {
    pub fn new(fetches: &'a Fetches<'p>) -> Self {
        Walk {
            fetches,
            queries: Vec::new(),
            containers: Vec::new(),
            results: HashMap::new(),
            local_macros: HashMap::new(),
            calls: Vec::new(),
            frame: Frame::default(),
            deciding: Queries::new(),
            steps: 0,
            depth: 0,
        }
    }

    pub fn template(&mut self, template: &'p str) -> Value {
        self.body(&pieces(template))
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps > MAX_STEPS
    }

    /// Takes a step into something nested, within the walk's limits.
    pub fn nested(&mut self, step: impl FnOnce(&mut Self) -> Value) -> Value {
        self.steps += if self.depth < MAX_DEPTH { 1 } else { MAX_STEPS };
        if self.is_exhausted() {
            return Value::hole();
        }
        self.depth += 1;
        let value = step(self);
        self.depth -= 1;
        value
    }

    /// Gives the text that the pieces write.
    pub fn body(&mut self, mut pieces: &[Piece<'p>]) -> Value {
        let mut written = Vec::new();
        while let Some((piece, rest)) = pieces.split_first().filter(|_| !self.is_exhausted()) {
            pieces = rest;
            match *piece {
                Piece::Text(text) => written.push(Value::of(text)),
                Piece::Expression(code) => written.push(self.value(code)),
                Piece::Statement(word, code) if opens_block(word, code) => {
                    let (found, after) = branches((word, code), rest);
                    pieces = after;
                    written.push(self.nested(|walk| walk.block(&found)));
                }
                Piece::Statement("set", code) => self.assignment(code),
                Piece::Statement("break" | "continue", _) => written.push(Value::one_of([], &self.deciding)),
                Piece::Statement(_, code) => drop(self.value(code)),
            }
        }
        Value::concat(written)
    }

    fn assignment(&mut self, code: &'p str) {
        if let Some(at) = closing(code, "=") {
            let value = self.value(&code[at + 1..]);
            self.assign(&code[..at], value);
        }
    }

    /// `target` is one name or several, or an attribute of a namespace.
    pub fn assign(&mut self, target: &str, mut value: Value) {
        if let Some((namespace, _)) = target.split_once('.') {
            return self.add_to(&self.variable(namespace.trim()).unwrap_or_default(), value);
        }
        if value.containers.is_empty() {
            value.containers.insert(self.containers.len());
            self.containers.push(None);
        }
        self.frame.variables.extend(names(target).map(|(name, _)| (name.into(), value.clone())));
    }

    /// With whatever has been added to it, under any of its names.
    pub fn variable(&self, name: &str) -> Option<Value> {
        let value = self.frame.variables.get(name)?;
        let added = value.containers.iter().filter_map(|&it| self.containers[it].clone());
        Some(added.fold(value.clone(), |all, more| match all.is_blank() && all.queries.is_empty() {
            true => Value { containers: &all.containers | &more.containers, ..more },
            false => all.or(more),
        }))
    }

    pub fn add_to(&mut self, container: &Value, item: Value) {
        let item = Value::one_of([item], &self.deciding);
        for &it in &container.containers {
            let earlier = self.containers[it].take();
            self.containers[it] = Some(Value::one_of(earlier.into_iter().chain([item.clone()]), &Queries::new()));
        }
    }

    fn block(&mut self, branches: &[Branch<'_, 'p>]) -> Value {
        let Some(&(word, code, body)) = branches.first() else { return Value::default() };
        match word {
            "if" | "for" => return self.choice(branches),
            "set" => {
                let value = self.body(body);
                self.assign(code.split('|').next().unwrap_or_default(), value);
            }
            "macro" => self.local_macros.extend(names(code).take(1).map(|(name, _)| (name, (code, body.to_vec())))),
            "call" => {
                // Its own parameters come first, and take what the macro passes to `caller`.
                let parameters = code.trim().strip_prefix('(').and_then(|rest| Some(&rest[closing(rest, ")")? + 1..]));
                let caller = self.body(body);
                return self.chain(parameters.unwrap_or(code).trim(), Some(caller));
            }
            "with" => {
                let Arguments { named, .. } = self.arguments(code);
                named.into_iter().for_each(|(name, value)| self.assign(name, value));
                return self.body(body);
            }
            _ => {
                let (filter, text) = (self.value(code), self.body(body));
                return Value::one_of([text], &filter.queries);
            }
        }
        Value::default()
    }

    /// An `if` or a `for`. Afterwards, a variable has what any of the branches left in it.
    fn choice(&mut self, branches: &[Branch<'_, 'p>]) -> Value {
        let (outer, before) = (self.deciding.clone(), self.frame.variables.clone());
        let (mut deciding, mut written, mut after) = (Queries::new(), Vec::new(), Vec::new());
        for &(word, code, body) in branches {
            // One round stands for all, so nothing is written between rounds.
            if matches!(code.trim(), "not loop.last" | "not loop.first") {
                continue;
            }
            let test = if word == "for" { self.round(code) } else { self.value(code) };
            deciding.extend(&test.queries);
            self.deciding.extend(&test.queries);
            written.push(if word == "for" { self.rounds(body) } else { self.body(body) });
            after.push(std::mem::replace(&mut self.frame.variables, before.clone()));
        }
        self.deciding = outer;
        self.steps += before.len() / 8;
        let is_loop = matches!(branches, [("for", ..)]);
        if is_loop || !matches!(branches.last(), Some(("else", ..))) {
            written.extend((!is_loop || !deciding.is_empty()).then(Value::default));
            after.push(before.clone());
        }
        for name in after.iter().flat_map(HashMap::keys) {
            let values = || after.iter().filter_map(|variables| variables.get(name));
            if self.frame.variables.get(name) == before.get(name) && values().any(|it| Some(it) != before.get(name)) {
                self.frame.variables.insert(name.clone(), Value::one_of(values().cloned(), &deciding));
            }
        }
        if written.iter().all(|it| it.is_blank() && it.queries.is_empty()) {
            return Value::of(" ");
        }
        Value::one_of(written, &deciding)
    }

    /// Sets a loop's variables, and gives what decides its rounds.
    fn round(&mut self, code: &'p str) -> Value {
        let Some(at) = word_at(code, "in") else { return Value::hole() };
        let rest = &code[at + 2..];
        let (items, condition) = word_at(rest, "if").map_or((rest, ""), |at| (&rest[..at], &rest[at + 2..]));
        let items = self.value(items);
        self.assign(&code[..at], items.clone());
        let counted = if items.is_column { Value::hole() } else { items };
        Value::computed_from([&counted, &self.value(condition)])
    }

    /// A round may write what the one before it stored.
    fn rounds(&mut self, body: &[Piece<'p>]) -> Value {
        let stored = self.containers.len();
        let count = |walk: &Self| walk.containers[..stored].iter().flatten().map(|it| it.queries.len()).sum::<usize>();
        loop {
            let (before, written) = (count(self), self.body(body));
            if count(self) == before {
                return written;
            }
        }
    }
}
