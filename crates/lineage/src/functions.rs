//! What the engines' own functions do with their arguments.

use std::collections::HashSet;
use std::sync::LazyLock;

use bokashi_mask::Dialect;

use crate::parse::MASK_FUNCTION;
use crate::relation::key;

/// Those that read nothing but their arguments.
static BUILT_IN: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("functions.txt").split_whitespace().collect());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Counts,
    Masks,
    Computes,
}

/// In lower case. `None` for a function in a schema of the user's.
pub(crate) fn plain_name(name: &[&str]) -> Option<String> {
    match name {
        [name] => Some(key(name)),
        [prefix, name] if ["pg_catalog", "safe", "net"].contains(&&*key(prefix)) => Some(key(name)),
        _ => None,
    }
}

/// `None` for a function that is not known.
pub(crate) fn effect(name: &[&str]) -> Option<Effect> {
    Some(match plain_name(name)?.as_str() {
        "count" | "approx_count_distinct" | "approx_distinct" | "count_if" | "countif" => Effect::Counts,
        MASK_FUNCTION => Effect::Masks,
        name if BUILT_IN.contains(name) => Effect::Computes,
        _ => return None,
    })
}

/// Whether a word without brackets is a function's call.
pub(crate) fn is_constant(word: &str) -> bool {
    const WORDS: &str = "current_catalog current_date current_datetime current_role current_schema current_time \
        current_timestamp current_user localtime localtimestamp session_user sysdate";
    WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

/// The argument that is a bare word such as `day`, and no column.
pub(crate) fn place_of_unit(name: &[&str], arguments: usize, dialect: Dialect) -> Option<usize> {
    let name = key(name.last()?);
    match (dialect, name.as_str(), arguments) {
        (Dialect::Bigquery | Dialect::Snowflake, "last_day", 2) => Some(1),
        (Dialect::Bigquery, "date_diff" | "datetime_diff" | "time_diff" | "timestamp_diff", 3) => Some(2),
        (Dialect::Bigquery, "date_trunc" | "datetime_trunc" | "time_trunc" | "timestamp_trunc", 2..) => Some(1),
        (Dialect::Snowflake | Dialect::Redshift, "date_part" | "date_trunc", 2) => Some(0),
        (
            Dialect::Snowflake | Dialect::Redshift | Dialect::Databricks,
            "dateadd" | "datediff" | "date_add" | "date_diff" | "timeadd" | "timediff" | "timestampadd"
            | "timestampdiff",
            3,
        ) => Some(0),
        _ => None,
    }
}
