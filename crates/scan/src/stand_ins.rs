//! The masks that give a copy values on which an application can run.

use bokashi_mask::{JsonPath, Mask, Type};

use crate::documents::Paths;
use crate::{Kind, Subject};

/// So many different values with one ending show that it is no one's own.
const FEWEST_ENDINGS: usize = 10;

const PARTS_OF_ADDRESSES: [&str; 8] = ["city", "town", "building", "country", "state", "province", "region", "county"];

/// What holds for all of a source.
pub struct SourceTraits {
    pub is_in_japan: bool,
    /// What all its accounts' names end with, such as `:example.com`. It may be empty.
    pub ending: String,
}

/// The server's name, if all the values are of the form `@name:server`.
pub fn shared_ending(values: &[String]) -> Option<&str> {
    let first = values.first().filter(|it| values.len() >= FEWEST_ENDINGS && it.starts_with('@'))?;
    let ending = &first[first.find(':')?..];
    values.iter().all(|it| it.ends_with(ending)).then_some(ending)
}

#[derive(Clone, Copy, PartialEq)]
pub enum NamePart {
    Given,
    Family,
}

impl NamePart {
    /// What a column of people's names holds, by its own name.
    pub fn of(column: &str) -> Option<NamePart> {
        let name = column.to_lowercase();
        let is_called =
            |within: &[&str], whole: [&str; 2]| within.iter().any(|it| name.contains(it)) || whole.contains(&&*name);
        let given = is_called(&["first", "given", "middle", "fore", "fname"], ["名", "mei"]).then_some(NamePart::Given);
        given.or(is_called(&["last", "family", "surname", "maiden", "lname", "苗字"], ["姓", "sei"])
            .then_some(NamePart::Family))
    }
}

pub fn is_japanese(text: &str) -> bool {
    text.contains(|c| matches!(c, '\u{3041}'..='\u{30ff}' | '\u{4e00}'..='\u{9fff}' | '\u{ff66}'..='\u{ff9d}'))
}

impl Kind {
    /// The best come first.
    pub fn stand_ins(self, subject: &Subject, is_key: bool, traits: &SourceTraits) -> Vec<Mask> {
        let (is_in_japan, scramble) =
            (traits.is_in_japan, || Mask::Scramble { first: 0, last: 0, ending: traits.ending.clone() });
        let (values, name) = (subject.values, subject.column.to_lowercase());
        let all = |test: &dyn Fn(&str) -> bool| !values.is_empty() && values.iter().all(|it| test(it));
        let most = |test: &dyn Fn(&str) -> bool| values.iter().filter(|it| test(it)).count() * 2 > values.len();
        let is_called = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let has_language =
            !values.is_empty() && [Kind::Name, Kind::Address, Kind::FreeText, Kind::Unknown].contains(&self);
        let language = if (has_language && most(&is_japanese)) || (!has_language && is_in_japan) { "ja" } else { "en" };
        let is_in = |range: std::ops::RangeInclusive<char>| {
            most(&|it| it.chars().all(|c| range.contains(&c) || " 　ー".contains(c)))
        };
        let fake = match self {
            _ if *subject.ty.element() == Type::Json
                || (!matches!(subject.ty, Type::Array(_)) && all(&is_document)) =>
            {
                // A scrambled address could be a stranger's, and would not be its owner's fake.
                let fake = Mask::Fake { kind: format!("{}.email", if is_in_japan { "ja" } else { "en" }), by: None };
                let Paths { addresses, keys } = Paths::of(values);
                let scrambled = ["$".into()].into_iter().chain(keys).map(|path| (path, scramble()));
                let paths = scrambled.chain(addresses.into_iter().map(|path| (path, fake.clone())));
                let paths = paths.filter_map(|(path, mask)| Some((JsonPath::parse(&path)?, mask))).collect();
                return vec![Mask::Json { paths, keep_rest: false }];
            }
            // Bytes can be many, so they are scrambled only where a key or a CHECK needs it.
            _ if *subject.ty.element() == Type::Binary => {
                let [_, usual] = self.usual_masks();
                let scramble = Mask::Scramble { first: 0, last: 0, ending: String::new() };
                return if is_key { vec![scramble] } else { vec![usual, Mask::Redact, scramble] };
            }
            Kind::Credential | Kind::Location | Kind::Income | Kind::Sensitive if !is_key => {
                return vec![Mask::Nullify, scramble()];
            }
            _ if matches!(subject.ty.element(), Type::Integer { .. }) && self != Kind::BirthDate => {
                return vec![Mask::Permute];
            }
            _ if all(&|it| it.starts_with("http://") || it.starts_with("https://")) => "url",
            // An application tells a file's type by its extension.
            _ if self != Kind::Email && all(&is_file_name) => {
                return vec![Mask::Scramble { first: 0, last: 4, ending: String::new() }, scramble()];
            }
            Kind::Name if is_in('ァ'..='ヶ') => "name_kana",
            Kind::Name if is_in('ぁ'..='ゖ') => "name_hira",
            Kind::Name if NamePart::of(&name) == Some(NamePart::Given) => "given_name",
            Kind::Name if NamePart::of(&name) == Some(NamePart::Family) => "family_name",
            Kind::Name => "name",
            Kind::Email => "email",
            // An application that stores the country's code needs it. No one has these numbers.
            Kind::Phone if most(&|it| it.starts_with('+')) => {
                let template =
                    if most(&|it| it.starts_with("+81")) { "+81900{digits:7}" } else { "+120255501{digits:2}" };
                return vec![
                    Mask::Template(template.into()),
                    Mask::Scramble { first: 3, last: 0, ending: String::new() },
                ];
            }
            Kind::Phone if is_called(&["mobile", "cell", "携帯"]) => "mobile",
            Kind::Phone => "phone",
            Kind::PostalCode => "postal_code",
            Kind::Address
                if is_called(&["addr", "street", "住所"]) && !is_called(&PARTS_OF_ADDRESSES)
                    || most(&|it| it.contains(char::is_numeric)) =>
            {
                "address"
            }
            // A scrambled date is no date.
            Kind::BirthDate if !is_key && !all(&|it| is_number(it.trim_start_matches('-'))) => {
                return vec![Mask::Fake { kind: format!("{language}.birth_date"), by: None }];
            }
            Kind::BirthDate => "birth_date",
            Kind::CardNumber => "card_number",
            Kind::IdNumber if language == "ja" && all(&|it| it.len() == 12) => "my_number",
            Kind::IpAddress
                if values.is_empty()
                    || most(&|it| it.split('/').next().is_some_and(|it| it.parse::<std::net::IpAddr>().is_ok())) =>
            {
                "ip"
            }
            Kind::Username
                if all(&|it| it.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))) && !most(&is_number) =>
            {
                "username"
            }
            Kind::FreeText | Kind::Unknown if most(&is_prose) => "text",
            _ => return vec![scramble()],
        };
        vec![Mask::Fake { kind: format!("{language}.{fake}"), by: None }, scramble()]
    }

    /// Whether a tag with this mask can go by the kind's own name.
    pub fn is_typical(self, mask: &Mask) -> bool {
        match (self, mask) {
            (Kind::IpAddress, Mask::Fake { kind, .. }) => kind.ends_with(".ip"),
            (Kind::FreeText, Mask::Fake { kind, .. }) => kind.ends_with(".text"),
            (_, Mask::Fake { kind, .. }) => kind.split('.').next_back() == Some(self.tag()),
            (Kind::Unknown | Kind::IdNumber | Kind::BankAccount, Mask::Scramble { last, .. }) => *last == 0,
            _ => *mask == self.usual_masks()[1],
        }
    }
}

fn is_file_name(value: &str) -> bool {
    let extensions =
        "csv doc docx gif gpx heic jpeg jpg mov mp3 mp4 pdf png ppt pptx svg tiff txt wav webp xls xlsx xml zip";
    value.rsplit_once('.').is_some_and(|(_, own)| extensions.split(' ').any(|it| own.eq_ignore_ascii_case(it)))
}

fn is_number(value: &str) -> bool {
    value.bytes().all(|it| it.is_ascii_digit())
}

pub fn is_prose(value: &str) -> bool {
    value.split_whitespace().nth(3).is_some() || (is_japanese(value) && value.chars().count() > 12)
}

/// A long value was cut as it was sampled.
fn is_document(value: &str) -> bool {
    value.starts_with(['{', '[']) && (value.len() > crate::LONG || parse_as_json(value))
}

fn parse_as_json(value: &str) -> bool {
    bokashi_mask::parse_as(value, &Type::Json, bokashi_mask::Conventions::default()).is_ok()
}
