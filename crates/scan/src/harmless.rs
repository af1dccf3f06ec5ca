//! The evidence on which a column that does not look personal may be cleared.

use std::collections::HashSet;
use std::sync::LazyLock;

use bokashi_mask::{Conventions, Type, parse_as};
use regex::Regex;

use crate::{Finding, Kind, Subject, codes, names};

/// Below every finding that has evidence of its own.
const UNPROVEN: u8 = 30;
/// A set of codes has at most so many, and each stands in so many rows on average.
const MOST_CODES: u64 = 200;
pub(crate) const REPEATS: u64 = 3;
/// These types of an engine's own can hold no text.
const PLAIN_TYPES: [&str; 9] = ["interval", "range", "money", "bit", "oid", "reg", "time", "duration", "pg_lsn"];

/// A column of these is a small set of codes, and tells much about a person all the same.
const TRAITS: &str = "muslim islam jewish catholic protestant hindu buddhist sikh atheist gay lesbian bisexual transgender heterosexual \
    hispanic caucasian hiv diabetes diabetic schizophrenia pregnant イスラム教 キリスト教 糖尿病 うつ病 統合失調症";

/// Such as `active`, `en-GB`, `image/png`, `m.room.message`, `Admin::User` or `発送済み`.
static CODE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let word = r"[A-Za-z]{1,24}[0-9]{0,4}|[0-9]{1,4}[A-Za-z]{0,3}|[a-z]{1,2}[0-9][a-z]{1,2}|(?:curve|ed)25519";
    Regex::new(&format!(r"^[+\\-]?(?:{word})(?:(?:[ _./:+\\-]|::)(?:{word})){{0,7}}$|^[^\x00-\x7f]{{1,10}}$")).ok()
});

/// Such as `1/14/3`, or `0001000A` with four characters for each level.
static TREE_PATH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:0[0-9A-Z]{3})+$|^[./]?(?:[0-9]{1,9}[./])*[0-9]{0,9}$").ok());

/// Such as `9781074249385` or `TS-1001-BLU`.
static ARTICLE_NUMBER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(?:[A-Za-z]{1,4}[_-]?){0,3}[0-9][0-9-]*(?:[_-]?[A-Za-z]{1,4}[0-9]*){0,3}$").ok());

/// The form that every value must have, if the column's name asks for one.
pub(crate) fn own_form(column: &str) -> Option<&'static Regex> {
    match () {
        () if names::is_tree_path(column) => TREE_PATH.as_ref(),
        () if names::is_article_number(column) => ARTICLE_NUMBER.as_ref(),
        () => None,
    }
}

/// How many of a column's cells were read.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Those that are not blank, and how many different values they have.
    pub filled: u64,
    pub distinct: u64,
    /// Whether its numbers and dates are text too, as in a CSV file.
    pub is_untyped: bool,
    pub is_enum: bool,
    pub table: TableTraits,
}

/// What the names of a table and of its columns say about its rows.
#[derive(Clone, Copy)]
pub struct TableTraits {
    has_id: bool,
    is_users_own: bool,
    may_be_about_people: bool,
    is_clinical: bool,
}

impl TableTraits {
    pub fn of(table: &str, columns: &[&str]) -> TableTraits {
        TableTraits {
            has_id: columns.iter().any(|it| it.eq_ignore_ascii_case("id")),
            is_users_own: names::is_users_own(table, columns),
            may_be_about_people: names::may_be_about_people(table, columns),
            is_clinical: names::is_clinical(table, columns),
        }
    }
}

impl Finding {
    pub fn unproven(reason: impl Into<String>) -> Finding {
        Finding { kind: Kind::Unknown, confidence: UNPROVEN, reason: reason.into() }
    }
}

/// `None` if its type or its values show that it is harmless.
pub fn doubt(subject: &Subject, counts: Counts) -> Option<Finding> {
    if names::is_coordinate(subject) && *subject.ty != Type::Boolean {
        return Some(Finding {
            kind: Kind::Location,
            ..Finding::unproven("its name suggests coordinates, which may be people's")
        });
    }
    if names::is_private_postal_code(subject) && *subject.ty != Type::Boolean {
        return Some(Finding {
            kind: Kind::PostalCode,
            ..Finding::unproven("its name suggests postal codes, which may be people's")
        });
    }
    let has_uuids = has_uuids(subject);
    // Where rows have an `id`, such a column is for links, and whoever has the link may get in.
    let is_second_key = counts.table.has_id && counts.filled > 0 && subject.column.to_lowercase().ends_with("uid");
    // Where each person has one, it is what another system calls them, even if other tables repeat it.
    let is_alias = counts.table.has_id
        && subject.is_among_people
        && counts.distinct * 10 >= counts.filled * 9
        && names::is_outside_key(subject.column);
    let reason = match subject.ty.element() {
        _ if has_uuids && is_alias && counts.filled > 0 => "its UUIDs may be people's IDs in another system",
        _ if has_uuids && (!names::is_plain_key(subject) || is_second_key) => {
            "its UUIDs may be secrets, and no mere keys"
        }
        Type::Integer { .. } | Type::Decimal(_) if holds_long_numbers(subject, counts) => {
            "its numbers are as long as phone numbers"
        }
        _ if counts.is_enum => return None,
        Type::Other(name) if PLAIN_TYPES.iter().any(|it| name.starts_with(it) || name.ends_with(it)) => return None,
        Type::Json | Type::Other(_) => "its values are documents or records, and may hold anything",
        Type::Text { .. } if subject.values.is_empty() => "it has no value to judge it by",
        Type::Text { .. } => return doubt_of_text(subject, counts),
        // SQLite lets such a column hold text.
        _ if counts.is_untyped && !subject.values.iter().all(|it| is_figure(it)) => {
            return doubt_of_text(subject, counts);
        }
        _ => return None,
    };
    Some(Finding::unproven(reason))
}

/// Whether it names the rows of a short list in plain words. That outweighs a mere guess from a bare `name`.
pub fn labels_a_list(subject: &Subject, counts: Counts) -> bool {
    matches!(subject.ty, Type::Text { .. })
        && !(counts.table.is_users_own || counts.table.may_be_about_people || counts.table.is_clinical)
        && counts.filled == subject.values.len() as u64
        && names::may_label_a_list(subject)
        && codes::are_plain_labels(subject.values)
        && !subject.values.iter().any(|it| is_trait(it))
}

fn doubt_of_text(subject: &Subject, counts: Counts) -> Option<Finding> {
    let is_list = matches!(subject.ty, Type::Array(_));
    let pieces = subject.values.iter().flat_map(|it| it.split(move |c| is_list && "{}[],\"".contains(c)));
    let values = Vec::from_iter(pieces.map(str::trim).filter(|it| !it.is_empty()));
    let all = |test: &dyn Fn(&str) -> bool| values.iter().all(|it| test(it));
    let (is_key, is_named_as_code) = (names::is_key(subject.column), names::is_code(subject.column));
    let is_small_set =
        counts.distinct <= MOST_CODES && (is_named_as_code || counts.filled >= REPEATS * counts.distinct);
    // Where numbers have a type of their own, a long one in a text is some other system's name for someone.
    let is_number = |it: &str| (counts.is_untyped || (is_key && it.len() <= 6)) && is_amount(it);
    // `On Hold` is a code beside `Open`. Beside `web` and `ios`, two such words are more likely someone's name.
    let may_have_capitals = is_named_as_code && !values.iter().any(|it| it.bytes().all(|it| it.is_ascii_lowercase()));
    let most_name_people = values.iter().filter(|it| crate::values::has_known_name(it)).count() * 2 > values.len();
    let is_plain = all(&|it| is_number(it) || is_flag(it) || is_moment(it) || is_uuid(it)) || all(&|it| it.len() == 1);
    let are_all_read = counts.distinct <= subject.values.len() as u64;
    // A label that a user has typed can be anything, so each must have been read.
    let is_typed = counts.table.is_users_own && names::is_label(subject.column);
    let is_listed = names::is_catalogue(subject)
        && (!is_typed || (are_all_read && all(&codes::is_familiar_phrase)))
        && all(&|it| it.chars().count() <= 120 && !it.starts_with(['{', '[']));
    let has_form = own_form(subject.column).is_some_and(|form| all(&|it| form.is_match(it)));
    let are_identifiers = (is_small_set || (are_all_read && !counts.table.may_be_about_people))
        && codes::are_identifiers(&values)
        && all(&|it| !is_trait(it));
    if !is_plain && counts.table.is_clinical && (is_listed || has_form) {
        return Some(Finding::unproven("it is in patients' records, and may tell of their health"));
    }
    if is_plain || is_listed || has_form || (are_identifiers && !counts.table.is_clinical) {
        return None;
    }
    let are_codes = is_small_set
        && (is_named_as_code || !most_name_people)
        && all(&|it| {
            (is_code(it, may_have_capitals)
                || is_list_of_codes(it)
                || (is_named_as_code && !it.contains(' ') && is_code(it, true)))
                && !is_trait(it)
        });
    if are_codes {
        let may_hide_name = codes::may_hide_name(subject, &values) || (is_typed && !all(&codes::is_familiar_phrase));
        return may_hide_name.then(|| Finding::unproven("one of its few values is an unknown word, and may be a name"));
    }
    let is_open = values.iter().any(|it| it.contains(' ') || !it.is_ascii());
    Some(Finding::unproven(if is_open { "it is open text" } else { "its values are not just a few plain codes" }))
}

/// Not times since 1970, nor an amount, nor one of the source's own keys.
fn holds_long_numbers(subject: &Subject, counts: Counts) -> bool {
    let is_long = |it: &&String| {
        (10..=12).contains(&it.len())
            && it.bytes().all(|it| it.is_ascii_digit())
            && !(it.len() == 10 && it.starts_with('1'))
    };
    subject.values.iter().filter(is_long).count() * 2 > subject.values.len()
        && counts.distinct >= REPEATS
        && !names::is_quantity(subject.column)
        && !names::is_plain_key(subject)
}

fn is_figure(value: &str) -> bool {
    value.parse::<f64>().is_ok() || is_plain_figure(value) || value.starts_with(r"\x")
}

/// It is no long number, which could be a phone's.
pub(crate) fn is_plain_figure(value: &str) -> bool {
    is_amount(value) || is_flag(value) || is_moment(value) || is_uuid(value)
}

/// A longer whole number, or one with a leading zero, names something. Times since 1970 are the exception.
fn is_amount(value: &str) -> bool {
    let plain =
        value.trim_start_matches(['-', '$', '¥', '￥', '€', '£']).trim_end_matches(['%', '円']).replace(',', "");
    let whole = plain.split('.').next().unwrap_or_default();
    let is_time = [10, 13].contains(&whole.len()) && whole.starts_with('1');
    plain.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && plain.parse::<f64>().is_ok()
        && (whole.len() <= 9 || is_time)
        && !(whole.len() > 1 && whole.starts_with('0'))
}

fn is_trait(value: &str) -> bool {
    value.split([' ', '_', '-']).any(|word| TRAITS.split_whitespace().any(|it| it.eq_ignore_ascii_case(word)))
}

fn is_flag(value: &str) -> bool {
    parse_as(value, &Type::Boolean, Conventions::default()).is_ok()
}

fn is_moment(value: &str) -> bool {
    let reads_as = |ty| {
        matches!(parse_as(value, ty, Conventions::default()), Ok(_) | Err(bokashi_mask::Unreadable::AmbiguousDate))
    };
    !value.bytes().all(|it| it.is_ascii_digit()) && (reads_as(&Type::TimestampTz) || reads_as(&Type::Time))
}

pub fn has_uuids(Subject { ty, values, .. }: &Subject) -> bool {
    *ty.element() == Type::Uuid || (!values.is_empty() && values.iter().all(|it| is_uuid(it)))
}

pub(crate) fn is_uuid(value: &str) -> bool {
    value.len() == 36 && parse_as(value, &Type::Uuid, Conventions::default()).is_ok()
}

/// Whether all its values are codes that the source's structure has, as names or in the quotes of a default or a CHECK.
pub fn is_spelt_out(values: &[String], spelt: &HashSet<&str>) -> bool {
    !values.is_empty() && values.iter().all(|it| spelt.contains(it.as_str()) && is_code(it, false))
}

/// A few people's names would make a small set too, so words with capitals need the column's name on their side.
fn is_code(value: &str, is_named_as_code: bool) -> bool {
    let is_capitalised = |word: &&str| word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
    let may_be_name =
        value.split([' ', '_', '.']).filter(is_capitalised).count() > 1 || crate::values::kind_of(value).is_some();
    CODE.as_ref().is_some_and(|it| it.is_match(value))
        && value.split(' ').count() <= 3
        && (is_named_as_code || !may_be_name)
}

/// Such as `en-GB,en` or `read_prefs write_api`.
fn is_list_of_codes(value: &str) -> bool {
    let is_joined = |word: &str| word.contains(['_', ':', '-']);
    let words = || value.split([' ', ',']);
    words().all(|it| it.starts_with(|c: char| c.is_ascii_lowercase()) && is_code(it, false))
        && (!value.contains(' ') || words().filter(|it| is_joined(it)).count() * 2 >= words().count())
}
