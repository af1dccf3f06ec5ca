//! Reads the CREATE statements that a file stores, as their authors typed them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use bokashi_connector::structure::{Kind, Token, quoted, tokens};
use regex::{Captures, Regex};

use crate::ident;

/// A name follows each of these.
const BEFORE_NAMES: [&str; 16] = [
    ".",
    "as",
    "from",
    "join",
    "into",
    "update",
    "table",
    "view",
    "index",
    "trigger",
    "exists",
    "constraint",
    "references",
    "collate",
    "with",
    "using",
];

static QUOTES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?s)--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`((?:[^`]|``)*)`|\[([^\]]*)\]"#).ok()
});

/// With every quoted name in double quotes.
pub(crate) fn with_standard_names(sql: &str) -> String {
    let standard = |found: &Captures| match (found.get(1), found.get(2)) {
        (Some(name), _) => ident(&name.as_str().replace("``", "`")),
        (_, Some(name)) => ident(name.as_str()),
        _ => found[0].into(),
    };
    QUOTES.as_ref().map_or(sql.into(), |quotes| quotes.replace_all(sql, standard).into())
}

/// With every text in single quotes. SQLite takes for text a default, and whatever is in double quotes and names nothing.
///
/// `names` are those of all the tables and columns, in lower case.
pub(crate) fn with_standard_texts(sql: &str, names: &HashSet<String>) -> String {
    let all = tokens(sql);
    let code = Vec::from_iter(all.iter().filter(|it| it.kind != Kind::Comment));
    let follows = |at: usize, words: &[&str]| at > 0 && words.iter().any(|word| code[at - 1].is(word));
    let is_surely_name =
        |at: usize| follows(at, &BEFORE_NAMES) || code.get(at + 1).is_some_and(|it| it.is(".") || it.is("("));
    let own = HashSet::<_>::from_iter(
        (0..code.len()).filter(|&at| is_surely_name(at)).map(|at| code[at].value().to_lowercase()),
    );
    let is_text = |&at: &usize| {
        let name = code[at].value().to_lowercase();
        let is_default = follows(at, &["default"]) && !(at > 1 && code[at - 2].is("set"));
        match code[at].kind {
            Kind::Name => is_default || !(names.contains(&name) || own.contains(&name)),
            Kind::Word => {
                is_default
                    && !["null", "true", "false", "x", "values"].contains(&&*name)
                    && !name.starts_with("current_")
            }
            _ => false,
        }
    };
    let edits = (0..code.len()).filter(is_text).map(|at| (code[at].span.clone(), quoted(&code[at].value())));
    bokashi_connector::structure::edited(sql, edits.collect())
}

/// The tokens of each entry in the statement's first brackets: a table's columns and constraints, or a module's arguments.
pub(crate) fn entries(sql: &str) -> Vec<Vec<Token<'_>>> {
    let (mut entries, mut depth) = (vec![Vec::new()], 0usize);
    for token in tokens(sql).into_iter().filter(|it| it.kind != Kind::Comment).skip_while(|it| !it.is("(")).skip(1) {
        match (token.spelling, depth) {
            (")", 0) => break,
            (",", 0) => entries.push(Vec::new()),
            (spelling, _) => {
                depth = depth + usize::from(spelling == "(") - usize::from(spelling == ")");
                entries.last_mut().into_iter().zip([token]).for_each(|(entry, token)| entry.push(token));
            }
        }
    }
    entries
}

/// Where the expression after each `keyword` stands, with its brackets.
pub(crate) fn expressions_after(keyword: &str, entry: &[Token]) -> Vec<Range<usize>> {
    let starts = (1..entry.len()).filter(|&at| entry[at - 1].is(keyword) && entry[at].is("("));
    let span = |start: usize| {
        let mut depth = 0;
        let end = entry[start..].iter().find(|token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth == 0
        })?;
        Some(entry[start].span.start..end.span.end)
    };
    starts.filter_map(span).collect()
}

pub(crate) fn mentions(sql: &str, name: &str) -> bool {
    tokens(sql).iter().any(|token| token.is_name() && token.value().eq_ignore_ascii_case(name))
}
