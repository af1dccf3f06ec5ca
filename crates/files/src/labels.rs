//! Tells the names of columns from their values.

use bokashi_scan::{is_no_header, kind_named};

/// What a trimmed cell looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Empty,
    /// Also a phone number or a date.
    Number,
    Email,
    Text,
}

/// Words that name a column and nothing personal, in English by their last word and in Japanese by their end.
const ENGLISH: &str = "amount category city code comment company country count date department description id key kind \
    label memo no note number price quantity role state status time title total type url value";
const JAPANESE: &str =
    "番号 コード 区分 種別 分類 名称 品名 社名 日付 日時 金額 単価 数量 部署 所属 役職 備考 メモ 内容 状態 項目 id";
/// What stands in a column of numbers where one is missing.
const PLACEHOLDERS: &str = "n/a na nan nil no none null unknown tbd true false yes \\n #n/a 不明 なし 無し 未定 未入力";

impl Shape {
    pub fn of(cell: &str) -> Shape {
        let is_japanese_date = || ['年', '月', '日'].iter().all(|unit| cell.contains(*unit));
        if cell.is_empty() {
            Shape::Empty
        } else if has_email_address(cell) && !cell.contains(char::is_whitespace) {
            Shape::Email
        } else if cell.contains(char::is_numeric) && (!cell.contains(char::is_alphabetic) || is_japanese_date()) {
            Shape::Number
        } else {
            Shape::Text
        }
    }

    /// Whether it is rarely the name of a column.
    pub fn is_data(self) -> bool {
        matches!(self, Shape::Number | Shape::Email)
    }
}

pub(super) fn has_email_address(cell: &str) -> bool {
    cell.split_once('@').is_some_and(|(mailbox, domain)| !mailbox.is_empty() && domain.contains('.'))
}

/// Whether columns are often called so.
pub(super) fn is_usual_name(cell: &str) -> bool {
    if cell.len() > 60 || Shape::of(cell) != Shape::Text {
        return false;
    }
    let lower = cell.to_lowercase();
    let last_word = lower.trim_end_matches('.').rsplit([' ', '_', '-']).next().unwrap_or_default();
    ENGLISH.split(' ').any(|word| word == last_word)
        || (!cell.is_ascii() && JAPANESE.split(' ').any(|end| lower.ends_with(end)))
        || kind_named(cell).is_some()
}

/// Whether it is spelt as programs spell names: `plan`, `user_id`, `createdAt`.
pub(super) fn is_identifier(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && cell.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && (cell.contains('_') || cell.starts_with(|c: char| c.is_ascii_lowercase()))
}

/// Whether it only numbers a column: `c`, `c07`, `column3`.
pub(super) fn is_positional_name(cell: &str) -> bool {
    let stem = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_letter = matches!(stem.as_bytes(), [b'a'..=b'z']) && cell.len() <= 3;
    is_letter
        || ["col", "column", "field", "var", "列"].contains(&stem.trim_end_matches(['_', ' ']).to_lowercase().as_str())
}

pub(super) fn is_placeholder(cell: &str) -> bool {
    !cell.contains(char::is_alphabetic) || PLACEHOLDERS.split(' ').any(|word| word.eq_ignore_ascii_case(cell))
}

/// A person's name counts only above another, since many words are also names.
pub(super) fn is_personal_value(cell: &str, below: &str) -> bool {
    is_no_header(&[(cell, below)])
}

/// For a name that stands alone, with no column of values to compare it with.
pub(super) fn may_be_a_value(name: &str) -> bool {
    name.contains(|c: char| !c.is_alphanumeric() && c != '_')
        || name.matches(char::is_numeric).count() > 4
        || (!is_identifier(name) && is_personal_value(name, name))
}
