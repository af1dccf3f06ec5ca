//! Cuts a template into text and tags. Nothing is evaluated, so this needs none of dbt's context.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// What `{{ }}` holds.
    Expression(&'a str),
    /// The first word in `{% %}`, and the rest.
    Statement(&'a str, &'a str),
}

/// Without comments.
pub(crate) fn pieces(mut template: &str) -> Vec<Piece<'_>> {
    static RAW_ENDS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{%[-+]?\s*endraw\b").ok());
    let mut pieces = Vec::new();
    let opens = |text: &str| text.as_bytes().windows(2).position(|pair| matches!(pair, [b'{', b'{' | b'%' | b'#']));
    while let Some(at) = opens(template) {
        pieces.push(Piece::Text(&template[..at]));
        let (opening, rest) = template[at..].split_at(2);
        let end = match opening {
            "{#" => rest.find("#}"),
            "{{" => closing(rest, "}}"),
            _ => closing(rest, "%}"),
        };
        let inside = rest[..end.unwrap_or(rest.len())].trim_matches(['-', '+']).trim();
        template = end.map_or("", |end| &rest[end + 2..]);
        match (opening, inside.split_at(inside.find(|c| !is_in_name(c)).unwrap_or(inside.len()))) {
            ("{#", _) => {}
            ("{{", _) => pieces.push(Piece::Expression(inside)),
            (_, ("raw", _)) => {
                let end = RAW_ENDS.as_ref().and_then(|it| it.find(template)).map_or(template.len(), |it| it.start());
                pieces.push(Piece::Text(&template[..end]));
                template = &template[end..];
            }
            (_, (word, rest)) => pieces.push(Piece::Statement(word, rest)),
        }
    }
    pieces.push(Piece::Text(template));
    pieces
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Those outside quotes, with their positions.
fn bare_characters(code: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut is_escaped) = (None, false);
    code.char_indices().filter(move |&(_, c)| {
        let is_bare = quote.is_none();
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if !is_bare => is_escaped = true,
            '\'' | '"' if is_bare => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        is_bare
    })
}

/// Where the sign first stands outside quotes and brackets.
pub(crate) fn closing(code: &str, sign: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let is_it = |&(at, c): &(usize, char)| {
        let is_found = depth == 0 && code[at..].starts_with(sign);
        depth = (depth + usize::from("([{".contains(c))).saturating_sub(usize::from(")]}".contains(c)));
        is_found
    };
    bare_characters(code).find(is_it).map(|(at, _)| at)
}

/// The parts between the places where the sign so stands.
pub(crate) fn split<'a>(mut code: &'a str, sign: &str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    while let Some(at) = closing(code, sign) {
        parts.push(&code[..at]);
        code = &code[at + sign.len()..];
    }
    parts.push(code);
    parts
}

/// Where a keyword first so stands.
pub(crate) fn word_at(code: &str, word: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + closing(&code[from..], word)?;
        from = at + word.len();
        if !code[..at].ends_with(|c| is_in_name(c) || c == '.') && !code[from..].starts_with(is_in_name) {
            return Some(at);
        }
    }
}

/// The name or the digits at the start, and the code after them.
pub(crate) fn leading_name(code: &str) -> (&str, &str) {
    let (name, after) = code.split_at(code.find(|c| !is_in_name(c)).unwrap_or(code.len()));
    (name, after.trim_start())
}

/// What the quotes at the start hold, and the code after them.
pub(crate) fn leading_string(code: &str) -> Option<(String, &str)> {
    code.starts_with(['\'', '"']).then_some(())?;
    let end = bare_characters(code).nth(1).map_or(code.len(), |(at, _)| at);
    let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\'", "'"), ("\\\"", "\"")];
    let text = code.get(1..end - 1).unwrap_or_default().to_owned();
    Some((escapes.iter().fold(text, |text, (escape, c)| text.replace(escape, c)), code[end..].trim_start()))
}

/// Those of the variables, attributes and functions in a tag, each with the code after it.
pub(crate) fn names(code: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = bare_characters(code).filter(|&(at, c)| is_in_name(c) && !code[..at].ends_with(is_in_name));
    starts.map(|(at, _)| code[at..].split_at(code[at..].find(|c| !is_in_name(c)).unwrap_or(code.len() - at)))
}

/// Those in all of a template's tags.
pub(crate) fn names_in(template: &str) -> impl Iterator<Item = &str> {
    let code = pieces(template).into_iter().filter_map(|piece| match piece {
        Piece::Text(_) => None,
        Piece::Expression(code) | Piece::Statement(_, code) => Some(code),
    });
    code.flat_map(|code| names(code).map(|(name, _)| name))
}
