//! What a column's name says, in English, Japanese or romaji.
//!
//! A name is read as a noun phrase. Its last telling word is the head, the words before it say whose it is, and those
//! after it may make it a mere fact about the head: `customer_email_verified_at`.

mod harmless;
mod owners;
mod rules;
#[cfg(test)]
mod tests;
mod traits;
mod words;

use std::cmp::Reverse;
use std::sync::LazyLock;

use bokashi_mask::Type;
pub(crate) use harmless::{
    is_article_number, is_clinical, is_code, is_coordinate, is_geographic, is_label, is_of_things, is_plain_key,
    is_private_postal_code, is_published, is_quantity, is_tree_path, is_users_own, lists_places, may_be_about_people,
    may_label_a_list,
};
pub use harmless::{is_catalogue, is_frameworks_table, is_key, is_outside_key, records_migrations};
use owners::{Owner, Qualifier};
use regex_automata::meta::{BuildError, Regex};
use rules::Weight::{self, *};
pub use traits::Trait;
use words::{phrases, regex, words};

use crate::Kind::{self, *};
use crate::{Finding, Subject};

const DOUBTFUL: u8 = 60;

/// Last words that say only how the same thing is written, or which of several it is.
const FORMS: &str = r"( (value|text|string|str|raw|json|list|full|formatted|normali[sz]ed|canonical|original|lower|upper|hash|hashed|digest|md|sha|encrypted|enc|ciphertext|masked|kana|kanji|romaji|en|ja|jp|home|work|primary|secondary|alt|other|old|new|one|two|c))+$|(カナ|かな|フリガナ|ふりがな|漢字)$";
/// Words before the head that make the column a flag, a count or a setting.
const ABOUT_BEFORE: &str = r"\b(is|has|can|should|requires?|accepts?|allows?|enable|disable|show|hide|opt ?(in|out)|do not|(number|count) of)\b|\b(num|verified) $|^(use|provide|valid|num|n|only|total|max|min|send|receive|include|notify (by|via|on)) ";
/// Words after the head that make the column a fact about it.
const ABOUT_AFTER: &str = r"\b(ids?|uuid|sid|fk|types?|kind|status|state|flag|flg|kbn|kubun|count|cnt|total|amount|fee|price|cost|rate|limit|balance|score|date|time|timestamp|ts|verified|verification|validated|confirmed|enabled|disabled|allowed|required|valid|invalid|sent|needs|cleared|opt|opted|optin|optout|consent|format|length|label|template|subject|domain|provider|version|check|checked|match|matched|method|source|preferences?|frequency|attempts|changed|created|updated|expiry|expires|expiration|policy|settings?|notifications?|visibility|visible|size|width|height|model|brand|color|url|permission|disclosure|exempt)\b|\b(at|on|in|out|default)$|(フラグ|区分|種別|有無|可否|回数|件数|日時|更新日|変更日|確認|配信|件名|コード|ステータス|期限|設定|通知|料金|手数料|認証済み?|id)$";
/// Phrases in which a telling word means something else.
const IDIOMS: &str = "(last|first|previous|failed|latest) login$|(page|pagination|sync|continuation|input|output|prompt|completion) tokens?|e?mail client|zip file|credit notes?|(item|line|rate)s? tax id|race condition|case sensitive|send e?mail$|(invalid|missing) (addresses|emails)$|phone numbers? category|(product|font|model) family name|custom (field|attribute)s? name$|default home page|(max|min|cache) age|(order|sort|group|sorted|ordered|grouped|powered) by$";
/// Words that make what follows a part of an address.
const POSTAL_WORDS: [&str; 12] = [
    "address",
    "addresses",
    "addr",
    "bill",
    "billing",
    "ship",
    "shipping",
    "mailing",
    "postal",
    "home",
    "location",
    "geo",
];

const BOOKS: [&str; 4] = ["gl", "ledger", "journal", "journals"];
const AREAS: [&str; 8] = ["city", "town", "state", "province", "region", "county", "country", "location"];

struct Rule {
    kind: Kind,
    weight: Weight,
    regex: Regex,
    needs_table: bool,
}

struct Patterns {
    rules: Vec<Rule>,
    by_table: Vec<(Regex, Regex, Kind)>,
    forms: Regex,
    about_before: Regex,
    about_after: Regex,
    idioms: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, Box<BuildError>>> = LazyLock::new(|| {
    let rules = rules::ANYWHERE.iter().map(|it| (it, false)).chain(rules::IN_A_TABLE.iter().map(|it| (it, true)));
    let rules = rules.map(|(&(kind, weight, latin, japanese), needs_table)| {
        Ok(Rule { kind, weight, regex: regex(&phrases(latin, japanese))?, needs_table })
    });
    let by_table = rules::BY_TABLE.into_iter().map(|(table, column, kind)| Ok((regex(table)?, regex(column)?, kind)));
    Ok(Patterns {
        rules: rules.collect::<Result<_, Box<BuildError>>>()?,
        by_table: by_table.collect::<Result<_, Box<BuildError>>>()?,
        forms: regex(FORMS)?,
        about_before: regex(ABOUT_BEFORE)?,
        about_after: regex(ABOUT_AFTER)?,
        idioms: regex(&phrases(IDIOMS, ""))?,
    })
});

/// One way to read a name: a rule's words as its head, with the words around them.
struct Reading<'a> {
    rule: &'a Rule,
    before: &'a str,
    after: &'a str,
}

impl Patterns {
    /// The likeliest first: the head that ends last, and of those the longest.
    fn readings<'a>(&'a self, column: &'a str, has_table: bool) -> Vec<Reading<'a>> {
        let core = &column[..self.forms.find(column).map_or(column.len(), |it| it.start())];
        let idiom = self.idioms.find(column).map_or(0..0, |it| it.range());
        let rules = self.rules.iter().filter(|rule| has_table || !rule.needs_table);
        let heads = rules.flat_map(|rule| [column, core].map(|text| Some((rule, rule.regex.find_iter(text).last()?))));
        let mut heads = Vec::from_iter(heads.flatten().filter(|(_, head)| !idiom.contains(&head.start())));
        heads.sort_by_key(|(_, head)| (Reverse(head.end().min(core.len())), head.start(), Reverse(head.end())));
        let readings = heads.into_iter().map(|(rule, head)| Reading {
            rule,
            before: &column[..head.start()],
            after: core.get(head.end()..).unwrap_or_default().trim(),
        });
        let is_about = |it: &Reading| self.about_before.is_match(it.before) || self.about_after.is_match(it.after);
        readings.filter(|it| it.rule.weight == EvenAsFlag || !is_about(it)).collect()
    }
}

impl Reading<'_> {
    /// The words that say whose it is. They come last in `name_of_school`.
    fn possessor(&self) -> String {
        owners::without_wrappers(self.after.strip_prefix("of ").unwrap_or(self.before))
    }

    fn is_of_people(&self, table: &str, subject: &Subject) -> Option<bool> {
        let by_table = || owners::is_of_people(table).or(subject.is_among_people.then_some(true));
        let possessor = self.possessor();
        let by_any_word = owners::is_of_people(&possessor).or_else(by_table);
        let is_record = owners::head(&possessor).or_else(|| owners::head(table)) == Some(Owner::Record);
        if (self.rule.kind, self.rule.weight) != (Name, OfPeople) {
            let is_a_place = [Address, Location].contains(&self.rule.kind) && self.rule.weight != OfPeople;
            return by_any_word.or((is_a_place && is_record).then_some(true));
        }
        // Everything has a name, so only the nearest noun makes it sure: `customer_widget_name` may be a widget's.
        match owners::qualifier(&possessor) {
            Qualifier::Known(owner) => Some(owner == Owner::Person),
            Qualifier::Absent if is_record && !subject.is_among_people => Some(false),
            Qualifier::Absent => by_table(),
            Qualifier::AgentNoun if by_any_word == Some(true) || subject.is_among_people => None,
            Qualifier::Unknown if owners::head(&possessor) == Some(Owner::Person) => None,
            // Japanese has no suffix that marks every person, and a tag has no table to go by.
            Qualifier::Unknown if by_any_word == Some(true) && (table.is_empty() || !possessor.is_ascii()) => None,
            Qualifier::AgentNoun | Qualifier::Unknown => Some(false),
        }
    }

    /// Whether the nearest noun, or else the table's, is a word for a person.
    fn is_a_persons_own(&self, table: &str) -> bool {
        match owners::qualifier(&self.possessor()) {
            Qualifier::Known(owner) => owner == Owner::Person,
            Qualifier::Absent => owners::head(table) == Some(Owner::Person),
            Qualifier::AgentNoun | Qualifier::Unknown => false,
        }
    }

    /// Whether an area is where someone lives. Outside an address, a `state` is as often a status.
    fn is_a_home(&self, column: &str, is_of_people: Option<bool>) -> bool {
        let is_postal = self.before.split(' ').any(|word| POSTAL_WORDS.contains(&word));
        is_of_people.unwrap_or(is_postal) && (is_postal || !column.ends_with("state"))
    }

    fn finding(&self, column: &str, table: &str, subject: &Subject) -> Option<Finding> {
        let Rule { kind, weight, .. } = *self.rule;
        let is_a_things = || match owners::qualifier(&self.possessor()) {
            Qualifier::Known(owner) => owner == Owner::Thing,
            Qualifier::Absent => {
                owners::is_of_people(table) == Some(false)
                    && !owners::mentions_people(table)
                    && !subject.is_among_people
                    && column.starts_with("full")
            }
            Qualifier::AgentNoun | Qualifier::Unknown => false,
        };
        let (confidence, context) = match (weight, self.is_of_people(table, subject)) {
            (SureUnlessQualified, _) if is_a_things() => return None,
            (Sure | SureUnlessQualified, _) => (90, ""),
            (OfPeople, Some(true)) => (85, ", beside a person's"),
            (OfPeople, None) if kind != Name => (80, ""),
            (OfPeople, Some(false)) if [Email, Phone].contains(&kind) => (55, ", though perhaps a business's"),
            (OfPeople, None) | (Doubtful, _) | (PerhapsOfPeople, Some(true)) => (DOUBTFUL, ""),
            (NotOfThings | EvenAsFlag, None | Some(true)) => (DOUBTFUL, ""),
            (NotOfThings, _) if kind == Sensitive && subject.is_among_people => (DOUBTFUL, ""),
            (EvenAsFlag, _) if subject.is_among_people || owners::mentions_people(table) => (DOUBTFUL, ""),
            (UnlessSerial, _) if !holds_serials(subject) => (DOUBTFUL, ""),
            (UnlessKey, _) if !holds_serials(subject) && !crate::has_uuids(subject) => (DOUBTFUL, ""),
            (OfPeopleOnly, _) if self.is_a_persons_own(table) => (DOUBTFUL, ""),
            (Area, is_of_people) if is_unread(subject) && self.is_a_home(column, is_of_people) => (DOUBTFUL, ""),
            _ => return None,
        };
        // An unknown word after the head may be the real head, as in `email_marketing` and `address_company`.
        let is_head = self.after.is_empty() || !self.after.is_ascii() || self.after.starts_with("of ");
        let confidence = match (kind, owners::head(self.after)) {
            _ if is_head || table.is_empty() => confidence,
            (Credential, _) | (_, Some(Owner::Person)) => confidence,
            (Email, _) | (Address | Name | FreeText | Sensitive, Some(_)) => return None,
            _ => confidence.min(DOUBTFUL),
        };
        Some(suggestion(kind, confidence, context))
    }
}

/// A town or an area whose values are unknown is someone's where the table has the rest of their address, or their IP address.
pub(crate) fn area_beside(subject: &Subject, others: &[(&str, Kind)]) -> Option<Finding> {
    let column = words(subject.column);
    let column = [" code", " name"].iter().find_map(|it| column.strip_suffix(it)).unwrap_or(&column);
    let (whose, head) = column.rsplit_once(' ').unwrap_or(("", column));
    let is_of_it = |(other, kind): &(&str, Kind)| match kind {
        // A bare `state` beside `customer_zip` is the row's status.
        Address | PostalCode if column == "state" && owners::is_someones(&words(other)) => false,
        Address | PostalCode => {
            words(other).starts_with(whose) && (!whose.is_empty() || words(other).split(' ').count() <= 2)
        }
        IpAddress => whose.is_empty() && head != "state",
        _ => false,
    };
    (AREAS.contains(&head) && is_unread(subject) && others.iter().any(is_of_it))
        .then(|| suggestion(Address, DOUBTFUL, ", beside a person's"))
}

fn suggestion(kind: Kind, confidence: u8, context: &str) -> Finding {
    Finding { kind, confidence, reason: format!("its name suggests {}{context}", kind.plural()) }
}

fn is_unread(subject: &Subject) -> bool {
    subject.values.is_empty() && matches!(subject.ty, Type::Text { .. })
}

fn holds_serials(Subject { ty, values, .. }: &Subject) -> bool {
    let is_serial = |value: &String| value.len() <= 9 && value.parse::<u32>().is_ok() && !value.starts_with('0');
    let is_number = matches!(ty.element(), Type::Integer { .. } | Type::Decimal(_));
    (is_number || !values.is_empty()) && values.iter().all(|it| it == "0" || is_serial(it))
}

/// A mere yes or no, or a date, can tell of someone's health, origin or record.
pub(crate) fn assess_flag(subject: &Subject) -> Option<Finding> {
    let (table, column) = (words(subject.table), words(subject.column));
    let readings = PATTERNS.as_ref().ok()?.readings(&column, !table.is_empty());
    readings.iter().filter(|it| it.rule.weight == EvenAsFlag).find_map(|it| it.finding(&column, &table, subject))
}

pub(crate) fn assess(subject: &Subject) -> Option<Finding> {
    let patterns = PATTERNS.as_ref().ok()?;
    let (table, column) = (words(subject.table), words(subject.column));
    if let Some((.., kind)) = patterns.by_table.iter().find(|it| it.0.is_match(&table) && it.1.is_match(&column)) {
        return Some(suggestion(*kind, DOUBTFUL, ", in this table"));
    }
    // In the books, an account is a heading, unless its numbers are long enough for a bank's.
    let are_short = !subject.values.is_empty() && subject.values.iter().all(|it| it.len() <= 6);
    let is_of_the_books = table.split(' ').any(|it| BOOKS.contains(&it)) && (are_short || is_unread(subject));
    if is_of_the_books && ["account name", "account no", "account number"].contains(&&*column) {
        return None;
    }
    // In a table of addresses or names, such a column is what the table is of.
    let is_generic = ["value", "to", "from"].contains(&&*column);
    let is_list_of = |word: &&str| ["email", "name", "phone", "address"].iter().any(|it| word.starts_with(it));
    let column = table.split(' ').rfind(is_list_of).filter(|_| is_generic).unwrap_or(&column);
    let readings = patterns.readings(column, !table.is_empty());
    let findings = readings.iter().filter_map(|it| it.finding(column, &table, subject));
    // Other words for the same kind bear the head out, as in `reset_password_token`.
    findings.reduce(|head, it| if it.kind == head.kind && it.confidence > head.confidence { it } else { head })
}
