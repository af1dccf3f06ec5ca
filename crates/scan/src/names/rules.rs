//! The words for each kind of personal data, in English, Japanese and romaji.

use crate::Kind::{self, *};

/// How much a word needs its context.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    Sure,
    Doubtful,
    /// Doubtful, even where the column only says whether it applies, or since when.
    EvenAsFlag,
    /// Sure, unless a thing's name stands right before it.
    SureUnlessQualified,
    /// Sure of a person, nothing of a known thing, and else doubtful.
    OfPeople,
    /// Doubtful of a person, and else nothing.
    PerhapsOfPeople,
    /// Doubtful right after a word for a person, or alone in a table that is named for people.
    OfPeopleOnly,
    /// Doubtful, but nothing of a known thing.
    NotOfThings,
    /// Doubtful, unless it holds row numbers.
    UnlessSerial,
    /// Doubtful, unless it holds row numbers or UUIDs, which only point at a person's row.
    UnlessKey,
    /// The part of an address that many people share. Its values, if it has any, show whether it is a set of codes.
    Area,
}
use Weight::*;

/// The kind, its weight, and the Latin and Japanese patterns. Of two that match the same words, the first wins.
pub(super) type Rule = (Kind, Weight, &'static str, &'static str);

/// These hold wherever a name stands: on a column, a tag, a JSON key or a cell that may be a header.
pub(super) const ANYWHERE: &[Rule] = &[
    (
        Credential,
        Sure,
        "pass words?|passwd|pass (crypt|hash)|pwd|pass phrase|pass code|secrets?( key| answer)?|(api|private|access|auth|signing|encryption|licen[cs]e) keys?|(access|refresh|o?auth|bearer|reset|session|api|id|remember|confirmation|unlock|invit(e|ation)|verification) tokens?|t?otp|(recovery|backup) codes?|security answer|pin( code)?$|cvv|cvc|security code",
        "パスワード|暗証|秘密|トークン|セキュリティコード|apiキー|アクセスキー",
    ),
    (Credential, Doubtful, "tokens?$|salt|session (key|data)|cookies?|nonce|pw|pass$", ""),
    (
        Credential,
        UnlessSerial,
        "session (id|uuid)|(invit(e|ation)|activation|verification|confirmation|reset|auth|authori[sz]ation|access|login) (code|key)s?",
        "セッション(id|キー)|(招待|認証|確認)コード",
    ),
    (
        IpAddress,
        Sure,
        "ips?( address(es)?| addr)?|remote addr(ess)?|forwarded for|mac addr(ess)?",
        "ipアドレス|macアドレス",
    ),
    (
        Email,
        OfPeople,
        "e mails?( address(es)?| addr)?|mail( address| addr| adrs?| to| from)?|meado|meru",
        "e?メール(アドレス)?|メアド",
    ),
    (
        CardNumber,
        Sure,
        "(credit |debit )?card (number|num|no|nbr|bango)|(credit|debit) cards?$|cc (number|num|no)|ccn|pan$",
        "カード番号|クレジットカード$|クレカ(番号|$)",
    ),
    (
        BankAccount,
        Sure,
        "(bank )?(account|acct) (number|num|no)|bank account|iban|sort code|routing (number|no)|roll number|kou?za( bangou?| no)?",
        "口座番号|口座$",
    ),
    (
        IdNumber,
        Sure,
        "my number|kojin bangou?|ssn|social (security|insurance)( number| no)?|national (insurance|id|identity|identification)( number| no)?|nino|ni (number|no)|passport( number| no| id)?|(drivers?|driver s|driving) licen[cs]e( number| no)?|licen[cs]e (number|no|plate)|tax (id|number|payer id)|tin|(nhs|insurance|pension|identity|id card|medical record) (number|no)|mrn|menkyo( bangou?| no)?|nenkin (bangou?|no)|imei|idf[av]|ios ifa|gaid|advertising id",
        "マイナンバー|個人番号|旅券|パスポート|免許証|免許番号|保険者番号|保険証|年金番号|在留カード|広告id",
    ),
    (
        IdNumber,
        Doubtful,
        "(employee|staff|student|teacher|member|patient|payroll)( reference| registration)? (number|no)",
        "社員番号|従業員番号|学籍番号|会員番号|患者番号",
    ),
    (IdNumber, UnlessSerial, "device (id|uuid|identifier)|udid", "端末id|デバイスid"),
    (
        BirthDate,
        Sure,
        "birth (date|day|dt|ymd|year|month)|(date|day|month|year) of birth|(dob|birthday)( date)?|bday|birth$|born( on| at)?|seinen gappi|tanjou?bi",
        "生年月日|誕生日|生年|出生日",
    ),
    (
        Phone,
        OfPeople,
        "(tele|cell |mobile )?phones?( numbers?| num| no)?|tel( no| number)?|mobile( number| no)?$|(mobile|cell|sms|whatsapp|contact|caller) (number|no)|fax( number| no)?|^cell$|msisdn|denwa( bangou?| no)?|keitai( bangou?| no)?|renrakusaki$",
        "電話|携帯|ファックス|連絡先$",
    ),
    (PostalCode, OfPeople, "post(al)? (codes?|cd|no)|postal$|zip( codes?| cd)?|yuu?bin( bangou?| no)?", "郵便番号|〒"),
    (
        Address,
        OfPeople,
        "address(es)?( lines?)?|addr|street( address| names?| number| no| lines?)?|juu?sho|jyuu?syo|banchi|house (number|no)|apartment|residence|po box|birth place|place of birth",
        "住所|番地|町名|建物名|マンション名|部屋番号|本籍|居住地|届け先$|送付先$",
    ),
    (
        Address,
        PerhapsOfPeople,
        "(city|town|locality|suburb)( names?)?|hometown|municipality|neighbou?rhood|building( names?| number| no)?$|shikuchou?son",
        "市区町村名?|所在地",
    ),
    (
        Username,
        Sure,
        "user names?|login( name| id)?$|screen name|account name|user handle",
        "ユーザー?名|ログインid|ログイン名|ニックネーム|アカウント名",
    ),
    (
        Name,
        Sure,
        "(first|last|middle|given|family|maiden|sur|fore|birth) (names?|nm)|[flm]name|middle initial|names? (sei|mei|first|last|middle|given|family)|shimei|simei|seimei|namae|myou?ji|(account|card) holder( name)?|name on (card|account)|meigi(nin)?|next of kin",
        "氏名|姓名|^姓|姓$|^名$|^名\\W|苗字|名字|^セイ$|^メイ$|^せい$|^めい$|名義|宛名|旧姓|本名|お名前",
    ),
    (Username, SureUnlessQualified, "nick name", ""),
    (Name, SureUnlessQualified, "(full|legal|preferred|real|previous) names?", ""),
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
        "(contact|recipient|addressee|signer|sender|guardian|spouse|guarantor|manager|tantou?sha)$|contact person",
        "担当者?$|代表者$|保護者$|受取人$|保証人$|配偶者$|申込者$|世帯主$",
    ),
    (Location, PerhapsOfPeople, "lat(itude)?|lng|lon(gitude)?|gps|coordinates|geo location", "緯度|経度|位置情報"),
    (
        Income,
        Doubtful,
        "(total )?(salary|wages?|income)( amount| total)?|(annual|base|basic|gross|net|hourly|monthly|overtime|take home) pay|pay rate|(total )?(compensation|remuneration)( amount| basis| total)?$|nenshuu?|kyuu?yo|kihonkyuu?|credit score",
        "年収|給与|給料|月給|時給|基本給|賞与|所得",
    ),
    (
        Sensitive,
        Doubtful,
        "ethnic(ity| group)?|race|religion|faith|creed|nationalit(y|ies)|(citizenship|marital)( status)?|(immigration|residency) status|sexual orientation|diagnosis|icd|allerg(y|ies)|political (affiliation|party|views?)|(country|region|state|city|town) of birth( code)?|hukou|caste",
        "国籍|宗教|人種|アレルギー",
    ),
    (
        Sensitive,
        EvenAsFlag,
        "disabilit(y|ies)|medical (history|conditions?|exam)|health conditions?|criminal|convictions?|convicted|hispanic|latino|indigenous|veteran|(trade )?union member(ship)?|pregnan(t|cy)|maternity|smoker|tobacco use|hiv|diabet(es|ic)|lgbtq?|transgender|refugee|single parent|date of death|death date|dependents$",
        "病歴|既往|持病|障害(者|等級|区分)|犯罪歴|要配慮|妊娠|喫煙者|生活保護|死亡日",
    ),
    (Sensitive, NotOfThings, "gender|sex|blood (type|group)|occupation|seibetsu", "性別|血液型|職業"),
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

/// These hold only for a table's column. `Twitter` or `Owner` in a file's first row is as likely to be a value.
pub(super) const IN_A_TABLE: &[Rule] = &[
    (
        Address,
        Area,
        "(state (or )?)?(province (or )?)?(country|state|province|region|county|prefecture|district|subdivision|territory)( (codes?|cd|names?|iso|alpha|abbr|abbreviation))*$|todou?fuken",
        "都道府県名?$|^国名?$",
    ),
    (
        Address,
        PerhapsOfPeople,
        "(^|(user|customer|home|current) )location$|apt$|suite$|(billing|shipping|mailing|postal|delivery) line$",
        "",
    ),
    (
        Username,
        Doubtful,
        "(git hub|git lab|bitbucket|google|apple|facebook|fb|twitter|linked in|instagram|tik tok|discord|slack|skype|telegram|mastodon|we chat|microsoft|yahoo|steam|okta|ldap|saml|sso|oidc|o auth|open id( connect)?)( user| account| profile)? (id|uid|sub|handle|login|name)|line (user id|uid)|(provider|auth|login|sign in) (uid|user id)|orcid",
        "",
    ),
    (
        Username,
        PerhapsOfPeople,
        "(git hub|facebook|twitter|linked in|instagram|socials?|skype|telegram|web site|home page)( profile)?( url| link)?$|^(handle|alias|nick)$",
        "",
    ),
    (
        Username,
        Doubtful,
        "(profile|linked in|avatar|gravatar|profile (image|photo|picture)) (url|uri|link)$",
        "プロフィール(url|画像)",
    ),
    (
        Sensitive,
        PerhapsOfPeople,
        "(photo|picture) (url|uri|path)$|age( range| group)?$|(job|business) title|salutation|honorific|pronouns?|employer( name)?$",
        "年齢$|敬称$|勤務先名?$",
    ),
    (Income, OfPeopleOnly, "(cost|hourly) rate$|labou?r cost$", ""),
    (Name, OfPeopleOnly, "(first|last|middle|given|prefix|suffix)$", ""),
    (Name, Doubtful, "(to|from|cc) names?$", ""),
    // SAP's own abbreviations.
    (Name, Doubtful, "^(vorna|nachn)$", ""),
    (Username, Doubtful, "^(ernam|aenam|uname|usnam)$", ""),
    (Address, Doubtful, "^(stras|pfach|ort)$", ""),
    (PostalCode, Doubtful, "^(pstlz|pstl)$", ""),
    (Phone, Doubtful, "^(telf|telfx|telnr)$", ""),
    (BirthDate, Doubtful, "^gbdat$", ""),
    (IdNumber, Doubtful, "^(stcd|perid)$", ""),
    (BankAccount, Doubtful, "^bankn$", ""),
    (FreeText, OfPeopleOnly, "about( me)?$", "自己紹介"),
    (Username, UnlessKey, "([a-z]+ed|[a-z]+en|sent|made|paid|sold|done) by( user)?$|assigned to$|sent (from|to)$", ""),
    (
        Name,
        UnlessKey,
        "(author|owner|creator|assignee|reporter|reviewer|approver|requester|submitter|inviter|invitee|uploader|committer|organi[sz]er|attendee|payee|beneficiary)s?$",
        "(作成|更新|登録|承認|申請|投稿|紹介|対応|責任|注文|購入|契約|依頼|送信|受信|作|著)者$|差出人$",
    ),
    (Email, UnlessKey, "e mails? (from|to|cc|bcc)$|mailbox$|^(cc|bcc|reply to)( address(es)?)?$", "返信先$"),
    (Phone, UnlessKey, "(from|to) number$|caller id$", ""),
    (Phone, PerhapsOfPeople, "(cell|landline|whatsapp)$", ""),
    (
        IdNumber,
        Doubtful,
        "last (four|digits)( digits)?$|first six( digits)?$|card (iin|bin|masked number)$|(card|payment method) exp(iry|iration)?( month| year)?$|licen[cs]e state$|tax (no|identifier|(identification|registration) (number|no|id))|^id number$|(id|identity) documents? (number|no)|(government|citizen|voter) id",
        "下 桁$",
    ),
    (FreeText, Doubtful, "user agent( string)?|^ua$|file names?$", "ユーザー?エージェント|ファイル名$"),
];

/// A column with one of these plain names holds what its table is of: the table, the column and the kind.
pub(super) const BY_TABLE: [(&str, &str, Kind); 11] = [
    (r"\bdevices?$", "^identifier$", IdNumber),
    (
        r"\b(api (client|user)|(api|access|secret|ssh|licen[cs]e) key|(auth)?token|credential|secret|invit(e|ation)( request)?|(password )?reset|(recovery|backup|verification) code|otp)s?$",
        "^(key|code|value|hash|digest)$",
        Credential,
    ),
    (r"\bsessions?$|セッション$", "^(key|sid|sess|data|payload)$", Credential),
    (
        r"\b(identit(y|ies)|authentications?|(social ?|oauth |linked |external )(auth|account|login|id)s?)$",
        "^(uid|sub|subject|identifier|value|external id|provider key)$",
        Username,
    ),
    (r"\bsocial (link|profile)s?$", "^(url|link|handle)$", Username),
    (r"\baddress(es)?$", "^(line|unit)$", Address),
    (r"\b(credit|debit|payment|bank) ?cards?$", "^(masked )?(number|no)$", CardNumber),
    (r"\b(credit|debit|payment|bank) ?cards?$", "^name$", Name),
    (r"\b(credit|debit|payment|bank) ?cards?$", "^code$", Credential),
    (r"\b(message|sms|call)s?$", "^(from|to)$", Username),
    (r"\b(attachment|upload)s?$|添付", "^(original name|path)$", FreeText),
];
