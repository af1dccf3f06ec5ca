//! Cuts SQL into tokens, as catalogs print it and as people write it in functions.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// In double quotes.
    Name,
    Text,
    Number,
    Comment,
    /// The dollar quote before or after a function's body, which is read as SQL too.
    Fence,
    Sign,
}

#[derive(Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub spelling: &'a str,
    pub span: Range<usize>,
}

static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r#"(?sx) --[^\n]* | /\*.*?\*/ | [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | "(?:[^"]|"")*" | \$\w*\$
        | \w[\w$]*(?:\.[0-9]+)? | :[:=] | ->>? | [+*<>=~!@\#%^&|?]+ | \S"#;
    Regex::new(&pattern.replace(r"[\w$]", "[$[^[:ascii:]][:word:]]").replace(r"\w", "[[^[:ascii:]][:word:]]")).ok()
});

pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    // Where the body's closing fence stands. No token reaches across it, whatever the body's language.
    let mut body_end = None;
    let next = |at, end: Option<usize>| {
        let pattern = TOKENS.as_ref()?;
        pattern.find_at(&sql[..end.unwrap_or(sql.len())], at).or_else(|| pattern.find_at(sql, end?))
    };
    while let Some(found) = next(at, body_end) {
        let (text, mut span) = (found.as_str(), found.range());
        let closing =
            |end: Option<usize>| sql[found.end()..end.unwrap_or(sql.len())].find(text).map(|it| found.end() + it);
        let kind = match text.as_bytes() {
            _ if body_end == Some(span.start) => {
                body_end = None;
                Kind::Fence
            }
            [b'$', .., b'$'] if body_end.is_none() => {
                body_end = closing(None);
                Kind::Fence
            }
            [b'$', .., b'$'] => closing(body_end).map_or(Kind::Sign, |start| {
                span.end = start + text.len();
                Kind::Text
            }),
            [b'-', b'-', ..] | [b'/', b'*', ..] => Kind::Comment,
            [_, .., b'\''] => Kind::Text,
            [b'"', _, ..] => Kind::Name,
            [b'0'..=b'9', ..] => Kind::Number,
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => Kind::Word,
            _ => Kind::Sign,
        };
        at = span.end;
        tokens.push(Token { kind, spelling: &sql[span.clone()], span });
    }
    tokens
}

impl Token<'_> {
    /// Whether it is this sign, or this word in any case.
    pub fn is(&self, spelling: &str) -> bool {
        self.spelling.eq_ignore_ascii_case(spelling)
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Name)
    }

    /// Without its quotes.
    pub fn value(&self) -> String {
        let inside =
            |before: usize, after: usize| self.spelling.get(before..self.spelling.len() - after).unwrap_or_default();
        match (self.kind, self.spelling.as_bytes()) {
            (Kind::Name, _) => inside(1, 1).replace("\"\"", "\""),
            (Kind::Text, [b'\'', ..]) => inside(1, 1).replace("''", "'"),
            (Kind::Text, [b'$', rest @ ..]) => {
                let tag = rest.iter().take_while(|&&byte| byte != b'$').count() + 2;
                inside(tag, tag).into()
            }
            (Kind::Text, _) => {
                let mut rest = inside(2, 1).chars();
                let unescaped = std::iter::from_fn(|| match rest.next()? {
                    '\\' | '\'' => rest.next().map(|c| {
                        if c == 'n' {
                            '\n'
                        } else if c == 't' {
                            '\t'
                        } else {
                            c
                        }
                    }),
                    c => Some(c),
                });
                unescaped.collect()
            }
            _ => self.spelling.into(),
        }
    }
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Of edits that overlap, the first wins, and the longest among those that start together.
pub fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let (mut result, mut at) = (String::new(), 0);
    for (span, replacement) in edits {
        if span.start >= at {
            result.extend([&text[at..span.start], &replacement]);
        }
        at = at.max(span.end);
    }
    result + &text[at..]
}
