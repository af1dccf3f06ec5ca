//! Whose a column is, by its qualifier or by its table's name.

use std::sync::LazyLock;

use regex_automata::meta::{BuildError, Regex};

use super::words::regex;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// An order or a ticket. Its name is its own, but an address in it is someone's.
    Record,
    /// A product or a shop, whose address is its own too.
    Thing,
    Person,
}

const PEOPLE: &str = r"\b(customer|cust|client|user|member|employee|emp|staff|person|people|individual|contact|patient|student|teacher|pupil|applicant|candidate|trainee|lead|prospect|subscriber|guest|passenger|travell?er|driver|author|actor|owner|recipient|receiver|sender|buyer|seller|shopper|purchaser|consumer|payer|payee|donor|tenant|resident|parent|child|children|mother|father|guardian|spouse|partner|friend|referee|manager|admin|agent|assignee|requester|reviewer|creator|signer|respondent|worker|doctor|profile|identit(y|ie)|account|holder|cardholder|beneficiar(y|ie)|visitor|attendee|invitee|participant|claimant|caller|advocate|affiliate|volunteer|supporter|player|learner|rider|borrower|(job|loan|visa|rental|membership) application|follower|collaborator|invit(e|ation)|billing|shipping|mailing|delivery|(bill|ship|sold|assigned|reply) to|[a-z]+ed by|home|emergency|personal|address|kokyaku|kaiin|shain|syain|kanja|tantou?(sha)?|riyou?sha)(e?s)?\b|顧客|会員|社員|従業員|職員|患者|生徒|学生|児童|ユーザ|担当|申込|応募|受取|お客|得意先|名簿|配送先|届け先|請求先|自宅|緊急|保証人|本人|家族|世帯主|講師|医師|スタッフ|[^業\s]者";
const THINGS: &str = r"\b(product|item|categor(y|ie)|genre|brand|price|pickup|compan(y|ie)|corp|organi[sz]ation|org|store|shop|branch|warehouse|office|school|institution|provider|course|subject|department|dept|team|group|role|permission|project|task|job|plan|campaign|event|tag|file|table|column|schema|host|server|service|app|application|action|class|model|field|attribute|key|type|status|countr(y|ie)|cit(y|ie)|region|state|prefecture|language|currenc(y|ie)|film|movie|book|album|track|playlist|bank|template|feature|setting|page|site|venue|station|facilit(y|ie)|hotel|supplier|vendor|maker|carrier|channel|domain|report|blob|attachment|document|folder|workspace|inbox|mailbox|queue|phase|snippet|subsidiar(y|ie)|classification|cent(er|re)|repositor(y|ie)|repo|authorit(y|ie)|district|nationalit(y|ie)|reason|shou?hin|syou?hin|tenpo|kaisha|busho)(e?s)?\b|商品|製品|品|会社|企業|法人|店|部署|部門|組織|学校|施設|倉庫|事業所|銀行|ファイル|カテゴリ|ジャンル|分類|件|プラン|サービス|イベント|キャンペーン|プロジェクト|都道府県|県|国|駅|科目|講座|役職|ブランド|メーカー|仕入先|業者|項目|案件";
const RECORDS: &str = r"\b(order|invoice|payment|charge|refund|transaction|subscription|shipment|ticket|issue|deal|opportunit(y|ie)|conversation|thread|survey|form|list|segment|audience|pipeline|stage|workflow|rule|trigger|filter|quer(y|ie)|metric|dashboard|coupon|discount|promotion|reward|program|token|credential|device|browser|platform|source|integration|webhook|package|module|librar(y|ie)|asset|image|video|article|blog|topic|label|option|version|preference|polic(y|ie)|room|calendar|schedule|activit(y|ie)|log|agreement|contract|amendment|quote|estimate|requisition|position|entr(y|ie)|journal|ledger|budget|period|batch|goal|milestone|sprint|release|component|section|collection|sequence|experiment|cohort|guide|view|connector|connection|destination|resource|board|doc|newsletter|broadcast|object|send|automation|ad)(e?s)?\b";
/// Those who do something, or to whom it is done: `inviter`, `assessor`, `nominee`, `dentist`, `shokaisha`.
const AGENT_NOUN: &str = r"\b[a-z]{3,}(er|or|ee|ist|ian|ant|man|sha)s?$";
/// These say which of its owner's names is meant. Up to three letters may be a table's prefix.
const TRANSPARENT: &str = r"(\b(display|friendly|public|short|common|formatted|default|primary|main|alt|alternate|other|new|old|current|original|local|english|native|your|kana|kanji|romaji|from|[a-z]{3,}ed|[a-z]{1,3})\b ?)+$|(表示|漢字|英字|ローマ字|カナ)$";

/// A flattened document's outer keys, which say nothing of what they wrap.
const WRAPPERS: [&str; 10] =
    ["identifier", "attributes", "properties", "traits", "fields", "custom", "data", "metadata", "details", "info"];

struct Patterns {
    owners: [(Owner, Regex); 3],
    agent_noun: Regex,
    transparent: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, Box<BuildError>>> = LazyLock::new(|| {
    Ok(Patterns {
        owners: [(Owner::Record, regex(RECORDS)?), (Owner::Thing, regex(THINGS)?), (Owner::Person, regex(PEOPLE)?)],
        agent_noun: regex(AGENT_NOUN)?,
        transparent: regex(TRANSPARENT)?,
    })
});

/// Each sort of owner that the text mentions, with where it last does.
fn mentions(text: &str) -> impl Iterator<Item = (Owner, usize)> {
    let owners = PATTERNS.iter().flat_map(|it| &it.owners);
    owners.filter_map(move |(owner, regex)| Some((*owner, regex.find_iter(text).last()?.end())))
}

pub(super) fn mentions_people(text: &str) -> bool {
    mentions(text).any(|(owner, _)| owner == Owner::Person)
}

/// Whether its last word is for people, or could be, as `stylists` is.
pub(super) fn may_be_people(text: &str) -> bool {
    head(text) == Some(Owner::Person) || matches!(qualifier(text), Qualifier::AgentNoun)
}

/// Whether it starts by saying whose it is, as `billing zip` does and `address line` does not.
pub(super) fn is_someones(column: &str) -> bool {
    column.split_once(' ').is_some_and(|(first, _)| first != "address" && mentions_people(first))
}

/// The last noun is the head: `user_groups` are groups, and `group_users` are users.
pub(super) fn head(text: &str) -> Option<Owner> {
    mentions(text).max_by_key(|(_, end)| *end).map(|(owner, _)| owner)
}

/// Whether the text is about people, by the last word that tells. A record does not tell.
pub(super) fn is_of_people(text: &str) -> Option<bool> {
    let telling = mentions(text).filter(|(owner, _)| *owner != Owner::Record);
    telling.max_by_key(|(_, end)| *end).map(|(owner, _)| owner == Owner::Person)
}

pub(super) fn without_wrappers(text: &str) -> String {
    Vec::from_iter(text.split_whitespace().filter(|word| !WRAPPERS.contains(word))).join(" ")
}

/// What stands right before `name`.
pub(super) enum Qualifier {
    Absent,
    Known(Owner),
    AgentNoun,
    Unknown,
}

pub(super) fn qualifier(before: &str) -> Qualifier {
    let Ok(patterns) = &*PATTERNS else { return Qualifier::Absent };
    let before = before.trim_end_matches([' ', 'の']).trim_end_matches(" s");
    let noun = before[..patterns.transparent.find(before).map_or(before.len(), |it| it.start())].trim_end();
    match mentions(before).filter(|(_, end)| *end >= noun.len()).max_by_key(|(_, end)| *end) {
        Some((owner, _)) => Qualifier::Known(owner),
        None if noun.is_empty() => Qualifier::Absent,
        None if patterns.agent_noun.is_match(noun) => Qualifier::AgentNoun,
        // Without spaces, the last word's bounds are not known.
        None if !noun.is_ascii() => head(noun).map_or(Qualifier::Unknown, Qualifier::Known),
        None => Qualifier::Unknown,
    }
}
