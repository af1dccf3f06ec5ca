//! Forms that the parser lacks, spelt as ones that it has.

use bokashi_mask::Dialect;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Token, TokenWithSpan};

const ENDS_LIST: [Keyword; 11] =
    [WHERE, GROUP, HAVING, QUALIFY, WINDOW, ORDER, LIMIT, OFFSET, UNION, INTERSECT, EXCEPT];
const ENDS_TABLE: [Keyword; 12] = [JOIN, ON, USING, LEFT, RIGHT, FULL, INNER, CROSS, NATURAL, SEMI, ANTI, ASOF];

/// `tokens` have no white space.
pub(crate) fn respelt(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Vec<TokenWithSpan> {
    match dialect {
        Dialect::Duckdb => with_aliases_last(with_isnull_apart(tokens)),
        Dialect::Postgres => without_xml_options(&with_isnull_apart(tokens)),
        Dialect::Redshift => with_isnull_apart(tokens),
        _ => tokens,
    }
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) if word.quote_style.is_none() => word.keyword,
        _ => NoKeyword,
    }
}

/// Turns `x ISNULL` into `x IS NULL`. After AS or a dot it is a name, and before a bracket a function.
fn with_isnull_apart(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut kept, mut tokens) = (Vec::<TokenWithSpan>::new(), tokens.into_iter().peekable());
    while let Some(token) = tokens.next() {
        let is_word = matches!(&token.token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case("isnull"));
        let is_name = kept.last().is_none_or(|it| it.token == Token::Period || keyword(it) == AS);
        if is_word && !is_name && tokens.peek().is_none_or(|next| next.token != Token::LParen) {
            kept.extend(["IS", "NULL"].map(|word| TokenWithSpan::new(Token::make_keyword(word), token.span)));
        } else {
            kept.push(token);
        }
    }
    kept
}

/// The server writes these into a view, and they change nothing of what goes where.
fn without_xml_options(mut tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let is_word = |it: &TokenWithSpan, word: &str| matches!(&it.token, Token::Word(own) if own.value == word);
    let mut kept = Vec::new();
    loop {
        tokens = match tokens {
            [] => return kept,
            [first, next, ..] if keyword(first) == LATERAL && keyword(next) == XMLTABLE => &tokens[1..],
            [first, next, rest @ ..]
                if (is_word(first, "STRIP") || is_word(first, "PRESERVE")) && is_word(next, "WHITESPACE") =>
            {
                rest
            }
            [first, rest @ ..] => {
                kept.push(first.clone());
                rest
            }
        }
    }
}

/// The whole text, or what one pair of brackets holds.
#[derive(Default)]
struct Level {
    /// SELECT or FROM, in the list that it begins.
    clause: Option<Keyword>,
    /// That of the current item.
    alias: Option<TokenWithSpan>,
}

/// Turns DuckDB's `name: item` into `item AS name`.
fn with_aliases_last(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut kept, mut outer, mut level) = (Vec::<TokenWithSpan>::new(), Vec::new(), Level::default());
    let end_item = |level: &mut Level, kept: &mut Vec<_>| {
        kept.extend(level.alias.take().into_iter().flat_map(|it| [TokenWithSpan::wrap(Token::make_keyword("AS")), it]));
    };
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let is_alias = matches!(token.token, Token::Word(_)) && level.clause.is_some() && level.alias.is_none();
        if is_alias && tokens.next_if(|next| next.token == Token::Colon).is_some() {
            level.alias = Some(token);
            continue;
        }
        let is_field = kept.last().is_some_and(|it| it.token == Token::Period);
        match (&token.token, keyword(&token), kept.last().map_or(NoKeyword, keyword)) {
            (Token::LParen | Token::LBracket | Token::LBrace, ..) => outer.push(std::mem::take(&mut level)),
            (Token::RParen | Token::RBracket | Token::RBrace, ..) => {
                end_item(&mut level, &mut kept);
                level = outer.pop().unwrap_or_default();
            }
            (Token::Comma | Token::SemiColon, ..) => end_item(&mut level, &mut kept),
            (_, FROM, DISTINCT) | (_, GROUP, WITHIN) => {}
            _ if is_field => {}
            (_, word, _) if matches!(word, SELECT | FROM) || ENDS_LIST.contains(&word) => {
                end_item(&mut level, &mut kept);
                level.clause = matches!(word, SELECT | FROM).then_some(word);
            }
            (_, word, _) if level.clause == Some(FROM) && ENDS_TABLE.contains(&word) => end_item(&mut level, &mut kept),
            _ => {}
        }
        kept.push(token);
    }
    end_item(&mut level, &mut kept);
    kept
}
