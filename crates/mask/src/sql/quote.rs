//! The ways in which dialects quote.

/// Between two `quote`s, with each inner one doubled.
pub(super) fn doubled(quote: char, text: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// Between two `quote`s, with backslash escapes. `is_special` picks more characters to escape.
pub(super) fn escaped(quote: char, text: &str, is_special: impl Fn(char) -> bool) -> String {
    let escape = |c: char| match c {
        _ if c == quote || c == '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() || is_special(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

/// A standard string literal, with control characters and those that `is_special` picks as `chr`
/// calls, so that the expression stays on one line.
pub(super) fn with_chr(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let needs_call = |c: char| c.is_ascii_control() || is_special(c);
    let mut pieces = Vec::new();
    for piece in text.split_inclusive(needs_call) {
        let plain = piece.trim_end_matches(needs_call);
        pieces.extend((!plain.is_empty()).then(|| doubled('\'', plain)));
        pieces.extend(piece[plain.len()..].chars().map(|c| format!("chr({})", u32::from(c))));
    }
    match pieces.as_slice() {
        [] => "''".into(),
        [only] => only.clone(),
        _ => format!("({})", pieces.join(" || ")),
    }
}
