//! From text to a query's tree.

use bokashi_mask::Dialect;
use percent_encoding::percent_decode_str;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect as dialects;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::respell::respelt;

const MAX_BYTES: usize = 16 << 20;
const MAX_TOKENS: usize = 500_000;
const MAX_DEPTH: usize = 200;

/// The `mask` macro writes `/*bokashi:mask TAG TIER VALUE*/`, URL-encoded, its SQL, and `/*bokashi:end*/`.
const MASK_OPENS: &str = "bokashi:mask ";
const MASK_CLOSES: &str = "bokashi:end";
/// What all that is read as: a call with the value, the tag and the tier. No engine takes this name unquoted.
pub(crate) const MASK_FUNCTION: &str = "bokashi:mask";

/// The library's generic grammar lacks lambdas.
#[derive(Debug)]
struct Trino;

impl dialects::Dialect for Trino {
    fn dialect(&self) -> std::any::TypeId {
        dialects::GenericDialect.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_lambda_functions(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_window_clause_named_window_reference(&self) -> bool {
        true
    }
}

pub(crate) fn grammar(dialect: Dialect) -> &'static dyn dialects::Dialect {
    match dialect {
        Dialect::Snowflake => &dialects::SnowflakeDialect,
        Dialect::Postgres => &dialects::PostgreSqlDialect {},
        Dialect::Duckdb => &dialects::DuckDbDialect,
        Dialect::Trino | Dialect::Athena => &Trino,
        Dialect::Bigquery => &dialects::BigQueryDialect,
        Dialect::Redshift => &dialects::RedshiftSqlDialect {},
        Dialect::Databricks => &dialects::DatabricksDialect,
        Dialect::Mysql => &dialects::MySqlDialect {},
    }
}

/// With the names that a view's statement gives its columns.
pub(crate) fn query(sql: &str, dialect: Dialect) -> Result<(Box<Query>, Vec<String>), String> {
    let grammar = grammar(dialect);
    if sql.len() > MAX_BYTES {
        return Err("its SQL is longer than 16 MiB".into());
    }
    let tokens = tokens(sql, grammar)?;
    if tokens.len() > MAX_TOKENS {
        return Err("its SQL has more than 500,000 words and signs".into());
    }
    let mut parser =
        Parser::new(grammar).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(respelt(tokens, dialect));
    let mut statements = parser.parse_statements().map_err(|cause| match cause {
        ParserError::RecursionLimitExceeded => "its SQL is nested too deeply".into(),
        // The parser's own words quote the SQL, which may hold a pepper.
        cause => unreadable(cause.to_string().rsplit_once(" at Line: ").map(|(_, at)| at.replace("Column:", "column"))),
    })?;
    match statements.pop().filter(|_| statements.is_empty()) {
        Some(Statement::Query(query)) => Ok((query, Vec::new())),
        Some(Statement::CreateView(view)) => {
            Ok((view.query, view.columns.into_iter().map(|it| it.name.value).collect()))
        }
        _ => Err("its SQL is not one query".into()),
    }
}

fn unreadable(line: Option<String>) -> String {
    format!("its SQL cannot be parsed{}", line.map(|line| format!(" at line {line}")).unwrap_or_default())
}

/// Without white space, and with a call in place of each of bokashi's own masks.
fn tokens(sql: &str, grammar: &dyn dialects::Dialect) -> Result<Vec<TokenWithSpan>, String> {
    let all = Tokenizer::new(grammar, sql).tokenize_with_location();
    let (mut kept, mut open_masks) = (Vec::new(), 0_usize);
    for token in all.map_err(|cause| unreadable(Some(cause.location.line.to_string())))? {
        match &token.token {
            Token::Whitespace(Whitespace::MultiLineComment(text)) if let Some(mask) = text.strip_prefix(MASK_OPENS) => {
                kept.extend(if open_masks == 0 { mask_call(mask, grammar)? } else { Vec::new() });
                open_masks += 1;
            }
            Token::Whitespace(Whitespace::MultiLineComment(text)) if text == MASK_CLOSES => {
                open_masks = open_masks.saturating_sub(1);
            }
            Token::Whitespace(_) => {}
            _ if open_masks > 0 => {}
            _ => kept.push(token),
        }
    }
    if open_masks > 0 { Err(unreadable(None)) } else { Ok(kept) }
}

fn mask_call(mark: &str, grammar: &dyn dialects::Dialect) -> Result<Vec<TokenWithSpan>, String> {
    let words = Vec::from_iter(mark.split(' ').map(|word| percent_decode_str(word).decode_utf8_lossy().into_owned()));
    let Ok([tag, tier, value]) = <[String; 3]>::try_from(words) else { return Err(unreadable(None)) };
    let before = [Token::make_word(MASK_FUNCTION, None), Token::LParen];
    let after =
        [Token::Comma, Token::SingleQuotedString(tag), Token::Comma, Token::SingleQuotedString(tier), Token::RParen];
    Ok([before.map(TokenWithSpan::wrap).into(), tokens(&value, grammar)?, after.map(TokenWithSpan::wrap).into()]
        .concat())
}
