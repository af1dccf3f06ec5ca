//! The regular expressions of prose. Only `cues` reads all of a text, and the others what lies around a sign.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Input, Match};

use super::people::Introduction;
use crate::Kind::{self, *};
use crate::shapes::{SHAPES, ascii_classes};

/// What a few characters say of those around them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cue {
    NameFollows(Introduction),
    Honorific,
    JobTitle,
    InCharge,
    Street,
    Municipality,
    AtSign,
    Secret,
    Token,
    PrivateKey,
    Url,
    Colons,
}

const STREETS: &str = "(?i:street|avenue|road|lane|boulevard|blvd|parkway|highway|terrace|crescent)\
    |St|Ave|Rd|Ln|Drive|Way|Court|Ct|Place|Pl|Square|Circle|Close|Loop|Trail|Plaza|Gardens|Hwy|Pkwy";
/// These come before the street's name, or end it, in languages that put the number last.
const STREETS_FIRST: &str = "[Rr]ue|Rua|Via|Viale|Calle|Avenida|Avda|Piazza|ul";
const STREET_ENDINGS: &str = "stra(ss|ß)e|Stra(ss|ß)e|straat|gasse|platz|weg|laan|gatan?|vägen|veien|vej|katu|utca";
const UNIT: &str = r"(,?\s+(?i:apt|apartment|suite|ste|unit|flat|floor|room)\.? ?#?\d+[A-Za-z]?|,? #\d+)*";
const TOWN: &str = r"(,?\s+([A-Z][a-z]+ ?){1,3},?\s+([A-Z]{2},? \d{5}(-\d{4})?|[A-Z]{1,2}\d[A-Z0-9]? \d[A-Z]{2})\b)?";
const NAME: &str = r"[A-ZÀ-Þ][A-Za-zÀ-ž'.-]*";
const PREFECTURE: &str = "(東京都|北海道|京都府|大阪府|(神奈川|和歌山|鹿児島|[一-鿿]{2})県)";

/// Of two that start at one place, the first wins.
fn cues() -> Vec<(Cue, String)> {
    let all = [
        (Cue::Url, r"(?i-u:https?://|\bwww\.)"),
        (Cue::PrivateKey, "-----BEGIN [A-Z ]*PRIVATE KEY"),
        (
            Cue::Token,
            r"\$(2[aby]|argon2|scrypt|pbkdf2|[156y]\$)|pbkdf2_|eyJ|AKIA|AIza|gh[pousr]_|github_pat_|glpat-|sk_live_|sk-(ant|proj)-|xox[abp]-",
        ),
        (
            Cue::Secret,
            r#"((?i-u:pass(word|wd|code|phrase)|\bpwd|\bpin|\bcvv|\bcvc|token|secret|api[ _-]?key|\bsig(nature)?|\bsession(_?id)?)|パスワード|暗証番号)["']? ?([:=は]|is |was )|\b(Bearer|PIN|(?i-u:cvv|cvc)) "#,
        ),
        (
            Cue::NameFollows(Introduction::Title),
            r"\b((?i-u:mr|mrs|mx|dr|prof|professor|my name is|my name's|maiden name is|surname is)\b|(Ms|Miss|Sir|Dame|Lady|Lord|Rev|Judge|Mme|Herr|Frau|Sra?)\b|ms\.)",
        ),
        (
            Cue::NameFollows(Introduction::Greeting),
            r"\b(?i-u:(dear|hi|hello|hey|attn|thanks|thank you|regards|sincerely|cheers|calls? me|name is|named|(spoke|speak|talked) (to|with))\b|name:)",
        ),
        (
            Cue::NameFollows(Introduction::Hint),
            r"\b(?i-u:this is|i am|i'm|signed|ask for|on behalf of)\b|\b(From|To|Cc):",
        ),
        (Cue::Honorific, "様[子式々相態]?|さま(ざま)?|さん|ちゃん|くん|君主?|殿[堂下]?|氏[名族]?|先生|と申します"),
        (Cue::JobTitle, "[部課社係店]長|主任|専務|常務|先輩|宛"),
        (Cue::InCharge, "担当者?"),
        (Cue::Municipality, "[市区町村郡]"),
        (Cue::AtSign, "@"),
        (Cue::Colons, "::|:[0-9a-fA-F]{3,4}:"),
    ];
    let street = format!(r"\b({STREETS}|{STREETS_FIRST}|Box)\b|({STREET_ENDINGS})\b");
    all.into_iter().map(|(cue, it)| (cue, it.into())).chain([(Cue::Street, street)]).collect()
}

fn street() -> String {
    let number = r"\b\d{1,6}[A-Za-z]?(-\d+)?,? ";
    let shapes = [
        format!(r"{number}(({NAME}|\d+(st|nd|rd|th)) ){{1,4}}({STREETS}|Dr)\b( [NS][EW]\b)?"),
        format!(r"{number}([a-z]+ ){{1,2}}(street|avenue|road|lane|boulevard)\b"),
        format!(r"({number})?\b({STREETS_FIRST})\.? ((de|du|des|del|della|la|da|do) )*({NAME},? ){{1,4}}\d{{1,4}}\b"),
        format!(r"{number}({STREETS_FIRST})( (de|du|des|la))*( {NAME}){{1,3}}"),
        format!(r"({NAME} ?)({STREET_ENDINGS}) \d{{1,4}}[a-z]?\b"),
        r"\b(P\.? ?O\.? |(PSC|Unit) \d+,? )Box \d+(\s+[ADF]PO A[AEP] \d{5})?".into(),
    ];
    format!("({}){UNIT}{TOWN}", shapes.join("|"))
}

/// With hiragana in the town's name, the number must be plainly a block's, since `市では3-4日` is none.
fn japanese_address() -> String {
    let (numeral, name) = ("[0-9一二三四五六七八九十]+", "[一-鿿々ァ-ヶー]");
    let town = format!("{PREFECTURE}?({name}{{1,5}}|さいたま|つくば|いわき|ひたちなか)[市区町村郡]");
    let block = format!(r"({numeral}(丁目|番地|条)|\d+-\d+-\d+)");
    let rest = format!(r"({name}* ?({block}|\d+番|\d+-\d+)|[一-鿿々ァ-ヶーぁ-ゖ]{{1,10}}{block})");
    let building = format!(r"( ?({name}|[A-Za-z])+ ?\d+(号室?|階|F|\b))?");
    format!(r"{town}{rest}([-の]?\d+(丁目|番地?|号室?)?)*{building}")
}

#[derive(Clone)]
pub(super) struct NumberShape {
    pub kind: Kind,
    pub fewest_digits: usize,
    pub regex: Regex,
}

/// What a label before it makes of a number with at least so many digits.
pub(super) const LABELS: [(Kind, usize, &str); 6] = [
    (BirthDate, 0, r"(?i-u:\b(born|birth(day|date)?|dob)\b)|生年月日|誕生日"),
    (CardNumber, 12, r"(?i-u:\b(card|cc|visa|amex|mastercard)\b)|カード"),
    (Phone, 7, r"(?i-u:\b((tele)?phone|tel|fax|mobile|cell|call|text|sms|whatsapp|reach)\b)|電話|携帯|連絡先"),
    (
        IdNumber,
        6,
        r"(?i-u:\b(ssn|social security|passport|licen[cs]e|national id|tax id|my number)\b)|マイナンバー|個人番号|旅券|パスポート|免許証?|保険証",
    ),
    (BankAccount, 6, r"(?i-u:\b(account (number|no)|acct|routing|sort code)\b)|口座|普通|当座"),
    (PostalCode, 4, r"(?i-u:\b(zip|post(al)? ?code)\b)|郵便番号"),
];

/// Beside the shared ones. They are too loose to judge a column by.
const NUMBERS: [(Kind, &str); 5] = [
    (CardNumber, r"\b[2-6]\d{12,18}\b"),
    (
        Phone,
        r"(\+|\b00)\d{1,3}[ .-]?(\(0\) ?)?(\(\d{1,4}\)|\d)([ .-]?\d){6,12}\b|\b0\d{1,4}([ .-]\d{2,4}){2,4}\b|\b0\d{2,4}[ /-]\d{6,8}\b|\b0[1-9]\d{8,9}\b|\(\d{2,4}\)[ -]?\d{3,5}[ -]?\d{4}\b|\b(1[ .-])?[2-9]\d{2}[ .-]\d{3}[ .-]\d{4}\b|\b1[3-9]\d[ -]\d{4}[ -]\d{4}\b",
    ),
    (IdNumber, r"\b0\d{2}-\d{2}-\d{4}\b"),
    (PostalCode, r"\b\d{3}-\d{4}\b|\b\d{5}-\d{4}\b"),
    (PostalCode, r"\b[A-Z]{1,2}\d[A-Z0-9]? \d[A-Z]{2}\b|\b[A-Z]\d[A-Z] \d[A-Z]\d\b"),
];

/// A clone has caches of its own, so that threads do not wait for each other.
#[derive(Clone)]
pub(super) struct Patterns {
    pub cues: Regex,
    /// What each of its patterns means.
    pub meanings: Vec<Cue>,
    pub labels: Regex,
    pub email: Regex,
    pub token: Regex,
    pub street: Regex,
    pub japanese_address: Regex,
    /// Those of digits alone, and those that start with capitals.
    pub numbers: Vec<NumberShape>,
    pub codes: Vec<NumberShape>,
}

fn compiled(patterns: &[impl AsRef<str>]) -> Option<Regex> {
    let patterns = Vec::from_iter(patterns.iter().map(|it| ascii_classes(it.as_ref())));
    // A search for so many short words would stop at most letters.
    Regex::builder().configure(Regex::config().auto_prefilter(false)).build_many(&patterns).ok()
}

pub(super) static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let shared = |kind: Kind| SHAPES.into_iter().filter(move |it| it.0 == kind).map(|it| it.1);
    let (meanings, signs): (Vec<_>, Vec<_>) = cues().into_iter().unzip();
    let shapes = |wanted: &dyn Fn(Kind, &str) -> bool| {
        let shape = |(kind, shape): (Kind, &str)| {
            let fewest_digits = match kind {
                CardNumber => 13,
                Phone | IdNumber => 9,
                PostalCode => 7,
                _ => 4,
            };
            Some(NumberShape { kind, fewest_digits, regex: compiled(&[shape])? })
        };
        SHAPES.into_iter().chain(NUMBERS).filter(|(kind, it)| wanted(*kind, it)).map(shape).collect::<Option<Vec<_>>>()
    };
    let has_digits = |kind| [CardNumber, IdNumber, Phone, IpAddress, PostalCode].contains(&kind);
    Some(Patterns {
        cues: compiled(&signs)?,
        meanings,
        labels: compiled(&LABELS.map(|it| it.2))?,
        email: compiled(&Vec::from_iter(shared(Email).map(|it| it.replacen("[A-Za-z", "[À-žA-Za-z", 1))))?,
        token: compiled(&Vec::from_iter(shared(Credential)))?,
        street: compiled(&[street()])?,
        japanese_address: compiled(&[japanese_address()])?,
        numbers: shapes(&|kind, shape| has_digits(kind) && !shape.starts_with(r"\b[A-Z]"))?,
        codes: shapes(&|kind, shape| (has_digits(kind) || kind == BankAccount) && shape.contains(r"\b[A-"))?,
    })
});

/// The matches in a part of a text. Word boundaries see beyond it.
pub(super) fn within<'a>(regex: &'a Regex, text: &'a str, part: Range<usize>) -> impl Iterator<Item = Match> + 'a {
    regex.find_iter(Input::new(text).range(part))
}
