//! Takes typed values out of the YAML tree, noting each problem and carrying on.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::model::find;
use crate::problem::SUGGESTIONS;
use crate::yaml::{Content, Node};
use crate::{Code, Deferred, Problem, Span, Spanned, TablePattern};

/// Through a policy these could reach SQL text or a report.
const SECRET_VARIABLES: [&str; 2] = ["BOKASHI_PEPPER", "BOKASHI_KEY"];

pub(super) struct Reader<'a> {
    pub problems: Vec<Problem>,
    /// Problems with variables, which `deferred` may claim.
    pub unset: Vec<Problem>,
    /// How many names have been looked for in vain.
    pub unknown_names: usize,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// The entries of a map whose keys are fixed.
pub(super) struct Fields<'n> {
    span: Span,
    entries: Vec<(Spanned<String>, &'n Node)>,
    /// An unknown key is probably the missing one, misspelt: one problem is enough.
    is_suspect: bool,
}

impl<'n> Fields<'n> {
    pub fn get(&self, key: &str) -> Option<&'n Node> {
        self.entries.iter().find(|(name, _)| name.value == key).map(|(_, node)| *node)
    }
}

impl Reader<'_> {
    pub fn report(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    pub fn check<T>(&mut self, span: &Span, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.report(problem.at(span))).ok()
    }

    fn mismatch<T>(&mut self, node: &Node, expected: &str) -> Option<T> {
        let found = match node.content {
            Content::Null => "nothing",
            Content::Scalar(_) => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        };
        self.check(&node.span, Err(Code::InvalidPolicy.error(format!("expected {expected}, found {found}"))))
    }

    /// Reads a setting for which an unset variable is an error only on use.
    pub fn deferred<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Deferred<T> {
        let before = self.unset.len();
        let value = read(self);
        self.unset.drain(before..).next().map_or(Ok(value), Err)
    }

    pub fn text(&mut self, node: &Node) -> Option<String> {
        let Content::Scalar(written) = &node.content else { return self.mismatch(node, "text") };
        if written.contains('\0') {
            return self.check(&node.span, Err(Code::InvalidPolicy.error("text cannot hold a NUL character")));
        }
        let (mut expanded, mut rest) = (String::new(), &**written);
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let unclosed = || Code::InvalidPolicy.error("`${` lacks its `}`").help("write `$${` for a literal `${`");
            let (name, after) = self.check(&node.span, after.split_once('}').ok_or_else(unclosed))?;
            expanded.push_str(&self.expand(name, &node.span)?);
            rest = after;
        }
        Some(expanded + rest)
    }

    fn expand(&mut self, name: &str, span: &Span) -> Option<String> {
        if SECRET_VARIABLES.contains(&name) {
            let problem = Code::InvalidPolicy
                .error(format!("a policy cannot use `{name}`"))
                .help("keyed masks such as `hash` read it themselves");
            return self.check(span, Err(problem));
        }
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            let problem = Code::InvalidPolicy
                .error("this is not a variable's name")
                .help("write `${NAME}`, with letters, digits and `_`");
            return self.check(span, Err(problem));
        }
        let value = (self.variable)(name).filter(|value| !value.is_empty());
        if value.is_none() {
            let problem = Code::MissingVariable.error(format!("the environment variable `{name}` is unset or empty"));
            self.unset.push(problem.at(span).help(format!("set `{name}`")));
        }
        value
    }

    pub fn parsed<T>(&mut self, node: &Node, parse: impl FnOnce(&str) -> Result<T, Problem>) -> Option<Spanned<T>> {
        let text = self.text(node)?;
        self.check(&node.span, parse(&text)).map(|value| Spanned { value, span: node.span.clone() })
    }

    pub fn name(&mut self, node: &Node) -> Option<Spanned<String>> {
        self.parsed(node, |text| match text.trim() {
            "" => Err(Code::InvalidPolicy.error("expected a name, found empty text")),
            _ => Ok(text.to_owned()),
        })
    }

    /// The position in `known` of the name that the node holds.
    pub fn choice<S: AsRef<str>>(&mut self, node: &Node, kind: &str, known: &[S]) -> Option<usize> {
        let may_suggest = self.unknown_names < SUGGESTIONS;
        let position = |name: &str| match known.iter().position(|it| it.as_ref() == name) {
            None if may_suggest => find(kind, name, known.iter().map(S::as_ref)),
            position => position.ok_or_else(|| Code::UnknownName.error(format!("unknown {kind} `{name}`"))),
        };
        let index = self.parsed(node, position);
        self.unknown_names += usize::from(index.is_none());
        index.map(|index| index.value)
    }

    pub fn flag(&mut self, node: Option<&Node>) -> bool {
        let parse = |text: &str| {
            text.to_ascii_lowercase().parse().map_err(|_| Code::InvalidPolicy.error("expected `true` or `false`"))
        };
        node.and_then(|node| self.parsed(node, parse)).is_some_and(|flag| flag.value)
    }

    pub fn count(&mut self, node: &Node, range: RangeInclusive<u32>) -> Option<u32> {
        let expected =
            || Code::InvalidPolicy.error(format!("expected a whole number from {} to {}", range.start(), range.end()));
        let parse = |text: &str| text.parse().ok().filter(|count| range.contains(count)).ok_or_else(expected);
        self.parsed(node, parse).map(|count| count.value)
    }

    /// A single value counts as a list of one.
    pub fn list<T>(&mut self, node: Option<&Node>, mut read: impl FnMut(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        let Some(node) = node else { return Vec::new() };
        match &node.content {
            Content::Null => Vec::new(),
            Content::Scalar(_) => read(self, node).into_iter().collect(),
            Content::List(items) => items.iter().filter_map(|item| read(self, item)).collect(),
            Content::Map(_) => self.mismatch(node, "a list").unwrap_or_default(),
        }
    }

    pub fn names(&mut self, node: Option<&Node>) -> Vec<String> {
        self.list(node, |reader, item| reader.name(item).map(|name| name.value))
    }

    /// Names that must each be one of `known`.
    pub fn references(&mut self, node: Option<&Node>, kind: &str, known: &[String]) -> Vec<String> {
        self.list(node, |reader, item| reader.choice(item, kind, known).map(|index| known[index].clone()))
    }

    pub fn tables(&mut self, node: Option<&Node>) -> Vec<Spanned<TablePattern>> {
        self.list(node, |reader, item| reader.parsed(item, table_pattern))
    }

    /// The entries of a map whose keys the user chooses.
    pub fn entries<'n>(&mut self, node: Option<&'n Node>) -> Vec<(Spanned<String>, &'n Node)> {
        let Some(node) = node else { return Vec::new() };
        let pairs = match &node.content {
            Content::Null => return Vec::new(),
            Content::Map(pairs) => pairs,
            _ => return self.mismatch(node, "a map of `key: value`").unwrap_or_default(),
        };
        let mut seen: HashMap<String, Span> = HashMap::new();
        let mut entries = Vec::new();
        for (key, value) in pairs.iter() {
            let Some(key) = self.key(key) else { continue };
            match seen.insert(key.value.clone(), key.span.clone()) {
                None => entries.push((key, value)),
                Some(first) => {
                    let problem = Code::InvalidPolicy.error(format!("the key `{}` appears twice", key.value));
                    self.report(problem.at(&key.span).at(&first).help("merge the two entries"));
                }
            }
        }
        entries
    }

    fn key(&mut self, node: &Node) -> Option<Spanned<String>> {
        if matches!(node.content, Content::Null) {
            return self.check(
                &node.span,
                Err(Code::InvalidPolicy.error("a key is missing").help("put `null` in quotes to use it as a name")),
            );
        }
        self.name(node)
    }

    pub fn fields<'n, S: AsRef<str>>(&mut self, node: Option<&'n Node>, keys: &[S]) -> Fields<'n> {
        let before = self.problems.len();
        let mut entries = self.entries(node);
        entries.retain(|(key, _)| self.check(&key.span, find("key", &key.value, keys.iter().map(S::as_ref))).is_some());
        Fields { span: node.map_or(0..0, |node| node.span.clone()), entries, is_suspect: self.problems.len() > before }
    }

    pub fn required<'n>(&mut self, fields: &Fields<'n>, key: &str) -> Option<&'n Node> {
        let node = fields.get(key);
        if node.is_none() && !fields.is_suspect {
            self.report(Code::InvalidPolicy.error(format!("the key `{key}` is missing")).at(&fields.span));
        }
        node
    }
}

pub(super) fn table_pattern(written: &str) -> Result<TablePattern, Problem> {
    match written.starts_with('!') {
        true => Err(Code::InvalidPolicy
            .error("`!` leaves tables out only in a role's `read` and `write`")
            .help("put a name that starts with it in backticks")),
        false => TablePattern::parse(written),
    }
}
