//! Reads the SQL that DuckDB's catalog prints, which has no comments and only standard quotes.

/// Texts, names and single signs. Together they are the whole.
pub(super) fn tokens(sql: &str) -> impl Iterator<Item = &str> {
    let (is_word, mut rest) = (|c: char| c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii(), sql);
    std::iter::from_fn(move || {
        let mut is_quoted = false;
        let end = match rest.chars().next()? {
            quote @ ('\'' | '"') => rest.find(|c| {
                is_quoted ^= c == quote;
                c != quote && !is_quoted
            }),
            first if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(1),
        };
        let token;
        (token, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(token)
    })
}

/// What stands between the token's quotes, if it has these.
pub(super) fn unquoted(token: &str, quote: &str) -> Option<String> {
    Some(token.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote))
}

pub(super) fn names(token: &str, name: &str) -> bool {
    unquoted(token, "\"").as_deref().unwrap_or(token).eq_ignore_ascii_case(name)
}

/// Each entry in the brackets of a CREATE TABLE, without what it has in brackets or quotes.
pub(super) fn outline(sql: &str) -> Vec<String> {
    let (mut entries, mut depth) = (Vec::<String>::new(), 0);
    for token in tokens(sql) {
        depth += i32::from(token == "(") - i32::from(token == ")");
        match (depth, token, entries.last_mut()) {
            (1, "(" | ",", _) => entries.push(String::new()),
            (1, _, Some(entry)) if !token.starts_with(['\'', '"']) => entry.push_str(token),
            _ => {}
        }
    }
    entries
}

/// Without the database's name before its own `schemas` and the relations `in_main`, so that it works in any file.
pub(super) fn portable(sql: &str, database: &str, schemas: &[&str], in_main: &[&str]) -> String {
    let mut all = Vec::from_iter(tokens(sql));
    let among = |token, known: &[&str]| known.iter().any(|name| names(token, name));
    for at in 0..all.len() {
        match all[at..] {
            [first, ..] if !names(first, database) || all[..at].last() == Some(&".") => {}
            [_, ".", schema, ".", ..] if among(schema, schemas) => all[at..at + 2].fill(""),
            [first, ".", relation, ..] if among(relation, in_main) && !among(first, schemas) => all[at] = "main",
            _ => {}
        }
    }
    all.concat()
}

#[cfg(test)]
mod tests {
    use super::portable;

    /// Releases before 2.0 keep the name in a view, where dbt always writes it.
    #[test]
    fn a_view_loses_its_database_s_name() {
        let sql = r#"SELECT shop.raw.t.a, shop.id, 'shop.raw.t' FROM "shop".raw.t, shop.u, other.shop.raw.t"#;
        let expected = "SELECT raw.t.a, shop.id, 'shop.raw.t' FROM raw.t, main.u, other.shop.raw.t";
        assert_eq!(portable(sql, "Shop", &["main", "raw"], &["u"]), expected);
    }
}
