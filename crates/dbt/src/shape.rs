//! What is left of code and SQL once all is taken out that no column's class depends on.
//!
//! The package does the same in Jinja, with the patterns that it is given from here.

use bokashi_mask::Dialect;
use bokashi_policy::{Code, Problem};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::{md5, normalized};

const WORD: &str = r"[A-Za-z0-9_$\x80-\U0010ffff]+";
const OTHER: &str = r"[^ \t\r\n\f\v]";
const QUOTED: &str = r#""[^"]*"|`[^`]*`"#;
/// A clause that only chooses rows starts with one of these, and lasts until one of the next.
const CONDITION_STARTS: &str = "where having qualify limit on";
const CONDITION_ENDS: &str = ") , ; as select from join natural lateral pivot unpivot connect match_recognize \
    group window order union intersect except minus";

/// Regular expressions that Python reads as Rust does. A rewrite is one with its replacement.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Patterns {
    /// Take out the signs that trim the white space around a tag.
    before_code: Vec<[String; 2]>,
    /// Finds a template's comments, and in its one group each token.
    code: String,
    /// Take out SQL's comments and the contents of its strings.
    before_tokens: Vec<[String; 2]>,
    token: String,
    /// For tokens with a space between them.
    after_tokens: Vec<[String; 2]>,
    condition_starts: Vec<String>,
    condition_ends: Vec<String>,
    after_conditions: Vec<[String; 2]>,
    /// Finds a table that a query names with its schema, and not by `ref` or `source`.
    table: String,
}

fn line_comment(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Snowflake => "(?:--|//)",
        Dialect::Bigquery => "(?:--|#)",
        _ => "--",
    }
}

/// A block comment whose text is any number of `part`. Where comments nest, it may hold others.
fn block_comment(dialect: Dialect, part: &str) -> String {
    let holding = |inner: String| format!(r"/\*(?:{inner}{part})*?\*+/");
    let depth = if matches!(dialect, Dialect::Postgres | Dialect::Duckdb | Dialect::Databricks) { 2 } else { 0 };
    (0..depth).fold(holding(String::new()), |inner, _| holding(inner + "|"))
}

/// What follows the opening quote.
fn rest_of_string(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Postgres | Dialect::Duckdb | Dialect::Trino | Dialect::Athena => "[^']*(?:''[^']*)*'",
        _ => r"[^'\\]*(?:(?:''|\\.)[^'\\]*)*'",
    }
}

impl Patterns {
    fn of(dialect: Dialect) -> Patterns {
        let rewrite = |pattern: &str, replacement: &str| [format!("(?s){pattern}"), replacement.into()];
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        let (line, string) = (line_comment(dialect), rest_of_string(dialect));
        // Jinja runs inside SQL's comments too, so in a template they end at a tag.
        let in_template = block_comment(dialect, r"[^{*]|\*+[^/*{]|\{[^{%#*]");
        let block = block_comment(dialect, ".");
        // dbt puts this in place of a parent for `--empty`, `--sample` and a microbatch.
        let filtered =
            rewrite(r#"\( select \* from ("[^"]*") \)(?: (?:as )?_dbt_[a-z]+_(?:filter_)?subq_[^ ]*)?"#, r"\1");
        Patterns {
            before_code: vec![rewrite(r"(\{[{%])-|-([%}]\})", r"\1\2")],
            code: format!(
                r#"(?s)\{{#.*?#\}}|{line}(?:[^\n{{]|\{{[^{{%#\n])*|{in_template}|('[^'\n]*'|"[^"\n]*"|{WORD}|{OTHER})"#
            ),
            before_tokens: vec![
                rewrite(r"/\*bokashi:mask ([^*]*)\*/.*?/\*bokashi:end\*/", r#" "mask \1" "#),
                rewrite(
                    &format!(r"({QUOTED})|{line}[^\n]*|{block}|\b[eE](')(?:[^'\\]|''|\\.)*'|(\$)\$.*?\$\$|('){string}"),
                    r" \1\2\3\4 ",
                ),
            ],
            token: format!("{QUOTED}|{WORD}|{OTHER}"),
            after_tokens: vec![
                rewrite(r" (?:[0-9]+(?: \. [0-9]+)?|true|false|null)\b", " '"),
                rewrite(r" in \( '(?: , ')+ \)", " in ( ' )"),
                rewrite(r" distinct (on|from) ", r" distinct_\1 "),
                rewrite(r" \. (limit|qualify) ", r" . _\1 "),
            ],
            condition_starts: words(CONDITION_STARTS),
            condition_ends: words(CONDITION_ENDS),
            after_conditions: vec![filtered.clone(), filtered],
            table: r" (?:from|join) ([^ (]+(?: \. [^ ]+)+)".into(),
        }
    }
}

/// The patterns of one dialect, ready for use.
pub(crate) struct Shaper {
    pub patterns: Patterns,
    code: Regex,
    token: Regex,
    table: Regex,
    literal: Regex,
    before_code: Rewrites,
    before_tokens: Rewrites,
    after_tokens: Rewrites,
    after_conditions: Rewrites,
}

type Rewrites = Vec<(Regex, String)>;

fn rewritten(rewrites: &Rewrites, text: String) -> String {
    rewrites.iter().fold(text, |text, (pattern, to)| pattern.replace_all(&text, to).into())
}

impl Shaper {
    pub fn of(dialect: Dialect) -> Result<Shaper, Problem> {
        let patterns = Patterns::of(dialect);
        let compile = |pattern: &str| Regex::new(pattern).map_err(|cause| Code::Internal.error(cause.to_string()));
        let group = compile(r"\\(\d)")?;
        let rewrites = |all: &[[String; 2]]| -> Result<Vec<_>, Problem> {
            all.iter().map(|[pattern, to]| Ok((compile(pattern)?, group.replace_all(to, "$${$1}").into()))).collect()
        };
        let (line, string) = (line_comment(dialect), rest_of_string(dialect));
        let block = block_comment(dialect, ".");
        Ok(Shaper {
            code: compile(&patterns.code)?,
            token: compile(&patterns.token)?,
            table: compile(&patterns.table)?,
            literal: compile(&format!(
                r"(?s){QUOTED}|/\*bokashi:.*?\*/|(?<comment>{line}[^\n]*|{block})|'(?<text>{string})|(?<number>\b[0-9]{{4,}}\b)"
            ))?,
            before_code: rewrites(&patterns.before_code)?,
            before_tokens: rewrites(&patterns.before_tokens)?,
            after_tokens: rewrites(&patterns.after_tokens)?,
            after_conditions: rewrites(&patterns.after_conditions)?,
            patterns,
        })
    }

    /// The tokens of a template, without its comments.
    pub fn code(&self, template: &str) -> String {
        let template = rewritten(&self.before_code, normalized(template));
        let tokens = self.code.captures_iter(&template).filter_map(|found| Some(found.get(1)?.as_str()));
        Vec::from_iter(tokens).join(" ")
    }

    pub fn code_digest(&self, template: &str) -> String {
        md5(&self.code(template))
    }

    /// The tokens of compiled SQL, without its comments and its constants.
    pub fn shape(&self, sql: &str) -> String {
        let bare = rewritten(&self.before_tokens, sql.into()).to_lowercase();
        rewritten(&self.after_tokens, Vec::from_iter(self.token.find_iter(&bare).map(|it| it.as_str())).join(" "))
    }

    /// A shape without the clauses that only choose rows.
    pub fn outline(&self, shape: &str) -> String {
        let is_among = |words: &[String], token: &str| words.iter().any(|it| it == token);
        // Inside a condition, the number of its open brackets.
        let (mut kept, mut depth) = (Vec::new(), None::<usize>);
        for token in self.token.find_iter(shape).map(|it| it.as_str()) {
            depth = match depth {
                Some(open) if token == "(" => Some(open + 1),
                Some(open @ 1..) => Some(open - usize::from(token == ")")),
                Some(0) if !is_among(&self.patterns.condition_ends, token) => Some(0),
                _ if is_among(&self.patterns.condition_starts, token) => Some(0),
                _ => {
                    kept.push(token);
                    None
                }
            };
        }
        rewritten(&self.after_conditions, kept.join(" "))
    }

    /// Those that a shape names outright.
    pub fn tables<'s>(&self, shape: &'s str) -> impl Iterator<Item = &'s str> {
        self.table.captures_iter(shape).filter_map(|found| Some(found.get(1)?.as_str()))
    }

    /// The SQL without its comments, and without constants that a query may have fetched.
    pub fn without_values(&self, sql: &str, is_in_code: impl Fn(&str) -> bool) -> String {
        let replace = |found: &Captures| match (found.name("text"), found.name("number")) {
            _ if found.name("comment").is_some() => " ".into(),
            (Some(text), _) if !is_in_code(&text.as_str()[..text.len() - 1]) => "'?'".into(),
            (_, Some(number)) if !is_in_code(number.as_str()) => "0".into(),
            _ => found[0].to_owned(),
        };
        let sql = self.literal.replace_all(sql, replace);
        Vec::from_iter(sql.lines().map(str::trim).filter(|line| !line.is_empty())).join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shaper() -> Shaper {
        Shaper::of(Dialect::Postgres).unwrap()
    }

    #[test]
    fn comments_and_white_space_leave_a_template_s_digest_alone() {
        let (shaper, code) = (shaper(), "select a, '--' as b from {{ ref('t') }} {% if x %} where c {% endif %}");
        let same = [
            "-- it's new\r\nselect a , /* {a} **/ '--' as b\nfrom {{ref('t')}} {# why #}{%- if x -%} where c {% endif %}",
            "/* old: /* it's **/ b, */ select a, '--' as b from {{ ref('t') }} {% if x %} where c {% endif %} /**/",
        ];
        let other = [
            "select a, '--' as c from {{ ref('t') }} {% if x %} where c {% endif %}",
            "select a, '--' as b from {{ ref('t') }} {% if x %} where c {% endif %} -- {{ ref('u') }}",
            "select a, '--' as b from {{ ref('t') }} {% if x %} where c {% endif %} /* {% do f() %} */",
        ];
        assert!(same.iter().all(|it| shaper.code_digest(it) == shaper.code_digest(code)));
        assert!(other.iter().all(|it| shaper.code_digest(it) != shaper.code_digest(code)));
    }

    #[test]
    fn an_outline_keeps_all_that_goes_into_a_column() {
        let shaper = shaper();
        let outline = |sql: &str| shaper.outline(&shaper.shape(sql));
        let sql = r#"select distinct on (a) a, b in (1) as c, t.limit from "t" join u on t.a = u.a union select x, y, z from v"#;
        for (old, new) in [
            ("(1)", "(2, 'it''s', E'\\'') -- '\n"),
            ("u.a union", "u.a and (b or c) where a is distinct from (select max(a) from w) union"),
            ("from v", "FROM v limit 5"),
            ("x, y", "x, /* w, /* it's old */ mail, */ y"),
            (r#""t""#, r#"(select * from "t" where false limit 0) _dbt_limit_subq_t"#),
        ] {
            assert_eq!(outline(&sql.replace(old, new)), outline(sql), "{new}");
        }
        for (old, new) in [
            ("(a) a", "(a) mail"),
            ("x, y", "y, x"),
            ("(1)", "(mail)"),
            ("t.limit", "t.limit || mail"),
            ("u.a union", "u.a, w union"),
            ("from v", "from v where a union select 1, 2, mail from v"),
        ] {
            assert_ne!(outline(&sql.replace(old, new)), outline(sql), "{new}");
        }
    }

    #[test]
    fn only_the_constants_of_the_code_are_kept() {
        let sql = "select 'a@b.jp', 'month', 123456, t1234, \"--\" -- a@b.jp\n\n  group by 1";
        let kept = shaper().without_values(sql, |it| it == "month");
        assert_eq!(kept, "select '?', 'month', 0, t1234, \"--\"\ngroup by 1");
    }
}
