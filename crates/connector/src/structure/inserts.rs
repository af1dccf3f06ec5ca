//! Which column each expression of an INSERT goes into.

use std::ops::Range;

use super::context::Reference;
use super::schema::positional;
use super::tokens::Token;

/// Each of these ends a query's list of results.
const AFTER_RESULTS: [&str; 6] = [")", ";", "from", "where", "union", "returning"];

/// The place of each expression, with its column.
pub(super) fn inserted(tokens: &[&Token]) -> Vec<(Range<usize>, Reference)> {
    let mut found = Vec::new();
    for start in (0..tokens.len()).filter(|&at| tokens[at].is("into")) {
        let is = |at: usize, word: &str| tokens.get(at).is_some_and(|it| it.is(word));
        let mut at = start + 1;
        while is(at + 1, ".") {
            at += 2;
        }
        let Some(table) = tokens.get(at).filter(|it| it.is_name()) else { continue };
        at += if is(at + 1, "as") { 3 } else { 1 };
        let mut names = Vec::new();
        if is(at, "(") {
            (names, at) = list(tokens, at + 1);
            at += 1;
        }
        let mut add = |expressions: Vec<Range<usize>>| {
            for (position, it) in expressions.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
                let name = names.get(position).map_or(positional(position), |name| tokens[name.start].value());
                let column = Reference { qualifier: Some(table.value().to_lowercase()), name: name.to_lowercase() };
                found.push((tokens[it.start].span.start..tokens[it.end - 1].span.end, column));
            }
        };
        if is(at, "select") {
            add(list(tokens, at + 1).0);
        }
        while (is(at, "values") || is(at, ",")) && is(at + 1, "(") {
            let (row, end) = list(tokens, at + 2);
            add(row);
            at = end + 1;
        }
    }
    found
}

/// The tokens of each entry of the list that starts there, and where it ends.
fn list(tokens: &[&Token], mut start: usize) -> (Vec<Range<usize>>, usize) {
    let (mut entries, mut depth) = (Vec::new(), 0usize);
    for (at, token) in tokens.iter().enumerate().skip(start) {
        let is_last = depth == 0 && AFTER_RESULTS.iter().any(|it| token.is(it));
        if is_last || (depth == 0 && token.is(",")) {
            entries.push(start..at);
            start = at + 1;
        }
        if is_last {
            return (entries, at);
        }
        depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
    }
    entries.extend((start < tokens.len()).then_some(start..tokens.len()));
    (entries, tokens.len())
}
