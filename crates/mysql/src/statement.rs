//! MySQL's statements in standard quoting and back, so that the shared tokens and scrubber can read them.
//!
//! What would confuse those, such as a character set before a text, waits in a comment meanwhile.

use std::ops::Range;
use std::sync::LazyLock;

use bokashi_connector::structure::{Kind, Token, edited, quoted, tokens};
use regex::{Captures, Regex};

use crate::{ident, literal};

const PARKED: &str = "/*~";

/// The parts of a `sql_mode` that decide how a statement is cut into tokens.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quoting {
    has_ansi_quotes: bool,
    has_plain_backslashes: bool,
}

fn lexer(escape: &str, not_plain: &str) -> Option<Regex> {
    let text = |quote: char| format!("{quote}(?:[^{quote}{not_plain}]|{quote}{quote}{escape})*{quote}");
    let (single, double) = (text('\''), text('"'));
    let comments = r"/\*M?![0-9]*|/\*.*?\*/|\*/|#[^\n]*|--(?:[ \t\r][^\n]*|\n|$)|--";
    Regex::new(&format!(r"(?s){comments}|`(?:[^`]|``)*`|\b(_[a-z0-9]+ ?)?({single})|{single}|{double}")).ok()
}

static WITH_ESCAPES: LazyLock<Option<Regex>> = LazyLock::new(|| lexer(r"|\\.", r"\\"));
static WITHOUT_ESCAPES: LazyLock<Option<Regex>> = LazyLock::new(|| lexer("", ""));

/// In letters alone, since digits could be taken for a raw value.
fn parked(text: &str) -> String {
    let letters = text.bytes().flat_map(|byte| [byte >> 4, byte & 15]).map(|half| char::from(b'k' + half));
    format!("{PARKED}{}*/", String::from_iter(letters))
}

fn unparked(comment: &str) -> Option<String> {
    let letters = comment.strip_prefix(PARKED)?.strip_suffix("*/")?.as_bytes();
    let half = |letter: &u8| letter.checked_sub(b'k').filter(|half| *half < 16);
    String::from_utf8(
        letters.chunks(2).map(|it| Some(half(it.first()?)? << 4 | half(it.get(1)?)?)).collect::<Option<_>>()?,
    )
    .ok()
}

/// The value of a quoted text.
pub(crate) fn unescaped(spelling: &str, has_escapes: bool) -> String {
    let mut rest = spelling.chars();
    let (quote, _, mut text) = (rest.next(), rest.next_back(), String::new());
    while let Some(c) = rest.next() {
        match (Some(c) == quote || (c == '\\' && has_escapes)).then(|| rest.next()).flatten() {
            None => text.push(c),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some('b') => text.push('\x08'),
            Some('0') => text.push('\0'),
            Some('Z') => text.push('\x1a'),
            Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
            Some(other) => text.push(other),
        }
    }
    text
}

pub(crate) fn standard_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Quoting {
    pub fn of(sql_mode: &str) -> Quoting {
        let has = |mode: &str| sql_mode.split(',').any(|it| it == mode);
        Quoting { has_ansi_quotes: has("ANSI_QUOTES"), has_plain_backslashes: has("NO_BACKSLASH_ESCAPES") }
    }

    pub fn standard(self, sql: &str) -> String {
        let text = |spelling: &str| match unescaped(spelling, !self.has_plain_backslashes) {
            // A zero date is no value to be masked.
            zero if zero.starts_with("0000-00-00") && zero.chars().all(|c| "0-: .".contains(c)) => parked(spelling),
            value => quoted(&value),
        };
        let standard = |found: &Captures| match (&found[0], found.get(1).zip(found.get(2))) {
            (_, Some((character_set, spelling))) => parked(character_set.as_str()) + &text(spelling.as_str()),
            ("--", _) => "- -".into(),
            (mark, _) if mark == "*/" || mark.starts_with("/*!") || mark.starts_with("/*M!") => parked(mark),
            (comment, _) if comment.starts_with('#') => format!("-- {}", &comment[1..]),
            (name, _) if name.starts_with('`') => standard_name(&name[1..name.len() - 1].replace("``", "`")),
            (name, _) if name.starts_with('"') && self.has_ansi_quotes => name.into(),
            (spelling, _) if spelling.starts_with(['\'', '"']) => text(spelling),
            (comment, _) => comment.into(),
        };
        let lexer = if self.has_plain_backslashes { &WITHOUT_ESCAPES } else { &WITH_ESCAPES };
        lexer.as_ref().map_or(sql.into(), |lexer| lexer.replace_all(sql, standard).into())
    }

    /// Undoes `standard`.
    pub fn native(self, sql: &str) -> String {
        let all = tokens(sql);
        let edit = |(at, token): (usize, &Token)| {
            let spelling = match token.kind {
                Kind::Name => ident(&token.value()),
                Kind::Text if !self.has_plain_backslashes && token.spelling.starts_with('\'') => {
                    literal(&token.value())
                }
                Kind::Comment => match unparked(token.spelling)? {
                    // The text after it may have become NULL.
                    set if set.starts_with('_') && all.get(at + 1).is_some_and(|it| it.is("null")) => String::new(),
                    text => text,
                },
                _ => return None,
            };
            Some((token.span.clone(), spelling))
        };
        edited(sql, all.iter().enumerate().filter_map(edit).collect())
    }
}

/// The tokens of a standard statement, but for its comments.
pub(crate) fn code(sql: &str) -> Vec<Token<'_>> {
    tokens(sql).into_iter().filter(|it| it.kind != Kind::Comment).collect()
}

/// The position of the bracket that closes the one at `open`.
pub(crate) fn closing(code: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..code.len()).find(|&at| {
        depth += i32::from(code[at].is("(")) - i32::from(code[at].is(")"));
        depth == 0
    })
}

/// Where the brackets after the first `word` stand.
pub(crate) fn brackets_after(word: &str, sql: &str) -> Option<Range<usize>> {
    let code = code(sql);
    let open = (code.iter().position(|it| it.is(word))?..code.len()).find(|&at| code[at].is("("))?;
    Some(code[open].span.start..code[closing(&code, open)?].span.end)
}

pub(crate) fn quoted_names(sql: &str) -> Vec<String> {
    code(sql).iter().filter(|it| it.kind == Kind::Name).map(Token::value).collect()
}

/// The relations that a view reads, without their databases. The server prints each after FROM, JOIN or a bracket.
pub(crate) fn relations_read(sql: &str) -> Vec<String> {
    let code = code(sql);
    let is = |at: usize, words: &[&str]| code.get(at).is_some_and(|it| words.iter().any(|word| it.is(word)));
    let starts = (1..code.len()).filter(|&at| code[at].kind == Kind::Name);
    let names = starts.filter(|&at| is(at - 1, &["from", "join", "straight_join", "("]));
    let last_parts = names.map(|at| if is(at + 1, &["."]) { at + 2 } else { at });
    last_parts.filter(|&at| !is(at + 1, &[".", "("])).filter_map(|at| code.get(at).map(Token::value)).collect()
}

/// Where the database's name qualifies another, with its dot. `objects` are the names of what it holds.
///
/// The same word may also be a table's name or alias. It then stands alone somewhere, and has a column after it.
pub(crate) fn qualifiers(sql: &str, database: &str, objects: &[String]) -> Vec<Range<usize>> {
    let (code, database) = (code(sql), database.to_lowercase());
    let is_dot = |at: usize| code.get(at).is_some_and(|it| it.is("."));
    let named =
        Vec::from_iter((0..code.len()).filter(|&at| code[at].is_name() && code[at].value().to_lowercase() == database));
    let stands_alone = named.iter().any(|&at| !is_dot(at + 1));
    let is_object =
        |at: usize| code.get(at).is_some_and(|it| objects.iter().any(|name| it.value().eq_ignore_ascii_case(name)));
    let is_introduced = |at: usize| {
        let words = ["from", "join", "into", "update", "table", "call", "references"];
        (at > 0 && words.iter().any(|word| code[at - 1].is(word))) || code.get(at + 3).is_some_and(|it| it.is("("))
    };
    let first_parts = named.iter().copied().filter(|&at| is_dot(at + 1) && !(at > 0 && is_dot(at - 1)));
    let certain = first_parts.filter(|&at| !stands_alone || is_dot(at + 3) || is_object(at + 2) || is_introduced(at));
    certain.map(|at| code[at].span.start..code[at + 1].span.end).collect()
}

/// The texts of a statement that runs texts as SQL.
pub(crate) fn dynamic_texts(sql: &str) -> Vec<Token<'_>> {
    let code = code(sql);
    let runs_texts = code.iter().any(|it| it.is("prepare") || it.is("immediate"));
    code.into_iter().filter(|it| runs_texts && it.kind == Kind::Text).collect()
}

/// The statement for whichever database it runs in.
pub(crate) fn unqualified(sql: &str, database: &str, objects: &[String]) -> String {
    let removals =
        |sql: &str| Vec::from_iter(qualifiers(sql, database, objects).into_iter().map(|it| (it, String::new())));
    let in_text = |token: Token| {
        let inner = Quoting::default().standard(&token.value());
        let edits = Some(removals(&inner)).filter(|it| !it.is_empty())?;
        Some((token.span, quoted(&Quoting::default().native(&edited(&inner, edits)))))
    };
    edited(sql, removals(sql).into_iter().chain(dynamic_texts(sql).into_iter().filter_map(in_text)).collect())
}
