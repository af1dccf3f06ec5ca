//! Tells whether a column looks personal, from its name and some of its values. Internal to bokashi: not a stable interface.
#![doc(hidden)]

mod certain;
mod codes;
mod documents;
mod harmless;
mod keys;
mod masks;
mod names;
mod needles;
pub mod prose;
mod shapes;
mod sieve;
mod stand_ins;
mod values;

use bokashi_mask::Type;
pub use certain::Evidence;
pub use codes::{Strays, possible_names};
pub use harmless::{Counts, TableTraits, doubt, has_uuids, is_spelt_out, labels_a_list};
pub use keys::{plain_name, table_stems};
pub use masks::{Constraints, fits};
pub use names::{Trait, is_catalogue, is_frameworks_table, is_key, is_outside_key, records_migrations};
pub use needles::{Index, Nature, Needles};
pub use sieve::{Digester, Sieve, information};
pub use stand_ins::{NamePart, SourceTraits, is_japanese, is_prose, shared_ending};

/// A finding below this confidence is marked for review.
const SURE: u8 = 80;
const UNREAD: u8 = 50;
/// Characters. Samples are cut, and prose may mention anyone.
const LONG: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Name,
    Email,
    Phone,
    PostalCode,
    Address,
    BirthDate,
    IdNumber,
    CardNumber,
    BankAccount,
    IpAddress,
    Credential,
    Username,
    Location,
    Income,
    Sensitive,
    FreeText,
    /// Nothing shows that it is personal, and nothing that it is harmless.
    Unknown,
}

pub struct Subject<'a> {
    pub table: &'a str,
    pub column: &'a str,
    pub ty: &'a Type,
    /// None is NULL or blank.
    pub values: &'a [String],
    /// Whether the table's other columns are about a person.
    pub is_among_people: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    /// In percent: a rank, and no probability.
    pub confidence: u8,
    /// It never holds a value.
    pub reason: String,
}

impl Finding {
    pub fn is_sure(&self) -> bool {
        self.confidence >= SURE
    }

    /// Whether its table is thereby about people.
    pub fn is_of_a_person(&self) -> bool {
        self.is_sure() && [Kind::Email, Kind::BirthDate, Kind::Name].contains(&self.kind)
    }

    /// For a column of which only some values hold something of this kind.
    pub fn among_others(kind: Kind) -> Finding {
        Finding { kind: Kind::FreeText, confidence: SURE, reason: format!("some of its values hold {}", kind.plural()) }
    }
}

impl Kind {
    /// The name of its tag, and what it is in words.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Kind::Name => ("name", "people's names"),
            Kind::Email => ("email", "email addresses"),
            Kind::Phone => ("phone", "phone numbers"),
            Kind::PostalCode => ("postal_code", "postal codes"),
            Kind::Address => ("address", "addresses"),
            Kind::BirthDate => ("birth_date", "birth dates"),
            Kind::IdNumber => ("id_number", "personal ID numbers"),
            Kind::CardNumber => ("card_number", "card numbers"),
            Kind::BankAccount => ("bank_account", "bank accounts"),
            Kind::IpAddress => ("ip_address", "IP or device addresses"),
            Kind::Credential => ("credential", "credentials"),
            Kind::Username => ("username", "user names"),
            Kind::Location => ("location", "coordinates"),
            Kind::Income => ("income", "incomes"),
            Kind::Sensitive => ("sensitive", "personal traits"),
            Kind::FreeText => ("free_text", "free text"),
            Kind::Unknown => ("unknown", "values of an unknown kind"),
        }
    }

    pub fn names_people(self) -> bool {
        [Kind::Name, Kind::Username].contains(&self)
    }

    pub fn plural(self) -> &'static str {
        self.words().1
    }

    pub fn tag(self) -> &'static str {
        self.words().0
    }
}

/// What a name says by itself, as that of a tag or a header does.
pub fn kind_named(name: &str) -> Option<Kind> {
    assess(&Subject { table: "", column: name, ty: &Type::TEXT, values: &[], is_among_people: true }).map(|it| it.kind)
}

/// What a key inside JSON says. A bare `name` could be anything's.
fn kind_keyed(key: &str) -> Option<Kind> {
    let subject = Subject { table: "", column: key, ty: &Type::TEXT, values: &[], is_among_people: false };
    kind_named(key).filter(|kind| *kind != Kind::Name || assess(&subject).is_some_and(|it| it.is_sure()))
}

/// Whether what was taken for a file's header is a row of data, or a title above the header.
pub fn is_no_header(names_and_first_values: &[(&str, &str)]) -> bool {
    let pairs = || names_and_first_values.iter();
    let is_value = |(name, first): &(&str, &str)| {
        // カナ is someone's name, and far more often a column's.
        let is_a_persons = || values::kind_of(first) == Some(Kind::Name) && kind_named(name).is_none();
        values::kind_of(name).is_some_and(|kind| kind != Kind::Name || is_a_persons())
    };
    let is_name =
        |text: &str| kind_named(text).is_some() && values::kind_of(text).is_none() && text.chars().count() < 30;
    let names_below = pairs().filter(|(_, first)| is_name(first)).count();
    // Cells that span several columns leave most without a name, and the real names are the first values.
    let unnamed = pairs().zip(1..).filter(|((name, _), position)| *name == format!("column{position}")).count();
    let is_word = |text: &str| text.starts_with(char::is_alphabetic) && values::kind_of(text).is_none();
    let is_grouping = unnamed >= pairs().len().div_ceil(2).max(2) && pairs().all(|(_, first)| is_word(first));
    let has_date_or_phone = pairs().any(|(name, _)| name.matches(char::is_numeric).count() >= 6);
    let telling = if has_date_or_phone { 1 } else { pairs().len().div_ceil(3).max(2) };
    pairs().any(is_value) || is_grouping || (names_below >= telling && !pairs().any(|(name, _)| is_name(name)))
}

/// Compiles the rules, which takes a noticeable part of a quick job unless it is done beside other work.
pub fn prepare_rules() {
    values::kind_of("");
    kind_named("customer_name");
}

/// Whether the values alone are surely personal.
pub fn are_personal(values: &[String]) -> bool {
    let subject = Subject { table: "", column: "", ty: &Type::TEXT, values, is_among_people: false };
    values::assess(&subject).is_some_and(|it| it.is_sure())
}

/// Whether there is an email address in the text.
pub fn holds_address(text: &str) -> bool {
    (text.contains(['@', '＠']) || text.contains("%40")) && values::holds(Kind::Email, text)
}

/// Each column's finding, from its name, type and values.
pub fn assess_table<'a>(
    table: &str,
    columns: impl Iterator<Item = (&'a str, &'a Type, &'a [String])> + Clone,
) -> Vec<Option<Finding>> {
    let subject = |(column, ty, values), is_among_people| Subject { table, column, ty, values, is_among_people };
    let found = Vec::from_iter(columns.clone().map(|column| assess(&subject(column, false))));
    let is_of_people = found.iter().flatten().any(Finding::is_of_a_person);
    let again = |(found, column): (Option<Finding>, _)| match is_of_people {
        true => found.filter(Finding::is_sure).or_else(|| assess(&subject(column, true))),
        false => found,
    };
    let found = Vec::from_iter(found.into_iter().zip(columns.clone()).map(again));
    let kinds = Vec::from_iter(
        found.iter().zip(columns.clone()).filter_map(|(it, (name, ..))| Some((name, it.as_ref()?.kind))),
    );
    let or_area =
        |(found, column): (Option<Finding>, _)| found.or_else(|| names::area_beside(&subject(column, false), &kinds));
    found.into_iter().zip(columns).map(or_area).collect()
}

fn assess(subject: &Subject) -> Option<Finding> {
    if *subject.ty == Type::Boolean {
        return names::assess_flag(subject);
    }
    let by_name = names::assess(subject).filter(|it| values::could_be(it.kind, subject));
    let by_name = by_name.or_else(|| names::assess_flag(subject));
    match (by_name, values::assess(subject)) {
        (Some(name), Some(values)) if name.kind == values.kind => Some(Finding {
            confidence: (name.confidence.max(values.confidence) + 10).clamp(SURE, 99),
            reason: format!("{}, and {}", name.reason, values.reason),
            ..name
        }),
        // Where the values only hold something among other text, the name says more.
        (Some(name), Some(values)) if name.is_sure() && values.kind == Kind::FreeText => Some(name),
        (name, values) => name.into_iter().chain(values).max_by_key(|it| it.confidence).or_else(|| opaque(subject)),
    }
}

/// What cannot be judged must not pass for harmless.
fn opaque(Subject { ty, values, .. }: &Subject) -> Option<Finding> {
    let name = ty.to_string().to_lowercase();
    let is_or_holds =
        |types: &[&str]| name.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| types.contains(&it));
    let (kind, reason) = if is_or_holds(&["binary", "varbinary"]) || values.iter().any(|it| spells_bytes(it)) {
        (Kind::FreeText, "its values are binary, and may hold anything")
    } else if is_or_holds(&["geometry", "geography", "point"]) {
        (Kind::Location, "its values are places, which may be people's")
    } else if values.iter().any(|it| it.chars().count() > LONG) {
        (Kind::FreeText, "its values are long, and may hold anything")
    } else {
        return None;
    };
    Some(Finding { kind, confidence: UNREAD, reason: reason.into() })
}

/// Whether it has bytes as an export writes them, by themselves or inside JSON.
fn spells_bytes(text: &str) -> bool {
    text.split(r"\x").skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 8)
}
