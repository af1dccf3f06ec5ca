//! Names that speak for a column's being harmless: keys, codes, catalogues and frameworks' ledgers.

use std::sync::LazyLock;

use regex::Regex;

use super::owners::mentions_people;
use super::words::{regex, words};
use crate::Subject;

/// Tables that list what a business offers or uses, and their columns that label a row.
const CATALOGUES: &str = r"(\b(product|item|categor(y|ie)|genre|brand|tag|role|permission|countr(y|ie)|cit(y|ie)|language|locale|currenc(y|ie)|film|movie|book|album|track|plan|feature|flag|status|type|kind|unit|colou?r|size|region|state|prefecture|course|subject|department|sku|variant|method|carrier|time ?zone|shou?hin)(e?s)?( (master|mst))?|(商品|製品|カテゴリ|分類|都道府県|ブランド|科目|プラン)(マスタ|一覧)?)$";
const LABELS: &str =
    r"^(name|title|label|code|slug|sku|key|symbol|abbreviation|display name|short name|名前|名称|名|コード)$";
/// A column that takes one of a few words, whatever its table.
const CODES: &str = r"\b(status|state|type|kind|class|role|category|currency|locale|lang|language|country|format|level|mode|method|action|visibility|colou?r|unit|time ?zone|version|plan|tier|stage|priority|provider|channel|source|medium|scope|theme|rating|prefecture|region|membership|algorithm)( code| cd)?$|(区分|種別|ステータス|状態|都道府県|カテゴリ|分類|プラン)$";
const KEYS: &str = r"\b(id|pk|no|key|number)$|(番号|id)$";
/// Where frameworks keep what their migrations and models are called. An application needs those names as they are.
const LEDGERS: &str = r"\bmigrations?( lock| history)?$|^(ar internal metadata|alembic version|flyway schema history|databasechangelog(lock)?|goose db version|django content type|auth permission|sequelize meta|applied (module )?schemas?( deltas)?|schema (compat )?versions?|background updates)$";

struct Patterns {
    catalogues: Regex,
    labels: Regex,
    codes: Regex,
    keys: Regex,
    ledgers: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    Ok(Patterns {
        catalogues: regex(CATALOGUES)?,
        labels: regex(LABELS)?,
        codes: regex(CODES)?,
        keys: regex(KEYS)?,
        ledgers: regex(LEDGERS)?,
    })
});

/// Whether a table of this name is a framework's record of its migrations or models.
pub fn records_migrations(table: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.ledgers.is_match(&words(table)))
}

pub fn is_key(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.keys.is_match(&words(column)))
}

pub(crate) fn is_code(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.codes.is_match(&words(column)))
}

/// Whether it is the label of a product, a genre or the like, by its own name or by its table's.
pub(crate) fn is_catalogue(subject: &Subject) -> bool {
    PATTERNS.as_ref().is_ok_and(|patterns| {
        let (table, column) = (words(subject.table), words(subject.column));
        let thing = ["name", "title", "名"].iter().find_map(|label| column.strip_suffix(label)).unwrap_or_default();
        let is_own_label = patterns.labels.is_match(&column) || (!column.contains(' ') && table.starts_with(&column));
        let is_listing = patterns.catalogues.is_match(&table) && !mentions_people(&table);
        patterns.catalogues.is_match(thing.trim()) || (is_listing && is_own_label && !subject.is_among_people)
    })
}
