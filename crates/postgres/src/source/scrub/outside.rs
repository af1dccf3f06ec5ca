//! Ways out of a database. In a copy they would lead to the same raw rows as in its source.

use std::sync::LazyLock;

use bokashi_policy::{Code, Problem, listed};
use regex::Regex;

use crate::source::script::Script;
use bokashi_connector::structure::{Kind, edited, quoted, tokens};

/// In a connection string, as dblink takes it. A function may fill it in later, from `%s` or another text.
static PASSWORD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(password=)(?:'[^']+'|[^\s'%]\S*)|(://[^\s:/@]+:)[^\s/@%][^\s/@]*(@)").ok());
const CONNECTION_WORDS: [&str; 4] = ["host=", "dbname=", "postgres://", "postgresql://"];
const SECRET_OPTIONS: [&str; 4] = ["password", "secret", "token", "pwd"];

/// Takes out the files, programs and passwords through which objects read from elsewhere, and warns of those objects.
pub(super) fn cut_off(script: &mut Script) -> Option<Problem> {
    let mut names = Vec::new();
    for entry in script.entries.iter_mut().filter(|it| it.kind != "USER MAPPING") {
        for statement in &mut entry.statements {
            if let Some(closed) = closed(&entry.kind, statement) {
                *statement = closed;
                names.push(format!("{} {}", entry.kind.to_lowercase(), entry.name));
            }
        }
    }
    (!names.is_empty())
        .then(|| Code::NotCopied.warning(format!("copied without their files or passwords: {}", listed(&names))))
}

fn closed(kind: &str, statement: &str) -> Option<String> {
    let has_options = ["FOREIGN TABLE", "SERVER", "FOREIGN DATA WRAPPER"].contains(&kind);
    if !has_options && !statement.contains("password") && !statement.contains("://") {
        return None;
    }
    let (tokens, mut edits) = (tokens(statement), Vec::new());
    for (before, text) in tokens.iter().zip(tokens.iter().skip(1)).filter(|(_, it)| it.kind == Kind::Text) {
        let (option, value) = (if has_options { before.value() } else { String::new() }, text.value());
        let replacement = match option.as_str() {
            "filename" => "/dev/null".into(),
            "program" => "true".into(),
            _ if SECRET_OPTIONS.iter().any(|it| option.contains(it)) && !option.ends_with("_required") => String::new(),
            _ if CONNECTION_WORDS.iter().any(|it| value.contains(it)) => {
                PASSWORD.as_ref()?.replace_all(&value, "${1}${2}withheld${3}").into_owned()
            }
            _ => continue,
        };
        edits.extend((replacement != value).then(|| (text.span.clone(), quoted(&replacement))));
    }
    (!edits.is_empty()).then(|| edited(statement, edits))
}
