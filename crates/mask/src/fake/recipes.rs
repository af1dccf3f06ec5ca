//! Each kind's recipe. They are frozen, like every mask.

use super::Part::{self, Birthday, CheckDigit, Cut, Digits, IfAsLong, Number, Token, Word};
use super::words::{List, katakana};
use super::{Check, Draw, Recipe};

const IN_BOTH: [&str; 16] = [
    "name",
    "family_name",
    "given_name",
    "email",
    "phone",
    "mobile",
    "postal_code",
    "address",
    "company",
    "birth_date",
    "card_number",
    "username",
    "ip",
    "url",
    "file_name",
    "text",
];
const IN_JAPANESE: [&str; 3] = ["name_hira", "name_kana", "my_number"];

pub(super) const GIVEN: Draw = "given";
pub(super) const BIRTH: Draw = "birth";

pub fn kinds() -> Vec<String> {
    let japanese = IN_BOTH.iter().chain(&IN_JAPANESE).map(|kind| format!("ja.{kind}"));
    japanese.chain(IN_BOTH.iter().map(|kind| format!("en.{kind}"))).collect()
}

/// One for each sentence of a text.
const SENTENCES: [Draw; 6] = ["sentence1", "sentence2", "sentence3", "sentence4", "sentence5", "sentence6"];
/// After those, a long text goes on with paragraphs of so many sentences.
const PARAGRAPHS: [usize; 10] = [2, 2, 3, 4, 5, 6, 8, 10, 12, 16];

fn text(text: &'static str) -> Part {
    Part::Text(text.into())
}

/// It is no longer than the masked value, unless that is shorter than `start`.
fn prose(start: &'static str, list: List, space: &'static str) -> Vec<Part> {
    let sentences = SENTENCES.map(|draw| word(draw, list, 0));
    let mut stock = list.field(0).into_iter().cycle();
    let paragraphs = PARAGRAPHS.map(|count| Part::Text(Vec::from_iter(stock.by_ref().take(count)).join(space).into()));
    let mut length = text(start).longest();
    let further = sentences.into_iter().chain(paragraphs).map(|part| {
        length += text(space).longest() + part.longest();
        IfAsLong(length, (!space.is_empty()).then(|| text(space)).into_iter().chain([part]).collect())
    });
    [text(start)].into_iter().chain(further).collect()
}

/// The kinds that are the same in every language.
fn technical(kind: &str) -> Option<Vec<Part>> {
    Some(match kind {
        // 198.18.0.0/15 is kept for tests.
        "ip" => vec![
            text("198."),
            Number("net", 18, 2),
            text("."),
            Number("subnet", 0, 256),
            text("."),
            Number("host", 1, 254),
        ],
        "url" => vec![text("https://"), word("domain", List::Domain, 0), text("/"), Token(16)],
        "file_name" => vec![text("file_"), Token(16), text(".pdf")],
        _ => return None,
    })
}

fn username(family: Part) -> Vec<Part> {
    vec![Cut(7, vec![family]), text("_"), Token(16)]
}

fn word(draw: Draw, list: List, field: usize) -> Part {
    Word(draw, list.field(field))
}

fn respelt(draw: Draw, list: List, field: usize, spell: fn(&str) -> String) -> Part {
    Word(draw, list.field(field).iter().map(|word| spell(word)).collect())
}

fn email(family: Part) -> Vec<Part> {
    vec![family, text("."), Token(16), text("@"), word("domain", List::Domain, 0)]
}

/// The issuers' numbers are those of card networks' test cards. `offset` is their part of the Luhn sum.
fn card(issuer: &'static str, offset: u64) -> Vec<Part> {
    let check = Check { weights: &[2, 1, 2, 1, 2, 1, 2, 1, 2], adds_carry: true, offset, table: "0987654321" };
    vec![text(issuer), Digits("card", 9), CheckDigit("card", check)]
}

impl Recipe {
    pub fn of(kind: &str) -> Option<Recipe> {
        let (language, name) = kind.split_once('.')?;
        let parts = match language {
            "ja" => japanese(name)?,
            "en" => english(name)?,
            _ => return None,
        };
        Some(Recipe {
            parts,
            is_prose: (name.contains("name") && !["username", "file_name"].contains(&name))
                || ["address", "company", "text"].contains(&name),
        })
    }
}

fn japanese(kind: &str) -> Option<Vec<Part>> {
    let (family, given) = (|field| word("family", List::JaFamily, field), |field| word(GIVEN, List::JaGiven, field));
    let place = |field| word("place", List::JaPlace, field);
    Some(match kind {
        "name" => vec![family(0), text(" "), given(0)],
        "name_hira" => vec![family(1), text(" "), given(1)],
        "name_kana" => {
            vec![respelt("family", List::JaFamily, 1, katakana), text(" "), respelt(GIVEN, List::JaGiven, 1, katakana)]
        }
        "family_name" => vec![family(0)],
        "given_name" => vec![given(0)],
        "email" => email(family(2)),
        // No exchange starts with 0, so these ring nobody.
        "phone" => vec![Cut(7, vec![place(2), text("-0"), Digits("exchange", 3)]), text("-"), Digits("line", 4)],
        "mobile" => {
            vec![word("carrier", List::JaMobile, 0), text("-0"), Digits("block", 3), text("-"), Digits("handset", 4)]
        }
        "postal_code" => vec![place(0)],
        "address" => {
            vec![place(1), Number("chome", 1, 5), text("-"), Number("ban", 51, 49), text("-"), Number("go", 1, 30)]
        }
        "company" => vec![text("株式会社"), word("founder", List::JaFamily, 0), word("trade", List::JaTrade, 0)],
        "birth_date" => vec![Birthday(BIRTH)],
        "card_number" => card("353011", 20),
        "my_number" => {
            let weights = &[2, 3, 4, 5, 6, 7, 2, 3, 4, 5, 6];
            let check = Check { weights, adds_carry: false, offset: 0, table: "00987654321" };
            vec![Digits("my_number", 11), CheckDigit("my_number", check)]
        }
        "username" => username(family(2)),
        "text" => prose("見本。", List::JaSentence, ""),
        _ => return technical(kind),
    })
}

fn english(kind: &str) -> Option<Vec<Part>> {
    let (family, given) = (|| word("family", List::EnFamily, 0), || word(GIVEN, List::EnGiven, 0));
    let place = |field| word("place", List::EnPlace, field);
    Some(match kind {
        "name" => vec![given(), text(" "), family()],
        "family_name" => vec![family()],
        "given_name" => vec![given()],
        "email" => email(respelt("family", List::EnFamily, 0, str::to_lowercase)),
        // 555-0100 to 555-0199 are kept for fiction.
        "phone" => vec![place(3), text("-555-01"), Digits("line", 2)],
        "mobile" => vec![place(3), text("-555-01"), Digits("handset", 2)],
        "postal_code" => vec![place(0)],
        "address" => {
            let street = word("street", List::EnStreet, 0);
            vec![Number("house", 100, 9900), text(" "), street, text(", "), place(1), text(", "), place(2)]
        }
        "company" => {
            vec![word("founder", List::EnFamily, 0), text(" "), word("trade", List::EnTrade, 0), text(" Inc.")]
        }
        "birth_date" => vec![Birthday(BIRTH)],
        "card_number" => card("400000", 8),
        "username" => username(respelt("family", List::EnFamily, 0, str::to_lowercase)),
        "text" => prose("Sample.", List::EnSentence, " "),
        _ => return technical(kind),
    })
}
