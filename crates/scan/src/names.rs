//! What a column's name says, in English, Japanese or romaji.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::Kind::{self, *};
use crate::{Finding, Subject};

/// How much a name needs its context.
#[derive(Clone, Copy, PartialEq)]
enum Weight {
    Sure,
    Doubtful,
    /// Sure of a person, nothing of a known thing, and else doubtful.
    OfPeople,
    /// Doubtful of a person, and else nothing.
    PerhapsOfPeople,
    /// Doubtful, but nothing of a known thing.
    NotOfThings,
}
use Weight::*;

/// The first that fits wins. The Latin patterns match whole words, and a space in one is optional.
const RULES: [(Kind, Weight, &str, &str); 26] = [
    (
        Credential,
        Sure,
        "pass word|passwd|pwd|pass phrase|pass code|secret|api key|private key|access key|(access|refresh|auth|reset|session|api|id|remember|confirmation|unlock) token|otp|recovery codes?|security answer|pin( code)?$|cvv|cvc|security code",
        "パスワード|暗証|秘密|トークン|セキュリティコード",
    ),
    (Credential, Doubtful, "tokens?$|salt|session (id|key)|cookie|pw|pass$", ""),
    (
        IpAddress,
        Sure,
        "ip( address| addr)?|ipv[46]|remote addr(ess)?|mac address|imei|(device|advertising) (id|token)|idfa",
        "ipアドレス|macアドレス|端末id",
    ),
    (
        Email,
        OfPeople,
        "e mails?( address(es)?)?|mail( address| addr| adr| to| from)?|meado|meru",
        "メール|メアド|eメール",
    ),
    (
        CardNumber,
        Sure,
        "(credit |debit )?card (number|num|no|nbr|bango)|credit card|cc (number|num|no)|pan$",
        "カード番号|クレジットカード|クレカ",
    ),
    (
        BankAccount,
        Sure,
        "(bank )?account (number|num|no)|bank account|iban|sort code|routing (number|no)|roll number|kou?za( bangou?| no)?",
        "口座番号|口座$",
    ),
    (
        IdNumber,
        Sure,
        "my number|kojin bangou?|ssn|social security( number| no)?|national (insurance|id|identity|identification)( number| no)?|nino|ni (number|no)|passport( number| no| id)?|(drivers?|driving) licen[cs]e( number| no)?|licen[cs]e (number|no|plate)|tax (id|number|payer id)|tin|(nhs|insurance|pension|identity|id card|medical record) (number|no)|mrn|menkyo( bangou?| no)?",
        "マイナンバー|個人番号|旅券|パスポート|免許証|免許番号|保険者番号|保険証|年金番号|在留カード",
    ),
    (
        IdNumber,
        Doubtful,
        "(employee|staff|student|teacher|member|patient|payroll)( reference| registration)? (number|no)",
        "社員番号|従業員番号|学籍番号|会員番号|患者番号",
    ),
    (
        BirthDate,
        Sure,
        "birth (date|day|dt|ymd|year|month)|(date|day|year) of birth|dob|birth$|born( on| at)?|seinen gappi|tanjou?bi",
        "生年月日|誕生日|生年|出生日",
    ),
    (
        Phone,
        OfPeople,
        "(tele|cell |mobile )?phones?( number| num| no)?|tel( no| number)?|mobile( number| no)?$|mobile number|fax|^cell$|msisdn|denwa( bangou?)?|keitai|contact number",
        "電話|携帯|ファックス|連絡先$",
    ),
    (PostalCode, OfPeople, "post(al)? (code|cd|no)|zip( code| cd)?|yuu?bin( bangou?| no)?", "郵便番号|〒"),
    (
        Address,
        OfPeople,
        "address(es)?( line)?|addr|street|juu?sho|jyuu?syo|banchi|house (number|no)|apartment|residence|(birth ?place|place of birth)",
        "住所|番地|町名|建物名|マンション名|部屋番号|本籍|居住地|届け先$|送付先$",
    ),
    (Address, PerhapsOfPeople, "city|town|building( names?| number| no)?$|shikuchou?son", "市区町村|所在地"),
    (
        Username,
        Sure,
        "user name|login( name| id)?$|screen name|nick name|account name|user handle",
        "ユーザー?名|ログインid|ログイン名|ニックネーム|アカウント名",
    ),
    (
        Name,
        Sure,
        "(first|last|middle|given|family|full|maiden|sur|fore|legal|preferred|real|previous) names?|[fl]name|name (sei|mei)|shimei|simei|seimei|namae|myou?ji|(account|card) holder|meigi(nin)?|next of kin",
        "氏名|姓名|^姓|姓$|^名$|^名\\W|苗字|名字|^セイ$|^メイ$|^せい$|^めい$|名義|宛名|旧姓|本名|お名前",
    ),
    (Sensitive, Doubtful, "(disease|illness) name", "病名"),
    (
        Name,
        OfPeople,
        "names?|nm|kana|furigana|yomi(gana)?|^sei|^mei|initials",
        "名$|名前|フリガナ|ふりがな|カナ|かな|よみ|ヨミ",
    ),
    (
        Name,
        Doubtful,
        "(contact|recipient|signer|sender|guardian|spouse|guarantor|manager|tantou?sha)$|contact person",
        "担当者$|代表者$|保護者$|受取人$|保証人$|配偶者$|申込者$|世帯主$",
    ),
    (Location, PerhapsOfPeople, "lat(itude)?|lng|lon(gitude)?|gps|coordinates|geo location", "緯度|経度|位置情報"),
    (
        Income,
        Doubtful,
        "salary|wages?|income|annual pay|nenshuu?|kyuu?yo|credit score",
        "年収|給与|給料|月給|基本給|賞与|所得",
    ),
    (
        Sensitive,
        Doubtful,
        "ethnic(ity)?|race|religion|disabilit(y|ies)|nationalit(y|ies)|sexual orientation|diagnosis|medical (history|conditions?)|allerg(y|ies)|criminal|marital",
        "国籍|宗教|人種|病歴|既往|障害(者|等級|区分)|アレルギー|犯罪歴|要配慮",
    ),
    (Sensitive, PerhapsOfPeople, "gender|sex|blood (type|group)|occupation|seibetsu", "性別|血液型|職業"),
    (Sensitive, PerhapsOfPeople, "photo|picture|avatar|portrait|signature|fingerprint", "顔写真|写真|署名"),
    (FreeText, NotOfThings, "notes?|memo|remarks?|comments?|feedback$|bio(graphy)?|bikou?", "備考|メモ|コメント|特記"),
    (
        FreeText,
        Doubtful,
        "(message|inquiry|enquiry) (body|text|content)|free text",
        "問い?合わ?せ内容|相談内容|自由記述|自由記入",
    ),
    (FreeText, Doubtful, "pii|personal (data|info|information)|confidential|sensitive", "個人情報"),
];

/// A last word that makes a column a fact about the personal one, as in `email_verified_at`.
const ABOUT: &str = r"^(is|has|can|should|use|allow|provide|valid|num|n) .|\brequires? .|\b(id|ids|uuid|fk|type|types|kind|status|state|flag|flg|kbn|kubun|count|cnt|at|on|date|time|verified|confirmed|enabled|required|valid|sent|opt|in|out|consent|format|length|template|subject|domain|provider|version|check|checked|match|matched|method|source|preference|frequency|attempts|changed|updated|country|expiry|expires|policy|settings?|size|model|color|url|permission|disclosure)$|(フラグ|区分|種別|有無|可否|回数|件数|日時|更新日|変更日|確認|配信|件名|コード|ステータス|期限)$";
const PEOPLE: &str = r"\b(customer|cust|client|user|member|employee|emp|staff|person|people|contact|patient|student|teacher|pupil|applicant|candidate|trainee|lead|subscriber|guest|passenger|driver|author|actor|owner|recipient|sender|buyer|seller|donor|tenant|resident|parent|child|children|guardian|spouse|partner|referee|manager|admin|worker|doctor|profile|account|holder|visitor|attendee|participant|claimant|billing|shipping|delivery|home|emergency|personal|address|kokyaku|kaiin|shain|syain|kanja|tantou?(sha)?|riyou?sha)(e?s)?\b|顧客|会員|社員|従業員|職員|患者|生徒|学生|利用者|ユーザ|担当|代表者|申込|応募|契約者|保護者|受取|お客|得意先|名簿|注文者|購入者|配送先|届け先|自宅|緊急|配偶者|保証人|講師";
const THINGS: &str = r"\b(product|item|categor(y|ie)|brand|compan(y|ie)|corp|organi[sz]ation|org|store|shop|branch|warehouse|office|school|institution|provider|course|subject|department|dept|team|group|role|project|task|job|plan|campaign|event|tag|file|table|column|schema|host|server|service|app|application|action|class|model|field|attribute|key|type|status|countr(y|ie)|cit(y|ie)|region|state|prefecture|language|currenc(y|ie)|film|movie|book|bank|template|feature|setting|page|site|venue|station|facility|hotel|supplier|vendor|maker|channel|domain|report|blob|attachment|document|authorit(y|ie)|district|nationalit(y|ie)|reason|shou?hin|syou?hin|tenpo|kaisha|busho)(e?s)?\b|商品|製品|品|会社|企業|法人|店|部署|部門|組織|学校|施設|倉庫|事業所|銀行|ファイル|カテゴリ|分類|件|プラン|サービス|イベント|キャンペーン|プロジェクト|都道府県|県|国|駅|科目|講座|役職|ブランド|メーカー|仕入先|項目|案件";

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
    rules: Vec<(Kind, Weight, Regex)>,
    about: Regex,
    people: Regex,
    things: Regex,
    breaks: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    // Unicode's word boundaries are slow, and would not part `顧客` from `name`.
    let regex = |pattern: &str| Regex::new(&pattern.replace(r"\b", r"(?-u:\b)"));
    let rule = |(kind, weight, latin, japanese): (Kind, Weight, &str, &str)| {
        let latin = format!(r"\b(?:{})\b", latin.replace(" ?", " ").replace(' ', " ?"));
        Ok((kind, weight, regex(&if japanese.is_empty() { latin } else { format!("{latin}|{japanese}") })?))
    };
    Ok(Patterns {
        rules: RULES.into_iter().map(rule).collect::<Result<_, _>>()?,
        catalogues: regex(CATALOGUES)?,
        labels: regex(LABELS)?,
        codes: regex(CODES)?,
        keys: regex(KEYS)?,
        ledgers: regex(LEDGERS)?,
        about: regex(ABOUT)?,
        people: regex(PEOPLE)?,
        things: regex(THINGS)?,
        breaks: regex("([a-z])([A-Z])|([A-Z])([A-Z][a-z]{2})")?,
    })
});

impl Patterns {
    /// In lower case, with one space between words, and without the digits that number columns.
    fn words(&self, name: &str) -> String {
        let narrow = String::from_iter(name.nfkc());
        let spaced =
            self.breaks.replace_all(&narrow, "$1$3 $2$4").to_lowercase().replace("ipv4", "ip").replace("ipv6", "ip");
        let words = spaced.split(|c: char| !(c.is_alphabetic() || c == '〒')).filter(|word| !word.is_empty());
        Vec::from_iter(words).join(" ")
    }

    /// Whether the text is about people, by the last word that tells.
    fn is_of_people(&self, text: &str) -> Option<bool> {
        let last = |regex: &Regex| regex.find_iter(text).last().map(|found| found.end());
        let (people, things) = (last(&self.people), last(&self.things));
        people.or(things).map(|_| people >= things)
    }
}

/// Whether a table of this name is a framework's record of its migrations or models.
pub fn records_migrations(table: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.ledgers.is_match(&it.words(table)))
}

pub fn is_key(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.keys.is_match(&it.words(column)))
}

pub(crate) fn is_code(column: &str) -> bool {
    PATTERNS.as_ref().is_ok_and(|it| it.codes.is_match(&it.words(column)))
}

/// Whether it is the label of a product, a genre or the like, by its own name or by its table's.
pub(crate) fn is_catalogue(subject: &Subject) -> bool {
    PATTERNS.as_ref().is_ok_and(|patterns| {
        let (table, column) = (patterns.words(subject.table), patterns.words(subject.column));
        let thing = ["name", "title", "名"].iter().find_map(|label| column.strip_suffix(label)).unwrap_or_default();
        let is_own_label = patterns.labels.is_match(&column) || (!column.contains(' ') && table.starts_with(&column));
        let is_listing = patterns.catalogues.is_match(&table) && !patterns.people.is_match(&table);
        patterns.catalogues.is_match(thing.trim()) || (is_listing && is_own_label && !subject.is_among_people)
    })
}

pub(crate) fn assess(subject: &Subject) -> Option<Finding> {
    let patterns = PATTERNS.as_ref().ok()?;
    // In a table of addresses or names, such a column is what the table is of.
    let is_generic = ["value", "to", "from"].contains(&&*patterns.words(subject.column));
    let table = patterns.words(subject.table);
    let is_list_of = |word: &&str| ["email", "name", "phone", "address"].iter().any(|it| word.starts_with(it));
    let column =
        table.split(' ').rfind(is_list_of).filter(|_| is_generic).map_or(patterns.words(subject.column), String::from);
    let (kind, weight, found) =
        patterns.rules.iter().find_map(|(kind, weight, regex)| Some((*kind, *weight, regex.find(&column)?)))?;
    if patterns.about.find_iter(&column).any(|about| about.end() > found.end() || about.start() < found.start()) {
        return None;
    }
    let before = &column[..found.start()];
    let of_table = || patterns.is_of_people(&table);
    let is_of_people = match patterns.is_of_people(before) {
        // `display_name` is its table's, but `widget_name` is something else's.
        None if kind == Name && weight == OfPeople && !["", "display", "kana", "kanji"].contains(&before.trim()) => {
            of_table().or(Some(subject.is_among_people)).filter(|is_of_people| !is_of_people)
        }
        None => of_table().or(subject.is_among_people.then_some(true)),
        known => known,
    };
    let (confidence, context) = match (weight, is_of_people) {
        (Sure, _) => (90, ""),
        (OfPeople, Some(true)) => (85, ", beside a person's"),
        (OfPeople, None) if kind != Name => (80, ""),
        (OfPeople, Some(false)) if [Email, Phone].contains(&kind) => (55, ", though perhaps a business's"),
        (OfPeople, None) | (Doubtful, _) | (PerhapsOfPeople, Some(true)) => (60, ""),
        (NotOfThings, None | Some(true)) => (60, ""),
        (OfPeople | PerhapsOfPeople | NotOfThings, _) => return None,
    };
    Some(Finding { kind, confidence, reason: format!("its name suggests {}{context}", kind.words().1) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_patterns_compile() {
        assert!(super::PATTERNS.is_ok());
    }
}
