//! The expressions that hand on a value, so that its mask may still serve, and those that only test for one.

use bokashi_mask::{Dialect, Type};
use bokashi_policy::{Change, Derivation};
use sqlparser::ast::{BinaryOperator, DataType, Expr, InTarget, Value};

use crate::scope::Scope;
use crate::{Flow, Tracer};

/// What sources write for a value that is missing. To compare with anything else would tell who has that value.
const PLACEHOLDERS: [&str; 15] = [
    "",
    "-",
    "n/a",
    "#n/a",
    "na",
    "nan",
    "null",
    "(null)",
    "\\n",
    "unknown",
    "不明",
    "0000-00-00",
    "0001-01-01",
    "1900-01-01",
    "9999-12-31",
];
/// A week may begin in the year before.
const CALENDAR_UNITS: [&str; 7] = ["year", "quarter", "month", "day", "hour", "minute", "second"];
/// Patterns for what stands between the digits of a number.
const SEPARATOR_PATTERNS: [&str; 6] = ["[^0-9]", "[^0-9+]", "\\D", "\\\\D", "\\s", "\\\\s"];

impl Tracer<'_> {
    /// `None` for any other expression.
    pub(crate) fn everyday(&self, expr: &Expr, scope: &Scope) -> Option<Flow> {
        let flow = |expr: &Expr| self.flow(expr, scope);
        Some(match expr {
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => flow(inner),
            Expr::Trim { expr, trim_what, trim_characters, .. } => {
                let mut trimmed = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                trimmed.all(is_spaces).then(|| flow(expr))?
            }
            Expr::Cast { expr, data_type, format: None, .. } => {
                flow(expr).changed(Change::Cast(type_name(data_type, self.dialect)))
            }
            Expr::IsNull(tested) | Expr::IsNotNull(tested) => flow(tested).tested(),
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => match (is_placeholder(left), is_placeholder(right)) {
                (_, true) => flow(left).tested(),
                (true, _) => flow(right).tested(),
                _ => return None,
            },
            Expr::In { expr, target: InTarget::List(list), .. } if list.iter().all(is_placeholder) => {
                flow(expr).tested()
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let tests = conditions.iter().map(|it| &it.condition);
                let way = if tests.clone().all(is_placeholder) { Derivation::Tested } else { Derivation::Computed };
                let operand = operand.iter().map(|it| flow(it).then(&way));
                let deciding: Flow = tests.map(|it| flow(it).computed()).chain(operand).collect();
                self.one_of(conditions.iter().map(|it| &it.result).chain(else_result.as_deref()), scope).with(&deciding)
            }
            _ => return None,
        })
    }

    /// `None` for any other call. `name` is in lower case.
    pub(crate) fn everyday_call(&self, name: &str, arguments: &[&Expr], scope: &Scope) -> Option<Flow> {
        let flow = |expr: &Expr| self.flow(expr, scope);
        let computed = |all: &[&Expr]| all.iter().map(|it| flow(it).computed()).collect::<Flow>();
        let cast = |value: &Expr, ty: &str| flow(value).changed(Change::Cast(ty.into()));
        let one_of = |all: &[&Expr]| self.one_of(all.iter().copied(), scope);
        let picked = |flow: Flow| Flow { mixes_rows: true, ..flow };
        Some(match (name, arguments) {
            ("coalesce" | "ifnull" | "nvl", _) => one_of(arguments),
            ("if" | "iff" | "iif", [condition, results @ ..]) => one_of(results).with(&computed(&[condition])),
            ("nvl2", [tested, results @ ..]) => one_of(results).with(&flow(tested).tested()),
            ("nullif", [value, missing]) if is_placeholder(missing) => flow(value),
            ("isnull" | "isnotnull", [tested]) => flow(tested).tested(),
            ("num_nulls" | "num_nonnulls", _) => arguments.iter().map(|it| flow(it).tested()).collect(),
            ("lower" | "upper" | "lcase" | "ucase" | "initcap", [value]) => flow(value),
            // Trimming other characters would move a hidden one to where a mask shows it.
            ("trim" | "ltrim" | "rtrim" | "btrim", [value, trimmed @ ..]) if trimmed.iter().all(|it| is_spaces(it)) => {
                flow(value)
            }
            ("min" | "max" | "any_value" | "arbitrary" | "first" | "last" | "first_value" | "last_value", [value]) => {
                picked(flow(value))
            }
            ("min_by" | "max_by" | "arg_min" | "arg_max" | "nth_value", [value, order]) => {
                picked(flow(value).with(&computed(&[order])))
            }
            ("lag" | "lead", [value, offset, default]) => picked(one_of(&[value, default]).with(&computed(&[offset]))),
            ("lag" | "lead", [value, offset @ ..]) => picked(flow(value).with(&computed(offset))),
            ("date" | "to_date" | "try_to_date", [value]) => cast(value, "date"),
            ("to_timestamp" | "to_timestamp_ntz" | "try_to_timestamp", [value]) => cast(value, "timestamp"),
            ("to_varchar" | "to_char", [value]) => cast(value, "text"),
            ("text", [value]) if self.dialect == Dialect::Postgres => cast(value, "text"),
            ("date_trunc", [value, unit]) if self.dialect == Dialect::Bigquery => {
                is_calendar_unit(unit, true).then(|| flow(value).changed(Change::Truncated))?
            }
            ("date_trunc", [unit, value]) => {
                let may_be_bare = matches!(self.dialect, Dialect::Snowflake | Dialect::Redshift);
                is_calendar_unit(unit, may_be_bare).then(|| flow(value).changed(Change::Truncated))?
            }
            ("replace", [value, old, new]) if text(new) == Some("") => {
                let is_separator = !text(old)?.contains(char::is_alphanumeric);
                is_separator.then(|| flow(value).changed(Change::Stripped))?
            }
            ("regexp_replace", [value, pattern, others @ ..]) => {
                let removes = others.iter().zip(["", "g"]).filter(|(it, usual)| text(it) == Some(usual)).count();
                let is_separator = SEPARATOR_PATTERNS.contains(&text(pattern)?.trim_end_matches('+'));
                (is_separator && removes == others.len()).then(|| flow(value).changed(Change::Stripped))?
            }
            _ => return None,
        })
    }

    /// A value that is one of these.
    fn one_of<'e>(&self, results: impl Iterator<Item = &'e Expr>, scope: &Scope) -> Flow {
        let flows = Vec::from_iter(results.filter(|it| !is_null(it)).map(|it| self.flow(it, scope)));
        let is_filled = flows.iter().any(|flow| !flow.sources.iter().any(|(_, way)| way.keeps_value()));
        let all: Flow = flows.into_iter().collect();
        if is_filled { all.changed(Change::Filled) } else { all }
    }
}

/// As `Type::parse` reads it, if a mask could fit it.
fn type_name(data_type: &DataType, dialect: Dialect) -> String {
    let name = data_type.to_string().to_lowercase();
    let (family, size) = name.split_at(name.find('(').unwrap_or(name.len()));
    let is_text = matches!(Type::parse(&name), Some(Type::Text { .. }));
    match (family.trim_start_matches("pg_catalog."), dialect) {
        // It ignores a width.
        (_, Dialect::Duckdb) if is_text => "text".into(),
        ("citext" | "public.citext", _) => "text".into(),
        ("nvarchar" | "char varying", _) => format!("varchar{size}"),
        ("timestamp_ltz", _) => "timestamptz".into(),
        ("number" | "numeric" | "decimal", Dialect::Snowflake) if size.is_empty() => "decimal(38,0)".into(),
        (family, _) => format!("{family}{size}"),
    }
}

/// PostgreSQL writes a type after each constant of a view.
fn literal(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::Value(value) => Some(&value.value),
        Expr::TypedString(typed) => Some(&typed.value.value),
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => literal(inner),
        _ => None,
    }
}

pub(crate) fn text(expr: &Expr) -> Option<&str> {
    match literal(expr)? {
        Value::SingleQuotedString(text)
        | Value::DoubleQuotedString(text)
        | Value::EscapedStringLiteral(text)
        | Value::SingleQuotedRawStringLiteral(text) => Some(text),
        _ => None,
    }
}

fn is_null(expr: &Expr) -> bool {
    literal(expr) == Some(&Value::Null)
}

fn is_spaces(expr: &Expr) -> bool {
    text(expr).is_some_and(|text| text.trim().is_empty())
}

fn is_placeholder(expr: &Expr) -> bool {
    is_null(expr) || text(expr).is_some_and(|text| PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(text.trim())))
}

fn is_calendar_unit(expr: &Expr, may_be_bare: bool) -> bool {
    let word = match expr {
        Expr::Identifier(word) if may_be_bare && word.quote_style.is_none() => Some(word.value.as_str()),
        _ => text(expr),
    };
    word.is_some_and(|word| CALENDAR_UNITS.iter().any(|it| it.eq_ignore_ascii_case(word)))
}
